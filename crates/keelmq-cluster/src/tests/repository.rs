use std::collections::BTreeMap;

use keelmq_model::Reason;

use super::network::{Network, role};
use crate::limits::{DAY_MS, LOOKED_UP_NAMES};
use crate::{Kind, Lookup, Repository, Role};

const NOBODY: [&str; 0] = [];

/// QM2 hosts `Q`, and QM3 has looked it up.
fn with_queue() -> Network {
    let mut network = Network::cluster(4);
    network.define(2, "Q");
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), NOBODY);
    assert_eq!(network.nodes[3].repository.look_up("Q"), Lookup::Pending);
    network.settle();
    assert_eq!(network.nodes[3].answered, ["Q"]);
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
    network
}

#[test]
fn the_cache_and_its_answers_outlive_a_reload_with_every_full_repository_down() {
    let mut network = with_queue();
    network.nodes[3].repository.look_up("NONE");
    network.settle();
    network.set_down(0, true);
    network.set_down(1, true);
    network.nodes[3].repository.look_up("ASKED");
    network.settle();
    network.reload(3);
    let repository = &mut network.nodes[3].repository;
    for (name, expected) in
        [("Q", Lookup::Known), ("NONE", Lookup::Known), ("ASKED", Lookup::Pending), ("QM2", Lookup::Known)]
    {
        assert_eq!(repository.look_up(name), expected, "{name}");
    }
    assert_eq!(repository.receivers_of("QM2").count(), 1);
}

#[test]
fn a_queue_manager_is_found_by_name_and_later_instances_are_pushed() {
    let mut network = Network::cluster(5);
    assert_eq!(network.nodes[3].repository.look_up("QM4"), Lookup::Pending);
    network.nodes[3].repository.look_up("Q");
    network.settle();
    assert_eq!(network.nodes[3].repository.all(Kind::Receiver, "TO.").count(), 4);
    network.define(2, "Q");
    while network.nodes[3].owners("Q").is_empty() {
        assert!(network.round());
    }
    let changed = network.nodes[3].repository.poll(0).changed;
    assert_eq!(changed, [(Kind::Receiver, "TO.QM2".into()), (Kind::Queue, "Q".into())]);
}

#[test]
fn outside_any_cluster_every_name_is_known_and_nothing_is_kept() {
    let mut repository = Repository::load("QM", 1, [], 5);
    assert_eq!(repository.look_up("Q"), Lookup::Known);
    assert!(repository.poll(5).rows.is_empty());
    assert_eq!(repository.next_deadline_ms(), None);
}

#[test]
fn a_name_in_two_clusters_is_known_at_the_first_instance_or_the_last_answer() {
    let mut network = with_queue();
    network.set_role(3, "D", Some(role(false, &[4])));
    network.define(2, "R");
    for name in ["R", "NONE"] {
        assert_eq!(network.nodes[3].repository.look_up(name), Lookup::Pending);
    }
    network.settle();
    assert_eq!(network.nodes[3].answered, ["Q", "R"]);
    network.add("D", role(true, &[]));
    network.settle();
    assert_eq!(network.nodes[3].answered, ["Q", "R", "NONE"]);
}

#[test]
fn full_repositories_in_a_chain_connect_directly_and_a_partial_one_keeps_two() {
    let mut network = Network::default();
    for (full, seeds) in [(true, &[1][..]), (true, &[2]), (true, &[]), (false, &[0])] {
        network.add("C", role(full, seeds));
    }
    network.settle();
    assert_eq!(network.nodes[2].wanted(), ["TO.QM0", "TO.QM1"]);
    let usual = network.nodes[3].repository.wanted_channels().clone();
    assert!(usual.len() == 2 && usual.contains("TO.QM0"));
    network.set_down(0, true);
    network.settle();
    assert_eq!(network.nodes[3].wanted(), ["TO.QM0", "TO.QM1", "TO.QM2"]);
    network.set_down(0, false);
    network.settle();
    assert_eq!(*network.nodes[3].repository.wanted_channels(), usual);
    network.assert_converged(|_| Vec::new());
}

#[test]
fn a_seed_that_is_not_a_full_repository_gives_a_warning_and_ones_own_is_not_dialed() {
    let mut network = Network::cluster(3);
    network.add("C", Role { uniform: true, ..role(false, &[3, 2, 1]) });
    network.settle();
    assert_eq!(network.nodes[3].warnings, ["channel TO.QM2 leads to QM2, which is not a full repository of C"]);
    assert_eq!(network.nodes[3].wanted(), ["TO.QM0", "TO.QM1", "TO.QM2"]);
    network.assert_converged(|_| Vec::new());
}

#[test]
fn wiped_full_repositories_take_no_routes_away() {
    let mut network = with_queue();
    network.set_down(2, true);
    network.restore(0, BTreeMap::new());
    network.restore(1, BTreeMap::new());
    network.settle();
    assert_eq!(network.nodes[0].owners("Q"), NOBODY);
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
    network.delete(2, "Q");
    network.set_down(2, false);
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), NOBODY);
}

#[test]
fn an_empty_full_repository_cannot_answer_for_one_that_knows() {
    let mut network = Network::cluster(4);
    network.define(2, "Q");
    network.settle();
    network.cut(0, 1);
    network.cut(0, 2);
    network.restore(0, BTreeMap::new());
    network.settle();
    network.nodes[3].repository.look_up("Q");
    // QM1 is slow: its polls are left out.
    for _ in 0..3 {
        network.poll(3);
        network.poll(0);
        network.exchange();
    }
    assert_eq!(network.nodes[3].repository.look_up("Q"), Lookup::Pending);
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
}

#[test]
fn a_full_repository_that_is_behind_brings_nothing_back_but_answers_new_names() {
    let mut network = with_queue();
    network.define(2, "R");
    network.settle();
    network.set_down(1, true);
    network.delete(2, "Q");
    network.settle();
    network.set_down(0, true);
    network.set_down(2, true);
    network.now_ms += 20 * DAY_MS;
    network.set_down(1, false);
    network.nodes[3].repository.look_up("R");
    network.settle();
    assert_eq!(network.nodes[1].owners("Q"), ["QM2"]);
    assert_eq!(network.nodes[3].owners("Q"), NOBODY);
    assert_eq!(network.nodes[3].owners("R"), ["QM2"]);
    network.set_down(0, false);
    network.settle();
    assert_eq!(network.nodes[1].owners("Q"), NOBODY);
}

#[test]
fn a_restored_owner_replaces_all_of_its_old_records() {
    let mut network = with_queue();
    let (rows, objects) = (network.nodes[2].rows.clone(), network.nodes[2].objects.clone());
    network.delete(2, "Q");
    network.define(2, "LATER");
    network.settle();
    network.nodes[2].objects = objects;
    network.restore(2, rows);
    network.settle();
    network.assert_converged(|index| Vec::from_iter((index == 3).then(|| "Q".into())));
    assert_eq!(network.nodes[0].warned("QM2 in cluster C has a new identity"), 1);
}

#[test]
fn of_two_with_one_name_the_newer_holds_it_until_it_is_removed() {
    let mut network = with_queue();
    let twin = network.add_named("QM2", "C", role(false, &[0]));
    for _ in 0..3 {
        network.define(2, "Q");
        network.nodes[2].repository.refresh("C", false).unwrap();
        network.settle();
        assert_eq!(network.nodes[3].owners("Q"), NOBODY);
    }
    assert!(network.nodes[2].warned("knows a newer one named QM2") > 0);
    assert_eq!(network.nodes[0].warned("new identity"), 1);

    network.set_down(twin, true);
    let identity = network.nodes[twin].identity;
    network.nodes[1].repository.force_remove("C", "QM2", Some(identity)).unwrap();
    network.settle();
    network.nodes[2].repository.refresh("C", false).unwrap();
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);

    // A later rebuild still wins.
    network.delete(2, "Q");
    network.restore(2, BTreeMap::new());
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), NOBODY);
}

#[test]
fn a_queue_manager_removed_by_force_stays_out_until_it_refreshes() {
    let mut network = with_queue();
    network.nodes[0].repository.force_remove("C", "QM2", None).unwrap();
    network.settle();
    assert_eq!(network.nodes[2].warned("removed from cluster C by force"), 1);
    network.define(2, "Q");
    network.reload(2);
    network.settle();
    assert!([0, 1, 3].into_iter().all(|index| network.nodes[index].repository.receivers_of("QM2").count() == 0));
    network.nodes[2].repository.refresh("*", true).unwrap();
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
}

#[test]
fn commands_that_cannot_apply_are_refused() {
    let mut network = with_queue();
    for (index, cluster, owner, identity, reason) in [
        (3, "C", "QM2", None, Reason::COMMAND_FAILED),
        (0, "C", "QM0", None, Reason::COMMAND_FAILED),
        (0, "D", "QM2", None, Reason::UNKNOWN_OBJECT_NAME),
        (0, "C", "QM9", None, Reason::UNKNOWN_OBJECT_NAME),
        (0, "C", "QM2", Some(u64::MAX), Reason::UNKNOWN_OBJECT_NAME),
    ] {
        assert_eq!(
            network.nodes[index].repository.force_remove(cluster, owner, identity).unwrap_err().reason(),
            reason
        );
    }
    let full = &mut network.nodes[0].repository;
    assert_eq!(full.refresh("D", false).unwrap_err().reason(), Reason::UNKNOWN_OBJECT_NAME);
    assert_eq!(full.refresh("C", true).unwrap_err().reason(), Reason::COMMAND_FAILED);
    full.force_remove("C", "QM2", Some(0)).unwrap();
    assert_eq!(network.nodes[0].owners("Q"), ["QM2"]);
}

#[test]
fn a_withdrawal_made_out_of_reach_survives_a_reload_and_arrives() {
    let mut network = with_queue();
    network.cut(2, 0);
    network.cut(2, 1);
    network.set_role(2, "C", None);
    network.settle();
    network.reload(2);
    network.cuts.clear();
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), NOBODY);
    assert_eq!(network.nodes[2].wanted(), NOBODY);
    assert_eq!(network.nodes[2].rows.len(), 1);
    network.set_role(2, "C", Some(role(false, &[0])));
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
}

#[test]
fn a_full_repository_can_leave_and_a_withdrawal_is_given_up_in_the_end() {
    let mut network = with_queue();
    network.set_role(0, "C", None);
    network.settle();
    network.assert_converged(|_| Vec::new());
    network.set_down(1, true);
    network.set_role(2, "C", None);
    network.settle();
    assert_eq!(network.nodes[2].wanted(), ["TO.QM1"]);
    network.now_ms += 30 * DAY_MS;
    network.settle();
    assert_eq!(network.nodes[2].wanted(), NOBODY);
}

#[test]
fn a_name_lapses_after_thirty_days_without_use() {
    let mut network = with_queue();
    for (days, expected) in [(29, Lookup::Known), (29, Lookup::Known), (30, Lookup::Pending)] {
        network.now_ms += days * DAY_MS;
        network.reload(3);
        network.settle();
        assert_eq!(network.nodes[3].repository.receivers_of("QM2").count(), usize::from(expected == Lookup::Known));
        assert_eq!(network.nodes[3].repository.look_up("Q"), expected);
        network.settle();
        assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
    }
}

#[test]
fn the_least_recently_used_names_make_room() {
    let mut repository = Repository::load("QM", 1, [], 1);
    repository.set_roles([("C".into(), role(false, &[0]))].into());
    for number in 0..LOOKED_UP_NAMES {
        repository.look_up(&number.to_string());
    }
    repository.poll(2);
    repository.look_up("0");
    repository.look_up("NEW");
    let names = &repository.local.names.interests;
    assert!(names.len() < LOOKED_UP_NAMES && names.contains_key("0") && !names.contains_key("1"));
    assert!(repository.poll(2).answered.contains(&"1".into()));
}
