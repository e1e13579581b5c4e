//! Moving, deleting and sending back messages that each succeed or fail by themselves, within one queue manager.

use std::collections::BTreeSet;

use keelmq_client::{Browse, Destination, Input, OpenOptions, Result, Session};
use keelmq_content::resend;
use keelmq_model::{Message, Reason, Refusal, Token};
use prost::Message as _;

use crate::pace::Pace;
use crate::scan::{AS_STORED, check_opened};
use crate::{BATCH_BYTES, BATCH_MESSAGES};

#[derive(Clone, Debug)]
pub enum Action {
    Delete,
    /// To `QUEUE` or `QUEUE@QMGR`, unchanged.
    Move(String),
    /// A dead letter goes where its header says, without that header.
    SendBack,
    /// It goes to `QUEUE` or `QUEUE@QMGR` instead.
    SendTo(String),
}

#[derive(Debug, Default)]
pub struct Outcome {
    pub done: u64,
    /// Those that `done` counts.
    pub(crate) removed: Vec<Token>,
    /// They have left the queue, or somebody else holds them.
    pub gone: u64,
    /// They are where they were.
    pub refused: Vec<(Token, Refusal)>,
}

/// A queue, a queue manager, and the message to put there.
pub(crate) type Delivery = (String, String, Message);

impl Action {
    fn delivery(&self, message: Message) -> Result<Option<Delivery>> {
        let to = |address: &str, message| {
            let Destination { queue, queue_manager, .. } = Destination::parse(address);
            Some((queue.into_owned(), queue_manager.to_owned(), message))
        };
        match self {
            Self::Delete => Ok(None),
            Self::Move(address) => Ok(to(address, resend::unchanged(message))),
            Self::SendTo(address) => resend::sent_back(&message).map(|(_, original)| to(address, original)),
            Self::SendBack => {
                resend::sent_back(&message).map(|(it, original)| Some((it.queue, it.queue_manager, original)))
            }
        }
    }
}

/// Acts on a few messages that somebody has picked, and commits. The session must have no unit of work open.
pub async fn act_on(session: &Session, queue: &str, tokens: &[Token], action: &Action) -> Result<Outcome> {
    let mut taker = Taker::open_with(session, queue, OpenOptions::default().and_browse()).await?;
    let (mut outcome, mut batch, mut bytes) = (Outcome::default(), Vec::new(), 0);
    let tokens: BTreeSet<_> = tokens.iter().map(|token| (token.queue, token.position)).collect();
    for (queue, position) in tokens {
        // Their sizes decide how many fit in memory.
        let token = Token { queue, position };
        bytes += taker.input.browse(Browse::First, AS_STORED.token(token)).await?.map_or(0, |it| it.encoded_len());
        batch.push(token);
        if bytes >= BATCH_BYTES || batch.len() == BATCH_MESSAGES {
            outcome.add(taker.act(&std::mem::take(&mut batch), action).await?);
            bytes = 0;
        }
    }
    outcome.add(taker.act(&batch, action).await?);
    taker.input.close().await.map(|()| outcome)
}

impl Outcome {
    fn add(&mut self, other: Self) {
        (self.done, self.gone) = (self.done + other.done, self.gone + other.gone);
        self.removed.extend(other.removed);
        self.refused.extend(other.refused);
    }
}

/// Gets messages that have been browsed.
pub struct Taker<'a> {
    pub(crate) session: &'a Session,
    pub(crate) input: Input,
    pace: Pace,
}

impl<'a> Taker<'a> {
    pub async fn open(session: &'a Session, queue: &str) -> Result<Self> {
        Self::open_with(session, queue, OpenOptions::default()).await
    }

    async fn open_with(session: &'a Session, queue: &str, options: OpenOptions) -> Result<Self> {
        let input = session.open_with(queue, options.shared()).await?;
        check_opened(queue, &input.queue()).map(|()| Self { session, input, pace: Pace::default() })
    }

    /// Commits, in as many units of work as it takes. The messages must fit in memory together.
    pub async fn act(&mut self, tokens: &[Token], action: &Action) -> Result<Outcome> {
        self.deliver(tokens, &|_, message| action.delivery(message)).await
    }

    /// `plan` says where each message goes, or with `None` that it is just removed.
    pub(crate) async fn deliver(
        &mut self,
        mut tokens: &[Token],
        plan: &(impl Fn(Token, Message) -> Result<Option<Delivery>> + Sync),
    ) -> Result<Outcome> {
        let mut outcome = Outcome::default();
        while !tokens.is_empty() {
            let (batch, rest) = tokens.split_at(tokens.len().min(self.pace.length));
            match self.attempt(batch, plan).await {
                Ok(done) => {
                    outcome.add(done);
                    self.pace.succeeded();
                    tokens = rest;
                }
                Err(refusal) => {
                    self.undo(batch).await;
                    if !self.pace.retries(&refusal, batch.len()) {
                        return Err(refusal);
                    }
                }
            }
        }
        Ok(outcome)
    }

    async fn attempt(
        &mut self,
        batch: &[Token],
        plan: &(impl Fn(Token, Message) -> Result<Option<Delivery>> + Sync),
    ) -> Result<Outcome> {
        let taken = self.input.get_listed(batch).await?;
        let (gone, mut puts, mut removed, mut refused) =
            ((batch.len() - taken.len()) as u64, Vec::new(), Vec::new(), Vec::new());
        for (token, message) in taken {
            match plan(token, message) {
                Ok(Some((queue, queue_manager, message))) => {
                    puts.push((token, self.session.start_put((queue.as_str(), queue_manager.as_str()), message).await));
                }
                Ok(None) => removed.push(token),
                Err(refusal) => refused.push((token, refusal)),
            }
        }
        for (token, put) in puts {
            match put.await {
                Ok(_) => removed.push(token),
                Err(refusal) => refused.push((token, refusal)),
            }
        }
        if let Some((_, full)) =
            refused.iter().find(|(_, it)| it.reason() == Reason::SYNCPOINT_LIMIT_REACHED && batch.len() > 1)
        {
            return Err(full.clone());
        }
        self.input.release(&refused.iter().map(|(token, _)| *token).collect::<Vec<_>>());
        self.session.commit().await?;
        Ok(Outcome { done: removed.len() as u64, removed, gone, refused })
    }

    /// Backs the unit of work out, and counts that against none of these messages.
    pub(crate) async fn undo(&mut self, tokens: &[Token]) {
        self.input.release(tokens);
        // If the session has ended, the next call says so.
        self.session.backout().await.ok();
    }
}
