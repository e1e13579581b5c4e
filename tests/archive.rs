//! `STREAMQ` and `keelmq archive`.

use keelmq_client::{Id, Message, Session};
use serde_json::Value;

use crate::message_tools::interrupt;
use crate::support::*;

/// `IN` and `OUT` stream to `COPIES`. The text is the flag that names the archive.
async fn streaming(members: usize) -> (Fixture, Session, String) {
    let (fixture, session) = Fixture::started(members).await;
    mqsc(&session, "DEFINE QLOCAL(COPIES) MAXMSGL(8000000)").await;
    for queue in ["IN", "OUT"] {
        mqsc(&session, &format!("ALTER QLOCAL({queue}) STREAMQ(COPIES) STRMQOS(MUSTDUP) MAXMSGL(8000000)")).await;
    }
    let database = format!("--database {}", fixture.directory.path().join("archive.db").display());
    (fixture, session, database)
}

async fn offline(arguments: &str) -> String {
    run(keelmq(arguments.split(' ')), "").await.succeeds()
}

/// Each as its queue and its body.
async fn found(arguments: &str) -> Vec<String> {
    let brief = |it: Value| format!("{} {}", it["archive"]["queue"].as_str().unwrap(), it["body"].as_str().unwrap());
    offline(&format!("archive {arguments} --json"))
        .await
        .lines()
        .map(|line| brief(serde_json::from_str(line).unwrap()))
        .collect()
}

#[tokio::test]
async fn copies_are_stored_and_replayed_once_across_kills_of_either_side() {
    let (mut fixture, session, database) = streaming(3).await;
    // Twins are different messages.
    let twin = |body: &String| Message::text(body).with(|it| it.message_id = "same".into());
    send_all(&session, "IN", numbers(0..1500).iter().map(twin)).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(20)").await;
    let archiver = format!("archive run COPIES {database}");
    interrupt(&fixture, &archiver, async || 1500 - attribute(&session, "COPIES", "CURDEPTH").await as usize).await;
    let mut process = Process::start(fixture.client(&archiver));
    process.says("Archiving").await;
    fixture.kill_active().await;
    await_depth(&session, "COPIES", 0).await;
    process.stop().await.succeeds();
    let expected: Vec<_> = numbers(0..1500).iter().map(|body| format!("IN {body}")).collect();
    assert_eq!(found(&format!("search {database}")).await, expected);

    // What is replayed is archived in its turn, and must not be replayed again.
    let (process, replay) =
        (Process::start(fixture.client(&archiver)), format!("archive replay {database} --all --to OUT"));
    interrupt(&fixture, &replay, async || attribute(&session, "OUT", "CURDEPTH").await as usize).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(10000)").await;
    fixture.call(&replay, "").await.fails(0, "1500 messages replayed");
    process.stop().await.succeeds();
    assert_drains(&session, "OUT", numbers(0..1500)).await;
}

#[tokio::test]
async fn a_copy_that_is_not_made_is_counted() {
    let (_fixture, session) = Fixture::started(1).await;
    mqsc(&session, "ALTER QLOCAL(IN) STREAMQ(NOWHERE)").await;
    send_all(&session, "IN", numbers(0..3)).await;
    assert_eq!(show(&session, "DISPLAY QSTATUS(IN) STRMFAILS", "STRMFAILS").await, ["3"]);
}

#[tokio::test]
async fn a_transaction_is_found_followed_and_replayed() {
    let (fixture, session, database) = streaming(1).await;
    mqsc(&session, "ALTER QMGR MAXMSGL(8000000)").await;
    let order = Message::text(r#"{"order":{"id":42}}"#).with_property("region", "EU");
    let id: Id = session.send("IN", order).await.unwrap();
    session.send("IN", vec![0; 6 << 20]).await.unwrap();
    session.send("OUT", Message::text("=1+1\u{1b}").with_correlation_id(id)).await.unwrap();
    session.send("OUT", "<order id='42'/>").await.unwrap();
    fixture.call(&format!("archive run COPIES {database} --wait 0s"), "").await.fails(0, "4 messages archived");

    let (order, reply, invoice) = (r#"IN {"order":{"id":42}}"#, "OUT =1+1\u{1b}", "OUT <order id='42'/>");
    assert_eq!(found(&format!("search {database} --property region=EU --since 1h")).await, [order]);
    assert_eq!(found(&format!("search {database} --field order.id=42")).await, [order, invoice]);
    assert_eq!(found(&format!("follow {database} --id {id}")).await, [order, reply]);
    assert_eq!(found(&format!("follow {database} --number 3 --by order.id")).await, [order, reply, invoice]);
    assert_contains(&offline(&format!("archive search {database} --number 2")).await, "6291456");
    assert_contains(&offline(&format!("archive search {database} --queue OUT --csv")).await, ",\"'=1+1\\u001b\"\r\n");

    fixture.call(&format!("archive replay {database}"), "").await.fails(1, "give --all");
    fixture.call(&format!("archive replay {database} --number 1"), "").await.succeeds();
    let mut input = session.open("IN").await.unwrap();
    let [original, _, replayed] = [next(&mut input).await, next(&mut input).await, next(&mut input).await];
    assert_eq!(replayed, original);

    let process = Process::start(fixture.client(&format!("archive run COPIES {database} --keep 1ms")));
    until("an empty archive", async || offline(&format!("archive search {database}")).await.is_empty()).await;
    process.stop().await.succeeds();
}
