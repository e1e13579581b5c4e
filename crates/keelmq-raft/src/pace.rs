//! A commit needs only a majority, so the other standbys get their entries in batches.
//!
//! That saves each of them most of its fsyncs, and the active member most of its sends to them. Whoever answers
//! before an entry is committed was needed, and is sent the next at once. So a majority is always served at once, and
//! when one of it stalls, a spare standby takes its place within one pause.

use std::time::Duration;

use tokio::sync::watch;
use tokio::time::timeout;

/// tokio's timer adds up to a millisecond.
const PAUSE: Duration = Duration::from_millis(1);
/// A request of this size is a batch already, and the member may be catching up.
const BATCH_BYTES: usize = 256 << 10;

/// For one stream of entries. Clones share it.
#[derive(Clone, Default)]
pub(crate) struct Pace {
    is_spare: watch::Sender<bool>,
}

impl Pace {
    pub(crate) fn answered(&self, was_committed: bool) {
        self.is_spare.send_if_modified(|is_spare| std::mem::replace(is_spare, was_committed) && !was_committed);
    }

    /// Waits until the next request is due.
    pub(crate) async fn sent(&self, bytes: usize) {
        if bytes < BATCH_BYTES && *self.is_spare.borrow() {
            let mut is_spare = self.is_spare.subscribe();
            let _ = timeout(PAUSE, is_spare.wait_for(|is_spare| !is_spare)).await;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::pin::pin;

    use futures_util::FutureExt;

    use super::*;

    #[tokio::test]
    async fn only_a_spare_standby_waits_and_only_until_it_is_needed() {
        let pace = Pace::default();
        assert!(pace.sent(1).now_or_never().is_some());
        pace.answered(true);
        assert!(pace.sent(BATCH_BYTES).now_or_never().is_some());
        pace.sent(1).await;
        // Time passes only for a runtime that has nothing to do.
        let mut pause = pin!(pace.sent(1));
        assert!((&mut pause).now_or_never().is_none());
        pace.answered(false);
        assert!(pause.now_or_never().is_some());
    }
}
