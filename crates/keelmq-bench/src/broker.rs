//! What a workload needs from a product.

use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::{StreamExt, TryStreamExt, stream};
use tokio::time::{Instant, sleep, timeout_at};

use crate::Fault;

/// Messages that a consumer may be sent ahead of its gets, unless they are large.
pub(crate) const READ_AHEAD: u16 = 256;
/// The size of every cluster that the benchmark starts.
pub(crate) const NODES: usize = 3;

pub(crate) trait Broker {
    type Connection: Connection;

    /// For a product that drops puts while it fails over: how soon its client sends another.
    const RESEND: Option<Duration> = None;
    /// How long a workload may go without progress.
    const PATIENCE: Duration = Duration::from_secs(60);

    /// Makes all of a workload's queues: persistent, replicated, and fit for messages of `size` bytes.
    async fn create(&self, queues: &[String], size: usize) -> Result<()>;

    /// Connects to the leader.
    async fn connect(&self) -> Result<Self::Connection>;

    /// Connects to where messages arrive.
    async fn connect_consumer(&self) -> Result<Self::Connection> {
        self.connect().await
    }

    /// Connects in whichever way best survives the loss of the leader.
    async fn connect_for_failover(&self) -> Result<Self::Connection> {
        self.connect().await
    }

    /// Removes one message, if there is one, and reads no others ahead.
    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>>;
}

/// One client, which gets from one queue at most.
pub(crate) trait Connection: Send + Sized + 'static {
    /// Ends when the put is durable.
    type Confirm: Future<Output = Result<()>> + Send;

    /// Into how many removals a full read-ahead is split.
    const BATCHES: u16 = 1;

    fn start_send(&mut self, queue: &str, body: Bytes) -> impl Future<Output = Result<Self::Confirm>> + Send;

    /// Puts messages as one unit of work. A product without units sends them all, and waits for every confirm.
    fn send_unit(&mut self, messages: Vec<(&str, Bytes)>) -> impl Future<Output = Result<()>> + Send {
        async move {
            let mut confirms = Vec::with_capacity(messages.len());
            for (queue, body) in messages {
                confirms.push(self.start_send(queue, body).await?);
            }
            for confirm in confirms {
                confirm.await?;
            }
            Ok(())
        }
    }

    fn subscribe(&mut self, queue: &str, read_ahead: u16) -> impl Future<Output = Result<()>> + Send;

    fn get(&mut self) -> impl Future<Output = Result<Bytes>> + Send;

    /// A message that has already arrived.
    fn get_ready(&mut self) -> Result<Option<Bytes>>;

    /// Removes everything got so far, and waits for that if the product's clients have to.
    fn remove(&mut self) -> impl Future<Output = Result<()>> + Send;

    /// [`Self::remove`] without the wait. [`Self::close`] reports a failure.
    fn start_remove(&mut self) -> impl Future<Output = Result<()>> + Send {
        self.remove()
    }

    /// Puts a reply durably, and removes the request.
    fn reply(&mut self, queue: &str, body: Bytes) -> impl Future<Output = Result<()>> + Send {
        async move {
            self.start_send(queue, body).await?.await?;
            self.remove().await
        }
    }

    fn close(self) -> impl Future<Output = Result<()>> + Send;
}

/// The processes of a throwaway broker. Dropping it ends them and deletes their data.
pub(crate) trait Cluster {
    /// Resumes or starts whichever nodes are not running, on the data they have, without waiting for them.
    async fn start(&self) -> Result<()>;

    /// [`Self::start`], which returns at about the time that the nodes begin to catch up.
    async fn rejoin(&self) -> Result<()> {
        self.start().await
    }

    /// Waits until every node serves, points new connections at the leader, and returns its number.
    async fn settle(&self) -> Result<usize>;

    /// Returns once the fault has taken effect.
    async fn inflict(&self, node: usize, fault: Fault) -> Result<()>;

    async fn process_id(&self, node: usize) -> Result<u32>;
}

/// Runs steps of setting up or checking, several at a time. The results are in order.
pub(crate) async fn several<T>(steps: impl IntoIterator<Item: Future<Output = Result<T>>>) -> Result<Vec<T>> {
    const AT_ONCE: usize = 32;
    stream::iter(steps).buffered(AT_ONCE).try_collect().await
}

/// Repeats `attempt` until it succeeds. After `limit`, fails with the last error.
pub(crate) async fn persist<T>(limit: Duration, pause: Duration, attempt: impl AsyncFn() -> Result<T>) -> Result<T> {
    let deadline = Instant::now() + limit;
    let gave_up = || format!("gave up after {}", humantime::format_duration(limit));
    loop {
        let result = timeout_at(deadline, attempt()).await.ok().with_context(gave_up)?;
        // An attempt that is cut short would hide the cause.
        if result.is_ok() || Instant::now() + limit / 10 >= deadline {
            return result.with_context(gave_up);
        }
        sleep(pause).await;
    }
}
