use std::time::Duration;

use bytes::Bytes;
use keelmq_log::faults::Operation;

use super::group::{Group, NAMES, PATIENCE, until, until_true};
use crate::{HandOverError, Leadership, NotLeading};

/// Restarts the standbys with timeouts that outlast the test, so that no timer can start an election.
async fn without_timers(group: &mut Group) -> (usize, crate::Term) {
    let mut patient = Vec::new();
    loop {
        let (leader, term) = group.settled().await;
        let Some(standby) = group.others(leader).into_iter().find(|index| !patient.contains(index)) else {
            return (leader, term);
        };
        group.kill(standby);
        let tuning = &mut group.settings[standby].tuning;
        (tuning.election_min, tuning.election_max) = (PATIENCE * 10, PATIENCE * 20);
        group.start(standby).await;
        patient.push(standby);
    }
}

/// Pins the use of `handle_transfer_leader` to drop a standby's own lease.
#[tokio::test]
async fn standbys_elect_at_once_when_the_leader_dies() {
    let mut group = Group::new(3).started().await;
    let mut written = group.write(10, 8).await;
    let (old, term) = without_timers(&mut group).await;
    group.kill(old);
    let (new, term) = group.leader_after(term).await;
    written.extend(group.write(10, 8).await);
    group.start(old).await;
    assert_eq!(group.settled().await, (new, term));
    assert_eq!(group[old].machine.contents(), written);
    let (name, address) = (NAMES[new].to_owned(), group.listen[new].clone());
    until_true("following", || {
        group.leadership(old) == Leadership::Following { name: name.clone(), address: address.clone(), term }
    })
    .await;
}

#[tokio::test]
async fn a_frozen_leader_is_replaced_and_confirms_nothing_afterwards() {
    let mut group = Group::new(3).started().await;
    let (old, term) = group.settled().await;
    let frozen = group.freeze(old).await;
    group.leader_after(term).await;
    let written = group.write(5, 8).await;
    let replica = group[old].replica.clone();
    let mut rejections = replica.rejections();
    replica.propose(term, Bytes::from("stale")).await.unwrap();
    let (read, ()) = tokio::join!(biased; replica.confirm(term), async { drop(frozen) });
    assert_eq!(read, Err(NotLeading));
    tokio::time::timeout(PATIENCE, rejections.changed()).await.unwrap().unwrap();
    group.settled().await;
    assert_eq!(group[old].machine.contents(), written);
}

#[tokio::test]
async fn leading_ends_without_a_majority_and_returns_with_it() {
    let mut group = Group::new(3).started().await;
    let (leader, term) = without_timers(&mut group).await;
    let standbys = group.others(leader);
    standbys.iter().for_each(|index| group.kill(*index));
    group[leader].replica.propose(term, Bytes::from("lonely")).await.unwrap();
    until_true("the lease to end", || group.leadership(leader) == Leadership::Unknown).await;
    assert!(!group[leader].replica.is_ready() && group[leader].machine.contents().is_empty());
    let awaiting = group[leader].replica.status().await.awaiting.unwrap();
    assert!(awaiting.starts_with("a majority, 2 of the 3 members") && awaiting.contains("refused"), "{awaiting}");
    group.start(standbys[0]).await;
    assert_eq!(group.settled().await, (leader, term));
}

#[tokio::test]
async fn entries_that_no_majority_saw_are_replaced() {
    let mut group = Group::new(3).started().await;
    let (old, term) = without_timers(&mut group).await;
    let standbys = group.others(old);
    standbys.iter().for_each(|index| group.kill(*index));
    let before = group[old].replica.member.log.last();
    group[old].replica.propose(term, Bytes::from("lonely")).await.unwrap();
    let member = group[old].replica.member.clone();
    until_true("the entry to be logged or refused", || member.log.last() > before || *member.rejections.borrow() > 0)
        .await;
    drop(member);
    group.kill(old);
    for index in standbys {
        group.settings[index].tuning = group.settings[old].tuning.clone();
        group.start(index).await;
    }
    let written = group.write(3, 8).await;
    group.start(old).await;
    group.settled().await;
    assert_eq!(group[old].machine.contents(), written);
}

#[tokio::test]
async fn hands_over_to_the_named_member_or_any() {
    let patient = |tuning: &mut crate::Tuning| {
        (tuning.election_min, tuning.election_max) = (Duration::from_secs(2), Duration::from_secs(3));
    };
    let mut group = Group::new(3).tuned(patient).started().await;
    for _ in 0..4 {
        group.write(20, 1000).await;
        let (old, term) = group.settled().await;
        let new = (old + 1) % 3;
        assert_eq!(group[new].replica.hand_over(None).await, Err(HandOverError::NotLeading));
        assert_eq!(group[old].replica.hand_over(Some(NAMES[new])).await.as_deref(), Ok(NAMES[new]));
        assert_eq!(group.leader_after(term).await.0, new);
    }
    let (old, term) = group.settled().await;
    let [dead, alive] = group.others(old)[..] else { panic!("three members") };
    group.kill(dead);
    let replica = &group[old].replica;
    assert_eq!(replica.hand_over(Some("z")).await, Err(HandOverError::UnknownMember("z".to_owned())));
    assert_eq!(replica.hand_over(Some(NAMES[dead])).await, Err(HandOverError::NotReady(NAMES[dead].to_owned())));
    assert_eq!(replica.confirm(term).await, Ok(()));
    assert_eq!(replica.hand_over(None).await.as_deref(), Ok(NAMES[alive]));

    let alone = Group::new(1).started().await;
    assert_eq!(alone[0].replica.hand_over(None).await, Err(HandOverError::NoStandby));
}

#[tokio::test]
async fn leadership_leaves_a_hung_disk() {
    let mut group = Group::new(3).on_faulty_disks().started().await;
    let (old, term) = without_timers(&mut group).await;
    let disk = group.disks[old].clone().unwrap();
    disk.set_hung(true);
    let moved = tokio::time::timeout(PATIENCE / 2, async {
        group.write(1, 8).await;
        group.leader_after(term).await.0
    });
    let (moved, during) = (moved.await, group.leadership(old));
    disk.set_hung(false);
    assert_ne!(moved.unwrap(), old);
    assert_ne!(during, Leadership::Leading(term));
    group.write(1, 8).await;
    group.settled().await;
}

#[tokio::test]
async fn a_failed_sync_stops_the_leader_and_a_standby_takes_over() {
    let mut group = Group::new(3).on_faulty_disks().started().await;
    let (old, term) = group.settled().await;
    group.disks[old].as_ref().unwrap().fail_next(Operation::Sync, "");
    let replica = group[old].replica.clone();
    let provoke = until("the member to stop", async || replica.propose(term, Bytes::new()).await.err());
    let (failure, _) = tokio::join!(tokio::time::timeout(PATIENCE, replica.stopped()), provoke);
    assert!(failure.as_ref().unwrap().to_string().contains("sync"), "{failure:?}");
    assert_ne!(group.leader_after(term).await.0, old);
    group.write(1, 8).await;
}
