//! The clients of one workload, each a task.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Workload;
use crate::arguments::Plan;
use crate::broker::{Broker, Connection, several};
use crate::clients::Shared;
use crate::meter::Meter;
use crate::pace::Pace;
use crate::payload::Payloads;
use crate::tally::Tally;

/// How often the crew is looked at. No figure depends on it: the clients take their own times.
const TICK: Duration = Duration::from_millis(20);

/// The [`Plan::lead`] over each subscriber, and over the far end of a channel.
const SUBSCRIBER_LEAD: u64 = 1024;
const CHANNEL_LEAD: u64 = 12_000;

/// Dropping it ends the clients.
pub(crate) struct Crew<'a, B> {
    pub(crate) broker: &'a B,
    pub(crate) shared: Arc<Shared>,
    pub(crate) producers: JoinSet<Result<()>>,
    consumers: JoinSet<Result<()>>,
    dismissal: watch::Sender<()>,
}

impl<'a, B: Broker> Crew<'a, B> {
    /// Puts go to the first [`Plan::queues`]. The others take the requesters' replies, or are further subscribers'.
    pub(crate) fn new(broker: &'a B, queues: &[String], plan: &Plan) -> Result<Self> {
        let lead = match plan.workload {
            Workload::Fanout => Some(SUBSCRIBER_LEAD * queues.len() as u64),
            Workload::Channel => Some(CHANNEL_LEAD),
            _ => plan.lead,
        };
        let shared = Arc::new(Shared {
            plan: Plan { lead, ..*plan },
            payloads: Payloads::new(plan.size),
            queues: queues.to_vec(),
            tally: Mutex::new(Tally::new(plan)?),
            began: OnceLock::new(),
            stopping: AtomicBool::new(false),
        });
        let dismissal = watch::Sender::new(());
        Ok(Self { broker, shared, producers: JoinSet::new(), consumers: JoinSet::new(), dismissal })
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.shared.tally.lock()
    }

    pub(crate) fn queue(&self) -> &str {
        &self.shared.queues[0]
    }

    pub(crate) async fn connect(&self, count: usize) -> Result<Vec<B::Connection>> {
        several((0..count).map(|_| self.broker.connect())).await
    }

    pub(crate) async fn connect_consumers(&self, count: usize) -> Result<Vec<B::Connection>> {
        several((0..count).map(|_| self.broker.connect_consumer())).await
    }

    /// Gives each connection one of `queues`, in turn.
    async fn subscribe(&self, connections: &mut [B::Connection], queues: &[String]) -> Result<()> {
        let read_ahead = self.shared.plan.read_ahead();
        let pairs = connections.iter_mut().zip(queues.iter().cycle());
        several(pairs.map(|(connection, queue)| connection.subscribe(queue, read_ahead))).await.map(drop)
    }

    /// They put `total` messages between them, unless they are stopped first.
    pub(crate) fn start_producers(&mut self, connections: Vec<B::Connection>, window: usize, total: u64) {
        let producers = connections.len() as u64;
        for (producer, mut connection) in connections.into_iter().enumerate() {
            let shared = self.shared.clone();
            let count = total / producers + u64::from((producer as u64) < total % producers);
            self.producers.spawn(async move {
                match (Pace::of(&shared, producer)?, shared.plan.unit) {
                    (Some(pace), _) => shared.produce_at(pace, &mut connection, producer, window).await?,
                    (None, Some(unit)) => shared.produce_units(&mut connection, producer, unit).await?,
                    (None, None) => shared.produce(&mut connection, producer, window, count).await?,
                }
                connection.close().await
            });
        }
    }

    pub(crate) fn start_publisher(&mut self, mut connections: Vec<B::Connection>, window: usize) {
        let (Some(mut connection), shared) = (connections.pop(), self.shared.clone()) else { return };
        self.producers.spawn(async move {
            shared.publish(&mut connection, window).await?;
            connection.close().await
        });
    }

    pub(crate) async fn start_requesters(&mut self, mut connections: Vec<B::Connection>) -> Result<()> {
        self.subscribe(&mut connections, self.shared.reply_queues()).await?;
        for (requester, mut connection) in connections.into_iter().enumerate() {
            let shared = self.shared.clone();
            self.producers.spawn(async move {
                shared.request(&mut connection, requester).await?;
                connection.close().await
            });
        }
        Ok(())
    }

    /// They are responders in `rr`, and subscribers in `fanout`.
    pub(crate) async fn start_consumers(&mut self, mut connections: Vec<B::Connection>) -> Result<()> {
        let Plan { workload, queues, .. } = self.shared.plan;
        let queues = if workload == Workload::Fanout { &self.shared.queues } else { &self.shared.queues[..queues] };
        self.subscribe(&mut connections, queues).await?;
        for (index, mut connection) in connections.into_iter().enumerate() {
            let subscriber = if workload == Workload::Fanout { index } else { 0 };
            let (shared, mut dismissal) = (self.shared.clone(), self.dismissal.subscribe());
            self.consumers.spawn(async move {
                let work = async {
                    match workload {
                        Workload::Rr | Workload::IbmRr => shared.respond(&mut connection).await,
                        _ => shared.consume(&mut connection, subscriber).await,
                    }
                };
                tokio::select! {
                    biased;
                    result = work => result?,
                    _ = dismissal.changed() => {}
                }
                connection.close().await
            });
        }
        Ok(())
    }

    /// Waits for `done`, and fails as soon as a client does. Returns false if all progress stops first.
    async fn watch(&mut self, done: impl Fn(&Self) -> bool) -> Result<bool> {
        let (mut counts, mut idle, mut meter) = ((0, 0), Duration::ZERO, Meter::new(&self.shared.tally));
        loop {
            while let Some(ended) = self.producers.try_join_next().or_else(|| self.consumers.try_join_next()) {
                ended??;
            }
            if done(self) {
                return Ok(true);
            }
            let latest = {
                let tally = self.tally();
                (tally.ledger.account().messages, tally.removed)
            };
            // Counted in ticks, so that a pause of this process is not blamed on the broker.
            idle = if latest == counts { idle + TICK } else { Duration::ZERO };
            if idle >= B::PATIENCE {
                return Ok(false);
            }
            counts = latest;
            meter.show(&self.shared.tally);
            tokio::time::sleep(TICK).await;
        }
    }

    pub(crate) async fn until(&mut self, done: impl Fn(&Self) -> bool) -> Result<()> {
        ensure!(self.watch(done).await?, "nothing was put or got for {:?}", B::PATIENCE);
        Ok(())
    }

    pub(crate) async fn work_for(&mut self, duration: Duration) -> Result<()> {
        let end = Instant::now() + duration;
        self.until(|_| Instant::now() >= end).await
    }

    pub(crate) async fn stop_producers(&mut self) -> Result<()> {
        self.shared.stopping.store(true, Relaxed);
        self.until(|crew| crew.producers.is_empty()).await?;
        self.shared.stopping.store(false, Relaxed);
        Ok(())
    }

    /// Lets the consumers get every message, and ends them. What does not come stays in the account as lost.
    pub(crate) async fn drain(&mut self) -> Result<()> {
        let drained = |crew: &Self| {
            let tally = crew.tally();
            tally.ledger.account().lost == 0 && tally.removed == tally.received
        };
        self.watch(drained).await?;
        self.dismissal.send_replace(());
        self.until(|crew| crew.consumers.is_empty()).await
    }

    /// Accounts for what is still on the drained queues: a removal that did not hold shows as a repeat.
    pub(crate) async fn sweep(&self) -> Result<()> {
        let sweep = async |queue: &String| {
            // One fault makes the point, and a broker that repeats for ever must not hang us.
            while self.tally().ledger.account().check().is_ok() {
                let Some(body) = self.broker.take_one(queue).await? else { break };
                self.shared.took(&body);
            }
            Ok(())
        };
        several(self.shared.queues.iter().map(sweep)).await.map(drop)
    }
}
