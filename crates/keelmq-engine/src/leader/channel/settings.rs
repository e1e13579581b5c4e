//! A channel's enforced attributes, read once.

use keelmq_model::{Compression, Object, ObjectKind, limits, parse_connection_list};

/// However few retries are allowed, a channel outlasts its partner's failover.
const LEAST_PATIENCE_MS: u64 = 3000;

pub(crate) const CLUSTER_QUEUE_PREFIX: &str = "SYSTEM.CLUSTER.TRANSMIT.";

pub(super) struct ChannelSettings {
    pub(super) cluster: bool,
    pub(super) addresses: Vec<String>,
    pub(super) queue: String,
    pub(super) batch_messages: usize,
    pub(super) batch_bytes: usize,
    pub(super) message_bytes: usize,
    pub(super) idle_ms: Option<u64>,
    /// The short and the long retries: how many, and the milliseconds that each stands for.
    retries: [(u64, u64); 2],
    /// For how long, and at most how far apart, a put that may yet succeed is tried.
    pub(super) put_patience_ms: u64,
    pub(super) put_pause_ms: u64,
    pub(super) dead_letters: bool,
    /// `PUTAUT(CTX)`.
    pub(super) puts_as_user: bool,
    pub(super) converts: bool,
    pub(super) drops_properties: bool,
    /// In order of preference.
    pub(super) compressions: Vec<Compression>,
}

impl From<&Object> for ChannelSettings {
    fn from(channel: &Object) -> Self {
        // The table's ranges keep every number, and these products, within their fields.
        let number = |keyword| channel.integer(keyword) as u64;
        let compressions = channel.list("COMPMSG").flat_map(|word| match word {
            "NONE" => &[Compression::None][..],
            "ZLIBFAST" => &[Compression::ZlibFast],
            "ZLIBHIGH" => &[Compression::ZlibHigh],
            "ANY" => &[Compression::Lz4, Compression::ZlibFast, Compression::ZlibHigh, Compression::None],
            _ => &[Compression::Lz4],
        });
        let cluster = is_cluster(channel);
        Self {
            cluster,
            addresses: parse_connection_list(channel.text("CONNAME")).unwrap_or_default(),
            queue: if cluster { cluster_queue_name(&channel.name) } else { channel.text("XMITQ").into() },
            batch_messages: number("BATCHSZ").max(1) as usize,
            batch_bytes: Some(number("BATCHLIM") as usize * 1024).filter(|bytes| *bytes > 0).unwrap_or(usize::MAX),
            message_bytes: message_limit(channel),
            idle_ms: Some(number("DISCINT") * 1000).filter(|time| *time > 0),
            retries: [("SHORTRTY", "SHORTTMR"), ("LONGRTY", "LONGTMR")]
                .map(|(count, seconds)| (number(count), number(seconds).max(1) * 1000)),
            put_patience_ms: number("MRRTY") * number("MRTMR"),
            put_pause_ms: number("MRTMR"),
            dead_letters: channel.is("USEDLQ", "YES"),
            puts_as_user: channel.is("PUTAUT", "CTX"),
            converts: channel.is("CONVERT", "YES"),
            drops_properties: channel.is("PROPCTL", "NONE"),
            compressions: compressions.copied().collect(),
        }
    }
}

impl ChannelSettings {
    /// The short and long retries that are left after an outage this long. They pass with their intervals.
    pub(super) fn retries_left(&self, mut outage_ms: u64) -> [u64; 2] {
        self.retries.map(|(count, interval_ms)| {
            let left = count.saturating_sub(outage_ms / interval_ms);
            outage_ms = outage_ms.saturating_sub(count.saturating_mul(interval_ms));
            left
        })
    }

    pub(super) fn gives_up(&self, outage_ms: u64) -> bool {
        outage_ms >= LEAST_PATIENCE_MS && self.retries_left(outage_ms) == [0, 0]
    }
}

/// A cluster sender is defined by its partner's cluster receiver, once that is known.
pub(super) fn is_cluster(channel: &Object) -> bool {
    matches!(channel.kind(), ObjectKind::ClusterSenderChannel | ObjectKind::ClusterReceiverChannel)
}

/// Every cluster sender has a transmission queue of its own, so that one backlog delays no other.
pub(crate) fn cluster_queue_name(channel: &str) -> String {
    format!("{CLUSTER_QUEUE_PREFIX}{channel}")
}

/// `MAXMSGL(0)` leaves it to the queue manager.
pub(crate) fn message_limit(channel: &Object) -> usize {
    Some(channel.integer("MAXMSGL") as usize).filter(|bytes| *bytes > 0).unwrap_or(limits::MESSAGE_BYTES)
}
