//! Loading rows and fetching pages.

use bytes::Bytes;
use keelmq_model::storage::{Fetch, Index, Key, Page, Position, Queued, Selection};
use keelmq_model::{Id, PackedMessage};
use prost::Message as _;

use super::bundle::BundleReader;
use super::catalog::View;
use super::database::Database;
use super::run::{Entry, Group, Run};
use super::{Result, keys};
use crate::page::PageLimit;
use crate::{Loaded, StoreError};

pub(super) fn mark(database: &Database) -> Result<Option<Bytes>> {
    Ok(View::new(database).get(keys::MARK)?.map(Bytes::from))
}

pub(super) fn load(database: &Database) -> Result<Loaded> {
    let view = View::new(database);
    let mut rows = Vec::new();
    view.scan(keys::ROWS, keys::USAGES, |key, value| {
        rows.push((Bytes::copy_from_slice(&key[keys::ROWS.len()..]), Bytes::copy_from_slice(value)));
        Ok(true)
    })?;
    Ok(Loaded { mark: view.get(keys::MARK)?.map(Bytes::from), rows })
}

pub(super) fn fetch(database: &Database, fetch: &Fetch) -> Result<Page> {
    let _reading = database.readers.read();
    let view = View::new(database);
    let mut plan = Plan { view: &view, queue: fetch.queue, limit: PageLimit::new(fetch), entries: Vec::new() };
    match &fetch.selection {
        Selection::Range { from, until } => plan.range(*from, *until)?,
        Selection::Positions(positions) => plan.positions(positions)?,
        Selection::Matching { index, id, from } => plan.matching(*index, id, *from)?,
    }
    plan.read(database)
}

/// The messages of a page, chosen from the catalog alone.
struct Plan<'a> {
    view: &'a View<'a>,
    queue: u64,
    limit: PageLimit,
    /// With their backout counts.
    entries: Vec<(Entry, u32)>,
}

impl Plan<'_> {
    fn key(&self, position: Position) -> Key {
        Key { queue: self.queue, position }
    }

    /// Says whether all the selected messages of the run fitted.
    fn take(&mut self, run: &Run, selected: impl FnMut(&Entry) -> bool) -> bool {
        run.entries().filter(selected).all(|entry| {
            let admitted = self.limit.admit(entry.position, entry.extent.size);
            if admitted {
                let backout_count = run.backout_count(entry.slot);
                self.entries.push((entry, backout_count));
            }
            admitted
        })
    }

    fn range(&mut self, from: Position, until: Position) -> Result<()> {
        let view = self.view;
        view.scan_runs(self.key(from), |key, state| {
            let fitted = self.take(&view.run(key, state)?, |entry| (from..until).contains(&entry.position));
            Ok(fitted && key.position.next() < until)
        })
    }

    fn positions(&mut self, mut positions: &[Position]) -> Result<()> {
        while let Some(first) = positions.first()
            && let Some(run) = self.view.find_run(self.key(*first))?
        {
            let within;
            (within, positions) =
                positions.split_at(positions.iter().take_while(|one| **one <= run.key.position).count());
            if !self.take(&run, |entry| within.binary_search(&entry.position).is_ok()) {
                break;
            }
        }
        Ok(())
    }

    fn matching(&mut self, index: Index, id: &Id, from: Position) -> Result<()> {
        if id.is_none() {
            return Ok(());
        }
        let view = self.view;
        let [first, end] = [from, Position::END].map(|position| keys::index(self.key(position), index, id));
        view.scan(&first, &end, |key, value| {
            let Some(tag) = Group::decode(value)?.tag(id) else { return Ok(true) };
            let key = keys::run(self.queue, key)?;
            let run = view.run(key, view.required(&keys::state(key))?)?;
            Ok(self.take(&run, |entry| entry.position >= from && run.tags(index)[entry.slot] == tag))
        })
    }

    /// The messages share one allocation.
    fn read(self, database: &Database) -> Result<Page> {
        let mut buffer = Vec::with_capacity(self.entries.iter().map(|(entry, _)| entry.extent.size).sum());
        let mut reader = BundleReader::new(database);
        for (entry, _) in &self.entries {
            reader.read(entry.extent, |part| {
                buffer.extend_from_slice(part);
                Ok(())
            })?;
        }
        let mut buffer = Bytes::from(buffer);
        let mut messages = Vec::with_capacity(self.entries.len());
        for (entry, backout_count) in self.entries {
            let message = PackedMessage::from_bytes(buffer.split_to(entry.extent.size));
            let message = message.map_err(|error| StoreError::Damaged(error.to_string()))?;
            messages.push((entry.position, Queued { message, backout_count }));
        }
        Ok(Page { messages, complete_until: self.limit.complete_until })
    }
}
