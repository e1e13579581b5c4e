//! Each type of channel, the verbs that control it, and its status.

use keelmq_model::Reason;

use super::{STATUS, numbers, pair};
use crate::tests::network::{Fault, Network};

#[test]
fn both_ends_count_messages_batches_and_bytes() {
    let mut network = pair("BATCHSZ(50) COMPMSG(ZLIBHIGH,NONE) SEQWRAP(100)", "BATCHSZ(10) COMPMSG(ANY)");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)");
    network.send("QM1", "Q", &numbers(120));
    assert_eq!(network.show("QM1", STATUS, "STATUS XQMSGSA"), "STOPPED 120");
    assert_eq!(network.show("QM2", STATUS, "STATUS"), "");
    network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
    let shared = "CHLTYPE STATUS RQMNAME MSGS BATCHES BATCHSZ COMPMSG INDOUBT CURMSGS";
    assert_eq!(network.show("QM1", STATUS, shared), "SDR RUNNING QM2 120 12 10 ZLIBHIGH NO 0");
    assert_eq!(network.show("QM2", STATUS, shared), "RCVR RUNNING QM1 120 12 10 ZLIBHIGH NO 0");
    assert_eq!(network.show("QM1", STATUS, "XMITQ XQMSGSA LSTSEQNO BYTSRCVD"), "QM2 0 20 0");
    let bytes = network.show("QM1", STATUS, "BYTSSENT");
    assert!(bytes.parse::<u64>().unwrap() > 120 * 60);
    assert_eq!(network.show("QM2", STATUS, "BYTSRCVD"), bytes);
    assert_eq!(network.drain("QM2", "Q"), numbers(120));
}

#[test]
fn a_stop_at_either_end_lasts_through_a_failover() {
    for (at, sender) in [("QM1", "STOPPED"), ("QM2", "RETRYING")] {
        let mut network = pair("", "");
        network.mqsc(at, "STOP CHANNEL(QM1.QM2)");
        network[at].fail_over(0);
        network.send("QM1", "Q", "a");
        network.wait(5000);
        assert_eq!(network.show(at, STATUS, "STATUS"), "STOPPED");
        assert_eq!(network.show("QM1", STATUS, "STATUS XQMSGSA"), format!("{sender} 1"));
        network.mqsc(at, "START CHANNEL(QM1.QM2)");
        network.wait(1000);
        assert_eq!(network.drain("QM2", "Q"), "a");
    }
}

#[test]
fn a_quiet_stop_waits_for_the_messages_in_doubt() {
    let mut network = pair("", "");
    network.isolate("QM2", Fault::Frozen);
    network.send("QM1", "Q", "a");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)");
    network.send("QM1", "Q", "b");
    assert_eq!(network.show("QM1", STATUS, "STATUS STOPREQ INDOUBT CURMSGS"), "STOPPING YES YES 1");
    network.heal();
    assert_eq!(network.drain("QM2", "Q"), "a");
    assert_eq!(network.show("QM1", STATUS, "STATUS INDOUBT XQMSGSA"), "STOPPED NO 1");
}

#[test]
fn retries_are_quick_but_last_as_long_as_their_counts_and_intervals_say() {
    let mut network = pair("SHORTRTY(2) SHORTTMR(10) LONGRTY(1) LONGTMR(60)", "");
    network.isolate("QM2", Fault::Cut);
    network.send("QM1", "Q", "a");
    network.wait(15_000);
    assert_eq!(network.show("QM1", STATUS, "STATUS SHORTRTS LONGRTS"), "RETRYING 1 1");
    network.heal();
    network.wait(1000);
    assert_eq!(network.drain("QM2", "Q"), "a");

    network.isolate("QM2", Fault::Cut);
    network.wait(79_000);
    assert_eq!(network.show("QM1", STATUS, "STATUS SHORTRTS LONGRTS"), "RETRYING 0 1");
    network.wait(2000);
    assert!(network.show("QM1", STATUS, "STATUS PROBLEM").starts_with("STOPPED its retries are used up"));
    assert_eq!(network["QM1"].warnings.len(), 4, "{:?}", network["QM1"].warnings);
}

#[test]
fn an_idle_channel_disconnects_and_the_next_message_starts_it() {
    let mut network = pair("DISCINT(30)", "");
    network.wait(20_000);
    network.send("QM1", "Q", "a");
    network.wait(29_000);
    assert_eq!(network.show("QM1", STATUS, "STATUS"), "RUNNING");
    network.wait(1000);
    assert_eq!((network.show("QM1", STATUS, "STATUS").as_str(), network.streams().len()), ("INACTIVE", 0));
    network.send("QM1", "Q", "b");
    assert_eq!(network.drain("QM2", "Q"), "a b");
}

#[test]
fn a_triggered_channel_needs_no_start_and_retries_only_while_it_has_messages() {
    let mut network = pair("SHORTRTY(1) SHORTTMR(10) LONGRTY(0)", "");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2) STATUS(INACTIVE)");
    network.send("QM1", "Q", "a");
    assert_eq!(network.drain("QM2", "Q"), "");
    network.mqsc("QM1", "ALTER QLOCAL(QM2) TRIGGER TRIGDATA(QM1.QM2) INITQ(SYSTEM.CHANNEL.INITQ)");
    assert_eq!(network.drain("QM2", "Q"), "a");

    network.isolate("QM2", Fault::Cut);
    network.wait(60_000);
    assert_eq!(network.show("QM1", STATUS, "STATUS"), "INACTIVE");
    network.heal();
    network.send("QM1", "Q", "b");
    assert_eq!(network.drain("QM2", "Q"), "b");
}

#[test]
fn a_ping_says_why_a_channel_could_not_run() {
    let mut network = pair("", "");
    let ping = |network: &mut Network, at| network.try_mqsc(at, "PING CHANNEL(QM1.QM2)").err();
    assert_eq!(ping(&mut network, "QM1"), None);
    assert_eq!(ping(&mut network, "QM2"), Some(Reason::OPTION_NOT_VALID_FOR_TYPE));
    assert_eq!(network.try_mqsc("QM2", "DELETE CHANNEL(QM1.QM2)"), Err(Reason::OBJECT_IN_USE));
    network.mqsc("QM2", "STOP CHANNEL(QM1.QM2)");
    assert_eq!(ping(&mut network, "QM1"), Some(Reason::CHANNEL_NOT_AVAILABLE));
    network.mqsc("QM2", "DELETE CHANNEL(QM1.QM2)");
    assert_eq!(ping(&mut network, "QM1"), Some(Reason::UNKNOWN_CHANNEL_NAME));
    network.mqsc("QM2", "DEFINE CHANNEL(QM1.QM2) CHLTYPE(SVRCONN)");
    assert_eq!(ping(&mut network, "QM1"), Some(Reason::UNKNOWN_CHANNEL_NAME));
    network.isolate("QM2", Fault::Cut);
    assert_eq!(ping(&mut network, "QM1"), Some(Reason::HOST_NOT_AVAILABLE));
}

fn with_ends(sender: &str, receiver: &str) -> Network {
    let mut network = Network::new(2);
    network.mqsc("QM1", &format!("DEFINE QLOCAL(QM2) USAGE(XMITQ)\nDEFINE CHANNEL(QM1.QM2) XMITQ(QM2) {sender}"));
    network.mqsc("QM2", &format!("DEFINE QLOCAL(Q)\nDEFINE CHANNEL(QM1.QM2) {receiver}"));
    network
}

#[test]
fn every_pairing_of_types_runs_and_carries_on_after_a_failover_at_either_end() {
    for (sender, receiver, starter) in [
        ("CHLTYPE(SVR)", "CHLTYPE(RQSTR) CONNAME('qm1')", "QM2"),
        ("CHLTYPE(SDR) CONNAME('qm2')", "CHLTYPE(RQSTR) CONNAME('qm1')", "QM2"),
        ("CHLTYPE(SDR) CONNAME('nowhere(1),qm2(1415)')", "CHLTYPE(RQSTR) CONNAME('qm1')", "QM1"),
        ("CHLTYPE(SVR) CONNAME('qm2')", "CHLTYPE(RCVR)", "QM1"),
    ] {
        let mut network = with_ends(sender, receiver);
        network.send("QM1", "Q@QM2", "a");
        assert_eq!(network.drain("QM2", "Q"), "");
        network.mqsc(starter, "START CHANNEL(QM1.QM2)");
        for at in ["QM1", "QM2"] {
            network[at].fail_over(0);
            network.send("QM1", "Q@QM2", at);
            network.wait(100);
        }
        assert_eq!(network.drain("QM2", "Q"), "a QM1 QM2", "{sender}");
        assert_eq!(["QM1", "QM2"].map(|at| network.show(at, STATUS, "STATUS")), ["RUNNING"; 2], "{sender}");
    }
}

#[test]
fn a_requester_calls_again_if_its_stream_ends_right_behind_the_offer() {
    let mut network = with_ends("CHLTYPE(SVR)", "CHLTYPE(RQSTR) CONNAME('qm1')");
    network.set_fault("QM1", "QM2", Fault::Frozen);
    network.mqsc("QM2", "START CHANNEL(QM1.QM2)");
    assert_eq!(network.show("QM2", STATUS, "STATUS"), "REQUESTING");
    network["QM1"].fail_over(0);
    network.heal();
    network.send("QM1", "Q@QM2", "a");
    network.wait(1000);
    assert_eq!(network.drain("QM2", "Q"), "a");
}

#[test]
fn a_sender_reads_only_a_transmission_queue_that_no_other_is_using() {
    let mut network = pair("", "");
    network.mqsc("QM2", "DEFINE CHANNEL(RIVAL) CHLTYPE(RCVR)");
    network.mqsc("QM1", "DEFINE CHANNEL(RIVAL) CHLTYPE(SDR) CONNAME('qm2') XMITQ(QM2)\nSTART CHANNEL(RIVAL)");
    assert_eq!(network.show("QM1", "CHSTATUS(RIVAL)", "PROBLEM"), "channel QM1.QM2 is using transmission queue QM2");

    network.mqsc("QM1", "DEFINE QLOCAL(PLAIN)");
    network.send("QM1", "PLAIN", "a");
    network.mqsc("QM1", "ALTER CHANNEL(QM1.QM2) CHLTYPE(SDR) XMITQ(PLAIN)");
    network.wait(1000);
    assert_eq!(network.drain("QM1", "PLAIN"), "a");
    assert_eq!(network.show("QM1", STATUS, "STATUS PROBLEM"), "RETRYING queue PLAIN does not have USAGE(XMITQ)");
    assert_eq!(network.show("QM1", "CHSTATUS(RIVAL)", "STATUS"), "RUNNING");
}
