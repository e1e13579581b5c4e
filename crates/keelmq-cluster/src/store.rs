//! The records of one cluster, by owner and by name, and their rows.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;

use keelmq_model::Refusal;

use crate::limits;
use crate::local::Local;
use crate::record::{Record, require, size};
use crate::wire::{Claim, Entry, Kind, OwnerRow, RowKey, Stamp, Table, Update};

pub(crate) type Key = (Kind, String);

/// What is held of one owner.
#[derive(Default)]
pub(crate) struct View {
    /// The highest seen. It stands in for the tombstones of all that was deleted before it.
    pub(crate) stamp: Stamp,
    /// These are exactly the owner's records at that stamp. Only such a view is passed on.
    pub(crate) complete: bool,
    pub(crate) changed_ms: u64,
    bytes: usize,
    records: [BTreeMap<String, Record>; Kind::ALL.len()],
}

impl View {
    pub(crate) fn get(&self, kind: Kind, name: &str) -> Option<&Record> {
        self.records[kind as usize].get(name)
    }

    pub(crate) fn of(&self, kind: Kind) -> impl Iterator<Item = &Record> {
        self.records[kind as usize].values()
    }

    pub(crate) fn has(&self, kind: Kind) -> bool {
        !self.records[kind as usize].is_empty()
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &Record> {
        self.records.iter().flat_map(BTreeMap::values)
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.bytes == 0
    }

    /// Whether every member of the cluster needs to know this owner.
    pub(crate) fn concerns_all(&self) -> bool {
        self.has(Kind::Topic) || self.has(Kind::Subscription) || self.of(Kind::Receiver).any(|record| record.full)
    }

    pub(crate) fn claim(&self, owner: &str) -> Claim {
        Claim { owner: owner.into(), stamp: Some(self.stamp), complete: self.complete, digest: 0 }
    }

    /// A hash of some of the records. Within a life, a version belongs to only one record.
    pub(crate) fn digest<'a>(&self, records: impl Iterator<Item = &'a Record>) -> u64 {
        let life = mix(mix(mix(self.stamp.epoch) ^ self.stamp.identity) ^ self.stamp.generation);
        records.fold(life, |sum, record| sum.wrapping_add(mix(life ^ record.version)))
    }

    pub(crate) fn whole<'a>(&self, owner: &str, records: impl Iterator<Item = &'a Record>) -> Update {
        let entries = records.map(Record::entry).collect();
        Update { owner: owner.into(), stamp: Some(self.stamp), whole: true, base: 0, entries }
    }

    pub(crate) fn part<'a>(&self, owner: &str, base: u64, keys: impl Iterator<Item = &'a Key>) -> Update {
        let entry = |(kind, name): &Key| match self.get(*kind, name) {
            Some(record) => record.entry(),
            None => Entry { kind: (*kind).into(), name: name.clone(), ..Entry::default() },
        };
        Update { owner: owner.into(), stamp: Some(self.stamp), whole: false, base, entries: keys.map(entry).collect() }
    }

    /// The records that a whole update leaves out.
    pub(crate) fn absent_from<'a>(&'a self, update: &'a Update) -> impl Iterator<Item = &'a Record> {
        let present: BTreeSet<_> = update.entries.iter().map(|entry| (entry.kind(), entry.name.as_str())).collect();
        self.all().filter(move |record| !present.contains(&(record.kind, record.name.as_str())))
    }
}

/// SplitMix64's step. Peers compare these hashes, and foldhash's differ between platforms and releases.
pub(crate) fn mix(value: u64) -> u64 {
    let value = value.wrapping_add(0x9e37_79b9_7f4a_7c15);
    let value = (value ^ (value >> 30)).wrapping_mul(0xbf58_476d_1ce4_e5b9);
    let value = (value ^ (value >> 27)).wrapping_mul(0x94d0_49bb_1331_11eb);
    value ^ (value >> 31)
}

#[derive(Default)]
pub(crate) struct Store {
    pub(crate) cluster: String,
    pub(crate) views: BTreeMap<String, View>,
    /// The owners of each name.
    index: [BTreeMap<String, BTreeSet<String>>; Kind::ALL.len()],
}

impl Store {
    pub(crate) fn new(cluster: &str) -> Self {
        Self { cluster: cluster.into(), ..Self::default() }
    }

    pub(crate) fn get(&self, owner: &str, kind: Kind, name: &str) -> Option<&Record> {
        self.views.get(owner)?.get(kind, name)
    }

    pub(crate) fn stamp(&self, owner: &str) -> Stamp {
        self.views.get(owner).map(|view| view.stamp).unwrap_or_default()
    }

    pub(crate) fn named(&self, kind: Kind, name: &str) -> impl Iterator<Item = &Record> {
        self.index[kind as usize].get(name).into_iter().flatten().filter_map(move |owner| self.get(owner, kind, name))
    }

    pub(crate) fn starting(&self, kind: Kind, prefix: &str) -> impl Iterator<Item = &Record> {
        let names = self.index[kind as usize].range::<str, _>((Bound::Included(prefix), Bound::Unbounded));
        names.take_while(move |(name, _)| name.starts_with(prefix)).flat_map(move |(name, _)| self.named(kind, name))
    }

    /// Whether a queue or a queue manager has this name.
    pub(crate) fn resolves(&self, name: &str) -> bool {
        self.index[Kind::Queue as usize].contains_key(name)
            || self.views.get(name).is_some_and(|view| view.has(Kind::Receiver))
    }

    /// Checks that there is room for an update from the network.
    pub(crate) fn admit(&self, update: &Update) -> Result<(), Refusal> {
        let view = self.views.get(&update.owner);
        require(view.is_some() || self.views.len() < limits::OWNERS, "the cluster has too many queue managers")?;
        let held = view.filter(|_| !update.whole).map_or(0, |view| view.bytes);
        let added = update.entries.iter().filter_map(|entry| Some(size(&entry.name, Some(entry.object.as_ref()?))));
        require(held + added.sum::<usize>() <= 2 * limits::OWNER_BYTES, "one queue manager has too many records")
    }

    fn key(&self, table: Table, owner: &str, kind: Kind, name: &str) -> RowKey {
        RowKey { owner: owner.into(), kind: kind.into(), ..RowKey::of(table, &self.cluster, name) }
    }

    pub(crate) fn restamp(&mut self, local: &mut Local, owner: &str, stamp: Stamp, complete: bool) {
        let row = OwnerRow { stamp: Some(stamp), complete, changed_ms: local.now_ms };
        local.outbox.write(&self.key(Table::Owner, owner, Kind::default(), ""), &row);
        let view = self.views.entry(owner.into()).or_default();
        if !view.is_empty() && view.stamp.identity != stamp.identity {
            for record in view.records.iter_mut().flat_map(BTreeMap::values_mut) {
                record.identity = stamp.identity;
                local.outbox.changed.insert((record.kind, record.name.clone()));
            }
            if owner != local.name {
                local.outbox.warn(format!(
                    "queue manager {owner} in cluster {} has a new identity, and its old records are replaced: \
                     it was rebuilt or restored, or two queue managers have that name",
                    self.cluster
                ));
            }
        }
        (view.stamp, view.complete, view.changed_ms) = (stamp, complete, local.now_ms);
    }

    /// Writes or deletes a record of an owner that has a view.
    pub(crate) fn apply(&mut self, local: &mut Local, owner: &str, entry: Entry) {
        let kind = entry.kind();
        let Some(object) = &entry.object else { return self.remove(local, owner, kind, &entry.name) };
        let held = self.get(owner, kind, &entry.name);
        if held.is_some_and(|held| held.version == entry.version && held.full == entry.full && held.object == *object) {
            return;
        }
        local.rearrange |= entry.full || held.is_some_and(|held| held.full);
        local.names.stir(if kind == Kind::Receiver { owner } else { &entry.name });
        local.outbox.changed.insert((kind, entry.name.clone()));
        local.outbox.write(&self.key(Table::Record, owner, kind, &entry.name), &entry);
        self.insert(owner, entry);
    }

    /// Holds a record without writing its row. Gives `None` if it has no object, or its owner no view.
    pub(crate) fn insert(&mut self, owner: &str, entry: Entry) -> Option<()> {
        let (kind, view) = (entry.kind(), self.views.get_mut(owner)?);
        let Entry { name, version, object, full, .. } = entry;
        let (cluster, identity) = (self.cluster.clone(), view.stamp.identity);
        let record = Record { cluster, owner: owner.into(), identity, kind, name, object: object?, full, version };
        view.bytes += size(&record.name, Some(&record.object));
        self.index[kind as usize].entry(record.name.clone()).or_default().insert(owner.into());
        if let Some(old) = view.records[kind as usize].insert(record.name.clone(), record) {
            view.bytes -= size(&old.name, Some(&old.object));
        }
        Some(())
    }

    pub(crate) fn remove(&mut self, local: &mut Local, owner: &str, kind: Kind, name: &str) {
        let Some(view) = self.views.get_mut(owner) else { return };
        let Some(old) = view.records[kind as usize].remove(name) else { return };
        view.bytes -= size(name, Some(&old.object));
        let index = &mut self.index[kind as usize];
        if index.get_mut(name).is_some_and(|owners| owners.remove(owner) && owners.is_empty()) {
            index.remove(name);
        }
        local.rearrange |= old.full;
        local.outbox.delete(&self.key(Table::Record, owner, kind, name));
        local.outbox.changed.insert((kind, old.name));
    }

    /// Removes those of an owner's records that `unwanted` picks.
    pub(crate) fn remove_where(&mut self, local: &mut Local, owner: &str, unwanted: impl Fn(&Local, &Record) -> bool) {
        let records = self.views.get(owner).into_iter().flat_map(View::all).filter(|record| unwanted(local, record));
        for (kind, name) in records.map(|record| (record.kind, record.name.clone())).collect::<Vec<_>>() {
            self.remove(local, owner, kind, &name);
        }
    }

    /// Forgets an owner, and its stamp too.
    pub(crate) fn forget(&mut self, local: &mut Local, owner: &str) {
        self.remove_where(local, owner, |_, _| true);
        self.views.remove(owner);
        local.outbox.delete(&self.key(Table::Owner, owner, Kind::default(), ""));
    }

    /// The other owners whose views `pick` picks.
    pub(crate) fn others(&self, local: &Local, pick: impl Fn(&str, &View) -> bool) -> Vec<String> {
        let others = self.views.iter().filter(|(owner, view)| **owner != local.name && pick(owner, view));
        others.map(|(owner, _)| owner.clone()).collect()
    }
}
