//! The locks and marks of a queue's browsers. They outlast a stream by its session's grace.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_model::storage::Position;
use keelmq_model::{Mark, Marking};

use super::Consumer;
use super::held::Held;

/// A message, and the handle that it is marked for, or `None` for all that co-operate.
type Marked = (Position, Option<Consumer>);

#[derive(Default)]
pub(super) struct Browser {
    pub(super) cooperates: bool,
    pub(super) lock: Option<Held>,
    /// Those that it made, and so presents at a resume.
    marks: BTreeSet<Marked>,
    /// Those that have ended since it was last told.
    pub(super) ended: Vec<Mark>,
}

#[derive(Default)]
pub(super) struct Browsers {
    pub(super) handles: BTreeMap<Consumer, Browser>,
    /// With who made each.
    marks: BTreeMap<Marked, (Consumer, Mark)>,
    lapses: BTreeSet<(u64, Position)>,
}

fn marked(consumer: Consumer, position: Position, marking: Marking) -> Marked {
    (position, (marking != Marking::Cooperative).then_some(consumer))
}

fn position_of(mark: &Mark) -> Position {
    Position(mark.token.unwrap_or_default().position)
}

impl Browsers {
    pub(super) fn lock_of(&self, consumer: Consumer) -> Option<Position> {
        Some(self.handles.get(&consumer)?.lock.as_ref()?.key.position)
    }

    pub(super) fn marks_of(&self, consumer: Consumer) -> usize {
        self.handles.get(&consumer).map_or(0, |browser| browser.marks.len())
    }

    pub(super) fn is_marked(&self, consumer: Consumer, position: Position, backout_count: u32) -> bool {
        let stands = |whose| self.marks.get(&(position, whose)).is_some_and(|it| it.1.backout_count == backout_count);
        stands(Some(consumer)) || (stands(None) && self.handles.get(&consumer).is_some_and(|it| it.cooperates))
    }

    pub(super) fn mark(&mut self, consumer: Consumer, mark: Mark) {
        let marked = marked(consumer, position_of(&mark), mark.marking());
        self.end(marked);
        let Some(browser) = self.handles.get_mut(&consumer) else { return };
        browser.marks.insert(marked);
        self.marks.insert(marked, (consumer, mark));
        if mark.until_ms > 0 && marked.1.is_none() {
            self.lapses.insert((mark.until_ms, marked.0));
        }
    }

    pub(super) fn unmark(&mut self, consumer: Consumer, position: Position, marking: Marking) {
        self.end(marked(consumer, position, marking));
    }

    fn end(&mut self, marked: Marked) {
        let Some((maker, mark)) = self.marks.remove(&marked) else { return };
        if marked.1.is_none() {
            self.lapses.remove(&(mark.until_ms, marked.0));
        }
        if let Some(browser) = self.handles.get_mut(&maker) {
            browser.marks.remove(&marked);
            browser.ended.push(mark);
        }
    }

    /// The message is gone.
    pub(super) fn removed(&mut self, position: Position) {
        while let Some((&marked, _)) = self.marks.range((position, None)..).next().filter(|it| it.0.0 == position) {
            self.end(marked);
        }
    }

    /// All messages are gone.
    pub(super) fn purged(&mut self) {
        while let Some((&marked, _)) = self.marks.first_key_value() {
            self.end(marked);
        }
        self.handles.values_mut().for_each(|browser| browser.lock = None);
    }

    pub(super) fn next_lapse_ms(&self) -> Option<u64> {
        self.lapses.first().map(|(time, _)| *time)
    }

    /// Ends one mark whose time is up, and returns its message.
    pub(super) fn lapse(&mut self, now_ms: u64) -> Option<Position> {
        let &(_, position) = self.lapses.first().filter(|(time, _)| *time <= now_ms)?;
        self.end((position, None));
        Some(position)
    }

    /// Takes in a handle with the marks that it presents. Returns the messages that have lost a mark.
    ///
    /// If we know the handle, we also know better which of its marks stand, but not which answers it never had.
    pub(super) fn join(&mut self, consumer: Consumer, cooperates: bool, presented: &[Mark]) -> Vec<Position> {
        let is_known = self.handles.contains_key(&consumer);
        let browser = self.handles.entry(consumer).or_default();
        browser.cooperates = cooperates;
        let mut unheard = browser.marks.clone();
        for mark in presented.iter().filter(|mark| cooperates || mark.marking() != Marking::Cooperative) {
            let marked = marked(consumer, position_of(mark), mark.marking());
            if unheard.remove(&marked) {
                continue;
            }
            if is_known || self.marks.get(&marked).is_some_and(|(_, other)| other.until_ms > mark.until_ms) {
                self.handles.entry(consumer).and_modify(|browser| browser.ended.push(*mark));
            } else {
                self.mark(consumer, *mark);
            }
        }
        unheard.iter().for_each(|marked| self.end(*marked));
        unheard.into_iter().map(|(position, _)| position).collect()
    }

    /// Co-operative marks stay for as long as any handle co-operates.
    pub(super) fn leave(&mut self, consumer: Consumer) {
        let Some(browser) = self.handles.remove(&consumer) else { return };
        browser.marks.into_iter().filter(|(_, whose)| whose.is_some()).for_each(|marked| self.end(marked));
        if browser.cooperates && !self.handles.values().any(|other| other.cooperates) {
            self.marks.retain(|(_, whose), _| whose.is_some());
            self.lapses.clear();
        }
    }
}
