//! Outages as a client sees them: events, deadlines, a bounded close, broken sockets and relays.

use std::time::{Duration, Instant};

use keelmq_client::{Event, Reason, blocking};
use keelmq_local::free_addresses;
use tokio::sync::mpsc;

use crate::support::*;

#[tokio::test]
async fn an_outage_ends_only_the_sessions_whose_deadline_it_passes() {
    let (mut fixture, within) = Fixture::started(1).await;
    let (sender, mut events) = mpsc::unbounded_channel();
    let for_ever = fixture.options().reconnect_deadline(None).on_event(move |event| drop(sender.send(event)));
    let for_ever = for_ever.connect().await.unwrap();
    let deadline = Duration::from_millis(500);
    let hasty = fixture.options().reconnect_deadline(Some(deadline)).connect().await.unwrap();
    hasty.put("OUT", "abandoned").await.unwrap();
    let mut input = hasty.open("IN").await.unwrap();

    let start = Instant::now();
    assert!(fixture.members[0].stop().await.unwrap().success());
    assert!(matches!(soon("an event", events.recv()).await, Some(Event::Reconnecting { .. })));
    let noticed = Instant::now();
    let sent = for_ever.start_send("OUT", "for ever").await;
    assert_eq!(reason(soon("the deadline", input.get()).await), Reason::RECONNECT_TIMED_OUT);
    assert!(start.elapsed() >= deadline);

    let outage = noticed.elapsed();
    fixture.start_all().await.unwrap();
    sent.await.unwrap();
    let Some(Event::Reconnected { address, gap }) = soon("an event", events.recv()).await else { panic!("no event") };
    assert_eq!(address, fixture.members[0].address);
    assert!((outage..=start.elapsed()).contains(&gap), "{gap:?}");
    assert!(hasty.commit().await.is_err());
    within.send("OUT", "within").await.unwrap();
    assert_drains(&within, "OUT", ["for ever", "within"]).await;
}

#[tokio::test]
async fn close_and_connect_are_bounded_while_all_members_are_frozen() {
    let (fixture, observer) = Fixture::started(3).await;
    let options = fixture.options().reconnect_deadline(None).close_timeout(MOMENT);
    let session = options.clone().connect().await.unwrap();
    let blocking = blocking::Session::connect_with(options.clone()).unwrap();
    blocking.put("IN", "uncommitted").unwrap();
    fixture.freeze(&[0, 1, 2]);
    session.start_send("OUT", "in doubt").await;
    assert_eq!(reason(soon("the close", session.close()).await), Reason::CALL_INTERRUPTED);
    soon("the drop", tokio::task::spawn_blocking(|| drop(blocking))).await.unwrap();
    assert_eq!(reason(soon("the connect", options.connect_timeout(MOMENT).connect()).await), Reason(2538));
    fixture.thaw(&[0, 1, 2]);
    assert_empty(&observer, "IN").await;
}

#[tokio::test]
async fn a_broken_socket_repeats_neither_a_put_nor_a_receive() {
    let (fixture, observer) = Fixture::started(1).await;
    let proxy = Proxy::to(&fixture.members[0].address).await;
    let session = options(&proxy.address).connect().await.unwrap();
    send_all(&session, "IN", numbers(0..3)).await;
    let mut input = session.consume("IN").await.unwrap();
    assert_eq!(text(&input.receive(PATIENCE).await.unwrap().unwrap()), "0");
    proxy.lose_answers();
    let (received, sent, ()) = tokio::join!(input.receive(PATIENCE), session.send("OUT", "once"), async {
        until("the put", async || attribute(&observer, "OUT", "CURDEPTH").await == 1).await;
        proxy.cut();
    });
    assert_eq!(text(&received.unwrap().unwrap()), "1");
    input.close().await.unwrap();
    assert_drains(&session, "IN", ["2"]).await;
    assert_eq!(next(&mut session.open("OUT").await.unwrap()).await.id(), sent.unwrap());
    session.commit().await.unwrap();
    assert_empty(&session, "OUT").await;
}

#[tokio::test]
async fn a_consumer_that_stays_away_loses_its_unit_to_another() {
    let (fixture, rival) = Fixture::started(1).await;
    let proxy = Proxy::to(&fixture.members[0].address).await;
    let session = options(&proxy.address).connect().await.unwrap();
    session.send("IN", "order").await.unwrap();
    let mut input = session.consume("IN").await.unwrap();
    session.put("OUT", next(&mut input).await).await.unwrap();
    proxy.cut();
    proxy.lose_answers();
    assert_drains(&rival, "IN", ["order"]).await;
    proxy.cut();
    assert_eq!(reason(session.commit().await), Reason::BACKED_OUT);
    assert_empty(&rival, "OUT").await;
    rival.send("IN", "next").await.unwrap();
    assert_eq!(text(&next(&mut input).await), "next");
    session.commit().await.unwrap();
}

#[tokio::test]
async fn a_standby_relays_when_the_advertised_address_cannot_be_reached() {
    let (directory, addresses) = (tempfile::tempdir().unwrap(), free_addresses(3).unwrap());
    let proxies = [Proxy::to(&addresses[0]).await, Proxy::to(&addresses[1]).await, Proxy::to(&addresses[2]).await];
    let list = format!("a={},b={},c={}", proxies[0].address, proxies[1].address, proxies[2].address);
    let start = |(name, listen): (&str, &String)| {
        let mut command = keelmq(["serve", "--qmgr", "QM1", "--name", name, "--listen", listen, "--members", &list]);
        command.arg("--data").arg(directory.path().join(name));
        Some(Process::start(command))
    };
    let mut members: Vec<_> = ["a", "b", "c"].into_iter().zip(&addresses).map(start).collect();
    let mut active = None;
    until("the members", async || {
        let Ok((_, status)) = keelmq_proto::Dialer::default().ask_status(&addresses).await else { return false };
        active = status.members.iter().position(|member| member.role == "active");
        active.is_some() && status.members.iter().all(|member| member.in_sync)
    })
    .await;
    let active = active.unwrap();

    let session = options(&addresses[(active + 1) % 3]).application(Proxy::OUTSIDER).connect().await.unwrap();
    define_queues(&session).await;
    send_all(&session, "IN", numbers(0..100)).await;
    session.put("IN", "100").await.unwrap();
    members[active] = None;
    session.commit().await.unwrap();
    assert_drains(&session, "IN", numbers(0..101)).await;
    assert!(proxies.iter().any(|proxy| proxy.turned_away() > 0));
}
