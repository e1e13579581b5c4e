//! How long the disk takes to make a write durable.

use std::time::Duration;

/// A histogram of writes, each with its sync.
#[derive(Clone, Copy, Debug, Default)]
pub struct Syncs {
    /// By the first of [`Self::BOUNDS`] that each was within. The last is for those within none.
    pub counts: [u64; Syncs::BOUNDS.len() + 1],
    pub total: Duration,
}

impl Syncs {
    /// In microseconds.
    pub const BOUNDS: [u32; 14] =
        [100, 250, 500, 1000, 2500, 5000, 10_000, 25_000, 50_000, 100_000, 250_000, 500_000, 1_000_000, 5_000_000];

    pub(crate) fn add(&mut self, time: Duration) {
        self.counts[Self::BOUNDS.partition_point(|bound| u128::from(*bound) < time.as_micros())] += 1;
        self.total += time;
    }
}
