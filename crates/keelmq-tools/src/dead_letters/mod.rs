//! Listing dead letters, and handling them by a rules table.

mod handler;
mod names;
mod rules;
mod syntax;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;

pub use handler::{Handler, Notice};
use keelmq_client::{Result, Session};
use keelmq_content::headers::DeadLetterHeader;
use keelmq_model::{Command, ObjectKind, Reason, Verb};
pub use names::parse_reason;
pub use rules::Table;
pub use syntax::TableError;

use crate::{Scan, Selection};

/// Past this many, groups no longer tell destinations apart.
const MOST_GROUPS: usize = 10_000;

/// The dead letters with one reason and one destination. Messages without a header have reason 0 and no destination.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Group {
    pub reason: u32,
    pub queue: String,
    pub queue_manager: String,
    pub count: u64,
    pub oldest_ms: u64,
    pub newest_ms: u64,
}

/// The queue manager's `DEADQ`.
pub async fn default_queue(session: &Session) -> Result<String> {
    let mut display = Command { keywords: vec!["DEADQ".into()], ..Command::default() };
    display.set_verb(Verb::Display);
    display.set_kind(ObjectKind::QueueManager);
    let name = session.command(display).await?.first().map(|manager| manager.text("DEADQ").to_owned());
    name.filter(|name| !name.is_empty())
        .ok_or_else(|| Reason::UNKNOWN_OBJECT_NAME.because("the queue manager's DEADQ is blank, so name the queue"))
}

/// Groups the first `most` messages of a queue, the largest group first.
pub async fn summarize(session: &Session, queue: &str, most: u64) -> Result<Vec<Group>> {
    summarize_selected(session, queue, &Selection { range: 1..=most, ..Selection::default() }).await
}

pub async fn summarize_selected(session: &Session, queue: &str, selection: &Selection) -> Result<Vec<Group>> {
    let (mut scan, mut groups) = (Scan::open(session, queue, selection).await?, BTreeMap::new());
    while let Some(found) = scan.next_found().await? {
        let (mut key, time_ms) = match DeadLetterHeader::unwrap(&found.message) {
            Ok((header, _)) => ((header.reason, header.queue, header.queue_manager), header.put_time_ms),
            Err(_) => (Default::default(), found.message.descriptor().put_time_ms),
        };
        if groups.len() >= MOST_GROUPS && !groups.contains_key(&key) {
            key = (if groups.len() < 2 * MOST_GROUPS { key.0 } else { 0 }, "*".into(), "*".into());
        }
        let (count, oldest_ms, newest_ms) = groups.entry(key).or_insert((0, time_ms, time_ms));
        (*count, *oldest_ms, *newest_ms) = (*count + 1, time_ms.min(*oldest_ms), time_ms.max(*newest_ms));
    }
    let group = |((reason, queue, queue_manager), (count, oldest_ms, newest_ms))| Group {
        reason,
        queue,
        queue_manager,
        count,
        oldest_ms,
        newest_ms,
    };
    let mut groups: Vec<_> = groups.into_iter().map(group).collect();
    groups.sort_by_key(|group| std::cmp::Reverse(group.count));
    Ok(groups)
}
