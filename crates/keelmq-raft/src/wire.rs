//! Conversions between openraft's types, the protocol's messages and the recovery log's entries.

use std::io;

use bytes::Bytes;
use openraft::raft::{AppendEntriesRequest, AppendError, AppendResult, ConflictHint};
use openraft::{EntryPayload, LogIdOptionExt, StoredMembership};
use prost::Message;

use crate::identity::Formation;
use crate::proto::append_response::{Conflict, Matched, Outcome};
use crate::proto::{self, Kind};
use crate::types::{Entry, LeaderId, LogId, Membership, Payload, Position, Seat, Types, Vote};

pub(crate) const PROTOCOL: u32 = 1;
pub(crate) const APPEND_PATH: &str = "/keelmq.replication.Replication/Append";
pub(crate) const ROUTE_KEY: &str = "keelmq-route-bin";
/// The largest entry, with room for its envelope.
pub(crate) const MAX_MESSAGE_BYTES: usize = keelmq_log::MAX_PAYLOAD_BYTES + (1 << 20);

pub(crate) fn malformed(what: impl std::fmt::Display) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, format!("malformed replication data: {what}"))
}

pub(crate) fn log_id(term: u64, leader: u64, index: u64) -> LogId {
    LogId::new(LeaderId { term, node_id: leader }, index)
}

impl From<LogId> for proto::LogId {
    fn from(id: LogId) -> Self {
        Self { term: id.leader_id.term, leader: id.leader_id.node_id, index: id.index }
    }
}

impl From<proto::LogId> for LogId {
    fn from(id: proto::LogId) -> Self {
        log_id(id.term, id.leader, id.index)
    }
}

impl From<Vote> for proto::Ballot {
    fn from(vote: Vote) -> Self {
        Self { term: vote.leader_id.term, leader: vote.leader_id.node_id, committed: vote.committed }
    }
}

impl From<proto::Ballot> for Vote {
    fn from(ballot: proto::Ballot) -> Self {
        Self { leader_id: LeaderId { term: ballot.term, node_id: ballot.leader }, committed: ballot.committed }
    }
}

pub(crate) fn vote(ballot: Option<proto::Ballot>) -> io::Result<Vote> {
    ballot.map(Vote::from).ok_or_else(|| malformed("no ballot"))
}

/// The ballot of a message that only an elected leader may send.
pub(crate) fn leader_vote(ballot: Option<proto::Ballot>) -> io::Result<Vote> {
    Some(vote(ballot)?).filter(|vote| vote.committed).ok_or_else(|| malformed("the sender was not elected"))
}

impl proto::Member {
    pub(crate) fn seat(&self) -> (u64, Seat) {
        (self.id, Seat { name: self.name.clone(), address: self.address.clone() })
    }
}

pub(crate) fn identity(bytes: &[u8]) -> Option<u128> {
    Some(u128::from_be_bytes(bytes.try_into().ok()?))
}

pub(crate) fn identity_bytes(identity: u128) -> Bytes {
    Bytes::copy_from_slice(&identity.to_be_bytes())
}

impl From<&Formation> for proto::Formation {
    fn from(formation: &Formation) -> Self {
        Self {
            identity: identity_bytes(formation.identity),
            founders: encode_membership(&formation.membership()).members,
        }
    }
}

impl proto::Description {
    pub(crate) fn identity(&self) -> Option<u128> {
        identity(&self.formation.as_ref()?.identity)
    }

    pub(crate) fn formed(&self) -> Option<Formation> {
        let founders = self.formation.as_ref()?.founders.iter().map(|it| (it.id, it.name.clone())).collect();
        Some(Formation { identity: self.identity()?, founders })
    }

    pub(crate) fn members(&self) -> impl Iterator<Item = (u64, Seat)> {
        self.membership.iter().flat_map(|it| &it.members).map(proto::Member::seat)
    }
}

pub(crate) fn encode_membership(membership: &Membership) -> proto::Membership {
    let voters = membership.get_joint_config().iter();
    proto::Membership {
        voters: voters.map(|ids| proto::membership::Voters { ids: ids.iter().copied().collect() }).collect(),
        members: (membership.nodes())
            .map(|(id, seat)| proto::Member { id: *id, name: seat.name.clone(), address: seat.address.clone() })
            .collect(),
    }
}

pub(crate) fn decode_membership(membership: proto::Membership) -> io::Result<Membership> {
    let voters = membership.voters.into_iter().map(|voters| voters.ids.into_iter().collect()).collect();
    let seats: std::collections::BTreeMap<_, _> = membership.members.iter().map(proto::Member::seat).collect();
    Membership::new(voters, seats).map_err(malformed)
}

pub(crate) fn encode_mark(position: &Position) -> Bytes {
    let mark = proto::Mark {
        applied: position.last_log_id.map(Into::into),
        membership_id: position.last_membership.log_id().map(Into::into),
        membership: Some(encode_membership(position.last_membership.membership())),
    };
    mark.encode_to_vec().into()
}

pub(crate) fn decode_mark(mark: Bytes) -> io::Result<Position> {
    let mark = proto::Mark::decode(mark).map_err(malformed)?;
    let membership = decode_membership(mark.membership.ok_or_else(|| malformed("a mark without a membership"))?)?;
    Ok(Position {
        last_log_id: mark.applied.map(Into::into),
        last_membership: StoredMembership::new(mark.membership_id.map(Into::into), membership),
    })
}

pub(crate) fn to_stored(entry: Entry) -> io::Result<keelmq_log::Entry> {
    let proto::LogId { term, leader, index } = entry.log_id.into();
    let (kind, payload) = match entry.payload {
        EntryPayload::Normal(Payload::Loaded(payload)) => (Kind::Normal, payload),
        EntryPayload::Normal(Payload::InLog { .. }) => return Err(malformed("an entry without its payload")),
        EntryPayload::Blank => (Kind::Blank, Bytes::new()),
        EntryPayload::Membership(members) => (Kind::Membership, encode_membership(&members).encode_to_vec().into()),
    };
    Ok(keelmq_log::Entry { index, term, leader, kind: kind as u8, payload })
}

pub(crate) fn from_stored(entry: keelmq_log::Entry) -> io::Result<Entry> {
    decode_entry(stored_to_wire(entry))
}

fn stored_to_wire(keelmq_log::Entry { index, term, leader, kind, payload }: keelmq_log::Entry) -> proto::Entry {
    proto::Entry { term, leader, index, kind: kind.into(), payload }
}

fn decode_entry(entry: proto::Entry) -> io::Result<Entry> {
    let payload = match Kind::try_from(entry.kind).map_err(malformed)? {
        Kind::Normal => EntryPayload::Normal(Payload::Loaded(entry.payload)),
        Kind::Blank => EntryPayload::Blank,
        Kind::Membership => {
            EntryPayload::Membership(decode_membership(proto::Membership::decode(entry.payload).map_err(malformed)?)?)
        }
    };
    Ok(Entry { log_id: log_id(entry.term, entry.leader, entry.index), payload })
}

pub(crate) fn encode_append(request: AppendEntriesRequest<Types>) -> io::Result<proto::AppendRequest> {
    let entries = request.entries.into_iter().map(|entry| to_stored(entry).map(stored_to_wire));
    Ok(proto::AppendRequest {
        ballot: Some(request.vote.into()),
        previous: request.prev_log_id.map(Into::into),
        committed: request.leader_commit.map(Into::into),
        entries: entries.collect::<io::Result<_>>()?,
    })
}

/// Also checks what openraft takes on trust.
pub(crate) fn decode_append(request: proto::AppendRequest) -> io::Result<AppendEntriesRequest<Types>> {
    let vote = leader_vote(request.ballot)?;
    let prev_log_id = request.previous.map(LogId::from);
    if request.entries.iter().any(|entry| entry.payload.len() > keelmq_log::MAX_PAYLOAD_BYTES) {
        return Err(malformed("an oversized entry"));
    }
    let entries = request.entries.into_iter().map(decode_entry).collect::<io::Result<Vec<_>>>()?;
    let mut last = prev_log_id;
    for Entry { log_id, .. } in &entries {
        if last.index() != log_id.index.checked_sub(1) || Some(*log_id) < last || log_id.leader_id > vote.leader_id {
            return Err(malformed("entries out of order"));
        }
        last = Some(*log_id);
    }
    Ok(AppendEntriesRequest { vote, prev_log_id, leader_commit: request.committed.map(Into::into), entries })
}

pub(crate) fn encode_appended(result: AppendResult<Types>) -> proto::AppendResponse {
    let outcome = match result {
        Ok(last) => Outcome::Matched(Matched { last: last.map(Into::into) }),
        Err(AppendError::HigherVote(vote)) => Outcome::Higher(vote.into()),
        Err(AppendError::Conflict { log_id, hint }) => Outcome::Conflict(Conflict {
            at: Some(log_id.into()),
            samples: hint.into_iter().flat_map(|hint| hint.log_ids).map(Into::into).collect(),
        }),
    };
    proto::AppendResponse { outcome: Some(outcome) }
}

pub(crate) fn decode_appended(response: proto::AppendResponse) -> io::Result<AppendResult<Types>> {
    match response.outcome {
        Some(Outcome::Matched(Matched { last })) => Ok(Ok(last.map(Into::into))),
        Some(Outcome::Higher(ballot)) => Ok(Err(AppendError::HigherVote(ballot.into()))),
        Some(Outcome::Conflict(Conflict { at: Some(at), samples })) => {
            let hint = (!samples.is_empty()).then(|| ConflictHint::new(samples.into_iter().map(Into::into).collect()));
            Ok(Err(AppendError::Conflict { log_id: at.into(), hint }))
        }
        _ => Err(malformed("an append response without an outcome")),
    }
}
