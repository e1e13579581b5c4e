//! `keelmq serve`: forming, settings, probes, the start-up script and the data directory.

use std::fs;
use std::process::Command;

use keelmq_client::Reason;
use keelmq_local::free_addresses;
use serde_json::Value;
use tempfile::TempDir;
use tokio::net::TcpListener;

use crate::support::*;

async fn await_probe(address: &str, path: &str, code: u16) {
    until(path, async || http_get(address, path, "").await.is_some_and(|answer| answer.0 == code)).await;
}

#[tokio::test]
async fn members_form_in_any_order_once_all_are_there() {
    for order in [[2, 1, 0], [0, 2, 1], [1, 0, 2]] {
        let mut fixture = Fixture::new(3);
        for member in order {
            if member == order[2] {
                let status = fixture.await_status(|_| true).await.unwrap();
                assert!(status.identity.is_empty() && !status.awaiting.is_empty(), "{status:?}");
            }
            fixture.start(member).unwrap();
            until("a member to listen", async || fixture.log(member).contains("listens on")).await;
        }
        fixture.start_all().await.unwrap();
        define_queues(&fixture.connect().await).await;
        for address in fixture.addresses() {
            options(&address).connect().await.unwrap().send("IN", address).await.unwrap();
        }
        assert_drains(&fixture.connect().await, "IN", fixture.addresses()).await;
    }
}

#[tokio::test]
async fn five_members_serve_without_two_and_wait_without_three() {
    let (mut fixture, session) = Fixture::started(5).await;
    for body in numbers(0..2) {
        fixture.kill_active().await;
        session.send("IN", body).await.unwrap();
    }
    let third = fixture.kill_active().await;
    let mut sent = session.start_send("IN", "2").await.into_future();
    assert_waits(&mut sent).await;
    fixture.start(third).unwrap();
    sent.await.unwrap();
    assert_drains(&session, "IN", numbers(0..3)).await;
}

#[tokio::test]
async fn flags_the_environment_and_a_file_give_the_same_settings() {
    for source in ["flags", "environment", "file", "all"] {
        let directory = TempDir::new().unwrap();
        let path = |name: &str| directory.path().join(name).display().to_string();
        let [listen, http] = free_addresses(2).unwrap().try_into().unwrap();
        fs::write(path("start.mqsc"), "* Queues\rDEFINE QLOCAL(IN) MAXDEPTH(7)").unwrap();
        let settings = [
            ("qmgr", "SHOP"),
            ("name", "east"),
            ("data", &path("data")),
            ("listen", &listen),
            ("http", &http),
            ("members", &format!("east={listen}")),
            ("mqsc", &path("start.mqsc")),
            ("log-format", "json"),
        ];
        let file: String = settings.iter().map(|(name, value)| format!("{name} = {value:?}\n")).collect();
        let variable = |name: &str| format!("KEELMQ_{}", name.to_uppercase().replace('-', "_"));
        let mut command = keelmq(["serve"]);
        match source {
            "flags" => command.args(settings.map(|(name, value)| format!("--{name}={value}"))),
            "environment" => command.envs(settings.map(|(name, value)| (variable(name), value))),
            "file" => {
                fs::write(path("member.toml"), file).unwrap();
                command.args(["--config", &path("member.toml")])
            }
            _ => {
                // A flag beats the environment, which beats the file.
                fs::write(path("member.toml"), file.replace("SHOP", "FILE").replace("json", "text")).unwrap();
                command.envs([("KEELMQ_QMGR", "VARIABLE"), ("KEELMQ_LOG_FORMAT", "json")]);
                command.args(["--config", &path("member.toml"), "--qmgr", "SHOP"])
            }
        };
        let mut member = Process::start(command);
        member.says("ran the start-up script").await;
        let session = options(&listen).queue_manager("SHOP").connect().await.unwrap();
        assert_eq!(attribute(&session, "IN", "MAXDEPTH").await, 7, "{source}");
        let status: Value = serde_json::from_str(&http_get(&http, "/status", "").await.unwrap().1).unwrap();
        assert_eq!(status["members"][0]["name"], "east", "{source}");
        assert!(fs::exists(path("data/identity")).unwrap(), "{source}");

        let finished = member.stop().await;
        for line in finished.errors.lines() {
            let entry: Value = serde_json::from_str(line).unwrap();
            assert!(["timestamp", "level", "message"].iter().all(|field| entry[field].is_string()), "{line}");
        }
        assert_eq!(finished.succeeds(), "");
    }
}

#[tokio::test]
async fn every_member_is_live_and_those_with_a_majority_are_ready() {
    let (fixture, probes) = (Fixture::new(3), free_addresses(3).unwrap());
    let start = |member: usize| {
        let mut command = fixture.command(member);
        command.args(["--http", &probes[member]]);
        Process::start(command)
    };
    let _first = start(0);
    await_probe(&probes[0], "/healthz", 200).await;
    assert_eq!(http_get(&probes[0], "/readyz", "").await.unwrap().0, 503);
    let others = [start(1), start(2)];
    for probe in &probes {
        await_probe(probe, "/readyz", 200).await;
    }
    drop(others);
    await_probe(&probes[0], "/readyz", 503).await;
    assert_eq!(http_get(&probes[0], "/healthz", "").await.unwrap().0, 200);
}

#[tokio::test]
async fn the_start_up_script_runs_once_for_each_content() {
    let mut fixture = Fixture::new(3);
    let script = fixture.directory.path().join("start.mqsc");
    fs::write(&script, "DEFINE QLOCAL(IN) MAXDEPTH(5) REPLACE\n").unwrap();
    fixture.flags.push(format!("--mqsc={}", script.display()));
    fixture.start_all().await.unwrap();
    let session = fixture.connect().await;
    session.send("IN", "kept").await.unwrap();
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(6)").await;

    fixture.kill_active().await;
    assert_eq!(attribute(&session, "IN", "MAXDEPTH").await, 6);
    fixture.crash_and_restart().await;
    assert_eq!(attribute(&session, "IN", "MAXDEPTH").await, 6);
    fs::write(&script, "DEFINE QLOCAL(IN) MAXDEPTH(7) REPLACE\n").unwrap();
    fixture.crash_and_restart().await;
    assert_eq!(attribute(&session, "IN", "MAXDEPTH").await, 7);
    assert_drains(&session, "IN", ["kept"]).await;
}

#[tokio::test]
async fn bad_settings_are_refused_by_name_before_anything_is_made() {
    let directory = TempDir::new().unwrap();
    fs::write(directory.path().join("typo.toml"), "lisen = 1\n").unwrap();
    fs::write(directory.path().join("typo.mqsc"), "* Queues\nDEFINE QLOKAL(A)\n").unwrap();
    // The port is taken, so not even a broken check could open it to the network.
    let taken = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let port = taken.local_addr().unwrap().port();
    let usual = format!("--qmgr QM1 --listen 127.0.0.1:{port}");
    for (flags, cause) in [
        (format!("--qmgr QM1 --listen 0.0.0.0:{port}"), "keelmq init"),
        (format!("{usual} --http 0.0.0.0:{port}"), "is not a loopback address"),
        (format!("--listen 127.0.0.1:{port}"), "qmgr is not set"),
        (format!("--qmgr QM-1 --listen 127.0.0.1:{port}"), "bad qmgr"),
        ("--qmgr QM1 --listen 127.0.0.1:99999".into(), "the port"),
        (format!("{usual} --name a --members {}", format!("a=127.0.0.1:{port},").repeat(7)), "5 members, not 7"),
        (format!("{usual} --name z --members a=127.0.0.1:{port}"), "z, is not among the members"),
        (format!("{usual} --config typo.toml"), "unknown field `lisen`"),
        (format!("{usual} --mqsc typo.mqsc"), "typo.mqsc: line 2"),
        (format!("{usual} --ini typo.mqsc"), "typo.mqsc: line 1"),
        (format!("{usual} --uniform-cluster SHOP --repository1-name QM1"), "must be set together"),
        (format!("{usual} --repository1-name QM1 --repository1-conname 127.0.0.1"), "uniform-cluster is not"),
    ] {
        let mut command = keelmq(["serve", "--data", "data"]);
        command.args(flags.split(' ')).current_dir(&directory);
        run(command, "").await.fails(1, cause);
        assert!(!directory.path().join("data").exists(), "{flags}");
    }
}

#[tokio::test]
async fn a_script_can_be_checked_without_serving() {
    let directory = TempDir::new().unwrap();
    let check = |script: &str| {
        fs::write(directory.path().join("config.mqsc"), script).unwrap();
        let mut command = keelmq(["serve", "--check", "--qmgr", "QM1", "--data", "data", "--mqsc", "config.mqsc"]);
        command.args(["--listen", &free_addresses(1).unwrap()[0]]).current_dir(&directory);
        run(command, "")
    };
    check("DEFINE QLOCAL(+QMNAME+)").await.succeeds();
    check("* Queues\nDEFINE QLOKAL(A)").await.fails(1, "config.mqsc: line 2");
    assert!(!directory.path().join("data").exists());
}

#[tokio::test]
async fn a_data_directory_that_cannot_be_used_is_refused_and_left_whole() {
    let (mut fixture, session) = Fixture::started(1).await;
    send_all(&session, "IN", numbers(0..10)).await;
    let (data, spare) = (fixture.members[0].data.clone(), free_addresses(1).unwrap().remove(0));
    let serve = |queue_manager: &str, name: &str| -> Command {
        keelmq(["serve", "--qmgr", queue_manager, "--name", name, "--listen", &spare, "--data", data.to_str().unwrap()])
    };
    run(serve("QM1", "a"), "").await.fails(1, "in use by another process");
    assert_eq!(reason(fixture.options().queue_manager("QM2").connect().await), Reason::Q_MGR_NAME_ERROR);
    assert!(fixture.members[0].stop().await.unwrap().success());
    run(serve("QM2", "a"), "").await.fails(1, "belongs to queue manager QM1, not QM2");
    run(serve("QM1", "b"), "").await.fails(1, "belongs to member a, not b");

    let identity = fs::read_to_string(data.join("identity")).unwrap();
    let newer = identity.replacen("format ", "format 99", 1);
    fs::write(data.join("identity"), &newer).unwrap();
    run(serve("QM1", "a"), "").await.fails(1, "newer than format");
    assert_eq!(fs::read_to_string(data.join("identity")).unwrap(), newer);
    fs::write(data.join("identity"), identity).unwrap();

    fixture.start_all().await.unwrap();
    assert_drains(&session, "IN", numbers(0..10)).await;
}
