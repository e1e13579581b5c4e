use std::pin::Pin;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use keelmq_model::operation::Action;
use keelmq_model::{Binding, Command, Condition, Displayed, Hello, Id, IdempotencyKey, Message, Object, Open, Target};

use crate::input::Handle;
use crate::protocol::{Failure, SessionState};
use crate::request::ReplyQueue;
use crate::shared::Shared;
use crate::{Destination, Input, OpenOptions, Options, Output, Result, background, connection};

/// The read-ahead of [`Session::consume`].
pub(crate) const DEFAULT_READ_AHEAD: u32 = 256;
/// How often an open asks again while an exclusive consumer that may be gone still has the queue.
const OPEN_RETRY: Duration = Duration::from_millis(50);

/// One application's connection to a queue manager, with one unit of work. It outlives sockets and failovers.
///
/// A background thread keeps it alive while the application is busy. Dropping it backs out the open unit of work;
/// [`Session::close`] also waits for that, and for whatever is in flight.
pub struct Session {
    pub(crate) shared: Arc<Shared>,
    pub(crate) reply_queue: Arc<tokio::sync::Mutex<Option<Arc<ReplyQueue>>>>,
    /// What handlers see of a session. Dropping it closes nothing.
    is_view: bool,
}

impl Session {
    /// Connects with the default [`Options`] to `h1:1414,h2:1414` or `h1(1414),h2(1414)`. They have no TLS, so the
    /// members must be on this machine.
    pub async fn connect(connection_list: &str) -> Result<Self> {
        Options::new(connection_list)?.connect().await
    }

    pub(crate) async fn connect_with(options: Options) -> Result<Self> {
        let hello = Hello {
            user: options.user_name(),
            application: options.application.clone(),
            administrative: options.administrative,
            ..Hello::default()
        };
        // The link gives it an identity, as it does at every move.
        let mut state = SessionState::new(0, 0, hello);
        state.fail_if_quiescing = options.fail_if_quiescing;
        if options.stop_at_first_refusal {
            state.start_chain();
        }
        let session = Self { shared: Arc::new(Shared::new(state)), reply_queue: Arc::default(), is_view: false };
        let runtime =
            if options.on_callers_runtime { &tokio::runtime::Handle::current() } else { background::runtime()? };
        runtime.spawn(connection::run(session.shared.clone(), options));
        let connected = session.shared.until(|state| match state.ended() {
            Some(refusal) => Poll::Ready(Err(refusal.clone())),
            None if state.is_connected() => Poll::Ready(Ok(())),
            None => Poll::Pending,
        });
        connected.await.map(|()| session)
    }

    pub(crate) fn view(&self) -> Self {
        Self { shared: self.shared.clone(), reply_queue: self.reply_queue.clone(), is_view: true }
    }

    /// The name of the queue manager, which changes when the session moves.
    pub fn queue_manager(&self) -> String {
        self.shared.with(|state| state.queue_manager().into())
    }

    /// Whether every call would fail: the session has been refused, or has given up reconnecting.
    pub fn has_ended(&self) -> bool {
        self.shared.with(|state| state.ended().is_some())
    }

    /// Opens a queue for input. Each get asks the queue manager, and may match an id.
    pub async fn open(&self, queue: &str) -> Result<Input> {
        self.open_with(queue, OpenOptions::default()).await
    }

    /// Opens a queue for input with read-ahead, so that most gets find their message already here.
    pub async fn consume(&self, queue: &str) -> Result<Input> {
        self.open_with(queue, OpenOptions::default().read_ahead(DEFAULT_READ_AHEAD)).await
    }

    /// Opens a queue to look at its messages in order, many at a time, without taking them.
    pub async fn browse(&self, queue: &str) -> Result<Input> {
        self.open_with(queue, OpenOptions::default().browse_only().read_ahead(DEFAULT_READ_AHEAD)).await
    }

    pub async fn open_with(&self, queue: &str, options: OpenOptions) -> Result<Input> {
        self.open_as(Open { queue: queue.into(), ..Open::default() }, options).await
    }

    pub(crate) async fn open_as(&self, open: Open, options: OpenOptions) -> Result<Input> {
        self.open_handle(|state| state.open_as(open.clone(), options.clone())).await.map(Input::new)
    }

    /// Opens a queue or a topic for output. Puts work without this, but only a handle is bound as the queue's DEFBIND says.
    pub async fn open_output<'a>(&self, queue: impl Into<Destination<'a>>) -> Result<Output> {
        self.open_output_with(queue, Binding::AsQueue).await
    }

    /// [`Self::open_output`], saying when an instance of a cluster queue is chosen.
    pub async fn open_output_with<'a>(&self, queue: impl Into<Destination<'a>>, binding: Binding) -> Result<Output> {
        self.open_target(queue.into(), binding, "").await
    }

    /// Opens a cluster queue at the instance that [`Output::bound_to`] named earlier, to carry on with its messages.
    /// With a blank `instance`, it binds on open.
    pub async fn open_output_at<'a>(&self, queue: impl Into<Destination<'a>>, instance: &str) -> Result<Output> {
        self.open_target(queue.into(), Binding::Open, instance).await
    }

    async fn open_target(&self, destination: Destination<'_>, binding: Binding, instance: &str) -> Result<Output> {
        let target = Target { bound_to: instance.into(), ..destination.target(binding).unwrap_or_default() };
        self.open_handle(|state| state.open_output(&destination.queue, target.clone())).await.map(Output::new)
    }

    async fn open_handle(&self, open: impl Fn(&mut SessionState) -> u64) -> Result<Handle> {
        loop {
            let ticket = self.start(|state| (open(state), ())).await.ticket;
            // Made first, so that a caller who gives up closes it.
            let handle = Handle { shared: self.shared.clone(), number: ticket.number };
            match ticket.outcome().await {
                Ok(_) => return Ok(handle),
                Err(failure) if failure.transient => tokio::time::sleep(OPEN_RETRY).await,
                Err(failure) => return Err(failure.refusal),
            }
        }
    }

    /// Puts a message in the unit of work, and returns its id. If it is refused, the unit carries on without it.
    pub async fn put<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Result<Id> {
        self.start_put(queue, message).await.await
    }

    /// Puts a message outside the unit of work. On return a majority of the members have it on disk.
    pub async fn send<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Result<Id> {
        self.start_send(queue, message).await.await
    }

    /// [`Self::put`], except that the commit queues nothing if this queue has seen `key` before.
    pub async fn put_once<'a>(
        &self,
        queue: impl Into<Destination<'a>>,
        key: impl Into<IdempotencyKey>,
        message: impl Into<Message>,
    ) -> Result<Id> {
        self.start_put_to(queue.into(), message.into(), true, Some(key.into())).await.await
    }

    /// [`Self::send`], except that it queues nothing if this queue has seen `key` before.
    ///
    /// Failovers need no key. It is for an application that has itself restarted, and does not know what it sent.
    pub async fn send_once<'a>(
        &self,
        queue: impl Into<Destination<'a>>,
        key: impl Into<IdempotencyKey>,
        message: impl Into<Message>,
    ) -> Result<Id> {
        self.start_send_once(queue, key, message).await.await
    }

    /// Makes the unit of work's puts and gets permanent, or fails with 2003 and makes none of them so.
    pub async fn commit(&self) -> Result<()> {
        self.start_commit().await.await
    }

    /// Undoes the unit of work. The messages it got go back to their places, with their backout counts raised.
    pub async fn backout(&self) -> Result<()> {
        self.start(|state| (state.backout(), ())).await.await
    }

    /// [`Self::put`] without waiting for the answer. If it is refused and you have not seen that, the commit fails.
    pub async fn start_put<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Pending<Id> {
        self.start_put_to(queue.into(), message.into(), true, None).await
    }

    /// [`Self::send`] without waiting for the answer. It waits only while 16,384 requests or 16 MiB are in flight.
    pub async fn start_send<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Pending<Id> {
        self.start_put_to(queue.into(), message.into(), false, None).await
    }

    /// [`Self::send_once`] without waiting for the answer.
    pub async fn start_send_once<'a>(
        &self,
        queue: impl Into<Destination<'a>>,
        key: impl Into<IdempotencyKey>,
        message: impl Into<Message>,
    ) -> Pending<Id> {
        self.start_put_to(queue.into(), message.into(), false, Some(key.into())).await
    }

    /// [`Self::commit`] without waiting for the answer. Gets wait for it, but puts do not.
    pub async fn start_commit(&self) -> Pending<()> {
        self.start(|state| (state.commit(), ())).await
    }

    /// Waits for everything in flight. Fails with the first refusal whose [`Pending`] was dropped.
    pub async fn flush(&self) -> Result<()> {
        self.shared.until(SessionState::poll_flush).await
    }

    /// Runs an administration command, and returns the objects that it displays.
    pub async fn command(&self, command: Command) -> Result<Vec<Object>> {
        self.start_command(command).await.await
    }

    /// [`Self::command`] without waiting for the answer. Commands run in order. Await a DISPLAY before starting a change.
    pub async fn start_command(&self, command: Command) -> impl Future<Output = Result<Vec<Object>>> + use<> {
        let ticket = self.start(|state| (state.command(command), ())).await.ticket;
        async { Ok(ticket.outcome().await?.objects) }
    }

    /// Quiesces or resumes the queue manager, holds or releases delivery, or asks for its condition.
    pub async fn operate(&self, action: Action) -> Result<Option<Condition>> {
        let pending = self.start(|state| (state.operate(action), ())).await;
        Ok(pending.ticket.outcome().await?.condition)
    }

    /// Backs out the open unit of work and disconnects, within the close timeout.
    ///
    /// Fails as [`Self::flush`] does, and with 2003 if that unit had puts.
    pub async fn close(self) -> Result<()> {
        self.finish().await
    }

    pub(crate) async fn finish(&self) -> Result<()> {
        if self.is_view {
            return Ok(());
        }
        self.start_close();
        self.shared.until(|state| if state.ended().is_some() { state.poll_flush() } else { Poll::Pending }).await
    }

    fn start_close(&self) {
        self.shared.update(SessionState::close);
        self.shared.closing.notify_one();
    }

    async fn start<T>(&self, request: impl FnOnce(&mut SessionState) -> (u64, T)) -> Pending<T> {
        Pending::start(&self.shared, request).await
    }

    async fn start_put_to(
        &self,
        destination: Destination<'_>,
        message: Message,
        syncpoint: bool,
        key: Option<IdempotencyKey>,
    ) -> Pending<Id> {
        let target = destination.target(Binding::AsQueue);
        self.start(|state| state.put_to(&destination.queue, target, message, syncpoint, key)).await
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if !self.is_view {
            self.start_close();
        }
    }
}

/// A request in flight. Await it for the outcome; dropping it does not cancel the request.
pub struct Pending<T> {
    ticket: Ticket,
    value: T,
}

impl<T> Pending<T> {
    /// Makes a request, once there is room for it.
    pub(crate) async fn start(shared: &Arc<Shared>, request: impl FnOnce(&mut SessionState) -> (u64, T)) -> Self {
        let mut request = Some(request);
        let started = shared.until(|state| match request.take_if(|_| state.has_room()) {
            Some(request) => Poll::Ready(request(state)),
            None => Poll::Pending,
        });
        let (number, value) = started.await;
        Self::new(shared, number, value)
    }

    pub(crate) fn new(shared: &Arc<Shared>, number: u64, value: T) -> Self {
        Self { ticket: Ticket::new(shared.clone(), number), value }
    }

    /// What the call returns if it succeeds: for a put, the message's id.
    pub fn value(&self) -> &T {
        &self.value
    }
}

impl<T: Send + 'static> IntoFuture for Pending<T> {
    type Output = Result<T>;
    type IntoFuture = Pin<Box<dyn Future<Output = Result<T>> + Send>>;

    fn into_future(self) -> Self::IntoFuture {
        Box::pin(async { self.ticket.outcome().await.map(|_| self.value).map_err(|failure| failure.refusal) })
    }
}

/// The right to collect one request's outcome.
pub(crate) struct Ticket {
    shared: Arc<Shared>,
    number: u64,
    collected: bool,
}

impl Ticket {
    pub(crate) fn new(shared: Arc<Shared>, number: u64) -> Self {
        Self { shared, number, collected: false }
    }

    pub(crate) async fn outcome(mut self) -> Result<Displayed, Failure> {
        let outcome = self.shared.until(|state| state.poll_outcome(self.number)).await;
        self.collected = true;
        outcome
    }
}

impl Drop for Ticket {
    fn drop(&mut self) {
        if !self.collected {
            self.shared.with(|state| state.abandon(self.number));
        }
    }
}
