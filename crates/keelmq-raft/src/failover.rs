//! Elects at once when the leader is known to be gone, instead of waiting for its lease to run out.
//!
//! A wrong guess is harmless. Reads never rely on the lease, and the campaign starts with a pre-vote, which the
//! members that still hear the leader refuse.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use openraft::errors::Fatal;
use openraft::raft::TransferLeaderRequest;
use tokio::net::TcpStream;
use tokio::time::{sleep, timeout};

use crate::Term;
use crate::member::Member;
use crate::network::pauses;
use crate::peers::Peer;
use crate::types::{Raft, Types, Vote};

/// Probing and campaigning are each given this many tries, about half a second. Raft's timers take over after that.
const ATTEMPTS: usize = 12;
const LONGEST_PAUSE: Duration = Duration::from_millis(64);
/// Members campaign in turn, highest id first, since that one would win a tie.
const STAGGER: Duration = Duration::from_millis(3);
const CONNECT_TIMEOUT: Duration = Duration::from_millis(200);

pub(crate) async fn run(member: Arc<Member>, raft: Raft) {
    member.until_vetted().await;
    let mut starting = true;
    // The monitor reports why Raft has stopped.
    while look(&member, &raft, std::mem::take(&mut starting)).await.is_ok() {
        member.stream_ended.notified().await;
    }
}

/// Asks Raft itself: its metrics lag while a vote is being written.
async fn current_vote(raft: &Raft) -> Result<Vote, Fatal<Types>> {
    raft.with_raft_state(|state| *state.vote_ref()).await
}

async fn look(member: &Member, raft: &Raft, starting: bool) -> Result<(), Fatal<Types>> {
    let vote = current_vote(raft).await?;
    if !vote.committed {
        return if starting { campaign(member, raft, vote).await } else { Ok(()) };
    }
    let leader = vote.leader_id.node_id;
    let Some(peer) = member.metrics().and_then(|metrics| member.peers.with_id(leader, &metrics)) else {
        return Ok(());
    };
    let mut pauses = pauses(LONGEST_PAUSE).take(ATTEMPTS);
    loop {
        match (is_gone(&peer, leader, starting).await, pauses.next()) {
            (Some(true), _) => break,
            (None, Some(pause)) if current_vote(raft).await? == vote => sleep(pause).await,
            _ => return Ok(()),
        }
    }
    member.write_off(Term::of(&vote.leader_id));
    // A transfer to anyone but ourselves drops our lease and does nothing else. It is the only call that does.
    drop(raft.handle_transfer_leader(TransferLeaderRequest::new(vote, leader, None)).await?);
    campaign(member, raft, vote).await
}

/// `None` when it cannot be told yet: a dying process may reset its connections before it closes its port.
async fn is_gone(peer: &Peer, id: u64, starting: bool) -> Option<bool> {
    if let Ok(it) = peer.describe().await {
        // A running leader that has stepped down knows of an election already, and a second one would only disturb it.
        return Some(it.stopped || it.id != id || !it.unfit.is_empty() || (starting && !it.elected));
    }
    let connected = timeout(CONNECT_TIMEOUT, TcpStream::connect(&peer.address)).await.ok()?;
    connected.is_err_and(|error| error.kind() == io::ErrorKind::ConnectionRefused).then_some(true)
}

/// Repeats the pre-vote, because the others refuse it until they have noticed too. It stops as soon as a real election
/// begins, which a slow disk or link must be left to finish.
async fn campaign(member: &Member, raft: &Raft, vote: Vote) -> Result<(), Fatal<Types>> {
    let is_ahead = |id: &u64| *id > member.id && *id != vote.leader_id.node_id;
    let ahead = raft.voter_ids().filter(is_ahead).count() as u32;
    if ahead > 0 {
        sleep(STAGGER * ahead).await;
    }
    for pause in pauses(LONGEST_PAUSE).take(ATTEMPTS) {
        let voting = member.voting.lock().await;
        if current_vote(raft).await? != vote {
            break;
        }
        raft.trigger().elect(true).await?;
        drop(voting);
        sleep(pause).await;
    }
    Ok(())
}
