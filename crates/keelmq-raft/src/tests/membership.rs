use std::collections::{BTreeMap, BTreeSet};

use openraft::EntryPayload;

use super::group::{Group, until, until_true};
use crate::Failure;
use crate::types::Membership;

#[tokio::test]
async fn the_next_leader_finishes_a_joint_change() {
    let mut group = Group::new(5).started().await;
    let (leader, _) = group.settled().await;
    let leaving = group.others(leader)[0];
    let (member, leaving_id) = (group[leader].replica.member.clone(), group[leaving].replica.member.id);
    let keeps_steward_out = member.offers.lock().await;
    let stored = member.metrics().unwrap().membership_config;
    let before: BTreeSet<_> = stored.voter_ids().collect();
    let after: BTreeSet<_> = before.iter().copied().filter(|id| *id != leaving_id).collect();
    let seats: BTreeMap<_, _> = stored.nodes().map(|(id, seat)| (*id, seat.clone())).collect();
    let joint = Membership::new(vec![before, after.clone()], seats).unwrap();
    member.raft().unwrap().append_membership(joint, EntryPayload::Blank, []).await.unwrap();
    group.kill(leader);
    drop(keeps_steward_out);

    let staying = group[group.others(leader)[1]].replica.member.clone();
    until_true("the change to finish", || {
        let now = staying.metrics().unwrap().committed_membership_config;
        *now.get_joint_config() == [after.clone()] && now.get_node(&leaving_id).is_none()
    })
    .await;
    assert_eq!(until("the news", async || Some(group[leaving].replica.stopped().await)).await, Failure::Removed);
    group.write(1, 8).await;
}

#[tokio::test]
async fn the_fullest_disk_counts_while_its_member_answers() {
    let mut group = Group::new(3).started().await;
    group[1].replica.share_free_bytes(20);
    group[2].replica.share_free_bytes(10);
    until_true("the least", || group[0].replica.share_free_bytes(30) == 10).await;
    assert_eq!(group[0].replica.share_free_bytes(5), 5);
    group.kill(2);
    until_true("the least that is left", || group[0].replica.share_free_bytes(30) == 20).await;
    assert_eq!(group[0].replica.status().await.members[1].free_bytes, Some(20));
}
