//! How empty members become a queue manager.
//!
//! Only the member whose name sorts first may found one, and only after it has found every member empty and in
//! agreement. It records the founders' ids, and the others copy that record from any member that has it. Each step is
//! durable before anyone hears of it, so a crash only delays things. A member whose id is not in the record has lost
//! the directory that had voted under its name, and stays out.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::{EntryPayload, LogIdOptionExt};

use crate::identity::{Formation, Identity};
use crate::member::Member;
use crate::peers::{Peer, Peers, Survey, cause};
use crate::proto::Description;
use crate::state_machine::StateMachine;
use crate::types::Entry;
use crate::{DataDirectory, Settings, StartError, random, unblock, wire};

const SURVEY_PAUSE: Duration = Duration::from_millis(100);

/// Refuses a data directory whose parts contradict each other or the settings.
pub(crate) fn check(member: &Member, formation: Option<&Formation>, state: &StateMachine) -> Result<(), StartError> {
    let last = member.log.last().index();
    let Some(formation) = formation else {
        // The first entry alone is what an interrupted formation leaves.
        if last > Some(0) || member.log.log.vote().is_some() || state.last_applied().is_some() {
            return Err(StartError::Damaged("it holds data, but its identity file says that it is new"));
        }
        return Ok(());
    };
    if last.is_none() {
        return Err(StartError::Damaged("its recovery log is missing; empty the directory to start as a new member"));
    }
    let (formed, configured) = (names(formation), member.settings.names());
    if formed != configured {
        return Err(StartError::OtherMembers { formed: formed.join(", "), configured: configured.join(", ") });
    }
    Ok(())
}

fn names(formation: &Formation) -> Vec<String> {
    let mut names: Vec<_> = formation.founders.values().cloned().collect();
    names.sort();
    names
}

/// Waits until this empty member belongs to a queue manager, and its disk says so.
pub(crate) async fn form(member: &Member, directory: Arc<DataDirectory>) -> io::Result<Formation> {
    let formation = loop {
        let identity = u128::from(random()?) << 64 | u128::from(random()?);
        match decide(member, &member.peers.survey().await, identity) {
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
    let payload = EntryPayload::Membership(formation.founders.clone().into());
    member.log.clone().begin_with(Entry { log_id: wire::log_id(0, 0, 0), payload }).await?;
    let identity = Identity { formation: Some(formation.clone()), ..directory.identity.clone() };
    unblock(move || directory.record(&identity)).await?;
    let Settings { queue_manager, .. } = &member.settings;
    tracing::info!("formed queue manager {queue_manager} with members {}", names(&formation).join(", "));
    Ok(formation)
}

/// The deliberate bug of `Mutant::WipedMemberVotes`: an empty member takes the id that its name had at first.
pub(crate) async fn pose_as_old_self(settings: &Settings, directory: &mut DataDirectory) {
    let Some(peers) = Peers::new(settings).ok().filter(|_| directory.identity.formation.is_none()) else { return };
    let founders = peers.survey().await.into_iter().filter_map(|(_, it)| it.ok()?.formed()).flat_map(|it| it.founders);
    if let Some((id, _)) = founders.into_iter().find(|(_, name)| *name == settings.name) {
        directory.identity.id = id;
    }
}

/// The formation to record, or what is awaited.
fn decide(member: &Member, survey: &Survey, identity: u128) -> Result<Formation, String> {
    let settings = &member.settings;
    let mut founders = vec![(member.id, settings.name.clone())];
    let mut obstacles = Vec::new();
    let mut formed_without_us = false;
    for (peer, answer) in survey {
        match agreeing(settings, peer, answer) {
            Ok(description) => match description.formed() {
                Some(formation) if formation.founders.get(&member.id) == Some(&settings.name) => return Ok(formation),
                Some(_) => formed_without_us = true,
                None => founders.push((description.id, peer.name.clone())),
            },
            Err(obstacle) => obstacles.push(obstacle),
        }
    }
    if formed_without_us {
        return Err(format!(
            "admission: queue manager {} already exists and member {} has a new data directory, so it may not vote",
            settings.queue_manager, settings.name
        ));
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

/// A peer's description if its settings agree with ours, or else what is wrong, in words.
pub(crate) fn agreeing<'a>(
    settings: &Settings,
    peer: &Peer,
    answer: &'a Result<Description, tonic::Status>,
) -> Result<&'a Description, String> {
    let problem = match answer {
        Err(status) => format!("is unreachable ({})", cause(status)),
        Ok(it) if it.protocol != wire::PROTOCOL => {
            format!("speaks replication protocol {}, not {}", it.protocol, wire::PROTOCOL)
        }
        Ok(it) if it.queue_manager != settings.queue_manager => format!("serves queue manager {:?}", it.queue_manager),
        Ok(it) if it.name != peer.name => format!("calls itself {:?}", it.name),
        Ok(it) if it.members != settings.names() => format!("lists other members, {:?}", it.members),
        Ok(it) if it.stopped => "has stopped".to_owned(),
        Ok(it) => return Ok(it),
    };
    Err(format!("{} at {} {problem}", peer.name, peer.address))
}
