//! Looking through a queue's free messages in order, without having to take them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use keelmq_model::Id;
use keelmq_model::storage::{Index, LANES, Page, Position, Queued, Selection};

use super::held::Held;
use super::paging::Purpose;
use super::view::View;
use super::{Consumer, Leader};
use crate::Ticket;
use crate::state::{Lane, Queue, State};

/// Past this many messages to look at again, the scan goes back to the first of them instead.
const MOST_REVISITS: usize = 65_536;
/// Pages double while they follow each other.
const FIRST_PAGE_BYTES: usize = 16 << 10;

/// Whose scan it is. A queue has one for each.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Scanner {
    /// Looks for messages that another queue manager could have.
    Mover,
    /// Looks for requests for the command server.
    Commands,
    /// Builds the index of groups.
    Groups,
    /// Looks for a message that the handle wants.
    Handle(Consumer),
    /// Reads messages whose positions the handle knows.
    Lookup(Consumer),
}

pub(super) enum Found {
    /// It is free, and stays so. The scan has passed it.
    Message(Position, Queued),
    /// The queue will be stirred when there is more to see.
    Waiting,
    End,
}

/// `Err` is where the store must be read from first.
type Step = Result<Option<(Position, Queued)>, Position>;

/// Sees each free message once, and again whenever it has been given back.
#[derive(Default)]
pub(super) struct Scan {
    /// It sees only the messages with this id, and finds them by the indexes.
    key: Option<(Index, Id)>,
    /// It sees nothing before this.
    floor: Position,
    /// Per lane, the first sequence that it has not passed.
    next: [u64; LANES],
    revisits: BTreeSet<Position>,
    /// The stored messages within `known`, as of the state's `generation`.
    page: BTreeMap<Position, Queued>,
    known: Range<Position>,
    generation: u64,
    page_bytes: usize,
    reading: Option<Ticket>,
}

impl Scan {
    /// Makes it look at a message again, if it has passed it.
    pub(super) fn revisit(&mut self, position: Position) {
        if position >= self.floor && self.next.get(position.lane()).is_some_and(|next| position.sequence() < *next) {
            self.revisits.insert(position);
        }
        if self.revisits.len() > MOST_REVISITS {
            for position in std::mem::take(&mut self.revisits) {
                self.next[position.lane()] = self.next[position.lane()].min(position.sequence());
            }
        }
    }

    pub(super) fn given_back(&mut self, held: &Held) {
        let ids = [(Index::MessageId, held.message_id), (Index::CorrelationId, held.correlation_id)];
        if self.key.is_none_or(|key| ids.contains(&key)) {
            self.revisit(held.key.position);
        }
    }

    /// Carries on from `floor`. It starts again if it must go back, or if what it has refused is now wanted.
    /// Returns the cache memory freed.
    pub(super) fn aim(&mut self, key: Option<(Index, Id)>, floor: Position, wants_the_same: bool) -> usize {
        if !wants_the_same || floor < self.floor {
            (self.next, self.revisits) = Default::default();
        }
        self.revisits.extract_if(..floor, |_| true).for_each(drop);
        self.floor = floor;
        if std::mem::replace(&mut self.key, key) == key {
            return 0;
        }
        self.reading = None;
        self.drop_page()
    }

    /// Returns the cache memory freed.
    pub(super) fn drop_page(&mut self) -> usize {
        (self.page, self.known) = Default::default();
        std::mem::take(&mut self.page_bytes)
    }

    /// The message at a position, free or not.
    fn at(&self, queue: &Queue, position: Position) -> Step {
        if queue.lane(position.lane()).is_some_and(|lane| lane.is_stored(position)) && !self.known.contains(&position) {
            return Err(position);
        }
        let paged = || queue.refresh(position, self.page.get(&position)?.clone());
        Ok(queue.young(position).cloned().or_else(paged).map(|queued| (position, queued)))
    }

    fn step(&mut self, view: &View, queue: &Queue, lane: &Lane, until: Position) -> Step {
        while let Some(&position) = self.revisits.first().filter(|position| position.lane() == lane.number) {
            let found = if view.is_available(position) { self.at(queue, position)? } else { None };
            self.revisits.pop_first();
            if found.is_some() {
                return Ok(found);
            }
        }
        let end = Position::new(lane.number, lane.end());
        let mut from = Position::new(lane.number, self.next[lane.number].max(view.head(lane.number))).max(self.floor);
        if from >= until.min(end) {
            return Ok(None);
        }
        let mut found = None;
        if lane.is_stored(from) {
            if !self.known.contains(&from) {
                return Err(from);
            }
            found = (self.page.range(from..end).filter(|(position, _)| view.is_available(**position)))
                .find_map(|(position, queued)| Some((*position, queue.refresh(*position, queued.clone())?)));
            if found.is_none() && self.known.end < end && lane.is_stored(self.known.end) {
                self.next[lane.number] = self.known.end.sequence();
                return Err(self.known.end);
            }
            from = Position::new(lane.number, lane.young_from());
        }
        let young = || match self.key {
            Some(key) => view.find_young(queue, key, from..end),
            None => lane.young_after(from.sequence()).find(|(position, _)| view.is_available(*position)),
        };
        let found = found.or_else(|| young().map(|(position, queued)| (position, queued.clone())));
        self.next[lane.number] = found.as_ref().map_or(lane.end(), |(position, _)| position.sequence() + 1);
        Ok(found)
    }
}

impl Leader {
    /// The next message of a scan, which starts if it has not.
    pub(super) fn scan(&mut self, id: u64, scanner: Scanner, state: &State) -> Found {
        let found = self.scan_until(id, scanner, Position::END, state);
        if matches!(found, Found::End) {
            self.reads.cached_bytes -= self.scan_mut(id, scanner).map_or(0, Scan::drop_page);
        }
        found
    }

    /// [`Self::scan`], which ends once it has passed all before `until`.
    pub(super) fn scan_until(&mut self, id: u64, scanner: Scanner, until: Position, state: &State) -> Found {
        self.advance_scan(id, scanner, state, |scan, view, queue| {
            if let Some((index, _)) = scan.key {
                view.index_young(queue, index);
            }
            queue.lanes.iter().find_map(|lane| scan.step(view, queue, lane, until).transpose()).transpose()
        })
    }

    /// The message at a position, free or not, or `End` if there is none.
    pub(super) fn look_up(&mut self, id: u64, consumer: Consumer, position: Position, state: &State) -> Found {
        self.advance_scan(id, Scanner::Lookup(consumer), state, |scan, _, queue| scan.at(queue, position))
    }

    fn advance_scan(
        &mut self,
        id: u64,
        scanner: Scanner,
        state: &State,
        step: impl FnOnce(&mut Scan, &mut View, &Queue) -> Step,
    ) -> Found {
        let (Some(view), Some(queue)) = (self.views.get_mut(&id), state.queues.get(&id)) else { return Found::End };
        // Out of the view for the step, but without giving up its place in the map.
        let slot = view.scans.entry(scanner).or_default();
        let mut scan = std::mem::take(slot);
        if scan.generation != state.generation {
            self.reads.cached_bytes -= scan.drop_page();
        }
        let found = if scan.reading.is_some() || view.purging > 0 {
            Found::Waiting
        } else {
            match step(&mut scan, view, queue) {
                Ok(Some((position, queued))) => Found::Message(position, queued),
                Ok(None) => Found::End,
                Err(from) => {
                    let most_bytes = FIRST_PAGE_BYTES + if from == scan.known.end { 2 * scan.page_bytes } else { 0 };
                    self.reads.cached_bytes -= scan.drop_page();
                    let until = Position::new(from.lane(), queue.lane(from.lane()).map_or(0, Lane::young_from));
                    let selection = match scan.key {
                        Some((index, id)) => Selection::Matching { index, id, from },
                        None => Selection::Range { from, until },
                    };
                    scan.reading = Some(self.read(id, selection, Purpose::Scan { scanner, most_bytes }, state));
                    Found::Waiting
                }
            }
        };
        if let Some(slot) = self.scan_mut(id, scanner) {
            *slot = scan;
        }
        found
    }

    pub(super) fn scan_mut(&mut self, id: u64, scanner: Scanner) -> Option<&mut Scan> {
        self.views.get_mut(&id)?.scans.get_mut(&scanner)
    }

    pub(super) fn end_scan(&mut self, id: u64, scanner: Scanner) {
        if let Some(mut scan) = self.views.get_mut(&id).and_then(|view| view.scans.remove(&scanner)) {
            self.reads.cached_bytes -= scan.drop_page();
        }
    }

    /// `page` is up to date, or `None` if it could not be brought up to date.
    pub(super) fn scan_read(
        &mut self,
        (id, scanner): (u64, Scanner),
        ticket: Ticket,
        selection: &Selection,
        page: Option<Page>,
        state: &State,
    ) {
        let Some(scan) = self.scan_mut(id, scanner).filter(|scan| scan.reading == Some(ticket)) else { return };
        scan.reading = None;
        let asked = match *selection {
            Selection::Range { from, until } => from..until,
            Selection::Matching { from, .. } => from..Position::END,
            Selection::Positions(_) => Range::default(),
        };
        if let Some(page) = page {
            (scan.known, scan.generation) = (asked.start..page.complete_until.min(asked.end), state.generation);
            scan.page_bytes = page.messages.iter().map(|(_, queued)| queued.message.size()).sum();
            scan.page = page.messages.into_iter().collect();
            let gap = scan.known.start..scan.page.first_key_value().map_or(scan.known.end, |(first, _)| *first);
            self.reads.cached_bytes += scan.page_bytes;
            if matches!(selection, Selection::Range { .. }) {
                self.views.entry(id).and_modify(|view| view.skip_gap(gap));
            }
        }
        match scanner {
            Scanner::Handle(consumer) | Scanner::Lookup(consumer) => self.wake(consumer),
            Scanner::Groups => self.wake_scanning(id),
            _ => _ = self.stirred.insert(id),
        }
    }
}
