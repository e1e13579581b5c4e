//! Who may be at the other end of a channel.

use keelmq_model::{Proof, Reason};

use super::of_queue_manager;
use crate::tests::network::Network;

const WELCOME: &str = "SET AUTHREC OBJTYPE(QMGR) GROUP('qmgrs') AUTHADD(CONNECT)
                       SET AUTHREC PROFILE('Q') OBJTYPE(QUEUE) GROUP('qmgrs') AUTHADD(PUT)
                       DEFINE QLOCAL(Q)";

fn secured(count: usize) -> Network {
    let mut network = Network::new(count);
    network.secure();
    (1..=count).for_each(|number| network.mqsc(&format!("QM{number}"), WELCOME));
    network
}

/// What a ping gets, and what reaches QM2, if one of the two queue managers has this proof.
fn tried(world: usize, proof: Proof, sender: &str, receiver: &str) -> (Option<Reason>, String) {
    let mut network = secured(2);
    network.proofs.insert(world, proof);
    network.join("QM1", "QM2", sender, receiver);
    network.send("QM1", "Q@QM2", "one");
    network.wait(200);
    (network.try_mqsc("QM1", "PING CHANNEL(QM1.QM2)").err(), network.drain("QM2", "Q"))
}

#[test]
fn each_end_must_be_the_queue_manager_that_it_says() {
    let refused = (Some(Reason::NOT_AUTHORIZED), String::new());
    let [first, second] = ["QM1", "QM2"].map(of_queue_manager);
    assert_eq!(tried(0, first.clone(), "SSLPEER('CN=qmgr:QM2')", "SSLPEER('CN=qmgr:QM1')"), (None, "one".into()));
    assert_eq!(tried(0, first.clone(), "", "SSLPEER('CN=other')"), refused);
    assert_eq!(tried(1, second, "SSLPEER('CN=other')", ""), refused);
    for end in 0..2 {
        assert_eq!(tried(end, Proof::default(), "", ""), refused);
        assert_eq!(tried(end, Proof { queue_manager: String::new(), ..first.clone() }, "", ""), refused);
        assert_eq!(tried(end, of_queue_manager("QM9"), "", "").1, "");
    }
}

#[test]
fn a_sender_keeps_to_the_partner_that_it_has_and_to_its_sslpeer() {
    let mut network = secured(2);
    network.join("QM1", "QM2", "", "");
    network.mqsc("QM1", "ALTER CHANNEL(QM1.QM2) CHLTYPE(SDR) SSLPEER('CN=other')");
    network.send("QM1", "Q@QM2", "one");
    assert_eq!(network.drain("QM2", "Q"), "");
    network.proofs.insert(1, of_queue_manager("QM9"));
    network.mqsc("QM1", "ALTER CHANNEL(QM1.QM2) CHLTYPE(SDR) SSLPEER(' ')");
    network.wait(2000);
    assert!(network.show("QM1", "CHSTATUS(QM1.QM2)", "PROBLEM").contains("that of QM9, not of QM2"));
    network.secure();
    network.wait(2000);
    assert_eq!(network.drain("QM2", "Q"), "one");
}

#[test]
fn a_requester_needs_authority_to_get_from_the_transmission_queue() {
    let mut network = secured(2);
    network.mqsc("QM1", "DEFINE QLOCAL(QM2) USAGE(XMITQ)\nDEFINE CHANNEL(C) CHLTYPE(SVR) XMITQ(QM2)");
    network.mqsc("QM2", "DEFINE CHANNEL(C) CHLTYPE(RQSTR) CONNAME('qm1')\nSTART CHANNEL(C)");
    let passes = |network: &mut Network, change: &str, word| {
        network.mqsc("QM1", &format!("SET AUTHREC PROFILE('QM2') OBJTYPE(QUEUE) PRINCIPAL('qmgr:QM2') {change}"));
        network.send("QM1", "Q@QM2", word);
        network.wait(2000);
        network.drain("QM2", "Q")
    };
    assert_eq!(passes(&mut network, "AUTHADD(PUT)", "one"), "");
    assert_eq!(passes(&mut network, "AUTHADD(GET)", "two"), "one two");
    assert_eq!(passes(&mut network, "AUTHRMV(GET)", "three"), "");
}

#[test]
fn joining_a_cluster_needs_authority() {
    let mut network = secured(2);
    network.mqsc("QM1", "ALTER QMGR REPOS(C)\nDEFINE CHANNEL(TO.QM1) CHLTYPE(CLUSRCVR) CONNAME('qm1') CLUSTER(C)");
    network.mqsc("QM2", "DEFINE CHANNEL(TO.QM2) CHLTYPE(CLUSRCVR) CONNAME('qm2') CLUSTER(C)");
    network.mqsc("QM2", "DEFINE CHANNEL(TO.QM1) CHLTYPE(CLUSSDR) CONNAME('qm1') CLUSTER(C)");
    network.wait(2000);
    assert_eq!(network.show("QM1", "CLUSQMGR(*)", "NAME"), "QM1");
    let remedy = network["QM1"].warnings.iter().find_map(|it| Some(it.split_once("to allow it: ")?.1.to_owned()));
    network.mqsc("QM1", &remedy.unwrap());
    network.wait(2000);
    assert_eq!(network.show("QM1", "CLUSQMGR(*)", "NAME"), "QM1, QM2");
}
