//! The messages of one queue, each accounted for, and the clients that most cases need.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Context, Result};
use bytes::Bytes;
use futures_util::StreamExt;
use futures_util::stream::FuturesOrdered;
use hdrhistogram::Histogram;
use keelmq_client::{Id, Options, Pending, Session};
use parking_lot::Mutex;
use tokio::time::{Instant, sleep_until};

use super::rig::PATIENCE;
use crate::broker::READ_AHEAD;
use crate::ledger::{Account, Ledger, View};
use crate::payload::{Payloads, Stamp};

/// How long a get waits before its client looks whether the case is over.
pub(super) const GLANCE: Duration = Duration::from_millis(200);

pub(super) struct Flow {
    pub(super) queue: &'static str,
    payloads: Vec<(usize, Payloads)>,
    ledger: Mutex<Ledger>,
    /// In microseconds.
    latency: Mutex<Histogram<u64>>,
    is_complete: AtomicBool,
}

pub(super) struct Latency {
    pub(super) p99_ms: f64,
    pub(super) worst_ms: f64,
}

impl Flow {
    /// Each producer's messages take these sizes in turn.
    pub(super) fn new(queue: &'static str, sizes: &[usize]) -> Result<Self> {
        Ok(Self {
            queue,
            payloads: sizes.iter().map(|size| (*size, Payloads::new(*size))).collect(),
            ledger: Mutex::default(),
            latency: Mutex::new(Histogram::new_with_max(3_600_000_000, 3)?),
            is_complete: AtomicBool::new(false),
        })
    }

    pub(super) fn account(&self) -> Account {
        self.ledger.lock().account()
    }

    /// Since the last call. With no answer at all, it is endless.
    pub(super) fn take_latency(&self) -> Latency {
        let mut latency = self.latency.lock();
        let in_ms = |micros: u64| if latency.is_empty() { f64::INFINITY } else { micros as f64 / 1000.0 };
        let taken = Latency { p99_ms: in_ms(latency.value_at_quantile(0.99)), worst_ms: in_ms(latency.max()) };
        latency.reset();
        taken
    }

    pub(super) fn issue(&self, producer: usize) -> (Stamp, Bytes) {
        let stamp = self.ledger.lock().issue(producer);
        (stamp, self.payloads[stamp.sequence as usize % self.payloads.len()].1.body(stamp))
    }

    pub(super) fn confirm(&self, stamp: Stamp) {
        self.ledger.lock().confirm(stamp);
    }

    pub(super) fn answered(&self, due: Instant) {
        self.latency.lock().saturating_record(due.elapsed().as_micros() as u64);
    }

    pub(super) fn receive(&self, view: &mut View, body: &[u8]) {
        let payloads = self.payloads.iter().find(|(size, _)| *size == body.len());
        let stamp = payloads.and_then(|(_, payloads)| payloads.verify(body));
        self.ledger.lock().receive(view, stamp);
    }

    /// Confirms a put that was due at `due`, once the queue manager has.
    pub(super) async fn settle(&self, stamp: Stamp, due: Instant, put: Pending<Id>) -> keelmq_client::Result<()> {
        put.await?;
        self.confirm(stamp);
        self.answered(due);
        Ok(())
    }

    pub(super) async fn start_send(&self, session: &Session, producer: usize) -> (Stamp, Pending<Id>) {
        let (stamp, body) = self.issue(producer);
        (stamp, session.start_send(self.queue, body).await)
    }

    /// Puts `count` messages as fast as they are taken.
    pub(super) async fn fill(&self, session: &Session, count: u64) -> Result<()> {
        let puts = futures_util::stream::iter(0..count).then(|_| self.start_send(session, 0));
        let confirms = puts.map(|(stamp, put)| self.settle(stamp, Instant::now(), put)).buffered(1024);
        Ok(futures_util::TryStreamExt::try_collect(confirms).await?)
    }

    /// Starts a put at each beat, whether or not the earlier ones have been answered.
    pub(super) async fn offer(
        &self,
        mut pace: Pace<impl Fn() -> bool>,
        start: impl AsyncFn() -> (Stamp, Pending<Id>),
    ) -> Result<()> {
        // Bounded by the session, which makes a put wait once it has too many in flight.
        let mut unanswered = FuturesOrdered::new();
        loop {
            tokio::select! {
                biased;
                Some(answer) = unanswered.next() => answer?,
                due = pace.next() => {
                    let Some(due) = due else { break };
                    let (stamp, put) = start().await;
                    unanswered.push_back(self.settle(stamp, due, put));
                }
            }
        }
        while let Some(answer) = unanswered.next().await {
            answer?;
        }
        Ok(())
    }

    /// Runs `producers` beside one consumer, until that has emptied the queue.
    pub(super) async fn consuming<T>(
        &self,
        options: &Options,
        producers: impl Future<Output = Result<T>>,
    ) -> Result<T> {
        self.is_complete.store(false, Relaxed);
        let producers = async { producers.await.inspect(|_| self.is_complete.store(true, Relaxed)) };
        let both = tokio::try_join!(producers, self.consume(options));
        both.map(|(result, ())| result).with_context(|| format!("on queue {}", self.queue))
    }

    pub(super) async fn drain(&self, options: &Options) -> Result<()> {
        self.consuming(options, async { Ok(()) }).await
    }

    /// What does not come stays in the account as lost.
    async fn consume(&self, options: &Options) -> Result<()> {
        let session = options.clone().connect().await?;
        let mut input = session.consume(self.queue).await?;
        let (mut view, mut last) = (View::default(), Instant::now());
        loop {
            let was_complete = self.is_complete.load(Relaxed);
            if let Some(first) = input.get_with(GLANCE).await? {
                let ready = std::iter::from_fn(|| input.get_ready()).take(READ_AHEAD.into());
                std::iter::once(first).chain(ready).for_each(|message| self.receive(&mut view, &message.body));
                session.commit().await?;
                last = Instant::now();
            } else if was_complete && (self.account().lost == 0 || last.elapsed() > PATIENCE) {
                return Ok(session.close().await?);
            }
        }
    }
}

/// The times at which work is due. A client that falls behind still owes every beat, so no stall is hidden.
pub(super) struct Pace<F> {
    due: Instant,
    interval: Duration,
    is_going: F,
    end: Option<Instant>,
}

impl<F: Fn() -> bool> Pace<F> {
    pub(super) fn new(per_second: u32, is_going: F) -> Self {
        Self { due: Instant::now(), interval: Duration::from_secs(1) / per_second, is_going, end: None }
    }

    /// Waits for the next beat, and returns when it was due. Cancelling it loses none.
    pub(super) async fn next(&mut self) -> Option<Instant> {
        self.end = self.end.or_else(|| (!(self.is_going)()).then(Instant::now));
        let due = self.due;
        if self.end.is_some_and(|end| due > end) {
            return None;
        }
        if due > Instant::now() {
            sleep_until(due).await;
        }
        self.due += self.interval;
        Some(due)
    }
}

/// True until `period` has passed.
pub(super) fn lasting(period: Duration) -> impl Fn() -> bool + Copy {
    let end = Instant::now() + period;
    move || Instant::now() < end
}
