//! A message that a session, a channel or the queue manager itself has taken, and not yet removed.

use keelmq_model::Id;
use keelmq_model::records::Dequeue;
use keelmq_model::storage::{Key, Position, Queued};

use super::kept::Kept;
use crate::state::{pack_ids, unpack_ids};

/// All that is needed to remove a held message, or to give it back. The body is rarely kept.
pub(super) struct Held {
    pub(super) key: Key,
    pub(super) epoch: u64,
    /// The handle, and how many deliveries it had had with this one. `None` after a resume.
    pub(super) delivery: Option<(u64, u64)>,
    pub(super) message_id: Id,
    pub(super) correlation_id: Id,
    pub(super) size: u32,
    pub(super) backout_count: u32,
    /// When a session took it.
    pub(super) since_ms: u64,
    /// The application may not have it yet, so it still counts in the queue's depth.
    pub(super) read_ahead: bool,
    /// Of a message that may be moved as poison, or that asks for a report of its delivery.
    pub(super) kept: Option<Box<Kept>>,
}

impl Held {
    pub(super) fn new(key: Key, queued: &Queued, epoch: u64) -> Self {
        Self {
            key,
            epoch,
            delivery: None,
            message_id: queued.message.message_id(),
            correlation_id: queued.message.correlation_id(),
            size: queued.message.size() as u32,
            backout_count: queued.backout_count,
            since_ms: 0,
            kept: None,
            read_ahead: false,
        }
    }

    pub(super) fn dequeue(&self) -> Dequeue {
        Dequeue {
            queue: self.key.queue,
            position: self.key.position.0,
            size: self.size,
            ids: pack_ids(self.message_id, self.correlation_id),
            backed_out: self.backout_count > 0,
        }
    }
}

impl From<&Dequeue> for Held {
    fn from(dequeue: &Dequeue) -> Self {
        let (message_id, correlation_id) = unpack_ids(&dequeue.ids);
        Self {
            key: Key { queue: dequeue.queue, position: Position(dequeue.position) },
            epoch: 0,
            delivery: None,
            message_id,
            correlation_id,
            size: dequeue.size,
            backout_count: dequeue.backed_out.into(),
            since_ms: 0,
            kept: None,
            read_ahead: false,
        }
    }
}
