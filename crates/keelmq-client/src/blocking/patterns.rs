//! Dynamic queues, requests, subscriptions and consumers, for the blocking client.

use std::time::Duration;

use futures_util::FutureExt;

use super::{Input, Output, Session, block_on};
use crate::{ConsumerOptions, Destination, Disposal, HandlerError, Message, OpenOptions, Place, Result, Subscription};

/// See [`crate::Consumers`].
pub type Consumers = crate::Consumers<Session>;
/// See [`crate::Consumer`].
pub type Consumer = crate::Consumer<Session>;
/// See [`crate::Notice`].
pub type Notice = crate::Notice<Session>;

impl Session {
    pub fn open_model(&self, model: &str, name: &str, options: OpenOptions) -> Result<Input> {
        block_on(self.0.open_model(model, name, options)).map(Input)
    }

    pub fn temporary_queue(&self) -> Result<Input> {
        block_on(self.0.temporary_queue()).map(Input)
    }

    pub fn request<'a>(
        &self,
        destination: impl Into<Destination<'a>>,
        message: impl Into<Message>,
        wait: Duration,
    ) -> Result<Option<Message>> {
        block_on(self.0.request(destination, message, wait))
    }

    pub fn request_with<'a>(
        &self,
        destination: impl Into<Destination<'a>>,
        message: impl Into<Message>,
        wait: Duration,
        on_report: impl FnMut(Message),
    ) -> Result<Option<Message>> {
        block_on(self.0.request_with(destination, message, wait, on_report))
    }

    pub fn subscribe(&self, subscription: impl Into<Subscription>) -> Result<Input> {
        block_on(self.0.subscribe(subscription)).map(Input)
    }

    pub fn unsubscribe(&self, name: &str) -> Result<()> {
        block_on(self.0.unsubscribe(name))
    }

    pub fn consumers(&self) -> Consumers {
        Consumers::new(Self(self.0.view()), self.0.shared.clone())
    }
}

impl Input {
    pub fn queue(&self) -> String {
        self.0.queue()
    }

    pub fn close_with(self, disposal: Disposal) -> Result<()> {
        block_on(self.0.close_with(disposal))
    }

    pub fn subscription(&self) -> Option<String> {
        self.0.subscription()
    }

    pub fn request_retained(&self) -> Result<()> {
        block_on(self.0.request_retained())
    }

    pub fn unsubscribe(self) -> Result<()> {
        block_on(self.0.unsubscribe())
    }
}

impl Output {
    pub fn queue(&self) -> String {
        self.0.queue()
    }

    pub fn in_logical_order(self) -> Self {
        Self(self.0.in_logical_order())
    }

    pub fn last_place(&self) -> Option<Place> {
        self.0.last_place()
    }

    pub fn close_with(self, disposal: Disposal) -> Result<()> {
        block_on(self.0.close_with(disposal))
    }
}

impl Consumers {
    pub fn add(
        &self,
        input: Input,
        handler: impl FnMut(Message, Consumer) -> Result<(), HandlerError> + Send + 'static,
    ) -> Result<Consumer> {
        self.add_with(input, ConsumerOptions::default(), handler)
    }

    pub fn add_with(
        &self,
        input: Input,
        options: ConsumerOptions,
        mut handler: impl FnMut(Message, Consumer) -> Result<(), HandlerError> + Send + 'static,
    ) -> Result<Consumer> {
        let handler = move |message, consumer| std::future::ready(handler(message, consumer)).boxed();
        self.enrol(input.0, options, Box::new(handler))
    }

    /// Calls the handlers on this thread.
    pub fn run(&self) -> Result<()> {
        block_on(self.dispatch())
    }
}

impl Consumer {
    pub fn remove(&self) -> Option<Input> {
        self.withdraw().map(Input)
    }
}
