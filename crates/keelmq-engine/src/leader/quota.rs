//! What all of a user's sessions may have together.

use foldhash::HashMap;
use keelmq_access::{Principal, Quotas};
use keelmq_model::{Reason, Refusal};

use super::Leader;
use super::handle::Handle;
use super::session::Session;

/// With those whose clients are gone, so that one user cannot take all that the queue manager can remember.
const SESSIONS_PER_USER: u64 = 100_000;

#[derive(Clone, Copy, Default)]
struct Usage {
    sessions: u64,
    connections: u64,
    handles: u64,
    messages: u64,
    bytes: u64,
}

/// Of the users who have sessions.
#[derive(Default)]
pub(super) struct Tallies {
    numbers: HashMap<String, u64>,
    last_number: u64,
    totals: HashMap<u64, Usage>,
}

/// One session's part in its user's usage.
pub(super) struct Share {
    user: u64,
    quotas: Quotas,
    counted: Usage,
    /// The `MAXINST` under which it came in.
    most_connections: u64,
    /// What it had open when it lost its stream, and so may present whatever the quota.
    handles_before: u64,
}

impl Tallies {
    fn count(&mut self, share: &mut Share, now: Usage) {
        let (total, before) = (self.totals.entry(share.user).or_default(), std::mem::replace(&mut share.counted, now));
        total.sessions = total.sessions + now.sessions - before.sessions;
        total.connections = total.connections + now.connections - before.connections;
        total.handles = total.handles + now.handles - before.handles;
        total.messages = total.messages + now.messages - before.messages;
        total.bytes = total.bytes + now.bytes - before.bytes;
    }

    /// What the user's other sessions leave of one quota.
    fn left(&self, share: &Share, quota: u64, of: impl Fn(&Usage) -> u64) -> usize {
        let others = self.totals.get(&share.user).map_or(0, &of) - of(&share.counted);
        quota.saturating_sub(others) as usize
    }

    /// How many messages the session's unit of work may have, if `most` is the queue manager's limit.
    pub(super) fn unit_limit(&self, session: &Session, most: usize) -> usize {
        let left = |share: &Share| self.left(share, share.quotas.uncommitted_messages, |it| it.messages);
        session.share.as_deref().map_or(most, |share| left(share).min(most))
    }

    pub(super) fn recount(&mut self, session: &mut Session) {
        let Some(share) = &mut session.share else { return };
        // Read-ahead is not part of a unit of work yet, and must not shut out the user's other sessions.
        let ahead = if session.holds.is_empty() { 0 } else { session.handles.values().map(Handle::ahead).sum() };
        let now = Usage {
            sessions: 1,
            connections: session.connection.is_some().into(),
            handles: session.handles.len() as u64,
            messages: (session.puts.len() + session.holds.len().saturating_sub(ahead)) as u64,
            bytes: session.put_bytes as u64,
        };
        self.count(share, now);
    }

    pub(super) fn session_ended(&mut self, session: &mut Session) {
        let Some(mut share) = session.share.take() else { return };
        self.count(&mut share, Usage::default());
        if self.totals.get(&share.user).is_some_and(|total| total.sessions == 0) {
            self.totals.remove(&share.user);
            self.numbers.remove(&session.opener.principal);
        }
    }
}

impl Session {
    pub(super) fn remember_handles(&mut self) {
        self.share.iter_mut().for_each(|share| share.handles_before = self.handles.len() as u64);
    }
}

fn at_quota(reason: Reason, user: &str, keyword: &str, quota: u64) -> Refusal {
    reason.because(format!("the sessions of user {user} are at its {keyword}({quota})"))
}

impl Leader {
    pub(super) fn recount(&mut self, id: u128) {
        if !self.tallies.totals.is_empty()
            && let Some(session) = self.sessions.get_mut(&id)
        {
            self.tallies.recount(session);
        }
    }

    /// For a session that has just come in, or whose user may have been altered.
    pub(super) fn apply_quotas(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id).filter(|it| !it.entrance.identity.principal.trusted) else {
            return;
        };
        let (principal, tallies) = (&session.entrance.identity.principal, &mut self.tallies);
        let quotas = self.policy.quotas(principal);
        if let Some(share) = &mut session.share {
            share.quotas = quotas;
            return;
        }
        tallies.last_number += 1;
        let user = *tallies.numbers.entry(principal.name.clone()).or_insert(tallies.last_number);
        // Nothing is known of what a session had at an earlier active member, and so it keeps what it presents.
        let (most_connections, handles_before) =
            if session.is_inherited { (u64::MAX, u64::MAX) } else { (quotas.sessions, 0) };
        let share = Share { user, quotas, counted: Usage::default(), most_connections, handles_before };
        session.share = Some(Box::new(share));
        tallies.recount(session);
    }

    /// A session that has lost its stream is not counted, so that an application that restarts is not kept out by its
    /// old self. It may come back although others have taken its place, unless that has doubled the user's connections.
    pub(super) fn check_connection_quota(&self, principal: &Principal, known: Option<&Session>) -> Result<(), Refusal> {
        if principal.trusted {
            return Ok(());
        }
        let total = self.tallies.numbers.get(&principal.name).and_then(|user| self.tallies.totals.get(user));
        let (total, quota) = (total.copied().unwrap_or_default(), self.policy.quotas(principal).sessions);
        let most = match known.map(|session| (&session.share, session.connection)) {
            Some((Some(share), None)) => share.most_connections.max(quota).saturating_mul(2),
            Some(_) => u64::MAX,
            None if total.sessions >= SESSIONS_PER_USER => {
                let detail =
                    format!("user {} has left {SESSIONS_PER_USER} sessions without closing them", principal.name);
                return Err(Reason::MAX_CONNS_LIMIT_REACHED.because(detail));
            }
            None => quota,
        };
        if total.connections >= most {
            return Err(at_quota(Reason::MAX_CONNS_LIMIT_REACHED, &principal.name, "MAXINST", quota));
        }
        Ok(())
    }

    pub(super) fn check_handle_quota(&self, session: &Session, resuming: bool) -> Result<(), Refusal> {
        let Some(share) = &session.share else { return Ok(()) };
        let (open, quota) = (session.handles.len(), share.quotas.handles);
        if open < self.tallies.left(share, quota, |it| it.handles) || (resuming && (open as u64) < share.handles_before)
        {
            return Ok(());
        }
        Err(at_quota(Reason::HANDLE_NOT_AVAILABLE, &session.opener.principal, "MAXHANDS", quota))
    }

    /// Whether the user has room for one more uncommitted put.
    pub(super) fn check_unit_quota(&self, session: &Session, length: usize) -> Result<(), Refusal> {
        let Some(share) = &session.share else { return Ok(()) };
        let quota = share.quotas.uncommitted_bytes;
        if session.put_bytes + length > self.tallies.left(share, quota, |it| it.bytes) {
            return Err(at_quota(Reason::SYNCPOINT_LIMIT_REACHED, &session.opener.principal, "MAXUBYTE", quota));
        }
        self.quota_of_messages(session).map_or(Ok(()), Err)
    }

    /// The refusal, if the user's units of work have all the messages that they may.
    pub(super) fn quota_of_messages(&self, session: &Session) -> Option<Refusal> {
        let quota = session.share.as_ref()?.quotas.uncommitted_messages;
        (session.is_full(self.tallies.unit_limit(session, usize::MAX)))
            .then(|| at_quota(Reason::SYNCPOINT_LIMIT_REACHED, &session.opener.principal, "MAXUMSGS", quota))
    }
}
