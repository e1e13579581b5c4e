//! The receiving end of a channel: putting what arrives, and deciding what becomes of what cannot be put.

use std::collections::VecDeque;
use std::sync::Arc;

use bytes::Bytes;
use foldhash::HashMap;
use keelmq_faults::Point;
use keelmq_model::channel_frame::Body;
use keelmq_model::records::PartnerRow;
use keelmq_model::{
    Binding, Compression, Confirmation, End, Envelope, Object, Reason, Refusal, Transfer, limits, report,
};

use super::sending::{WINDOW_BYTES, WINDOW_MESSAGES};
use super::settings::ChannelSettings;
use super::{Counts, Link, out_of_place};
use crate::LinkId;
use crate::leader::Leader;
use crate::leader::access::{Identity, Permits};
use crate::leader::agenda::Duty;
use crate::leader::parking::LOOKUP_MS;
use crate::leader::place::{Parcel, Placed};
use crate::leader::report::Occasion;
use crate::leader::route::{Errand, NoWay, Wanted};
use crate::leader::staging::{Work, large_messages};
use crate::leader::table::Table;
use crate::state::State;

/// A message that has crossed so many channels is going round in a loop.
const MOST_HOPS: u8 = 32;
/// IBM's feedback code for a message that has been through too many steps.
const MAX_ACTIVITIES: Reason = Reason(282);
/// A put that may yet succeed is tried this often, however long `MRTMR` is, so a slow consumer sets the pace.
const LONGEST_PAUSE_MS: u64 = 20;
/// A paused receiver says so this often, or its sender would take it for silent.
const PAUSED_REPORT_MS: u64 = 250;
const MOST_BINDINGS: usize = 10_000;

pub(super) struct Receiver {
    pub(super) channel: String,
    pub(super) key: Vec<u8>,
    pub(super) partner: String,
    pub(super) row: PartnerRow,
    pub(super) peer: String,
    pub(super) identity: Arc<Identity>,
    pub(super) permits: Option<Box<Permits>>,
    pub(super) settings: ChannelSettings,
    pub(super) compression: Compression,
    /// Arrived, but not yet put, each with what turns its expiry time into one of ours.
    waiting: VecDeque<(Bytes, i64)>,
    waiting_bytes: usize,
    /// The first of those is being staged.
    is_staging: bool,
    /// It has been staged, and is to be logged now.
    staged: Option<Placed>,
    /// Since when the first of those has been refused, and why.
    pub(super) paused: Option<(u64, Refusal)>,
    reported_ms: u64,
    /// As if it had opened them: the chosen instances of cluster queues that are bound on open.
    bindings: HashMap<String, String>,
    pub(super) counts: Counts,
}

impl Receiver {
    pub(super) fn new(
        channel: &Object,
        key: Vec<u8>,
        partner: String,
        row: PartnerRow,
        identity: Arc<Identity>,
        now_ms: u64,
    ) -> Self {
        Self {
            channel: channel.name.clone(),
            key,
            partner,
            row,
            peer: String::new(),
            permits: Permits::of(&identity),
            identity,
            settings: channel.into(),
            compression: Compression::None,
            waiting: VecDeque::new(),
            waiting_bytes: 0,
            is_staging: false,
            staged: None,
            paused: None,
            reported_ms: 0,
            bindings: HashMap::default(),
            counts: Counts { started_ms: now_ms, ..Counts::default() },
        }
    }

    pub(super) fn waiting(&self) -> usize {
        self.waiting.len()
    }
}

enum Obstacle {
    Passing(Refusal),
    /// The channel must stop, and the sender keeps the message.
    Lasting(Refusal),
}

impl Leader {
    pub(super) fn receivers(&self) -> impl Iterator<Item = (LinkId, &Receiver)> {
        self.channels.links.iter().filter_map(|(id, link)| match link {
            Link::Receiving(receiver) => Some((*id, &**receiver)),
            _ => None,
        })
    }

    pub(super) fn transferred(&mut self, link: LinkId, transfer: Transfer, wire_bytes: u64, state: &State) {
        let Some(Link::Receiving(receiver)) = self.channels.links.get_mut(&link) else { return };
        keelmq_faults::reach(Point::ChannelBatchReceived);
        let expected = receiver.row.received + receiver.waiting.len() as u64 + 1;
        let is_past_window = receiver.waiting_bytes > WINDOW_BYTES + limits::FRAME_TARGET_BYTES
            || receiver.waiting.len() + transfer.messages.len() > WINDOW_MESSAGES.max(receiver.settings.batch_messages);
        if transfer.first != expected || is_past_window {
            return self.break_link(link, out_of_place());
        }
        let shift_ms = self.log_time_ms.wrapping_sub(transfer.time_ms) as i64;
        receiver.waiting_bytes += transfer.messages.iter().map(Bytes::len).sum::<usize>();
        receiver.waiting.extend(transfer.messages.into_iter().map(|message| (message, shift_ms)));
        receiver.counts.batches += u64::from(transfer.batches);
        receiver.counts.bytes += wire_bytes;
        self.tend_receiver(link, state);
    }

    pub(crate) fn tend_receiver(&mut self, link: LinkId, state: &State) {
        if !matches!(self.channels.links.get(&link), Some(Link::Receiving(_))) {
            return;
        }
        let Some(Link::Receiving(mut receiver)) = self.channels.links.remove(&link) else { return };
        let ending = if self.channels.is_stopped(&receiver.channel) || self.mode.delivery_held {
            Some((self.stopped_here(&receiver.channel), false))
        } else {
            self.put_waiting(link, &mut receiver, state).err().map(|refusal| (refusal, true))
        };
        self.channels.links.insert(link, Link::Receiving(receiver));
        if let Some((refusal, stop)) = ending {
            self.end_receiver(link, refusal, stop);
        }
    }

    pub(in crate::leader) fn finish_arrival(&mut self, link: LinkId, placed: Placed, state: &State) {
        self.unreserve(&placed);
        if let Some(Link::Receiving(receiver)) = self.channels.links.get_mut(&link) {
            (receiver.is_staging, receiver.staged) = (false, Some(placed));
            self.tend_receiver(link, state);
        }
    }

    /// Ends a stream, and disowns the messages that are still waiting.
    pub(super) fn end_receiver(&mut self, link: LinkId, refusal: Refusal, stop: bool) {
        let Some(Link::Receiving(receiver)) = self.channels.links.get(&link) else { return };
        if stop {
            self.output.warnings.push(format!("channel {} has stopped: {refusal}", receiver.channel));
        }
        // As for an agreement, only a member that still leads may say what it has not received.
        self.journal.set_row(Table::Partners, &receiver.key, &receiver.row);
        let received = Some(receiver.row.received);
        self.end_link(link, End { refusal: Some(refusal), stop, received });
    }

    /// Puts messages in order until one cannot be, and logs the number reached in the same entry.
    fn put_waiting(&mut self, link: LinkId, receiver: &mut Receiver, state: &State) -> Result<(), Refusal> {
        let (now_ms, before, was_paused) = (self.time.steady_ms, receiver.row.received, receiver.paused.is_some());
        let mut result = Ok(());
        while let Some((message, shift_ms)) = receiver.waiting.front().filter(|_| !receiver.is_staging).cloned() {
            let put = match receiver.staged.take() {
                Some(placed) => {
                    self.send_placed(placed, state);
                    Ok(())
                }
                None => self.put_arrival(link, receiver, &message, shift_ms, state),
            };
            match put {
                Ok(()) if receiver.is_staging => {}
                Ok(()) => {
                    receiver.waiting.pop_front();
                    receiver.waiting_bytes -= message.len();
                    receiver.row.received += 1;
                    receiver.paused = None;
                }
                Err(Obstacle::Passing(refusal)) => {
                    let since_ms = receiver.paused.as_ref().map_or(now_ms, |(since_ms, _)| *since_ms);
                    receiver.paused = Some((since_ms, refusal));
                    self.after_ms(receiver.settings.put_pause_ms.clamp(1, LONGEST_PAUSE_MS), Duty::Receiver(link));
                    break;
                }
                Err(Obstacle::Lasting(refusal)) => {
                    result = Err(refusal);
                    break;
                }
            }
        }
        let count = receiver.row.received - before;
        if count > 0 {
            self.journal.set_row(Table::Partners, &receiver.key, &receiver.row);
            self.channels.partners.insert(receiver.key.clone(), receiver.row);
            receiver.counts.messages += count;
            receiver.counts.last_message_ms = self.time.wall_ms;
        }
        if count > 0
            || (receiver.paused.is_some() && (!was_paused || now_ms >= receiver.reported_ms + PAUSED_REPORT_MS))
        {
            receiver.reported_ms = now_ms;
            // A repository answers within moments, which is no reason for work to go elsewhere.
            let is_brief = |(since_ms, refusal): &&(u64, Refusal)| {
                refusal.reason() == Reason::CLUSTER_RESOLUTION_ERROR && now_ms < since_ms + PAUSED_REPORT_MS
            };
            let paused =
                receiver.paused.as_ref().filter(|paused| !is_brief(paused)).map(|(_, refusal)| refusal.clone());
            let confirmation =
                Confirmation { received: receiver.row.received, paused, wire_bytes: receiver.counts.bytes };
            self.tell(link, Body::Confirmation(confirmation));
        }
        result
    }

    /// Logs a message, begins to stage it, or sets it aside.
    fn put_arrival(
        &mut self,
        link: LinkId,
        receiver: &mut Receiver,
        body: &Bytes,
        shift_ms: i64,
        state: &State,
    ) -> Result<(), Obstacle> {
        let malformed = |cause: String| Obstacle::Lasting(Reason::XQH_ERROR.because(cause));
        let (envelope, mut message) = Envelope::open(body).map_err(|error| malformed(error.to_string()))?;
        if let Some(time_ms) = message.expires_at_ms() {
            message = message.with_expiry(time_ms.saturating_add_signed(shift_ms).max(1));
        }
        let mut parcel =
            Parcel::new(message, envelope.hops.saturating_add(1)).map_err(|refusal| malformed(refusal.detail))?;
        let authorized = self.authorize_arrival(receiver, &envelope, &mut parcel);
        let refusal = match authorized.and_then(|()| self.place_addressed(receiver, &envelope, &parcel, state)) {
            Ok(mut placed) => {
                let user = receiver.settings.puts_as_user.then_some(parcel.descriptor.user.as_str());
                self.mark_arrival(&mut placed, &receiver.identity, &receiver.partner, user);
                receiver.is_staging = self.send_or_stage(link, placed, state);
                return Ok(());
            }
            Err(refusal) => refusal,
        };

        let patience_ms = match refusal.reason() {
            // The dead-letter queue is on the same disk.
            Reason::RESOURCE_PROBLEM => u64::MAX,
            Reason::CLUSTER_RESOLUTION_ERROR => receiver.settings.put_patience_ms.max(LOOKUP_MS),
            Reason::PUBLICATION_FAILURE
            | Reason::Q_FULL
            | Reason::Q_SPACE_NOT_AVAILABLE
            | Reason::PUT_INHIBITED
            | Reason::CLUSTER_PUT_INHIBITED => receiver.settings.put_patience_ms,
            _ => 0,
        };
        if receiver.paused.as_ref().map_or(0, |(since_ms, _)| self.time.steady_ms - since_ms) < patience_ms {
            return Err(Obstacle::Passing(refusal));
        }
        let address = (envelope.queue, envelope.queue_manager);
        let words = format!("a message for {:.48} could not be delivered: {refusal}", envelope.queue);
        self.note(keelmq_model::ObjectKind::ChannelActivity, &receiver.channel, words);
        self.undeliverable(&parcel, &refusal, address, receiver.settings.dead_letters, state).map_err(Obstacle::Lasting)
    }

    /// Returns whether it is being staged.
    fn send_or_stage(&mut self, link: LinkId, placed: Placed, state: &State) -> bool {
        let Some(messages) = large_messages([&placed].into_iter()) else {
            self.send_placed(placed, state);
            return false;
        };
        self.reserve(&placed);
        self.stage(Work::Arrival(link, placed), messages);
        true
    }

    fn place_addressed(
        &mut self,
        receiver: &mut Receiver,
        envelope: &Envelope<'_>,
        parcel: &Parcel,
        state: &State,
    ) -> Result<Placed, Refusal> {
        self.check_manager_length(parcel.message.body().len())?;
        let bound_to = receiver.bindings.get(envelope.queue).map_or("", String::as_str);
        let mut wanted = Wanted {
            bound_to,
            group: &parcel.descriptor.group_id,
            errand: Errand::Open,
            from_cluster: receiver.settings.cluster,
            ..Wanted::at(envelope.queue, envelope.queue_manager)
        };
        let mut way = self.route(&wanted, state);
        let may_move = envelope.chosen && !parcel.message.is_pinned();
        match &mut way {
            Ok(way) if way.inhibited.is_none() => way.pinned &= !may_move || way.onward.is_some(),
            // Its sender chose us before it heard that the queue here was deleted or disabled.
            Ok(_) | Err(NoWay::Refused(_)) if may_move => {
                wanted = Wanted { queue_manager: "", binding: Binding::NotFixed, bound_to: "", ..wanted };
                way = self.route(&wanted, state);
            }
            Err(NoWay::Refused(_)) if !bound_to.is_empty() => {
                way = self.route(&Wanted { bound_to: "", ..wanted }, state)
            }
            _ => {}
        }
        let way = way?;
        if (way.onward.is_some() || way.topic.is_some()) && parcel.hops >= MOST_HOPS {
            let detail = format!("the message has crossed {MOST_HOPS} channels, so its route is a loop");
            return Err(MAX_ACTIVITIES.because(detail));
        }
        if way.bound_to != bound_to && !way.bound_to.is_empty() && receiver.bindings.len() < MOST_BINDINGS {
            receiver.bindings.insert(envelope.queue.into(), way.bound_to.clone());
        }
        self.place_by(way, parcel, state)
    }

    /// Dead-letters a message that a channel cannot deliver. If that cannot be done, says why the channel stops.
    pub(super) fn undeliverable(
        &mut self,
        parcel: &Parcel,
        cause: &Refusal,
        address: (&str, &str),
        may_dead_letter: bool,
        state: &State,
    ) -> Result<(), Refusal> {
        let set_aside = match () {
            () if parcel.descriptor.report & report::DISCARD_MSG != 0 => Ok(()),
            () if may_dead_letter => (self.dead_letter(parcel, cause.reason(), address, state))
                .map_err(|refusal| format!("it cannot be dead-lettered: {}", refusal.detail)),
            () => Err("the channel has USEDLQ(NO)".into()),
        };
        let Err(obstacle) = set_aside else {
            self.report(&parcel.message, Occasion::Exception(cause.reason), state);
            return Ok(());
        };
        let (here, queue) = (&self.manager.name, address.0);
        Err(cause
            .reason()
            .because(format!("{here} cannot deliver a message for {queue:.48}: {}; and {obstacle}", cause.detail)))
    }
}
