//! Finds ways to a partner's active member, best first.
//!
//! It only asks members who is active, which has no effect on them, and so can ask several at once.

use std::collections::VecDeque;
use std::time::Duration;

use keelmq_model::{WatchRequest, WatchResponse};
use keelmq_proto::{Connection, Dialer, root_cause};
use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until, timeout_at};

/// How long a silent address holds up the next.
const STAGGER: Duration = Duration::from_millis(100);
/// How long silence holds up a way that the administrator did not choose.
const DETOUR_AFTER: Duration = Duration::from_millis(300);
/// How long a slow link, or an election, is waited for.
const PATIENCE: Duration = Duration::from_secs(5);
/// Partners name addresses too.
const MOST_ADDRESSES: usize = 64;

/// A member that is active, or a standby that may relay.
pub(super) struct Way {
    pub(super) address: String,
    pub(super) connection: Connection,
    pub(super) active: WatchResponse,
}

pub(super) struct Search {
    dialer: Dialer,
    chosen: VecDeque<String>,
    detours: VecDeque<String>,
    asked: Vec<String>,
    questions: JoinSet<Result<Way, String>>,
    last_asked: Instant,
    standbys: VecDeque<Way>,
    /// Why each address led nowhere.
    pub(super) failures: Vec<String>,
}

impl Search {
    pub(super) fn new(dialer: Dialer, chosen: Vec<String>, detours: Vec<String>) -> Self {
        Self {
            dialer,
            chosen: chosen.into(),
            detours: detours.into(),
            asked: Vec::new(),
            questions: JoinSet::new(),
            last_asked: Instant::now(),
            standbys: VecDeque::new(),
            failures: Vec::new(),
        }
    }

    pub(super) async fn next(&mut self) -> Option<Way> {
        let mut silence = true;
        loop {
            let is_due = self.questions.is_empty() || self.last_asked.elapsed() >= self.pause();
            if is_due || !silence && !self.chosen.is_empty() {
                if let Some(address) = self.next_address() {
                    self.last_asked = Instant::now();
                    self.questions.spawn(ask(self.dialer.clone(), address));
                } else if is_due && let Some(standby) = self.standbys.pop_front() {
                    return Some(standby);
                }
            }
            let has_more = !(self.chosen.is_empty() && self.detours.is_empty() && self.standbys.is_empty());
            let due = self.last_asked + self.pause();
            let answer = tokio::select! {
                biased;
                answer = self.questions.join_next() => Some(answer?.unwrap_or_else(|error| Err(error.to_string()))),
                () = sleep_until(due), if has_more => None,
            };
            silence = answer.is_none();
            match answer {
                Some(Ok(way)) if way.active.address.is_empty() => return Some(way),
                Some(Ok(standby)) => {
                    self.detours.push_front(standby.active.address.clone());
                    self.standbys.push_back(standby);
                }
                Some(Err(failure)) => self.failures.push(failure),
                None => {}
            }
        }
    }

    /// A way has been tried, so nothing is to be gained by having a standby relay to the same member.
    pub(super) fn rule_out(&mut self, active: &WatchResponse) {
        self.standbys.retain(|standby| standby.active.queue_manager != active.queue_manager);
    }

    fn pause(&self) -> Duration {
        if self.chosen.is_empty() { DETOUR_AFTER } else { STAGGER }
    }

    fn next_address(&mut self) -> Option<String> {
        let mut addresses = std::iter::from_fn(|| self.chosen.pop_front().or_else(|| self.detours.pop_front()));
        let address = addresses.find(|address| self.asked.len() < MOST_ADDRESSES && !self.asked.contains(address))?;
        self.asked.push(address.clone());
        Some(address)
    }
}

async fn ask(dialer: Dialer, address: String) -> Result<Way, String> {
    let deadline = Instant::now() + PATIENCE;
    let failed = |cause: &str| format!("{address}: {cause}");
    let reach = async {
        let connection = dialer.open(&address).await.map_err(|error| failed(&root_cause(&error)))?;
        let news = connection.queue_manager().watch(WatchRequest {}).await;
        news.map(|news| (connection, news.into_inner())).map_err(|status| failed(&root_cause(&status)))
    };
    let (connection, mut news) = timeout_at(deadline, reach).await.map_err(|_| failed("no answer in time"))??;
    match timeout_at(deadline, news.message()).await {
        Ok(Ok(Some(active))) => Ok(Way { address, connection, active }),
        Ok(Err(status)) => Err(failed(&root_cause(&status))),
        Ok(Ok(None)) | Err(_) => Err(failed("it is up, but its queue manager has no active member")),
    }
}
