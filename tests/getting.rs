//! Selectors, browsing, properties and conversion, through the client and the command line.

use std::time::Duration;

use keelmq_client::{
    Browse, Context, Descriptor, GetOptions, Marking, Message, OpenOptions, Properties, Reason, message_flags,
};
use serde_json::{Value, json};

use crate::support::*;

const NO_WAIT: GetOptions = GetOptions::ANY.wait(Duration::ZERO);

async fn call(fixture: &Fixture, arguments: &[&str]) -> Finished {
    run(keelmq(arguments.iter().copied().chain(["--conn", &fixture.connection_list()])), "").await
}

#[tokio::test]
async fn the_command_line_browses_selects_and_converts() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", (0..3000).map(|number| Message::text(number.to_string()).with_property("n", number)))
        .await;
    assert_eq!(call(&fixture, &["browse", "IN"]).await.succeeds(), numbers(0..3000).join("\n") + "\n");
    assert_eq!(call(&fixture, &["get", "IN", "--selector", "n > 2997 OR n = 5"]).await.succeeds(), "5\n2998\n2999\n");
    let line = call(&fixture, &["browse", "IN", "--selector", "n >= 5", "--count", "1", "--json"]).await.succeeds();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["properties"], json!({"n": 6}));
    assert_eq!(attribute(&session, "IN", "CURDEPTH").await, 2997);
    call(&fixture, &["browse", "IN", "--selector", "n = = 1"]).await.fails(1, "at character 5");

    let ebcdic = Message::new(vec![0xC8, 0x89]).with(|it| (it.format, it.character_set) = ("MQSTR".into(), 37));
    send_all(&session, "OUT", [ebcdic.clone(), ebcdic]).await;
    assert_eq!(call(&fixture, &["get", "OUT", "--convert"]).await.succeeds(), "Hi\nHi\n");
    call(&fixture, &["get", "OUT", "--convert=4"]).await.fails(2, "supported CCSID");
}

#[tokio::test]
async fn the_command_line_has_groups_segments_context_and_marks() {
    let (fixture, session) = Fixture::started(1).await;
    let list = fixture.connection_list();
    let put = async |flags: &[&str], lines: &str| {
        run(keelmq(["put", "IN", "--conn", &list].iter().chain(flags)), lines).await.succeeds();
    };
    let unfinished = |it: &mut Descriptor| (it.group_id, it.flags) = ("open".into(), message_flags::IN_GROUP);
    session.send("IN", Message::text("first of two").with(unfinished)).await.unwrap();
    put(&["--group", "g"], "a\nb").await;
    assert_eq!(call(&fixture, &["get", "IN", "--logical-order", "--all-messages"]).await.succeeds(), "a\nb\n");
    assert_eq!(call(&fixture, &["get", "IN", "--group", "open"]).await.succeeds(), "first of two\n");

    mqsc(&session, "ALTER QLOCAL(IN) MAXMSGL(1000)").await;
    let long = "x".repeat(2500);
    put(&["--allow-segments", "--feedback", "70000", "--set-user", "boss", "--identity-data", "desk 4"], &long).await;
    assert_eq!(attribute(&session, "IN", "CURDEPTH").await, 3);
    let line = call(&fixture, &["get", "IN", "--complete-message", "--json"]).await.succeeds();
    let message: Value = serde_json::from_str(&line).unwrap();
    let fields = ["body", "feedback", "user", "identity_data"].map(|name| message[name].clone());
    assert_eq!(json!(fields), json!([long, 70000, "boss", "desk 4"]));

    put(&[], "1\n2").await;
    let mut other = session.open_with("IN", OpenOptions::default().browse_only().cooperative()).await.unwrap();
    mqsc(&session, "ALTER QMGR MARKINT(NOLIMIT)").await;
    other.browse(Browse::First, NO_WAIT.mark(Marking::Cooperative)).await.unwrap().unwrap();
    assert_eq!(call(&fixture, &["browse", "IN", "--cooperative"]).await.succeeds(), "2\n");

    let shown = call(&fixture, &["browse", "IN", "--tokens"]).await.succeeds();
    assert_eq!(call(&fixture, &["browse", "IN", "--tokens", "--lock"]).await.succeeds(), shown);
    let token = shown.lines().find_map(|line| line.strip_suffix("\t2")).unwrap();
    assert_eq!(call(&fixture, &["get", "IN", "--token", token]).await.succeeds(), "2\n");
    put(&["--set-user", "boss", "--set-application", "payroll", "--correlation-id", "c"], "3").await;
    let line = call(&fixture, &["get", "IN", "--correlation-id", "c", "--json"]).await.succeeds();
    assert_eq!(serde_json::from_str::<Value>(&line).unwrap()["put_application"], "payroll");

    let late = Message::text("").with_context(Context::SetAll).with(|it| it.put_time_ms = 1_800_000_000_000_000);
    assert_eq!(reason(session.send("IN", late).await), Reason::MD_ERROR);
}

#[tokio::test]
async fn properties_come_as_the_get_and_the_queue_say() {
    let (_fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE QALIAS(FORCED) TARGET(IN) PROPCTL(FORCE)").await;
    session.send("IN", Message::text("é").with_property("colour", "red")).await.unwrap();
    for (queue, properties, expected) in [
        ("IN", Properties::InDescriptor, ("MQSTR", true)),
        ("IN", Properties::None, ("MQSTR", false)),
        ("IN", Properties::AsQueue, ("MQHRF2", false)),
        ("IN", Properties::InHeader, ("MQHRF2", false)),
        ("FORCED", Properties::InDescriptor, ("MQHRF2", false)),
    ] {
        let mut input = session.browse(queue).await.unwrap();
        let message = input.browse(Browse::First, NO_WAIT.properties(properties)).await.unwrap().unwrap();
        assert_eq!((message.descriptor().format.trim_end(), message.property("colour").is_some()), expected);
    }

    session.send("IN", "€").await.unwrap();
    let mut input = session.open("IN").await.unwrap();
    assert_eq!(input.get_with(NO_WAIT.convert(819, 0)).await.unwrap().unwrap().body, [0xE9][..]);
    assert_eq!(input.warning(), None);
    assert_eq!(input.get_with(NO_WAIT.convert(819, 0)).await.unwrap().unwrap().body, "€");
    assert_eq!(input.warning().unwrap().reason(), Reason::NOT_CONVERTED);
}

#[tokio::test]
async fn dispatchers_see_each_message_once_across_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    mqsc(&session, "ALTER QMGR MARKINT(NOLIMIT)").await;
    send_all(&session, "IN", numbers(0..20)).await;
    let sessions = [fixture.connect().await, fixture.connect().await];
    let mut dispatchers = Vec::new();
    for session in &sessions {
        dispatchers.push(session.open_with("IN", OpenOptions::default().browse_only().cooperative()).await.unwrap());
    }
    let mut worker = session.open("IN").await.unwrap();
    let (dispatch, mut tokens) = (NO_WAIT.unmarked().mark(Marking::Cooperative), Vec::new());
    for number in 0..20 {
        if number == 11 {
            fixture.kill_active().await;
        }
        let dispatcher = &mut dispatchers[number % 2];
        let message = soon("a browse", dispatcher.browse(Browse::First, dispatch)).await.unwrap().unwrap();
        assert_eq!(text(&message), number.to_string());
        tokens.push(dispatcher.token().unwrap());
    }
    for (number, token) in tokens.into_iter().enumerate().rev() {
        assert_eq!(text(&worker.get_with(NO_WAIT.token(token)).await.unwrap().unwrap()), number.to_string());
    }
    session.commit().await.unwrap();
    assert_empty(&session, "IN").await;
}
