//! Statistics records: what the queue manager, each queue and each channel did in an interval.
//!
//! They are differences between readings of the meters, so they add nothing to a message's path.

mod accounting;
mod figures;

use std::collections::BTreeMap;

use foldhash::{HashMap, HashSet};
use keelmq_model::attributes::{self, STATISTICS_QUEUE, Setting};
use keelmq_model::{Namespace, Object, ObjectKind};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Data, Parameter, Pcf};

use super::Leader;
use super::agenda::Duty;
use super::events::name;
use super::meters::{QueueMeter, Reader, SessionMeter};
use crate::commands::stamp;
use crate::state::State;

/// Queues or channels in one message.
const GROUPS_PER_RECORD: usize = 100;
/// Channels and partners in one interval.
const MOST_CHANNELS: usize = 100_000;

#[derive(Default)]
pub(super) struct Statistics {
    /// When the interval began, by the wall clock and by the steady one. `None` while they are all off.
    interval: Option<(u64, u64)>,
    /// Of each queue that has them on, as it was when the interval began.
    queues: HashMap<u64, QueueMeter>,
    /// The channels that turn them on for themselves.
    own_channels: HashSet<u64>,
    /// Messages, bytes and batches.
    channels: BTreeMap<ChannelRun, [u64; 3]>,
    calls: Option<Calls>,
    accounting: accounting::Accounting,
}

/// For `STATMQI`.
#[derive(Default)]
struct Calls {
    /// As far as each session has been counted.
    sessions: HashMap<u128, SessionMeter>,
    total: SessionMeter,
    connects: u64,
    disconnects: u64,
}

/// One end of a channel, with one partner.
#[derive(Default, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct ChannelRun {
    pub(super) channel: String,
    pub(super) partner: String,
    pub(super) address: String,
    /// A sender's transmission queue.
    pub(super) queue: Option<String>,
}

impl Calls {
    fn count(&mut self, id: u128, meter: SessionMeter) {
        let before = self.sessions.insert(id, meter);
        self.connects += u64::from(before.is_none());
        figures::add(&mut self.total, &meter.since(&before.unwrap_or_default()));
    }
}

/// Whether an object's setting, with the queue manager's, turns its records on.
fn is_on(own: &str, manager: &str) -> bool {
    manager != "NONE" && if own == "QMGR" { manager } else { own } != "OFF"
}

impl Leader {
    /// The queue manager has changed, or whether any queue or channel has records.
    pub(super) fn plan_records(&mut self) {
        let (statistics, manager) = (&mut self.statistics, &self.manager);
        if !manager.is("STATMQI", "ON") {
            statistics.calls = None;
        } else if statistics.calls.is_none() {
            let sessions = self.sessions.iter().map(|(id, session)| (*id, session.meter)).collect();
            statistics.calls = Some(Calls { sessions, ..Calls::default() });
        }
        let has_channels = is_on(manager.text("STATACLS"), manager.text("STATCHL"))
            || is_on("QMGR", manager.text("STATCHL"))
            || !statistics.own_channels.is_empty();
        self.agenda.forget(Duty::Statistics);
        if has_channels || statistics.calls.is_some() || !statistics.queues.is_empty() {
            let (_, since_ms) = *statistics.interval.get_or_insert((self.time.wall_ms, self.time.steady_ms));
            self.agenda.at(since_ms + manager.integer("STATINT") as u64 * 1000, Duty::Statistics);
        } else {
            statistics.interval = None;
        }
        self.plan_accounting();
    }

    pub(super) fn statistics_hear_of_queue(&mut self, id: u64) {
        let (statistics, mut view) = (&mut self.statistics, self.views.get_mut(&id));
        let has = |keyword| view.as_ref().is_some_and(|it| is_on(it.object.text(keyword), self.manager.text(keyword)));
        let (has_statistics, has_accounting) = (has("STATQ"), has("ACCTQ"));
        let accounted = &mut statistics.accounting.queues;
        let mut has_changed = if has_accounting { accounted.insert(id) } else { accounted.remove(&id) };
        match view.take().filter(|_| has_statistics) {
            Some(view) if !statistics.queues.contains_key(&id) => {
                view.depths.forget(Reader::Statistics);
                has_changed |= statistics.queues.insert(id, view.meter).is_none();
            }
            Some(_) => {}
            None => has_changed |= statistics.queues.remove(&id).is_some(),
        }
        if has_changed {
            self.plan_records();
        }
    }

    pub(super) fn statistics_hear_of_channel(&mut self, id: u64) {
        let level = self.object(id).map_or("", |(channel, _)| channel.text("STATCHL"));
        let (is_own, own) = (!["", "QMGR", "OFF"].contains(&level), &mut self.statistics.own_channels);
        if if is_own { own.insert(id) } else { own.remove(&id) } {
            self.plan_records();
        }
    }

    /// What has moved so far is counted, or not, by the settings that it moved under.
    pub(super) fn before_setting(&mut self, object: &Object) {
        match object.kind() {
            ObjectKind::QueueManager => self.gather_channel_counts(None),
            kind if kind.is_channel() => self.gather_channel_counts(Some(&object.name)),
            _ => {}
        }
    }

    /// An automatic cluster sender has none, though it may have the name of our cluster receiver.
    fn definition_of(&self, run: &ChannelRun) -> Option<&Object> {
        let channel = self.object_named(Namespace::Channel, &run.channel);
        channel.filter(|channel| run.queue.is_none() || channel.kind() != ObjectKind::ClusterReceiverChannel)
    }

    pub(super) fn count_channel(&mut self, run: ChannelRun, counts: [u64; 3]) {
        let own = self.definition_of(&run).map_or(self.manager.text("STATACLS"), |channel| channel.text("STATCHL"));
        if counts != [0; 3]
            && is_on(own, self.manager.text("STATCHL"))
            && self.statistics.channels.len() < MOST_CHANNELS
        {
            let totals = self.statistics.channels.entry(run).or_default();
            totals.iter_mut().zip(counts).for_each(|(total, count)| *total += count);
        }
    }

    /// A session is about to be forgotten.
    pub(super) fn record_session_end(&mut self, id: u128) {
        if let Some((calls, session)) = self.statistics.calls.as_mut().zip(self.sessions.get(&id)) {
            calls.count(id, session.meter);
            calls.sessions.remove(&id);
            calls.disconnects += 1;
        }
        self.close_account(id);
    }

    /// Ends the interval. What has been idle throughout has no record, so that an idle member logs nothing.
    pub(super) fn write_statistics(&mut self, state: &State) {
        let Some((since_ms, _)) = self.statistics.interval.take() else { return };
        let head = self.record_head(since_ms);
        if let Some(calls) = &mut self.statistics.calls {
            self.sessions.iter().for_each(|(id, session)| calls.count(*id, session.meter));
            let Calls { total, connects, disconnects, sessions } = std::mem::take(calls);
            calls.sessions = sessions;
            if total != SessionMeter::default() || connects + disconnects > 0 {
                let connections =
                    [Parameter::integer(MQIAMO_CONNS, connects), figures::at(MQIAMO_DISCS, 0, 3, disconnects)];
                let parameters = [&head[..], &connections, &figures::of_calls(&total)].concat();
                self.raise(STATISTICS_QUEUE, record(MQCFT_STATISTICS, MQCMD_STATISTICS_MQI, parameters));
            }
        }

        let has_moved = |(id, before): (&u64, &QueueMeter)| {
            self.views.get(id).filter(|view| view.meter != *before).map(|view| (view.object.name.clone(), *id))
        };
        let mut queues =
            Vec::from_iter(self.statistics.queues.iter().filter_map(has_moved).collect::<BTreeMap<_, _>>());
        // Each record would otherwise be the cause of the next.
        if queues.iter().all(|(queue, _)| queue == STATISTICS_QUEUE) {
            queues.clear();
        }
        for chunk in queues.chunks(GROUPS_PER_RECORD) {
            let groups = chunk.iter().filter_map(|(_, id)| self.queue_group(*id, state)).collect();
            self.write_groups(MQCMD_STATISTICS_Q, &head, groups, state);
        }

        self.gather_channel_counts(None);
        for chunk in Vec::from_iter(std::mem::take(&mut self.statistics.channels)).chunks(GROUPS_PER_RECORD) {
            let groups = chunk.iter().map(|(run, counts)| self.channel_group(run, *counts)).collect();
            self.write_groups(MQCMD_STATISTICS_CHANNEL, &head, groups, state);
        }
        self.plan_records();
    }

    fn write_groups(&mut self, command: i32, head: &[Parameter], groups: Vec<Parameter>, state: &State) {
        let parameters = [head, &[Parameter::integer(MQIAMO_OBJECT_COUNT, groups.len() as u64)], &groups].concat();
        self.raise(STATISTICS_QUEUE, record(MQCFT_STATISTICS, command, parameters));
        self.write_records(state);
    }

    fn record_head(&self, since_ms: u64) -> Vec<Parameter> {
        let mut head = vec![name(MQCA_Q_MGR_NAME, &self.manager.name)];
        head.extend(moment([MQCAMO_START_DATE, MQCAMO_START_TIME], since_ms));
        head.extend(moment([MQCAMO_END_DATE, MQCAMO_END_TIME], self.time.wall_ms));
        head.push(Parameter::integer(MQIA_COMMAND_LEVEL, self.manager.integer("CMDLEVEL")));
        head
    }

    fn queue_group(&mut self, id: u64, state: &State) -> Option<Parameter> {
        let view = self.views.get_mut(&id)?;
        let meter = view.meter.since(&self.statistics.queues.insert(id, view.meter)?);
        let (lowest, highest) = view.depths.take(Reader::Statistics, view.depth(state.queues.get(&id)));
        let mut members = vec![name(MQCA_Q_NAME, &view.object.name)];
        members.extend(moment([MQCA_CREATION_DATE, MQCA_CREATION_TIME], view.object.created_ms));
        members.extend(["TYPE", "DEFTYPE"].into_iter().filter_map(|keyword| word(&view.object, keyword)));
        members
            .extend([Parameter::integer(MQIAMO_Q_MIN_DEPTH, lowest), Parameter::integer(MQIAMO_Q_MAX_DEPTH, highest)]);
        members.extend(figures::of_queue(&meter));
        Some(Parameter::new(MQGACF_Q_STATISTICS_DATA, Data::Group(members)))
    }

    fn channel_group(&self, run: &ChannelRun, [messages, bytes, batches]: [u64; 3]) -> Parameter {
        let r#type = self.definition_of(run).and_then(|channel| word(channel, "CHLTYPE"));
        let members = vec![
            Parameter::padded(MQCACH_CHANNEL_NAME, &run.channel, MQ_CHANNEL_NAME_LENGTH),
            r#type.unwrap_or(Parameter::integer(MQIACH_CHANNEL_TYPE, MQCHT_CLUSSDR)),
            name(MQCA_REMOTE_Q_MGR_NAME, &run.partner),
            Parameter::padded(MQCACH_CONNECTION_NAME, &run.address, MQ_CONN_NAME_LENGTH),
            Parameter::integer(MQIAMO_MSGS, messages),
            Parameter::new(MQIAMO64_BYTES, Data::Integer64(bytes as i64)),
            Parameter::integer(MQIACH_BATCHES, batches),
            Parameter::integer(MQIAMO_AVG_BATCH_SIZE, messages / batches.max(1)),
        ];
        Parameter::new(MQGACF_CHL_STATISTICS_DATA, Data::Group(members))
    }
}

fn record(r#type: i32, command: i32, parameters: Vec<Parameter>) -> Pcf {
    let mut record = Pcf::new(r#type, command, parameters);
    record.header.version = MQCFH_VERSION_3;
    record
}

fn moment([date, time]: [i32; 2], time_ms: u64) -> [Parameter; 2] {
    let stamp = stamp(time_ms);
    [Parameter::text(date, &stamp[..10]), Parameter::text(time, &stamp[11..])]
}

fn word(object: &Object, keyword: &str) -> Option<Parameter> {
    let row = attributes::number_of(object.kind(), keyword)?;
    Some(Parameter::new(row.id, keelmq_pcf::data(row, Setting::Text(object.text(keyword)))?))
}
