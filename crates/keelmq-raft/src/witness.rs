//! What each member is known to have had on its disk. One that has less has gone back to an old image of it.
//!
//! The active member sees what the others acknowledge, and every member passes on all that it knows.

use std::collections::BTreeMap;
use std::fs::{self, OpenOptions};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::Path;

use keelmq_faults::Mutant;
use openraft::LogIdOptionExt;
use parking_lot::Mutex;
use prost::Message;

use crate::proto::{Floor, Testimony};
use crate::types::Metrics;
use crate::wire;

pub(crate) const FILE: &str = "witness";
/// One sector, overwritten in place, so that saving it never makes the log's fsync wait for the file system's journal.
const FILE_BYTES: usize = 512;

#[derive(Default)]
pub(crate) struct Witness(Mutex<BTreeMap<u64, Floor>>);

impl Witness {
    pub(crate) fn note(&self, floors: impl IntoIterator<Item = Floor>) {
        let mut known = self.0.lock();
        for floor in floors {
            let old = known.entry(floor.id).or_insert(floor);
            (old.index, old.term) = (old.index.max(floor.index), old.term.max(floor.term));
        }
    }

    /// Only committed entries count, because a sound member may be told to drop any other.
    pub(crate) fn note_acknowledged(&self, metrics: &Metrics) {
        let committed = metrics.cluster_committed.index().unwrap_or(0);
        self.note(metrics.replication.iter().flatten().filter_map(|(id, matched)| {
            matched.map(|matched| Floor { id: *id, index: matched.index.min(committed), term: matched.leader_id.term })
        }));
    }

    pub(crate) fn keep_only(&self, is_member: impl Fn(&u64) -> bool) {
        self.0.lock().retain(|id, _| is_member(id));
    }

    pub(crate) fn of(&self, id: u64) -> Floor {
        self.0.lock().get(&id).copied().unwrap_or_default()
    }

    pub(crate) fn all(&self) -> Vec<Floor> {
        self.0.lock().values().copied().collect()
    }
}

impl Floor {
    /// What a member whose log ends at `index`, and whose vote is for `term`, has lost.
    pub(crate) fn shortfall(&self, index: u64, term: u64) -> Option<String> {
        if keelmq_faults::is_mutant(Mutant::WipedMemberVotes) {
            None
        } else if index < self.index {
            Some(format!("it once had entry {}, but its log ends at {index}", self.index))
        } else {
            (term < self.term).then(|| format!("it once voted in term {}, but is in term {term}", self.term))
        }
    }
}

/// The queue manager's identity is saved too, for when the identity file is damaged.
pub(crate) fn save(directory: &Path, identity: u128, floors: Vec<Floor>) -> io::Result<()> {
    let mut contents = Testimony { identity: wire::identity_bytes(identity), floors }.encode_length_delimited_to_vec();
    contents.resize(FILE_BYTES - 4, 0);
    contents.extend(crc32fast::hash(&contents).to_le_bytes());
    OpenOptions::new().write(true).create(true).truncate(false).open(directory.join(FILE))?.write_all_at(&contents, 0)
}

/// A file that is lost or damaged only makes this member know less.
pub(crate) fn load(directory: &Path) -> Option<(u128, Vec<Floor>)> {
    let contents = fs::read(directory.join(FILE)).ok()?;
    let (body, _) = contents.split_last_chunk().filter(|(body, sum)| crc32fast::hash(body).to_le_bytes() == **sum)?;
    let testimony = Testimony::decode_length_delimited(body).ok()?;
    Some((wire::identity(&testimony.identity)?, testimony.floors))
}
