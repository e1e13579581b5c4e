//! The leader's view of one queue: which of its messages are free, and who wants them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::HashMap;
use keelmq_model::storage::{Index, LANES, Page, Position, Queued, Selection};
use keelmq_model::{Id, Object};

use super::Consumer;
use super::browsers::Browsers;
use super::groups::Groups;
use super::held::Held;
use super::meters::{Baseline, Depths, QueueMeter};
use super::scan::{Scan, Scanner};
use crate::commands::{QueueSettings, Usage};
use crate::state::{Lane, Queue};

/// Returned messages that are read again in one go.
const POSITIONS_PER_READ: usize = 1024;

/// A queue without consumers drops its cached bodies but not their places, so bytes alone are no limit.
const READ_AHEAD_BELOW_MESSAGES: usize = 4096;

pub(super) struct View {
    pub(super) object: Object,
    pub(super) settings: QueueSettings,

    /// Per lane. A message below its cursor is free only if it is in `ready`; any other, unless it is in `skipped`.
    cursors: [u64; LANES],
    /// With the message itself, if it was read from the store.
    ready: BTreeMap<Position, Option<Queued>>,
    cached_bytes: usize,
    skipped: BTreeSet<Position>,
    pub(super) reading: bool,
    pub(super) scans: BTreeMap<Scanner, Scan>,
    /// Built when a get first needs it.
    pub(super) groups: Option<Box<Groups>>,
    pub(super) browsers: Browsers,

    /// Puts that are accepted, but not yet applied.
    reserved: u64,
    reserved_bytes: u64,
    /// Those of them that their own session has got.
    pub(super) cancelled: u64,
    /// Messages that an application has, or whose removal is in flight.
    pub(super) leaving: u64,
    /// Purges in flight.
    pub(super) purging: u32,

    /// Consumers that want any message, by turn.
    pub(super) turns: BTreeMap<u64, Consumer>,
    last_turn: u64,
    /// Gets that want an id.
    pub(super) searchers: BTreeSet<(Index, Id, Consumer)>,
    /// Other searches that wait, by the turn of their last delivery.
    pub(super) scanning: BTreeSet<(u64, Consumer)>,
    /// A message may have become free since those last looked.
    pub(super) has_news: bool,
    /// Goes up whenever messages arrive or come back.
    pub(super) arrivals: u64,
    /// Searches that have reason to look.
    pub(super) woken: Vec<Consumer>,
    /// Gets whose wait is over.
    pub(super) last_looks: BTreeSet<Consumer>,
    /// Consumers that wait for an absent session.
    pub(super) parked: BTreeSet<Consumer>,
    pub(super) absent: BTreeSet<(u64, u128)>,
    /// Of the young messages. Built when a get first needs it, so other queues do not pay for it.
    pub(super) young_index: BTreeMap<Index, BTreeSet<(Id, Position)>>,

    /// Sessions with an input handle or a hold, and whether exclusively.
    pub(super) claims: HashMap<u128, bool>,
    pub(super) inputs: u64,
    pub(super) outputs: u64,

    pub(super) meter: QueueMeter,
    pub(super) depths: Depths,
    /// Short-term and long-term.
    pub(super) average_queued_ms: [f64; 2],
    pub(super) baseline: Baseline,
}

pub(super) enum Next {
    Message(Position, Queued),
    /// The next message, if there is one, is in the store.
    Stored(Selection),
    Empty,
}

impl View {
    pub(super) fn new(object: Object) -> Self {
        Self {
            settings: QueueSettings::from(&object),
            object,
            cursors: [0; LANES],
            ready: BTreeMap::new(),
            cached_bytes: 0,
            skipped: BTreeSet::new(),
            reading: false,
            scans: BTreeMap::new(),
            groups: None,
            browsers: Browsers::default(),
            reserved: 0,
            reserved_bytes: 0,
            cancelled: 0,
            leaving: 0,
            purging: 0,
            turns: BTreeMap::new(),
            last_turn: 0,
            searchers: BTreeSet::new(),
            scanning: BTreeSet::new(),
            has_news: false,
            arrivals: 0,
            woken: Vec::new(),
            last_looks: BTreeSet::new(),
            parked: BTreeSet::new(),
            absent: BTreeSet::new(),
            young_index: BTreeMap::new(),
            claims: HashMap::default(),
            inputs: 0,
            outputs: 0,
            meter: QueueMeter::default(),
            depths: Depths::default(),
            average_queued_ms: [0.0; 2],
            baseline: Baseline::default(),
        }
    }

    /// As IBM MQ counts it: with uncommitted puts, and without uncommitted gets.
    pub(super) fn depth(&self, queue: Option<&Queue>) -> u64 {
        queue.filter(|_| self.purging == 0).map_or(0, Queue::depth).saturating_sub(self.leaving)
            + self.reserved.saturating_sub(self.cancelled)
    }

    pub(super) fn bytes(&self, queue: Option<&Queue>) -> u64 {
        queue.filter(|_| self.purging == 0).map_or(0, |queue| queue.bytes) + self.reserved_bytes
    }

    pub(super) fn usage(&self, queue: Option<&Queue>) -> Usage {
        Usage {
            depth: self.depth(queue),
            inputs: self.consumers(),
            outputs: self.outputs,
            browsers: self.browsers.handles.len() as u64,
            uncommitted: self.uncommitted() > 0,
        }
    }

    pub(super) fn uncommitted(&self) -> u64 {
        self.reserved + self.leaving
    }

    /// With those that may be about to resume.
    pub(super) fn consumers(&self) -> u64 {
        self.inputs.max(self.claims.len() as u64)
    }

    pub(super) fn has_messages(&self, queue: Option<&Queue>) -> bool {
        self.depth(queue) + self.leaving + self.cancelled > 0
    }

    pub(super) fn is_unused(&self, queue: Option<&Queue>) -> bool {
        !self.has_messages(queue) && self.consumers() + self.outputs == 0 && self.browsers.handles.is_empty()
    }

    pub(super) fn reserve(&mut self, size: usize) {
        self.reserved += 1;
        self.reserved_bytes += size as u64;
    }

    pub(super) fn unreserve(&mut self, size: usize) {
        self.reserved -= 1;
        self.reserved_bytes -= size as u64;
    }

    pub(super) fn claim(&mut self, session: u128, exclusive: bool) {
        self.claims.insert(session, exclusive);
    }

    /// Returns the cache memory freed: a queue without consumers keeps none.
    pub(super) fn unclaim(&mut self, session: u128) -> usize {
        self.claims.remove(&session);
        if !self.claims.is_empty() {
            return 0;
        }
        self.ready.values_mut().for_each(|cached| *cached = None);
        std::mem::take(&mut self.cached_bytes)
    }

    /// Puts a consumer at the back of the line, and returns its turn.
    pub(super) fn line_up(&mut self, consumer: Consumer) -> u64 {
        let turn = self.next_turn();
        self.turns.insert(turn, consumer);
        turn
    }

    pub(super) fn next_turn(&mut self) -> u64 {
        self.last_turn += 1;
        self.last_turn
    }

    pub(super) fn has_demand(&self) -> bool {
        !self.turns.is_empty() || !self.woken.is_empty() || !self.scanning.is_empty() || self.settings.transmission
    }

    /// No message of this lane is free before this sequence.
    pub(super) fn head(&self, lane: usize) -> u64 {
        let first = self.ready.range(Position::new(lane, 0)..Position::new(lane + 1, 0)).next();
        first.map_or(self.cursors[lane], |(position, _)| position.sequence())
    }

    fn is_passed(&self, position: Position) -> bool {
        self.cursors.get(position.lane()).is_some_and(|cursor| position.sequence() < *cursor)
    }

    /// Whether a message that exists is free.
    pub(super) fn is_available(&self, position: Position) -> bool {
        if self.is_passed(position) { self.ready.contains_key(&position) } else { !self.skipped.contains(&position) }
    }

    /// The first free message, which stays free.
    pub(super) fn next(&mut self, queue: &Queue) -> Next {
        for lane in &queue.lanes {
            if let Some((&position, cached)) = self.ready.first_key_value()
                && position.lane() == lane.number
            {
                return match cached.as_ref().or_else(|| queue.young(position)) {
                    Some(queued) => Next::Message(position, queued.clone()),
                    None => {
                        let unread = |(position, cached): (&Position, &Option<Queued>)| {
                            (cached.is_none() && queue.young(*position).is_none()).then_some(*position)
                        };
                        Next::Stored(Selection::Positions(
                            self.ready.iter().take(POSITIONS_PER_READ).filter_map(unread).collect(),
                        ))
                    }
                };
            }
            if let Some(selection) = self.unscanned(lane) {
                return Next::Stored(selection);
            }
            let first =
                lane.young_after(self.cursors[lane.number]).find(|(position, _)| !self.skipped.contains(position));
            self.advance(first.map_or(Position::new(lane.number, lane.end()), |(position, _)| position));
            if let Some((position, queued)) = first {
                return Next::Message(position, queued.clone());
            }
        }
        Next::Empty
    }

    fn unscanned(&self, lane: &Lane) -> Option<Selection> {
        let [from, until] = [self.cursors[lane.number], lane.young_from()].map(|at| Position::new(lane.number, at));
        (from < until && lane.has_stored()).then_some(Selection::Range { from, until })
    }

    /// The read that would keep consumers from waiting for the store later.
    pub(super) fn read_ahead(&self, queue: &Queue, below_bytes: usize) -> Option<Selection> {
        queue
            .lanes
            .iter()
            .find_map(|lane| self.unscanned(lane))
            .filter(|_| self.cached_bytes < below_bytes && self.ready.len() < READ_AHEAD_BELOW_MESSAGES)
    }

    /// Moves a lane's cursor up to `position`, over messages that are held or gone, or have been put in `ready`.
    fn advance(&mut self, position: Position) {
        let cursor = &mut self.cursors[position.lane()];
        let from = Position::new(position.lane(), *cursor);
        if from < position {
            *cursor = position.sequence();
            self.skipped.extract_if(from..position, |_| true).for_each(drop);
        }
    }

    /// There is no message in this part of a lane, so later reads need not cross what was deleted there.
    pub(super) fn skip_gap(&mut self, gap: Range<Position>) {
        if self.cursors.get(gap.start.lane()).is_some_and(|cursor| gap.start.sequence() <= *cursor) {
            self.advance(gap.end);
        }
    }

    /// Takes a free message. Returns the cache memory freed.
    pub(super) fn take(&mut self, position: Position) -> usize {
        if let Some(groups) = &mut self.groups {
            groups.remove(position);
        }
        if self.is_passed(position) {
            let freed = self.ready.remove(&position).flatten().map_or(0, |queued| queued.message.size());
            self.cached_bytes -= freed;
            return freed;
        }
        if self.cursors[position.lane()] == position.sequence() {
            self.cursors[position.lane()] += 1;
        } else {
            self.skipped.insert(position);
        }
        0
    }

    /// [`Self::take`], for a message that no longer counts in the depth.
    pub(super) fn hold(&mut self, position: Position) -> usize {
        self.leaving += 1;
        self.take(position)
    }

    pub(super) fn give_back(&mut self, held: &Held) {
        self.scans.values_mut().for_each(|scan| scan.given_back(held));
        self.leaving -= u64::from(!held.read_ahead);
        self.wake_matchers(held.message_id, held.correlation_id);
        self.has_news = true;
        self.arrivals += 1;
        if self.is_passed(held.key.position) {
            self.ready.insert(held.key.position, None);
        } else {
            self.skipped.remove(&held.key.position);
        }
    }

    /// Takes in an up-to-date page for `selection`. Returns the cache memory taken.
    pub(super) fn fill(&mut self, selection: &Selection, page: Page) -> usize {
        let mut taken = 0;
        for (position, queued) in page.messages {
            if self.is_available(position) && self.ready.get(&position).is_none_or(Option::is_none) {
                taken += queued.message.size();
                self.ready.insert(position, Some(queued));
            }
        }
        match selection {
            Selection::Range { until, .. } => self.advance(page.complete_until.min(*until)),
            Selection::Positions(asked) => {
                let lost = asked.iter().find(|at| **at < page.complete_until && self.ready.get(at) == Some(&None));
                assert_eq!(lost, None, "the store lacks a message of queue {}", self.object.name);
            }
            Selection::Matching { .. } => {}
        }
        self.cached_bytes += taken;
        taken
    }

    pub(super) fn removed(&mut self, position: Position, ids: impl Fn() -> (Id, Id)) {
        self.leaving -= 1;
        self.skipped.remove(&position);
        self.browsers.removed(position);
        for (index, entries) in &mut self.young_index {
            let (message_id, correlation_id) = ids();
            entries.remove(&(if *index == Index::MessageId { message_id } else { correlation_id }, position));
        }
    }

    /// Returns the cache memory freed.
    pub(super) fn purged(&mut self) -> usize {
        self.purging -= 1;
        self.ready.clear();
        self.skipped.clear();
        self.young_index.clear();
        self.groups = None;
        self.browsers.purged();
        self.drop_caches()
    }

    /// Returns the cache memory freed. For a queue that has lost all of its messages.
    pub(super) fn drop_caches(&mut self) -> usize {
        std::mem::take(&mut self.cached_bytes) + self.scans.values_mut().map(Scan::drop_page).sum::<usize>()
    }
}
