//! Messages that go elsewhere after all, and those that must not.

use keelmq_model::operation::Action;
use keelmq_model::{Binding, Message};

use super::{cluster, two_instances};
use crate::tests::channels::numbers;
use crate::tests::network::{Fault, SESSION};

const WAITING: &str = "CHSTATUS(TO.QM2)";

#[test]
fn unbound_messages_go_round_a_dead_target_in_two_seconds_while_bound_and_doubtful_ones_wait() {
    for (fault, is_stored) in [(Fault::Cut, false), (Fault::Cut, true), (Fault::Frozen, false), (Fault::Frozen, true)] {
        let mut network = two_instances("");
        network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(1)");
        let (handle, _) = network.open_output("QM3", Binding::Open);
        network.isolate("QM2", Fault::Frozen);
        network.send("QM3", "Q", &numbers(550));
        network.send_through("QM3", handle, "bound").unwrap();
        network.send("QM3", "Q@QM2", "named");
        if is_stored {
            network["QM3"].checkpoint_all();
        }
        network.isolate("QM2", fault);
        network.wait(2000);
        assert_eq!(network.show("QM3", WAITING, "INDOUBT CURMSGS XQMSGSA"), "YES 50 2");
        network.send("QM3", "Q", "new");
        assert_eq!(format!("{} {}", numbers(50), network.drain("QM1", "Q")), numbers(550) + " new");
        network.heal();
        network.wait(1000);
        // Those in doubt that never arrived may be moved, but their channel is running again.
        assert_eq!(network.drain("QM2", "Q"), numbers(50) + " bound named");
    }
}

#[test]
fn a_failover_of_the_target_moves_nothing() {
    let mut network = two_instances("");
    network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(1)");
    network.isolate("QM2", Fault::Frozen);
    network.send("QM3", "Q", &numbers(100));
    network.isolate("QM2", Fault::Cut);
    network.wait(700);
    network.heal();
    network.wait(2000);
    assert_eq!(network.drain("QM2", "Q"), numbers(100));
}

#[test]
fn messages_with_nowhere_to_go_move_when_there_is_somewhere() {
    let mut network = cluster(4);
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.isolate("QM4", Fault::Cut);
    network.send("QM3", "Q", "a b c");
    network.wait(10_000);
    network.mqsc("QM3", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.wait(2000);
    assert_eq!(network.drain("QM3", "Q"), "a b c");
}

#[test]
fn an_unbound_message_whose_queue_has_gone_goes_on_and_a_bound_one_is_dead_lettered() {
    let mut network = two_instances("");
    network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(1)");
    network.isolate("QM3", Fault::Frozen);
    network.send("QM3", "Q", "free");
    network.send("QM3", "Q@QM2", "named");
    network.mqsc("QM2", "DELETE QLOCAL(Q)");
    network.heal();
    assert_eq!([network.drain("QM1", "Q"), network.dead_letters("QM2")], ["free", "named 2085 Q@QM2"]);
}

#[test]
fn a_restored_queue_manager_moves_nothing_that_it_may_have_sent_already() {
    let mut network = two_instances("");
    network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(1)");
    network.isolate("QM2", Fault::Frozen);
    network.send("QM3", "Q", &numbers(60));
    let backup = network["QM3"].backup();
    network.heal();
    network.settle();
    network.replace("QM3", &backup);
    network["QM3"].operate(SESSION, Action::SetDeliveryHeld(false));
    network.wait(5000);
    assert_eq!(network.show("QM3", WAITING, "STATUS CURMSGS XQMSGSA"), "STOPPED 50 10");
    assert_eq!(network.spread("QM3", 1), "1 60 - -");
}

#[test]
fn a_reroute_that_makes_a_transmission_queue_leaves_its_senders_numbers_alone() {
    let mut network = two_instances("");
    network.mqsc("QM3", "ALTER QLOCAL(SYSTEM.CLUSTER.TRANSMIT.QUEUE) CLUSTER(' ') CLUSNL(' ')");
    network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(1)");
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C)");
    network.set_fault("QM2", "QM3", Fault::Frozen);
    network.send("QM3", "Q", &numbers(60));
    network.wait(2000);
    network["QM3"].fail_over(0);
    network.heal();
    network.wait(1000);
    assert_eq!(network.clear_all(), "5 50 - 5");
}

#[test]
fn demand_sends_work_to_consumers_and_to_the_shallower_of_them() {
    let mut network = two_instances("CLWLPLCY(DEMAND)");
    let consumer = network["QM2"].open(SESSION, "Q");
    network.wait(200);
    network.send("QM3", "Q", &numbers(100));
    network["QM1"].open(SESSION, "Q");
    network.wait(200);
    network.send("QM3", "Q", &numbers(20));
    assert_eq!(["QM1", "QM2"].map(|at| network.drain(at, "Q")), [numbers(20), numbers(100)]);

    // Even a local instance gives way.
    network["QM2"].close(consumer);
    network.wait(200);
    network.send("QM2", "Q", "a");
    assert_eq!(network.drain("QM1", "Q"), "a");
}

#[test]
fn stranded_messages_move_to_a_consumer_unless_bound_grouped_or_held() {
    let mut network = two_instances("CLWLPLCY(DEMAND)");
    let holder = network["QM2"].connect();
    let input = network["QM2"].open(holder, "Q");
    network.wait(200);
    network.send("QM3", "Q", "held a");
    network.send("QM3", "Q@QM2", "named");
    network
        .try_send("QM3", "Q", Message::text("grouped").with(|it| (it.group_id, it.flags) = ("g".into(), 8)))
        .unwrap();
    network.send("QM3", "Q", &numbers(100));
    assert_eq!(network["QM2"].get(input), "held");
    network["QM2"].checkpoint_all();
    network["QM2"].close(input);
    network["QM1"].open(SESSION, "Q");
    network.wait(2000);
    network["QM2"].commit(holder).unwrap();
    network.wait(2000);
    assert_eq!(
        ["QM1", "QM2"].map(|at| network.drain(at, "Q")),
        [format!("a {}", numbers(100)), "named grouped".into()]
    );
}

#[test]
fn demand_is_heard_over_a_channel_that_had_gone_idle_and_forgotten_with_the_policy() {
    let mut network = two_instances("CLWLPLCY(DEMAND)");
    network.mqsc("QM4", "ALTER CHANNEL(TO.QM4) CHLTYPE(CLUSRCVR) DISCINT(1)\nDEFINE QLOCAL(Q) CLUSTER(C)");
    network["QM1"].open(SESSION, "Q");
    network.wait(2000);
    assert_eq!(network.show("QM3", "CHSTATUS(TO.QM4)", "STATUS"), "INACTIVE");
    network.mqsc("QM4", "ALTER QLOCAL(Q) CLWLPLCY(DEMAND) CLWLPRTY(1)");
    network["QM4"].open(SESSION, "Q");
    network.mqsc("QM3", "DISPLAY ROUTE(Q)");
    network.wait(200);
    assert_eq!(network.show("QM3", "ROUTE(Q) WHERE(CHOSEN EQ YES)", "RQMNAME"), "QM4");
    network.mqsc("QM4", "ALTER QLOCAL(Q) CLWLPLCY(STANDARD)");
    assert_eq!(network.show("QM3", "ROUTE(Q) WHERE(CHOSEN EQ YES)", "RQMNAME"), "QM1");
}

#[test]
fn bound_messages_leave_a_deleted_channel_for_another_to_the_same_queue_manager() {
    let mut network = two_instances("");
    network.mqsc("QM2", "STOP CHANNEL(TO.QM2)");
    network.send("QM3", "Q@QM2", "a b c");
    network.mqsc("QM2", "DEFINE CHANNEL(NEW.QM2) CHLTYPE(CLUSRCVR) CONNAME('qm2') CLUSTER(C)");
    network.wait(5000);
    assert_eq!(network.show("QM3", WAITING, "STATUS XQMSGSA"), "RETRYING 3");
    network.mqsc("QM2", "DELETE CHANNEL(TO.QM2)");
    network.wait(2000);
    assert_eq!([network.drain("QM2", "Q"), network.show("QM3", WAITING, "STATUS")], ["a b c", ""]);
}

#[test]
fn what_is_left_for_a_removed_queue_manager_waits_for_an_operator() {
    let mut network = two_instances("");
    network.mqsc("QM4", "DEFINE QLOCAL(Q) CLUSTER(C) CLWLRANK(1)");
    network.isolate("QM4", Fault::Frozen);
    network.send("QM3", "Q", "doubtful");
    network.isolate("QM4", Fault::Cut);
    network.send("QM3", "Q", "free");
    network.send("QM3", "Q@QM4", "named");
    network.mqsc("QM3", "ALTER QMGR DEFXMITQ(OUT)\nDEFINE QLOCAL(OUT) USAGE(XMITQ)");
    network.mqsc("QM1", "RESET CLUSTER(C) QMNAME(QM4) ACTION(FORCEREMOVE)");
    network["QM3"].fail_over(0);
    network.wait(5000);
    assert_eq!(network.drain("QM1", "Q") + &network.drain("QM2", "Q"), "free");
    network.mqsc("QM3", "RESOLVE CHANNEL(TO.QM4) ACTION(BACKOUT)");
    assert_eq!(network.drain("QM1", "Q") + &network.drain("QM2", "Q"), "doubtful");
    assert_eq!(network.show("QM3", "CHSTATUS(TO.QM4)", "XQMSGSA"), "1");
    network.mqsc("QM3", "CLEAR QLOCAL(SYSTEM.CLUSTER.TRANSMIT.TO.QM4)");
    assert_eq!(network.show("QM3", "CHSTATUS(TO.QM4)", "STATUS"), "");
}

#[test]
fn messages_that_a_full_queue_kept_from_moving_move_when_it_has_room() {
    let mut network = two_instances("");
    network.mqsc("QM3", "DEFINE QLOCAL(Q) CLUSTER(C) CLWLUSEQ(ANY) CLWLPRTY(1) MAXDEPTH(1)");
    network.mqsc("QM2", "ALTER QLOCAL(Q) CLWLPRTY(2)");
    network.isolate("QM2", Fault::Frozen);
    network.send("QM3", "Q", &numbers(52));
    for expected in ["50", "51"] {
        network.wait(2000);
        assert_eq!(network.drain("QM3", "Q"), expected);
    }
}
