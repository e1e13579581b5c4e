//! When a lane's messages arrived, by cohorts of neighbours, so that a deep queue costs little memory and no reads.

use std::collections::VecDeque;

use keelmq_model::records::CohortRow;

const MOST_COHORTS: usize = 64;

/// Oldest first. A cohort has one millisecond's messages until there are too many, and then the closest are merged.
/// None then covers more than a sixteenth of the time over which the lane's messages had arrived.
#[derive(Default)]
pub(super) struct Ages(VecDeque<CohortRow>);

impl Ages {
    pub(super) fn added(&mut self, sequence: u64, now_ms: u64) {
        match self.0.back_mut() {
            Some(last) if last.last_ms == now_ms => last.messages += 1,
            _ => {
                if self.0.len() >= MOST_COHORTS {
                    self.merge();
                }
                self.0.push_back(CohortRow { from_sequence: sequence, messages: 1, first_ms: now_ms, last_ms: now_ms });
            }
        }
    }

    pub(super) fn removed(&mut self, sequence: u64) {
        let Some(index) = self.index_of(sequence) else { return };
        self.0[index].messages -= 1;
        if self.0[index].messages == 0 {
            self.0.remove(index);
        }
    }

    /// No message arrived before this.
    pub(super) fn oldest_ms(&self) -> Option<u64> {
        self.0.front().map(|first| first.first_ms)
    }

    /// The middle of the message's cohort.
    pub(super) fn arrival_ms(&self, sequence: u64) -> Option<u64> {
        self.index_of(sequence).map(|index| self.0[index].first_ms.midpoint(self.0[index].last_ms))
    }

    pub(super) fn rows(&self) -> Vec<CohortRow> {
        self.0.iter().copied().collect()
    }

    fn index_of(&self, sequence: u64) -> Option<usize> {
        // Most messages leave from the head.
        if self.0.get(1).is_some_and(|second| sequence < second.from_sequence) {
            return Some(0);
        }
        self.0.partition_point(|cohort| cohort.from_sequence <= sequence).checked_sub(1)
    }

    /// Makes room for at least a quarter of the cohorts, so its cost is shared by that many arrivals.
    fn merge(&mut self) {
        let width = |earlier: &CohortRow, later: &CohortRow| later.last_ms - earlier.first_ms;
        let mut widths: [u64; MOST_COHORTS - 1] = std::array::from_fn(|at| width(&self.0[at], &self.0[at + 1]));
        let median = *widths.select_nth_unstable(MOST_COHORTS / 2 - 1).1;
        let mut cohorts = Vec::from(std::mem::take(&mut self.0));
        cohorts.dedup_by(|later, earlier| {
            let is_close = width(earlier, later) <= median;
            if is_close {
                (earlier.messages, earlier.last_ms) = (earlier.messages + later.messages, later.last_ms);
            }
            is_close
        });
        self.0 = cohorts.into();
    }
}

impl From<Vec<CohortRow>> for Ages {
    fn from(rows: Vec<CohortRow>) -> Self {
        Self(rows.into())
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn the_oldest_age_errs_high_and_by_little_in_whatever_order_messages_leave() {
        for seed in 0..20 {
            let (mut random, mut ages, mut live) = (fastrand::Rng::with_seed(seed), Ages::default(), BTreeMap::new());
            let (mut now_ms, mut longest_ms) = (0, 0);
            for sequence in 0..5000 {
                now_ms += if random.u8(..) == 0 { random.u64(..100_000) } else { random.u64(..20) };
                ages.added(sequence, now_ms);
                live.insert(sequence, now_ms);
                longest_ms = longest_ms.max(now_ms - ages.oldest_ms().unwrap());
                for _ in 0..random.u64(..=sequence / 1250) {
                    let from = if random.bool() { 0 } else { random.u64(..=sequence) };
                    let Some((&leaving, _)) = live.range(from..).next() else { continue };
                    live.remove(&leaving);
                    ages.removed(leaving);
                }
                assert!(ages.0.len() <= MOST_COHORTS, "seed {seed}");
                assert_eq!(ages.oldest_ms().is_none(), live.is_empty(), "seed {seed}");
                if let (Some(told_ms), Some(true_ms)) = (ages.oldest_ms(), live.values().next()) {
                    assert!((told_ms..=told_ms + longest_ms / 16).contains(true_ms), "seed {seed}");
                }
            }
        }
    }
}
