//! `failover`: the longest gap between one client's commits while the leader fails.

use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;

use crate::arguments::{Plan, name};
use crate::broker::{Broker, Cluster, Connection, NODES};
use crate::clients::Shared;
use crate::crew::Crew;
use crate::report::{Failover, Report, median, milliseconds, rate};
use crate::{Fault, progress, workloads};

/// How long the client commits before the fault, and after it has recovered.
const MARGIN: Duration = Duration::from_millis(300);
/// More commits than can have been on their way at the fault.
const RECOVERED: u64 = 10;

pub(crate) async fn measure<B: Broker>(plan: &Plan, crew: &mut Crew<'_, B>, cluster: &impl Cluster) -> Result<Report> {
    if plan.messages > 0 {
        workloads::fill(plan, crew).await?;
        crew.tally().start_measuring();
    }
    let (mut gaps_ms, mut committing) = (Vec::new(), Duration::ZERO);
    let mut leader = cluster.settle().await?;
    for run in 1..=plan.runs {
        let (shared, mut connection) = (crew.shared.clone(), crew.broker.connect_for_failover().await?);
        // The backlog's producers have the numbers below this.
        let producer = plan.producers;
        let started = Instant::now();
        crew.producers.spawn(async move {
            commit_steadily(&shared, &mut connection, producer, B::RESEND).await?;
            connection.close().await
        });
        commit_for_a_while(crew).await?;
        // The fault must not fall at the same point between two heartbeats every time.
        tokio::time::sleep(MARGIN.mul_f64(fastrand::f64())).await;
        crew.tally().longest_gap = Duration::ZERO;
        cluster.inflict((leader + usize::from(plan.standby)) % NODES, plan.fault).await?;
        commit_for_a_while(crew).await?;
        crew.stop_producers().await?;
        committing += crew.tally().last_answer - started;
        let gap = milliseconds(crew.tally().longest_gap);
        progress(format_args!("{} {run} of {}: {gap:.1} ms", name(&plan.fault), plan.runs));
        gaps_ms.push(gap);
        cluster.start().await?;
        let former = std::mem::replace(&mut leader, cluster.settle().await?);
        ensure!(plan.fault != Fault::Switchover || leader != former, "the switchover left the same member active");
    }
    workloads::drain(plan, crew).await?;
    let failover = Failover {
        fault: plan.fault,
        backlog: plan.messages,
        median_gap_ms: median(&gaps_ms),
        worst_gap_ms: gaps_ms.iter().copied().fold(0.0, f64::max),
        gaps_ms,
    };
    let latency = &crew.tally().latency;
    Ok(Report { producers: 1, failover: Some(failover), ..Report::new(plan, rate(latency.len(), committing), latency) })
}

async fn commit_for_a_while(crew: &mut Crew<'_, impl Broker>) -> Result<()> {
    let enough = crew.tally().latency.len() + RECOVERED;
    crew.until(|crew| crew.tally().latency.len() >= enough).await?;
    crew.work_for(MARGIN).await
}

/// One put at a time. With `resend`, a put that fails or is slow is followed by another, and any confirm counts.
async fn commit_steadily(
    shared: &Shared,
    connection: &mut impl Connection,
    producer: usize,
    resend: Option<Duration>,
) -> Result<()> {
    // Bounded by the crew's patience, at one put for each `resend`.
    let mut unanswered = FuturesUnordered::new();
    while !shared.is_stopping() {
        let confirm = shared.start_put(connection, producer, None).await?;
        let Some(resend) = resend else {
            confirm.await?;
            continue;
        };
        unanswered.push(confirm);
        if let Ok(Some(Err(_))) = tokio::time::timeout(resend, unanswered.next()).await {
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    }
    Ok(())
}
