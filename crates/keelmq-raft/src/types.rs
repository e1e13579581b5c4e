//! The types that openraft is instantiated with.

use std::fmt;

use bytes::Bytes;
use openraft::raft::responder::Responder;
use openraft::type_config::alias::{EntryOf, MembershipOf, SnapshotMetaOf, SnapshotOf};
use tokio::sync::watch;

openraft::declare_raft_types!(
    pub(crate) Types:
        D = Payload,
        R = (),
        Node = Seat,
        Responder<T> = Receipt<T>,
);

pub(crate) type Raft = openraft::Raft<Types, crate::state_machine::StateMachine>;
pub(crate) type Metrics = openraft::RaftMetrics<Types>;
pub(crate) type Entry = EntryOf<Types>;
pub(crate) type LeaderId = openraft::impls::leader_id_adv::LeaderId<u64, u64>;
pub(crate) type LogId = openraft::LogId<LeaderId>;
pub(crate) type Membership = MembershipOf<Types>;
pub(crate) type Vote = openraft::Vote<LeaderId>;
/// The last entry applied, and the membership as of then.
pub(crate) type Position = SnapshotMetaOf<Types>;
pub(crate) type Snapshot = SnapshotOf<Types, crate::state_machine::Image>;

/// A member's place in the replicated membership. A name has two while its member is being replaced.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Seat {
    pub name: String,
    /// Empty for a founder at first: all founders must write the same first entry, whatever their settings.
    pub address: String,
}

/// One member's time as leader. A later one compares greater, even where two share a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Term {
    number: u64,
    leader: u64,
}

impl Term {
    pub fn number(self) -> u64 {
        self.number
    }

    pub(crate) fn of(leader: &LeaderId) -> Self {
        Self { number: leader.term, leader: leader.node_id }
    }

    pub(crate) fn leader_id(self) -> LeaderId {
        LeaderId { term: self.number, node_id: self.leader }
    }
}

#[derive(Clone)]
pub(crate) enum Payload {
    Loaded(Bytes),
    /// Left in the log until it is applied, because openraft holds a whole range of entries at once, however long.
    /// It can be read ahead as far as `end`.
    InLog {
        end: u64,
    },
}

impl fmt::Display for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Loaded(bytes) => write!(formatter, "{} bytes", bytes.len()),
            Self::InLog { .. } => formatter.write_str("in the log"),
        }
    }
}

// Message bodies must never reach a diagnostic log.
impl fmt::Debug for Payload {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// Follows a proposal, and wakes nobody unless it fails.
pub(crate) struct Receipt<T> {
    pub rejections: watch::Sender<u64>,
    pub is_rejection: fn(&T) -> bool,
}

impl<T: 'static> Responder<Types, T> for Receipt<T> {
    fn on_complete(self, result: T) {
        if (self.is_rejection)(&result) {
            self.rejections.send_modify(|count| *count += 1);
        }
    }
}
