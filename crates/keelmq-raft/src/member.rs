//! What a replica's handle, service and background tasks share, and how they start and stop.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use keelmq_log::Log;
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
use crate::snapshot::Scratch;
use crate::state_machine::StateMachine;
use crate::types::{Metrics, Raft};
use crate::{DataDirectory, Failure, Leadership, Settings, StartError, Term};
use crate::{failover, formation, housekeeping, monitor, proto, unblock, wire};

#[derive(Clone, PartialEq)]
pub(crate) enum Life {
    Running,
    Failed(Failure),
    ShutDown,
}

pub(crate) struct Member {
    pub settings: Settings,
    pub id: u64,
    pub peers: Peers,
    pub log: LogStore,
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
        mut directory: DataDirectory,
        settings: Settings,
        machine: Arc<dyn AnyMachine>,
        log: Option<Log>,
    ) -> Result<Arc<Self>, StartError> {
        settings.validate().map_err(StartError::Settings)?;
        let (path, options, transfers) =
            (directory.log_path(), settings.tuning.log.clone(), directory.transfers_path());
        let scratch = transfers.clone();
        let open = move || Scratch::sweep(&scratch).map(|()| log.map_or_else(|| Log::open(&path, options), Ok));
        let log = LogStore { log: unblock(open).await?.map_err(StartError::Log)? };
        let state = StateMachine::open(machine, log.clone(), transfers.clone(), &settings.tuning).await?;
        if keelmq_faults::is_mutant(keelmq_faults::Mutant::WipedMemberVotes) {
            formation::pose_as_old_self(&settings, &mut directory).await;
        }
        let directory = Arc::new(directory);
        let member = Arc::new(Self {
            id: directory.identity.id,
            peers: Peers::new(&settings).map_err(StartError::Settings)?,
            settings,
            log,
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
        formation::check(&member, directory.identity.formation.as_ref(), &state)?;
        let must_wait = directory.identity.formation.is_none() && member.settings.members.len() > 1;
        let joining = member.clone().join(directory, state);
        if must_wait {
            let joiner = member.clone();
            member.spawn(async move { joining.await.unwrap_or_else(|error| joiner.fail(error)) });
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
        let network = Network { peers: self.peers.clone(), identity, sender, log: log.log.clone() };
        let backlog = state.backlog.clone();
        let raft = Raft::new(self.id, config, network, log, state).await;
        let raft = raft.map_err(|error| StartError::Storage(error.to_string()))?;
        self.raft.get_or_init(|| raft.clone());
        self.spawn(monitor::run(self.clone(), raft.clone()));
        self.spawn(housekeeping::run(self.clone(), raft.clone(), backlog));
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

    pub(crate) fn describe(&self) -> proto::Description {
        let metrics = self.metrics();
        proto::Description {
            protocol: wire::PROTOCOL,
            queue_manager: self.settings.queue_manager.clone(),
            name: self.settings.name.clone(),
            id: self.id,
            members: self.settings.names(),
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

    pub(crate) fn fail(&self, cause: impl ToString) {
        self.end(Life::Failed(Failure(cause.to_string())));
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
