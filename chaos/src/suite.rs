//! Which runs make up a suite, and whether it has passed.

use std::fmt::Debug;

use anyhow::{Result, ensure};
use keelmq_faults::{Mutant, Point};
use parking_lot::Mutex;

use crate::channels::{self, faults::End};
use crate::checker::Kind;
use crate::cluster::{Bench, Cluster, Layout, Setup};
use crate::faults::{self, Fault};
use crate::report::Tally;
use crate::run::{self, Run};
use crate::runtime::block_on;
use crate::scenarios::{self, Scenario};

/// Faults in one round, which bounds its history.
const ROUND: usize = 100;

type Script = Box<dyn FnOnce(&mut Run) -> Result<()> + Send>;

pub(crate) struct Job {
    name: String,
    setup: Setup,
    seed: u64,
    script: Script,
    /// For a mutant: the run must end in one of these. A mere timeout proves nothing.
    symptoms: &'static [Kind],
}

impl Job {
    pub(crate) fn scenario(scenario: &Scenario, seed: u64) -> Self {
        Self {
            name: scenario.name.into(),
            setup: scenario.setup,
            seed,
            script: Box::new(scenario.script),
            symptoms: &[],
        }
    }

    pub(crate) fn mutant(mutant: Mutant, seed: u64) -> Self {
        let (name, symptoms): (_, &[Kind]) = match mutant {
            Mutant::SkipFsync => ("F1", &[Kind::Lost]),
            Mutant::ForgetOutcomes => ("F16", &[Kind::Duplicated, Kind::BackedOutSeen]),
            Mutant::AcceptStaleEpoch => ("F17", &[Kind::HoldStolen]),
            Mutant::WipedMemberVotes => ("F11", &[Kind::Lost]),
            Mutant::ForgetLastNumber => ("channel-doubt", &[Kind::Duplicated]),
            Mutant::RerouteBound => ("cluster-outages", &[Kind::Scattered]),
        };
        let job = Self::scenario(scenarios::named(name), seed);
        let setup = Setup { hooks: true, mutant: Some(mutant), ..job.setup };
        Self { name: format!("{mutant:?}-in-{name}"), setup, symptoms, ..job }
    }

    fn storm(setup: Setup, seed: u64, deck: Vec<Fault>, count: usize) -> Self {
        let script = Box::new(move |run: &mut Run| faults::storm(run, deck, count));
        Self { name: "random".into(), setup: Setup { messaging: true, ..setup }, seed, script, symptoms: &[] }
    }

    fn cluster_storm(setup: Setup, seed: u64, deck: Vec<channels::Fault>, count: usize) -> Self {
        let script = Box::new(move |run: &mut Run| channels::faults::storm(run, deck, count));
        Self { name: "cluster".into(), setup, seed, script, symptoms: &[] }
    }
}

/// Those whose names start with any of `only`, or all if it is empty.
pub(crate) fn narrowed<F: Debug>(mut deck: Vec<F>, only: &[String]) -> Result<Vec<F>> {
    let matches = |fault: &F, name: &String| format!("{fault:?}").starts_with(name);
    for name in only {
        ensure!(deck.iter().any(|fault| matches(fault, name)), "nothing that can run here is named {name:?}");
    }
    deck.retain(|fault| only.is_empty() || only.iter().any(|name| matches(fault, name)));
    Ok(deck)
}

/// Each round's seed and count. The seed alone decides its members and its faults, so `--seed` repeats one round.
fn rounds(seed: u64, count: usize) -> impl Iterator<Item = (u64, usize)> {
    (0..count.div_ceil(ROUND)).map(move |round| (seed.wrapping_add(round as u64), ROUND.min(count - round * ROUND)))
}

fn all_that_is_allowed(bench: &Bench) -> Setup {
    Setup { hooks: bench.has_hooks, namespaces: bench.has_namespaces, ..Setup::PLAIN }
}

pub(crate) fn storms(bench: &Bench, seed: u64, count: usize, only: &[String]) -> Result<Vec<Job>> {
    let setup = all_that_is_allowed(bench);
    let deck = narrowed(Fault::deck(setup), only)?;
    let round = |(seed, count)| {
        let members = if seed % 4 == 3 { 5 } else { 3 };
        Job::storm(Setup { members, ..setup }, seed, deck.clone(), count)
    };
    Ok(rounds(seed, count).map(round).collect())
}

pub(crate) fn cluster_storms(bench: &Bench, seed: u64, count: usize, only: &[String]) -> Result<Vec<Job>> {
    let setup = Setup { layout: Layout::Cluster, ..all_that_is_allowed(bench) };
    let deck = narrowed(channels::Fault::deck(setup), only)?;
    Ok(rounds(seed, count).map(|(seed, count)| Job::cluster_storm(setup, seed, deck.clone(), count)).collect())
}

pub(crate) fn short(seed: u64) -> Vec<Job> {
    use Fault::*;
    let mut deck = vec![Kill, Stop, Freeze, KillAll, Switchover, KillClient, PowerLoss, PowerLossAll, FailSync];
    deck.extend([HangDisk, JumpClock, Wipe, Damage(faults::files::Damage::FlipLog)]);
    deck.extend(Point::ALL.into_iter().filter(|point| *point != Point::InSnapshotInstall).map(KillAt));
    let mut cluster_deck = Point::CHANNEL.map(channels::Fault::KillAt).to_vec();
    cluster_deck.extend([channels::Fault::FreezeEnd(End::Both), channels::Fault::KillManager]);
    let (setup, counts) = (Setup { hooks: true, ..Setup::PLAIN }, [deck.len(), cluster_deck.len()]);
    vec![
        Job::storm(setup, seed, deck, counts[0]),
        Job::cluster_storm(Setup { layout: Layout::Cluster, ..setup }, seed, cluster_deck, counts[1]),
        Job::mutant(Mutant::SkipFsync, seed),
        Job::mutant(Mutant::ForgetLastNumber, seed),
    ]
}

/// Whether the program opens a control socket when asked to.
pub(crate) fn probe_hooks(bench: &Bench) -> Result<bool> {
    let directory = tempfile::tempdir_in(&bench.output)?;
    let mut cluster = Cluster::new(bench, Setup { members: 1, hooks: true, ..Setup::PLAIN }, directory.path())?;
    cluster.start(0, "")?;
    block_on(cluster.local.active())?;
    Ok(cluster.socket(0).exists())
}

#[derive(Default)]
struct Totals {
    passed: usize,
    failed: usize,
    skipped: usize,
    tally: Tally,
}

pub(crate) fn run_all(bench: &Bench, jobs: Vec<Job>, at_a_time: usize) -> bool {
    let (jobs, totals) = (Mutex::new(jobs.into_iter()), Mutex::new(Totals::default()));
    let next = || jobs.lock().next();
    std::thread::scope(|scope| {
        for _ in 0..at_a_time {
            scope.spawn(|| std::iter::from_fn(next).for_each(|job| run_one(bench, job, &totals)));
        }
    });
    let Totals { passed, failed, skipped, tally } = totals.into_inner();
    println!("\n{tally}\nchaos: {passed} passed, {failed} failed, {skipped} skipped");
    failed == 0 && passed > 0
}

fn run_one(bench: &Bench, Job { name, setup, seed, script, symptoms }: Job, totals: &Mutex<Totals>) {
    let lacks = [
        (setup.hooks && !bench.has_hooks, "the `faults` feature"),
        ((setup.namespaces || setup.disk_mib.is_some()) && !bench.has_namespaces, "namespaces"),
    ];
    if let Some((_, what)) = lacks.into_iter().find(|(is_lacking, _)| *is_lacking) {
        totals.lock().skipped += 1;
        return println!("skipped {name}: it needs {what}");
    }
    let result = run::perform(bench, &name, setup, seed, script);
    let mut totals = totals.lock();
    let (has_passed, line) = match result {
        Err(error) => (false, format!("FAILED  {name}: seed {seed}: {error:#}")),
        Ok(verdict) if symptoms.is_empty() => {
            totals.tally.add(&verdict.tally);
            let has_passed = verdict.violations.is_empty();
            (has_passed, format!("{}  {verdict}", if has_passed { "passed" } else { "FAILED" }))
        }
        Ok(mut verdict) if verdict.violations.iter().any(|it| symptoms.contains(&it.kind)) => {
            verdict.violations.retain(|it| symptoms.contains(&it.kind));
            verdict.kept.take_if(|_| !bench.keeps_all).map(std::fs::remove_dir_all);
            (true, format!("caught  {verdict}"))
        }
        Ok(verdict) => (false, format!("MISSED  {verdict}\n        none of {symptoms:?} was found")),
    };
    println!("{line}");
    *(if has_passed { &mut totals.passed } else { &mut totals.failed }) += 1;
}
