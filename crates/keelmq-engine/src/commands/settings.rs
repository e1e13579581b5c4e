//! The enforced attributes, read once so that the message path never looks one up.

use keelmq_model::{Binding, Object, limits};

/// What a message takes from the first definition on its way.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct Defaults {
    pub priority: u32,
    pub persistent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub max_depth: u64,
    pub max_bytes: u64,
    pub max_message_bytes: usize,
    pub put_enabled: bool,
    pub get_enabled: bool,
    pub shareable: bool,
    pub exclusive_by_default: bool,
    pub defaults: Defaults,
    pub fifo: bool,
    pub transmission: bool,
    pub clustered: bool,
    pub binding: Binding,
    pub follows_demand: bool,
    /// `CAPEXPRY`.
    pub longest_ms: Option<u64>,
    pub backout_threshold: u32,
    pub trigger: Option<Trigger>,
    pub trigger_priority: u32,
    /// `STRMQOS`, if there is a `STREAMQ`.
    pub streaming: Option<Streaming>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Streaming {
    BestEffort,
    MustDuplicate,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Trigger {
    First,
    Every,
    Depth(u64),
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) struct ManagerSettings {
    pub max_message_bytes: usize,
    pub max_handles: usize,
    pub max_uncommitted: usize,
    pub most_recent_channels: usize,
    pub max_property_bytes: usize,
    pub character_set: u32,
    /// How long a co-operative mark lasts, unless that is for ever.
    pub mark_ms: Option<u64>,
}

impl From<&Object> for QueueSettings {
    fn from(queue: &Object) -> Self {
        let clustered = !queue.text("CLUSTER").is_empty() || !queue.text("CLUSNL").is_empty();
        // The table's ranges keep every number within its field.
        Self {
            max_depth: queue.integer("MAXDEPTH") as u64,
            max_bytes: (queue.integer("MAXFSIZE") as u64) << 20,
            max_message_bytes: queue.integer("MAXMSGL") as usize,
            put_enabled: queue.is("PUT", "ENABLED"),
            get_enabled: queue.is("GET", "ENABLED"),
            shareable: queue.is("SHARE", "YES"),
            exclusive_by_default: queue.is("DEFSOPT", "EXCL"),
            defaults: Defaults { priority: queue.integer("DEFPRTY") as u32, persistent: queue.is("DEFPSIST", "YES") },
            fifo: queue.is("MSGDLVSQ", "FIFO"),
            transmission: queue.is("USAGE", "XMITQ"),
            clustered,
            binding: match queue.text("DEFBIND") {
                "NOTFIXED" => Binding::NotFixed,
                "GROUP" => Binding::Group,
                _ => Binding::Open,
            },
            follows_demand: clustered && queue.is("CLWLPLCY", "DEMAND"),
            longest_ms: (queue.integer("CAPEXPRY") as u64).checked_mul(100).filter(|time_ms| *time_ms > 0),
            backout_threshold: queue.integer("BOTHRESH") as u32,
            trigger: match queue.text("TRIGTYPE") {
                _ if !queue.is("TRIGGER", "YES") => None,
                "FIRST" => Some(Trigger::First),
                "EVERY" => Some(Trigger::Every),
                "DEPTH" => Some(Trigger::Depth(queue.integer("TRIGDPTH") as u64)),
                _ => None,
            },
            trigger_priority: queue.integer("TRIGMPRI") as u32,
            streaming: match queue.text("STRMQOS") {
                _ if queue.text("STREAMQ").is_empty() || queue.is("USAGE", "XMITQ") => None,
                "MUSTDUP" => Some(Streaming::MustDuplicate),
                _ => Some(Streaming::BestEffort),
            },
        }
    }
}

impl From<&Object> for ManagerSettings {
    fn from(queue_manager: &Object) -> Self {
        let number = |keyword| queue_manager.integer(keyword) as usize;
        Self {
            max_message_bytes: number("MAXMSGL"),
            max_handles: number("MAXHANDS"),
            max_uncommitted: number("MAXUMSGS").min(limits::UNIT_MESSAGES),
            most_recent_channels: number("CLWLMRUC"),
            max_property_bytes: number("MAXPROPL"),
            character_set: number("CCSID") as u32,
            mark_ms: Some(queue_manager.integer("MARKINT")).filter(|ms| *ms != i64::MAX).map(|ms| ms as u64),
        }
    }
}

pub(crate) fn dead_letter_queue(queue_manager: &Object) -> &str {
    queue_manager.text("DEADQ")
}
