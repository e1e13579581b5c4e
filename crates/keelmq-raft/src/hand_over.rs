//! Passes the leadership on deliberately.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use futures_util::future::select_ok;
use openraft::LogIdOptionExt;
use tokio::time::timeout;

use crate::member::Member;
use crate::peers::Peer;
use crate::types::{LogId, Metrics, Raft};
use crate::{HandOverError, Leadership, Term};

/// Work goes on during this wait.
const CATCH_UP_TIMEOUT: Duration = Duration::from_secs(1);
const TAKE_OVER_TIMEOUT: Duration = Duration::from_secs(3);

fn matched(metrics: &Metrics, id: u64) -> Option<LogId> {
    *metrics.replication.as_ref()?.get(&id)?
}

/// A preferred member that is asked to hand over does not take the leadership back.
pub(crate) async fn on_request(member: &Member, to: Option<&str>) -> Result<String, HandOverError> {
    let successor = hand_over(member, to).await?;
    member.yielded.store(successor != member.settings.name, Relaxed);
    Ok(successor)
}

pub(crate) async fn hand_over(member: &Member, to: Option<&str>) -> Result<String, HandOverError> {
    let mut leadership = member.leadership.subscribe();
    let current = leadership.borrow().clone();
    let (Leadership::Leading(term), Some(raft), Some(metrics)) = (current, member.raft(), member.metrics()) else {
        return Err(HandOverError::NotLeading);
    };
    match to {
        Some(name) if name == member.settings.name => return Ok(name.to_owned()),
        Some(name) if metrics.membership_config.nodes().all(|(_, seat)| seat.name != name) => {
            return Err(HandOverError::UnknownMember(name.to_owned()));
        }
        _ => {}
    }
    // Writes stop once a transfer begins, so it begins only when the successor is known to be there and caught up.
    let candidates: Vec<_> = (metrics.membership_config.voter_ids())
        .filter_map(|id| Some((id, member.peers.with_id(id, &metrics)?)))
        .filter(|(_, peer)| to.is_none_or(|name| name == peer.name))
        .map(|(id, peer)| Box::pin(when_fit(raft, id, peer, metrics.last_log_index)))
        .collect();
    let unfit = || to.map_or(HandOverError::NoStandby, |name| HandOverError::NotReady(name.to_owned()));
    if candidates.is_empty() {
        return Err(unfit());
    }
    let (id, wanted) = select_ok(candidates).await.map_err(|()| unfit())?.0;
    if leadership.borrow().term() != Some(term) {
        return Err(HandOverError::NotLeading);
    }
    tracing::info!("handing over to {wanted}");
    member.write_off(term);
    raft.trigger().transfer_leader(id).await.map_err(|_| HandOverError::NotLeading)?;
    let settled = timeout(TAKE_OVER_TIMEOUT, leadership.wait_for(|now| now.term() > Some(term))).await;
    match settled.ok().and_then(Result::ok).as_deref() {
        Some(Leadership::Following { name, .. }) if to.is_none() || *name == wanted => Ok(name.clone()),
        Some(Leadership::Following { name, .. }) => Err(HandOverError::WentElsewhere { wanted, actual: name.clone() }),
        _ => Err(HandOverError::TimedOut(wanted)),
    }
}

/// Resolves when the member has answered, in sync, and holds the log up to `last`.
async fn when_fit(raft: &Raft, id: u64, peer: Arc<Peer>, last: Option<u64>) -> Result<(u64, String), ()> {
    let wait = raft.wait(Some(CATCH_UP_TIMEOUT));
    wait.metrics(|metrics| matched(metrics, id).index() >= last, "hand-over").await.map_err(drop)?;
    let mut pauses = crate::network::pauses(Duration::from_millis(100)).take(14);
    // One that holds the log but is still replaying it would keep clients waiting.
    while !peer.describe().await.ok().filter(|it| it.id == id && !it.stopped).ok_or(())?.in_sync {
        tokio::time::sleep(pauses.next().ok_or(())?).await;
    }
    Ok((id, peer.name.clone()))
}

/// Heartbeats do not touch the disk, so the others would follow this leader for ever. It yields to a member that has
/// written more than it has; if none has, all disks are slow and a change would not help.
pub(crate) async fn from_hung_disk(member: &Member, raft: &Raft, metrics: &Metrics) {
    let term = Term::of(&metrics.vote.leader_id);
    let best = metrics.membership_config.voter_ids().max_by_key(|id| matched(metrics, *id));
    let best = best.filter(|id| matched(metrics, *id) > matched(metrics, member.id));
    if let Some(id) = best.filter(|_| !member.is_written_off(term)) {
        tracing::warn!("handing over, because the disk does not answer");
        member.write_off(term);
        // The monitor, which calls this, notices if Raft has stopped.
        drop(raft.trigger().transfer_leader(id).await);
    }
}
