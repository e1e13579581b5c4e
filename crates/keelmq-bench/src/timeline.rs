//! Rate and latency over time, in bounded memory however long the run.

use std::time::Duration;

use hdrhistogram::Histogram;

/// With this many, each pair of slices becomes one.
const MOST_SLICES: usize = 256;
const FIRST_WIDTH: Duration = Duration::from_millis(100);

#[derive(Clone, Debug)]
pub(crate) struct Timeline {
    pub(crate) width: Duration,
    /// The latencies that ended in each, in microseconds.
    pub(crate) slices: Vec<Histogram<u64>>,
    blank: Histogram<u64>,
}

impl Timeline {
    pub(crate) fn new(blank: Histogram<u64>) -> Self {
        Self { width: FIRST_WIDTH, slices: Vec::new(), blank }
    }

    pub(crate) fn cleared(self) -> Self {
        Self::new(self.blank)
    }

    /// Makes room for the time `at`, and returns the number of its slice.
    fn reach(&mut self, at: Duration) -> usize {
        while at >= self.width * MOST_SLICES as u32 {
            self.slices = self.slices.chunks(2).map(|pair| pair.iter().cloned().sum()).collect();
            self.width *= 2;
        }
        let index = at.div_duration_f64(self.width) as usize;
        if self.slices.len() <= index {
            self.slices.resize(index + 1, self.blank.clone());
        }
        index
    }

    pub(crate) fn record(&mut self, at: Duration, micros: u64) {
        let index = self.reach(at);
        self.slices[index].saturating_record(micros);
    }

    /// Keeps a stall at the end, and leaves out the slice that was cut short.
    pub(crate) fn finish(mut self, at: Duration) -> Self {
        let index = self.reach(at);
        self.slices.truncate(index);
        self
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tally::histogram;

    #[test]
    fn a_week_fits_and_keeps_its_one_stall() {
        let (mut timeline, minutes) = (Timeline::new(histogram(2).unwrap()), 7 * 24 * 60);
        for minute in 0..minutes {
            timeline.record(Duration::from_secs(60 * minute), if minute == 5 { 9_000_000 } else { 200 });
        }
        let timeline = timeline.finish(Duration::from_secs(60 * minutes + 7200));
        assert!((MOST_SLICES / 2..=MOST_SLICES).contains(&timeline.slices.len()));
        assert_eq!(timeline.slices.iter().map(Histogram::len).sum::<u64>(), minutes);
        assert!(timeline.slices[0].max() >= 9_000_000 && timeline.slices[1..].iter().all(|slice| slice.max() <= 200));
        assert!(timeline.slices.last().unwrap().is_empty());
    }
}
