//! Runs the same workloads on KeelMQ and its peers. Every measurement gets three new nodes, alone on the machine.

mod nats;
mod rabbit;
mod script;
mod table;

use std::io::Write;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::{Parser, ValueEnum, value_parser};

use crate::arguments::{Plan, name};
use crate::members::Members;
use crate::report::Report;
use crate::{Fault, Workload, progress, until_interrupted, workloads};
use nats::Nats;
use rabbit::Rabbit;
use script::Script;
use table::Results;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Product {
    Keelmq,
    Rabbitmq,
    /// With an fsync for every write
    Nats,
    /// With its default settings, under which a confirmed put may not be on any disk
    NatsNoFsync,
}

impl Product {
    /// The values of `GOMAXPROCS` to try, where that applies. Neither is best for every workload.
    fn variants(self) -> &'static [&'static str] {
        match self {
            Self::Keelmq | Self::Rabbitmq => &[""],
            Self::Nats | Self::NatsNoFsync => &["1", "4"],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
enum Case {
    Stream,
    #[value(name = "stream-64k")]
    Stream64k,
    Sync,
    Put,
    Rr,
    RoundTrip,
    Fanout,
    Backlog,
    Kill,
    Stop,
    Freeze,
}

/// Runs the same workloads on KeelMQ, RabbitMQ quorum queues and NATS JetStream, and prints a Markdown table.
#[derive(Debug, Parser)]
#[command(name = "keelmq-peers")]
pub struct Comparison {
    /// The release build of keelmq
    keelmq: PathBuf,
    /// How many times to run everything; the table has the medians
    #[arg(long, default_value_t = 1, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// The workloads to run
    #[arg(long, value_delimiter = ',', default_value = "stream,stream-64k,sync,put,rr,round-trip,fanout,backlog")]
    only: Vec<Case>,
    /// Adds the kill, stop and freeze workloads, which are slow
    #[arg(long)]
    failover: bool,
    #[arg(long, value_delimiter = ',', default_value = "keelmq,rabbitmq,nats")]
    products: Vec<Product>,
    /// How long to measure [default: 10s]
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// How long to run before measuring [default: 2s]
    #[arg(long, value_parser = humantime::parse_duration)]
    warm_up: Option<Duration>,
    /// The depth of the backlog [default: 1000000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    messages: Option<u64>,
    /// Faults in each run of a failover workload
    #[arg(long, default_value_t = 5, value_parser = value_parser!(u32).range(1..))]
    faults: u32,
    /// Where the peers' scripts are
    #[arg(long, default_value = "scripts/peers")]
    scripts: PathBuf,
}

impl Comparison {
    fn plan(&self, case: Case) -> Result<Plan> {
        let standard = |workload| Plan::new(workload, None);
        let failover = |fault| Plan { fault, runs: self.faults, ..standard(Workload::Failover) };
        let mut plan = match case {
            Case::Stream => standard(Workload::Stream),
            Case::Stream64k => Plan::new(Workload::Stream, Some(64 << 10)),
            Case::Sync => standard(Workload::Sync),
            Case::Put => Plan { producers: 1, ..standard(Workload::Sync) },
            Case::Rr => standard(Workload::Rr),
            Case::RoundTrip => Plan { producers: 1, ..standard(Workload::Rr) },
            Case::Fanout => standard(Workload::Fanout),
            Case::Backlog => standard(Workload::Backlog),
            Case::Kill => failover(Fault::Kill),
            Case::Stop => failover(Fault::Stop),
            Case::Freeze => failover(Fault::Freeze),
        };
        plan.duration = self.duration.unwrap_or(plan.duration);
        plan.warm_up = self.warm_up.unwrap_or(plan.warm_up);
        plan.messages = self.messages.filter(|_| case == Case::Backlog).unwrap_or(plan.messages);
        plan.check()
    }

    fn script(&self, product: Product, threads: &'static str) -> Result<Script> {
        let nats = |sync| Script::new(self.scripts.join("nats.sh"), &[("NATS_SYNC", sync), ("GOMAXPROCS", threads)]);
        match product {
            Product::Nats => nats("always"),
            Product::NatsNoFsync => nats("2m"),
            _ => Script::new(self.scripts.join("rabbit.sh"), &[]),
        }
    }

    async fn measure(&self, plan: &Plan, product: Product, variant: &'static str) -> Result<Report> {
        // The last measurement's dirty pages must not be written during this one.
        rustix::fs::sync();
        let report = if product == Product::Keelmq {
            Members::measure(&self.keelmq, plan).await?
        } else {
            let (script, queues) = (self.script(product, variant)?, workloads::queue_names(plan));
            script.run(&["up"]).await?;
            let fanout = plan.workload == Workload::Fanout;
            if product == Product::Rabbitmq {
                let rabbit = Rabbit { script, queue: queues[0].clone(), fanout };
                workloads::measure(plan, &queues, &rabbit, Some(&rabbit)).await?
            } else {
                let nats = Nats { script, queues: queues.clone(), fanout };
                workloads::measure(plan, &queues, &nats, Some(&nats)).await?
            }
        };
        progress(&report);
        report.account.check().map(|()| report)
    }

    async fn measure_all(&self, results: &mut Results) -> Result<()> {
        let mut cases = self.only.clone();
        if self.failover {
            cases.extend([Case::Kill, Case::Stop, Case::Freeze]);
        }
        cases.sort();
        cases.dedup();
        for &product in &self.products {
            match product {
                Product::Keelmq => ensure!(self.keelmq.is_file(), "there is no program at {}", self.keelmq.display()),
                _ => drop(self.script(product, "")?.run(&["install"]).await?),
            }
        }
        // The products take turns, so that a slow spell of the machine falls on them all.
        for run in 1..=self.runs {
            for &case in &cases {
                let plan = self.plan(case)?;
                for &product in &self.products {
                    for &variant in product.variants() {
                        let threads =
                            if variant.is_empty() { String::new() } else { format!(", GOMAXPROCS={variant}") };
                        let title =
                            format!("{} on {}{threads}, run {run} of {}", name(&case), name(&product), self.runs);
                        progress(format_args!("\n== {title}"));
                        match self.measure(&plan, product, variant).await {
                            Ok(report) => results.reports.entry((case, product, variant)).or_default().push(report),
                            Err(error) => {
                                progress(format_args!("failed: {error:#}"));
                                results.failures.push((case, product, format!("{title}: {error:#}")));
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }
}

/// Prints the table of whatever was measured, even if some of it failed or the run was interrupted.
pub async fn compare(comparison: Comparison) -> Result<()> {
    crate::allow_many_connections();
    let mut results = Results::default();
    let outcome = until_interrupted(comparison.measure_all(&mut results)).await;
    if !results.reports.is_empty() {
        write!(std::io::stdout(), "{}", results.table(&comparison.products))?;
    }
    outcome?;
    let failures: Vec<_> = results.failures.into_iter().map(|(.., text)| text).collect();
    ensure!(failures.is_empty(), "some measurements failed:\n{}", failures.join("\n"));
    Ok(())
}
