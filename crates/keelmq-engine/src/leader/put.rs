//! Puts. Everything that can refuse one is checked here, so a commit never fails for it.

use std::sync::Arc;

use bytes::Bytes;
use keelmq_access::Principal;
use keelmq_content::headers::format;
use keelmq_content::rfh2;
use keelmq_faults::Point;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Enqueue, RememberKey};
use keelmq_model::{Id, IdempotencyKey, Message, Put, Reason, Refusal, limits};

use super::access::{Destination, Permit};
use super::descriptor::{self, Stamp};
use super::journal::Followup;
use super::parking::Unanswered;
use super::place::{Placed, Space, too_long};
use super::route::{NoWay, Wanted, Way};
use super::session::Session;
use super::staging::{STAGED_ABOVE_BYTES, Work, large_messages};
use super::topic::RELAYED;
use super::view::View;
use super::{Caller, Leader};
use crate::output::answer;
use crate::state::{State, wide_bytes};

/// The puts of all open units of work together.
const UNCOMMITTED_BYTES: usize = 256 << 20;
/// The last of that is kept for small units, so that those that never end cannot shut the others out...
const SMALL_UNITS_BYTES: usize = 32 << 20;
/// ...and each of them can have this fraction of what is left.
const SMALL_UNIT_SHARE: usize = 128;
/// Idempotency keys stay in memory, at about 100 bytes each.
const MAX_KEYS: usize = 2_000_000;

/// A put that has its place on its queue.
pub(super) struct Checked {
    pub(super) number: u64,
    pub(super) placed: Placed,
    /// Its idempotency key's digest, and how many milliseconds to remember that.
    key: Option<(u128, u64)>,
    pub(super) permit: Option<Arc<Permit>>,
    /// It was accepted before a resume.
    pub(super) is_resent: bool,
}

/// So that a user cannot suppress another's message by using its key first.
pub(super) fn key_salt(principal: &Principal) -> u128 {
    if principal.trusted { 0 } else { digest_of(IdempotencyKey::new(&principal.name).message_id(&[])) }
}

fn digest_of(id: Id) -> u128 {
    u128::from_be_bytes(std::array::from_fn(|index| id.0[index]))
}

impl Checked {
    /// Its message, if the commit is sure to queue just that one, and at once.
    pub(super) fn sole_message(&self) -> Option<&Enqueue> {
        let is_plain = |it: &&Enqueue| it.copies.is_empty() && it.due_ms == 0 && self.key.is_none();
        self.placed.enqueue.as_ref().filter(is_plain)
    }
}

impl Leader {
    pub(super) fn put(&mut self, caller: Caller, put: &Put, may_wait: bool, state: &State) -> Result<(), Unanswered> {
        let checked = match self.check_put(caller, put, may_wait, state) {
            Err(NoWay::Unanswered) if may_wait => return Err(Unanswered),
            checked => checked.map_err(Refusal::from),
        };
        match &checked {
            Ok(checked) => self.reserve(&checked.placed),
            Err(refusal) => {
                self.count_put_failure(caller.session, put);
                self.call_refused(caller.session, &String::from_utf8_lossy(&put.queue), refusal);
            }
        }
        if let (Ok(checked), false) = (&checked, put.accepted) {
            self.account_put(caller.session, &checked.placed);
        }
        let Some(session) = self.sessions.get_mut(&caller.session) else { return Ok(()) };
        if let Ok(checked) = &checked {
            session.count_put(checked, self.time.wall_ms);
        }
        if put.syncpoint {
            if put.key.is_some() && checked.is_err() {
                // Keys are forgotten only as entries are applied, and there may be no other.
                self.journal.then(Followup::Nothing);
            }
            let result = checked.map(|checked| {
                session.put_bytes += checked.placed.bytes();
                self.uncommitted_bytes += checked.placed.bytes();
                session.puts.push(checked);
            });
            keelmq_faults::reach(Point::AfterPut);
            self.output.send(caller.connection, answer(caller.number, result));
            return Ok(());
        }
        if let Err(refusal) = &checked {
            session.last_refused = Some((caller.number, refusal.reason()));
        }
        let large = checked.as_ref().ok().filter(|_| may_wait).and_then(|it| large_messages([&it.placed].into_iter()));
        match (checked, large) {
            (Ok(checked), Some(messages)) => self.stage(Work::Put(caller, checked), messages),
            (checked, _) => self.finish_put(caller, checked, state),
        }
        Ok(())
    }

    pub(super) fn finish_put(&mut self, caller: Caller, checked: Result<Checked, Refusal>, state: &State) {
        let result = checked.map(|checked| self.enqueue(checked, state));
        self.settle(caller, result);
    }

    /// Logs a put, unless its key has been used.
    pub(super) fn enqueue(&mut self, Checked { placed, key, .. }: Checked, state: &State) {
        if let Some((digest, time_ms)) = key {
            if self.is_used(digest, state) {
                return self.unreserve(&placed);
            }
            self.keys_in_flight.insert(digest);
            let key = RememberKey { digest: wide_bytes(digest), until_ms: self.log_time_ms + time_ms };
            self.journal.record(Effect::RememberKey(key));
        }
        self.log_placed(placed, state);
    }

    fn is_used(&self, digest: u128, state: &State) -> bool {
        self.keys_in_flight.contains(&digest) || state.keys.until_ms(digest).is_some_and(|time| time > self.log_time_ms)
    }

    fn check_put(&mut self, caller: Caller, put: &Put, may_wait: bool, state: &State) -> Result<Checked, NoWay> {
        let session = self.sessions.get(&caller.session).ok_or(Refusal::from(Reason::HCONN_ERROR))?;
        if let Some((refused, reason)) = session.last_refused
            && put.chain != 0
            && refused >= put.chain
        {
            return Err(reason.because("an earlier message was refused").into());
        }
        let length = put.body.len();
        let default_id = put.default_id(caller.session, caller.number);
        let digest = digest_of(default_id) ^ session.key_salt;
        let is_checked = session.permits.is_some();
        let key = put.key.as_ref().map(|key| key.check().map(|time_ms| (digest, time_ms))).transpose()?;
        let (mut given, mut body) = (descriptor::decode(put, self.settings.max_property_bytes)?, put.body.clone());
        let name = String::from_utf8_lossy(&put.queue);
        let (mut permit, mut accepted) = (None, put.accepted && put.syncpoint);
        if is_checked {
            let granted = self.permit_put(caller.session, Destination::of(&name, put.target.as_deref()), &given)?;
            accepted = self.was_accepted(caller.session, &granted, accepted, length);
            permit = Some(granted);
        }
        if given.checks_user {
            self.authorize_context(caller.session, Destination::of(&name, put.target.as_deref()), &given)?;
        }
        if !given.reply_to_queue.is_empty() && given.reply_to_queue_manager.is_empty() {
            (given.reply_to_queue, given.reply_to_queue_manager) = self.reply_address(given.reply_to_queue);
        }
        let wanted = Wanted::of(&name, put.target.as_deref());
        let mut way = self.route(&Wanted { group: &given.group_id, ..wanted }, state)?;
        if way.onward.as_ref().is_some_and(|onward| onward.queue == RELAYED) {
            let detail = format!("{RELAYED} is for queue managers; publish to a clustered topic instead");
            return Err(Reason::NOT_AUTHORIZED.because(detail).into());
        }
        if may_wait && !accepted && self.must_wait(caller.session, caller.number, way.queue) {
            return Err(NoWay::Unanswered);
        }

        let keeps_header = || self.views.get(&way.queue).is_some_and(|view| view.object.is("PROPCTL", "V6COMPAT"));
        if given.format.trim_end() == format::RFH2 && !keeps_header() {
            let absorbed = rfh2::absorb(Message { descriptor: Some(given), body });
            (given, body) = (absorbed.descriptor.unwrap_or_default(), absorbed.body);
            descriptor::check_property_bytes(&given, self.settings.max_property_bytes)?;
        }
        if let Some(publishing) = &mut way.topic {
            (publishing.session, publishing.is_stamped) = (caller.session, true);
            publishing.stamp(&mut given);
        }
        let mut requester = None;
        if self.may_be_request(&way, &given) {
            let request = Message { descriptor: Some(given.clone()), body: body.clone() };
            requester = self.admit_request(caller.session, &way, &request)?;
        }
        let delay_ms = given.delay_ms;
        let segment_length = self.segment_length(&way, &given, body.len()).filter(|_| delay_ms == 0);
        let session = &self.sessions[&caller.session];
        let entrance = &session.entrance;
        too_long(length, entrance.max_message_bytes, Reason::DATA_LENGTH_ERROR, "channel", &entrance.channel)?;
        if put.syncpoint {
            self.check_unit_room(session, length, accepted)?;
        }
        // A repeat will queue nothing, and a put that was accepted before a resume has had its place since then.
        let repeat = key.is_some() && self.is_used(digest, state);
        let space = if repeat || accepted { Space::Promised } else { Space::Needed };
        if space == Space::Needed {
            self.check_quiescing(put.fail_if_quiescing)?;
            if key.is_some() && state.keys.len() + self.keys_in_flight.len() >= MAX_KEYS {
                let detail = format!("{MAX_KEYS} idempotency keys are being remembered; ask for shorter times");
                return Err(Reason::RESOURCE_PROBLEM.because(detail).into());
            }
        }
        way.inhibited.take_if(|_| repeat);
        let stamp = Stamp {
            default_id,
            defaults: way.defaults.unwrap_or_default(),
            character_set: self.settings.character_set,
            context: &session.context,
            wall_ms: self.time.wall_ms,
            log_time_ms: self.log_time_ms,
        };
        // Packing copies the body, which for a large one would hold everyone up. Placing it takes only its length.
        let (whole_length, is_unread) = (body.len(), segment_length.is_none() && delay_ms == 0);
        let has_tail = whole_length > STAGED_ABOVE_BYTES && is_unread && self.takes_unread(&way);
        let tail = if has_tail { std::mem::take(&mut body) } else { Bytes::new() };
        let parcel = descriptor::pack(given, &body, &stamp)?;
        if has_tail {
            let fit = self.check_fit(way.queue, whole_length, space, state);
            fit.inspect_err(|refusal| self.queue_refused(way.queue, refusal))?;
        }
        let mut placed = match segment_length {
            Some(length) => self.place_segments(&way, &parcel, length, space, state)?,
            None if delay_ms > 0 => self.place_delayed(way, &wanted, &parcel, delay_ms, space, state)?,
            None => self.check_and_place(way, &parcel, space, state)?,
        };
        if let Some(enqueue) = &mut placed.enqueue {
            enqueue.tail = tail;
        }
        if requester.is_some() {
            placed.more().requester = requester;
        }
        // After the queue's own limit, which is the one to name if both are passed.
        self.check_manager_length(segment_length.unwrap_or(whole_length))?;
        if put.syncpoint && placed.enqueue.is_none() {
            self.check_unit_room(&self.sessions[&caller.session], placed.bytes(), accepted)?;
        }
        Ok(Checked { number: caller.number, placed, key, permit, is_resent: accepted })
    }

    /// Whether a put that claims to have been accepted before a resume is believed.
    fn was_accepted(&mut self, id: u128, permit: &Permit, claims_so: bool, length: usize) -> bool {
        let Some(session) = self.sessions.get_mut(&id) else { return false };
        if !claims_so {
            // All that were come first.
            session.promises = None;
            return false;
        }
        session.entrance.identity.is_administrator
            || session.promises.as_mut().is_some_and(|promises| promises.redeem(permit, length))
    }

    /// Whether a message can go this way without its body being copied to other queues, or checked for a header.
    fn takes_unread(&self, way: &Way) -> bool {
        let is_local = |view: &View| !view.settings.transmission && view.settings.streaming.is_none();
        way.topic.is_none() && (way.onward.is_some() || self.views.get(&way.queue).is_some_and(is_local))
    }

    fn check_unit_room(&self, session: &Session, length: usize, accepted: bool) -> Result<(), Refusal> {
        if !accepted {
            self.check_unit_quota(session, length)?;
        }
        if session.is_full(self.settings.max_uncommitted) {
            return Err(self.unit_is_full());
        }
        if session.put_bytes + length > limits::UNIT_BYTES {
            let detail = format!("a unit of work can put at most {} MiB", limits::UNIT_BYTES >> 20);
            return Err(Reason::SYNCPOINT_LIMIT_REACHED.because(detail));
        }
        let left = UNCOMMITTED_BYTES.saturating_sub(self.uncommitted_bytes + length);
        if left < SMALL_UNITS_BYTES && session.put_bytes + length >= left / SMALL_UNIT_SHARE {
            let detail = format!("open units of work already hold {} MiB of puts", self.uncommitted_bytes >> 20);
            return Err(Reason::RESOURCE_PROBLEM.because(detail));
        }
        Ok(())
    }
}
