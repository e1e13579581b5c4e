//! The state of all members, as one of them can find it out, with or without a majority.

use std::collections::BTreeMap;

use futures_util::future::join_all;

use crate::member::Member;
use crate::proto::Description;
use crate::rounds::{self, Sighting};
use crate::types::{Membership, Seat};
use crate::wire;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub identity: Option<u128>,
    /// Those that the settings list come first, in that order.
    pub members: Vec<MemberStatus>,
    /// Set while there is no active member, or this one has not joined. It completes "waiting for ...".
    pub awaiting: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct MemberStatus {
    pub name: String,
    pub address: String,
    pub role: Role,
    pub in_sync: bool,
    pub term: u64,
    pub last_index: u64,
    pub applied_index: u64,
    /// Its id in the membership, which changes when it is rebuilt. Zero if it has none.
    pub id: u64,
    pub free_bytes: Option<u64>,
    /// Whether it is the one that the settings here prefer.
    pub preferred: bool,
    /// Of its program. Empty if it does not answer.
    pub version: String,
    /// The highest that it can read.
    pub format_level: u32,
    /// When the first of its certificates and revocation lists runs out, in seconds since 1970.
    pub tls_expires: Option<u64>,
    pub warnings: Vec<String>,
    /// Where it listens for HTTP, if anywhere.
    pub http: String,
    /// Why it takes no part.
    pub problem: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    Active,
    Standby,
    /// Answers, but has no vote.
    Learner,
    /// Does not answer, or not as a member of this queue manager.
    Unreachable,
}

/// What a member knows of its own log.
#[derive(Clone, Copy, Debug)]
pub struct Vitals {
    pub term: u64,
    pub last_index: u64,
    pub applied_index: u64,
    pub log_bytes: u64,
    pub syncs: keelmq_log::Syncs,
    /// How long the oldest write has been waiting for the disk.
    pub unsynced: std::time::Duration,
    pub free_bytes: Option<u64>,
}

pub(crate) fn vitals(member: &Member) -> Vitals {
    let (Description { term, last_index, applied_index, free_bytes, .. }, log) = (member.describe(), &member.log.log);
    let unsynced = log.oldest_unsynced().map(|since| since.elapsed()).unwrap_or_default();
    Vitals { term, last_index, applied_index, log_bytes: log.segment_bytes(), syncs: log.syncs(), unsynced, free_bytes }
}

/// This member's own idea of the membership, or else that of any member that it can find.
async fn membership(member: &Member) -> Option<Membership> {
    let own = member.metrics().map(|metrics| metrics.membership_config.membership().clone());
    if own.as_ref().is_some_and(|own| own.get_node(&member.id).is_some()) {
        return own;
    }
    let contacts = member.peers.contacts();
    let answers = join_all(contacts.iter().map(|peer| peer.describe())).await;
    let is_ours = |it: &Description| {
        it.queue_manager == member.settings.queue_manager
            && member.identity().is_none_or(|identity| it.identity() == Some(identity))
            && it.members().next().is_some()
    };
    let latest = answers.into_iter().flatten().filter(is_ours).max_by_key(|it| it.membership_index)?;
    wire::decode_membership(latest.membership?).ok()
}

fn describe(member: &Member, sighting: &Sighting, votes: bool) -> MemberStatus {
    let name = &sighting.seat.name;
    let is_foreign = |it: &Description| member.identity().zip(it.identity()).is_some_and(|(ours, its)| ours != its);
    let (role, problem) = match &sighting.answer {
        Err(problem) => (Role::Unreachable, Some(problem.clone())),
        Ok(it) if is_foreign(it) => {
            (Role::Unreachable, Some(format!("{name} belongs to another queue manager of that name")))
        }
        Ok(it) if !it.unfit.is_empty() => (Role::Learner, Some(format!("{name} is {}", it.unfit))),
        Ok(it) if it.formation.is_none() => (Role::Learner, Some(format!("{name} is empty and may not vote"))),
        Ok(it) if it.active => (Role::Active, None),
        Ok(it) if it.id == sighting.id && votes => (Role::Standby, None),
        Ok(_) => (Role::Learner, Some(format!("{name} is joining and may not vote yet"))),
    };
    let it = sighting.answer.clone().ok().filter(|_| role != Role::Unreachable).unwrap_or_default();
    MemberStatus {
        name: name.clone(),
        address: sighting.address.clone(),
        role,
        in_sync: it.in_sync && problem.is_none(),
        term: it.term,
        last_index: it.last_index,
        applied_index: it.applied_index,
        id: sighting.id,
        free_bytes: it.free_bytes,
        version: it.version,
        format_level: it.format_level,
        tls_expires: it.tls_expires,
        warnings: it.warnings,
        http: it.http,
        preferred: member.settings.preferred.as_ref() == Some(name),
        problem,
    }
}

fn describe_all(member: &Member, mut sightings: Vec<Sighting>, votes: impl Fn(u64) -> bool) -> Vec<MemberStatus> {
    let settings = &member.settings;
    // While a member is being replaced its name has two seats. The one that answers is shown, or else the voter.
    sightings.sort_by_key(|it| (it.sound().is_some(), votes(it.id)));
    let by_name: BTreeMap<_, _> = sightings.iter().map(|it| (&it.seat.name, it)).collect();
    let mut members: Vec<_> = by_name.values().map(|it| describe(member, it, votes(it.id))).collect();
    members.sort_by_key(|it| settings.members.iter().position(|(name, _)| *name == it.name).unwrap_or(usize::MAX));
    if settings.members.len() == 1 {
        members.sort_by(|one, other| one.name.cmp(&other.name));
    }
    // The answers are not of one instant, so a change of leader can show two.
    let newest = members.iter().filter(|it| it.role == Role::Active).map(|it| it.term).max();
    for stale in members.iter_mut().filter(|it| it.role == Role::Active && Some(it.term) < newest) {
        stale.role = Role::Standby;
    }
    members
}

/// This member as it is now, and the others as the latest round found them.
pub(crate) fn last_seen(member: &Member) -> Vec<MemberStatus> {
    let mut sightings = member.sightings.borrow().clone();
    sightings.iter_mut().filter(|it| it.id == member.id).for_each(|own| own.answer = Ok(member.describe()));
    let metrics = member.metrics();
    let votes =
        |id| metrics.iter().any(|it| it.membership_config.get_joint_config().iter().all(|ids| ids.contains(&id)));
    describe_all(member, sightings, votes)
}

pub(crate) async fn status(member: &Member) -> Status {
    let (settings, identity) = (&member.settings, member.identity());
    let membership = membership(member).await;
    let voters = membership.iter().flat_map(|it| it.get_joint_config());
    let votes = |id: u64| membership.is_some() && voters.clone().all(|ids| ids.contains(&id));
    let mut seats: Vec<_> = membership.iter().flat_map(|it| it.nodes()).map(|(id, it)| (*id, it.clone())).collect();
    let is_member = seats.iter().any(|(id, _)| *id == member.id);
    for (name, address) in &settings.members {
        if membership.is_none() || (*name == settings.name && seats.iter().all(|(_, seat)| seat.name != *name)) {
            seats.push((0, Seat { name: name.clone(), address: address.clone() }));
        }
    }
    let sightings = join_all(seats.iter().map(|(id, seat)| async move {
        let is_us = seat.name == settings.name && !is_member;
        Sighting { id: *id, ..rounds::find(member, if is_us { member.id } else { *id }, seat).await }
    }));
    let members = describe_all(member, sightings.await, votes);
    let total = voters.clone().next().map_or(members.len(), |ids| ids.len());
    let majority = total / 2 + 1;
    let problems: Vec<_> = members.iter().filter_map(|it| it.problem.clone()).collect();
    let awaiting = if identity.is_none() || member.unfit.is_some() {
        Some(member.awaiting.lock().clone().unwrap_or_else(|| "the other members to answer".to_owned()))
    } else if !is_member {
        Some(format!("an active member to add {} to the membership", settings.name))
    } else if members.len() - problems.len() < majority {
        Some(format!("a majority, {majority} of the {total} members: {}", problems.join("; ")))
    } else if members.iter().all(|it| it.role != Role::Active) && member.leadership.borrow().term().is_none() {
        Some("the members to elect an active one".to_owned())
    } else {
        None
    };
    Status { identity, members, awaiting }
}
