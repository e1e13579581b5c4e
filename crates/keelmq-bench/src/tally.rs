//! What the clients of one workload have counted and timed.

use std::time::{Duration, Instant};

use anyhow::Result;
use hdrhistogram::Histogram;

use crate::ledger::Ledger;
use crate::plan::Plan;
use crate::timeline::Timeline;

/// For times in microseconds, of up to an hour.
pub(crate) fn histogram(digits: u8) -> Result<Histogram<u64>> {
    Ok(Histogram::new_with_max(3_600_000_000, digits)?)
}

pub(crate) struct Tally {
    pub(crate) ledger: Ledger,
    /// Of puts or round trips.
    pub(crate) latency: Histogram<u64>,
    /// The same, since the last line of progress.
    pub(crate) recent: Histogram<u64>,
    /// How late the timers of a fixed rate woke.
    pub(crate) overslept: Histogram<u64>,
    /// The same over time, counted from `measured_from`.
    timeline: Option<Timeline>,
    measured_from: Instant,
    pub(crate) last_answer: Instant,
    pub(crate) longest_gap: Duration,
    pub(crate) received: u64,
    pub(crate) removed: u64,
    pub(crate) last_removal: Instant,
}

impl Tally {
    pub(crate) fn new(plan: &Plan) -> Result<Self> {
        Ok(Self {
            ledger: Ledger::default(),
            latency: histogram(3)?,
            recent: histogram(2)?,
            overslept: histogram(2)?,
            timeline: plan.keeps_timeline.then_some(Timeline::new(histogram(2)?)),
            measured_from: Instant::now(),
            last_answer: Instant::now(),
            longest_gap: Duration::ZERO,
            received: 0,
            removed: 0,
            last_removal: Instant::now(),
        })
    }

    /// Forgets the times of the warm-up.
    pub(crate) fn start_measuring(&mut self) {
        self.latency.reset();
        self.overslept.reset();
        self.timeline = self.timeline.take().map(Timeline::cleared);
        self.measured_from = Instant::now();
    }

    pub(crate) fn finish_timeline(&mut self) -> Option<Timeline> {
        Some(self.timeline.take()?.finish(self.measured_from.elapsed()))
    }

    pub(crate) fn answered(&mut self, started: Instant) {
        let now = Instant::now();
        let micros = (now - started).as_micros() as u64;
        self.latency.saturating_record(micros);
        self.recent.saturating_record(micros);
        if let Some(timeline) = &mut self.timeline {
            timeline.record(now - self.measured_from, micros);
        }
        self.longest_gap = self.longest_gap.max(now - self.last_answer);
        self.last_answer = now;
    }
}
