//! Event messages, and how they and the records of statistics and accounting reach their queues.
//!
//! None of them ever fails what it tells of. One that its queue has no room for is dropped, and counted.

mod changes;
mod refusals;
mod watch;

use foldhash::{HashMap, HashSet};
use keelmq_model::attributes::{COMMAND_QUEUE, MANAGER_EVENT_QUEUE};
use keelmq_model::{Descriptor, Id, Object, ObjectKind, PackedMessage, Reason, Refusal};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Parameter, Pcf};

use super::Leader;
use super::agenda::Duty;
use super::audit::Actor;
use super::place::{Parcel, Space, destinations};
use super::route::Wanted;
use crate::Room;
use crate::state::State;

/// Records that one poll may make.
const MOST_PENDING: usize = 4096;
/// No record joins a queue that holds this much, whatever that queue's own limits are.
const MOST_QUEUE_BYTES: u64 = 256 << 20;
const WARNING_PERIOD_MS: u64 = 3_600_000;

#[derive(Default)]
pub(super) struct Events {
    /// Each with its queue, and its correlation id.
    pending: Vec<(&'static str, Id, Pcf)>,
    dropped: u64,
    next_warning_ms: u64,
    watches: HashMap<u64, watch::Watch>,
    /// The refusals that have raised an event in this minute.
    refusals: HashSet<(u32, String, String)>,
    refusals_until_ms: u64,
    /// Those of the queue manager's attributes on which every queue's monitoring depends.
    switches: [String; 3],
}

pub(super) fn name(id: i32, name: &str) -> Parameter {
    Parameter::padded(id, name, MQ_OBJECT_NAME_LENGTH)
}

/// Quoted, since callers choose their names.
pub(super) fn who(actor: &Actor) -> String {
    if actor.user.is_empty() { "a caller with no user name".into() } else { format!("user {:?}", actor.user) }
}

impl Leader {
    pub(super) fn announce_start(&mut self) {
        if self.manager.is("STRSTPEV", "ENABLED") {
            let qualifier = Parameter::integer(MQIACF_REASON_QUALIFIER, MQRQ_REPLICA_ACTIVATED);
            let event = self.event(MQCMD_Q_MGR_EVENT, MQRC_Q_MGR_ACTIVE, vec![qualifier], "a member became active");
            self.raise(MANAGER_EVENT_QUEUE, event);
        }
    }

    /// An object has been set or deleted.
    pub(super) fn monitors_hear_of(&mut self, id: u64, object: &Object) {
        match object.kind() {
            ObjectKind::LocalQueue => {
                if object.name == COMMAND_QUEUE {
                    self.command_server.queue = self.views.contains_key(&id).then_some(id);
                    self.stir_command_server(id);
                }
                self.monitor_queue(id);
                self.read_policy(id);
            }
            ObjectKind::QueueManager => {
                let switches = ["PERFMEV", "STATQ", "ACCTQ"].map(|keyword| object.text(keyword).to_owned());
                if std::mem::replace(&mut self.events.switches, switches.clone()) != switches {
                    self.views.keys().copied().collect::<Vec<_>>().into_iter().for_each(|id| self.monitor_queue(id));
                }
                self.plan_records();
            }
            ObjectKind::ApplicationPolicy => self.read_application_policy(id, &object.name),
            kind if kind.is_channel() => self.statistics_hear_of_channel(id),
            _ => {}
        }
    }

    fn monitor_queue(&mut self, id: u64) {
        self.watch_queue(id);
        self.statistics_hear_of_queue(id);
    }

    /// `words` say the same for people, in a parameter that IBM MQ has for additional text.
    pub(super) fn event(&self, command: i32, reason: i32, mut parameters: Vec<Parameter>, words: &str) -> Pcf {
        let is_change = [MQCMD_CONFIG_EVENT, MQCMD_COMMAND_EVENT].contains(&command);
        if !is_change {
            parameters.insert(0, name(MQCA_Q_MGR_NAME, &self.manager.name));
        }
        parameters.push(Parameter::text(MQCACF_AUX_ERROR_DATA_STR_3, format!("{words:.1000}")));
        let mut event = Pcf::new(MQCFT_EVENT, command, parameters);
        event.header.version = event.header.version.max(if is_change { MQCFH_VERSION_2 } else { MQCFH_VERSION_1 });
        event.with_reason(if is_change { MQCC_OK } else { MQCC_WARNING }, reason)
    }

    pub(super) fn raise(&mut self, queue: &'static str, record: Pcf) {
        self.raise_related(queue, Id::NONE, record);
    }

    fn raise_related(&mut self, queue: &'static str, correlation_id: Id, record: Pcf) {
        if self.events.pending.len() < MOST_PENDING {
            self.events.pending.push((queue, correlation_id, record));
        } else {
            self.events.dropped += 1;
        }
        self.agenda.now(Duty::Records);
    }

    /// Logs what has been raised.
    pub(super) fn write_records(&mut self, state: &State) {
        for (queue, correlation_id, record) in std::mem::take(&mut self.events.pending) {
            // As in IBM MQ, deleting its queue is one way to turn a kind of event off.
            let Some((id, ..)) = self.queue_named(queue) else { continue };
            let Err(refusal) = self.write_record(queue, correlation_id, &record, state) else { continue };
            self.events.dropped += 1;
            self.note_queue(id, format!("a record was dropped: {refusal}"));
            if self.time.steady_ms >= self.events.next_warning_ms {
                self.events.next_warning_ms = self.time.steady_ms + WARNING_PERIOD_MS;
                let count = std::mem::take(&mut self.events.dropped);
                self.output
                    .warnings
                    .push(format!("events or records are being dropped ({count}), for {queue}: {refusal}"));
            }
        }
    }

    fn write_record(&mut self, queue: &str, correlation_id: Id, record: &Pcf, state: &State) -> Result<(), Refusal> {
        if !matches!(self.room, Room::Bytes(_)) {
            return Err(Reason::RESOURCE_PROBLEM.because("a member's disk is full"));
        }
        let (way, message) = (self.route(&Wanted::at(queue, ""), state)?, record.message());
        let defaults = way.defaults.unwrap_or_default();
        let descriptor = self.own_context(Descriptor {
            priority: Some(defaults.priority),
            persistent: Some(defaults.persistent),
            reply_to_queue_manager: self.manager.name.clone(),
            ..message.descriptor().clone()
        });
        let packed = PackedMessage::pack([self.new_id(), correlation_id], 0, &descriptor, &[], &message.body);
        let placed = self.check_and_place(way, &Parcel::made(packed, descriptor), Space::Needed, state)?;
        let is_deep = |(id, _): (u64, u32)| {
            self.views.get(&id).is_some_and(|view| view.bytes(state.queues.get(&id)) >= MOST_QUEUE_BYTES)
        };
        if placed.enqueues().flat_map(destinations).any(is_deep) {
            let detail = format!("the queue that it would join holds over {} MiB", MOST_QUEUE_BYTES >> 20);
            return Err(Reason::Q_SPACE_NOT_AVAILABLE.because(detail));
        }
        self.send_placed(placed, state);
        Ok(())
    }
}
