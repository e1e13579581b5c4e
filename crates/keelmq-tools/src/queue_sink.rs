//! Putting a job's messages on a queue manager, with its checkpoint in the same unit of work.

use keelmq_client::{Destination, Output, Session};
use keelmq_content::resend;
use keelmq_model::Context;

use crate::scan::check_opened;
use crate::{Error, Found, Journal, Progress, Result, Sink};

pub enum Target {
    /// They are dropped.
    Nowhere,
    Queue(Output),
    /// Each goes to its [`Found::origin`].
    Origin,
}

impl Target {
    pub async fn open(session: &Session, destination: Destination<'_>) -> Result<Self> {
        let output = session.open_output(destination.clone()).await?;
        check_opened(&destination.queue, &output.queue())?;
        Ok(Self::Queue(output))
    }
}

pub struct QueueSink<'a> {
    pub session: &'a Session,
    pub target: Target,
    pub context: Context,
    /// A job needs none if what is left to do can be seen from its queue.
    pub journal: Option<Journal<'a>>,
}

impl QueueSink<'_> {
    /// Ends the job, so that the same command starts afresh.
    pub async fn forget(self) -> Result<()> {
        match self.journal {
            Some(mut journal) => journal.remove().await,
            None => Ok(()),
        }
    }
}

impl Sink for QueueSink<'_> {
    async fn write(&mut self, batch: Vec<Found>, progress: &Progress) -> Result<()> {
        if let Some(journal) = &mut self.journal {
            journal.save(progress).await?;
        }
        let mut puts = Vec::with_capacity(batch.len());
        for Found { message, origin, .. } in batch {
            let message = resend::unchanged(message).with_context(self.context);
            let (queue, queue_manager) = origin.unwrap_or_default();
            puts.push(match &self.target {
                Target::Nowhere => break,
                Target::Queue(output) => output.start_put(message).await,
                Target::Origin => self.session.start_put((queue.as_str(), queue_manager.as_str()), message).await,
            });
        }
        let mut first_refused = None;
        for (index, put) in puts.into_iter().enumerate() {
            let id = *put.value();
            first_refused = first_refused.or(put.await.err().map(|refusal| Error::Refused { index, id, refusal }));
        }
        match first_refused {
            Some(error) => Err(error),
            None => Ok(self.session.commit().await?),
        }
    }

    async fn undo(&mut self) {
        // If the session has ended, the next call says so.
        self.session.backout().await.ok();
    }
}
