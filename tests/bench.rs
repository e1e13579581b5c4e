//! The benchmark's workloads for topics, look-ups and temporary queues, briefly.

use crate::support::{Fixture, keelmq, run};

#[tokio::test]
async fn each_workload_checks_what_it_gets_and_leaves_nothing_behind() {
    let (fixture, session) = Fixture::started(1).await;
    for workload in [
        "fanout --subscribers 3 --window 4 --duration 200ms --warm-up 0s",
        "rr --temporary --requesters 2 --responders 1 --duration 200ms --warm-up 0s",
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
