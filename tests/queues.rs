//! What a queue keeps, refuses and matches.

use std::time::{Duration, SystemTime};

use keelmq_client::{Descriptor, GetOptions, Id, Message, OpenOptions, Reason, message_type};
use keelmq_model::limits;

use crate::support::*;

#[tokio::test]
async fn the_whole_descriptor_comes_back_after_a_restart() {
    let (mut fixture, _) = Fixture::started(1).await;
    let session = fixture.options().application("billing").connect().await.unwrap();
    let sent = Descriptor {
        message_id: vec![1; 24].into(),
        correlation_id: vec![2; 24].into(),
        message_type: 70_000,
        priority: Some(7),
        persistent: Some(false),
        expiry_ms: Some(3_600_000),
        format: "ORDER".into(),
        reply_to_queue: "REPLIES".into(),
        reply_to_queue_manager: "QM2".into(),
        report: 0x40,
        feedback: 65_537,
        encoding: 273,
        character_set: 500,
        group_id: vec![3; 24].into(),
        sequence_number: Some(4),
        offset: 5,
        flags: 0xA,
        original_length: Some(256),
        // These two are the queue manager's to write.
        backout_count: 9,
        put_application: "forged".into(),
        ..Descriptor::default()
    };
    let now = || SystemTime::UNIX_EPOCH.elapsed().unwrap().as_millis() as u64;
    let (body, before): (Vec<u8>, _) = ((0..=255).collect(), now());
    session.send("IN", Message { descriptor: Some(sent.clone()), body: body.clone().into() }).await.unwrap();
    let id = session.send("IN", Message::new("")).await.unwrap();
    fixture.crash_and_restart().await;

    let mut input = session.open("IN").await.unwrap();
    let full = next(&mut input).await;
    let Descriptor { put_time_ms, expiry_ms, user, .. } = full.descriptor().clone();
    assert!((before - 1000..now() + 1000).contains(&put_time_ms), "{put_time_ms} from {before}");
    assert!((3_000_000..=3_600_000).contains(&expiry_ms.unwrap()), "{expiry_ms:?}");
    let (put_application, put_application_type) = ("billing".into(), 6);
    let expected =
        Descriptor { put_time_ms, expiry_ms, user, put_application, put_application_type, backout_count: 0, ..sent };
    assert_eq!(full, Message { descriptor: Some(expected), body: body.into() });

    let bare = next(&mut input).await;
    let Descriptor { message_type, priority, persistent, expiry_ms, .. } = *bare.descriptor();
    assert_eq!((bare.id(), bare.correlation_id(), bare.body.len()), (id, Id::NONE, 0));
    assert_eq!((message_type, priority, persistent, expiry_ms), (message_type::DATAGRAM, Some(0), Some(true), None));
}

#[tokio::test]
async fn maxdepth_refuses_at_the_put_and_counts_open_units() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(3)").await;
    send_all(&session, "IN", numbers(0..2)).await;
    session.put("IN", "2").await.unwrap();
    assert_eq!(reason(session.put("IN", "3").await), Reason(2053));
    assert_eq!(reason(fixture.connect().await.send("IN", "3").await), Reason(2053));
    session.commit().await.unwrap();
    assert_drains(&session, "IN", numbers(0..3)).await;

    // A refusal that the application has not seen must not leave a hole in its unit.
    for body in numbers(0..4) {
        session.start_put("IN", body).await;
    }
    assert_eq!(reason(session.commit().await), Reason::BACKED_OUT);
    assert_empty(&session, "IN").await;
}

#[tokio::test]
async fn maxmsgl_is_exact_and_a_large_message_needs_no_buffer() {
    let (_fixture, session) = Fixture::started(1).await;
    let of_length = |length| "x".repeat(length);
    mqsc(&session, "ALTER QLOCAL(IN) MAXMSGL(100)").await;
    for length in [99, 100] {
        session.put("IN", of_length(length)).await.unwrap();
    }
    assert_eq!(reason(session.put("IN", of_length(101)).await), Reason(2030));
    session.commit().await.unwrap();
    assert_drains(&session, "IN", [99, 100].map(of_length)).await;

    let limit = 6 << 20;
    mqsc(&session, &format!("ALTER QMGR MAXMSGL({limit})")).await;
    mqsc(&session, &format!("ALTER QLOCAL(IN) MAXMSGL({})", limit + 10)).await;
    assert_eq!(reason(session.send("IN", of_length(limit + 1)).await), Reason(2031));
    assert_eq!(reason(session.send("IN", vec![0; limits::MESSAGE_BYTES + 1]).await), Reason(2031));
    session.send("IN", of_length(limit)).await.unwrap();
    assert!(next(&mut session.open("IN").await.unwrap()).await.body == of_length(limit));
}

#[tokio::test]
async fn inhibits_refuse_puts_and_wake_waiting_gets() {
    let (fixture, session) = Fixture::started(1).await;
    let operator = fixture.connect().await;
    session.put("OUT", "accepted").await.unwrap();
    mqsc(&operator, "ALTER QLOCAL(OUT) PUT(DISABLED)").await;
    assert_eq!(reason(session.put("OUT", "refused").await), Reason(2051));
    session.commit().await.unwrap();
    assert_drains(&session, "OUT", ["accepted"]).await;

    for read_ahead in [0, 16] {
        let mut input = session.open_with("IN", OpenOptions::default().read_ahead(read_ahead)).await.unwrap();
        let mut waiting = Box::pin(input.get());
        assert_waits(&mut waiting).await;
        mqsc(&operator, "ALTER QLOCAL(IN) GET(DISABLED)").await;
        assert_eq!(reason(soon("the refusal", waiting).await), Reason(2016));
        operator.send("IN", "kept").await.unwrap();
        assert_eq!(reason(input.get().await), Reason(2016));
        mqsc(&operator, "ALTER QLOCAL(IN) GET(ENABLED)").await;
        assert_eq!(text(&next(&mut input).await), "kept");
        session.commit().await.unwrap();
    }
}

#[tokio::test]
async fn bad_names_and_descriptors_are_refused_and_the_session_carries_on() {
    let (_fixture, session) = Fixture::started(1).await;
    let unknown = session.send("MISSING", "").await.unwrap_err();
    assert_eq!(unknown.reason(), Reason(2085));
    assert_contains(&unknown.to_string(), "MISSING");
    assert_eq!(reason(session.open("MISSING").await), Reason(2085));
    type Change = fn(&mut Descriptor);
    let changes: [(Change, u32); 4] = [
        (|descriptor| descriptor.message_type = 3, 2029),
        (|descriptor| descriptor.message_type = message_type::REQUEST, 2027),
        (|descriptor| descriptor.expiry_ms = Some(0), 2013),
        (|descriptor| descriptor.correlation_id = vec![1; 25].into(), 2026),
    ];
    for (change, code) in changes {
        assert_eq!(reason(session.put("IN", Message::new("").with(change)).await), Reason(code));
    }
    session.put("IN", "good").await.unwrap();
    session.commit().await.unwrap();
    assert_drains(&session, "IN", ["good"]).await;
}

#[tokio::test]
async fn an_exclusive_open_excludes_and_survives_a_restart() {
    let (mut fixture, first) = Fixture::started(1).await;
    let second = fixture.connect().await;
    let (shared, exclusive) = (OpenOptions::default().shared(), OpenOptions::default().exclusive());
    let both =
        [first.open_with("IN", shared.clone()).await.unwrap(), second.open_with("IN", shared.clone()).await.unwrap()];
    assert_eq!(reason(second.open_with("IN", exclusive.clone()).await), Reason(2042));
    for input in both {
        input.close().await.unwrap();
    }
    let only = first.open_with("IN", exclusive.clone()).await.unwrap();
    assert_eq!(reason(second.open_with("IN", shared.clone()).await), Reason(2042));
    fixture.crash_and_restart().await;
    first.send("IN", "resumed").await.unwrap();
    assert_eq!(reason(second.open_with("IN", shared).await), Reason(2042));
    only.close().await.unwrap();
    assert_eq!(text(&next(&mut second.open_with("IN", exclusive).await.unwrap()).await), "resumed");
}

#[tokio::test]
async fn gets_match_on_ids_and_leave_the_rest_in_order() {
    let (fixture, session) = Fixture::started(1).await;
    let [red, blue] = ["red", "blue"].map(|name| Id::new(name).unwrap());
    let mut ids = Vec::new();
    for (body, colour) in numbers(0..5).into_iter().zip([Id::NONE, red, red, Id::NONE, red]) {
        ids.push(session.send("IN", Message::text(body).with_correlation_id(colour)).await.unwrap());
    }
    let mut input = session.open("IN").await.unwrap();
    let any = GetOptions::from(Duration::ZERO);
    for (wanted, expected) in [
        (any.message_id(ids[3]), Some("3")),
        (any.message_id(ids[3]), None),
        (any.correlation_id(red), Some("1")),
        (any.correlation_id(blue).message_id(ids[4]), None),
        (any.correlation_id(red).message_id(ids[4]), Some("4")),
    ] {
        assert_eq!(input.get_with(wanted).await.unwrap().as_ref().map(text).as_deref(), expected, "{wanted:?}");
    }
    let mut waiting = Box::pin(input.get_with(any.correlation_id(blue).wait(PATIENCE)));
    assert_waits(&mut waiting).await;
    send_all(&fixture.connect().await, "IN", [Message::text("5"), Message::text("6").with_correlation_id(blue)]).await;
    assert_eq!(text(&waiting.await.unwrap().unwrap()), "6");
    assert_drains(&session, "IN", ["0", "2", "5"]).await;
}
