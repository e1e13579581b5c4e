//! An operator's changes to the membership. Each call takes one step, and is repeated until none is left.

use crate::ChangeError;
use crate::member::Member;
use crate::proto::Description;
use crate::rounds::{self, Sighting};
use crate::settings::MOST_MEMBERS;
use crate::steward::{Offers, Step, Turn, wait};

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Change {
    Add {
        name: String,
        address: String,
    },
    Remove {
        name: String,
    },
    /// `old` is the id that is to go, so that asking again never rebuilds the member twice.
    Replace {
        name: String,
        address: Option<String>,
        old: u64,
    },
}

fn refuse<T>(reason: String) -> Step<T> {
    Err(ChangeError::Refused(reason))
}

pub(crate) async fn step(member: &Member, change: &Change) -> Step {
    let mut offers = member.offers.lock().await;
    let metrics = member.metrics().ok_or(ChangeError::NotLeading)?;
    let turn = Turn::new(member, rounds::look(member, metrics.membership_config.membership()).await)?;
    if turn.is_joint() {
        return wait("the last change to finish");
    }
    match change {
        Change::Add { name, address } => add(&turn, name, address, &mut offers).await,
        Change::Remove { name } => remove(&turn, name).await,
        Change::Replace { name, address, old } => replace(&turn, name, address.as_deref(), *old, &mut offers).await,
    }
}

fn is_at(sighting: &Sighting, address: &str) -> bool {
    sighting.address == address || sighting.seat.address == address
}

fn catching_up(learner: &Sighting) -> Step {
    match &learner.answer {
        Ok(_) => wait(format!("{} to catch up", learner.seat.name)),
        Err(problem) => wait(format!("a member: {problem}")),
    }
}

fn check_unused(turn: &Turn<'_>, name: &str, address: &str) -> Step {
    match turn.sightings.iter().find(|it| it.seat.name != name && is_at(it, address)) {
        Some(other) => refuse(format!("{address} is the address of member {}", other.seat.name)),
        None => Ok(()),
    }
}

fn is_foreign(turn: &Turn<'_>, it: &Description) -> bool {
    it.identity().is_some_and(|identity| Some(identity) != turn.member.identity())
}

async fn add(turn: &Turn<'_>, name: &str, address: &str, offers: &mut Offers) -> Step {
    match turn.named(name) {
        (Some(voter), _) if is_at(voter, address) => return Ok(()),
        (_, Some(learner)) if is_at(learner, address) => return catching_up(learner),
        (Some(other), _) | (_, Some(other)) => {
            return refuse(format!("{name} is a member already, at {}; `member replace` moves it", other.address));
        }
        (None, None) => {}
    }
    check_unused(turn, name, address)?;
    let names: std::collections::BTreeSet<_> = turn.sightings.iter().map(|it| &it.seat.name).collect();
    if names.len() >= MOST_MEMBERS {
        return refuse(format!("a queue manager has at most {MOST_MEMBERS} members; remove one first"));
    }
    let it = turn.ask(name, address).await?;
    if is_foreign(turn, &it) {
        return refuse(format!(
            "{name} at {address} holds the data of another queue manager of the same name; \
             start it with --join on an empty data directory"
        ));
    }
    turn.enrol(address, &it, false, offers).await?;
    wait(format!("{name} to join"))
}

async fn remove(turn: &Turn<'_>, name: &str) -> Step {
    let mut voters = turn.voters();
    match turn.named(name) {
        (None, None) => return Ok(()),
        (None, Some(_)) => {}
        (Some(voter), _) => {
            voters.remove(&voter.id);
            if voters.is_empty() {
                return refuse(format!("{name} is the only member"));
            }
            turn.check_majority(&voters, None)?;
            if voter.id == turn.member.id {
                return turn.step_aside().await;
            }
        }
    }
    turn.write(vec![voters], |_, seat| seat.name != name, None).await?;
    tracing::info!("member {name} has been removed");
    Ok(())
}

async fn replace(turn: &Turn<'_>, name: &str, address: Option<&str>, old: u64, offers: &mut Offers) -> Step {
    let is_placed = |it: &Sighting| address.is_none_or(|address| is_at(it, address));
    let current = match turn.named(name) {
        (None, None) => return refuse(format!("there is no member named {name}")),
        (Some(voter), None) if voter.id != old && is_placed(voter) => return Ok(()),
        (_, Some(learner)) if learner.id != old && is_placed(learner) => return catching_up(learner),
        (Some(current), _) | (None, Some(current)) => current,
    };
    let address = address.unwrap_or(&current.address);
    check_unused(turn, name, address)?;
    let voters = turn.voters();
    if voters.contains(&current.id) && (is_at(current, address) || current.id == turn.member.id) {
        turn.check_majority(&voters, Some(current.id))?;
    }
    if current.id == turn.member.id {
        return turn.step_aside().await;
    }
    let it = turn.ask(name, address).await?;
    if voters.contains(&it.id) {
        // It may be the same member under another address.
        turn.check_majority(&voters, Some(it.id))?;
    }
    turn.enrol(address, &it, is_foreign(turn, &it), offers).await?;
    wait(format!("{name} to start afresh"))
}
