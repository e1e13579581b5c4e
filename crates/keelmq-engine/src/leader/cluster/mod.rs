//! This queue manager's part in its clusters: what it tells the repository, and what follows from the answers.

mod bindings;
mod choice;
mod control;
mod demand;
mod moving;
mod status;
mod uniform;

use std::collections::{BTreeMap, BTreeSet};

use bindings::Bindings;
use bytes::Bytes;
use choice::Choices;
pub(super) use choice::{Choice, Sought};
use demand::Demands;
use foldhash::HashMap;
use keelmq_cluster::workload::ChannelState;
use keelmq_cluster::{Kind, Record, Repository, Role};
use keelmq_model::channel_frame::Body;
use keelmq_model::{Namespace, Object, ObjectKind, Reason, Refusal};
pub(super) use moving::Trouble;
use uniform::Uniform;

use super::Leader;
use super::agenda::Duty;
use super::table::{Table, name_in};
use crate::LinkId;
use crate::state::State;

/// What other queue managers are told about a queue.
const ADVERTISED: [&str; 9] =
    ["CLWLPLCY", "CLWLPRTY", "CLWLRANK", "DEFBIND", "DEFPRTY", "DEFPSIST", "DESCR", "PUT", "RNAME"];
const HOUSEKEEPING_MS: u64 = 3_600_000;

pub(super) struct Cluster {
    repository: Repository,
    /// The repository may still advertise objects that were deleted just before a failover.
    is_new: bool,
    roles: BTreeMap<String, Role>,
    suspended: BTreeSet<String>,
    /// Own objects that the repository has yet to hear about: all of them, or these.
    all_changed: bool,
    changed: BTreeSet<(Kind, String)>,
    /// The streams of cluster channels, each with its sender if we dialed it.
    links: BTreeMap<LinkId, Option<String>>,
    states: HashMap<String, ChannelState>,
    /// Rises when anything changes that a choice depends on.
    epoch: u64,
    /// For queues, and for queue managers.
    choices: [HashMap<String, Choices>; 2],
    /// By channel.
    stuck: HashMap<String, moving::Stuck>,
    bindings: Bindings,
    demands: Demands,
    uniform: Uniform,
}

impl Cluster {
    pub(super) fn load(name: &str, identity: u64, state: &State, now_ms: u64) -> Self {
        Self {
            repository: Repository::load(name, identity, Table::Repository.rows(state), now_ms),
            is_new: true,
            roles: BTreeMap::new(),
            suspended: Table::Suspensions.rows(state).map(|(key, _)| name_in(&key)).collect(),
            all_changed: true,
            changed: BTreeSet::new(),
            links: BTreeMap::new(),
            states: HashMap::default(),
            epoch: 0,
            choices: Default::default(),
            stuck: HashMap::default(),
            bindings: Bindings::load(state),
            demands: Demands::default(),
            uniform: Uniform::default(),
        }
    }

    pub(super) fn set_state(&mut self, channel: &str, state: ChannelState) {
        if self.states.get(channel) != Some(&state) {
            self.states.insert(channel.into(), state);
            self.epoch += 1;
        }
    }

    pub(super) fn channel_failed(&mut self, channel: &str) {
        self.repository.channel_failed(channel);
    }

    pub(super) fn forget_channel(&mut self, channel: &str) {
        self.states.remove(channel);
        self.stuck.remove(channel);
        self.epoch += 1;
    }

    pub(super) fn advertise_later(&mut self, kind: Kind, name: &str) {
        self.changed.insert((kind, name.into()));
    }

    pub(super) fn records(&self, kind: Kind, prefix: &str) -> impl Iterator<Item = &Record> {
        self.repository.all(kind, prefix)
    }

    pub(super) fn advertise_again(&mut self) {
        self.all_changed = true;
    }

    /// On the log's clock.
    pub(super) fn next_deadline_ms(&self) -> Option<u64> {
        self.repository.next_deadline_ms()
    }
}

impl Leader {
    pub(super) fn cluster_hears_of(&mut self, id: u64, object: &Object) {
        let kind = match object.kind() {
            ObjectKind::LocalQueue | ObjectKind::AliasQueue | ObjectKind::RemoteQueue => Kind::Queue,
            ObjectKind::ClusterReceiverChannel => Kind::Receiver,
            ObjectKind::Topic => Kind::Topic,
            ObjectKind::QueueManager | ObjectKind::Namelist | ObjectKind::ClusterSenderChannel => {
                return self.cluster.advertise_again();
            }
            _ => return,
        };
        if object.get("CLUSTER").or(object.get("CLUSNL")).is_some() {
            self.cluster.all_changed |= kind == Kind::Receiver;
            self.cluster.changed.insert((kind, object.name.clone()));
            self.demand_hears_of(id);
        }
        if object.is("USAGE", "XMITQ") || self.cluster.choices.iter().any(|known| known.contains_key(&object.name)) {
            self.cluster.epoch += 1;
        }
    }

    /// The clusters that an attribute names, or the namelist that its twin does.
    fn named_clusters(&self, name: &str, namelist: &str) -> Vec<String> {
        let listed = self.object_named(Namespace::Namelist, namelist).into_iter().flat_map(|list| list.list("NAMES"));
        listed.chain([name]).filter(|name| !name.is_empty()).map(String::from).collect()
    }

    fn clusters_of(&self, object: &Object) -> Vec<String> {
        if object.is_template() {
            Vec::new()
        } else {
            self.named_clusters(object.text("CLUSTER"), object.text("CLUSNL"))
        }
    }

    fn own_receivers(&self) -> impl Iterator<Item = &Object> {
        let channels = self.objects(Namespace::Channel, "").map(|(_, channel)| channel);
        channels.filter(|channel| channel.kind() == ObjectKind::ClusterReceiverChannel && !channel.is_template())
    }

    /// A queue manager is in the clusters for which it has a cluster receiver, or is a full repository.
    fn roles(&self) -> BTreeMap<String, Role> {
        let mut roles = BTreeMap::<_, Role>::new();
        for cluster in self.own_receivers().flat_map(|receiver| self.clusters_of(receiver)) {
            roles.entry(cluster.clone()).or_default().uniform = cluster == self.manager.text("UNICLUS");
        }
        for cluster in self.named_clusters(self.manager.text("REPOS"), self.manager.text("REPOSNL")) {
            roles.entry(cluster).or_default().full = true;
        }
        for (_, channel) in self.objects(Namespace::Channel, "") {
            for cluster in
                self.clusters_of(channel).iter().filter(|_| channel.kind() == ObjectKind::ClusterSenderChannel)
            {
                roles.get_mut(cluster).into_iter().for_each(|role| role.seeds.push(channel.name.clone()));
            }
        }
        roles
    }

    fn advertise(&mut self, kind: Kind, name: &str) {
        if matches!(kind, Kind::Topic | Kind::Subscription) {
            let (mut clusters, object) = self.topic_advertisement(kind, name);
            clusters.retain(|cluster| self.cluster.roles.contains_key(cluster));
            return self.cluster.repository.advertise(kind, name, &clusters, object);
        }
        let (namespace, wanted) = match kind {
            Kind::Receiver => (Namespace::Channel, Some(ObjectKind::ClusterReceiverChannel)),
            _ => (Namespace::Queue, None),
        };
        let own = self.object_named(namespace, name).filter(|own| wanted.is_none_or(|kind| own.kind() == kind));
        let mut clusters = own.map(|own| self.clusters_of(own)).unwrap_or_default();
        clusters.retain(|cluster| self.cluster.roles.contains_key(cluster));
        let mut object = own.cloned().unwrap_or_default();
        if kind == Kind::Receiver {
            let members = if object.text("CONNAME").is_empty() {
                self.channels.members.clone()
            } else {
                self.channels.several_members()
            };
            let suspended: Vec<_> = self.cluster.suspended.iter().map(String::as_str).collect();
            object = object.with("MEMBERS", members.join(",")).with("SUSPENDED", suspended.join(","));
        } else {
            object.attributes.retain(|keyword, _| ADVERTISED.contains(&keyword.as_str()));
        }
        self.cluster.repository.advertise(kind, name, &clusters, object);
    }

    /// Tells the repository what has changed here.
    fn advertise_changes(&mut self) {
        if std::mem::take(&mut self.cluster.all_changed) {
            self.cluster.roles = self.roles();
            self.cluster.repository.set_roles(self.cluster.roles.clone());
            let queues =
                self.objects(Namespace::Queue, "").filter(|(id, _)| self.object(*id).is_some_and(|it| it.1.clustered));
            let mut all: Vec<_> = queues.map(|(_, queue)| (Kind::Queue, queue.name.clone())).collect();
            all.extend(self.own_receivers().map(|receiver| (Kind::Receiver, receiver.name.clone())));
            self.cluster_topics_changed();
            all.extend(self.topic_advertisements());
            self.cluster.changed.extend(all);
            self.cluster.epoch += 1;
            self.agenda.now(Duty::Census);
            if !self.cluster.roles.is_empty() {
                self.after_ms(HOUSEKEEPING_MS, Duty::Housekeeping);
            }
        }
        while let Some((kind, name)) = self.cluster.changed.pop_first() {
            self.advertise(kind, &name);
            self.cluster.epoch += 1;
        }
        if std::mem::take(&mut self.cluster.is_new) {
            self.cluster.repository.withdraw_unconfirmed();
            let patterns = self.cluster.records(Kind::Subscription, "").map(|record| record.name.clone());
            patterns.collect::<BTreeSet<_>>().iter().for_each(|pattern| self.proxies_changed(pattern));
        }
    }

    /// Carries out what the repository asks for. That redefines senders, so none may be lent out meanwhile.
    pub(super) fn tend_repository(&mut self) {
        self.advertise_changes();
        let output = self.cluster.repository.poll(self.log_time_ms);
        self.output.warnings.extend(output.warnings);
        for (key, value) in output.rows {
            self.journal.write_row(Table::Repository, &key, value);
        }
        for (number, frame) in output.frames {
            let link = if number % 2 == 0 { LinkId::Dialed(number / 2) } else { LinkId::Accepted(number / 2) };
            self.tell(link, Body::Gossip(frame));
        }
        self.cluster.epoch += u64::from(!output.changed.is_empty() || !output.answered.is_empty());
        if !output.answered.is_empty() || !output.changed.is_empty() {
            self.parked.keys().for_each(|session| self.agenda.now(Duty::Parked(*session)));
        }
        if output.changed.iter().any(|(kind, _)| *kind == Kind::Topic) {
            self.cluster_topics_changed();
            // So that what this changes is advertised in the same turn.
            self.agenda.now(Duty::Census);
        }
        for (_, pattern) in output.changed.iter().filter(|(kind, _)| *kind == Kind::Subscription) {
            self.proxies_changed(pattern);
        }
        self.redefined.extend(output.changed.into_iter().filter(|(kind, _)| *kind == Kind::Receiver).map(|it| it.1));
        if output.wanted_changed {
            self.cluster.states.keys().for_each(|channel| self.agenda.now(Duty::Sender(channel.as_str().into())));
        }
        while let Some(channel) = self.redefined.pop_first() {
            self.define_sender(&channel);
            self.cluster.epoch += 1;
        }
    }

    /// The record from which a cluster sender of this name is defined automatically.
    pub(super) fn advertised_receiver(&self, channel: &str) -> Option<&Record> {
        let own = self.object_named(Namespace::Channel, channel);
        let is_free = own.is_none_or(|own| own.kind() == ObjectKind::ClusterSenderChannel);
        self.cluster
            .repository
            .records(Kind::Receiver, channel)
            .find(|record| is_free && record.owner != self.manager.name)
    }

    /// Whether a cluster sender must stay connected although it has no messages.
    pub(super) fn cluster_needs(&self, channel: &str) -> bool {
        self.cluster.repository.wanted_channels().contains(channel)
            || self.cluster.demands.is_reported_by(channel)
            || self.is_uniform_channel(channel)
    }

    pub(super) fn cluster_link_up(&mut self, link: LinkId, partner: &str, identity: u64, sender: Option<&str>) {
        self.cluster.links.insert(link, sender.map(String::from));
        self.cluster.repository.link_up(link_number(link), partner, identity, sender);
        match sender {
            Some(_) => self.cluster.uniform.link_up(link),
            None => {
                self.cluster.uniform.partner_called(link, partner);
                self.tell_loads(link);
            }
        }
    }

    pub(super) fn cluster_link_down(&mut self, link: LinkId) {
        let Some(sender) = self.cluster.links.remove(&link) else { return };
        self.cluster.repository.link_down(link_number(link));
        self.cluster.uniform.link_down(link);
        if let Some(channel) = sender {
            self.cluster.demands.forget(&channel);
            self.cluster.epoch += 1;
        }
    }

    pub(super) fn gossip(&mut self, link: LinkId, frame: Bytes) -> Result<(), Refusal> {
        if !self.cluster.links.contains_key(&link) {
            return Err(Reason::UNEXPECTED_ERROR.because("only cluster channels carry repository records"));
        }
        let result = self.cluster.repository.receive(link_number(link), frame);
        // At once, or a put could choose a channel that is withdrawn again before it ever has a sender.
        self.tend_repository();
        result
    }

    pub(super) fn keep_house(&mut self) {
        // The next use of each name tells the repository that it is still wanted.
        self.cluster.choices = Default::default();
        self.expire_bindings(bindings::LIFETIME_MS);
        self.after_ms(HOUSEKEEPING_MS, Duty::Housekeeping);
    }
}

fn link_number(link: LinkId) -> u64 {
    match link {
        LinkId::Dialed(number) => number * 2,
        LinkId::Accepted(number) => number * 2 + 1,
    }
}

fn is_suspended(receiver: &Record) -> bool {
    receiver.object.get("SUSPENDED").is_some_and(|list| list.text().split(',').any(|name| name == receiver.cluster))
}
