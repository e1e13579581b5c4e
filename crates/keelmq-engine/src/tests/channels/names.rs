//! Name resolution, from a put to the queue that takes it.

use keelmq_model::Message;

use super::{STATUS, pair};
use crate::tests::network::{Network, SESSION};

#[test]
fn a_name_that_leads_nowhere_gets_the_reason_for_it() {
    let mut network = pair("", "");
    network.mqsc(
        "QM1",
        "DEFINE QLOCAL(PLAIN)
         DEFINE QALIAS(NO.BASE) TARGET(MISSING)
         DEFINE QALIAS(TWICE) TARGET(NO.BASE)
         DEFINE QREMOTE(NO.XMITQ) RNAME(Q) RQMNAME(QM2) XMITQ(MISSING)
         DEFINE QREMOTE(BAD.XMITQ) RNAME(Q) RQMNAME(QM2) XMITQ(PLAIN)
         DEFINE QREMOTE(NO.QMGR) RNAME(Q) RQMNAME(QM9)
         DEFINE QREMOTE(SHUT) RNAME(Q) RQMNAME(QM2) PUT(DISABLED)
         DEFINE QREMOTE(ROUND) RNAME(ROUND) RQMNAME(QM1)",
    );
    for (address, reason) in [
        ("MISSING", 2085),
        ("NO.BASE", 2082),
        ("TWICE", 2001),
        ("NO.XMITQ", 2196),
        ("BAD.XMITQ", 2092),
        ("NO.QMGR", 2087),
        ("Q@QM9", 2087),
        ("Q@PLAIN", 2092),
        ("SHUT", 2051),
        ("ROUND", 2184),
        ("QM2", 2260),
    ] {
        assert_eq!(network.try_send("QM1", address, "x").map_err(|reason| reason.0), Err(reason), "{address}");
    }
    let input = network["QM1"].open_with(SESSION, "Q", Default::default());
    assert_eq!(input.map_err(|reason| reason.0), Err(2045));
    assert_eq!(network.show("QM1", STATUS, "MSGS"), "0");
}

#[test]
fn every_kind_of_definition_leads_to_the_remote_queue() {
    let mut network = pair("", "");
    network.mqsc("QM1", "DEFINE QALIAS(ALIAS) TARGET(Q)\nDEFINE QREMOTE(OTHER) RQMNAME(QM2)");
    network.mqsc("QM1", "DEFINE QREMOTE(BY.XMITQ) RNAME(BASE) RQMNAME(INBOUND) XMITQ(QM2)\nALTER QMGR DEFXMITQ(QM2)");
    network.mqsc("QM2", "DEFINE QREMOTE(INBOUND) RQMNAME(QM2)\nDEFINE QALIAS(BASE) TARGET(Q)");
    let addresses = "Q ALIAS Q@QM1 Q@QM2 Q@OTHER BY.XMITQ Q@INBOUND";
    addresses.split(' ').for_each(|address| network.send("QM1", address, address));
    assert_eq!(network.drain("QM2", "Q"), addresses);
}

#[test]
fn the_first_definition_gives_the_defaults_and_higher_priorities_cross_first() {
    let mut network = pair("", "");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)\nDEFINE QALIAS(URGENT) TARGET(Q) DEFPRTY(7)");
    network.mqsc("QM2", "ALTER QLOCAL(Q) MSGDLVSQ(FIFO)");
    network.send("QM1", "Q", "a b");
    network.send("QM1", "URGENT", "c");
    network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
    let arrived = network.take_all("QM2", "Q");
    let arrived: Vec<_> = arrived.iter().map(|it| (it.body[0], it.descriptor().priority.unwrap())).collect();
    assert_eq!(arrived, [(b'c', 7), (b'a', 0), (b'b', 0)]);
}

#[test]
fn a_reply_finds_its_way_back_with_or_without_a_reply_to_alias() {
    let mut network = pair("", "");
    network.join("QM2", "QM1", "", "");
    network.mqsc("QM1", "DEFINE QLOCAL(REPLIES)\nDEFINE QREMOTE(BACK) RNAME(REPLIES) RQMNAME(RELIEF)");
    network.mqsc("QM1", "DEFINE QREMOTE(RELIEF) RQMNAME(QM1)");
    network.mqsc("QM2", "DEFINE QREMOTE(RELIEF) RQMNAME(RELIEF) XMITQ(QM1)");
    for (reply_to, queue_manager) in [("REPLIES", "QM1"), ("BACK", "RELIEF")] {
        network.try_send("QM1", "Q", Message::text("ask").with_reply_to(reply_to)).unwrap();
        let request = network.take_all("QM2", "Q").remove(0);
        assert_eq!(request.reply_destination(), ("REPLIES", queue_manager));
        network.try_send("QM2", &format!("REPLIES@{queue_manager}"), request.reply("answer")).unwrap();
        assert_eq!(network.take_all("QM1", "REPLIES")[0].correlation_id(), request.id());
    }
}

#[test]
fn a_route_may_have_several_hops_but_a_loop_ends() {
    let mut network = Network::new(3);
    for (from, to) in [("QM1", "QM2"), ("QM2", "QM3"), ("QM3", "QM1")] {
        network.join(from, to, "", "");
        network.mqsc(from, &format!("ALTER QMGR DEFXMITQ({to})\nDEFINE QLOCAL(Q)"));
    }
    network.send("QM1", "Q@QM3", "a b c");
    assert_eq!(network.drain("QM3", "Q"), "a b c");
    network.send("QM1", "Q@NOWHERE", "lost");
    assert_eq!(["QM1", "QM2", "QM3"].map(|at| network.dead_letters(at)), ["", "", "lost 282 Q@NOWHERE"]);
}
