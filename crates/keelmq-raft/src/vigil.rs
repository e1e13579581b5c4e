//! Keeps the thread awake for a moment after each append, because the disk's answer and the network's are about to
//! come. Waking a core that has gone idle takes up to 20 µs, and one commit would pay that about eight times.

use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use tokio::sync::Notify;

/// A turn of the runtime that takes longer has done some work, which may have made more.
const EMPTY_TURN: Duration = Duration::from_micros(4);
/// A yield that takes longer shows that the core is wanted. Sleeping is then quicker: a thread that wakes goes first.
const CONTENDED: Duration = Duration::from_micros(300);
const CONTENDED_PAUSE: Duration = Duration::from_millis(5);

#[derive(Default)]
pub(crate) struct Vigil {
    appended_at: Mutex<Option<Instant>>,
    appended: Notify,
    last_write_us: AtomicU64,
}

impl Vigil {
    /// Returns the time, for [`Self::written`].
    pub(crate) fn appended(&self) -> Instant {
        let now = Instant::now();
        *self.appended_at.lock() = Some(now);
        self.appended.notify_one();
        now
    }

    pub(crate) fn written(&self, appended_at: Instant) {
        self.last_write_us.store(appended_at.elapsed().as_micros() as u64, Relaxed);
    }

    /// Not on a disk that is too slow to answer in time.
    fn is_due(&self, length: Duration) -> bool {
        let is_recent = self.appended_at.lock().is_some_and(|at| at.elapsed() < length);
        is_recent && Duration::from_micros(self.last_write_us.load(Relaxed)) < length
    }

    pub(crate) async fn keep(&self, length: Duration) {
        loop {
            self.appended.notified().await;
            while self.is_due(length) {
                let turn = Instant::now();
                // The runtime looks at its sockets, and does not sleep.
                tokio::task::yield_now().await;
                let turned = Instant::now();
                if turned - turn < EMPTY_TURN {
                    std::thread::yield_now();
                    if turned.elapsed() > CONTENDED {
                        tokio::time::sleep(CONTENDED_PAUSE).await;
                    }
                }
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_is_kept_only_just_after_an_append_and_on_a_quick_disk() {
        let (vigil, length) = (Vigil::default(), Duration::from_secs(60));
        assert!(!vigil.is_due(length));
        vigil.written(vigil.appended());
        assert!(vigil.is_due(length) && !vigil.is_due(Duration::ZERO));
        vigil.last_write_us.store(length.as_micros() as u64, Relaxed);
        assert!(!vigil.is_due(length));
    }
}
