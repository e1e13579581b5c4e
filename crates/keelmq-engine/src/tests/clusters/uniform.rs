//! Uniform clusters: who is asked to move, and where to.

use keelmq_model::response::Event;
use keelmq_model::{Hello, Target};

use super::cluster;
use crate::tests::network::{self, Fault, Network};
use crate::tests::world::Step;

const SPREAD: &str = "APSTATUS('till') TYPE(QMGR)";

fn uniform() -> Network {
    let mut network = cluster(3);
    for at in ["QM1", "QM2", "QM3"] {
        network.mqsc(at, "ALTER QMGR UNICLUS(C)\nDEFINE QLOCAL(Q) CLUSTER(C)");
    }
    network
}

fn start_till(network: &mut Network, at: &str, movable: bool) -> usize {
    let client = network[at].add_client(Hello { application: "till".into(), movable, ..Hello::default() });
    network[at].settle();
    client
}

/// For five seconds, each instance that is asked to move does. Returns from where to where.
fn rebalance(network: &mut Network) -> String {
    let mut moves = Vec::new();
    for _ in 0..100 {
        network.pass_time(50);
        network.run(|event| !matches!(event, network::Event::Inside(_, Step::ToClient(_))));
        let mut asked = Vec::new();
        for world in &mut network.worlds {
            for (index, client) in world.clients.iter_mut().enumerate() {
                let Some(wire) = client.wire.and_then(|wire| world.wires.get_mut(&wire)) else { continue };
                let Some(Some(frame)) = wire.down.front() else { continue };
                if let Some(Event::Move(order)) = frame.responses[0].event.clone() {
                    assert!(order.addresses.contains(&format!("{}:1414", order.queue_manager.to_lowercase())));
                    wire.down.pop_front();
                    client.state.close();
                    asked.push((world.name.clone(), index, order.queue_manager));
                }
            }
        }
        for (from, _, to) in asked {
            start_till(network, &to, true);
            moves.push(format!("{from}>{to}"));
        }
        network.settle();
    }
    moves.sort();
    moves.join(" ")
}

#[test]
fn instances_spread_evenly_and_follow_a_queue_manager_that_leaves_and_returns() {
    let mut network = uniform();
    network.isolate("QM3", Fault::Cut);
    (0..6).for_each(|_| _ = start_till(&mut network, "QM1", true));
    assert_eq!(rebalance(&mut network), "QM1>QM2 QM1>QM2 QM1>QM2");
    network.heal();
    assert_eq!(rebalance(&mut network), "QM1>QM3 QM2>QM3");
    assert_eq!(network.show("QM3", SPREAD, "QMNAME COUNT BALSTATE"), "QM1 2 OK, QM2 2 OK, QM3 2 OK");
    assert_eq!(network.show("QM2", "APSTATUS('till')", "CLUSTER COUNT MOVCOUNT BALANCED"), "C 6 6 YES");
    network["QM2"].fail_over(0);
    assert_eq!(rebalance(&mut network), "");
    network.mqsc("QM2", "SUSPEND QMGR CLUSTER(C)");
    assert_eq!(rebalance(&mut network), "QM2>QM1 QM2>QM3");
}

#[test]
fn an_instance_that_cannot_reconnect_or_has_a_bound_handle_is_not_asked() {
    let mut network = uniform();
    let clients = [true, true, false].map(|movable| start_till(&mut network, "QM1", movable));
    for client in &clients[..2] {
        network["QM1"].state(*client).open_output("Q", Target::default());
    }
    for _ in 0..2 {
        assert_eq!(rebalance(&mut network), "");
        let local = network.show("QM1", "APSTATUS('till') TYPE(LOCAL)", "MOVABLE IMMREASN");
        assert_eq!(local, "NO BOUND, NO BOUND, NO NOTRECONN");
        assert_eq!(network.show("QM2", SPREAD, "COUNT MOVCOUNT BALSTATE"), "3 0 HIGH, 0 0 LOW, 0 0 LOW");
        network["QM1"].fail_over(0);
    }
}
