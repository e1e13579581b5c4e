//! `large`: the largest messages, among small ones that come at a fixed rate.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use keelmq_client::Options;
use tokio::time::{Instant, sleep};

use super::Settings;
use super::flow::{Flow, Pace, lasting};
use super::rig::{Rig, on_own_thread};
use super::table::{Table, figures};
use crate::ledger::Account;

pub(super) const P99_MS: f64 = 100.0;
/// Producers wait while so many large messages are queued, which bounds the disk that the case takes.
const LEAD: u64 = 4;

pub(super) async fn check(settings: &Settings, table: &mut Table) -> Result<()> {
    for producers in [1, 8] {
        table.begin(format!("{} MiB messages, {producers} at once", settings.large_mib));
        let result = Rig::run(settings, async |rig| among_small(rig, settings, producers, table).await).await;
        table.failure(result);
    }
    Ok(())
}

async fn among_small(rig: &Rig, settings: &Settings, producers: usize, table: &mut Table) -> Result<()> {
    let (small, large) = (Flow::new("SMALL", &[1 << 10])?, Flow::new("LARGE", &[(settings.large_mib as usize) << 20])?);
    rig.define(&[small.queue, large.queue]).await?;
    let (term, session) = (rig.term().await?, rig.broker().session().await?);
    let start_small = async || small.start_send(&session, 0).await;

    let alone = Pace::new(settings.rate, lasting(settings.period / 5));
    small.consuming(&rig.options, small.offer(alone, &start_small)).await?;
    table.note("Small puts alone, p99", figures(&[small.take_latency().p99_ms], "ms"));

    let is_over = Arc::new(AtomicBool::new(false));
    let (options, period, over) = (rig.options.clone(), settings.period, is_over.clone());
    let large = on_own_thread(move || async move {
        exchange(&large, &options, producers, period).await.inspect(|_| over.store(true, Relaxed))
    });
    let among = small.offer(Pace::new(settings.rate, || !is_over.load(Relaxed)), &start_small);
    let ((account, elapsed), ()) = tokio::try_join!(large, small.consuming(&rig.options, among))?;

    let latency = small.take_latency();
    table.at_most(&format!("Small puts at {}/s, p99", settings.rate), &[latency.p99_ms], P99_MS, "ms");
    table.note("Small puts, worst", figures(&[latency.worst_ms], "ms"));
    table.note("Large, put and got", format!("{:.2} a second", account.messages as f64 / elapsed.as_secs_f64()));
    table.at_most("Peak resident", &rig.peak_mib()?, settings.bound_mib.into(), "MiB");
    table.no_election(term, rig.term().await?);
    table.account("Small messages", small.account());
    table.account("Large messages", account);
    Ok(())
}

async fn exchange(flow: &Flow, options: &Options, producers: usize, period: Duration) -> Result<(Account, Duration)> {
    let (started, is_going) = (Instant::now(), lasting(period));
    let produce = async |producer| {
        let session = options.clone().connect().await?;
        while is_going() {
            if flow.account().lost >= LEAD {
                sleep(Duration::from_millis(5)).await;
                continue;
            }
            let (stamp, put) = flow.start_send(&session, producer).await;
            flow.settle(stamp, Instant::now(), put).await?;
        }
        anyhow::Ok(session.close().await?)
    };
    flow.consuming(options, try_join_all((0..producers).map(produce))).await?;
    Ok((flow.account(), started.elapsed()))
}
