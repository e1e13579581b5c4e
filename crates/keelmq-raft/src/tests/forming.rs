use std::fs;

use prost::Message;
use tonic::metadata::BinaryMetadataValue;
use tonic::{Code, Request};

use super::group::{Group, free_address, until, until_true};
use crate::peers::Client;
use crate::{DataDirectory, Failure, Leadership, Role, StartError, Status, proto, wire};

async fn awaiting(group: &Group, index: usize, words: &str) -> Status {
    let says = |status: &Status| status.awaiting.as_ref().is_some_and(|awaiting| awaiting.contains(words));
    until(words, async || Some(group[index].replica.status().await).filter(says)).await
}

#[tokio::test]
async fn forms_in_any_order_but_only_with_everyone() {
    for [first, second, last] in [[0, 1, 2], [2, 1, 0], [2, 0, 1]] {
        let mut group = Group::new(3);
        group.start(first).await;
        group.start(second).await;
        let missing = format!("{} at {} is unreachable", group.settings[last].name, group.listen[last]);
        for index in [first, second] {
            let status = awaiting(&group, index, &missing).await;
            assert_eq!((status.identity, status.members[last].role), (None, Role::Unreachable));
            assert!(!group[index].replica.is_ready());
        }
        group.start(last).await;
        let written = group.write(3, 8).await;
        group.settled().await;
        let identity = group[0].replica.identity().unwrap();
        assert!(group.up().all(|(_, it)| it.replica.identity() == Some(identity) && it.machine.contents() == written));
    }
}

#[tokio::test]
async fn status_shows_roles_from_any_member() {
    let group = Group::new(3).started().await;
    for index in 0..3 {
        let is_sound = |status: &Status| {
            let count = |role| status.members.iter().filter(|it| it.role == role && it.in_sync).count();
            (count(Role::Active), count(Role::Standby)) == (1, 2)
        };
        let status = until("a sound status", async || Some(group[index].replica.status().await).filter(is_sound)).await;
        assert_eq!((status.identity, status.awaiting), (group[0].replica.identity(), None));
        assert!(status.members.iter().all(|it| it.term > 0 && it.applied_index > 0 && it.last_index > 0));
    }
}

#[tokio::test]
async fn members_that_disagree_do_not_form() {
    let mut group = Group::new(3);
    group.settings[1].queue_manager = "QM2".to_owned();
    group.settings[2].members[1].0 = "z".to_owned();
    for index in 0..3 {
        group.start(index).await;
    }
    awaiting(&group, 0, "serves queue manager \"QM2\"").await;
    awaiting(&group, 0, "lists other members").await;
    assert!(group.up().all(|(_, it)| it.replica.identity().is_none()));
}

#[tokio::test]
async fn a_crash_in_mid_formation_only_delays_it() {
    let mut group = Group::new(3);
    // b and c are up but cannot reach a, which therefore is alone in recording the formation.
    let (members, nowhere) = (group.settings[0].members.clone(), free_address());
    for index in [1, 2] {
        group.settings[index].members[0].1 = nowhere.clone();
    }
    for index in 0..3 {
        group.start(index).await;
    }
    let identity = until("a to form", async || group[0].replica.identity()).await;
    for index in 0..3 {
        assert_eq!(group[index].replica.identity().is_some(), index == 0);
        group.kill(index);
        group.settings[index].members = members.clone();
    }
    // b has written its first entry too, but died before its identity file.
    let (a, b) = (&group.settings[0].directory, &group.settings[1].directory);
    fs::remove_dir_all(b.join("log")).unwrap();
    fs::create_dir(b.join("log")).unwrap();
    for file in fs::read_dir(a.join("log")).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), b.join("log").join(file.file_name())).unwrap();
    }
    let mut group = group.started().await;
    group.write(1, 8).await;
    assert!(group.up().all(|(_, it)| it.replica.identity() == Some(identity)));
}

#[tokio::test]
async fn a_wiped_member_does_not_vote() {
    // The member that would found a new queue manager is the dangerous one to wipe.
    let (wiped, holder, stale) = (0, 1, 2);
    let mut group = Group::new(3).started().await;
    let old_id = group[wiped].replica.member.id;
    let identity = group[wiped].replica.identity().unwrap();
    group.kill(stale);
    let written = group.write(5, 8).await;
    group.kill(holder);
    group.kill(wiped);
    fs::remove_dir_all(&group.settings[wiped].directory).unwrap();
    group.start(wiped).await;
    group.start(stale).await;

    awaiting(&group, wiped, "has a new data directory").await;
    let status = awaiting(&group, stale, "a majority, 2 of the 3 members: a is empty and may not vote").await;
    assert_eq!(status.members[wiped].role, Role::Learner);
    let refusal = ask_for_vote(&group, wiped, wire::PROTOCOL, identity, old_id).await.unwrap_err();
    assert!(refusal.message().contains("it has a new data directory"), "{refusal}");
    let new_id = group[wiped].replica.member.id;
    assert!(ask_for_vote(&group, wiped, wire::PROTOCOL, identity, new_id).await.is_err());
    assert_eq!(group.leading(), None);

    group.start(holder).await;
    until_true("the stale member to catch up", || group[stale].machine.contents() == written).await;
    assert_eq!(group[wiped].replica.stopped().await, Failure::Admitted);
    assert_eq!((group[wiped].replica.identity(), group.leadership(wiped)), (None, Leadership::Unknown));
    assert_eq!(group[wiped].replica.member.log.last(), None);
    group.kill(wiped);
    group.start(wiped).await;
    group.settled().await;
    assert_eq!(group[wiped].machine.contents(), written);
}

async fn ask_for_vote(group: &Group, index: usize, protocol: u32, identity: u128, target: u64) -> tonic::Result<()> {
    let route = proto::Route { protocol, identity: wire::identity_bytes(identity), target, ..<_>::default() };
    let mut request = Request::new(proto::VoteRequest { ballot: Some(<_>::default()), trial: true, ..<_>::default() });
    request.metadata_mut().insert_bin(wire::ROUTE_KEY, BinaryMetadataValue::from_bytes(&route.encode_to_vec()));
    Client::connect(format!("http://{}", group.listen[index])).await.unwrap().vote(request).await.map(drop)
}

#[tokio::test]
async fn calls_for_anyone_else_are_refused() {
    let group = Group::new(1).started().await;
    let (identity, id) = (group[0].replica.identity().unwrap(), group[0].replica.member.id);
    ask_for_vote(&group, 0, 1, identity, id).await.unwrap();
    for (protocol, identity, id, expected) in [
        (2, identity, id, "speaks replication protocol 1, not 2"),
        (1, identity ^ 1, id, "belongs to another queue manager"),
        (1, identity, id ^ 1, "is not the one that was called"),
    ] {
        let refusal = ask_for_vote(&group, 0, protocol, identity, id).await.unwrap_err();
        assert!(refusal.code() == Code::FailedPrecondition && refusal.message().contains(expected), "{refusal}");
    }
}

#[tokio::test]
async fn a_directory_that_contradicts_itself_is_refused() {
    let mut group = Group::new(1);
    let identity_file = group.settings[0].directory.join("identity");
    DataDirectory::open(&group.settings[0]).unwrap();
    let unformed = fs::read(&identity_file).unwrap();
    group.start(0).await;
    group.write(1, 8).await;
    group.kill(0);

    let formed = fs::read(&identity_file).unwrap();
    fs::write(&identity_file, unformed).unwrap();
    assert!(matches!(group.try_start(0).await, Err(StartError::Damaged(why)) if why.contains("holds data")));
    fs::write(&identity_file, formed).unwrap();

    fs::remove_dir_all(group.settings[0].directory.join("log")).unwrap();
    assert!(matches!(group.try_start(0).await, Err(StartError::Damaged(why)) if why.contains("log is missing")));
}
