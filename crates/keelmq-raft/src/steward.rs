//! The active member's care of the membership: it admits members that have lost their data, makes voters of learners
//! that have caught up, and finishes what its predecessor began.
//!
//! Each step follows from the replicated membership and from what the members say, so any leader can take the next.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;
use std::time::Duration;

use openraft::type_config::alias::StoredMembershipOf;
use openraft::{ChangeMembers, EntryPayload, Precondition, ReadPolicy};
use tokio::time::timeout;

use crate::member::Member;
use crate::peers::{Peer, cause, within};
use crate::proto::{AdmitRequest, Description};
use crate::rounds::{self, Sighting};
use crate::types::{Membership, Raft, Seat, Types};
use crate::{ChangeError, Leadership, Term, hand_over, wire};

const STEP_TIMEOUT: Duration = Duration::from_secs(3);

/// The ids that this member has given out, by address, and that are not in the membership yet. No other id is ever
/// added, so none is used twice, whatever old disk turns up.
pub(crate) type Offers = HashMap<String, u64>;

pub(crate) type Step<T = ()> = Result<T, ChangeError>;

pub(crate) fn wait<T>(reason: impl Into<String>) -> Step<T> {
    Err(ChangeError::Waiting(reason.into()))
}

pub(crate) async fn run(member: Arc<Member>) {
    let mut rounds = member.sightings.subscribe();
    while rounds.changed().await.is_ok() {
        let sightings = rounds.borrow_and_update().clone();
        let mut offers = member.offers.lock().await;
        if let Ok(turn) = Turn::new(&member, sightings)
            && let Err(error) = turn.tend(&mut offers).await
        {
            tracing::debug!("the membership is left as it is: {error}");
        }
    }
}

/// One chance to change the membership. It fails if the membership or the leader has changed since it began.
pub(crate) struct Turn<'a> {
    pub member: &'a Member,
    raft: &'a Raft,
    term: Term,
    stored: Arc<StoredMembershipOf<Types>>,
    pub sightings: Vec<Sighting>,
}

impl<'a> Turn<'a> {
    pub(crate) fn new(member: &'a Member, sightings: Vec<Sighting>) -> Step<Self> {
        let leadership = member.leadership.borrow().clone();
        let (Leadership::Leading(term), Some(raft), Some(metrics)) = (leadership, member.raft(), member.metrics())
        else {
            return Err(ChangeError::NotLeading);
        };
        let stored = metrics.membership_config;
        if stored.log_id() != metrics.committed_membership_config.log_id()
            || !stored.nodes().eq(sightings.iter().map(|it| (&it.id, &it.seat)))
        {
            return wait("the last change to be committed");
        }
        Ok(Self { member, raft, term, stored, sightings })
    }

    pub(crate) fn voters(&self) -> BTreeSet<u64> {
        self.stored.voter_ids().collect()
    }

    pub(crate) fn is_joint(&self) -> bool {
        self.stored.get_joint_config().len() > 1
    }

    /// The member of this name that votes, and the one that is catching up.
    pub(crate) fn named(&self, name: &str) -> (Option<&Sighting>, Option<&Sighting>) {
        let voters = self.voters();
        let find = |votes| self.sightings.iter().find(|it| it.seat.name == name && voters.contains(&it.id) == votes);
        (find(true), find(false))
    }

    /// Checks that a majority of `voters` would be left to serve, not counting `without`.
    pub(crate) fn check_majority(&self, voters: &BTreeSet<u64>, without: Option<u64>) -> Step {
        let counted = self.sightings.iter().filter(|it| voters.contains(&it.id) && Some(it.id) != without);
        let sound: Vec<_> = counted.filter_map(Sighting::sound).collect();
        let (found, needed) = (sound.len(), voters.len() / 2 + 1);
        if found < needed {
            return Err(ChangeError::Refused(format!(
                "that would lose the majority: {needed} of {} members must be working, and {found} would be",
                voters.len()
            )));
        }
        if sound.iter().filter(|it| it.in_sync).count() < needed { wait("the standbys to catch up") } else { Ok(()) }
    }

    async fn tend(&self, offers: &mut Offers) -> Step {
        if let [_, .., new] = &self.stored.get_joint_config()[..] {
            let voters = self.voters();
            return self.write(vec![new.clone()], |id, _| new.contains(&id) || !voters.contains(&id), None).await;
        }
        for sighting in &self.sightings {
            let (voter, learner) = self.named(&sighting.seat.name);
            let step = match (sighting.sound(), &sighting.answer) {
                _ if learner.is_some_and(|learner| learner.id != sighting.id) => continue,
                (Some(it), _) if learner.is_some() && it.in_sync => self.promote(sighting, voter).await,
                (Some(_), _) if self.has_moved(sighting).await => self.record_address(sighting).await,
                (None, Ok(it)) if self.needs_rebuilding(sighting, it, offers) => {
                    self.enrol(&sighting.address, it, false, offers).await
                }
                _ => continue,
            };
            // One member that is stuck must not hold up the others.
            match step {
                Ok(()) => break,
                Err(error) => tracing::debug!("member {}: {error}", sighting.seat.name),
            }
        }
        Ok(())
    }

    fn needs_rebuilding(&self, sighting: &Sighting, it: &Description, offers: &Offers) -> bool {
        let is_ours = it.identity().is_none_or(|identity| Some(identity) == self.member.identity());
        let is_offered = offers.get(&sighting.address) == Some(&it.id);
        if it.unfit.is_empty() && self.stored.get_node(&it.id).is_some() {
            return false;
        }
        // One that was replaced by a member elsewhere may still be running where an outdated list says.
        let was_replaced = it.removed || (it.last_index > 0 && !is_offered);
        is_ours && (!was_replaced || sighting.address == sighting.seat.address)
    }

    /// Gives the member at `address` a new id, or adds it as a learner if it has taken one.
    pub(crate) async fn enrol(&self, address: &str, it: &Description, force: bool, offers: &mut Offers) -> Step {
        let (member, name) = (self.member, &it.name);
        if it.unfit.is_empty() && offers.get(address) == Some(&it.id) {
            offers.remove(address);
            member.peers.choose(it.id, address);
            let (voters, seat) = (self.voters(), Seat { name: name.clone(), address: address.to_owned() });
            let keep = |id, seat: &Seat| voters.contains(&id) || seat.name != *name;
            self.write(vec![voters.clone()], keep, Some((it.id, seat))).await?;
            tracing::info!("member {name} at {address} has joined as a learner");
            return Ok(());
        }
        // A leader that has been deposed must not make anyone give up data.
        let read = timeout(STEP_TIMEOUT, self.raft.ensure_linearizable(ReadPolicy::ReadIndex)).await;
        if !matches!(read, Ok(Ok(read)) if read.log_id().leader_id == self.term.leader_id()) {
            return Err(ChangeError::NotLeading);
        }
        let new_id = crate::random().or_else(|error| wait(error.to_string()))?;
        let request = AdmitRequest {
            identity: wire::identity_bytes(member.identity().unwrap_or_default()),
            term: self.term.number(),
            id: it.id,
            new_id: *offers.entry(address.to_owned()).or_insert(new_id),
            force,
        };
        let admitted = within(STEP_TIMEOUT, self.peer(name, address)?.client().admit(request)).await;
        admitted.map(drop).or_else(|status| wait(format!("{name} to be admitted ({})", cause(&status))))
    }

    pub(crate) fn peer(&self, name: &str, address: &str) -> Step<Arc<Peer>> {
        self.member.peers.at(name, address).map_err(ChangeError::Refused)
    }

    async fn promote(&self, learner: &Sighting, old: Option<&Sighting>) -> Step {
        let (before, old) = (self.voters(), old.map(|old| old.id));
        let after: BTreeSet<_> = before.iter().copied().filter(|id| Some(*id) != old).chain([learner.id]).collect();
        self.check_majority(&after, None)?;
        if old == Some(self.member.id) {
            return self.step_aside().await;
        }
        // Majorities overlap when one voter is added, but not when one is exchanged.
        self.write(if old.is_some() { vec![before, after] } else { vec![after] }, |_, _| true, None).await?;
        tracing::info!("member {} has caught up, and votes", learner.seat.name);
        Ok(())
    }

    pub(crate) async fn step_aside<T>(&self) -> Step<T> {
        match hand_over::on_request(self.member, None).await {
            Ok(successor) => wait(format!("{successor} to take over")),
            Err(error) => wait(format!("another member to take over ({error})")),
        }
    }

    /// Whether the member answers where it was found, and not at its replicated address.
    async fn has_moved(&self, Sighting { id, seat, address, .. }: &Sighting) -> bool {
        let answers_at = async |address| match self.peer(&seat.name, address) {
            Ok(peer) => peer.describe().await.is_ok_and(|it| it.id == *id),
            Err(_) => false,
        };
        if self.sightings.len() == 1 || *address == seat.address || crate::peers::is_wildcard(address) {
            return false;
        }
        seat.address.is_empty() || (!answers_at(&seat.address).await && answers_at(address).await)
    }

    async fn record_address(&self, Sighting { id, seat, address, .. }: &Sighting) -> Step {
        let mut seats = BTreeMap::from([(*id, Seat { address: address.clone(), ..seat.clone() })]);
        // The founders' addresses go in one entry.
        for other in self.sightings.iter().filter(|it| it.seat.address.is_empty()) {
            if !crate::peers::is_wildcard(&other.address) {
                seats.insert(other.id, Seat { address: other.address.clone(), ..other.seat.clone() });
            }
        }
        committed(self.raft.change_membership_if(ChangeMembers::SetNodes(seats), true, self.preconditions())).await
    }

    pub(crate) async fn write(
        &self,
        voters: Vec<BTreeSet<u64>>,
        keep: impl Fn(u64, &Seat) -> bool,
        new: Option<(u64, Seat)>,
    ) -> Step {
        let kept = self.stored.nodes().filter(|(id, seat)| keep(**id, seat)).map(|(id, seat)| (*id, seat.clone()));
        let membership = Membership::new(voters, kept.chain(new).collect::<BTreeMap<_, _>>());
        let membership = membership.map_err(|error| ChangeError::Refused(error.to_string()))?;
        committed(self.raft.append_membership(membership, EntryPayload::Blank, self.preconditions())).await
    }

    fn preconditions(&self) -> [Precondition<Types>; 2] {
        [
            Precondition::CommittedLeaderId { committed_leader_id: self.term.leader_id() },
            Precondition::LastMembershipLogId { last_membership_log_id: *self.stored.log_id() },
        ]
    }

    pub(crate) async fn ask(&self, name: &str, address: &str) -> Step<Description> {
        let peer = self.peer(name, address)?;
        rounds::ask(&self.member.settings, &peer).await.or_else(|problem| wait(format!("a member: {problem}")))
    }
}

async fn committed<T, E>(change: impl Future<Output = Result<T, E>>) -> Step {
    match timeout(STEP_TIMEOUT, change).await {
        Ok(Ok(_)) => Ok(()),
        _ => wait("the change to be committed"),
    }
}
