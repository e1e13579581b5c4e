//! What becomes of each message: once and in order, or retried, dead-lettered or expired.

use std::time::Duration;

use keelmq_model::Message;

use super::{STATUS, numbers, pair};
use crate::tests::network::{Fault, SESSION};

#[test]
fn messages_cross_once_and_in_order_wherever_either_end_or_both_fail_over() {
    for failing in [&["QM1"][..], &["QM2"], &["QM1", "QM2"]] {
        for surviving in [0, 9] {
            for events in 0.. {
                let mut network = pair("BATCHSZ(2)", "");
                for word in numbers(7).split(' ') {
                    network.start_send("QM1", "Q", word);
                }
                let taken = (0..events).map_while(|_| network.events().pop().map(|event| network.take(event))).count();
                failing.iter().for_each(|at| network[*at].fail_over(surviving));
                network.wait(100);
                assert_eq!(network.drain("QM2", "Q"), numbers(7), "{failing:?} after {events}");
                assert_eq!(network.show("QM1", STATUS, "STATUS INDOUBT XQMSGSA LSTSEQNO"), "RUNNING NO 0 7");
                if taken < events {
                    break;
                }
            }
        }
    }
}

#[test]
fn a_large_message_is_logged_in_parts_and_crosses_once_wherever_its_stream_breaks() {
    let bodies = [3, 6 << 20, 4].map(|size| bytes::Bytes::from(vec![7; size]));
    for events in 0.. {
        let mut network = pair("MAXMSGL(0)", "MAXMSGL(0)");
        network.mqsc("QM1", "ALTER QMGR MAXMSGL(9000000)\nALTER QLOCAL(QM2) MAXMSGL(9000000)");
        network.mqsc("QM2", "ALTER QMGR MAXMSGL(9000000)\nALTER QLOCAL(Q) MAXMSGL(9000000)");
        network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)\nSTART CHANNEL(QM1.QM2)");
        bodies.iter().for_each(|body| _ = network.start_send("QM1", "Q", body.clone()));
        let taken = (0..events).map_while(|_| network.events().pop().map(|event| network.take(event))).count();
        network.streams().into_iter().for_each(|stream| network.sever(stream, events % 2));
        network.wait(2000);
        assert!(network.take_all("QM2", "Q").iter().map(|message| &message.body).eq(&bodies), "after {events}");
        assert_eq!(network.show("QM2", "QLOCAL(Q)", "CURDEPTH"), "0");
        assert!(network["QM2"].log.iter().all(|entry| entry.len() < 2 << 20));
        if taken < events {
            break;
        }
    }
}

#[test]
fn a_stored_backlog_and_stored_doubt_cross_in_order() {
    let mut network = pair("", "");
    network.set_fault("QM2", "QM1", Fault::Frozen);
    network.send("QM1", "Q", &numbers(300));
    assert_eq!(network.show("QM1", STATUS, "CURMSGS XQMSGSA"), "50 250");
    for world in &mut network.worlds {
        world.checkpoint_all();
        world.restart((world.active + 1) % 3);
        world.fail_over(0);
    }
    network.heal();
    network.wait(100);
    assert_eq!(network.drain("QM2", "Q"), numbers(300));
    network.worlds.iter_mut().for_each(|world| world.assert_replicas_equal());
}

#[test]
fn a_full_queue_pauses_the_channel_and_then_its_message_is_dead_lettered() {
    let mut network = pair("", "MRRTY(3) MRTMR(1000)");
    network.mqsc("QM2", "ALTER QLOCAL(Q) MAXDEPTH(1)");
    network.send("QM1", "Q", "a b c");
    network.send("QM1", "MISSING@QM2", "d");
    network.wait(2900);
    assert_eq!(network.show("QM2", STATUS, "STATUS"), "PAUSED");
    assert!(network.show("QM1", STATUS, "PROBLEM").contains("MAXDEPTH(1)"));
    assert_eq!(network.drain("QM2", "Q"), "a");
    network.wait(2900);
    assert_eq!(network.dead_letters("QM2"), "");
    network.wait(200);
    assert_eq!(network.dead_letters("QM2"), "c 2053 Q@QM2, d 2085 MISSING@QM2");
    assert_eq!(network.drain("QM2", "Q"), "b");
    assert_eq!(network.show("QM1", STATUS, "STATUS INDOUBT PROBLEM"), "RUNNING NO ");
}

#[test]
fn a_message_that_cannot_be_dead_lettered_stops_the_channel_and_is_kept() {
    for (receiver, change, cause) in [
        ("USEDLQ(NO)", "", "USEDLQ(NO)"),
        ("", "ALTER QMGR DEADQ(' ')", "DEADQ is blank"),
        ("", "ALTER QLOCAL(SYSTEM.DEAD.LETTER.QUEUE) MAXDEPTH(0)", "MAXDEPTH(0)"),
    ] {
        let mut network = pair("", receiver);
        network.mqsc("QM2", change);
        for (address, word) in [("Q", "a"), ("LATE@QM2", "b"), ("Q", "c")] {
            network.start_send("QM1", address, word);
        }
        network.wait(5000);
        assert_eq!(network.show("QM1", STATUS, "STATUS INDOUBT XQMSGSA"), "STOPPED NO 2");
        assert!(network.show("QM1", STATUS, "PROBLEM").contains(cause));
        network.mqsc("QM2", "DEFINE QALIAS(LATE) TARGET(Q)");
        network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
        assert_eq!(network.drain("QM2", "Q"), "a b c");
    }
}

#[test]
fn a_message_that_is_too_long_is_dead_lettered_by_the_end_that_finds_it_so() {
    let mut network = pair("", "MAXMSGL(10)");
    network.mqsc("QM2", "ALTER QLOCAL(Q) MAXMSGL(5)");
    network.send("QM1", "Q", "a elevenbytes sixsix b");
    assert_eq!(network.dead_letters("QM1"), "elevenby 2218 Q@QM2");
    assert_eq!(network.dead_letters("QM2"), "sixsix 2030 Q@QM2");
    assert_eq!(network.drain("QM2", "Q"), "a b");
}

#[test]
fn a_sender_that_stops_for_a_long_message_still_says_so_after_its_stream_breaks() {
    let mut network = pair("MAXMSGL(10) USEDLQ(NO)", "");
    network.set_fault("QM2", "QM1", Fault::Frozen);
    network.send("QM1", "Q", "a elevenbytes b");
    network.wait(2000);
    network.isolate("QM2", Fault::Cut);
    network.wait(2000);
    assert_eq!(network.show("QM1", STATUS, "STATUS XQMSGSA"), "STOPPED 2");
    assert!(network.show("QM1", STATUS, "PROBLEM").contains("USEDLQ(NO)"));
    assert_eq!(network.drain("QM2", "Q"), "a");
}

#[test]
fn time_on_a_transmission_queue_counts_and_the_partners_clock_does_not() {
    for skew_ms in [3_600_000, -3_600_000] {
        let mut network = pair("", "");
        network[if skew_ms > 0 { "QM2" } else { "QM1" }].skew_ms = i64::abs(skew_ms);
        network.wait(1);
        network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)");
        for seconds in [1, 3, 10] {
            network.try_send("QM1", "Q", Message::text("x").with_expiry(Duration::from_secs(seconds))).unwrap();
        }
        network.wait(2000);
        network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
        assert_eq!(network["QM2"].depth(SESSION, "Q"), 2);
        network.wait(2000);
        let left: Vec<_> = network.take_all("QM2", "Q").iter().map(|it| it.descriptor().expiry_ms).collect();
        assert_eq!(left, [Some(6000)]);
    }
}
