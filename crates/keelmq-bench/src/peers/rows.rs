//! The rows of the comparison, and their goals.

use super::Case;
use crate::report::Report;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Copy)]
pub(super) enum Goal {
    /// This many times better than the better durable peer.
    Times(f64),
    /// This many times better than NATS without fsync.
    TimesUnsynced(f64),
    AtMost(f64),
    None,
}

/// The workload, the title, the figure in a report, which way is better, and the goal.
pub(super) type Row = (Case, &'static str, fn(&Report) -> Option<f64>, Better, Goal);

pub(super) const ROWS: &[Row] = {
    use Better::{Higher, Lower};
    use Goal::{AtMost, Times, TimesUnsynced};
    let rate = |report: &Report| Some(report.per_second);
    let p50 = |report: &Report| Some(report.p50_us as f64 / 1000.0);
    let p99 = |report: &Report| Some(report.p99_us as f64 / 1000.0);
    let p999 = |report: &Report| Some(report.p999_us as f64 / 1000.0);
    let drain = |report: &Report| Some(report.backlog.as_ref()?.drain_per_second);
    let fill = |report: &Report| Some(report.backlog.as_ref()?.fill_per_second);
    let first = |report: &Report| Some(report.backlog.as_ref()?.restart.as_ref()?.first_delivery_ms);
    let memory =
        |report: &Report| Some(*report.backlog.as_ref()?.restart.as_ref()?.peak_memory_mib.iter().max()? as f64);
    let gap = |report: &Report| Some(report.failover.as_ref()?.median_gap_ms);
    let worst = |report: &Report| Some(report.failover.as_ref()?.worst_gap_ms);
    &[
        (Case::Stream, "`stream`, 1 KiB, messages/s", rate, Higher, Times(7.0)),
        (Case::Stream, "The same, with the ratio to NATS with fsync off", rate, Higher, TimesUnsynced(3.0)),
        (Case::Stream64k, "`stream`, 64 KiB, messages/s", rate, Higher, Times(2.5)),
        (Case::Sync, "`sync`, 32 connections, messages/s", rate, Higher, Times(3.5)),
        (Case::Put, "One put, p50, ms", p50, Lower, Times(2.0)),
        (Case::Put, "One put, p99, ms", p99, Lower, Times(2.0)),
        (Case::Rr, "`rr`, 32 requesters, round trips/s", rate, Higher, Times(4.0)),
        (Case::RoundTrip, "One round trip, p50, ms", p50, Lower, Times(2.0)),
        (Case::RoundTrip, "One round trip, p99, ms", p99, Lower, Times(2.0)),
        (Case::Fanout, "`fanout`, 100 subscribers, deliveries/s", rate, Higher, Times(3.0)),
        (Case::Backlog, "`backlog` fill, messages/s", fill, Higher, Times(2.0)),
        (Case::Backlog, "`backlog` drain, messages/s", rate, Higher, Times(2.0)),
        (Case::Backlog, "`backlog` peak memory of a node, MiB", memory, Lower, AtMost(256.0)),
        (Case::Backlog, "`backlog` first delivery after the restart, ms", first, Lower, Times(4.0)),
        (Case::Kill, "Gap at SIGKILL, median, ms", gap, Lower, AtMost(40.0)),
        (Case::Kill, "Gap at SIGKILL, worst, ms", worst, Lower, AtMost(100.0)),
        (Case::Stop, "Gap at a planned stop, median, ms", gap, Lower, AtMost(10.0)),
        (Case::Stop, "Gap at a planned stop, worst, ms", worst, Lower, AtMost(30.0)),
        (Case::Freeze, "Gap at SIGSTOP, median, ms", gap, Lower, Goal::None),
        (Case::Freeze, "Gap at SIGSTOP, worst, ms", worst, Lower, AtMost(1200.0)),
        (Case::Stream16, "16 bytes, messages/s", rate, Higher, Times(1.0)),
        (Case::Stream256k, "256 KiB, messages/s", rate, Higher, Times(1.0)),
        (Case::Stream4m, "4 MiB, messages/s", rate, Higher, Times(1.0)),
        (Case::Queues1000, "1,000 queues, messages/s", rate, Higher, Times(1.0)),
        (Case::Consumers1, "1 consumer, messages/s", rate, Higher, Times(1.0)),
        (Case::Consumers500, "500 consumers, messages/s", rate, Higher, Times(1.0)),
        (Case::Unit1, "Units of 1, messages/s", rate, Higher, Times(1.0)),
        (Case::Unit10, "Units of 10, messages/s", rate, Higher, Times(1.0)),
        (Case::Unit1000, "Units of 1,000, messages/s", rate, Higher, Times(1.0)),
        (Case::Drain, "While a backlog drains: fresh messages/s", rate, Higher, Times(1.0)),
        (Case::Drain, "While a backlog drains: old messages/s", drain, Higher, Times(1.0)),
        (Case::Outage, "One follower down, messages/s", rate, Higher, Times(1.0)),
        (Case::CatchUp, "One follower catching up, messages/s", rate, Higher, Times(1.0)),
        (Case::FixedRate, "A put at 2,000/s, p50, ms", p50, Lower, Times(1.0)),
        (Case::FixedRate, "A put at 2,000/s, p99, ms", p99, Lower, Times(1.0)),
        (Case::FixedRate, "A put at 2,000/s, p99.9, ms", p999, Lower, Times(1.0)),
    ]
};
