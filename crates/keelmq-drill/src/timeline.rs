//! Throughput, latency and the active member over time, in bounded memory.

use serde::Serialize;

pub(crate) const SLICE_LIMIT: usize = 400;
pub(crate) const TENURE_LIMIT: usize = 1000;

#[derive(Clone, Copy, Default, Serialize)]
pub(crate) struct Slice {
    /// Those that reached the consumer.
    pub(crate) messages: u64,
    pub(crate) commits: u64,
    pub(crate) total_latency_ms: f64,
    pub(crate) worst_latency_ms: f64,
}

/// A member was active from this time until the next tenure.
#[derive(Clone, Serialize)]
pub(crate) struct Tenure {
    pub(crate) from_ms: f64,
    pub(crate) member: String,
}

#[derive(Clone, Serialize)]
pub(crate) struct Timeline {
    /// Doubles whenever the slices reach their limit.
    pub(crate) slice_ms: f64,
    pub(crate) slices: Vec<Slice>,
    pub(crate) active: Vec<Tenure>,
}

impl Slice {
    fn merge(self, other: &Self) -> Self {
        Self {
            messages: self.messages + other.messages,
            commits: self.commits + other.commits,
            total_latency_ms: self.total_latency_ms + other.total_latency_ms,
            worst_latency_ms: self.worst_latency_ms.max(other.worst_latency_ms),
        }
    }
}

impl Timeline {
    pub(crate) fn new(active: &str) -> Self {
        Self { slice_ms: 100.0, slices: Vec::new(), active: vec![Tenure { from_ms: 0.0, member: active.into() }] }
    }

    pub(crate) fn commit(&mut self, now: f64, latency: f64, messages: u64) {
        let slice = self.extend_to(now);
        *slice = slice.merge(&Slice { messages, commits: 1, total_latency_ms: latency, worst_latency_ms: latency });
    }

    pub(crate) fn extend_to(&mut self, now: f64) -> &mut Slice {
        while now >= self.slice_ms * SLICE_LIMIT as f64 {
            self.slices = self.slices.chunks(2).map(|pair| pair.iter().fold(Slice::default(), Slice::merge)).collect();
            self.slice_ms *= 2.0;
        }
        let index = (now / self.slice_ms) as usize;
        self.slices.resize(self.slices.len().max(index + 1), Slice::default());
        &mut self.slices[index]
    }

    pub(crate) fn active(&self) -> &str {
        self.active.last().map_or("", |tenure| &tenure.member)
    }

    /// At the limit, drops the shortest tenure, which is too thin to draw.
    pub(crate) fn take_over(&mut self, from_ms: f64, member: &str) {
        self.active.push(Tenure { from_ms, member: member.into() });
        if self.active.len() > TENURE_LIMIT {
            let length = |index: &usize| self.active[index + 1].from_ms - self.active[*index].from_ms;
            let shortest = (1..TENURE_LIMIT).min_by(|one, other| length(one).total_cmp(&length(other)));
            self.active.remove(shortest.unwrap_or(1));
        }
    }
}
