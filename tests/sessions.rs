//! Units of work, read-ahead, cancelling and dropping, in the async and the blocking client.

use std::time::Duration;

use keelmq_client::{GetOptions, Message, OpenOptions, Reason, blocking};

use crate::support::*;

#[tokio::test]
async fn a_unit_of_work_spans_queues_and_backouts_are_counted() {
    let (fixture, session) = Fixture::started(1).await;
    let observer = fixture.connect().await;
    let (mut rival, mut replies) = (observer.open("IN").await.unwrap(), observer.open("OUT").await.unwrap());
    let id = observer.send("IN", Message::text("question").with_reply_to("OUT")).await.unwrap();
    let mut requests = session.open("IN").await.unwrap();
    for attempt in 0..3 {
        let request = next(&mut requests).await;
        assert_eq!((request.id(), request.backout_count()), (id, attempt));
        session.put(request.reply_to(), request.reply(format!("answer {attempt}"))).await.unwrap();
        assert_eq!(rival.get_with(Duration::ZERO).await.unwrap(), None);
        assert_eq!(replies.get_with(Duration::ZERO).await.unwrap(), None);
        if attempt < 2 { session.backout().await } else { session.commit().await }.unwrap();
    }
    let reply = replies.receive(GetOptions::from(PATIENCE).correlation_id(id)).await.unwrap().unwrap();
    assert_eq!(text(&reply), "answer 2");
    assert_empty(&observer, "IN").await;
    assert_empty(&observer, "OUT").await;
}

#[tokio::test]
async fn send_and_receive_stand_outside_the_unit_of_work() {
    let (_fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..3)).await;
    let mut input = session.open("IN").await.unwrap();
    next(&mut input).await;
    assert_eq!(text(&input.receive(PATIENCE).await.unwrap().unwrap()), "1");
    session.put("OUT", "backed out").await.unwrap();
    session.send("OUT", "sent").await.unwrap();
    session.backout().await.unwrap();
    assert_drains(&session, "IN", ["0", "2"]).await;
    assert_drains(&session, "OUT", ["sent"]).await;
}

#[tokio::test]
async fn read_ahead_is_bounded_and_goes_back_uncounted() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..20)).await;
    let mut input = session.open_with("IN", OpenOptions::default().read_ahead(4)).await.unwrap();
    assert_eq!(text(&next(&mut input).await), "0");
    until("read-ahead", async || input.get_ready().inspect(|message| assert_eq!(text(message), "1")).is_some()).await;

    let rival = fixture.connect().await;
    let beyond: usize = text(&next(&mut rival.open("IN").await.unwrap()).await).parse().unwrap();
    assert!((2..=7).contains(&beyond), "{beyond}");
    rival.commit().await.unwrap();
    session.commit().await.unwrap();
    input.close().await.unwrap();
    let mut input = rival.open("IN").await.unwrap();
    for number in (2..20).filter(|number| *number != beyond) {
        let message = next(&mut input).await;
        assert_eq!((text(&message), message.backout_count()), (number.to_string(), 0));
    }
}

#[tokio::test]
async fn dropping_or_closing_a_session_backs_out() {
    let (fixture, observer) = Fixture::started(1).await;
    observer.send("IN", "order").await.unwrap();
    for ending in 0..3 {
        let session = fixture.connect().await;
        let mut input = session.consume("IN").await.unwrap();
        assert_eq!(next(&mut input).await.backout_count(), ending);
        session.put("OUT", "half done").await.unwrap();
        match ending {
            0 => drop((input, session)),
            1 => drop((session, input)),
            _ => assert_eq!(reason(session.close().await), Reason::BACKED_OUT),
        }
    }
    assert_eq!(next(&mut observer.open("IN").await.unwrap()).await.backout_count(), 3);
    assert_empty(&observer, "OUT").await;
}

#[tokio::test]
async fn cancelled_gets_and_receives_lose_nothing() {
    let (fixture, session) = Fixture::started(1).await;
    let producer = fixture.connect().await;
    let mut idle = session.open("OUT").await.unwrap();
    assert_waits(idle.get()).await;
    assert_waits(idle.receive(PATIENCE)).await;
    producer.send("OUT", "for another").await.unwrap();
    assert_drains(&producer, "OUT", ["for another"]).await;

    let mut random = fastrand::Rng::with_seed(1);
    for (read_ahead, syncpoint) in [(0, true), (0, false), (8, true), (8, false)] {
        let mut input = session.open_with("IN", OpenOptions::default().read_ahead(read_ahead)).await.unwrap();
        for expected in numbers(0..25) {
            producer.start_send("IN", expected.clone()).await;
            // Each attempt lasts longer, so the cancels fall on every stage of the call.
            let mut turns = 0;
            let message = loop {
                turns += random.usize(1..4) + turns / 2;
                let take =
                    async { if syncpoint { input.get_with(PATIENCE).await } else { input.receive(PATIENCE).await } };
                tokio::select! {
                    biased;
                    message = take => break message.unwrap().unwrap(),
                    () = async { for _ in 0..turns { tokio::task::yield_now().await } } => {}
                }
            };
            assert_eq!((text(&message), message.backout_count()), (expected, 0));
        }
        session.commit().await.unwrap();
        input.close().await.unwrap();
        assert_empty(&session, "IN").await;
    }
}

#[tokio::test]
async fn the_blocking_client_backs_out_in_a_panic_and_resumes_after_a_restart() {
    let (mut fixture, observer) = Fixture::started(1).await;
    send_all(&observer, "IN", numbers(0..2)).await;
    let options = fixture.options();
    let crashed = tokio::task::spawn_blocking(|| {
        let session = blocking::Session::connect_with(options).unwrap();
        let mut input = session.consume("IN").unwrap();
        session.put("OUT", input.get().unwrap()).unwrap();
        std::panic::resume_unwind(Box::new("the application fails"))
    });
    assert!(crashed.await.is_err());

    let session = blocking::Session::connect_with(fixture.options()).unwrap();
    let mut input = session.consume("IN").unwrap();
    let first = input.get_with(PATIENCE).unwrap().unwrap();
    assert_eq!((text(&first).as_str(), first.backout_count()), ("0", 1));
    session.put("OUT", first).unwrap();
    fixture.crash_and_restart().await;
    session.commit().unwrap();
    session.start_send("OUT", input.receive(PATIENCE).unwrap().unwrap()).wait().unwrap();
    assert_eq!(input.get_with(MOMENT).unwrap(), None);
    assert_eq!(reason(session.send("MISSING", "")), Reason::UNKNOWN_OBJECT_NAME);
    session.close().unwrap();
    assert_drains(&observer, "OUT", numbers(0..2)).await;
}

#[tokio::test]
async fn a_busy_application_keeps_its_holds() {
    let (fixture, rival) = Fixture::started(1).await;
    rival.send("IN", "slow work").await.unwrap();
    let session = blocking::Session::connect_with(fixture.options()).unwrap();
    let mut input = session.open("IN").unwrap();
    input.get().unwrap();
    // Longer than it takes to notice a silent client, and its grace.
    let silence = keelmq_proto::PING_INTERVAL + keelmq_proto::PING_TIMEOUT + Duration::from_millis(1500);
    assert_eq!(rival.open("IN").await.unwrap().get_with(silence).await.unwrap(), None);
    session.commit().unwrap();
    assert_empty(&rival, "IN").await;
}
