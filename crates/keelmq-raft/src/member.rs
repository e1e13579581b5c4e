//! What a replica's handle, service and background tasks share, and how they start and stop.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock, Weak};

use keelmq_log::{Log, LogError};
use openraft::LogIdOptionExt;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::storage::RaftLogStorage;
use parking_lot::Mutex;
use tokio::sync::{Notify, watch};
use tokio::task::JoinSet;
use tokio::time::Instant;

use crate::identity::Formation;
use crate::log_store::LogStore;
use crate::machine::AnyMachine;
use crate::network::Network;
use crate::peers::Peers;
use crate::quarantine::Unfit;
use crate::rounds::Sighting;
use crate::snapshot::Scratch;
use crate::state_machine::{Backlog, StateMachine};
use crate::steward::Offers;
use crate::types::{Metrics, Raft};
use crate::witness::Witness;
use crate::{DataDirectory, Failure, Leadership, Settings, StartError, Term};
use crate::{failover, formation, housekeeping, monitor, preference, proto, rounds, steward, unblock, wire, witness};

#[derive(Clone, PartialEq)]
pub(crate) enum Life {
    Running,
    Failed(Failure),
    ShutDown,
}

pub(crate) struct Member {
    pub settings: Settings,
    pub id: u64,
    pub peers: Arc<Peers>,
    /// With this, Raft never starts, and the log and the machine are empty stand-ins.
    pub unfit: Option<Unfit>,
    pub machine: Weak<dyn AnyMachine>,
    pub witness: Arc<Witness>,
    /// The others have been asked once whether this member has lost data. Until then it takes no part.
    pub vetted: watch::Sender<bool>,
    /// The result of the latest round.
    pub sightings: watch::Sender<Vec<Sighting>>,
    /// Held while the membership is being changed.
    pub offers: tokio::sync::Mutex<Offers>,
    pub admitting: tokio::sync::Mutex<()>,
    /// How far the latest snapshot takes this member.
    pub installed: AtomicU64,
    pub free_bytes: Mutex<Option<u64>>,
    pub yielded: AtomicBool,
    pub votes: AtomicBool,
    pub log: LogStore,
    pub backlog: Arc<Backlog>,
    pub transfers: PathBuf,
    /// Raft runs only once the member belongs to a queue manager, so an empty member cannot vote or acknowledge.
    raft: OnceLock<Raft>,
    /// Set as soon as it is on the disk.
    formation: OnceLock<Formation>,
    /// Why it has not joined.
    pub awaiting: Mutex<Option<String>>,
    pub leadership: watch::Sender<Leadership>,
    pub rejections: watch::Sender<u64>,
    pub life: watch::Sender<Life>,
    pub ready: AtomicBool,
    /// A term that Raft still believes in but that is known to be over, and since when.
    pub written_off: Mutex<Option<(Term, Instant)>>,
    pub stream_ended: Notify,
    /// A member that has formed is calling this one, which has not.
    pub called: Notify,
    /// Held while answering a candidate, so that a campaign cannot start just after the vote has gone to a rival.
    pub voting: tokio::sync::Mutex<()>,
    /// Held while a snapshot arrives.
    pub receiving: tokio::sync::Mutex<()>,
    tasks: Mutex<JoinSet<()>>,
    directory: Mutex<Option<Arc<DataDirectory>>>,
}

impl Member {
    pub(crate) async fn start(
        directory: DataDirectory,
        settings: Settings,
        machine: Arc<dyn AnyMachine>,
        log: Option<Log>,
    ) -> Result<Arc<Self>, StartError> {
        settings.validate().map_err(StartError::Settings)?;
        let (path, options, transfers) =
            (directory.log_path(), settings.tuning.log.clone(), directory.transfers_path());
        let scratch = transfers.clone();
        let open = move || Scratch::sweep(&scratch).map(|()| log.map_or_else(|| Log::open(&path, options), Ok));
        let log = LogStore::new(unblock(open).await?.map_err(|error| match error {
            LogError::Damaged { .. } => StartError::Damaged(error.to_string()),
            error => StartError::Log(error),
        })?);
        let weak_machine = Arc::downgrade(&machine);
        let state = StateMachine::open(machine, log.clone(), transfers.clone(), &settings.tuning).await?;
        let directory = Arc::new(directory);
        let member = Arc::new(Self {
            id: directory.identity.id,
            peers: Arc::new(Peers::new(&settings, directory.identity.id)),
            unfit: directory.unfit.clone(),
            machine: weak_machine,
            witness: Arc::default(),
            vetted: watch::Sender::new(false),
            sightings: watch::Sender::default(),
            offers: tokio::sync::Mutex::default(),
            admitting: tokio::sync::Mutex::default(),
            installed: AtomicU64::new(0),
            free_bytes: Mutex::default(),
            yielded: AtomicBool::new(false),
            votes: AtomicBool::new(false),
            settings,
            log,
            backlog: state.backlog.clone(),
            transfers,
            raft: OnceLock::new(),
            formation: OnceLock::new(),
            awaiting: Mutex::default(),
            leadership: watch::Sender::new(Leadership::Unknown),
            rejections: watch::Sender::new(0),
            life: watch::Sender::new(Life::Running),
            ready: AtomicBool::new(false),
            written_off: Mutex::default(),
            stream_ended: Notify::new(),
            called: Notify::new(),
            voting: tokio::sync::Mutex::default(),
            receiving: tokio::sync::Mutex::default(),
            tasks: Mutex::default(),
            directory: Mutex::new(Some(directory.clone())),
        });
        if let Some(unfit) = &member.unfit {
            if let Some(formation) = &directory.identity.formation {
                member.formation.get_or_init(|| formation.clone());
            }
            let reason = unfit.awaiting(&member.settings);
            tracing::warn!("waiting for {reason}");
            *member.awaiting.lock() = Some(reason);
            return Ok(member);
        }
        formation::check(&member, directory.identity.formation.as_ref(), &state)?;
        let is_alone = member.settings.members.len() == 1 && member.settings.join.is_empty();
        let must_wait = directory.identity.formation.is_none() && !is_alone;
        let joining = member.clone().join(directory, state);
        if must_wait {
            let joiner = member.clone();
            member.spawn(async move { joining.await.unwrap_or_else(|error| joiner.break_down(error)) });
        } else {
            joining.await?;
        }
        Ok(member)
    }

    async fn join(self: Arc<Self>, directory: Arc<DataDirectory>, state: StateMachine) -> Result<(), StartError> {
        let formation = match directory.identity.formation.clone() {
            Some(formation) => formation,
            None => formation::form(&self, directory).await?,
        };
        let identity = self.formation.get_or_init(|| formation).identity;
        let mut log = self.log.clone();
        // A crash can leave the checkpoint ahead of the log: after a snapshot's install, or before a log write's sync.
        if let Some(applied) = state.last_applied().filter(|applied| Some(applied.index) > log.last().index()) {
            log.purge(applied).await?;
        }
        let config = Arc::new(self.settings.raft_config().map_err(StartError::Settings)?);
        let sender = self.settings.name.clone();
        let path = self.settings.directory.clone();
        self.witness.note(unblock(move || Ok(witness::load(&path))).await?.into_iter().flat_map(|(_, floors)| floors));
        let (peers, witness) = (self.peers.clone(), self.witness.clone());
        let network = Network { peers, witness, identity, sender, log: log.clone() };
        let raft = Raft::new(self.id, config, network, log, state).await;
        let raft = raft.map_err(|error| match self.log.damage.get() {
            Some(damage) => StartError::Damaged(damage.clone()),
            None => StartError::Storage(error.to_string()),
        })?;
        self.raft.get_or_init(|| raft.clone());
        self.spawn(monitor::run(self.clone(), raft.clone()));
        let (vigil, length) = (self.log.vigil.clone(), self.settings.tuning.busy_wait);
        self.spawn(async move { vigil.keep(length).await });
        self.spawn(housekeeping::run(self.clone(), raft.clone()));
        self.spawn(rounds::run(self.clone(), raft.clone()));
        self.spawn(rounds::keep_files(self.clone(), identity));
        self.spawn(steward::run(self.clone()));
        self.spawn(preference::run(self.clone()));
        self.spawn(failover::run(self.clone(), raft));
        Ok(())
    }

    fn spawn(&self, task: impl Future<Output = ()> + Send + 'static) {
        self.tasks.lock().spawn(task);
    }

    /// Raft, if this member has joined and not stopped.
    pub(crate) fn raft(&self) -> Option<&Raft> {
        self.raft.get().filter(|_| self.is_running())
    }

    pub(crate) fn identity(&self) -> Option<u128> {
        self.formation.get().map(|formation| formation.identity)
    }

    pub(crate) fn metrics(&self) -> Option<Metrics> {
        self.raft.get().map(|raft| raft.metrics().borrow_watched().clone())
    }

    pub(crate) fn is_running(&self) -> bool {
        *self.life.borrow() == Life::Running
    }

    pub(crate) fn until_stopped(&self) -> impl Future<Output = ()> + Send + use<> {
        let mut life = self.life.subscribe();
        async move { drop(life.wait_for(|life| *life != Life::Running).await) }
    }

    pub(crate) async fn until_vetted(&self) {
        drop(self.vetted.subscribe().wait_for(|vetted| *vetted).await);
    }

    pub(crate) fn is_ready(&self) -> bool {
        self.ready.load(Relaxed) && self.votes.load(Relaxed)
    }

    pub(crate) fn last_index(&self) -> u64 {
        self.log.last().index().unwrap_or(0).max(self.installed.load(Relaxed))
    }

    /// Stops this member, and returns false, if it has less than it is known to have had.
    pub(crate) fn check_floor(&self, floor: proto::Floor) -> bool {
        let Some(loss) = floor.shortfall(self.last_index(), self.log.voted_term().unwrap_or(0)) else { return true };
        self.fail(Failure::Unsound(format!("it has gone back to an old disk image: {loss}")));
        false
    }

    pub(crate) fn describe(&self) -> proto::Description {
        let metrics = self.metrics();
        let committed = metrics.as_ref().map(|metrics| metrics.committed_membership_config.clone());
        proto::Description {
            protocol: wire::PROTOCOL,
            queue_manager: self.settings.queue_manager.clone(),
            name: self.settings.name.clone(),
            id: self.id,
            listed: if self.settings.join.is_empty() { self.settings.names() } else { Vec::new() },
            unfit: self.unfit.as_ref().map(Unfit::to_string).unwrap_or_default(),
            removed: self.unfit == Some(Unfit::Removed),
            membership: committed.as_ref().map(|it| wire::encode_membership(it.membership())),
            membership_index: committed.and_then(|it| it.log_id().index()).unwrap_or(0),
            floors: self.witness.all(),
            free_bytes: *self.free_bytes.lock(),
            preferred: self.settings.preferred.clone().unwrap_or_default(),
            yielded: self.yielded.load(Relaxed),
            version: env!("CARGO_PKG_VERSION").into(),
            format_level: self.settings.tuning.format_level,
            tls_expires: (self.settings.tls.iter().flat_map(|tls| tls.expiries()))
                .filter_map(|expiry| Some(expiry.at.duration_since(std::time::UNIX_EPOCH).ok()?.as_secs()))
                .min(),
            warnings: self.settings.tls.iter().flat_map(|tls| tls.warnings()).collect(),
            http: self.settings.tuning.http.clone(),
            formation: self.formation.get().map(Into::into),
            active: matches!(*self.leadership.borrow(), Leadership::Leading(_)),
            elected: metrics.as_ref().is_some_and(|metrics| metrics.state.is_leader()),
            in_sync: self.ready.load(Relaxed),
            stopped: !self.is_running(),
            term: metrics.as_ref().map_or(0, |metrics| metrics.current_term),
            last_index: self.log.last().index().unwrap_or(0),
            applied_index: metrics.and_then(|metrics| metrics.last_applied.index()).unwrap_or(0),
        }
    }

    /// Tells the server, and returns whether that was news.
    pub(crate) fn publish(&self, leadership: Leadership) -> bool {
        let leadership = if self.is_running() { leadership } else { Leadership::Unknown };
        if leadership == Leadership::Unknown {
            self.ready.store(false, Relaxed);
        } else if matches!(leadership, Leadership::Leading(_)) {
            self.yielded.store(false, Relaxed);
        }
        self.leadership.send_if_modified(|current| std::mem::replace(current, leadership.clone()) != leadership)
    }

    pub(crate) fn write_off(&self, term: Term) {
        *self.written_off.lock() = Some((term, Instant::now()));
        let current = self.leadership.borrow().term();
        if current == Some(term) {
            self.publish(Leadership::Unknown);
        }
    }

    pub(crate) fn is_written_off(&self, term: Term) -> bool {
        self.written_off.lock().is_some_and(|(over, _)| over == term)
    }

    pub(crate) fn break_down(&self, cause: impl ToString) {
        self.fail(self.log.damage.get().cloned().map_or_else(|| Failure::Broken(cause.to_string()), Failure::Damaged));
    }

    pub(crate) fn fail(&self, failure: Failure) {
        self.end(Life::Failed(failure));
    }

    fn end(&self, end: Life) {
        self.life.send_if_modified(|life| {
            let was_running = *life == Life::Running;
            if was_running {
                *life = end;
            }
            was_running
        });
        self.publish(Leadership::Unknown);
    }

    pub(crate) async fn shut_down(&self) {
        self.end(Life::ShutDown);
        let mut tasks = std::mem::take(&mut *self.tasks.lock());
        tasks.shutdown().await;
        if let Some(raft) = self.raft.get()
            && let Err(error) = raft.shutdown().await
        {
            tracing::error!("replication did not stop cleanly: {error}");
        }
        let (log, directory) = (self.log.log.clone(), self.directory.lock().take());
        let close = tokio::task::spawn_blocking(move || {
            log.close();
            drop(directory);
        });
        drop(close.await);
    }
}
