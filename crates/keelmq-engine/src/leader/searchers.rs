//! The searches that wait on a queue, and the index of its young messages that serves them.

use std::ops::Range;

use keelmq_model::storage::{Index, Position, Queued};
use keelmq_model::{Id, PackedMessage};

use super::Consumer;
use super::scan::{Scan, Scanner};
use super::search::Filing;
use super::view::View;
use crate::state::Queue;

impl View {
    pub(super) fn file(&mut self, consumer: Consumer, filing: Filing) -> Filing {
        match filing {
            Filing::Id(index, id) => self.searchers.insert((index, id, consumer)),
            Filing::Scanning(turn) => self.scanning.insert((turn, consumer)),
        };
        filing
    }

    pub(super) fn unfile(&mut self, consumer: Consumer, filing: Option<Filing>) {
        match filing {
            Some(Filing::Id(index, id)) => _ = self.searchers.remove(&(index, id, consumer)),
            Some(Filing::Scanning(turn)) => _ = self.scanning.remove(&(turn, consumer)),
            None => {}
        }
    }

    pub(super) fn searches(&self) -> impl Iterator<Item = Consumer> {
        self.searchers
            .iter()
            .map(|(_, _, consumer)| *consumer)
            .chain(self.scanning.iter().map(|(_, consumer)| *consumer))
    }

    /// Those that wait for an id go first, and then whoever has gone longest without a message.
    pub(super) fn next_woken(&mut self) -> Option<Consumer> {
        if self.woken.is_empty() && std::mem::take(&mut self.has_news) {
            self.woken.extend(self.scanning.iter().rev().map(|(_, consumer)| *consumer));
        }
        self.woken.pop()
    }

    /// Handles that have refused this message may want it now.
    pub(super) fn show_again(&mut self, position: Position) {
        let handles = self.scans.iter_mut().filter(|(scanner, _)| matches!(scanner, Scanner::Handle(_)));
        handles.for_each(|(_, scan)| scan.revisit(position));
    }

    pub(super) fn locker(&self, position: Position) -> Option<Consumer> {
        let browsers = self.browsers.handles.keys().take_while(|_| !self.is_available(position));
        browsers.copied().find(|consumer| self.browsers.lock_of(*consumer) == Some(position))
    }

    pub(super) fn is_searched(&self) -> bool {
        !self.searchers.is_empty() || !self.young_index.is_empty()
    }

    pub(super) fn arrived(&mut self, position: Position, message: &PackedMessage) {
        for (index, entries) in &mut self.young_index {
            entries.extend(indexed_id(*index, message).map(|id| (id, position)));
        }
        self.wake_matchers(message.message_id(), message.correlation_id());
    }

    /// Wakes the searches that wait for either of these ids.
    pub(super) fn wake_matchers(&mut self, message_id: Id, correlation_id: Id) {
        let [first, last] = [(0, 0), (u128::MAX, u64::MAX)].map(|(session, handle)| Consumer { session, handle });
        for (index, id) in [(Index::MessageId, message_id), (Index::CorrelationId, correlation_id)] {
            let matchers = self.searchers.range((index, id, first)..=(index, id, last));
            self.woken.extend(matchers.map(|(_, _, consumer)| *consumer));
        }
    }

    pub(super) fn index_young(&mut self, queue: &Queue, index: Index) {
        self.young_index.entry(index).or_insert_with(|| {
            let young = queue.lanes.iter().flat_map(|lane| lane.young_after(0));
            young.filter_map(|(position, queued)| Some((indexed_id(index, &queued.message)?, position))).collect()
        });
    }

    /// The first free young message with this id, once [`Self::index_young`] has been called.
    pub(super) fn find_young<'a>(
        &self,
        queue: &'a Queue,
        (index, id): (Index, Id),
        within: Range<Position>,
    ) -> Option<(Position, &'a Queued)> {
        (self.young_index.get(&index)?.range((id, within.start)..(id, within.end)))
            .filter(|(_, position)| self.is_available(*position))
            .find_map(|(_, position)| Some((*position, queue.young(*position)?)))
    }

    /// Returns the cache memory freed: pages from before the checkpoint are of no more use.
    pub(super) fn checkpoint_finished(&mut self) -> usize {
        self.young_index.clear();
        self.scans.values_mut().map(Scan::drop_page).sum()
    }
}

fn indexed_id(index: Index, message: &PackedMessage) -> Option<Id> {
    Some(if index == Index::MessageId { message.message_id() } else { message.correlation_id() })
        .filter(|id| !id.is_none())
}
