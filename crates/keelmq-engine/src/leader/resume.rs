//! Opening a session, and resuming it with its handles and holds.

use std::collections::BTreeMap;

use bytes::Bytes;
use keelmq_faults::Mutant;
use keelmq_model::records::Resume;
use keelmq_model::records::record::Effect;
use keelmq_model::response::Event;
use keelmq_model::storage::{Key, Page, Position, Queued, Selection};
use keelmq_model::{Hello, PROTOCOL_VERSION, Reason, Refusal, Welcome, limits};

use super::access::{Identity, Permits};
use super::held::Held;
use super::journal::Followup;
use super::paging::Purpose;
use super::promise::Promises;
use super::put::key_salt;
use super::session::{Phase, Session};
use super::waiting::Inquiry;
use super::{Consumer, Leader, descriptor};
use crate::ConnectionId;
use crate::state::{State, wide_bytes, wide_id};

/// Sessions whose client is gone count until they expire.
const MAX_SESSIONS: usize = 250_000;
const DEAF_MS: u64 = 5000;
/// Holds looked up in one read.
const HOLDS_PER_READ: usize = 1024;

impl Leader {
    pub(super) fn hello(&mut self, connection: ConnectionId, hello: Hello, state: &State) -> Result<(), Refusal> {
        let id = check_form(&hello)?;
        let Some(signed_in) = self.sign_in(id, &hello)? else { return self.say_expired(connection) };
        self.check_hello(id, &hello, &signed_in.identity)?;
        let known = self.sessions.get(&id);
        let has_place = known.is_some_and(|session| session.opener.channel == signed_in.opener.channel);
        let entrance = self.check_entrance(&hello, &signed_in, has_place)?;
        if known.is_some_and(|session| hello.epoch <= session.epoch)
            && !keelmq_faults::is_mutant(Mutant::AcceptStaleEpoch)
        {
            self.output.close(connection);
            return Ok(());
        }
        // A stray first hello may have opened the session again after it expired; its epoch gives that away.
        if known.map_or(0, |session| session.epoch) < hello.welcomed_epoch {
            return self.say_expired(connection);
        }
        self.check_connection_quota(&entrance.identity.principal, known)?;
        if let Some(old) = known.and_then(|session| session.connection) {
            self.disconnected(old);
            self.output.close(old);
        }
        self.release_if_deaf(id, hello.welcomed_epoch, state);
        self.set_timer(id, None);
        self.suspend_puts(id);
        self.connections.insert(connection, id);

        let longest = limits::SESSION_RETENTION.as_secs() as u32;
        let retention_seconds =
            if hello.retention_seconds == 0 { longest } else { hello.retention_seconds.min(longest) };
        let (secret, epoch) = (Bytes::copy_from_slice(&hello.secret), hello.epoch);
        let opener = Some(signed_in.opener.clone());
        let resume = Resume { session: wide_bytes(id), secret: secret.clone(), epoch, retention_seconds, opener };
        self.journal.record(Effect::Resume(resume));

        self.meters.connections.insert(id.into());
        let session: &mut Session = self.sessions.entry(id).or_default();
        // A hold on a queue that the session has not claimed is void.
        let held_queues = hello.holds.iter().filter_map(|presented| Some(presented.hold?.queue));
        let held_queues: Vec<_> = held_queues.filter(|queue| session.claims.contains_key(queue)).collect();
        (session.secret, session.epoch, session.retention_seconds) = (secret, epoch, retention_seconds);
        (session.connection, session.phase) = (Some(connection), Phase::Logging(hello.holds));
        let last_open = Some(hello.last_unanswered_open).filter(|number| *number != 0);
        session.reopening = last_open.map(|number| (number, session.claims.keys().copied().collect()));
        session.administrative = hello.administrative;
        let principal = &entrance.identity.principal;
        session.context = descriptor::context(&principal.name, &entrance.application);
        session.key_salt = key_salt(principal);
        (session.opener, session.permits) = (signed_in.opener, Permits::of(&entrance.identity));
        if session.is_inherited && session.permits.is_some() {
            session.promises = Some(Promises::inherited());
        }
        self.entrances.enter(&entrance);
        self.access.enter(id, &entrance.audiences);
        session.entrance = entrance;
        self.apply_quotas(id);
        hello.handles.iter().for_each(|open| self.reopen(id, open));
        self.end_browsing(id);
        if self.unheard.contains(&id) && hello.handles.iter().any(|open| open.cooperative) {
            self.extend_failover_grace();
        }
        self.heard_from(Some(id));
        self.dismiss_if_idle(id);
        self.log_claims(id, &held_queues);
        self.review_holds(id);
        self.sessions.entry(id).and_modify(|session| session.is_inherited = false);
        self.recount(id);
        self.journal.then(Followup::Resumed { session: id, epoch });
        Ok(())
    }

    /// A client whose hellos arrive, but who hears no answer, would otherwise renew its grace for ever.
    fn release_if_deaf(&mut self, id: u128, welcomed_epoch: u64, state: &State) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if std::mem::replace(&mut session.heard_epoch, welcomed_epoch) != welcomed_epoch {
            session.unheard_since_ms = None;
        }
        if session.unheard_since_ms.is_some_and(|since| self.time.steady_ms >= since + DEAF_MS)
            && !session.holds.is_empty()
        {
            self.release(id, state);
        }
    }

    /// Only a member that still leads can know that.
    fn say_expired(&mut self, connection: ConnectionId) -> Result<(), Refusal> {
        let refusal = Reason::CONNECTION_BROKEN.because("the session has expired");
        self.inquire(Inquiry::Answer { connection, event: Event::Rejected(refusal) });
        Ok(())
    }

    fn check_hello(&self, id: u128, hello: &Hello, identity: &Identity) -> Result<(), Refusal> {
        if !hello.queue_manager.is_empty() && hello.queue_manager != self.manager.name {
            let detail = format!("this queue manager is {}, not {:.48}", self.manager.name, hello.queue_manager);
            return Err(Reason::Q_MGR_NAME_ERROR.because(detail));
        }
        if hello.identity != 0 && hello.identity != self.manager.created_ms {
            let detail = "the queue manager was restored from a backup, or made anew, since this session began";
            return Err(Reason::RECONNECT_QMID_MISMATCH.because(detail));
        }
        self.check_quiescing(hello.welcomed_epoch == 0 && !hello.administrative)?;
        // A flood of brief sessions leaves room for applications, and these leave room for administrators.
        let most = match (hello.administrative && identity.is_administrator, hello.retention_seconds) {
            (true, _) => MAX_SESSIONS + 1000,
            (false, 0) => MAX_SESSIONS,
            (false, _) => MAX_SESSIONS - 50_000,
        };
        if self.sessions.len() >= most && !self.sessions.contains_key(&id) {
            return Err(Reason::MAX_CONNS_LIMIT_REACHED.because(format!("the queue manager has {most} sessions")));
        }
        Ok(())
    }

    /// The resume is applied, behind all that the session asked before. Its holds become those that it presented.
    pub(super) fn resumed(&mut self, id: u128, epoch: u64, state: &State) {
        let Some(session) = self.sessions.get_mut(&id).filter(|session| session.epoch == epoch) else { return };
        let (Phase::Logging(presented), Some(row)) = (&session.phase, state.sessions.get(&id)) else { return };
        let (own, open): (Vec<_>, Vec<_>) = (presented.iter())
            .filter(|presented| presented.ended_by == 0 || presented.ended_by > row.last_logged)
            .filter_map(|presented| presented.hold)
            .partition(|hold| Position(hold.position).put_number().is_some());
        let mut wanted: BTreeMap<Key, u64> = (open.into_iter())
            .filter(|hold| hold.epoch > row.released_epoch && session.claims.contains_key(&hold.queue))
            .map(|hold| (Key { queue: hold.queue, position: Position(hold.position) }, hold.epoch))
            .collect();
        let mut returned = Vec::new();
        for mut held in session.take_holds() {
            if wanted.remove(&held.key) == Some(held.epoch) {
                held.delivery = None;
                session.holds.insert(held.key, held);
            } else {
                returned.push(held);
            }
        }
        wanted.extend(session.wanted_locks.keys().map(|key| (*key, 0)));
        session.phase = Phase::Reinstating(wanted);
        self.give_back(returned);
        let identity = self.identity_of(id);
        for hold in own {
            // It lowers the queue's depth, and keeps the queue in use.
            if self.may_hold(&identity.principal, hold.queue) {
                self.take_own_put(id, Position(hold.position).sequence(), hold.queue, None);
            }
        }
        self.reinstate(id, state);
    }

    /// Takes the remaining holds, reading the store where it must, and then welcomes the client.
    pub(super) fn reinstate(&mut self, id: u128, state: &State) {
        loop {
            let Some(Session { phase: Phase::Reinstating(wanted), epoch, .. }) = self.sessions.get_mut(&id) else {
                return;
            };
            let Some((&key, _)) = wanted.first_key_value() else { return self.welcome(id, state) };
            let queue = state.queues.get(&key.queue);
            let young = queue.and_then(|queue| queue.young(key.position));
            let stored = |key: &Key| {
                let lane = queue.and_then(|queue| queue.lane(key.position.lane()));
                lane.is_some_and(|lane| lane.is_stored(key.position))
            };
            if stored(&key) {
                let run = wanted.keys().take_while(|next| next.queue == key.queue && stored(next));
                let positions: Vec<_> = run.take(HOLDS_PER_READ).map(|key| key.position).collect();
                let last = positions.last().copied().unwrap_or(key.position);
                let purpose = Purpose::Reinstate { session: id, epoch: *epoch, last };
                self.read(key.queue, Selection::Positions(positions), purpose, state);
                return;
            }
            self.reinstate_one(id, key, young);
        }
    }

    /// `page` is up to date, and answers for the wanted holds up to `last`.
    pub(super) fn reinstate_stored(&mut self, id: u128, last: Key, page: Page) {
        let found: BTreeMap<_, _> = page.messages.into_iter().collect();
        while let Some(Session { phase: Phase::Reinstating(wanted), .. }) = self.sessions.get(&id)
            && let Some((&key, _)) = wanted.first_key_value()
            && key <= last
            && key.position < page.complete_until
        {
            self.reinstate_one(id, key, found.get(&key.position));
        }
    }

    /// A hold whose message is gone or taken is just dropped. The commit that lists it gets 2003.
    fn reinstate_one(&mut self, id: u128, key: Key, queued: Option<&Queued>) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        if let Phase::Reinstating(wanted) = &mut session.phase
            && let (Some(epoch), Some(queued)) = (wanted.remove(&key), queued)
            && let Some(view) = self.views.get_mut(&key.queue).filter(|view| view.is_available(key.position))
        {
            if let Some(handle) = session.wanted_locks.remove(&key) {
                return self.lock(Consumer { session: id, handle }, key, queued);
            }
            self.reads.cached_bytes -= view.hold(key.position);
            let kept = self.keeper.keep(queued, view.settings.backout_threshold);
            session.holds.insert(key, Held { kept, since_ms: self.time.wall_ms, ..Held::new(key, queued, epoch) });
        }
    }

    fn welcome(&mut self, id: u128, state: &State) {
        let (Some(session), Some(row)) = (self.sessions.get_mut(&id), state.sessions.get(&id)) else { return };
        let Some(connection) = session.connection else { return };
        session.phase = Phase::Serving { last_request: 0, logged_before: row.last_logged };
        session.unheard_since_ms.get_or_insert(self.time.steady_ms);
        let welcome = Welcome {
            last_logged: row.last_logged,
            refusals: row.refusals.clone(),
            queue_manager: self.manager.name.clone(),
            identity: self.manager.created_ms,
            ..Welcome::default()
        };
        self.output.send(connection, Event::Welcome(welcome));
        if session.claims_linger {
            self.log_claims(id, &[]);
        }
        self.end_absence(id);
        self.recount(id);
    }
}

/// What can be said to anyone. Returns the session's id.
fn check_form(hello: &Hello) -> Result<u128, Refusal> {
    if hello.protocol_version != PROTOCOL_VERSION {
        return Err(Reason::UNEXPECTED_ERROR.because(format!(
            "the client speaks protocol version {}, and this member speaks {PROTOCOL_VERSION}",
            hello.protocol_version
        )));
    }
    wide_id(&hello.session).filter(|_| hello.secret.len() == 16 && hello.epoch > 0).ok_or_else(|| {
        Reason::HCONN_ERROR.because("a hello needs a session and a secret of 16 bytes each, and an epoch")
    })
}
