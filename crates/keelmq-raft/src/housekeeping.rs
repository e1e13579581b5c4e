//! Starts checkpoints, and trims the log behind them.

use std::sync::Arc;
use std::time::Duration;

use openraft::LogIdOptionExt;
use openraft::async_runtime::watch::WatchReceiver;
use openraft::errors::Fatal;
use tokio::time::{Instant, sleep};

use crate::member::Member;
use crate::monitor::instant;
use crate::state_machine::Backlog;
use crate::types::{Metrics, Raft, Types};

const PAUSE: Duration = Duration::from_millis(250);

pub(crate) async fn run(member: Arc<Member>, raft: Raft) {
    // The monitor reports why Raft has stopped.
    drop(keep_house(&member, &raft, &member.backlog).await);
}

async fn keep_house(member: &Member, raft: &Raft, backlog: &Backlog) -> Result<(), Fatal<Types>> {
    let mut checkpoints = raft.watch_snapshot_progress();
    let (mut checkpointed, mut clean_at) = (None, Instant::now());
    loop {
        let metrics = raft.metrics().borrow_watched().clone();
        if backlog.entries() == 0 || checkpointed != metrics.snapshot {
            (checkpointed, clean_at) = (metrics.snapshot, Instant::now());
        }
        // What a checkpoint holds is no longer in memory, unless the log's cache keeps it there.
        if let Some(index) = metrics.snapshot.index().filter(|_| backlog.entries() == 0) {
            member.log.log.uncache_through(index);
        }
        // Disk space comes back only at a checkpoint, and a trickle of refused puts must not put that off.
        if clean_at.elapsed() >= member.settings.tuning.checkpoint_age || backlog.is_due() {
            raft.trigger().snapshot().await?;
        }
        if let Some(index) = trimmable(member, &metrics).filter(|index| Some(*index) > metrics.purged.index()) {
            raft.trigger().purge_log(index).await?;
        }
        tokio::select! {
            changed = checkpoints.changed() => changed.map_err(|_| Fatal::Stopped)?,
            () = backlog.became_due.notified() => {}
            () = sleep(PAUSE) => {}
        }
    }
}

/// The last entry that may go.
fn trimmable(member: &Member, metrics: &Metrics) -> Option<u64> {
    let (log, tuning) = (&member.log.log, &member.settings.tuning);
    let mut last = metrics.snapshot.index().min(log.index_keeping(tuning.keep_bytes));
    // A member that is catching up keeps its place, within a limit. Otherwise it would finish one snapshot only to
    // need the next.
    for (id, matched) in metrics.replication.iter().flatten() {
        let Some(peer) = member.peers.with_id(*id, metrics) else { continue };
        let sent = *peer.snapshot.lock();
        let answered = metrics.heartbeat.as_ref().and_then(|answers| *answers.get(id)?).map(instant);
        let seen = answered.max(sent.map(|sent| sent.seen));
        let has = matched.index().max(sent.map(|sent| sent.index));
        if seen.is_some_and(|at| at.elapsed() < tuning.catch_up_patience) {
            let limit = tuning.catch_up_bytes.saturating_add(sent.map_or(0, |sent| sent.bytes));
            last = last.min(has.max(log.index_keeping(limit)));
        }
    }
    last
}
