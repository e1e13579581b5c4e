//! The benchmark's workloads, its page and its probes, briefly.

use crate::support::{Fixture, assert_contains, assert_drains, keelmq, mqsc, run, send_all, until};

#[tokio::test]
async fn each_workload_checks_what_it_gets_and_leaves_nothing_behind() {
    let (fixture, session) = Fixture::started(1).await;
    for workload in [
        "fanout --subscribers 3 --window 4 --duration 200ms --warm-up 0s",
        "rr --temporary --requesters 2 --responders 1 --duration 200ms --warm-up 0s",
        "ibm-rr --requesters 4 --queues 2 --rate 200 --duration 200ms --warm-up 0s",
        "stream --queues 3 --unit 5 --size 16 --persistent no --duration 200ms --warm-up 0s",
        "lookup --messages 20 --warm-up 0s",
        "match --subscriptions 20",
    ] {
        let line = format!("bench {workload} --json --conn {}", fixture.connection_list());
        let report: serde_json::Value =
            serde_json::from_str(&run(keelmq(line.split(' ')), "").await.succeeds()).unwrap();
        assert!(report["per_second"].as_f64().unwrap() > 0.0, "{report}");
    }
    for objects in ["QUEUE(BENCH*)", "QUEUE(AMQ*)", "SUB(BENCH*)"] {
        let shown = session.command(keelmq_mqsc::command(&format!("DISPLAY {objects}")).unwrap()).await;
        assert!(shown.is_err(), "{shown:?}");
    }
}

#[tokio::test]
async fn probes_are_timed_or_named_and_leave_other_messages_alone() {
    let (fixture, session) = Fixture::started(1).await;
    for command in ["DEFINE QLOCAL(ORDERS)", "DEFINE QLOCAL(REPLIES)", "DEFINE QALIAS(SHOP) TARGET(ORDERS)"] {
        mqsc(&session, command).await;
    }
    send_all(&session, "ORDERS", ["an order"]).await;
    send_all(&session, "REPLIES", ["a reply"]).await;
    let probe = "bench roundtrip SHOP --reply-queue REPLIES --count 2 --interval 0s";
    fixture.call(&format!("{probe} --echo --html /no/such/page.html"), "").await.fails(1, "cannot write /no/such");

    let directory = tempfile::tempdir().unwrap();
    let page = directory.path().join("page.html");
    let line = format!("{probe} --html {}", page.display());
    assert_contains(&fixture.call(&format!("{line} --echo"), "").await.succeeds(), "2 answered, 0 timed out");
    assert_contains(&std::fs::read_to_string(&page).unwrap(), "Latency by percentile");
    fixture.call(&format!("{line} --timeout 50ms"), "").await.fails(1, "2 of the probes had no reply");
    assert_contains(&std::fs::read_to_string(&page).unwrap(), "2 timed out: probe 1, 2");

    // The unanswered probes expire.
    until("the probes' expiry", async || fixture.call("browse ORDERS", "").await.succeeds() == "an order\n").await;
    assert_drains(&session, "ORDERS", ["an order"]).await;
    assert_drains(&session, "REPLIES", ["a reply"]).await;
}
