//! Benchmark workloads for KeelMQ and its peers. Each is written once, over a small broker trait.

mod alarm;
mod arguments;
mod broker;
mod channel;
mod clients;
mod crew;
mod delay;
mod failover;
mod html;
mod keelmq;
mod ledger;
mod members;
mod meter;
mod pace;
mod payload;
#[cfg(feature = "peers")]
pub mod peers;
mod plan;
mod process;
mod replies;
mod report;
mod roundtrip;
#[cfg(feature = "scale")]
pub mod scale;
mod scaling;
mod tally;
#[cfg(test)]
mod tests;
mod timed;
mod timeline;
mod workloads;

use std::io::Write;

use anyhow::{Context, Result, bail};
use keelmq_client::Options;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};

use arguments::Plan;
pub use arguments::{Arguments, Disturbance, Fault, Workload};
use members::Members;
use report::Report;

/// Runs one workload and prints its result. Fails on a refusal, or if a message is not accounted for.
///
/// Throwaway members are started as `serve` commands of the current executable, and `options` is then unused.
pub async fn run(arguments: Arguments, options: Options) -> Result<()> {
    let plan = arguments.plan()?;
    allow_many_connections();
    let program = || std::env::current_exe().context("cannot find this program, to start members with it");
    let page = arguments.html.as_deref().map(|path| html::Page::new(path, &plan, &arguments, &options)).transpose()?;
    let report = if plan.workload == Workload::Roundtrip {
        let Some(report) = roundtrip::run(&plan, &arguments, options).await? else { return Ok(()) };
        report
    } else if let Some(list) = &arguments.to {
        let path = keelmq_model::parse_connection_list(list).context("bad --to")?;
        let receiver = Options::new(list)?.with_dialer(options.dialer()?);
        channel::measure(&plan, options, receiver, &path).await?
    } else if plan.workload == Workload::Channel {
        channel::measure_throwaway(&program()?, &plan).await?
    } else if arguments.local || plan.harms_members() {
        until_interrupted(Members::measure(&program()?, &plan)).await?
    } else {
        measure_existing(&plan, options).await?
    };
    let text = if arguments.json { serde_json::to_string(&report)? } else { report.to_string() };
    // A closed standard output must not take the page with it.
    let printed = writeln!(std::io::stdout(), "{text}");
    page.map(|page| page.write(&report)).transpose()?;
    printed?;
    report.check()
}

/// Measures a queue manager that is not ours, and so must be left as it was found.
async fn measure_existing(plan: &Plan, options: Options) -> Result<Report> {
    let session = options.clone().connect().await?;
    let queues = workloads::queue_names(plan);
    let clean_up = async {
        scaling::run_all(&session, &scaling::clean_up(plan, &queues)).await?;
        keelmq::delete(session, queues.iter().map(|queue| format!("DELETE QLOCAL({queue}) PURGE"))).await
    };
    cleaning_up(keelmq::measure(plan, &queues, options, None), clean_up, &queues[0]).await
}

/// Cleans up however the work ends. The names of the objects that it made begin with `prefix`.
async fn cleaning_up(
    work: impl Future<Output = Result<Report>>,
    clean_up: impl Future<Output = Result<()>>,
    prefix: &str,
) -> Result<Report> {
    let report = until_interrupted(work).await;
    let deleted = until_interrupted(clean_up).await;
    match (report, deleted.with_context(|| format!("objects named {prefix}* may be left behind"))) {
        (Err(error), Err(also)) => bail!("{error:#}; {also:#}"),
        (report, deleted) => deleted.and(report),
    }
}

/// Drops `work` at a signal that would otherwise end the process before it has cleaned up.
async fn until_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<T> {
    unless_interrupted(work).await?.context("interrupted")
}

/// [`until_interrupted`], for work that a signal ends in the ordinary way.
async fn unless_interrupted<T>(work: impl Future<Output = Result<T>>) -> Result<Option<T>> {
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hangup = signal(SignalKind::hangup())?;
    tokio::select! {
        biased;
        _ = interrupt.recv() => {}
        _ = terminate.recv() => {}
        _ = hangup.recv() => {}
        result = work => return result.map(Some),
    }
    Ok(None)
}

/// The usual soft limit of 1,024 open files is too few. If it stays, a connection fails and says why.
fn allow_many_connections() {
    let limit = getrlimit(Resource::Nofile);
    let _ = setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit });
}

/// Tells the user what is going on. A closed standard error must not stop the clean-up.
fn progress(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
