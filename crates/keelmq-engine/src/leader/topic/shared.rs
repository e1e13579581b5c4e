//! Clustered topics. Each queue manager tells the cluster what it subscribes to, and publishers send straight to it.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use keelmq_cluster::Kind;
use keelmq_content::topic::{self, Pattern, Scheme, Subscriptions};
use keelmq_model::{Namespace, Object};

use super::terms::Terms;
use crate::leader::Leader;

/// The attributes by which a record says under which schemes its pattern is subscribed to.
const SCHEMES: [(&str, Scheme); 2] = [("TOPIC", Scheme::Topic), ("CHAR", Scheme::Character)];

#[derive(Default)]
pub(super) struct Shared {
    /// The clusters' topic objects, ours too, by their strings.
    nodes: BTreeMap<String, Object>,
    /// Our subscriptions, by their pattern and then by scheme.
    interests: BTreeMap<String, [u32; 2]>,
    /// The others', each with its queue manager and its cluster.
    proxies: HashMap<u64, (Pattern, String, String)>,
    by_pattern: HashMap<String, Vec<u64>>,
    index: Subscriptions<u64>,
    last_proxy: u64,
}

impl Shared {
    pub(super) fn node(&self, string: &str) -> Option<&Object> {
        self.nodes.get(string)
    }

    pub(super) fn named(&self, name: &str) -> Option<&Object> {
        self.nodes.values().find(|node| node.name == name)
    }

    pub(super) fn proxies(&self) -> impl Iterator<Item = &(Pattern, String, String)> {
        self.proxies.values()
    }

    /// The clusters that have a topic which the pattern could match, or a topic above one.
    fn clusters_for(&self, pattern: &Pattern) -> impl Iterator<Item = String> {
        let prefix = pattern.fixed_prefix();
        let above = topic::ancestors(prefix).filter_map(|string| self.nodes.get(string));
        let below = self
            .nodes
            .range(prefix.to_owned()..)
            .take_while(move |(string, _)| pattern.is_wild() && string.starts_with(prefix));
        above.chain(below.map(|(_, node)| node)).map(|node| node.text("CLUSTER").into())
    }
}

impl Leader {
    pub(super) fn share_interest(&mut self, terms: &Terms, is_added: bool) {
        if terms.local_only {
            return;
        }
        let (text, interests) = (terms.pattern.text(), &mut self.topics.shared.interests);
        let counts = interests.entry(text.into()).or_default();
        let count = &mut counts[usize::from(terms.pattern.scheme() == Scheme::Character)];
        *count = if is_added { *count + 1 } else { *count - 1 };
        let is_news = *count == u32::from(is_added);
        if *counts == [0, 0] {
            interests.remove(text);
        }
        if is_news && !self.topics.shared.nodes.is_empty() {
            self.cluster.advertise_later(Kind::Subscription, text);
        }
    }

    /// What the cluster is to be told under this name: in which clusters, and what.
    pub(crate) fn topic_advertisement(&self, kind: Kind, name: &str) -> (Vec<String>, Object) {
        let (mut clusters, mut object) = (BTreeSet::new(), Object::default());
        if kind == Kind::Topic {
            object =
                self.object_named(Namespace::Topic, name).filter(|it| !it.is_template()).cloned().unwrap_or_default();
            clusters.insert(object.text("CLUSTER").to_owned());
        }
        let counts = self.topics.shared.interests.get(name).filter(|_| kind == Kind::Subscription);
        for ((word, scheme), _) in SCHEMES.iter().zip(counts.unwrap_or(&[0, 0])).filter(|(_, count)| **count > 0) {
            clusters.extend(Pattern::new(name, *scheme).iter().flat_map(|it| self.topics.shared.clusters_for(it)));
            object = object.with(word, true);
        }
        (clusters.into_iter().filter(|_| self.manager.is("PSCLUS", "ENABLED")).collect(), object)
    }

    /// The names of all that the cluster may have to be told.
    pub(crate) fn topic_advertisements(&self) -> impl Iterator<Item = (Kind, String)> {
        let topics = self.objects(Namespace::Topic, "").filter(|(_, topic)| topic.get("CLUSTER").is_some());
        let interests = self.topics.shared.interests.keys().take_while(|_| !self.topics.shared.nodes.is_empty());
        topics
            .map(|(_, topic)| (Kind::Topic, topic.name.clone()))
            .chain(interests.map(|it| (Kind::Subscription, it.clone())))
    }

    /// The clusters' topic objects have changed, and with them which of our subscriptions matter there.
    pub(crate) fn cluster_topics_changed(&mut self) {
        let mut records: Vec<_> =
            self.cluster.records(Kind::Topic, "").filter(|_| self.manager.is("PSCLUS", "ENABLED")).collect();
        // Of several definitions of one string, all queue managers use the latest.
        records.sort_by_key(|record| (record.object.altered_ms, &record.owner));
        let nodes: BTreeMap<_, _> =
            records.iter().map(|it| (it.object.text("TOPICSTR").to_owned(), it.object.clone())).collect();
        if nodes != self.topics.shared.nodes {
            self.topics.longest = nodes.keys().map(String::len).fold(self.topics.longest, usize::max);
            self.topics.shared.nodes = nodes;
            self.access.epoch += 1;
            self.topics.shared.interests.keys().for_each(|text| self.cluster.advertise_later(Kind::Subscription, text));
        }
    }

    /// The other queue managers' subscriptions to this pattern have changed.
    pub(crate) fn proxies_changed(&mut self, text: &str) {
        let shared = &mut self.topics.shared;
        for id in shared.by_pattern.remove(text).unwrap_or_default() {
            shared.proxies.remove(&id).into_iter().for_each(|(pattern, ..)| shared.index.remove(&pattern, id));
        }
        let records = self.cluster.records(Kind::Subscription, text).take_while(|record| record.name == text);
        for record in records.filter(|record| record.owner != self.manager.name) {
            let schemes = SCHEMES.iter().filter(|(word, _)| record.object.get(word).is_some());
            for pattern in schemes.filter_map(|(_, scheme)| Pattern::new(text, *scheme).ok()) {
                shared.last_proxy += 1;
                shared.index.insert(&pattern, shared.last_proxy);
                shared.by_pattern.entry(text.into()).or_default().push(shared.last_proxy);
                shared.proxies.insert(shared.last_proxy, (pattern, record.owner.clone(), record.cluster.clone()));
            }
        }
    }

    /// The queue managers of a cluster that subscribe to a topic.
    pub(super) fn subscribed_partners(&self, topic: &str, cluster: &str) -> BTreeSet<String> {
        let (shared, mut matching) = (&self.topics.shared, Vec::new());
        if !cluster.is_empty() && !shared.nodes.is_empty() {
            shared.index.matching(topic, &mut matching);
        }
        let proxies = matching.iter().filter_map(|id| shared.proxies.get(id));
        proxies.filter(|(.., theirs)| theirs == cluster).map(|(_, owner, _)| owner.clone()).collect()
    }
}
