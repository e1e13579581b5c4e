//! Three queue managers send to each other while streams break, frames come late, members fail and partitions come
//! and go. What arrived is checked once the faults have stopped. A seed replays exactly.

use std::collections::{BTreeMap, BTreeSet};
use std::task::Poll;

use fastrand::Rng;
use keelmq_model::{Binding, Message, Target};

use super::cluster;
use crate::tests::calls::text;
use crate::tests::network::{Fault, Network, SESSION};
use crate::tests::{Seed, seeds};

const NAMES: [&str; 3] = ["QM1", "QM2", "QM3"];
/// Where a producer is, the queue and the queue manager that it names, and how it binds.
const PRODUCERS: [(&str, &str, &str, Binding); 9] = [
    ("QM1", "Q", "", Binding::NotFixed),
    ("QM3", "Q", "", Binding::NotFixed),
    ("QM3", "Q", "", Binding::Open),
    ("QM2", "Q", "", Binding::Group),
    ("QM1", "Q", "QM3", Binding::AsQueue),
    ("QM2", "WANTED", "", Binding::NotFixed),
    ("QM3", "WANTED", "QM2", Binding::AsQueue),
    ("QM3", "LATE", "", Binding::Group),
    ("QM1", "Q", "FAR", Binding::AsQueue),
];

struct Producer {
    client: usize,
    handle: Option<u64>,
    /// The number of each put.
    puts: Vec<u64>,
}

/// A cluster, and beside it a route from QM1 by a sender to QM2, and on by a server to a requester at QM3.
fn network(rng: &mut Rng) -> Network {
    let mut network = cluster(3);
    for at in NAMES {
        let (batch, idle) = (rng.usize(1..6), rng.usize(..3));
        network.mqsc(at, &format!("ALTER CHANNEL(TO.{at}) CHLTYPE(CLUSRCVR) BATCHSZ({batch}) DISCINT({idle})"));
        network
            .mqsc(at, "DEFINE QLOCAL(Q) CLUSTER(C) CLWLUSEQ(ANY)\nDEFINE QLOCAL(WANTED) CLUSTER(C) CLWLPLCY(DEMAND)");
        network
            .mqsc(at, if at == "QM3" { "DEFINE QREMOTE(FAR) RQMNAME(QM3)" } else { "DEFINE QLOCAL(FAR) USAGE(XMITQ)" });
        network.mqsc(at, if at == "QM3" { "" } else { "DEFINE QLOCAL(LATE) CLUSTER(C)" });
    }
    network
        .mqsc("QM2", "DEFINE CHANNEL(FIRST) CHLTYPE(RCVR)\nDEFINE CHANNEL(SECOND) CHLTYPE(SVR) XMITQ(FAR) BATCHSZ(3)");
    network
        .mqsc("QM1", "DEFINE CHANNEL(FIRST) CHLTYPE(SDR) CONNAME('qm2') XMITQ(FAR) DISCINT(1)\nSTART CHANNEL(FIRST)");
    network.mqsc("QM3", "DEFINE CHANNEL(SECOND) CHLTYPE(RQSTR) CONNAME('qm2')\nSTART CHANNEL(SECOND)");
    network["QM1"].open(SESSION, "WANTED");
    network
}

fn produce(network: &mut Network, index: usize, producer: &mut Producer) {
    let (at, queue, queue_manager, binding) = PRODUCERS[index];
    let mut message = Message::text(format!("{index} {}", producer.puts.len()));
    if binding == Binding::Group {
        message = message.with(|it| (it.group_id, it.flags) = ("g".into(), 8));
    }
    let target = Target { queue_manager: queue_manager.into(), binding: binding.into(), ..Target::default() };
    let state = network[at].state(producer.client);
    producer.puts.push(match producer.handle {
        Some(handle) => state.put_through(handle, message, false, None).0,
        None => state.put_to(queue, Some(target), message, false, None).0,
    });
}

fn disturb(network: &mut Network, rng: &mut Rng) {
    let [at, other] = [(); 2].map(|()| NAMES[rng.usize(..3)]);
    let fault = if rng.bool() { Fault::Cut } else { Fault::Frozen };
    let channel = ["FIRST", "SECOND", "TO.QM1", "TO.QM2", "TO.QM3"][rng.usize(..5)];
    let mut order = |command: &str| _ = network[at].state(SESSION).command(keelmq_mqsc::command(command).unwrap());
    match rng.usize(..22) {
        0 => order(&format!("STOP CHANNEL({channel}) MODE({})", if rng.bool() { "FORCE" } else { "QUIESCE" })),
        1 | 2 => order(&format!("START CHANNEL({channel})")),
        3 if rng.bool() => order("REFRESH CLUSTER(C)"),
        3 => order(["SUSPEND QMGR CLUSTER(C)", "RESUME QMGR CLUSTER(C)"][rng.usize(..2)]),
        4 => order(["ALTER QLOCAL(Q) MAXDEPTH(0)", "ALTER QLOCAL(Q) MAXDEPTH(99999)"][rng.usize(..3).min(1)]),
        5..8 => network[at].fail_over(rng.usize(..5)),
        8..12 => (0..rng.usize(..9)).for_each(|_| {
            let member = rng.usize(..3);
            network[at].catch_up(member);
            network[at].advance_checkpoint(member);
        }),
        12 => {
            let standby = (network[at].active + 1) % 3;
            network[at].restart(standby);
        }
        13..16 => rng.choice(network.streams()).into_iter().for_each(|stream| network.sever(stream, rng.usize(..2))),
        16 => network.set_fault(at, other, fault),
        17 => network.isolate(at, fault),
        18 => network[at].skew_ms = rng.i64(-5000..5000),
        _ => network.heal(),
    }
}

/// Returns the logs.
fn simulate(seed: u64) -> Vec<Vec<bytes::Bytes>> {
    let (_seed, mut rng) = (Seed(seed), Rng::with_seed(seed));
    let mut network = network(&mut rng);
    let mut producers = PRODUCERS.map(|(at, queue, _, binding)| {
        let client = network[at].connect();
        let handle =
            (binding == Binding::Open).then(|| network[at].state(client).open_output(queue, Target::default()));
        network.settle();
        Producer { client, handle, puts: Vec::new() }
    });
    let calm = rng.usize(1..8);
    for _ in 0..6000 {
        match rng.usize(..200) {
            0..12 => {
                let index = rng.usize(..producers.len());
                produce(&mut network, index, &mut producers[index]);
            }
            12..16 => network.pass_time([1, 10, 100, 400][rng.usize(..4)]),
            16..24 if rng.usize(..calm) == 0 => disturb(&mut network, &mut rng),
            _ => rng.choice(network.events()).into_iter().for_each(|event| network.take(event)),
        }
    }
    network.heal();
    network.wait(2000);
    for at in NAMES {
        network.mqsc(at, "RESUME QMGR CLUSTER(C)");
        network.mqsc(
            at,
            "ALTER QLOCAL(Q) MAXDEPTH(99999)\nSTART CHANNEL(TO.QM1)\nSTART CHANNEL(TO.QM2)\nSTART CHANNEL(TO.QM3)",
        );
    }
    for (at, channel) in [("QM1", "FIRST"), ("QM2", "FIRST"), ("QM2", "SECOND"), ("QM3", "SECOND")] {
        network.mqsc(at, &format!("START CHANNEL({channel})"));
    }
    network.wait(6000);
    let logs = |network: &Network| network.worlds.iter().map(|world| world.log.clone()).collect::<Vec<_>>();
    let (before, dials) = (logs(&network), network.dials);
    network.wait(10_000);
    assert!(logs(&network) == before && network.dials == dials, "an idle network is not quiet");
    check(&mut network, &producers);
    before
}

fn check(network: &mut Network, producers: &[Producer]) {
    let mut arrived = BTreeMap::<usize, Vec<(&str, usize)>>::new();
    let mut dead = BTreeSet::new();
    let parse = |text: &str| -> (usize, usize) {
        text.split_once(' ').map(|(a, b)| (a.parse().unwrap(), b.parse().unwrap())).unwrap()
    };
    for at in NAMES {
        assert_eq!(network.show(at, "CHSTATUS(*) WHERE(INDOUBT EQ YES)", "NAME PROBLEM"), "");
        assert_eq!(network.show(at, "CHSTATUS(*) WHERE(XQMSGSA GT 0)", "NAME STATUS PROBLEM"), "");
        for queue in ["Q", "WANTED", "LATE"].into_iter().filter(|queue| (at, *queue) != ("QM3", "LATE")) {
            for (producer, number) in network.take_all(at, queue).iter().map(|message| parse(&text(message))) {
                assert!(queue != "WANTED" || at == "QM1" || !PRODUCERS[producer].2.is_empty(), "one is stranded");
                arrived.entry(producer).or_default().push((at, number));
            }
        }
        for letter in network.dead_letters(at).split(", ").filter(|letter| !letter.is_empty()) {
            let (body, _) = letter.split_once(" 2053 ").expect(letter);
            assert!(dead.insert(parse(body)));
        }
        network[at].assert_replicas_equal();
    }
    for (index, (producer, (at, _, queue_manager, binding))) in producers.iter().zip(PRODUCERS).enumerate() {
        let mut is_accepted = |put: &u64| match network[at].state(producer.client).poll_outcome(*put) {
            Poll::Ready(Ok(_)) => true,
            Poll::Ready(Err(failure)) if [2053, 2189].contains(&failure.refusal.reason().0) => false,
            other => panic!("producer {index}: {other:?}"),
        };
        let accepted = (0..producer.puts.len()).filter(|number| is_accepted(&producer.puts[*number]));
        let (places, mut numbers): (BTreeSet<_>, Vec<_>) =
            arrived.remove(&index).unwrap_or_default().into_iter().unzip();
        if binding != Binding::NotFixed || !queue_manager.is_empty() {
            assert!(places.len() <= 1 && numbers.is_sorted(), "producer {index}: {numbers:?} at {places:?}");
        }
        numbers.extend(dead.iter().filter(|(producer, _)| *producer == index).map(|(_, number)| number));
        numbers.sort_unstable();
        assert_eq!(numbers, accepted.collect::<Vec<_>>(), "producer {index}");
    }
}

#[test]
fn each_message_arrives_once_and_bound_ones_in_order() {
    seeds(6).for_each(|seed| drop(simulate(seed)));
}

#[test]
fn a_seed_replays_exactly() {
    assert!(simulate(0) == simulate(0));
}
