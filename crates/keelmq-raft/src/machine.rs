use std::io;
use std::path::PathBuf;

use bytes::Bytes;
use futures_util::future::BoxFuture;
use tokio::sync::oneshot;

/// The state that committed entries change. A `mark` is opaque: it tells the replica where a checkpoint stands.
///
/// At start the state must be exactly that of the last durable checkpoint; the entries after it are applied again.
/// A checkpoint (until it is durable), an export and an install never overlap. Entries are applied during the first
/// two. An error from anything but `export` and `verify` ends the replica. One of kind `InvalidData` means damage.
pub trait Machine: Send + Sync + 'static {
    /// Applies the next committed entry.
    fn apply(&self, payload: Bytes) -> impl Future<Output = io::Result<()>> + Send;

    /// Cuts the state after all entries applied so far. The receiver resolves once that state and `mark` are durable.
    fn checkpoint(&self, mark: Bytes) -> impl Future<Output = io::Result<oneshot::Receiver<io::Result<()>>>> + Send;

    /// The mark of the last durable checkpoint.
    fn mark(&self) -> impl Future<Output = io::Result<Option<Bytes>>> + Send;

    /// Creates `directory`, with flat files that hold the last durable checkpoint, and returns its mark.
    fn export(&self, directory: PathBuf) -> impl Future<Output = io::Result<Bytes>> + Send;

    /// Checks every byte of an exported directory, without changing it, and returns its mark.
    fn verify(&self, directory: PathBuf) -> impl Future<Output = io::Result<Bytes>> + Send;

    /// Durably replaces all state with an exported directory, whose files are already synced, and consumes it.
    fn install(&self, directory: PathBuf) -> impl Future<Output = io::Result<()>> + Send;
}

pub(crate) fn is_damage(error: &io::Error) -> bool {
    error.kind() == io::ErrorKind::InvalidData
}

/// [`Machine`] as a trait object, so that openraft is compiled once, here, and not in every crate that uses this one.
pub(crate) trait AnyMachine: Send + Sync {
    fn apply(&self, payload: Bytes) -> BoxFuture<'_, io::Result<()>>;
    fn checkpoint(&self, mark: Bytes) -> BoxFuture<'_, io::Result<oneshot::Receiver<io::Result<()>>>>;
    fn mark(&self) -> BoxFuture<'_, io::Result<Option<Bytes>>>;
    fn export(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<Bytes>>;
    fn verify(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<Bytes>>;
    fn install(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<()>>;
}

impl<M: Machine> AnyMachine for M {
    fn apply(&self, payload: Bytes) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(Machine::apply(self, payload))
    }

    fn checkpoint(&self, mark: Bytes) -> BoxFuture<'_, io::Result<oneshot::Receiver<io::Result<()>>>> {
        Box::pin(Machine::checkpoint(self, mark))
    }

    fn mark(&self) -> BoxFuture<'_, io::Result<Option<Bytes>>> {
        Box::pin(Machine::mark(self))
    }

    fn export(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(Machine::export(self, directory))
    }

    fn verify(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<Bytes>> {
        Box::pin(Machine::verify(self, directory))
    }

    fn install(&self, directory: PathBuf) -> BoxFuture<'_, io::Result<()>> {
        Box::pin(Machine::install(self, directory))
    }
}
