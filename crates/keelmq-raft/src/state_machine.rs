//! A [`Machine`](crate::Machine) behind openraft's state machine trait. openraft's snapshot is our checkpoint.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};

use futures_util::{Stream, TryStreamExt};
use openraft::storage::{EntryResponder, RaftStateMachine};
use openraft::type_config::alias::StoredMembershipOf;
use openraft::{EntryPayload, RaftSnapshotBuilder, StoredMembership};
use tokio::sync::{Notify, OwnedMutexGuard, oneshot};

use crate::log_store::LogStore;
use crate::machine::AnyMachine;
use crate::snapshot::Scratch;
use crate::types::{Entry, LogId, Payload, Position, Snapshot, Types};
use crate::{Tuning, wire};

/// A long replay lets heartbeats through after this much payload.
const YIELD_BYTES: usize = 1 << 20;

pub(crate) struct StateMachine {
    checkpoints: Arc<Checkpoints>,
    log: LogStore,
    applied: Position,
    pub backlog: Arc<Backlog>,
}

pub(crate) struct Checkpoints {
    machine: Arc<dyn AnyMachine>,
    transfers: PathBuf,
    durable: parking_lot::Mutex<Option<Position>>,
    /// Held by a checkpoint, an export or an install.
    turn: Arc<tokio::sync::Mutex<()>>,
}

/// The contents of a snapshot.
pub(crate) enum Image {
    /// This member's latest checkpoint. It is exported only when there is someone to send it to.
    Local(Arc<Checkpoints>),
    Received(Scratch),
}

impl Image {
    pub(crate) fn machine(&self) -> Option<Arc<dyn AnyMachine>> {
        if let Self::Local(checkpoints) = self { Some(checkpoints.machine.clone()) } else { None }
    }

    /// The files, and their position, which for a local image may be later than when it was asked for.
    pub(crate) async fn into_files(self, position: Position) -> io::Result<(Scratch, Position)> {
        let checkpoints = match self {
            Self::Received(directory) => return Ok((directory, position)),
            Self::Local(checkpoints) => checkpoints,
        };
        // A task of its own, so that a cancelled transfer neither interrupts the machine nor leaves files behind.
        let export = tokio::spawn(async move {
            let _turn = checkpoints.turn.lock().await;
            let directory = Scratch::within(&checkpoints.transfers)?;
            let mark = checkpoints.machine.export(directory.path().to_owned()).await?;
            Ok((directory, wire::decode_mark(mark)?))
        });
        export.await?
    }
}

/// What has been applied since the last checkpoint was cut.
pub(crate) struct Backlog {
    bytes: AtomicU64,
    entries: AtomicU64,
    byte_limit: u64,
    entry_limit: u64,
    is_asked_for: AtomicBool,
    pub became_due: Notify,
}

impl Backlog {
    pub(crate) fn entries(&self) -> u64 {
        self.entries.load(Relaxed)
    }

    pub(crate) fn is_due(&self) -> bool {
        let is_large = self.bytes.load(Relaxed) >= self.byte_limit || self.entries() >= self.entry_limit;
        is_large || (self.is_asked_for.load(Relaxed) && self.entries() > 0)
    }

    pub(crate) fn ask_for_checkpoint(&self) {
        if !self.is_asked_for.swap(true, Relaxed) {
            self.became_due.notify_one();
        }
    }

    fn add(&self, bytes: usize) {
        let was_due = self.is_due();
        self.bytes.fetch_add(bytes as u64, Relaxed);
        self.entries.fetch_add(1, Relaxed);
        if !was_due && self.is_due() {
            self.became_due.notify_one();
        }
    }

    fn clear(&self) {
        self.bytes.store(0, Relaxed);
        self.entries.store(0, Relaxed);
        self.is_asked_for.store(false, Relaxed);
    }
}

impl StateMachine {
    pub(crate) async fn open(
        machine: Arc<dyn AnyMachine>,
        log: LogStore,
        transfers: PathBuf,
        tuning: &Tuning,
    ) -> io::Result<Self> {
        let durable = machine.mark().await?.map(wire::decode_mark).transpose()?;
        let applied = durable.clone().unwrap_or_default();
        let backlog = Arc::new(Backlog {
            bytes: AtomicU64::new(0),
            entries: AtomicU64::new(0),
            byte_limit: tuning.checkpoint_bytes.max(1),
            entry_limit: tuning.checkpoint_entries.max(1),
            is_asked_for: AtomicBool::new(false),
            became_due: Notify::new(),
        });
        let checkpoints = Arc::new(Checkpoints { machine, transfers, durable: durable.into(), turn: Arc::default() });
        Ok(Self { checkpoints, log, applied, backlog })
    }

    pub(crate) fn last_applied(&self) -> Option<LogId> {
        self.applied.last_log_id
    }

    /// Returns the size of the payload.
    async fn apply_entry(&mut self, Entry { log_id, payload }: Entry) -> io::Result<usize> {
        let mut bytes = 0;
        match payload {
            EntryPayload::Normal(Payload::Loaded(payload)) => {
                bytes = payload.len();
                self.checkpoints.machine.apply(payload).await?;
            }
            EntryPayload::Normal(Payload::InLog { .. }) => {
                return Err(io::Error::other(format!("committed entry {} is not in the recovery log", log_id.index)));
            }
            EntryPayload::Membership(membership) => {
                self.applied.last_membership = StoredMembership::new(Some(log_id), membership);
            }
            EntryPayload::Blank => {}
        }
        self.applied.last_log_id = Some(log_id);
        self.backlog.add(bytes);
        Ok(bytes)
    }

    async fn cut(&mut self, turn: OwnedMutexGuard<()>) -> Checkpoint {
        self.backlog.clear();
        let written = self.checkpoints.machine.checkpoint(wire::encode_mark(&self.applied)).await;
        Checkpoint {
            checkpoints: self.checkpoints.clone(),
            position: self.applied.clone(),
            writing: Some((written, turn)),
        }
    }
}

impl RaftStateMachine<Types> for StateMachine {
    type SnapshotData = Image;
    type SnapshotBuilder = Checkpoint;

    async fn applied_state(&mut self) -> io::Result<(Option<LogId>, StoredMembershipOf<Types>)> {
        Ok((self.applied.last_log_id, self.applied.last_membership.clone()))
    }

    async fn apply<S>(&mut self, mut entries: S) -> io::Result<()>
    where
        S: Stream<Item = io::Result<EntryResponder<Types>>> + Unpin + Send,
    {
        let mut ahead = Vec::<Entry>::new().into_iter();
        let mut since_yield = 0;
        while let Some((mut entry, responder)) = entries.try_next().await? {
            if since_yield >= YIELD_BYTES {
                since_yield = 0;
                tokio::task::yield_now().await;
            }
            if let EntryPayload::Normal(Payload::InLog { end }) = entry.payload {
                let index = entry.log_id.index;
                let wanted = |stored: &Entry| stored.log_id.index == index;
                let mut stored = ahead.find(wanted);
                if stored.is_none() {
                    ahead = self.log.read(index..end).await?.into_iter();
                    stored = ahead.find(wanted);
                }
                entry = stored.unwrap_or(entry);
            }
            since_yield += self.apply_entry(entry).await?;
            if let Some(responder) = responder {
                responder.send(());
            }
        }
        Ok(())
    }

    async fn try_create_snapshot_builder(&mut self, force: bool) -> Option<Checkpoint> {
        if force {
            return Some(self.get_snapshot_builder().await);
        }
        // Waiting for an export would hold up every entry behind this call. Housekeeping asks again.
        let turn = self.checkpoints.turn.clone().try_lock_owned().ok()?;
        Some(self.cut(turn).await)
    }

    async fn get_snapshot_builder(&mut self) -> Checkpoint {
        let turn = self.checkpoints.turn.clone().lock_owned().await;
        self.cut(turn).await
    }

    async fn install_snapshot(&mut self, position: &Position, image: Image) -> io::Result<()> {
        let (directory, position) = image.into_files(position.clone()).await?;
        let Checkpoints { machine, durable, turn, .. } = &*self.checkpoints;
        let _turn = turn.lock().await;
        machine.install(directory.path().to_owned()).await?;
        keelmq_faults::reach(keelmq_faults::Point::InSnapshotInstall);
        if machine.mark().await?.map(wire::decode_mark).transpose()?.as_ref() != Some(&position) {
            return Err(io::Error::other("the installed snapshot is not the one that was announced"));
        }
        *durable.lock() = Some(position.clone());
        self.applied = position;
        self.backlog.clear();
        Ok(())
    }

    async fn get_current_snapshot(&mut self) -> io::Result<Option<Snapshot>> {
        let durable = self.checkpoints.durable.lock().clone();
        Ok(durable.map(|meta| Snapshot { meta, snapshot: Image::Local(self.checkpoints.clone()) }))
    }
}

type Written = io::Result<oneshot::Receiver<io::Result<()>>>;

/// A checkpoint that has been cut and is on its way to the disk.
pub(crate) struct Checkpoint {
    checkpoints: Arc<Checkpoints>,
    position: Position,
    writing: Option<(Written, OwnedMutexGuard<()>)>,
}

impl RaftSnapshotBuilder<Types> for Checkpoint {
    type SnapshotData = Image;

    async fn build_snapshot(&mut self) -> io::Result<Snapshot> {
        let (written, _turn) = self.writing.take().ok_or_else(|| io::Error::other("a checkpoint was built twice"))?;
        written?.await.map_err(|_| io::Error::other("the checkpoint was abandoned"))??;
        *self.checkpoints.durable.lock() = Some(self.position.clone());
        Ok(Snapshot { meta: self.position.clone(), snapshot: Image::Local(self.checkpoints.clone()) })
    }
}
