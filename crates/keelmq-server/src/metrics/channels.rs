//! The metrics of channels, which only the active member runs.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fmt;

use keelmq_engine::measures::ActiveMeasures;
use keelmq_model::Object;

use super::page::{Page, Title};

/// Of message channels, and again of server-connection ones.
const MOST_CHANNELS: usize = 1000;

/// Each is the sum of these attributes.
#[rustfmt::skip]
const SUMS: &[(Title, &[&str])] = &[
    (("keelmq_channel_messages_total", "Messages moved since the channel started."), &["MSGS"]),
    (("keelmq_channel_bytes_total", "Bytes moved since it started."), &["BYTSSENT", "BYTSRCVD"]),
    (("keelmq_channel_batches_total", "Batches since it started."), &["BATCHES"]),
    (("keelmq_channel_waiting_messages", "Messages on its transmission queue."), &["XQMSGSA"]),
    (("keelmq_channel_unconfirmed_messages", "Messages in batches that are not confirmed."), &["CURMSGS"]),
];

fn labels(status: &Object) -> [(&'static str, &str); 3] {
    // A sender has one partner, whose name it may not know yet.
    let partner = if status.get("XMITQ").is_some() { "" } else { status.text("RQMNAME") };
    [("channel", &status.name), ("type", status.text("CHLTYPE")), ("partner", partner)]
}

pub(super) fn write(page: &mut Page, active: Option<&ActiveMeasures>) -> fmt::Result {
    let mut statuses: Vec<_> = active.iter().flat_map(|active| &active.channels).collect();
    statuses.sort_by_key(|status| ["RUNNING", "INACTIVE"].contains(&status.text("STATUS")));
    statuses.truncate(MOST_CHANNELS);
    // Several streams may have the same labels.
    let mut states = BTreeMap::<_, f64>::new();
    for status in &statuses {
        *states.entry((labels(status), [("status", status.text("STATUS"))])).or_default() += 1.0;
    }
    page.family(("keelmq_channel_status", "Instances of the channel that have this STATUS."), states)?;
    for (title, keywords) in SUMS {
        let mut sums = BTreeMap::<_, f64>::new();
        for status in &statuses {
            for value in keywords.iter().filter_map(|keyword| status.get(keyword)) {
                *sums.entry(labels(status)).or_default() += value.integer() as f64;
            }
        }
        page.family(*title, sums)?;
    }
    let mut entrances: Vec<_> = active.iter().flat_map(|active| &active.entrances).collect();
    entrances.sort_unstable_by_key(|(name, count)| (Reverse(*count), name));
    let series = entrances.iter().take(MOST_CHANNELS).map(|(name, count)| ([("channel", name)], *count as f64));
    page.family(("keelmq_channel_connections", "Sessions that are connected by the SVRCONN channel."), series)
}
