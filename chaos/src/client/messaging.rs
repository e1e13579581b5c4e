//! What the clients of the messaging model need beyond puts and gets.

use keelmq_client::{Browse, GetOptions, Input, Marking, Message, OpenOptions, Reason, Result, Session};

use super::Client;
use crate::history::{Item, Operation, Outcome, Queue};
use crate::messaging::{Feature, PATIENCE};

/// What the model's temporary queues are called.
const TEMPORARY: &str = "ANSWERS.*";

impl Client {
    /// What is done through it is not in the history.
    pub(crate) fn session(&self) -> &Session {
        &self.session
    }

    /// Ends the unit of work with the error, if there is one.
    pub(crate) async fn recorded<T>(&mut self, result: Result<T>) -> Result<T> {
        match result {
            Ok(value) => Ok(value),
            Err(error) => Err(self.abandon(error).await),
        }
    }

    /// Gets in the unit of work, and leaves both the message and any error out of the history.
    pub(crate) async fn get_unrecorded(&mut self, queue: Queue, options: GetOptions) -> Result<Option<Message>> {
        self.input(queue).await?.get_with(options).await
    }

    pub(crate) async fn close_input(&mut self, queue: Queue) -> Result<()> {
        let Some(input) = self.inputs.remove(&queue) else { return Ok(()) };
        let closed = input.close().await;
        self.recorded(closed).await
    }

    /// All puts from now on are in logical order.
    pub(crate) async fn open_in_logical_order(&mut self, queue: Queue) -> Result<()> {
        self.open_output(queue).await?;
        self.output = self.output.take().map(|output| output.in_logical_order());
        Ok(())
    }

    /// Adds the next message of a group to the unit of work. Returns whether it was the last, if there was one.
    pub(crate) async fn get_of_group(&mut self, queue: Queue, options: GetOptions) -> Result<Option<bool>> {
        let message = self.get_unrecorded(queue, options.logical_order().all_messages()).await;
        let Some(message) = self.recorded(message).await? else { return Ok(None) };
        self.got(queue, &message);
        Ok(Some(message.descriptor().flags & keelmq_client::message_flags::LAST_IN_GROUP != 0))
    }

    /// Opens a new temporary queue as `queue`. Returns its name.
    pub(crate) async fn open_temporary(&mut self, queue: Queue) -> Result<String> {
        self.close_input(queue).await?;
        let input = self.session.open_model("SYSTEM.DEFAULT.MODEL.QUEUE", TEMPORARY, OpenOptions::default()).await;
        let input = self.recorded(input).await?;
        let name = input.queue();
        self.inputs.insert(queue, input);
        Ok(name)
    }

    /// The message that was put last.
    pub(crate) fn last_put(&self) -> Option<Item> {
        self.unit.puts.last().copied()
    }

    /// Adds a message that `get_unrecorded` gave to the unit of work.
    pub(crate) fn keep(&mut self, queue: Queue, message: &Message) {
        self.got(queue, message);
    }

    /// Records that the message may have gone with its temporary queue.
    pub(crate) fn write_off(&mut self, item: Item) {
        self.inputs.remove(&item.queue);
        let operation = Operation { outcome: Outcome::Unknown, gets: vec![item], ..self.take_unit() };
        (self.record)(operation);
    }

    /// Marks a message through `browser`, and gets it by token through another handle. Returns whether there was one.
    pub(crate) async fn dispatch(&mut self, browser: &mut Input, think: impl Future) -> Result<bool> {
        let queue = Feature::Dispatched.into();
        // A mark is at risk from the moment that it is asked for.
        self.open_unit();
        let next = GetOptions::from(PATIENCE).unmarked().mark(Marking::Cooperative);
        let browsed = browser.browse(Browse::First, next).await;
        let (Some(browsed), Some(token)) = (self.recorded(browsed).await?, browser.token()) else {
            self.events_before_unit = None;
            return Ok(false);
        };
        think.await;
        match self.get(queue, GetOptions::from(std::time::Duration::ZERO).token(token)).await {
            Ok(Some(_)) => Ok(true),
            Ok(None) => {
                self.got(queue, &browsed);
                self.abandon(Reason::NO_MSG_AVAILABLE.because("the marked message is gone")).await;
                let _ = browser.unmark(token, Marking::Cooperative).await;
                Ok(false)
            }
            Err(error) => {
                let _ = browser.unmark(token, Marking::Cooperative).await;
                Err(error)
            }
        }
    }
}
