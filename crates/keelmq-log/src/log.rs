//! The handle that callers use.

use std::ops::Range;
use std::path::Path;
use std::sync::Arc;
use std::thread::{self, JoinHandle, ThreadId};
use std::time::Instant;

use bytes::Bytes;
use parking_lot::{Condvar, Mutex};

use crate::disk::Directory;
use crate::file::Segment;
use crate::format::{BLOCK, Record, Tag, block_of, blocks_below, record_size, start_of};
use crate::index::Slot;
use crate::keeper::Keeper;
use crate::manifest::Base;
use crate::reader::Reader;
use crate::recovery::{Recovered, recover};
use crate::state::{Phase, Shared, State, Waiter};
use crate::writer::Writer;
use crate::{Disk, Done, Entry, EntryId, LogError, MAX_PAYLOAD_BYTES, MAX_VOTE_BYTES, Options};

/// An open recovery log. Clones share it.
///
/// Every change is visible on return and durable when its [`Done`] is called; a crash keeps a prefix of the
/// changes. Nothing here blocks to slow a caller down, so callers must limit what they leave unanswered.
#[derive(Clone)]
pub struct Log(Arc<Running>);

struct Running {
    shared: Arc<Shared>,
    threads: Mutex<Vec<JoinHandle<()>>>,
    writer: Option<ThreadId>,
}

impl Running {
    fn close(&self) {
        let mut state = self.shared.state.lock();
        if state.phase == Phase::Open {
            state.phase = if self.writer.is_some() { Phase::Closing } else { Phase::Closed };
        }
        drop(state);
        self.shared.wake_writer.notify_one();
        self.shared.wake_keeper.notify_one();
        // A callback may close the log, and its thread cannot wait for itself.
        if self.writer != Some(thread::current().id()) {
            // The writer first: if it panicked, the keeper never ends and must not be joined.
            let _ = self.threads.lock().drain(..).rev().try_for_each(JoinHandle::join);
        }
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        self.close();
    }
}

fn spawn(name: &str, work: impl FnOnce() + Send + 'static) -> Result<JoinHandle<()>, LogError> {
    thread::Builder::new().name(name.to_owned()).spawn(work).map_err(LogError::io("start", "thread"))
}

impl Log {
    /// Opens the log in `dir`, or creates both. The directory stays locked until the log is closed.
    pub fn open(dir: &Path, options: Options) -> Result<Log, LogError> {
        let disk = Directory::lock(dir).map_err(LogError::io("open", &dir.display().to_string()))?;
        if keelmq_faults::is_controlled() {
            return Self::open_on(crate::injected::InjectedDisk::new(disk), options);
        }
        Self::open_on(disk, options)
    }

    /// As [`Log::open`], on any disk. All that the log holds on return is durable.
    pub fn open_on(disk: impl Disk, options: Options) -> Result<Log, LogError> {
        let size = options.segment_bytes;
        if size == 0 || !size.is_multiple_of(BLOCK as u64) {
            return Err(LogError::Invalid(format!("segment size {size} is not a positive multiple of {BLOCK}")));
        }
        let Recovered { state, seed, manifest, marker } = recover(&disk)?;
        let (wake_writer, wake_keeper) = (Condvar::new(), Condvar::new());
        let shared = Arc::new(Shared {
            state: Mutex::new(state),
            wake_writer,
            wake_keeper,
            options,
            seed,
            syncs: Mutex::default(),
        });
        let keeper = Keeper { shared: shared.clone(), disk: Box::new(disk), manifest };
        let writer = Writer::new(shared.clone(), marker);

        let threads = Mutex::new(vec![spawn("log-keeper", || keeper.run())?]);
        let mut running = Running { shared, threads, writer: None };
        let writer = spawn("log-writer", || writer.run())?;
        running.writer = Some(writer.thread().id());
        running.threads.get_mut().push(writer);
        Ok(Log(Arc::new(running)))
    }

    /// Adds entries with consecutive indexes after the last. When the log holds none, the first may have any index
    /// above [`Log::purged`]. If this returns an error then nothing changed, and `done` gets that error too.
    pub fn append(&self, entries: Vec<Entry>, done: Done) -> Result<(), LogError> {
        self.submit(done, |state| {
            check_entries(state, &entries).map_err(LogError::Invalid)?;
            for entry in entries {
                state.push(Record::entry(&entry));
                state.cache.push(entry, state.tail);
            }
            Ok(None)
        })
    }

    /// Replaces the vote, of at most [`MAX_VOTE_BYTES`].
    pub fn save_vote(&self, vote: Bytes, done: Done) {
        let _ = self.submit(done, |state| {
            if vote.len() > MAX_VOTE_BYTES {
                return Err(LogError::Invalid(format!("a vote of {} bytes is over {MAX_VOTE_BYTES}", vote.len())));
            }
            state.push(Record::new(Tag::Vote, EntryId::default(), vote));
            Ok(None)
        });
    }

    /// Removes entry `index` and all after it.
    pub fn truncate_from(&self, index: u64, done: Done) {
        let _ = self.submit(done, |state| {
            if index < state.index.held().end {
                state.push(Record::new(Tag::Truncate, EntryId { index, ..EntryId::default() }, Bytes::new()));
                state.cache.keep_only(state.index.held());
            }
            Ok(None)
        });
    }

    /// Removes entry `id.index` and all before it. It may be past the end. A purge never moves backwards.
    pub fn purge_through(&self, id: EntryId, done: Done) {
        let _ = self.submit(done, |state| {
            if state.index.is_purged(id.index) {
                return Ok(None);
            }
            state.push(Record::new(Tag::Purge, id, Bytes::new()));
            state.cache.keep_only(state.index.held());
            Ok(Some(Box::new(state.index.base(state.tail))))
        });
    }

    /// Makes a change, if the log is sound, and queues `done` behind all earlier ones either way.
    fn submit(
        &self,
        done: Done,
        change: impl FnOnce(&mut State) -> Result<Option<Box<Base>>, LogError>,
    ) -> Result<(), LogError> {
        let (shared, since) = (&self.0.shared, Instant::now());
        let mut state = shared.state.lock();
        let changed = match &state.failure {
            Some(error) => Err(error.clone()),
            None if state.phase != Phase::Open => Err(LogError::Closed),
            None => change(&mut state),
        };
        let (base, outcome) = changed.map_or_else(|error| (None, Err(error)), |base| (base, Ok(())));
        if state.phase == Phase::Closed {
            drop(state);
            done(outcome.clone());
        } else {
            let position = state.tail;
            state.waiters.push_back(Waiter { position, since, outcome: outcome.clone(), base, done });
            drop(state);
            shared.wake_writer.notify_one();
        }
        outcome
    }

    /// The last vote saved.
    pub fn vote(&self) -> Option<Bytes> {
        self.0.shared.state.lock().index.vote.clone()
    }

    /// The highest id purged.
    pub fn purged(&self) -> Option<EntryId> {
        self.0.shared.state.lock().index.purged
    }

    /// The last entry's id, or [`Log::purged`] when the log holds none.
    pub fn last(&self) -> Option<EntryId> {
        self.0.shared.state.lock().index.last()
    }

    /// As [`Log::read`], with no I/O: `None` if the first entry wanted is only on disk.
    pub fn read_cached(&self, range: Range<u64>, max_bytes: usize) -> Option<Vec<Entry>> {
        let state = self.0.shared.state.lock();
        let range = state.index.select(range, max_bytes);
        (range.is_empty() || range.start >= state.cache.first()).then(|| state.cache.get(range))
    }

    /// Frees the memory of entry `index` and all before it, as far as they are synced.
    pub fn uncache_through(&self, index: u64) {
        let mut state = self.0.shared.state.lock();
        let synced = start_of(state.synced);
        state.cache.evict_through(index, synced);
    }

    /// The entries that the log holds in `range`, as they were at one instant. Stops before their payloads pass
    /// `max_bytes`, but not before the first. May block on the disk.
    pub fn read(&self, range: Range<u64>, max_bytes: usize) -> Result<Vec<Entry>, LogError> {
        let shared = &self.0.shared;
        loop {
            let state = shared.state.lock();
            let range = state.index.select(range.clone(), max_bytes);
            let cached = state.cache.get(range.clone());
            let slots: Vec<Slot> = state.index.slots(range.start..range.end.min(state.cache.first())).collect();
            let (Some(first), Some(last)) = (slots.first(), slots.last()) else { return Ok(cached) };
            let blocks = block_of(first.position)..blocks_below(last.position + record_size(last.length));
            let is_wanted = |segment: &&Segment| segment.first < blocks.end && blocks.start < segment.end;
            let segments: Vec<Segment> = state.segments.iter().filter(is_wanted).cloned().collect();
            drop(state);

            let result = read_slots(Reader::new(&segments, shared.seed, first.position, blocks.end), &slots);
            let Err(error) = result else {
                return result.map(|entries| entries.into_iter().chain(cached).collect());
            };
            // It is not damage if the segment was recycled under us, by this log or by its successor.
            let state = shared.state.lock();
            if state.phase == Phase::Closed {
                return Err(LogError::Closed);
            } else if Segment::find(&state.segments, blocks.start).is_some() {
                return Err(error);
            }
        }
    }

    /// The log space, padding included, taken since the first entry above `index` was appended.
    pub fn bytes_after(&self, index: u64) -> u64 {
        let state = self.0.shared.state.lock();
        state.index.bytes_after(index, state.tail)
    }

    /// The highest held index whose [`Log::bytes_after`] is at least `bytes`: how far to purge to keep that much.
    pub fn index_keeping(&self, bytes: u64) -> Option<u64> {
        let state = self.0.shared.state.lock();
        state.index.index_keeping(bytes, state.tail)
    }

    pub fn syncs(&self) -> crate::Syncs {
        *self.0.shared.syncs.lock()
    }

    /// The size of the segments that are in use, or ready for it.
    pub fn segment_bytes(&self) -> u64 {
        let state = self.0.shared.state.lock();
        state.segments.first().map_or(0, |first| (state.end - first.first) * BLOCK as u64)
    }

    /// When the oldest change that still waits for the disk was submitted.
    pub fn oldest_unsynced(&self) -> Option<Instant> {
        self.0.shared.state.lock().waiters.front().map(|waiter| waiter.since)
    }

    /// Finishes all that was submitted and joins the threads, so it waits for a hung disk. Dropping the last clone
    /// does the same.
    pub fn close(&self) {
        self.0.close();
    }
}

fn check_entries(state: &State, entries: &[Entry]) -> Result<(), String> {
    let Some(first) = entries.first() else { return Ok(()) };
    state.index.check_next(first.index)?;
    let end = first.index.checked_add(entries.len() as u64).ok_or("entry indexes are exhausted")?;
    for (entry, expected) in entries.iter().zip(first.index..end) {
        let (index, length) = (entry.index, entry.payload.len());
        if index != expected {
            return Err(format!("entry {index} does not follow entry {}", expected - 1));
        } else if length > MAX_PAYLOAD_BYTES {
            return Err(format!("entry {index} has {length} bytes, over the limit of {MAX_PAYLOAD_BYTES}"));
        }
    }
    Ok(())
}

fn read_slots(mut reader: Reader, slots: &[Slot]) -> Result<Vec<Entry>, LogError> {
    let mut entries = Vec::with_capacity(slots.len());
    for slot in slots {
        reader.seek(slot.position);
        match reader.next(true)? {
            Some((record, position)) if position == slot.position => entries.push(record.into_entry()),
            _ => return Err(reader.damaged("a synced block fails its checksum")),
        }
    }
    Ok(entries)
}
