//! What each kind of client does, and the tally that they share.

use std::collections::VecDeque;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use hdrhistogram::Histogram;
use parking_lot::Mutex;

use crate::broker::Connection;
use crate::ledger::{Ledger, View};
use crate::payload::{Payloads, Stamp};

/// How often a producer that is ahead looks again.
const PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct Tally {
    pub(crate) ledger: Ledger,
    /// Of puts or round trips, in microseconds.
    pub(crate) latency: Histogram<u64>,
    pub(crate) last_answer: Instant,
    pub(crate) longest_gap: Duration,
    pub(crate) received: u64,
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
    pub(crate) payloads: Payloads,
    pub(crate) queues: Vec<String>,
    pub(crate) tally: Mutex<Tally>,
    /// Producers wait while so many confirmed messages have not been received, so that consumers set the pace.
    pub(crate) lead: Option<u64>,
    /// Tells the producers to start nothing more.
    pub(crate) stopping: AtomicBool,
}

impl Shared {
    pub(crate) fn is_stopping(&self) -> bool {
        self.stopping.load(Relaxed)
    }

    fn is_ahead(&self) -> bool {
        self.lead.is_some_and(|lead| self.tally.lock().ledger.account().lost > lead)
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

    fn receive(&self, view: &mut View, body: &[u8]) -> Option<Stamp> {
        let stamp = self.payloads.verify(body);
        let stamp = stamp.map(|stamp| Stamp { producer: stamp.producer + view.subscriber, ..stamp });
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

    pub(crate) async fn produce(
        &self,
        connection: &mut impl Connection,
        producer: usize,
        window: usize,
        count: u64,
    ) -> Result<()> {
        let mut unconfirmed = VecDeque::with_capacity(window);
        for _ in (0..count).take_while(|_| !self.is_stopping()) {
            unconfirmed.push_back(self.start_put(connection, producer).await?);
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

    pub(crate) async fn consume<C: Connection>(&self, connection: &mut C, subscriber: usize) -> Result<()> {
        let mut view = View::of(subscriber);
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

    pub(crate) async fn request(&self, connection: &mut impl Connection, requester: usize) -> Result<()> {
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

    pub(crate) async fn respond(&self, connection: &mut impl Connection) -> Result<()> {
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
