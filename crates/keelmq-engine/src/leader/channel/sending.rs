//! A sender with a stream: what it sends, and what it hears.

use bytes::Bytes;
use keelmq_faults::Point;
use keelmq_model::channel_frame::Body;
use keelmq_model::storage::{Key, Queued};
use keelmq_model::{
    Agreement, ChannelFrame, Compression, Confirmation, End, Envelope, Message, Reason, Refusal, Transfer, limits,
};

use super::sender::{FAILOVER_MS, Sender};
use super::settings::ChannelSettings;
use super::{Counts, kept_members, out_of_place, shortened};
use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::descriptor::LITTLE_ENDIAN;
use crate::leader::held::Held;
use crate::leader::journal::Followup;
use crate::leader::place::{Parcel, too_long};
use crate::leader::view::Next;
use crate::state::State;
use crate::{LinkId, LinkOrder};

/// The most that is in doubt at once. It covers 40 ms at 200,000 messages of 1 KiB a second.
pub(super) const WINDOW_MESSAGES: usize = 8192;
pub(super) const WINDOW_BYTES: usize = 12 << 20;
/// A frame holds what the link has lately carried in this time, or a slow link would seem dead while one crosses it.
const FRAME_MS: u64 = 250;
const LEAST_FRAME_BYTES: usize = 16 << 10;
/// IBM's feedback code for a message on a transmission queue that has no valid header.
const XMIT_Q_MSG_ERROR: Reason = Reason(271);

pub(super) struct Flow {
    pub(super) batch_messages: usize,
    pub(super) message_bytes: usize,
    pub(super) compression: Compression,
    character_set: u32,
    /// How many may be in doubt. It starts at one batch after a lull, so that few wait on a partner that froze in it.
    window: usize,
    /// When the partner last answered, or was last given something to answer after a lull.
    pub(super) heard_ms: u64,
    /// Why the partner cannot put its next message.
    pub(super) paused: Option<Refusal>,
    /// The bytes confirmed in the period of `heard_ms`, and in the one before.
    carried: [usize; 2],
}

impl Flow {
    fn heard(&mut self, now_ms: u64, bytes: usize) {
        self.carried = match now_ms / FRAME_MS - self.heard_ms / FRAME_MS {
            0 => [self.carried[0] + bytes, self.carried[1]],
            1 => [bytes, self.carried[0]],
            _ => [bytes, 0],
        };
        self.heard_ms = now_ms;
    }

    fn frame_bytes(&self) -> usize {
        self.carried[0].max(self.carried[1]).clamp(LEAST_FRAME_BYTES, limits::FRAME_TARGET_BYTES)
    }
}

impl Leader {
    pub(super) fn sender_hears(&mut self, name: &str, body: Body) {
        self.with_sender(name, |leader, sender| {
            leader.agenda.now(Duty::Sender(sender.name.clone()));
            match (body, &sender.flow) {
                (Body::Agreement(agreement), None) => leader.agreed(sender, agreement),
                (Body::Confirmation(confirmation), Some(_)) => leader.confirmed_by_partner(sender, confirmation),
                (Body::Loads(loads), Some(_)) if sender.settings.cluster => {
                    leader.cluster.loads_came(&sender.name, loads)
                }
                (Body::End(end), _) => leader.ended(sender, end),
                _ => leader.failed(sender, out_of_place().detail),
            }
        });
    }

    /// Takes in the partner's last number, if it is one that the partner can have.
    fn settle_doubt(&mut self, sender: &mut Sender, received: u64) -> bool {
        let is_possible = (sender.row.confirmed..=sender.sent()).contains(&received);
        if is_possible {
            self.confirm(sender, received);
        } else {
            self.failed(sender, format!("the partner broke the channel protocol: it claims message {received}"));
        }
        is_possible
    }

    fn agreed(&mut self, sender: &mut Sender, agreement: Agreement) {
        let Some(link) = sender.link else { return };
        if keelmq_model::check_name(&agreement.queue_manager).is_err() {
            return self.failed(sender, "the partner broke the channel protocol: its name is not valid".into());
        }
        if let Some(Err(denial)) = self.channels.proven.get(&link).map(|it| it.check_name(&agreement.queue_manager)) {
            return self.failed(sender, denial.rule);
        }
        keelmq_faults::reach(Point::ChannelAgreed);
        sender.counts = Counts { started_ms: self.time.wall_ms, ..Counts::default() };
        if !self.settle_doubt(sender, agreement.received) {
            return;
        }
        self.disown(sender);
        let batch_messages = sender.settings.batch_messages.min(agreement.batch_messages as usize).max(1);
        sender.flow = Some(Flow {
            batch_messages,
            message_bytes: sender.settings.message_bytes.min(agreement.message_bytes as usize),
            compression: agreement.compression(),
            character_set: agreement.character_set,
            window: batch_messages,
            heard_ms: self.time.steady_ms,
            paused: None,
            carried: [0; 2],
        });
        if !std::mem::take(&mut sender.row.problem).is_empty() {
            self.output.warnings.push(format!("channel {} is running again", sender.name));
        }
        (sender.outage_ms, sender.problem) = (None, String::new());
        let row = &mut sender.row;
        (row.partner, row.partner_identity) = (agreement.queue_manager, agreement.identity);
        (row.members, row.reset) = (kept_members(&agreement.members), false);
        self.log_sender(sender);
        if sender.settings.cluster {
            self.cluster_link_up(link, &sender.row.partner, agreement.identity, Some(&sender.name));
        }
    }

    fn confirmed_by_partner(&mut self, sender: &mut Sender, confirmation: Confirmation) {
        let count = confirmation.received.saturating_sub(sender.row.confirmed) as usize;
        if count > 0 {
            keelmq_faults::reach(Point::ChannelConfirmed);
        }
        let bytes_before = sender.doubt.bytes;
        if self.settle_doubt(sender, confirmation.received)
            && let Some(flow) = &mut sender.flow
        {
            flow.window = (flow.window + count).min(WINDOW_MESSAGES.max(flow.batch_messages));
            flow.heard(self.time.steady_ms, bytes_before - sender.doubt.bytes);
            flow.paused = confirmation.paused.map(shortened);
            sender.counts.bytes = confirmation.wire_bytes;
        }
    }

    fn ended(&mut self, sender: &mut Sender, End { refusal, stop, received }: End) {
        if let Some(received) = received.filter(|_| sender.flow.is_some()) {
            if !self.settle_doubt(sender, received) {
                return;
            }
            self.disown(sender);
        }
        let refusal =
            refusal.map_or_else(|| Reason::CONNECTION_BROKEN.because("the partner ended the channel"), shortened);
        let reason = refusal.reason();
        self.failed(sender, refusal.detail.clone());
        match reason {
            _ if sender.row.stopped => sender.outage_ms = None,
            _ if !stop => {}
            // With nothing in doubt, going on can neither lose nor repeat a message, and a cluster has many senders.
            Reason::RECONNECT_QMID_MISMATCH if sender.settings.cluster && sender.doubt.is_empty() => {
                self.output
                    .warnings
                    .push(format!("channel {} starts its numbers anew: {}", sender.name, refusal.detail));
                self.begin_run(sender, 0, true);
            }
            Reason::RECONNECT_QMID_MISMATCH | Reason::MSG_SEQ_NUMBER_ERROR => {
                self.stop_for(sender, sender.with_remedy(&refusal.detail));
            }
            _ => self.stop_for(sender, refusal.to_string()),
        }
    }

    /// Sends what it may, and ends a stream that has been idle for `DISCINT`.
    pub(super) fn keep_sending(&mut self, sender: &mut Sender, queue: u64, is_needed: bool, state: &State) {
        while !sender.row.stopped && !sender.has_new_owner() && self.transfer(sender, queue, state) {}
        let (now_ms, duty) = (self.time.steady_ms, Duty::Sender(sender.name.clone()));
        let Some(flow) = &sender.flow else { return };
        // A stream that a requester made could not be made again from this end.
        let may_idle = !is_needed && matches!(sender.link, Some(LinkId::Dialed(_)));
        let idle_at_ms = sender.settings.idle_ms.filter(|_| may_idle).map(|idle_ms| flow.heard_ms + idle_ms);
        if !sender.doubt.is_empty() {
            if !sender.is_silent(now_ms) {
                self.agenda.at(flow.heard_ms + FAILOVER_MS, duty);
            }
        } else if sender.row.stopped {
            let refusal = Some(self.stopped_here(&sender.name));
            self.hang_up(sender, End { refusal, ..End::default() });
        } else if sender.has_new_owner() {
            self.hang_up(sender, End::default());
            self.agenda.now(duty);
        } else if idle_at_ms.is_some_and(|time| time <= now_ms) {
            self.hang_up(sender, End::default());
            sender.eager = false;
        } else if let Some(time) = idle_at_ms {
            self.agenda.at(time, duty);
        }
    }

    /// Logs one frame's messages as in doubt, and sends them once that is committed. Returns whether there were any.
    fn transfer(&mut self, sender: &mut Sender, id: u64, state: &State) -> bool {
        let now_ms = self.time.steady_ms;
        let is_silent = sender.is_silent(now_ms);
        let (Some(link), Some(flow)) = (sender.link, &mut sender.flow) else { return false };
        if is_silent || flow.paused.is_some() {
            return false;
        }
        if sender.doubt.is_empty() && now_ms >= flow.heard_ms + FAILOVER_MS {
            flow.window = flow.batch_messages;
        }
        let room = flow.window.saturating_sub(sender.doubt.len());
        let (batch_messages, compression, frame_bytes) = (flow.batch_messages, flow.compression, flow.frame_bytes());
        let (mut held, mut messages, mut bytes) = (Vec::new(), Vec::new(), 0);
        let (mut batches, mut batch) = (0, (0, 0));
        while held.len() < room && bytes < frame_bytes && sender.doubt.bytes + bytes < WINDOW_BYTES {
            let Some((next, body)) = self.take_sendable(sender, id, state) else { break };
            if batch.0 >= batch_messages || batch.1 >= sender.settings.batch_bytes {
                batch = (0, 0);
            }
            batches += u32::from(batch.0 == 0);
            (batch, bytes) = ((batch.0 + 1, batch.1 + body.len()), bytes + body.len());
            held.push(next);
            messages.push(body);
        }
        if held.is_empty() {
            return false;
        }
        if let Some(flow) = sender.flow.as_mut().filter(|_| sender.doubt.is_empty()) {
            flow.heard(now_ms, 0);
        }
        sender.counts.batches += u64::from(batches);
        let first = self.log_doubt(sender, held);
        keelmq_faults::reach(Point::ChannelBatchChosen);
        let body = Some(Body::Transfer(Transfer { first, messages, batches, time_ms: self.log_time_ms }));
        let frame = ChannelFrame { body, compression: compression.into(), ..ChannelFrame::default() };
        self.order(link, LinkOrder::Send(frame));
        self.journal.cut_if_full();
        true
    }

    /// Holds the next message that can be sent, and gets rid of any before it that cannot.
    fn take_sendable(&mut self, sender: &mut Sender, id: u64, state: &State) -> Option<(Held, Bytes)> {
        let queue = state.queues.get(&id)?;
        loop {
            let view = self.views.get_mut(&id).filter(|view| view.settings.get_enabled && view.purging == 0)?;
            let (position, queued) = match view.next(queue) {
                Next::Message(position, queued) => (position, queued),
                Next::Stored(selection) => {
                    self.read_for_consumers(id, selection, state);
                    return None;
                }
                Next::Empty => return None,
            };
            let (key, body) = (Key { queue: id, position }, queued.message.shared_body());
            let outgoing = outgoing(sender, sender.flow.as_ref()?, body);
            let has_expired = queued.message.expires_at_ms().is_some_and(|time| time <= self.log_time_ms);
            if has_expired && !self.journal.is_backlogged() {
                self.expire(key, &queued, state);
                continue;
            }
            if let Ok(body) = outgoing.clone()
                && !has_expired
            {
                let held = self.hold(key, &queued);
                self.read_ahead(id, state);
                return Some((held, body));
            }
            if self.journal.is_backlogged() {
                self.journal.then(Followup::Stir(id));
                return None;
            }
            if let Err(fault) = outgoing
                && let Err(problem) = self.set_aside(sender, &queued, &fault, state)
            {
                // Those before it go first, and may be on their way into this very frame.
                self.output.warnings.push(format!("channel {} has stopped: {problem}", sender.name));
                (sender.row.stopped, sender.row.problem) = (true, problem);
                self.log_sender(sender);
                return None;
            }
            let held = self.hold(key, &queued);
            self.remove(&held);
            self.journal.cut_if_full();
        }
    }

    /// Dead-letters a message that the channel cannot carry.
    fn set_aside(&mut self, sender: &Sender, queued: &Queued, fault: &Refusal, state: &State) -> Result<(), String> {
        let (body, here) = (queued.message.shared_body(), self.manager.name.clone());
        let (address, message) = match Envelope::open(&body) {
            Ok((envelope, message)) => ((envelope.queue, envelope.queue_manager), message),
            Err(_) => ((sender.settings.queue.as_str(), here.as_str()), queued.message.clone()),
        };
        let parcel = Parcel::new(message, 0).map_err(|refusal| refusal.to_string())?;
        self.undeliverable(&parcel, fault, address, sender.settings.dead_letters, state).map_err(|why| why.to_string())
    }
}

/// A transmission queue's message as the channel is to carry it, or why it cannot.
fn outgoing(sender: &Sender, flow: &Flow, body: Bytes) -> Result<Bytes, Refusal> {
    let unaddressed = |_| XMIT_Q_MSG_ERROR.because("a message has no transmission header");
    let (envelope, packed) = Envelope::open(&body).map_err(unaddressed)?;
    let check = |length| too_long(length, flow.message_bytes, Reason::MSG_TOO_BIG_FOR_CHANNEL, "channel", &sender.name);
    let ChannelSettings { converts, drops_properties, .. } = sender.settings;
    if !converts && !drops_properties {
        return check(packed.body().len()).map(|()| body);
    }
    let mut descriptor = packed.descriptor().map_err(unaddressed)?;
    // A publication cannot do without its topic.
    descriptor.properties.retain(|property| !drops_properties || property.name.starts_with("mqps."));
    let is_formatted = !descriptor.format.trim_end().is_empty();
    let mut message = Message { descriptor: Some(descriptor), body: packed.shared_body() };
    if converts && is_formatted {
        message = match keelmq_pcf::convert(message, flow.character_set, LITTLE_ENDIAN) {
            (converted, None) => converted,
            (_, Some(refusal)) => return Err(refusal),
        };
    }
    check(message.body.len())?;
    Ok(envelope.wrap(&packed.repack(message.descriptor(), &message.body)).shared_body())
}
