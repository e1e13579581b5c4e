//! Sessions: what they hold, and what happens when they go away.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use foldhash::HashMap;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Input, Opener, Release, SetInputs};
use keelmq_model::request::Call;
use keelmq_model::storage::Key;
use keelmq_model::{PresentedHold, Reason, Refusal};

use super::access::Permits;
use super::entrance::Entrance;
use super::handle::Handle;
use super::held::Held;
use super::journal::Followup;
use super::listing::Listing;
use super::meters::SessionMeter;
use super::own::OwnPuts;
use super::promise::Promises;
use super::put::Checked;
use super::quota::Share;
use super::topic::Publisher;
use super::waiting::Timer;
use super::{Caller, Leader};
use crate::ConnectionId;
use crate::state::{State, wide_bytes};

/// How long a session that is gone keeps its holds.
const GRACE_MS: u64 = 1000;

#[derive(Default)]
pub(super) struct Session {
    pub(super) secret: Bytes,
    pub(super) opener: Opener,
    /// It is of an earlier incarnation, and has yet to resume.
    pub(super) is_inherited: bool,
    pub(super) epoch: u64,
    pub(super) retention_seconds: u32,
    pub(super) connection: Option<ConnectionId>,
    pub(super) phase: Phase,
    /// The last epoch whose welcome the client has heard, and when the first welcome after that was sent.
    pub(super) heard_epoch: u64,
    pub(super) unheard_since_ms: Option<u64>,
    pub(super) administrative: bool,
    pub(super) entrance: Entrance,
    /// `None` for an administrator who has not signed in.
    pub(super) permits: Option<Box<Permits>>,
    pub(super) promises: Option<Box<Promises>>,
    /// `None` for one who has no quotas.
    pub(super) share: Option<Box<Share>>,
    /// Keeps its user's idempotency keys apart from the others'.
    pub(super) key_salt: u128,
    pub(super) asked_to_move_ms: u64,
    /// When it last lost its stream, if it has made queues or subscriptions.
    pub(super) left_ms: u64,
    /// The encoded context fields of its messages' descriptors.
    pub(super) context: Vec<u8>,
    pub(super) settled: u64,
    /// The last plain put that was refused on this stream.
    pub(super) last_refused: Option<(u64, Reason)>,
    pub(super) handles: BTreeMap<u64, Handle>,
    /// Presented handles that could not be opened again.
    pub(super) broken: BTreeMap<u64, Refusal>,
    /// The logged queues on which it has an input handle or a hold, and whether exclusively.
    pub(super) claims: BTreeMap<u64, bool>,
    /// Some claim rests on holds alone, and so ends with the unit of work.
    pub(super) claims_linger: bool,
    /// Claims that stand until the open with this number is resent, so that no trigger sees a close in between.
    pub(super) reopening: Option<(u64, Vec<u64>)>,
    pub(super) holds: HashMap<Key, Held>,
    /// The queues of its handles that browse, or did when its stream was lost.
    pub(super) browsing: BTreeMap<u64, u64>,
    /// Presented locks that are not reinstated yet, with their handles.
    pub(super) wanted_locks: BTreeMap<Key, u64>,
    /// The puts of the open unit of work.
    pub(super) puts: Vec<Checked>,
    pub(super) put_bytes: usize,
    pub(super) first_put_ms: u64,
    pub(super) own: Option<Box<OwnPuts>>,
    /// Backouts in flight. The client will discard what it gets before their answers, so it gets nothing.
    pub(super) backing_out: u32,
    pub(super) is_clogged: bool,
    pub(super) inquiries: usize,
    /// Answers that are being sent in parts, in turn.
    pub(super) listings: VecDeque<(Caller, Listing)>,
    pub(super) meter: SessionMeter,
    /// By the topic strings that its handles have open.
    pub(super) publishers: BTreeMap<String, Publisher>,
    /// The number of its absence, and the queues where others wait for it.
    absence: Option<(u64, Vec<u64>)>,
    timer: Option<(u64, Timer)>,
}

#[derive(Default)]
pub(super) enum Phase {
    #[default]
    Detached,
    /// The resume record is in flight.
    Logging(Vec<PresentedHold>),
    /// These holds, with their epochs, are being looked up.
    Reinstating(BTreeMap<Key, u64>),
    Serving {
        last_request: u64,
        logged_before: u64,
    },
}

impl Session {
    /// Checks that a request is in its place. The error names the broken rule.
    pub(super) fn admit(&mut self, number: u64, call: &Call, settled: u64) -> Result<(), &'static str> {
        let Phase::Serving { last_request, logged_before } = &mut self.phase else {
            return Err("a request before the welcome");
        };
        if number <= *last_request || number == u64::MAX {
            return Err("request numbers must rise");
        }
        if number <= *logged_before && call.is_logged() {
            return Err("a request whose outcome is logged was sent again");
        }
        if self.administrative && matches!(call, Call::Open(_) | Call::Put(_)) {
            return Err("an administrative session cannot open queues or put messages");
        }
        (*last_request, self.settled) = (number, settled);
        Ok(())
    }

    /// Whether the unit of work has `limit` messages. Read-ahead is not part of it yet.
    pub(super) fn is_full(&self, limit: usize) -> bool {
        let count = self.puts.len() + self.holds.len();
        count >= limit && count.saturating_sub(self.handles.values().map(Handle::ahead).sum()) >= limit
    }

    pub(super) fn take_holds(&mut self) -> Vec<Held> {
        let mut holds: Vec<_> = std::mem::take(&mut self.holds).into_values().collect();
        // So that the log does not depend on hash order.
        holds.sort_unstable_by_key(|held| held.key);
        holds
    }

    pub(super) fn has_open_unit(&self) -> bool {
        !self.puts.is_empty() || !self.holds.is_empty()
    }

    pub(super) fn is_absent(&self) -> bool {
        self.absence.is_some()
    }
}

impl Leader {
    /// Every session starts absent, and the queues of its inputs deliver nothing until it is back or released.
    pub(super) fn inherit_sessions(&mut self, state: &State) {
        for (&id, row) in &state.sessions {
            let claims: BTreeMap<_, _> = row.inputs.iter().map(|input| (input.queue, input.exclusive)).collect();
            for (queue, exclusive) in &claims {
                self.views.entry(*queue).and_modify(|view| view.claim(id, *exclusive));
            }
            let (secret, epoch, retention_seconds) = (row.secret.clone(), row.epoch, row.retention_seconds);
            let (opener, is_inherited) = (row.opener.clone().unwrap_or_default(), true);
            let session =
                Session { secret, opener, is_inherited, epoch, retention_seconds, claims, ..Session::default() };
            self.sessions.insert(id, session);
            self.meters.connections.insert(id.into());
            if row.inputs.is_empty() {
                self.await_expiry(id);
            } else {
                self.begin_absence(id, 0);
            }
        }
        self.extend_failover_grace();
    }

    /// Logs a request's outcome with its records, and answers it once they are applied.
    pub(super) fn settle(&mut self, caller: Caller, result: Result<(), Refusal>) {
        let settled = self.sessions.get(&caller.session).map_or(0, |session| session.settled);
        self.journal.settle(caller, settled, result);
    }

    pub(super) fn extend_failover_grace(&mut self) {
        self.timers.remove(&(self.failover_grace_ms, Timer::FailoverGrace));
        self.failover_grace_ms = self.time.steady_ms + GRACE_MS;
        self.timers.insert((self.failover_grace_ms, Timer::FailoverGrace));
    }

    pub(super) fn release_unresumed(&mut self, state: &State) {
        self.heard_from(None);
        // One that has a stream or a timer has been heard from, and is on its own clock.
        let unheard = |session: &Session| session.connection.is_none() && session.timer.is_none();
        let mut unresumed: Vec<_> =
            self.sessions.iter().filter(|(_, session)| unheard(session)).map(|(id, _)| *id).collect();
        unresumed.sort_unstable();
        for id in unresumed {
            self.release(id, state);
            self.journal.cut_if_full();
        }
    }

    /// The stream is gone without a word. The session keeps its holds for the grace.
    pub(crate) fn disconnected(&mut self, connection: ConnectionId) {
        let Some(id) = self.connections.remove(&connection) else { return };
        self.detach(id);
        self.owner_left(id);
        self.last_absence += 1;
        self.begin_absence(id, self.last_absence);
        self.set_timer(id, Some((GRACE_MS, Timer::Release(id))));
    }

    fn detach(&mut self, id: u128) {
        self.sessions.entry(id).and_modify(Session::remember_handles);
        self.close_all_handles(id);
        self.take_parked(id);
        self.cancel_staging(id);
        if let Some(session) = self.sessions.get_mut(&id) {
            self.entrances.leave(&session.entrance);
            self.access.leave(id, &session.entrance.audiences);
            (session.connection, session.phase) = (None, Phase::Detached);
            (session.last_refused, session.inquiries, session.is_clogged) = (None, 0, false);
            session.wanted_locks.clear();
            session.listings.clear();
            session.permits = None;
            self.tallies.recount(session);
        }
    }

    pub(super) fn disconnect(&mut self, caller: Caller) {
        self.connections.remove(&caller.connection);
        self.detach(caller.session);
        self.end_session(caller.session);
        self.journal.answer(caller, Ok(()));
        self.journal.then(Followup::Close(caller.connection));
    }

    /// The grace is over. We cannot tell what the application saw, so every hold counts as backed out.
    pub(super) fn release(&mut self, id: u128, state: &State) {
        self.end_browsing(id);
        self.suspend_puts(id);
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let (holds, epoch) = (session.take_holds(), session.epoch);
        self.tallies.recount(session);
        let holds = self.count_backouts(holds, state);
        if self.replace_claims(id, BTreeMap::new()) {
            self.journal.record(Effect::Release(Release { session: wide_bytes(id), epoch }));
            self.journal.then(Followup::GiveBack(holds));
            self.journal.then(Followup::Released(id));
        } else {
            self.end_absence(id);
        }
        self.await_expiry(id);
    }

    fn await_expiry(&mut self, id: u128) {
        let seconds = self.sessions.get(&id).map_or(0, |session| session.retention_seconds);
        self.set_timer(id, Some((u64::from(seconds) * 1000, Timer::Expire(id))));
    }

    pub(super) fn end_session(&mut self, id: u128) {
        self.end_browsing(id);
        self.drop_puts(id);
        self.replace_claims(id, BTreeMap::new());
        self.end_absence(id);
        self.record_session_end(id);
        self.policies_forget(id);
        let Some(mut session) = self.sessions.remove(&id) else { return };
        self.tallies.session_ended(&mut session);
        self.meters.connections.remove(&id.into());
        self.journal.record(Effect::EndSession(wide_bytes(id)));
        self.journal.then(Followup::GiveBack(session.take_holds()));
        self.abandon(id);
    }

    /// Replaces the session's timer with one that fires after this many milliseconds.
    pub(super) fn set_timer(&mut self, id: u128, timer: Option<(u64, Timer)>) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if let Some(old) = session.timer {
            self.timers.remove(&old);
        }
        session.timer = timer.map(|(delay_ms, timer)| (self.time.steady_ms + delay_ms, timer));
        self.timers.extend(session.timer);
    }

    /// Consumers that open from now on wait for this session, whose holds may come back ahead of what is queued.
    fn begin_absence(&mut self, id: u128, number: u64) {
        let Some(session) = self.sessions.get_mut(&id).filter(|session| !session.is_absent()) else { return };
        for queue in session.claims.keys() {
            self.views.entry(*queue).and_modify(|view| view.absent.extend([(number, id)]));
        }
        session.absence = Some((number, session.claims.keys().copied().collect()));
    }

    pub(super) fn end_absence(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let Some((number, queues)) = session.absence.take() else { return };
        if number == 0 && session.connection.is_some() {
            self.extend_failover_grace();
        }
        for queue in queues {
            let Some(view) = self.views.get_mut(&queue) else { continue };
            view.absent.remove(&(number, id));
            if view.absent.first().is_none_or(|(earliest, _)| *earliest > number) {
                for consumer in std::mem::take(&mut view.parked) {
                    self.wake(consumer);
                }
            }
        }
    }

    /// Logs the queues for which a new active member must wait for this session, if they have changed.
    /// `presented` are those of holds that are not reinstated yet.
    pub(super) fn log_claims(&mut self, id: u128, presented: &[u64]) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let mut claims = BTreeMap::new();
        for handle in session.handles.values().filter(|handle| handle.input) {
            *claims.entry(handle.queue).or_default() |= handle.exclusive;
        }
        let of_handles = claims.len();
        let reopening = session.reopening.iter().flat_map(|(_, queues)| queues);
        for queue in session.holds.keys().map(|key| &key.queue).chain(presented).chain(reopening) {
            claims.entry(*queue).or_default();
        }
        session.claims_linger = claims.len() > of_handles;
        let inputs = claims.iter().map(|(&queue, &exclusive)| Input { queue, exclusive }).collect();
        if self.replace_claims(id, claims) {
            self.journal.record(Effect::SetInputs(SetInputs { session: wide_bytes(id), inputs }));
        }
    }

    /// The session's open has been served.
    pub(super) fn end_reopening(&mut self, caller: Caller) {
        let session = self.sessions.get_mut(&caller.session);
        if session.and_then(|it| it.reopening.take_if(|(last, _)| *last <= caller.number)).is_some() {
            self.log_claims(caller.session, &[]);
        }
    }

    /// Returns whether anything changed.
    fn replace_claims(&mut self, id: u128, claims: BTreeMap<u64, bool>) -> bool {
        let Some(session) = self.sessions.get_mut(&id).filter(|session| session.claims != claims) else { return false };
        let mut turned = Vec::new();
        for (queue, exclusive) in &claims {
            let Some(view) = self.views.get_mut(queue) else { continue };
            turned.extend(view.claims.is_empty().then_some((*queue, true)));
            view.claim(id, *exclusive);
        }
        for queue in session.claims.keys().filter(|queue| !claims.contains_key(queue)) {
            let Some(view) = self.views.get_mut(queue) else { continue };
            self.reads.cached_bytes -= view.unclaim(id);
            turned.extend(view.claims.is_empty().then_some((*queue, false)));
        }
        session.claims = claims;
        turned.into_iter().for_each(|(queue, has_any)| self.consumers_changed(queue, has_any));
        true
    }
}
