//! Metrics, `keelmq top`, `keelmq support`, and the status commands as a script sees them.

use std::collections::BTreeMap;
use std::io::Read;

use keelmq_client::Reason;
use keelmq_local::free_addresses;
use keelmq_proto::Dialer;

use crate::support::*;

const ALERTS: &str = include_str!("../deploy/monitoring/alerts.yaml");
const DASHBOARD: &str = include_str!("../deploy/monitoring/dashboard.json");
const MANUAL: &str = include_str!("../docs/monitoring.md");

async fn scrape(secured: &Secured, dialer: &Dialer, member: usize) -> String {
    let answer = secured.https_get(dialer, member, "/metrics", "").await;
    answer.filter(|(code, _)| *code == 200).map(|(_, page)| page).unwrap_or_default()
}

/// Of the first series with this name that has this among its labels.
fn value(page: &str, name: &str, label: &str) -> Option<f64> {
    let line = page.lines().find(|line| line.starts_with(&format!("{name}{{")) && line.contains(label))?;
    line.rsplit(' ').next()?.parse().ok()
}

#[tokio::test]
async fn metrics_show_what_the_caller_may_see_with_or_without_a_quorum() {
    let (mut secured, admin) = Secured::started(3).await;
    for command in [
        "DEFINE USER(scraper) GROUPS('apps')",
        "SET AUTHREC OBJTYPE(QMGR) PRINCIPAL('scraper') AUTHADD(DSP)",
        "SET AUTHREC PROFILE(IN) OBJTYPE(QUEUE) PRINCIPAL('scraper') AUTHADD(DSP)",
        "DEFINE QLOCAL(XMIT) USAGE(XMITQ)",
        &format!("DEFINE CHANNEL(TO.NOBODY) CHLTYPE(SDR) XMITQ(XMIT) CONNAME('{}')", secured.http[0]),
        "STOP CHANNEL(TO.NOBODY)",
    ] {
        mqsc(&admin, command).await;
    }
    send_all(&admin, "IN", ["one", "two", "three"]).await;
    let mut input = admin.open("IN").await.unwrap();
    next(&mut input).await;
    admin.commit().await.unwrap();
    next(&mut input).await;

    let (active, scraper) = (secured.active().await.unwrap(), secured.by_certificate("scraper"));
    let (page, whole) = (scrape(&secured, &scraper, active).await, scrape(&secured, secured.dialer(), active).await);
    for (name, label, expected) in [
        ("keelmq_active", "qmgr=\"QM1\"", 1.0),
        ("keelmq_queue_depth", "\"IN\"", 2.0),
        ("keelmq_queue_enqueued_total", "\"IN\"", 3.0),
        ("keelmq_queue_dequeued_total", "\"IN\"", 1.0),
        ("keelmq_queue_consumers", "\"IN\"", 1.0),
        ("keelmq_open_unit_messages", "", 1.0),
    ] {
        assert_eq!(value(&page, name, label), Some(expected), "{name} in {page}");
    }
    for name in ["keelmq_log_fsync_seconds_count", "keelmq_tls_expiry_timestamp_seconds", "keelmq_log_bytes"] {
        assert!(value(&page, name, "") > Some(0.0), "{name} in {page}");
    }
    assert_eq!(value(&whole, "keelmq_channel_status", "STOPPED"), Some(1.0), "{whole}");
    assert!(whole.contains("\"OUT\"") && !page.contains("\"OUT\"") && !page.contains("TO.NOBODY"), "{page}");

    let last = secured.others(active)[0];
    let is = async |secured: &Secured, name: &str, label: &str, expected: f64| {
        value(&scrape(secured, &scraper, last).await, name, label) == Some(expected)
    };
    until("the get", async || is(&secured, "keelmq_queue_dequeued_total", "\"IN\"", 1.0).await).await;
    secured.others(last).into_iter().for_each(|member| secured.members[member].kill());
    until("no quorum", async || is(&secured, "keelmq_quorum", "", 0.0).await).await;
    until("no peer", async || is(&secured, "keelmq_peer_reachable", "", 0.0).await).await;
    assert!(is(&secured, "keelmq_queue_depth", "\"IN\"", 2.0).await);
}

#[tokio::test]
async fn alerts_the_dashboard_and_the_manual_name_the_metrics_that_there_are() {
    let [listen, http] = free_addresses(2).unwrap().try_into().unwrap();
    let mut fixture = Fixture::at("QM1", vec![listen]);
    fixture.flags = vec![format!("--http={http}")];
    fixture.start_all().await.unwrap();
    fixture.connect().await.close().await.unwrap();
    let page = http_get(&http, "/metrics?queues=1", "").await.unwrap().1;
    assert_eq!(page.matches("\nkeelmq_queue_depth{").count(), 1, "{page}");
    assert_eq!(http_get(&http, "/metrics?queues=many", "").await.unwrap().0, 400);

    let names: Vec<_> = page.lines().filter_map(|line| line.strip_prefix("# TYPE ")?.split(' ').next()).collect();
    for text in [ALERTS, DASHBOARD, MANUAL] {
        let words = text.split(|it: char| !it.is_ascii_alphanumeric() && it != '_');
        let used: Vec<_> = words.filter(|word| word.starts_with("keelmq_") || word.starts_with("process_")).collect();
        assert!(used.len() > 20);
        for word in used {
            let family = ["_bucket", "_count", "_sum"].iter().find_map(|end| word.strip_suffix(end)).unwrap_or(word);
            assert!(names.contains(&family), "there is no metric {word}");
        }
    }
    let alerts = ALERTS.lines().filter_map(|line| line.trim().strip_prefix("- alert: "));
    names.into_iter().chain(alerts).for_each(|name| assert_contains(MANUAL, &format!("`{name}`")));
}

#[tokio::test]
async fn status_stop_conn_and_top_work_across_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    let app = fixture.options().application("billing").connect().await.unwrap();
    send_all(&session, "IN", ["one", "two"]).await;
    let mut input = app.open("IN").await.unwrap();
    next(&mut input).await;
    let top = Process::start(fixture.client("top --interval 100ms --count 30"));
    let watchers = "DISPLAY CONN(*) WHERE(APPLTAG EQ 'keelmq top')";
    until("top", async || show(&session, watchers, "APPLTAG").await.len() == 1).await;
    fixture.kill_active().await;

    let open = "DISPLAY CONN(*) APPLTAG WHERE(UOWSTATE EQ ACTIVE)";
    until("the unit of work", async || show(&session, open, "APPLTAG").await == ["billing"]).await;
    let members = "DISPLAY QMSTATUS TYPE(NATIVEHA) WHERE(CONNACTV EQ NO)";
    until("the lost member", async || show(&session, members, "ROLE").await == ["UNKNOWN"]).await;
    let conn = show(&session, "DISPLAY QSTATUS(IN) TYPE(HANDLE)", "CONN").await.remove(0);
    let script = format!("STOP CONN({conn})\nDIS QS(I*)\nDIS QMSTATUS\nRESET QSTATS(IN)\n");
    let output = fixture.call("mqsc", script).await.succeeds();
    for part in [
        "AMQ8457I: KeelMQ connection stopped.\n",
        "AMQ8450I: Display queue status details.\n",
        "   QUEUE(IN)                               TYPE(QUEUE)\n   CURDEPTH(2)\n",
        "   QMNAME(QM1)                             TYPE(QMGR)\n   STATUS(RUNNING)\n",
        "   QSTATS(IN)                              HIQDEPTH(2)\n",
    ] {
        assert_contains(&output, part);
    }
    let stopped = reason(app.commit().await);
    assert!([Reason::CONNECTION_BROKEN, Reason::CALL_INTERRUPTED].contains(&stopped), "{stopped}");

    assert_eq!(top.finish().await.succeeds().matches("\nQUEUE ").count(), 30);
    let view = fixture.call("top I* --interval 100ms", "").await.succeeds();
    assert!(view.contains("unreachable") && !view.contains("\nOUT ") && !view.contains('\x1b'), "{view}");
    assert_eq!(view.lines().last().unwrap().split_whitespace().take(4).collect::<Vec<_>>(), ["IN", "2", "0", "0"]);
    assert_drains(&session, "IN", ["one", "two"]).await;
}

async fn bundle(secured: &Secured, name: &str) -> BTreeMap<String, String> {
    let path = secured.directory.path().join(name);
    secured.call(&format!("support {}", path.display()), "").await.succeeds();
    let mut archive = tar::Archive::new(flate2::read::GzDecoder::new(std::fs::File::open(path).unwrap()));
    let files = archive.entries().unwrap().map(|entry| {
        let (mut entry, mut text) = (entry.unwrap(), String::new());
        entry.read_to_string(&mut text).unwrap();
        (entry.path().unwrap().to_str().unwrap().split_once('/').unwrap().1.into(), text)
    });
    files.collect()
}

#[tokio::test]
async fn a_support_bundle_has_no_secrets_and_needs_no_quorum() {
    let (mut secured, admin) = Secured::started(3).await;
    let script = "DEFINE USER(ann) PASSWORD('hidden-password')
        DEFINE PROCESS(P) APPLICID('run --key hidden-key') ENVRDATA('hidden-variable') DESCR('hidden-remark')
        DEFINE SUB(S) TOPICSTR('news') DEST(OUT) USERDATA('hidden-data') SELECTOR('card = ''hidden-number''')";
    secured.call("mqsc", script).await.succeeds();
    admin.send("IN", "hidden-body").await.unwrap();
    let files = bundle(&secured, "whole.tar.gz").await;
    for (name, text) in &files {
        assert!(["hidden-", "argon2", "PRIVATE KEY", "Missing"].iter().all(|it| !text.contains(it)), "{name}: {text}");
    }
    assert_contains(&files["definitions/subscriptions.jsonl"], r#""TOPICSTR":"news""#);
    assert_contains(&files["definitions/users.jsonl"], r#""name":"ann""#);
    assert_eq!(files.keys().filter(|name| name.ends_with("/log.txt")).count(), 3);

    secured.others(0).into_iter().for_each(|member| secured.members[member].kill());
    let (files, last) = (bundle(&secured, "alone.tar.gz").await, &secured.members[0].name);
    assert_contains(&files[&format!("members/{last}/log.txt")], "listens on");
    assert_contains(&files[&format!("members/{last}/metrics.txt")], "keelmq_queue_depth{");
    assert_contains(&files["summary.txt"], "Missing: definitions and status");
    let again = format!("support {}", secured.directory.path().join("alone.tar.gz").display());
    secured.call(&again, "").await.fails(1, "exists");
}
