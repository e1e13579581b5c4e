//! Committed state to and from checkpoints.

use bytes::Bytes;
use keelmq_model::records::{QueueRow, RootRow, SessionRow};
use keelmq_model::storage::Checkpoint;
use keelmq_model::{Object, ObjectKind};
use prost::Message;

use super::{State, StateError};

/// A row's key is a letter and a big-endian id. The variants are in the order of their letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Row {
    Object(u64),
    Queue(u64),
    Root,
    Session(u128),
}

impl Row {
    fn key(self) -> Bytes {
        match self {
            Self::Object(id) => [&b"o"[..], &id.to_be_bytes()].concat().into(),
            Self::Queue(id) => [&b"q"[..], &id.to_be_bytes()].concat().into(),
            Self::Root => Bytes::from_static(b"r"),
            Self::Session(id) => [&b"s"[..], &id.to_be_bytes()].concat().into(),
        }
    }

    fn parse(key: &[u8]) -> Option<Self> {
        Some(match key.split_first()? {
            (b'o', id) => Self::Object(u64::from_be_bytes(id.try_into().ok()?)),
            (b'q', id) => Self::Queue(u64::from_be_bytes(id.try_into().ok()?)),
            (b'r', []) => Self::Root,
            (b's', id) => Self::Session(super::session_id(id)?),
            _ => return None,
        })
    }
}

impl State {
    pub(crate) fn load(rows: Vec<(Bytes, Bytes)>) -> Result<Self, StateError> {
        let mut state = Self::default();
        for (key, value) in rows {
            match Row::parse(&key).ok_or(StateError::Unknown("a kind of row"))? {
                Row::Object(id) => {
                    let object = Object::decode(value)?;
                    if object.kind() == ObjectKind::LocalQueue {
                        state.queues.entry(id).or_default();
                    }
                    state.objects.insert(id, object);
                }
                Row::Queue(id) => drop(state.queues.insert(id, QueueRow::decode(value)?.into())),
                Row::Root => state.root = RootRow::decode(value)?,
                Row::Session(id) => drop(state.sessions.insert(id, SessionRow::decode(value)?)),
            }
        }
        Ok(state)
    }

    pub(crate) fn begin_checkpoint(&mut self, mark: Bytes) -> Checkpoint {
        let purged = std::mem::take(&mut self.purged).into_iter().collect();
        let mut checkpoint = Checkpoint { mark, purged, ..Checkpoint::default() };
        let mut changed: Vec<_> = std::mem::take(&mut self.changed).into_iter().chain([Row::Root]).collect();
        changed.sort_unstable();
        for row in changed {
            let value = match row {
                Row::Object(id) => self.objects.get(&id).map(Message::encode_to_vec),
                Row::Queue(id) => {
                    self.frozen.push(id);
                    self.queues.get_mut(&id).map(|queue| queue.freeze(id, &mut checkpoint).encode_to_vec())
                }
                Row::Root => Some(self.root.encode_to_vec()),
                Row::Session(id) => self.sessions.get(&id).map(Message::encode_to_vec),
            };
            checkpoint.rows.push((row.key(), value.map(Bytes::from)));
        }
        checkpoint
    }

    pub(crate) fn finish_checkpoint(&mut self) {
        for id in std::mem::take(&mut self.frozen) {
            self.young_bytes -= self.queues.get_mut(&id).map_or(0, super::Queue::thaw);
        }
        self.generation += 1;
    }
}
