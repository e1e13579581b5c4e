//! The adapter for RabbitMQ quorum queues.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::{BoxFuture, ready};
use futures_util::{FutureExt, StreamExt};
use lapin::message::Delivery;
use lapin::options::{BasicAckOptions, QueueDeclareOptions};
use lapin::types::{AMQPValue, FieldTable};
use lapin::{BasicProperties, Channel, Consumer};

use super::script::Script;
use crate::Fault;
use crate::broker::{Broker, Cluster, Connection, persist, several};

/// The port of node 0, as in `rabbit.sh`.
const FIRST_PORT: usize = 15_700;
const FANOUT_EXCHANGE: &str = "amq.fanout";
const PERSISTENT: u8 = 2;

pub(super) struct Rabbit {
    pub(super) script: Script,
    /// The queue whose leader counts.
    pub(super) queue: String,
    /// Puts go to an exchange that every queue is bound to.
    pub(super) fanout: bool,
}

async fn connect(node: usize) -> Result<Client> {
    let address = format!("amqp://127.0.0.1:{}/%2f", FIRST_PORT + node);
    let connection = lapin::Connection::connect(&address, Default::default()).await?;
    let channel = connection.create_channel().await?;
    channel.confirm_select(Default::default()).await?;
    Ok(Client { connection, channel: Arc::new(channel), consumer: None, last_tag: 0, exchange: "" })
}

impl Broker for Rabbit {
    type Connection = Client;

    async fn create(&self, queues: &[String], _size: usize) -> Result<()> {
        let client = self.connect().await?;
        let mut arguments = FieldTable::default();
        arguments.insert("x-queue-type".into(), AMQPValue::LongString("quorum".into()));
        // Every queue is then led by the node that the clients use.
        arguments.insert("x-queue-leader-locator".into(), AMQPValue::LongString("client-local".into()));
        let declare = async |queue: &String| {
            // A channel handles one declaration at a time.
            let channel = client.connection.create_channel().await?;
            let options = QueueDeclareOptions { durable: true, ..Default::default() };
            channel.queue_declare(queue.as_str().into(), options, arguments.clone()).await?;
            if self.fanout {
                let (queue, exchange) = (queue.as_str().into(), FANOUT_EXCHANGE.into());
                channel.queue_bind(queue, exchange, "".into(), Default::default(), Default::default()).await?;
            }
            Ok(channel.close(200, "".into()).await?)
        };
        several(queues.iter().map(declare)).await?;
        client.close().await
    }

    async fn connect(&self) -> Result<Client> {
        let exchange = if self.fanout { FANOUT_EXCHANGE } else { "" };
        Ok(Client { exchange, ..connect(self.script.leader()).await? })
    }

    /// A follower keeps the socket open, and resends to the new leader by itself.
    async fn connect_for_failover(&self) -> Result<Client> {
        connect(self.script.follower()).await
    }

    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>> {
        let mut client = self.connect().await?;
        let message = client.channel.basic_get(queue.into(), Default::default()).await?;
        let body = message.map(|message| client.accept(message.delivery));
        if body.is_some() {
            client.remove().await?;
        }
        client.close().await?;
        Ok(body)
    }
}

impl Cluster for Rabbit {
    async fn start(&self) -> Result<()> {
        self.script.run(&["start"]).await.map(drop)
    }

    /// A node takes seconds to boot.
    async fn rejoin(&self) -> Result<()> {
        self.script.run(&["up"]).await.map(drop)
    }

    async fn settle(&self) -> Result<usize> {
        self.script.run(&["up"]).await?;
        let attempt = async || self.script.set_leader(&self.script.run(&["leader", &self.queue]).await?);
        persist(Duration::from_secs(300), Duration::from_millis(500), attempt).await
    }

    async fn inflict(&self, node: usize, fault: Fault) -> Result<()> {
        self.script.inflict(node, fault).await
    }

    async fn process_id(&self, node: usize) -> Result<u32> {
        self.script.process_id(node).await
    }
}

pub(super) struct Client {
    connection: lapin::Connection,
    channel: Arc<Channel>,
    consumer: Option<Consumer>,
    last_tag: u64,
    exchange: &'static str,
}

impl Client {
    fn accept(&mut self, delivery: Delivery) -> Bytes {
        self.last_tag = delivery.delivery_tag;
        delivery.data.into()
    }
}

impl Connection for Client {
    type Confirm = BoxFuture<'static, Result<()>>;
    /// Half of the prefetch at a time, so that deliveries go on while an acknowledgement is logged.
    const BATCHES: u16 = 2;

    async fn start_send(&mut self, queue: &str, body: Bytes) -> Result<Self::Confirm> {
        let (channel, exchange, queue) = (self.channel.clone(), self.exchange.into(), queue.into());
        let mut confirm = Box::pin(async move {
            let properties = BasicProperties::default().with_delivery_mode(PERSISTENT);
            let confirm = channel.basic_publish(exchange, queue, Default::default(), &body, properties).await?;
            ensure!(confirm.await?.is_ack(), "RabbitMQ refused a message");
            Ok(())
        });
        // One poll queues the frames. Awaiting the publish would wait for lapin's thread to write each message alone.
        Ok(match confirm.as_mut().now_or_never() {
            Some(outcome) => ready(outcome).boxed(),
            None => confirm,
        })
    }

    async fn subscribe(&mut self, queue: &str, read_ahead: u16) -> Result<()> {
        self.channel.basic_qos(read_ahead, Default::default()).await?;
        let consumer = self.channel.basic_consume(queue.into(), "".into(), Default::default(), Default::default());
        self.consumer = Some(consumer.await?);
        Ok(())
    }

    async fn get(&mut self) -> Result<Bytes> {
        let delivery = self.consumer.as_mut().context("no queue is open")?.next().await;
        Ok(self.accept(delivery.context("the consumer was cancelled")??))
    }

    fn get_ready(&mut self) -> Result<Option<Bytes>> {
        self.get().now_or_never().transpose()
    }

    async fn remove(&mut self) -> Result<()> {
        Ok(self.channel.basic_ack(self.last_tag, BasicAckOptions { multiple: true }).await?)
    }

    async fn close(self) -> Result<()> {
        // Closing the channel first makes the node deal with its last acknowledgements.
        self.channel.close(200, "".into()).await?;
        Ok(self.connection.close(200, "".into()).await?)
    }
}
