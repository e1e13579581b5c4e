//! Dynamic queues, requests and replies, and what else a put can ask for.

use std::time::Duration;

use futures_util::future::join_all;
use keelmq_client::message_flags::{IN_GROUP, LAST_IN_GROUP};
use keelmq_client::{Context, Disposal, Id, Message, OpenOptions, Reason, Session, feedback, report};

use crate::support::*;

/// Answers every request on `IN` in upper case.
async fn start_responder(fixture: &Fixture) {
    let session = fixture.connect().await;
    let consumers = session.consumers().on_notice(|notice, _| eprintln!("{notice}"));
    let added = consumers.add(session.consume("IN").await.unwrap(), |request, consumer| async move {
        consumer.session().put(request.reply_destination(), request.reply(request.body.to_ascii_uppercase())).await?;
        Ok(())
    });
    added.unwrap();
    tokio::spawn(async move { (consumers.run().await, session) });
}

async fn ask(session: &Session, request: impl Into<Message>) -> Message {
    session.request("IN", request, PATIENCE).await.unwrap().unwrap()
}

async fn exists(session: &Session, queue: &str) -> bool {
    !show(session, &format!("DISPLAY QLOCAL('{queue}') CURDEPTH"), "CURDEPTH").await.is_empty()
}

#[tokio::test]
async fn a_temporary_queue_and_the_requests_in_flight_survive_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    let mut temporary = session.temporary_queue().await.unwrap();
    let (name, other) = (temporary.queue(), fixture.connect().await);
    other.send(&name, "kept").await.unwrap();
    let requests = join_all((0..300).map(async |number| text(&ask(&session, format!("r{number}")).await)));
    let (replies, ()) = tokio::join!(requests, async {
        await_depth(&other, "IN", 300).await;
        fixture.kill_active().await;
        start_responder(&fixture).await;
    });
    assert_eq!(replies, Vec::from_iter((0..300).map(|number| format!("R{number}"))));
    assert_eq!(text(&ask(&session, "after").await), "AFTER");
    assert_eq!(text(&next(&mut temporary).await), "kept");
    session.commit().await.unwrap();
    temporary.close().await.unwrap();
    assert!(!exists(&other, &name).await);
    session.close().await.unwrap();
    assert_eq!(show(&other, "DISPLAY QLOCAL(AMQ.*) CURDEPTH", "CURDEPTH").await, [""; 0]);
}

#[tokio::test]
async fn a_request_drops_late_replies_passes_reports_aside_and_leaves_the_unit_alone() {
    let (fixture, session) = Fixture::started(1).await;
    assert_eq!(reason(session.request("MISSING", "", PATIENCE).await), Reason::UNKNOWN_OBJECT_NAME);
    session.put("OUT", "undone").await.unwrap();
    assert_eq!(session.request("IN", "late", Duration::ZERO).await.unwrap(), None);
    start_responder(&fixture).await;
    let (request, mut reports) = (Message::text("prompt").with_report(report::COA), Vec::new());
    let reply = session.request_with("IN", request, PATIENCE, |report| reports.push(report.feedback())).await;
    assert_eq!((text(&reply.unwrap().unwrap()).as_str(), &reports[..]), ("PROMPT", &[Some(feedback::COA)][..]));
    session.backout().await.unwrap();
    session.flush().await.unwrap();
    assert_eq!(show(&session, "DISPLAY QLOCAL(AMQ.*) CURDEPTH", "CURDEPTH").await, ["0"]);
    assert_empty(&session, "OUT").await;

    session.send("OUT", "for another").await.unwrap();
    assert_eq!(text(&ask(&session, Message::text("own").with_reply_to("OUT").with_report(report::COA)).await), "OWN");
    assert_drains(&session, "OUT", ["for another"]).await;

    let (id, passed) = (Id::new("mine").unwrap(), report::PASS_CORREL_ID | report::PASS_MSG_ID);
    let request = Message::text("").with_correlation_id(id).with(|descriptor| descriptor.message_id = "m".into());
    let request = request.with_report(passed | report::PASS_DISCARD_AND_EXPIRY | report::DISCARD_MSG);
    let reply = ask(&session, request.with_expiry(Duration::from_secs(3600))).await;
    assert_eq!((reply.correlation_id(), reply.id()), (id, Id::new("m").unwrap()));
    assert_eq!((reply.descriptor().report, reply.descriptor().expiry_ms.is_some()), (report::DISCARD_MSG, true));
}

#[tokio::test]
async fn a_responder_may_send_back_the_whole_descriptor_as_it_came() {
    let (_fixture, session) = Fixture::started(1).await;
    let request = Message::text("ping").with_property("colour", "red").with(|fields| fields.persistent = Some(true));
    let (reply, ()) = tokio::join!(ask(&session, request), async {
        let request = next(&mut session.open("IN").await.unwrap()).await;
        session.put(request.reply_destination(), Message { body: "pong".into(), ..request.clone() }).await.unwrap();
        session.commit().await.unwrap();
    });
    assert_eq!((text(&reply).as_str(), reply.property("colour")), ("pong", Some(&"red".into())));
}

#[tokio::test]
async fn a_permanent_dynamic_queue_goes_only_when_it_is_deleted() {
    let (_fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE QMODEL(MODEL) DEFTYPE(PERMDYN)").await;
    let made = session.open_model("MODEL", "WORK.*", OpenOptions::default()).await.unwrap();
    let name = made.queue();
    assert!(name.starts_with("WORK.") && !name.contains('*'), "{name}");
    assert_eq!(reason(session.open_model("MODEL", &name, OpenOptions::default()).await), Reason::OBJECT_ALREADY_EXISTS);
    session.send(&name, "kept").await.unwrap();
    assert_eq!(reason(made.close_with(Disposal::Delete).await), Reason::Q_NOT_EMPTY);
    assert!(exists(&session, &name).await);
    session.open(&name).await.unwrap().close_with(Disposal::Purge).await.unwrap();
    assert!(!exists(&session, &name).await);
}

#[tokio::test]
async fn context_is_written_left_out_or_passed_on() {
    let (fixture, session) = Fixture::started(1).await;
    let origin = fixture.options().application("origin").connect().await.unwrap();
    let identified = Message::text("").with_context(Context::SetIdentity).with(|fields| fields.user = "alice".into());
    origin.send("IN", identified).await.unwrap();
    let original = next(&mut session.open("IN").await.unwrap()).await;
    let mut output = session.open("OUT").await.unwrap();
    let mut arrives_with = async |message: Message| {
        session.send("OUT", message).await.unwrap();
        let descriptor = next(&mut output).await.descriptor().clone();
        (descriptor.user, descriptor.put_application)
    };
    assert_eq!(arrives_with(Message::text("").with_context_of(&original)).await, ("alice".into(), "origin".into()));
    let (user, application) = arrives_with(Message::text("").with_identity_of(&original)).await;
    assert!(user == "alice" && application.starts_with("end_to_end"), "{user} {application}");
    assert_eq!(arrives_with(original.with_context(Context::None)).await, (String::new(), String::new()));
}

#[tokio::test]
async fn a_group_in_logical_order_and_large_properties_arrive_as_they_were_put() {
    let (_fixture, session) = Fixture::started(1).await;
    let output = session.open_output("OUT").await.unwrap().in_logical_order();
    output.put(Message::text("1").with_flags(IN_GROUP)).await.unwrap();
    session.commit().await.unwrap();
    output.put(Message::text("undone").with_flags(IN_GROUP)).await.unwrap();
    session.backout().await.unwrap();
    let last = Message::text("2").with_flags(LAST_IN_GROUP);
    assert_eq!(reason(output.put(last.clone().with_property("p", vec![0; 5 << 20])).await), Reason::PROPERTIES_TOO_BIG);
    output.put(last.with_property("p", vec![7; 1 << 20])).await.unwrap();
    session.commit().await.unwrap();
    let group = output.last_place().unwrap().group_id;
    output.close().await.unwrap();
    let mut input = session.open("OUT").await.unwrap();
    let messages = [next(&mut input).await, next(&mut input).await];
    for (number, message) in (1..).zip(&messages) {
        let descriptor = message.descriptor();
        assert_eq!((text(message), descriptor.sequence_number.unwrap_or(1)), (number.to_string(), number));
        assert_eq!(descriptor.group_id, group.0[..]);
    }
    assert!(messages[1].property("p") == Some(&vec![7; 1 << 20].into()));
}

#[tokio::test]
async fn the_command_prints_each_reply_and_fails_without_one() {
    let (fixture, session) = Fixture::started(1).await;
    fixture
        .call("request OUT --wait 10ms --property n:int=7", "a\nb\n")
        .await
        .fails(1, "line 1: no reply came in 10ms");
    assert_eq!(next(&mut session.open("OUT").await.unwrap()).await.property("n"), Some(&7.into()));
    session.commit().await.unwrap();
    start_responder(&fixture).await;
    let finished = fixture.call("request IN --wait 90s --report coa", "a\nb\n").await;
    assert_contains(&finished.errors, "line 2: the request has arrived");
    assert_eq!(finished.succeeds(), "A\nB\n");
    assert_eq!(fixture.call("request IN --wait 90s --reply-to OUT", "c\n").await.succeeds(), "C\n");
    fixture.call("put IN --report cod", "d\n").await.fails(1, "2027");
    fixture.call("put IN --property n:int=x", "d\n").await.fails(2, "not a valid int");
    fixture.call("put OUT --delay 1h", "d\n").await.succeeds();
    assert_eq!(fixture.call("get OUT", "").await.succeeds(), "");
}
