//! The state of all members, as one of them can find it out, with or without a majority.

use crate::formation::agreeing;
use crate::member::Member;
use crate::proto::Description;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Status {
    pub identity: Option<u128>,
    /// In the order of the settings.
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

pub(crate) async fn status(member: &Member) -> Status {
    let settings = &member.settings;
    let survey = member.peers.survey().await;
    let (identity, own) = (member.identity(), member.describe());
    let mut problems = Vec::new();
    let mut members = Vec::new();
    for (name, address) in &settings.members {
        let found = match survey.iter().find(|(peer, _)| peer.name == *name) {
            None => Ok(&own),
            Some((peer, answer)) => agreeing(settings, peer, answer),
        };
        let found = found.and_then(|it| match identity.zip(it.identity()) {
            Some((ours, theirs)) if ours != theirs => {
                Err(format!("{name} belongs to another queue manager of that name"))
            }
            _ => Ok(it),
        });
        let role = match found {
            Ok(it) if it.active => Role::Active,
            Ok(it) if it.formation.is_some() => Role::Standby,
            Ok(_) => {
                problems.push(format!("{name} is empty and may not vote"));
                Role::Learner
            }
            Err(ref problem) => {
                problems.push(problem.clone());
                Role::Unreachable
            }
        };
        let Description { in_sync, term, last_index, applied_index, .. } = found.cloned().unwrap_or_default();
        let (name, address) = (name.clone(), address.clone());
        members.push(MemberStatus { name, address, role, in_sync, term, last_index, applied_index });
    }
    // The answers are not of one instant, so a change of leader can show two.
    let newest = members.iter().filter(|it| it.role == Role::Active).map(|it| it.term).max();
    for stale in members.iter_mut().filter(|it| it.role == Role::Active && Some(it.term) < newest) {
        stale.role = Role::Standby;
    }
    let (total, majority) = (members.len(), members.len() / 2 + 1);
    let awaiting = if identity.is_none() {
        Some(member.awaiting.lock().clone().unwrap_or_else(|| "the other members to answer".to_owned()))
    } else if total - problems.len() < majority {
        Some(format!("a majority, {majority} of the {total} members: {}", problems.join("; ")))
    } else if newest.is_none() && member.leadership.borrow().term().is_none() {
        Some("the members to elect an active one".to_owned())
    } else {
        None
    };
    Status { identity, members, awaiting }
}
