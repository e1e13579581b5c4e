//! Queues that are open for input.

use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use keelmq_model::{Message, Reason};
use tokio::time::{Instant, timeout_at};

use crate::session::Ticket;
use crate::shared::Shared;
use crate::{GetOptions, Result};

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

/// A queue that is open for input. Closing or dropping it gives back its read-ahead; the unit of work carries on.
///
/// Every get can be cancelled by dropping its future, and loses nothing.
pub struct Input {
    pub(crate) handle: Handle,
}

impl Input {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle }
    }

    /// Waits for the next message, and takes it into the session's unit of work.
    pub async fn get(&mut self) -> Result<Message> {
        self.get_with(GetOptions::default()).await?.ok_or_else(|| Reason::NO_MSG_AVAILABLE.into())
    }

    /// [`Self::get`] with a wait, given as a [`Duration`], or with ids to match. `None` means that none came in time.
    pub async fn get_with(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        self.next(options.into(), true).await
    }

    /// [`Self::get`], if read-ahead has a message ready. `None` says nothing about the queue.
    pub fn get_ready(&mut self) -> Option<Message> {
        self.handle.shared.with(|state| state.take(self.handle.number))
    }

    /// Removes a message outside the unit of work: if the program dies after this returns, the message is gone.
    ///
    /// If the call is cancelled while the removal is being confirmed, the next `receive` returns that message.
    /// If there is none, closing the queue or the session puts the message back, at the end of its queue.
    pub async fn receive(&mut self, options: impl Into<GetOptions>) -> Result<Option<Message>> {
        self.next(options.into(), false).await
    }

    pub async fn close(self) -> Result<()> {
        self.handle.close().await
    }

    async fn next(&mut self, options: GetOptions, syncpoint: bool) -> Result<Option<Message>> {
        struct CancelOnDrop<'a>(&'a Handle);
        impl Drop for CancelOnDrop<'_> {
            fn drop(&mut self) {
                self.0.shared.with(|state| state.cancel_get(self.0.number));
            }
        }
        let Handle { shared, number } = &self.handle;
        let cancel = CancelOnDrop(&self.handle);
        let deadline = options.wait.and_then(|wait| Instant::now().checked_add(wait));
        let step = |state: &mut crate::protocol::SessionState| -> Poll<Result<Option<Message>>> {
            let wait: Option<Duration> = deadline.map(|deadline| deadline.saturating_duration_since(Instant::now()));
            let result = state.poll_get(*number, &GetOptions { wait, ..options }, syncpoint);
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
        result
    }
}
