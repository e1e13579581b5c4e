//! The command server and `keelmq events`, on real members.

use keelmq_model::attributes::COMMAND_QUEUE;
use keelmq_pcf::escape;
use serde_json::Value;

use crate::support::*;

#[tokio::test]
async fn a_command_message_is_answered_and_its_events_are_printed() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE QLOCAL(REPLIES)").await;
    mqsc(&session, "ALTER QMGR PERFMEV(ENABLED) CONFIGEV(ENABLED)").await;
    let request = escape::request("DEFINE QLOCAL(Q) MAXDEPTH(2) QDPHIEV(ENABLED) STATQ(ON) DESCR('=1+1')");
    let id = session.send(COMMAND_QUEUE, request.with_reply_to("REPLIES")).await.unwrap();
    let reply = next(&mut session.open("REPLIES").await.unwrap()).await;
    assert_eq!((reply.correlation_id(), escape::reply(&reply).unwrap().reason), (id, 0));
    send_all(&session, "Q", ["one", "two"]).await;
    await_depth(&session, "SYSTEM.ADMIN.PERFM.EVENT", 1).await;
    mqsc(&session, "RESET QMGR TYPE(STATISTICS)").await;

    let table = fixture.call("events", "").await.succeeds();
    let last: Vec<_> = table.lines().last().unwrap().split_whitespace().skip(1).collect();
    assert_eq!(last.join(" "), "Q_DEPTH_HIGH Q its depth rose to 80% of MAXDEPTH(2)");
    assert_contains(&table, "CONFIG_CREATE_OBJECT");
    let csv = fixture.call("events statistics --csv", "").await.succeeds();
    let [names, cells] = [0, 1].map(|line| Vec::from_iter(csv.lines().nth(line).unwrap().split(',')));
    let cell = |name| cells[names.iter().position(|it| *it == name).unwrap()];
    assert_eq!(["object", "puts", "q_max_depth"].map(cell), [r#""Q""#, r#""2""#, r#""2""#]);

    let removed = fixture.call("events configuration --json --remove", "").await.succeeds();
    let created: Value = serde_json::from_str(removed.lines().last().unwrap()).unwrap();
    assert_eq!((&created["object"], &created["fields"]["q_desc"]), (&"Q".into(), &"=1+1".into()));
    assert_eq!(fixture.call("events configuration --json", "").await.succeeds(), "");
}
