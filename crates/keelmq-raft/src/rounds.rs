//! Every member keeps asking the others how they are. That is how it finds one that has moved, and how it learns that
//! it has itself been removed or has lost data.

use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use tokio::time::sleep;

use crate::member::Member;
use crate::peers::{Peer, cause};
use crate::proto::Description;
use crate::quarantine::SET_ASIDE;
use crate::types::{Membership, Raft, Seat};
use crate::{Failure, Settings, snapshot, unblock, wire, witness};

const PAUSE: Duration = Duration::from_millis(200);
/// While every member answers and the log stands still.
const IDLE_PAUSE: Duration = Duration::from_millis(600);

/// What was found where one member should be.
#[derive(Clone)]
pub(crate) struct Sighting {
    pub id: u64,
    pub seat: Seat,
    pub address: String,
    /// Of a member of that name, though perhaps with another id. Otherwise what is wrong, in words.
    pub answer: Result<Description, String>,
}

impl Sighting {
    /// The description, if this is the very member, and it takes part.
    pub(crate) fn sound(&self) -> Option<&Description> {
        self.answer.as_ref().ok().filter(|it| it.id == self.id && it.formation.is_some() && it.unfit.is_empty())
    }
}

/// Looks for all of these members at once.
pub(crate) async fn look(member: &Member, membership: &Membership) -> Vec<Sighting> {
    join_all(membership.nodes().map(|(id, seat)| find(member, *id, seat))).await
}

pub(crate) async fn find(member: &Member, id: u64, seat: &Seat) -> Sighting {
    let sighting = |address: &str, answer| Sighting { id, seat: seat.clone(), address: address.to_owned(), answer };
    if id == member.id {
        return sighting(member.settings.own_address(), Ok(member.describe()));
    }
    let Some(usual) = member.peers.resolve(id, seat) else {
        return sighting("", Err(format!("{} has no known address", seat.name)));
    };
    let first = sighting(&usual.address, ask(&member.settings, &usual).await);
    if first.sound().is_some() {
        return first;
    }
    let mut peers = member.peers.candidates(id, seat);
    peers.retain(|peer| peer.address != usual.address);
    let answers = join_all(peers.iter().map(|peer| ask(&member.settings, peer))).await;
    let others = peers.iter().zip(answers).map(|(peer, answer)| sighting(&peer.address, answer));
    let rank = |it: &Sighting| (it.sound().is_none(), it.answer.is_err(), it.address != seat.address);
    let best = others.fold(first, |best, other| if rank(&other) < rank(&best) { other } else { best });
    if best.sound().is_some() {
        member.peers.choose(id, &best.address);
    }
    best
}

/// A peer's description if it is who we take it for, or else what is wrong, in words.
pub(crate) async fn ask(settings: &Settings, peer: &Peer) -> Result<Description, String> {
    let problem = match peer.describe().await {
        Err(status) => format!("is unreachable ({})", cause(&status)),
        Ok(it) if it.protocol != wire::PROTOCOL => {
            format!("speaks replication protocol {}, not {}", it.protocol, wire::PROTOCOL)
        }
        Ok(it) if it.queue_manager != settings.queue_manager => format!("serves queue manager {:?}", it.queue_manager),
        Ok(it) if it.name != peer.name => format!("calls itself {:?}", it.name),
        Ok(it) if it.stopped => "has stopped".to_owned(),
        Ok(it) => return Ok(it),
    };
    Err(format!("{} at {} {problem}", peer.name, peer.address))
}

pub(crate) async fn run(member: Arc<Member>, raft: Raft) {
    // The index of the earliest membership that is known to hold this member.
    let mut joined: Option<u64> = None;
    let mut last_index = None;
    while let Some(metrics) = member.metrics() {
        let stored = metrics.membership_config;
        let sightings = look(&member, stored.membership()).await;
        let answers = sightings.iter().filter_map(|it| it.answer.as_ref().ok());
        let own = member.describe();
        let ours: Vec<_> = answers.chain([&own]).filter(|it| it.identity() == member.identity()).collect();

        member.witness.note(ours.iter().flat_map(|it| it.floors.iter().copied()));
        if !member.check_floor(member.witness.of(member.id)) {
            return;
        }
        member.witness.keep_only(|id| stored.get_node(id).is_some());

        let holds_us = |it: &Description| it.members().any(|(id, _)| id == member.id);
        let logged = stored.get_node(&member.id).and(*stored.log_id()).map(|id| id.index);
        joined = ours.iter().filter(|it| holds_us(it)).map(|it| it.membership_index).chain(logged).chain(joined).min();
        // An id never comes back.
        if joined.is_some_and(|joined| ours.iter().any(|it| it.membership_index > joined && !holds_us(it))) {
            return member.fail(Failure::Removed);
        }

        let is_settled =
            |it: &Sighting| it.sound().is_some_and(|it| it.in_sync && Some(it.applied_index) == last_index);
        let is_idle = sightings.iter().all(is_settled);
        last_index = Some(own.last_index);
        member.sightings.send_replace(sightings);
        if !member.vetted.send_replace(true) {
            raft.runtime_config().elect(true);
        }
        sleep(if is_idle { IDLE_PAUSE } else { PAUSE }).await;
    }
}

/// Apart from the rounds, so that a hung disk does not stop those.
pub(crate) async fn keep_files(member: Arc<Member>, identity: u128) {
    let (mut saved, mut is_rebuilt) = (None, false);
    loop {
        let (path, floors) = (member.settings.directory.clone(), member.witness.all());
        if !is_rebuilt && member.is_ready() {
            is_rebuilt = true;
            let aside = path.join(SET_ASIDE);
            if let Err(error) = unblock(move || snapshot::remove(&aside)).await {
                tracing::warn!("cannot remove the files that were set aside: {error}");
            }
        }
        if saved.replace(floors.clone()).as_ref() != Some(&floors)
            && let Err(error) = unblock(move || witness::save(&path, identity, floors)).await
        {
            tracing::debug!("cannot save what the members have acknowledged: {error}");
        }
        sleep(PAUSE).await;
    }
}
