//! Which instance a put goes to.

use keelmq_model::{Binding, Message, Reason};

use super::{cluster, two_instances};
use crate::tests::calls::text;
use crate::tests::network::{Fault, SESSION};

const RECEIVER: &str = "ALTER CHANNEL(TO.QM2) CHLTYPE(CLUSRCVR)";

#[test]
fn weights_hold_for_each_queue_whatever_else_uses_the_channels() {
    let mut network = two_instances("");
    network.mqsc("QM1", "ALTER CHANNEL(TO.QM1) CHLTYPE(CLUSRCVR) CLWLWGHT(75)\nDEFINE QLOCAL(OTHER) CLUSTER(C)");
    network.mqsc("QM2", &format!("{RECEIVER} CLWLWGHT(25)"));
    for _ in 0..10 {
        network.send("QM3", "Q", &["x"; 40].join(" "));
        network.send("QM3", "OTHER", &["x"; 7].join(" "));
    }
    assert_eq!(network.clear_all(), "300 100 - -");
}

#[test]
fn each_attribute_has_its_say_with_the_favourite_up_and_down() {
    for (change, up, down, reason) in [
        (format!("{RECEIVER} CLWLRANK(1)"), "0 4 - -", "0 0 - -", "another channel has a higher CLWLRANK"),
        ("ALTER QLOCAL(Q) CLWLRANK(1)".into(), "0 4 - -", "0 0 - -", "another instance has a higher CLWLRANK"),
        (format!("{RECEIVER} CLWLPRTY(1)"), "0 4 - -", "4 0 - -", "another channel has a higher CLWLPRTY"),
        ("ALTER QLOCAL(Q) CLWLPRTY(1)".into(), "0 4 - -", "4 0 - -", "another instance has a higher CLWLPRTY"),
    ] {
        let mut network = two_instances("");
        network.mqsc("QM2", &change);
        assert_eq!(network.show("QM3", "ROUTE(Q)", "RQMNAME CHOSEN REASON"), format!("QM2 YES , QM1 NO {reason}"));
        assert_eq!(network.spread("QM3", 4), up, "{change}");
        network.isolate("QM2", Fault::Cut);
        network.wait(1000);
        assert_eq!(network.spread("QM3", 4), down, "{change}");
    }
}

#[test]
fn suspended_and_inhibited_instances_are_avoided() {
    let mut network = two_instances("");
    network.mqsc("QM1", "SUSPEND QMGR CLUSTER(C)");
    network["QM1"].fail_over(0);
    network.wait(1000);
    assert_eq!(network.show("QM3", "CLUSQMGR(QM1)", "SUSPEND"), "YES");
    assert_eq!(network.spread("QM3", 4), "0 4 - -");
    network.mqsc("QM2", "ALTER QLOCAL(Q) PUT(DISABLED)");
    assert_eq!(network.spread("QM3", 4), "4 0 - -");
    network.mqsc("QM1", "ALTER QLOCAL(Q) PUT(DISABLED)\nRESUME QMGR CLUSTER(C)");
    assert_eq!(network.try_send("QM3", "Q", "x"), Err(Reason::CLUSTER_PUT_INHIBITED));
    assert_eq!(network.show("QM3", "ROUTE(Q)", "CHOSEN REASON"), ["NO it has PUT(DISABLED)"; 2].join(", "));
    ["QM1", "QM2"].into_iter().for_each(|at| network.mqsc(at, "ALTER QLOCAL(Q) PUT(ENABLED)"));
    assert_eq!(network.spread("QM3", 4), "2 2 - -");
    network.mqsc("QM3", "ALTER QMGR CLWLMRUC(1)");
    assert!(["4 0 - -", "0 4 - -"].contains(&network.spread("QM3", 4).as_str()));
}

#[test]
fn the_local_instance_takes_everything_unless_clwluseq_is_any_from_the_first_put() {
    for (change, depths) in [
        ("", "0 - 4"),
        ("ALTER QLOCAL(Q) CLWLUSEQ(ANY)", "2 - 2"),
        ("ALTER QMGR CLWLUSEQ(ANY)", "2 - 2"),
        ("ALTER QMGR CLWLUSEQ(ANY)\nALTER QLOCAL(Q) CLWLUSEQ(LOCAL)", "0 - 4"),
        ("ALTER QLOCAL(Q) PUT(DISABLED)", "4 - 0"),
    ] {
        let mut network = cluster(3);
        network.mqsc("QM1", "DEFINE QLOCAL(Q) CLUSTER(C) CLWLUSEQ(ANY)");
        network.mqsc("QM3", &format!("DEFINE QLOCAL(Q) CLUSTER(C)\n{change}"));
        assert_eq!(network.spread("QM3", 4), depths, "{change}");
    }
}

#[test]
fn a_handle_keeps_its_binding_across_a_failover() {
    for (default, binding, is_bound) in [
        ("OPEN", Binding::AsQueue, true),
        ("NOTFIXED", Binding::Open, true),
        ("NOTFIXED", Binding::AsQueue, false),
        ("OPEN", Binding::NotFixed, false),
    ] {
        let mut network = two_instances(&format!("DEFBIND({default})"));
        let handles = [(); 2].map(|()| network.open_output("QM3", binding));
        for _ in 0..2 {
            (0..2).for_each(|_| network.send_through("QM3", handles[1].0, "x").unwrap());
            network["QM3"].fail_over(0);
        }
        assert_eq!(handles.map(|(_, bound_to)| bound_to), if is_bound { ["QM1", "QM2"] } else { [""; 2] });
        assert_eq!(network.clear_all(), if is_bound { "0 4 - -" } else { "2 2 - -" });
    }
}

#[test]
fn a_bound_put_is_refused_when_its_instance_is_inhibited_or_gone() {
    let mut network = two_instances("");
    let (handle, bound_to) = network.open_output("QM3", Binding::Open);
    network.mqsc(&bound_to, "ALTER QLOCAL(Q) PUT(DISABLED)");
    assert_eq!(network.send_through("QM3", handle, "x"), Err(Reason::PUT_INHIBITED));
    network.mqsc(&bound_to, "DELETE QLOCAL(Q)");
    assert_eq!(network.send_through("QM3", handle, "x"), Err(Reason::NO_DESTINATIONS_AVAILABLE));
}

#[test]
fn a_group_stays_together_across_failovers_and_leaves_nothing_behind() {
    let mut network = two_instances("DEFBIND(GROUP)");
    let bindings = |rows: Vec<(bytes::Bytes, _)>| rows.iter().filter(|(key, _)| key.starts_with(b"tb")).count();
    for (order, flags, left) in [("ab", 8, 2), ("ba", 8, 2), ("ba", 24, 0)] {
        for group in order.chars().map(String::from) {
            let message = Message::text(&group).with(|it| (it.group_id, it.flags) = (group.into(), flags));
            network.try_send("QM3", "Q", message).unwrap();
        }
        assert_eq!(bindings(network["QM3"].contents(0).0), left);
        network["QM3"].fail_over(0);
    }
    assert_eq!(["QM1", "QM2"].map(|at| network.drain(at, "Q")), ["a a a", "b b b"]);
}

#[test]
fn bound_messages_change_to_a_better_channel_only_when_none_could_overtake() {
    let mut network = two_instances("");
    network.mqsc("QM3", "STOP CHANNEL(TO.QM2)");
    network.send("QM3", "Q@QM2", "a");
    network.mqsc("QM2", "DEFINE CHANNEL(FAST.QM2) CHLTYPE(CLUSRCVR) CONNAME('qm2') CLUSTER(C) NETPRTY(5)");
    network.send("QM3", "Q@QM2", "b");
    network.mqsc("QM3", "START CHANNEL(TO.QM2)");
    network.send("QM3", "Q@QM2", "c");
    assert_eq!(network.take_all("QM2", "Q").iter().map(text).collect::<String>(), "abc");
    assert_eq!(["TO", "FAST"].map(|it| network.show("QM3", &format!("CHSTATUS({it}.QM2)"), "MSGS")), ["2", "1"]);
    assert_eq!(network["QM3"].depth(SESSION, "SYSTEM.CLUSTER.TRANSMIT.QUEUE"), 0);
}
