//! Consumers by callback: one loop that gets from several queues, and calls a handler for each message.

mod roster;
mod run;

use std::sync::Arc;

use futures_util::FutureExt;
use keelmq_model::Message;
use parking_lot::Mutex;

use crate::shared::Shared;
use crate::{Error, Event, GetOptions, Input, Result, Session};
use roster::{Handler, Roster};

/// Any error will do, so `?` works in a handler. It backs the unit of work out.
pub type HandlerError = Box<dyn std::error::Error + Send + Sync>;

/// When [`Consumers`] commit. A handler may always commit or back out by itself as well.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Commits {
    /// When no further message is at hand, after 256 messages, or after 50 ms. A failure backs out the whole batch,
    /// whose messages are then committed one by one.
    InBatches,
    EachMessage,
    /// Never. The unit of work is backed out only if a handler fails.
    Manual,
}

/// How one consumer gets.
#[derive(Clone, Debug, Default)]
pub struct ConsumerOptions {
    /// The wait is how long the consumer may have no message before a [`Notice::Idle`].
    pub get: GetOptions,
    /// Removes each message before its handler sees it, as [`Input::receive`] does.
    pub outside_unit: bool,
}

/// What [`Consumers::on_notice`] hears of.
#[non_exhaustive]
pub enum Notice<S = Session> {
    Connection(Event),
    /// The consumer has had no message for as long as its wait.
    Idle(Consumer<S>),
    /// A get failed, so the consumer is suspended.
    GetFailed(Consumer<S>, Error),
    /// The unit of work has been backed out. The consumer rests for up to a second, and then goes on.
    HandlerFailed(Consumer<S>, HandlerError),
    /// With 2003, the messages will come again.
    CommitFailed(Error),
}

/// Handlers for any number of a session's queues and subscriptions. Clones are the same consumers, and any thread or
/// handler may use one.
///
/// Handlers run one at a time, the queues taking turns, and share the session's unit of work. So nothing else should
/// use that while they run.
pub struct Consumers<S = Session> {
    session: Arc<S>,
    shared: Arc<Shared>,
    /// Locked after the session's state, if both are.
    roster: Arc<Mutex<Roster<S>>>,
}

/// One queue's handler among the [`Consumers`].
pub struct Consumer<S = Session> {
    consumers: Consumers<S>,
    handle: u64,
}

impl Session {
    /// An empty set of consumers. Only one set of a session can run at a time.
    pub fn consumers(&self) -> Consumers {
        Consumers::new(self.view(), self.shared.clone())
    }
}

impl Consumers {
    /// Has `handler` called for each message of `input`, which must be of the same session.
    pub fn add<F>(&self, input: Input, handler: impl FnMut(Message, Consumer) -> F + Send + 'static) -> Result<Consumer>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.add_with(input, ConsumerOptions::default(), handler)
    }

    pub fn add_with<F>(
        &self,
        input: Input,
        options: ConsumerOptions,
        mut handler: impl FnMut(Message, Consumer) -> F + Send + 'static,
    ) -> Result<Consumer>
    where
        F: Future<Output = Result<(), HandlerError>> + Send + 'static,
    {
        self.enrol(input, options, Box::new(move |message, consumer| handler(message, consumer).boxed()))
    }

    /// Calls the handlers until [`Self::stop`], until none is left, or until the session ends. Then all read-ahead
    /// goes back, and it may be called again. A handler's panic, or dropping this future, backs out unfinished work.
    ///
    /// Unless there is an [`Self::on_notice`] to tell, it also ends with the first failure of a get or a handler, or
    /// of a commit whose outcome is unknown.
    pub async fn run(&self) -> Result<()> {
        self.dispatch().await
    }
}

impl<S> Consumers<S> {
    pub(crate) fn new(session: S, shared: Arc<Shared>) -> Self {
        Self { session: Arc::new(session), shared, roster: Arc::new(Mutex::new(Roster::new())) }
    }

    pub fn session(&self) -> &S {
        &self.session
    }

    /// The default is [`Commits::InBatches`].
    pub fn commits(self, commits: Commits) -> Self {
        self.roster.lock().commits = commits;
        self
    }

    /// Tells `listener` of reconnects and failures, between handlers.
    pub fn on_notice(self, listener: impl FnMut(Notice<S>, &Self) + Send + 'static) -> Self {
        let earlier = self.roster.lock().listener.replace(Arc::new(Mutex::new(listener)));
        drop(earlier);
        self
    }

    /// Ends the run once the present handler has returned and its work is committed. If there is no run, it ends the
    /// next one.
    pub fn stop(&self) {
        self.shared.update(|_| self.roster.lock().stopping = true);
    }

    /// Calls no handler until [`Self::resume`], and gives back all read-ahead. Notices still come.
    pub fn suspend(&self) {
        self.shared.update(|state| {
            let mut roster = self.roster.lock();
            roster.suspended = true;
            roster.give_back(state);
        });
    }

    /// A consumer that was itself suspended stays so.
    pub fn resume(&self) {
        self.shared.update(|_| self.roster.lock().suspended = false);
    }

    pub(crate) fn enrol(&self, input: Input, options: ConsumerOptions, handler: Handler<S>) -> Result<Consumer<S>> {
        if !Arc::ptr_eq(&input.handle.shared, &self.shared) {
            return Err(crate::Reason::HOBJ_ERROR.because("the queue was opened by another session"));
        }
        let handle = input.handle.number;
        self.shared.update(|_| self.roster.lock().add(input, options, handler));
        Ok(self.consumer(handle))
    }

    fn consumer(&self, handle: u64) -> Consumer<S> {
        Consumer { consumers: self.clone(), handle }
    }
}

impl Consumer {
    /// Takes it from the consumers, and returns its queue, still open. `None` means that it had been removed.
    pub fn remove(&self) -> Option<Input> {
        self.withdraw()
    }
}

impl<S> Consumer<S> {
    /// The session, for a handler's puts and commits.
    pub fn session(&self) -> &S {
        self.consumers.session()
    }

    pub fn consumers(&self) -> &Consumers<S> {
        &self.consumers
    }

    /// The name of its queue, while that is open.
    pub fn queue(&self) -> Option<String> {
        self.consumers.shared.with(|state| state.queue_of(self.handle).map(String::from))
    }

    /// Stops calling its handler, and gives its read-ahead back to the queue.
    pub fn suspend(&self) {
        self.consumers.shared.update(|state| self.consumers.roster.lock().suspend(self.handle, state));
    }

    pub fn resume(&self) {
        self.consumers.shared.update(|_| self.consumers.roster.lock().resume(self.handle));
    }

    pub(crate) fn withdraw(&self) -> Option<Input> {
        let removed = self.consumers.shared.update(|state| self.consumers.roster.lock().remove(self.handle, state));
        // Only now is the handler dropped, which may close handles.
        removed.map(|entry| entry.input)
    }
}

impl<S> Clone for Consumers<S> {
    fn clone(&self) -> Self {
        Self { session: self.session.clone(), shared: self.shared.clone(), roster: self.roster.clone() }
    }
}

impl<S> Clone for Consumer<S> {
    fn clone(&self) -> Self {
        self.consumers.consumer(self.handle)
    }
}

impl<S> PartialEq for Consumer<S> {
    fn eq(&self, other: &Self) -> bool {
        Arc::ptr_eq(&self.consumers.roster, &other.consumers.roster) && self.handle == other.handle
    }
}

impl<S> std::fmt::Display for Notice<S> {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let queue = |consumer: &Consumer<S>| consumer.queue().unwrap_or_else(|| "a closed queue".into());
        match self {
            Self::Connection(event) => event.fmt(formatter),
            Self::Idle(consumer) => write!(formatter, "no message has come on {}", queue(consumer)),
            Self::GetFailed(consumer, error) => write!(formatter, "cannot get from {}: {error}", queue(consumer)),
            Self::HandlerFailed(consumer, error) => {
                write!(formatter, "the handler of {} failed: {error}", queue(consumer))
            }
            Self::CommitFailed(error) => write!(formatter, "a commit failed: {error}"),
        }
    }
}
