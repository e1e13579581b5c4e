//! The RocksDB store answers as the store in memory does.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use fastrand::Rng;
use keelmq_model::storage::Index;

use super::*;
use crate::{MAX_PAGE_MESSAGES, MemoryStore};

const QUEUES: [u64; 3] = [0, 256, u64::MAX];
const LANES: [usize; 3] = [0, 4, 9];

struct Generator {
    random: Rng,
    sequence: u64,
}

impl Generator {
    fn id(&mut self) -> Id {
        match self.random.u8(..8) {
            0 | 1 => Id::NONE,
            2 => Id::generated(0, self.random.u64(..3)),
            3 => Id::generated(self.random.u128(..), self.random.u64(..)),
            _ => Id::generated(self.random.u128(1..3), self.sequence),
        }
    }

    fn position(&mut self) -> Position {
        Position::new(LANES[self.random.usize(..3)], self.random.u64(..self.sequence + 2))
    }

    fn checkpoint(&mut self, stored: &[(Key, Queued)]) -> Checkpoint {
        let mut checkpoint = Checkpoint { mark: self.random.u64(..).to_string().into(), ..Checkpoint::default() };
        let random = &mut self.random;
        for name in [&b""[..], b"a", b"a\0", b"\xff"] {
            if random.bool() {
                checkpoint
                    .rows
                    .push((name.into(), random.bool().then(|| vec![random.u8(..); random.usize(..3)].into())));
            }
        }
        checkpoint.purged = QUEUES.into_iter().filter(|_| random.u8(..12) == 0).collect();
        let percent = [0, 1, 10, 75, 100][random.usize(..5)];
        for (key, queued) in stored.iter().filter(|(key, _)| !checkpoint.purged.contains(&key.queue)) {
            if random.u8(..100) < percent {
                checkpoint.removed.push((*key, removal(queued)));
            } else if random.u8(..30) == 0 {
                checkpoint.backout_counts.push((*key, queued.backout_count + 1));
            }
        }
        for (queue, lane) in QUEUES.into_iter().flat_map(|queue| LANES.map(|lane| (queue, lane))) {
            for _ in 0..if self.random.u8(..40) == 0 { 2100 } else { self.random.u8(..20).saturating_sub(8).into() } {
                self.sequence += self.random.u64(1..3);
                let mut body = vec![0; if self.random.u16(..500) == 0 { 150_000 } else { self.random.usize(..100) }];
                self.random.fill(&mut body);
                let mut queued = queued([self.id(), self.id()], &body);
                queued.backout_count = self.random.u32(..10).saturating_sub(7);
                checkpoint.added.push((Key { queue, position: Position::new(lane, self.sequence) }, queued));
            }
        }
        checkpoint
    }

    /// `known` has messages that are stored and messages that are gone.
    fn fetch(&mut self, known: &[(Key, Queued)]) -> Fetch {
        let (key, queued) = &known[self.random.usize(..known.len())];
        let from = [Position::START, key.position, key.position.next(), self.position()][self.random.usize(..4)];
        let selection = match self.random.u8(..4) {
            0 => Selection::Range { from, until: Position::new(from.lane(), self.position().sequence()) },
            1 => {
                let near = (0..20).map(|step| Position(key.position.0 + step));
                let mut positions: Vec<_> = near.chain((0..20).map(|_| self.position())).collect();
                positions.sort();
                positions.dedup();
                Selection::Positions(positions)
            }
            2 => Selection::Matching { index: Index::MessageId, id: queued.message.message_id(), from },
            _ => Selection::Matching { index: Index::CorrelationId, id: queued.message.correlation_id(), from },
        };
        Fetch { queue: key.queue, selection, max_bytes: [0, 500, 100_000, usize::MAX][self.random.usize(..4)] }
    }
}

fn everything(store: &RocksStore) -> Vec<(Key, Queued)> {
    let mut found = BTreeMap::new();
    for (queue, lane) in QUEUES.into_iter().flat_map(|queue| LANES.map(|lane| (queue, lane))) {
        let (mut from, until) = (Position::new(lane, 0), Position::new(lane + 1, 0));
        while from < until {
            let page = store.fetch(&Fetch { queue, selection: Selection::Range { from, until }, max_bytes: 80_000 });
            let page = page.unwrap();
            from = page.complete_until;
            found.extend(page.messages.into_iter().map(|(position, queued)| (Key { queue, position }, queued)));
        }
    }
    found.into_iter().collect()
}

fn run_history(seed: u64) {
    let scratch = tempfile::tempdir().unwrap();
    let (root, export) = (scratch.path().join("store"), scratch.path().join("export"));
    let mut generator = Generator { random: Rng::with_seed(seed), sequence: 0 };
    let (mut store, mut twin) = (RocksStore::open(&root).unwrap(), MemoryStore::default());
    assert_eq!(store.load().unwrap(), twin.load().unwrap());
    let mut exported = None;
    for step in 0..40 {
        let mut known = twin.messages();
        let checkpoint = generator.checkpoint(&known);
        twin.write(&checkpoint).unwrap();
        store.write(&checkpoint).unwrap();
        known.extend(checkpoint.added);
        match generator.random.u8(..8) {
            0 => {
                drop(store);
                store = RocksStore::open(&root).unwrap();
            }
            1 => match exported.take() {
                Some(earlier) => {
                    store.install(&export).unwrap();
                    twin = earlier;
                }
                None => {
                    assert_eq!(store.export(&export).unwrap(), checkpoint.mark);
                    exported = Some(twin.clone());
                }
            },
            2..5 => tidy(&store),
            _ => {}
        }
        assert_eq!(store.load().unwrap(), twin.load().unwrap(), "seed {seed}, step {step}");
        assert!(everything(&store) == twin.messages(), "seed {seed}, step {step}");
        for _ in 0..40 {
            let fetch = generator.fetch(&known);
            assert!(store.fetch(&fetch).unwrap() == twin.fetch(&fetch).unwrap(), "seed {seed}, step {step}: {fetch:?}");
        }
    }

    // Removing every message leaves no key but the mark and the rows, and no bundle.
    let removed = twin.messages().iter().map(|(key, queued)| (*key, removal(queued))).collect();
    store.write(&Checkpoint { removed, ..Checkpoint::default() }).unwrap();
    let database = store.shared.database().unwrap();
    assert_eq!(database.rocks.iterator(rocksdb::IteratorMode::Start).count(), 1 + twin.load().unwrap().rows.len());
    assert_eq!(database.bundles().unwrap(), []);
}

#[test]
fn random_histories_agree() {
    (0..4).for_each(run_history);
}

#[test]
fn a_page_has_a_limit_on_its_messages() {
    let root = tempfile::tempdir().unwrap();
    let store = RocksStore::open(root.path()).unwrap();
    store.write(&adding(1, 0..5000, 0)).unwrap();
    assert_eq!(head(&store, 1).unwrap().len(), MAX_PAGE_MESSAGES);
}

#[test]
fn readers_and_exports_see_whole_checkpoints() {
    const COUNT: u64 = 1500;
    let scratch = tempfile::tempdir().unwrap();
    let store = RocksStore::open(&scratch.path().join("store")).unwrap();
    store.write(&adding(1, 0..COUNT, 200)).unwrap();
    // Each checkpoint replaces all the messages, so each deletes the bundle that readers are in.
    let whole = |store: &RocksStore| {
        let messages = head(store, 1).unwrap();
        let first = messages[0].0.position.0;
        assert!(first.is_multiple_of(COUNT) && messages == adding(1, first..first + COUNT, 200).added);
        Bytes::from((first + COUNT).to_string())
    };
    let done = AtomicBool::new(false);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while !done.load(Ordering::Relaxed) {
                whole(&store);
            }
        });
        scope.spawn(|| {
            let other = RocksStore::open(&scratch.path().join("other")).unwrap();
            for _ in 0..4 {
                let mark = store.export(&scratch.path().join("export")).unwrap();
                other.install(&scratch.path().join("export")).unwrap();
                assert_eq!((whole(&other), other.mark().unwrap()), (mark.clone(), Some(mark)));
            }
        });
        let written = (1..30).map(|round| round * COUNT).try_for_each(|first| {
            let removed = removing(1, first - COUNT..first).removed;
            store.write(&Checkpoint { removed, ..adding(1, first..first + COUNT, 200) })
        });
        done.store(true, Ordering::Relaxed);
        written.unwrap();
    });
}

#[test]
#[should_panic(expected = "disagrees with the store")]
fn the_twin_catches_a_removal_with_the_wrong_id() {
    let twin = MemoryStore::default();
    twin.write(&adding(1, 0..2, 0)).unwrap();
    let _ = twin.write(&Checkpoint { removed: vec![(key(1, 0), removal(&numbered(1, 0)))], ..Checkpoint::default() });
}
