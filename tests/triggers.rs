//! `keelmq trigger-monitor`.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::PathBuf;
use std::process::Command;

use keelmq_client::{Message, Session};
use keelmq_content::headers::{DeadLetterHeader, TriggerMessage};
use keelmq_model::attributes::DEAD_LETTER_QUEUE;
use tempfile::TempDir;

use crate::support::*;

const INITIATION: &str = "SYSTEM.DEFAULT.INITIATION.QUEUE";
/// Runs until the file `go` exists, or the test is over.
const HELD: &str = "echo start >> log; while [ -d \"$PWD/allowed\" ] && [ ! -e go ]; do sleep 0.05; done";

/// A directory in which programs run, and write to the file `log`.
struct Site {
    directory: TempDir,
    connection_list: String,
}

impl Site {
    async fn started(members: usize) -> (Fixture, Session, Self) {
        let (fixture, session) = Fixture::started(members).await;
        let site = Self { directory: TempDir::new().unwrap(), connection_list: fixture.connection_list() };
        fs::create_dir(site.path("allowed")).unwrap();
        (fixture, session, site)
    }

    fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    fn write(&self, name: &str, text: &str) {
        fs::write(self.path(name), text).unwrap();
        fs::set_permissions(self.path(name), Permissions::from_mode(0o755)).unwrap();
    }

    fn program(&self, name: &str, script: &str) {
        self.write(&format!("allowed/{name}"), &format!("#!/bin/sh\n{script}\n"));
    }

    fn command(&self, flags: &[&str]) -> Command {
        let mut command = keelmq(["trigger-monitor", "--allow", "allowed", "--conn", &self.connection_list]);
        command.args(flags).current_dir(self.directory.path()).env("TMPDIR", self.directory.path());
        command
    }

    async fn monitor(&self, flags: &[&str]) -> Process {
        let mut monitor = Process::start(self.command(flags));
        monitor.says(" of QM1.").await;
        monitor
    }

    fn log(&self) -> Vec<String> {
        fs::read_to_string(self.path("log")).unwrap_or_default().lines().map(Into::into).collect()
    }

    async fn await_lines(&self, count: usize) -> Vec<String> {
        until(&format!("{count} lines in the log"), async || self.log().len() >= count).await;
        self.log()
    }
}

fn trigger(application_id: &str, environment_data: &str) -> TriggerMessage {
    TriggerMessage {
        queue: "IN".into(),
        process: "JOB".into(),
        application_type: 6,
        application_id: application_id.into(),
        environment_data: environment_data.into(),
        ..TriggerMessage::default()
    }
}

fn drain() -> String {
    format!("'{PROGRAM}' get IN >> log")
}

#[tokio::test]
async fn a_program_gets_its_words_and_failures_are_reported() {
    let (fixture, session, site) = Site::started(1).await;
    site.program("my job", "printf '%s\\n' \"$MQSERVER\" \"$@\" >> log");
    site.program("fails", "exit 3");
    site.program("dies", "kill -KILL $$");
    let mut monitor = site.monitor(&[]).await;
    let path = site.path("allowed/my job");
    let first = TriggerMessage {
        user_data: "'; echo $(no) \"".into(),
        ..trigger(&format!("\"{}\" -v 'a b'", path.display()), "--level 2 &")
    };
    send_all(
        &session,
        INITIATION,
        [first.clone(), trigger("fails", "&"), trigger("dies", "")].map(|it| it.to_message()),
    )
    .await;
    let server = format!("SYSTEM.DEF.SVRCONN/TCP/{}", fixture.connection_name());
    assert_eq!(site.await_lines(6).await, [&server, "-v", "a b", &first.to_tmc2("QM1"), "--level", "2"]);
    monitor.says("failed with exit status: 3").await;
    monitor.says("failed with signal: 9").await;
    monitor.stop().await.succeeds();
    assert_drains(&session, INITIATION, [""; 0]).await;
    assert_empty(&session, DEAD_LETTER_QUEUE).await;
}

#[tokio::test]
async fn what_cannot_be_run_is_dead_lettered() {
    let (_fixture, session, site) = Site::started(1).await;
    site.program("job", "echo job >> log");
    site.write("allowed-not", "#!/bin/sh\necho outside >> log\n");
    site.write("allowed/needs-a-shell", "echo shell >> log\n");
    fs::write(site.path("allowed/data"), "").unwrap();
    symlink(site.path("allowed-not"), site.path("allowed/link")).unwrap();
    let outside = site.path("allowed-not").display().to_string();
    let unrunnable =
        [&outside, "../allowed-not", "link", "true", "data", "needs-a-shell", "", "job 'a", "job; job", "."];
    let mut cases: Vec<_> = unrunnable.iter().map(|line| (trigger(line, "").to_message(), 265)).collect();
    cases.extend([
        (trigger("job", "> out &").to_message(), 265),
        (Message::text("not a trigger"), 266),
        (Message { body: "TM  ".into(), ..trigger("job", "").to_message() }, 266),
        (TriggerMessage { application_type: 1, ..trigger("job", "") }.to_message(), 267),
    ]);
    let monitor = site.monitor(&[]).await;
    send_all(&session, INITIATION, cases.iter().map(|(message, _)| message.clone())).await;
    let mut letters = session.open(DEAD_LETTER_QUEUE).await.unwrap();
    for (message, feedback) in cases {
        let (header, original) = DeadLetterHeader::unwrap(&next(&mut letters).await).unwrap();
        assert_eq!((header.reason, &*header.queue, original.body), (feedback, INITIATION, message.body));
    }

    // With nowhere to go, a bad message must still not stop the good ones.
    mqsc(&session, "ALTER QMGR DEADQ('')").await;
    send_all(&session, INITIATION, [Message::text("bad"), trigger("job", "").to_message()]).await;
    assert_eq!(site.await_lines(1).await, ["job"]);
    let stopped = monitor.stop().await;
    for cause in ["outside the allowed directories", "shell syntax '>'", "Permission denied", "is discarded"] {
        assert_contains(&stopped.errors, cause);
    }
    run(keelmq(["trigger-monitor"]), "").await.fails(2, "--allow");
    run(site.command(&["--allow", "missing"]), "").await.fails(1, "not a directory");
}

#[tokio::test]
async fn triggers_past_the_limit_wait_on_the_queue_and_outlive_the_monitor() {
    let (_fixture, session, site) = Site::started(1).await;
    site.program("job", HELD);
    send_all(&session, INITIATION, vec![trigger("job", "").to_message(); 5]).await;
    let monitor = site.monitor(&["--max-running", "2", "--stop-timeout", "0s"]).await;
    site.await_lines(2).await;
    assert_waits(site.await_lines(3)).await;
    let stopped = monitor.stop().await;
    assert_contains(&stopped.errors, "left running: 2");
    stopped.succeeds();
    assert_eq!(attribute(&session, INITIATION, "CURDEPTH").await, 3);

    let _monitor = site.monitor(&["--max-running", "2"]).await;
    site.await_lines(4).await;
    site.write("go", "");
    assert_eq!(site.await_lines(5).await.len(), 5);
    await_depth(&session, INITIATION, 0).await;
}

#[tokio::test]
async fn a_triggered_queue_is_served_through_a_kill_and_a_failover() {
    let (mut fixture, session, site) = Site::started(3).await;
    site.program("job", &drain());
    mqsc(&session, "DEFINE PROCESS(JOB) APPLICID('job') ENVRDATA('&')").await;
    mqsc(&session, &format!("ALTER QLOCAL(IN) TRIGGER TRIGTYPE(FIRST) PROCESS(JOB) INITQ({INITIATION})")).await;
    let mut monitor = site.monitor(&[]).await;
    session.send("IN", "0").await.unwrap();
    monitor.says("Finished").await;
    monitor.kill().await;
    session.send("IN", "1").await.unwrap();
    let mut monitor = site.monitor(&[]).await;
    monitor.says("Finished").await;
    site.await_lines(2).await;
    fixture.kill_active().await;
    session.send("IN", "2").await.unwrap();
    assert_eq!(site.await_lines(3).await, numbers(0..3));
    monitor.stop().await.succeeds();
}

#[tokio::test]
async fn a_batch_starts_at_a_depth_or_an_age() {
    let (_fixture, session, site) = Site::started(1).await;
    site.program("job", &drain());
    let mut monitor = site.monitor(&["--batch", "IN", "--depth", "3", "--age", "1h", "--", "job"]).await;
    send_all(&session, "IN", numbers(0..2)).await;
    for _ in 0..3 {
        assert_waits(site.await_lines(1)).await;
    }
    session.send("IN", "2").await.unwrap();
    monitor.says("Finished").await;
    monitor.stop().await.succeeds();

    let _monitor = site.monitor(&["--batch", "IN", "--depth", "3", "--age", "700ms", "--", "job"]).await;
    let sent = std::time::Instant::now();
    session.send("IN", "3").await.unwrap();
    assert_eq!(site.await_lines(4).await, numbers(0..4));
    assert!(sent.elapsed().as_millis() >= 690);

    run(site.command(&["--batch", "IN", "--", "job"]), "").await.fails(2, "--depth");
    run(site.command(&["--batch", "NONE", "--depth", "1", "--", "job"]), "").await.fails(1, "2085");
    run(site.command(&["--batch", "IN", "--depth", "1", "--", "none"]), "").await.fails(1, "no program");
}

#[tokio::test]
async fn batch_jobs_never_overlap_and_useless_ones_are_slowed() {
    let (_fixture, session, site) = Site::started(1).await;
    site.program("job", HELD);
    session.send("IN", "stays").await.unwrap();
    let flags = ["--batch", "IN", "--depth", "1", "--", "job"];
    let monitor = site.monitor(&flags).await;
    site.await_lines(1).await;
    monitor.kill().await;
    let mut monitor = site.monitor(&flags).await;
    monitor.says("waits for another job").await;
    assert_eq!(site.log().len(), 1);

    site.write("go", "");
    monitor.says("left its messages; no other starts for 1s").await;
    monitor.says("no other starts for 2s").await;
    assert_eq!(site.log().len(), 3);
    monitor.stop().await.succeeds();
}
