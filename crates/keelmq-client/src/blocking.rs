//! The client for programs without an async runtime. Each call is its async namesake, which has the details.
//!
//! ```no_run
//! # fn respond() -> keelmq_client::Result<()> {
//! let session = keelmq_client::blocking::Session::connect("mq1:1414,mq2:1414,mq3:1414")?;
//! let mut requests = session.open("REQUESTS")?;
//! let request = requests.get()?;
//! session.put(request.reply_destination(), request.reply("done"))?;
//! session.commit()?;
//! # Ok(()) }
//! ```

mod patterns;

use std::pin::pin;
use std::sync::Arc;
use std::task::{Context, Poll, Wake, Waker};
use std::thread::{self, Thread};

use tokio::runtime::Handle;

use crate::{
    Binding, Browse, Command, Destination, Error, GetOptions, Id, IdempotencyKey, Marking, Message, Object,
    OpenOptions, Options, Result, Token, background,
};
pub use patterns::{Consumer, Consumers, Notice};

/// Unlike `Runtime::block_on`, this does not panic inside another runtime, where a session may well be dropped.
fn block_on<T>(call: impl Future<Output = T>) -> T {
    struct Unpark(Thread);
    impl Wake for Unpark {
        fn wake(self: Arc<Self>) {
            self.0.unpark();
        }
    }
    let _context = background::runtime().map(Handle::enter);
    let waker = Waker::from(Arc::new(Unpark(thread::current())));
    let mut call = pin!(tokio::task::unconstrained(call));
    loop {
        match call.as_mut().poll(&mut Context::from_waker(&waker)) {
            Poll::Ready(result) => return result,
            Poll::Pending => thread::park(),
        }
    }
}

/// See [`crate::Session`]. Dropping it backs out, and waits for that up to the close timeout.
pub struct Session(crate::Session);

impl Session {
    pub fn connect(connection_list: &str) -> Result<Self> {
        Self::connect_with(Options::new(connection_list)?)
    }

    pub fn connect_with(options: Options) -> Result<Self> {
        block_on(options.connect()).map(Self)
    }

    pub fn queue_manager(&self) -> String {
        self.0.queue_manager()
    }

    pub fn open(&self, queue: &str) -> Result<Input> {
        block_on(self.0.open(queue)).map(Input)
    }

    pub fn consume(&self, queue: &str) -> Result<Input> {
        block_on(self.0.consume(queue)).map(Input)
    }

    pub fn browse(&self, queue: &str) -> Result<Input> {
        block_on(self.0.browse(queue)).map(Input)
    }

    pub fn open_with(&self, queue: &str, options: OpenOptions) -> Result<Input> {
        block_on(self.0.open_with(queue, options)).map(Input)
    }

    pub fn open_output<'a>(&self, queue: impl Into<Destination<'a>>) -> Result<Output> {
        block_on(self.0.open_output(queue)).map(Output)
    }

    pub fn open_output_with<'a>(&self, queue: impl Into<Destination<'a>>, binding: Binding) -> Result<Output> {
        block_on(self.0.open_output_with(queue, binding)).map(Output)
    }

    pub fn open_output_at<'a>(&self, queue: impl Into<Destination<'a>>, instance: &str) -> Result<Output> {
        block_on(self.0.open_output_at(queue, instance)).map(Output)
    }

    pub fn put<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.put(queue, message))
    }

    pub fn send<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.send(queue, message))
    }

    pub fn put_once<'a>(
        &self,
        queue: impl Into<Destination<'a>>,
        key: impl Into<IdempotencyKey>,
        message: impl Into<Message>,
    ) -> Result<Id> {
        block_on(self.0.put_once(queue, key, message))
    }

    pub fn send_once<'a>(
        &self,
        queue: impl Into<Destination<'a>>,
        key: impl Into<IdempotencyKey>,
        message: impl Into<Message>,
    ) -> Result<Id> {
        block_on(self.0.send_once(queue, key, message))
    }

    pub fn commit(&self) -> Result<()> {
        block_on(self.0.commit())
    }

    pub fn backout(&self) -> Result<()> {
        block_on(self.0.backout())
    }

    pub fn start_put<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Pending<Id> {
        Pending(block_on(self.0.start_put(queue, message)))
    }

    pub fn start_send<'a>(&self, queue: impl Into<Destination<'a>>, message: impl Into<Message>) -> Pending<Id> {
        Pending(block_on(self.0.start_send(queue, message)))
    }

    pub fn start_commit(&self) -> Pending<()> {
        Pending(block_on(self.0.start_commit()))
    }

    pub fn flush(&self) -> Result<()> {
        block_on(self.0.flush())
    }

    pub fn command(&self, command: Command) -> Result<Vec<Object>> {
        block_on(self.0.command(command))
    }

    /// Calling what it returns waits for the answer.
    pub fn start_command(&self, command: Command) -> impl FnOnce() -> Result<Vec<Object>> + use<> {
        let answer = block_on(self.0.start_command(command));
        || block_on(answer)
    }

    pub fn close(self) -> Result<()> {
        block_on(self.0.finish())
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        // Only `close` has a caller to tell.
        let _ = block_on(self.0.finish());
    }
}

/// See [`crate::Input`].
pub struct Input(crate::Input);

impl Input {
    pub fn get(&mut self) -> Result<Message> {
        block_on(self.0.get())
    }

    pub fn get_with(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        block_on(self.0.get_with(options))
    }

    pub fn get_ready(&mut self) -> Option<Message> {
        self.0.get_ready()
    }

    pub fn get_ready_with(&mut self, options: &GetOptions) -> Option<Message> {
        self.0.get_ready_with(options)
    }

    pub fn receive(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        block_on(self.0.receive(options))
    }

    pub fn browse(&mut self, browse: Browse, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        block_on(self.0.browse(browse, options))
    }

    pub fn token(&self) -> Option<Token> {
        self.0.token()
    }

    pub fn warning(&self) -> Option<Error> {
        self.0.warning()
    }

    pub fn unlock(&mut self) -> Result<()> {
        block_on(self.0.unlock())
    }

    pub fn unmark(&mut self, token: Token, marking: Marking) -> Result<()> {
        block_on(self.0.unmark(token, marking))
    }

    pub fn close(self) -> Result<()> {
        block_on(self.0.close())
    }
}

/// See [`crate::Output`].
pub struct Output(crate::Output);

impl Output {
    pub fn bound_to(&self) -> Option<String> {
        self.0.bound_to()
    }

    pub fn put(&self, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.put(message))
    }

    pub fn send(&self, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.send(message))
    }

    pub fn put_once(&self, key: impl Into<IdempotencyKey>, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.put_once(key, message))
    }

    pub fn send_once(&self, key: impl Into<IdempotencyKey>, message: impl Into<Message>) -> Result<Id> {
        block_on(self.0.send_once(key, message))
    }

    pub fn start_put(&self, message: impl Into<Message>) -> Pending<Id> {
        Pending(block_on(self.0.start_put(message)))
    }

    pub fn start_send(&self, message: impl Into<Message>) -> Pending<Id> {
        Pending(block_on(self.0.start_send(message)))
    }

    pub fn close(self) -> Result<()> {
        block_on(self.0.close())
    }
}

/// See [`crate::Pending`].
pub struct Pending<T>(crate::Pending<T>);

impl<T: Send + 'static> Pending<T> {
    pub fn wait(self) -> Result<T> {
        block_on(self.0.into_future())
    }
}
