//! `keelmq file send` and `keelmq file receive`.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::fs::{self, File, Permissions};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::{Duration, UNIX_EPOCH};

use keelmq_client::{Message, Session};
use keelmq_model::attributes::FILE_STATE_QUEUE;
use sha2::{Digest, Sha256};
use tempfile::TempDir;

use crate::support::*;

/// The two ends of transfers by way of the queue `IN`.
pub(crate) struct Ends {
    sender: String,
    pub(crate) receiver: String,
    from: PathBuf,
    to: PathBuf,
    directory: TempDir,
}

impl Ends {
    pub(crate) fn new(connection_list: String) -> Self {
        let directory = TempDir::new().unwrap();
        let [from, to] = ["from", "to"].map(|name| directory.path().join(name));
        [&from, &to].iter().for_each(|path| fs::create_dir(path).unwrap());
        Self { sender: connection_list.clone(), receiver: connection_list, from, to, directory }
    }

    pub(crate) fn write(&self, name: impl AsRef<Path>, length: usize) -> Vec<u8> {
        let (path, mut bytes) = (self.from.join(name), vec![0; length]);
        fastrand::fill(&mut bytes);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, &bytes).unwrap();
        bytes
    }

    pub(crate) fn send_to(&self, queue: &str, name: &str) -> Command {
        let mut command = keelmq(["file", "send", queue, "--chunk-size", "8192", "--conn", &self.sender]);
        command.arg(self.from.join(name));
        command
    }

    fn send(&self, name: &str) -> Command {
        self.send_to("IN", name)
    }

    pub(crate) fn receive(&self, flags: &[&str]) -> Command {
        let mut command = keelmq(["file", "receive", "IN", "--conn", &self.receiver]);
        command.arg(&self.to).args(flags);
        command
    }

    /// Also checks that nothing else is left in the target.
    pub(crate) fn assert_same(&self) {
        assert_eq!(listing(&self.to), listing(&self.from));
    }

    /// How much of single files the receiver has written.
    fn staged(&self) -> u64 {
        let data = fs::read_dir(&self.to).unwrap().map(|entry| entry.unwrap().path().join("data"));
        data.filter_map(|path| path.metadata().ok()).map(|metadata| metadata.len()).sum()
    }
}

/// Each entry's mode without set-id bits, its time, and a checksum.
fn listing(top: &Path) -> BTreeMap<PathBuf, (u32, i64, i64, u32)> {
    let entries = walkdir::WalkDir::new(top).min_depth(1).into_iter().map(Result::unwrap).map(|entry| {
        let metadata = entry.path().symlink_metadata().unwrap();
        let checksum = if metadata.is_file() { crc32fast::hash(&fs::read(entry.path()).unwrap()) } else { 0 };
        let described = (metadata.mode() & !0o6000, metadata.mtime(), metadata.mtime_nsec(), checksum);
        (entry.path().strip_prefix(top).unwrap().into(), described)
    });
    entries.collect()
}

async fn started(members: usize) -> (Fixture, Session, Ends) {
    let (fixture, session) = Fixture::started(members).await;
    let ends = Ends::new(fixture.connection_list());
    (fixture, session, ends)
}

const ONE: &[&str] = &["--count", "1", "--wait", "80s"];

pub(crate) async fn kill_when_full(sender: Command) {
    let mut sender = Process::start(sender);
    sender.says("waiting for room").await;
    sender.kill().await;
}

async fn assert_nothing_is_left(session: &Session) {
    assert_drains(session, "IN", [""; 0]).await;
    assert_drains(session, FILE_STATE_QUEUE, [""; 0]).await;
}

#[tokio::test]
async fn a_tree_keeps_its_names_modes_and_times_and_other_messages_stay() {
    let (_fixture, session, ends) = started(1).await;
    for name in [&b"tree/\xff\xfe not text"[..], b"tree/-rf", b"tree/line\nbreak", b"tree/a/b/c/.hidden"] {
        ends.write(OsStr::from_bytes(name), 100);
    }
    (0..200).for_each(|number| drop(ends.write(format!("tree/small/{number}"), number)));
    ends.write("tree/program", 50_000);
    fs::create_dir(ends.from.join("tree/empty")).unwrap();
    symlink(ends.directory.path(), ends.from.join("tree/link")).unwrap();
    fs::set_permissions(ends.from.join("tree/program"), Permissions::from_mode(0o6755)).unwrap();
    fs::set_permissions(ends.from.join("tree/empty"), Permissions::from_mode(0o550)).unwrap();
    File::open(ends.from.join("tree/a")).unwrap().set_modified(UNIX_EPOCH - Duration::from_millis(1500)).unwrap();

    session.send("IN", "before").await.unwrap();
    let sent = run(ends.send("tree"), "").await;
    assert_contains(&sent.errors, "link\", which is a link");
    sent.succeeds();
    assert!(attribute(&session, "IN", "CURDEPTH").await < 20, "small files share messages");
    session.send("IN", "after").await.unwrap();
    assert_eq!(run(ends.receive(&[]), "").await.succeeds(), format!("{}/tree\n", ends.to.display()));

    let mut expected = listing(&ends.from);
    expected.remove(Path::new("tree/link"));
    assert_eq!(listing(&ends.to), expected);
    assert_eq!(ends.to.join("tree/program").metadata().unwrap().mode() & 0o7777, 0o755);
    assert_drains(&session, "IN", ["before", "after"]).await;
}

#[tokio::test]
async fn transfers_share_a_queue_that_is_smaller_than_any_of_them() {
    let (_fixture, session, ends) = started(1).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(3) MAXMSGL(5000)").await;
    let contents = [("a", 90_000), ("b", 90_000), ("c", 90_000), ("empty", 0)].map(|(name, length)| {
        let bytes = ends.write(name, length);
        (Process::start(ends.send(name)), hex::encode(Sha256::digest(bytes)))
    });
    let received = run(ends.receive(&["--count", "4", "--wait", "80s"]), "").await;
    for (sender, checksum) in contents {
        assert_contains(&received.errors, &checksum);
        sender.finish().await.succeeds();
    }
    received.succeeds();
    ends.assert_same();
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn a_killed_sender_repeats_nothing() {
    let (_fixture, session, ends) = started(1).await;
    ends.write("file", 1 << 20);
    run(ends.send("file"), "").await.succeeds();
    let messages = attribute(&session, "IN", "CURDEPTH").await;
    mqsc(&session, "CLEAR QLOCAL(IN)").await;

    for depth in [30, 60, 90] {
        mqsc(&session, &format!("ALTER QLOCAL(IN) MAXDEPTH({depth})")).await;
        kill_when_full(ends.send("file")).await;
    }
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(1000)").await;
    let finished = run(ends.send("file"), "").await;
    assert_contains(&finished.errors, "resuming at");
    finished.succeeds();
    assert_eq!(attribute(&session, "IN", "CURDEPTH").await, messages);
    run(ends.receive(&[]), "").await.succeeds();
    ends.assert_same();
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn a_transfer_survives_kills_of_either_side_and_a_failover() {
    let (mut fixture, session, ends) = started(3).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(8)").await;
    ends.write("file", 3 << 20);
    let (mut sender, mut receiver) = (Process::start(ends.send("file")), Process::start(ends.receive(ONE)));
    for round in 0..7 {
        let before = ends.staged();
        until("more to arrive", async || ends.staged() > before + 80_000).await;
        assert!(!ends.to.join("file").exists());
        if round == 3 {
            fixture.kill_active().await;
        } else if round % 2 == 0 {
            sender.kill().await;
            sender = Process::start(ends.send("file"));
            sender.says("resuming at").await;
        } else {
            receiver.kill().await;
            receiver = Process::start(ends.receive(ONE));
            receiver.says("resuming at").await;
        }
    }
    sender.finish().await.succeeds();
    receiver.finish().await.succeeds();
    ends.assert_same();
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn a_tree_survives_kills_of_both_sides() {
    let (_fixture, session, ends) = started(1).await;
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(6)").await;
    (0..60).for_each(|number| drop(ends.write(format!("tree/{}/{number}", number % 7), number * 300)));
    for _ in 0..2 {
        kill_when_full(ends.send("tree")).await;
        let mut receiver = Process::start(ends.receive(ONE));
        receiver.says("Receiving").await;
        await_depth(&session, "IN", 0).await;
        receiver.kill().await;
        assert!(!ends.to.join("tree").exists());
    }
    let (sent, received) = tokio::join!(run(ends.send("tree"), ""), run(ends.receive(ONE), ""));
    sent.succeeds();
    received.succeeds();
    ends.assert_same();
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn a_source_that_changes_is_withdrawn() {
    let (_fixture, session, ends) = started(1).await;
    let change = || {
        let modified = ends.from.join("file").metadata().unwrap().modified().unwrap();
        ends.write("file", 200_000);
        File::open(ends.from.join("file")).unwrap().set_modified(modified).unwrap();
    };
    ends.write("file", 200_000);
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(6)").await;
    kill_when_full(ends.send("file")).await;
    change();
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(14)").await;
    let mut sender = Process::start(ends.send("file"));
    sender.says("has changed since").await;
    sender.says("waiting for room").await;
    change();
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(1000)").await;
    sender.finish().await.fails(1, "changed while it was being sent");
    run(ends.send("file"), "").await.succeeds();

    let received = run(ends.receive(&[]), "").await;
    assert_eq!(received.errors.matches("withdrew it").count(), 2, "{received:#?}");
    received.succeeds();
    ends.assert_same();
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn a_file_that_is_deleted_before_its_turn_withdraws_its_tree() {
    let (_fixture, session, ends) = started(1).await;
    ends.write("tree/a", 3_000_000);
    ends.write("tree/b", 10);
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(6)").await;
    let mut sender = Process::start(ends.send("tree"));
    sender.says("waiting for room").await;
    fs::remove_file(ends.from.join("tree/b")).unwrap();
    mqsc(&session, "ALTER QLOCAL(IN) MAXDEPTH(1000)").await;
    sender.finish().await.fails(1, "the transfer is withdrawn");
}

#[tokio::test]
async fn an_older_version_never_replaces_a_newer() {
    let (_fixture, session, ends) = started(1).await;
    ends.write("tree/clash", 10);
    ends.write("tree/file", 10);
    run(ends.send("tree"), "").await.succeeds();
    fs::remove_file(ends.from.join("tree/clash")).unwrap();
    let newer = ends.write("tree/file", 20);
    run(ends.send("tree"), "").await.succeeds();
    fs::create_dir_all(ends.to.join("tree/clash")).unwrap();
    run(ends.receive(&["--overwrite"]), "").await.fails(1, "waits for an earlier transfer");
    fs::remove_dir(ends.to.join("tree/clash")).unwrap();
    run(ends.receive(&["--overwrite"]), "").await.succeeds();
    assert_eq!(fs::read(ends.to.join("tree/file")).unwrap(), newer);
    assert_nothing_is_left(&session).await;
}

#[tokio::test]
async fn nothing_is_replaced_unless_asked_and_never_through_a_link() {
    let (_fixture, session, ends) = started(1).await;
    let outside = ends.directory.path().join("outside");
    fs::create_dir(&outside).unwrap();
    symlink(outside.join("file"), ends.to.join("file")).unwrap();
    ends.write("file", 20_000);
    run(ends.send("file"), "").await.succeeds();
    let newer = ends.write("file", 10);
    run(ends.send("file"), "").await.succeeds();
    let depth = attribute(&session, "IN", "CURDEPTH").await;
    run(ends.receive(&[]), "").await.fails(1, "give --overwrite");
    assert_eq!(attribute(&session, "IN", "CURDEPTH").await, depth);
    run(ends.receive(&["--overwrite"]), "").await.succeeds();
    assert_eq!(fs::read(ends.to.join("file")).unwrap(), newer);

    let (first, inner) = (ends.write("tree/first", 10), ends.write("tree/sub/inner", 10));
    fs::create_dir(ends.to.join("tree")).unwrap();
    ["tree/first", "tree/mine"].iter().for_each(|name| fs::write(ends.to.join(name), "old").unwrap());
    symlink(&outside, ends.to.join("tree/sub")).unwrap();
    run(ends.send("tree"), "").await.succeeds();
    run(ends.receive(&["--overwrite"]), "").await.fails(1, "a directory never replaces");
    assert_eq!(fs::read(ends.to.join("tree/first")).unwrap(), b"old");
    fs::remove_file(ends.to.join("tree/sub")).unwrap();
    run(ends.receive(&["--overwrite"]), "").await.succeeds();
    let merged = ["first", "mine", "sub/inner"].map(|name| fs::read(ends.to.join("tree").join(name)).unwrap());
    assert_eq!(merged, [first, b"old".into(), inner]);
    assert_eq!(fs::read_dir(outside).unwrap().count(), 0);
    assert_nothing_is_left(&session).await;
}

/// Moves a transfer from `OUT` to `IN` in reverse order, with some text replaced.
async fn relay(session: &Session, old: &str, new: &str) {
    let (mut input, mut messages) = (session.open("OUT").await.unwrap(), Vec::new());
    while let Some(message) = input.get_with(Duration::ZERO).await.unwrap() {
        let mut body = message.body.to_vec();
        if let Some(place) = body.windows(old.len()).position(|window| window == old.as_bytes()) {
            body[place..][..old.len()].copy_from_slice(new.as_bytes());
        }
        messages.push(Message { body: body.into(), ..message });
    }
    session.commit().await.unwrap();
    send_all(session, "IN", messages.into_iter().rev()).await;
}

#[tokio::test]
async fn damaged_data_and_paths_that_lead_out_make_no_file() {
    let (_fixture, session, ends) = started(1).await;
    ends.write("tree/zz/last", 30_000);
    ends.write("tree/aa/bb/cc", 0);
    fs::write(ends.from.join("tree/aa/bb/cc"), "contents").unwrap();
    for (old, new, cause) in [
        ("contents", "Contents", "checksum of \"aa/bb/cc\" is wrong"),
        ("aa/bb/cc", "../../cc", "not a plain inner path"),
        ("aa/bb/cc", "zz/last/", "not a plain inner path"),
        ("tree", "../x", "not a plain file name"),
    ] {
        run(ends.send_to("OUT", "tree"), "").await.succeeds();
        relay(&session, old, new).await;
        run(ends.receive(&[]), "").await.fails(1, cause);
        assert_eq!(fs::read_dir(&ends.to).unwrap().count(), 0);
        assert_eq!(fs::read_dir(ends.directory.path()).unwrap().count(), 2);
    }
    mqsc(&session, "CLEAR QLOCAL(IN)").await;
    run(ends.send_to("OUT", "tree"), "").await.succeeds();
    relay(&session, "tree", "tree").await;
    run(ends.receive(&[]), "").await.succeeds();
    ends.assert_same();

    run(ends.send("missing"), "").await.fails(1, "No such file");
    run(ends.send_to("NOWHERE", "tree"), "").await.fails(1, "2085");
    assert_nothing_is_left(&session).await;
}
