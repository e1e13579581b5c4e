//! Looking through a queue's free messages in order, without having to take them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use keelmq_model::storage::{LANES, Page, Position, Queued, Selection};

use super::Leader;
use super::paging::Purpose;
use super::view::View;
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
}

pub(super) enum Found {
    /// It is free, and stays so. The scan has passed it.
    Message(Position, Queued),
    /// The queue will be stirred when there is more to see.
    Waiting,
    End,
}

/// Sees each free message once, and again whenever it has been given back.
#[derive(Default)]
pub(super) struct Scan {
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
        if position.sequence() < self.next[position.lane()] {
            self.revisits.insert(position);
        }
        if self.revisits.len() > MOST_REVISITS {
            for position in std::mem::take(&mut self.revisits) {
                self.next[position.lane()] = self.next[position.lane()].min(position.sequence());
            }
        }
    }

    /// Returns the cache memory freed.
    pub(super) fn drop_page(&mut self) -> usize {
        (self.page, self.known) = Default::default();
        std::mem::take(&mut self.page_bytes)
    }

    /// `Err` is where the store must be read from first.
    fn step(&mut self, view: &View, queue: &Queue, lane: &Lane) -> Result<Option<(Position, Queued)>, Position> {
        let stored = |position: Position| lane.has_stored() && position.sequence() < lane.young_from();
        while let Some(&position) = self.revisits.first().filter(|position| position.lane() == lane.number) {
            let is_free = view.is_available(position);
            if is_free && stored(position) && !self.known.contains(&position) {
                return Err(position);
            }
            self.revisits.pop_first();
            let paged = || queue.refresh(position, self.page.get(&position)?.clone());
            if let Some(queued) = queue.young(position).cloned().or_else(paged).filter(|_| is_free) {
                return Ok(Some((position, queued)));
            }
        }
        let mut from = Position::new(lane.number, self.next[lane.number].max(view.head(lane.number)));
        let mut found = None;
        if stored(from) {
            if !self.known.contains(&from) {
                return Err(from);
            }
            found = (self.page.range(from..).filter(|(position, _)| view.is_available(**position)))
                .find_map(|(position, queued)| Some((*position, queue.refresh(*position, queued.clone())?)));
            from = self.known.end;
            if found.is_none() && stored(from) {
                self.next[lane.number] = from.sequence();
                return Err(from);
            }
        }
        let young = || lane.young_after(from.sequence()).find(|(position, _)| view.is_available(*position));
        let found = found.or_else(|| young().map(|(position, queued)| (position, queued.clone())));
        self.next[lane.number] = found.as_ref().map_or(lane.end(), |(position, _)| position.sequence() + 1);
        Ok(found)
    }
}

impl Leader {
    /// The next message of a scan, which starts if it has not.
    pub(super) fn scan(&mut self, id: u64, scanner: Scanner, state: &State) -> Found {
        let (Some(view), Some(queue)) = (self.views.get_mut(&id), state.queues.get(&id)) else { return Found::End };
        let mut scan = view.scans.remove(&scanner).unwrap_or_default();
        if scan.generation != state.generation {
            self.reads.cached_bytes -= scan.drop_page();
        }
        let found = if scan.reading.is_some() || view.purging > 0 {
            Found::Waiting
        } else {
            match queue.lanes.iter().find_map(|lane| Some((lane, scan.step(view, queue, lane).transpose()?))) {
                Some((_, Ok((position, queued)))) => Found::Message(position, queued),
                Some((lane, Err(from))) => {
                    let most_bytes = FIRST_PAGE_BYTES + if from == scan.known.end { 2 * scan.page_bytes } else { 0 };
                    self.reads.cached_bytes -= scan.drop_page();
                    let selection = Selection::Range { from, until: Position::new(lane.number, lane.young_from()) };
                    scan.reading = Some(self.read(id, selection, Purpose::Scan { scanner, most_bytes }, state));
                    Found::Waiting
                }
                None => {
                    self.reads.cached_bytes -= scan.drop_page();
                    Found::End
                }
            }
        };
        self.views.entry(id).and_modify(|view| drop(view.scans.insert(scanner, scan)));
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
        if let (Some(page), Selection::Range { from, until }) = (page, selection) {
            (scan.known, scan.generation) = (*from..page.complete_until.min(*until), state.generation);
            scan.page_bytes = page.messages.iter().map(|(_, queued)| queued.message.size()).sum();
            scan.page = page.messages.into_iter().collect();
            self.reads.cached_bytes += scan.page_bytes;
        }
        self.stirred.insert(id);
    }
}
