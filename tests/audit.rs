//! `keelmq audit`, on real members.

use keelmq_client::Reason;
use serde_json::{Value, json};

use crate::support::*;

async fn records(fixture: &Fixture, flags: &str) -> Vec<Value> {
    let output = fixture.call(format!("audit --json {flags}").trim(), "").await.succeeds();
    output.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[tokio::test]
async fn changes_and_refusals_outlast_the_member_that_recorded_them() {
    let (mut fixture, session) = Fixture::started(3).await;
    mqsc(&session, "DEFINE USER(ann) PASSWORD('open sesame')").await;
    mqsc(&session, "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('ann') AUTHADD(CONNECT)").await;
    let ann = fixture.options().user("ann", "open sesame").connect().await.unwrap();
    assert_eq!(reason(ann.send("IN", "a private body").await), Reason::NOT_AUTHORIZED);
    mqsc(&session, "ALTER QLOCAL(IN) PUT(DISABLED)").await;
    fixture.kill_active().await;

    let altered = records(&fixture, "--kind definition --since 1h").await.pop().unwrap();
    assert_eq!([&altered["before"], &altered["after"]], [&json!({"PUT": "ENABLED"}), &json!({"PUT": "DISABLED"})]);
    assert_eq!(altered["from"], "127.0.0.1");
    let refused = records(&fixture, "--by ANN").await;
    assert_eq!(Vec::from_iter(refused.iter().map(|it| &it["object"])), ["queue IN"]);
    assert_contains(refused[0]["detail"].as_str().unwrap(), "AUTHADD(PUT)");
    assert!(records(&fixture, "--until 2020-01-01").await.is_empty());
    let text = fixture.call("audit", "").await.succeeds();
    assert_contains(&text, r#"ALTER local queue IN PUT("ENABLED" -> "DISABLED")"#);
    assert!(["sesame", "argon2", "private body"].iter().all(|secret| !text.contains(secret)), "{text}");
    assert_ne!(fixture.call("get SYSTEM.AUDIT.QUEUE", "").await.code, 0);
}

#[tokio::test]
async fn what_a_stranger_calls_itself_stays_text() {
    let (fixture, _session) = Fixture::started(1).await;
    let hostile = fixture.options().user("=cmd(\"x\")\u{9b}2J\u{202e}", "wrong");
    assert_eq!(reason(hostile.connect().await), Reason::NOT_AUTHORIZED);
    for flags in ["audit", "audit --json", "audit --csv"] {
        let output = fixture.call(&format!("{flags} --kind refusal"), "").await.succeeds();
        assert!(output.contains("=cmd(") && output.is_ascii(), "{output}");
    }
    let csv = fixture.call("audit --csv --kind refusal", "").await.succeeds();
    assert!(csv.starts_with("time,qmgr,kind,user,"), "{csv}");
    assert_contains(&csv, r#","'=cmd(""x"")\u009b2J\u202e","#);
}
