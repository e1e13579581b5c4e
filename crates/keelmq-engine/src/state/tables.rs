//! Rows whose meaning only the active member knows.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;

use bytes::Bytes;

#[derive(Default)]
pub(crate) struct Tables {
    rows: BTreeMap<Bytes, Bytes>,
    /// Since the last checkpoint began, each with whether the store has the row.
    changed: BTreeMap<Bytes, bool>,
}

impl Tables {
    pub(crate) fn starting_with(&self, prefix: Bytes) -> impl Iterator<Item = (&Bytes, &Bytes)> {
        self.rows.range(prefix.clone()..).take_while(move |(key, _)| key.starts_with(&prefix))
    }

    pub(super) fn load(&mut self, key: Bytes, value: Bytes) {
        self.rows.insert(key, value);
    }

    pub(super) fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        // Copies, because slices would keep their whole entry in memory.
        let key = Bytes::copy_from_slice(key);
        let existed = match value {
            Some(value) => self.rows.insert(key.clone(), Bytes::copy_from_slice(value)),
            None => self.rows.remove(&key),
        };
        match self.changed.entry(key) {
            // A row that comes and goes between two checkpoints never reaches the store.
            Entry::Occupied(stored) if value.is_none() && !stored.get() => drop(stored.remove()),
            Entry::Vacant(unchanged) if value.is_some() || existed.is_some() => {
                unchanged.insert(existed.is_some());
            }
            _ => {}
        }
    }

    /// In the order of their keys.
    pub(super) fn changes(&self) -> impl Iterator<Item = (&Bytes, Option<Bytes>)> {
        self.changed.keys().map(|key| (key, self.rows.get(key).cloned()))
    }

    pub(super) fn freeze(&mut self) {
        self.changed.clear();
    }
}
