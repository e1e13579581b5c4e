//! Replicates the recovery log between the members of one queue manager, with openraft over tonic.
//!
//! Entries are opaque here. The server implements [`Machine`], starts a [`Replica`] and adds its service to a port.
//! Nothing blocks the runtime, so one thread is enough.

mod change;
mod directory;
mod error;
mod failover;
mod formation;
mod hand_over;
mod housekeeping;
mod identity;
mod log_store;
mod machine;
mod member;
mod monitor;
mod network;
pub mod offline;
mod pace;
mod peers;
mod preference;
mod quarantine;
mod replica;
mod rounds;
mod service;
mod settings;
mod snapshot;
mod state_machine;
mod status;
mod steward;
#[cfg(any(test, feature = "testing"))]
pub mod testing;
#[cfg(test)]
mod tests;
mod types;
mod vigil;
mod wire;
mod witness;

pub use change::Change;
pub use directory::DataDirectory;
pub use error::{ChangeError, DirectoryError, Failure, HandOverError, NotLeading, StartError, Stopped};
pub use keelmq_log::{MAX_PAYLOAD_BYTES, Options as LogOptions, Syncs};
pub use machine::Machine;
pub use monitor::Leadership;
pub use replica::Replica;
pub use service::ReplicationService;
pub use settings::{Settings, Tuning};
pub use status::{MemberStatus, Role, Status, Vitals};
pub use types::Term;

#[allow(unreachable_pub)]
mod proto {
    tonic::include_proto!("keelmq.replication");
}

/// Runs file work off the runtime's thread.
async fn unblock<T: Send + 'static>(work: impl FnOnce() -> std::io::Result<T> + Send + 'static) -> std::io::Result<T> {
    tokio::task::spawn_blocking(work).await?
}

/// A number that is never zero and, in practice, never drawn twice.
fn random() -> std::io::Result<u64> {
    Ok(getrandom::u64().map_err(|error| std::io::Error::other(format!("no random numbers: {error}")))?.max(1))
}

fn random_identity() -> std::io::Result<u128> {
    Ok(u128::from(random()?) << 64 | u128::from(random()?))
}
