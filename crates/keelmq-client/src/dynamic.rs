//! Queues that are made from a model queue.

use keelmq_model::{Disposal, Open};

use crate::input::Handle;
use crate::session::Ticket;
use crate::{Input, OpenOptions, Result, Session};

const DEFAULT_MODEL: &str = "SYSTEM.DEFAULT.MODEL.QUEUE";

impl Session {
    /// Makes a queue from `model`, and opens it. A final `*` in `name` becomes unique, and blank means `AMQ.*`.
    ///
    /// If the model is `DEFTYPE(TEMPDYN)`, the queue and its messages go when this handle closes, or when the session
    /// has been cut off for 15 s. It survives a failover.
    pub async fn open_model(&self, model: &str, name: &str, options: OpenOptions) -> Result<Input> {
        self.open_as(Open { queue: model.into(), dynamic_name: name.into(), ..Open::default() }, options).await
    }

    /// [`Self::open_model`] with `SYSTEM.DEFAULT.MODEL.QUEUE`. [`Input::queue`] has the name.
    pub async fn temporary_queue(&self) -> Result<Input> {
        self.temporary_queue_with(OpenOptions::default()).await
    }

    pub(crate) async fn temporary_queue_with(&self, options: OpenOptions) -> Result<Input> {
        self.open_model(DEFAULT_MODEL, "", options).await
    }
}

impl Input {
    /// The queue's name. For a model queue or a subscription, that is the queue that was made.
    pub fn queue(&self) -> String {
        self.handle.queue()
    }

    /// Closes the handle, and may delete its permanent dynamic queue. If that is refused, it closes all the same.
    pub async fn close_with(self, disposal: Disposal) -> Result<()> {
        self.handle.close_with(disposal).await
    }
}

impl Handle {
    pub(crate) fn queue(&self) -> String {
        self.shared.with(|state| state.queue_of(self.number).unwrap_or_default().into())
    }

    pub(crate) async fn close_with(self, disposal: Disposal) -> Result<()> {
        let Some(close) = self.shared.with(|state| state.dispose(self.number, disposal)) else { return Ok(()) };
        Ticket::new(self.shared.clone(), close).outcome().await?;
        Ok(())
    }
}
