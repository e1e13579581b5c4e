//! How much of each bundle is in use, and which bundles should go.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_model::storage::{Key, Position};
use prost::Message;

use super::catalog::{Changes, View};
use super::database::Database;
use super::{Result, keys};
use crate::StoreError;

/// The most that one repack copies, unless one bundle has more. A checkpoint may have to wait for it.
const REPACK_BYTES: u64 = 64 << 20;
const SMALL_BUNDLE_BYTES: u64 = 4 << 20;
/// Small bundles are joined when this many have similar sizes, so that a byte is copied only a few times.
const SMALL_BUNDLES_JOINED: usize = 16;
/// Moving a run costs about as much as copying this many bytes.
const RUN_COST_BYTES: u64 = 1024;
/// A smaller drain does not deserve a compaction of the catalog.
const LARGE_DRAIN_BYTES: u64 = 16 << 20;

#[derive(Message)]
struct Usage {
    #[prost(uint64, tag = "1")]
    size: u64,
    #[prost(uint64, tag = "2")]
    live_bytes: u64,
    #[prost(uint64, tag = "3")]
    runs: u64,
}

impl Usage {
    fn is_sparse(&self) -> bool {
        self.live_bytes < self.size / 3
    }

    fn cost(&self) -> u64 {
        self.live_bytes + self.runs * RUN_COST_BYTES
    }
}

/// The runs that were written to a bundle. Some may be gone.
#[derive(Message)]
pub(super) struct Members {
    #[prost(uint64, repeated, tag = "1")]
    queues: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    positions: Vec<u64>,
}

impl Members {
    pub(super) fn push(&mut self, run: Key) {
        self.queues.push(run.queue);
        self.positions.push(run.position.0);
    }

    pub(super) fn runs(&self) -> impl Iterator<Item = Key> {
        self.queues.iter().zip(&self.positions).map(|(&queue, &position)| Key { queue, position: Position(position) })
    }
}

#[derive(Default)]
pub(super) struct Ledger {
    bundles: BTreeMap<u64, Usage>,
    next_bundle: u64,
    /// Since the last commit.
    changed: BTreeSet<u64>,
    /// The bundles that were sparse when this interval of tidying began.
    sparse: Vec<u64>,
    /// The most bytes in use since the catalog was last compacted.
    peak_bytes: u64,
}

impl Ledger {
    /// Also deletes the bundles that a crash left behind.
    pub(super) fn load(database: &Database) -> Result<Self> {
        let mut ledger = Self::default();
        View::new(database).scan(keys::USAGES, &keys::usage(u64::MAX), |key, value| {
            ledger.bundles.insert(keys::trailing_number(key)?, Usage::decode(value)?);
            Ok(true)
        })?;
        let files = database.bundles()?;
        if let Some(bundle) = ledger.bundles.keys().find(|bundle| files.binary_search(bundle).is_err()) {
            return Err(StoreError::Damaged(format!("bundle {bundle} has no file")));
        }
        ledger.next_bundle = files.last().map_or(0, |last| last + 1);
        ledger.peak_bytes = ledger.live_bytes();
        // So that a member that keeps being restarted still gets its space back.
        ledger.end_interval();
        ledger.delete_unused(database, &files)?;
        Ok(ledger)
    }

    pub(super) fn next_bundle(&self) -> u64 {
        self.next_bundle
    }

    /// Takes in the bundle numbered [`Self::next_bundle`].
    pub(super) fn add(&mut self, size: u64, members: &Members, changes: &mut Changes) {
        changes.put_record(&keys::members(self.next_bundle), members);
        self.bundles.insert(self.next_bundle, Usage { size, live_bytes: size, runs: members.queues.len() as u64 });
        self.changed.insert(self.next_bundle);
        self.next_bundle += 1;
    }

    pub(super) fn release(&mut self, bundle: u64, bytes: u64) -> Result<()> {
        let usage = self.bundles.get_mut(&bundle).filter(|usage| usage.live_bytes >= bytes);
        usage.ok_or_else(|| miscounted(bundle))?.live_bytes -= bytes;
        self.changed.insert(bundle);
        Ok(())
    }

    pub(super) fn expect_unused(&self, bundle: u64) -> Result<()> {
        if self.bundles.get(&bundle).is_some_and(|usage| usage.live_bytes > 0) {
            Err(miscounted(bundle))
        } else {
            Ok(())
        }
    }

    pub(super) fn commit(&mut self, database: &Database, mut changes: Changes) -> Result<()> {
        let changed: Vec<u64> = std::mem::take(&mut self.changed).into_iter().collect();
        for &bundle in &changed {
            if let Some(usage) = self.bundles.get(&bundle).filter(|usage| usage.live_bytes > 0) {
                changes.put_record(&keys::usage(bundle), usage);
            } else {
                self.bundles.remove(&bundle);
                changes.delete(&keys::usage(bundle));
                changes.delete(&keys::members(bundle));
            }
        }
        changes.commit(database)?;
        self.peak_bytes = self.peak_bytes.max(self.live_bytes());
        self.delete_unused(database, &changed)
    }

    fn delete_unused(&self, database: &Database, candidates: &[u64]) -> Result<()> {
        let unused: Vec<u64> = candidates.iter().copied().filter(|bundle| !self.bundles.contains_key(bundle)).collect();
        // Each deletion syncs the manifest, so neighbours go together.
        unused
            .chunk_by(|left, right| self.bundles.range(left..right).next().is_none())
            .try_for_each(|neighbours| database.delete_bundles(neighbours[0], neighbours[neighbours.len() - 1]))
    }

    fn live_bytes(&self) -> u64 {
        self.bundles.values().map(|usage| usage.live_bytes).sum()
    }

    /// The bundles to copy into one next.
    pub(super) fn choose_repack(&self) -> Vec<u64> {
        let mut cost = 0;
        let sparse = self.sparse.iter().filter_map(|bundle| self.bundles.get_key_value(bundle));
        let affordable = sparse.take_while(|(_, usage)| {
            let first = cost == 0;
            cost += usage.cost();
            first || cost <= REPACK_BYTES
        });
        let chosen: Vec<u64> = affordable.map(|(bundle, _)| *bundle).collect();
        if !chosen.is_empty() {
            return chosen;
        }
        let mut tiers = BTreeMap::<u32, Vec<u64>>::new();
        for (bundle, usage) in self.bundles.iter().filter(|(_, usage)| usage.cost() < SMALL_BUNDLE_BYTES) {
            let tier =
                tiers.entry((SMALL_BUNDLE_BYTES / usage.cost().max(1)).ilog(SMALL_BUNDLES_JOINED as u64)).or_default();
            tier.push(*bundle);
            if tier.len() == SMALL_BUNDLES_JOINED {
                return std::mem::take(tier);
            }
        }
        Vec::new()
    }

    /// Says whether so much has gone that the catalog should be compacted.
    pub(super) fn end_interval(&mut self) -> bool {
        self.sparse = self.bundles.iter().filter(|(_, usage)| usage.is_sparse()).map(|(bundle, _)| *bundle).collect();
        let live_bytes = self.live_bytes();
        let drained = self.peak_bytes > 4 * live_bytes + LARGE_DRAIN_BYTES;
        if drained {
            self.peak_bytes = live_bytes;
        }
        drained
    }
}

fn miscounted(bundle: u64) -> StoreError {
    StoreError::Damaged(format!("the runs of bundle {bundle} disagree with its usage"))
}
