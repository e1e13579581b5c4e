//! Messages that wait for a time: those put with a delay, and reports whose way is not known yet.
//!
//! They wait on a queue of their own, in an envelope, and are routed when they are due.

use keelmq_model::attributes::DELAY_QUEUE;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Enqueue, SetRow};
use keelmq_model::storage::{Page, Position, Queued, Selection};
use keelmq_model::{Envelope, Reason, Refusal, report};

use super::Leader;
use super::agenda::Duty;
use super::journal::Followup;
use super::paging::Purpose;
use super::place::{Parcel, Placed, Space};
use super::report::Occasion;
use super::route::{NoWay, Wanted, Way};
use super::topic::RELAYED;
use crate::state::{Appointment, State};

const MESSAGES_PER_ROUND: usize = 1024;
/// A message whose way is not known is tried after 50 ms, and then after twice as long each time.
const FIRST_PAUSE_MS: u64 = 50;
/// After so many tries, about seven minutes in all, it is dead-lettered.
const MOST_TRIES: u8 = 13;

/// Stored messages that were asked for by position.
type Read<'a> = (&'a [Position], &'a Page);

impl Leader {
    /// Checks a put against its way as that is now, and postpones it. A bound one keeps its instance.
    pub(super) fn place_delayed(
        &self,
        mut way: Way,
        wanted: &Wanted<'_>,
        parcel: &Parcel,
        delay_ms: u64,
        space: Space,
        state: &State,
    ) -> Result<Placed, Refusal> {
        self.check_way(&mut way, parcel, space, state)?;
        if way.topic.as_ref().is_some_and(|publishing| publishing.needs_subscriber || publishing.not_to_own) {
            return Err(
                Reason::OPTIONS_ERROR.because("a delayed publication goes to whoever subscribes when it is due")
            );
        }
        let capped = way.longest_ms.and_then(|longest_ms| parcel.capped(self.log_time_ms + delay_ms + longest_ms));
        let parcel = capped.as_ref().unwrap_or(parcel);
        let is_bound = !way.bound_to.is_empty() || way.group.is_some();
        let (queue, queue_manager) = match (&way.topic, &way.onward) {
            (Some(_), _) => (RELAYED, ""),
            (None, Some(onward)) if is_bound => (onward.queue.as_str(), onward.queue_manager.as_str()),
            (None, None) if is_bound => {
                (self.object(way.queue).map_or("", |it| &it.0.name), self.manager.name.as_str())
            }
            (None, _) => (wanted.queue, wanted.queue_manager),
        };
        let envelope =
            Envelope { queue, queue_manager, chosen: way.topic.as_ref().is_none_or(|it| !it.local_only), hops: 0 };
        let relayed = way.topic.as_ref().map(|publishing| publishing.relayed(parcel));
        self.postpone(envelope, relayed.as_ref().unwrap_or(parcel), delay_ms, space, state)
    }

    /// Gives a message its place until it is due. The envelope's `chosen` lets a publication leave the queue manager.
    fn postpone(
        &self,
        envelope: Envelope<'_>,
        parcel: &Parcel,
        delay_ms: u64,
        space: Space,
        state: &State,
    ) -> Result<Placed, Refusal> {
        let queue = self.local_queue(DELAY_QUEUE).map(|(id, _)| id);
        let queue = queue.ok_or_else(|| Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no {DELAY_QUEUE}")))?;
        self.check_room(queue, parcel.message.size(), space, state)?;
        let (message, due_ms) = (envelope.wrap(&parcel.message).into_bytes(), self.log_time_ms + delay_ms);
        Ok(Enqueue { queue, message, due_ms, ..Enqueue::default() }.into())
    }

    /// Sends a message that nobody can be told about: now, or when its way is known. Or else it fails as
    /// it would on a channel.
    pub(super) fn send_or_set_aside(
        &mut self,
        envelope: Envelope<'_>,
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<(), Refusal> {
        let wanted = Wanted {
            group: &parcel.descriptor.group_id,
            is_relayed: true,
            ..Wanted::at(envelope.queue, envelope.queue_manager)
        };
        let sent = self.route(&wanted, state).and_then(|mut way| {
            way.topic.iter_mut().for_each(|topic| topic.local_only = !envelope.chosen);
            // Puts that were disabled after it was accepted do not stop it.
            way.inhibited.take_if(|_| space == Space::Promised);
            self.check_and_place(way, parcel, space, state)
        });
        match sent.map(|placed| self.send_placed(placed, state)) {
            Ok(()) => Ok(()),
            Err(NoWay::Unanswered) if envelope.hops < MOST_TRIES => self.try_again(envelope, parcel, state),
            Err(no_way) => {
                let reason = Refusal::from(no_way).reason();
                if parcel.descriptor.report & report::DISCARD_MSG == 0 {
                    self.dead_letter(parcel, reason, (envelope.queue, envelope.queue_manager), state)?;
                }
                self.report(&parcel.message, Occasion::Exception(reason.0), state);
                Ok(())
            }
        }
    }

    /// The envelope's `hops` counts the tries.
    fn try_again(&mut self, envelope: Envelope<'_>, parcel: &Parcel, state: &State) -> Result<(), Refusal> {
        let (hops, pause_ms) = ((envelope.hops + 1).min(MOST_TRIES), FIRST_PAUSE_MS << envelope.hops.min(MOST_TRIES));
        let placed = self.postpone(Envelope { hops, ..envelope }, parcel, pause_ms, Space::Promised, state)?;
        self.send_placed(placed, state);
        Ok(())
    }

    pub(super) fn release_due(&mut self, state: &State) {
        if !self.is_releasing {
            self.release_round(None, state);
        }
    }

    /// `page` is up to date, or `None` if it could not be brought up to date.
    pub(super) fn due_read(&mut self, selection: &Selection, page: Option<Page>, state: &State) {
        match (selection, &page) {
            (Selection::Positions(asked), Some(page)) => self.release_round(Some((asked, page)), state),
            _ => self.release_round(None, state),
        }
    }

    /// Releases due messages in the order of their times. The schedule changes only as the records are applied, so the
    /// next round waits for that.
    fn release_round(&mut self, read: Option<Read<'_>>, state: &State) {
        self.is_releasing = false;
        let now_ms = self.log_time_ms;
        let due: Vec<_> = state.schedule().take_while(|next| next.due_ms <= now_ms).take(MESSAGES_PER_ROUND).collect();
        let Some(first) = due.first() else {
            return state.schedule().next().into_iter().for_each(|next| self.at_log_time(next.due_ms, Duty::Due));
        };
        for appointment in &due {
            let Some(found) = self.find_due(*appointment, read, state).filter(|_| !self.is_busy(state)) else { break };
            if let Some(queued) = found
                && !self.release_one(*appointment, &queued, state)
            {
                break;
            }
            self.journal.record(Effect::SetRow(SetRow { key: appointment.row_key(), value: None }));
            self.journal.cut_if_full();
            self.is_releasing = true;
        }
        if self.is_releasing {
            self.journal.then(Followup::DueReleased);
        } else if self.find_due(*first, read, state).is_none() {
            // A page may have ended before the first one that is due.
            let wanted = due.iter().take(if read.is_some() { 1 } else { usize::MAX });
            let wanted =
                wanted.filter(|it| it.key.queue == first.key.queue && self.find_due(**it, None, state).is_none());
            let mut positions: Vec<_> = wanted.map(|appointment| appointment.key.position).collect();
            positions.sort_unstable();
            self.read(first.key.queue, Selection::Positions(positions), Purpose::Due, state);
            self.is_releasing = true;
        } else {
            self.after_ms(FIRST_PAUSE_MS, Duty::Due);
        }
    }

    /// `Some(None)` if the message is gone, and `None` if the store must be read.
    fn find_due(
        &self,
        Appointment { key, .. }: Appointment,
        read: Option<Read<'_>>,
        state: &State,
    ) -> Option<Option<Queued>> {
        let queue = state.queues.get(&key.queue).filter(|_| self.views.contains_key(&key.queue));
        let lane = queue.and_then(|queue| queue.lane(key.position.lane()));
        if !lane.is_some_and(|lane| lane.is_stored(key.position)) {
            return Some(queue.and_then(|queue| queue.young(key.position)).cloned());
        }
        let (_, page) = read
            .filter(|(asked, page)| asked.binary_search(&key.position).is_ok() && key.position < page.complete_until)?;
        let found = page.messages.binary_search_by_key(&key.position, |(position, _)| *position);
        Some(found.ok().map(|index| page.messages[index].1.clone()))
    }

    /// Returns false if the message cannot be released just now.
    fn release_one(&mut self, Appointment { key, .. }: Appointment, queued: &Queued, state: &State) -> bool {
        let view = self.views.get(&key.queue).filter(|view| view.purging == 0 && view.is_available(key.position));
        if view.is_none() || self.mode.delivery_held {
            return false;
        }
        let body = queued.message.shared_body();
        let Some((envelope, Ok(parcel))) =
            Envelope::open(&body).ok().map(|(envelope, it)| (envelope, Parcel::new(it, 0)))
        else {
            return true;
        };
        if parcel.message.expires_at_ms().is_some_and(|time_ms| time_ms <= self.log_time_ms) {
            self.expire(key, queued, state);
            return true;
        }
        if let Err(refusal) = self.send_or_set_aside(envelope, &parcel, Space::Promised, state) {
            self.output.warnings.push(format!("a message for {} stays on {DELAY_QUEUE}: {refusal}", envelope.queue));
            if self.try_again(Envelope { hops: MOST_TRIES, ..envelope }, &parcel, state).is_err() {
                return false;
            }
        }
        let held = self.hold(key, queued);
        self.remove(&held);
        true
    }
}
