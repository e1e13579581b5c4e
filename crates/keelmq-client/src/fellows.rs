//! Sessions of one runtime that one member has welcomed in one term. They share a watch on the standbys, and take
//! turns to reconnect: thousands of attempts at once would all run out of patience together.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};

use keelmq_model::Welcome;
use keelmq_proto::Dialer;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, timeout_at};

use crate::search::{GONE_AFTER, LONGEST_ELECTION};

const ATTEMPTS_AT_ONCE: usize = 256;
/// A handshake takes a millisecond or two, and all that begin together must end within an attempt's first patience.
const HANDSHAKES_AT_ONCE: usize = 32;

static ALL: LazyLock<Mutex<HashMap<Seat, Weak<Fellows>>>> = LazyLock::new(Mutex::default);

/// What fellows have in common.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(crate) struct Seat {
    /// A runtime that is blocked must not hold up the sessions of another.
    runtime: runtime::Id,
    queue_manager: String,
    identity: u64,
    term: u64,
    /// Where the queue manager may be, ending with the member in use.
    addresses: Vec<String>,
    /// What one has learned under its CAs and its name is not for those who have others.
    credentials: Dialer,
}

impl Seat {
    pub(crate) fn new(welcome: &Welcome, addresses: Vec<String>, credentials: Dialer) -> Self {
        let (runtime, queue_manager) = (runtime::Handle::current().id(), welcome.queue_manager.clone());
        Self { runtime, queue_manager, identity: welcome.identity, term: welcome.term, addresses, credentials }
    }
}

pub(crate) struct Fellows {
    seat: Seat,
    /// Held by the one that listens to a standby. When its session ends, the next takes over.
    watching: tokio::sync::Mutex<()>,
    /// The way to an active member of a later term.
    successor: watch::Sender<Option<String>>,
    turns: Semaphore,
    heard: Mutex<Heard>,
}

/// When one of them last had each kind of answer.
#[derive(Clone, Copy, Default)]
struct Heard {
    welcome: Option<Instant>,
    standby: Option<Instant>,
}

impl Fellows {
    pub(crate) fn at(seat: Seat) -> Arc<Self> {
        let mut all = ALL.lock();
        all.get(&seat).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fellows = Arc::new(Self {
                seat: seat.clone(),
                watching: tokio::sync::Mutex::default(),
                successor: watch::Sender::new(None),
                turns: Semaphore::new(if seat.credentials.tls().is_some() {
                    HANDSHAKES_AT_ONCE
                } else {
                    ATTEMPTS_AT_ONCE
                }),
                heard: Mutex::default(),
            });
            all.insert(seat, Arc::downgrade(&fellows));
            fellows
        })
    }

    pub(crate) fn successor(&self) -> Option<String> {
        self.successor.borrow().clone()
    }

    /// Waits until a standby or a fellow knows of an active member in a later term.
    pub(crate) async fn await_successor(&self, dialer: Dialer) -> String {
        let Seat { addresses, queue_manager, term, .. } = &self.seat;
        self.await_news(|| dialer.await_successor(addresses.clone(), queue_manager.clone(), *term)).await
    }

    async fn await_news<F: Future<Output = String>>(&self, listen: impl FnOnce() -> F) -> String {
        let mut news = self.successor.subscribe();
        let listen = async {
            let _watching = self.watching.lock().await;
            // Boxed, so that those who only wait need no room for it.
            let address = Box::pin(listen()).await;
            self.successor.send_replace(Some(address.clone()));
            address
        };
        tokio::select! {
            biased;
            Some(address) = async { news.wait_for(Option::is_some).await.ok()?.clone() } => address,
            address = listen => address,
        }
    }

    /// Waits in line for one attempt to reconnect. A session that may move leaves the line once the queue manager
    /// seems gone, since it has other places to try.
    pub(crate) async fn turn(&self, lost_at: Instant, may_move: bool) -> Option<SemaphorePermit<'_>> {
        let mut turn = std::pin::pin!(self.turns.acquire());
        if !may_move {
            return turn.await.ok();
        }
        while Instant::now() < self.gone_at(lost_at) {
            if let Ok(turn) = timeout_at(self.gone_at(lost_at), &mut turn).await {
                return turn.ok();
            }
        }
        None
    }

    fn gone_at(&self, lost_at: Instant) -> Instant {
        let Heard { welcome, standby } = *self.heard.lock();
        let since = welcome.map_or(lost_at, |time| time.max(lost_at));
        since + if standby.is_some_and(|time| time >= since) { LONGEST_ELECTION } else { GONE_AFTER }
    }

    pub(crate) fn found_standby(&self) {
        self.heard.lock().standby = Some(Instant::now());
    }

    /// One of them has been welcomed back by way of `address`.
    pub(crate) fn resumed(&self, address: &str, term: u64) {
        self.heard.lock().welcome = Some(Instant::now());
        if term > self.seat.term {
            self.successor.send_if_modified(|known| known.replace(address.into()).is_none());
        }
    }
}

impl Drop for Fellows {
    fn drop(&mut self) {
        let mut all = ALL.lock();
        // Another session may have taken the seat anew since the last of these let go.
        if all.get(&self.seat).is_some_and(|fellows| fellows.strong_count() == 0) {
            all.remove(&self.seat);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::future::pending;
    use std::time::Duration;

    use futures_util::FutureExt;

    use super::*;

    fn seat(term: u64) -> Seat {
        Seat::new(&Welcome { term, ..Welcome::default() }, vec!["a".into()], Dialer::default())
    }

    #[tokio::test]
    async fn one_listens_for_all_and_the_next_takes_over() {
        let (fellows, listeners) = (Fellows::at(seat(1)), Cell::new(0));
        let silent = || {
            listeners.set(listeners.get() + 1);
            pending()
        };
        let mut first = Box::pin(fellows.await_news(silent));
        let mut second = Box::pin(fellows.await_news(|| async { "b".into() }));
        let mut third = Box::pin(fellows.await_news(silent));
        assert_eq!(
            [(&mut first).now_or_never(), (&mut second).now_or_never(), (&mut third).now_or_never()],
            [None, None, None]
        );
        drop(first);
        assert_eq!([second.await, third.await], ["b", "b"]);
        assert_eq!(listeners.get(), 1);
    }

    #[tokio::test]
    async fn only_a_later_term_is_news_and_only_for_the_same_seat() {
        let fellows = Fellows::at(seat(1));
        fellows.resumed("a", 1);
        assert_eq!(fellows.successor(), None);
        fellows.resumed("b", 2);
        assert_eq!([1, 2].map(|term| Fellows::at(seat(term)).successor()), [Some("b".into()), None]);
        let other = Seat { credentials: Dialer::default().signed_in("app", "secret"), ..seat(1) };
        assert_eq!(Fellows::at(other).successor(), None);
        drop(fellows);
        assert!(!ALL.lock().contains_key(&seat(1)));
    }

    async fn take_every_turn(fellows: &Fellows) -> SemaphorePermit<'_> {
        fellows.turns.acquire_many(ATTEMPTS_AT_ONCE as u32).await.unwrap()
    }

    #[tokio::test(start_paused = true)]
    async fn a_session_that_cannot_move_waits_for_its_turn() {
        let fellows = Fellows::at(seat(1));
        let taken = take_every_turn(&fellows).await;
        let mut turn = Box::pin(fellows.turn(Instant::now(), false));
        assert!(tokio::time::timeout(LONGEST_ELECTION * 2, &mut turn).await.is_err());
        drop(taken);
        assert!(turn.await.is_some());
    }

    #[tokio::test(start_paused = true)]
    async fn one_that_can_leaves_the_line_when_the_queue_manager_seems_gone() {
        let (fellows, second) = (Fellows::at(seat(1)), Duration::from_secs(1));
        let _taken = take_every_turn(&fellows).await;
        let wait = async |meanwhile: fn(&Fellows)| {
            let lost_at = Instant::now();
            let (turn, ()) =
                tokio::join!(fellows.turn(lost_at, true), tokio::time::sleep(second).map(|()| meanwhile(&fellows)));
            assert!(turn.is_none());
            lost_at.elapsed()
        };
        assert_eq!(wait(|_| {}).await, GONE_AFTER);
        assert_eq!(wait(|fellows| fellows.resumed("a", 1)).await, second + GONE_AFTER);
        assert_eq!(wait(Fellows::found_standby).await, LONGEST_ELECTION);
    }
}
