//! The comparison as a Markdown table.

use std::collections::BTreeMap;

use super::{Case, Product};
use crate::report::{Report, grouped, median};

const DURABLE_PEERS: [Product; 2] = [Product::Rabbitmq, Product::Nats];

#[derive(Clone, Copy, PartialEq)]
enum Better {
    Higher,
    Lower,
}

#[derive(Clone, Copy)]
enum Goal {
    /// This many times better than the better durable peer.
    Times(f64),
    AtMost(f64),
    None,
}

/// The workload, the title, the figure in a report, which way is better, and the goal.
type Row = (Case, &'static str, fn(&Report) -> Option<f64>, Better, Goal);

const ROWS: &[Row] = {
    use Better::{Higher, Lower};
    use Goal::{AtMost, Times};
    let rate = |report: &Report| Some(report.per_second);
    let p50 = |report: &Report| Some(report.p50_us as f64 / 1000.0);
    let p99 = |report: &Report| Some(report.p99_us as f64 / 1000.0);
    let fill = |report: &Report| Some(report.backlog.as_ref()?.fill_per_second);
    let first = |report: &Report| Some(report.backlog.as_ref()?.restart.as_ref()?.first_delivery_ms);
    let memory =
        |report: &Report| Some(*report.backlog.as_ref()?.restart.as_ref()?.peak_memory_mib.iter().max()? as f64);
    let gap = |report: &Report| Some(report.failover.as_ref()?.median_gap_ms);
    let worst = |report: &Report| Some(report.failover.as_ref()?.worst_gap_ms);
    &[
        (Case::Stream, "`stream`, 1 KiB, messages/s", rate, Higher, Times(4.0)),
        (Case::Stream64k, "`stream`, 64 KiB, messages/s", rate, Higher, Goal::None),
        (Case::Sync, "`sync`, 32 connections, messages/s", rate, Higher, Times(2.0)),
        (Case::Put, "One put, p50, ms", p50, Lower, Times(1.0)),
        (Case::Put, "One put, p99, ms", p99, Lower, Times(1.0)),
        (Case::Rr, "`rr`, 32 requesters, round trips/s", rate, Higher, Times(2.0)),
        (Case::RoundTrip, "One round trip, p50, ms", p50, Lower, Times(1.0)),
        (Case::RoundTrip, "One round trip, p99, ms", p99, Lower, Times(1.0)),
        (Case::Fanout, "`fanout`, 100 subscribers, deliveries/s", rate, Higher, Times(3.0)),
        (Case::Backlog, "`backlog` fill, messages/s", fill, Higher, Times(1.0)),
        (Case::Backlog, "`backlog` drain, messages/s", rate, Higher, Times(1.0)),
        (Case::Backlog, "`backlog` peak memory of a node, MiB", memory, Lower, AtMost(512.0)),
        (Case::Backlog, "`backlog` first delivery after the restart, ms", first, Lower, Goal::None),
        (Case::Kill, "Gap at SIGKILL, median, ms", gap, Lower, AtMost(40.0)),
        (Case::Kill, "Gap at SIGKILL, worst, ms", worst, Lower, AtMost(100.0)),
        (Case::Stop, "Gap at a planned stop, median, ms", gap, Lower, AtMost(10.0)),
        (Case::Stop, "Gap at a planned stop, worst, ms", worst, Lower, AtMost(30.0)),
        (Case::Freeze, "Gap at SIGSTOP, median, ms", gap, Lower, Goal::None),
        (Case::Freeze, "Gap at SIGSTOP, worst, ms", worst, Lower, AtMost(1200.0)),
    ]
};

#[derive(Default)]
pub(super) struct Results {
    /// The runs of each workload on each variant of a product.
    pub(super) reports: BTreeMap<(Case, Product, &'static str), Vec<Report>>,
    pub(super) failures: Vec<(Case, Product, String)>,
}

impl Results {
    /// The best of the medians of these products' variants. There is none if a run failed, as it might have won.
    fn figure(&self, &(case, _, read, better, _): &Row, products: &[Product]) -> Option<f64> {
        if self.failed(case, products) {
            return None;
        }
        let variants = self.reports.iter().filter(|(key, _)| key.0 == case && products.contains(&key.1));
        let medians =
            variants.filter_map(|(_, runs)| Some(median(&runs.iter().map(read).collect::<Option<Vec<_>>>()?)));
        medians.reduce(if better == Better::Higher { f64::max } else { f64::min })
    }

    fn failed(&self, case: Case, products: &[Product]) -> bool {
        self.failures.iter().any(|failure| failure.0 == case && products.contains(&failure.1))
    }

    fn cells(&self, row: &Row, products: &[Product]) -> Vec<String> {
        let &(case, title, _, better, goal) = row;
        let mut cells = vec![title.to_owned()];
        cells.extend(products.iter().map(|&product| match self.figure(row, &[product]) {
            Some(figure) if figure >= 100.0 => grouped(figure),
            Some(figure) => format!("{figure:.*}", if figure >= 10.0 { 1 } else { 2 }),
            None if self.failed(case, &[product]) => "failed".into(),
            None => String::new(),
        }));
        let ours = self.figure(row, &[Product::Keelmq]);
        let ratio = ours.zip(self.figure(row, &DURABLE_PEERS)).map(|(ours, theirs)| match better {
            Better::Higher => ours / theirs,
            Better::Lower => theirs / ours,
        });
        let (goal, met) = match goal {
            Goal::Times(times) => (format!("over {times}x"), ratio.map(|ratio| ratio > times)),
            Goal::AtMost(limit) => (format!("at most {}", grouped(limit)), ours.map(|ours| ours <= limit)),
            Goal::None => (String::new(), None),
        };
        cells.push(ratio.map(|ratio| format!("{ratio:.2}x")).unwrap_or_default());
        cells.push(goal + met.map_or("", |met| if met { ": met" } else { ": **missed**" }));
        cells
    }

    pub(super) fn table(&self, products: &[Product]) -> String {
        let mut header = vec!["Workload"];
        header.extend(products.iter().map(|product| match product {
            Product::Keelmq => "KeelMQ",
            Product::Rabbitmq => "RabbitMQ quorum",
            Product::Nats => "NATS, fsync on",
            Product::NatsNoFsync => "NATS, fsync off",
        }));
        header.extend(["Times better than the best durable peer", "Goal"]);
        let mut table = format!("| {} |\n|---|{}---|\n", header.join(" | "), "--:|".repeat(header.len() - 2));
        let ran = |case| self.reports.keys().any(|key| key.0 == case) || self.failed(case, products);
        for row in ROWS.iter().filter(|row| ran(row.0)) {
            table += &format!("| {} |\n", self.cells(row, products).join(" | "));
        }
        table
    }
}

#[cfg(test)]
mod tests {
    use hdrhistogram::Histogram;

    use super::*;
    use crate::Workload;
    use crate::arguments::Plan;

    const ALL: [Product; 4] = [Product::Keelmq, Product::Rabbitmq, Product::Nats, Product::NatsNoFsync];

    /// Each figure serves as a rate, and as a latency in milliseconds.
    fn results(case: Case) -> Results {
        let report = |figure: &u64| Report {
            p50_us: figure * 1000,
            ..Report::new(&Plan::new(Workload::Stream, None), *figure as f64, &Histogram::new(3).unwrap())
        };
        let runs = [
            (Product::Keelmq, "", [900, 600, 100]),
            (Product::Rabbitmq, "", [150; 3]),
            (Product::Nats, "1", [120; 3]),
            (Product::Nats, "4", [200; 3]),
            (Product::NatsNoFsync, "1", [5000; 3]),
        ];
        let reports =
            runs.map(|(product, variant, runs)| ((case, product, variant), runs.iter().map(report).collect()));
        Results { reports: reports.into(), failures: Vec::new() }
    }

    #[test]
    fn the_ratio_is_to_the_best_variant_of_the_best_durable_peer() {
        assert!(
            results(Case::Stream).table(&ALL).contains("| 600 | 150 | 200 | 5,000 | 3.00x | over 4x: **missed** |")
        );
        assert!(results(Case::Sync).table(&ALL).contains("| 3.00x | over 2x: met |"));
        assert!(results(Case::Put).table(&ALL).contains("| 600 | 150 | 120 | 5,000 | 0.20x | over 1x: **missed** |"));
    }

    #[test]
    fn a_failed_peer_gives_no_ratio() {
        let mut results = results(Case::Sync);
        results.failures.push((Case::Sync, Product::Nats, String::new()));
        assert!(results.table(&ALL).contains("| 600 | 150 | failed | 5,000 |  | over 2x |"));
    }
}
