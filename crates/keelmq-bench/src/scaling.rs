//! `lookup` and `match`: whether one call takes longer when the queue manager holds a thousand times as much.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use hdrhistogram::Histogram;
use keelmq_client::{GetOptions, Id, Message, Session, Topic};

use crate::arguments::Plan;
use crate::broker::Broker;
use crate::keelmq::KeelMq;
use crate::payload::{Payloads, Stamp};
use crate::report::{Report, Scaling, grouped, rate};
use crate::{Workload, progress};

/// The small case has this share of the large one's messages or subscriptions.
const SHARE: u64 = 1000;
const CALLS: u64 = 300;
/// Commands in flight while subscriptions are made or deleted.
const COMMANDS_AT_ONCE: usize = 500;

/// The times of one kind of call, in microseconds.
type Timed = (&'static str, Histogram<u64>);

pub(crate) async fn measure(plan: &Plan, queue: &str, broker: &KeelMq) -> Result<Report> {
    broker.create(&[queue.into()], plan.size).await?;
    let mut probe = Probe {
        session: broker.session().await?,
        queue,
        payloads: Payloads::new(plan.size),
        made: 0,
        calls: CALLS.min(plan.messages),
        warm_up: plan.warm_up,
    };
    let sizes = [(plan.messages / SHARE).max(1), plan.messages];
    let mut cases = Vec::new();
    for size in sizes {
        cases.push(match plan.workload {
            Workload::Lookup => probe.time_gets(size).await?,
            _ => probe.time_publishing(size).await?,
        });
    }
    probe.session.close().await?;
    let scaling = cases[0].iter().zip(&cases[1]).map(|((call, small), (_, large))| {
        let [small_us, large_us] = [small, large].map(|times| times.value_at_quantile(0.5));
        Scaling { call, sizes, small_us, large_us, ratio: large_us as f64 / small_us.max(1) as f64 }
    });
    let (_, times) = &cases[1][0];
    let per_second = rate(times.len(), Duration::from_micros((times.mean() * times.len() as f64) as u64));
    let mut report = Report { scaling: scaling.collect(), ..Report::new(plan, per_second, times) };
    (report.producers, report.consumers) = (1, 1);
    Ok(report)
}

/// The commands that delete the subscriptions of `match`, or of `fanout`'s queues.
pub(crate) fn clean_up(plan: &Plan, queues: &[String]) -> Vec<String> {
    let names: Vec<_> = match plan.workload {
        Workload::Match => (0..=plan.messages).map(|number| format!("{}_{number}", queues[0])).collect(),
        Workload::Fanout => queues.to_vec(),
        _ => Vec::new(),
    };
    names.iter().map(|name| format!("DELETE SUB({name}) IGNSTATE(YES)")).collect()
}

/// Runs commands, many at a time.
pub(crate) async fn run_all(session: &Session, commands: &[String]) -> Result<()> {
    for commands in commands.chunks(COMMANDS_AT_ONCE) {
        let run = async |text: &String| anyhow::Ok(session.command(keelmq_mqsc::command(text)?).await?);
        futures_util::future::try_join_all(commands.iter().map(run)).await?;
    }
    Ok(())
}

struct Probe<'a> {
    session: Session,
    queue: &'a str,
    payloads: Payloads,
    /// Messages or subscriptions.
    made: u64,
    /// How many of each kind are timed.
    calls: u64,
    /// For gets: the store is still sorting its indexes when a fill ends.
    warm_up: Duration,
}

impl Probe<'_> {
    /// Scattered, as real ids are.
    fn id(number: u64, kind: u8) -> Id {
        let scattered = (number + 1).wrapping_mul(0x9E37_79B9_7F4A_7C15).to_be_bytes();
        Id(std::array::from_fn(|index| scattered.get(index).copied().unwrap_or(kind)))
    }

    fn message(&self, number: u64, priority: u32) -> Message {
        let message = Message::new(self.payloads.body(Stamp { producer: 0, sequence: number })).with_priority(priority);
        message.with_correlation_id(Self::id(number, 2)).with(|it| it.message_id = Self::id(number, 1).into())
    }

    fn check(&self, got: Option<Message>, number: u64) -> Result<()> {
        let stamp = self.payloads.verify(&got.context("a message is missing")?.body);
        ensure!(stamp == Some(Stamp { producer: 0, sequence: number }), "a get gave the wrong message");
        Ok(())
    }

    async fn time_gets(&mut self, depth: u64) -> Result<Vec<Timed>> {
        progress(format_args!("filling the queue to a depth of {}", grouped(depth as f64)));
        for number in std::mem::replace(&mut self.made, depth)..depth {
            drop(self.session.start_send(self.queue, self.message(number, (number % 5) as u32)).await);
        }
        self.session.flush().await?;
        let (mut input, warming) = (self.session.open(self.queue).await?, Instant::now());
        let mut timed = Vec::new();
        for call in ["get by message id", "get by correlation id", "get by priority"] {
            timed.extend([(call, Histogram::new(3)?), ("the same, committed", Histogram::new(3)?)]);
        }
        // The kinds take turns, so that a slow spell falls on them all.
        for kind in (0..3).cycle() {
            if timed[2 * kind].1.len() >= self.calls {
                break;
            }
            let (mut number, wait) = (fastrand::u64(..depth), GetOptions::default().wait(Duration::ZERO));
            let options = match kind {
                0 => wait.message_id(Self::id(number, 1)),
                1 => wait.correlation_id(Self::id(number, 2)),
                _ => {
                    number = depth;
                    self.session.send(self.queue, self.message(number, 9)).await?;
                    wait
                }
            };
            let started = Instant::now();
            let (got, got_after) = (input.get_with(options).await?, started.elapsed());
            self.session.commit().await?;
            if warming.elapsed() >= self.warm_up {
                timed[2 * kind].1.record(got_after.as_micros() as u64)?;
                timed[2 * kind + 1].1.record(started.elapsed().as_micros() as u64)?;
            }
            self.check(got, number)?;
            if number < depth {
                self.session.send(self.queue, self.message(number, (number % 5) as u32)).await?;
            }
        }
        input.close().await?;
        Ok(timed)
    }

    /// Subscription 0 matches. The others have plain topics and wildcards, at several levels beside it.
    async fn time_publishing(&mut self, others: u64) -> Result<Vec<Timed>> {
        progress(format_args!("making {} subscriptions that do not match", grouped(others as f64)));
        let queue = self.queue;
        let define = |number: u64| {
            let topic = match number % 4 {
                _ if number == 0 => "prices/+/close".into(),
                0 => format!("prices/{number}/open"),
                1 => format!("prices/{number}/#"),
                2 => format!("prices/+/{number}"),
                _ => format!("{number}/#"),
            };
            format!("DEFINE SUB({queue}_{number}) TOPICSTR('{queue}/{topic}') DEST({queue})")
        };
        let commands: Vec<_> = (std::mem::replace(&mut self.made, others + 1)..=others).map(define).collect();
        run_all(&self.session, &commands).await?;

        let (mut input, topic) = (self.session.open(queue).await?, Topic::new(format!("{queue}/prices/gold/close")));
        let (mut puts, mut units) = (Histogram::new(3)?, Histogram::new(3)?);
        for number in 0..self.calls {
            let started = Instant::now();
            self.session.put(&topic, self.message(number, 0)).await?;
            puts.record(started.elapsed().as_micros() as u64)?;
            self.session.commit().await?;
            units.record(started.elapsed().as_micros() as u64)?;
            self.check(input.receive(Duration::ZERO).await?, number)?;
        }
        ensure!(input.receive(Duration::ZERO).await?.is_none(), "a subscription that does not match got a publication");
        input.close().await?;
        Ok(vec![("publish", puts), ("the same, committed", units)])
    }
}
