//! Following one business transaction from queue to queue.

use std::collections::BTreeSet;

use keelmq_model::Id;

use crate::search::Key;
use crate::{Archive, Entry, FieldPath, Query, Result};

/// An id that many transactions share, such as a subscription's, would lead to all of them.
pub const MOST_FOLLOWED: usize = 10_000;
/// Each looks through the archive once.
const MOST_FIELD_ROUNDS: usize = 8;
const IDS_AT_ONCE: usize = 500;
/// Longer values, and those past [`MOST_FOLLOWED`], link nothing.
const VALUE_BYTES: usize = 1024;

#[derive(Default)]
pub struct Trail {
    keys: BTreeSet<Key>,
    /// It stopped at a limit.
    pub is_cut: bool,
    ids: BTreeSet<Id>,
    new_ids: Vec<Id>,
    values: BTreeSet<String>,
}

impl Trail {
    /// In the order of their times.
    pub fn numbers(&self) -> impl Iterator<Item = u64> {
        self.keys.iter().map(|key| key.1)
    }

    fn gather(&mut self, archive: &Archive, query: &Query, links: &[FieldPath], needs_value: bool) -> Result<()> {
        let mut search = archive.search(query)?;
        while !self.is_cut
            && let Some(Entry { number, time_ms, message, .. }) = search.next_entry()?
        {
            let values = links.iter().flat_map(|path| path.values(&message));
            let values: Vec<_> = values.filter(|it| (1..=VALUE_BYTES).contains(&it.len()) && it != "null").collect();
            if self.keys.contains(&(time_ms, number))
                || (needs_value && !values.iter().any(|it| self.values.contains(it)))
            {
                continue;
            }
            self.is_cut = self.keys.len() == MOST_FOLLOWED;
            self.keys.extend((!self.is_cut).then_some((time_ms, number)));
            self.values.extend(values.into_iter().take(MOST_FOLLOWED.saturating_sub(self.values.len())));
            let ids = [message.id(), message.correlation_id()];
            self.new_ids.extend(ids.into_iter().filter(|id| !id.is_none() && self.ids.insert(*id)));
        }
        Ok(())
    }
}

impl Archive {
    /// The messages that `start` finds, and all within its times that are linked to those: by a message id or a
    /// correlation id, or by a value of one of the `links`.
    pub fn follow(&self, start: &Query, links: &[FieldPath]) -> Result<Trail> {
        let (mut trail, times) =
            (Trail::default(), Query { since_ms: start.since_ms, until_ms: start.until_ms, ..Query::default() });
        trail.gather(self, start, links, false)?;
        let mut values_sought = 0;
        for _ in 0..=MOST_FIELD_ROUNDS {
            while !trail.new_ids.is_empty() {
                let ids = trail.new_ids.split_off(trail.new_ids.len().saturating_sub(IDS_AT_ONCE));
                trail.gather(self, &Query { ids, ..times.clone() }, links, false)?;
            }
            if std::mem::replace(&mut values_sought, trail.values.len()) == trail.values.len() {
                return Ok(trail);
            }
            trail.gather(self, &times, links, true)?;
        }
        Ok(Trail { is_cut: true, ..trail })
    }
}
