//! Clients that ask too much.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::ValueEnum;
use futures_util::future::try_join_all;
use futures_util::{StreamExt, stream};
use keelmq_client::{Event, Input, Message, OpenOptions, Options, Session};
use keelmq_model::limits;
use tokio::sync::oneshot;
use tokio::time::{Instant, sleep};

use super::Settings;
use super::flow::{Flow, GLANCE, lasting};
use super::rig::{PATIENCE, on_own_thread};
use super::table::figures;
use crate::ledger::Account;

pub(super) const QUEUE: &str = "HOG";
const SIZE: usize = 64 << 10;
const PRODUCERS: usize = 200;
const WINDOW: usize = 128;
const READERS: usize = 50;
const HANDLES: usize = 8;
const OPEN_UNITS: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub(super) enum Hog {
    /// Many producers with deep windows, and no consumer
    Flood,
    /// Consumers with read-ahead that stop calling get
    NoGets,
    /// Consumers with read-ahead whose sockets stop being read
    NoReads,
    /// Units of work that are never committed
    NoCommit,
}

/// How often each reason code was given.
#[derive(Default)]
pub(super) struct Refusals(BTreeMap<String, u64>);

impl Refusals {
    pub(super) fn passes<T>(&mut self, result: keelmq_client::Result<T>) -> bool {
        result.map_err(|refusal| *self.0.entry(refusal.reason().to_string()).or_default() += 1).is_ok()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}

impl fmt::Display for Refusals {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let counts: Vec<_> = self.0.iter().map(|(reason, count)| format!("{count} x {reason}")).collect();
        formatter.write_str(&if self.is_empty() { "no refusal".into() } else { counts.join(", ") })
    }
}

pub(super) struct Scene {
    options: Options,
    flow: Flow,
    period: Duration,
    /// The most messages to put.
    volume: u64,
    /// Cleared when the overload is over, and only the accounting is left.
    is_pressing: Arc<AtomicBool>,
}

impl Scene {
    pub(super) fn new(options: Options, settings: &Settings, is_pressing: Arc<AtomicBool>) -> Result<Self> {
        let volume = (u64::from(settings.volume_mib) << 20) / SIZE as u64;
        Ok(Self { options, flow: Flow::new(QUEUE, &[SIZE])?, period: settings.period, volume, is_pressing })
    }

    /// Returns what the hog met, in words, and the account of its messages if it committed any.
    pub(super) async fn play(self, hog: Hog) -> Result<(String, Option<Account>)> {
        let seen = match hog {
            Hog::Flood => self.flood().await?,
            Hog::NoGets | Hog::NoReads => self.stall(hog).await?,
            Hog::NoCommit => return Ok((self.never_commit().await?, None)),
        };
        self.flow.drain(&self.options).await?;
        Ok((seen, Some(self.flow.account())))
    }

    async fn connect(options: &Options, count: usize) -> Result<Vec<Session>> {
        Ok(try_join_all((0..count).map(|_| options.clone().connect())).await?)
    }

    async fn flood(&self) -> Result<String> {
        let (options, breaks) = counting_breaks(&self.options);
        let (left, refusals) = (Cell::new(self.volume), RefCell::new(Refusals::default()));
        let (sessions, is_going, started) =
            (Self::connect(&options, PRODUCERS).await?, lasting(self.period), Instant::now());
        let produce = async |(producer, session): (usize, Session)| {
            let turns =
                std::iter::from_fn(|| left.get().checked_sub(1).filter(|_| is_going()).map(|rest| left.set(rest)));
            let start = async |()| {
                // Making bodies for every window at once would keep this thread from answering pings.
                tokio::task::yield_now().await;
                self.flow.start_send(&session, producer).await
            };
            let answers =
                stream::iter(turns).then(start).map(|(stamp, put)| self.flow.settle(stamp, Instant::now(), put));
            answers.buffered(WINDOW).for_each(async |answer| _ = refusals.borrow_mut().passes(answer)).await;
            session.close().await
        };
        try_join_all(sessions.into_iter().enumerate().map(produce)).await?;
        self.is_pressing.store(false, Relaxed);
        let rate = figures(&[mebibytes(self.flow.account().messages) / started.elapsed().as_secs_f64()], "MiB/s");
        let wait = figures(&[self.flow.take_latency().worst_ms], "ms");
        Ok(format!("{rate}; puts waited up to {wait}; {}; {} reconnects", refusals.borrow(), breaks.load(Relaxed)))
    }

    async fn stall(&self, hog: Hog) -> Result<String> {
        let ((all_open, opened), (wake, woken)) = (oneshot::channel(), oneshot::channel::<()>());
        let (options, breaks) = counting_breaks(&self.options);
        let readers = on_own_thread(move || async move {
            let (sessions, mut inputs) = (Self::connect(&options, READERS).await?, Vec::new());
            for session in sessions.iter().cycle().take(READERS * HANDLES) {
                let deepest = OpenOptions::default().shared().read_ahead(limits::READ_AHEAD_MESSAGES);
                inputs.push(session.open_with(QUEUE, deepest).await?);
            }
            start_read_ahead(&sessions, &mut inputs).await?;
            let _ = all_open.send(());
            if hog == Hog::NoReads {
                // The sessions' I/O is on this thread, so it stops too.
                let _ = std::thread::scope(|scope| scope.spawn(|| woken.blocking_recv()).join());
                // They catch up, or find that they were cut off.
                sleep(GLANCE).await;
            } else {
                let _ = woken.await;
            }
            let ahead: usize = inputs.iter_mut().map(|input| std::iter::from_fn(|| input.get_ready()).count()).sum();
            try_join_all(sessions.into_iter().map(Session::close)).await?;
            Ok(ahead as u64)
        });
        let feed = async {
            // If they fail, they say why.
            if opened.await.is_ok() {
                let session = self.options.clone().connect().await?;
                tokio::join!(self.flow.fill(&session, self.volume), sleep(self.period)).0?;
            }
            self.is_pressing.store(false, Relaxed);
            drop(wake);
            Ok(())
        };
        let (ahead, ()) = tokio::try_join!(readers, feed)?;
        let cut_off = breaks.load(Relaxed);
        ensure!(ahead > 0 || cut_off > 0, "nothing was sent to the consumers");
        let taken = format!("{:.0} of {:.0} MiB", mebibytes(ahead), mebibytes(self.volume));
        Ok(format!("{} handles read ahead {taken}; {cut_off} sessions were cut off", READERS * HANDLES))
    }

    async fn never_commit(&self) -> Result<String> {
        let (sessions, mut refusals) = (Self::connect(&self.options, OPEN_UNITS).await?, Refusals::default());
        let mut accepted = 0;
        for session in &sessions {
            // The small ones take up whatever room the large ones leave.
            for size in [SIZE, 256] {
                let body = bytes::Bytes::from(vec![0; size]);
                while refusals.passes(session.put(QUEUE, body.clone()).await) {
                    accepted += size;
                    ensure!(accepted <= OPEN_UNITS * limits::UNIT_BYTES, "units of work grow past their limit");
                }
            }
        }
        sleep(self.period).await;
        self.is_pressing.store(false, Relaxed);
        try_join_all(sessions.iter().map(Session::backout)).await?;
        let left = sessions[0].open(QUEUE).await?.receive(Duration::ZERO).await?;
        ensure!(left.is_none(), "a put that was never committed is on the queue");
        Ok(format!("{OPEN_UNITS} units took {} MiB; {refusals}", accepted >> 20))
    }
}

/// A handle reads ahead once it has had a message. One commit brings them all one, before any can take a second.
async fn start_read_ahead(sessions: &[Session], inputs: &mut [Input]) -> Result<()> {
    let count = inputs.len();
    let put = async {
        for _ in 0..count {
            sessions[0].put(QUEUE, Message::text("first")).await?;
        }
        sessions[0].commit().await
    };
    let (firsts, ()) = tokio::try_join!(try_join_all(inputs.iter_mut().map(|input| input.get_with(PATIENCE))), put)?;
    ensure!(firsts.iter().all(Option::is_some), "a handle did not get its first message");
    Ok(try_join_all(sessions.iter().map(Session::commit)).await.map(drop)?)
}

fn mebibytes(messages: u64) -> f64 {
    (messages * SIZE as u64) as f64 / f64::from(1 << 20)
}

/// Options whose sessions count their broken connections.
fn counting_breaks(options: &Options) -> (Options, Arc<AtomicUsize>) {
    let breaks = Arc::new(AtomicUsize::new(0));
    let count = breaks.clone();
    let note = move |event| _ = count.fetch_add(matches!(event, Event::Reconnecting { .. }).into(), Relaxed);
    (options.clone().on_event(note), breaks)
}
