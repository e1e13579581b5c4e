//! A session's gets of its own uncommitted puts. The put and the get cancel out, so neither is logged.
//!
//! Such a hold has [`Position::of_put`], and so means the same at the next active member, which gets the put again.

use std::collections::btree_map::Entry;
use std::collections::{BTreeMap, BTreeSet};

use keelmq_model::response::Event;
use keelmq_model::storage::{Key, LANES, Position, Queued};
use keelmq_model::{Hold, PackedMessage, Part};

use super::criteria::Criteria;
use super::delivery::{delivery, parts};
use super::put::Checked;
use super::report::Occasion;
use super::session::Session;
use super::{Consumer, Leader};
use crate::state::State;

#[derive(Default)]
pub(super) struct OwnPuts {
    /// By queue, lane and number. It covers the first `indexed` puts, and only a get extends it.
    index: BTreeSet<(u64, usize, u64)>,
    indexed: usize,
    /// By number.
    taken: BTreeMap<u64, Taken>,
}

struct Taken {
    queue: u64,
    /// As in [`super::session::Held`].
    delivery: Option<(u64, u64)>,
}

/// The put that a get would take, if its queue has nothing of this priority or a higher one.
#[derive(Clone, Copy)]
pub(super) struct OwnPut {
    pub(super) lane: usize,
    number: u64,
}

fn place_of(put: &Checked) -> Option<(u64, usize, u64)> {
    let enqueue = put.sole_message()?;
    Some((enqueue.queue, (LANES - 1).saturating_sub(enqueue.priority as usize), put.number))
}

impl Session {
    fn own_put(&self, number: u64) -> Option<&Checked> {
        self.puts.get(self.puts.binary_search_by_key(&number, |put| put.number).ok()?)
    }

    fn own_message(&self, number: u64) -> Option<PackedMessage> {
        PackedMessage::from_bytes(self.own_put(number)?.sole_message()?.whole()).ok()
    }

    /// The numbers of the puts that these holds are of. One that is not on its hold's queue is left out.
    pub(super) fn cancelled_by(&self, holds: &[Hold]) -> BTreeSet<u64> {
        let cancelled = |hold: &Hold| {
            let (queue, _, number) = place_of(self.own_put(Position(hold.position).put_number()?)?)?;
            (queue == hold.queue).then_some(number)
        };
        holds.iter().filter_map(cancelled).collect()
    }
}

impl Leader {
    pub(super) fn find_own_put(&mut self, consumer: Consumer, criteria: &Criteria) -> Option<OwnPut> {
        let session = self.sessions.get_mut(&consumer.session).filter(|session| !session.puts.is_empty())?;
        let own = session.own.get_or_insert_default();
        let new = session.puts.iter().skip(std::mem::replace(&mut own.indexed, session.puts.len()));
        own.index.extend(new.filter(|put| !own.taken.contains_key(&put.number)).filter_map(place_of));

        let session = &*session;
        let handle = session.handles.get(&consumer.handle)?;
        let accepts = |message: PackedMessage| {
            criteria.accepts(&message)
                && message.expires_at_ms().is_none_or(|time| time > self.log_time_ms)
                && (!criteria.needs_whole() || criteria.is_met_by_itself(&Part::of(&message)))
                && (criteria.continues || handle.selector.as_ref().is_none_or(|it| it.matches_packed(&message, 0)))
        };
        let mut candidates = session.own.as_ref()?.index.range((handle.queue, 0, 0)..(handle.queue, LANES, 0));
        let &(_, lane, number) = candidates.find(|it| session.own_message(it.2).is_some_and(accepts))?;
        Some(OwnPut { lane, number })
    }

    /// Returns whether the put was still there.
    pub(super) fn deliver_own_put(&mut self, consumer: Consumer, OwnPut { lane, number }: OwnPut) -> bool {
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return false };
        let queue = session.handles.get(&consumer.handle).map_or(0, |handle| handle.queue);
        let is_free = session.own.as_mut().is_some_and(|own| own.index.remove(&(queue, lane, number)));
        let Some(message) = session.own_message(number).filter(|_| is_free) else { return false };
        let Some((connection, handle, _)) = parts(&mut self.sessions, &mut self.views, consumer) else { return false };
        handle.delivered(message.size());
        let ordinal = handle.sent;
        self.take_own_put(consumer.session, number, queue, Some((consumer.handle, ordinal)));
        let (key, queued) = (Key { queue, position: Position::of_put(number) }, Queued { message, backout_count: 0 });
        self.output.send(connection, Event::Delivery(delivery(consumer, key, queued, self.log_time_ms)));
        self.end_get(consumer);
        true
    }

    pub(super) fn take_own_put(&mut self, id: u128, number: u64, queue: u64, delivery: Option<(u64, u64)>) {
        let (Some(session), Some(view)) = (self.sessions.get_mut(&id), self.views.get_mut(&queue)) else { return };
        if let Entry::Vacant(free) = session.own.get_or_insert_default().taken.entry(number) {
            free.insert(Taken { queue, delivery });
            view.cancelled += 1;
        }
    }

    /// Frees the puts that went to this handle, but that its application has not taken.
    pub(super) fn give_back_own_puts(&mut self, consumer: Consumer, taken: u64) {
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return };
        let Some(mut own) = session.own.take() else { return };
        let untaken = |it: &Taken| it.delivery.is_some_and(|(handle, at)| handle == consumer.handle && at > taken);
        for (number, Taken { queue, .. }) in own.taken.extract_if(.., |_, it| untaken(it)) {
            own.index.extend(session.own_put(number).and_then(place_of));
            self.views.entry(queue).and_modify(|view| view.cancelled -= 1);
        }
        session.own = Some(own);
    }

    /// The session's puts are about to be logged or dropped.
    pub(super) fn forget_own_puts(&mut self, id: u128) {
        let own = self.sessions.get_mut(&id).and_then(|session| session.own.take());
        for Taken { queue, .. } in own.into_iter().flat_map(|own| own.taken.into_values()) {
            self.views.entry(queue).and_modify(|view| view.cancelled -= 1);
        }
    }

    /// Commits a put together with its get. Only its reports, and its copy for a `STREAMQ`, are left.
    pub(super) fn cancel_out(&mut self, put: Checked, state: &State) {
        self.unreserve(&put.placed);
        if let Some(message) = put.sole_message().and_then(|it| PackedMessage::from_bytes(it.whole()).ok()) {
            self.report(&message, Occasion::Arrival, state);
            self.report(&message, Occasion::Delivery, state);
        }
        let mut placed = put.placed;
        placed.enqueue = None;
        self.send_placed(placed, state);
    }
}
