//! Sessions of one runtime that one member has welcomed in one term. They share a watch on the standbys, and take
//! turns to reconnect: thousands of attempts at once would all run out of patience together.

use std::collections::HashMap;
use std::sync::{Arc, LazyLock, Weak};
use std::time::Duration;

use keelmq_model::Welcome;
use parking_lot::Mutex;
use tokio::runtime;
use tokio::sync::{Semaphore, SemaphorePermit, watch};
use tokio::time::{Instant, timeout_at};

const ATTEMPTS_AT_ONCE: usize = 256;
/// Once none of them has got through for this long, nobody waits for a turn.
const STALLED_AFTER: Duration = Duration::from_secs(1);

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
}

impl Seat {
    pub(crate) fn new(welcome: &Welcome, addresses: Vec<String>) -> Self {
        let (runtime, queue_manager) = (runtime::Handle::current().id(), welcome.queue_manager.clone());
        Self { runtime, queue_manager, identity: welcome.identity, term: welcome.term, addresses }
    }
}

pub(crate) struct Fellows {
    seat: Seat,
    /// Held by the one that listens to a standby. When its session ends, the next takes over.
    watching: tokio::sync::Mutex<()>,
    /// The way to an active member of a later term.
    successor: watch::Sender<Option<String>>,
    turns: Semaphore,
    last_resumed: Mutex<Option<Instant>>,
}

impl Fellows {
    pub(crate) fn at(seat: Seat) -> Arc<Self> {
        let mut all = ALL.lock();
        all.get(&seat).and_then(Weak::upgrade).unwrap_or_else(|| {
            let fellows = Arc::new(Self {
                seat: seat.clone(),
                watching: tokio::sync::Mutex::default(),
                successor: watch::Sender::new(None),
                turns: Semaphore::new(ATTEMPTS_AT_ONCE),
                last_resumed: Mutex::new(None),
            });
            all.insert(seat, Arc::downgrade(&fellows));
            fellows
        })
    }

    pub(crate) fn successor(&self) -> Option<String> {
        self.successor.borrow().clone()
    }

    /// Waits until a standby or a fellow knows of an active member in a later term.
    pub(crate) async fn await_successor(&self) -> String {
        let Seat { addresses, queue_manager, term, .. } = &self.seat;
        self.await_news(|| keelmq_proto::await_successor(addresses.clone(), queue_manager.clone(), *term)).await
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

    /// Waits in line for one attempt to reconnect, but only while the line moves: if the queue manager is gone,
    /// each session must find that out in its own time.
    pub(crate) async fn turn(&self, lost_at: Instant) -> Option<SemaphorePermit<'_>> {
        let deadline = || self.last_resumed.lock().map_or(lost_at, |time| time.max(lost_at)) + STALLED_AFTER;
        let mut turn = std::pin::pin!(self.turns.acquire());
        while Instant::now() < deadline() {
            if let Ok(turn) = timeout_at(deadline(), &mut turn).await {
                return turn.ok();
            }
        }
        None
    }

    /// One of them has been welcomed back by way of `address`.
    pub(crate) fn resumed(&self, address: &str, term: u64) {
        *self.last_resumed.lock() = Some(Instant::now());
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

    use futures_util::FutureExt;

    use super::*;

    fn seat(term: u64) -> Seat {
        Seat::new(&Welcome { term, ..Welcome::default() }, vec!["a".into()])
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
        drop(fellows);
        assert!(!ALL.lock().contains_key(&seat(1)));
    }

    #[tokio::test(start_paused = true)]
    async fn a_turn_is_waited_for_only_while_others_get_through() {
        let (fellows, lost_at) = (Fellows::at(seat(1)), Instant::now());
        let mut turns = Vec::new();
        for _ in 0..ATTEMPTS_AT_ONCE {
            turns.push(fellows.turn(lost_at).await.unwrap());
        }
        let one_gets_through = async {
            tokio::time::sleep(STALLED_AFTER / 2).await;
            fellows.resumed("a", 1);
        };
        assert!(tokio::join!(fellows.turn(lost_at), one_gets_through).0.is_none());
        assert_eq!(lost_at.elapsed(), STALLED_AFTER * 3 / 2);
        let (turn, _) = tokio::join!(fellows.turn(Instant::now()), async { drop(turns.pop()) });
        assert!(turn.is_some());
    }
}
