//! What administrators do with messages, as a client of the queue manager.
//!
//! Messages are chosen by browsing, and only the chosen ones are got, by their tokens. So those that are passed over
//! are never held, and their backout counts stay as they are.

mod act;
pub mod dead_letters;
pub mod file;
mod journal;
mod pace;
mod queue_sink;
mod scan;
mod selection;
mod transfer;

use std::io;

pub use act::{Action, Outcome, Taker, act_on};
pub use journal::{Earlier, Journal, Progress, job_key};
use keelmq_model::attributes::TOOL_STATE_QUEUE;
use keelmq_model::{Id, Message, Refusal, Token};
pub use queue_sink::{QueueSink, Target};
pub use scan::{Scan, check_opened};
pub use selection::{Letters, Selection};
pub use transfer::{Removal, Sink, Source, Transfer};

/// The messages of one unit of work. With a get and a put for each, they fit the default `MAXUMSGS`.
pub const BATCH_MESSAGES: usize = 4000;
/// A batch ends with the message that takes it past this.
pub const BATCH_BYTES: usize = 8 << 20;

/// A chosen message.
#[derive(Clone)]
pub struct Found {
    /// Its place in its queue, file or archive.
    pub token: Token,
    /// Its number among those that the selection's conditions accept, from 1.
    pub ordinal: u64,
    pub message: Message,
    /// The queue and the queue manager that it came from, if its source knows better than its sink.
    pub origin: Option<(String, String)>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Call(#[from] Refusal),
    #[error("message {id} is refused: {refusal}")]
    Refused {
        /// In its batch.
        index: usize,
        id: Id,
        refusal: Refusal,
    },
    #[error("cannot use {TOOL_STATE_QUEUE}, which lets an interrupted run carry on: {0}")]
    Journal(Refusal),
    #[error("the same command is running elsewhere, or its checkpoint on {TOOL_STATE_QUEUE} was removed")]
    Busy,
    #[error(
        "the interrupted run took its messages from another queue manager, or from this one before it was restored; \
         a move needs --restart, and an unload another file"
    )]
    OtherSource,
    #[error(transparent)]
    File(#[from] file::FileError),
    #[error(transparent)]
    Io(#[from] io::Error),
    #[error(transparent)]
    Source(Box<dyn std::error::Error + Send + Sync>),
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

impl Found {
    /// Roughly what it takes in memory.
    fn bytes(&self) -> usize {
        prost::Message::encoded_len(&self.message)
    }
}
