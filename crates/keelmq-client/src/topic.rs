//! Topics to publish on, and subscriptions to them.

use std::time::Duration;

use keelmq_model::subscribe::Action;
use keelmq_model::{Access, Disposal, Id, Open, Publication, Subscribe};

use crate::session::DEFAULT_READ_AHEAD;
use crate::{Destination, Input, OpenOptions, Pending, Result, Session};

/// A [`Destination`] that publishes: every call that puts takes one in place of a queue.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Topic {
    object: String,
    publication: Publication,
}

impl Topic {
    /// Takes a topic string, such as `prices/fruit/apples`.
    pub fn new(topic: impl Into<String>) -> Self {
        Self::default().with(|publication| publication.topic = topic.into())
    }

    /// Puts the string of this topic object in front.
    pub fn under(self, object: impl Into<String>) -> Self {
        Self { object: object.into(), ..self }
    }

    /// Later subscribers get the publication too, until another replaces it.
    pub fn retain(self) -> Self {
        self.with(|publication| publication.retain = true)
    }

    /// Keeps the publication from the other queue managers of a cluster.
    pub fn local_only(self) -> Self {
        self.with(|publication| publication.local_only = true)
    }

    /// Keeps the publication from the session's own subscriptions.
    pub fn not_to_own(self) -> Self {
        self.with(|publication| publication.not_to_own = true)
    }

    /// Refuses the publication with 2550 if no subscription matches.
    pub fn needs_subscriber(self) -> Self {
        self.with(|publication| publication.needs_subscriber = true)
    }

    fn with(mut self, change: impl FnOnce(&mut Publication)) -> Self {
        change(&mut self.publication);
        self
    }
}

impl From<Topic> for Destination<'_> {
    fn from(Topic { object, publication }: Topic) -> Self {
        Self { publication: Some(publication), ..object.into() }
    }
}

impl From<&Topic> for Destination<'_> {
    fn from(topic: &Topic) -> Self {
        topic.clone().into()
    }
}

/// What to subscribe to, and how. A topic string converts to one.
///
/// By default the subscription ends with its handle, and the queue manager makes a queue for it.
#[derive(Clone, Debug)]
pub struct Subscription {
    subscribe: Subscribe,
    queue: String,
    options: OpenOptions,
}

impl Subscription {
    /// In `topic`, `+` stands for one level and `#` for any number.
    pub fn new(topic: impl Into<String>) -> Self {
        Self {
            subscribe: Subscribe { topic: topic.into(), ..Subscribe::default() },
            queue: String::new(),
            options: OpenOptions::default().read_ahead(DEFAULT_READ_AHEAD),
        }
    }

    /// The durable subscription of this name, whatever its topic. There must be one.
    pub fn existing(name: impl Into<String>) -> Self {
        Self::new("").durable(name).action(Action::Resume)
    }

    /// Makes it collect publications while nobody holds it, until [`Session::unsubscribe`].
    pub fn durable(self, name: impl Into<String>) -> Self {
        self.named(name).with(|subscribe| subscribe.durable = true)
    }

    /// The name that `DISPLAY SUB` shows.
    pub fn named(self, name: impl Into<String>) -> Self {
        self.with(|subscribe| subscribe.name = name.into())
    }

    /// The default resumes the subscription if it exists, and otherwise creates it.
    pub fn action(self, action: Action) -> Self {
        self.with(|subscribe| subscribe.set_action(action))
    }

    /// Puts the string of this topic object in front.
    pub fn under(self, object: impl Into<String>) -> Self {
        self.with(|subscribe| subscribe.topic_object = object.into())
    }

    /// Makes the wildcards `*` and `?`, which ignore levels.
    pub fn character_wildcards(self) -> Self {
        self.with(|subscribe| subscribe.character_wildcards = true)
    }

    /// Takes only the publications for which this SQL92 condition is true.
    pub fn selector(self, selector: impl Into<String>) -> Self {
        self.with(|subscribe| subscribe.selector = selector.into())
    }

    /// Leaves out the publications that were retained before it was made.
    pub fn new_only(self) -> Self {
        self.with(|subscribe| subscribe.new_only = true)
    }

    /// Takes only retained publications, and only at [`Input::request_retained`].
    pub fn on_request(self) -> Self {
        self.with(|subscribe| subscribe.on_request = true)
    }

    /// Leaves out what is published at other queue managers.
    pub fn local_only(self) -> Self {
        self.with(|subscribe| subscribe.local_only = true)
    }

    /// The correlation id of its publications. The default is its own id, and [`Id::NONE`] keeps the publisher's.
    pub fn correlation_id(self, id: Id) -> Self {
        self.with(|subscribe| subscribe.correlation_id = id.0.to_vec().into())
    }

    /// Added to each publication, as the property `MQSubUserData`.
    pub fn user_data(self, data: impl Into<String>) -> Self {
        self.with(|subscribe| subscribe.user_data = data.into())
    }

    /// The priority of its publications, in place of the publisher's.
    pub fn priority(self, priority: u32) -> Self {
        self.with(|subscribe| subscribe.priority = Some(priority))
    }

    /// How long the subscription lasts.
    pub fn lifetime(self, lifetime: Duration) -> Self {
        self.with(|subscribe| subscribe.lifetime_ms = Some(lifetime.as_millis().try_into().unwrap_or(u64::MAX)))
    }

    /// Sends the publications to this queue.
    pub fn on_queue(self, queue: impl Into<String>) -> Self {
        Self { queue: queue.into(), ..self }
    }

    /// How to open its queue. The default has read-ahead.
    pub fn open_options(self, options: OpenOptions) -> Self {
        Self { options, ..self }
    }

    /// Takes hold of the subscription, and leaves its queue to other consumers. Gets then fail with 2037.
    pub fn without_input(self) -> Self {
        self.open_options(OpenOptions { access: Access::Output, ..OpenOptions::default() })
    }

    fn with(mut self, change: impl FnOnce(&mut Subscribe)) -> Self {
        change(&mut self.subscribe);
        self
    }
}

impl From<&str> for Subscription {
    fn from(topic: &str) -> Self {
        Self::new(topic)
    }
}

impl Session {
    /// Subscribes, and opens the subscription's queue. It gets whatever is published after this returns.
    pub async fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Input> {
        let Subscription { subscribe, queue, options } = subscription.into();
        self.open_as(Open { queue, subscribe: Some(Box::new(subscribe)), ..Open::default() }, options).await
    }

    /// Deletes a durable subscription that nobody holds. A queue that was made for it goes too, with its messages.
    pub async fn unsubscribe(&self, name: &str) -> Result<()> {
        self.subscribe(Subscription::existing(name).without_input()).await?.unsubscribe().await
    }
}

impl Input {
    /// The name of the subscription that this handle holds.
    pub fn subscription(&self) -> Option<String> {
        self.handle.shared.with(|state| state.subscription_of(self.handle.number).map(String::from))
    }

    /// Has the retained publications that the subscription matches put on its queue. Fails with 2437 if none does.
    pub async fn request_retained(&self) -> Result<()> {
        Pending::start(&self.handle.shared, |state| (state.request_retained(self.handle.number), ())).await.await
    }

    /// Closes the handle, and deletes its subscription even if that is durable.
    pub async fn unsubscribe(self) -> Result<()> {
        self.close_with(Disposal::Delete).await
    }
}
