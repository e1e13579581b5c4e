//! Taking messages from a source to a sink, in order and a batch at a time.
//!
//! The sink commits each batch together with the job's [`Progress`]. If the messages are to leave a queue and that
//! cannot happen in the same commit, it happens in a second one, which a later run can finish from that record.

use std::collections::VecDeque;
use std::time::Duration;

use keelmq_model::Token;

use crate::pace::Pace;
use crate::{BATCH_BYTES, Error, Found, Journal, Progress, Result, Taker};

pub trait Source {
    fn next(&mut self) -> impl Future<Output = Result<Option<Found>>>;
}

pub trait Sink {
    /// Makes the batch and the progress durable together.
    fn write(&mut self, batch: Vec<Found>, progress: &Progress) -> impl Future<Output = Result<()>>;

    /// Follows a failed write.
    fn undo(&mut self) -> impl Future<Output = ()> {
        async {}
    }
}

/// How messages leave the queue that they come from.
pub enum Removal<'a> {
    /// The sink has the same session, so its commit removes them.
    Together(Taker<'a>),
    /// The journal is at their queue manager. A run has it only once the last run's messages are free, and it says
    /// whether that run's last removal was committed.
    Afterwards(Taker<'a>, Journal<'a>, Progress),
}

pub struct Transfer<'a> {
    pub progress: Progress,
    pub removal: Option<Removal<'a>>,
    /// How long a full queue is waited for.
    pub patience: Duration,
    /// Messages that reached the sink, and that somebody else then took from the queue before their removal.
    pub repeated: u64,
}

impl<'a> Transfer<'a> {
    pub fn new(progress: Progress, removal: Option<Removal<'a>>, patience: Duration) -> Self {
        Self { progress, removal, patience, repeated: 0 }
    }

    /// `report` hears of each commit.
    pub async fn run(
        &mut self,
        source: &mut impl Source,
        sink: &mut impl Sink,
        mut report: impl FnMut(&Progress),
    ) -> Result<()> {
        self.introduce().await?;
        self.settle_doubt().await?;
        let (mut waiting, mut bytes, mut pace) = (VecDeque::new(), 0, Pace::default());
        let mut has_more = true;
        loop {
            while has_more && waiting.len() < pace.length && bytes < BATCH_BYTES {
                let found = source.next().await?;
                (has_more, bytes) = (found.is_some(), bytes + found.as_ref().map_or(0, Found::bytes));
                waiting.extend(found);
            }
            let length = waiting.len().min(pace.length);
            let batch = &waiting.make_contiguous()[..length];
            if batch.is_empty() {
                return Ok(());
            }
            let tokens: Vec<_> = batch.iter().map(|found| found.token).collect();
            if let Err(error) = self.attempt(batch, &tokens, sink).await {
                if let Some(Removal::Together(taker) | Removal::Afterwards(taker, ..)) = &mut self.removal {
                    taker.undo(&tokens).await;
                }
                sink.undo().await;
                pace.recover(error, length, self.patience).await?;
                continue;
            }
            if let Some(Removal::Afterwards(taker, _, removed)) = &mut self.removal {
                match taker.session.commit().await {
                    Ok(()) => removed.clone_from(&self.progress),
                    Err(_) => self.settle_doubt().await?,
                }
            }
            bytes -= waiting.drain(..length).map(|found| found.bytes()).sum::<usize>();
            pace.succeeded();
            report(&self.progress);
        }
    }

    async fn attempt(&mut self, batch: &[Found], tokens: &[Token], sink: &mut impl Sink) -> Result<()> {
        let (after, ordinal) = (tokens.last().copied(), batch.last().map_or(0, |found| found.ordinal));
        let batch: Vec<_> = match &mut self.removal {
            None => batch.to_vec(),
            Some(Removal::Together(taker) | Removal::Afterwards(taker, ..)) => {
                let taken = taker.input.get_listed(tokens).await?.into_iter();
                taken.map(|(token, message)| Found { token, ordinal, message, origin: None }).collect()
            }
        };
        let done = self.progress.done + batch.len() as u64;
        let mut progress = Progress { after, ordinal, done, in_doubt: Vec::new(), ..self.progress };
        if let Some(Removal::Afterwards(_, journal, _)) = &mut self.removal {
            journal.save(&progress).await?;
            progress.in_doubt = batch.iter().map(|found| found.token.position).collect();
        }
        sink.write(batch, &progress).await?;
        self.progress = progress;
        Ok(())
    }

    /// Makes a new job known at its source, so that a later run can tell whose tokens the sink has.
    async fn introduce(&mut self) -> Result<()> {
        if let Some(Removal::Afterwards(taker, journal, removed)) = &mut self.removal
            && self.progress.after.is_none()
        {
            journal.save(&self.progress).await?;
            taker.session.commit().await?;
            removed.clone_from(&self.progress);
        }
        Ok(())
    }

    /// Removes the sink's last batch from the queue, unless that has been done.
    async fn settle_doubt(&mut self) -> Result<()> {
        let Some(Removal::Afterwards(taker, journal, removed)) = &mut self.removal else { return Ok(()) };
        let Progress { after, in_doubt, done, job, .. } = &self.progress;
        if (removed.job, removed.done) == (*job, *done) {
            return Ok(());
        }
        // Anywhere else, the same tokens name other messages.
        if (removed.job, removed.done + in_doubt.len() as u64) != (*job, *done) {
            return Err(Error::OtherSource);
        }
        let queue = after.unwrap_or_default().queue;
        let tokens: Vec<_> = in_doubt.iter().map(|&position| Token { queue, position }).collect();
        let (progress, mut pace) = (Progress { in_doubt: Vec::new(), ..self.progress }, Pace::default());
        loop {
            let attempt = async {
                let count = taker.input.get_listed(&tokens).await?.len();
                journal.save(&progress).await?;
                taker.session.commit().await?;
                Ok::<_, Error>(count)
            };
            match attempt.await {
                Ok(count) => {
                    self.repeated += (tokens.len() - count) as u64;
                    *removed = progress;
                    return Ok(());
                }
                Err(error) => {
                    taker.undo(&tokens).await;
                    // The batch fitted a unit of work before, and cannot be split.
                    pace.recover(error, 1, Duration::ZERO).await?;
                }
            }
        }
    }

    /// Forgets how far an earlier run has come, but not the batch that it left in doubt.
    pub async fn restart(&mut self) -> Result<()> {
        match self.settle_doubt().await {
            Err(Error::OtherSource) => {}
            settled => settled?,
        }
        self.progress = Progress::start();
        Ok(())
    }

    /// Forgets the job at the queue manager that the messages came from. Call it after the sink has finished.
    pub async fn finish(self) -> Result<()> {
        match self.removal {
            Some(Removal::Afterwards(_, mut journal, _)) => journal.remove().await,
            _ => Ok(()),
        }
    }
}
