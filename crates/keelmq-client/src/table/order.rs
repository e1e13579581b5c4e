//! The order in which a session tries a table's entries.

use std::collections::VecDeque;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::{Arc, LazyLock};

use parking_lot::Mutex;

use super::Entry;

const REMEMBERED_FAILURES: usize = 256;

/// Hashes of the entries with affinity that this process could not use, the latest last.
static FAILED: Mutex<VecDeque<u64>> = Mutex::new(VecDeque::new());

/// Gives every process on a host the same preferred order, and other hosts another.
static HOST: LazyLock<u64> = LazyLock::new(|| {
    let name = std::fs::read_to_string("/proc/sys/kernel/hostname").ok();
    hash(name.or_else(|| std::env::var("HOSTNAME").ok()))
});

/// Entries without a weight come first, as the file has them. The others are drawn by weight: with `seed` if they
/// have no affinity, and otherwise the same way every time, except that those that have failed come last.
pub(crate) fn order(entries: Vec<Arc<Entry>>, seed: u64) -> Vec<Arc<Entry>> {
    let failed = FAILED.lock().clone();
    let mut entries: Vec<_> = entries.into_iter().enumerate().collect();
    entries.sort_by_cached_key(|(index, entry)| {
        if entry.weight == 0 {
            return (false, None, 0);
        }
        let identity = hash(entry);
        let draw = hash((if entry.draws_anew { seed } else { *HOST }, index));
        let uniform = ((draw >> 11) + 1) as f64 / (1u64 << 53) as f64;
        // Of exponential times, each is the shortest in proportion to its rate. Positive floats sort as their bits.
        let time = uniform.ln().abs() / f64::from(entry.weight);
        (true, failed.iter().position(|known| *known == identity), time.to_bits())
    });
    entries.into_iter().map(|(_, entry)| entry).collect()
}

pub(crate) fn note_failure(entry: &Entry) {
    if entry.weight == 0 || entry.draws_anew {
        return;
    }
    let (identity, mut failed) = (hash(entry), FAILED.lock());
    failed.retain(|known| *known != identity);
    if failed.len() == REMEMBERED_FAILURES {
        failed.pop_front();
    }
    failed.push_back(identity);
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
