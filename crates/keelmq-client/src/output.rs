//! Where puts go, and queues that are open for output.

use std::borrow::Cow;

use keelmq_model::{Binding, Disposal, Id, IdempotencyKey, Message, Publication, Target};

use crate::input::Handle;
use crate::{Pending, Place, Result};

/// A queue, and perhaps its queue manager. A name converts to one, and so do a pair `(queue, queue manager)` and a
/// [`crate::Topic`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Destination<'a> {
    pub queue: Cow<'a, str>,
    /// Blank means the session's queue manager, or any in its clusters.
    pub queue_manager: &'a str,
    /// With this, `queue` is a topic object, or blank.
    pub publication: Option<Publication>,
}

impl<'a> Destination<'a> {
    /// Reads `QUEUE` or `QUEUE@QMGR`.
    pub fn parse(text: &'a str) -> Self {
        text.split_once('@').unwrap_or((text, "")).into()
    }

    /// `None` for the default, which then costs nothing on the wire.
    pub(crate) fn target(&self, binding: Binding) -> Option<Target> {
        (!self.queue_manager.is_empty() || binding != Binding::AsQueue || self.publication.is_some()).then(|| Target {
            queue_manager: self.queue_manager.into(),
            binding: binding.into(),
            publication: self.publication.clone(),
            ..Target::default()
        })
    }
}

impl<'a, Name: AsRef<str> + ?Sized> From<&'a Name> for Destination<'a> {
    fn from(queue: &'a Name) -> Self {
        (queue.as_ref(), "").into()
    }
}

impl From<String> for Destination<'_> {
    fn from(queue: String) -> Self {
        Self { queue: queue.into(), queue_manager: "", publication: None }
    }
}

impl<'a> From<(&'a str, &'a str)> for Destination<'a> {
    fn from((queue, queue_manager): (&'a str, &'a str)) -> Self {
        Self { queue: queue.into(), queue_manager, publication: None }
    }
}

/// A queue or a topic that is open for output. For a cluster queue that is bound on open, all puts go to one instance.
///
/// Each call is its namesake in [`crate::Session`], which has the details.
pub struct Output {
    handle: Handle,
}

impl Output {
    pub(crate) fn new(handle: Handle) -> Self {
        Self { handle }
    }

    /// The instance of a cluster queue that this handle is bound to, if any.
    pub fn bound_to(&self) -> Option<String> {
        let bound_to = self.handle.shared.with(|state| Some(state.target(self.handle.number)?.bound_to.clone()));
        bound_to.filter(|instance| !instance.is_empty())
    }

    /// The queue's name. For a model queue, that is the queue that was made.
    pub fn queue(&self) -> String {
        self.handle.queue()
    }

    /// Makes the handle give each message its group id, sequence number and offset, as its [`crate::message_flags`]
    /// call for. A backout takes the handle back to where its unit of work began, and a refused put uses no place
    /// unless another was started behind it.
    pub fn in_logical_order(self) -> Self {
        self.handle.shared.with(|state| state.start_logical_order(self.handle.number));
        self
    }

    /// The place that the last put in logical order was given.
    pub fn last_place(&self) -> Option<Place> {
        self.handle.shared.with(|state| state.last_place(self.handle.number))
    }

    pub async fn put(&self, message: impl Into<Message>) -> Result<Id> {
        self.start_put(message).await.await
    }

    pub async fn send(&self, message: impl Into<Message>) -> Result<Id> {
        self.start_send(message).await.await
    }

    pub async fn put_once(&self, key: impl Into<IdempotencyKey>, message: impl Into<Message>) -> Result<Id> {
        self.start(message.into(), true, Some(key.into())).await.await
    }

    pub async fn send_once(&self, key: impl Into<IdempotencyKey>, message: impl Into<Message>) -> Result<Id> {
        self.start_send_once(key, message).await.await
    }

    pub async fn start_put(&self, message: impl Into<Message>) -> Pending<Id> {
        self.start(message.into(), true, None).await
    }

    pub async fn start_send(&self, message: impl Into<Message>) -> Pending<Id> {
        self.start(message.into(), false, None).await
    }

    pub async fn start_send_once(&self, key: impl Into<IdempotencyKey>, message: impl Into<Message>) -> Pending<Id> {
        self.start(message.into(), false, Some(key.into())).await
    }

    /// Having closed, fails with 2241 or 2242 if it has left a group or a segmented message unfinished.
    pub async fn close(self) -> Result<()> {
        self.close_with(Disposal::Keep).await
    }

    /// See [`crate::Input::close_with`].
    pub async fn close_with(self, disposal: Disposal) -> Result<()> {
        let complete = self.handle.shared.with(|state| state.end_logical_order(self.handle.number));
        self.handle.close_with(disposal).await.and(complete)
    }

    async fn start(&self, message: Message, syncpoint: bool, key: Option<IdempotencyKey>) -> Pending<Id> {
        let Handle { shared, number } = &self.handle;
        Pending::start(shared, |state| state.put_through(*number, message, syncpoint, key)).await
    }
}
