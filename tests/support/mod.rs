//! A throwaway queue manager, and the checks that every topic needs.

mod process;
mod proxy;
mod secured;

use std::fmt::Debug;
use std::ops::{Deref, DerefMut, Range};
use std::path::Path;
use std::time::Duration;

use keelmq_client::{Input, Message, Options, Reason, Session};
use keelmq_local::{LocalQueueManager, Signal, free_addresses};
use keelmq_model::attributes::Setting;
pub(crate) use process::{Finished, PROGRAM, Process, keelmq, run};
pub(crate) use proxy::Proxy;
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};
pub(crate) use secured::{Secured, http_exchange, http_get, post_request};
use tempfile::TempDir;

/// How long something that must happen may take, on a machine that is very busy.
pub(crate) const PATIENCE: Duration = Duration::from_secs(90);
/// How long something that must not happen is watched for.
pub(crate) const MOMENT: Duration = Duration::from_millis(150);

pub(crate) struct Fixture {
    local: LocalQueueManager,
    pub(crate) directory: TempDir,
}

impl Fixture {
    /// Members of QM1 that do not run yet.
    pub(crate) fn new(members: usize) -> Self {
        Self::named("QM1", members)
    }

    pub(crate) fn named(name: &str, members: usize) -> Self {
        Self::at(name, free_addresses(members).unwrap())
    }

    pub(crate) fn at(name: &str, addresses: Vec<String>) -> Self {
        let directory = TempDir::new().unwrap();
        Self { local: LocalQueueManager::new(Path::new(PROGRAM), name, directory.path(), addresses), directory }
    }

    /// Running members with the queues `IN` and `OUT`, and a session.
    pub(crate) async fn started(members: usize) -> (Self, Session) {
        Self::started_with(members, &[]).await
    }

    pub(crate) async fn started_with(members: usize, flags: &[&str]) -> (Self, Session) {
        let mut fixture = Self::new(members);
        fixture.flags = flags.iter().map(ToString::to_string).collect();
        fixture.start_all().await.unwrap();
        let session = fixture.connect().await;
        define_queues(&session).await;
        (fixture, session)
    }

    pub(crate) fn options(&self) -> Options {
        options(&self.connection_list()).with_dialer(self.dialer().clone())
    }

    pub(crate) async fn connect(&self) -> Session {
        self.options().connect().await.unwrap()
    }

    /// A client command, with its arguments between spaces.
    pub(crate) fn client(&self, arguments: &str) -> std::process::Command {
        let mut command = keelmq(arguments.split(' ').chain(["--conn", &self.connection_list()]));
        command.envs(self.client_config().map(|path| ("KEELMQ_CLIENT_CONFIG", path)));
        command
    }

    pub(crate) async fn call(&self, arguments: &str, input: impl AsRef<[u8]>) -> Finished {
        run(self.client(arguments), input).await
    }

    /// Returns the member that was killed.
    pub(crate) async fn kill_active(&mut self) -> usize {
        let active = self.active().await.unwrap();
        self.members[active].kill();
        active
    }

    pub(crate) async fn crash_and_restart(&mut self) {
        self.kill_all();
        self.start_all().await.unwrap();
    }

    pub(crate) fn others(&self, member: usize) -> Vec<usize> {
        (0..self.members.len()).filter(|other| *other != member).collect()
    }

    /// Returns once the members have stopped running.
    pub(crate) fn freeze(&self, members: &[usize]) {
        for member in members.iter().map(|index| &self.members[*index]) {
            member.signal(Signal::STOP).unwrap();
            let pid = Pid::from_raw(member.pid().unwrap() as i32).unwrap();
            waitid(WaitId::Pid(pid), WaitIdOptions::STOPPED | WaitIdOptions::EXITED | WaitIdOptions::NOWAIT).unwrap();
        }
    }

    pub(crate) fn thaw(&self, members: &[usize]) {
        members.iter().for_each(|index| self.members[*index].signal(Signal::CONT).unwrap());
    }

    pub(crate) async fn make_active(&mut self, member: usize) {
        let switchover = format!("switchover --to {}", self.members[member].name);
        // On a busy machine an election can get in the way.
        until("a switchover", async || {
            self.call(&switchover, "").await.code == 0 && self.active().await.unwrap() == member
        })
        .await;
    }

    pub(crate) fn log(&self, member: usize) -> String {
        std::fs::read_to_string(&self.members[member].log).unwrap_or_default()
    }
}

impl Deref for Fixture {
    type Target = LocalQueueManager;

    fn deref(&self) -> &LocalQueueManager {
        &self.local
    }
}

impl DerefMut for Fixture {
    fn deref_mut(&mut self) -> &mut LocalQueueManager {
        &mut self.local
    }
}

impl Drop for Fixture {
    fn drop(&mut self) {
        show_logs_of_a_failure(self);
    }
}

pub(crate) fn show_logs_of_a_failure(local: &LocalQueueManager) {
    for member in local.members.iter().filter(|_| std::thread::panicking()) {
        let log = std::fs::read_to_string(&member.log).unwrap_or_default();
        eprintln!("--- member {} of {} ---\n{log}", member.name, local.name());
    }
}

/// The first of so many consecutive free ports.
pub(crate) fn free_ports(count: u16) -> u16 {
    // Below the ports that the system hands out.
    let mut ports = std::iter::repeat_with(|| fastrand::u16(20_000..30_000));
    ports.find(|port| (0..count).all(|offset| is_free(port + offset))).unwrap()
}

pub(crate) fn is_free(port: u16) -> bool {
    std::net::TcpListener::bind(("127.0.0.1", port)).is_ok()
}

/// Options with which a lost queue manager fails a test, and does not hang it.
pub(crate) fn options(list: &str) -> Options {
    Options::new(list).unwrap().connect_timeout(PATIENCE).reconnect_deadline(Some(PATIENCE)).close_timeout(PATIENCE)
}

pub(crate) async fn soon<T>(what: &str, future: impl IntoFuture<Output = T>) -> T {
    tokio::time::timeout(PATIENCE, future).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(crate) async fn until(what: &str, mut condition: impl AsyncFnMut() -> bool) {
    soon(what, async {
        while !condition().await {
            tokio::time::sleep(Duration::from_millis(10)).await;
        }
    })
    .await;
}

/// Runs the future for a moment, in which it must not finish.
pub(crate) async fn assert_waits(future: impl IntoFuture<Output: Debug>) {
    if let Ok(outcome) = tokio::time::timeout(MOMENT, future).await {
        panic!("it should still be waiting, but gave {outcome:?}");
    }
}

#[track_caller]
pub(crate) fn reason<T>(result: keelmq_client::Result<T>) -> Reason {
    result.map(drop).expect_err("it should be refused").reason()
}

#[track_caller]
pub(crate) fn assert_contains(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}

pub(crate) async fn mqsc(session: &Session, command: &str) {
    session.command(keelmq_mqsc::command(command).unwrap()).await.unwrap();
}

pub(crate) async fn define_queues(session: &Session) {
    mqsc(session, "DEFINE QLOCAL(IN)").await;
    mqsc(session, "DEFINE QLOCAL(OUT)").await;
}

pub(crate) async fn attribute(session: &Session, queue: &str, keyword: &str) -> i64 {
    let display = keelmq_mqsc::command(&format!("DISPLAY QLOCAL({queue}) {keyword}")).unwrap();
    session.command(display).await.unwrap()[0].get(keyword).unwrap().integer()
}

/// One attribute of each object that a DISPLAY command shows.
pub(crate) async fn show(session: &Session, display: &str, keyword: &str) -> Vec<String> {
    let objects = match session.command(keelmq_mqsc::command(display).unwrap()).await {
        Err(refusal) if refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => Vec::new(),
        objects => objects.unwrap(),
    };
    let shown = objects.iter().map(|object| match object.get(keyword) {
        Some(Setting::Integer(number)) => number.to_string(),
        setting => setting.map_or("", Setting::text).into(),
    });
    shown.collect()
}

pub(crate) async fn await_depth(session: &Session, queue: &str, depth: usize) {
    let what = format!("{depth} messages on {queue}");
    until(&what, async || attribute(session, queue, "CURDEPTH").await == depth as i64).await;
}

pub(crate) fn numbers(range: Range<usize>) -> Vec<String> {
    range.map(|number| number.to_string()).collect()
}

pub(crate) fn text(message: &Message) -> String {
    String::from_utf8(message.body.to_vec()).unwrap()
}

pub(crate) async fn send_all(session: &Session, queue: &str, bodies: impl IntoIterator<Item: Into<Message>>) {
    for body in bodies {
        session.start_send(queue, body).await;
    }
    session.flush().await.unwrap();
}

pub(crate) async fn next(input: &mut Input) -> Message {
    soon("a message", input.get()).await.unwrap()
}

/// Removes exactly these messages, in this order, and checks that no other is there.
pub(crate) async fn assert_drains(session: &Session, queue: &str, expected: impl IntoIterator<Item: AsRef<str>>) {
    let mut input = session.consume(queue).await.unwrap();
    for (position, body) in expected.into_iter().enumerate() {
        assert_eq!(text(&next(&mut input).await), body.as_ref(), "message {position} of {queue}");
        if position % 1000 == 999 {
            session.commit().await.unwrap();
        }
    }
    session.commit().await.unwrap();
    assert_eq!(input.get_with(Duration::ZERO).await.unwrap(), None, "{queue} has more");
    input.close().await.unwrap();
    assert_empty(session, queue).await;
}

/// As in IBM MQ, the depth counts uncommitted puts, and leaves out uncommitted gets.
pub(crate) async fn assert_empty(session: &Session, queue: &str) {
    assert_eq!(attribute(session, queue, "CURDEPTH").await, 0, "the depth of {queue}");
}
