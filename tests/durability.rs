//! Killing every member, across checkpoints, log trimming and snapshots.

use std::ops::Range;
use std::time::Duration;

use keelmq_client::{GetOptions, Id, Message, Session};

use crate::support::*;

const SHORT_LOG: &[&str] = &["--checkpoint-mib=1", "--keep-log-mib=0"];

/// About a KiB, all of which depends on the number.
fn body(number: usize) -> String {
    format!("{number:07} ").repeat(128)
}

fn id(kind: &str, number: usize) -> Id {
    Id::new(format!("{kind}{number}")).unwrap()
}

async fn fill(session: &Session, range: Range<usize>) {
    let message = |number| {
        let message = Message::text(body(number)).with_correlation_id(id("correlation", number));
        message.with(|descriptor| descriptor.message_id = id("message", number).into())
    };
    send_all(session, "IN", range.map(message)).await;
}

async fn consume(session: &Session, range: Range<usize>) {
    let mut input = session.consume("IN").await.unwrap();
    for number in range {
        assert_eq!(text(&next(&mut input).await), body(number));
    }
    session.commit().await.unwrap();
    input.close().await.unwrap();
}

/// Removes one message by its id, and the next by its correlation id.
async fn pick_two(session: &Session, number: usize) {
    let mut input = session.open("IN").await.unwrap();
    let by_id = GetOptions::default().message_id(id("message", number));
    let by_correlation = GetOptions::default().correlation_id(id("correlation", number + 1));
    for (wanted, number) in [(by_id, number), (by_correlation, number + 1)] {
        assert_eq!(text(&input.receive(wanted.wait(PATIENCE)).await.unwrap().unwrap()), body(number));
        assert_eq!(input.receive(wanted.wait(Duration::ZERO)).await.unwrap(), None);
    }
    input.close().await.unwrap();
}

#[tokio::test]
async fn killing_all_keeps_what_was_acknowledged_and_nothing_else() {
    let (mut fixture, session) = Fixture::started_with(3, SHORT_LOG).await;
    for round in 0..3 {
        fill(&session, round * 1500..(round + 1) * 1500).await;
        consume(&session, round * 700..(round + 1) * 700).await;
        session.put("OUT", "never committed").await.unwrap();
        fixture.crash_and_restart().await;
        session.backout().await.unwrap();
        assert_eq!(attribute(&session, "IN", "CURDEPTH").await, (round as i64 + 1) * 800);
    }
    assert_drains(&session, "IN", (2100..4500).map(body)).await;
    fixture.crash_and_restart().await;
    assert_empty(&session, "IN").await;
    assert_empty(&session, "OUT").await;
}

#[tokio::test]
async fn killing_all_in_mid_stream_settles_every_put_once() {
    let (mut fixture, session) = Fixture::started_with(3, SHORT_LOG).await;
    let mut pending = Vec::new();
    for number in 0..4000 {
        pending.push(session.start_send("IN", body(number)).await);
    }
    for (number, put) in pending.into_iter().enumerate() {
        put.await.unwrap();
        if number == 100 {
            fixture.crash_and_restart().await;
        }
    }
    assert_drains(&session, "IN", (0..4000).map(body)).await;
}

#[tokio::test]
async fn a_deep_queue_is_read_back_by_priority_in_order_and_by_id() {
    let (mut fixture, session) = Fixture::started_with(1, SHORT_LOG).await;
    fill(&session, 0..6000).await;
    session.send("IN", Message::text("urgent").with_priority(9)).await.unwrap();
    let mut input = session.open("IN").await.unwrap();
    next(&mut input).await;
    session.backout().await.unwrap();
    fill(&session, 6000..12_000).await;
    pick_two(&session, 3000).await;
    fixture.crash_and_restart().await;
    pick_two(&session, 5000).await;
    let urgent = next(&mut input).await;
    assert_eq!((text(&urgent).as_str(), urgent.backout_count()), ("urgent", 1));
    consume(&session, 0..1000).await;
    fixture.crash_and_restart().await;
    let left = (1000..12_000).filter(|number| ![3000, 3001, 5000, 5001].contains(number));
    assert_drains(&session, "IN", left.map(body)).await;
}

#[tokio::test]
async fn cleared_and_deleted_queues_stay_empty() {
    let (mut fixture, session) = Fixture::started_with(1, SHORT_LOG).await;
    for commands in [&["CLEAR QLOCAL(IN)"][..], &["DELETE QLOCAL(IN) PURGE", "DEFINE QLOCAL(IN)"]] {
        fill(&session, 0..2500).await;
        for command in commands {
            mqsc(&session, command).await;
        }
        session.send("IN", "new").await.unwrap();
        fixture.crash_and_restart().await;
        assert_drains(&session, "IN", ["new"]).await;
    }
}

#[tokio::test]
async fn a_member_that_fell_behind_gets_a_snapshot_and_then_serves_everything() {
    let (mut fixture, session) = Fixture::started_with(3, SHORT_LOG).await;
    fill(&session, 0..1500).await;
    fixture.start_all().await.unwrap();
    let behind = fixture.kill_active().await;
    consume(&session, 0..1000).await;
    mqsc(&session, "DEFINE QLOCAL(LATE) MAXDEPTH(3)").await;
    let mut end = 1500;
    // Nothing tells a user that the log was trimmed, so stay away for longer until it has been.
    for absence in 1.. {
        assert!(absence < 8, "no snapshot was ever needed");
        fixture.members[behind].kill();
        fill(&session, end..end + 4000).await;
        end += 4000;
        tokio::time::sleep(Duration::from_secs(2 + absence)).await;
        fixture.start_all().await.unwrap();
        if fixture.log(behind).contains("receiving a snapshot") {
            break;
        }
    }
    fixture.make_active(behind).await;
    assert_eq!(attribute(&session, "LATE", "MAXDEPTH").await, 3);
    pick_two(&session, 2500).await;
    consume(&session, 1000..2500).await;
    fixture.crash_and_restart().await;
    fixture.make_active(behind).await;
    assert_drains(&session, "IN", (2502..end).map(body)).await;
}
