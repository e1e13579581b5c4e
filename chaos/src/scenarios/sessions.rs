//! What one session sees when things go wrong around its unit of work.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use keelmq_client::{Message, Reason};
use keelmq_faults::Point;
use keelmq_model::{AcknowledgeRequest, GetRequest};
use keelmq_proto::QueueManagerClient;

use crate::checker::Kind;
use crate::client::Client;
use crate::faults::Fault;
use crate::history::{Item, Queue};
use crate::proxy::Proxy;
use crate::run::Run;
use crate::runtime::{RUNTIME, pause, within};
use crate::workloads::{self, SCRATCH};

const HOUR: Duration = Duration::from_secs(3600);

/// Opens a unit of work with a get of a new message, and a put.
fn open_unit(run: &Run, client: &mut Client) -> Result<Item> {
    run.wait("opening a unit of work", async {
        client.send(Queue::Scripted, &[64]).await?;
        let held = client.get(Queue::Scripted, HOUR).await?.context("no message came")?;
        client.put(Queue::Kept, 0, 64).await?;
        anyhow::Ok(held)
    })
}

fn unary(run: &mut Run, place: usize) -> Result<QueueManagerClient> {
    let address = run.cluster.member(place).address.clone();
    run.wait("connecting", crate::security::dialer().connect(&address))
}

fn get_request() -> GetRequest {
    GetRequest { queue: SCRATCH.into(), ..GetRequest::default() }
}

pub(super) fn long_freeze(run: &mut Run) -> Result<()> {
    let (mut client, session, active) = (run.client()?, run.session()?, run.active()?);
    open_unit(run, &mut client)?;
    run.inject(Fault::Freeze, active)?;
    run.await_service()?;
    run.wait("a put", session.send(SCRATCH, Message::text("fresh")))?;
    pause(6_000);
    // The kernel takes the request while the member sleeps, so it is among the first things that the member sees.
    let mut pinned = unary(run, active)?;
    let get = RUNTIME.spawn(async move { pinned.get(get_request()).await });
    pause(200);
    run.cluster.set_frozen(active, false)?;
    let answer = run.wait("a get from the thawed member", get)?;
    ensure!(
        !answer.is_ok_and(|it| it.into_inner().message.is_none()),
        "the thawed member said that there is no message"
    );
    run.heal()?;
    run.wait("the commit", client.commit())
}

pub(super) fn kill_around_commit(run: &mut Run) -> Result<()> {
    for point in Point::ALL[..6].repeat(2) {
        let active = run.active()?;
        run.survive(Fault::KillAt(point), active)?;
    }
    Ok(())
}

fn behind_proxy(run: &mut Run) -> Result<(Proxy, Client)> {
    let proxy = run.wait("starting a proxy", Proxy::start(run.connection_list(), None))?;
    let client = run.client_at(&proxy.address)?;
    Ok((proxy, client))
}

pub(super) fn late_requests(run: &mut Run) -> Result<()> {
    let ((proxy, mut client), mut rival) = (behind_proxy(run)?, run.client()?);
    open_unit(run, &mut client)?;
    // The commit is kept back, and so is the hello of the first attempt to reconnect.
    proxy.trap(2);
    run.wait("the first commit", client.commit())?;
    let held = open_unit(run, &mut client)?;
    ensure!(proxy.release() == 2, "the proxy did not trap both requests");
    let taken = run.wait("the rival's get", rival.get(Queue::Scripted, Duration::from_secs(2)))?;
    if taken.is_some() {
        run.violate(Kind::HoldStolen, format!("a rival got {held}, which a connected session held"));
        run.wait("the rival's commit", rival.commit())?;
    }
    run.wait("the second commit", client.commit())
}

pub(super) fn fail_over_in_unit(run: &mut Run) -> Result<()> {
    let mut client = run.client()?;
    for fault in [Fault::Kill, Fault::Stop, Fault::Switchover, Fault::Freeze, Fault::KillAll] {
        open_unit(run, &mut client)?;
        let active = run.active()?;
        run.inject(fault, active)?;
        if fault == Fault::KillAll {
            run.cluster.mend()?;
        }
        let rest = async {
            client.put(Queue::Batches, 0, 64).await?;
            client.commit().await
        };
        run.wait(&format!("the rest of the unit after {fault:?}"), rest)?;
        run.heal()?;
    }
    Ok(())
}

pub(super) fn abandoned_put(run: &mut Run) -> Result<()> {
    let mut client = run.client()?;
    for loses_active in [false, true] {
        let places = run.trio()?;
        places.into_iter().try_for_each(|place| run.inject(Fault::Freeze, place))?;
        let put = within(Duration::from_millis(200), "a put", client.put(Queue::Kept, 0, 64));
        ensure!(put.is_err(), "a frozen member answered");
        if loses_active {
            run.inject(Fault::Kill, places[0])?;
        }
        run.heal()?;
        run.wait("a backout and a new put", async {
            client.backout().await?;
            client.put(Queue::Kept, 0, 64).await?;
            client.commit().await
        })?;
    }
    Ok(())
}

pub(super) fn old_acknowledgements(run: &mut Run) -> Result<()> {
    let (mut client, session, active) = (run.client()?, run.session()?, run.active()?);
    let mut calls = unary(run, active)?;
    let acknowledgement = run.wait("a get and its acknowledgement", async {
        session.send(SCRATCH, Message::text("first")).await?;
        let request = AcknowledgeRequest { receipt: calls.get(get_request()).await?.into_inner().receipt };
        calls.acknowledge(request.clone()).await?;
        session.send(SCRATCH, Message::text("second")).await?;
        anyhow::Ok(request)
    })?;
    open_unit(run, &mut client)?;
    for fault in [Fault::Switchover, Fault::Kill].repeat(3) {
        let active = run.active()?;
        run.survive(fault, active)?;
        let active = run.active()?;
        let mut calls = unary(run, active)?;
        // Either answer will do, as long as it removes nothing.
        let _ = run.wait("an old acknowledgement", calls.acknowledge(acknowledgement.clone()));
    }
    ensure!(run.wait("an inquiry", workloads::depth(&session, SCRATCH))? == 1, "an old receipt removed a message");
    run.wait("the commit", client.commit())
}

pub(super) fn jump_clocks(run: &mut Run) -> Result<()> {
    let (session, [first, second, third]) = (run.session()?, run.trio()?);
    let hour_ms = HOUR.as_millis() as i64;
    let mut input = run.wait("puts that expire", async {
        session.send(SCRATCH, Message::text("brief").with_expiry(HOUR)).await?;
        session.send(SCRATCH, Message::text("lasting").with_expiry(10 * HOUR)).await?;
        session.open(SCRATCH).await
    })?;
    let mut left_ms = 8 * hour_ms as u64;
    for (place, offset_ms) in [(first, 2 * hour_ms), (second, -5 * hour_ms), (third, 0), (first, -hour_ms)] {
        run.set_clock(place, offset_ms)?;
        run.switch_to(place)?;
        run.await_service()?;
        let message = run.wait("a get", input.get())?;
        run.wait("a backout", session.backout())?;
        ensure!(message.body == "lasting", "an expired message was delivered");
        let now_ms = message.descriptor().expiry_ms.context("the expiry is gone")?;
        ensure!(now_ms <= left_ms, "time went back: {left_ms} ms of life became {now_ms} ms");
        left_ms = now_ms;
    }
    Ok(())
}

pub(super) fn silent_client(run: &mut Run) -> Result<()> {
    let ((proxy, mut client), mut rival) = (behind_proxy(run)?, run.client()?);
    let held = open_unit(run, &mut client)?;
    let start = Instant::now();
    proxy.set_silent(true);
    let taken = run.wait("waiting for the silent client's message", rival.get(Queue::Scripted, HOUR))?;
    ensure!(taken == Some(held), "the rival got {taken:?}");
    run.notes.push(format!("the hold was released after {:.1?}", start.elapsed()));
    run.wait("the rival's commit", rival.commit())?;
    run.until("the client to notice", |_| Ok((client.connection_events() > 0).then_some(())))?;
    proxy.set_silent(false);
    let commit = run.wait("the commit", async { anyhow::Ok(client.commit().await) })?;
    ensure!(commit.as_ref().is_err_and(|it| it.reason() == Reason::BACKED_OUT), "the late commit gave {commit:?}");
    Ok(())
}
