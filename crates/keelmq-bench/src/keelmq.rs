//! The adapter for KeelMQ.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Map};
use keelmq_client::{GetOptions, Id, Input, Message, OpenOptions, Options, Reason, Session, Topic};

use crate::arguments::Plan;
use crate::broker::{Broker, Connection, persist};
use crate::members::Members;
use crate::report::Report;
use crate::{Workload, scaling, workloads};

pub(crate) struct KeelMq {
    options: Options,
    style: Style,
    persistent: Option<bool>,
}

#[derive(Clone, Copy, PartialEq)]
enum Style {
    Queues,
    /// Puts are publications, on a topic named like the first queue, and every queue has a subscription to it.
    Topic,
    /// Each request has a temporary reply queue, in place of its requester's own.
    TemporaryReplies,
    /// As an MQI program does it: no read-ahead, every call awaited, and replies got by correlation id.
    Correlated,
}

impl KeelMq {
    pub(crate) fn new(options: Options) -> Self {
        // The load shares the machine with the members, and no client of ours ever blocks.
        Self { options: options.on_callers_runtime(), style: Style::Queues, persistent: None }
    }

    pub(crate) fn for_plan(options: Options, plan: &Plan) -> Self {
        let style = match plan.workload {
            Workload::Fanout => Style::Topic,
            Workload::IbmRr => Style::Correlated,
            _ if plan.temporary => Style::TemporaryReplies,
            _ => Style::Queues,
        };
        Self { style, persistent: plan.persistent, ..Self::new(options) }
    }

    pub(crate) async fn session(&self) -> Result<Session> {
        Ok(self.options.clone().connect().await?)
    }

    /// Runs MQSC commands, and returns the queue manager's name.
    pub(crate) async fn run(&self, commands: impl IntoIterator<Item = String>) -> Result<String> {
        let session = self.session().await?;
        for command in commands {
            session.command(keelmq_mqsc::command(&command)?).await?;
        }
        let name = session.queue_manager();
        session.close().await?;
        Ok(name)
    }
}

impl Broker for KeelMq {
    type Connection = Client;

    async fn create(&self, queues: &[String], size: usize) -> Result<()> {
        // The limits that it would inherit may be anything.
        let define =
            |queue| format!("DEFINE QLOCAL({queue}) MAXDEPTH(999999999) MAXMSGL({size}) DESCR('keelmq bench')");
        let subscribe = |queue| format!("DEFINE SUB({queue}) TOPICSTR('{}') DEST({queue})", queues[0]);
        let subscriptions = queues.iter().filter(|_| self.style == Style::Topic).map(subscribe);
        self.run(queues.iter().map(define).chain(subscriptions)).await.map(drop)
    }

    async fn connect(&self) -> Result<Client> {
        Ok(Client {
            session: self.session().await?,
            input: None,
            style: self.style,
            persistent: self.persistent,
            reply_to: String::new(),
            request: Id::NONE,
        })
    }

    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>> {
        let session = self.session().await?;
        let message = session.open(queue).await?.receive(Duration::ZERO).await?;
        session.close().await?;
        Ok(message.map(|message| message.body))
    }
}

/// Runs any workload that needs one queue manager.
pub(crate) async fn measure(
    plan: &Plan,
    queues: &[String],
    options: Options,
    members: Option<&Members>,
) -> Result<Report> {
    let broker = KeelMq::for_plan(options, plan);
    match plan.workload {
        Workload::Lookup | Workload::Match => scaling::measure(plan, &queues[0], &broker).await,
        _ => workloads::measure(plan, queues, &broker, members).await,
    }
}

/// Runs DELETE commands, whose objects need not exist.
pub(crate) async fn delete(session: Session, commands: impl IntoIterator<Item = String>) -> Result<()> {
    for command in commands {
        let command = keelmq_mqsc::command(&command)?;
        // After an interruption, the clients' sessions take a moment to let go of it.
        let attempt = async || match session.command(command.clone()).await {
            Err(refusal) if refusal.reason() != Reason::UNKNOWN_OBJECT_NAME => Err(refusal.into()),
            _ => Ok(()),
        };
        persist(Duration::from_secs(15), Duration::from_millis(50), attempt).await?;
    }
    Ok(session.close().await?)
}

pub(crate) struct Client {
    session: Session,
    input: Option<Input>,
    style: Style,
    /// Of the last message got.
    reply_to: String,
    persistent: Option<bool>,
    /// With [`Style::Correlated`], the request that awaits its reply.
    request: Id,
}

impl Client {
    fn input(&mut self) -> Result<&mut Input> {
        self.input.as_mut().context("no queue is open")
    }

    fn message(&self, body: Bytes) -> Message {
        match self.persistent {
            None => Message::new(body),
            persistent => Message::new(body).with(|descriptor| descriptor.persistent = persistent),
        }
    }
}

type Outcome = keelmq_client::Result<Id>;

impl Connection for Client {
    // Named, to save a second allocation for each put.
    type Confirm = Map<BoxFuture<'static, Outcome>, fn(Outcome) -> Result<()>>;

    async fn start_send(&mut self, queue: &str, body: Bytes) -> Result<Self::Confirm> {
        let convert: fn(Outcome) -> Result<()> = |outcome| Ok(outcome.map(drop)?);
        let message = self.message(body);
        let pending = match self.style {
            Style::Queues => self.session.start_send(queue, message).await,
            Style::Topic => self.session.start_send(&Topic::new(queue), message).await,
            Style::TemporaryReplies => {
                let replies = self.input.insert(self.session.temporary_queue().await?).queue();
                self.session.start_send(queue, message.with_reply_to(replies)).await
            }
            Style::Correlated => {
                let replies = self.input()?.queue();
                let id = self.session.put(queue, message.with_reply_to(replies)).await?;
                self.request = id;
                let commit = self.session.start_commit().await.into_future();
                return Ok(commit.map(move |outcome| outcome.map(|()| id)).boxed().map(convert));
            }
        };
        Ok(pending.into_future().map(convert))
    }

    async fn send_unit(&mut self, messages: Vec<(&str, Bytes)>) -> Result<()> {
        for (queue, body) in messages {
            // The commit fails if this put is refused.
            drop(self.session.start_put(queue, self.message(body)).await);
        }
        Ok(self.session.commit().await?)
    }

    async fn subscribe(&mut self, queue: &str, read_ahead: u16) -> Result<()> {
        let read_ahead = if self.style == Style::Correlated { 0 } else { read_ahead };
        let options = OpenOptions::default().shared().read_ahead(read_ahead.into());
        self.input = Some(self.session.open_with(queue, options).await?);
        Ok(())
    }

    async fn get(&mut self) -> Result<Bytes> {
        let options = GetOptions::ANY.correlation_id(std::mem::replace(&mut self.request, Id::NONE));
        let message = self.input()?.get_with(options).await?.context("a get ended with no message")?;
        if self.style == Style::Correlated && !message.reply_to().is_empty() {
            self.request = message.id();
        }
        self.reply_to = message.descriptor.map(|descriptor| descriptor.reply_to_queue).unwrap_or_default();
        Ok(message.body)
    }

    fn get_ready(&mut self) -> Result<Option<Bytes>> {
        Ok(self.input()?.get_ready().map(|message| message.body))
    }

    async fn remove(&mut self) -> Result<()> {
        Ok(self.session.commit().await?)
    }

    async fn start_remove(&mut self) -> Result<()> {
        drop(self.session.start_commit().await);
        self.input.take_if(|_| self.style == Style::TemporaryReplies);
        Ok(())
    }

    async fn reply(&mut self, queue: &str, body: Bytes) -> Result<()> {
        let message = self.message(body);
        if self.style == Style::Correlated {
            let request = std::mem::replace(&mut self.request, Id::NONE);
            self.session.put(&self.reply_to, message.with_correlation_id(request)).await?;
            return self.remove().await;
        }
        // The commit fails if this put is refused.
        let queue = if self.style == Style::TemporaryReplies { &self.reply_to } else { queue };
        drop(self.session.start_put(queue, message).await);
        self.remove().await
    }

    async fn close(self) -> Result<()> {
        Ok(self.session.close().await?)
    }
}
