//! Quiescing, held delivery, idempotency keys and comparing members.

use std::time::Duration;

use keelmq_client::Reason;
use keelmq_model::{IdempotencyKey, Message, PutRequest};

use crate::support::*;

async fn command(fixture: &Fixture, words: &str, input: &str) -> Finished {
    run(keelmq(words.split(' ').chain(["--conn", &fixture.connection_list()])), input).await
}

#[tokio::test]
async fn quiescing_waits_for_open_work_and_turns_newcomers_away() {
    let (mut fixture, worker) = Fixture::started(3).await;
    let polite = fixture.options().fail_if_quiescing().connect().await.unwrap();
    let mut waiting = polite.open("OUT").await.unwrap();
    worker.put("IN", "open work").await.unwrap();

    let mut quiesce = Process::start(keelmq(["quiesce", "--wait", "90s", "--conn", &fixture.connection_list()]));
    assert_eq!(reason(soon("the get to end", waiting.get()).await), Reason::Q_MGR_QUIESCING);
    quiesce.says("still open: 1").await;
    worker.commit().await.unwrap();
    quiesce.finish().await.succeeds();

    fixture.kill_active().await;
    assert_eq!(reason(fixture.options().connect().await), Reason::Q_MGR_QUIESCING);
    command(&fixture, "put IN", "late").await.fails(1, "2161");
    assert_contains(&command(&fixture, "mqsc", "DISPLAY QLOCAL(IN) CURDEPTH").await.succeeds(), "CURDEPTH(1)");
    assert_contains(&command(&fixture, "status", "").await.succeeds(), "quiescing");
    command(&fixture, "resume", "").await.succeeds();
    assert_drains(&fixture.connect().await, "IN", ["open work"]).await;
}

#[tokio::test]
async fn held_delivery_lasts_through_a_restart() {
    let (mut fixture, session) = Fixture::started(1).await;
    command(&fixture, "delivery hold", "").await.succeeds();
    session.send("IN", "kept").await.unwrap();
    fixture.crash_and_restart().await;
    command(&fixture, "get IN", "").await.fails(1, "keelmq delivery release");
    command(&fixture, "delivery release", "").await.succeeds();
    assert_eq!(command(&fixture, "get IN", "").await.succeeds(), "kept\n");
}

#[tokio::test]
async fn a_key_puts_once_through_every_door() {
    let (mut fixture, session) = Fixture::started(3).await;
    let id = session.send_once("IN", "invoice-1", "first").await.unwrap();
    assert_drains(&session, "IN", ["first"]).await;
    command(&fixture, "put OUT --idempotency-key batch", "1\n2\n").await.succeeds();
    fixture.crash_and_restart().await;

    let restarted = fixture.connect().await;
    assert_eq!(restarted.put_once("IN", "invoice-1", "again").await.unwrap(), id);
    restarted.commit().await.unwrap();
    for address in fixture.addresses() {
        let (message, idempotency_key) = (Some(Message::text("again")), Some(IdempotencyKey::new("invoice-1")));
        let request = PutRequest { queue: "IN".into(), message, idempotency_key, ..PutRequest::default() };
        let answer = keelmq_proto::Dialer::default().connect(&address).await.unwrap().put(request).await.unwrap();
        assert_eq!(answer.into_inner().message_id, id.0[..]);
    }
    assert_empty(&restarted, "IN").await;
    // Another file under the same name is not taken for the first.
    command(&fixture, "put OUT --idempotency-key batch", "1\n2\n3\n").await.succeeds();
    command(&fixture, "put OUT --idempotency-key batch", "one\n").await.succeeds();
    assert_drains(&restarted, "OUT", ["1", "2", "3", "one"]).await;

    let too_long = IdempotencyKey::new("key").remembered_for(Duration::from_secs(8 * 24 * 3600));
    assert_eq!(reason(restarted.send_once("IN", too_long, "x").await), Reason::OPTIONS_ERROR);
}

#[tokio::test]
async fn verify_agrees_under_load_and_says_who_could_not_be_checked() {
    let (mut fixture, session) = Fixture::started_with(3, &["--checkpoint-mib", "1"]).await;
    send_all(&session, "OUT", (0..3000).map(|_| vec![7; 1000])).await;
    let load = async {
        let mut input = session.consume("OUT").await.unwrap();
        loop {
            session.start_put("OUT", Message::new(next(&mut input).await.body)).await;
            session.commit().await.unwrap();
        }
    };
    let output = tokio::select! {
        finished = command(&fixture, "verify --json", "") => finished.succeeds(),
        never = load => never,
    };
    let report: serde_json::Value = serde_json::from_str(&output).unwrap();
    // The audit trail is messages too.
    let messages: i64 = 3000 + attribute(&session, "SYSTEM.AUDIT.QUEUE", "CURDEPTH").await;
    assert_eq!((&report["equal"], &report["members"][2]["messages"]), (&true.into(), &messages.into()));

    let killed = fixture.kill_active().await;
    let finished = command(&fixture, "verify", "").await;
    assert_contains(&finished.output, &format!("{}  Connection refused", fixture.members[killed].name));
    finished.fails(1, "not every member could be checked");
}
