//! `keelmq browse`, `copy`, `move`, `delete`, `unload` and `load`.

use std::path::Path;
use std::time::Duration;

use keelmq_client::{Context, Id, Message, Session, message_flags};

use crate::support::*;

/// With `MAXUMSGS(20)`, enough units of work to interrupt several times.
const MANY: usize = 2000;

async fn selecting(fixture: &Fixture, arguments: &str, selector: &str) -> Finished {
    let mut command = fixture.client(arguments);
    command.args(["--selector", selector]);
    run(command, "").await
}

async fn depth(session: &Session, queue: &str) -> usize {
    attribute(session, queue, "CURDEPTH").await as usize
}

async fn with_many(members: usize) -> (Fixture, Session) {
    let (fixture, session) = Fixture::started(members).await;
    send_all(&session, "IN", numbers(0..MANY)).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(20)").await;
    (fixture, session)
}

/// Kills the command twice, each time once `done` has risen.
pub(crate) async fn interrupt(fixture: &Fixture, arguments: &str, mut done: impl AsyncFnMut() -> usize) {
    for _ in 0..2 {
        let (before, process) = (done().await, Process::start(fixture.client(arguments)));
        until("some progress", async || done().await > before + 60).await;
        process.kill().await;
    }
}

#[tokio::test]
async fn messages_are_chosen_by_id_range_age_and_selector() {
    let (fixture, session) = Fixture::started(1).await;
    let message = |number: u32| {
        let message = Message::text(number.to_string()).with_property("n", number).with_context(Context::SetAll);
        message.with(|it| {
            (it.message_id, it.put_time_ms) = (format!("m{number}").into(), u64::from(number + 1) * 86_400_000)
        })
    };
    send_all(&session, "IN", (0..10).map(message)).await;
    fixture.call("delete IN", "").await.fails(1, "give --all");
    selecting(&fixture, "delete IN", " ").await.fails(1, "is blank");
    fixture.call("move IN IN", "").await.fails(1, "to itself");
    fixture.call("move IN SYSTEM.DEFAULT.MODEL.QUEUE", "").await.fails(1, "is a model queue");
    assert_eq!(fixture.call("move IN OUT --range 2-4 --dry-run", "").await.succeeds().lines().count(), 3);
    assert_empty(&session, "OUT").await;

    selecting(&fixture, "move IN OUT --range 2-3", "n > 4").await.succeeds();
    fixture.call("copy IN OUT --message-id m9,m0", "").await.succeeds();
    fixture.call("delete IN --older-than 1970-01-04", "").await.succeeds();
    for _ in 0..2 {
        fixture.call("move IN OUT --count 1", "").await.succeeds();
    }
    fixture.call("delete IN --message-id m8", "").await.succeeds();
    assert_drains(&session, "OUT", ["6", "7", "0", "9", "2", "3"]).await;
    assert_drains(&session, "IN", ["4", "5", "9"]).await;
    assert_empty(&session, "SYSTEM.KEELMQ.TOOL.STATE").await;
}

#[tokio::test]
async fn a_move_that_is_refused_keeps_the_order_and_counts_no_backout() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "ALTER QLOCAL(OUT) MAXMSGL(3)").await;
    send_all(&session, "IN", ["a", "too long", "c"]).await;
    fixture.call("move IN OUT", "").await.fails(1, "MQRC_MSG_TOO_BIG_FOR_Q");
    assert_eq!(selecting(&fixture, "browse IN", "JMSXDeliveryCount = 1").await.succeeds(), "too long\nc\n");

    mqsc(&session, "ALTER QLOCAL(OUT) MAXMSGL(100) MAXDEPTH(1)").await;
    let mover = Process::start(fixture.client("move IN OUT --wait 90s"));
    let mut output = session.open("OUT").await.unwrap();
    for body in ["a", "too long", "c"] {
        assert_eq!(text(&next(&mut output).await), body);
        session.commit().await.unwrap();
    }
    mover.finish().await.succeeds();
}

#[tokio::test]
async fn a_move_ends_on_a_queue_that_it_keeps_filling() {
    let (fixture, session) = Fixture::started(1).await;
    mqsc(&session, "DEFINE QALIAS(BACK) TARGET(IN)").await;
    send_all(
        &session,
        "IN",
        (0..9000).map(|number| Message::text(number.to_string()).with_priority(2 - number / 3000)),
    )
    .await;
    fixture.call("move IN BACK", "").await.fails(0, "9000 messages moved");
    assert_drains(&session, "IN", numbers(0..9000)).await;
}

#[tokio::test]
async fn a_move_by_range_and_a_copy_survive_kills_and_a_failover() {
    let (mut fixture, session) = with_many(3).await;
    let arguments = "move IN OUT --range 101-1100";
    interrupt(&fixture, arguments, async || depth(&session, "OUT").await).await;
    let (before, mover) = (depth(&session, "OUT").await, Process::start(fixture.client(arguments)));
    until("some progress", async || depth(&session, "OUT").await > before + 40).await;
    fixture.kill_active().await;
    mover.finish().await.fails(0, "1000 messages moved");
    assert_eq!(selecting(&fixture, "browse IN", "JMSRedelivered").await.succeeds(), "");

    interrupt(&fixture, "copy IN OUT", async || depth(&session, "OUT").await).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(10000)").await;
    fixture.call("copy IN OUT", "").await.succeeds();
    assert_drains(&session, "OUT", [100..1100, 0..100, 1100..MANY].into_iter().flat_map(numbers)).await;
}

#[tokio::test]
async fn a_batch_that_is_on_both_queue_managers_is_settled_by_the_next_run() {
    let ((near, source), (far, target)) = tokio::join!(with_many(1), Fixture::started(1));
    let arguments = format!("move IN OUT --to-conn {}", far.connection_list());
    interrupt(&near, &arguments, async || depth(&target, "OUT").await).await;

    // The run is held up with a batch in hand, and is then cut off from the near side, so only the far side commits.
    let proxy = Proxy::to(&near.connection_list()).await;
    until("a batch in doubt", async || {
        let before = depth(&target, "OUT").await;
        let mut mover = Process::start(keelmq(arguments.split(' ').chain(["--conn", &proxy.address])));
        until("some progress", async || depth(&target, "OUT").await > before + 20).await;
        far.freeze(&[0]);
        assert_waits(mover.exited()).await;
        proxy.go_down();
        far.thaw(&[0]);
        assert_waits(mover.exited()).await;
        mover.kill().await;
        proxy.cut();
        let left = near.call("browse IN", "").await.succeeds().lines().count();
        left + far.call("browse OUT", "").await.succeeds().lines().count() > MANY
    })
    .await;
    // The same tokens name other messages at another QM1.
    let (twin, _session) = Fixture::started(1).await;
    twin.call(&arguments, "").await.fails(1, "from another queue manager");
    mqsc(&source, "ALTER QMGR MAXUMSGS(10000)").await;
    near.call(&arguments, "").await.fails(0, "2000 messages moved");
    assert_drains(&target, "OUT", numbers(0..MANY)).await;
    assert_empty(&source, "IN").await;
}

fn length(path: &Path) -> usize {
    path.metadata().map_or(0, |found| found.len() as usize)
}

#[tokio::test]
async fn an_unload_and_a_load_survive_kills() {
    let (fixture, session) = with_many(1).await;
    let (path, part) = (fixture.directory.path().join("saved"), fixture.directory.path().join("saved.part"));
    let (unload, load) = (format!("unload IN {} --remove", path.display()), format!("load OUT {}", path.display()));
    interrupt(&fixture, &unload, async || length(&part) / 100).await;
    fixture.call(&format!("{load}.part"), "").await.fails(1, "--partial loads those");
    fixture.call(&unload, "").await.fails(0, "2000 messages unloaded");
    fixture.call(&unload, "").await.fails(1, "exists");
    assert_empty(&session, "IN").await;

    interrupt(&fixture, &load, async || depth(&session, "OUT").await).await;
    fixture.call(&load, "").await.fails(0, "2000 messages loaded");
    fixture.call(&load, "").await.fails(0, "Nothing was left to load");
    interrupt(&fixture, &format!("{load} --again"), async || depth(&session, "OUT").await).await;
    mqsc(&session, "ALTER QMGR MAXUMSGS(10000)").await;
    fixture.call(&format!("{load} --again"), "").await.succeeds();
    assert_drains(&session, "OUT", [numbers(0..MANY), numbers(0..MANY)].concat()).await;
}

#[tokio::test]
async fn every_field_survives_a_file_and_is_shown_safely() {
    let (fixture, session) = Fixture::started(1).await;
    let message = Message::text("\u{1b}[2J\u{202e}one\ntwo").with_priority(7).with_expiry(Duration::from_hours(1));
    let message = message.with_reply_to("REPLIES").with_correlation_id(Id::new("order").unwrap());
    let message =
        message.with_flags(message_flags::IN_GROUP).with_property("small", 3_i8).with_property("raw", vec![0, 255]);
    let message = message.with_context(Context::SetAll).with(|it| {
        (it.user, it.identity_data, it.put_application) = ("ann".into(), "who".into(), "till\u{1b}".into());
        (it.accounting_token, it.origin_data, it.put_time_ms) = (vec![7; 32].into(), "here".into(), 1_234_567);
        (it.group_id, it.sequence_number, it.persistent) = (Id::new("group").unwrap().into(), Some(4), Some(false));
    });
    send_all(&session, "IN", [message, Message::new(vec![0xD6, 0xD2]).with_context(Context::None)]).await;
    let shown = fixture.call("browse IN --headers", "").await.succeeds();
    assert_contains(&shown, "  | \\u001b[2J\\u202eone\n  | two\n");
    assert_contains(&shown, "00000000  d6d2");
    assert!(!shown.contains('\u{1b}'), "{shown:?}");
    assert!(fixture.call("browse IN --as ebcdic", "").await.succeeds().ends_with("\nOK\n"));

    let path = fixture.directory.path().join("saved");
    fixture.call(&format!("unload IN {}", path.display()), "").await.succeeds();
    fixture.call("load OUT -", std::fs::read(&path).unwrap()).await.succeeds();
    let (mut originals, mut loaded) = (session.open("IN").await.unwrap(), session.open("OUT").await.unwrap());
    for lifetime in [Some(3_000_000..=3_600_000), None] {
        let [original, copy] = [next(&mut originals).await, next(&mut loaded).await];
        assert_eq!(
            copy.descriptor().expiry_ms.zip(lifetime.clone()).map(|(left, all)| all.contains(&left)),
            lifetime.map(|_| true)
        );
        assert_eq!(copy.with(|it| it.expiry_ms = None), original.with(|it| it.expiry_ms = None));
    }
}
