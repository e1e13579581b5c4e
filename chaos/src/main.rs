//! The chaos suite: real members, real clients, injected faults, and a checked history. See `docs/chaos.md`.

mod channels;
mod checker;
mod client;
mod cluster;
mod faults;
mod history;
mod messaging;
mod network;
mod proxy;
mod report;
mod run;
mod runtime;
mod scenarios;
mod security;
mod suite;
mod workloads;

use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use clap::Parser;

use crate::cluster::Bench;

/// Injects faults into KeelMQ, and checks that its promises hold
#[derive(Parser)]
#[command(group = clap::ArgGroup::new("work").required(true).multiple(true))]
#[command(group = clap::ArgGroup::new("random").args(["faults", "cluster_faults"]).multiple(true))]
struct Arguments {
    /// The keelmq binary. Disk faults, clock jumps, kill points and mutants need its `faults` feature
    #[arg(long, value_name = "PATH", required_unless_present_any = ["list", "mover"])]
    program: Option<PathBuf>,
    /// Inject this many random faults, in rounds with new members for each
    #[arg(long, value_name = "N", group = "work")]
    faults: Option<NonZeroUsize>,
    /// Inject this many random faults into a cluster of three queue managers, in rounds likewise
    #[arg(long, value_name = "N", group = "work")]
    cluster_faults: Option<NonZeroUsize>,
    /// Draw only the faults whose names start so, such as Kill,Damage [default: all]
    #[arg(long, value_name = "NAMES", value_delimiter = ',', requires = "random")]
    only: Vec<String>,
    /// Run these scenarios, such as F7,F11 or calm or all
    #[arg(long, value_name = "NAMES", value_delimiter = ',', group = "work")]
    scenario: Vec<String>,
    /// Plant each deliberate bug, or those named, and demand that it is caught
    #[arg(long, value_name = "NAMES", value_delimiter = ',', num_args = 0..=1, group = "work")]
    mutants: Option<Vec<String>>,
    /// A brief selection that needs no root, and sets no store by speed
    #[arg(long, group = "work")]
    short: bool,
    /// List the scenarios
    #[arg(long, group = "work")]
    list: bool,
    /// Picks the faults and the workloads, but cannot fix their timing [default: random]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Runs at a time
    #[arg(long, value_name = "N", default_value = "1")]
    jobs: NonZeroUsize,
    /// Where runs work, and failed ones stay [default: the temporary directory]
    #[arg(long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Keep the directories of runs that pass too
    #[arg(long)]
    keep: bool,
    /// How soon service must be back, and members in sync [default: 15s, or 2m with --short]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    deadline: Option<Duration>,
    /// Successful operations a second that a run must average, outages included [default: 50, or 5 with --short]
    #[arg(long, value_name = "N")]
    min_rate: Option<u32>,
    /// How long each calm scenario lasts
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, default_value = "20s")]
    calm_for: Duration,
    /// The longest pause of a client that puts to other queue managers [default: 20ms, or 200ms with --short]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    pace: Option<Duration>,
    /// Be the client that gets killed
    #[arg(long, hide = true, group = "work")]
    mover: Option<String>,
    /// The suite's CA, for that client
    #[arg(long, hide = true, requires = "mover")]
    ca: Option<PathBuf>,
}

fn main() -> ExitCode {
    match run(&Arguments::parse()) {
        Ok(has_passed) => ExitCode::from(u8::from(!has_passed)),
        Err(error) => {
            eprintln!("keelmq-chaos: {error:#}");
            ExitCode::from(2)
        }
    }
}

fn run(arguments: &Arguments) -> Result<bool> {
    let seed = arguments.seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
    if let Some(assignment) = &arguments.mover {
        security::adopt(arguments.ca.as_deref().context("a mover needs --ca")?)?;
        return runtime::block_on(workloads::ChildMover::serve(assignment, seed)).map(|()| true);
    }
    let Some(program) = arguments.program.as_ref().filter(|_| !arguments.list) else {
        scenarios::ALL.iter().for_each(|scenario| println!("{:<18}{}", scenario.name, scenario.about));
        return Ok(true);
    };
    let chosen = scenarios::select(&arguments.scenario)?;
    let has_namespaces = !arguments.short
        && network::isolate()
            .inspect_err(|why| {
                eprintln!("no partitions, packet loss or real full disks, for want of namespaces: {why:#}")
            })
            .is_ok();
    let _keys = security::create()?;
    let mut bench = Bench {
        program: program.canonicalize().with_context(|| format!("cannot find {}", program.display()))?,
        output: std::path::absolute(arguments.output.clone().unwrap_or_else(std::env::temp_dir))?,
        keeps_all: arguments.keep,
        has_hooks: false,
        has_namespaces,
        deadline: arguments.deadline.unwrap_or(Duration::from_secs(if arguments.short { 120 } else { 15 })),
        least_rate: arguments.min_rate.unwrap_or(if arguments.short { 5 } else { 50 }).into(),
        calm_for: arguments.calm_for,
        pace: arguments.pace.unwrap_or(Duration::from_millis(if arguments.short { 200 } else { 20 })),
    };
    std::fs::create_dir_all(&bench.output).with_context(|| format!("cannot make {}", bench.output.display()))?;
    bench.has_hooks = suite::probe_hooks(&bench)?;
    let needs_hooks = arguments.mutants.is_some() || arguments.short;
    ensure!(bench.has_hooks || !needs_hooks, "{} was built without the `faults` feature", program.display());
    if !bench.has_hooks {
        eprintln!("no disk faults, clock jumps or kill points: {} lacks the `faults` feature", program.display());
    }

    let mut jobs = Vec::new();
    if let Some(count) = arguments.faults {
        jobs.extend(suite::storms(&bench, seed, count.get(), &arguments.only)?);
    }
    if let Some(count) = arguments.cluster_faults {
        jobs.extend(suite::cluster_storms(&bench, seed, count.get(), &arguments.only)?);
    }
    jobs.extend(chosen.into_iter().map(|scenario| suite::Job::scenario(scenario, seed)));
    if let Some(names) = &arguments.mutants {
        let mutants = suite::narrowed(keelmq_faults::Mutant::ALL.into(), names)?;
        jobs.extend(mutants.into_iter().map(|mutant| suite::Job::mutant(mutant, seed)));
    }
    if arguments.short {
        jobs.extend(suite::short(seed));
    }
    Ok(suite::run_all(&bench, jobs, arguments.jobs.get()))
}
