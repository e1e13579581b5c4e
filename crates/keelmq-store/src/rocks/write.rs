//! Writing a checkpoint.

use keelmq_model::storage::{Checkpoint, Index, Key, Position, Queued};

use super::catalog::{Changes, View};
use super::database::Database;
use super::ledger::{Ledger, Members};
use super::run::{MAX_RUN_MESSAGES, Run};
use super::{Result, bundle, keys};
use crate::StoreError;

pub(super) fn write(database: &Database, ledger: &mut Ledger, checkpoint: &Checkpoint) -> Result<()> {
    check_order(checkpoint)?;
    let mut changes = Changes::default();
    changes.put(keys::MARK, &checkpoint.mark);
    for (key, value) in &checkpoint.rows {
        let key = [keys::ROWS, key].concat();
        match value {
            Some(value) => changes.put(&key, value),
            None => changes.delete(&key),
        }
    }
    let view = View::new(database);
    for &queue in &checkpoint.purged {
        purge(&view, ledger, queue, &mut changes)?;
    }
    update_runs(&view, ledger, checkpoint, &mut changes)?;
    drop(view);
    if !checkpoint.added.is_empty() {
        add(database, ledger, &checkpoint.added, &mut changes)?;
    }
    ledger.commit(database, changes)
}

fn check_order(checkpoint: &Checkpoint) -> Result<()> {
    fn rises<T>(list: &[(Key, T)]) -> bool {
        list.is_sorted_by(|left, right| left.0 < right.0)
    }
    let Checkpoint { purged, removed, backout_counts, added, .. } = checkpoint;
    if purged.is_sorted_by(|left, right| left < right) && rises(removed) && rises(backout_counts) && rises(added) {
        Ok(())
    } else {
        Err(StoreError::Failed("a list in the checkpoint is out of order or repeats a key".into()))
    }
}

fn purge(view: &View, ledger: &mut Ledger, queue: u64, changes: &mut Changes) -> Result<()> {
    let mut stored = false;
    view.scan_runs(Key { queue, position: Position::START }, |_, state| {
        stored = true;
        ledger.release(state.bundle, state.live_bytes).map(|()| true)
    })?;
    // Temporary queues come and go by the thousand, and range tombstones slow every read.
    if stored {
        changes.purge(queue);
    }
    Ok(())
}

/// Splits off the items up to and including `last`.
fn take_through<'a, T>(list: &mut &'a [(Key, T)], last: Key) -> &'a [(Key, T)] {
    let taken;
    (taken, *list) = list.split_at(list.partition_point(|(key, _)| *key <= last));
    taken
}

fn update_runs(view: &View, ledger: &mut Ledger, checkpoint: &Checkpoint, changes: &mut Changes) -> Result<()> {
    let not_stored = |key: Key| StoreError::Failed(format!("the checkpoint changes {key:?}, which is not stored"));
    let (mut removals, mut counts) = (&checkpoint.removed[..], &checkpoint.backout_counts[..]);
    while let Some(next) =
        removals.first().map(|item| item.0).into_iter().chain(counts.first().map(|item| item.0)).min()
    {
        let purged = checkpoint.purged.binary_search(&next.queue).is_ok();
        let mut run = view.find_run(next)?.filter(|_| !purged).ok_or_else(|| not_stored(next))?;
        for (key, count) in take_through(&mut counts, run.key) {
            run.set_backout_count(run.slot(key.position).ok_or_else(|| not_stored(*key))?, *count);
        }
        let removed = take_through(&mut removals, run.key);
        let (mut slots, mut bytes) = (Vec::with_capacity(removed.len()), 0);
        for (key, _) in removed {
            let slot = run.slot(key.position).ok_or_else(|| not_stored(*key))?;
            bytes += run.remove(slot);
            slots.push(slot);
        }
        let removed = || slots.iter().zip(removed).map(|(slot, (_, removal))| (*slot, removal));
        run.unindex(Index::MessageId, removed().map(|(slot, removal)| (slot, &removal.message_id)), changes);
        run.unindex(Index::CorrelationId, removed().map(|(slot, removal)| (slot, &removal.correlation_id)), changes);
        ledger.release(run.state.bundle, bytes)?;
        run.save(changes);
    }
    Ok(())
}

fn add(database: &Database, ledger: &mut Ledger, added: &[(Key, Queued)], changes: &mut Changes) -> Result<()> {
    let mut members = Members::default();
    let number = ledger.next_bundle();
    let size = bundle::write(database, number, |writer| {
        let lane = |key: Key| (key.queue, key.position.lane());
        let lanes = added.chunk_by(|left, right| lane(left.0) == lane(right.0));
        for messages in lanes.flat_map(|lane| lane.chunks(MAX_RUN_MESSAGES)) {
            let offset = writer.offset();
            messages.iter().flat_map(|(_, queued)| queued.message.parts()).try_for_each(|part| writer.append(part))?;
            members.push(Run::create(messages, number, offset, changes));
        }
        Ok(())
    })?;
    ledger.add(size, &members, changes);
    Ok(())
}
