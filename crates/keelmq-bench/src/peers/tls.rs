//! KeelMQ in plain text and with mutual TLS, on clients' connections and between members.

use std::fmt::Write;

use anyhow::Result;

use super::{Case, Comparison, Product};
use crate::arguments::{Plan, name};
use crate::progress;
use crate::report::{grouped, median};

/// The share of the plain rate that TLS may cost.
const MOST_COST: f64 = 0.2;
const WITH_GOAL: [Case; 2] = [Case::Stream, Case::Rr];

/// Returns a Markdown table.
pub(super) async fn measure(comparison: &Comparison) -> Result<String> {
    let mut table = "| Workload | Plain, a second | TLS, a second | Cost | Goal |\n|---|--:|--:|--:|---|\n".to_owned();
    for &case in if comparison.only.is_empty() { &WITH_GOAL[..] } else { &comparison.only } {
        let mut rates = [Vec::new(), Vec::new()];
        for run in 1..=comparison.runs {
            // Each goes first in turn, so that a machine that is slowing down favours neither.
            for tls in [run % 2 == 0, run % 2 == 1] {
                let how = if tls { "with TLS" } else { "in plain text" };
                progress(format_args!("\n== {} {how}, run {run} of {}", name(&case), comparison.runs));
                let report = comparison.measure(&Plan { tls, ..comparison.plan(case)? }, Product::Keelmq, "").await?;
                rates[usize::from(tls)].push(report.per_second);
            }
        }
        let [plain, secured] = rates.map(|rates| median(&rates));
        let cost = 1.0 - secured / plain;
        let verdict = if cost <= MOST_COST { "met" } else { "**missed**" };
        let goal = WITH_GOAL.contains(&case).then(|| format!("at most {:.0}%: {verdict}", 100.0 * MOST_COST));
        let cells = [grouped(plain), grouped(secured), format!("{:.1}%", 100.0 * cost), goal.unwrap_or_default()];
        writeln!(table, "| `{}` | {} |", name(&case), cells.join(" | "))?;
    }
    Ok(table)
}
