//! What the records add up to: where each entry is, the vote, and the last purge.

use std::collections::VecDeque;
use std::ops::Range;

use bytes::Bytes;

use crate::EntryId;
use crate::format::{Record, Tag};
use crate::manifest::Base;

#[derive(Clone, Copy)]
pub(crate) struct Slot {
    pub(crate) position: u64,
    pub(crate) length: u32,
}

pub(crate) struct Index {
    /// The index of `slots[0]`.
    first: u64,
    slots: VecDeque<Slot>,
    /// The id at which each run of one term and leader starts, which keeps those out of the slots.
    runs: VecDeque<EntryId>,
    pub(crate) purged: Option<EntryId>,
    pub(crate) vote: Option<Bytes>,
}

impl Index {
    pub(crate) fn new(base: Base) -> Self {
        Self { first: 0, slots: VecDeque::new(), runs: VecDeque::new(), purged: base.purged, vote: base.vote }
    }

    /// A base from which replay gives this index, when the stream ends at `tail`.
    pub(crate) fn base(&self, tail: u64) -> Base {
        let position = self.slots.front().map_or(tail, |slot| slot.position);
        Base { position, purged: self.purged, vote: self.vote.clone() }
    }

    pub(crate) fn held(&self) -> Range<u64> {
        self.first..self.first + self.slots.len() as u64
    }

    pub(crate) fn last(&self) -> Option<EntryId> {
        self.runs.back().map(|run| EntryId { index: self.held().end - 1, ..*run }).or(self.purged)
    }

    pub(crate) fn is_purged(&self, index: u64) -> bool {
        self.purged.is_some_and(|purged| index <= purged.index)
    }

    /// Says why `index` cannot be appended next, if it cannot.
    pub(crate) fn check_next(&self, index: u64) -> Result<(), String> {
        if self.is_purged(index) {
            Err(format!("entry {index} is already purged"))
        } else if !self.slots.is_empty() && index != self.held().end {
            Err(format!("entry {index} does not follow entry {}", self.held().end - 1))
        } else {
            Ok(())
        }
    }

    pub(crate) fn apply(&mut self, record: &Record, position: u64) {
        let id = record.id;
        match record.tag {
            Tag::Entry => {
                if self.slots.is_empty() {
                    self.first = id.index;
                }
                if self.runs.back().is_none_or(|run| (run.term, run.leader) != (id.term, id.leader)) {
                    self.runs.push_back(id);
                }
                self.slots.push_back(Slot { position, length: record.length });
            }
            Tag::Vote => self.vote = Some(record.payload.clone()),
            Tag::Truncate => {
                self.slots.truncate(self.count_below(id.index));
                while self.runs.pop_back_if(|run| run.index >= id.index).is_some() {}
            }
            Tag::Purge if self.is_purged(id.index) => {}
            Tag::Purge => {
                let count = self.count_below(id.index.saturating_add(1));
                self.slots.drain(..count);
                self.first += count as u64;
                self.purged = Some(id);
                while self.runs.get(1).is_some_and(|run| run.index <= self.first) {
                    self.runs.pop_front();
                }
            }
        }
        if self.slots.is_empty() {
            self.runs.clear();
        }
    }

    fn count_below(&self, index: u64) -> usize {
        (index.clamp(self.first, self.held().end) - self.first) as usize
    }

    /// The slots of the held entries in `range`.
    pub(crate) fn slots(&self, range: Range<u64>) -> impl Iterator<Item = Slot> {
        let start = self.count_below(range.start);
        self.slots.range(start..self.count_below(range.end).max(start)).copied()
    }

    /// The held part of `range`, cut where payloads pass `max_bytes` but never to nothing.
    pub(crate) fn select(&self, range: Range<u64>, max_bytes: usize) -> Range<u64> {
        let start = range.start.max(self.first);
        let (mut end, mut total) = (start, 0);
        for slot in self.slots(range) {
            total += u64::from(slot.length);
            if total > max_bytes as u64 && end > start {
                break;
            }
            end += 1;
        }
        start..end
    }

    pub(crate) fn bytes_after(&self, index: u64, tail: u64) -> u64 {
        self.slots.get(self.count_below(index.saturating_add(1))).map_or(0, |slot| tail - slot.position)
    }

    pub(crate) fn index_keeping(&self, bytes: u64, tail: u64) -> Option<u64> {
        // The last entry with enough from it onwards must stay, unless nothing need stay.
        let enough = self.slots.partition_point(|slot| tail - slot.position >= bytes);
        let highest = enough.checked_sub(if bytes == 0 { 1 } else { 2 })?;
        Some(self.first + highest as u64)
    }
}
