//! `soak`: whether costs level off under a long mixed load, with one message that is never got.

use std::fmt::Write;
use std::time::Duration;

use anyhow::Result;
use tokio::time::{Instant, sleep_until};

use super::Settings;
use super::flow::{Flow, lasting};
use super::mixture::Mixture;
use super::rig::{Each, Rig, greater, growth};
use super::table::{Table, figures};
use crate::progress;
use crate::report::{grouped, median};

const INTERVALS: u32 = 30;
/// Memory and disk rise and fall with the backlog, so each interval's figure is the greatest of several.
const LOOKS: u32 = 20;

#[derive(Default)]
struct Interval {
    per_second: f64,
    put_p99_ms: f64,
    round_trip_p99_ms: f64,
    load: Each,
    resident: Each,
    disk: Each,
}

pub(super) async fn check(settings: &Settings, table: &mut Table) -> Result<()> {
    Rig::run(settings, async |rig| {
        let forgotten = Flow::new("FORGOTTEN", &[1 << 10])?;
        rig.define(&[forgotten.queue]).await?;
        forgotten.fill(&rig.broker().session().await?, 1).await?;
        let (mixture, term) = (Mixture::new(rig, settings.rate).await?, rig.term().await?);
        let interval = settings.duration / INTERVALS;
        let load = mixture.run(interval, lasting(settings.duration));
        let ((), series) = tokio::try_join!(load, record(rig, &mixture, interval, &mut table.appendix))?;
        judge(&series, table);
        table.no_election(term, rig.term().await?);
        forgotten.drain(&rig.options).await?;
        for flow in mixture.flows().into_iter().chain([&forgotten]) {
            table.account(flow.queue, flow.account());
        }
        Ok(())
    })
    .await
}

async fn record(rig: &Rig, mixture: &Mixture, length: Duration, text: &mut String) -> Result<Vec<Interval>> {
    let got = || mixture.flows().map(Flow::account).iter().map(|account| account.messages - account.lost).sum::<u64>();
    let (mut series, mut due) = (Vec::new(), Instant::now());
    writeln!(
        text,
        "\n| Soak, until | Got | Put, p99 | Round trip, p99 | CPU | Resident | Disk |\n{}|",
        "|---".repeat(7)
    )?;
    for number in 1..=INTERVALS {
        let (mut interval, got_before, time_before) = (Interval::default(), got(), rig.processor_seconds()?);
        for _ in 0..LOOKS {
            due += length / LOOKS;
            sleep_until(due).await;
            interval.resident = greater(interval.resident, rig.resident_mib()?);
            interval.disk = greater(interval.disk, rig.disk_mib()?);
        }
        interval.per_second = (got() - got_before) as f64 / length.as_secs_f64();
        interval.put_p99_ms = mixture.stream.take_latency().p99_ms;
        interval.round_trip_p99_ms = mixture.requests.take_latency().p99_ms;
        interval.load = growth(time_before, rig.processor_seconds()?).map(|used| 100.0 * used / length.as_secs_f64());
        let cells = [
            format!("{:.0?}", length * number),
            format!("{}/s", grouped(interval.per_second)),
            figures(&[interval.put_p99_ms], "ms"),
            figures(&[interval.round_trip_p99_ms], "ms"),
            figures(&interval.load, "%"),
            figures(&interval.resident, "MiB"),
            figures(&interval.disk, "MiB"),
        ];
        let row = format!("| {} |", cells.join(" | "));
        progress(&row);
        writeln!(text, "{row}")?;
        series.push(interval);
    }
    Ok(series)
}

/// Compares the median of the last third with that of the middle third.
fn judge(series: &[Interval], table: &mut Table) {
    let third = series.len() / 3;
    let thirds = |figure: fn(&Interval) -> f64| {
        [&series[third..2 * third], &series[2 * third..]]
            .map(|part| median(&part.iter().map(figure).collect::<Vec<_>>()))
    };
    let [middle, last] = thirds(|interval| interval.per_second);
    table.keeps_up("Throughput, last third against middle", last, middle, 90.0);
    let mut levels_off = |measure: &str, [middle, last]: [f64; 2], unit: &str, percent: f64| {
        let figure = format!("{} against {}", figures(&[last], unit), figures(&[middle], unit));
        let is_met = last.is_finite() && last <= middle * percent / 100.0;
        table.judge(measure, figure, &format!("at most {percent}%"), is_met);
    };
    levels_off("Put, p99", thirds(|interval| interval.put_p99_ms), "ms", 150.0);
    levels_off("Round trip, p99", thirds(|interval| interval.round_trip_p99_ms), "ms", 150.0);
    // The load is offered at a fixed rate, so work that grows dearer shows here before it shows in throughput.
    levels_off("CPU of the busiest member", thirds(|interval| most(interval.load)), "% of a core", 120.0);
    levels_off("Resident, of the largest member", thirds(|interval| most(interval.resident)), "MiB", 110.0);
    levels_off("Disk, of the largest member", thirds(|interval| most(interval.disk)), "MiB", 110.0);
}

fn most(figures: Each) -> f64 {
    figures.into_iter().fold(0.0, f64::max)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn steady_growth_on_one_member_is_missed_and_early_growth_is_not() {
        let missed = |disk: fn(f64) -> f64| {
            let interval = |number| Interval { per_second: 1.0, disk: [1.0, disk(number), 1.0], ..Interval::default() };
            let mut table = Table::default();
            judge(&(0..INTERVALS).map(f64::from).map(interval).collect::<Vec<_>>(), &mut table);
            table.missed()
        };
        assert_eq!([missed(|number| 100.0 + 2.0 * number), missed(|number| 100.0 * number.min(9.0))], [1, 0]);
    }
}
