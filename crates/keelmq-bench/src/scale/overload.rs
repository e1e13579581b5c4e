//! `overload`: what a client that asks too much does to the members, and to a bystander.

use std::cell::RefCell;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::Result;
use futures_util::future::try_join_all;
use keelmq_client::Reason;

use super::flow::{Flow, Pace, lasting};
use super::hogs::{self, Hog, Refusals};
use super::large::P99_MS;
use super::rig::{PATIENCE, Rig, on_own_thread};
use super::table::{Table, figures};
use super::{Settings, chosen};
use crate::arguments::name;
use crate::ledger::View;

/// The bystander has several sessions, so that rounds which meet the goal never queue behind one another.
const SESSIONS: u32 = 10;
/// Each session's rounds in a second.
const RATE: u32 = 10;

pub(super) async fn check(settings: &Settings, table: &mut Table) -> Result<()> {
    for hog in chosen(&settings.hogs) {
        table.begin(format!("overload: {}", name(hog)));
        let result = Rig::run(settings, async |rig| beside(*hog, rig, settings, table).await).await;
        table.failure(result);
    }
    Ok(())
}

async fn beside(hog: Hog, rig: &Rig, settings: &Settings, table: &mut Table) -> Result<()> {
    let flow = Flow::new("BYSTANDER", &[1 << 10])?;
    rig.define(&[flow.queue, hogs::QUEUE]).await?;
    let term = rig.term().await?;
    stand_by(rig, &flow, lasting(settings.period / 2)).await?;
    table.note("Bystander alone, p99", figures(&[flow.take_latency().p99_ms], "ms"));

    let is_pressing = Arc::new(AtomicBool::new(true));
    let scene = hogs::Scene::new(rig.options.clone(), settings, is_pressing.clone())?;
    let hog = on_own_thread(move || scene.play(hog));
    let ((seen, account), refusals) = tokio::try_join!(hog, stand_by(rig, &flow, || is_pressing.load(Relaxed)))?;

    let latency = flow.take_latency();
    table.note("What it met", seen);
    table.at_most("Peak resident", &rig.peak_mib()?, settings.bound_mib.into(), "MiB");
    table.at_most("Bystander, p99", &[latency.p99_ms], P99_MS, "ms");
    table.note("Bystander, worst", figures(&[latency.worst_ms], "ms"));
    table.judge("Bystander's calls", &refusals, "no refusal", refusals.is_empty());
    table.no_election(term, rig.term().await?);
    table.account("Bystander's messages", flow.account());
    account.into_iter().for_each(|account| table.account("Its messages", account));
    Ok(())
}

async fn stand_by(rig: &Rig, flow: &Flow, is_going: impl Fn() -> bool) -> Result<Refusals> {
    let refusals = RefCell::default();
    try_join_all((0..SESSIONS).map(|number| go_round(rig, flow, number, &is_going, &refusals))).await?;
    flow.drain(&rig.options).await?;
    Ok(refusals.into_inner())
}

/// Each round is a put, a commit, a get and a commit, and is timed from when it was due.
async fn go_round(
    rig: &Rig,
    flow: &Flow,
    number: u32,
    is_going: impl Fn() -> bool,
    refusals: &RefCell<Refusals>,
) -> Result<()> {
    let session = rig.broker().session().await?;
    let mut input = session.open(flow.queue).await?;
    tokio::time::sleep(Duration::from_secs(1) * number / (RATE * SESSIONS)).await;
    let (mut pace, mut view) = (Pace::new(RATE, is_going), View::default());
    while let Some(due) = pace.next().await {
        let round = async {
            let (stamp, body) = flow.issue(number as usize);
            session.put(flow.queue, body).await?;
            session.commit().await?;
            flow.confirm(stamp);
            let message = input.get_with(PATIENCE).await?.ok_or(Reason::NO_MSG_AVAILABLE)?;
            session.commit().await.map(|()| flow.receive(&mut view, &message.body))
        };
        let outcome = round.await;
        if refusals.borrow_mut().passes(outcome) {
            flow.answered(due);
        }
    }
    Ok(session.close().await?)
}
