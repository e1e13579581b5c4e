//! The clients of one workload, each a task.

use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use hdrhistogram::Histogram;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::Workload;
use crate::arguments::Plan;
use crate::broker::{Broker, Connection};
use crate::clients::{Shared, Tally};
use crate::ledger::Ledger;
use crate::payload::Payloads;

/// How often the crew is looked at. No figure depends on it: the clients take their own times.
const TICK: Duration = Duration::from_millis(20);

/// How far producers may get ahead of each subscriber, and of the far end of a channel. Without a limit, they would
/// spend the machine on a backlog, and the rate would not be one that can be kept up.
const SUBSCRIBER_LEAD: u64 = 1024;
const CHANNEL_LEAD: u64 = 12_000;

/// Dropping it ends the clients.
pub(crate) struct Crew<'a, B> {
    pub(crate) broker: &'a B,
    pub(crate) shared: Arc<Shared>,
    pub(crate) producers: JoinSet<Result<()>>,
    consumers: JoinSet<Result<()>>,
    dismissal: watch::Sender<()>,
    workload: Workload,
}

impl<'a, B: Broker> Crew<'a, B> {
    /// Puts go to the first queue. The others take the requesters' replies, or are further subscribers'.
    pub(crate) fn new(broker: &'a B, queues: &[String], plan: &Plan) -> Result<Self> {
        let tally = Tally {
            ledger: Ledger::default(),
            latency: Histogram::new_with_max(3_600_000_000, 3)?,
            last_answer: Instant::now(),
            longest_gap: Duration::ZERO,
            received: 0,
            removed: 0,
            last_removal: Instant::now(),
        };
        let (payloads, queues) = (Payloads::new(plan.size), queues.to_vec());
        let lead = match plan.workload {
            Workload::Fanout => Some(SUBSCRIBER_LEAD * queues.len() as u64),
            Workload::Channel => Some(CHANNEL_LEAD),
            _ => None,
        };
        let shared =
            Arc::new(Shared { payloads, queues, lead, tally: Mutex::new(tally), stopping: AtomicBool::new(false) });
        let dismissal = watch::Sender::new(());
        Ok(Self {
            broker,
            shared,
            producers: JoinSet::new(),
            consumers: JoinSet::new(),
            dismissal,
            workload: plan.workload,
        })
    }

    pub(crate) fn tally(&self) -> MutexGuard<'_, Tally> {
        self.shared.tally.lock()
    }

    pub(crate) fn queue(&self) -> &str {
        &self.shared.queues[0]
    }

    pub(crate) async fn connect(&self, count: usize) -> Result<Vec<B::Connection>> {
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(self.broker.connect().await?);
        }
        Ok(connections)
    }

    pub(crate) async fn connect_consumers(&self, count: usize) -> Result<Vec<B::Connection>> {
        let mut connections = Vec::new();
        for _ in 0..count {
            connections.push(self.broker.connect_consumer().await?);
        }
        Ok(connections)
    }

    /// They put `total` messages between them, unless they are stopped first.
    pub(crate) fn start_producers(&mut self, connections: Vec<B::Connection>, window: usize, total: u64) {
        let producers = connections.len() as u64;
        for (producer, mut connection) in connections.into_iter().enumerate() {
            let shared = self.shared.clone();
            let count = total / producers + u64::from((producer as u64) < total % producers);
            self.producers.spawn(async move {
                shared.produce(&mut connection, producer, window, count).await?;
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
        for (connection, queue) in connections.iter_mut().zip(&self.shared.queues[1..]) {
            connection.subscribe(queue).await?;
        }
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
    pub(crate) async fn start_consumers(&mut self, connections: Vec<B::Connection>) -> Result<()> {
        let workload = self.workload;
        for (index, mut connection) in connections.into_iter().enumerate() {
            let subscriber = if workload == Workload::Fanout { index } else { 0 };
            connection.subscribe(&self.shared.queues[subscriber]).await?;
            let (shared, mut dismissal) = (self.shared.clone(), self.dismissal.subscribe());
            self.consumers.spawn(async move {
                let work = async {
                    match workload {
                        Workload::Rr => shared.respond(&mut connection).await,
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
        let (mut counts, mut idle, mut counter) = ((0, 0), Duration::ZERO, Counter::default());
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
            counter.show(counts);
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
        for queue in &self.shared.queues {
            // One fault makes the point, and a broker that repeats for ever must not hang us.
            while self.tally().ledger.account().check().is_ok() {
                let Some(body) = self.broker.take_one(queue).await? else { break };
                self.shared.took(&body);
            }
        }
        Ok(())
    }
}

/// A line on the terminal that counts messages, and is erased afterwards.
#[derive(Default)]
struct Counter {
    ticks: u64,
    shown: bool,
}

impl Counter {
    fn show(&mut self, (put, got): (u64, u64)) {
        self.ticks += 1;
        if self.ticks.is_multiple_of(25) && std::io::stderr().is_terminal() {
            self.shown = write!(std::io::stderr(), "\r  {put} put, {got} got").is_ok();
        }
    }
}

impl Drop for Counter {
    fn drop(&mut self) {
        if self.shown {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}
