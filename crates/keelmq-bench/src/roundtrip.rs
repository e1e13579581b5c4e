//! `roundtrip`: probes through a queue that is not ours, and a responder for them.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use clap::{Args, value_parser};
use keelmq_client::{GetOptions, Id, Input, Message, OpenOptions, Options, Session, report};
use serde::Serialize;

use crate::arguments::name;
use crate::payload::{Payloads, Stamp};
use crate::plan::Plan;
use crate::report::{Report, milliseconds, rate};
use crate::tally::Tally;
use crate::{Arguments, Workload, progress, unless_interrupted};

/// The correlation id of every probe. The responder gets by it, and so takes nothing else.
const PROBE: Id = Id(*b"KEELMQ.BENCH.ROUNDTRIP.1");
/// How many of the probes that timed out are remembered.
const MOST_NAMED: usize = 100;
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Args, Clone, Debug)]
#[group(id = "probing")]
pub(crate) struct Probing {
    /// roundtrip: the queue that takes the probes
    queue: Option<String>,
    /// roundtrip: the queue manager that has the queue [default: as the queue's name resolves]
    #[arg(long = "queue-manager", value_name = "NAME")]
    owner: Option<String>,
    /// roundtrip: where the replies come [default: a temporary queue]
    #[arg(long, value_name = "QUEUE")]
    reply_queue: Option<String>,
    /// roundtrip: how many probes to send, or to answer [default: 10; --respond: until interrupted]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    count: Option<u64>,
    /// roundtrip: from the start of one probe to the next [default: 200ms]
    #[arg(long, value_parser = humantime::parse_duration)]
    interval: Option<Duration>,
    /// roundtrip: how long a probe lives, and its reply is awaited [default: 5s]
    #[arg(long, value_parser = humantime::parse_duration)]
    timeout: Option<Duration>,
    /// roundtrip: answers the probes on the queue, and sends none
    #[arg(long, conflicts_with_all = ["owner", "reply_queue", "interval", "timeout", "echo", "size", "persistent", "html", "json"])]
    respond: bool,
    /// roundtrip: also answers the probes, from this process
    #[arg(long)]
    echo: bool,
    /// roundtrip: the queue where the probes arrive, if it has another name there
    #[arg(long, value_name = "QUEUE", requires = "echo")]
    echo_queue: Option<String>,
}

impl Probing {
    pub(crate) fn check(&self, arguments: &Arguments) -> Result<()> {
        if arguments.workload == Workload::Roundtrip {
            ensure!(self.queue.is_some(), "roundtrip needs the name of a queue");
            ensure!(!arguments.local, "--local does not apply to roundtrip");
            ensure!(arguments.to.is_none() || self.echo, "--to needs --echo");
            ensure!((Duration::from_millis(1)..=DAY).contains(&self.timeout()), "--timeout must be from 1ms to a day");
            ensure!(self.interval() <= DAY, "--interval can be a day at most");
            return Ok(());
        }
        ensure!(self.queue.is_none(), "only roundtrip takes a queue; the other workloads make their own");
        for (flag, given) in [
            ("queue-manager", self.owner.is_some()),
            ("reply-queue", self.reply_queue.is_some()),
            ("count", self.count.is_some()),
            ("interval", self.interval.is_some()),
            ("timeout", self.timeout.is_some()),
            ("respond", self.respond),
            ("echo", self.echo),
        ] {
            ensure!(!given, "--{flag} does not apply to {}", name(&arguments.workload));
        }
        Ok(())
    }

    pub(crate) fn timeout(&self) -> Duration {
        self.timeout.unwrap_or(Duration::from_secs(5))
    }

    pub(crate) fn interval(&self) -> Duration {
        self.interval.unwrap_or(Duration::from_millis(200))
    }
}

#[derive(Debug, Default, Serialize)]
pub(crate) struct Probes {
    pub(crate) queue: String,
    answered: u64,
    timed_out: u64,
    /// The numbers of the first few.
    timed_out_probes: Vec<u64>,
}

impl Probes {
    pub(crate) fn check(&self) -> Result<()> {
        let hint = if self.answered == 0 { "; something must answer them, such as --respond or --echo" } else { "" };
        ensure!(self.timed_out == 0, "{} of the probes had no reply in time{hint}", self.timed_out);
        Ok(())
    }
}

impl fmt::Display for Probes {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{} answered, {} timed out", self.answered, self.timed_out)?;
        for (index, number) in self.timed_out_probes.iter().enumerate() {
            write!(formatter, "{} {number}", if index == 0 { ": probe" } else { "," })?;
        }
        formatter.write_str(if self.timed_out > MOST_NAMED as u64 { " and more" } else { "" })
    }
}

/// A signal ends it early, with a report of the probes so far. `--respond` has no report.
pub(crate) async fn run(plan: &Plan, arguments: &Arguments, options: Options) -> Result<Option<Report>> {
    let probing = &arguments.probing;
    let queue = probing.queue.as_deref().unwrap_or_default();
    let options = options.on_callers_runtime();
    if probing.respond {
        let responder = Responder::open(options, queue).await?;
        progress(format_args!("answering probes on {queue}"));
        return unless_interrupted(responder.answer(probing.count.unwrap_or(u64::MAX))).await.map(|_| None);
    }
    let mut responder = None;
    if probing.echo {
        let far = arguments.to.as_deref().map(Options::new).transpose().context("bad --to")?;
        let far = far.map(|far| options.dialer().map(|dialer| far.with_dialer(dialer))).transpose()?;
        let (options, queue) = (far.unwrap_or_else(|| options.clone()), probing.echo_queue.as_deref().unwrap_or(queue));
        responder = Some(Responder::open(options, queue).await?);
    }
    let echo = async {
        match responder {
            Some(responder) => responder.answer(u64::MAX).await,
            None => std::future::pending().await,
        }
    };
    let mut prober = Prober::open(plan, probing, queue, options).await?;
    let started = Instant::now();
    tokio::select! {
        ended = unless_interrupted(prober.probe()) => drop(ended?),
        ended = echo => ended?,
    }
    let Prober { session, mut replies, mut tally, probes, overdue, .. } = prober;
    let mut report = Report::new(plan, rate(probes.answered, started.elapsed()), &tally.latency);
    report.account.messages = probes.answered + probes.timed_out;
    // An application's replies may have no expiry.
    for id in overdue {
        replies.get_with(GetOptions::ANY.correlation_id(id).wait(Duration::ZERO)).await?;
    }
    session.commit().await?;
    session.close().await?;
    Ok(Some(Report { probes: Some(probes), timeline: tally.finish_timeline(), ..report }))
}

/// With no read-ahead, so that it holds no message but the one that it asks for.
async fn open_shared(session: &Session, queue: &str) -> Result<Input> {
    let opened = session.open_with(queue, OpenOptions::default().shared()).await;
    opened.with_context(|| format!("cannot get from {queue} on {}", session.queue_manager()))
}

struct Prober<'a> {
    plan: &'a Plan,
    probing: &'a Probing,
    session: Session,
    replies: Input,
    tally: Tally,
    probes: Probes,
    /// The ids of [`Probes::timed_out_probes`].
    overdue: Vec<Id>,
}

impl<'a> Prober<'a> {
    async fn open(plan: &'a Plan, probing: &'a Probing, queue: &str, options: Options) -> Result<Self> {
        let session = options.connect().await?;
        let replies = match &probing.reply_queue {
            Some(queue) => open_shared(&session, queue).await?,
            None => session.temporary_queue().await.context("cannot make a temporary queue; try --reply-queue")?,
        };
        let probes = Probes { queue: queue.into(), ..Probes::default() };
        Ok(Self { plan, probing, session, replies, tally: Tally::new(plan)?, probes, overdue: Vec::new() })
    }

    /// One at a time, each timed from its put to the arrival of its reply.
    async fn probe(&mut self) -> Result<()> {
        let (payloads, timeout, queue) =
            (Payloads::new(self.plan.size), self.probing.timeout(), self.probes.queue.clone());
        let destination = (queue.as_str(), self.probing.owner.as_deref().unwrap_or_default());
        let mut next = Instant::now();
        for number in 1..=self.probing.count.unwrap_or(10) {
            tokio::time::sleep_until(next.into()).await;
            let probe = Message::new(payloads.body(Stamp { producer: 0, sequence: number }))
                .with(|descriptor| descriptor.persistent = self.plan.persistent)
                .with_correlation_id(PROBE)
                .with_reply_to(self.replies.queue())
                .with_expiry(timeout)
                // Neither it nor its reply is left on a dead-letter queue.
                .with_report(report::DISCARD_MSG | report::PASS_DISCARD_AND_EXPIRY);
            let started = Instant::now();
            next = started + self.probing.interval();
            let id = self.session.send(destination, probe).await.with_context(|| format!("cannot put to {queue}"))?;
            let wanted = GetOptions::ANY.correlation_id(id).wait(timeout.saturating_sub(started.elapsed()));
            if self.replies.get_with(wanted).await?.is_some() {
                self.tally.answered(started);
                self.probes.answered += 1;
                progress(format_args!("probe {number}: {:.2} ms", milliseconds(self.tally.last_answer - started)));
                self.session.commit().await?;
                continue;
            }
            progress(format_args!("probe {number}: no reply in {timeout:?}"));
            self.probes.timed_out += 1;
            if self.overdue.len() < MOST_NAMED {
                self.overdue.push(id);
                self.probes.timed_out_probes.push(number);
            }
        }
        Ok(())
    }
}

struct Responder {
    session: Session,
    input: Input,
}

impl Responder {
    async fn open(options: Options, queue: &str) -> Result<Self> {
        let session = options.connect().await?;
        Ok(Self { input: open_shared(&session, queue).await?, session })
    }

    async fn answer(mut self, count: u64) -> Result<()> {
        for _ in 0..count {
            let probe = self.input.get_with(GetOptions::ANY.correlation_id(PROBE)).await?;
            let probe = probe.context("a get ended with no message")?;
            // Its sender may have gone, and the reply queue with it.
            if let Err(refusal) = self.session.put(probe.reply_destination(), probe.reply(probe.body.clone())).await {
                progress(format_args!("cannot answer a probe: {refusal}"));
            }
            self.session.commit().await?;
        }
        Ok(self.session.close().await?)
    }
}
