//! Repositories joined by simulated channels. Queue manager 3 is named `QM3`, and its receiver `TO.QM3`.

use std::collections::{BTreeMap, BTreeSet, VecDeque};

use bytes::Bytes;
use keelmq_model::Object;

use crate::{Kind, Repository, Role};

pub(super) struct Node {
    pub(super) name: String,
    pub(super) identity: u64,
    pub(super) repository: Repository,
    pub(super) rows: BTreeMap<Bytes, Bytes>,
    pub(super) roles: BTreeMap<String, Role>,
    /// The clusters of each object, and a number that tells its definitions apart.
    pub(super) objects: BTreeMap<(Kind, String), (Vec<String>, u64)>,
    pub(super) down: bool,
    pub(super) warnings: Vec<String>,
    pub(super) answered: Vec<String>,
    pub(super) received: usize,
    dialed: BTreeMap<String, u64>,
}

impl Node {
    fn advertise(&mut self, kind: Kind, name: &str) {
        let (clusters, mark) = self.objects.get(&(kind, name.into())).cloned().unwrap_or_default();
        self.repository.advertise(
            kind,
            name,
            &clusters,
            Object { name: name.into(), created_ms: mark, ..Object::default() },
        );
    }

    /// The owners of the instances of a queue.
    pub(super) fn owners(&self, queue: &str) -> Vec<&str> {
        self.repository.records(Kind::Queue, queue).map(|record| record.owner.as_str()).collect()
    }

    pub(super) fn wanted(&self) -> Vec<&str> {
        self.repository.wanted_channels().iter().map(String::as_str).collect()
    }

    pub(super) fn warned(&self, words: &str) -> usize {
        self.warnings.iter().filter(|warning| warning.contains(words)).count()
    }
}

pub(super) struct Wire {
    ends: [usize; 2],
    /// On their way to each end.
    frames: [VecDeque<Bytes>; 2],
}

#[derive(Default)]
pub(super) struct Network {
    pub(super) nodes: Vec<Node>,
    pub(super) wires: BTreeMap<u64, Wire>,
    pub(super) cuts: BTreeSet<[usize; 2]>,
    /// Frames from the first to the second wait, though the link stays up.
    pub(super) stalled: Option<[usize; 2]>,
    pub(super) now_ms: u64,
    counter: u64,
}

pub(super) fn role(full: bool, seeds: &[usize]) -> Role {
    Role { full, seeds: seeds.iter().map(|seed| format!("TO.QM{seed}")).collect(), uniform: false }
}

impl Network {
    /// Cluster `C`, settled. QM0 and QM1 are its full repositories.
    pub(super) fn cluster(size: usize) -> Self {
        let mut network = Self::default();
        for index in 0..size {
            network.add("C", role(index < 2, &[(index + 1) % 2]));
        }
        network.settle();
        network
    }

    fn next(&mut self) -> u64 {
        self.counter += 1;
        self.counter
    }

    pub(super) fn add(&mut self, cluster: &str, role: Role) -> usize {
        self.add_named(&format!("QM{}", self.nodes.len()), cluster, role)
    }

    pub(super) fn add_named(&mut self, name: &str, cluster: &str, role: Role) -> usize {
        let (index, identity) = (self.nodes.len(), self.next());
        self.nodes.push(Node {
            name: name.into(),
            identity,
            repository: Repository::load(name, identity, [], self.now_ms),
            rows: BTreeMap::new(),
            roles: BTreeMap::new(),
            objects: BTreeMap::new(),
            down: false,
            warnings: Vec::new(),
            answered: Vec::new(),
            received: 0,
            dialed: BTreeMap::new(),
        });
        self.set_role(index, cluster, Some(role));
        index
    }

    pub(super) fn set_role(&mut self, index: usize, cluster: &str, role: Option<Role>) {
        let node = &mut self.nodes[index];
        node.roles.remove(cluster);
        node.roles.extend(role.map(|role| (cluster.into(), role)));
        node.repository.set_roles(node.roles.clone());
        let clusters = node.roles.keys().cloned().collect();
        self.define_in(index, Kind::Receiver, &format!("TO.QM{index}"), clusters);
    }

    /// With no clusters, deletes the object.
    pub(super) fn define_in(&mut self, index: usize, kind: Kind, name: &str, clusters: Vec<String>) {
        let mark = self.next();
        let node = &mut self.nodes[index];
        node.objects.remove(&(kind, name.into()));
        if !clusters.is_empty() {
            node.objects.insert((kind, name.into()), (clusters, mark));
        }
        node.advertise(kind, name);
    }

    pub(super) fn define(&mut self, index: usize, queue: &str) {
        self.define_in(index, Kind::Queue, queue, vec!["C".into()]);
    }

    pub(super) fn delete(&mut self, index: usize, queue: &str) {
        self.define_in(index, Kind::Queue, queue, Vec::new());
    }

    /// Loses all that was not polled, as a failover does.
    pub(super) fn reload(&mut self, index: usize) {
        self.hang_up(|ends| ends.contains(&index));
        let node = &mut self.nodes[index];
        node.repository = Repository::load(&node.name, node.identity, node.rows.clone(), self.now_ms);
        node.repository.set_roles(node.roles.clone());
        for (kind, name) in node.objects.keys().cloned().collect::<Vec<_>>() {
            node.advertise(kind, &name);
        }
        node.repository.withdraw_unconfirmed();
    }

    /// Starts again from other rows, under a higher identity.
    pub(super) fn restore(&mut self, index: usize, rows: BTreeMap<Bytes, Bytes>) {
        (self.nodes[index].identity, self.nodes[index].rows) = (self.next(), rows);
        self.reload(index);
    }

    pub(super) fn set_down(&mut self, index: usize, down: bool) {
        self.nodes[index].down = down;
        self.reload(index);
    }

    pub(super) fn cut(&mut self, one: usize, other: usize) {
        let pairs = [[one, other], [other, one]];
        self.cuts.extend(pairs);
        self.hang_up(|ends| pairs.contains(&ends));
    }

    pub(super) fn hang_up(&mut self, pick: impl Fn([usize; 2]) -> bool) {
        for link in self.wires.iter().filter(|(_, wire)| pick(wire.ends)).map(|(link, _)| *link).collect::<Vec<_>>() {
            self.end(link);
        }
    }

    fn end(&mut self, link: u64) {
        for end in self.wires.remove(&link).unwrap().ends {
            self.nodes[end].repository.link_down(link);
            self.nodes[end].dialed.retain(|_, dialed| *dialed != link);
        }
    }

    /// Commits a poll and sends its frames.
    pub(super) fn poll(&mut self, index: usize) {
        let node = &mut self.nodes[index];
        let wanted = node.repository.wanted_channels().clone();
        let output = node.repository.poll(self.now_ms);
        assert_eq!(output.wanted_changed, wanted != *node.repository.wanted_channels());
        for (key, value) in output.rows {
            node.rows.remove(&key);
            node.rows.extend(value.map(|value| (key, value)));
        }
        for (link, frame) in output.frames {
            assert!(frame.len() <= 1 << 20);
            let wire = self.wires.get_mut(&link).unwrap();
            wire.frames[usize::from(wire.ends[0] == index)].push_back(frame);
        }
        node.warnings.extend(output.warnings);
        node.answered.extend(output.answered);
    }

    /// Ends the channels that are no longer wanted, once they have drained, and tries those that are.
    pub(super) fn dial(&mut self, index: usize) {
        let wanted = self.nodes[index].repository.wanted_channels().clone();
        for (channel, link) in self.nodes[index].dialed.clone() {
            if !wanted.contains(&channel) && self.wires[&link].frames[1].is_empty() {
                self.end(link);
            }
        }
        for channel in wanted {
            let target: usize = channel["TO.QM".len()..].parse().unwrap();
            if self.nodes[index].down
                || self.nodes.get(target).is_none_or(|node| node.down)
                || self.cuts.contains(&[index, target])
            {
                self.nodes[index].repository.channel_failed(&channel);
            } else if !self.nodes[index].dialed.contains_key(&channel) {
                let link = self.next();
                let [caller, callee] = self.nodes.get_disjoint_mut([index, target]).unwrap();
                caller.repository.link_up(link, &callee.name, callee.identity, Some(&channel));
                callee.repository.link_up(link, &caller.name, caller.identity, None);
                caller.dialed.insert(channel, link);
                self.wires.insert(link, Wire { ends: [index, target], frames: Default::default() });
            }
        }
    }

    /// Delivers one frame to one end of a link, if there is one.
    pub(super) fn deliver(&mut self, link: u64, end: usize) -> bool {
        let wire = self.wires.get_mut(&link).unwrap();
        let flowing = self.stalled != Some([wire.ends[1 - end], wire.ends[end]]);
        let Some(frame) = wire.frames[end].pop_front_if(|_| flowing) else { return false };
        let node = &mut self.nodes[wire.ends[end]];
        node.received += frame.len();
        node.repository.receive(link, frame).unwrap();
        true
    }

    /// Lets the first stalled frame through.
    pub(super) fn trickle(&mut self) {
        let [from, to] = self.stalled.take().unwrap();
        let (link, wire) =
            self.wires.iter().find(|(_, wire)| wire.ends.contains(&from) && wire.ends.contains(&to)).unwrap();
        assert!(self.deliver(*link, usize::from(wire.ends[1] == to)));
        self.stalled = Some([from, to]);
        self.settle();
    }

    /// Lets each node take a turn, and says whether any has more to do.
    pub(super) fn round(&mut self) -> bool {
        for index in 0..self.nodes.len() {
            self.poll(index);
        }
        self.exchange()
    }

    pub(super) fn exchange(&mut self) -> bool {
        for link in self.wires.keys().copied().collect::<Vec<_>>() {
            while self.deliver(link, 0) || self.deliver(link, 1) {}
        }
        for index in 0..self.nodes.len() {
            self.dial(index);
        }
        self.nodes.iter().any(|node| node.repository.next_deadline_ms().is_some_and(|deadline| deadline <= self.now_ms))
    }

    pub(super) fn settle(&mut self) {
        assert!((0..100).any(|_| !self.round()), "the repositories never fall quiet");
    }

    /// Checks that each node holds only what is true, and all that it should, given the names that it has looked up.
    pub(super) fn assert_converged(&self, looked_up: impl Fn(usize) -> Vec<String>) {
        let mut truth = BTreeMap::<_, BTreeMap<_, _>>::new();
        for node in &self.nodes {
            for ((kind, name), (clusters, mark)) in &node.objects {
                for (cluster, role) in node.roles.iter().filter(|(cluster, _)| clusters.contains(cluster)) {
                    let fact = (node.identity, *mark, role.full && *kind == Kind::Receiver);
                    truth
                        .entry((*kind, name.as_str()))
                        .or_default()
                        .insert((cluster.as_str(), node.name.as_str()), fact);
                }
            }
        }
        let general: Vec<_> = truth
            .iter()
            .filter(|((kind, _), facts)| *kind > Kind::Queue || facts.values().any(|(_, _, full)| *full))
            .map(|(key, _)| *key)
            .collect();
        for (index, node) in self.nodes.iter().enumerate() {
            let mut held = BTreeSet::new();
            for record in Kind::ALL.into_iter().flat_map(|kind| node.repository.all(kind, "")) {
                let (key, place) =
                    ((record.kind, record.name.as_str()), (record.cluster.as_str(), record.owner.as_str()));
                let fact =
                    truth.get(&key).and_then(|facts| facts.get(&place)).filter(|_| node.roles.contains_key(place.0));
                assert_eq!(
                    fact,
                    Some(&(record.identity, record.object.created_ms, record.full)),
                    "QM{index}: {record:?}"
                );
                assert!(
                    node.repository.receivers_of(place.1).any(|one| one.cluster == place.0),
                    "QM{index}: {record:?}"
                );
                held.insert((key, place));
            }
            let names = looked_up(index);
            let own = node
                .objects
                .iter()
                .filter(|(_, (clusters, _))| clusters.iter().any(|one| node.roles.contains_key(one)));
            let own = own.filter(|((kind, _), _)| *kind == Kind::Queue).map(|((_, name), _)| name);
            let queues: BTreeSet<_> = names.iter().chain(own).map(|name| (Kind::Queue, name.as_str())).collect();
            let keys: Vec<_> = match node.roles.values().any(|role| role.full || role.uniform) {
                true => truth.keys().collect(),
                false => general.iter().chain(&queues).collect(),
            };
            for key in keys {
                for (place, (_, _, full)) in truth.get(key).into_iter().flatten() {
                    let needed = node.roles.get(place.0).is_some_and(|role| match key.0 {
                        Kind::Receiver => role.full || role.uniform || *full,
                        Kind::Queue => role.full || queues.contains(key),
                        _ => true,
                    });
                    assert!(!needed || held.contains(&(*key, *place)), "QM{index} lacks {key:?} of {place:?}");
                }
            }
        }
    }
}
