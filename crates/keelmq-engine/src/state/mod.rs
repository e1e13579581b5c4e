//! Committed state: the same on every member, and changed only by applying records.

mod ages;
mod arrival;
mod expiries;
mod keys;
pub(crate) mod level;
mod queue;
mod rows;
mod staged;
mod tables;

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use foldhash::{HashMap, HashSet};
use keelmq_faults::Mutant;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Batch, RootRow, SessionRow};
use keelmq_model::storage::{Position, Removal};
use keelmq_model::{Id, MalformedMessage, Object, ObjectKind};

pub(crate) use arrival::{Appointment, Arrival, arrivals};
pub(crate) use expiries::run_end;
pub(crate) use queue::{Lane, Queue};
use rows::Row;
pub use rows::{Outline, queues_in, restore_row};

/// How many start-up scripts are remembered as having run.
const SCRIPTS_REMEMBERED: usize = 256;

/// So that many keys expiring together do not stall one entry.
const KEYS_FORGOTTEN_PER_BATCH: usize = 16_384;

/// A checkpoint is due when it would free this much memory...
const CHECKPOINT_AT_BYTES: usize = 32 << 20;
/// ...or after this much log. That is what a restart replays, and what young messages may keep in memory, since each
/// is a slice of its entry.
const CHECKPOINT_AT_LOGGED_BYTES: usize = 64 << 20;
/// Parts would be written once as rows, and again as a message.
const CHECKPOINT_WAITS_AT_STAGED_BYTES: usize = 8 << 20;
/// Roughly what the removal of a stored message takes, here and then in its checkpoint.
const REMOVAL_BYTES: usize = 256;

/// The log or a checkpoint holds something that no engine wrote.
#[derive(Debug, thiserror::Error)]
pub enum StateError {
    #[error("a record cannot be decoded: {0}")]
    Undecodable(#[from] prost::DecodeError),
    #[error(transparent)]
    Message(#[from] MalformedMessage),
    #[error("a record names {0} that does not exist")]
    Unknown(&'static str),
    #[error(
        "the queue manager has format level {0}, and this version reads only up to {highest}; run a newer keelmq",
        highest = level::highest_format_level()
    )]
    NewerLevel(u32),
}

#[derive(Default)]
pub(crate) struct State {
    pub(crate) root: RootRow,
    pub(crate) objects: BTreeMap<u64, Object>,
    pub(crate) queues: HashMap<u64, Queue>,
    pub(crate) sessions: HashMap<u128, SessionRow>,
    pub(crate) keys: keys::Keys,
    pub(crate) tables: tables::Tables,
    /// Rises whenever a read of the store that is in progress can no longer be brought up to date.
    pub(crate) generation: u64,
    young_bytes: usize,
    staged: BTreeMap<u32, staged::Staged>,
    /// Since the last checkpoint began. A staged message counts once it is whole, so few checkpoints have parts.
    logged_bytes: usize,
    stored_removals: usize,
    /// What the next checkpoint must write.
    changed: HashSet<Row>,
    purged: BTreeSet<u64>,
    /// No checkpoint has an object with a higher id.
    last_written_id: u64,
    /// The queues in the running checkpoint.
    frozen: Vec<u64>,
}

impl State {
    pub(crate) fn young_bytes(&self) -> usize {
        self.young_bytes
    }

    /// Meaningless while one is running.
    pub(crate) fn is_checkpoint_due(&self) -> bool {
        let is_due = self.young_bytes + self.stored_removals * REMOVAL_BYTES >= CHECKPOINT_AT_BYTES
            || self.logged_bytes >= CHECKPOINT_AT_LOGGED_BYTES;
        is_due && self.staged_bytes() < CHECKPOINT_WAITS_AT_STAGED_BYTES
    }

    /// Whether the batch, whose entry has this many bytes, is in sequence, and so to be applied.
    pub(crate) fn admit(&mut self, batch: &Batch, bytes: usize) -> bool {
        self.logged_bytes += bytes;
        if batch.number == 0 {
            self.end_staging();
        }
        let root = &mut self.root;
        if batch.number != 0 && (batch.incarnation, batch.number) != (root.incarnation, root.next_batch) {
            return false;
        }
        (root.incarnation, root.next_batch) = (batch.incarnation, batch.number + 1);
        root.time_ms = root.time_ms.max(batch.time_ms);
        let forgotten = std::iter::from_fn(|| self.keys.forget_one(root.time_ms)).take(KEYS_FORGOTTEN_PER_BATCH);
        self.changed.extend(forgotten.map(Row::Key));
        true
    }

    pub(crate) fn apply(&mut self, effect: Effect) -> Result<(), StateError> {
        match effect {
            Effect::Enqueue(mut enqueue) => {
                self.unstage(&mut enqueue)?;
                arrivals(enqueue)?.try_for_each(|arrival| self.arrive(arrival))?;
            }
            Effect::Stage(stage) => {
                self.logged_bytes = self.logged_bytes.saturating_sub(stage.part.len());
                let row = self.stage(stage);
                self.changed.insert(row);
            }
            Effect::EndStaging(_) => self.end_staging(),
            Effect::SetExpiry(sweep) => self.queue(sweep.queue)?.swept(&sweep),
            Effect::Dequeue(dequeue) => {
                let (message_id, correlation_id) = unpack_ids(&dequeue.ids);
                let removal = Removal { message_id, correlation_id, backed_out: dequeue.backed_out };
                let queue = self.queue(dequeue.queue)?;
                let freed = queue.dequeue(Position(dequeue.position), dequeue.size, removal)?;
                self.young_bytes -= freed;
                self.stored_removals += usize::from(freed == 0);
            }
            Effect::SetBackoutCount(set) => {
                self.queue(set.queue)?.set_backout_count(Position(set.position), set.count)?;
            }
            Effect::Purge(id) => {
                self.purge(id)?;
                self.generation += 1;
            }
            Effect::SetObject(set) => {
                let object = set.object.ok_or(StateError::Unknown("an object"))?;
                if object.kind() == ObjectKind::LocalQueue {
                    self.queues.entry(set.id).or_default();
                }
                self.root.has_had_users |= object.kind() == ObjectKind::User;
                self.root.last_object_id = self.root.last_object_id.max(set.id);
                self.objects.insert(set.id, object);
                self.changed.insert(Row::Object(set.id));
            }
            Effect::DeleteObject(id) => {
                if self.queues.contains_key(&id) {
                    self.purge(id)?;
                    self.queues.remove(&id);
                }
                self.objects.remove(&id);
                self.changed.insert(Row::Object(id));
                // A temporary queue that comes and goes between two checkpoints never reaches the store.
                if id > self.last_written_id {
                    self.changed.remove(&Row::Object(id));
                    self.changed.remove(&Row::Queue(id));
                    self.purged.remove(&id);
                }
            }
            Effect::Resume(resume) => {
                let id = wide_id(&resume.session).ok_or(StateError::Unknown("a session"))?;
                let session = self.sessions.entry(id).or_default();
                // A copy, because a slice would keep its whole entry in memory.
                session.secret = Bytes::copy_from_slice(&resume.secret);
                (session.epoch, session.retention_seconds) = (resume.epoch, resume.retention_seconds);
                session.opener = resume.opener;
                self.changed.insert(Row::Session(id));
            }
            Effect::Outcome(_) if keelmq_faults::is_mutant(Mutant::ForgetOutcomes) => {}
            Effect::Outcome(outcome) => self.change_session(&outcome.session, |session| {
                session.last_logged = outcome.last_logged;
                session.refusals.extend(outcome.refusals);
                let known = session.refusals.partition_point(|refused| refused.number <= outcome.settled);
                session.refusals.drain(..known);
            }),
            Effect::SetInputs(set) => self.change_session(&set.session, |session| session.inputs = set.inputs),
            Effect::Release(release) => self.change_session(&release.session, |session| {
                session.released_epoch = release.epoch;
                session.inputs.clear();
            }),
            Effect::EndSession(id) => {
                let id = wide_id(&id).ok_or(StateError::Unknown("a session"))?;
                self.sessions.remove(&id);
                self.changed.insert(Row::Session(id));
            }
            Effect::SetMode(mode) => {
                level::check(Some(mode))?;
                self.root.mode = Some(mode);
            }
            Effect::RememberKey(key) => {
                let digest = wide_id(&key.digest).ok_or(StateError::Unknown("a key"))?;
                self.keys.remember(digest, key.until_ms);
                self.changed.insert(Row::Key(digest));
            }
            Effect::SetRow(row) => self.tables.set(&row.key, row.value.as_deref()),
            Effect::Mark(_) => {}
            Effect::ScriptRan(digest) => {
                self.root.scripts.retain(|earlier| *earlier != digest);
                if self.root.scripts.len() == SCRIPTS_REMEMBERED {
                    self.root.scripts.remove(0);
                }
                self.root.scripts.push(Bytes::copy_from_slice(&digest));
            }
        }
        Ok(())
    }

    /// A queue that is about to change.
    fn queue(&mut self, id: u64) -> Result<&mut Queue, StateError> {
        let queue = self.queues.get_mut(&id).ok_or(StateError::Unknown("a queue"))?;
        if !std::mem::replace(&mut queue.changed, true) {
            self.changed.insert(Row::Queue(id));
        }
        Ok(queue)
    }

    fn purge(&mut self, id: u64) -> Result<(), StateError> {
        self.young_bytes -= self.queue(id)?.purge();
        self.purged.insert(id);
        self.unschedule(id);
        Ok(())
    }

    /// A batch's outcomes come last in it, so one may follow the end of its session.
    fn change_session(&mut self, id: &[u8], change: impl FnOnce(&mut SessionRow)) {
        if let Some(id) = wide_id(id)
            && let Some(session) = self.sessions.get_mut(&id)
        {
            change(session);
            self.changed.insert(Row::Session(id));
        }
    }
}

/// A session's id, or a key's digest.
pub(crate) fn wide_id(bytes: &[u8]) -> Option<u128> {
    bytes.try_into().ok().map(u128::from_be_bytes)
}

pub(crate) fn wide_bytes(id: u128) -> Bytes {
    Bytes::copy_from_slice(&id.to_be_bytes())
}

/// The `ids` of a dequeue record.
pub(crate) fn pack_ids(message_id: Id, correlation_id: Id) -> Bytes {
    if correlation_id.is_none() { message_id.into() } else { [message_id.0, correlation_id.0].concat().into() }
}

pub(crate) fn unpack_ids(ids: &[u8]) -> (Id, Id) {
    let (message_id, correlation_id) = ids.split_at(ids.len().min(Id::LENGTH));
    (Id::new(message_id).unwrap_or_default(), Id::new(correlation_id).unwrap_or_default())
}
