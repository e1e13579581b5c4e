//! The log thread: turns whatever is queued into one write and one sync, then answers the waiters.

use std::sync::Arc;
use std::time::{Duration, Instant};

use parking_lot::MutexGuard;

use crate::LogError;
use crate::file::Segment;
use crate::format::{
    BLOCK_DATA, BLOCK_HEADER, BlockHeader, Blocks, Record, Tag, WRITE_BLOCKS, blocks_below, bytes_in, start_of,
};
use crate::manifest::Marker;
use crate::state::{Phase, Shared, State, Waiter};

/// The quiet time before the marker is written. Were it written at once, most appends would queue behind its sync.
const IDLE: Duration = Duration::from_millis(5);
/// The buffer has this many blocks until a batch needs more, and again after so long without a write.
const SMALL_BUFFER: (u64, Duration) = (16, Duration::from_secs(5));

pub(crate) struct Writer {
    shared: Arc<Shared>,
    marker: Marker,
    buffer: Blocks,
    /// The number of the buffer's first block. All before it are durable.
    synced: u64,
    /// Finished blocks in the buffer, and stream bytes in the one after them.
    sealed: u64,
    used: usize,
    fresh: bool,
    has_vote: bool,
    segment: Option<Segment>,
    ready: Vec<Waiter>,
}

impl Writer {
    pub(crate) fn new(shared: Arc<Shared>, marker: Marker) -> Self {
        let synced = shared.state.lock().synced;
        let buffer = Blocks::new(SMALL_BUFFER.0);
        let (segment, ready) = (None, Vec::new());
        Self { shared, marker, buffer, synced, sealed: 0, used: 0, fresh: true, has_vote: false, segment, ready }
    }

    pub(crate) fn run(mut self) {
        let shared = self.shared.clone();
        let mut batch = Vec::new();
        let mut state = shared.state.lock();
        loop {
            let is_sound = state.failure.is_none();
            let result = if self.collect_ready(&mut state) {
                MutexGuard::unlocked(&mut state, || self.answer());
                Ok(())
            } else if is_sound && !state.queue.is_empty() {
                std::mem::swap(&mut batch, &mut state.queue);
                // The next batch starts a new block, so that a synced one is never rewritten.
                state.tail = start_of(blocks_below(state.tail));
                MutexGuard::unlocked(&mut state, || self.write_batch(&mut batch))
            } else if is_sound && self.marker.durable() < self.synced {
                let is_due = self.has_vote
                    || state.phase == Phase::Closing
                    || (shared.wake_writer.wait_for(&mut state, IDLE).timed_out() && state.waiters.is_empty());
                if is_due { MutexGuard::unlocked(&mut state, || self.marker.advance(self.synced)) } else { Ok(()) }
            } else if state.phase == Phase::Closing {
                state.phase = Phase::Closed;
                shared.wake_keeper.notify_one();
                return;
            } else if is_sound && self.buffer.count() > SMALL_BUFFER.0 {
                if shared.wake_writer.wait_for(&mut state, SMALL_BUFFER.1).timed_out() {
                    self.buffer = Blocks::new(SMALL_BUFFER.0);
                }
                Ok(())
            } else {
                shared.wake_writer.wait(&mut state);
                Ok(())
            };
            if let Err(error) = result {
                MutexGuard::unlocked(&mut state, || shared.fail(error));
            }
        }
    }

    /// Publishes what is synced, and takes the waiters whose outcome is known. True if there are any.
    fn collect_ready(&mut self, state: &mut State) -> bool {
        let position = start_of(self.synced);
        state.synced = self.synced;
        state.cache.evict(position, &self.shared.options);
        let failure = &state.failure;
        while let Some(mut waiter) = state.waiters.pop_front_if(|next| failure.is_some() || next.position <= position) {
            if let Some(error) = failure {
                waiter.outcome = Err(error.clone());
            } else if let Some(base) = waiter.base.take() {
                state.base = *base;
            }
            self.ready.push(waiter);
        }
        if state.retirable() > 0 || self.shared.needs_segment(state) {
            self.shared.wake_keeper.notify_one();
        }
        !self.ready.is_empty()
    }

    fn answer(&mut self) {
        self.ready.drain(..).for_each(|waiter| (waiter.done)(waiter.outcome));
    }

    fn write_batch(&mut self, batch: &mut Vec<Record>) -> Result<(), LogError> {
        self.fresh = true;
        self.has_vote = false;
        for record in batch.drain(..) {
            self.has_vote |= record.tag == Tag::Vote;
            self.put(&record.header())?;
            self.put(&record.payload)?;
        }
        self.seal();
        self.flush()
    }

    fn put(&mut self, mut data: &[u8]) -> Result<(), LogError> {
        while !data.is_empty() {
            if self.used == BLOCK_DATA {
                self.seal();
            }
            if self.sealed == WRITE_BLOCKS {
                self.flush()?;
                let shared = self.shared.clone();
                self.collect_ready(&mut shared.state.lock());
                self.answer();
            } else if self.sealed == self.buffer.count() {
                let small = std::mem::replace(&mut self.buffer, Blocks::new((self.sealed * 4).min(WRITE_BLOCKS)));
                self.buffer.get_mut(0, self.sealed).copy_from_slice(small.get(0, self.sealed));
            }
            let (part, rest) = data.split_at(data.len().min(BLOCK_DATA - self.used));
            self.buffer.get_mut(self.sealed, 1)[BLOCK_HEADER + self.used..][..part.len()].copy_from_slice(part);
            self.used += part.len();
            data = rest;
        }
        Ok(())
    }

    fn seal(&mut self) {
        let header =
            BlockHeader { number: self.synced + self.sealed, synced: self.synced, used: self.used, fresh: self.fresh };
        header.seal(self.buffer.get_mut(self.sealed, 1), self.shared.seed);
        self.sealed += 1;
        self.used = 0;
        self.fresh = false;
    }

    fn flush(&mut self) -> Result<(), LogError> {
        let mut block = self.synced;
        let mut data = self.buffer.get(0, self.sealed);
        while !data.is_empty() {
            let segment = match &mut self.segment {
                Some(segment) if block < segment.end => segment,
                stale => stale.insert(wait_for_segment(&self.shared, block)?),
            };
            let (part, rest) = data.split_at(data.len().min(bytes_in(segment.end - block) as usize));
            let began = Instant::now();
            segment.file.write(block - segment.first, part)?;
            segment.file.sync()?;
            self.shared.syncs.lock().add(began.elapsed());
            (block, data) = (segment.end, rest);
        }
        self.synced += std::mem::take(&mut self.sealed);
        // A vote must not be used while damage to it could pass as a torn tail. The marker's sync follows the answer.
        if self.has_vote { self.marker.write(self.synced) } else { Ok(()) }
    }
}

fn wait_for_segment(shared: &Shared, block: u64) -> Result<Segment, LogError> {
    let mut state = shared.state.lock();
    loop {
        if let Some(error) = &state.failure {
            return Err(error.clone());
        }
        if let Some(segment) = Segment::find(&state.segments, block) {
            return Ok(segment.clone());
        }
        shared.wake_keeper.notify_one();
        shared.wake_writer.wait(&mut state);
    }
}
