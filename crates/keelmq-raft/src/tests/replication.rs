use std::fs;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use bytes::Bytes;
use openraft::LogIdOptionExt;

use super::group::{Group, free_address, until, until_true};
use crate::{DataDirectory, Leadership, NotLeading, Stopped, Tuning, wire};

fn short_log(tuning: &mut Tuning) {
    tuning.checkpoint_bytes = 64 << 10;
    tuning.keep_bytes = 32 << 10;
    tuning.catch_up_patience = Duration::from_millis(500);
}

fn purged(group: &Group, index: usize) -> Option<u64> {
    group[index].replica.member.log.log.purged().map(|id| id.index)
}

/// Kills a standby, and writes until no other member has the entries that it lacks.
async fn leave_behind(group: &mut Group) -> usize {
    let laggard = group.others(group.settled().await.0)[0];
    let last = group[laggard].replica.member.log.last().index();
    group.kill(laggard);
    group.write(60, 8 << 10).await;
    until_true("the log to be trimmed", || group.up().all(|(index, _)| purged(group, index) > last.map(|it| it + 5)))
        .await;
    laggard
}

#[tokio::test]
async fn replicates_in_order_on_three_and_five() {
    for size in [3, 5] {
        let mut group = Group::new(size).started().await;
        let mut written = group.write(500, 100).await;
        // Larger than a request, a segment, the cache and what may be in flight.
        written.extend(group.write(1, 17 << 20).await);
        written.extend(group.write(1, 8).await);
        group.settled().await;
        assert_eq!(group[0].machine.contents(), written);
    }
}

#[tokio::test]
async fn a_restart_replays_the_log_after_the_checkpoint() {
    for size in [1, 3] {
        let mut group = Group::new(size).tuned(|tuning| tuning.checkpoint_entries = 100).started().await;
        group.write(120, 8).await;
        until_true("checkpoints", || group.up().all(|(_, it)| it.machine.mark.lock().is_some())).await;
        group.write(30, 100_000).await;
        group.settled().await;
        let before = group[0].machine.contents();
        (0..size).for_each(|index| group.kill(index));
        // Every address changes too.
        group.listen.fill_with(free_address);
        for settings in &mut group.settings {
            settings.members.iter_mut().zip(&group.listen).for_each(|(member, address)| member.1 = address.clone());
        }
        let group = group.started().await;
        assert_eq!(group[0].machine.contents(), before);
    }
}

#[tokio::test]
async fn time_brings_one_checkpoint_of_everything() {
    let mut group = Group::new(1).tuned(|tuning| tuning.checkpoint_age = Duration::from_millis(50)).started().await;
    group.write(3, 8).await;
    let marked = || wire::decode_mark(group[0].machine.mark.lock().clone()?).unwrap().last_log_id;
    until_true("a checkpoint", || marked() == group[0].replica.member.log.last()).await;
    assert_eq!(purged(&group, 0), None);
}

#[tokio::test]
async fn a_laggard_gets_a_snapshot_under_load() {
    let mut group = Group::new(3).tuned(short_log).started().await;
    let laggard = leave_behind(&mut group).await;
    let leftover = group.settings[laggard].directory.join("transfers/interrupted");
    fs::create_dir(&leftover).unwrap();
    group.start(laggard).await;
    assert!(!leftover.exists());
    until("the laggard to catch up", async || {
        group.write(10, 8 << 10).await;
        group[laggard].replica.is_ready().then_some(())
    })
    .await;
    group.settled().await;
    assert!(group[laggard].machine.installs.load(Relaxed) >= 1);
    let is_clean =
        |settings: &crate::Settings| fs::read_dir(settings.directory.join("transfers")).unwrap().count() == 0;
    until_true("transfers to be removed", || group.settings.iter().all(is_clean)).await;
}

#[tokio::test]
async fn the_log_is_kept_for_a_member_that_is_catching_up_within_a_limit() {
    let patient = |tuning: &mut Tuning| {
        short_log(tuning);
        tuning.catch_up_patience = Duration::from_secs(600);
        tuning.catch_up_bytes = 1 << 20;
    };
    let mut group = Group::new(3).tuned(patient).started().await;
    let (leader, term) = group.settled().await;
    let [laggard, other] = group.others(leader)[..] else { panic!("three members") };
    let last = group[laggard].replica.member.log.last().index();
    group.kill(laggard);
    group.write(60, 8 << 10).await;
    until_true("the standby to trim", || purged(&group, other) > last).await;
    assert!(purged(&group, leader) <= last || group.leader().await.1 != term);
    group.write(200, 8 << 10).await;
    until_true("the leader to trim", || purged(&group, leader) > last).await;
}

#[tokio::test]
async fn survives_a_crash_between_install_and_purge() {
    let mut group = Group::new(3).tuned(short_log).started().await;
    let laggard = leave_behind(&mut group).await;
    group.on_open = |machine| machine.hang_after_install.store(true, Relaxed);
    group.start(laggard).await;
    until_true("an install", || group[laggard].machine.installs.load(Relaxed) == 1).await;
    assert_eq!(purged(&group, laggard), None);
    group.kill(laggard);
    group.on_open = |_| {};
    group.start(laggard).await;
    assert!(purged(&group, laggard).is_some());
    group.write(5, 8).await;
    group.settled().await;
}

#[tokio::test]
async fn a_proposal_or_read_of_an_old_term_is_refused() {
    let mut group = Group::new(1).started().await;
    let (_, old) = group.leader().await;
    group.kill(0);
    group.start(0).await;
    let (_, new) = group.leader_after(old).await;
    let replica = group[0].replica.clone();
    assert_eq!((replica.confirm(old).await, replica.confirm(new).await), (Err(NotLeading), Ok(())));
    replica.propose(old, Bytes::from("stale")).await.unwrap();
    replica.propose(new, vec![0; crate::MAX_PAYLOAD_BYTES + 1].into()).await.unwrap();
    replica.propose(new, Bytes::from("fresh")).await.unwrap();
    until_true("the fresh entry", || !group[0].machine.contents().is_empty()).await;
    assert_eq!((group[0].machine.contents(), *replica.rejections().borrow()), (vec![crc32fast::hash(b"fresh")], 2));
}

#[tokio::test]
async fn a_failed_checkpoint_stops_the_member_and_trims_nothing() {
    let mut group = Group::new(1).tuned(short_log);
    group.on_open = |machine| machine.fail_checkpoints.store(true, Relaxed);
    let group = group.started().await;
    let (_, term) = group.leader().await;
    group[0].replica.propose(term, vec![0; 100_000].into()).await.unwrap();
    let failure = tokio::time::timeout(super::group::PATIENCE, group[0].replica.stopped()).await.unwrap();
    assert!(failure.to_string().contains("the state disk is on fire"), "{failure}");
    until_true("the leadership to end", || group.leadership(0) == Leadership::Unknown).await;
    assert_eq!(group[0].replica.propose(term, Bytes::new()).await, Err(Stopped));
    assert_eq!(purged(&group, 0), None);
}

#[tokio::test]
async fn shutdown_frees_the_directory_and_the_machine() {
    let group = Group::new(3).started().await;
    let (leader, term) = group.settled().await;
    group[leader].replica.shutdown().await;
    DataDirectory::open(&group.settings[leader]).unwrap();
    assert_eq!(group[leader].replica.propose(term, Bytes::new()).await, Err(Stopped));
    until_true("the machine to be let go", || std::sync::Arc::strong_count(&group[leader].machine) == 1).await;
    assert_ne!(group.leader_after(term).await.0, leader);
}

#[tokio::test]
async fn every_call_can_be_spawned() {
    let group = Group::new(1).started().await;
    let (replica, term) = (group[0].replica.clone(), group.leader().await.1);
    let calls = group[0].runtime.spawn(async move {
        replica.propose(term, Bytes::new()).await.unwrap();
        replica.confirm(term).await.unwrap();
        assert_eq!(replica.status().await.awaiting, None);
        assert_eq!(replica.hand_over(Some("a")).await.as_deref(), Ok("a"));
        tokio::select! {
            failure = replica.stopped() => panic!("{failure}"),
            () = replica.shutdown() => {}
        }
    });
    calls.await.unwrap();
}
