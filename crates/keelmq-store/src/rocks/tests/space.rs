//! Disk space comes back.

use std::time::{Duration, Instant};

use super::*;

const MEBIBYTE: u64 = 1 << 20;

fn filled(root: &Path) -> RocksStore {
    let store = RocksStore::open(root).unwrap();
    for first in [0, 2000, 4000] {
        store.write(&adding(1, first..first + 2000, 1000)).unwrap();
    }
    assert!(table_bytes(root) > 6 * MEBIBYTE);
    store
}

fn wait_until_below(root: &Path, bytes: u64) {
    let start = Instant::now();
    while table_bytes(root) >= bytes {
        assert!(start.elapsed() < Duration::from_secs(120), "the space did not come back");
        std::thread::sleep(Duration::from_millis(50));
    }
}

#[test]
fn a_drain_or_a_purge_frees_the_bodies_at_once() {
    for checkpoint in [removing(1, 0..6000), Checkpoint { purged: vec![1], ..Checkpoint::default() }] {
        let root = tempfile::tempdir().unwrap();
        let store = filled(root.path());
        store.write(&checkpoint).unwrap();
        assert!(table_bytes(root.path()) < MEBIBYTE / 4);
    }
}

#[test]
fn old_messages_do_not_pin_their_files_in_an_idle_store() {
    let root = tempfile::tempdir().unwrap();
    let store = filled(root.path());
    store.write(&removing(1, (0..6000).filter(|sequence| sequence % 500 != 7))).unwrap();
    let survivors = head(&store, 1).unwrap();
    assert_eq!(survivors.len(), 12);
    wait_until_below(root.path(), MEBIBYTE / 4);
    assert_eq!(head(&store, 1).unwrap(), survivors);
}

#[test]
fn a_large_purge_empties_the_catalog() {
    let root = tempfile::tempdir().unwrap();
    let store = RocksStore::open(root.path()).unwrap();
    store.write(&adding(1, 0..20_000, 1000)).unwrap();
    store.write(&Checkpoint { purged: vec![1], ..Checkpoint::default() }).unwrap();
    tidy(&store);
    wait_until_below(root.path(), 10_000);
}

#[test]
fn a_trickle_does_not_leave_a_file_for_each_checkpoint() {
    let root = tempfile::tempdir().unwrap();
    let store = RocksStore::open(root.path()).unwrap();
    for sequence in 0..40 {
        store.write(&adding(1, sequence..sequence + 1, 100)).unwrap();
    }
    tidy(&store);
    assert!(store.shared.database().unwrap().bundles().unwrap().len() < 16);
    assert_eq!(head(&store, 1).unwrap(), adding(1, 0..40, 100).added);
}
