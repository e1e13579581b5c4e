//! Reading the catalog as of one moment, and changing it in one step.

use std::ops::Range;

use keelmq_model::storage::{Key, Position};
use prost::Message;
use rocksdb::{DBRawIterator, ReadOptions, Snapshot};

use super::database::{Database, Family};
use super::run::{Run, State};
use super::{Result, keys};
use crate::StoreError;

pub(super) struct View<'a>(Snapshot<'a>);

impl<'a> View<'a> {
    pub(super) fn new(database: &'a Database) -> Self {
        Self(database.rocks.snapshot())
    }

    pub(super) fn get(&self, key: &[u8]) -> Result<Option<Vec<u8>>> {
        Ok(self.0.get(key)?)
    }

    pub(super) fn record<T: Message + Default>(&self, key: &[u8]) -> Result<Option<T>> {
        Ok(self.0.get_pinned(key)?.map(|value| T::decode(&*value)).transpose()?)
    }

    /// A record that another one refers to.
    pub(super) fn required<T: Message + Default>(&self, key: &[u8]) -> Result<T> {
        self.record(key)?.ok_or_else(|| StoreError::Damaged(format!("the catalog lacks the key {key:02x?}")))
    }

    pub(super) fn run(&self, key: Key, state: State) -> Result<Run> {
        Run::new(key, state, self.required(&keys::layout(key))?)
    }

    /// Visits the keys from `from`, without `until`, for as long as `visit` returns true.
    pub(super) fn scan(
        &self,
        from: &[u8],
        until: &[u8],
        mut visit: impl FnMut(&[u8], &[u8]) -> Result<bool>,
    ) -> Result<()> {
        let mut iterator = self.iterator(until);
        iterator.seek(from);
        while let Some((key, value)) = iterator.item() {
            if !visit(key, value)? {
                break;
            }
            iterator.next();
        }
        Ok(iterator.status()?)
    }

    /// Visits the runs of a queue that end at `from` or later.
    pub(super) fn scan_runs(&self, from: Key, mut visit: impl FnMut(Key, State) -> Result<bool>) -> Result<()> {
        let until = keys::state(Key { position: Position::END, ..from });
        self.scan(&keys::state(from), &until, |key, value| visit(keys::run(from.queue, key)?, State::decode(value)?))
    }

    /// The only run that may hold a message.
    pub(super) fn find_run(&self, message: Key) -> Result<Option<Run>> {
        let mut found = None;
        self.scan_runs(message, |key, state| {
            found = Some(self.run(key, state)?);
            Ok(false)
        })?;
        Ok(found)
    }

    fn iterator(&self, until: &[u8]) -> DBRawIterator<'_> {
        let mut options = ReadOptions::default();
        options.set_iterate_upper_bound(until);
        self.0.raw_iterator_opt(options)
    }
}

/// Changes in any order, each to a different key.
#[derive(Default)]
pub(super) struct Changes {
    /// Each key, followed by its value.
    bytes: Vec<u8>,
    /// A key, and where its value ends. `None` deletes it.
    entries: Vec<(Range<usize>, Option<std::num::NonZeroUsize>)>,
    purged: Vec<u64>,
}

impl Changes {
    pub(super) fn delete(&mut self, key: &[u8]) {
        let key = self.append(key);
        self.entries.push((key, None));
    }

    pub(super) fn put(&mut self, key: &[u8], value: &[u8]) {
        self.put_with(key, |bytes| bytes.extend_from_slice(value));
    }

    pub(super) fn put_record(&mut self, key: &[u8], record: &impl Message) {
        self.put_with(key, |bytes| record.encode_raw(bytes));
    }

    /// Deletes the queue's earlier keys. Those put in the same step stay.
    pub(super) fn purge(&mut self, queue: u64) {
        self.purged.push(queue);
    }

    fn put_with(&mut self, key: &[u8], value: impl FnOnce(&mut Vec<u8>)) {
        let key = self.append(key);
        value(&mut self.bytes);
        // No key is empty, so the end is not zero.
        self.entries.push((key, std::num::NonZeroUsize::new(self.bytes.len())));
    }

    fn append(&mut self, key: &[u8]) -> Range<usize> {
        self.bytes.extend_from_slice(key);
        self.bytes.len() - key.len()..self.bytes.len()
    }

    pub(super) fn commit(self, database: &Database) -> Result<()> {
        let Self { bytes, mut entries, purged } = self;
        entries.sort_unstable_by_key(|(key, _)| &bytes[key.clone()]);
        database.ingest(Family::Catalog, |file| {
            for [from, until] in purged.into_iter().map(keys::queue) {
                file.delete_range(from, until)?;
            }
            for (key, end) in entries {
                match end {
                    Some(end) => file.put(&bytes[key.clone()], &bytes[key.end..end.get()])?,
                    None => file.delete(&bytes[key])?,
                }
            }
            Ok(())
        })
    }
}
