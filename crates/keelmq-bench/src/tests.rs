//! The workloads, against a broker in memory that can be told to misbehave.

use std::collections::{HashMap, VecDeque};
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
use crate::{Workload, workloads};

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
}

#[derive(Default)]
struct State {
    queues: HashMap<String, VecDeque<Bytes>>,
    puts: u64,
    returning: Option<Bytes>,
}

#[derive(Clone, Default)]
struct Fake {
    state: Arc<Mutex<State>>,
    flaw: Flaw,
    queue: String,
}

impl Broker for Fake {
    type Connection = Self;
    const PATIENCE: Duration = Duration::from_millis(200);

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
        let State { queues, puts, returning } = &mut *self.state.lock();
        let queue = queues.get_mut(queue).unwrap();
        *puts += 1;
        match if *puts == 10 { self.flaw } else { Flaw::None } {
            Flaw::None => queue.push_back(body),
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
        Ok(self.state.lock().queues.get_mut(&self.queue).unwrap().pop_front())
    }

    async fn remove(&mut self) -> Result<()> {
        Ok(())
    }

    async fn close(self) -> Result<()> {
        Ok(())
    }
}

async fn measure(workload: Workload, producers: usize, flaw: Flaw) -> Result<(Report, u64)> {
    let (warm_up, duration) = (Duration::ZERO, Duration::from_millis(100));
    let plan = Plan { producers, consumers: 1, messages: 100, warm_up, duration, ..Plan::new(workload, None) };
    let fake = Fake { flaw, ..Fake::default() };
    let report = workloads::measure(&plan, &workloads::queue_names(&plan), &fake, None::<&Members>).await?;
    let state = fake.state.lock();
    assert!(state.queues.values().all(VecDeque::is_empty));
    Ok((report, state.puts))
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
