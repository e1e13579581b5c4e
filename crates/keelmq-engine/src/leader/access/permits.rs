//! Where a session or a partner has been allowed to put, so that the rules are not read for every message.

use std::sync::Arc;

use foldhash::HashMap;
use keelmq_model::{Context, Target};

use super::Identity;

/// Past this, all are forgotten.
const MOST_BYTES: usize = 32 << 10;
/// Each permit that an administrator needs again is another audit record.
const MOST_WATCHED_BYTES: usize = 4 << 20;
/// Roughly what one takes beyond its names.
const OVERHEAD_BYTES: usize = 160;

/// The names that a put gives, and the context that it claims.
#[derive(Clone, Copy, Default)]
pub(crate) struct Destination<'a> {
    /// For a publication, the topic object.
    pub(crate) queue: &'a str,
    pub(crate) queue_manager: &'a str,
    pub(crate) topic: Option<&'a str>,
    pub(crate) context: Context,
}

impl<'a> Destination<'a> {
    pub(crate) fn at(queue: &'a str, queue_manager: &'a str) -> Self {
        Self { queue, queue_manager, ..Self::default() }
    }

    pub(crate) fn of(queue: &'a str, target: Option<&'a Target>) -> Self {
        let topic = target.and_then(|target| Some(target.publication.as_ref()?.topic.as_str()));
        Self { topic, ..Self::at(queue, target.map_or("", |target| &target.queue_manager)) }
    }

    pub(crate) fn title(&self) -> String {
        match (self.topic, self.queue, self.queue_manager) {
            (Some(topic), "", _) => format!("topic {topic:.256}"),
            (Some(topic), object, _) => format!("topic {object:.48} {topic:.256}").trim_end().into(),
            (None, queue, "") => format!("queue {queue:.48}"),
            (None, queue, queue_manager) => format!("queue {queue:.48} at {queue_manager:.48}"),
        }
    }
}

/// A [`Destination`] that was allowed.
#[derive(PartialEq, Eq, Hash)]
pub(crate) struct Permit {
    queue: String,
    queue_manager: String,
    topic: Option<String>,
    context: Context,
}

impl Permit {
    pub(super) fn destination(&self) -> Destination<'_> {
        let Self { queue, queue_manager, topic, context } = self;
        Destination { queue, queue_manager, topic: topic.as_deref(), context: *context }
    }
}

#[derive(Default)]
pub(crate) struct Permits {
    /// They only say what has been audited: they never lapse, and one covers all the strings under a topic object.
    is_watched: bool,
    epoch: u64,
    known: HashMap<Box<[u8]>, Arc<Permit>>,
    bytes: usize,
    /// Of the last search.
    key: Vec<u8>,
}

impl Permits {
    /// `None` for one whose puts are neither checked nor audited.
    pub(crate) fn of(identity: &Identity) -> Option<Box<Self>> {
        let is_watched = identity.is_watched();
        (is_watched || !identity.is_administrator).then(|| Box::new(Self { is_watched, ..Self::default() }))
    }

    pub(crate) fn find(&mut self, destination: Destination<'_>, epoch: u64) -> Option<Arc<Permit>> {
        if std::mem::replace(&mut self.epoch, epoch) != epoch && !self.is_watched {
            self.forget();
        }
        let Destination { queue, queue_manager, topic, context } = destination;
        self.key.clear();
        self.key.extend([context as u8, topic.is_some().into()]);
        for name in [queue, queue_manager, topic.filter(|_| !self.is_watched).unwrap_or_default()] {
            // No text has this byte. What is cut is far too long for a name or a topic.
            self.key.push(0xFF);
            self.key.extend_from_slice(&name.as_bytes()[..name.len().min(MOST_BYTES)]);
        }
        self.known.get(self.key.as_slice()).cloned()
    }

    /// For what [`Self::find`] has just failed to find.
    pub(crate) fn add(&mut self, Destination { queue, queue_manager, topic, context }: Destination<'_>) -> Arc<Permit> {
        let (queue, queue_manager, topic) = (queue.into(), queue_manager.into(), topic.map(String::from));
        let bytes = 2 * self.key.len() + topic.as_ref().map_or(0, String::len) + OVERHEAD_BYTES;
        let permit = Arc::new(Permit { queue, queue_manager, topic, context });
        if self.bytes + bytes > if self.is_watched { MOST_WATCHED_BYTES } else { MOST_BYTES } {
            self.forget();
        }
        self.bytes += bytes;
        self.known.insert(self.key.as_slice().into(), permit.clone());
        permit
    }

    fn forget(&mut self) {
        self.known.clear();
        self.bytes = 0;
    }
}
