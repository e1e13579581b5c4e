//! The workloads that run for a time, and what may disturb them.

use std::time::Instant;

use anyhow::{Context, Result};

use crate::broker::{Broker, Cluster};
use crate::crew::Crew;
use crate::plan::Plan;
use crate::report::{Backlog, Offered, Report, rate};
use crate::{Disturbance, Fault, Workload, progress, workloads};

/// `follower` is a node of a throwaway cluster that does not lead.
pub(crate) async fn measure(
    plan: &Plan,
    crew: &mut Crew<'_, impl Broker>,
    follower: Option<(&impl Cluster, usize)>,
) -> Result<Report> {
    if plan.disturbance == Some(Disturbance::Drain) {
        return beside_a_drain(plan, crew).await;
    }
    start(plan, crew).await?;
    if let Some(disturbance) = plan.disturbance {
        let (cluster, node) = follower.context("that needs throwaway members")?;
        progress("killing a standby");
        cluster.inflict(node, Fault::Kill).await?;
        if disturbance == Disturbance::CatchUp {
            crew.work_for(plan.duration).await?;
            progress("starting it again");
            cluster.rejoin().await?;
        }
    }
    // Catching up may be over sooner than a warm-up.
    if plan.disturbance != Some(Disturbance::CatchUp) {
        crew.work_for(plan.warm_up).await?;
    }
    let report = observe(plan, crew, || false).await?;
    finish(plan, crew).await.map(|()| report)
}

/// The latency of one put is measured with nothing else going on.
fn is_alone(plan: &Plan) -> bool {
    plan.workload == Workload::Sync && plan.producers == 1
}

async fn start(plan: &Plan, crew: &mut Crew<'_, impl Broker>) -> Result<()> {
    if !is_alone(plan) {
        crew.start_consumers(crew.connect_consumers(plan.consumers).await?).await?;
    }
    let connections = crew.connect(plan.producers).await?;
    match plan.workload {
        Workload::Rr | Workload::IbmRr => crew.start_requesters(connections).await?,
        Workload::Fanout => crew.start_publisher(connections, plan.window),
        _ => crew.start_producers(connections, plan.window, u64::MAX),
    }
    progress(format_args!("warming up for {:?}, then measuring for {:?}", plan.warm_up, plan.duration));
    Ok(())
}

/// Measures for the plan's duration, or until it `is_over`.
async fn observe(plan: &Plan, crew: &mut Crew<'_, impl Broker>, is_over: impl Fn() -> bool) -> Result<Report> {
    crew.tally().start_measuring();
    let (started, removed) = (Instant::now(), crew.tally().removed);
    crew.until(|crew| (started.elapsed() >= plan.duration || is_over()) && !crew.tally().latency.is_empty()).await?;
    let (mut tally, elapsed) = (crew.tally(), started.elapsed());
    let answered = tally.latency.len();
    let count = if is_alone(plan) || plan.workload.has_replies() { answered } else { tally.removed - removed };
    let offered = plan.rate.map(|rate| Offered::new(rate, count.min(answered), elapsed, &tally.overslept));
    Ok(Report { offered, timeline: tally.finish_timeline(), ..Report::new(plan, rate(count, elapsed), &tally.latency) })
}

async fn finish(plan: &Plan, crew: &mut Crew<'_, impl Broker>) -> Result<()> {
    crew.stop_producers().await?;
    if is_alone(plan) {
        crew.start_consumers(crew.connect_consumers(plan.consumers).await?).await?;
    }
    crew.drain().await
}

/// Both rates cover the same time, which ends early if the backlog does.
async fn beside_a_drain(plan: &Plan, crew: &mut Crew<'_, impl Broker>) -> Result<Report> {
    let backlog =
        Plan { messages: plan.messages, persistent: plan.persistent, ..Plan::new(Workload::Backlog, Some(plan.size)) };
    // It has bodies and a ledger of its own, so its queue is not for the other crew to sweep until it is empty.
    let mut drainers = Crew::new(crew.broker, &crew.shared.queues[1..], &backlog)?;
    let fill_per_second = workloads::fill(&backlog, &mut drainers).await?;
    let connections = drainers.connect_consumers(backlog.consumers).await?;
    start(plan, crew).await?;
    crew.work_for(plan.warm_up).await?;
    let started = Instant::now();
    drainers.start_consumers(connections).await?;
    let report = observe(plan, crew, || drainers.tally().removed >= plan.messages).await?;
    let drain_per_second = rate(drainers.tally().removed, started.elapsed());
    finish(plan, crew).await?;
    drainers.drain().await?;
    drainers.sweep().await?;
    let account = drainers.tally().ledger.account();
    Ok(Report { backlog: Some(Backlog { fill_per_second, drain_per_second, restart: None }), account, ..report })
}
