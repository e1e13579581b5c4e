//! The client commands, `dev` and `demo`.

use std::process::Stdio;

use keelmq_client::Message;
use serde_json::{Value, json};
use tokio::io::AsyncWriteExt;

use crate::support::*;

fn lines(bodies: Vec<String>) -> String {
    bodies.join("\n") + "\n"
}

#[tokio::test]
async fn get_writes_what_put_read_and_takes_only_its_count() {
    let (fixture, _session) = Fixture::started(1).await;
    assert_eq!(fixture.call("put IN", lines(numbers(0..3000))).await.succeeds(), "");
    assert_eq!(fixture.call("get IN --count 1", "").await.succeeds(), "0\n");
    assert_eq!(fixture.call("get IN --count 1500", "").await.succeeds(), lines(numbers(1..1501)));
    assert_eq!(fixture.call("get IN --wait 100ms", "").await.succeeds(), lines(numbers(1501..3000)));
    assert_eq!(fixture.call("get IN", "").await.succeeds(), "");

    let mut command = keelmq(["get", "MISSING"]);
    command.env("MQSERVER", format!("SYSTEM.DEF.SVRCONN/TCP/{})", fixture.members[0].address.replace(':', "(")));
    run(command, "").await.fails(1, "2085");
}

#[tokio::test]
async fn put_reads_text_as_it_is_saved() {
    let (fixture, session) = Fixture::started(1).await;
    let windows = "\u{feff}Zoë\r\n\r\n last ";
    let file = fixture.directory.path().join("lines.txt");
    for bytes in [windows.into(), windows.encode_utf16().flat_map(u16::to_le_bytes).collect::<Vec<u8>>()] {
        std::fs::write(&file, bytes).unwrap();
        fixture.call(&format!("put IN --file {}", file.display()), "").await.succeeds();
        assert_drains(&session, "IN", ["Zoë", "", " last "]).await;
    }
}

#[tokio::test]
async fn the_flags_of_put_show_in_the_json_of_get() {
    let (fixture, _session) = Fixture::started(1).await;
    fixture.call("put IN", b"\x80\x00\n").await.succeeds();
    fixture.call("put IN --priority 7 --expiry 1h --reply-to OUT --correlation-id k", "hi\n").await.succeeds();
    let output = fixture.call("get IN --json", "").await.succeeds();
    let messages: Vec<Value> = output.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let [first, second] = &messages[..] else { panic!("{output}") };
    let fields = ["body", "priority", "reply_to_queue", "correlation_id"].map(|field| &first[field]);
    assert_eq!(json!(fields), json!(["hi", 7, "OUT", format!("{:0<48}", "6b")]));
    assert!((3_000_000..=3_600_000).contains(&first["expiry_ms"].as_u64().unwrap()), "{first}");
    assert_eq!(second["body_hex"], "8000");
}

#[tokio::test]
async fn put_sends_each_line_as_it_arrives_and_both_commands_outlast_a_failover() {
    let (mut fixture, session) = Fixture::started(3).await;
    let mut put = Process::start(fixture.client("put IN"));
    // Shorter than a byte-order mark.
    put.input.write_all(b"0\n").await.unwrap();
    until("the first line", async || attribute(&session, "IN", "CURDEPTH").await == 1).await;
    let get = Process::start(fixture.client("get IN --count 5000 --wait 90s"));
    until("the first get", async || attribute(&session, "IN", "CURDEPTH").await == 0).await;
    let active = fixture.active().await.unwrap();
    put.input.write_all(lines(numbers(1..2500)).as_bytes()).await.unwrap();
    fixture.members[active].kill();
    put.input.write_all(lines(numbers(2500..5000)).as_bytes()).await.unwrap();
    put.finish().await.succeeds();
    assert_eq!(get.finish().await.succeeds(), lines(numbers(0..5000)));
    assert_empty(&session, "IN").await;
}

#[tokio::test]
async fn put_stops_at_its_first_refusal_and_names_the_line() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXMSGL(3)").await;
    let finished = fixture.call("put IN", "a\nb\ntoo long\nc\n").await;
    assert_contains(&finished.errors, "2030");
    finished.fails(1, "line 3");
    assert_drains(&session, "IN", ["a", "b"]).await;
}

#[tokio::test]
async fn get_commits_nothing_that_it_could_not_write() {
    let (fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..5).into_iter().map(Message::text)).await;
    let full = std::fs::File::create("/dev/full").unwrap();
    let get = fixture.client("get IN").stdout(full).stderr(Stdio::piped()).output().unwrap();
    assert_eq!(get.status.code(), Some(1));
    assert_contains(&String::from_utf8_lossy(&get.stderr), "stay on the queue");
    assert_drains(&session, "IN", numbers(0..5)).await;
}

#[tokio::test]
async fn mqsc_has_the_exit_codes_of_runmqsc() {
    let (fixture, session) = Fixture::started(1).await;
    let script = b"* Caf\xe9\rdef ql(a) +\r\n  maxdepth(5)\r\nALTER QLOCAL(A) DEFPRTY(3)\r\nDIS QL(A)\r\n";
    let output = fixture.call("mqsc QM1", script).await.succeeds();
    ["QUEUE(A)", "MAXDEPTH(5)", "DEFPRTY(3)"].iter().for_each(|part| assert_contains(&output, part));

    session.send("A", "kept").await.unwrap();
    let failures: [(&[u8], _); 4] = [
        (b"DEFINE QLOCAL(A)", "exists"),
        (b"DELETE QLOCAL(A)", "PURGE"),
        (b"DEFINE QLOCAL(B) MAXDEPHT(1)", "MAXDEPTH"),
        (b"DEFINE QLOCAL(B) DESCR('Caf\xe9')", "UTF-8"),
    ];
    for (number, (command, cause)) in failures.into_iter().enumerate() {
        let script = [command, format!("\nALTER QLOCAL(A) DEFPRTY({number})\n").as_bytes()].concat();
        let finished = fixture.call("mqsc", script).await;
        assert_eq!(finished.code, 10, "{finished:#?}");
        assert_contains(&finished.output, cause);
        assert_eq!(attribute(&session, "A", "DEFPRTY").await, number as i64, "the script should carry on");
    }
    fixture.call("mqsc QM2", "CLEAR QLOCAL(A)").await.fails(20, "2058");
    fixture.call("mqsc -f missing.mqsc", "").await.fails(20, "missing.mqsc");
    assert_drains(&session, "A", ["kept"]).await;
}

#[tokio::test]
async fn status_gives_the_roles_with_or_without_a_majority() {
    let (mut fixture, _) = Fixture::started(3).await;
    for (expected, victim) in [(["active", "standby", "standby"], 0), (["active", "standby", "unreachable"], 1)] {
        until("the roles", async || {
            let status: Value = serde_json::from_str(&fixture.call("status --json", "").await.succeeds()).unwrap();
            assert_eq!((&status["qmgr"], &status["members"][2]["name"]), (&json!("QM1"), &json!("c")));
            let members = status["members"].as_array().unwrap();
            let mut roles: Vec<_> = members.iter().map(|member| member["role"].as_str().unwrap()).collect();
            roles.sort_unstable();
            roles == expected && members.iter().all(|member| member["in_sync"] == (member["role"] != "unreachable"))
        })
        .await;
        fixture.members[victim].kill();
    }
    until("the table", async || fixture.call("status", "").await.succeeds().contains("waiting for")).await;
    fixture.kill_all();
    fixture.call("status", "").await.fails(1, "no member answers");
}

#[tokio::test]
async fn dev_is_ready_to_use_keeps_its_data_and_takes_its_members_along() {
    let directory = tempfile::tempdir().unwrap();
    let port = free_ports(3);
    let dev = || keelmq(["dev", "--port", &port.to_string(), "--data", directory.path().to_str().unwrap()]);
    for (verb, input, output) in [("put", "hello\n", ""), ("get", "", "hello\n")] {
        let mut running = Process::start(dev());
        running.says("Ready").await;
        run(dev(), "").await.fails(1, "--port");
        let command = keelmq([verb, "DEV.QUEUE.1", "--conn", &format!("127.0.0.1:{}", port + 2)]);
        assert_eq!(run(command, input).await.succeeds(), output);
        running.stop().await.succeeds();
        assert!((0..3).all(|offset| is_free(port + offset)));
    }
}

#[tokio::test]
async fn the_demo_accounts_for_every_order() {
    let output = run(keelmq(["demo", "--orders", "205"]), "").await.succeeds();
    assert_contains(&output, "SIGKILL to the active member");
    assert_contains(&output, "205 placed, 205 arrived: 0 lost, 0 repeated, 0 out of order.");
}

#[tokio::test]
async fn operators_commands_keep_to_the_named_queue_manager() {
    let (mut first, mut second) = (Fixture::named("QM1", 1), Fixture::named("QM2", 1));
    first.start_all().await.unwrap();
    second.start_all().await.unwrap();
    let list = format!("{},{}", first.connection_list(), second.connection_list());
    let call = async |arguments: &str| run(keelmq(arguments.split(' ').chain(["--conn", &list])), "").await;
    for fixture in [&first, &second] {
        let name = fixture.name();
        assert_contains(&call(&format!("status --qmgr {name}")).await.succeeds(), &format!("Queue manager {name} "));
        assert_contains(&call(&format!("member list --qmgr {name}")).await.succeeds(), &fixture.members[0].address);
        call(&format!("verify --qmgr {name}")).await.succeeds();
    }
    call("status --qmgr QM3").await.fails(1, "cannot find queue manager QM3");
}
