//! The background thread that makes, recycles and removes segments, so that the writer only ever overwrites.

use std::io::ErrorKind;
use std::sync::Arc;

use parking_lot::MutexGuard;

use crate::file::{BlockFile, Segment, remove, sync_names};
use crate::format::{Blocks, blocks_below};
use crate::manifest::Manifest;
use crate::state::{Phase, Shared, State};
use crate::{Disk, LogError};

/// What one call zeroes. A commit's write can queue behind it, and with 1 MiB that doubled the p99 of a put.
const ZEROED_BLOCKS: u64 = 32;

pub(crate) struct Keeper {
    pub(crate) shared: Arc<Shared>,
    pub(crate) disk: Box<dyn Disk>,
    pub(crate) manifest: BlockFile,
}

impl Keeper {
    pub(crate) fn run(self) {
        let mut state = self.shared.state.lock();
        while state.phase != Phase::Closed {
            if state.failure.is_some() {
                self.shared.wake_keeper.wait(&mut state);
            } else if let Err(error) = self.step(&mut state) {
                MutexGuard::unlocked(&mut state, || self.shared.fail(error));
            }
        }
    }

    fn step(&self, state: &mut MutexGuard<State>) -> Result<(), LogError> {
        let (retirable, tail) = (state.retirable(), state.tail);
        if retirable > 0 {
            let retired = state.segments.drain(..retirable).collect();
            let (end, room) = (state.end, state.room());
            state.disk_full = false;
            return MutexGuard::unlocked(state, || self.retire(retired, end, room));
        }
        if self.shared.needs_segment(state) {
            let (first, blocks) = (state.end, self.shared.next_segment(state));
            return MutexGuard::unlocked(state, || self.grow(first, blocks));
        }
        let enough = blocks_below(tail) + self.shared.next_segment(state);
        let needed = state.segments.partition_point(|segment| segment.first < enough);
        if needed == state.segments.len() {
            self.shared.wake_keeper.wait(state);
        } else if self.shared.wake_keeper.wait_for(state, self.shared.options.spare_linger).timed_out()
            && state.tail == tail
        {
            let surplus = state.segments.split_off(needed);
            state.end = surplus[0].first;
            return MutexGuard::unlocked(state, || self.store_manifest(None).and_then(|()| self.remove(&surplus)));
        }
        Ok(())
    }

    /// Moves purged segments to block `end` onwards, as far as spares are wanted, and removes the others.
    fn retire(&self, retired: Vec<Segment>, mut end: u64, room: u64) -> Result<(), LogError> {
        self.store_manifest(None)?;
        let full = self.shared.full_segment();
        let wanted = self.shared.options.spare_segments.saturating_sub((room / full) as usize);
        let (mut spares, mut surplus) = (Vec::new(), Vec::new());
        for segment in retired {
            if segment.end - segment.first == full && spares.len() < wanted {
                let file = segment.file.rename(&*self.disk, &Segment::name(end))?;
                spares.push(Segment { first: end, end: end + full, file });
                end += full;
            } else {
                surplus.push(segment);
            }
        }
        self.publish(spares)?;
        self.remove(&surplus)
    }

    fn grow(&self, first: u64, blocks: u64) -> Result<(), LogError> {
        let name = Segment::name(first);
        match self.make_file(&name, blocks) {
            Ok(file) => self.publish(vec![Segment { first, end: first + blocks, file }]),
            // The file is no part of the log yet, and a purge may well free a segment before one is needed.
            Err(error @ LogError::Io { kind: ErrorKind::StorageFull | ErrorKind::QuotaExceeded, .. }) => {
                let _ = self.disk.remove(&name);
                let mut state = self.shared.state.lock();
                if state.is_starved() && state.retirable() == 0 {
                    return Err(error);
                }
                state.disk_full = true;
                drop(state);
                tracing::warn!(%error, "no space for a spare recovery log segment");
                Ok(())
            }
            Err(error) => Err(error),
        }
    }

    /// Writing zeros first spares each later sync a journal commit.
    fn make_file(&self, name: &str, blocks: u64) -> Result<BlockFile, LogError> {
        let file = BlockFile::create(&*self.disk, name)?;
        file.allocate(blocks)?;
        let zeros = Blocks::new(ZEROED_BLOCKS.min(blocks));
        for block in (0..blocks).step_by(ZEROED_BLOCKS as usize) {
            file.write(block, zeros.get(0, ZEROED_BLOCKS.min(blocks - block)))?;
            // Slower syncs are better than a writer that waits for zeros.
            let state = self.shared.state.lock();
            if state.is_starved() || state.phase == Phase::Closed {
                break;
            }
        }
        file.sync()?;
        Ok(file)
    }

    /// The writer gets a segment only once recovery would miss it.
    fn publish(&self, segments: Vec<Segment>) -> Result<(), LogError> {
        let Some(end) = segments.last().map(|segment| segment.end) else { return Ok(()) };
        sync_names(&*self.disk)?;
        self.store_manifest(Some(end))?;
        let mut state = self.shared.state.lock();
        state.segments.extend(segments);
        state.end = end;
        drop(state);
        self.shared.wake_writer.notify_one();
        Ok(())
    }

    /// Records the current segments, and those about to follow them up to `new_end`.
    fn store_manifest(&self, new_end: Option<u64>) -> Result<(), LogError> {
        let state = self.shared.state.lock();
        let blocks = state.segments.first().map_or(state.end, |segment| segment.first)..new_end.unwrap_or(state.end);
        let manifest = Manifest { seed: self.shared.seed, blocks, synced: state.synced, base: state.base.clone() };
        drop(state);
        manifest.store(&self.manifest)
    }

    fn remove(&self, segments: &[Segment]) -> Result<(), LogError> {
        segments.iter().try_for_each(|segment| remove(&*self.disk, &segment.file.name))
    }
}
