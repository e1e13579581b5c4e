//! The adapter for KeelMQ.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::FutureExt;
use futures_util::future::{BoxFuture, Map};
use keelmq_client::{Id, Input, OpenOptions, Options, Reason, Session};

use crate::broker::{Broker, Connection, READ_AHEAD, persist};

pub(crate) struct KeelMq {
    options: Options,
}

impl KeelMq {
    pub(crate) fn new(options: Options) -> Self {
        // The load shares the machine with the members, and no client of ours ever blocks.
        Self { options: options.on_callers_runtime() }
    }

    /// Runs MQSC commands, and returns the queue manager's name.
    pub(crate) async fn run(&self, commands: impl IntoIterator<Item = String>) -> Result<String> {
        let session = self.options.clone().connect().await?;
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
        self.run(queues.iter().map(define)).await.map(drop)
    }

    async fn connect(&self) -> Result<Client> {
        Ok(Client { session: self.options.clone().connect().await?, input: None })
    }

    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>> {
        let session = self.options.clone().connect().await?;
        let message = session.open(queue).await?.receive(Duration::ZERO).await?;
        session.close().await?;
        Ok(message.map(|message| message.body))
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
}

impl Client {
    fn input(&mut self) -> Result<&mut Input> {
        self.input.as_mut().context("no queue is open")
    }
}

type Outcome = keelmq_client::Result<Id>;

impl Connection for Client {
    // Named, to save a second allocation for each put.
    type Confirm = Map<BoxFuture<'static, Outcome>, fn(Outcome) -> Result<()>>;

    async fn start_send(&mut self, queue: &str, body: Bytes) -> Result<Self::Confirm> {
        let convert: fn(Outcome) -> Result<()> = |outcome| Ok(outcome.map(drop)?);
        Ok(self.session.start_send(queue, body).await.into_future().map(convert))
    }

    async fn subscribe(&mut self, queue: &str) -> Result<()> {
        let options = OpenOptions::default().shared().read_ahead(READ_AHEAD.into());
        self.input = Some(self.session.open_with(queue, options).await?);
        Ok(())
    }

    async fn get(&mut self) -> Result<Bytes> {
        Ok(self.input()?.get().await?.body)
    }

    fn get_ready(&mut self) -> Result<Option<Bytes>> {
        Ok(self.input()?.get_ready().map(|message| message.body))
    }

    async fn remove(&mut self) -> Result<()> {
        Ok(self.session.commit().await?)
    }

    async fn start_remove(&mut self) -> Result<()> {
        drop(self.session.start_commit().await);
        Ok(())
    }

    async fn reply(&mut self, queue: &str, body: Bytes) -> Result<()> {
        // The commit fails if this put is refused.
        drop(self.session.start_put(queue, body).await);
        self.remove().await
    }

    async fn close(self) -> Result<()> {
        Ok(self.session.close().await?)
    }
}
