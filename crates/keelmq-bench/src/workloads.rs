//! `stream`, `sync`, `rr`, `fanout` and `backlog`.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};

use crate::arguments::Plan;
use crate::broker::{Broker, Cluster, NODES, persist};
use crate::crew::Crew;
use crate::process::memory_mib;
use crate::report::{Backlog, Report, Restart, milliseconds, rate};
use crate::{Disturbance, Fault, Workload, failover, progress, timed};

const RESTART_LIMIT: Duration = Duration::from_secs(600);

/// Names that no other run has. Every one begins with the first.
pub(crate) fn queue_names(plan: &Plan) -> Vec<String> {
    let first = format!("BENCH_{:016X}", fastrand::u64(..));
    let others = match plan.workload {
        Workload::Rr => plan.producers,
        Workload::Fanout => plan.consumers - 1,
        _ if plan.disturbance == Some(Disturbance::Drain) => 1,
        Workload::IbmRr => 2 * plan.queues - 1,
        _ => plan.queues - 1,
    };
    std::iter::once(first.clone()).chain((0..others).map(|number| format!("{first}_{number}"))).collect()
}

/// Makes the queues and runs the workload. Faults in the account are the caller's to check.
pub(crate) async fn measure(
    plan: &Plan,
    queues: &[String],
    broker: &impl Broker,
    cluster: Option<&impl Cluster>,
) -> Result<Report> {
    broker.create(queues, plan.size).await.context("cannot make the benchmark's queues")?;
    let follower = match cluster {
        Some(cluster) => Some((cluster, (cluster.settle().await? + 1) % NODES)),
        None => None,
    };
    let mut crew = Crew::new(broker, queues, plan)?;
    let mut report = match plan.workload {
        Workload::Stream | Workload::Sync | Workload::Rr | Workload::IbmRr | Workload::Channel | Workload::Fanout => {
            timed::measure(plan, &mut crew, follower).await?
        }
        Workload::Lookup | Workload::Match | Workload::Roundtrip => bail!("that workload is for KeelMQ alone"),
        Workload::Backlog => backlog(plan, &mut crew, cluster).await?,
        Workload::Failover => {
            failover::measure(plan, &mut crew, cluster.context("failover needs throwaway members")?).await?
        }
    };
    report.timeline = report.timeline.or_else(|| crew.tally().finish_timeline());
    crew.sweep().await?;
    report.account += crew.tally().ledger.account();
    Ok(report)
}

/// Returns the puts per second.
pub(crate) async fn fill(plan: &Plan, crew: &mut Crew<'_, impl Broker>) -> Result<f64> {
    progress(format_args!("putting {} messages", plan.messages));
    let connections = crew.connect(plan.producers).await?;
    let started = Instant::now();
    crew.start_producers(connections, plan.window, plan.messages);
    crew.until(|crew| crew.producers.is_empty()).await?;
    Ok(rate(plan.messages, crew.tally().last_answer - started))
}

/// Returns the removals per second.
pub(crate) async fn drain(plan: &Plan, crew: &mut Crew<'_, impl Broker>) -> Result<f64> {
    progress("draining");
    let connections = crew.connect_consumers(plan.consumers).await?;
    let (started, removed) = (Instant::now(), crew.tally().removed);
    crew.start_consumers(connections).await?;
    crew.drain().await?;
    let tally = crew.tally();
    Ok(rate(tally.removed - removed, tally.last_removal - started))
}

async fn backlog(plan: &Plan, crew: &mut Crew<'_, impl Broker>, cluster: Option<&impl Cluster>) -> Result<Report> {
    let fill_per_second = fill(plan, crew).await?;
    let mut restart = match cluster {
        Some(cluster) => Some(restart(crew, cluster).await?),
        None => None,
    };
    let drain_per_second = drain(plan, crew).await?;
    if let (Some(restart), Some(cluster)) = (&mut restart, cluster) {
        raise_peaks(cluster, &mut restart.peak_memory_mib).await?;
    }
    let backlog = Some(Backlog { fill_per_second, drain_per_second, restart });
    Ok(Report { backlog, ..Report::new(plan, drain_per_second, &crew.tally().latency) })
}

async fn restart(crew: &Crew<'_, impl Broker>, cluster: &impl Cluster) -> Result<Restart> {
    let mut peak_memory_mib = [0; NODES];
    raise_peaks(cluster, &mut peak_memory_mib).await?;
    progress("killing every member, and starting them again");
    // All at once, so that none has time to tidy up after another.
    futures_util::future::try_join_all((0..NODES).map(|node| cluster.inflict(node, Fault::Kill))).await?;
    let started = Instant::now();
    cluster.start().await?;
    let first = async || crew.broker.take_one(crew.queue()).await?.context("the queue is empty");
    let body =
        persist(RESTART_LIMIT, Duration::from_millis(10), first).await.context("no delivery after the restart")?;
    let first_delivery_ms = milliseconds(started.elapsed());
    crew.shared.took(&body);
    cluster.settle().await?;
    Ok(Restart { first_delivery_ms, peak_memory_mib })
}

/// The kernel's high-water mark of resident memory ends with each process, so it is read before a kill too.
async fn raise_peaks(cluster: &impl Cluster, peaks: &mut [u64; NODES]) -> Result<()> {
    for (node, peak) in peaks.iter_mut().enumerate() {
        let mebibytes = memory_mib(cluster.process_id(node).await?, "VmHWM")?;
        *peak = (mebibytes.ceil() as u64).max(*peak);
    }
    Ok(())
}
