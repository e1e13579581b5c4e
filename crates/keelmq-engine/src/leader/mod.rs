//! Leader state: what the active member knows beyond the log. It decides, and logs the effects.

mod access;
mod activity;
mod admin;
mod agenda;
mod audit;
mod browse;
mod browsers;
mod channel;
mod cluster;
mod command_server;
mod criteria;
mod delivery;
mod descriptor;
mod dynamic;
mod entrance;
mod events;
mod expiry;
mod groups;
mod handle;
mod held;
mod journal;
mod kept;
mod listing;
mod meters;
mod objects;
mod opening;
mod operation;
mod own;
mod paging;
mod parking;
mod place;
mod poison;
mod policy;
mod postpone;
mod promise;
mod put;
mod quota;
mod rehearsal;
mod report;
mod resume;
mod room;
mod route;
mod scan;
mod search;
mod searchers;
mod segment;
mod session;
mod staging;
mod statistics;
mod status;
mod streaming;
mod table;
mod topic;
mod trigger;
mod unit;
mod upgrade;
mod view;
mod waiting;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::{HashMap, HashSet};
use keelmq_access::Policy;
use keelmq_model::records::OwnerRow;
use keelmq_model::records::record::Effect;
use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::storage::Position;
use keelmq_model::{ClientFrame, Mode, Namespace, Object, ObjectKind, Reason, Refusal, limits};

use crate::commands::ManagerSettings;
use crate::state::{Arrival, State, unpack_ids, wide_id};
use crate::{ConnectionId, Output, Room, Time};
use agenda::{Agenda, Duty};
use channel::Channels;
use cluster::Cluster;
use entrance::Entrances;
use journal::{Followup, Journal};
pub(crate) use listing::ConnectionKey;
pub use meters::{QueueMeter, SessionMeter, Tally};
use objects::Definition;
use paging::Reads;
use parking::{Parked, Unanswered};
use session::Session;
use view::View;
use waiting::{Barriers, Timer};

/// One handle of one session.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Consumer {
    session: u128,
    handle: u64,
}

/// The request being served, and where its answer goes.
#[derive(Clone, Copy)]
pub(crate) struct Caller {
    session: u128,
    connection: ConnectionId,
    number: u64,
}

pub(crate) struct Leader {
    manager: Object,
    manager_id: u64,
    settings: ManagerSettings,
    mode: Mode,
    /// The format level that all members can read, or why that is not known.
    pub(crate) common_level: Result<u32, String>,
    pub(crate) room: Room,
    /// Idempotency keys whose records are in the journal.
    keys_in_flight: HashSet<u128>,
    last_object_id: u64,
    names: BTreeMap<Namespace, BTreeMap<String, u64>>,
    views: HashMap<u64, View>,
    definitions: HashMap<u64, Definition>,
    policy: Policy,
    access: access::Access,
    audit: audit::Audit,
    tallies: quota::Tallies,
    meters: meters::Meters,
    listers: listing::Listers,
    command_server: command_server::CommandServer,
    events: events::Events,
    statistics: statistics::Statistics,
    activity: activity::Activity,
    policies: policy::Policies,
    channels: Channels,
    /// Senders whose definition may have changed.
    redefined: BTreeSet<String>,
    cluster: Cluster,
    agenda: Agenda,
    entrances: Entrances,
    topics: topic::Topics,
    triggers: trigger::Triggers,
    keeper: kept::Keeper,
    owned: BTreeMap<Consumer, OwnerRow>,
    sweeps: HashMap<u64, expiry::Sweep>,
    /// A round of postponed messages is being read, or is on its way into the log.
    is_releasing: bool,
    /// A copy for a `STREAMQ` is being placed.
    is_streaming: bool,
    /// Of the messages that the queue manager has made.
    last_id: u64,
    parked: BTreeMap<u128, Parked>,
    parked_bytes: usize,
    staging: staging::Staging,
    sessions: HashMap<u128, Session>,
    connections: HashMap<ConnectionId, u128>,
    journal: Journal,
    barriers: Barriers,
    timers: BTreeSet<(u64, Timer)>,
    reads: Reads,
    /// Queues where a message and a consumer may have met.
    stirred: BTreeSet<u64>,
    /// The messages that searches may still look at before the next poll.
    search_allowance: usize,
    /// Sessions of an earlier incarnation that have not resumed, until their grace is over.
    unheard: HashSet<u128>,
    /// Counts the absences of sessions. Absence 0 is that of all who were connected to an earlier incarnation.
    last_absence: u64,
    /// When those of absence 0 are released.
    failover_grace_ms: u64,
    /// The puts of all open units of work.
    uncommitted_bytes: usize,
    time: Time,
    /// Expiry's clock: the wall clock, except that it never goes back, across failovers too.
    log_time_ms: u64,
    output: Output,
}

impl Leader {
    pub(crate) fn new(incarnation: u64, queue_manager: &str, state: &State, time: Time, room: Room) -> Self {
        let formed = state.objects.values().find(|object| object.kind() == ObjectKind::QueueManager);
        let identity = formed.map_or(time.wall_ms, |manager| manager.created_ms);
        let log_time_ms = state.root.time_ms.max(time.wall_ms);
        let mut leader = Self {
            settings: ManagerSettings::default(),
            manager: Object::default(),
            manager_id: 0,
            mode: state.root.mode.unwrap_or_default(),
            common_level: Err("the other members have not been asked yet".into()),
            room,
            keys_in_flight: HashSet::default(),
            last_object_id: state.root.last_object_id,
            names: BTreeMap::new(),
            views: HashMap::default(),
            definitions: HashMap::default(),
            policy: Policy::default(),
            access: access::Access::default(),
            audit: audit::Audit::default(),
            tallies: quota::Tallies::default(),
            meters: meters::Meters { since_ms: time.wall_ms, ..Default::default() },
            listers: listing::Listers::default(),
            command_server: command_server::CommandServer::default(),
            events: events::Events::default(),
            statistics: statistics::Statistics::default(),
            activity: activity::Activity::default(),
            policies: policy::Policies::default(),
            channels: Channels::default(),
            redefined: BTreeSet::new(),
            cluster: Cluster::load(queue_manager, identity, state, log_time_ms),
            agenda: Agenda::default(),
            entrances: Entrances::default(),
            topics: topic::Topics::default(),
            triggers: trigger::Triggers::default(),
            keeper: kept::Keeper::default(),
            owned: BTreeMap::new(),
            sweeps: HashMap::default(),
            is_releasing: false,
            is_streaming: false,
            last_id: 0,
            parked: BTreeMap::new(),
            parked_bytes: 0,
            staging: staging::Staging::default(),
            sessions: HashMap::default(),
            connections: HashMap::default(),
            journal: Journal::new(incarnation),
            barriers: Barriers::default(),
            timers: BTreeSet::new(),
            reads: Reads::default(),
            stirred: BTreeSet::new(),
            search_allowance: search::MESSAGES_PER_POLL,
            unheard: state.sessions.keys().copied().collect(),
            last_absence: 0,
            failover_grace_ms: 0,
            uncommitted_bytes: 0,
            time,
            log_time_ms,
            output: Output::default(),
        };
        leader.inherit_level();
        leader.inherit_objects(queue_manager, state);
        leader.inherit_audit(state);
        leader.inherit_sessions(state);
        leader.inherit_channels(state);
        leader.inherit_owners(state);
        leader.inherit_triggers(state);
        leader.inherit_retained(state);
        state.queues.keys().for_each(|queue| leader.plan_sweep(*queue, state));
        leader.announce_start();
        leader.agenda.now(Duty::Due);
        leader
    }

    pub(crate) fn set_members(&mut self, addresses: Vec<String>) {
        self.channels.members = addresses;
        self.cluster.advertise_again();
    }

    pub(crate) fn incarnation(&self) -> u64 {
        self.journal.incarnation()
    }

    pub(crate) fn journal_bytes(&self) -> usize {
        self.journal.waiting_bytes()
    }

    pub(crate) fn set_time(&mut self, time: Time) {
        let elapsed = time.steady_ms.saturating_sub(self.time.steady_ms);
        self.log_time_ms = time.wall_ms.max(self.log_time_ms + elapsed);
        self.time = time;
    }

    pub(crate) fn receive(&mut self, connection: ConnectionId, frame: ClientFrame, state: &State) {
        if let Err(refusal) = self.serve(connection, frame, state) {
            self.disconnected(connection);
            self.output.send(connection, Event::Rejected(refusal));
            self.output.close(connection);
        }
    }

    fn serve(&mut self, connection: ConnectionId, frame: ClientFrame, state: &State) -> Result<(), Refusal> {
        let broke = |rule: &str| Reason::UNEXPECTED_ERROR.because(format!("the client broke the protocol: {rule}"));
        let Some(&id) = self.connections.get(&connection) else {
            // Without a hello, the frame is from a stream that a later epoch has replaced.
            return frame.hello.map_or(Ok(()), |hello| self.hello(connection, *hello, state));
        };
        if frame.hello.is_some() {
            return Err(broke("a second hello"));
        }
        if state.sessions.get(&id).is_some_and(|row| row.refusals.len() > 2 * limits::UNSETTLED_REQUESTS) {
            return Err(broke("too many refusals are not settled"));
        }
        for request in frame.requests {
            let session = self.sessions.get_mut(&id).ok_or_else(|| broke("a request after the disconnect"))?;
            let call = request.call.ok_or_else(|| broke("a request of no known kind"))?;
            session.admit(request.number, &call, frame.settled).map_err(broke)?;
            session.entrance.last_request_ms = self.time.steady_ms;
            self.serve_or_park(Caller { session: id, connection, number: request.number }, call, state);
        }
        Ok(())
    }

    /// With `may_wait`, a request that needs a full repository's answer is left as it is. Without, it gets 2189,
    /// and nothing is staged.
    fn execute(&mut self, caller: Caller, call: &Call, may_wait: bool, state: &State) -> Result<(), Unanswered> {
        match call {
            Call::Open(open) => self.open(caller, open, may_wait, state).map(|()| self.end_reopening(caller))?,
            Call::Close(close) => self.close(caller, close, state),
            Call::Put(put) => self.put(caller, put, may_wait, state)?,
            Call::Get(get) => self.get(caller, get),
            Call::Credit(credit) => self.credit(caller, credit),
            Call::Cancel(cancel) => self.cancel(caller, cancel),
            Call::Unmark(unmark) => self.unmark(caller, unmark),
            Call::Commit(commit) => self.commit(caller, commit, may_wait, state),
            Call::Backout(backout) => self.backout(caller, backout, state),
            Call::Command(command) => self.command(caller, command, may_wait, state)?,
            Call::Operation(operation) => self.operate(caller, operation),
            Call::RequestRetained(handle) => self.request_retained(caller, *handle, state),
            Call::Disconnect(_) => self.disconnect(caller),
        }
        self.recount(caller.session);
        self.journal.cut_if_full();
        Ok(())
    }

    /// Keeps the views in step with a message of ours that is about to join its queue.
    pub(crate) fn before_arrival(&mut self, arrival: &Arrival, state: &State) {
        let Arrival { queue: id, priority, ref message, due_ms } = *arrival;
        let Some(view) = self.views.get_mut(&id) else { return };
        view.unreserve(message.size());
        view.count_arrival(message.size(), state.queues.get(&id), self.time.wall_ms);
        if view.is_searched()
            && let Some(queue) = state.queues.get(&id)
        {
            view.arrived(queue.next_position(priority), message);
        }
        view.has_news = true;
        view.arrivals += 1;
        if view.has_demand() {
            self.stirred.insert(id);
        }
        self.stir_trigger(id);
        self.stir_command_server(id);
        self.watch_arrival(id, state);
        self.count_put(id);
        if let Some(time_ms) = message.expires_at_ms() {
            self.expect_expiry(id, time_ms);
        }
        if due_ms != 0 {
            self.at_log_time(due_ms, Duty::Due);
        }
    }

    /// The same for any other record of ours that is about to be applied.
    pub(crate) fn before_apply(&mut self, effect: &Effect, state: &State) {
        match effect {
            Effect::RememberKey(key) => {
                self.keys_in_flight.remove(&wide_id(&key.digest).unwrap_or_default());
            }
            Effect::Dequeue(dequeue) => {
                self.watch_departure(dequeue.queue, 1, state);
                if let Some(view) = self.views.get_mut(&dequeue.queue) {
                    if let Some(queue) = state.queues.get(&dequeue.queue) {
                        view.count_departure(Position(dequeue.position), queue, state.root.time_ms);
                    }
                    view.removed(Position(dequeue.position), || unpack_ids(&dequeue.ids));
                }
                self.stir_trigger(dequeue.queue);
            }
            Effect::Purge(id) if let Some((view, queue)) = self.views.get_mut(id).zip(state.queues.get(id)) => {
                view.count_purge(queue);
                self.watch_departure(*id, u64::MAX, state);
            }
            _ => {}
        }
    }

    pub(crate) fn batch_applied(&mut self, number: u64, state: &State) {
        for followup in self.journal.applied(number) {
            match followup {
                Followup::Send(connection, event) => self.output.send(connection, event),
                Followup::Close(connection) => self.output.close(connection),
                Followup::GiveBack(holds) => self.give_back(holds),
                Followup::BackedOut(session) => self.backed_out(session),
                Followup::Opened(consumer) => self.opened(consumer),
                Followup::Resumed { session, epoch } => self.resumed(session, epoch, state),
                Followup::Purged(queue) => {
                    self.reads.cached_bytes -= self.views.get_mut(&queue).map_or(0, View::purged);
                    self.wake_searches(queue);
                    self.stir_trigger(queue);
                    self.stir_command_server(queue);
                }
                Followup::Swept { queue, is_finished } => self.swept(queue, is_finished, state),
                Followup::DueReleased => {
                    self.is_releasing = false;
                    self.agenda.now(Duty::Due);
                }
                Followup::Staged => self.staged(),
                Followup::Stir(queue) => _ = self.stirred.insert(queue),
                Followup::Link(link, order) => self.output.order(link, *order),
                Followup::Nothing => {}
                Followup::Released(session) => self.end_absence(session),
            }
        }
    }

    pub(crate) fn checkpoint_finished(&mut self) {
        self.reads.cached_bytes -= self.views.values_mut().map(View::checkpoint_finished).sum::<usize>();
    }

    pub(crate) fn poll(&mut self, state: &State) -> Output {
        self.measure_audit(state);
        self.review_access();
        // Deliveries go first, so that a get without a wait finds its message before it times out.
        self.dispatch(state);
        self.fire_timers(state);
        self.continue_listings(state);
        self.pass_barriers();
        self.dispatch(state);
        while self.do_duties(state) {
            // A command that was parked may have been among them.
            self.review_access();
            self.dispatch(state);
        }
        self.search_allowance = search::MESSAGES_PER_POLL;
        self.output.confirm = self.barriers.start_round();
        self.output.proposals = self.journal.propose(self.log_time_ms);
        std::mem::take(&mut self.output)
    }
}
