//! How empty members become a queue manager, and how a member is admitted to one that exists.
//!
//! Only the member whose name sorts first may found one, and only after it has found every member empty and in
//! agreement. It records the founders' ids, and the others copy that record from any member that has it. Each step is
//! durable before anyone hears of it, so a crash only delays things. A member whose id is not in the record has lost
//! the directory that had voted under its name, or is new, and waits to be admitted.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use keelmq_faults::Mutant;
use openraft::{EntryPayload, LogIdOptionExt};
use tonic::Status;

use crate::identity::{Formation, Identity};
use crate::member::Member;
use crate::peers::Peer;
use crate::proto::{AdmitRequest, Description};
use crate::state_machine::StateMachine;
use crate::types::Entry;
use crate::{DataDirectory, Failure, Settings, StartError, quarantine, random_identity, rounds, unblock, wire};

type Survey = Vec<(Arc<Peer>, Result<Description, String>)>;

const SURVEY_PAUSE: Duration = Duration::from_millis(100);

/// Refuses a data directory whose parts contradict each other.
pub(crate) fn check(member: &Member, formation: Option<&Formation>, state: &StateMachine) -> Result<(), StartError> {
    let (last, voted, applied) = (member.log.last().index(), member.log.voted_term(), state.last_applied().index());
    let damage = match formation {
        // The first entry alone is what an interrupted formation leaves.
        None if last > Some(0) || voted.is_some() || applied.is_some() => {
            "it holds data, but its identity file says that it is new"
        }
        Some(_) if last.is_none() && voted.is_none() => "its recovery log is missing",
        _ if applied < member.log.log.purged().map(|id| id.index) => "its store is older than its recovery log",
        _ => return Ok(()),
    };
    Err(StartError::Damaged(damage.to_owned()))
}

fn names(formation: &Formation) -> Vec<String> {
    let mut names: Vec<_> = formation.founders.values().cloned().collect();
    names.sort();
    names
}

/// Waits until this empty member belongs to a queue manager, and its disk says so.
pub(crate) async fn form(member: &Member, directory: Arc<DataDirectory>) -> io::Result<Formation> {
    let formation = loop {
        let peers = member.peers.contacts();
        let answers = join_all(peers.iter().map(|peer| rounds::ask(&member.settings, peer))).await;
        let survey = peers.into_iter().zip(answers).collect();
        if keelmq_faults::is_mutant(Mutant::WipedMemberVotes) {
            pose_as_old_self(member, &survey).await?;
        }
        match decide(member, &survey, random_identity()?) {
            Ok(formation) => break formation,
            Err(reason) => {
                if member.awaiting.lock().replace(reason.clone()).as_ref() != Some(&reason) {
                    tracing::info!("waiting for {reason}");
                }
            }
        }
        drop(tokio::time::timeout(SURVEY_PAUSE, member.called.notified()).await);
    };
    // Every founder writes the same first entry, so any majority of them can elect a leader.
    let payload = EntryPayload::Membership(formation.membership());
    member.log.clone().begin_with(Entry { log_id: wire::log_id(0, 0, 0), payload }).await?;
    let identity = Identity { formation: Some(formation.clone()), ..directory.identity.clone() };
    unblock(move || directory.record(&identity)).await?;
    let Settings { queue_manager, .. } = &member.settings;
    tracing::info!("formed queue manager {queue_manager} with members {}", names(&formation).join(", "));
    Ok(formation)
}

pub(crate) async fn be_admitted(member: Arc<Member>, request: AdmitRequest) -> Result<(), Status> {
    let _only_one = member.admitting.lock().await;
    let identity = wire::identity(&request.identity).ok_or_else(|| Status::invalid_argument("no identity"))?;
    let refusal = match member.identity() {
        _ if request.id != member.id || !member.is_running() => "it has started afresh already",
        Some(ours) if ours != identity && !request.force => "it belongs to another queue manager",
        Some(ours) if ours == identity && member.log.voted_term() > Some(request.term) => "it knows of a later term",
        _ => return Ok(start_afresh(&member, identity, request.new_id).await?),
    };
    Err(Status::failed_precondition(refusal))
}

async fn start_afresh(member: &Member, identity: u128, id: u64) -> io::Result<()> {
    let Settings { queue_manager, name, directory, .. } = member.settings.clone();
    let identity = Identity { queue_manager, name, id, formation: Some(Formation::joined(identity)) };
    let holds_data = member.unfit.is_some() || member.log.last().is_some();
    unblock(move || quarantine::admit(&directory, &identity, holds_data)).await?;
    member.fail(Failure::Admitted);
    Ok(())
}

/// The deliberate bug of `Mutant::WipedMemberVotes`: an empty member takes the id that its name has had.
async fn pose_as_old_self(member: &Member, survey: &Survey) -> io::Result<()> {
    for it in survey.iter().filter_map(|(_, answer)| answer.as_ref().ok()) {
        // One that has just restarted may not know of any committed membership yet.
        let founders = it.formation.iter().flat_map(|formation| &formation.founders).map(|founder| founder.seat());
        let mut known = it.members().chain(founders);
        let old = known.find(|(id, seat)| seat.name == member.settings.name && *id != member.id);
        if let Some(((id, _), identity)) = old.zip(it.identity()) {
            return start_afresh(member, identity, id).await;
        }
    }
    Ok(())
}

/// The formation to record, or what is awaited.
fn decide(member: &Member, survey: &Survey, identity: u128) -> Result<Formation, String> {
    let settings = &member.settings;
    let mut founders = vec![(member.id, settings.name.clone())];
    let mut obstacles = Vec::new();
    let mut formed_without_us = !settings.join.is_empty();
    for (peer, answer) in survey {
        let at = format!("{} at {}", peer.name, peer.address);
        match answer.as_ref().map(|it| (it, it.formed())) {
            Ok((_, Some(formation))) if formation.founders.get(&member.id) == Some(&settings.name) => {
                return Ok(formation);
            }
            Ok((_, Some(_))) => formed_without_us = true,
            Ok((it, None)) if !it.unfit.is_empty() => obstacles.push(format!("{at} is {}", it.unfit)),
            Ok((it, None)) if it.listed != settings.names() => {
                obstacles.push(format!("{at} lists other members, {:?}", it.listed));
            }
            Ok((it, None)) => founders.push((it.id, peer.name.clone())),
            Err(obstacle) => obstacles.push(obstacle.clone()),
        }
    }
    let Settings { queue_manager, name, .. } = settings;
    let how = format!("unless it is a member already, run `keelmq member add {name}={}`", settings.own_address());
    if formed_without_us {
        return Err(format!(
            "admission to queue manager {queue_manager}: {name} has a new data directory, so it may not vote; {how}"
        ));
    }
    if settings.members.len().is_multiple_of(2) {
        let count = settings.members.len();
        return Err(format!("admission, since a new queue manager has 1, 3 or 5 members, not {count}; {how}"));
    }
    if !obstacles.is_empty() {
        return Err(format!(
            "every member, to form queue manager {}: {}",
            settings.queue_manager,
            obstacles.join("; ")
        ));
    }
    let count = founders.len();
    let formation = Formation { identity, founders: founders.into_iter().collect() };
    if formation.founders.len() < count {
        return Err("members with data directories of their own: two are copies of one".to_owned());
    }
    match settings.names().first() {
        Some(first) if *first != settings.name => Err(format!("member {first} to form the queue manager")),
        _ => Ok(formation),
    }
}
