//! The adapter for NATS JetStream: a work-queue stream, with a subject and a durable pull consumer for each queue.
//!
//! All the queues share one stream, so that their puts share its log and its fsyncs. For `fanout` it is an
//! interest stream with one subject, so that each publication is stored once.

use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use async_nats::jetstream::consumer::{PullConsumer, pull};
use async_nats::jetstream::{self, Context};
use async_nats::{ConnectOptions, Subject};
use bytes::Bytes;
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, StreamExt};
use serde_json::{Value, json};

use super::script::Script;
use crate::Fault;
use crate::broker::{Broker, Cluster, Connection, NODES, persist, several};

/// The port of node 0, as in `nats.sh`.
const FIRST_PORT: usize = 14_220;
const STREAM: &str = "BENCH";
const LIMIT: Duration = Duration::from_secs(300);
const PAUSE: Duration = Duration::from_millis(200);

pub(super) struct Nats {
    pub(super) script: Script,
    pub(super) queues: Vec<String>,
    pub(super) fanout: bool,
}

async fn connect(node: usize) -> Result<Client> {
    let address = format!("127.0.0.1:{}", FIRST_PORT + node);
    let client = ConnectOptions::new().ignore_discovered_servers().connect(address).await?;
    let mut context = jetstream::new(client.clone());
    context.set_timeout(Nats::PATIENCE);
    Ok(Client { client, context, messages: None, unacknowledged: Vec::new() })
}

impl Broker for Nats {
    type Connection = Client;
    /// A put that finds no leader may never be answered.
    const RESEND: Option<Duration> = Some(Duration::from_millis(5));

    async fn create(&self, queues: &[String], _size: usize) -> Result<()> {
        let client = self.connect().await?;
        let (subjects, retention) = if self.fanout { (&queues[..1], "interest") } else { (queues, "workqueue") };
        let stream = json!({
            "name": STREAM, "subjects": subjects, "retention": retention, "storage": "file", "num_replicas": NODES,
        });
        persist(LIMIT, PAUSE, async || client.call(format!("STREAM.CREATE.{STREAM}"), &stream).await).await?;
        let create = async |queue: &String| {
            // A filter costs time, and a lone consumer needs none. No message is sent again for being slow.
            let filter = if subjects.len() > 1 { queue } else { "" };
            let consumer = json!({"stream_name": STREAM, "config": {
                "durable_name": queue, "filter_subject": filter, "ack_policy": "explicit", "deliver_policy": "all",
                "ack_wait": LIMIT.as_nanos() as u64, "max_ack_pending": -1,
            }});
            let subject = format!("CONSUMER.CREATE.{STREAM}.{queue}");
            persist(LIMIT, PAUSE, async || client.call(subject.clone(), &consumer).await).await
        };
        several(queues.iter().map(create)).await?;
        client.close().await
    }

    async fn connect(&self) -> Result<Client> {
        connect(self.script.leader()).await
    }

    /// A follower keeps the socket open.
    async fn connect_for_failover(&self) -> Result<Client> {
        connect(self.script.follower()).await
    }

    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>> {
        let client = self.connect().await?;
        // Unlike a pull, this is safe to give up on, so it finds out cheaply whether the consumer has a leader yet.
        let consumer = tokio::time::timeout(5 * PAUSE, client.consumer(queue)).await??;
        let Some(message) = consumer.fetch().max_messages(1).messages().await?.next().await else { return Ok(None) };
        let message = message.map_err(anyhow::Error::from_boxed)?;
        message.double_ack().await.map_err(anyhow::Error::from_boxed)?;
        Ok(Some(message.payload.clone()))
    }
}

impl Cluster for Nats {
    async fn start(&self) -> Result<()> {
        self.script.run(&["start"]).await.map(drop)
    }

    /// The stream and each consumer elect their leaders separately. This brings them together.
    async fn settle(&self) -> Result<usize> {
        self.script.run(&["up"]).await?;
        let client = self.connect().await?;
        let attempt = async || {
            let leader = client.leader(format!("STREAM.INFO.{STREAM}")).await?;
            let gather = async |queue: &String| {
                let is_apart = client.leader(format!("CONSUMER.INFO.{STREAM}.{queue}")).await? != leader;
                if is_apart {
                    let placement = json!({"placement": {"preferred": leader}});
                    client.call(format!("CONSUMER.LEADER.STEPDOWN.{STREAM}.{queue}"), &placement).await?;
                }
                Ok(is_apart)
            };
            let moved = several(self.queues.iter().map(gather)).await?.contains(&true);
            ensure!(!moved, "the consumers' leaders do not stay with the stream's");
            self.script.set_leader(&leader)
        };
        persist(LIMIT, PAUSE, attempt).await
    }

    async fn inflict(&self, node: usize, fault: Fault) -> Result<()> {
        self.script.inflict(node, fault).await
    }

    async fn process_id(&self, node: usize) -> Result<u32> {
        self.script.process_id(node).await
    }
}

pub(super) struct Client {
    client: async_nats::Client,
    context: Context,
    messages: Option<pull::Stream>,
    unacknowledged: Vec<Subject>,
}

impl Client {
    /// A request to the JetStream API, which does not answer while it elects a leader.
    async fn call(&self, subject: String, request: &Value) -> Result<Value> {
        let answer: Value =
            tokio::time::timeout(Duration::from_secs(5), self.context.request(subject, request)).await??;
        ensure!(answer["error"].is_null(), "NATS says {}", answer["error"]);
        Ok(answer)
    }

    /// The leader of a stream or a consumer, once its replicas have caught up.
    async fn leader(&self, subject: String) -> Result<String> {
        let cluster = &self.call(subject, &json!({})).await?["cluster"];
        let current = cluster["replicas"].as_array().into_iter().flatten().filter(|replica| replica["current"] == true);
        ensure!(current.count() == NODES - 1, "not every replica has caught up");
        Ok(cluster["leader"].as_str().context("there is no leader")?.into())
    }

    async fn consumer(&self, queue: &str) -> Result<PullConsumer> {
        Ok(self.context.get_consumer_from_stream(queue, STREAM).await?)
    }
}

impl Connection for Client {
    type Confirm = BoxFuture<'static, Result<()>>;

    async fn start_send(&mut self, queue: &str, body: Bytes) -> Result<Self::Confirm> {
        let confirm = self.context.publish(queue.to_owned(), body).await?;
        Ok(Box::pin(async { Ok(confirm.await.map(drop)?) }))
    }

    async fn subscribe(&mut self, queue: &str, read_ahead: u16) -> Result<()> {
        let consumer = self.consumer(queue).await?;
        self.messages = Some(consumer.stream().max_messages_per_batch(read_ahead.into()).messages().await?);
        Ok(())
    }

    async fn get(&mut self) -> Result<Bytes> {
        let next = self.messages.as_mut().context("no queue is open")?.next().await;
        let message = next.context("the consumer has ended")??.message;
        self.unacknowledged.extend(message.reply);
        Ok(message.payload)
    }

    fn get_ready(&mut self) -> Result<Option<Bytes>> {
        self.get().now_or_never().transpose()
    }

    async fn remove(&mut self) -> Result<()> {
        for subject in self.unacknowledged.drain(..) {
            self.client.publish(subject, Bytes::new()).await?;
        }
        Ok(())
    }

    async fn close(self) -> Result<()> {
        Ok(self.client.flush().await?)
    }
}
