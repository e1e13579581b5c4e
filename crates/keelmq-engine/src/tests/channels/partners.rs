//! Partners that were restored or made anew, and ones that break the protocol.

use bytes::Bytes;
use fastrand::Rng;
use keelmq_model::channel_frame::Body;
use keelmq_model::operation::Action;
use keelmq_model::{
    Agreement, Caller, Census, Confirmation, Descriptor, End, Envelope, Id, Instances, Load, Loads, Offer,
    PROTOCOL_VERSION, PackedMessage, Reason, Transfer,
};
use keelmq_store::MemoryStore;

use super::{STATUS, pair};
use crate::tests::clusters::cluster;
use crate::tests::network::{Fault, Network, SESSION};
use crate::tests::{Seed, seeds};

const RESTART: &str = "RESET CHANNEL(QM1.QM2)\nSTART CHANNEL(QM1.QM2)";

#[track_caller]
fn assert_stopped_for(network: &mut Network, cause: &str) {
    network.wait(2000);
    let status = network.show("QM1", STATUS, "STATUS PROBLEM");
    assert!(status.starts_with("STOPPED") && status.contains(cause) && status.contains("RESET CHANNEL"), "{status}");
    assert!(network["QM1"].warnings.iter().any(|warning| warning.contains(cause)));
}

#[test]
fn a_restored_end_stops_the_channel_until_it_is_reset() {
    for (restored, expected) in [("QM1", "a b"), ("QM2", "b")] {
        let mut network = pair("", "");
        network.mqsc("QM2", "STOP CHANNEL(QM1.QM2)\nSTART CHANNEL(QM1.QM2)");
        let backup = network[restored].backup();
        network.send("QM1", "Q", "a");
        network.wait(100);
        network.replace(restored, &backup);
        network.send("QM1", "Q", "b");
        network.wait(2000);
        assert!(network.show("QM1", STATUS, "PROBLEM").contains("delivery is held"));
        network[restored].operate(SESSION, Action::SetDeliveryHeld(false));
        assert_stopped_for(&mut network, "restored from a backup");
        network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
        assert_stopped_for(&mut network, "restored from a backup");
        network.mqsc("QM1", RESTART);
        assert_eq!(network.drain("QM2", "Q"), expected);
    }
}

#[test]
fn a_sender_that_was_made_anew_is_not_taken_for_the_old_one() {
    let mut network = pair("", "");
    network.send("QM1", "Q", "a b");
    network.replace("QM1", &MemoryStore::default());
    network.mqsc("QM1", "DEFINE QLOCAL(QM2) USAGE(XMITQ)");
    network.send("QM1", "Q@QM2", "c");
    network.mqsc("QM1", "DEFINE CHANNEL(QM1.QM2) CHLTYPE(SDR) CONNAME('qm2') XMITQ(QM2)\nSTART CHANNEL(QM1.QM2)");
    assert_stopped_for(&mut network, "QM1 was restored from a backup or made anew");
    network.mqsc("QM1", "RESET CHANNEL(QM1.QM2) SEQNUM(41)\nSTART CHANNEL(QM1.QM2)");
    assert_eq!(network.drain("QM2", "Q"), "a b c");
    assert_eq!(network.show("QM2", STATUS, "LSTSEQNO"), "41");
}

#[test]
fn an_operator_resolves_the_doubt_that_a_lost_receiver_leaves() {
    for (action, expected) in [("COMMIT", "c"), ("BACKOUT", "a b c")] {
        let mut network = pair("", "");
        let resolve = format!("RESOLVE CHANNEL(QM1.QM2) ACTION({action})");
        network.set_fault("QM2", "QM1", Fault::Frozen);
        network.send("QM1", "Q", "a b");
        assert_eq!(network.try_mqsc("QM1", &resolve), Err(Reason::OBJECT_IN_USE));
        network.isolate("QM2", Fault::Cut);
        network.replace("QM2", &MemoryStore::default());
        network.mqsc("QM2", "DEFINE QLOCAL(Q)\nDEFINE CHANNEL(QM1.QM2) CHLTYPE(RCVR)");
        network.heal();
        network.send("QM1", "Q", "c");
        assert_stopped_for(&mut network, "RESOLVE CHANNEL(QM1.QM2) for the 2 in doubt");
        for refused in ["RESET CHANNEL(QM1.QM2)", "DELETE CHANNEL(QM1.QM2)", "CLEAR QLOCAL(QM2)"] {
            assert_eq!(network.try_mqsc("QM1", refused), Err(Reason::OBJECT_IN_USE));
        }
        network.mqsc("QM1", &resolve);
        network["QM1"].fail_over(0);
        assert_eq!(network.try_mqsc("QM1", &resolve), Err(Reason::COMMAND_FAILED));
        network.mqsc("QM1", RESTART);
        assert_eq!(network.drain("QM2", "Q"), expected);
    }
}

#[test]
fn a_wrong_resolve_and_a_reset_of_the_receiver_alone_are_noticed() {
    let mut network = pair("", "");
    network.set_fault("QM2", "QM1", Fault::Frozen);
    network.send("QM1", "Q", "a");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2) MODE(FORCE)\nRESOLVE CHANNEL(QM1.QM2) ACTION(BACKOUT)");
    network.heal();
    network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
    assert_stopped_for(&mut network, "QM2 has received 1");
    network.mqsc("QM1", &format!("CLEAR QLOCAL(QM2)\n{RESTART}"));
    network.mqsc("QM2", "RESET CHANNEL(QM1.QM2)");
    assert_stopped_for(&mut network, "QM2 has no record");
    assert_eq!(network.drain("QM2", "Q"), "a");
}

#[test]
fn a_paused_receiver_keeps_no_more_messages_than_a_sender_may_have_in_doubt() {
    let mut network = pair("", "");
    network.mqsc("QM2", "ALTER QLOCAL(Q) PUT(DISABLED)");
    network.send("QM1", "Q", "a");
    let stream = network.streams()[0];
    let transfer = Transfer { first: 2, messages: vec![Bytes::new(); 100_000], ..Transfer::default() };
    network.inject(stream, 1, Body::Transfer(transfer));
    network.wait(1000);
    assert_eq!(network.show("QM2", STATUS, "STATUS CURMSGS"), "PAUSED 1");
}

#[test]
fn a_partner_that_ends_every_run_at_once_is_not_called_without_a_pause() {
    let mut network = pair("", "");
    for _ in 0..1000 {
        network.streams().into_iter().for_each(|stream| network.sever(stream, 0));
        network.wait(1);
    }
    assert!(network.dials < 30, "{}", network.dials);
}

fn nonsense(rng: &mut Rng) -> Body {
    let mut number = || [0, 1, 2, 3, u64::MAX / 2, u64::MAX - 1, u64::MAX][rng.usize(..7)];
    let [a, b, c, d] = [(); 4].map(|()| number());
    let long = "é".repeat(100_000);
    let mut name = || ["", "Q", "QM1", "QM2", "TO.QM2", &long[..254], &long][rng.usize(..7)].to_owned();
    let [one, other] = [(); 2].map(|()| name());
    let caller = Caller {
        protocol_version: PROTOCOL_VERSION,
        channel: "TO.QM2".into(),
        queue_manager: "QM1".into(),
        identity: a,
        cluster: true,
        members: vec![one.clone()],
        ..Caller::default()
    };
    let refusal = Some(Reason(b as u32).because(&one));
    match rng.usize(..10) {
        0 => {
            Body::Offer(Offer { caller: Some(caller), run: b, confirmed: c, sent: c, reset: true, ..Offer::default() })
        }
        1 => Body::Agreement(Agreement {
            character_set: 1208,
            queue_manager: one,
            identity: a,
            batch_messages: b as u32,
            message_bytes: c as u32,
            compression: d as i32,
            members: vec![other; 100],
            received: 0,
        }),
        2 | 3 => {
            let descriptor =
                Descriptor { priority: Some(b as u32), group_id: one.clone().into(), ..Default::default() };
            let message = PackedMessage::pack([Id::NONE; 2], c, &descriptor, &[], b"x");
            let envelope = Envelope { queue: &one, queue_manager: &other, chosen: rng.bool(), hops: d as u8 };
            let messages = vec![envelope.wrap(&message).shared_body()];
            Body::Transfer(Transfer { first: rng.u64(..3), messages, batches: a as u32, time_ms: d })
        }
        4 => Body::Confirmation(Confirmation { received: a, paused: refusal, wire_bytes: c }),
        5 => Body::End(End { refusal, stop: rng.bool(), received: Some(a) }),
        6 => [Body::Request, Body::Ping][rng.usize(..2)](Caller { channel: other, ..caller }),
        7 => Body::Loads(Loads { queues: vec![Load { queue: one, consumers: a, depth: b }] }),
        8 => {
            let instances = Instances { application: one, count: a as u32, movable: b as u32 };
            Body::Census(Census { applications: vec![instances; 2], closed: rng.bool() })
        }
        _ => Body::Gossip((0..rng.usize(..9)).map(|_| rng.u8(..)).collect()),
    }
}

#[test]
fn no_frame_makes_an_engine_panic_spin_or_log_what_it_was_sent_unchecked() {
    for seed in seeds(10) {
        let (_seed, mut rng, mut network) = (Seed(seed), Rng::with_seed(seed), cluster(2));
        for at in ["QM1", "QM2"] {
            network.mqsc(at, "DEFINE QLOCAL(Q) CLUSTER(C) CLWLPLCY(DEMAND) CLWLUSEQ(ANY)\nALTER QMGR UNICLUS(C)");
        }
        for _ in 0..60 {
            network.mqsc("QM1", "START CHANNEL(TO.QM2)");
            // Out of step, so that some frames are the first of their stream.
            network.pass_time(rng.u64(..300));
            for _ in 0..rng.usize(..12) {
                network.events().pop().into_iter().for_each(|event| network.take(event));
            }
            if let Some(stream) = rng.choice(network.streams()) {
                let side = rng.usize(..2);
                (0..2).for_each(|_| network.inject(stream, side, nonsense(&mut rng)));
            }
            network.wait(1);
            for what in ["CHSTATUS(*)", "APSTATUS(*) TYPE(QMGR)", "ROUTE(Q)"] {
                ["QM1", "QM2"].into_iter().for_each(|at| drop(network.show(at, what, "NAME")));
            }
        }
        for world in &mut network.worlds {
            assert!(world.contents(0).0.iter().all(|(_, row)| row.len() < 10_000));
        }
    }
}

#[test]
fn a_channel_that_is_pointed_at_another_queue_manager_waits_for_a_reset() {
    let mut network = Network::new(3);
    network.join("QM1", "QM2", "", "");
    network.mqsc("QM3", "DEFINE CHANNEL(QM1.QM2) CHLTYPE(RCVR)");
    network.mqsc("QM1", "STOP CHANNEL(QM1.QM2)\nALTER CHANNEL(QM1.QM2) CHLTYPE(SDR) CONNAME('qm3')");
    network.mqsc("QM1", "START CHANNEL(QM1.QM2)");
    assert_eq!(network.show("QM1", STATUS, "PROBLEM"), "the address leads to queue manager QM3, not to QM2");
    network.mqsc("QM1", RESTART);
    assert_eq!(network.show("QM1", STATUS, "STATUS RQMNAME"), "RUNNING QM3");
}
