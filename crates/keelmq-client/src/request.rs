//! A request and its reply, in one call.

use std::collections::VecDeque;
use std::collections::hash_map::{Entry, HashMap};
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use keelmq_model::{Binding, Id, Message, Reason};
use parking_lot::Mutex;
use tokio::time::{Instant, timeout};

use crate::protocol::SessionState;
use crate::session::DEFAULT_READ_AHEAD;
use crate::{Destination, Error, GetOptions, Input, OpenOptions, Pending, Result, Session};

/// The reports on one request that may await its caller. Further ones are dropped.
const WAITING_REPORTS: usize = 64;

/// The temporary queue on which a session's requests are answered.
pub(crate) struct ReplyQueue {
    input: Input,
    name: String,
    /// The stream on which it was made.
    epoch: Option<u64>,
    /// Locked after the session's state, if both are.
    mail: Mutex<Mail>,
}

#[derive(Default)]
struct Mail {
    /// What has come for each caller that is waiting, by correlation id.
    boxes: HashMap<Id, VecDeque<Message>>,
    failure: Option<Error>,
}

/// One caller's place in the [`Mail`].
struct Mailbox<'a> {
    queue: &'a ReplyQueue,
    id: Id,
}

impl ReplyQueue {
    fn open_mailbox(&self, id: Id) -> Result<Mailbox<'_>> {
        match self.mail.lock().boxes.entry(id) {
            Entry::Vacant(vacant) => drop(vacant.insert(VecDeque::new())),
            Entry::Occupied(_) => {
                return Err(Reason::OPTIONS_ERROR.because(format!("another request awaits a reply with the id {id}")));
            }
        }
        Ok(Mailbox { queue: self, id })
    }
}

impl Mailbox<'_> {
    /// Whichever caller is polled first sorts the mail of all. The same frame has woken the others.
    fn poll(&self, state: &mut SessionState) -> Poll<Result<Message>> {
        let mail = &mut *self.queue.mail.lock();
        while mail.failure.is_none()
            && let Poll::Ready(outcome) = state.poll_reply(self.queue.input.handle.number)
        {
            match outcome {
                Ok(Some(message)) => {
                    let room = WAITING_REPORTS + usize::from(message.feedback().is_none());
                    if let Some(mailbox) = mail.boxes.get_mut(&message.correlation_id())
                        && mailbox.len() < room
                    {
                        mailbox.push_back(message);
                    }
                }
                Ok(None) => {}
                Err(failure) => mail.failure = Some(failure),
            }
        }
        let message = mail.boxes.get_mut(&self.id).and_then(VecDeque::pop_front);
        message.map(Ok).or_else(|| mail.failure.clone().map(Err)).map_or(Poll::Pending, Poll::Ready)
    }
}

impl Drop for Mailbox<'_> {
    fn drop(&mut self) {
        self.queue.mail.lock().boxes.remove(&self.id);
    }
}

impl Session {
    /// Sends a request, and returns its reply, or `None` if that has not come within `wait` of the send.
    ///
    /// The reply comes to the message's reply-to queue, or else to a temporary queue that the session keeps, where late
    /// replies are dropped. Many tasks may call this at once. It leaves the unit of work alone, and passes over reports.
    pub async fn request<'a>(
        &self,
        destination: impl Into<Destination<'a>>,
        message: impl Into<Message>,
        wait: Duration,
    ) -> Result<Option<Message>> {
        self.request_with(destination, message, wait, drop).await
    }

    /// [`Self::request`], with the reports that come before the reply given to `on_report`.
    pub async fn request_with<'a>(
        &self,
        destination: impl Into<Destination<'a>>,
        message: impl Into<Message>,
        wait: Duration,
        mut on_report: impl FnMut(Message),
    ) -> Result<Option<Message>> {
        let (destination, message) = (destination.into(), message.into());
        if !message.reply_to().is_empty() {
            return self.request_on_named_queue(destination, message, wait, on_report).await;
        }
        let queue = self.reply_queue().await?;
        let mailbox = self.send_request(destination, message.with_reports_to(&queue.name), |id| queue.open_mailbox(id));
        let mailbox = mailbox.await?;
        let reply = timeout(wait, async {
            loop {
                match self.shared.until(|state| mailbox.poll(state)).await? {
                    report if report.feedback().is_some() => on_report(report),
                    reply => return Ok(reply),
                }
            }
        });
        reply.await.ok().transpose()
    }

    /// Others may use that queue too, so this takes nothing but its own.
    async fn request_on_named_queue(
        &self,
        destination: Destination<'_>,
        message: Message,
        wait: Duration,
        mut on_report: impl FnMut(Message),
    ) -> Result<Option<Message>> {
        let mut replies = self.open_with(message.reply_to(), OpenOptions::default().shared()).await?;
        // It may have been a model.
        let id = self.send_request(destination, message.with_reports_to(replies.queue()), Ok).await?;
        let sent = Instant::now();
        loop {
            let wanted = GetOptions::default().correlation_id(id).wait(wait.saturating_sub(sent.elapsed()));
            match replies.receive(wanted).await? {
                Some(report) if report.feedback().is_some() => on_report(report),
                reply => return Ok(reply),
            }
        }
    }

    /// `expect` learns the reply's correlation id before the request leaves.
    async fn send_request<T>(
        &self,
        destination: Destination<'_>,
        message: Message,
        expect: impl FnOnce(Id) -> Result<T>,
    ) -> Result<T> {
        let (request, reply_id) = self.shared.with(|state| state.make_request(message));
        let expected = expect(reply_id)?;
        let target = destination.target(Binding::AsQueue);
        Pending::start(&self.shared, |state| state.put_to(&destination.queue, target, request, false, None))
            .await
            .await?;
        Ok(expected)
    }

    /// A queue may not have outlasted an outage, so after one, new requests get another.
    async fn reply_queue(&self) -> Result<Arc<ReplyQueue>> {
        let mut kept = self.reply_queue.lock().await;
        let epoch = || self.shared.with(|state| state.connected_epoch());
        if let Some(queue) = kept.as_ref().filter(|queue| queue.epoch.is_some() && queue.epoch == epoch())
            && queue.mail.lock().failure.is_none()
        {
            return Ok(queue.clone());
        }
        let input = self.temporary_queue_with(OpenOptions::default().read_ahead(DEFAULT_READ_AHEAD)).await?;
        let queue = ReplyQueue { name: input.queue(), input, epoch: epoch(), mail: Mutex::default() };
        Ok(kept.insert(Arc::new(queue)).clone())
    }
}
