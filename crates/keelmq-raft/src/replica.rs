//! The server's handle on replication.

use std::marker::PhantomData;
use std::sync::Arc;

use bytes::Bytes;
use openraft::ReadPolicy;
use tokio::sync::watch;

use crate::member::{Life, Member};
use crate::peers::is_wildcard;
use crate::types::{Payload, Receipt};
use crate::{Change, ChangeError, DataDirectory, Leadership, Machine, ReplicationService, Settings, Status, Term};
use crate::{Failure, HandOverError, MAX_PAYLOAD_BYTES, NotLeading, StartError, Stopped};

/// One member's copy of the recovery log. It runs until [`shutdown`](Self::shutdown), or the end of its runtime.
pub struct Replica<M> {
    pub(crate) member: Arc<Member>,
    pub(crate) machine: PhantomData<fn() -> M>,
}

impl<M> Clone for Replica<M> {
    fn clone(&self) -> Self {
        Self { member: self.member.clone(), machine: PhantomData }
    }
}

impl<M: Machine> Replica<M> {
    /// Recovers from the directory, and returns without waiting for the other members.
    pub async fn start(directory: DataDirectory, settings: Settings, machine: Arc<M>) -> Result<Self, StartError> {
        Ok(Self { member: Member::start(directory, settings, machine, None).await?, machine: PhantomData })
    }

    /// What the other members call. Serve it at this member's address.
    pub fn service(&self) -> ReplicationService {
        crate::service::service(self.member.clone())
    }

    /// Changes only when the leadership does.
    pub fn leadership(&self) -> watch::Receiver<Leadership> {
        self.member.leadership.subscribe()
    }

    /// Queues an entry behind earlier proposals, to be logged only if `term` still holds. Success shows in
    /// [`Machine::apply`], and failure in [`rejections`](Self::rejections).
    pub async fn propose(&self, term: Term, payload: Bytes) -> Result<(), Stopped> {
        let rejections = self.member.rejections.clone();
        if payload.len() > MAX_PAYLOAD_BYTES {
            tracing::error!("an entry of {} bytes exceeds the limit of {MAX_PAYLOAD_BYTES}", payload.len());
        } else if let Some(raft) = self.member.raft() {
            let receipt = Receipt { rejections, is_rejection: Result::is_err };
            let write = raft.write(Payload::Loaded(payload)).with_leader(term.leader_id()).responder(receipt);
            return write.await.map_err(|_| Stopped);
        }
        rejections.send_modify(|count| *count += 1);
        if self.member.is_running() { Ok(()) } else { Err(Stopped) }
    }

    /// Rises whenever a proposal is rejected, or discarded with its outcome unknown. A later one may still succeed.
    pub fn rejections(&self) -> watch::Receiver<u64> {
        self.member.rejections.subscribe()
    }

    /// Checks with a majority that `term` held at some instant after this call began, and waits until everything that
    /// was committed before then is applied.
    pub async fn confirm(&self, term: Term) -> Result<(), NotLeading> {
        let raft = self.member.raft().ok_or(NotLeading)?;
        let mut leadership = self.leadership();
        let read = tokio::select! {
            biased;
            _ = leadership.wait_for(|now| *now != Leadership::Leading(term)) => return Err(NotLeading),
            read = raft.ensure_linearizable(ReadPolicy::ReadIndex) => read.map_err(|_| NotLeading)?,
        };
        // A leader reads at or after its own first entry.
        if read.log_id().leader_id == term.leader_id() { Ok(()) } else { Err(NotLeading) }
    }

    /// Has [`Machine::checkpoint`] called soon. Asking again before that changes nothing.
    pub fn ask_for_checkpoint(&self) {
        self.member.backlog.ask_for_checkpoint();
    }

    /// The queue manager's identity, once it has formed.
    pub fn identity(&self) -> Option<u128> {
        self.member.identity()
    }

    /// Asks every member directly, and waits a second or two at most.
    pub async fn status(&self) -> Status {
        crate::status::status(&self.member).await
    }

    /// Asks nobody, so what it says of the others may be a second or two old.
    pub fn members_last_seen(&self) -> Vec<crate::MemberStatus> {
        crate::status::last_seen(&self.member)
    }

    /// Touches neither the disk nor the network.
    pub fn vitals(&self) -> crate::Vitals {
        crate::status::vitals(&self.member)
    }

    /// Whether this member votes, is active or follows the active one, and has caught up.
    pub fn is_ready(&self) -> bool {
        self.member.is_ready()
    }

    /// The addresses of the other members that vote.
    pub fn other_voters(&self) -> Vec<String> {
        let Some(metrics) = self.member.metrics() else { return Vec::new() };
        let voters = metrics.membership_config.voter_ids().filter_map(|id| self.member.peers.with_id(id, &metrics));
        let addresses: std::collections::BTreeSet<_> = voters.map(|peer| peer.address.clone()).collect();
        addresses.into_iter().collect()
    }

    /// The addresses of all the members that vote. This one's is left out if nobody could call it there.
    pub fn voters(&self) -> Vec<String> {
        let own = Some(self.member.settings.own_address()).filter(|own| !own.is_empty() && !is_wildcard(own));
        self.other_voters().into_iter().chain(own.map(String::from)).collect()
    }

    /// Tells the others how much room this member's disk has, and returns the least among all that answer.
    pub fn share_free_bytes(&self, own: u64) -> u64 {
        *self.member.free_bytes.lock() = Some(own);
        let sightings = self.member.sightings.borrow();
        let others = sightings.iter().filter(|it| it.id != self.member.id);
        others.filter_map(|it| it.sound()?.free_bytes).fold(own, u64::min)
    }

    /// The format level that every member could read when it was last asked, or what is wrong with one, in words.
    pub fn common_format_level(&self) -> Result<u32, String> {
        let (own, sightings) = (self.member.settings.tuning.format_level, self.member.sightings.borrow());
        if sightings.is_empty() {
            return Err("the other members have not been asked yet".into());
        }
        sightings.iter().try_fold(own, |lowest, it| Ok(lowest.min(it.answer.as_ref()?.format_level)))
    }

    /// Ends the replica, soon, with [`Failure::Damaged`].
    pub fn report_damage(&self, cause: &str) {
        self.member.log.damage.get_or_init(|| cause.to_owned());
    }

    /// Takes the next step of a change. Call it, on whichever member is active, until it succeeds or is refused.
    pub async fn change_members(&self, change: &Change) -> Result<(), ChangeError> {
        crate::change::step(&self.member, change).await
    }

    /// Makes the named member active, or else the first standby to be caught up, and returns its name. Work is not
    /// interrupted unless there is a fit successor. It takes a few seconds at worst.
    pub async fn hand_over(&self, to: Option<&str>) -> Result<String, HandOverError> {
        crate::hand_over::on_request(&self.member, to).await
    }

    /// Resolves if the replica cannot go on, and never after a clean shutdown.
    pub async fn stopped(&self) -> Failure {
        let mut life = self.member.life.subscribe();
        loop {
            if let Life::Failed(failure) = &*life.borrow_and_update() {
                return failure.clone();
            }
            // The sender lives as long as `self`.
            drop(life.changed().await);
        }
    }

    /// Stops replication, flushes the log and unlocks the data directory. It does not hand over, and it waits for a
    /// hung disk.
    pub async fn shutdown(&self) {
        self.member.shut_down().await;
    }
}
