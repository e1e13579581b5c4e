//! What the engine and the store say to each other.

use bytes::Bytes;

use crate::{Id, PackedMessage};

/// The number of priorities, and so of a queue's lanes.
pub const LANES: usize = 10;

/// A message's place in its queue. Positions sort in delivery order, and are never reused.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Position(pub u64);

impl Position {
    pub const START: Self = Self(0);
    pub const END: Self = Self(u64::MAX);
    const SEQUENCE_BITS: u32 = 56;
    const PUT_LANE: usize = 0x80;

    /// Lane 0 holds priority 9.
    pub fn new(lane: usize, sequence: u64) -> Self {
        Self((lane as u64) << Self::SEQUENCE_BITS | sequence)
    }

    pub fn lane(self) -> usize {
        (self.0 >> Self::SEQUENCE_BITS) as usize
    }

    pub fn sequence(self) -> u64 {
        self.0 & ((1 << Self::SEQUENCE_BITS) - 1)
    }

    /// Stands for a put that its own session gets before the commit. It is in no queue's lane.
    pub fn of_put(number: u64) -> Self {
        Self::new(Self::PUT_LANE, number)
    }

    pub fn put_number(self) -> Option<u64> {
        (self.lane() == Self::PUT_LANE).then(|| self.sequence())
    }

    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

/// Names one message for ever.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Key {
    pub queue: u64,
    pub position: Position,
}

/// The ids by which messages can be found. [`Id::NONE`] is not indexed.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Index {
    MessageId,
    CorrelationId,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Queued {
    pub message: PackedMessage,
    pub backout_count: u32,
}

/// What is needed to remove a message without reading it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Removal {
    pub message_id: Id,
    pub correlation_id: Id,
    /// Whether its backout count is above zero.
    pub backed_out: bool,
}

/// The changes since the previous checkpoint, written atomically.
///
/// Every list is sorted by key, and a key is in at most one of `removed`, `backout_counts` and `added`. Within a
/// lane, added positions are above all that were ever added before.
#[derive(Clone, Debug, Default)]
pub struct Checkpoint {
    /// The place in the log that this checkpoint stands for.
    pub mark: Bytes,
    /// Everything but messages, to be loaded at a start. `None` deletes a row.
    pub rows: Vec<(Bytes, Option<Bytes>)>,
    /// Queues that lose all the messages of earlier checkpoints. They keep those in `added`.
    pub purged: Vec<u64>,
    pub removed: Vec<(Key, Removal)>,
    pub backout_counts: Vec<(Key, u32)>,
    pub added: Vec<(Key, Queued)>,
}

/// A read of one queue's stored messages.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Fetch {
    pub queue: u64,
    pub selection: Selection,
    /// The page ends with the message that takes it to this size, so it has at least one if any is selected.
    pub max_bytes: usize,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Selection {
    /// Part of one lane, without `until`.
    Range { from: Position, until: Position },
    /// In rising order. Some may not exist.
    Positions(Vec<Position>),
    /// The messages with an id, in any lane, starting at `from`.
    Matching { index: Index, id: Id, from: Position },
}

/// The answer to a [`Fetch`], as of one checkpoint.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Page {
    /// In rising order.
    pub messages: Vec<(Position, Queued)>,
    /// The page has every selected message before this position: [`Position::END`] if it has them all.
    pub complete_until: Position,
}
