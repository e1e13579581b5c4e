//! The idempotency keys that have been used, until each is forgotten.

use std::collections::{BTreeMap, BTreeSet};

#[derive(Default)]
pub(crate) struct Keys {
    until_ms: BTreeMap<u128, u64>,
    by_time: BTreeSet<(u64, u128)>,
}

impl Keys {
    pub(crate) fn len(&self) -> usize {
        self.until_ms.len()
    }

    pub(crate) fn until_ms(&self, digest: u128) -> Option<u64> {
        self.until_ms.get(&digest).copied()
    }

    pub(super) fn remember(&mut self, digest: u128, until_ms: u64) {
        if let Some(earlier) = self.until_ms.insert(digest, until_ms) {
            self.by_time.remove(&(earlier, digest));
        }
        self.by_time.insert((until_ms, digest));
    }

    /// Forgets one key whose time is up, and returns it.
    pub(super) fn forget_one(&mut self, now_ms: u64) -> Option<u128> {
        self.by_time.first().filter(|(until_ms, _)| *until_ms <= now_ms)?;
        let (_, digest) = self.by_time.pop_first()?;
        self.until_ms.remove(&digest);
        Some(digest)
    }
}
