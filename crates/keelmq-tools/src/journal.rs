//! How far a job has come, kept on the queue manager and committed with the job's own messages.
//!
//! A job has two messages there. Its *marker* is only ever browsed, so it shows that the job exists even while a dead
//! session holds the other. The *checkpoint* is replaced by each unit of work, and names the run that may do that.

use std::time::Duration;

use keelmq_client::{Browse, Input, OpenOptions, Session};
use keelmq_model::attributes::TOOL_STATE_QUEUE;
use keelmq_model::{Id, Message, Token};
use prost::Message as _;
use sha2::{Digest, Sha256};

use crate::scan::AS_STORED;
use crate::{Error, Result};

/// A session that is cut off lets go of the checkpoint well within this.
const HELD_AT_MOST: Duration = Duration::from_secs(20);

#[derive(Clone, PartialEq, prost::Message)]
pub struct Progress {
    /// The last message that was dealt with.
    #[prost(message, optional, tag = "1")]
    pub after: Option<Token>,
    #[prost(uint64, tag = "2")]
    pub ordinal: u64,
    #[prost(uint64, tag = "3")]
    pub done: u64,
    /// The positions of the last batch, which its sink has and its queue may have still.
    #[prost(fixed64, repeated, tag = "4")]
    pub in_doubt: Vec<u64>,
    /// Where a source that grows ended when the job began, or 0.
    #[prost(uint64, tag = "5")]
    pub until: u64,
    /// Tells this job from an earlier one with the same key.
    #[prost(fixed64, tag = "6")]
    pub job: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
struct Checkpoint {
    #[prost(fixed64, tag = "1")]
    run: u64,
    #[prost(message, required, tag = "2")]
    progress: Progress,
}

impl Progress {
    pub fn start() -> Self {
        Self { job: fastrand::u64(1..), ..Self::default() }
    }
}

/// Names a job by all that says what it does.
pub fn job_key(parts: &[&str]) -> Id {
    let digest =
        parts.iter().fold(Sha256::new(), |digest, part| digest.chain_update(part).chain_update([0])).finalize();
    Id(std::array::from_fn(|index| digest[index]))
}

/// What becomes of an earlier run's progress.
#[derive(Clone, Copy, PartialEq)]
pub enum Earlier {
    Resume,
    /// It is forgotten if that run finished.
    Repeat,
    Forget,
}

pub struct Journal<'a> {
    session: &'a Session,
    input: Input,
    key: Id,
    /// Also the checkpoint's correlation id.
    marker: Id,
    run: u64,
}

impl<'a> Journal<'a> {
    /// Starts the job, or takes it over from an earlier run, which then fails if it is still at work.
    pub async fn claim(session: &'a Session, key: Id, earlier: Earlier) -> Result<(Self, Progress)> {
        let open = session.open_with(TOOL_STATE_QUEUE, OpenOptions::default().shared().and_browse());
        let input = open.await.map_err(Error::Journal)?;
        let mut journal = Self { session, input, key, marker: Id::NONE, run: fastrand::u64(..) };
        let marker = match journal.first_marker().await? {
            Some(marker) => marker,
            None => journal.create().await?,
        };
        journal.marker = marker.id();
        let (saved, is_retired) = (journal.take_checkpoint().await?.progress, marker.descriptor().expiry_ms.is_some());
        let is_forgotten = earlier == Earlier::Forget || (earlier == Earlier::Repeat && is_retired);
        let progress = if is_forgotten { Progress::start() } else { saved };
        if is_retired {
            journal.take_marker().await?;
            journal.put_marker(None).await?;
        }
        journal.put_checkpoint(&progress, None).await?;
        session.commit().await?;
        Ok((journal, progress))
    }

    /// Of two runs that start together, the one whose marker comes second withdraws.
    async fn create(&mut self) -> Result<Message> {
        self.marker = self.put_marker(None).await?;
        self.put_checkpoint(&Progress::start(), None).await?;
        self.session.commit().await?;
        match self.first_marker().await? {
            Some(first) if first.id() == self.marker => Ok(first),
            _ => self.remove().await.and(Err(Error::Busy)),
        }
    }

    /// Replaces the checkpoint, in the session's unit of work.
    pub(crate) async fn save(&mut self, progress: &Progress) -> Result<()> {
        self.take_own_checkpoint().await?;
        self.put_checkpoint(progress, None).await
    }

    /// Forgets the job, so that the same command starts afresh.
    pub async fn remove(&mut self) -> Result<()> {
        self.take_own_checkpoint().await?;
        self.take_marker().await?;
        Ok(self.session.commit().await?)
    }

    /// Remembers the job for a time, in which the same command has nothing left to do.
    pub async fn retire(&mut self, time: Duration) -> Result<()> {
        let progress = self.take_own_checkpoint().await?;
        self.take_marker().await?;
        self.put_marker(Some(time)).await?;
        // No marker may outlast its checkpoint.
        self.put_checkpoint(&progress, Some(time + 2 * HELD_AT_MOST)).await?;
        Ok(self.session.commit().await?)
    }

    async fn first_marker(&mut self) -> Result<Option<Message>> {
        self.input.browse(Browse::First, AS_STORED.correlation_id(self.key)).await.map_err(Error::Journal)
    }

    async fn take_marker(&mut self) -> Result<Message> {
        self.input.get_with(AS_STORED.message_id(self.marker)).await.map_err(Error::Journal)?.ok_or(Error::Busy)
    }

    async fn take_checkpoint(&mut self) -> Result<Checkpoint> {
        let wanted = AS_STORED.correlation_id(self.marker).wait(HELD_AT_MOST);
        let message = self.input.get_with(wanted).await.map_err(Error::Journal)?;
        message.and_then(|message| Checkpoint::decode(message.body).ok()).ok_or(Error::Busy)
    }

    async fn take_own_checkpoint(&mut self) -> Result<Progress> {
        let Checkpoint { run, progress } = self.take_checkpoint().await?;
        if run == self.run { Ok(progress) } else { Err(Error::Busy) }
    }

    async fn put_marker(&self, lifetime: Option<Duration>) -> Result<Id> {
        let marker = Message::default().with_correlation_id(self.key).with(|it| it.message_id = self.marker.into());
        self.put(marker, lifetime).await
    }

    async fn put_checkpoint(&self, progress: &Progress, lifetime: Option<Duration>) -> Result<()> {
        let body = Checkpoint { run: self.run, progress: progress.clone() }.encode_to_vec();
        self.put(Message::new(body).with_correlation_id(self.marker), lifetime).await.map(drop)
    }

    async fn put(&self, message: Message, lifetime: Option<Duration>) -> Result<Id> {
        let message = lifetime.into_iter().fold(message, Message::with_expiry);
        self.session.put(TOOL_STATE_QUEUE, message).await.map_err(Error::Journal)
    }
}
