//! The comparison as a Markdown table.

use std::collections::BTreeMap;

use super::rows::{Better, Goal, ROWS, Row};
use super::{Case, Group, Product};
use crate::report::{Report, grouped, median};

const DURABLE_PEERS: [Product; 2] = [Product::Rabbitmq, Product::Nats];

/// A workload on one variant of a product.
type Key = (Case, Product, &'static str);

#[derive(Default)]
pub(super) struct Results {
    pub(super) reports: BTreeMap<Key, Vec<Report>>,
    pub(super) failures: BTreeMap<Key, String>,
}

impl Results {
    /// The best of the medians of these products' variants. There is none if a run failed, as it might have won,
    /// except that a shape is judged among those that can do it.
    fn figure(&self, &(case, _, read, better, _): &Row, products: &[Product]) -> Option<f64> {
        if self.failed(case, products) && case.group() != Group::Shapes {
            return None;
        }
        let counts = |key: &Key| key.0 == case && products.contains(&key.1) && !self.failures.contains_key(key);
        let variants = self.reports.iter().filter(|(key, _)| counts(key));
        let medians =
            variants.filter_map(|(_, runs)| Some(median(&runs.iter().map(read).collect::<Option<Vec<_>>>()?)));
        medians.reduce(if better == Better::Higher { f64::max } else { f64::min })
    }

    fn failed(&self, case: Case, products: &[Product]) -> bool {
        self.failures.keys().any(|key| key.0 == case && products.contains(&key.1))
    }

    /// Whether no variant of the product kept the offered rate in every run.
    fn fell_behind(&self, case: Case, product: Product) -> bool {
        let is_behind = |report: &Report| report.offered.as_ref().is_some_and(|offered| !offered.rate_kept);
        let mut variants = self.reports.iter().filter(|(key, _)| (key.0, key.1) == (case, product));
        variants.all(|(_, runs)| runs.iter().any(is_behind))
    }

    fn cells(&self, row: &Row, products: &[Product]) -> Vec<String> {
        let &(case, title, _, better, goal) = row;
        let mut cells = vec![title.to_owned()];
        cells.extend(products.iter().map(|&product| match self.figure(row, &[product]) {
            Some(figure) if self.fell_behind(case, product) => format!("{figure:.1}, rate not kept"),
            Some(figure) if figure >= 100.0 => grouped(figure),
            Some(figure) => format!("{figure:.*}", if figure >= 10.0 { 1 } else { 2 }),
            None if self.failed(case, &[product]) => "failed".into(),
            None => String::new(),
        }));
        let ours = self.figure(row, &[Product::Keelmq]);
        let peers = if matches!(goal, Goal::TimesUnsynced(_)) { &[Product::NatsNoFsync][..] } else { &DURABLE_PEERS };
        let ratio = ours.zip(self.figure(row, peers)).map(|(ours, theirs)| match better {
            Better::Higher => ours / theirs,
            Better::Lower => theirs / ours,
        });
        let (goal, met) = match goal {
            Goal::Times(times) | Goal::TimesUnsynced(times) => {
                (format!("over {times}x"), ratio.map(|ratio| ratio > times))
            }
            Goal::AtMost(limit) => (format!("at most {}", grouped(limit)), ours.map(|ours| ours <= limit)),
            Goal::None => (String::new(), None),
        };
        let caveat = if self.failed(case, peers) { ", of those that finished" } else { "" };
        cells.push(ratio.map(|ratio| format!("{ratio:.2}x{caveat}")).unwrap_or_default());
        cells.push(goal + met.map_or("", |met| if met { ": met" } else { ": **missed**" }));
        cells
    }

    /// There is none if none of the cases ran.
    pub(super) fn table(&self, cases: &[Case], products: &[Product]) -> Option<String> {
        let ran = |case| self.reports.keys().chain(self.failures.keys()).any(|key| key.0 == case);
        let rows = ROWS.iter().filter(|row| cases.contains(&row.0) && ran(row.0));
        let rows: String = rows.map(|row| format!("| {} |\n", self.cells(row, products).join(" | "))).collect();
        let mut header = vec!["Workload"];
        header.extend(products.iter().map(|product| match product {
            Product::Keelmq => "KeelMQ",
            Product::Rabbitmq => "RabbitMQ quorum",
            Product::Nats => "NATS, fsync on",
            Product::NatsNoFsync => "NATS, fsync off",
        }));
        header.extend(["Times better than the best durable peer", "Goal"]);
        let rule = "--:|".repeat(header.len() - 2);
        (!rows.is_empty()).then(|| format!("| {} |\n|---|{rule}---|\n{rows}", header.join(" | ")))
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
        Results { reports: reports.into(), failures: BTreeMap::new() }
    }

    fn table(case: Case, failed: Option<(Product, &'static str)>) -> String {
        let mut results = results(case);
        results.failures.extend(failed.map(|(product, variant)| ((case, product, variant), String::new())));
        results.table(&[case], &ALL).unwrap()
    }

    #[test]
    fn the_ratio_is_to_the_best_variant_of_the_best_durable_peer() {
        assert!(table(Case::Stream, None).contains("| 600 | 150 | 200 | 5,000 | 3.00x | over 7x: **missed** |"));
        assert!(table(Case::Stream, None).contains("| 5,000 | 0.12x | over 3x: **missed** |"));
        assert!(table(Case::Stream64k, None).contains("| 3.00x | over 2.5x: met |"));
        assert!(table(Case::Put, None).contains("| 600 | 150 | 120 | 5,000 | 0.20x | over 2x: **missed** |"));
    }

    #[test]
    fn a_failed_peer_gives_no_ratio_except_for_a_shape() {
        let failed = Some((Product::Nats, "4"));
        assert!(table(Case::Sync, failed).contains("| 600 | 150 | failed | 5,000 |  | over 3.5x |"));
        assert!(table(Case::Unit1, failed).contains("| 600 | 150 | 120 | 5,000 | 4.00x, of those that finished |"));
    }
}
