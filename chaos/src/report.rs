//! Counts, gaps and verdicts.

use std::collections::BTreeMap;
use std::fmt;
use std::path::PathBuf;

use crate::checker::{Kind, Violation};
use crate::history::{Operation, Outcome};
use crate::workloads::KEEPER;

/// Violations shown of each kind.
const SHOWN: usize = 3;

/// When a fault was injected.
pub(crate) struct Mark {
    pub(crate) name: String,
    pub(crate) at_ms: f64,
    /// No other fault overlapped it, so the gap that follows is its own.
    pub(crate) is_alone: bool,
    pub(crate) detour: Option<Detour>,
}

/// What became of the unbound messages that were waiting for a queue manager when it was lost, or came just after.
#[derive(Clone, Copy)]
pub(crate) struct Detour {
    /// From the loss, or a later put, to the get, among those that went round.
    pub(crate) longest_ms: f64,
    pub(crate) delivered: usize,
    pub(crate) in_doubt: usize,
}

#[derive(Clone, Default)]
struct Strikes {
    count: usize,
    gaps_ms: Vec<f64>,
    detours: Vec<Detour>,
}

#[derive(Clone, Default)]
pub(crate) struct Tally {
    ok: usize,
    failed: usize,
    unknown: usize,
    /// Units of work that were open at a failover: those that committed, and all.
    crossings: (usize, usize),
    faults: BTreeMap<String, Strikes>,
}

impl Tally {
    pub(crate) fn of(operations: &[Operation], marks: &[Mark]) -> Self {
        let count = |outcome| operations.iter().filter(|it| it.outcome == outcome).count();
        let crossed = || operations.iter().filter(|it| it.crossed_failover && !it.is_messaging());
        let commits = operations.iter().filter(|it| it.client == KEEPER && it.outcome == Outcome::Ok);
        let commits: Vec<_> = commits.map(|it| it.answered_ms).collect();
        let mut longest = vec![0.0_f64; marks.len()];
        for pair in commits.windows(2) {
            if let Some(mark) = marks.partition_point(|mark| mark.at_ms < pair[1]).checked_sub(1) {
                longest[mark] = longest[mark].max(pair[1] - pair[0]);
            }
        }
        let mut faults: BTreeMap<_, Strikes> = BTreeMap::new();
        for (mark, gap_ms) in marks.iter().zip(longest) {
            let strikes = faults.entry(mark.name.clone()).or_default();
            strikes.count += 1;
            strikes.gaps_ms.extend((mark.is_alone && gap_ms > 0.0).then_some(gap_ms));
            strikes.detours.extend(mark.detour);
        }
        Self {
            ok: count(Outcome::Ok),
            failed: count(Outcome::Failed),
            unknown: count(Outcome::Unknown),
            crossings: (crossed().filter(|it| it.outcome == Outcome::Ok).count(), crossed().count()),
            faults,
        }
    }

    pub(crate) fn add(&mut self, other: &Self) {
        self.ok += other.ok;
        self.failed += other.failed;
        self.unknown += other.unknown;
        self.crossings = (self.crossings.0 + other.crossings.0, self.crossings.1 + other.crossings.1);
        for (name, strikes) in &other.faults {
            let sum = self.faults.entry(name.clone()).or_default();
            sum.count += strikes.count;
            sum.gaps_ms.extend(&strikes.gaps_ms);
            sum.detours.extend(&strikes.detours);
        }
    }

    fn fault_count(&self) -> usize {
        self.faults.values().map(|strikes| strikes.count).sum()
    }
}

fn median_and_worst(mut times_ms: Vec<f64>) -> String {
    times_ms.sort_by(f64::total_cmp);
    times_ms.last().map(|worst| format!("{:>9.0} ms{worst:>9.0} ms", times_ms[times_ms.len() / 2])).unwrap_or_default()
}

impl fmt::Display for Tally {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        if !self.faults.is_empty() {
            writeln!(out, "{:<34}{:>6}   longest gap between commits: median, worst", "fault", "count")?;
        }
        for (name, Strikes { count, gaps_ms, .. }) in &self.faults {
            writeln!(out, "{name:<34}{count:>6}{}", median_and_worst(gaps_ms.clone()))?;
        }
        let outages = self.faults.iter().filter(|(_, strikes)| !strikes.detours.is_empty());
        for (index, (name, Strikes { detours, .. })) in outages.enumerate() {
            if index == 0 {
                writeln!(out, "{:<43}longest wait of an unbound message: median, worst (goal 2 s)", "outage")?;
            }
            let waits = median_and_worst(detours.iter().map(|it| it.longest_ms).collect());
            let delivered: usize = detours.iter().map(|it| it.delivered).sum();
            let in_doubt: usize = detours.iter().map(|it| it.in_doubt).sum();
            writeln!(out, "{name:<34}{:>6}{waits}   {delivered} delivered, {in_doubt} in doubt", detours.len())?;
        }
        let Self { ok, failed, unknown, crossings: (committed, open), .. } = self;
        write!(
            out,
            "{} faults; operations: {ok} ok, {failed} failed or backed out, {unknown} unknown",
            self.fault_count()
        )?;
        if *open > 0 {
            let share = 100.0 * *committed as f64 / *open as f64;
            write!(out, "\nunits of work open at a failover: {committed} of {open} committed ({share:.2}%; goal 99%)")?;
        }
        Ok(())
    }
}

pub(crate) struct Verdict {
    pub(crate) name: String,
    pub(crate) seed: u64,
    pub(crate) seconds: f64,
    pub(crate) tally: Tally,
    pub(crate) notes: Vec<String>,
    pub(crate) violations: Vec<Violation>,
    pub(crate) kept: Option<PathBuf>,
}

impl fmt::Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, seed, seconds, tally, .. } = self;
        write!(out, "{name}: seed {seed}, {seconds:.1} s, {} faults, {} operations ok", tally.fault_count(), tally.ok)?;
        self.notes.iter().try_for_each(|note| write!(out, "\n        {note}"))?;
        let mut kinds: BTreeMap<Kind, Vec<&str>> = BTreeMap::new();
        self.violations.iter().for_each(|it| kinds.entry(it.kind).or_default().push(&it.detail));
        for (kind, details) in kinds {
            details.iter().take(SHOWN).try_for_each(|detail| write!(out, "\n        {kind:?}: {detail}"))?;
            if details.len() > SHOWN {
                write!(out, "\n        {kind:?}: and {} more", details.len() - SHOWN)?;
            }
        }
        self.kept.iter().try_for_each(|kept| write!(out, "\n        kept in {}", kept.display()))
    }
}
