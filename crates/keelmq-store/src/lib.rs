//! Checkpoints and pages of committed state.
//!
//! A store is synchronous. It has one writer at a time, and any number of readers.

mod memory;
mod page;
#[cfg(feature = "rocksdb")]
mod rocks;

use bytes::Bytes;
use keelmq_model::storage::{Checkpoint, Fetch, Page};

pub use memory::MemoryStore;
pub use page::MAX_PAGE_MESSAGES;
#[cfg(feature = "rocksdb")]
pub use rocks::{RocksStore, Scrub};

pub trait Store: Send + Sync {
    /// Reads all that a start needs, in a time that does not depend on the depth of the queues.
    fn load(&self) -> Result<Loaded, StoreError>;

    /// The mark of the latest checkpoint.
    fn mark(&self) -> Result<Option<Bytes>, StoreError>;

    /// Durable on return. Readers see all of the checkpoint or none of it, and so does a start after a crash.
    fn write(&self, checkpoint: &Checkpoint) -> Result<(), StoreError>;

    /// A page has at most [`MAX_PAGE_MESSAGES`] messages.
    fn fetch(&self, fetch: &Fetch) -> Result<Page, StoreError>;
}

/// The latest checkpoint, without its messages.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Loaded {
    pub mark: Option<Bytes>,
    /// Sorted by key.
    pub rows: Vec<(Bytes, Bytes)>,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum StoreError {
    /// The files do not hold what was written. The member needs a copy from another member.
    #[error("the store is damaged: {0}")]
    Damaged(String),
    /// Anything else, such as a full disk.
    #[error("the store failed: {0}")]
    Failed(String),
}

impl StoreError {
    pub fn is_damage(&self) -> bool {
        matches!(self, Self::Damaged(_))
    }
}
