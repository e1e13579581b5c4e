//! The message warehouse: it keeps the copies that `STREAMQ` makes in SQLite, and finds them again.

mod archiver;
mod field;
mod follow;
mod search;
mod store;
#[cfg(test)]
mod tests;

pub use archiver::Archiver;
pub use field::{Condition, FieldPath};
pub use follow::{MOST_FOLLOWED, Trail};
use keelmq_model::{Message, Refusal};
pub use search::{Query, Search};
pub use store::{Archive, Retention};

/// One archived message.
pub struct Entry {
    /// It is never used again in its archive.
    pub number: u64,
    /// When it reached its queue.
    pub time_ms: u64,
    /// The queue that it passed through.
    pub queue: String,
    pub queue_manager: String,
    /// Without the properties that streaming added.
    pub message: Message,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("it is a database, but not an archive of KeelMQ")]
    Foreign,
    #[error("it has layout {0}, and this keelmq knows layout {known}; use a newer one", known = store::LAYOUT)]
    Newer(i64),
    #[error("the descriptor of message {0} is damaged")]
    Damaged(u64),
    #[error(transparent)]
    Database(#[from] rusqlite::Error),
    #[error(transparent)]
    Io(#[from] std::io::Error),
    #[error(transparent)]
    Call(#[from] Refusal),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;
