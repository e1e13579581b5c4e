//! Selectors, browsing, groups, and gets of a session's own puts.

mod browsing;
mod groups;
mod listed;
mod own_puts;
mod selectors;

use std::task::Poll;

use keelmq_client::{Browse, GetOptions, OpenOptions};
use keelmq_model::{Message, Refusal};

use super::calls::{Input, text};
use super::world::World;

/// What happens before every call of a test.
#[derive(Clone, Copy, Debug, PartialEq)]
enum Trouble {
    None,
    Checkpoint,
    BrokenStreams,
    Failover,
    CheckpointAndFailover,
}

/// A world with queues A and B, and a session that puts.
struct Scene {
    world: World,
    putter: usize,
    trouble: Trouble,
}

/// Runs a test once with each kind of trouble.
fn in_every_trouble(test: impl Fn(&mut Scene)) {
    use Trouble::*;
    for trouble in [None, Checkpoint, BrokenStreams, Failover, CheckpointAndFailover] {
        println!("with {trouble:?}");
        test(&mut Scene::new(trouble));
    }
}

impl Scene {
    fn new(trouble: Trouble) -> Self {
        let (world, putter) = World::with_queues();
        Self { world, putter, trouble }
    }

    fn trouble(&mut self) {
        self.world.settle();
        if matches!(self.trouble, Trouble::Checkpoint | Trouble::CheckpointAndFailover) {
            self.world.checkpoint_all();
        }
        match self.trouble {
            Trouble::BrokenStreams => (0..self.world.clients.len()).for_each(|client| self.world.cut(client)),
            Trouble::Failover | Trouble::CheckpointAndFailover => self.world.fail_over(0),
            Trouble::None | Trouble::Checkpoint => {}
        }
        self.world.settle();
    }

    /// Opens queue A in a new session.
    fn open(&mut self, options: OpenOptions) -> Input {
        let client = self.world.connect();
        self.world.open_with(client, "A", options).unwrap()
    }

    fn send(&mut self, messages: impl IntoIterator<Item: Into<Message>>) {
        let numbers: Vec<_> = messages.into_iter().map(|it| self.world.start_send(self.putter, "A", it)).collect();
        numbers.into_iter().for_each(|number| self.world.outcome(self.putter, number).unwrap());
    }

    /// The body, or `-`, a reason code or `waits`.
    fn call(&mut self, mut poll: impl FnMut(&mut World) -> Poll<Result<Option<Message>, Refusal>>) -> String {
        self.trouble();
        loop {
            match poll(&mut self.world) {
                Poll::Ready(Ok(message)) => return message.as_ref().map_or("-".into(), text),
                Poll::Ready(Err(refusal)) => return refusal.reason.to_string(),
                Poll::Pending if self.world.steps().is_empty() => return "waits".into(),
                Poll::Pending => self.world.settle(),
            }
        }
    }

    fn get(&mut self, Input(client, handle): Input, options: GetOptions) -> String {
        self.call(|world| world.state(client).poll_get(handle, &options, true))
    }

    fn receive(&mut self, Input(client, handle): Input, options: GetOptions) -> String {
        self.call(|world| world.state(client).poll_get(handle, &options, false))
    }

    fn browse(&mut self, Input(client, handle): Input, browse: Browse, options: GetOptions) -> String {
        self.call(|world| world.state(client).poll_browse(handle, browse, &options))
    }

    /// What `count` gets give.
    fn gets(&mut self, input: Input, options: GetOptions, count: usize) -> String {
        (0..count).map(|_| self.get(input, options)).collect::<Vec<_>>().join(" ")
    }

    fn browses(&mut self, input: Input, browse: Browse, options: GetOptions, count: usize) -> String {
        (0..count).map(|_| self.browse(input, browse, options)).collect::<Vec<_>>().join(" ")
    }

    fn commit(&mut self, input: Input) {
        self.trouble();
        self.world.commit(input.0).unwrap();
    }

    fn backout(&mut self, input: Input) {
        self.trouble();
        self.world.backout(input.0);
    }
}
