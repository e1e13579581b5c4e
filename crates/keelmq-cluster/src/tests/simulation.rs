//! Random histories of two overlapping clusters. `KEELMQ_SEEDS` sets how many.

use std::collections::{BTreeMap, BTreeSet};

use fastrand::Rng;

use super::network::{Network, role};
use crate::{Kind, Lookup, Role};

const NODES: usize = 7;
/// Each cluster has two full repositories that stay so.
const CLUSTERS: [(&str, [usize; 2]); 2] = [("A", [0, 1]), ("B", [1, 2])];
const QUEUES: [&str; 4] = ["Q0", "Q1", "Q2", "Q3"];

/// By cluster, owner, kind and name: the last definition seen, and whether it is still held.
type History = BTreeMap<(String, String, Kind, String), (u64, bool)>;

struct Simulation {
    random: Rng,
    network: Network,
    /// Either repositories lose what they hold, or queue managers leave. With both, the only copy of a withdrawal can
    /// be lost, which takes a forced removal to mend.
    wipes: bool,
    histories: Vec<History>,
    /// Nodes that have dropped records by choice since their last poll: all, or those of one name.
    excused: BTreeSet<(usize, Option<String>)>,
    removed: BTreeSet<usize>,
}

impl Simulation {
    fn new(seed: u64) -> Self {
        let mut network = Network::default();
        for (cluster, full, seeds) in [("A", true, &[1][..]), ("A", true, &[]), ("B", true, &[1])] {
            network.add(cluster, role(full, seeds));
        }
        network.set_role(1, "B", Some(role(true, &[])));
        for index in 3..NODES {
            let (cluster, fulls) = CLUSTERS[index % 2];
            network.add(cluster, role(false, &[fulls[index / 5]]));
        }
        let (random, histories) = (Rng::with_seed(seed), vec![History::new(); NODES]);
        Self {
            random,
            network,
            wipes: seed.is_multiple_of(2),
            histories,
            excused: BTreeSet::new(),
            removed: BTreeSet::new(),
        }
    }

    /// Polls, and checks that nothing went back to an older definition, or returned after it had gone.
    fn poll(&mut self, index: usize) {
        self.network.poll(index);
        let history = &mut self.histories[index];
        for (_, excuse) in self.excused.extract_if(.., |(node, _)| *node == index) {
            history.retain(|(_, _, _, name), _| excuse.as_ref().is_some_and(|excuse| excuse != name));
        }
        let before = history.clone();
        history.values_mut().for_each(|(_, held)| *held = false);
        for record in Kind::ALL.into_iter().flat_map(|kind| self.network.nodes[index].repository.all(kind, "")) {
            let key = (record.cluster.clone(), record.owner.clone(), record.kind, record.name.clone());
            let (mark, (last, held)) = (record.object.created_ms, before.get(&key).copied().unwrap_or_default());
            assert!(mark > last || mark == last && held, "QM{index} went back from {last} to {record:?}");
            history.insert(key, (mark, true));
        }
    }

    /// Alters every object of a node that is making a new start, so that its records may rightly return.
    fn start_afresh(&mut self, index: usize) {
        self.excused.insert((index, None));
        for ((kind, name), (clusters, _)) in self.network.nodes[index].objects.clone() {
            self.network.define_in(index, kind, &name, clusters);
        }
    }

    fn refresh(&mut self, index: usize) {
        self.start_afresh(index);
        let node = &mut self.network.nodes[index];
        let forget = self.random.bool() && node.roles.values().all(|role| !role.full);
        node.repository.refresh("*", forget).unwrap();
    }

    fn step(&mut self) {
        let (index, other) = (self.random.usize(..NODES), self.random.usize(..NODES));
        let (cluster, fulls) = CLUSTERS[self.random.usize(..2)];
        let name = QUEUES[self.random.usize(..QUEUES.len())];
        match self.random.u32(..1000) {
            0..330 => self.poll(index),
            330..730 => {
                for link in self.network.wires.keys().copied().collect::<Vec<_>>() {
                    if self.random.u8(..4) == 0 {
                        self.network.deliver(link, self.random.usize(..2));
                    }
                }
            }
            730..830 => self.network.dial(index),
            830..930 => {
                let kind =
                    [Kind::Queue, Kind::Queue, Kind::Queue, Kind::Topic, Kind::Subscription][self.random.usize(..5)];
                let clusters = CLUSTERS.iter().filter(|_| self.random.u8(..3) == 0).map(|one| one.0.into()).collect();
                self.network.define_in(index, kind, name, clusters);
                // It may have stopped hosting the name.
                self.excused.extend((kind == Kind::Queue).then(|| (index, Some(name.into()))));
            }
            930..950 => drop(self.network.nodes[index].repository.look_up(name)),
            950..965 => self.network.cut(index % 3, other),
            965..973 => self.network.cuts.retain(|ends| !ends.contains(&index)),
            973..980 => self.network.hang_up(|ends| ends[0] == index),
            980..988 => self.network.reload(index),
            988..994 if !fulls.contains(&index) => {
                let full = self.wipes && self.random.bool();
                let joined = Role { uniform: self.random.u8(..4) == 0, ..role(full, &[fulls[other % 2]]) };
                self.start_afresh(index);
                self.network.set_role(index, cluster, (self.wipes || self.random.bool()).then_some(joined));
            }
            994..996 if self.wipes => {
                self.start_afresh(index);
                let rows = if self.random.bool() { self.network.nodes[index].rows.clone() } else { BTreeMap::new() };
                self.network.restore(index, rows);
            }
            996..998 if self.wipes || index > 2 => self.refresh(index),
            998.. if index > 2 => {
                let full = &mut self.network.nodes[fulls[other % 2]].repository;
                self.removed.extend(full.force_remove(cluster, &format!("QM{index}"), None).is_ok().then_some(index));
            }
            _ => {}
        }
    }

    fn settle(&mut self) {
        let quiet = (0..100).any(|_| {
            (0..NODES).for_each(|index| self.poll(index));
            !self.network.exchange()
        });
        assert!(quiet, "the repositories never fall quiet");
    }

    fn heal(&mut self) {
        self.network.cuts.clear();
        for index in std::mem::take(&mut self.removed) {
            self.refresh(index);
        }
        self.settle();
        // Only names that are subscribed already, so that asking does not mend what pushing missed.
        let subscribed = |index: usize| {
            let names = &self.network.nodes[index].repository.local.names.interests;
            QUEUES.into_iter().filter(|name| names.contains_key(*name)).map(String::from).collect::<Vec<_>>()
        };
        self.network.assert_converged(subscribed);
        for node in &mut self.network.nodes {
            assert!(node.repository.local.names.waiting.is_empty(), "{} still waits", node.name);
            assert_eq!(node.repository.clusters.len(), node.roles.len(), "{} is still leaving", node.name);
            for name in QUEUES.into_iter().filter(|name| node.owners(name).len() > 1).collect::<Vec<_>>() {
                assert_eq!(node.repository.look_up(name), Lookup::Known);
            }
        }
    }
}

#[test]
fn random_histories_converge_and_nothing_deleted_returns() {
    for seed in 0..std::env::var("KEELMQ_SEEDS").map_or(20, |seeds| seeds.parse().unwrap()) {
        println!("seed {seed}");
        let mut simulation = Simulation::new(seed);
        for _ in 0..3 {
            (0..1000).for_each(|_| simulation.step());
            simulation.heal();
        }
    }
}
