//! A partial repository, QM3, whose two sources are at different stamps of QM2.

use super::network::Network;

/// QM2 hosts `Q`, and the full repositories cannot reach each other.
fn split() -> Network {
    let mut network = Network::cluster(4);
    network.define(2, "Q");
    network.settle();
    network.cut(0, 1);
    network
}

#[test]
fn a_record_refused_from_a_slow_source_is_fetched_once_that_has_caught_up() {
    let mut network = split();
    network.nodes[3].repository.look_up("Q");
    network.stalled = Some([2, 1]);
    for queue in ["R", "Q"] {
        network.define(2, queue);
        network.settle();
    }
    network.set_down(0, true);
    network.nodes[3].repository.look_up("R");
    network.settle();
    network.trickle();
    assert_eq!((network.nodes[1].owners("R").len(), network.nodes[3].owners("R").len()), (1, 0));
    network.trickle();
    assert_eq!(network.nodes[3].owners("R"), ["QM2"]);
}

#[test]
fn what_a_lost_source_taught_is_corrected_by_the_other() {
    let mut network = split();
    network.cut(2, 1);
    network.delete(2, "Q");
    network.settle();
    network.nodes[3].repository.look_up("Q");
    network.settle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
    network.set_down(1, true);
    network.settle();
    assert!(network.nodes[3].owners("Q").is_empty());
}

#[test]
fn a_source_that_has_not_read_a_question_yet_takes_no_answer_away() {
    let mut network = split();
    network.nodes[3].repository.look_up("QM2");
    network.settle();
    network.stalled = Some([1, 3]);
    network.nodes[2].repository.refresh("C", false).unwrap();
    network.settle();
    network.nodes[3].repository.look_up("Q");
    network.settle();
    network.trickle();
    assert_eq!(network.nodes[3].owners("Q"), ["QM2"]);
}
