//! An index of a queue's free messages that are in groups, or are segments. A scan builds it as far as gets need.

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use keelmq_model::storage::Position;
use keelmq_model::{Id, Part, Place};

use super::criteria::Criteria;

/// Each takes about 200 bytes.
pub(super) const MOST_PARTS: usize = 500_000;

/// A group, or with a sequence number one logical message of it.
type Whole = (Id, Option<u32>);

#[derive(Default)]
pub(super) struct Groups {
    parts: HashMap<Position, Part>,
    by_place: BTreeSet<(Id, Place, Position)>,
    by_position: BTreeSet<(Id, Position)>,
    /// For each whole that a get has asked about, the first place that is not known to be here. `None` once all are.
    missing: BTreeMap<Whole, Option<Place>>,
    /// A get has passed over a message because the rest of its whole was not here.
    pub(super) holds_back: bool,
}

impl Groups {
    pub(super) fn is_full(&self) -> bool {
        self.parts.len() >= MOST_PARTS
    }

    /// Returns the messages of the wholes that this one completes.
    pub(super) fn add(&mut self, position: Position, part: Part) -> Vec<Position> {
        let mut completed = Vec::new();
        if part.group.is_none() || self.parts.insert(position, part).is_some() {
            return completed;
        }
        self.by_place.insert((part.group, part.place, position));
        self.by_position.insert((part.group, position));
        for whole in wholes(&part) {
            if self.missing.get(&whole).is_some_and(Option::is_some) && self.is_complete(whole) {
                completed.extend(self.members(whole).map(|(_, position)| position));
            }
        }
        completed
    }

    pub(super) fn remove(&mut self, position: Position) {
        let Some(part) = self.parts.remove(&position) else { return };
        self.by_place.remove(&(part.group, part.place, position));
        self.by_position.remove(&(part.group, position));
        for whole in wholes(&part) {
            if self.members(whole).next().is_none() {
                self.missing.remove(&whole);
            } else if let Some(missing) = self.missing.get_mut(&whole).filter(|it| it.is_none_or(|at| part.place < at))
            {
                *missing = Some(start(whole));
            }
        }
    }

    /// Whether all of a message's group, or else all of its logical message, is known to be here.
    pub(super) fn has_all(&mut self, part: &Part, of_group: bool) -> bool {
        let whole = (part.group, (!of_group).then_some(part.place.sequence_number));
        self.members(whole).next().is_some() && self.is_complete(whole)
    }

    /// The first message of the wanted group, from `floor` on, that has the wanted place.
    pub(super) fn first(&self, criteria: &Criteria, floor: Position) -> Option<Position> {
        let group = criteria.group;
        match (criteria.sequence_number, criteria.offset) {
            (Some(sequence_number), Some(offset)) => self.at(group, Place { sequence_number, offset }, floor),
            (Some(number), None) => self.members((group, Some(number))).map(|it| it.1).filter(|at| *at >= floor).min(),
            (None, _) => (self.by_position.range((group, floor)..=(group, Position::END)).map(|(_, at)| *at))
                .find(|at| self.parts.get(at).is_some_and(|part| criteria.accepts_place(part.place))),
        }
    }

    fn at(&self, group: Id, place: Place, floor: Position) -> Option<Position> {
        self.by_place.range((group, place, floor)..=(group, place, Position::END)).next().map(|found| found.2)
    }

    fn members(&self, (group, number): Whole) -> impl Iterator<Item = (Place, Position)> {
        let first = Place::start_of(number.unwrap_or(0));
        let last = Place { sequence_number: number.unwrap_or(u32::MAX), offset: u32::MAX };
        let members = self.by_place.range((group, first, Position::START)..=(group, last, Position::END));
        members.map(|(_, place, position)| (*place, *position))
    }

    /// Walks on from where the last walk stopped.
    fn is_complete(&mut self, whole: Whole) -> bool {
        let mut missing = self.missing.get(&whole).copied().unwrap_or(Some(start(whole)));
        while let Some(part) = missing.and_then(|place| self.parts.get(&self.at(whole.0, place, Position::START)?)) {
            missing = if whole.1.is_some() { part.next_segment() } else { part.next };
        }
        self.missing.insert(whole, missing);
        missing.is_none()
    }
}

fn wholes(part: &Part) -> [Whole; 2] {
    [(part.group, None), (part.group, Some(part.place.sequence_number))]
}

fn start((_, number): Whole) -> Place {
    Place::start_of(number.unwrap_or(1))
}
