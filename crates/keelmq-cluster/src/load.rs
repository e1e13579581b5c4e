//! Rebuilding a repository from its rows.

use bytes::Bytes;
use prost::Message;

use crate::cluster::Cluster;
use crate::local::Local;
use crate::names::Interest;
use crate::repository::Repository;
use crate::wire::{ClusterRow, Entry, Number, OwnerRow, RowKey, Table};

impl Repository {
    /// Rows that cannot be read are deleted, with a warning. `identity` is higher than the rows' after a restore.
    pub fn load(name: &str, identity: u64, rows: impl IntoIterator<Item = (Bytes, Bytes)>, now_ms: u64) -> Self {
        let mut repository = Self::new(Local::new(name, identity, now_ms));
        let mut rows: Vec<_> =
            rows.into_iter().map(|(key, value)| (RowKey::decode(&key[..]).ok(), key, value)).collect();
        rows.sort_by(|one, other| {
            let table = |key: &Option<RowKey>| key.as_ref().map(|key| key.table);
            (table(&one.0), &one.1).cmp(&(table(&other.0), &other.1))
        });
        let mut damaged = 0;
        for (decoded, key, value) in rows {
            if decoded.and_then(|key| repository.load_row(key, &value)).is_none() {
                damaged += 1;
                repository.local.outbox.rows.insert(key, None);
            }
        }
        let Self { local, clusters, .. } = &mut repository;
        if damaged > 0 {
            local.outbox.warn(format!("skipped {damaged} rows of the cluster repository that cannot be read"));
        }
        for cluster in clusters.values_mut() {
            let own = cluster.store.stamp(name);
            local.version = local.version.max(own.version);
            if damaged > 0 {
                cluster.doubt_others(local);
            }
            if damaged > 0 || own.identity != identity {
                cluster.begin_life(local);
            }
        }
        repository.recall_adverts();
        repository
    }

    fn load_row(&mut self, key: RowKey, value: &[u8]) -> Option<()> {
        let cluster = self.clusters.get_mut(&key.cluster);
        match Table::try_from(key.table).ok()? {
            Table::Version => self.local.version = Number::decode(value).ok()?.value,
            Table::Cluster => {
                let row = ClusterRow::decode(value).ok()?;
                let mut cluster = Cluster::new(&key.cluster);
                (cluster.role, cluster.left_ms) = (row.role?, row.left_ms);
                self.clusters.insert(key.cluster, cluster);
            }
            Table::Owner => {
                let row = OwnerRow::decode(value).ok()?;
                let stamp = row.stamp?;
                let view = cluster?.store.views.entry(key.owner).or_default();
                (view.stamp, view.complete, view.changed_ms) = (stamp, row.complete, row.changed_ms);
            }
            Table::Record => {
                let entry = Entry::decode(value).ok().filter(|entry| entry.kind == key.kind && entry.name == key.name);
                cluster?.store.insert(&key.owner, entry?)?;
            }
            Table::Name => {
                let used_ms = Number::decode(value).ok()?.value;
                let interest = Interest { serial: self.local.next_serial(), used_ms, hosted: false };
                self.local.names.interests.insert(key.name, interest);
            }
            Table::Question => {
                cluster?.questions.insert(self.local.names.interests.get(&key.name)?.serial, key.name);
            }
        }
        Some(())
    }
}
