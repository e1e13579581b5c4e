//! Sessions between puts. With one of these, a put takes a single round of replication.

use std::collections::VecDeque;
use std::time::{Duration, Instant};

use keelmq_model::Hello;
use parking_lot::Mutex;

use super::session::LocalSession;

const MOST_SESSIONS: usize = 256;
/// They count against the limits on connections, so they do not stay long.
const KEPT_FOR: Duration = Duration::from_secs(1);

/// Each with its caller and the time of its last use, oldest first.
#[derive(Default)]
pub(super) struct Idle(Mutex<VecDeque<(Hello, Instant, LocalSession)>>);

impl Idle {
    /// Only one that was opened for just such a caller: the same proof, user, address and channel.
    pub(super) fn take(&self, caller: &Hello) -> Option<LocalSession> {
        let mut sessions = self.0.lock();
        let position = sessions.iter().rposition(|(owner, _, session)| owner == caller && session.is_connected())?;
        sessions.remove(position).map(|(_, _, session)| session)
    }

    pub(super) fn keep(&self, caller: Hello, session: LocalSession) {
        let mut sessions = self.0.lock();
        if sessions.len() == MOST_SESSIONS {
            sessions.pop_front();
        }
        sessions.push_back((caller, Instant::now(), session));
    }

    pub(super) async fn tend(&self) -> std::convert::Infallible {
        loop {
            tokio::time::sleep(KEPT_FOR).await;
            self.0.lock().retain(|(_, used, _)| used.elapsed() < KEPT_FOR);
        }
    }
}
