//! The workloads, against a broker in memory that can be told to misbehave.

use std::collections::{HashMap, HashSet, VecDeque};
use std::future::{Ready, ready};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use parking_lot::Mutex;
use tokio::task::yield_now;

use crate::arguments::Plan;
use crate::broker::{Broker, Connection};
use crate::ledger::Account;
use crate::members::Members;
use crate::report::Report;
use crate::{Disturbance, Workload, workloads};

/// What happens to the tenth put.
#[derive(Clone, Copy, Default)]
enum Flaw {
    #[default]
    None,
    Lose,
    Repeat,
    Overtake,
    Damage,
    Refuse,
    /// It comes back once the consumers have gone.
    Return,
    /// It takes [`STALL`].
    Stall,
}

const STALL: Duration = Duration::from_millis(100);

#[derive(Default)]
struct State {
    queues: HashMap<String, VecDeque<Bytes>>,
    puts: u64,
    returning: Option<Bytes>,
    /// The queues that have had a put, and the messages in each removal.
    used: HashSet<String>,
    removals: Vec<usize>,
}

#[derive(Clone, Default)]
struct Fake {
    state: Arc<Mutex<State>>,
    flaw: Flaw,
    queue: String,
    held: usize,
}

impl Broker for Fake {
    type Connection = Self;
    const PATIENCE: Duration = Duration::from_millis(500);

    async fn create(&self, queues: &[String], _: usize) -> Result<()> {
        self.state.lock().queues = queues.iter().map(|queue| (queue.clone(), VecDeque::new())).collect();
        Ok(())
    }

    async fn connect(&self) -> Result<Self> {
        Ok(self.clone())
    }

    async fn take_one(&self, _: &str) -> Result<Option<Bytes>> {
        Ok(self.state.lock().returning.take())
    }
}

impl Connection for Fake {
    type Confirm = Ready<Result<()>>;

    async fn start_send(&mut self, queue: &str, body: Bytes) -> Result<Self::Confirm> {
        yield_now().await;
        if matches!(self.flaw, Flaw::Stall) && self.state.lock().puts == 9 {
            tokio::time::sleep(STALL).await;
        }
        let State { queues, puts, returning, used, .. } = &mut *self.state.lock();
        used.insert(queue.into());
        let queue = queues.get_mut(queue).unwrap();
        *puts += 1;
        match if *puts == 10 { self.flaw } else { Flaw::None } {
            Flaw::None | Flaw::Stall => queue.push_back(body),
            Flaw::Lose => {}
            Flaw::Repeat => queue.extend([body.clone(), body]),
            Flaw::Overtake => queue.insert(queue.len() - 1, body),
            Flaw::Damage => queue.push_back([&body[..body.len() - 1], &[!body[body.len() - 1]]].concat().into()),
            Flaw::Refuse => return Ok(ready(Err(anyhow!("the queue is full")))),
            Flaw::Return => queue.push_back(returning.insert(body).clone()),
        }
        Ok(ready(Ok(())))
    }

    async fn subscribe(&mut self, queue: &str, _: u16) -> Result<()> {
        self.queue = queue.into();
        Ok(())
    }

    async fn get(&mut self) -> Result<Bytes> {
        loop {
            match self.get_ready()? {
                Some(body) => return Ok(body),
                None => yield_now().await,
            }
        }
    }

    fn get_ready(&mut self) -> Result<Option<Bytes>> {
        let body = self.state.lock().queues.get_mut(&self.queue).unwrap().pop_front();
        self.held += usize::from(body.is_some());
        Ok(body)
    }

    async fn remove(&mut self) -> Result<()> {
        self.state.lock().removals.push(std::mem::take(&mut self.held));
        Ok(())
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

fn plan(workload: Workload, producers: usize) -> Plan {
    let (warm_up, duration) = (Duration::ZERO, Duration::from_millis(100));
    Plan { producers, consumers: 1, messages: 100, warm_up, duration, ..Plan::new(workload, None) }
}

async fn run(plan: Plan, flaw: Flaw) -> Result<(Report, State)> {
    let fake = Fake { flaw, ..Fake::default() };
    let report = workloads::measure(&plan, &workloads::queue_names(&plan), &fake, None::<&Members>).await?;
    let state = std::mem::take(&mut *fake.state.lock());
    assert!(state.queues.values().all(VecDeque::is_empty));
    Ok((report, state))
}

async fn measure(workload: Workload, producers: usize, flaw: Flaw) -> Result<(Report, u64)> {
    run(plan(workload, producers), flaw).await.map(|(report, state)| (report, state.puts))
}

/// Runs a plan on a sound broker, and checks the account.
async fn run_clean(plan: Plan) -> (Report, State) {
    let (report, state) = run(plan, Flaw::None).await.unwrap();
    assert_eq!(report.account, Account { messages: state.puts, ..Account::default() });
    (report, state)
}

#[tokio::test]
async fn puts_are_spread_over_the_queues_and_committed_in_units() {
    let (_, state) = run_clean(Plan { unit: Some(10), ..plan(Workload::Stream, 2).with_queues(5) }).await;
    assert_eq!((state.used.len(), state.puts % 10), (5, 0));
    // Each consumer's last may be short.
    assert!(state.removals.iter().filter(|count| **count != 10).count() <= 5 && state.removals.contains(&10));
}

#[tokio::test]
async fn a_fixed_rate_is_not_exceeded_and_one_out_of_reach_is_reported() {
    for workload in [Workload::Stream, Workload::Sync, Workload::Rr] {
        let started = std::time::Instant::now();
        let (report, _) = run_clean(Plan { rate: Some(200), ..plan(workload, 3) }).await;
        assert!(report.latency.len() as f64 <= 1.0 + 200.0 * started.elapsed().as_secs_f64(), "{workload:?}");
        let (report, _) = run_clean(Plan { rate: Some(100_000_000), ..plan(workload, 3) }).await;
        assert!(report.to_string().contains("NOT KEPT"), "{report}");
    }
}

#[tokio::test]
async fn a_stall_counts_against_every_put_that_was_due_during_it() {
    let plan = Plan { rate: Some(1000), duration: 4 * STALL, ..plan(Workload::Sync, 1) };
    let (report, _) = run(plan, Flaw::Stall).await.unwrap();
    let half = STALL.as_micros() as u64 / 2;
    // Fifty were due in its first half. A closed loop would show one.
    assert!(report.latency.count_between(half, report.max_us) >= 45, "{report}");
}

#[tokio::test]
async fn a_backlog_drains_beside_fresh_traffic() {
    let (report, state) = run_clean(Plan { disturbance: Some(Disturbance::Drain), ..plan(Workload::Stream, 2) }).await;
    assert!(state.used.len() == 2 && report.per_second > 0.0 && report.backlog.unwrap().drain_per_second > 0.0);
}

#[tokio::test]
async fn a_sound_broker_has_every_put_accounted_for() {
    use Workload::{Backlog, Rr, Stream, Sync};
    for (workload, producers) in [(Stream, 3), (Sync, 3), (Sync, 1), (Rr, 3), (Backlog, 3)] {
        let (report, puts) = measure(workload, producers, Flaw::None).await.unwrap();
        assert_eq!(report.account, Account { messages: puts, ..Account::default() }, "{workload:?}");
        assert!(puts > 0 && (workload != Backlog || puts == 100));
        let json = serde_json::to_value(&report).unwrap();
        assert!(["per_second", "p50_us", "p99_us"].iter().all(|field| json[field].is_number()), "{json}");
    }
}

#[tokio::test]
async fn each_flaw_of_a_broker_is_caught() {
    let clean = Account { messages: 100, ..Account::default() };
    for (flaw, expected) in [
        (Flaw::Lose, Account { lost: 1, ..clean }),
        (Flaw::Repeat, Account { repeated: 1, ..clean }),
        (Flaw::Return, Account { repeated: 1, ..clean }),
        (Flaw::Overtake, Account { out_of_order: 1, ..clean }),
        (Flaw::Damage, Account { lost: 1, damaged: 1, ..clean }),
    ] {
        assert_eq!(measure(Workload::Backlog, 1, flaw).await.unwrap().0.account, expected);
    }
}

#[tokio::test]
async fn a_refusal_ends_the_run_with_its_cause() {
    let error = measure(Workload::Backlog, 1, Flaw::Refuse).await.unwrap_err();
    assert_eq!(format!("{error:#}"), "a put failed: the queue is full");
}
