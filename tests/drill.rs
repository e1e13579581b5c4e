//! `keelmq drill`, as an operator runs it.

use std::process::Command;

use serde_json::Value;

#[test]
fn a_local_drill_survives_every_fault_and_writes_its_reports() {
    let directory = tempfile::tempdir().unwrap();
    // How long the gaps are depends on how busy the machine is.
    let output = Command::new(env!("CARGO_BIN_EXE_keelmq"))
        .args(["drill", "--local", "--max-gap", "2m", "--rate", "20", "--report", "drill.html"])
        .current_dir(directory.path())
        .output()
        .unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    assert!(output.stdout.starts_with(b"PASSED"));

    let read = |name| std::fs::read_to_string(directory.path().join(name)).unwrap();
    let report: Value = serde_json::from_str(&read("drill.json")).unwrap();
    let messages = &report["messages"];
    assert!(messages["committed"].as_u64().unwrap() > 0);
    assert_eq!(messages["received"], messages["committed"]);

    // A busy machine may add events of its own.
    let mut events = report["events"].as_array().unwrap().clone();
    events.retain(|event| !["pause", "reconnect", "failover"].contains(&event["kind"].as_str().unwrap()));
    let kinds: Vec<_> = events.iter().map(|event| event["kind"].as_str().unwrap()).collect();
    assert_eq!(
        kinds.join(" "),
        "switchover switchover switchover stop restart kill restart freeze thaw kill_standby restart"
    );
    assert_eq!(events[2]["member"], report["timeline"]["active"][0]["member"]);
    assert!(report["takeovers"].as_u64().unwrap() >= 6);
    // Nothing but a timeout reveals a frozen member, so a short gap would be a wrong measurement.
    assert!(events[7]["gaps_ms"][0].as_f64().unwrap() > 100.0, "{}", events[7]);

    let page = read("drill.html");
    assert!(page.contains("✓ Passed") && page.contains("<svg") && page.contains("frozen (SIGSTOP)"));
    for outside in ["<script", "src=", "href=", "url(", "@import"] {
        assert!(!page.contains(outside), "{outside}");
    }
}
