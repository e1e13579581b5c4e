//! Torn tails, damage and failing disks.

use super::*;
use crate::faults::{Loss, Operation};
use crate::format::{BLOCK_HEADER, seal};
use crate::manifest::{MANIFEST, MARKER};
use crate::{Disk, EntryId};

/// A closed log with entry `n` in block `n`.
fn filled(count: u64) -> (FaultyDisk, Vec<Entry>) {
    let (disk, written) = (FaultyDisk::new(1), entries(0..count, 1, 1000));
    append_each(&open(&disk), &written);
    (disk, written)
}

fn flip(disk: &FaultyDisk, block: u64, offset: usize) {
    let (name, start) = locate(block);
    disk.flip_bit(&name, start + offset);
}

fn damage_found(disk: &FaultyDisk) -> (String, usize) {
    let before = disk.files();
    let error = Log::open_on(disk.clone(), small()).err();
    let Some(LogError::Damaged { file, offset, .. }) = error else { panic!("expected damage, found {error:?}") };
    assert!(disk.files() == before, "damaged files must be left alone");
    (file, offset as usize)
}

/// Kills the process between the write of `batch`, which must fit the first segment, and its sync.
fn kill_before_sync(disk: &FaultyDisk, batch: Vec<Entry>) -> FaultyDisk {
    let log = open_settled(disk);
    disk.set_hung(true);
    let outcome = start(|done| log.append(batch, done));
    wait_until(|| disk.hung_calls() == 1);
    let next = disk.kill();
    outcome.wait().unwrap_err();
    next
}

#[test]
fn a_torn_tail_is_trimmed() {
    let (disk, mut written) = filled(2);
    let batch = entries(2..5, 1, 4000);
    let disk = kill_before_sync(&disk, batch.clone());
    flip(&disk, 3, 100);
    written.push(batch[0].clone());
    assert_eq!(all(&open(&disk)), written);
}

#[test]
fn the_rest_of_a_torn_write_never_returns() {
    let (disk, mut written) = filled(2);
    // Each fills one block, so the later ones would follow on from a new entry 2.
    let disk = kill_before_sync(&disk, entries(2..5, 1, 4042));
    flip(&disk, 2, 100);
    written.push(entry(2, 2, 4042));
    append_each(&open(&disk), &written[2..]);
    assert_eq!(all(&open(&disk.power_loss(Loss::Everything))), written);
}

#[test]
fn what_recovery_finds_is_durable_and_vouched_for() {
    let (disk, mut written) = filled(2);
    written.push(entry(2, 1, 10));
    let disk = kill_before_sync(&disk, written[2..].to_vec());
    let log = open(&disk);
    assert_eq!(all(&log), written);
    let disk = disk.power_loss(Loss::Everything);
    let copy = disk.kill();
    assert_eq!(all(&open(&copy)), written);
    let copy = disk.kill();
    flip(&copy, 2, 50);
    assert_eq!(damage_found(&copy), locate(2));
}

#[test]
fn a_flipped_bit_in_any_synced_block_is_damage() {
    let (disk, _) = filled(20);
    for block in 0..20 {
        for offset in [0, 4, 12, 20, 22, BLOCK_HEADER, 500, BLOCK - 1] {
            let disk = disk.kill();
            flip(&disk, block, offset);
            assert_eq!(damage_found(&disk), locate(block));
        }
    }
}

#[test]
fn a_later_write_vouches_without_the_marker() {
    let (disk, _) = filled(6);
    disk.flip_bit(MARKER, 9);
    flip(&disk, 4, 50);
    assert_eq!(damage_found(&disk), locate(4));
}

#[test]
fn the_idle_marker_vouches_for_the_last_write() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    let before = disk.syncs(MARKER);
    append_each(&log, &[entry(0, 1, 10)]);
    wait_until(|| disk.syncs(MARKER) > before);
    let disk = disk.power_loss(Loss::Everything);
    disk.damage(&locate(0).0, |bytes| bytes.fill(0));
    assert_eq!(damage_found(&disk), locate(0));
}

#[test]
fn a_missing_or_shortened_file_is_damage() {
    let (disk, _) = filled(20);
    for name in disk.files().keys() {
        let copy = disk.kill();
        copy.remove(name).unwrap();
        damage_found(&copy);
        for cut in [1, BLOCK, usize::MAX] {
            let copy = disk.kill();
            copy.damage(name, |bytes| bytes.truncate(bytes.len().saturating_sub(cut)));
            assert_eq!(&damage_found(&copy).0, name);
        }
    }
    let copy = disk.kill();
    copy.files().keys().filter(|name| *name != MARKER).for_each(|name| copy.remove(name).unwrap());
    assert_eq!(damage_found(&copy).0, MANIFEST);
}

#[test]
fn another_logs_segment_is_damage() {
    let ((disk, _), (other, _)) = (filled(3), filled(3));
    let (name, _) = locate(0);
    disk.damage(&name, |bytes| bytes.clone_from(&other.files()[&name]));
    assert_eq!(damage_found(&disk), locate(0));
}

#[test]
fn one_manifest_copy_repairs_the_other() {
    let (disk, written) = filled(20);
    for offset in [13, BLOCK + 13] {
        disk.flip_bit(MANIFEST, offset);
        assert_eq!(all(&open(&disk)), written);
    }
    [13, BLOCK + 13].into_iter().for_each(|offset| disk.flip_bit(MANIFEST, offset));
    assert_eq!(damage_found(&disk).0, MANIFEST);
}

#[test]
fn a_newer_format_is_refused() {
    let (disk, _) = filled(1);
    disk.damage(MANIFEST, |bytes| {
        bytes[12] = 2;
        seal(&mut bytes[..BLOCK], 0);
    });
    assert_eq!(Log::open_on(disk, small()).err(), Some(LogError::NewerFormat { found: 2, supported: 1 }));
}

#[test]
fn damage_to_an_answered_vote_is_never_a_rollback() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    durably(|done| log.save_vote("old".into(), done));
    let (sender, receiver) = mpsc::channel();
    log.save_vote("new".into(), Box::new(move |result| drop(sender.send((result, disk.kill())))));
    let (result, disk) = receiver.recv_timeout(PATIENCE).unwrap();
    result.unwrap();
    assert_eq!(open(&disk.power_loss(Loss::Everything)).vote(), Some("new".into()));
    let disk = disk.kill();
    flip(&disk, 1, 55);
    assert_eq!(damage_found(&disk), locate(1));
}

#[test]
fn a_vote_that_fails_to_sync_leaves_the_old_one() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    durably(|done| log.save_vote("old".into(), done));
    disk.fail_next(Operation::Sync, &locate(0).0);
    start(|done| log.save_vote("new".into(), done)).wait().unwrap_err();
    assert_eq!(open(&disk.kill()).vote(), Some("old".into()));
}

#[test]
fn a_truncated_suffix_stays_gone() {
    let (disk, mut written) = filled(20);
    let log = open(&disk);
    durably(|done| log.truncate_from(5, done));
    written.truncate(5);
    let disk = disk.power_loss(Loss::Everything);
    let log = open(&disk);
    assert_eq!(all(&log), written);
    written.push(entry(5, 2, 1000));
    append_each(&log, &written[5..]);
    assert_eq!(all(&open(&disk.power_loss(Loss::Everything))), written);
}

#[test]
fn one_failed_write_or_sync_ends_the_log() {
    for operation in [Operation::Write, Operation::Sync] {
        let (disk, written) = filled(2);
        let log = open(&disk);
        disk.fail_next(operation, &locate(0).0);
        let error = start(|done| log.append(entries(2..3, 1, 10), done)).wait().unwrap_err();
        assert!(matches!(error, LogError::Io { .. }));
        let later = [
            start(|done| assert_eq!(log.append(entries(3..4, 1, 10), done), Err(error.clone()))),
            start(|done| log.save_vote("vote".into(), done)),
            start(|done| log.truncate_from(0, done)),
            start(|done| log.purge_through(EntryId::default(), done)),
        ];
        later.into_iter().for_each(|outcome| assert_eq!(outcome.wait(), Err(error.clone())));
        log.close();
        assert_eq!(all(&open(&disk)), written);
    }
}

#[test]
fn a_failure_in_the_background_ends_the_log() {
    let disk = FaultyDisk::new(1);
    let log = open(&disk);
    disk.fail_next(Operation::Sync, &locate(3 * SEGMENT_BLOCKS).0);
    let error = start(|done| log.append(entries(0..1, 1, 200_000), done)).wait().unwrap_err();
    assert!(error.to_string().contains(&locate(3 * SEGMENT_BLOCKS).0), "{error}");
}

#[test]
fn reads_report_damage_and_errors() {
    let (disk, written) = filled(4);
    let log = open(&disk);
    disk.fail_next(Operation::Read, ".log");
    assert!(matches!(log.read(0..4, usize::MAX), Err(LogError::Io { .. })));
    flip(&disk, 2, 700);
    assert!(matches!(log.read(0..4, usize::MAX), Err(LogError::Damaged { offset: 8192, .. })));
    assert_eq!(log.read(0..2, usize::MAX).unwrap(), written[..2]);
}
