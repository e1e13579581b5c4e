//! Turns Raft's metrics into what the server needs to know: who leads, and whether this member has caught up.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::watch::WatchReceiver;
use tokio::time::{Instant, sleep};

use crate::member::Member;
use crate::types::{Metrics, Raft};
use crate::{Term, hand_over};

/// A member is in sync while it has applied all that was committed this long ago.
const SYNC_LAG: Duration = Duration::from_secs(1);

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Leadership {
    Unknown,
    /// This member leads, has heard from a majority within the lease, and its disk works. Entries of earlier terms
    /// may not be applied yet: they are once `confirm` returns, or a proposal of this term is applied.
    Leading(Term),
    Following {
        name: String,
        address: String,
        term: Term,
    },
}

impl Leadership {
    pub(crate) fn term(&self) -> Option<Term> {
        match self {
            Self::Unknown => None,
            Self::Leading(term) | Self::Following { term, .. } => Some(*term),
        }
    }
}

pub(crate) async fn run(member: Arc<Member>, raft: Raft) {
    let mut watched = raft.metrics();
    let mut votes = raft.watch_vote_progress();
    let mut rejections = member.rejections.subscribe();
    let mut progress = Progress::default();
    let mut announced = Leadership::Unknown;
    loop {
        let metrics = watched.borrow_and_update().clone();
        if let Err(fatal) = &metrics.running_state {
            return member.break_down(fatal);
        }
        if let Some(damage) = member.log.damage.get() {
            return member.break_down(damage);
        }
        member.witness.note_acknowledged(&metrics);
        let voters = metrics.committed_membership_config.get_joint_config();
        member.votes.store(voters.iter().all(|ids| ids.contains(&member.id)), Relaxed);
        let disk_hangs =
            member.log.log.oldest_unsynced().is_some_and(|since| since.elapsed() > member.settings.tuning.disk_timeout);
        let leadership = leadership(&member, &metrics, disk_hangs);
        let ready = progress.is_in_sync(&metrics, &leadership) && !disk_hangs;
        member.ready.store(ready && member.is_running(), Relaxed);
        member.publish(leadership.clone());
        if leadership != announced {
            announce(&member, &announced, &leadership, &metrics, disk_hangs);
            announced = leadership;
        }
        if disk_hangs && metrics.state.is_leader() {
            hand_over::from_hung_disk(&member, &raft, &metrics).await;
        }
        // Metrics change with every entry, so a member that is settled looks only now and then.
        let open = tokio::select! {
            changed = watched.changed(), if !ready => changed.is_ok(),
            changed = votes.changed() => changed.is_ok(),
            _ = rejections.changed() => true,
            () = sleep(member.settings.tuning.heartbeat) => true,
        };
        if !open {
            let cause = watched.borrow_watched().running_state.clone().err();
            return member
                .break_down(cause.map_or_else(|| "Raft ended unexpectedly".to_owned(), |fatal| fatal.to_string()));
        }
    }
}

fn leadership(member: &Member, metrics: &Metrics, disk_hangs: bool) -> Leadership {
    let tuning = &member.settings.tuning;
    let leader = metrics.vote.leader_id.node_id;
    // The vote in the metrics is the one on the disk, and Raft may be a step further.
    if !metrics.vote.committed || metrics.current_leader != Some(leader) {
        return Leadership::Unknown;
    }
    let term = Term::of(&metrics.vote.leader_id);
    let written_off = member.written_off.lock().filter(|(over, _)| *over == term).map(|(_, since)| since);
    if metrics.state.is_leader() {
        let alone = metrics.membership_config.voter_ids().count() == 1;
        let heard = alone || metrics.last_quorum_acked.is_some_and(|at| instant(at).elapsed() < tuning.election_max);
        let leading = heard && !disk_hangs && written_off.is_none();
        return if leading { Leadership::Leading(term) } else { Leadership::Unknown };
    }
    let contact = metrics.last_leader_contact.map(instant);
    let heard =
        contact > written_off && contact.is_some_and(|at| at.elapsed() < tuning.election_max + tuning.election_min);
    match member.peers.with_id(leader, metrics) {
        Some(peer) if heard => Leadership::Following { name: peer.name.clone(), address: peer.address.clone(), term },
        _ => Leadership::Unknown,
    }
}

pub(crate) fn instant(at: openraft::type_config::alias::SerdeInstantOf<crate::types::Types>) -> Instant {
    Instant::now() - openraft::Instant::elapsed(&at.into_inner())
}

fn announce(member: &Member, old: &Leadership, new: &Leadership, metrics: &Metrics, disk_hangs: bool) {
    match (old, new) {
        (_, Leadership::Leading(term)) => tracing::info!("became active, in term {}", term.number()),
        (_, Leadership::Following { name, term, .. }) => tracing::info!("following {name}, in term {}", term.number()),
        (Leadership::Following { name, .. }, _) => {
            tracing::info!("{name} is no longer active; waiting for an election")
        }
        _ if disk_hangs => tracing::warn!("no longer active: the disk does not answer"),
        (Leadership::Leading(term), _) if member.is_written_off(*term) => {}
        _ if metrics.state.is_leader() => tracing::warn!("no longer active: waiting for a majority of the members"),
        _ => tracing::info!("no longer active: another member has called an election"),
    }
}

/// Measures lag in time, since a count of entries says little under load.
#[derive(Default)]
struct Progress {
    /// A commit index that is yet to be applied, and when it was seen.
    goal: Option<(Option<u64>, Instant)>,
    /// Everything committed before this is applied.
    complete_at: Option<Instant>,
}

impl Progress {
    fn is_in_sync(&mut self, metrics: &Metrics, leadership: &Leadership) -> bool {
        let applied = metrics.last_applied.index();
        let latest = (metrics.cluster_committed.index(), Instant::now());
        // Until an entry of the current term is applied, the commit index itself may be out of date.
        let term = leadership.term();
        if term.is_none() || term != metrics.last_applied.map(|applied| Term::of(&applied.leader_id)) {
            *self = Self::default();
            return false;
        }
        if let Some((_, seen)) = [Some(latest), self.goal].into_iter().flatten().find(|(index, _)| *index <= applied) {
            *self = Self { goal: None, complete_at: Some(seen) };
        }
        self.goal.get_or_insert(latest);
        self.complete_at.is_some_and(|at| at.elapsed() < SYNC_LAG)
    }
}
