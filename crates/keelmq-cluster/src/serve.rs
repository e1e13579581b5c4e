//! A full repository's side of subscriptions.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use foldhash::{HashMap, HashSet};
use keelmq_model::Refusal;

use crate::cluster::{Change, Cluster};
use crate::limits;
use crate::local::Local;
use crate::record::{Record, bad_input, is_name, require};
use crate::store::{Key, Store, View};
use crate::wire::{Claim, Kind, Names, Nothing, Open, Scope, Stamp, Update, gossip::Body};

/// What a full repository at the other end of a link holds of one owner.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Known {
    pub(crate) stamp: Stamp,
    complete: bool,
}

impl From<&Claim> for Known {
    fn from(claim: &Claim) -> Self {
        Self { stamp: claim.stamp.unwrap_or_default(), complete: claim.complete }
    }
}

impl Known {
    /// The update that brings the peer up to a complete view, if it is behind.
    pub(crate) fn catch_up(&mut self, owner: &str, view: &View, change: &Change) -> Option<Update> {
        let target = Self { stamp: view.stamp, complete: true };
        if *self >= target {
            return None;
        }
        let Self { stamp, complete } = std::mem::replace(self, target);
        Some(match change {
            Change::Part { base, keys } if complete && stamp.life() == view.stamp.life() && stamp.version >= *base => {
                view.part(owner, *base, keys.iter())
            }
            _ => view.whole(owner, view.all()),
        })
    }
}

#[derive(Default)]
struct Subscriber {
    peer: String,
    scope: Scope,
    serial: u64,
    /// Of a full repository, by owner.
    known: HashMap<String, Known>,
    /// Of a partial repository: its names, the owners that it holds, and those that it wants again at a stamp.
    names: HashSet<String>,
    held: HashSet<String>,
    doubts: HashMap<String, Stamp>,
}

impl Subscriber {
    fn covers(&self, kind: Kind, name: &str) -> bool {
        kind != Kind::Queue || self.names.contains(name)
    }

    fn covered<'a>(&'a self, view: &'a View) -> impl Iterator<Item = &'a Record> {
        view.all().filter(|record| self.covers(record.kind, &record.name))
    }

    /// What a partial repository must be sent of a change, given whether it has a use for this owner.
    fn follow(&mut self, owner: &str, view: &View, change: &Change, useful: bool) -> Option<Update> {
        let held = self.held.contains(owner);
        if !held && (!useful || view.is_empty()) {
            return None;
        }
        let reached = self.doubts.get(owner).is_some_and(|stamp| view.stamp >= *stamp);
        if reached {
            self.doubts.remove(owner);
        }
        if let Change::Part { base, keys } = change
            && held
            && !reached
        {
            let update = view.part(owner, *base, keys.iter().filter(|(kind, name)| self.covers(*kind, name)));
            return Some(update).filter(|update| !update.entries.is_empty());
        }
        self.held.insert(owner.into());
        Some(view.whole(owner, self.covered(view)))
    }

    /// The view of an owner, if it may be passed on to this subscriber.
    fn view<'a>(&self, store: &'a Store, owner: &str) -> Option<&'a View> {
        store.views.get(owner).filter(|view| view.complete && owner != self.peer)
    }
}

#[derive(Default)]
pub(crate) struct Subscribers {
    by_link: BTreeMap<u64, Subscriber>,
    by_name: HashMap<String, BTreeSet<u64>>,
}

impl Subscribers {
    pub(crate) fn remove(&mut self, link: u64) {
        for name in self.by_link.remove(&link).into_iter().flat_map(|subscriber| subscriber.names) {
            unwatch(&mut self.by_name, link, &name);
        }
    }

    fn rename(&mut self, link: u64, names: &Names) -> Result<Option<&mut Subscriber>, Refusal> {
        let Some(subscriber) = self.by_link.get_mut(&link) else { return Ok(None) };
        for name in &names.dropped {
            subscriber.names.remove(name);
            unwatch(&mut self.by_name, link, name);
        }
        for name in &names.added {
            require(is_name(name), "a subscribed name is empty or too long")?;
            require(subscriber.names.len() < limits::SUBSCRIBED_NAMES, "a subscription has too many names")?;
            subscriber.names.insert(name.clone());
            self.by_name.entry(name.clone()).or_default().insert(link);
        }
        Ok(Some(subscriber))
    }

    /// The links that have named this owner, or one of the queues that it has just written.
    fn watching(&self, owner: &str, view: &View, change: &Change) -> BTreeSet<u64> {
        let records: Vec<_> = match change {
            Change::Whole => view.of(Kind::Queue).collect(),
            Change::Part { keys, .. } => keys.iter().filter_map(|(kind, name)| view.get(*kind, name)).collect(),
        };
        let queues = records.into_iter().filter(|record| record.kind == Kind::Queue);
        let names = queues.map(|record| record.name.as_str()).chain([owner]);
        names.filter_map(|name| self.by_name.get(name)).flatten().copied().collect()
    }
}

fn unwatch(by_name: &mut HashMap<String, BTreeSet<u64>>, link: u64, name: &str) {
    if by_name.get_mut(name).is_some_and(|links| links.remove(&link) && links.is_empty()) {
        by_name.remove(name);
    }
}

/// The owners that these names lead to, each with its queues among them.
fn owners_of<'a>(store: &'a Store, names: &'a [String]) -> BTreeMap<&'a str, BTreeSet<Key>> {
    let mut owners = BTreeMap::<_, BTreeSet<_>>::new();
    for name in names {
        if store.views.contains_key(name) {
            owners.entry(name.as_str()).or_default();
        }
        for record in store.named(Kind::Queue, name) {
            owners.entry(record.owner.as_str()).or_default().insert((Kind::Queue, name.clone()));
        }
    }
    owners
}

impl Cluster {
    /// Passes on every change since the last call.
    pub(crate) fn spread(&mut self, local: &mut Local) {
        for (owner, change) in take(&mut self.changes) {
            if owner == local.name {
                self.send_own(local, &change);
            }
            let Some(view) = self.store.views.get(&owner).filter(|_| self.role.full) else { continue };
            let (watching, concerns_all) = (self.subscribers.watching(&owner, view, &change), view.concerns_all());
            for (link, subscriber) in &mut self.subscribers.by_link {
                let body = match subscriber.scope {
                    _ if subscriber.peer == owner => Some(Body::Standing(view.claim(&owner))),
                    Scope::Leaving => None,
                    Scope::Full => {
                        let known = subscriber.known.entry(owner.clone()).or_default();
                        known.catch_up(&owner, view, &change).map(Body::Update)
                    }
                    scope => {
                        let useful = concerns_all || scope == Scope::Uniform || watching.contains(link);
                        subscriber.follow(&owner, view, &change, useful).map(Body::Update)
                    }
                };
                if let Some(body) = body {
                    local.outbox.send(*link, &self.store.cluster, subscriber.serial, body);
                }
            }
        }
    }

    /// Takes a message from a subscriber.
    pub(crate) fn serve(&mut self, local: &mut Local, link: u64, serial: u64, body: Body) -> Result<(), Refusal> {
        if !self.role.full {
            return Ok(());
        }
        // An answer must not overtake the changes that came before it.
        if !matches!(body, Body::Publication(_)) {
            self.spread(local);
        }
        match body {
            Body::Open(open) => return self.open(local, link, serial, open),
            Body::Names(names) => return self.answer(local, link, serial, &names),
            Body::Doubt(doubt) => self.resend(local, link, doubt),
            Body::Close(_) => self.subscribers.remove(link),
            Body::Publication(update) => {
                let Some(subscriber) = self.subscribers.by_link.get(&link) else { return Ok(()) };
                require(update.owner == subscriber.peer, "a queue manager published another's records")?;
                return self.replicate(local, update);
            }
            _ => {}
        }
        Ok(())
    }

    fn open(&mut self, local: &mut Local, link: u64, serial: u64, open: Open) -> Result<(), Refusal> {
        let scope = Scope::try_from(open.scope).map_err(|_| bad_input("a subscription has an unknown scope"))?;
        require(open.claims.len() <= limits::OWNERS, "a subscription claims too many queue managers")?;
        require(open.claims.iter().all(|claim| is_name(&claim.owner)), "an owner's name is empty or too long")?;
        let Some(peer) = local.links.get(&link).map(|link| link.peer.clone()) else { return Ok(()) };
        self.subscribers.remove(link);
        self.subscribers.by_link.insert(link, Subscriber { peer, scope, serial, ..Subscriber::default() });
        let names = Names { added: open.names, dropped: Vec::new() };
        let Some(subscriber) = self.subscribers.rename(link, &names)? else { return Ok(()) };

        let store = &self.store;
        let mut send = |body| local.outbox.send(link, &store.cluster, serial, body);
        send(Body::Standing(store.views.get(&subscriber.peer).map(|view| view.claim("")).unwrap_or_default()));
        let claims: HashMap<_, _> = open.claims.iter().map(|claim| (claim.owner.as_str(), claim)).collect();
        match scope {
            Scope::Leaving => return Ok(()),
            Scope::Full => {
                subscriber.known.extend(claims.iter().map(|(owner, claim)| ((*owner).into(), (*claim).into())))
            }
            _ => subscriber.held.extend(claims.keys().map(|owner| (*owner).into())),
        }
        let named = owners_of(store, &names.added);
        for (owner, view) in &store.views {
            let update = if !view.complete || *owner == subscriber.peer {
                None
            } else if scope == Scope::Full {
                subscriber.known.entry(owner.clone()).or_default().catch_up(owner, view, &Change::Whole)
            } else if claims
                .get(owner.as_str())
                .is_some_and(|claim| claim.digest == view.digest(subscriber.covered(view)))
            {
                None
            } else {
                let useful = scope == Scope::Uniform || named.contains_key(owner.as_str()) || view.concerns_all();
                subscriber.follow(owner, view, &Change::Whole, useful)
            };
            if let Some(update) = update {
                send(Body::Update(update));
            }
        }
        send(Body::Answer(Nothing {}));
        Ok(())
    }

    fn answer(&mut self, local: &mut Local, link: u64, serial: u64, names: &Names) -> Result<(), Refusal> {
        let Some(subscriber) = self.subscribers.rename(link, names)? else { return Ok(()) };
        subscriber.serial = serial;
        let mut send = |body| local.outbox.send(link, &self.store.cluster, serial, body);
        for (owner, keys) in owners_of(&self.store, &names.added) {
            let view = subscriber.view(&self.store, owner);
            if let Some(update) =
                view.and_then(|view| subscriber.follow(owner, view, &Change::Part { base: 0, keys }, true))
            {
                send(Body::Update(update));
            }
        }
        send(Body::Answer(Nothing {}));
        Ok(())
    }

    fn resend(&mut self, local: &mut Local, link: u64, doubt: Claim) {
        let Some(subscriber) = self.subscribers.by_link.get_mut(&link) else { return };
        let Some(view) = subscriber.view(&self.store, &doubt.owner) else { return };
        subscriber.doubts.insert(doubt.owner.clone(), doubt.stamp.unwrap_or_default());
        let nothing = Change::Part { base: 0, keys: BTreeSet::new() };
        if let Some(update) = subscriber.follow(&doubt.owner, view, &nothing, false) {
            local.outbox.send(link, &self.store.cluster, subscriber.serial, Body::Update(update));
        }
    }
}
