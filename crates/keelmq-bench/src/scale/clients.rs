//! `clients`: many sessions that each wait for a message, through a failover.

use std::sync::Arc;
use std::time::Instant;

use anyhow::{Context, Result, ensure};
use futures_util::{StreamExt, TryStreamExt, stream};
use keelmq_client::{Options, Session};
use rustix::process::{Resource, getrlimit};
use tokio::sync::oneshot;
use tokio::task::JoinSet;

use super::flow::Flow;
use super::idle::SETTLE;
use super::rig::{PATIENCE, Rig, growth, on_own_thread};
use super::table::{Table, figures};
use super::{Settings, usage};
use crate::ledger::View;
use crate::report::median;

const CONNECTING_AT_ONCE: usize = 64;
/// For everything but the sessions.
const SPARE_FILES: u64 = 256;

pub(super) async fn check(settings: &Settings, table: &mut Table) -> Result<()> {
    let count = settings.clients;
    table.begin(format!("{count} clients"));
    Rig::run(settings, async |rig| {
        // Only now, so that the members have to raise their own.
        allow_files(u64::from(count) + SPARE_FILES)?;
        let flow = Arc::new(Flow::new("WORK", &[1 << 10])?);
        rig.define(&[flow.queue]).await?;
        let (producer, before) = (rig.broker().session().await?, rig.resident_mib()?);
        let (all_waiting, waiting) = oneshot::channel();
        let (options, shared) = (rig.options.clone(), flow.clone());
        let clients = on_own_thread(move || get_one_each(options, shared, count, all_waiting));
        let fail_over = async {
            let started = Instant::now();
            // If they fail, they say why.
            let Ok(()) = waiting.await else { return std::future::pending().await };
            table.note("Time to connect", figures(&[started.elapsed().as_secs_f64()], "s"));
            tokio::time::sleep(SETTLE).await;
            let own_time = || usage::processor_seconds(std::process::id());
            let own_before = own_time()?;
            table.note("Idle CPU", figures(&rig.load_over(settings.period).await?, "% of a core"));
            let own_load = 100.0 * (own_time()? - own_before) / settings.period.as_secs_f64();
            table.note("Idle CPU of all the clients", figures(&[own_load], "% of a core"));
            let each = growth(before, rig.resident_mib()?).map(|mib| mib * 1024.0 / f64::from(count));
            table.at_most("Resident for each", &each, 64.0, "KiB");
            let (killed, own_before) = (Instant::now(), own_time()?);
            rig.kill_active()?;
            flow.fill(&producer, count.into()).await?;
            anyhow::Ok((killed, own_before))
        };
        let (commits, (killed, own_before)) = tokio::try_join!(clients, fail_over)?;
        let seconds: Vec<_> = commits.iter().map(|commit| (*commit - killed).as_secs_f64()).collect();
        let [first, last] = [f64::min, f64::max].map(|pick| seconds.iter().copied().fold(f64::NAN, pick));
        table.note("From SIGKILL to the first and the median commit", figures(&[first, median(&seconds)], "s"));
        table.at_most("Until all have got and committed", &[last], 3.0, "s");
        let own_time = usage::processor_seconds(std::process::id())? - own_before;
        table.note("CPU time of all the clients since the kill", figures(&[own_time], "s"));
        table.account("Messages", flow.account());
        Ok(())
    })
    .await
}

/// Returns when each committed.
async fn get_one_each(
    options: Options,
    flow: Arc<Flow>,
    count: u32,
    all_waiting: oneshot::Sender<()>,
) -> Result<Vec<Instant>> {
    let open = async |_| {
        let session = options.clone().connect().await?;
        let input = session.open(flow.queue).await?;
        anyhow::Ok((session, input))
    };
    let (mut opened, mut clients) =
        (stream::iter(0..count).map(open).buffer_unordered(CONNECTING_AT_ONCE), JoinSet::new());
    while let Some((session, mut input)) = opened.try_next().await.context("a client cannot connect")? {
        let flow = flow.clone();
        clients.spawn(async move {
            flow.receive(&mut View::default(), &input.get().await?.body);
            session.commit().await?;
            // They stay connected, or the last would have the queue manager to themselves.
            anyhow::Ok((Instant::now(), session, input))
        });
    }
    let _ = all_waiting.send(());
    let mut done: Vec<(Instant, Session, _)> = Vec::new();
    loop {
        let is_fed = flow.account().messages > 0;
        match tokio::time::timeout(PATIENCE, clients.join_next()).await {
            Ok(Some(client)) => done.push(client??),
            Ok(None) => return Ok(done.iter().map(|(commit, ..)| *commit).collect()),
            Err(_) => ensure!(!is_fed, "only {} clients got a message", done.len()),
        }
    }
}

fn allow_files(needed: u64) -> Result<()> {
    crate::allow_many_connections();
    let most = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
    ensure!(most >= needed, "the clients need {needed} open files, and may have only {most}");
    Ok(())
}
