//! What callers, the writer and the keeper share. Nobody does I/O or calls back while holding the lock.

use std::collections::VecDeque;
use std::time::Instant;

use parking_lot::{Condvar, Mutex};

use crate::cache::Cache;
use crate::file::Segment;
use crate::format::{BLOCK, CHUNK_BLOCKS, Record, block_of, blocks_below, record_size};
use crate::index::Index;
use crate::manifest::Base;
use crate::{Done, LogError, Options};

pub(crate) struct Shared {
    pub(crate) state: Mutex<State>,
    pub(crate) wake_writer: Condvar,
    pub(crate) wake_keeper: Condvar,
    pub(crate) options: Options,
    pub(crate) seed: u32,
    pub(crate) syncs: Mutex<crate::Syncs>,
}

impl Shared {
    /// Ends the log for good: after a failed write or sync, nobody knows what the disk holds.
    pub(crate) fn fail(&self, error: LogError) {
        tracing::error!(%error, "the recovery log has failed");
        self.state.lock().failure.get_or_insert(error);
        self.wake_writer.notify_one();
    }

    pub(crate) fn full_segment(&self) -> u64 {
        self.options.segment_bytes / BLOCK as u64
    }

    /// The blocks in the next new segment, and the room to keep ready. It grows with use, so that a new log starts
    /// at once and a quiet one stays small.
    pub(crate) fn next_segment(&self, state: &State) -> u64 {
        (2 * block_of(state.tail)).next_power_of_two().max(CHUNK_BLOCKS).min(self.full_segment())
    }

    pub(crate) fn needs_segment(&self, state: &State) -> bool {
        state.is_starved() || (!state.disk_full && state.room() < self.next_segment(state))
    }
}

/// An operation whose caller has not been told its outcome.
pub(crate) struct Waiter {
    /// It is durable once the stream is synced up to here.
    pub(crate) position: u64,
    pub(crate) since: Instant,
    pub(crate) outcome: Result<(), LogError>,
    /// What a purge allows the manifest to say, once it is durable.
    pub(crate) base: Option<Box<Base>>,
    pub(crate) done: Done,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Phase {
    Open,
    Closing,
    /// The writer has answered every waiter.
    Closed,
}

pub(crate) struct State {
    pub(crate) index: Index,
    pub(crate) cache: Cache,
    /// Records that the writer has not taken yet.
    pub(crate) queue: Vec<Record>,
    pub(crate) waiters: VecDeque<Waiter>,
    /// The position of the next record.
    pub(crate) tail: u64,
    /// Every block below this is durable.
    pub(crate) synced: u64,
    /// The newest base that rests only on durable records.
    pub(crate) base: Base,
    /// Contiguous up to block `end`, and all within the manifest.
    pub(crate) segments: Vec<Segment>,
    pub(crate) end: u64,
    pub(crate) disk_full: bool,
    pub(crate) failure: Option<LogError>,
    pub(crate) phase: Phase,
}

impl State {
    /// Makes a record visible and queues it. Its position is fixed here, so the writer never revisits the index.
    pub(crate) fn push(&mut self, record: Record) {
        self.index.apply(&record, self.tail);
        self.tail += record_size(record.length);
        self.queue.push(record);
    }

    /// Prepared blocks that no record has claimed.
    pub(crate) fn room(&self) -> u64 {
        self.end.saturating_sub(blocks_below(self.tail))
    }

    pub(crate) fn is_starved(&self) -> bool {
        blocks_below(self.tail) > self.end
    }

    /// How many of the oldest segments recovery no longer needs.
    pub(crate) fn retirable(&self) -> usize {
        self.segments.iter().take_while(|segment| segment.end <= block_of(self.base.position)).count()
    }
}
