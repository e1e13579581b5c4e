//! Choices that must outlast a failover: where a group of messages goes, and by which channel bound ones travel.

use std::collections::BTreeMap;

use keelmq_model::records::BindingRow;
use keelmq_model::{Reason, Refusal};

use crate::leader::Leader;
use crate::leader::table::Table;
use crate::state::State;

const HOUR_MS: u64 = 3_600_000;
/// For a group whose last message never comes.
pub(super) const LIFETIME_MS: u64 = 7 * 24 * HOUR_MS;
const MOST_BINDINGS: usize = 500_000;
/// At the limit, those that have been unused for this long make room.
const CROWDED_LIFETIME_MS: u64 = 2 * HOUR_MS;

pub(super) struct Bindings {
    rows: BTreeMap<Vec<u8>, BindingRow>,
    crowded_ms: u64,
}

impl Bindings {
    pub(super) fn load(state: &State) -> Self {
        Self { rows: Table::Bindings.decoded(state).map(|(key, row)| (key.into(), row)).collect(), crowded_ms: 0 }
    }

    pub(super) fn get(&self, key: &[u8]) -> Option<&str> {
        self.rows.get(key).map(|row| row.target.as_str())
    }
}

impl Leader {
    /// Logged at once, and so before any message that relies on it is committed.
    pub(super) fn bind(&mut self, key: &[u8], target: &str) -> Result<(), Refusal> {
        let (now_ms, bindings) = (self.log_time_ms, &mut self.cluster.bindings);
        match bindings.rows.get(key) {
            Some(row) if row.target == target && now_ms < row.used_ms + HOUR_MS => return Ok(()),
            None if bindings.rows.len() >= MOST_BINDINGS => {
                if now_ms >= bindings.crowded_ms + 60_000 {
                    bindings.crowded_ms = now_ms;
                    self.expire_bindings(CROWDED_LIFETIME_MS);
                }
                if self.cluster.bindings.rows.len() >= MOST_BINDINGS {
                    let detail =
                        format!("{MOST_BINDINGS} groups are bound and unfinished; flag each group's last message");
                    return Err(Reason::RESOURCE_PROBLEM.because(detail));
                }
            }
            _ => {}
        }
        let row = BindingRow { target: target.into(), used_ms: now_ms };
        self.journal.set_row(Table::Bindings, key, &row);
        self.cluster.bindings.rows.insert(key.into(), row);
        Ok(())
    }

    pub(crate) fn unbind(&mut self, key: &[u8]) {
        if self.cluster.bindings.rows.remove(key).is_some() {
            self.journal.write_row(Table::Bindings, key, None);
        }
    }

    pub(super) fn expire_bindings(&mut self, lifetime_ms: u64) {
        for (key, _) in
            self.cluster.bindings.rows.extract_if(.., |_, row| row.used_ms + lifetime_ms <= self.log_time_ms)
        {
            self.journal.write_row(Table::Bindings, &key, None);
        }
    }
}
