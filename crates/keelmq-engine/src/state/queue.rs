//! One queue's committed messages. Only the young ones are in memory; of the rest we know just the number.

use std::collections::{BTreeMap, VecDeque};

use keelmq_model::PackedMessage;
use keelmq_model::records::{LaneRow, QueueRow, SetExpiry};
use keelmq_model::storage::{Checkpoint, Key, LANES, Position, Queued, Removal};

use super::StateError;
use super::ages::Ages;
use super::expiries::Expiries;

#[derive(Default)]
pub(crate) struct Queue {
    /// Those that were ever used, highest priority first.
    pub(crate) lanes: Vec<Lane>,
    pub(crate) bytes: u64,
    pub(crate) expiries: Expiries,
    pub(super) changed: bool,
}

/// The messages of one priority, in commit order.
#[derive(Default)]
pub(crate) struct Lane {
    pub(crate) number: usize,
    depth: u64,
    ages: Ages,
    /// Every message below this sequence is in the store, or gone.
    young_from: u64,
    /// From `young_from` to the end of the lane, with a gap for each message that is gone.
    young: VecDeque<Option<Queued>>,
    young_count: u64,
    /// Messages below this sequence have gone into a checkpoint, so the next one must hear what became of them.
    written_until: u64,
    changes: BTreeMap<u64, Change>,
    /// Those in the running checkpoint, which reads may not see yet.
    frozen_changes: BTreeMap<u64, Change>,
}

#[derive(Clone, Copy)]
enum Change {
    Removed(Removal),
    BackoutCount(u32),
}

fn lane_of(priority: u32) -> usize {
    (LANES - 1).saturating_sub(priority as usize)
}

fn memory_of(queued: &Queued) -> usize {
    queued.message.size() + size_of::<Option<Queued>>()
}

impl Queue {
    pub(crate) fn depth(&self) -> u64 {
        self.lanes.iter().map(|lane| lane.depth).sum()
    }

    /// The messages that it has ever had.
    pub(crate) fn arrivals(&self) -> u64 {
        self.lanes.iter().map(Lane::end).sum()
    }

    /// When its oldest message arrived, or a little earlier, by the log's clock.
    pub(crate) fn oldest_ms(&self) -> Option<u64> {
        self.lanes.iter().filter_map(|lane| lane.ages.oldest_ms()).min()
    }

    /// Roughly when a message that it still has arrived.
    pub(crate) fn arrival_ms(&self, position: Position) -> Option<u64> {
        self.lane(position.lane())?.ages.arrival_ms(position.sequence())
    }

    /// The messages of this priority or a higher one.
    pub(crate) fn depth_from_priority(&self, priority: u32) -> u64 {
        self.lanes.iter().filter(|lane| lane.number <= lane_of(priority)).map(|lane| lane.depth).sum()
    }

    pub(super) fn swept(&mut self, sweep: &SetExpiry) {
        let number = Position(sweep.from).lane();
        self.expiries.swept(sweep, Position::new(number, self.lane(number).map_or(0, Lane::end)));
    }

    pub(crate) fn lane(&self, number: usize) -> Option<&Lane> {
        self.lanes.iter().find(|lane| lane.number == number)
    }

    pub(crate) fn young(&self, position: Position) -> Option<&Queued> {
        let lane = self.lane(position.lane())?;
        lane.young.get(usize::try_from(position.sequence().checked_sub(lane.young_from)?).ok()?)?.as_ref()
    }

    /// Where the next message of this priority will be.
    pub(crate) fn next_position(&self, priority: u32) -> Position {
        let number = lane_of(priority);
        Position::new(number, self.lane(number).map_or(0, Lane::end))
    }

    /// Brings a message that was read from the store up to date. `None` if it is gone, or is still young.
    pub(crate) fn refresh(&self, position: Position, mut queued: Queued) -> Option<Queued> {
        let (lane, sequence) = (self.lane(position.lane())?, position.sequence());
        match lane.changes.get(&sequence).or_else(|| lane.frozen_changes.get(&sequence)) {
            Some(Change::Removed(_)) => return None,
            Some(Change::BackoutCount(count)) => queued.backout_count = *count,
            None => {}
        }
        (sequence < lane.young_from).then_some(queued)
    }

    /// Returns its position, and the memory taken.
    pub(super) fn enqueue(&mut self, priority: u32, message: PackedMessage, now_ms: u64) -> (Position, usize) {
        let number = lane_of(priority);
        let index = self.lanes.binary_search_by_key(&number, |lane| lane.number).unwrap_or_else(|index| {
            self.lanes.insert(index, Lane { number, ..Lane::default() });
            index
        });
        self.bytes += message.size() as u64;
        let position = Position::new(number, self.lanes[index].end());
        self.expiries.added(position, message.expires_at_ms());
        let queued = Queued { message, backout_count: 0 };
        let memory = memory_of(&queued);
        let lane = &mut self.lanes[index];
        lane.young.push_back(Some(queued));
        lane.young_count += 1;
        lane.depth += 1;
        lane.ages.added(position.sequence(), now_ms);
        (position, memory)
    }

    /// Returns the memory freed.
    pub(super) fn dequeue(&mut self, position: Position, size: u32, removal: Removal) -> Result<usize, StateError> {
        let (lane, young) = self.change(position, Change::Removed(removal))?;
        let freed = young.and_then(|index| lane.young[index].take()).map(|queued| memory_of(&queued));
        lane.young_count -= u64::from(freed.is_some());
        lane.depth -= 1;
        lane.ages.removed(position.sequence());
        while lane.young.pop_front_if(|slot| slot.is_none()).is_some() {
            lane.young_from += 1;
        }
        self.bytes -= u64::from(size);
        self.expiries.removed(position);
        Ok(freed.unwrap_or(0))
    }

    pub(super) fn set_backout_count(&mut self, position: Position, count: u32) -> Result<(), StateError> {
        let (lane, young) = self.change(position, Change::BackoutCount(count))?;
        if let Some(queued) = young.and_then(|index| lane.young[index].as_mut()) {
            queued.backout_count = count;
        }
        Ok(())
    }

    /// Notes a change for the store, if that has the message. Returns its lane, and its index if it is young.
    fn change(&mut self, position: Position, change: Change) -> Result<(&mut Lane, Option<usize>), StateError> {
        const MISSING: StateError = StateError::Unknown("a message");
        let lane = self.lanes.iter_mut().find(|lane| lane.number == position.lane()).ok_or(MISSING)?;
        let sequence = position.sequence();
        let young = sequence.checked_sub(lane.young_from).map(|index| index as usize);
        let exists = match young {
            Some(index) => lane.young.get(index).is_some_and(Option::is_some),
            None => lane.has_stored() && sequence < lane.written_until,
        };
        if !exists {
            return Err(MISSING);
        }
        if sequence < lane.written_until {
            lane.changes.insert(sequence, change);
        }
        Ok((lane, young))
    }

    /// Returns the memory freed.
    pub(super) fn purge(&mut self) -> usize {
        (self.bytes, self.expiries) = Default::default();
        let empty = |lane: &mut Lane| {
            let old = std::mem::replace(lane, Lane::stored(lane.number, lane.end(), 0));
            old.young.iter().flatten().map(memory_of).sum::<usize>()
        };
        self.lanes.iter_mut().map(empty).sum()
    }

    /// Adds the messages and changes that no checkpoint has to `checkpoint`, and returns the queue's row.
    pub(super) fn changes(&self, queue: u64, checkpoint: &mut Checkpoint) -> QueueRow {
        for lane in &self.lanes {
            for (sequence, change) in &lane.changes {
                let key = Key { queue, position: Position::new(lane.number, *sequence) };
                match *change {
                    Change::Removed(removal) => checkpoint.removed.push((key, removal)),
                    Change::BackoutCount(count) => checkpoint.backout_counts.push((key, count)),
                }
            }
            let added = lane.young_after(lane.written_until);
            checkpoint.added.extend(added.map(|(position, queued)| (Key { queue, position }, queued.clone())));
        }
        let row = |lane: &Lane| LaneRow {
            lane: lane.number as u32,
            next_sequence: lane.end(),
            depth: lane.depth,
            cohorts: lane.ages.rows(),
        };
        let expiries = self.expiries.runs_from(Position::START).copied().collect();
        QueueRow { bytes: self.bytes, lanes: self.lanes.iter().map(row).collect(), expiries }
    }

    /// Its changes have gone into a checkpoint.
    pub(super) fn freeze(&mut self) {
        self.changed = false;
        for lane in &mut self.lanes {
            lane.frozen_changes = std::mem::take(&mut lane.changes);
            lane.written_until = lane.end();
        }
    }

    /// Lets go of what the checkpoint has written. Returns the memory freed.
    pub(super) fn thaw(&mut self) -> usize {
        let mut freed = 0;
        for lane in &mut self.lanes {
            lane.frozen_changes.clear();
            let written = lane.written_until.saturating_sub(lane.young_from);
            for queued in lane.young.drain(..written as usize).flatten() {
                freed += memory_of(&queued);
                lane.young_count -= 1;
            }
            lane.young_from += written;
            lane.young.shrink_to(2 * lane.young.len());
        }
        freed
    }
}

impl From<QueueRow> for Queue {
    fn from(row: QueueRow) -> Self {
        let lanes = row.lanes.into_iter().map(|lane| Lane {
            ages: lane.cohorts.into(),
            ..Lane::stored(lane.lane as usize, lane.next_sequence, lane.depth)
        });
        Self { lanes: lanes.collect(), bytes: row.bytes, expiries: row.expiries.into_iter().collect(), changed: false }
    }
}

impl Lane {
    fn stored(number: usize, end: u64, depth: u64) -> Self {
        Self { number, depth, young_from: end, written_until: end, ..Self::default() }
    }

    pub(crate) fn young_from(&self) -> u64 {
        self.young_from
    }

    /// The sequence of the next message.
    pub(crate) fn end(&self) -> u64 {
        self.young_from + self.young.len() as u64
    }

    /// Whether any message is only in the store.
    pub(crate) fn has_stored(&self) -> bool {
        self.depth > self.young_count
    }

    /// Whether only the store can say what is at this position.
    pub(crate) fn is_stored(&self, position: Position) -> bool {
        self.has_stored() && position.sequence() < self.young_from()
    }

    /// The young messages from `sequence` on.
    pub(crate) fn young_after(&self, sequence: u64) -> impl Iterator<Item = (Position, &Queued)> {
        let from = sequence.clamp(self.young_from, self.end());
        let slots = self.young.range((from - self.young_from) as usize..).zip(from..);
        slots.filter_map(|(slot, sequence)| Some((Position::new(self.number, sequence), slot.as_ref()?)))
    }
}
