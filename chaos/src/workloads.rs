//! The clients that run throughout the faults, and the loads that scenarios add.

use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use fastrand::Rng;
use keelmq_client::{Message, Reason, Session};
use keelmq_model::value::Value;
use tokio::task::JoinSet;
use tokio::time::sleep;

use crate::channels::Traffic;
use crate::checker::is_full;
use crate::client::{Client, Recorder};
use crate::history::Queue;

const COINS: u64 = 200;
const COIN: u64 = 5_000;
pub(crate) const TOTAL: u64 = COINS * COIN;
/// Its messages are not in the history.
pub(crate) const SCRATCH: &str = "SCRATCH";
pub(crate) const WAIT: Duration = Duration::from_millis(50);

#[derive(Clone, Copy, Debug)]
pub(crate) enum Role {
    /// One put at a time, to a queue that only grows. The gaps are measured on it.
    Keeper,
    /// Units of puts to two queues.
    Batcher,
    /// Pipelined puts outside syncpoint.
    Streamer,
    /// Units of gets from two queues, with read-ahead.
    Consumer,
    /// Gets outside syncpoint.
    Receiver,
    /// Moves money between accounts.
    Mover,
    /// Works across queue managers, and pauses for at most this long.
    Across(Traffic, Duration),
}

pub(crate) const ROLES: [Role; 7] =
    [Role::Keeper, Role::Batcher, Role::Streamer, Role::Consumer, Role::Receiver, Role::Mover, Role::Mover];
/// The client whose gaps are measured: the first of a crew.
pub(crate) const KEEPER: u32 = 0;

impl Role {
    async fn step(self, client: &mut Client, random: &mut Rng) -> keelmq_client::Result<()> {
        // Thinking inside a unit of work keeps it open for the faults to meet.
        let think = sleep(Duration::from_millis(random.u64(1..6)));
        match self {
            Self::Across(traffic, pace) => return traffic.step(client, random, pace).await,
            Self::Keeper => {
                sleep(Duration::from_millis(1)).await;
                return client.send(Queue::Kept, &[32]).await;
            }
            Self::Streamer => {
                let sizes: Vec<_> = (0..random.usize(1..8)).map(|_| size(random)).collect();
                think.await;
                return client.send(Queue::Stream, &sizes).await;
            }
            Self::Receiver => return client.receive(Queue::Copies, WAIT).await,
            Self::Batcher => {
                client.put(Queue::Copies, 0, size(random)).await?;
                think.await;
                for _ in 0..random.usize(1..4) {
                    client.put(Queue::Batches, 0, size(random)).await?;
                }
            }
            Self::Consumer => {
                client.read_ahead = 64;
                let mut has_any = false;
                for queue in [Queue::Batches, Queue::Stream] {
                    has_any |= client.get(queue, WAIT).await?.is_some();
                    client.get_ready(queue, 63);
                }
                if !has_any {
                    return Ok(());
                }
                think.await;
            }
            Self::Mover => {
                let mut amounts = Vec::new();
                for _ in 0..2 {
                    amounts.extend(client.get(account(random), Duration::ZERO).await?.map(|coin| coin.amount));
                }
                think.await;
                match &mut amounts[..] {
                    [] => return Ok(()),
                    [from, to] => {
                        let moved = random.u64(0..=*from);
                        (*from, *to) = (*from - moved, to.saturating_add(moved));
                    }
                    _ => {}
                }
                for amount in amounts {
                    client.put(account(random), amount, 64).await?;
                }
            }
        }
        end_unit(client, random).await.map(drop)
    }

    async fn work(self, mut client: Client, seed: u64, stop: Arc<AtomicBool>) {
        let mut random = Rng::with_seed(seed);
        while !stop.load(Ordering::Relaxed) {
            // The history has each error, and the checker judges it.
            let Err(error) = self.step(&mut client, &mut random).await else { continue };
            recover(&mut client, error.reason()).await;
        }
        let _ = client.close().await;
    }
}

/// Readies a client to go on after an error.
pub(crate) async fn recover(client: &mut Client, reason: Reason) {
    if reason != Reason::BACKED_OUT {
        sleep(WAIT).await;
        if !is_full(reason) {
            let _ = client.start_new_session().await;
        }
    }
}

/// Backs out one unit in ten. Returns whether it committed.
pub(crate) async fn end_unit(client: &mut Client, random: &mut Rng) -> keelmq_client::Result<bool> {
    if random.u8(..10) == 0 { client.backout().await.map(|()| false) } else { client.commit().await.map(|()| true) }
}

fn account(random: &mut Rng) -> Queue {
    Queue::Account(random.u8(..Queue::ACCOUNTS))
}

/// Mostly small, and now and then many blocks of the log.
pub(crate) fn size(random: &mut Rng) -> usize {
    if random.u8(..100) == 0 { random.usize(4_000..60_000) } else { random.usize(20..600) }
}

#[derive(Default)]
pub(crate) struct Crew {
    /// A client's id is its place here.
    pub(crate) roles: Vec<(Role, usize)>,
    tasks: JoinSet<()>,
    stop: Arc<AtomicBool>,
}

impl Crew {
    /// Each role comes with its site, and each site has a connection list.
    pub(crate) async fn start(
        roles: Vec<(Role, usize)>,
        lists: &[String],
        seed: u64,
        record: Recorder,
    ) -> Result<Self> {
        let mut crew = Self { roles, ..Self::default() };
        for (id, &(role, site)) in (0..).zip(&crew.roles) {
            let client = Client::connect(&lists[site], site, id, record.clone()).await?;
            crew.tasks.spawn(role.work(client, seed.wrapping_add(id.into()), crew.stop.clone()));
        }
        Ok(crew)
    }

    /// Lets each client finish its operation.
    pub(crate) async fn stop(mut self) -> Result<()> {
        self.stop.store(true, Ordering::Relaxed);
        while let Some(ended) = self.tasks.join_next().await {
            ended?;
        }
        Ok(())
    }
}

/// A mover in a process of its own, which dropping kills. It sends its history through a pipe.
pub(crate) struct ChildMover {
    process: Child,
    reader: Option<std::thread::JoinHandle<()>>,
}

impl ChildMover {
    pub(crate) fn start(connection_list: &str, id: u32, seed: u64, record: Recorder) -> Result<Self> {
        // Unlike the program's path, this survives a rebuild.
        let mut command = Command::new("/proc/self/exe");
        command.args(["--mover", &format!("{id}@{connection_list}"), "--seed", &seed.to_string()]);
        command.arg("--ca").arg(crate::security::directory()?);
        let mut process = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn()?;
        let lines = BufReader::new(process.stdout.take().context("the mover has no output")?).lines();
        // The last line may be cut short, in which case what it announced never began.
        let operations = lines.map_while(|line| serde_json::from_str(&line.ok()?).ok());
        Ok(Self { process, reader: Some(std::thread::spawn(move || operations.for_each(|it| record(it)))) })
    }

    /// The child's side. It ends with its standard input.
    pub(crate) async fn serve(assignment: &str, seed: u64) -> Result<()> {
        let (id, connection_list) = assignment.split_once('@').context("a mover needs ID@ADDRESSES")?;
        std::thread::spawn(|| {
            let _ = std::io::copy(&mut std::io::stdin(), &mut std::io::sink());
            std::process::exit(0)
        });
        let record: Recorder = Arc::new(|operation| {
            let line = serde_json::to_string(&operation).map_err(std::io::Error::from);
            if line.and_then(|line| writeln!(std::io::stdout(), "{line}")).is_err() {
                std::process::exit(1);
            }
        });
        Role::Mover.work(Client::connect(connection_list, 0, id.parse()?, record).await?, seed, Arc::default()).await;
        Ok(())
    }
}

impl Drop for ChildMover {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        self.reader.take().map(std::thread::JoinHandle::join);
    }
}

pub(crate) async fn mqsc(session: &Session, text: &str) -> Result<Vec<keelmq_client::Object>> {
    session.command(keelmq_mqsc::command(text)?).await.with_context(|| text.to_owned())
}

pub(crate) async fn depth(session: &Session, queue: &str) -> Result<i64> {
    let objects = mqsc(session, &format!("DISPLAY QLOCAL({queue}) CURDEPTH")).await?;
    match objects.first().and_then(|object| object.attributes.get("CURDEPTH")?.value.as_ref()) {
        Some(Value::Integer(depth)) => Ok(*depth),
        other => anyhow::bail!("the depth of {queue} is {other:?}"),
    }
}

/// Defines the queues, and fills the accounts.
pub(crate) async fn prepare(session: &Session, mut client: Client) -> Result<()> {
    for queue in Queue::all().map(Queue::name).chain([SCRATCH.into()]) {
        mqsc(session, &format!("DEFINE QLOCAL({queue})")).await?;
    }
    for coin in 0..COINS {
        client.put(Queue::Account(coin as u8 % Queue::ACCOUNTS), COIN, 64).await?;
    }
    client.commit().await?;
    Ok(client.close().await?)
}

/// Takes what is left on the queues into the history.
pub(crate) async fn drain(session: &Session, mut client: Client, queues: Vec<Queue>) -> Result<()> {
    client.read_ahead = 1024;
    for queue in queues {
        while depth(session, &queue.name()).await? > 0 {
            while client.get(queue, WAIT).await?.is_some() {
                client.get_ready(queue, 1023);
                match client.commit().await {
                    Err(error) if error.reason() != Reason::BACKED_OUT => return Err(error.into()),
                    _ => {}
                }
            }
        }
    }
    Ok(client.close().await?)
}

/// Puts `count` messages on the scratch queue, as fast as they are taken.
pub(crate) async fn pile(session: &Session, count: usize, size: usize) -> Result<()> {
    let message = Message::new(vec![b'x'; size]);
    for _ in 0..count {
        drop(session.start_send(SCRATCH, message.clone()).await);
    }
    Ok(session.flush().await?)
}

/// Passes `count` messages through the scratch queue at full speed.
pub(crate) async fn flood(connection_list: &str, count: usize, size: usize) -> Result<()> {
    let options = crate::client::options(connection_list)?;
    let (producer, consumer) = (options.clone().connect().await?, options.connect().await?);
    let consume = async {
        let mut input = consumer.open_with(SCRATCH, keelmq_client::OpenOptions::default().read_ahead(2048)).await?;
        let mut removed = 0;
        while removed < count {
            ensure!(input.get().await?.body.len() == size, "a stray message is on {SCRATCH}");
            let more = std::iter::from_fn(|| input.get_ready()).take((count - removed - 1).min(1023)).count();
            match consumer.commit().await {
                Ok(()) => removed += 1 + more,
                Err(error) if error.reason() == Reason::BACKED_OUT => {}
                Err(error) => return Err(error.into()),
            }
        }
        Ok(())
    };
    tokio::try_join!(pile(&producer, count, size), consume)?;
    producer.close().await?;
    Ok(consumer.close().await?)
}
