//! The newest entries, in memory. Always a suffix of what the index holds.

use std::collections::VecDeque;
use std::ops::Range;

use crate::{Entry, Options};

#[derive(Default)]
pub(crate) struct Cache {
    /// Each with the position at which its record ends.
    entries: VecDeque<(Entry, u64)>,
    bytes: u64,
}

impl Cache {
    pub(crate) fn push(&mut self, entry: Entry, end: u64) {
        self.bytes += entry.payload.len() as u64;
        self.entries.push_back((entry, end));
    }

    /// Every entry from this index onwards is here.
    pub(crate) fn first(&self) -> u64 {
        self.entries.front().map_or(u64::MAX, |(entry, _)| entry.index)
    }

    /// The cached part of `range`, which must not end beyond the log.
    pub(crate) fn get(&self, range: Range<u64>) -> Vec<Entry> {
        let start = range.start.max(self.first());
        if start >= range.end {
            return Vec::new();
        }
        let offsets = (start - self.first()) as usize..(range.end - self.first()) as usize;
        self.entries.range(offsets).map(|(entry, _)| entry.clone()).collect()
    }

    pub(crate) fn keep_only(&mut self, held: Range<u64>) {
        while let Some((entry, _)) = self.entries.pop_back_if(|(entry, _)| !held.contains(&entry.index)) {
            self.bytes -= entry.payload.len() as u64;
        }
        while let Some((entry, _)) = self.entries.pop_front_if(|(entry, _)| !held.contains(&entry.index)) {
            self.bytes -= entry.payload.len() as u64;
        }
    }

    pub(crate) fn evict_through(&mut self, index: u64, synced: u64) {
        while let Some((entry, _)) = self.entries.pop_front_if(|(entry, end)| entry.index <= index && *end <= synced) {
            self.bytes -= entry.payload.len() as u64;
        }
        self.entries.shrink_to(2 * self.entries.len());
    }

    /// Meets the limits as far as it can without losing an entry that ends beyond position `synced`.
    pub(crate) fn evict(&mut self, synced: u64, options: &Options) {
        while (self.bytes > options.cache_bytes || self.entries.len() > options.cache_entries)
            && let Some((entry, _)) = self.entries.pop_front_if(|(_, end)| *end <= synced)
        {
            self.bytes -= entry.payload.len() as u64;
        }
    }
}
