mod behaviour;
mod crashes;
mod model;
mod segments;

use std::ops::Range;
use std::sync::mpsc::{self, Receiver};
use std::time::{Duration, Instant};

use bytes::Bytes;

use crate::faults::FaultyDisk;
use crate::file::Segment;
use crate::format::BLOCK;
use crate::{Done, Entry, Log, LogError, Options};

const PATIENCE: Duration = Duration::from_secs(120);
const SEGMENT_BLOCKS: u64 = 8;

/// Tiny segments and no cache, so that every test rolls over and reads from the disk.
fn small() -> Options {
    Options { segment_bytes: SEGMENT_BLOCKS * BLOCK as u64, cache_entries: 0, spare_segments: 3, ..Options::default() }
}

fn open(disk: &FaultyDisk) -> Log {
    Log::open_on(disk.clone(), small()).unwrap()
}

fn entry(index: u64, term: u64, length: usize) -> Entry {
    // A prime period, so that a misplaced block never matches.
    let mut pattern = [0; 251];
    fastrand::Rng::with_seed(index ^ term << 32).fill(&mut pattern);
    let payload = Bytes::from(pattern.repeat(length.div_ceil(pattern.len()))).slice(..length);
    Entry { index, term, leader: term % 3, kind: index as u8, payload }
}

fn entries(indexes: Range<u64>, term: u64, length: usize) -> Vec<Entry> {
    indexes.map(|index| entry(index, term, length)).collect()
}

struct Outcome(Receiver<Result<(), LogError>>);

impl Outcome {
    fn wait(self) -> Result<(), LogError> {
        self.0.recv_timeout(PATIENCE).unwrap()
    }
}

fn start<T>(change: impl FnOnce(Done) -> T) -> Outcome {
    let (sender, receiver) = mpsc::channel();
    change(Box::new(move |result| drop(sender.send(result))));
    Outcome(receiver)
}

fn durably<T>(change: impl FnOnce(Done) -> T) {
    start(change).wait().unwrap();
}

/// One write for each entry, so that a small entry `n` of a new log lands in block `n`.
fn append_each(log: &Log, entries: &[Entry]) {
    entries.iter().for_each(|entry| durably(|done| log.append(vec![entry.clone()], done)));
}

fn all(log: &Log) -> Vec<Entry> {
    log.read(0..u64::MAX, usize::MAX).unwrap()
}

fn wait_until(mut condition: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !condition() {
        assert!(Instant::now() < deadline, "the condition never held");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The file and offset of a block, given [`small`] options.
fn locate(block: u64) -> (String, usize) {
    (Segment::name(block - block % SEGMENT_BLOCKS), (block % SEGMENT_BLOCKS) as usize * BLOCK)
}

fn segment_count(disk: &FaultyDisk) -> usize {
    disk.files().keys().filter(|name| name.ends_with(".log")).count()
}

/// Reopens a log that has used part of its first segment, with a spare ready and so no sync to come.
fn open_settled(disk: &FaultyDisk) -> Log {
    let log = open(disk);
    wait_until(|| segment_count(disk) == 2);
    log.close();
    open(disk)
}
