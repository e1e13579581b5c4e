//! `keelmq dead-letters`.

use keelmq_client::{Context, Message};
use keelmq_content::headers::DeadLetterHeader;
use serde_json::Value;

use crate::message_tools::interrupt;
use crate::support::*;

const DEAD: &str = "SYSTEM.DEAD.LETTER.QUEUE";

fn letter(body: &str, reason: u32, queue: &str) -> Message {
    let mut descriptor = Message::text("").descriptor().clone();
    let body = DeadLetterHeader::wrap(&mut descriptor, body.as_bytes(), reason, queue, "QM1", "QM1", 1000);
    Message { descriptor: Some(descriptor), body: body.into() }
}

#[tokio::test]
async fn dead_letters_are_listed_by_reason_and_sent_back() {
    let (fixture, session) = Fixture::started(1).await;
    let letters = [("a", 2053, "OUT"), ("lost", 2085, "GONE\u{1b}"), ("b", 2053, "OUT"), ("forbidden", 2035, "OUT")];
    send_all(&session, DEAD, letters.map(|(body, reason, queue)| letter(body, reason, queue))).await;
    send_all(&session, DEAD, ["bare"]).await;
    let listed = fixture.call("dead-letters", "").await.succeeds();
    assert_contains(&listed, "2  2053 MQRC_Q_FULL");
    assert_contains(&listed, "GONE\\u001b@QM1");
    assert_contains(&listed, "1  no dead-letter header");
    let group: Value =
        serde_json::from_str(&fixture.call("dead-letters list --reason q_full --json", "").await.succeeds()).unwrap();
    assert_eq!((&group["count"], &group["queue"]), (&2.into(), &"OUT".into()));
    assert_contains(&fixture.call(&format!("browse {DEAD} --headers"), "").await.succeeds(), "MQDLH  MQRC_Q_FULL");

    fixture.call("dead-letters send-back", "").await.fails(1, "1 message refused again");
    assert_drains(&session, "OUT", ["a", "b"]).await;
    fixture.call("dead-letters send-back --reason 2085 --to IN", "").await.succeeds();
    fixture.call("dead-letters send-back --reason 2035", "").await.succeeds();
    assert_drains(&session, "IN", ["lost"]).await;
    assert_drains(&session, "OUT", ["forbidden"]).await;
    assert_drains(&session, DEAD, ["bare"]).await;
}

#[tokio::test]
async fn a_table_from_windows_retries_and_then_goes_on_to_the_next_rule() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE QLOCAL(FULL) MAXDEPTH(0)").await;
    let letters = [("late", 2053, "FULL"), ("back", 2053, "OUT"), ("junk", 2085, "TEST.1"), ("kept", 2030, "OUT")];
    send_all(&session, DEAD, letters.map(|(body, reason, queue)| letter(body, reason, queue))).await;
    let strangers =
        letter("stranger", 2051, "OUT").with_context(Context::SetIdentity).with(|it| it.user = "nobody".into());
    send_all(&session, DEAD, [strangers]).await;
    let table = "\u{feff}RETRYINT(0) WAIT(NO)\r\nREASON(MQRC_Q_FULL) +\r\n  ACTION(RETRY) RETRY(3)\r\nDESTQ(TEST.*) ACTION(DISCARD)\r\n\
                 REASON(2030) ACTION(IGNORE)\r\nACTION(RETRY) PUTAUT(CTX)\r\nACTION(FWD) FWDQ(SYSTEM.DEAD.LETTER.QUEUE)\r\n\
                 ACTION(FWD) FWDQ(IN) HEADER(NO)";
    let table: Vec<_> = table.encode_utf16().flat_map(u16::to_le_bytes).collect();
    fixture.call("dead-letters handle", table).await.fails(0, "the rule on line 2 failed for 1 message");
    assert_drains(&session, "OUT", ["back"]).await;
    assert_drains(&session, "IN", ["stranger", "late"]).await;
    assert_eq!(fixture.call(&format!("browse {DEAD} --as text"), "").await.succeeds(), "kept\n");
    fixture.call("dead-letters handle --check", "\nACTION(RETRI)").await.fails(1, "line 2: in ACTION");
}

#[tokio::test]
async fn a_handler_survives_kills_and_a_failover_and_sees_letters_of_any_priority() {
    let (mut fixture, session) = Fixture::started(3).await;
    send_all(&session, DEAD, [letter("kept", 2030, "OUT")]).await;
    send_all(&session, DEAD, numbers(0..1000).iter().map(|body| letter(body, 2053, "OUT"))).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(20)").await;
    let path = fixture.directory.path().join("rules");
    std::fs::write(&path, "REASON(2053) ACTION(RETRY)").unwrap();
    let arguments = format!("dead-letters handle --rules {}", path.display());
    interrupt(&fixture, &arguments, async || attribute(&session, "OUT", "CURDEPTH").await as usize).await;
    let mut handler = Process::start(fixture.client(&arguments));
    handler.says("dealt with").await;
    fixture.kill_active().await;
    await_depth(&session, "OUT", 1000).await;

    send_all(&session, DEAD, [letter("urgent", 2053, "IN").with_priority(5)]).await;
    assert_drains(&session, "IN", ["urgent"]).await;
    handler.stop().await.succeeds();
    mqsc(&session, "ALTER QMGR MAXUMSGS(10000)").await;
    assert_drains(&session, "OUT", numbers(0..1000)).await;
    assert_eq!(next(&mut session.open(DEAD).await.unwrap()).await.backout_count(), 0);
}
