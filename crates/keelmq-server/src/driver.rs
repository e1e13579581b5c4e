//! The task that owns the engine. It feeds it events and the time, and carries out what it asks for.

mod aside;
mod clients;
mod copies;
mod links;
mod producers;
mod writes;

use std::hash::{BuildHasher, RandomState};
use std::io;
use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use keelmq_engine::{Engine, Ticket, Time};
use keelmq_faults::Point;
use keelmq_model::Mode;
use keelmq_model::response::Event;
use keelmq_model::storage::{Checkpoint, Page};
use keelmq_raft::{Leadership, Replica, Term};
use keelmq_store::{RocksStore, Store, StoreError};
use tokio::sync::{mpsc, oneshot, watch};
use tokio::task::{JoinError, JoinSet};
use tokio::time::{Instant, MissedTickBehavior, interval, sleep_until};

use crate::connection::DoorEvent;
use crate::link::Network;
use crate::machine::{EngineMachine, Order};
use crate::routing::{Active, Router};
use crate::space::{self, Space};
use crate::{Error, Scripts, status};
use clients::Clients;
use copies::Copies;
pub(crate) use copies::CopyOrder;
use links::Links;
use writes::Writes;

/// A standby whose checkpoints fall this far behind stops applying until they catch up. The active member makes puts
/// wait instead.
const APPLY_WAITS_AT_YOUNG_BYTES: usize = 96 << 20;
/// The pause before a new incarnation in the same term, as the last one's entries were just being rejected.
const RESTART_PAUSE_MS: u64 = 5;
/// Client events between two polls of the engine.
const EVENTS_PER_TURN: usize = 1024;
/// How soon the engine hears of a change in the members, and an idle producer gives back its window.
const CHORES_INTERVAL: Duration = Duration::from_secs(1);
const NEVER: u64 = u32::MAX as u64 * 1000;

/// The result of work done off this task.
enum Finished {
    Checkpoint(Result<(), StoreError>, oneshot::Sender<io::Result<()>>),
    Read { incarnation: u64, ticket: Ticket, page: Result<Page, StoreError> },
    Confirmation { incarnation: u64, leading: bool },
}

pub(crate) struct Driver {
    engine: Engine,
    store: Arc<RocksStore>,
    scripts: Scripts,
    orders: mpsc::Receiver<Order>,
    events: mpsc::UnboundedReceiver<DoorEvent>,
    clients: Clients,
    links: Links,
    /// Whether a waiting transfer goes before a waiting put.
    links_turn: bool,
    copies: Copies,
    writes: Writes,
    space: Space,
    /// Of the member that has the least.
    free_bytes: watch::Receiver<u64>,
    mode: watch::Sender<Mode>,
    background: JoinSet<Finished>,
    checkpointing: bool,
    leadership: Leadership,
    /// The number of the incarnation that is starting or active.
    incarnation: Option<u64>,
    next_start_ms: u64,
    active: watch::Sender<Active>,
    started: Instant,
    now_ms: u64,
}

impl Driver {
    pub(crate) fn new(
        engine: Engine,
        store: Arc<RocksStore>,
        orders: mpsc::Receiver<Order>,
        scripts: Scripts,
        data: &std::path::Path,
        free_bytes: watch::Receiver<u64>,
        network: Network,
    ) -> (Self, Router) {
        let (event_sender, events) = mpsc::unbounded_channel();
        let (active, watcher) = watch::channel(Active::Unknown);
        let (mode, mode_watcher) = watch::channel(engine.mode());
        let driver = Self {
            engine,
            store,
            scripts,
            orders,
            events,
            clients: Clients::default(),
            links: Links::new(event_sender.clone(), network),
            links_turn: false,
            copies: Copies::new(data.into()),
            writes: Writes::default(),
            space: Space::new(data),
            free_bytes,
            mode,
            background: JoinSet::new(),
            checkpointing: false,
            leadership: Leadership::Unknown,
            incarnation: None,
            next_start_ms: 0,
            active,
            started: Instant::now(),
            now_ms: 0,
        };
        (driver, Router::new(watcher, mode_watcher, event_sender))
    }

    /// Applies entries and writes checkpoints while there is no replica yet. Safe to cancel.
    pub(crate) async fn recover(&mut self) -> Error {
        loop {
            let may_apply = self.may_apply();
            let result = tokio::select! {
                Some(finished) = self.background.join_next() => self.finish(finished),
                Some(order) = self.orders.recv(), if may_apply => self.obey(order),
                else => std::future::pending().await,
            };
            if let Err(error) = result {
                return error;
            }
        }
    }

    pub(crate) async fn run(mut self, replica: Replica<EngineMachine>) -> Error {
        let Err(error) = self.drive(&replica).await;
        error
    }

    async fn drive(&mut self, replica: &Replica<EngineMachine>) -> Result<std::convert::Infallible, Error> {
        let (mut leadership, mut rejections) = (replica.leadership(), replica.rejections());
        leadership.mark_changed();
        self.free_bytes.mark_changed();
        let mut alarm = pin!(sleep_until(self.started));
        let mut alarm_ms = 0;
        let mut chores_due = interval(CHORES_INTERVAL);
        chores_due.set_missed_tick_behavior(MissedTickBehavior::Delay);
        loop {
            let may_apply = self.may_apply();
            // The rare events go first, or steady traffic would starve them.
            tokio::select! {
                biased;
                Ok(()) = leadership.changed() => {
                    self.leadership = leadership.borrow_and_update().clone();
                    self.next_start_ms = 0;
                    self.end_incarnation();
                    self.note_members(replica);
                }
                _ = chores_due.tick() => {
                    self.note_members(replica);
                    self.clients.take_back_windows(&mut self.engine);
                    self.engine.set_common_level(replica.common_format_level());
                    self.read_clock();
                    let due = self.scripts.due(&self.engine);
                    self.run_scripts(due).await?;
                }
                Ok(()) = rejections.changed() => self.restart_incarnation(),
                Some(finished) = self.background.join_next() => self.finish(finished)?,
                Ok(()) = self.free_bytes.changed() => self.engine.set_room(space::room(*self.free_bytes.borrow())),
                () = &mut alarm => alarm_ms = u64::MAX,
                Some(order) = self.orders.recv(), if may_apply => self.obey_or_start(order).await?,
                Some(event) = self.events.recv() => {
                    self.read_clock();
                    self.handle(event);
                }
            }
            self.read_clock();
            while self.may_apply()
                && let Ok(order) = self.orders.try_recv()
            {
                self.obey_or_start(order).await?;
            }
            for _ in 0..EVENTS_PER_TURN {
                let Ok(event) = self.events.try_recv() else { break };
                self.handle(event);
            }
            self.admit_waiting();
            self.act(replica).await;
            if !self.checkpointing && self.engine.is_checkpoint_due() {
                replica.ask_for_checkpoint();
            }

            let restart = (self.term().is_some() && self.incarnation.is_none()).then_some(self.next_start_ms);
            let due_ms = self.engine.next_deadline_ms().or(restart).map_or(NEVER, |due| due.min(NEVER));
            // An alarm that is too early costs less than moving it at every turn.
            if due_ms < alarm_ms {
                alarm_ms = due_ms;
                alarm.as_mut().reset(self.started + Duration::from_millis(due_ms));
            }
        }
    }

    fn note_members(&mut self, replica: &Replica<EngineMachine>) {
        self.links.note_members(replica.voters(), &mut self.engine);
        if self.term().is_some() {
            self.engine.set_member_statuses(replica.members_last_seen().into_iter().map(status::describe).collect());
        }
    }

    fn handle(&mut self, event: DoorEvent) {
        match event {
            DoorEvent::Client(event) => self.clients.handle(event, &mut self.engine, self.links.is_held_up()),
            DoorEvent::Link(event) => self.links.handle(event, &mut self.engine, self.clients.is_held_up()),
            DoorEvent::Copy(order) => self.copies.await_mark(order),
            DoorEvent::Errand(errand) => errand(&mut self.engine),
        }
    }

    /// Clients and channels take turns at whatever room there is.
    fn admit_waiting(&mut self) {
        let mut refusals = 0;
        while refusals < 2 {
            let engine = &mut self.engine;
            let admitted =
                if self.links_turn { self.links.admit_next(engine) } else { self.clients.admit_next(engine) };
            refusals = if admitted { 0 } else { refusals + 1 };
            self.links_turn = !self.links_turn;
        }
    }

    fn read_clock(&mut self) {
        self.now_ms = self.started.elapsed().as_millis() as u64;
        let wall_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
        let wall_ms = wall_ms.saturating_add_signed(keelmq_faults::clock_offset_ms());
        self.engine.set_time(Time { steady_ms: self.now_ms, wall_ms });
    }

    fn term(&self) -> Option<Term> {
        if let Leadership::Leading(term) = self.leadership { Some(term) } else { None }
    }

    fn may_apply(&self) -> bool {
        !self.checkpointing || self.engine.is_active() || self.engine.young_bytes() < APPLY_WAITS_AT_YOUNG_BYTES
    }

    fn obey(&mut self, order: Order) -> Result<(), Error> {
        match order {
            Order::Apply(entry) => {
                let was_active = self.engine.is_active();
                let marks = self.engine.apply(entry)?;
                self.applied(marks);
                if was_active && !self.engine.is_active() {
                    self.restart_incarnation();
                }
            }
            Order::Checkpoint { mark, done } => {
                let (checkpoint, store) = (self.engine.begin_checkpoint(mark), self.store.clone());
                self.checkpointing = true;
                let (mut turn, space) = (self.writes.next_turn(), self.space.clone());
                self.background.spawn_blocking(move || {
                    turn.wait();
                    Finished::Checkpoint(write_checkpoint(&store, &checkpoint, &space), done)
                });
            }
            Order::Reload(rows) => {
                self.end_incarnation();
                self.copies.give_up();
                self.engine.reload(rows)?;
                self.publish_mode();
            }
        }
        Ok(())
    }

    fn finish(&mut self, finished: Result<Finished, JoinError>) -> Result<(), Error> {
        match finished.map_err(|_| Error::Stopped("a background task"))? {
            Finished::Checkpoint(written, done) => {
                written?;
                self.engine.finish_checkpoint();
                self.clients.checkpoint_finished();
                self.checkpointing = false;
                // Nobody listens if the replica is stopping.
                let _ = done.send(Ok(()));
            }
            Finished::Read { incarnation, ticket, page } if Some(incarnation) == self.incarnation => {
                self.engine.fetched(ticket, page?);
            }
            Finished::Confirmation { incarnation, leading } if Some(incarnation) == self.incarnation => {
                if leading {
                    self.engine.confirmed()
                } else {
                    self.restart_incarnation()
                }
            }
            Finished::Read { .. } | Finished::Confirmation { .. } => {}
        }
        Ok(())
    }

    fn applied(&mut self, marks: Vec<u64>) {
        for mark in marks {
            self.copies.mark_applied(mark, &self.engine, &self.store, &mut self.writes);
        }
        self.publish_mode();
    }

    /// Clients and channels lose their streams, and resume at whichever member is active next.
    fn end_incarnation(&mut self) {
        self.engine.step_down();
        self.incarnation = None;
        self.links.dismiss();
        match &self.leadership {
            Leadership::Following { address, term, .. } => {
                self.clients.dismiss(address);
                self.publish(Active::At { term: term.number(), address: address.clone() });
            }
            Leadership::Unknown | Leadership::Leading(_) => {
                self.clients.dismiss("");
                self.publish(Active::Unknown);
            }
        }
    }

    fn restart_incarnation(&mut self) {
        self.next_start_ms = self.now_ms + RESTART_PAUSE_MS;
        self.end_incarnation();
    }

    fn publish_mode(&self) {
        let mode = self.engine.mode();
        self.mode.send_if_modified(|current| std::mem::replace(current, mode) != mode);
    }

    fn publish(&self, active: Active) {
        self.active.send_if_modified(|current| std::mem::replace(current, active) != *current);
    }

    async fn act(&mut self, replica: &Replica<EngineMachine>) {
        let Some(term) = self.term() else { return };
        if self.incarnation.is_none() && self.now_ms >= self.next_start_ms {
            let incarnation = RandomState::new().hash_one(term.number());
            self.incarnation = Some(incarnation);
            self.engine.lead(incarnation);
        }
        let Some(incarnation) = self.incarnation else { return };
        let output = self.engine.poll();
        for entry in output.proposals {
            // A replica that has stopped ends the member by another path, which knows why.
            let _ = replica.propose(term, entry).await;
        }
        if keelmq_faults::is_armed(Point::AfterGet) {
            let mut responses = output.outgoing.values().flat_map(|outgoing| &outgoing.responses);
            if responses.any(|response| matches!(response.event, Some(Event::Delivery(_)))) {
                // A moment later, so that the client has the message.
                tokio::spawn(async {
                    tokio::time::sleep(Duration::from_millis(1)).await;
                    keelmq_faults::reach(Point::AfterGet)
                });
            }
        }
        self.clients.send(output.outgoing, &mut self.engine);
        self.links.obey(output.links);
        for warning in output.warnings {
            tracing::warn!("{warning}");
        }
        for (ticket, fetch) in output.fetches {
            let store = self.store.clone();
            self.background.spawn_blocking(move || Finished::Read { incarnation, ticket, page: store.fetch(&fetch) });
        }
        if output.confirm {
            let replica = replica.clone();
            self.background.spawn(async move {
                Finished::Confirmation { incarnation, leading: replica.confirm(term).await.is_ok() }
            });
        }
    }
}

fn write_checkpoint(store: &RocksStore, checkpoint: &Checkpoint, space: &Space) -> Result<(), StoreError> {
    // If the disk has only just filled up, this gives up the reserve. If it cannot be read, the write will say why.
    let _ = space.check();
    store.write(checkpoint)?;
    keelmq_faults::reach(Point::InCheckpoint);
    Ok(())
}
