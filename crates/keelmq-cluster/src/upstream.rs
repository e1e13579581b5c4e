//! Subscribing at full repositories and publishing to them, and the channels that this needs.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;
use std::ops::Bound;

use keelmq_model::Refusal;

use crate::cluster::{Change, Cluster};
use crate::link::Link;
use crate::local::Local;
use crate::serve::Known;
use crate::store::mix;
use crate::wire::{Claim, Kind, Names, Nothing, Open, Stamp, gossip::Body};

/// How many full repositories a partial one uses.
const SOURCES: usize = 2;

/// A subscription at a full repository.
#[derive(Default)]
pub(crate) struct Upstream {
    offer: u64,
    /// The serial that opened it. What bears a lower one was meant for an earlier subscription.
    opened: u64,
    answered: u64,
    /// What it will hold of this queue manager's records once it has read all that was sent.
    known: Option<Known>,
    /// What it has said that it holds of them.
    confirmed: Stamp,
}

impl Cluster {
    fn sources(&self) -> usize {
        if self.role.full { usize::MAX } else { SOURCES }
    }

    pub(crate) fn close(&mut self, local: &mut Local, link: u64) {
        self.upstreams.remove(&link);
        if local.links.contains_key(&link) {
            local.outbox.send(link, &self.store.cluster, 0, Body::Close(Nothing {}));
        }
    }

    /// A subscription has ended without a word. What it was correcting is now for the others to correct.
    pub(crate) fn lose(&mut self, link: u64) {
        self.reopen |= self.upstreams.remove(&link).is_some() && self.is_partial();
    }

    /// Opens and closes subscriptions to suit the links that are up.
    pub(crate) fn arrange(&mut self, local: &mut Local) {
        let cluster = self.store.cluster.clone();
        for (id, offer) in self.upstreams.iter().map(|(id, upstream)| (*id, upstream.offer)).collect::<Vec<_>>() {
            if local.links.get(&id).and_then(|link| link.offer(&cluster)) != Some(offer) {
                self.reopen |= self.is_partial();
                self.close(local, id);
            }
        }
        let mut offers: Vec<_> =
            local.links.iter().filter_map(|(id, link)| Some((*id, link, link.offer(&cluster)?))).collect();
        offers.sort_by_key(|(id, link, _)| (!self.upstreams.contains_key(id), !self.is_seed(link)));
        let mut peers = BTreeSet::new();
        let distinct = offers.into_iter().filter(|(_, link, _)| peers.insert((&link.peer, link.identity)));
        let chosen: BTreeMap<_, _> = distinct.take(self.sources()).map(|(id, _, offer)| (id, offer)).collect();
        for id in self.upstreams.keys().filter(|id| !chosen.contains_key(id)).copied().collect::<Vec<_>>() {
            self.close(local, id);
        }
        let reopen = take(&mut self.reopen);
        for (id, offer) in chosen {
            if reopen || !self.upstreams.contains_key(&id) {
                let opened = local.next_serial();
                self.upstreams.insert(id, Upstream { offer, opened, ..Upstream::default() });
                let open = self.opening(local);
                local.outbox.send(id, &cluster, opened, Body::Open(open));
            }
        }
    }

    pub(crate) fn is_seed(&self, link: &Link) -> bool {
        link.dialed_channel.as_ref().is_some_and(|channel| self.role.seeds.contains(channel))
    }

    fn opening(&self, local: &Local) -> Open {
        let mut open = Open { scope: self.scope().into(), ..Open::default() };
        let others = self.store.views.iter().filter(|(owner, _)| **owner != local.name);
        if self.role.full {
            open.claims = others.map(|(owner, view)| view.claim(owner)).collect();
        } else if self.is_member() {
            open.names = local.names.interests.keys().cloned().collect();
            open.names.sort_unstable();
            let held = others.filter(|(_, view)| !view.is_empty());
            open.claims = held
                .map(|(owner, view)| Claim {
                    owner: owner.clone(),
                    digest: view.digest(view.all()),
                    ..Claim::default()
                })
                .collect();
        }
        open
    }

    pub(crate) fn send_names(&self, local: &mut Local, serial: u64, names: &Names) {
        for link in self.upstreams.keys().filter(|_| self.is_partial()) {
            local.outbox.send(*link, &self.store.cluster, serial, Body::Names(names.clone()));
        }
    }

    /// Sends this queue manager's records to the full repositories that lack them. Those of a full repository travel
    /// by its peers' subscriptions.
    pub(crate) fn send_own(&mut self, local: &mut Local, change: &Change) {
        let Some(view) = self.store.views.get(&local.name).filter(|_| !self.role.full) else { return };
        for (link, upstream) in &mut self.upstreams {
            if let Some(update) = upstream.known.as_mut().and_then(|known| known.catch_up(&local.name, view, change)) {
                local.outbox.send(*link, &self.store.cluster, 0, Body::Publication(update));
            }
        }
    }

    /// Takes a message from a full repository.
    pub(crate) fn hear(&mut self, local: &mut Local, link: u64, serial: u64, body: Body) -> Result<(), Refusal> {
        let Some(upstream) = self.upstreams.get_mut(&link).filter(|upstream| serial >= upstream.opened) else {
            return Ok(());
        };
        // A subscription that is about to be opened again was made for another role, or for records since dropped.
        if self.reopen {
            return Ok(());
        }
        match body {
            Body::Update(update) if self.role.full => self.replicate(local, update)?,
            Body::Update(update) if self.left_ms.is_none() => {
                let owner = update.owner.clone();
                if let Some(stamp) = self.merge(local, serial, update)? {
                    let doubt = Claim { owner, stamp: Some(stamp), ..Claim::default() };
                    local.outbox.send(link, &self.store.cluster, 0, Body::Doubt(doubt));
                }
            }
            Body::Standing(claim) => {
                let known = Known::from(&claim);
                upstream.confirmed = known.stamp;
                let first = upstream.known.is_none();
                upstream.known = upstream.known.max(Some(known));
                self.hear_of_self(local, known.stamp);
                if first {
                    self.spread(local);
                    self.send_own(local, &Change::Whole);
                }
            }
            Body::Answer(_) if serial > upstream.answered => {
                let before = std::mem::replace(&mut upstream.answered, serial);
                let questions = self.questions.range((Bound::Excluded(before), Bound::Included(serial)));
                let found = questions.filter(|(_, name)| self.found_elsewhere(local, name));
                for serial in found.map(|(serial, _)| *serial).collect::<Vec<_>>() {
                    self.settle(local, serial);
                }
                // One source may be new or behind, so it takes all of them to say that there is nothing.
                let by_all = self.upstreams.values().map(|upstream| upstream.answered).min();
                self.settle_through(local, by_all.unwrap_or_default());
            }
            _ => {}
        }
        Ok(())
    }

    fn found_elsewhere(&self, local: &Local, name: &str) -> bool {
        self.store.named(Kind::Queue, name).any(|record| record.owner != local.name)
    }

    /// Whether this queue manager has left, and the full repositories that it can reach have taken its withdrawal.
    pub(crate) fn has_withdrawn(&self, local: &Local) -> bool {
        !self.is_member()
            && !self.upstreams.is_empty()
            && self.upstreams.values().all(|upstream| upstream.confirmed >= self.store.stamp(&local.name))
    }

    /// Adds the channels to keep connected: the seeds, then the full repositories' receivers, until enough of them
    /// work. One that fails stays wanted, so that its return is noticed.
    pub(crate) fn want_channels(&self, local: &Local, wanted: &mut BTreeSet<String>) {
        let dialed: BTreeMap<_, _> =
            local.links.values().filter_map(|link| Some((link.dialed_channel.as_deref()?, link))).collect();
        let mut learned: Vec<_> = self.store.starting(Kind::Receiver, "").filter(|record| record.full).collect();
        // Each queue manager has its own order, which spreads them over the full repositories.
        let order = |owner: &str| local.name.bytes().chain(owner.bytes()).fold(0, |hash, byte| mix(hash ^ byte as u64));
        learned.sort_by_cached_key(|record| order(&record.owner));
        let mut reached = BTreeSet::new();
        for channel in self.role.seeds.iter().chain(learned.iter().map(|record| &record.name)) {
            let link = dialed.get(channel.as_str());
            let record = self.store.named(Kind::Receiver, channel).find(|record| record.owner != local.name);
            let own = record.is_none() && self.store.get(&local.name, Kind::Receiver, channel).is_some();
            let owner = link.map(|link| &link.peer).or(record.map(|record| &record.owner)).unwrap_or(channel);
            if reached.len() == self.sources() || own || reached.contains(owner) {
                continue;
            }
            wanted.insert(channel.clone());
            if link.map_or(!local.failed.contains(channel), |link| !link.declines(&self.store.cluster)) {
                reached.insert(owner);
            }
        }
    }
}
