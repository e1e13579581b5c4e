//! The sending end of a channel: when it connects, retries and stops.

use std::sync::Arc;

use keelmq_cluster::workload::ChannelState;
use keelmq_model::channel_frame::Body;
use keelmq_model::records::ChannelRow;
use keelmq_model::{End, Object, Offer};

use super::doubt::Doubt;
use super::sending::Flow;
use super::settings::ChannelSettings;
use super::{Counts, Link, retry_pause_ms};
use crate::commands::Trigger;
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::cluster::Trouble;
use crate::leader::scan::Scanner;
use crate::leader::table::Table;
use crate::state::State;
use crate::{LinkId, LinkOrder};

/// For so long a partner may be failing over. After that it counts as down, and its unbound messages are moved.
pub(super) const FAILOVER_MS: u64 = 1000;
/// A channel whose every run ends at once is started no more often than this.
pub(super) const LEAST_RUN_MS: u64 = 50;

pub(super) struct Sender {
    pub(super) name: Arc<str>,
    pub(super) row: ChannelRow,
    /// Its own, or its partner's cluster receiver.
    pub(super) definition: Object,
    pub(super) settings: ChannelSettings,
    /// The queue manager that the repository says is at the other end.
    pub(super) owner: String,
    /// Nothing defines it any more. It goes once it has nothing left to send.
    pub(super) orphaned: bool,
    pub(super) doubt: Doubt,
    pub(super) link: Option<LinkId>,
    /// Once the partner has agreed.
    pub(super) flow: Option<Flow>,
    /// It connects although it has nothing to send.
    pub(super) eager: bool,
    /// Since when it has wanted a stream and had none.
    pub(super) outage_ms: Option<u64>,
    pub(super) next_attempt_ms: u64,
    /// Why the last attempt failed, or the stream ended.
    pub(super) problem: String,
    pub(super) peer: String,
    pub(super) counts: Counts,
}

impl Sender {
    /// The state by which workload balancing judges it.
    fn state(&self, now_ms: u64) -> ChannelState {
        match (&self.flow, self.outage_ms) {
            _ if self.row.stopped => ChannelState::Stopped,
            (Some(flow), _) if flow.paused.is_some() => ChannelState::Stopped,
            (Some(_), _) if self.is_silent(now_ms) => ChannelState::Retrying,
            (None, Some(since_ms)) if now_ms >= since_ms + FAILOVER_MS => ChannelState::Retrying,
            (None, Some(_)) if !self.problem.is_empty() => ChannelState::Starting,
            // A first attempt counts as inactive, or the first burst of puts would all avoid the slower starter.
            _ => ChannelState::Running,
        }
    }

    /// Messages are in doubt, and the partner has not been heard for longer than a failover takes.
    pub(super) fn is_silent(&self, now_ms: u64) -> bool {
        !self.doubt.is_empty() && self.flow.as_ref().is_some_and(|flow| now_ms >= flow.heard_ms + FAILOVER_MS)
    }

    pub(super) fn partner(&self) -> &str {
        if self.row.partner.is_empty() { &self.owner } else { &self.row.partner }
    }

    /// Whether the channel's name has passed to another queue manager since it last connected.
    pub(super) fn has_new_owner(&self) -> bool {
        !self.owner.is_empty() && self.partner() != self.owner
    }

    /// Where to call: the addresses in `CONNAME`, and those of the partner's other members.
    pub(super) fn addresses(&self) -> (Vec<String>, Vec<String>) {
        let advertised = self.definition.get("MEMBERS").map_or("", |members| members.text());
        let mut learned = self.row.members.clone();
        learned.extend(advertised.split(',').filter(|address| !address.is_empty()).map(String::from));
        learned.retain(|address| !self.settings.addresses.contains(address));
        learned.sort_unstable();
        learned.dedup();
        (self.settings.addresses.clone(), learned)
    }
}

impl Leader {
    /// Lends a sender to `action`. Meanwhile it is not among the senders.
    pub(super) fn with_sender<T>(&mut self, name: &str, action: impl FnOnce(&mut Self, &mut Sender) -> T) -> Option<T> {
        let (name, mut sender) = self.channels.senders.remove_entry(name)?;
        let condition = sender.condition();
        let result = action(self, &mut sender);
        if sender.condition() != condition {
            self.sender_changed(condition, &mut sender);
        }
        if sender.settings.cluster {
            self.cluster.set_state(&name, sender.state(self.time.steady_ms));
        }
        self.channels.senders.insert(name, sender);
        Some(result)
    }

    pub(super) fn log_sender(&mut self, sender: &Sender) {
        self.journal.set_row(Table::Channels, sender.name.as_bytes(), &sender.row);
    }

    pub(crate) fn tend_sender(&mut self, name: &str, state: &State) {
        let finished = self.with_sender(name, |leader, sender| leader.tend(sender, state));
        if finished == Some(true) {
            self.remove_sender(name, state);
        }
    }

    /// Does whatever is due. Returns whether the sender has no more reason to exist.
    fn tend(&mut self, sender: &mut Sender, state: &State) -> bool {
        let now_ms = self.time.steady_ms;
        let queue = self.local_queue(&sender.settings.queue);
        let (id, depth) = queue.map_or((0, 0), |(id, view)| (id, view.depth(state.queues.get(&id))));
        let has_work = depth > 0 || !sender.doubt.is_empty();
        let is_needed = sender.settings.cluster && self.cluster_needs(&sender.name);
        if sender.orphaned && !has_work && !is_needed {
            return true;
        }
        if self.mode.delivery_held {
            self.hang_up(sender, End::default());
            sender.outage_ms = None;
            return false;
        }
        if sender.flow.is_some() {
            // The channel or its queue may have been altered since the offer.
            match self.check_queue(sender) {
                Ok(()) => self.keep_sending(sender, id, has_work || is_needed, state),
                Err(problem) => self.failed(sender, problem),
            }
        } else if sender.link.is_none() {
            if self.may_start(sender, depth) && (has_work || is_needed || sender.eager) {
                self.attempt(sender, has_work);
            } else if !sender.settings.cluster {
                // Time in which it does not try uses up no retries.
                sender.outage_ms = None;
            }
        }
        if let Some(since_ms) = sender.outage_ms.filter(|since_ms| now_ms < since_ms + FAILOVER_MS) {
            self.agenda.at(since_ms + FAILOVER_MS, Duty::Sender(sender.name.clone()));
        }
        if sender.settings.cluster {
            let channel_state = sender.state(now_ms);
            self.cluster.set_state(&sender.name, channel_state);
            let is_down = matches!(channel_state, ChannelState::Retrying | ChannelState::Stopped);
            // What a backup brought back may have been sent since, which only an operator can tell.
            if (is_down || sender.orphaned) && !self.is_restored(sender) {
                self.reroute(&sender.name, Trouble { is_down, is_withdrawn: sender.orphaned }, id, depth, state);
            } else {
                self.end_scan(id, Scanner::Mover);
            }
        }
        false
    }

    /// Whether the sender's numbers come from a backup.
    fn is_restored(&self, sender: &Sender) -> bool {
        sender.row.run != 0 && sender.row.own_identity != self.manager.created_ms
    }

    /// Makes a sender connect although it has nothing to send.
    pub(crate) fn wake_sender(&mut self, name: &str) {
        if let Some(sender) = self.channels.senders.get_mut(name).filter(|sender| !sender.eager) {
            sender.eager = true;
            self.agenda.now(Duty::Sender(sender.name.clone()));
        }
    }

    fn may_start(&self, sender: &Sender, depth: u64) -> bool {
        let queue = self.local_queue(&sender.settings.queue).map(|(_, view)| view);
        let queue = queue.filter(|view| ["", &*sender.name].contains(&view.object.text("TRIGDATA").trim()));
        let triggered = || match queue.and_then(|view| view.settings.trigger) {
            Some(_) if !sender.doubt.is_empty() => true,
            Some(Trigger::Depth(least)) => depth >= least,
            trigger => trigger.is_some() && depth > 0,
        };
        let (addresses, learned) = sender.addresses();
        let can_call = !addresses.is_empty() || (sender.settings.cluster && !learned.is_empty());
        !sender.row.stopped && can_call && (sender.settings.cluster || sender.row.started || triggered())
    }

    fn attempt(&mut self, sender: &mut Sender, has_work: bool) {
        let now_ms = self.time.steady_ms;
        let since_ms = *sender.outage_ms.get_or_insert(now_ms);
        if now_ms < sender.next_attempt_ms {
            return self.agenda.at(sender.next_attempt_ms, Duty::Sender(sender.name.clone()));
        }
        if !sender.problem.is_empty() && sender.settings.gives_up(now_ms - since_ms) {
            return self.stop_for(sender, format!("its retries are used up: {}", sender.problem));
        }
        if let Some(offer) = self.offer(sender, has_work) {
            let (addresses, learned) = sender.addresses();
            sender.next_attempt_ms = now_ms + LEAST_RUN_MS;
            sender.link = Some(self.dial(Link::Sending(sender.name.clone()), addresses, learned, offer));
        }
    }

    /// The sender's first frame, unless it cannot run. Then it has been told why.
    pub(super) fn offer(&mut self, sender: &mut Sender, has_work: bool) -> Option<Body> {
        if let Err(problem) = self.check_queue(sender) {
            self.failed(sender, problem);
            return None;
        }
        let is_restored = self.is_restored(sender);
        if sender.row.run == 0 {
            self.begin_run(sender, 0, false);
        } else if (is_restored && sender.settings.cluster && !has_work)
            || (sender.has_new_owner() && sender.doubt.is_empty())
        {
            self.begin_run(sender, 0, true);
        } else if is_restored {
            let problem = "this queue manager was restored from a backup, so its partner may already have messages \
                           that are on the transmission queue";
            self.stop_for(sender, sender.with_remedy(problem));
            return None;
        }
        Some(Body::Offer(Offer {
            caller: Some(self.introduction(&sender.definition, sender.partner())),
            run: sender.row.run,
            confirmed: sender.row.confirmed,
            sent: sender.sent(),
            partner_identity: sender.row.partner_identity,
            reset: sender.row.reset,
            compressions: sender.settings.compressions.iter().map(|method| (*method).into()).collect(),
        }))
    }

    fn check_queue(&self, sender: &Sender) -> Result<(), String> {
        let name = &sender.settings.queue;
        let sharing = self.channels.by_queue.get(name).into_iter().flatten();
        let mut others = sharing.filter_map(|other| self.channels.senders.get(other));
        if let Some(other) = others.find(|other| other.link.is_some() || !other.doubt.is_empty()) {
            return Err(format!("channel {} is using transmission queue {name}", other.name));
        }
        match self.local_queue(name) {
            _ if sender.settings.cluster => Ok(()),
            Some((_, view)) if view.settings.transmission => Ok(()),
            Some(_) => Err(format!("queue {name} does not have USAGE(XMITQ)")),
            None => Err(format!("there is no transmission queue {name}")),
        }
    }

    /// Starts the numbers anew, with whichever partner answers. Nothing may be in doubt.
    pub(super) fn begin_run(&mut self, sender: &mut Sender, confirmed: u64, reset: bool) {
        let row = &mut sender.row;
        (row.run, row.confirmed, row.reset) = (self.log_time_ms.max(row.run + 1), confirmed, reset);
        (row.partner, row.partner_identity, row.own_identity) = (String::new(), 0, self.manager.created_ms);
        self.log_sender(sender);
    }

    /// The sender has no stream, and tries again soon.
    pub(super) fn failed(&mut self, sender: &mut Sender, problem: String) {
        let now_ms = self.time.steady_ms;
        let silent_since_ms = sender.flow.as_ref().filter(|_| !sender.doubt.is_empty()).map(|flow| flow.heard_ms);
        let was_running = sender.flow.is_some();
        if let Some(link) = sender.link.take() {
            self.forget_link(link);
            self.order(link, LinkOrder::Close);
        }
        let outage_ms = now_ms - *sender.outage_ms.get_or_insert(silent_since_ms.unwrap_or(now_ms));
        sender.next_attempt_ms =
            if was_running { sender.next_attempt_ms.max(now_ms) } else { now_ms + retry_pause_ms(outage_ms) };
        if outage_ms >= FAILOVER_MS && !sender.row.stopped && sender.row.problem != problem {
            self.output.warnings.push(format!("channel {} is retrying: {problem}", sender.name));
            sender.row.problem.clone_from(&problem);
        }
        (sender.flow, sender.eager, sender.problem) = (None, true, problem);
        if sender.settings.cluster {
            self.cluster.channel_failed(&sender.name);
        }
        self.agenda.at(sender.next_attempt_ms, Duty::Sender(sender.name.clone()));
    }

    /// Stops the channel until an operator starts it.
    pub(super) fn stop_for(&mut self, sender: &mut Sender, problem: String) {
        self.output.warnings.push(format!("channel {} has stopped: {problem}", sender.name));
        (sender.row.stopped, sender.row.problem, sender.outage_ms) = (true, problem, None);
        self.log_sender(sender);
        self.wind_down(sender);
    }

    /// Ends the stream, once the partner has answered for what is in doubt.
    pub(super) fn wind_down(&mut self, sender: &mut Sender) {
        if sender.flow.is_none() || sender.doubt.is_empty() {
            self.hang_up(sender, End::default());
        }
        if sender.settings.cluster {
            self.cluster.channel_failed(&sender.name);
        }
        self.agenda.now(Duty::Sender(sender.name.clone()));
    }

    pub(super) fn hang_up(&mut self, sender: &mut Sender, end: End) {
        match (sender.link.take(), sender.flow.take()) {
            (Some(link @ LinkId::Dialed(_)), None) => {
                self.forget_link(link);
                self.order(link, LinkOrder::Close);
            }
            (Some(link), _) => self.end_link(link, end),
            (None, _) => {}
        }
    }
}

impl Sender {
    /// Adds what an operator does about two ends that disagree.
    pub(super) fn with_remedy(&self, problem: &str) -> String {
        let (name, doubt) = (&self.name, self.doubt.len());
        let resolve = if doubt > 0 { format!("RESOLVE CHANNEL({name}) for the {doubt} in doubt, ") } else { "".into() };
        format!("{problem}; check both ends, then {resolve}RESET CHANNEL({name}) and START CHANNEL({name})")
    }
}
