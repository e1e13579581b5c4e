//! The store on RocksDB.
//!
//! RocksDB's cost is mostly per key, and compaction pays it again and again. So no message has a key of its own, and
//! RocksDB never compacts a body. Both column families are written only by ingesting sorted files: there is no
//! memtable to fill and no write-ahead log to replay.
//!
//! # Bodies
//! The messages that a checkpoint adds are joined into one *bundle*, which is one file in the family `bodies`. Its keys
//! are `bundle, chunk` and its values are 64 KiB, so RocksDB never holds a large message whole. Bundle numbers rise, so
//! files never overlap, and a bundle goes by deleting its file.
//!
//! # Catalog
//! The default family says what the bundles mean. A *run* is up to 1,024 messages that one checkpoint added to one
//! lane. It is named by its last position, so a seek to any position lands on the run that may hold it.
//!
//! | Key (numbers are big-endian) | Value |
//! |---|---|
//! | `0` | The mark |
//! | `1, key` | A row |
//! | `2, bundle` | How much of the bundle is in use |
//! | `3, bundle` | The runs that were written to the bundle |
//! | `4, queue, 0, run` | The run's state: where it is, which messages are gone, backout counts |
//! | `4, queue, 1, run` | The run's layout: positions, sizes and id tags. Never rewritten. |
//! | `4, queue, 2 or 3, first 23 bytes of an id, run` | The run has such a message id (2) or correlation id (3) |
//!
//! Generated ids end in a counter, so up to 256 of them share an index key; random ids take one each. A drain leaves
//! one tombstone per run in a reader's way, and a purge is one range deletion.
//!
//! # Commits and space
//! A write ingests its bundle and then its catalog file, which is the commit. A bundle that the catalog does not name
//! is deleted once earlier readers are done, or at the next start. A background thread copies the survivors out of
//! bundles that are mostly gone, so that one old message cannot pin a file, and joins small bundles.

mod bundle;
mod catalog;
mod database;
mod directory;
mod keys;
mod ledger;
mod read;
mod repack;
mod run;
mod scrub;
#[cfg(test)]
mod tests;
mod write;

use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::mpsc::{self, RecvTimeoutError, TryRecvError};
use std::thread::{self, JoinHandle};
use std::time::Duration;

use bytes::Bytes;
use keelmq_model::storage::{Checkpoint, Fetch, Page};
use parking_lot::{MappedRwLockReadGuard, Mutex, MutexGuard, RwLock, RwLockReadGuard};

use self::database::Database;
use self::ledger::Ledger;
use crate::{Loaded, Store, StoreError};

pub use scrub::Scrub;

type Result<T, E = StoreError> = std::result::Result<T, E>;

/// A bundle is repacked only after a whole interval, in which a drain usually empties it.
const TIDY_INTERVAL: Duration = Duration::from_secs(3);

const FIRST_TIDY: Duration = Duration::from_millis(250);

pub struct RocksStore {
    shared: Arc<Shared>,
    /// Dropping the sender stops the thread.
    tidier: Option<(mpsc::Sender<()>, JoinHandle<()>)>,
}

struct Shared {
    root: PathBuf,
    /// Locked before `database`.
    writer: Mutex<Writer>,
    /// `None` after an install that failed half way.
    database: RwLock<Option<Database>>,
}

#[derive(Default)]
struct Writer {
    /// `None` after a failure, which may have left it ahead of the catalog.
    ledger: Option<Ledger>,
    /// Found in the background, and reported by the next write.
    damage: Option<StoreError>,
}

impl RocksStore {
    /// Creates an empty store if `path` holds none.
    pub fn open(path: &Path) -> Result<Self> {
        let database = directory::open(path)?;
        let writer = Mutex::new(Writer { ledger: Some(Ledger::load(&database)?), damage: None });
        let shared = Arc::new(Shared { root: path.into(), writer, database: RwLock::new(Some(database)) });
        let (stop, stopped) = mpsc::channel();
        let background = Arc::clone(&shared);
        let tidy = move || {
            let mut pause = FIRST_TIDY;
            while stopped.recv_timeout(std::mem::replace(&mut pause, TIDY_INTERVAL)) == Err(RecvTimeoutError::Timeout) {
                if let Err(error) = background.tidy(|| stopped.try_recv() == Err(TryRecvError::Empty)) {
                    tracing::warn!(%error, "cannot reclaim disk space");
                }
            }
        };
        let thread = thread::Builder::new().name("store-tidy".into()).spawn(tidy);
        let thread = thread.map_err(|error| StoreError::Failed(format!("cannot start a thread: {error}")))?;
        Ok(Self { shared, tidier: Some((stop, thread)) })
    }

    /// Creates `directory` as a flat copy of the store, made of hard links where it can be, and returns the copy's
    /// mark: empty if nothing was ever written. Waits for a write that is running.
    pub fn export(&self, directory: &Path) -> Result<Bytes> {
        let _writer = self.shared.writer.lock();
        let database = self.shared.database()?;
        rocksdb::checkpoint::Checkpoint::new(&database.rocks)?.create_checkpoint(directory)?;
        Ok(read::mark(&database)?.unwrap_or_default())
    }

    /// Checks about `bytes` more of the store against its checksums. Returns `None` when it has checked all.
    pub fn scrub(&self, from: Scrub, bytes: usize) -> Result<Option<Scrub>> {
        scrub::step(&*self.shared.database()?, from, bytes)
    }

    /// Checks all that an export holds against its checksums, and returns its mark.
    pub fn verify(directory: &Path) -> Result<Bytes> {
        Database::verify(directory)
    }

    /// Replaces the whole store with an export on the same file system, which it consumes. After a crash the store is
    /// the old one or the new one. A directory that does not open as a store is refused, and changes nothing.
    pub fn install(&self, directory: &Path) -> Result<()> {
        directory::prepare(directory)?;
        let mut writer = self.shared.writer.lock();
        let mut database = self.shared.database.write();
        directory::move_in(directory, &self.shared.root)?;
        *writer = Writer::default();
        *database = None;
        writer.ledger = Some(Ledger::load(database.insert(directory::open(&self.shared.root)?))?);
        Ok(())
    }
}

impl Shared {
    fn database(&self) -> Result<MappedRwLockReadGuard<'_, Database>> {
        RwLockReadGuard::try_map(self.database.read(), Option::as_ref)
            .map_err(|_| StoreError::Failed("it is closed, because an install failed".into()))
    }

    fn change<T>(&self, change: impl FnOnce(&Database, &mut Ledger) -> Result<T>) -> Result<T> {
        let mut writer = self.writer.lock();
        if let Some(damage) = &writer.damage {
            return Err(damage.clone());
        }
        let database = self.database()?;
        let mut ledger = writer.ledger.take().map_or_else(|| Ledger::load(&database), Ok)?;
        let result = change(&database, &mut ledger);
        match &result {
            Ok(_) => writer.ledger = Some(ledger),
            Err(error) if error.is_damage() => writer.damage = Some(error.clone()),
            Err(_) => {}
        }
        // A waiting checkpoint goes before the next step of tidying.
        MutexGuard::unlock_fair(writer);
        result
    }

    fn tidy(&self, wanted: impl Fn() -> bool) -> Result<()> {
        while wanted() && self.change(repack::step)? {}
        if wanted() && self.change(|_, ledger| Ok(ledger.end_interval()))? {
            // With no more checkpoints, nothing else would push the tombstones down.
            self.database()?.rocks.compact_range(None::<&[u8]>, None::<&[u8]>);
        }
        Ok(())
    }
}

impl Store for RocksStore {
    fn load(&self) -> Result<Loaded> {
        read::load(&*self.shared.database()?)
    }

    fn mark(&self) -> Result<Option<Bytes>> {
        read::mark(&*self.shared.database()?)
    }

    fn write(&self, checkpoint: &Checkpoint) -> Result<()> {
        self.shared.change(|database, ledger| write::write(database, ledger, checkpoint))
    }

    fn fetch(&self, fetch: &Fetch) -> Result<Page> {
        read::fetch(&*self.shared.database()?, fetch)
    }
}

impl Drop for RocksStore {
    fn drop(&mut self) {
        if let Some((stop, thread)) = self.tidier.take() {
            drop(stop);
            if let Ok(database) = self.shared.database() {
                database.rocks.cancel_all_background_work(false);
            }
            // A panic there has been reported already.
            let _ = thread.join();
        }
    }
}

impl From<rocksdb::Error> for StoreError {
    fn from(error: rocksdb::Error) -> Self {
        let corrupt = error.kind() == rocksdb::ErrorKind::Corruption;
        let text = error.into_string();
        // RocksDB has no error kind for a lost file, or for a manifest that has lost its start.
        let lost_file = text.contains("No such file") && (text.contains(".sst") || text.contains("MANIFEST"));
        if corrupt || lost_file || text.contains("Column family not found") {
            Self::Damaged(text)
        } else {
            Self::Failed(text)
        }
    }
}

impl From<prost::DecodeError> for StoreError {
    fn from(error: prost::DecodeError) -> Self {
        Self::Damaged(error.to_string())
    }
}
