//! The recovery log behind openraft's log traits.

use std::fmt::Debug;
use std::io;
use std::ops::{Bound, Range, RangeBounds};
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use futures_util::{Stream, stream};
use keelmq_faults::Point;
use keelmq_log::{Done, EntryId, Log, LogError};
use openraft::storage::{IOFlushed, RaftLogStorage};
use openraft::{EntryPayload, LogIdOptionExt, LogState, RaftLogReader};
use prost::Message;
use tokio::sync::oneshot;

use crate::types::{Entry, LogId, Payload, Types, Vote};
use crate::vigil::Vigil;
use crate::{proto, unblock, wire};

/// The payload of one read, and so of one replication request, unless a single entry is larger.
const READ_BYTES: usize = 2 << 20;
/// The payload that one batch may hold while it waits to be applied. openraft lets up to 1,024 batches wait.
const WAITING_BYTES: usize = 16 << 10;

#[derive(Clone)]
pub(crate) struct LogStore {
    pub log: Log,
    /// Damage to this member's files, which openraft's errors would not tell from any other failure.
    pub damage: Arc<OnceLock<String>>,
    /// The latest membership entry that was appended. Only one change is ever in progress.
    last_change: Arc<parking_lot::Mutex<Option<Entry>>>,
    /// The first entry that is not known to be committed.
    uncommitted: Arc<AtomicU64>,
    pub vigil: Arc<Vigil>,
}

impl LogStore {
    pub(crate) fn new(log: Log) -> Self {
        Self {
            log,
            damage: Arc::default(),
            last_change: Arc::default(),
            uncommitted: Arc::default(),
            vigil: Arc::default(),
        }
    }

    pub(crate) fn is_committed(&self, index: u64) -> bool {
        index < self.uncommitted.load(Relaxed)
    }

    pub(crate) fn voted_term(&self) -> Option<u64> {
        Some(proto::Ballot::decode(self.log.vote()?).ok()?.term)
    }

    /// A prefix of the range, not empty unless the log holds none of it.
    pub(crate) async fn read(&self, range: Range<u64>) -> io::Result<Vec<Entry>> {
        let entries = match self.log.read_cached(range.clone(), READ_BYTES) {
            Some(entries) => entries,
            None => {
                let log = self.log.clone();
                let read = unblock(move || Ok(log.read(range, READ_BYTES))).await?;
                if let Err(error @ LogError::Damaged { .. }) = &read {
                    self.damage.get_or_init(|| error.to_string());
                }
                read.map_err(io::Error::other)?
            }
        };
        entries.into_iter().map(wire::from_stored).collect()
    }

    pub(crate) fn last(&self) -> Option<LogId> {
        self.log.last().map(log_id)
    }

    /// Replaces the whole log with one entry.
    pub(crate) async fn begin_with(&mut self, entry: Entry) -> io::Result<()> {
        self.truncate_after(None).await?;
        let entries = vec![wire::to_stored(entry)?];
        // `done` is told of a refusal too.
        durably(|done| drop(self.log.append(entries, done))).await
    }

    /// The part of `range` that is not beyond the last entry.
    fn clamp(&self, range: impl RangeBounds<u64>) -> Range<u64> {
        let start = match range.start_bound() {
            Bound::Included(index) => *index,
            Bound::Excluded(index) => index.saturating_add(1),
            Bound::Unbounded => 0,
        };
        let end = match range.end_bound() {
            Bound::Included(index) => index.saturating_add(1),
            Bound::Excluded(index) => *index,
            Bound::Unbounded => u64::MAX,
        };
        start..end.min(self.last().next_index())
    }
}

fn log_id(id: EntryId) -> LogId {
    wire::log_id(id.term, id.leader, id.index)
}

async fn durably(submit: impl FnOnce(Done)) -> io::Result<()> {
    let (sender, receiver) = oneshot::channel();
    submit(Box::new(move |result| drop(sender.send(result))));
    receiver.await.map_err(|_| io::Error::other("the recovery log is closed"))?.map_err(io::Error::other)
}

impl RaftLogReader<Types> for LogStore {
    /// openraft calls this at start, to look at ids and memberships, so payloads stay in the log.
    async fn try_get_log_entries<R>(&mut self, range: R) -> io::Result<Vec<Entry>>
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let Range { mut start, end } = self.clamp(range);
        let mut entries = Vec::new();
        while start < end {
            let mut batch = self.read(start..end).await?;
            start = batch.last().map_or(end, |last| last.log_id.index + 1);
            for entry in &mut batch {
                if let EntryPayload::Normal(payload) = &mut entry.payload {
                    *payload = Payload::InLog { end };
                }
            }
            entries.append(&mut batch);
        }
        Ok(entries)
    }

    async fn limited_get_log_entries(&mut self, start: u64, end: u64) -> io::Result<Vec<Entry>> {
        self.read(start..end).await
    }

    /// openraft collects this stream before it applies any of it. Beyond a few small entries it therefore gets
    /// stand-ins, which the state machine replaces as it goes. It looks only at their indexes, except that it builds
    /// the answer to a membership change from that change's entry.
    async fn entries_stream<R>(&mut self, range: R) -> impl Stream<Item = io::Result<Entry>> + Send
    where
        R: RangeBounds<u64> + Clone + Debug + Send,
    {
        let Range { start, end } = self.clamp(range);
        let mut loaded = self.log.read_cached(start..end, WAITING_BYTES).unwrap_or_default();
        if loaded.first().is_some_and(|first| first.payload.len() > WAITING_BYTES) {
            loaded.clear();
        }
        let rest = loaded.last().map_or(start, |last| last.index + 1)..end;
        let change = self.last_change.lock().clone();
        let stand_in = move |index| match &change {
            Some(change) if change.log_id.index == index => Ok(change.clone()),
            _ => Ok(Entry { log_id: wire::log_id(0, 0, index), payload: EntryPayload::Normal(Payload::InLog { end }) }),
        };
        stream::iter(loaded.into_iter().map(wire::from_stored).chain(rest.map(stand_in)))
    }

    async fn read_vote(&mut self) -> io::Result<Option<Vote>> {
        self.log.vote().map(|vote| proto::Ballot::decode(vote).map(Vote::from).map_err(wire::malformed)).transpose()
    }
}

impl RaftLogStorage<Types> for LogStore {
    type LogReader = Self;

    async fn get_log_state(&mut self) -> io::Result<LogState<Types>> {
        Ok(LogState { last_purged_log_id: self.log.purged().map(log_id), last_log_id: self.last() })
    }

    async fn get_log_reader(&mut self) -> Self {
        self.clone()
    }

    async fn save_vote(&mut self, vote: &Vote) -> io::Result<()> {
        durably(|done| self.log.save_vote(proto::Ballot::from(*vote).encode_to_vec().into(), done)).await
    }

    /// Only in memory: a member that starts asks the others what is committed.
    async fn save_committed(&mut self, committed: Option<LogId>) -> io::Result<()> {
        self.uncommitted.store(committed.next_index(), Relaxed);
        Ok(())
    }

    async fn append<I>(&mut self, entries: I, flushed: IOFlushed<Types>) -> io::Result<()>
    where
        I: IntoIterator<Item = Entry> + Send,
        I::IntoIter: Send,
    {
        let note_change = |entry: &Entry| {
            if matches!(entry.payload, EntryPayload::Membership(_)) {
                *self.last_change.lock() = Some(entry.clone());
            }
        };
        let entries = entries.into_iter().inspect(note_change).map(wire::to_stored).collect::<io::Result<_>>()?;
        let (vigil, appended_at) = (self.vigil.clone(), self.vigil.appended());
        let done: Done = Box::new(move |result| {
            vigil.written(appended_at);
            flushed.io_completed(result.map_err(io::Error::other));
        });
        self.log.append(entries, done).map_err(io::Error::other)
    }

    /// Waits for the disk: a checkpoint of the entries that replace these must not become durable first.
    async fn truncate_after(&mut self, last: Option<LogId>) -> io::Result<()> {
        self.last_change.lock().take_if(|change| change.log_id.index >= last.next_index());
        durably(|done| self.log.truncate_from(last.next_index(), done)).await
    }

    /// Does not wait for the disk: a purge that is lost is simply made again, and a failed log refuses the next write.
    async fn purge(&mut self, last: LogId) -> io::Result<()> {
        let proto::LogId { term, leader, index } = last.into();
        let done: Done = Box::new(|result| {
            if let Err(error) = result {
                tracing::error!("cannot trim the recovery log: {error}");
            }
            keelmq_faults::reach(Point::InLogTrim);
        });
        self.log.purge_through(EntryId { index, term, leader }, done);
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use futures_util::TryStreamExt;

    use super::*;
    use crate::types::{Membership, Seat};

    #[tokio::test]
    async fn a_membership_change_behind_a_large_entry_is_no_stand_in() {
        let mut store = LogStore::new(Log::open_on(keelmq_log::faults::FaultyDisk::new(1), <_>::default()).unwrap());
        let entry = |index, payload| Entry { log_id: wire::log_id(1, 1, index), payload };
        let large = |index| entry(index, EntryPayload::Normal(Payload::Loaded(vec![0; 2 * WAITING_BYTES].into())));
        let seats = std::collections::BTreeMap::from([(1, Seat { name: "a".into(), address: "a:1".into() })]);
        let change = entry(1, EntryPayload::Membership(Membership::new(vec![[1].into()], seats).unwrap()));
        for (second, is_change) in [(change, true), (large(1), false)] {
            store.truncate_after(None).await.unwrap();
            store.append([large(0), second], IOFlushed::noop()).await.unwrap();
            let entries: Vec<_> = store.entries_stream(0..2).await.try_collect().await.unwrap();
            assert_eq!(matches!(entries[1].payload, EntryPayload::Membership(_)), is_change);
        }
    }
}
