//! What producers and consumers do.

use std::collections::VecDeque;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use parking_lot::Mutex;

use crate::broker::Connection;
use crate::ledger::View;
use crate::pace::Pace;
use crate::payload::{Payloads, Stamp};
use crate::plan::Plan;
use crate::tally::Tally;

/// How often a producer that is ahead looks again.
const PAUSE: Duration = Duration::from_millis(1);
/// How long a consumer waits for the rest of a unit of work, before it commits what it has.
const UNIT_WAIT: Duration = Duration::from_millis(200);

pub(crate) struct Shared {
    pub(crate) plan: Plan,
    pub(crate) payloads: Payloads,
    pub(crate) queues: Vec<String>,
    pub(crate) tally: Mutex<Tally>,
    /// When the first message of a fixed rate was due.
    pub(crate) began: OnceLock<Instant>,
    /// Tells the producers to start nothing more.
    pub(crate) stopping: AtomicBool,
}

impl Shared {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    fn is_ahead(&self) -> bool {
        self.plan.lead.is_some_and(|lead| self.tally.lock().ledger.account().lost > lead)
    }

    pub(crate) fn issue(&self, producer: usize) -> (Stamp, Bytes) {
        let stamp = self.tally.lock().ledger.issue(producer);
        (stamp, self.payloads.body(stamp))
    }

    /// Each producer goes round the queues, from a place of its own.
    fn queue_for(&self, stamp: Stamp) -> &str {
        let Plan { queues, producers, .. } = self.plan;
        &self.queues[(stamp.producer * queues / producers + stamp.sequence as usize) % queues]
    }

    pub(crate) fn reply_queues(&self) -> &[String] {
        &self.queues[self.plan.queues..]
    }

    /// Starts a put, timed from `due` or else from now. What it returns waits for the confirm, and records it.
    pub(crate) async fn start_put<'a, C: Connection>(
        &'a self,
        connection: &mut C,
        producer: usize,
        due: Option<Instant>,
    ) -> Result<impl Future<Output = Result<()>> + use<'a, C>> {
        let (stamp, body) = self.issue(producer);
        let started = due.unwrap_or_else(Instant::now);
        let confirm = connection.start_send(self.queue_for(stamp), body).await?;
        Ok(async move {
            confirm.await.context("a put failed")?;
            let mut tally = self.tally.lock();
            tally.ledger.confirm(stamp);
            tally.answered(started);
            Ok(())
        })
    }

    /// Each subscriber's copy counts as a message of its own, from the producer with the subscriber's number.
    pub(crate) async fn publish(&self, connection: &mut impl Connection, window: usize) -> Result<()> {
        let (mut unconfirmed, subscribers) = (VecDeque::new(), self.queues.len());
        while !self.is_stopping() || !unconfirmed.is_empty() {
            if !self.is_stopping() && !self.is_ahead() && unconfirmed.len() < window {
                let (stamp, body) = self.issue(0);
                (1..subscribers).for_each(|subscriber| _ = self.tally.lock().ledger.issue(subscriber));
                unconfirmed.push_back((stamp, Instant::now(), connection.start_send(&self.queues[0], body).await?));
            } else if let Some((stamp, started, confirm)) = unconfirmed.pop_front() {
                confirm.await.context("a publish failed")?;
                let mut tally = self.tally.lock();
                (0..subscribers).for_each(|producer| tally.ledger.confirm(Stamp { producer, ..stamp }));
                tally.answered(started);
            } else {
                tokio::time::sleep(PAUSE).await;
            }
        }
        Ok(())
    }

    pub(crate) fn receive(&self, view: &mut View, body: &[u8]) -> Option<Stamp> {
        let stamp = self.payloads.verify(body);
        let stamp = stamp.map(|stamp| Stamp { producer: stamp.producer + view.subscriber, ..stamp });
        let mut tally = self.tally.lock();
        tally.received += 1;
        tally.ledger.receive(view, stamp)
    }

    pub(crate) fn removed(&self, count: usize) {
        let mut tally = self.tally.lock();
        tally.removed += count as u64;
        tally.last_removal = Instant::now();
    }

    /// Accounts for a message that no consumer got.
    pub(crate) fn took(&self, body: &[u8]) {
        self.receive(&mut View::default(), body);
        self.removed(1);
    }

    pub(crate) async fn produce(
        &self,
        connection: &mut impl Connection,
        producer: usize,
        window: usize,
        count: u64,
    ) -> Result<()> {
        let mut unconfirmed = VecDeque::with_capacity(window);
        for _ in (0..count).take_while(|_| !self.is_stopping()) {
            unconfirmed.push_back(self.start_put(connection, producer, None).await?);
            while self.is_ahead() && !self.is_stopping() {
                match unconfirmed.pop_front() {
                    Some(oldest) => oldest.await?,
                    None => tokio::time::sleep(PAUSE).await,
                }
            }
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

    /// Takes each confirm as it comes, since its time is what is being measured.
    pub(crate) async fn produce_at(
        &self,
        mut pace: Pace,
        connection: &mut impl Connection,
        producer: usize,
        window: usize,
    ) -> Result<()> {
        let mut unconfirmed = FuturesUnordered::new();
        loop {
            tokio::select! {
                            biased;
                            Some(outcome) = unconfirmed.next() => outcome?,
                            due = pace.next(self), if unconfirmed.len() < window => match due? {
                                None => break,
                                due => {
            let confirm = self.start_put(connection, producer, due).await?;
            unconfirmed.push(confirm);
            }
                            },
                        }
        }
        while let Some(outcome) = unconfirmed.next().await {
            outcome?;
        }
        Ok(())
    }

    /// One unit of work at a time. Each of its messages has the latency of the whole.
    pub(crate) async fn produce_units(
        &self,
        connection: &mut impl Connection,
        producer: usize,
        unit: usize,
    ) -> Result<()> {
        while !self.is_stopping() {
            if self.is_ahead() {
                tokio::time::sleep(PAUSE).await;
                continue;
            }
            let issued = (0..unit).map(|_| self.issue(producer));
            let (stamps, messages): (Vec<_>, _) =
                issued.map(|(stamp, body)| (stamp, (self.queue_for(stamp), body))).unzip();
            let started = Instant::now();
            connection.send_unit(messages).await.context("a unit of work failed")?;
            let mut tally = self.tally.lock();
            for stamp in stamps {
                tally.ledger.confirm(stamp);
                tally.answered(started);
            }
        }
        Ok(())
    }

    pub(crate) async fn consume<C: Connection>(&self, connection: &mut C, subscriber: usize) -> Result<()> {
        let mut view = View::of(subscriber);
        let batch = self.plan.unit.unwrap_or((self.plan.read_ahead() / C::BATCHES).into());
        loop {
            self.receive(&mut view, &connection.get().await?);
            let mut count = 1;
            while count < batch {
                let body = match connection.get_ready()? {
                    Some(body) => body,
                    None if self.plan.unit.is_none() => break,
                    None => match tokio::time::timeout(UNIT_WAIT, connection.get()).await {
                        Ok(body) => body?,
                        Err(_) => break,
                    },
                };
                self.receive(&mut view, &body);
                count += 1;
            }
            connection.remove().await.context("a removal failed")?;
            self.removed(count);
        }
    }
}
