//! Queues that are open for input.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use keelmq_content::rfh2::{PropertyControl, present};
use keelmq_model::{Marking, Message, Reason, Token};
use keelmq_pcf::convert;
use tokio::time::{Instant, timeout_at};

use crate::session::Ticket;
use crate::shared::Shared;
use crate::{Browse, Error, GetOptions, Properties, Result};

/// Closes the queue when it is dropped.
pub(crate) struct Handle {
    pub(crate) shared: Arc<Shared>,
    pub(crate) number: u64,
}

impl Handle {
    pub(crate) async fn close(self) -> Result<()> {
        self.close_with(crate::Disposal::Keep).await
    }
}

impl Drop for Handle {
    fn drop(&mut self) {
        let close = self.shared.with(|state| state.close_handle(self.number));
        drop(close.map(|close| Ticket::new(self.shared.clone(), close)));
    }
}

/// A queue that is open for input or browsing. Closing or dropping it gives back its read-ahead; the unit of work carries on.
///
/// Every get can be cancelled by dropping its future, and loses nothing.
pub struct Input {
    pub(crate) handle: Handle,
    property_control: PropertyControl,
    not_converted: Option<Error>,
}

#[derive(Clone, Copy)]
enum Way {
    InUnit,
    Alone,
    Browse(Browse),
}

struct CancelOnDrop<'a>(&'a Handle);

impl Drop for CancelOnDrop<'_> {
    fn drop(&mut self) {
        self.0.shared.with(|state| state.cancel_get(self.0.number));
    }
}

impl Input {
    pub(crate) fn new(handle: Handle) -> Self {
        let property_control = handle.shared.with(|state| state.property_control(handle.number));
        Self { handle, property_control, not_converted: None }
    }

    /// Waits for the next message, and takes it into the session's unit of work.
    pub async fn get(&mut self) -> Result<Message> {
        self.get_with(GetOptions::default()).await?.ok_or_else(|| Reason::NO_MSG_AVAILABLE.into())
    }

    /// [`Self::get`] with a wait, given as a [`Duration`], or with [`GetOptions`]. `None` means that none came in time.
    pub async fn get_with(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        self.next(options.into(), Way::InUnit).await
    }

    /// [`Self::get`], if read-ahead has a message ready. `None` says nothing about the queue.
    pub fn get_ready(&mut self) -> Option<Message> {
        self.get_ready_with(&GetOptions::ANY)
    }

    /// [`Self::get_ready`], with the `properties` and `convert` of `options`.
    pub fn get_ready_with(&mut self, options: &GetOptions) -> Option<Message> {
        let message = self.handle.shared.with(|state| state.take(self.handle.number))?;
        Some(self.present(message, options))
    }

    /// Removes a message outside the unit of work: if the program dies after this returns, the message is gone.
    ///
    /// If the call is cancelled while the removal is being confirmed, the next `receive` returns that message.
    /// If there is none, closing the queue or the session puts the message back, at the end of its queue.
    pub async fn receive(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        self.next(options.into(), Way::Alone).await
    }

    /// Shows a message, which stays on the queue, and moves the cursor to it. `None` means that none came in time.
    ///
    /// With read-ahead, [`Browse::Next`] may show a message that has left the queue since its batch was read.
    pub async fn browse(&mut self, browse: Browse, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        self.next(options.into(), Way::Browse(browse)).await
    }

    /// Takes those of up to 4,096 messages that are free into the unit of work, in one request. They come in the
    /// queue's order, [as they are stored](Properties::AsStored). The handle must have no read-ahead.
    pub async fn get_listed(&mut self, tokens: &[Token]) -> Result<Vec<(Token, Message)>> {
        let Handle { shared, number } = &self.handle;
        let cancel = CancelOnDrop(&self.handle);
        let result = shared.until(|state| state.poll_listed(*number, tokens)).await;
        std::mem::forget(cancel);
        result
    }

    /// Takes messages that were got out of the unit of work. They return to their places, and no backout is counted.
    pub fn release(&mut self, tokens: &[Token]) {
        self.handle.shared.with(|state| state.release(self.handle.number, tokens));
    }

    /// Makes [`Browse::Next`] carry on behind this token, even if its message has gone.
    pub fn seek(&mut self, token: Token) {
        self.handle.shared.with(|state| state.seek(self.handle.number, token));
    }

    /// For a handle that browses with read-ahead: where each priority of the queue ended when its last batch was read.
    /// These are positions, as in a [`Token`].
    pub fn horizon(&self) -> Vec<u64> {
        self.handle.shared.with(|state| state.horizon(self.handle.number))
    }

    /// Names the message that was last got or browsed, for [`GetOptions::token`].
    pub fn token(&self) -> Option<Token> {
        self.handle.shared.with(|state| state.token(self.handle.number))
    }

    /// IBM MQ's warning for the last message: it came unconverted, or its get left a group unfinished.
    pub fn warning(&self) -> Option<Error> {
        self.not_converted.clone().or_else(|| self.handle.shared.with(|state| state.warning(self.handle.number)))
    }

    /// Lets other handles see the message that this one has locked.
    pub async fn unlock(&mut self) -> Result<()> {
        self.outcome(self.handle.shared.with(|state| state.unlock(self.handle.number))?).await
    }

    /// Takes a mark off a message. Any handle that co-operates can take off a co-operative one.
    pub async fn unmark(&mut self, token: Token, marking: Marking) -> Result<()> {
        self.outcome(self.handle.shared.with(|state| state.unmark(self.handle.number, token, marking))).await
    }

    async fn outcome(&self, number: u64) -> Result<()> {
        Ticket::new(self.handle.shared.clone(), number).outcome().await.map(drop).map_err(Error::from)
    }

    pub async fn close(self) -> Result<()> {
        self.handle.close().await
    }

    pub(crate) fn present(&mut self, message: Message, options: &GetOptions) -> Message {
        let message = match options.properties {
            Properties::InDescriptor => present(message, self.property_control, true),
            Properties::AsQueue => present(message, self.property_control, false),
            Properties::Compatible => present(message, PropertyControl::Compatible, false),
            Properties::InHeader => present(message, PropertyControl::All, false),
            Properties::AsStored => message,
            Properties::None => present(message, PropertyControl::None, false),
        };
        let (message, warning) = match options.convert {
            Some((character_set, encoding)) => convert(message, character_set, encoding),
            None => (message, None),
        };
        self.not_converted = warning;
        message
    }

    async fn next(&mut self, options: GetOptions, way: Way) -> Result<Option<Message>> {
        let Handle { shared, number } = &self.handle;
        let cancel = CancelOnDrop(&self.handle);
        let deadline = options.wait.and_then(|wait| Instant::now().checked_add(wait));
        let step = |state: &mut crate::protocol::SessionState| -> Poll<Result<Option<Message>>> {
            let wait: Option<Duration> = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let remaining = GetOptions { wait, ..options };
            let result = match way {
                Way::Browse(browse) => return state.poll_browse(*number, browse, &remaining),
                Way::InUnit | Way::Alone => state.poll_get(*number, &remaining, matches!(way, Way::InUnit)),
            };
            if matches!(result, Poll::Ready(Ok(None))) && options.wait != Some(Duration::ZERO) {
                state.wait_ran_out(*number, &options);
            }
            result
        };
        let in_time = match deadline {
            Some(deadline) => timeout_at(deadline, shared.until(step)).await.ok(),
            None => None,
        };
        // Once the wait is over, the member still has the last word.
        let result = match in_time {
            Some(result) => result,
            None => shared.until(step).await,
        };
        std::mem::forget(cancel);
        Ok(result?.map(|message| self.present(message, &options)))
    }
}
