//! The clients of one workload, each a task, and the tally that they share.

use std::collections::VecDeque;
use std::io::{IsTerminal, Write};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hdrhistogram::Histogram;
use parking_lot::{Mutex, MutexGuard};
use tokio::sync::watch;
use tokio::task::JoinSet;

use crate::broker::{Broker, Connection};
use crate::ledger::{Ledger, View};
use crate::payload::{Payloads, Stamp};

/// How often the crew is looked at. No figure depends on it: the clients take their own times.
const TICK: Duration = Duration::from_millis(20);

pub(crate) struct Tally {
    pub(crate) ledger: Ledger,
    /// Of puts or round trips, in microseconds.
    pub(crate) latency: Histogram<u64>,
    pub(crate) last_answer: Instant,
    pub(crate) longest_gap: Duration,
    received: u64,
    pub(crate) removed: u64,
    pub(crate) last_removal: Instant,
}

impl Tally {
    fn answered(&mut self, started: Instant) {
        let now = Instant::now();
        self.latency.saturating_record((now - started).as_micros() as u64);
        self.longest_gap = self.longest_gap.max(now - self.last_answer);
        self.last_answer = now;
    }
}

pub(crate) struct Shared {
    payloads: Payloads,
    queues: Vec<String>,
    tally: Mutex<Tally>,
    /// Tells the producers to start nothing more.
    stopping: AtomicBool,
}

impl Shared {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    fn issue(&self, producer: usize) -> (Stamp, Bytes) {
        let stamp = self.tally.lock().ledger.issue(producer);
        (stamp, self.payloads.body(stamp))
    }

    /// Starts a put to the first queue. What it returns waits for the confirm, and records it.
    pub(crate) async fn start_put<'a, C: Connection>(
        &'a self,
        connection: &mut C,
        producer: usize,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, C>> {
        let (stamp, body) = self.issue(producer);
        let started = Instant::now();
        let confirm = connection.start_send(&self.queues[0], body).await?;
        Ok(async move {
            confirm.await.context("a put failed")?;
            let mut tally = self.tally.lock();
            tally.ledger.confirm(stamp);
            tally.answered(started);
            Ok(())
        })
    }

    fn receive(&self, view: &mut View, body: &[u8]) -> Option<Stamp> {
        let stamp = self.payloads.verify(body);
        let mut tally = self.tally.lock();
        tally.received += 1;
        tally.ledger.receive(view, stamp)
    }

    fn removed(&self, count: usize) {
        let mut tally = self.tally.lock();
        tally.removed += count as u64;
        tally.last_removal = Instant::now();
    }

    /// Accounts for a message that no consumer got.
    pub(crate) fn took(&self, body: &[u8]) {
        self.receive(&mut View::default(), body);
        self.removed(1);
    }

    async fn produce(
        &self,
        connection: &mut impl Connection,
        producer: usize,
        window: usize,
        count: u64,
    ) -> Result<()> {
        let mut unconfirmed = VecDeque::with_capacity(window);
        for _ in (0..count).take_while(|_| !self.is_stopping()) {
            unconfirmed.push_back(self.start_put(connection, producer).await?);
            if unconfirmed.len() >= window
                && let Some(oldest) = unconfirmed.pop_front()
            {
                oldest.await?;
            }
        }
        for confirm in unconfirmed {
            confirm.await?;
        }
        Ok(())
    }

    async fn consume<C: Connection>(&self, connection: &mut C) -> Result<()> {
        let mut view = View::default();
        loop {
            self.receive(&mut view, &connection.get().await?);
            let mut count = 1;
            while count < C::BATCH
                && let Some(body) = connection.get_ready()?
            {
                self.receive(&mut view, &body);
                count += 1;
            }
            connection.remove().await.context("a removal failed")?;
            self.removed(count);
        }
    }

    /// The producer that the replies to a requester count as.
    fn replier(&self, requester: usize) -> usize {
        self.queues.len() + requester
    }

    async fn request(&self, connection: &mut impl Connection, requester: usize) -> Result<()> {
        let mut view = View::default();
        while !self.is_stopping() {
            let (stamp, body) = self.issue(requester);
            let started = Instant::now();
            connection.start_send(&self.queues[0], body).await?.await.context("a request failed")?;
            self.tally.lock().ledger.confirm(stamp);
            let reply = self.receive(&mut view, &connection.get().await?);
            let expected = Stamp { producer: self.replier(requester), ..stamp };
            ensure!(reply == Some(expected), "a reply is damaged, repeated or meant for another request");
            self.tally.lock().answered(started);
            connection.start_remove().await?;
            self.removed(1);
        }
        Ok(())
    }

    async fn respond(&self, connection: &mut impl Connection) -> Result<()> {
        let mut view = View::default();
        loop {
            let request = self.receive(&mut view, &connection.get().await?).context("a request is damaged")?;
            let queue = self.queues.get(1 + request.producer).context("a reply came to the request queue")?;
            let (stamp, body) = self.issue(self.replier(request.producer));
            connection.reply(queue, body).await.context("a reply failed")?;
            self.tally.lock().ledger.confirm(stamp);
            self.removed(1);
        }
    }
}

/// Dropping it ends the clients.
pub(crate) struct Crew<'a, B> {
    pub(crate) broker: &'a B,
    pub(crate) shared: Arc<Shared>,
    pub(crate) producers: JoinSet<Result<()>>,
    consumers: JoinSet<Result<()>>,
    dismissal: watch::Sender<()>,
}

impl<'a, B: Broker> Crew<'a, B> {
    /// Puts go to the first queue. The others take the requesters' replies.
    pub(crate) fn new(broker: &'a B, queues: &[String], size: usize) -> Result<Self> {
        let tally = Tally {
            ledger: Ledger::default(),
            latency: Histogram::new_with_max(3_600_000_000, 3)?,
            last_answer: Instant::now(),
            longest_gap: Duration::ZERO,
            received: 0,
            removed: 0,
            last_removal: Instant::now(),
        };
        let (payloads, queues) = (Payloads::new(size), queues.to_vec());
        let shared = Arc::new(Shared { payloads, queues, tally: Mutex::new(tally), stopping: AtomicBool::new(false) });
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

    /// They are responders if there are reply queues.
    pub(crate) async fn start_consumers(&mut self, connections: Vec<B::Connection>) -> Result<()> {
        for mut connection in connections {
            connection.subscribe(self.queue()).await?;
            let (shared, mut dismissal) = (self.shared.clone(), self.dismissal.subscribe());
            self.consumers.spawn(async move {
                let work = async {
                    match shared.queues.len() {
                        1 => shared.consume(&mut connection).await,
                        _ => shared.respond(&mut connection).await,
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
