//! Channel events, and what statistics and the activity logs hear of channels.

use keelmq_model::attributes::CHANNEL_EVENT_QUEUE;
use keelmq_model::{Namespace, ObjectKind, Reason, Refusal};
use keelmq_pcf::Parameter;
use keelmq_pcf::numbers::*;

use super::receiver::Receiver;
use super::sender::Sender;
use super::{Counts, Link};
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::events::name;
use crate::leader::statistics::ChannelRun;

/// What of a sender is worth telling when it changes.
#[derive(Clone, Copy, PartialEq)]
pub(super) struct Condition {
    is_running: bool,
    is_stopped: bool,
    /// It has failed for longer than a failover takes.
    has_problem: bool,
}

impl Sender {
    pub(super) fn condition(&self) -> Condition {
        Condition {
            is_running: self.flow.is_some(),
            is_stopped: self.row.stopped,
            has_problem: !self.row.problem.is_empty(),
        }
    }

    fn run(&self) -> ChannelRun {
        let address = Some(self.definition.text("CONNAME")).filter(|text| !text.is_empty()).unwrap_or(&self.peer);
        let (channel, queue) = (self.name.to_string(), Some(self.settings.queue.clone()));
        ChannelRun { channel, partner: self.partner().into(), address: address.into(), queue }
    }
}

impl Receiver {
    fn run(&self) -> ChannelRun {
        // Each run comes from another port.
        let address = keelmq_model::split_address(&self.peer).map_or(self.peer.as_str(), |(host, _)| host).into();
        ChannelRun { channel: self.channel.clone(), partner: self.partner.clone(), address, queue: None }
    }
}

impl Counts {
    /// The messages, bytes and batches since the last call.
    fn take(&mut self) -> [u64; 3] {
        let now = [self.messages, self.bytes, self.batches];
        let before = std::mem::replace(&mut self.recorded, now);
        std::array::from_fn(|index| now[index].saturating_sub(before[index]))
    }
}

impl Leader {
    pub(super) fn sender_changed(&mut self, was: Condition, sender: &mut Sender) {
        let (is, run) = (sender.condition(), sender.run());
        let problem = if is.has_problem { &sender.row.problem } else { &sender.problem };
        let has_ended = was.is_running && !is.is_running;
        let ending = match () {
            () if is.is_running && !was.is_running => return self.channel_started(&run),
            () if is.is_running => None,
            () if is.is_stopped && is.has_problem && (has_ended || !was.is_stopped) => {
                Some((MQRQ_CHANNEL_STOPPED_DISABLED, format!("it has stopped until it is started again: {problem}")))
            }
            () if !is.is_stopped && is.has_problem && !was.has_problem => {
                Some((MQRQ_CHANNEL_STOPPED_RETRY, format!("it is retrying: {problem}")))
            }
            () if has_ended && !is.is_stopped && sender.outage_ms.is_some() => {
                Some((MQRQ_CHANNEL_STOPPED_RETRY, format!("it has lost its connection, and will try again: {problem}")))
            }
            () if has_ended => Some((MQRQ_CHANNEL_STOPPED_OK, ended(&sender.counts))),
            () => None,
        };
        if let Some((qualifier, words)) = ending {
            self.channel_stopped(&run, qualifier, words);
        }
        self.count_channel(run, sender.counts.take());
    }

    pub(super) fn receiver_started(&mut self, receiver: &Receiver) {
        self.channel_started(&receiver.run());
    }

    /// For a stream that is about to be forgotten, whatever it is for.
    pub(super) fn receiver_ending(&mut self, link: LinkId, refusal: Option<&Refusal>) {
        let Some(Link::Receiving(receiver)) = self.channels.links.get_mut(&link) else { return };
        let (run, counts) = (receiver.run(), receiver.counts.take());
        let (qualifier, words) = match refusal.filter(|it| it.reason() != Reason::CHANNEL_NOT_AVAILABLE) {
            Some(refusal) => (MQRQ_CHANNEL_STOPPED_ERROR, format!("its run has ended: {refusal}")),
            None => (MQRQ_CHANNEL_STOPPED_OK, ended(&receiver.counts)),
        };
        self.channel_stopped(&run, qualifier, words);
        self.count_channel(run, counts);
    }

    /// Passes on to statistics what has moved on the channel with this name, or on all.
    pub(in crate::leader) fn gather_channel_counts(&mut self, only: Option<&str>) {
        let mut runs = Vec::new();
        let mut gather = |sender: &mut Sender| runs.push((sender.run(), sender.counts.take()));
        match only {
            Some(name) => self.channels.senders.get_mut(name).into_iter().for_each(&mut gather),
            None => self.channels.senders.values_mut().for_each(&mut gather),
        }
        for link in self.channels.links.values_mut() {
            if let Link::Receiving(receiver) = link
                && only.is_none_or(|name| receiver.channel == name)
            {
                runs.push((receiver.run(), receiver.counts.take()));
            }
        }
        runs.into_iter().for_each(|(run, counts)| self.count_channel(run, counts));
    }

    pub(in crate::leader) fn channel_stopped_by(&mut self, who: &str, channel: &str) {
        let own = || ChannelRun { channel: channel.into(), ..ChannelRun::default() };
        let run = self.channels.senders.get(channel).map_or_else(own, Sender::run);
        if self.id_of(Namespace::Channel, channel).is_some() || run.queue.is_some() {
            self.channel_event(&run, MQRC_CHANNEL_STOPPED_BY_USER, None, &format!("{who} stopped it"));
        }
    }

    fn channel_started(&mut self, run: &ChannelRun) {
        let direction = if run.queue.is_some() { "sending to" } else { "receiving from" };
        let words = format!("it is {direction} {} at {}", run.partner, run.address);
        self.channel_event(run, MQRC_CHANNEL_STARTED, None, &words);
        self.note(ObjectKind::ChannelActivity, &run.channel, words);
    }

    fn channel_stopped(&mut self, run: &ChannelRun, qualifier: i32, words: String) {
        self.channel_event(run, MQRC_CHANNEL_STOPPED, Some(qualifier), &words);
        self.note(ObjectKind::ChannelActivity, &run.channel, words);
    }

    fn channel_event(&mut self, run: &ChannelRun, reason: i32, qualifier: Option<i32>, words: &str) {
        let is_routine = reason == MQRC_CHANNEL_STARTED || qualifier == Some(MQRQ_CHANNEL_STOPPED_OK);
        match self.manager.text("CHLEV") {
            "ENABLED" => {}
            "EXCEPTION" if !is_routine => {}
            _ => return,
        }
        let mut parameters = Vec::from_iter(qualifier.map(|it| Parameter::integer(MQIACF_REASON_QUALIFIER, it)));
        parameters.push(Parameter::padded(MQCACH_CHANNEL_NAME, &run.channel, MQ_CHANNEL_NAME_LENGTH));
        parameters.extend(run.queue.as_ref().map(|queue| name(MQCACH_XMIT_Q_NAME, queue)));
        parameters.push(Parameter::padded(MQCACH_CONNECTION_NAME, &run.address, MQ_CONN_NAME_LENGTH));
        self.raise(CHANNEL_EVENT_QUEUE, self.event(MQCMD_CHANNEL_EVENT, reason, parameters, words));
    }
}

fn ended(counts: &Counts) -> String {
    format!("its run has ended, after {} messages", counts.messages)
}
