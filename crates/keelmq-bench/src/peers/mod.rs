//! Runs the same workloads on KeelMQ and its peers. Every measurement gets three new nodes, alone on the machine.

mod case;
mod cloud;
mod nats;
mod rabbit;
mod rows;
mod script;
mod table;
mod tls;

use std::io::Write;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Result, anyhow, ensure};
use clap::{Parser, ValueEnum, value_parser};
use tokio::time::timeout;

use crate::arguments::{Plan, name};
use crate::members::Members;
use crate::report::Report;
use crate::{Workload, progress, until_interrupted, workloads};
use case::{Case, Group};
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

/// Runs the same workloads on KeelMQ, RabbitMQ quorum queues and NATS JetStream, and prints a Markdown table.
#[derive(Debug, Parser)]
#[command(name = "keelmq-peers")]
pub struct Comparison {
    /// The release build of keelmq
    keelmq: PathBuf,
    /// How many times to run everything; the table has the medians
    #[arg(long, default_value_t = 3, value_parser = value_parser!(u32).range(1..))]
    runs: u32,
    /// The workloads to run [default: stream to backlog]
    #[arg(long, value_delimiter = ',')]
    only: Vec<Case>,
    /// Adds the kill, stop and freeze workloads, which are slow
    #[arg(long)]
    failover: bool,
    /// Runs the shapes, from stream-16 on, in place of the default workloads
    #[arg(long)]
    shapes: bool,
    /// What a shape may take for starting, filling and draining, before it counts as failed
    #[arg(long, default_value = "60s", value_parser = humantime::parse_duration)]
    allowance: Duration,
    /// Measures KeelMQ alone, with a slow disk and network. The program must be built with `--features faults`
    #[arg(long, conflicts_with_all = ["only", "failover", "shapes", "products"])]
    cloud: bool,
    /// Measures KeelMQ alone, in plain text and with TLS [default workloads: stream, rr]
    #[arg(long, conflicts_with_all = ["cloud", "failover", "shapes", "products"])]
    tls: bool,
    /// [default: all, but nats-no-fsync only for stream]
    #[arg(long, value_delimiter = ',')]
    products: Vec<Product>,
    /// How long to measure [default: 10s; shapes and cloud: 5s]
    #[arg(long, value_parser = humantime::parse_duration)]
    duration: Option<Duration>,
    /// How long to run before measuring [default: 2s; shapes and cloud: 1s]
    #[arg(long, value_parser = humantime::parse_duration)]
    warm_up: Option<Duration>,
    /// The depth of the backlog [default: 1000000; drain: 300000]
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
        let mut plan = Plan { runs: self.faults, ..case.plan() };
        plan.duration = self.duration.unwrap_or(plan.duration);
        plan.warm_up = self.warm_up.unwrap_or(plan.warm_up);
        plan.messages = self.messages.filter(|_| plan.messages > 0).unwrap_or(plan.messages);
        plan.check()
    }

    fn cases(&self) -> Vec<Case> {
        let all = Case::value_variants().iter().copied();
        let is_chosen = |case: &Case| match case.group() {
            _ if self.only.contains(case) => true,
            Group::Standard => self.only.is_empty() && !self.shapes,
            Group::Failover => self.failover,
            Group::Shapes => self.shapes,
        };
        all.filter(is_chosen).collect()
    }

    /// Unless it is asked for, NATS without fsync runs only where it has a goal.
    fn products(&self, cases: &[Case]) -> Vec<Product> {
        let all = Product::value_variants().iter().copied();
        let usual = all.filter(|product| *product != Product::NatsNoFsync || cases.contains(&Case::Stream));
        if self.products.is_empty() { usual.collect() } else { self.products.clone() }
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
        let cases = self.cases();
        for product in self.products(&cases) {
            match product {
                Product::Keelmq => ensure!(self.keelmq.is_file(), "there is no program at {}", self.keelmq.display()),
                _ => drop(self.script(product, "")?.run(&["install"]).await?),
            }
        }
        // The products take turns, so that a slow spell of the machine falls on them all.
        for run in 1..=self.runs {
            for &case in &cases {
                let plan = self.plan(case)?;
                for product in self.products(&[case]) {
                    for &variant in product.variants() {
                        let threads =
                            if variant.is_empty() { String::new() } else { format!(", GOMAXPROCS={variant}") };
                        let title =
                            format!("{} on {}{threads}, run {run} of {}", name(&case), name(&product), self.runs);
                        let key = (case, product, variant);
                        if results.failures.contains_key(&key) {
                            continue;
                        }
                        progress(format_args!("\n== {title}"));
                        match self.measure_in_time(case, &plan, product, variant).await {
                            Ok(report) => results.reports.entry(key).or_default().push(report),
                            Err(error) => {
                                progress(format_args!("failed: {error:#}"));
                                results.failures.insert(key, format!("{title}: {error:#}"));
                            }
                        }
                    }
                }
            }
        }
        Ok(())
    }

    /// A product may be unable to do a shape at all, and that must not take long to find out.
    async fn measure_in_time(
        &self,
        case: Case,
        plan: &Plan,
        product: Product,
        variant: &'static str,
    ) -> Result<Report> {
        let (started, work) = (Instant::now(), self.measure(plan, product, variant));
        let limit = (plan.warm_up + 2 * plan.duration).saturating_add(self.allowance);
        let outcome = match case.group() {
            Group::Shapes => {
                timeout(limit, work).await.unwrap_or_else(|_| Err(anyhow!("not done in {limit:?}; see --allowance")))
            }
            _ => work.await,
        };
        progress(format_args!("took {:.0?}", started.elapsed()));
        outcome
    }
}

/// Prints the tables of whatever was measured, even if some of it failed or the run was interrupted.
pub async fn compare(comparison: Comparison) -> Result<()> {
    crate::allow_many_connections();
    if comparison.cloud {
        let table = until_interrupted(cloud::measure(&comparison)).await?;
        return Ok(write!(std::io::stdout(), "{table}")?);
    }
    if comparison.tls {
        let table = until_interrupted(tls::measure(&comparison)).await?;
        return Ok(write!(std::io::stdout(), "{table}")?);
    }
    let mut results = Results::default();
    let outcome = until_interrupted(comparison.measure_all(&mut results)).await;
    let (shapes, others): (Vec<_>, _) = comparison.cases().into_iter().partition(|case| case.group() == Group::Shapes);
    let tables = [others, shapes].map(|cases| results.table(&cases, &comparison.products(&cases)));
    write!(std::io::stdout(), "{}", tables.into_iter().flatten().collect::<Vec<_>>().join("\n"))?;
    outcome?;
    let failures: Vec<_> = results.failures.into_values().collect();
    ensure!(failures.is_empty(), "some measurements failed:\n{}", failures.join("\n"));
    Ok(())
}
