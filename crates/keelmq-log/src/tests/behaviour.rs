//! The API on a sound disk.

use super::*;
use crate::{MAX_PAYLOAD_BYTES, MAX_VOTE_BYTES};

#[test]
fn changes_behind_a_slow_sync_are_visible_and_share_one_sync() {
    let disk = FaultyDisk::new(1);
    append_each(&open(&disk), &[entry(0, 1, 10)]);
    let (log, written) = (open_settled(&disk), entries(1..50, 1, 10));
    let (syncs, (sender, order)) = (disk.syncs(".log"), mpsc::channel());
    assert_eq!(log.oldest_unsynced(), None);

    disk.set_hung(true);
    let mut oldest = None;
    for entry in &written {
        let (sender, index) = (sender.clone(), entry.index);
        log.append(vec![entry.clone()], Box::new(move |result| drop(sender.send((index, result))))).unwrap();
        wait_until(|| disk.hung_calls() == 1);
        oldest = oldest.or(log.oldest_unsynced());
    }
    let (cached, still_oldest, early) = (log.read_cached(1..99, usize::MAX), log.oldest_unsynced(), order.try_recv());
    disk.set_hung(false);
    assert_eq!(cached.as_ref(), Some(&written));
    assert!(oldest.is_some() && still_oldest == oldest && early.is_err());

    written.iter().for_each(|entry| assert_eq!(order.recv_timeout(PATIENCE), Ok((entry.index, Ok(())))));
    assert_eq!(disk.syncs(".log") - syncs, 2);
    assert_eq!((log.oldest_unsynced(), log.read_cached(49..50, 1)), (None, None));
}

#[test]
fn the_cache_is_bounded_in_bytes_and_in_count() {
    for (cache_bytes, cache_entries) in [(300, 99), (9999, 3)] {
        let log = Log::open_on(FaultyDisk::new(1), Options { cache_bytes, cache_entries, ..small() }).unwrap();
        let written = entries(0..10, 1, 100);
        append_each(&log, &written);
        assert_eq!(log.read_cached(7..99, usize::MAX).unwrap(), written[7..]);
        assert_eq!(log.read_cached(6..99, usize::MAX), None);
        assert_eq!(log.read(5..99, 450).unwrap(), written[5..9]);
    }
}

#[test]
fn bad_calls_change_nothing() {
    let log = open(&FaultyDisk::new(1));
    let written = entries(5..8, 1, 10);
    append_each(&log, &written);
    durably(|done| log.purge_through(written[0].id(), done));
    let huge = Entry { payload: vec![0; MAX_PAYLOAD_BYTES + 1].into(), ..entry(9, 1, 0) };
    let batches = [5, 7, 9].map(|index| vec![entry(index, 1, 0)]).into_iter();
    for batch in batches.chain([vec![entry(8, 1, 0), entry(10, 1, 0)], vec![entry(8, 1, 0), huge]]) {
        let outcome = start(|done| log.append(batch, done).unwrap_err());
        assert!(matches!(outcome.wait(), Err(LogError::Invalid(_))));
    }
    let outcome = start(|done| log.save_vote(vec![0; MAX_VOTE_BYTES + 1].into(), done));
    assert!(matches!(outcome.wait(), Err(LogError::Invalid(_))));
    assert_eq!((all(&log), log.vote()), (written[1..].to_vec(), None));

    let odd = Options { segment_bytes: 5000, ..small() };
    assert!(matches!(Log::open_on(FaultyDisk::new(1), odd).err(), Some(LogError::Invalid(_))));
}

#[test]
fn sizes_count_the_space_on_disk() {
    let log = open(&FaultyDisk::new(1));
    assert_eq!((log.bytes_after(0), log.index_keeping(0)), (0, None));
    append_each(&log, &entries(1..11, 1, 10));
    let block = crate::format::BLOCK_DATA as u64;
    assert_eq!([0, 7, 10, u64::MAX].map(|index| log.bytes_after(index)), [10 * block, 3 * block, 0, 0]);
    let kept = [0, 1, 3 * block, 3 * block + 1, 9 * block, 9 * block + 1].map(|bytes| log.index_keeping(bytes));
    assert_eq!(kept, [Some(10), Some(9), Some(7), Some(6), Some(1), None]);
}

#[test]
fn closing_flushes_and_refuses_later_changes() {
    let disk = FaultyDisk::new(1);
    let (log, written) = (open(&disk), entries(0..50, 1, 5000));
    let outcome = start(|done| log.append(written.clone(), done));
    log.clone().close();
    assert_eq!(outcome.0.try_recv(), Ok(Ok(())));
    assert_eq!(start(|done| log.truncate_from(0, done)).wait(), Err(LogError::Closed));
    assert_eq!(all(&open(&disk.power_loss(crate::faults::Loss::Everything))), written);
}

#[test]
fn a_callback_may_close_the_log() {
    let log = open(&FaultyDisk::new(1));
    let clone = log.clone();
    let close_first = |done: Done| -> Done {
        Box::new(move |result| {
            clone.close();
            done(result);
        })
    };
    durably(|done| log.append(entries(0..1, 1, 0), close_first(done)));
}
