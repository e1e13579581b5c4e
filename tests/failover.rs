//! Losing the active member around a commit, with puts and gets in flight.

use std::cell::Cell;
use std::time::Duration;

use keelmq_client::{Input, Reason, Session};
use keelmq_local::Signal;

use crate::support::*;

/// Fills `IN` with ten messages, and opens a unit of work that moves the first five to `OUT`.
async fn open_unit(session: &Session) -> Input {
    send_all(session, "IN", numbers(0..10)).await;
    let mut input = session.consume("IN").await.unwrap();
    for _ in 0..5 {
        session.put("OUT", next(&mut input).await).await.unwrap();
    }
    input
}

/// Checks that the unit committed exactly once, and that its handle still gives the rest, never backed out.
async fn assert_committed_once(session: &Session, mut input: Input) {
    for expected in numbers(5..10) {
        let message = next(&mut input).await;
        assert_eq!((text(&message), message.backout_count()), (expected, 0));
    }
    session.commit().await.unwrap();
    assert_empty(session, "IN").await;
    assert_drains(session, "OUT", numbers(0..5)).await;
}

#[tokio::test]
async fn a_kill_before_the_commit() {
    let (mut fixture, session) = Fixture::started(3).await;
    let input = open_unit(&session).await;
    fixture.kill_active().await;
    let other = fixture.connect().await;
    assert_eq!(other.open("OUT").await.unwrap().get_with(Duration::ZERO).await.unwrap(), None);
    session.commit().await.unwrap();
    assert_committed_once(&session, input).await;
}

#[tokio::test]
async fn a_kill_while_the_commit_awaits_a_majority() {
    let (mut fixture, session) = Fixture::started(3).await;
    mqsc(&session, "DEFINE QLOCAL(PLAIN)").await;
    let input = open_unit(&session).await;
    let active = fixture.active().await.unwrap();
    let standbys = fixture.others(active);
    fixture.freeze(&standbys);
    let mut sent = session.start_send("PLAIN", "once").await.into_future();
    let mut commit = session.start_commit().await.into_future();
    tokio::join!(assert_waits(&mut sent), assert_waits(&mut commit));
    fixture.members[active].kill();
    fixture.thaw(&standbys);
    tokio::try_join!(sent, commit).unwrap();
    assert_committed_once(&session, input).await;
    assert_drains(&session, "PLAIN", ["once"]).await;
}

#[tokio::test]
async fn a_kill_after_the_commit_but_before_its_answer() {
    let (mut fixture, observer) = Fixture::started(3).await;
    mqsc(&observer, "DEFINE QLOCAL(PLAIN) MAXDEPTH(1)").await;
    let active = fixture.active().await.unwrap();
    let proxy = Proxy::to(&fixture.members[active].address).await;
    let session = options(&proxy.address).connect().await.unwrap();
    let input = open_unit(&session).await;
    proxy.lose_answers();
    let (accepted, refused) = (session.start_send("PLAIN", "fits").await, session.start_send("PLAIN", "full").await);
    let commit = session.start_commit().await;
    until("the commit to take effect", async || attribute(&observer, "OUT", "CURDEPTH").await == 5).await;
    // The refused put would fit now, but its outcome is already decided.
    assert_drains(&observer, "PLAIN", ["fits"]).await;
    fixture.members[active].kill();
    proxy.cut();
    commit.await.unwrap();
    accepted.await.unwrap();
    assert_eq!(reason(refused.await), Reason::Q_FULL);
    assert_empty(&session, "PLAIN").await;
    assert_committed_once(&session, input).await;
}

#[tokio::test]
async fn a_frozen_active_member_is_replaced_and_does_no_harm_when_it_wakes() {
    let (mut fixture, session) = Fixture::started(3).await;
    let input = open_unit(&session).await;
    let active = fixture.active().await.unwrap();
    fixture.freeze(&[active]);
    session.commit().await.unwrap();
    fixture.thaw(&[active]);
    fixture.start_all().await.unwrap();
    assert_committed_once(&session, input).await;
}

#[tokio::test]
async fn a_normal_stop_and_a_switchover_keep_the_unit_of_work() {
    let (mut fixture, session) = Fixture::started(3).await;
    let input = open_unit(&session).await;
    let active = fixture.active().await.unwrap();
    assert!(fixture.members[active].stop().await.unwrap().success());
    session.commit().await.unwrap();
    assert_committed_once(&session, input).await;

    fixture.start_all().await.unwrap();
    let input = open_unit(&session).await;
    fixture.make_active(active).await;
    session.commit().await.unwrap();
    assert_committed_once(&session, input).await;
}

#[tokio::test]
async fn a_backout_in_flight_counts_once_and_consumers_carry_on() {
    let (mut fixture, session) = Fixture::started(3).await;
    let idle = fixture.connect().await;
    let mut replies = idle.open("OUT").await.unwrap();
    let mut waiting = Box::pin(replies.get());
    assert_waits(&mut waiting).await;
    let mut input = open_unit(&session).await;
    let active = fixture.active().await.unwrap();
    let standbys = fixture.others(active);
    fixture.freeze(&standbys);
    let mut backout = Box::pin(session.backout());
    assert_waits(&mut backout).await;
    fixture.members[active].kill();
    fixture.thaw(&standbys);
    backout.await.unwrap();
    for number in 0..10 {
        let message = next(&mut input).await;
        assert_eq!((text(&message), message.backout_count()), (number.to_string(), u32::from(number < 5)));
        session.commit().await.unwrap();
    }
    session.send("OUT", "first").await.unwrap();
    assert_eq!(text(&soon("the waiting get", waiting).await.unwrap()), "first");
}

#[tokio::test]
async fn repeated_kills_under_load_lose_repeat_and_reorder_nothing() {
    let seed = std::env::var("SEED").map_or(1, |seed| seed.parse().unwrap());
    let (mut fixture, producer) = Fixture::started(3).await;
    let mover = fixture.connect().await;
    let (stop, moved) = (Cell::new(false), Cell::new(0));

    let produce = async {
        let (mut random, mut count) = (fastrand::Rng::with_seed(seed), 0);
        while !stop.get() {
            until("the mover", async || count < moved.get() + 300).await;
            let batch = numbers(count..count + random.usize(1..40));
            count += batch.len();
            if random.bool() {
                for body in batch {
                    producer.start_put("IN", body).await;
                }
                producer.commit().await.unwrap();
            } else {
                send_all(&producer, "IN", batch).await;
            }
        }
        producer.send("IN", "end").await.unwrap();
        count
    };
    let relay = async {
        let (mut random, mut input) = (fastrand::Rng::with_seed(seed + 1), mover.consume("IN").await.unwrap());
        loop {
            let (size, mut count, mut ended) = (random.usize(1..30), 0, false);
            while count < size && !ended {
                let message = next(&mut input).await;
                ended = message.body == "end";
                assert!(ended || text(&message) == (moved.get() + count).to_string(), "{message:?} after {moved:?}");
                mover.start_put("OUT", message).await;
                count += 1;
            }
            match mover.commit().await {
                Ok(()) if ended => break,
                Ok(()) => moved.set(moved.get() + count),
                // On a busy machine the resume can miss its grace. The same messages must then come again.
                Err(error) => assert_eq!(error.reason(), Reason::BACKED_OUT),
            }
        }
    };
    let disturb = async {
        let mut random = fastrand::Rng::with_seed(seed + 2);
        for signal in [Signal::KILL, Signal::KILL, Signal::TERM, Signal::KILL, Signal::KILL, Signal::KILL] {
            let target = moved.get() + random.usize(100..400);
            until("progress", async || moved.get() >= target).await;
            tokio::time::sleep(Duration::from_millis(random.u64(0..10))).await;
            let active = fixture.active().await.unwrap();
            fixture.members[active].signal(signal).unwrap();
            fixture.members[active].await_exit().await.unwrap();
            fixture.start_all().await.unwrap();
        }
        stop.set(true);
    };
    let (count, (), ()) = tokio::join!(produce, relay, disturb);
    assert_empty(&mover, "IN").await;
    assert_drains(&mover, "OUT", numbers(0..count).into_iter().chain(["end".into()])).await;
}
