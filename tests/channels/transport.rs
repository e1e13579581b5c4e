//! Finding a partner, the door, and the benchmark.

use std::time::Instant;

use keelmq_client::Reason;
use keelmq_local::free_addresses;
use keelmq_model::channel_frame::Body;
use keelmq_model::{Caller, ChannelFrame, Offer, PROTOCOL_VERSION, PutRequest, Transfer};
use tokio_stream::StreamExt;

use super::Pair;
use crate::membership::command;
use crate::support::*;

#[tokio::test]
async fn a_silent_address_does_not_hold_up_the_next() {
    let pair = Pair::started(1, 1).await;
    let silent = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let started = Instant::now();
    pair.join(&format!("{},{}", silent.local_addr().unwrap(), pair.far.connection_list()), "").await;
    assert!(started.elapsed() < keelmq_proto::PING_TIMEOUT, "it took {:?}", started.elapsed());
}

#[tokio::test]
async fn an_address_of_another_queue_manager_is_passed_over_or_else_reported() {
    let pair = Pair::started(1, 1).await;
    let (right, wrong) = (pair.far.connection_name(), pair.near.connection_name());
    pair.join(&right, "").await;
    let lead_to = async |address: &str| {
        mqsc(&pair.sender, "STOP CHANNEL(LINK)").await;
        until("the channel to stop", async || pair.status("STATUS").await == "STOPPED").await;
        mqsc(&pair.sender, &format!("ALTER CHANNEL(LINK) CHLTYPE(SDR) CONNAME('{address}')")).await;
        pair.sender.command(keelmq_mqsc::command("PING CHANNEL(LINK)").unwrap()).await
    };
    assert_eq!(reason(lead_to(&wrong).await), Reason::Q_MGR_NAME_ERROR);
    let nowhere = free_addresses(1).unwrap().remove(0);
    assert_contains(&lead_to(&nowhere).await.unwrap_err().to_string(), &format!("{nowhere}: Connection refused"));
    lead_to(&format!("{wrong},{right}")).await.unwrap();
    mqsc(&pair.sender, "START CHANNEL(LINK)").await;
    pair.assert_delivers(0..10).await;
}

#[tokio::test]
async fn messages_larger_than_every_window_keep_their_place() {
    let pair = Pair::started(1, 1).await;
    let limit = "MAXMSGL(30000000)";
    for (session, queue) in [(&pair.sender, "QM2"), (&pair.receiver, "IN")] {
        mqsc(session, &format!("ALTER QMGR {limit}")).await;
        mqsc(session, &format!("ALTER QLOCAL({queue}) {limit}")).await;
    }
    pair.join(&pair.far.connection_name(), limit).await;
    let bodies = vec!["a".repeat(20 << 20), "b".into(), "c".repeat(20 << 20), "d".repeat(20 << 20), "e".into()];
    send_all(&pair.sender, "FAR", bodies.clone()).await;
    pair.assert_arrives(bodies).await;
}

#[tokio::test]
async fn a_unary_put_can_name_a_queue_manager() {
    let pair = Pair::started(1, 1).await;
    pair.join(&pair.far.connection_name(), "").await;
    let mut stub = pair.near.dialer().connect(&pair.near.members[0].address).await.unwrap();
    let (queue, queue_manager) = ("IN".into(), "QM2".into());
    stub.put(PutRequest { queue, queue_manager, message: Some("far".into()), ..PutRequest::default() }).await.unwrap();
    pair.assert_arrives(vec!["far".into()]).await;
}

#[tokio::test]
async fn a_stream_that_starts_wrongly_is_refused_and_a_claimed_address_is_not_believed() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE CHANNEL(LINK) CHLTYPE(RCVR)").await;
    let connection = fixture.dialer().open(&fixture.members[0].address).await.unwrap();
    let open = async |body| {
        let first = ChannelFrame { body: Some(body), peer: "claimed".into(), ..ChannelFrame::default() };
        connection.channel(tokio_stream::once(first).chain(tokio_stream::pending())).await
    };
    assert_contains(
        open(Body::Transfer(Transfer::default())).await.err().unwrap().message(),
        "must begin with an offer",
    );
    let (channel, queue_manager) = ("LINK".into(), "QM2".into());
    let caller =
        Caller { protocol_version: PROTOCOL_VERSION, channel, queue_manager, identity: 1, ..Caller::default() };
    let offer = Offer { caller: Some(caller), run: 1, ..Offer::default() };
    let mut answers = open(Body::Offer(offer)).await.unwrap();
    assert!(matches!(answers.message().await.unwrap().unwrap().body, Some(Body::Agreement(_))));
    assert_eq!(show(&session, "DISPLAY CHSTATUS(LINK) CONNAME", "CONNAME").await, ["127.0.0.1"]);
}

#[tokio::test]
async fn the_benchmark_accounts_for_every_message_and_leaves_nothing_behind() {
    let pair = Pair::started(1, 1).await;
    let line =
        format!("bench channel --to {} --duration 200ms --warm-up 0s --window 8 --json", pair.far.connection_list());
    let report: serde_json::Value = serde_json::from_str(&command(&pair.near, &line).await.succeeds()).unwrap();
    assert!(["per_second", "local_per_second", "ratio"].iter().all(|field| report[field].is_number()), "{report}");
    for session in [&pair.sender, &pair.receiver] {
        for display in ["DISPLAY QUEUE(BENCH*) DESCR", "DISPLAY CHANNEL(BENCH*) DESCR"] {
            assert_eq!(show(session, display, "DESCR").await, [""; 0]);
        }
    }
}
