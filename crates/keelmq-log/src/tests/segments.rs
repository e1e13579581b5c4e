//! Making, recycling and removing files.

use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};

use super::*;
use crate::faults::Loss;

#[test]
fn recycled_segments_show_nothing_of_their_past() {
    let disk = FaultyDisk::new(1);
    let (log, written) = (open(&disk), entries(0..30, 1, 1000));
    durably(|done| log.save_vote("vote".into(), done));
    append_each(&log, &written);
    durably(|done| log.purge_through(written[27].id(), done));
    // Old data beyond the end of the stream shows that a file was reused.
    wait_until(|| disk.files().range(locate(32).0..).any(|(name, bytes)| name.ends_with(".log") && bytes[12] != 0));
    let more = entries(30..50, 2, 1000);
    append_each(&log, &more);
    let log = open(&disk.power_loss(Loss::Everything));
    assert_eq!(all(&log), [&written[28..], &more].concat());
    assert_eq!((log.purged(), log.vote()), (Some(written[27].id()), Some("vote".into())));
}

#[test]
fn a_payload_that_holds_log_blocks_is_only_a_payload() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    append_each(&log, &entries(0..8, 1, 10));
    // This log's own blocks, with its own seed, at several alignments.
    let image = Bytes::from(disk.files()[&locate(0).0].clone());
    let copy = |(index, skip)| Entry { payload: image.slice(skip..), ..entry(index, 1, 0) };
    let copies: Vec<Entry> = (8..).zip([0, 24, 30, 54]).map(copy).collect();
    append_each(&log, &copies);
    durably(|done| log.purge_through(copies[2].id(), done));
    log.close();
    assert_eq!(all(&open(&disk)), copies[3..]);
}

#[test]
fn synced_blocks_are_never_rewritten() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    let first_blocks = || disk.files()[&locate(0).0][..2 * BLOCK].to_vec();
    append_each(&log, &entries(0..2, 1, 10));
    let before = first_blocks();
    durably(|done| log.truncate_from(1, done));
    log.close();
    append_each(&open(&disk), &entries(1..3, 2, 10));
    assert!(first_blocks() == before);
}

#[test]
fn an_idle_log_gives_back_its_spares() {
    let disk = FaultyDisk::new(1);
    let log = Log::open_on(disk.clone(), Options { spare_linger: Duration::from_millis(20), ..small() }).unwrap();
    let written = entries(0..60, 1, 10);
    append_each(&log, &written);
    durably(|done| log.purge_through(written[58].id(), done));
    wait_until(|| segment_count(&disk) == 2);
    assert_eq!(all(&open(&disk.power_loss(Loss::Everything))), written[59..]);
}

#[test]
fn a_full_disk_matters_only_when_the_segments_run_out() {
    let disk = FaultyDisk::new(1);
    let (log, written) = (open(&disk), entries(0..100, 1, 10));
    append_each(&log, &written[..20]);
    log.close();
    disk.set_capacity(Some(0));

    let log = open(&disk);
    durably(|done| log.purge_through(written[19].id(), done));
    for entry in &written[20..] {
        durably(|done| log.append(vec![entry.clone()], done));
        durably(|done| log.purge_through(entry.id(), done));
    }
    let error = start(|done| log.append(entries(100..101, 1, 1 << 20), done)).wait().unwrap_err();
    assert!(matches!(error, LogError::Io { kind: ErrorKind::StorageFull, .. }), "{error}");
    log.close();
    assert_eq!(open(&disk).last(), Some(written[99].id()));
}

#[test]
fn reads_are_safe_while_segments_are_recycled() {
    let log = open(&FaultyDisk::new(1));
    let is_writing = AtomicBool::new(true);
    std::thread::scope(|scope| {
        scope.spawn(|| {
            while is_writing.load(Ordering::Relaxed) {
                let found = all(&log);
                assert!(found.is_sorted_by(|one, next| one.index + 1 == next.index && one.term <= next.term));
                assert!(found.iter().all(|found| *found == entry(found.index, found.term, 9000)));
            }
        });
        let outcomes = (1..200).map(|round| {
            start(|done| log.truncate_from(round * 8, done));
            start(|done| log.append(entries(round * 8..round * 8 + 10, round, 9000), done));
            start(|done| log.purge_through(entry(round * 8 - 1, round, 0).id(), done)).wait()
        });
        let result: Result<(), LogError> = outcomes.collect();
        is_writing.store(false, Ordering::Relaxed);
        result.unwrap();
    });
}

#[test]
fn a_new_log_is_small_and_locks_its_directory() {
    let parent = tempfile::tempdir().unwrap();
    let dir = parent.path().join("data/log");
    let (log, written) = (Log::open(&dir, Options::default()).unwrap(), entries(0..10, 1, 5000));
    append_each(&log, &written);
    let second = Log::open(&dir, Options::default()).err();
    assert!(matches!(second, Some(LogError::Io { kind: ErrorKind::ResourceBusy, .. })), "{second:?}");
    log.close();
    let size: u64 = dir.read_dir().unwrap().map(|file| file.unwrap().metadata().unwrap().len()).sum();
    assert!(size < 3 << 20, "{size}");
    assert_eq!(all(&Log::open(&dir, Options::default()).unwrap()), written);
}

#[test]
fn the_largest_entry_spans_real_segments() {
    let dir = tempfile::tempdir().unwrap();
    let written = vec![entry(7, 1, 0), entry(8, 1, crate::MAX_PAYLOAD_BYTES), entry(9, 1, 1)];
    durably(|done| Log::open(dir.path(), Options::default()).unwrap().append(written.clone(), done));
    assert!(all(&Log::open(dir.path(), Options::default()).unwrap()) == written);
}
