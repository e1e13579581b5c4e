//! Random changes and crashes. What is recovered must be a state that the model passed through, no older than the
//! last one acknowledged.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use fastrand::Rng;

use super::*;
use crate::EntryId;
use crate::faults::Loss;
use crate::format::{BLOCK_DATA, RECORD_HEADER};

#[derive(Clone, Default, PartialEq)]
struct Model {
    entries: Vec<Entry>,
    purged: Option<EntryId>,
    vote: Option<Bytes>,
}

impl Model {
    fn of(log: &Log) -> Self {
        Self { entries: all(log), purged: log.purged(), vote: log.vote() }
    }

    fn last(&self) -> Option<EntryId> {
        self.entries.last().map(Entry::id).or(self.purged)
    }

    fn read(&self, range: Range<u64>, max_bytes: usize) -> Vec<Entry> {
        let mut total = 0;
        let wanted = self.entries.iter().filter(|entry| range.contains(&entry.index)).enumerate();
        let fits = |(count, entry): &(usize, &Entry)| {
            total += entry.payload.len();
            *count == 0 || total <= max_bytes
        };
        wanted.take_while(fits).map(|(_, entry)| entry.clone()).collect()
    }
}

struct Run {
    random: Rng,
    term: u64,
    /// The state after each record since the log was opened.
    history: Vec<Model>,
    acknowledged: Arc<AtomicUsize>,
}

impl Run {
    fn now(&self) -> &Model {
        self.history.last().unwrap()
    }

    fn record(&mut self, change: impl FnOnce(&mut Model)) {
        let mut model = self.now().clone();
        change(&mut model);
        self.history.push(model);
    }

    fn done(&self) -> Done {
        let (acknowledged, state) = (self.acknowledged.clone(), self.history.len() - 1);
        Box::new(move |result| drop(result.map(|()| acknowledged.store(state, Ordering::SeqCst))))
    }

    fn length(&mut self) -> usize {
        match self.random.u8(..10) {
            0 => 0,
            1..=3 => BLOCK_DATA - self.random.usize(RECORD_HEADER - 1..=RECORD_HEADER + 1),
            4 => self.random.usize(..50_000),
            _ => self.random.usize(..3000),
        }
    }

    fn change(&mut self, log: &Log) {
        let next = self.now().last().map_or(0, |last| last.index + 1);
        let nearby = (next + 2).saturating_sub(self.random.u64(..10));
        match self.random.u8(..12) {
            0..=5 => {
                let first = next + if self.now().entries.is_empty() { self.random.u64(..3) } else { 0 };
                let indexes = first..first + self.random.u64(..4);
                let batch: Vec<Entry> = indexes.map(|index| entry(index, self.term, self.length())).collect();
                batch.iter().for_each(|entry| self.record(|model| model.entries.push(entry.clone())));
                let result = log.append(batch, self.done());
                assert!(matches!(result, Ok(()) | Err(LogError::Io { .. })), "{result:?}");
            }
            6 => {
                self.term += 1;
                self.record(|model| model.entries.retain(|entry| entry.index < nearby));
                log.truncate_from(nearby, self.done());
            }
            7 => {
                let id = entry(nearby, self.term, 0).id();
                if self.now().purged.is_none_or(|purged| purged.index < nearby) {
                    self.record(|model| {
                        model.entries.retain(|entry| entry.index > nearby);
                        model.purged = Some(id);
                    });
                }
                log.purge_through(id, self.done());
            }
            8 => {
                self.term += 1;
                let vote = entry(0, self.term, self.random.usize(..40)).payload;
                self.record(|model| model.vote = Some(vote.clone()));
                log.save_vote(vote, self.done());
            }
            _ => drop(start(|done| log.append(Vec::new(), done)).wait()),
        }
    }

    fn check_reads(&mut self, log: &Log, seed: u64) {
        let start = self.now().last().map_or(0, |last| last.index).saturating_sub(self.random.u64(..12));
        let (range, max_bytes) = (start..start + self.random.u64(..14), self.random.usize(..20_000));
        let (model, expected) = (self.now(), self.now().read(range.clone(), max_bytes));
        assert_eq!((log.last(), log.purged(), log.vote()), (model.last(), model.purged, model.vote.clone()), "{seed}");
        assert!(log.read_cached(range.clone(), max_bytes).is_none_or(|cached| cached == expected), "seed {seed}");
        assert!(log.read(range, max_bytes).unwrap() == expected, "seed {seed}");
    }

    fn crash(&mut self, disk: &FaultyDisk) -> FaultyDisk {
        match self.random.choice([Loss::Everything, Loss::Torn, Loss::Blocks, Loss::Sectors]) {
            Some(loss) if self.random.u8(..5) > 0 => disk.power_loss(loss),
            _ => disk.kill(),
        }
    }

    fn options(&mut self) -> Options {
        Options {
            segment_bytes: BLOCK as u64 * if self.random.u8(..4) == 0 { self.random.u64(1..20) } else { 6 },
            cache_bytes: self.random.u64(..20_000),
            cache_entries: self.random.usize(..8),
            spare_segments: self.random.usize(..4),
            spare_linger: Duration::from_micros(self.random.u64(50..3000)),
        }
    }
}

fn run(seed: u64) {
    let mut run =
        Run { random: Rng::with_seed(seed), term: 1, history: vec![Model::default()], acknowledged: Arc::default() };
    let mut disk = FaultyDisk::new(seed);
    for _ in 0..8 {
        // Crashes during creation and recovery.
        while run.random.u8(..3) == 0 {
            disk.stop_after(run.random.u64(..25));
            let result = Log::open_on(disk.clone(), run.options()).map(drop);
            assert!(matches!(result, Ok(()) | Err(LogError::Io { .. })), "seed {seed}: {result:?}");
            disk = run.crash(&disk);
        }
        let log = Log::open_on(disk.clone(), run.options()).unwrap_or_else(|error| panic!("seed {seed}: {error}"));
        let found = Model::of(&log);
        assert!(run.history[run.acknowledged.load(Ordering::SeqCst)..].contains(&found), "seed {seed}");
        (run.history, run.acknowledged) = (vec![found], Arc::default());

        for _ in 0..run.random.u32(..25) {
            run.change(&log);
            run.check_reads(&log, seed);
        }
        disk.stop_after(run.random.u64(..20));
        (0..run.random.u32(..12)).for_each(|_| run.change(&log));
        log.close();
        disk = run.crash(&disk);
    }
}

#[test]
fn recovery_matches_the_model() {
    let seeds = std::env::var("KEELMQ_LOG_SEEDS").map_or(100, |seeds| seeds.parse().unwrap());
    (0..seeds).for_each(run);
}
