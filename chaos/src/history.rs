//! What the clients did, and what they were told.

use std::collections::HashMap;
use std::fmt;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::Path;
use std::time::Instant;

use anyhow::Result;
use parking_lot::Mutex;
use serde::{Deserialize, Serialize};

use crate::cluster::site_name;
use crate::messaging::Feature;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Queue {
    Batches,
    Copies,
    Stream,
    /// Nobody reads it until the end.
    Kept,
    Account(u8),
    Scripted,
    /// At the far end of a sender channel.
    Remote,
    /// Cluster queues: bound on open, bound on group, and not fixed.
    Bound,
    Grouped,
    Unbound,
    Requests,
    /// Only this site has it.
    Replies(usize),
    Messaging(Feature),
}

impl Queue {
    pub(crate) const ACCOUNTS: u8 = 4;

    /// Those of a queue manager that is alone.
    pub(crate) fn all() -> impl Iterator<Item = Self> {
        let accounts = (0..Self::ACCOUNTS).map(Self::Account);
        [Self::Batches, Self::Copies, Self::Stream, Self::Kept, Self::Scripted].into_iter().chain(accounts)
    }

    pub(crate) fn name(self) -> String {
        match self {
            Self::Account(number) => format!("ACCOUNT.{number}"),
            Self::Replies(site) => format!("REPLIES.{}", site_name(site)),
            Self::Messaging(feature) => feature.queue_name(),
            other => format!("{other:?}").to_uppercase(),
        }
    }

    /// With rival consumers, a backout lets a later message be committed first. Unbound messages take several ways.
    pub(crate) fn keeps_order(self) -> bool {
        match self {
            Self::Messaging(feature) => feature.keeps_order(),
            _ => !matches!(self, Self::Account(_) | Self::Scripted | Self::Unbound | Self::Requests),
        }
    }
}

/// Names a message: the client that put it, and how many that client had put by then.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct Tag(pub(crate) u32, pub(crate) u64);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Item {
    pub(crate) queue: Queue,
    pub(crate) tag: Tag,
    pub(crate) amount: u64,
    /// Of the whole body.
    pub(crate) checksum: u32,
}

/// Tells apart the messages that come of one put.
pub(crate) type Key = (Tag, Option<Feature>);

impl Item {
    pub(crate) fn key(&self) -> Key {
        (self.tag, self.feature().filter(|feature| feature.is_copy()))
    }

    pub(crate) fn feature(&self) -> Option<Feature> {
        if let Queue::Messaging(feature) = self.queue { Some(feature) } else { None }
    }
}

impl fmt::Display for Item {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "message [{},{}] on {}", self.tag.0, self.tag.1, self.queue.name())
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Outcome {
    Ok,
    /// Refused or backed out: none of it may take effect.
    Failed,
    #[default]
    Unknown,
}

/// A unit of work, or one put or get outside syncpoint.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub(crate) struct Operation {
    pub(crate) client: u32,
    pub(crate) number: u64,
    /// The queue manager that the client is connected to.
    pub(crate) site: usize,
    /// Counts the client's bound handles and groups. The puts of one must all reach one site.
    pub(crate) series: Option<u64>,
    pub(crate) outcome: Outcome,
    /// The reason code and its text. A deliberate backout has none.
    pub(crate) error: Option<(u32, String)>,
    pub(crate) gets: Vec<Item>,
    pub(crate) puts: Vec<Item>,
    /// A unit of work that was meant to commit, and was open while its connection was lost.
    pub(crate) crossed_failover: bool,
    /// When it was submitted and answered, from the start of the run.
    pub(crate) asked_ms: f64,
    pub(crate) answered_ms: f64,
}

impl Operation {
    /// These count towards neither the least rate nor the share of units that survive a failover.
    pub(crate) fn is_messaging(&self) -> bool {
        self.gets.iter().chain(&self.puts).any(|item| item.feature().is_some())
    }
}

impl fmt::Display for Operation {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { client, number, outcome, asked_ms, .. } = self;
        write!(formatter, "operation {number} of client {client} ({outcome:?}, at {asked_ms:.0} ms)")
    }
}

pub(crate) struct History {
    start: Instant,
    inner: Mutex<Inner>,
}

#[derive(Default)]
struct Inner {
    operations: Vec<Operation>,
    /// Where the unanswered ones are.
    open: HashMap<(u32, u64), usize>,
    /// When each client submitted its latest successful operation.
    progress: HashMap<u32, f64>,
}

impl History {
    pub(crate) fn new() -> Self {
        Self { start: Instant::now(), inner: Mutex::default() }
    }

    pub(crate) fn now_ms(&self) -> f64 {
        self.start.elapsed().as_micros() as f64 / 1000.0
    }

    /// An operation is recorded as unknown before it is submitted, and again with its outcome if one comes.
    pub(crate) fn record(&self, mut operation: Operation) {
        let inner = &mut *self.inner.lock();
        let (key, now) = ((operation.client, operation.number), self.now_ms());
        let earlier = inner.open.remove(&key);
        operation.asked_ms = earlier.map_or(now, |index| inner.operations[index].asked_ms);
        operation.answered_ms = now;
        match operation.outcome {
            Outcome::Ok => _ = inner.progress.insert(operation.client, operation.asked_ms),
            Outcome::Unknown => _ = inner.open.insert(key, earlier.unwrap_or(inner.operations.len())),
            Outcome::Failed => {}
        }
        match earlier {
            Some(index) => inner.operations[index] = operation,
            None => inner.operations.push(operation),
        }
    }

    pub(crate) fn has_succeeded_since(&self, client: u32, since_ms: f64) -> bool {
        self.inner.lock().progress.get(&client).is_some_and(|asked_ms| *asked_ms >= since_ms)
    }

    pub(crate) fn read<T>(&self, reader: impl FnOnce(&[Operation]) -> T) -> T {
        reader(&self.inner.lock().operations)
    }

    pub(crate) fn save(&self, path: &Path) -> Result<()> {
        let mut file = BufWriter::new(File::create(path)?);
        for operation in &self.inner.lock().operations {
            serde_json::to_writer(&mut file, operation)?;
            writeln!(file)?;
        }
        Ok(file.flush()?)
    }
}
