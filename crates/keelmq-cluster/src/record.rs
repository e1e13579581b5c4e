//! Records, and the stamps that order them.

use keelmq_model::{Object, Reason, Refusal};
use prost::Message;

use crate::limits;
use crate::wire::{Entry, Kind, Stamp, Update};

/// One object that one queue manager shows to one cluster.
#[derive(Clone, Debug, PartialEq)]
pub struct Record {
    pub cluster: String,
    pub owner: String,
    /// The owner's. A restored or rebuilt queue manager has a higher one.
    pub identity: u64,
    pub kind: Kind,
    pub name: String,
    pub object: Object,
    /// On a receiver: its owner is a full repository of this cluster.
    pub full: bool,
    pub(crate) version: u64,
}

impl Record {
    pub(crate) fn entry(&self) -> Entry {
        Entry {
            kind: self.kind.into(),
            name: self.name.clone(),
            version: self.version,
            object: Some(self.object.clone()),
            full: self.full,
        }
    }
}

/// What a record counts towards its owner's limit. No less than its size in a message.
pub(crate) fn size(name: &str, object: Option<&Object>) -> usize {
    64 + name.len() + object.map_or(0, Message::encoded_len)
}

impl Kind {
    pub(crate) const ALL: [Self; 4] = [Self::Receiver, Self::Queue, Self::Topic, Self::Subscription];

    pub(crate) fn allows(self, name: &str) -> bool {
        if self == Self::Subscription { name.len() <= limits::PATTERN_BYTES } else { is_name(name) }
    }
}

pub(crate) fn is_name(name: &str) -> bool {
    (1..=limits::NAME_BYTES).contains(&name.len())
}

impl Stamp {
    pub(crate) const REMOVED: u64 = u64::MAX;

    pub(crate) fn life(self) -> (u64, u64, u64) {
        (self.epoch, self.identity, self.generation)
    }
}

/// Refuses what a peer sent, unless `condition` holds.
pub(crate) fn require(condition: bool, fault: &str) -> Result<(), Refusal> {
    if condition { Ok(()) } else { Err(bad_input(fault)) }
}

pub(crate) fn bad_input(fault: impl std::fmt::Display) -> Refusal {
    Reason::UNEXPECTED_ERROR.because(format!("a repository message is not valid: {fault}"))
}

impl Update {
    /// Checks an update from the network, and gives its stamp.
    pub(crate) fn check(&self) -> Result<Stamp, Refusal> {
        let stamp = self.stamp.ok_or_else(|| bad_input("an update has no stamp"))?;
        require(is_name(&self.owner), "an owner's name is empty or too long")?;
        for entry in &self.entries {
            let kind = Kind::try_from(entry.kind).map_err(|_| bad_input("a record is of an unknown kind"))?;
            require(kind.allows(&entry.name), "a record's name is empty or too long")?;
            require(entry.version <= stamp.version, "a record is newer than its update")?;
        }
        Ok(stamp)
    }
}
