//! The console's calls, without a browser. `tests/console/` has the tests with one.

use keelmq_local::free_addresses;
use keelmq_proto::Dialer;
use serde_json::{Value, json};

use crate::support::*;

const JSON: &str = "Content-Type: application/json\r\n";

async fn call(secured: &Secured, dialer: &Dialer, member: usize, name: &str, body: Value) -> (u16, Value) {
    let request = post_request(&format!("/console/api/{name}"), JSON, &body.to_string());
    let (code, text) = secured.https(dialer, member, &request).await.unwrap();
    (code, serde_json::from_str(&text).unwrap_or(text.into()))
}

fn put(queue: &str, key: &str) -> Value {
    json!({ "to": { "queue": queue }, "key": key, "body": key })
}

#[tokio::test]
async fn each_call_has_its_callers_authority_and_name_at_any_member() {
    let (mut secured, admin) = Secured::started(3).await;
    mqsc(&admin, "DEFINE USER(clerk) PASSWORD('right') GROUPS(apps)").await;
    let (clerk, chief) = (secured.by_password("clerk", "right"), secured.dialer().clone());
    let member = secured.issued(&secured.authority, &keelmq_tls::Holder::member("QM1", &["localhost".into()]).unwrap());
    for at in 0..3 {
        // A standby signs in by what it has applied.
        until("the user", async || secured.https_get(&clerk, at, "/", "").await.unwrap().0 == 200).await;
        let calls = [
            ("put", put("OUT", &format!("out {at}"))),
            ("browse", json!({ "queue": "OUT" })),
            ("message", json!({ "queue": "OUT", "token": "1.1", "view": "hex" })),
            ("act", json!({ "queue": "OUT", "which": { "tokens": [] }, "action": "delete" })),
            ("dead-letters", json!({ "queue": "OUT" })),
            ("switchover", json!({ "to": "nobody" })),
        ];
        for (name, body) in calls {
            // The administrator goes first, so that its session is there to be taken.
            let mut codes = Vec::new();
            for dialer in [&chief, &clerk, &member, &secured.nobody()] {
                codes.push(call(&secured, dialer, at, name, body.clone()).await.0);
            }
            assert!([200, 400, 404].contains(&codes[0]), "{name} at {at}: {codes:?}");
            assert_eq!(codes[1..], [403, 403, 401], "{name} at {at}");
        }
        assert_eq!(call(&secured, &clerk, at, "put", put("IN", &format!("in {at}"))).await.0, 200);
        let define = json!([{ "command": "DEFINE QLOCAL(X)", "name": format!("NEW.{at}") }]);
        assert_eq!(call(&secured, &clerk, at, "commands", define.clone()).await.1[0]["reason"], 2035);
        assert_eq!(call(&secured, &chief, at, "commands", define).await.1, json!([{ "objects": [] }]));
    }
    assert_drains(&admin, "IN", ["in 0", "in 1", "in 2"]).await;
    let trail = secured.call("audit --json --kind definition", "").await.succeeds();
    let records = trail.lines().filter(|line| line.contains("NEW.")).map(|line| serde_json::from_str(line).unwrap());
    let actors: Vec<_> = records.map(|it: Value| json!([it["user"], it["sign_in"], it["application"]])).collect();
    assert_eq!(actors, vec![json!(["admin", "certificate", "KeelMQ console"]); 3]);

    let active = secured.active().await.unwrap();
    let (standby, to) = (secured.others(active)[0], secured.members[secured.others(active)[1]].name.clone());
    assert_eq!(call(&secured, &chief, standby, "switchover", json!({ "to": to })).await.1["active"], to);
}

#[tokio::test]
async fn polling_keeps_one_session_through_a_failover_and_a_repeated_put_counts_once() {
    let (mut secured, admin) = Secured::started(3).await;
    let (chief, active) = (secured.dialer().clone(), secured.active().await.unwrap());
    let standby = secured.others(active)[0];
    let sessions = async |secured: &Secured| {
        let display = json!([{ "command": "DISPLAY CONN(*) WHERE(APPLTAG EQ 'KeelMQ console')" }]);
        let (_, answer) = call(secured, &chief, standby, "commands", display).await;
        let objects = answer[0]["objects"].as_array().unwrap_or_else(|| panic!("{answer}"));
        objects.iter().map(|it| it["name"].clone()).collect::<Vec<_>>()
    };
    let first = sessions(&secured).await;
    assert_eq!((first.len(), &sessions(&secured).await), (1, &first));
    secured.kill_active().await;
    assert_eq!(sessions(&secured).await, first);
    for _ in 0..2 {
        assert_eq!(call(&secured, &chief, standby, "put", put("IN", "once")).await.0, 200);
    }
    assert_drains(&admin, "IN", ["once"]).await;

    secured.members[3 - active - standby].kill();
    let (_, status) = secured.https_get(&chief, standby, "/status", "").await.unwrap();
    assert_contains(&status, "a majority, 2 of the 3 members");
    assert_eq!(secured.https_get(&chief, standby, "/", "").await.unwrap().0, 200);
}

#[tokio::test]
async fn other_sites_can_only_link_to_it_and_bad_requests_are_told_why() {
    let [listen, http] = free_addresses(2).unwrap().try_into().unwrap();
    let mut fixture = Fixture::at("QM1", vec![listen]);
    fixture.members[0].http = Some(http.clone());
    fixture.start_all().await.unwrap();
    let link = "Sec-Fetch-Site: cross-site\r\nSec-Fetch-Dest: document\r\n";
    for (path, code) in [("/", 200), ("/status", 403), ("/console/api/caller", 403)] {
        assert_eq!(http_get(&http, path, link).await.unwrap().0, code, "{path}");
    }
    assert_eq!(http_get(&http, "/console/../Cargo.toml", "").await.unwrap().0, 404);

    let (delete, foreign) = (r#"{"script": "DELETE QLOCAL(X)"}"#, format!("{JSON}Origin: http://page.example\r\n"));
    let long = json!({ "script": "PING QMGR\n".repeat(1001) }).to_string();
    for (name, headers, body, code, cause) in [
        ("mqsc", JSON, delete, 200, r#"{"destructive":["DELETE QLOCAL(X)\n"]}"#),
        ("mqsc", &foreign, delete, 403, "another site"),
        ("mqsc", "Content-Type: text/plain\r\n", delete, 400, "application/json"),
        ("mqsc", JSON, &long, 400, "1000 commands"),
        ("commands", JSON, r#"[{"command": "PING QMGR\nPING QMGR"}]"#, 400, "one command"),
        ("browse", JSON, r#"{"queue": "X", "after": "7"}"#, 400, "expected a token"),
        ("browse", JSON, r#"{"queue": "X", "selector": "="}"#, 400, "2459"),
        ("browse", JSON, r#"{"queue": "X"}"#, 404, "2085"),
        ("put", JSON, r#"{"to": {"queue": "X"}, "key": "k", "body": "", "properties": ["x"]}"#, 400, "name=text"),
    ] {
        let answer = http_exchange(&http, &post_request(&format!("/console/api/{name}"), headers, body)).await.unwrap();
        assert_eq!(answer.0, code, "{answer:?}");
        assert_contains(&answer.1, cause);
    }
}
