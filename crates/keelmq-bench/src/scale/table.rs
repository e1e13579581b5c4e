//! Figures beside their goals, in Markdown.

use std::fmt;

use anyhow::Result;

use crate::ledger::Account;
use crate::progress;
use crate::report::grouped;

#[derive(Default)]
pub(super) struct Table {
    case: String,
    rows: Vec<String>,
    missed: usize,
    /// Printed after the table.
    pub(super) appendix: String,
}

impl Table {
    /// Names the case of the rows that follow.
    pub(super) fn begin(&mut self, case: impl Into<String>) {
        self.case = case.into();
    }

    pub(super) fn missed(&self) -> usize {
        self.missed
    }

    /// A figure that has no goal.
    pub(super) fn note(&mut self, measure: &str, figure: impl fmt::Display) {
        self.row([measure, &figure.to_string(), "", ""]);
    }

    pub(super) fn judge(&mut self, measure: &str, figure: impl fmt::Display, goal: &str, is_met: bool) {
        self.missed += usize::from(!is_met);
        self.row([measure, &figure.to_string(), goal, if is_met { "met" } else { "**missed**" }]);
    }

    pub(super) fn at_most(&mut self, measure: &str, values: &[f64], limit: f64, unit: &str) {
        let goal = format!("at most {}", figures(&[limit], unit));
        self.judge(measure, figures(values, unit), &goal, values.iter().all(|value| *value <= limit));
    }

    /// Judges a rate against the one that it should keep up with.
    pub(super) fn keeps_up(&mut self, measure: &str, rate: f64, base: f64, percent: f64) {
        let share = 100.0 * rate / base;
        let figure = format!("{}/s against {}/s: {share:.0}%", grouped(rate), grouped(base));
        self.judge(measure, figure, &format!("at least {percent}%"), share >= percent);
    }

    pub(super) fn account(&mut self, measure: &str, account: Account) {
        self.judge(measure, account, "all accounted for", account.messages > 0 && account.check().is_ok());
    }

    pub(super) fn no_election(&mut self, before: u64, after: u64) {
        self.judge("Raft term", format!("{before}, then {after}"), "no election", before == after);
    }

    /// A case that breaks down must not cost the figures of the others.
    pub(super) fn failure(&mut self, result: Result<()>) {
        if let Err(error) = result {
            self.judge("Error", format!("{error:#}"), "none", false);
        }
    }

    fn row(&mut self, cells: [&str; 4]) {
        let cells = cells.map(|cell| cell.replace('|', "\\|").replace('\n', " "));
        let row = format!("| {} | {} |", self.case, cells.join(" | "));
        progress(&row);
        self.rows.push(row);
    }
}

impl fmt::Display for Table {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(formatter, "Three figures are one for each member, beginning with the one that was active first.\n")?;
        writeln!(formatter, "| Case | Measure | Figure | Goal | Result |\n|---|---|---|---|---|")?;
        self.rows.iter().try_for_each(|row| writeln!(formatter, "{row}"))?;
        formatter.write_str(&self.appendix)
    }
}

pub(super) fn figures(values: &[f64], unit: &str) -> String {
    let figure = |value: &f64| if *value < 100.0 { format!("{value:.1}") } else { grouped(*value) };
    format!("{} {unit}", values.iter().map(figure).collect::<Vec<_>>().join(" / "))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_member_over_the_limit_or_no_figure_misses_the_goal() {
        let mut table = Table::default();
        table.at_most("Memory", &[1.0, 30.0], 30.0, "MiB");
        assert_eq!(table.missed(), 0);
        table.at_most("Memory", &[1.0, 1234.0], 30.0, "MiB");
        table.at_most("Memory", &[f64::NAN], 30.0, "MiB");
        table.account("Messages", Account::default());
        assert_eq!(table.missed(), 3);
        assert!(table.to_string().contains("| 1.0 / 1,234 MiB | at most 30.0 MiB | **missed** |"));
    }
}
