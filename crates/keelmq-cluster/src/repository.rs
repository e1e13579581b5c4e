//! One queue manager's repository, as the engine sees it.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use bytes::Bytes;
use keelmq_model::{Reason, Refusal};

use crate::adverts::Adverts;
use crate::cluster::Cluster;
use crate::limits;
use crate::link::Link;
use crate::local::{Local, Output};
use crate::record::{Record, bad_input, is_name, require};
use crate::wire::{Gossip, Greeting, Kind, Names, Role, gossip::Body};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Lookup {
    /// Cached or answered, perhaps with no instances.
    Known,
    /// A later poll lists the name as answered.
    Pending,
}

/// What one queue manager knows of its clusters. It is leader state: a failover drops it, and loads it again.
pub struct Repository {
    pub(crate) local: Local,
    pub(crate) clusters: BTreeMap<String, Cluster>,
    pub(crate) adverts: Adverts,
    /// The next poll has work to do.
    pub(crate) busy: bool,
    /// What every link has been greeted with, except those that are new.
    offers: BTreeMap<String, u64>,
    new_links: BTreeSet<u64>,
    wanted: BTreeSet<String>,
    sweep_ms: u64,
}

impl Repository {
    pub(crate) fn new(mut local: Local) -> Self {
        local.rearrange = true;
        Self {
            sweep_ms: local.now_ms,
            local,
            clusters: BTreeMap::new(),
            adverts: Adverts::default(),
            busy: true,
            offers: BTreeMap::new(),
            new_links: BTreeSet::new(),
            wanted: BTreeSet::new(),
        }
    }

    /// Sets the clusters that this queue manager is in. It withdraws from any other.
    pub fn set_roles(&mut self, clusters: BTreeMap<String, Role>) {
        let mut changed = false;
        for (name, cluster) in &mut self.clusters {
            if cluster.is_member() && !clusters.contains_key(name) {
                cluster.leave(&mut self.local);
                changed = true;
            }
        }
        for (name, role) in clusters {
            match self.clusters.get_mut(&name).filter(|cluster| cluster.is_member()) {
                Some(cluster) if cluster.role == role => continue,
                Some(cluster) => cluster.change_role(&mut self.local, role),
                None => {
                    self.clusters.entry(name).or_insert_with_key(|name| Cluster::new(name)).join(&mut self.local, role)
                }
            }
            changed = true;
        }
        if changed {
            self.busy = true;
            self.publish_all();
            for link in self.local.links.keys().copied().collect::<Vec<_>>() {
                self.check_seed(link);
            }
        }
    }

    /// A link has come up. `dialed_channel` is the cluster-sender that it rides on, if this end made it.
    pub fn link_up(&mut self, link: u64, peer: &str, identity: u64, dialed_channel: Option<&str>) {
        self.link_down(link);
        self.busy = true;
        if peer == self.local.name {
            self.local.outbox.warn(format!("a cluster channel joins two queue managers that are both named {peer}"));
            return dialed_channel.into_iter().for_each(|channel| self.channel_failed(channel));
        }
        if let Some(channel) = dialed_channel {
            self.local.failed.remove(channel);
            self.local.rearrange = true;
        }
        self.local.links.insert(link, Link::new(peer, identity, dialed_channel));
        self.new_links.insert(link);
    }

    pub fn link_down(&mut self, link: u64) {
        let Some(gone) = self.local.links.remove(&link) else { return };
        self.busy = true;
        self.local.rearrange |= gone.dialed_channel.is_some() || gone.offers.is_some_and(|offers| !offers.is_empty());
        self.local.outbox.streams.remove(&link);
        self.new_links.remove(&link);
        for cluster in self.clusters.values_mut() {
            cluster.subscribers.remove(link);
            cluster.lose(link);
        }
    }

    /// An attempt to connect a wanted channel has failed.
    pub fn channel_failed(&mut self, channel: &str) {
        if self.wanted.contains(channel) && self.local.failed.insert(channel.into()) {
            (self.busy, self.local.rearrange) = (true, true);
        }
    }

    /// Takes a frame from a link. After a refusal the link counts as down, and the caller must end it.
    pub fn receive(&mut self, link: u64, frame: Bytes) -> Result<(), Refusal> {
        let Some(source) = self.local.links.get_mut(&link) else { return Ok(()) };
        self.busy = true;
        let messages = source.read(&frame);
        let result =
            messages.and_then(|messages| messages.into_iter().try_for_each(|gossip| self.handle(link, gossip)));
        result.inspect_err(|_| self.link_down(link))
    }

    fn handle(&mut self, link: u64, gossip: Gossip) -> Result<(), Refusal> {
        match (
            gossip.body.ok_or_else(|| bad_input("it is of an unknown kind"))?,
            self.clusters.get_mut(&gossip.cluster),
        ) {
            (Body::Greeting(greeting), _) => self.greeted(link, greeting),
            (_, None) => Ok(()),
            (body @ (Body::Update(_) | Body::Standing(_) | Body::Answer(_)), Some(cluster)) => {
                cluster.hear(&mut self.local, link, gossip.serial, body)
            }
            (body, Some(cluster)) => cluster.serve(&mut self.local, link, gossip.serial, body),
        }
    }

    fn greeted(&mut self, id: u64, Greeting { offers }: Greeting) -> Result<(), Refusal> {
        require(offers.len() <= limits::OFFERS, "a greeting names too many clusters")?;
        require(offers.keys().all(|cluster| is_name(cluster)), "a cluster's name is empty or too long")?;
        if let Some(link) = self.local.links.get_mut(&id) {
            self.local.rearrange |= link.dialed_channel.is_some() || link.offers.is_some() || !offers.is_empty();
            link.offers = Some(offers);
        }
        self.check_seed(id);
        Ok(())
    }

    fn check_seed(&mut self, id: u64) {
        let Some(link @ Link { peer, dialed_channel: Some(channel), .. }) = self.local.links.get(&id) else { return };
        for (name, cluster) in &self.clusters {
            if cluster.is_member() && cluster.is_seed(link) && link.declines(name) {
                let warning = format!("channel {channel} leads to {peer}, which is not a full repository of {name}");
                self.local.outbox.warn(warning);
            }
        }
    }

    /// Marks the name of a queue or a queue manager as used, and subscribes to it if it is new. A name lapses unless
    /// this is called for it every 30 days.
    pub fn look_up(&mut self, name: &str) -> Lookup {
        match self.local.use_name(name) {
            Some(wrote) => self.busy |= wrote,
            None if !is_name(name) || !self.clusters.values().any(Cluster::is_member) => return Lookup::Known,
            None => {
                for name in self.local.names.surplus() {
                    self.unsubscribe(&name);
                }
                self.subscribe(name, self.local.now_ms.max(1));
            }
        }
        if self.is_known(name) {
            return Lookup::Known;
        }
        self.local.names.waiting.insert(name.into());
        Lookup::Pending
    }

    fn is_known(&self, name: &str) -> bool {
        let asked = |cluster: &Cluster| {
            !cluster.questions.is_empty()
                && self.local.names.interests.get(name).is_some_and(|one| cluster.questions.contains_key(&one.serial))
        };
        !self.clusters.values().any(asked)
            || self.clusters.values().any(|cluster| cluster.is_member() && cluster.store.resolves(name))
    }

    pub(crate) fn subscribe(&mut self, name: &str, used_ms: u64) {
        self.busy = true;
        let serial = self.local.add_name(name, used_ms);
        for cluster in self.clusters.values_mut() {
            cluster.ask(&mut self.local, serial, name);
        }
    }

    pub(crate) fn unsubscribe(&mut self, name: &str) {
        let Some(serial) = self.local.names.interests.get(name).map(|interest| interest.serial) else { return };
        self.local.drop_name(name);
        for cluster in self.clusters.values_mut() {
            cluster.drop_name(&mut self.local, serial, name);
        }
    }

    /// The records with this name, this queue manager's own included, by cluster and owner.
    pub fn records(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Record> {
        self.clusters.values().flat_map(move |cluster| cluster.store.named(kind, name))
    }

    /// The records whose names start with `prefix`, by cluster, name and owner.
    pub fn all(&self, kind: Kind, prefix: &str) -> impl Iterator<Item = &Record> {
        self.clusters.values().flat_map(move |cluster| cluster.store.starting(kind, prefix))
    }

    pub fn receivers_of(&self, owner: &str) -> impl Iterator<Item = &Record> {
        let views = self.clusters.values().filter_map(move |cluster| cluster.store.views.get(owner));
        views.flat_map(|view| view.of(Kind::Receiver))
    }

    /// The seeds and receivers that the caller must keep connected, as of the last poll.
    pub fn wanted_channels(&self) -> &BTreeSet<String> {
        &self.wanted
    }

    /// REFRESH CLUSTER: discards what was learned, asks for it again, and publishes afresh. `*` means every cluster.
    pub fn refresh(&mut self, cluster: &str, forget_full_repositories: bool) -> Result<(), Refusal> {
        let named =
            self.clusters.iter_mut().filter(|(name, one)| one.is_member() && (cluster == "*" || cluster == *name));
        let named: Vec<_> = named.collect();
        if named.is_empty() && cluster != "*" {
            return Err(not_a_member(cluster));
        }
        if let Some((name, _)) = named.iter().find(|(_, one)| forget_full_repositories && one.role.full) {
            return Err(Reason::COMMAND_FAILED.because(format!("a full repository of {name} cannot use REPOS(YES)")));
        }
        for (_, one) in named {
            one.refresh(&mut self.local, forget_full_repositories);
        }
        self.busy = true;
        Ok(())
    }

    /// RESET CLUSTER ACTION(FORCEREMOVE), at a full repository. An identity that has been replaced needs no removal.
    pub fn force_remove(&mut self, cluster: &str, owner: &str, identity: Option<u64>) -> Result<(), Refusal> {
        self.busy = true;
        let one = self.clusters.get_mut(cluster).filter(|one| one.is_member()).ok_or_else(|| not_a_member(cluster))?;
        one.force_remove(&mut self.local, owner, identity)
    }

    pub fn poll(&mut self, now_ms: u64) -> Output {
        self.local.now_ms = now_ms;
        if now_ms >= self.sweep_ms {
            self.sweep();
        } else if !self.busy {
            return Output::default();
        }
        self.busy = false;
        self.greet();
        self.send_names();
        let local = &mut self.local;
        self.clusters.retain(|_, cluster| {
            cluster.spread(local);
            let given_up = cluster.left_ms.is_some_and(|left_ms| now_ms.saturating_sub(left_ms) >= limits::LAPSE_MS);
            let done = given_up || cluster.has_withdrawn(local);
            if done {
                cluster.erase(local);
            }
            !done
        });
        let wanted_changed = take(&mut self.local.rearrange) && self.arrange();
        for name in take(&mut self.local.names.stirred) {
            if self.is_known(&name) && self.local.names.waiting.remove(&name) {
                self.local.outbox.answered.push(name);
            }
        }
        Output { wanted_changed, ..self.local.outbox.take() }
    }

    /// When to poll next, if nothing else happens. It is not in the future when there is work to do now.
    pub fn next_deadline_ms(&self) -> Option<u64> {
        if self.busy {
            return Some(self.local.now_ms);
        }
        (!self.clusters.is_empty() || !self.local.names.interests.is_empty()).then_some(self.sweep_ms)
    }

    fn greet(&mut self) {
        let full = self.clusters.iter().filter(|(_, cluster)| cluster.role.full);
        let offers = full.map(|(name, cluster)| (name, &cluster.offer));
        if !offers.clone().eq(&self.offers) {
            self.offers = offers.map(|(name, offer)| (name.clone(), *offer)).collect();
            self.new_links.extend(self.local.links.keys());
        }
        for link in take(&mut self.new_links) {
            self.local.outbox.send(link, "", 0, Body::Greeting(Greeting { offers: self.offers.clone() }));
        }
    }

    fn send_names(&mut self) {
        let (added, dropped) = (take(&mut self.local.names.added), take(&mut self.local.names.dropped));
        if !added.is_empty() || !dropped.is_empty() {
            let names = Names { added: added.into_iter().collect(), dropped: dropped.into_iter().collect() };
            let serial = self.local.next_serial();
            for cluster in self.clusters.values() {
                cluster.send_names(&mut self.local, serial, &names);
            }
        }
    }

    /// Says whether the wanted channels changed.
    fn arrange(&mut self) -> bool {
        let mut wanted = BTreeSet::new();
        for cluster in self.clusters.values_mut() {
            cluster.arrange(&mut self.local);
            cluster.want_channels(&self.local, &mut wanted);
        }
        self.local.failed.retain(|channel| wanted.contains(channel));
        std::mem::replace(&mut self.wanted, wanted) != self.wanted
    }

    fn sweep(&mut self) {
        self.sweep_ms = self.local.now_ms.saturating_add(limits::HOUR_MS);
        let lapsed = self.local.names.lapsed(self.local.now_ms);
        for name in &lapsed {
            self.unsubscribe(name);
        }
        for cluster in self.clusters.values_mut() {
            if !lapsed.is_empty() && cluster.is_partial() {
                cluster.prune(&mut self.local);
            }
            cluster.collect_departed(&mut self.local);
        }
    }
}

fn not_a_member(cluster: &str) -> Refusal {
    Reason::UNKNOWN_OBJECT_NAME.because(format!("this queue manager is not in cluster {cluster}"))
}
