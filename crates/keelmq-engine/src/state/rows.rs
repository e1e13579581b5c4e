//! Committed state to and from checkpoints.

use bytes::Bytes;
use keelmq_model::records::{QueueRow, RememberKey, RootRow, SessionRow, Stage};
use keelmq_model::storage::Checkpoint;
use keelmq_model::{Mode, Object, ObjectKind};
use prost::Message;

use super::{State, StateError};

/// The letter before the key of a row of a table. It sorts after those of [`Row`].
const TABLE: &[u8] = b"t";

/// A row's key is a letter and a big-endian id. The variants are in the order of their letters.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) enum Row {
    Key(u128),
    Object(u64),
    /// Of a staged message.
    Part(u32, u32),
    Queue(u64),
    Root,
    Session(u128),
}

impl Row {
    fn key(self) -> Bytes {
        match self {
            Self::Key(digest) => [&b"k"[..], &digest.to_be_bytes()].concat().into(),
            Self::Object(id) => [&b"o"[..], &id.to_be_bytes()].concat().into(),
            Self::Part(number, index) => [&b"p"[..], &number.to_be_bytes(), &index.to_be_bytes()].concat().into(),
            Self::Queue(id) => [&b"q"[..], &id.to_be_bytes()].concat().into(),
            Self::Root => Bytes::from_static(b"r"),
            Self::Session(id) => [&b"s"[..], &id.to_be_bytes()].concat().into(),
        }
    }

    fn parse(key: &[u8]) -> Option<Self> {
        Some(match key.split_first()? {
            (b'k', digest) => Self::Key(super::wide_id(digest)?),
            (b'o', id) => Self::Object(u64::from_be_bytes(id.try_into().ok()?)),
            (b'p', ids) => {
                let [number, index] = <[[u8; 4]; 2]>::try_from(ids.as_chunks().0).ok()?.map(u32::from_be_bytes);
                Self::Part(number, index)
            }
            (b'q', id) => Self::Queue(u64::from_be_bytes(id.try_into().ok()?)),
            (b'r', []) => Self::Root,
            (b's', id) => Self::Session(super::wide_id(id)?),
            _ => return None,
        })
    }
}

impl State {
    pub(crate) fn load(rows: Vec<(Bytes, Bytes)>) -> Result<Self, StateError> {
        // First, because a later release's other rows may not even parse.
        if let Some((_, root)) = rows.iter().find(|(key, _)| Row::parse(key) == Some(Row::Root)) {
            root_row(root)?;
        }
        let mut state = Self::default();
        for (key, value) in rows {
            if key.starts_with(TABLE) {
                state.tables.load(key.slice(TABLE.len()..), value);
                continue;
            }
            match Row::parse(&key).ok_or(StateError::Unknown("a kind of row"))? {
                Row::Key(digest) => state.keys.remember(digest, RememberKey::decode(value)?.until_ms),
                Row::Object(id) => {
                    let object = Object::decode(value)?;
                    if object.kind() == ObjectKind::LocalQueue {
                        state.queues.entry(id).or_default();
                    }
                    state.objects.insert(id, object);
                }
                Row::Part(..) => _ = state.stage(Stage::decode(value)?),
                Row::Queue(id) => drop(state.queues.insert(id, QueueRow::decode(value)?.into())),
                Row::Root => state.root = RootRow::decode(value)?,
                Row::Session(id) => drop(state.sessions.insert(id, SessionRow::decode(value)?)),
            }
        }
        state.last_written_id = state.root.last_object_id;
        Ok(state)
    }

    /// What the store will lack once any running checkpoint has finished.
    pub(crate) fn changes(&self, mark: Bytes) -> Checkpoint {
        let mut checkpoint =
            Checkpoint { mark, purged: self.purged.iter().copied().collect(), ..Checkpoint::default() };
        let mut changed: Vec<_> = self.changed.iter().copied().chain([Row::Root]).collect();
        changed.sort_unstable();
        for row in changed {
            let value = match row {
                Row::Key(digest) => self
                    .keys
                    .until_ms(digest)
                    .map(|until_ms| RememberKey { digest: Bytes::new(), until_ms }.encode_to_vec()),
                Row::Object(id) => self.objects.get(&id).map(Message::encode_to_vec),
                Row::Part(number, index) => {
                    self.staged.get(&number).and_then(|staged| Some(staged.part(number, index)?.encode_to_vec()))
                }
                Row::Queue(id) => self.queues.get(&id).map(|queue| queue.changes(id, &mut checkpoint).encode_to_vec()),
                Row::Root => Some(self.root.encode_to_vec()),
                Row::Session(id) => self.sessions.get(&id).map(Message::encode_to_vec),
            };
            checkpoint.rows.push((row.key(), value.map(Bytes::from)));
        }
        checkpoint.rows.extend(self.tables.changes().map(|(key, value)| ([TABLE, key].concat().into(), value)));
        checkpoint
    }

    pub(crate) fn begin_checkpoint(&mut self, mark: Bytes) -> Checkpoint {
        let checkpoint = self.changes(mark);
        self.purged.clear();
        (self.logged_bytes, self.stored_removals) = (0, 0);
        self.tables.freeze();
        self.last_written_id = self.root.last_object_id;
        for row in std::mem::take(&mut self.changed) {
            if let Row::Queue(id) = row {
                self.frozen.push(id);
                self.queues.entry(id).and_modify(super::Queue::freeze);
            }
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

fn root_row(value: &[u8]) -> Result<RootRow, StateError> {
    let root = RootRow::decode(value)?;
    super::level::check(root.mode).map(|()| root)
}

/// The ids of the queues among these rows that have ever had a message, each with its lanes.
pub fn queues_in(rows: &[(Bytes, Bytes)]) -> Result<Vec<(u64, QueueRow)>, StateError> {
    let queue = |(key, value): &(Bytes, Bytes)| match Row::parse(key)? {
        Row::Queue(id) => Some(QueueRow::decode(value.clone()).map(|row| (id, row)).map_err(StateError::from)),
        _ => None,
    };
    rows.iter().filter_map(queue).collect()
}

/// A row of a backup, as a queue manager that is restored at `now_ms` has it, if at all.
///
/// That queue manager has a new identity and no sessions. Messages that were consumed after the backup are back,
/// so it delivers nothing until an operator says so.
pub fn restore_row(key: &[u8], value: Bytes, now_ms: u64) -> Result<Option<Bytes>, StateError> {
    if key.starts_with(TABLE) {
        return Ok(Some(value));
    }
    Ok(match Row::parse(key).ok_or(StateError::Unknown("a kind of row"))? {
        Row::Session(_) | Row::Part(..) => None,
        Row::Root => {
            let root = root_row(&value)?;
            let mode = Some(Mode { quiescing: false, delivery_held: true, ..root.mode.unwrap_or_default() });
            Some(RootRow { mode, ..root }.encode_to_vec().into())
        }
        Row::Object(_) => match Object::decode(value.clone())? {
            manager if manager.kind() == ObjectKind::QueueManager => {
                Some(Object { created_ms: now_ms, ..manager }.encode_to_vec().into())
            }
            _ => Some(value),
        },
        Row::Key(_) | Row::Queue(_) => Some(value),
    })
}

/// What a set of rows says about its queue manager.
#[derive(Default)]
pub struct Outline {
    pub queue_manager: String,
    pub time_ms: u64,
    pub queues: usize,
}

impl Outline {
    pub fn add(&mut self, key: &[u8], value: &[u8]) -> Result<(), StateError> {
        if key.starts_with(TABLE) {
            return Ok(());
        }
        match Row::parse(key).ok_or(StateError::Unknown("a kind of row"))? {
            Row::Root => self.time_ms = root_row(value)?.time_ms,
            Row::Object(_) => match Object::decode(value)? {
                manager if manager.kind() == ObjectKind::QueueManager => self.queue_manager = manager.name,
                other => self.queues += usize::from(other.kind() == ObjectKind::LocalQueue),
            },
            Row::Key(_) | Row::Part(..) | Row::Queue(_) | Row::Session(_) => {}
        }
        Ok(())
    }
}
