//! A workload's result, as text and as JSON.

use std::fmt;
use std::time::Duration;

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::arguments::{Plan, name};
use crate::broker::NODES;
use crate::ledger::Account;
use crate::roundtrip::Probes;
use crate::timeline::Timeline;
use crate::{Fault, Workload};

#[derive(Debug, Serialize)]
pub(crate) struct Report {
    pub(crate) workload: Workload,
    pub(crate) size: usize,
    pub(crate) producers: usize,
    pub(crate) consumers: usize,
    pub(crate) queues: usize,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) unit: Option<usize>,
    /// Messages consumed; round trips for `rr`; puts for `failover`, and for `sync` with one connection.
    pub(crate) per_second: f64,
    /// The latency of a put, or for `rr` of a round trip.
    pub(crate) p50_us: u64,
    pub(crate) p99_us: u64,
    pub(crate) p999_us: u64,
    pub(crate) max_us: u64,
    #[serde(flatten)]
    pub(crate) offered: Option<Offered>,
    #[serde(flatten)]
    pub(crate) backlog: Option<Backlog>,
    #[serde(flatten)]
    pub(crate) failover: Option<Failover>,
    #[serde(flatten)]
    pub(crate) comparison: Option<Comparison>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) scaling: Vec<Scaling>,
    #[serde(flatten)]
    pub(crate) probes: Option<Probes>,
    #[serde(flatten)]
    pub(crate) account: Account,
    #[serde(skip)]
    pub(crate) latency: Histogram<u64>,
    #[serde(skip)]
    pub(crate) timeline: Option<Timeline>,
}

/// How a fixed rate went.
#[derive(Debug, Serialize)]
pub(crate) struct Offered {
    pub(crate) offered_per_second: u32,
    pub(crate) rate_kept: bool,
    /// How late the load's own timers woke, which the latencies leave out.
    pub(crate) timer_p99_us: u64,
    pub(crate) timer_max_us: u64,
}

impl Offered {
    pub(crate) fn new(rate: u32, done: u64, time: Duration, overslept: &Histogram<u64>) -> Self {
        // A few messages are in flight at either end of the measurement.
        let rate_kept = (done + 2) as f64 >= 0.98 * f64::from(rate) * time.as_secs_f64();
        let (timer_p99_us, timer_max_us) = (overslept.value_at_quantile(0.99), overslept.max());
        Self { offered_per_second: rate, rate_kept, timer_p99_us, timer_max_us }
    }
}

#[derive(Debug, Serialize)]
pub(crate) struct Backlog {
    pub(crate) fill_per_second: f64,
    pub(crate) drain_per_second: f64,
    #[serde(flatten)]
    pub(crate) restart: Option<Restart>,
}

#[derive(Debug, Serialize)]
pub(crate) struct Restart {
    pub(crate) first_delivery_ms: f64,
    pub(crate) peak_memory_mib: [u64; NODES],
}

#[derive(Debug, Serialize)]
pub(crate) struct Failover {
    pub(crate) fault: Fault,
    pub(crate) backlog: u64,
    pub(crate) median_gap_ms: f64,
    pub(crate) worst_gap_ms: f64,
    pub(crate) gaps_ms: Vec<f64>,
}

/// A channel beside `stream` on its sending queue manager alone.
#[derive(Debug, Serialize)]
pub(crate) struct Comparison {
    pub(crate) delay_ms: f64,
    pub(crate) local_per_second: f64,
    pub(crate) ratio: f64,
}

/// The median time of one call, with few messages or subscriptions and with many.
#[derive(Debug, Serialize)]
pub(crate) struct Scaling {
    pub(crate) call: &'static str,
    pub(crate) sizes: [u64; 2],
    pub(crate) small_us: u64,
    pub(crate) large_us: u64,
    pub(crate) ratio: f64,
}

impl Report {
    pub(crate) fn new(plan: &Plan, per_second: f64, latency: &Histogram<u64>) -> Self {
        Self {
            workload: plan.workload,
            size: plan.size,
            producers: plan.producers,
            consumers: plan.consumers,
            queues: plan.queues,
            unit: plan.unit,
            per_second,
            p50_us: latency.value_at_quantile(0.5),
            p99_us: latency.value_at_quantile(0.99),
            p999_us: latency.value_at_quantile(0.999),
            max_us: latency.max(),
            offered: None,
            backlog: None,
            failover: None,
            comparison: None,
            scaling: Vec::new(),
            probes: None,
            account: Account::default(),
            latency: latency.clone(),
            timeline: None,
        }
    }

    /// What the latencies are of.
    pub(crate) fn timed(&self) -> &'static str {
        match self.workload {
            Workload::Rr | Workload::IbmRr | Workload::Roundtrip => "round trip",
            _ if self.unit.is_some() => "unit of work",
            _ => "put",
        }
    }

    pub(crate) fn title(&self) -> String {
        let Self { size, producers, consumers, queues, .. } = self;
        let title = format!("{}: {size} bytes", name(&self.workload));
        if let Some(probes) = &self.probes {
            return format!("{title}, through {}", probes.queue);
        }
        let [putters, getters, kind] = if self.workload.has_replies() {
            ["requesters", "responders", "queue pairs"]
        } else {
            ["producers", "consumers", "queues"]
        };
        let queues = if *queues > 1 { format!(", {kind} {queues}") } else { String::new() };
        let unit = self.unit.map(|unit| format!(", units of {unit}")).unwrap_or_default();
        format!("{title}, {putters} {producers}, {getters} {consumers}{queues}{unit}")
    }

    /// The results in words, each with its label.
    pub(crate) fn lines(&self) -> Vec<(&'static str, String)> {
        let mut lines = Vec::new();
        let mut line = |label, text| lines.push((label, text));
        for Scaling { call, sizes, small_us, large_us, ratio } in &self.scaling {
            let [few, many] = sizes.map(|size| grouped(size as f64));
            line(*call, format!("{small_us} us with {few}, {large_us} us with {many}: {ratio:.2}x"));
        }
        if !self.scaling.is_empty() {
            return lines;
        }
        let mebibytes = |rate: f64| rate * self.size as f64 / 1_048_576.0;
        let flow = |rate: f64| format!("{} messages/s, {:.1} MiB/s", grouped(rate), mebibytes(rate));
        match self.workload {
            Workload::Backlog | Workload::Failover | Workload::Roundtrip => {}
            Workload::Rr | Workload::IbmRr => line("rate", format!("{} round trips/s", grouped(self.per_second))),
            _ => line("rate", flow(self.per_second)),
        }
        if let Some(backlog) = &self.backlog {
            line("fill", flow(backlog.fill_per_second));
            line("drain", flow(backlog.drain_per_second));
            if let Some(Restart { first_delivery_ms, peak_memory_mib }) = &backlog.restart {
                line("first delivery", format!("{} ms after the restart", grouped(*first_delivery_ms)));
                line("peak memory", peak_memory_mib.map(|peak| format!("{peak} MiB")).join(", "));
            }
        }
        if let Some(Failover { fault, backlog, median_gap_ms, worst_gap_ms, gaps_ms }) = &self.failover {
            line("fault", format!("{}, {} times, with a backlog of {backlog}", name(fault), gaps_ms.len()));
            line("longest gap", format!("median {median_gap_ms:.1} ms, worst {worst_gap_ms:.1} ms"));
        }
        if let Some(Comparison { delay_ms, local_per_second, ratio }) = &self.comparison {
            line("local stream", flow(*local_per_second));
            line("ratio", format!("{:.1}%, with {delay_ms} ms added to the channel's round trip", ratio * 100.0));
        }
        let in_milliseconds = |micros| micros as f64 / 1000.0;
        if let Some(offered) = &self.offered {
            let verdict = if offered.rate_kept { "kept" } else { "NOT KEPT, so the latencies grow with the duration" };
            line("offered", format!("{}/s, {verdict}", grouped(offered.offered_per_second.into())));
            let [p99, max] = [offered.timer_p99_us, offered.timer_max_us].map(in_milliseconds);
            line("own timer", format!("late by p99 {p99:.2} ms, worst {max:.2} ms, which is not counted below"));
        }
        if !self.latency.is_empty() {
            let [p50, p99, p999, max] = [self.p50_us, self.p99_us, self.p999_us, self.max_us].map(in_milliseconds);
            line(self.timed(), format!("p50 {p50:.2} ms, p99 {p99:.2} ms, p99.9 {p999:.2} ms, worst {max:.2} ms"));
        }
        match &self.probes {
            Some(probes) => line("probes", probes.to_string()),
            None => line("messages", self.account.to_string()),
        }
        lines
    }

    /// Fails if a message is not accounted for, or a probe was not answered.
    pub(crate) fn check(&self) -> anyhow::Result<()> {
        self.account.check()?;
        self.probes.as_ref().map_or(Ok(()), Probes::check)
    }
}

impl fmt::Display for Report {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let width = if self.scaling.is_empty() { 16 } else { 24 };
        formatter.write_str(&self.title())?;
        self.lines().iter().try_for_each(|(label, text)| write!(formatter, "\n  {label:<width$}{text}"))
    }
}

/// Per second, to one decimal place.
pub(crate) fn rate(count: u64, time: Duration) -> f64 {
    if count == 0 { 0.0 } else { (count as f64 / time.as_secs_f64() * 10.0).round() / 10.0 }
}

pub(crate) fn milliseconds(time: Duration) -> f64 {
    time.as_micros() as f64 / 1000.0
}

/// Of at least one value.
pub(crate) fn median(values: &[f64]) -> f64 {
    let mut sorted = values.to_vec();
    sorted.sort_by(f64::total_cmp);
    sorted[(sorted.len() - 1) / 2].midpoint(sorted[sorted.len() / 2])
}

/// A whole number with commas.
pub(crate) fn grouped(value: f64) -> String {
    let mut text = format!("{value:.0}");
    for position in (1..text.len().saturating_sub(2)).rev().step_by(3) {
        text.insert(position, ',');
    }
    text
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rate_is_kept_to_within_two_percent() {
        let kept = |done| Offered::new(1000, done, Duration::from_secs(10), &Histogram::new(2).unwrap()).rate_kept;
        assert_eq!([9850, 9750].map(kept), [true, false]);
    }

    #[test]
    fn medians_and_commas() {
        assert_eq!([median(&[9.0, 1.0, 2.0]), median(&[9.0, 1.0, 2.0, 4.0])], [2.0, 3.0]);
        assert_eq!(
            [0.0, 999.0, 999.6, 123_456.0, 1_234_567.0].map(grouped),
            ["0", "999", "1,000", "123,456", "1,234,567"]
        );
    }
}
