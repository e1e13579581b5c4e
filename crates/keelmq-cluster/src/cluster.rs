//! This queue manager's membership of one cluster: its role, and its own records.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_model::{Object, Reason, Refusal};

use crate::limits;
use crate::local::Local;
use crate::serve::Subscribers;
use crate::store::{Key, Store, View};
use crate::upstream::Upstream;
use crate::wire::{ClusterRow, Entry, Kind, Role, RowKey, Scope, Stamp, Table};

/// How a complete view has changed since it was last passed on.
pub(crate) enum Change {
    Whole,
    /// Every key written after the version `base`, even one that was then deleted: a peer may hold any state between.
    Part {
        base: u64,
        keys: BTreeSet<Key>,
    },
}

#[derive(Default)]
pub(crate) struct Cluster {
    pub(crate) role: Role,
    /// When this queue manager left, while its withdrawal is not confirmed.
    pub(crate) left_ms: Option<u64>,
    pub(crate) store: Store,
    /// By owner.
    pub(crate) changes: BTreeMap<String, Change>,
    /// The names that this cluster has not answered for, by serial.
    pub(crate) questions: BTreeMap<u64, String>,
    /// The full repositories that this one subscribes at, by link.
    pub(crate) upstreams: BTreeMap<u64, Upstream>,
    /// They must be told again what is held here.
    pub(crate) reopen: bool,
    pub(crate) subscribers: Subscribers,
    /// The number in this full repository's greetings.
    pub(crate) offer: u64,
    /// A stamp under this queue manager's name that outranks its own.
    barred_by: Option<Stamp>,
}

impl Cluster {
    pub(crate) fn new(name: &str) -> Self {
        Self { store: Store::new(name), ..Self::default() }
    }

    pub(crate) fn scope(&self) -> Scope {
        match self.role {
            _ if self.left_ms.is_some() => Scope::Leaving,
            Role { full: true, .. } => Scope::Full,
            Role { uniform: true, .. } => Scope::Uniform,
            _ => Scope::Partial,
        }
    }

    pub(crate) fn is_member(&self) -> bool {
        self.left_ms.is_none()
    }

    pub(crate) fn is_partial(&self) -> bool {
        self.is_member() && !self.role.full
    }

    fn save(&self, local: &mut Local) {
        let row = ClusterRow { role: Some(self.role.clone()), left_ms: self.left_ms };
        local.outbox.write(&RowKey::of(Table::Cluster, &self.store.cluster, ""), &row);
    }

    /// Starts every subscription again, in both directions.
    fn restart(&mut self, local: &mut Local) {
        self.subscribers = Subscribers::default();
        self.offer = local.next_serial();
        self.reopen = true;
        local.rearrange = true;
    }

    pub(crate) fn join(&mut self, local: &mut Local, role: Role) {
        (self.role, self.left_ms) = (role, None);
        self.save(local);
        self.begin_life(local);
        self.ask_all(local);
        self.restart(local);
    }

    pub(crate) fn change_role(&mut self, local: &mut Local, role: Role) {
        let before = self.scope();
        self.role = role;
        self.save(local);
        local.rearrange = true;
        if self.scope() == before {
            return;
        }
        if self.role.full {
            self.settle_through(local, u64::MAX);
        } else {
            self.doubt_others(local);
            self.prune(local);
        }
        self.restart(local);
    }

    pub(crate) fn leave(&mut self, local: &mut Local) {
        (self.role.full, self.left_ms) = (false, Some(local.now_ms));
        self.save(local);
        let name = local.name.clone();
        self.store.remove_where(local, &name, |_, _| true);
        let stamp = Stamp { version: local.next_version(), ..self.store.stamp(&name) };
        self.restamp_whole(local, &name, stamp);
        self.doubt_others(local);
        for owner in self.store.others(local, |_, _| true) {
            self.store.remove_where(local, &owner, |_, record| !record.full);
        }
        self.settle_through(local, u64::MAX);
        self.restart(local);
    }

    /// Deletes all that is left of a cluster after leaving it.
    pub(crate) fn erase(&mut self, local: &mut Local) {
        for owner in self.store.views.keys().cloned().collect::<Vec<_>>() {
            self.store.forget(local, &owner);
        }
        for link in self.upstreams.keys().copied().collect::<Vec<_>>() {
            self.close(local, link);
        }
        local.outbox.delete(&RowKey::of(Table::Cluster, &self.store.cluster, ""));
        local.rearrange = true;
    }

    /// Keeps using the other owners' records, but no longer takes them to be all that there are.
    pub(crate) fn doubt_others(&mut self, local: &mut Local) {
        for owner in self.store.others(local, |_, view| view.complete) {
            self.store.restamp(local, &owner, self.store.stamp(&owner), false);
            self.changes.remove(&owner);
        }
    }

    pub(crate) fn restamp_whole(&mut self, local: &mut Local, owner: &str, stamp: Stamp) {
        self.store.restamp(local, owner, stamp, true);
        self.changes.insert(owner.into(), Change::Whole);
    }

    /// Applies the entries that take a complete view to a later version of the same life.
    pub(crate) fn advance(&mut self, local: &mut Local, owner: &str, version: u64, entries: Vec<Entry>) {
        let stamp = self.store.stamp(owner);
        let change = self.changes.entry(owner.into());
        if let Change::Part { keys, .. } = change.or_insert(Change::Part { base: stamp.version, keys: BTreeSet::new() })
        {
            keys.extend(entries.iter().map(|entry| (entry.kind(), entry.name.clone())));
        }
        self.store.restamp(local, owner, Stamp { version, ..stamp }, true);
        for entry in entries {
            self.store.apply(local, owner, entry);
        }
    }

    /// Gives this queue manager's records a stamp above any that it has used.
    pub(crate) fn begin_life(&mut self, local: &mut Local) {
        let (name, version) = (local.name.clone(), local.next_version());
        let stamp = Stamp { identity: local.identity, generation: version, version, ..self.store.stamp(&name) };
        self.restamp_whole(local, &name, stamp);
    }

    /// Writes one of this queue manager's records, or with no object deletes it.
    pub(crate) fn publish(&mut self, local: &mut Local, kind: Kind, name: &str, object: Option<&Object>) {
        let full = kind == Kind::Receiver && self.role.full;
        let held = self.store.get(&local.name, kind, name).map(|record| (&record.object, record.full));
        if held != object.map(|object| (object, full)) {
            let (owner, version) = (local.name.clone(), local.next_version());
            let entry = Entry { kind: kind.into(), name: name.into(), version, object: object.cloned(), full };
            self.advance(local, &owner, version, vec![entry]);
            // A seed that names one of these is not dialed.
            local.rearrange |= kind == Kind::Receiver;
        }
    }

    /// Learns the stamp that a full repository holds under this queue manager's name.
    pub(crate) fn hear_of_self(&mut self, local: &mut Local, held: Stamp) {
        let (name, own) = (local.name.clone(), self.store.stamp(&local.name));
        if held <= own {
            return;
        }
        if (held.identity, held.generation) < (own.identity, own.generation) {
            return self.restamp_whole(local, &name, Stamp { epoch: held.epoch, ..own });
        }
        let cluster = &self.store.cluster;
        let news = |stamp: Stamp| (stamp.life(), stamp.version == Stamp::REMOVED);
        if self.is_member() && self.barred_by.is_none_or(|barred| news(barred) < news(held)) {
            local.outbox.warn(if held.version == Stamp::REMOVED {
                format!("{name} was removed from cluster {cluster} by force; REFRESH CLUSTER joins it again")
            } else {
                format!("cluster {cluster} ignores this queue manager, because it knows a newer one named {name}")
            });
        }
        self.barred_by = self.barred_by.max(Some(held));
    }

    pub(crate) fn refresh(&mut self, local: &mut Local, forget_full_repositories: bool) {
        // A full repository that forgot what it knows would tell others that names do not exist.
        let kept =
            |view: &View| self.role.full || !forget_full_repositories && view.of(Kind::Receiver).any(|one| one.full);
        for owner in self.store.others(local, |_, view| !kept(view)) {
            self.store.forget(local, &owner);
            self.changes.remove(&owner);
        }
        if !self.role.full {
            for owner in self.store.others(local, |_, _| true) {
                self.store.remove_where(local, &owner, |_, record| !record.full);
            }
        }
        self.begin_life(local);
        let (name, own) = (local.name.clone(), self.store.stamp(&local.name));
        if let Some(barred) = self.barred_by.take()
            && barred > own
            && (barred.version == Stamp::REMOVED || barred.identity == own.identity)
        {
            self.restamp_whole(local, &name, Stamp { epoch: barred.epoch.saturating_add(1), ..own });
        }
        self.ask_all(local);
        self.restart(local);
    }

    pub(crate) fn force_remove(
        &mut self,
        local: &mut Local,
        owner: &str,
        identity: Option<u64>,
    ) -> Result<(), Refusal> {
        let cluster = &self.store.cluster;
        if !self.role.full {
            return Err(Reason::COMMAND_FAILED.because(format!("{} is not a full repository of {cluster}", local.name)));
        }
        let held = self.store.views.get(owner).map(|view| view.stamp);
        let Some(stamp) = held.filter(|stamp| identity.is_none_or(|identity| identity <= stamp.identity)) else {
            let which = if held.is_some() { " with that identity" } else { "" };
            return Err(Reason::UNKNOWN_OBJECT_NAME.because(format!("cluster {cluster} has no {owner}{which}")));
        };
        // An older identity has been replaced already.
        if identity.is_some_and(|identity| identity < stamp.identity) {
            return Ok(());
        }
        if owner == local.name {
            return Err(Reason::COMMAND_FAILED.because("a queue manager cannot remove itself by force"));
        }
        self.store.remove_where(local, owner, |_, _| true);
        self.restamp_whole(local, owner, Stamp { version: Stamp::REMOVED, ..stamp });
        Ok(())
    }

    /// Forgets the longest-departed owners, if there are too many.
    pub(crate) fn collect_departed(&mut self, local: &mut Local) {
        let mut departed = self.store.others(local, |_, view| view.is_empty());
        if departed.len() <= limits::DEPARTED_OWNERS {
            return;
        }
        departed.sort_by_cached_key(|owner| self.store.views.get(owner).map(|view| view.changed_ms));
        for owner in &departed[..departed.len() - limits::DEPARTED_OWNERS] {
            self.store.forget(local, owner);
        }
        // Peers take it that what they have sent is still held.
        self.restart(local);
    }
}
