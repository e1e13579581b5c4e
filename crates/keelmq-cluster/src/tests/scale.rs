//! What the protocol costs in large clusters.

use super::network::Network;
use crate::{Kind, Lookup};

const HOSTED: usize = 20;
const USED: usize = 10;

/// The mean rows, bytes of rows and received bytes of a partial repository.
fn cost_at(size: usize) -> [usize; 3] {
    let queue = |owner: usize, number: usize| format!("Q.{:03}.{number:02}", owner % size);
    let used = |index: usize| (0..USED).map(|number| queue(index + 1 + number, number)).collect::<Vec<_>>();
    let mut network = Network::cluster(size);
    for index in 0..size {
        (0..HOSTED).for_each(|number| network.define(index, &queue(index, number)));
    }
    network.settle();
    for (index, node) in network.nodes.iter_mut().enumerate().skip(2) {
        for name in used(index) {
            assert_eq!(node.repository.look_up(&name), Lookup::Pending);
        }
    }
    network.settle();
    // Everyone alters one queue that is in use, and deletes one that is not.
    for index in 0..size {
        network.define(index, &queue(index, 0));
        network.delete(index, &queue(index, HOSTED - 1));
    }
    network.settle();
    network.assert_converged(used);
    assert!(network.nodes[2..].iter().all(|node| node.answered.len() == USED));

    let mut sums = [0; 3];
    for node in &network.nodes[2..] {
        sums[0] += node.rows.len();
        sums[1] += node.rows.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>();
        sums[2] += node.received;
    }
    let [rows, bytes, received] = sums.map(|sum| sum / (size - 2));
    println!(
        "{size} queue managers, {} queues: a partial repository has {rows} rows of {bytes} bytes and received \
         {received} bytes; a full one has {} rows and received {} bytes",
        size * HOSTED,
        network.nodes[0].rows.len(),
        network.nodes[0].received
    );
    [rows, bytes, received]
}

#[test]
fn a_partial_repository_pays_for_what_it_uses_and_not_for_the_cluster() {
    for (small, large) in cost_at(50).into_iter().zip(cost_at(500)) {
        assert!(large * 100 <= small * 115, "{small} grew to {large}");
    }
}

#[test]
fn defining_queues_one_at_a_time_is_linear() {
    let mut network = Network::cluster(4);
    let mut batch = |numbers: std::ops::Range<usize>| {
        let before: usize = network.nodes.iter().map(|node| node.received).sum();
        for number in numbers {
            network.define(2, &format!("Q{number:04}"));
            network.define(3, &format!("Q{number:04}"));
            network.round();
        }
        network.settle();
        network.nodes.iter().map(|node| node.received).sum::<usize>() - before
    };
    let (first, _, last) = (batch(0..200), batch(200..800), batch(800..1000));
    assert!(last * 100 <= first * 115, "{first} grew to {last}");
    network.assert_converged(|_| Vec::new());
}

#[test]
fn a_reconnect_with_nothing_changed_sends_no_records_and_writes_no_rows() {
    let mut network = Network::cluster(4);
    for number in 0..500 {
        network.define(2, &format!("Q{number}"));
        network.nodes[3].repository.look_up(&format!("Q{number}"));
    }
    network.settle();
    network.now_ms += 1000;
    let rows: Vec<_> = network.nodes.iter().map(|node| node.rows.clone()).collect();
    for index in 0..4 {
        network.nodes[index].received = 0;
        network.reload(index);
    }
    network.settle();
    assert!(network.nodes.iter().map(|node| &node.rows).eq(&rows));
    assert!(network.nodes[2..].iter().all(|node| node.received < 200));
    // The names that the two subscribe to.
    assert!(network.nodes[..2].iter().all(|node| node.received < 2 * 500 * 8));
}

#[test]
fn churn_leaves_no_rows_behind() {
    let mut network = Network::cluster(4);
    let rows = |network: &Network| network.nodes.iter().map(|node| node.rows.len()).collect::<Vec<_>>();
    let before = rows(&network);
    for number in 0..100 {
        network.define(2, &format!("Q{number}"));
        network.define_in(0, Kind::Subscription, &format!("a/{number}"), vec!["C".into()]);
        network.settle();
        network.delete(2, &format!("Q{number}"));
        network.define_in(0, Kind::Subscription, &format!("a/{number}"), Vec::new());
    }
    network.settle();
    assert_eq!(rows(&network), before);
}

#[test]
fn an_owner_larger_than_a_frame_arrives_whole() {
    let mut network = Network::cluster(3);
    network.set_down(1, true);
    for number in 0..150 {
        network.define_in(2, Kind::Subscription, &format!("{number:x>10240}"), vec!["C".into()]);
    }
    network.settle();
    network.set_down(1, false);
    network.settle();
    assert!(network.nodes[1].received > 2 << 20);
    network.assert_converged(|_| Vec::new());
}
