//! An application's calls, each run until the world is at rest.

use std::task::Poll;
use std::time::Duration;

use keelmq_client::{GetOptions, OpenOptions};
use keelmq_model::operation::Action;
use keelmq_model::{Displayed, Hello, Message, Reason};

use super::world::World;

pub(super) const NO_WAIT: GetOptions = GetOptions::ANY.wait(Duration::ZERO);

/// An open queue, and whose it is.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Input(pub(super) usize, pub(super) u64);

pub(super) fn text(message: &Message) -> String {
    String::from_utf8(message.body.to_vec()).unwrap()
}

impl World {
    /// A world with queues A and B, and a session.
    pub(super) fn with_queues() -> (Self, usize) {
        let mut world = Self::new();
        let session = world.connect();
        world.mqsc(session, "DEFINE QLOCAL(A)").unwrap();
        world.mqsc(session, "DEFINE QLOCAL(B)").unwrap();
        (world, session)
    }

    pub(super) fn connect(&mut self) -> usize {
        let client = self.add_client(Hello::default());
        self.settle();
        client
    }

    /// The client's process is gone, or cut off, until [`Self::come_back`].
    pub(super) fn go_away(&mut self, client: usize) {
        self.clients[client].away = true;
        self.cut(client);
    }

    pub(super) fn come_back(&mut self, client: usize) {
        self.clients[client].away = false;
        self.settle();
    }

    pub(super) fn wait(&mut self, milliseconds: u64) {
        self.settle();
        self.pass_time(milliseconds);
        self.settle();
    }

    pub(super) fn answer(&mut self, client: usize, number: u64) -> Result<Displayed, Reason> {
        self.settle();
        match self.state(client).poll_outcome(number) {
            Poll::Ready(outcome) => outcome.map_err(|failure| failure.refusal.reason()),
            Poll::Pending => panic!("request {number} is not answered"),
        }
    }

    pub(super) fn outcome(&mut self, client: usize, number: u64) -> Result<(), Reason> {
        self.answer(client, number).map(drop)
    }

    pub(super) fn mqsc(&mut self, client: usize, command: &str) -> Result<Displayed, Reason> {
        let number = self.state(client).command(keelmq_mqsc::command(command).unwrap());
        self.answer(client, number)
    }

    pub(super) fn operate(&mut self, client: usize, action: Action) -> Displayed {
        let number = self.state(client).operate(action);
        self.answer(client, number).unwrap()
    }

    pub(super) fn depth(&mut self, client: usize, queue: &str) -> i64 {
        let displayed = self.mqsc(client, &format!("DISPLAY QLOCAL({queue}) CURDEPTH")).unwrap();
        displayed.objects[0].get("CURDEPTH").unwrap().integer()
    }

    pub(super) fn start_send(&mut self, client: usize, queue: &str, message: impl Into<Message>) -> u64 {
        self.state(client).put(queue, message.into(), false, None).0
    }

    pub(super) fn start_put(&mut self, client: usize, queue: &str, message: impl Into<Message>) -> u64 {
        self.state(client).put(queue, message.into(), true, None).0
    }

    pub(super) fn send(&mut self, client: usize, queue: &str, message: impl Into<Message>) -> Result<(), Reason> {
        let number = self.start_send(client, queue, message);
        self.outcome(client, number)
    }

    /// Sends each word as a message.
    pub(super) fn fill(&mut self, client: usize, queue: &str, words: &str) {
        words.split(' ').for_each(|word| self.send(client, queue, word).unwrap());
    }

    pub(super) fn put(&mut self, client: usize, queue: &str, message: impl Into<Message>) -> Result<(), Reason> {
        let number = self.start_put(client, queue, message);
        self.outcome(client, number)
    }

    pub(super) fn commit(&mut self, client: usize) -> Result<(), Reason> {
        let number = self.state(client).commit();
        self.outcome(client, number)
    }

    pub(super) fn backout(&mut self, client: usize) {
        let number = self.state(client).backout();
        self.outcome(client, number).unwrap();
    }

    pub(super) fn open_with(&mut self, client: usize, queue: &str, options: OpenOptions) -> Result<Input, Reason> {
        let handle = self.state(client).open(queue, options);
        self.outcome(client, handle).map(|()| Input(client, handle))
    }

    pub(super) fn open(&mut self, client: usize, queue: &str) -> Input {
        self.open_with(client, queue, OpenOptions::default()).unwrap()
    }

    pub(super) fn consume(&mut self, client: usize, queue: &str) -> Input {
        self.open_with(client, queue, OpenOptions::default().read_ahead(100)).unwrap()
    }

    pub(super) fn close(&mut self, Input(client, handle): Input) {
        let number = self.state(client).close_handle(handle).unwrap();
        self.outcome(client, number).unwrap();
    }

    pub(super) fn poll_get(
        &mut self,
        input: Input,
        options: GetOptions,
        syncpoint: bool,
    ) -> Poll<Result<Option<Message>, Reason>> {
        self.state(input.0).poll_get(input.1, &options, syncpoint).map_err(|refusal| refusal.reason())
    }

    /// `Pending` if the get still waits when nothing else can happen. It can be called again.
    pub(super) fn try_get(
        &mut self,
        input: Input,
        options: GetOptions,
        syncpoint: bool,
    ) -> Poll<Result<Option<Message>, Reason>> {
        loop {
            let polled = self.poll_get(input, options, syncpoint);
            let at_rest = self.steps().is_empty();
            self.settle();
            if polled.is_ready() || at_rest {
                return polled;
            }
        }
    }

    pub(super) fn get_with(&mut self, input: Input, options: GetOptions) -> Result<Option<Message>, Reason> {
        let Poll::Ready(result) = self.try_get(input, options, true) else { panic!("the get waits") };
        result
    }

    /// The body of the next message, then an apostrophe for each backout; or `-`, or `waits`.
    pub(super) fn get(&mut self, input: Input) -> String {
        match self.try_get(input, NO_WAIT, true) {
            Poll::Ready(Ok(Some(message))) => text(&message) + &"'".repeat(message.backout_count() as usize),
            Poll::Ready(Ok(None)) => "-".into(),
            Poll::Ready(Err(reason)) => reason.0.to_string(),
            Poll::Pending => "waits".into(),
        }
    }

    /// Removes all that is free on a queue, with a session of its own, and lists it as [`Self::get`] does.
    pub(super) fn drain(&mut self, queue: &str) -> String {
        let client = self.connect();
        let input = self.open(client, queue);
        let mut words = Vec::new();
        loop {
            match self.get(input) {
                end if end == "-" => break,
                end if end == "waits" || end == "2016" => return end,
                word => words.push(word),
            }
            self.commit(client).unwrap();
        }
        self.state(client).close();
        self.settle();
        words.join(" ")
    }
}
