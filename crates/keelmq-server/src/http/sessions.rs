//! Sessions for HTTP callers. Each serves one request at a time, and then waits a while for its caller's next, since
//! opening and closing a session are both logged.

use std::collections::VecDeque;
use std::ops::Deref;
use std::sync::{Arc, Weak};
use std::time::Duration;

use keelmq_client::{Options, Session};
use keelmq_model::{Hello, Reason, Refusal};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::Guest;
use crate::member::Member;

const MOST_SESSIONS: usize = 256;
/// In use at once by one user or certificate, so that none can take them all.
const MOST_PER_CALLER: usize = 64;
/// They count against the limits on connections, so they do not stay long.
const KEPT_FOR: Duration = Duration::from_secs(30);
/// How long a request waits for there to be an active member...
const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// ...and for the next, if that is lost.
const RECONNECT_DEADLINE: Duration = Duration::from_secs(30);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Purpose {
    /// Such a session opens while the queue manager is quiescing too.
    Commands,
    Messages,
}

pub(crate) struct Sessions {
    member: Arc<Member>,
    /// The name that the sessions go by.
    application: &'static str,
    pool: Arc<Mutex<Pool>>,
}

#[derive(Default)]
struct Pool {
    /// Oldest first.
    idle: VecDeque<Idle>,
    /// Whose requests are in progress.
    busy: Vec<Name>,
    is_swept: bool,
}

/// A user, and the subject of a certificate.
type Name = (String, String);

struct Idle {
    owner: (Hello, Purpose),
    session: Session,
    until: Instant,
}

/// Dropping it closes the session, and so backs out whatever an interrupted request has left open.
pub(crate) struct Lease {
    session: Session,
    owner: (Hello, Purpose),
    turn: Turn,
}

/// A place among the busy.
struct Turn {
    pool: Arc<Mutex<Pool>>,
    name: Name,
}

impl Sessions {
    pub(crate) fn new(member: Arc<Member>, application: &'static str) -> Self {
        Self { member, application, pool: Arc::default() }
    }

    /// An idle session serves only just such a caller: the same proof, user, password, address and channel.
    pub(crate) async fn lease(&self, guest: &Guest, purpose: Purpose) -> Result<Lease, Refusal> {
        let (turn, owner) = (Turn::take(&self.pool, &guest.hello)?, (guest.hello.clone(), purpose));
        let kept = self.pool.lock().take_or_make_room(&owner);
        let session = match kept {
            Some(session) => session,
            None => self.options(guest, purpose).connect().await?,
        };
        Ok(Lease { session, owner, turn })
    }

    fn options(&self, guest: &Guest, purpose: Purpose) -> Options {
        let options = Options::inside(format!("member {}", self.member.settings.name), guest.dialer(&self.member))
            .channel(&guest.hello.channel)
            .application(self.application)
            .connect_timeout(CONNECT_TIMEOUT)
            .reconnect_deadline(Some(RECONNECT_DEADLINE))
            .on_callers_runtime();
        if purpose == Purpose::Commands { options.administrative() } else { options }
    }
}

impl Pool {
    fn take_or_make_room(&mut self, owner: &(Hello, Purpose)) -> Option<Session> {
        let position = self.idle.iter().rposition(|idle| idle.owner == *owner && !idle.session.has_ended());
        if position.is_none() && self.idle.len() + self.busy.len() > MOST_SESSIONS {
            self.idle.pop_front();
        }
        self.idle.remove(position?).map(|idle| idle.session)
    }
}

impl Turn {
    fn take(shared: &Arc<Mutex<Pool>>, caller: &Hello) -> Result<Self, Refusal> {
        let name = (caller.user.clone(), caller.proof.as_ref().map(|proof| proof.subject.clone()).unwrap_or_default());
        let mut pool = shared.lock();
        if pool.busy.len() >= MOST_SESSIONS || pool.busy.iter().filter(|busy| **busy == name).count() >= MOST_PER_CALLER
        {
            return Err(Reason::MAX_CONNS_LIMIT_REACHED.because(format!(
                "a member serves {MOST_SESSIONS} such requests at once, and {MOST_PER_CALLER} of one user; try again"
            )));
        }
        pool.busy.push(name.clone());
        Ok(Self { pool: shared.clone(), name })
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        let busy = &mut self.pool.lock().busy;
        if let Some(position) = busy.iter().position(|name| *name == self.name) {
            busy.swap_remove(position);
        }
    }
}

impl Lease {
    /// Keeps the session for its caller's next request. It must have no open handle or unit of work.
    pub(crate) fn give_back(self) {
        let Self { session, owner, turn } = self;
        let shared = turn.pool.clone();
        drop(turn);
        let mut pool = shared.lock();
        pool.idle.push_back(Idle { owner, session, until: Instant::now() + KEPT_FOR });
        if !std::mem::replace(&mut pool.is_swept, true) {
            tokio::spawn(sweep(Arc::downgrade(&shared)));
        }
    }
}

impl Deref for Lease {
    type Target = Session;

    fn deref(&self) -> &Session {
        &self.session
    }
}

/// Closes sessions as their time comes, and ends with the last.
async fn sweep(pool: Weak<Mutex<Pool>>) {
    let close_due = |pool: Arc<Mutex<Pool>>| {
        let (mut pool, now) = (pool.lock(), Instant::now());
        pool.idle.retain(|idle| idle.until > now);
        pool.is_swept = !pool.idle.is_empty();
        pool.idle.front().map(|idle| idle.until)
    };
    while let Some(next) = pool.upgrade().and_then(close_due) {
        sleep_until(next).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_caller_cannot_take_every_turn_and_all_together_are_limited() {
        let pool = Arc::default();
        let take = |user: usize| Turn::take(&pool, &Hello { user: user.to_string(), ..Hello::default() }).ok();
        let mut turns: Vec<_> = std::iter::from_fn(|| take(0)).take(MOST_SESSIONS).collect();
        assert_eq!(turns.len(), MOST_PER_CALLER);
        turns.extend((1..=MOST_SESSIONS).map_while(take));
        assert_eq!(turns.len(), MOST_SESSIONS);
        turns.swap_remove(0);
        assert!(take(0).is_some());
    }
}
