//! Judges a finished history, one in which every queue was drained.
//!
//! Every message is unique, so no search is needed. An operation with an unknown outcome happened if anyone saw one
//! of its puts.

mod messaging;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use keelmq_client::Reason;

pub(crate) use self::messaging::{is_awaited, left_over};
use crate::cluster::site_name;
use crate::history::{Item, Key, Operation, Outcome, Queue};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Lost,
    Duplicated,
    PartialUnit,
    BackedOutSeen,
    /// A message that nobody put, or not as it was put.
    Corrupt,
    Reordered,
    /// Messages of one bound handle, or of one group, reached two queue managers.
    Scattered,
    /// A unit of work got something other than one whole group.
    BrokenGroup,
    /// A message came before its delay had passed.
    Early,
    /// Two co-operating dispatchers were given one message.
    DispatchedTwice,
    /// After the faults, a queue does not drain or a temporary queue remains.
    LeftOver,
    DeadLettered,
    /// After the faults, a channel is stopped or a transmission queue does not empty.
    ChannelStuck,
    WrongTotal,
    /// An error that the faults do not excuse, or an outcome that a live client could not learn.
    WrongError,
    TooSlow,
    ReplicasDiffer,
    /// A member ended of its own accord.
    Crashed,
    /// A connected session lost a hold to something stale.
    HoldStolen,
    /// A deadline passed, or something else that a scenario demands did not happen.
    Unmet,
}

#[derive(Clone, Debug)]
pub(crate) struct Violation {
    pub(crate) kind: Kind,
    pub(crate) detail: String,
}

#[derive(Clone, Copy, Default)]
pub(crate) struct Rules {
    /// The money in all accounts together.
    pub(crate) total: u64,
    pub(crate) least_successes: usize,
    pub(crate) may_be_full: bool,
    pub(crate) clock_jumps: usize,
    pub(crate) first_jump_ms: Option<f64>,
}

pub(crate) fn is_full(reason: Reason) -> bool {
    // A publication is refused with the last, whatever its subscription's reason.
    matches!(reason, Reason::Q_SPACE_NOT_AVAILABLE | Reason::RESOURCE_PROBLEM | Reason::PUBLICATION_FAILURE)
}

/// One message's life.
struct Fate<'a> {
    item: &'a Item,
    put_by: &'a Operation,
    seen: bool,
    taken_by: Option<&'a Operation>,
    /// Among the gets of a unit that has no puts to show whether it happened.
    in_doubt: Vec<&'a Operation>,
}

struct Checker<'a> {
    operations: &'a [Operation],
    fates: HashMap<Key, Fate<'a>>,
    violations: Vec<Violation>,
}

pub(crate) fn check(operations: &[Operation], rules: Rules) -> Vec<Violation> {
    let puts = operations.iter().flat_map(|put_by| put_by.puts.iter().map(move |item| (item, put_by)));
    let fates = puts
        .map(|(item, put_by)| (item.key(), Fate { item, put_by, seen: false, taken_by: None, in_doubt: Vec::new() }))
        .collect();
    let mut checker = Checker { operations, fates, violations: Vec::new() };
    checker.check_sightings();
    checker.check_removals();
    checker.check_series();
    checker.check_survival();
    checker.check_groups();
    checker.check_delays(rules);
    checker.check_dispatch();
    checker.check_total(rules.total);
    checker.check_service(rules);
    checker.violations
}

impl Checker<'_> {
    fn violate(&mut self, kind: Kind, detail: String) {
        self.violations.push(Violation { kind, detail });
    }

    fn happened(&self, operation: &Operation) -> bool {
        match operation.outcome {
            Outcome::Ok => true,
            Outcome::Failed => false,
            Outcome::Unknown => operation.puts.iter().any(|item| self.fates[&item.key()].seen),
        }
    }

    /// Even a unit that is then backed out must see only what was committed.
    fn check_sightings(&mut self) {
        for operation in self.operations {
            for item in &operation.gets {
                let Some(fate) = self.fates.get_mut(&item.key()) else {
                    self.violate(Kind::Corrupt, format!("{operation} got {item}, which nobody committed"));
                    continue;
                };
                fate.seen = true;
                let (put, put_by) = (fate.item, fate.put_by);
                if put != item {
                    self.violate(Kind::Corrupt, format!("{operation} got {item:?}, which was put as {put:?}"));
                } else if put_by.outcome == Outcome::Failed {
                    self.violate(Kind::BackedOutSeen, format!("{operation} got {item} from {put_by}"));
                }
            }
        }
    }

    fn check_removals(&mut self) {
        let mut latest: HashMap<(Queue, u32, Option<u64>), u64> = HashMap::new();
        for operation in self.operations {
            let happened = self.happened(operation);
            for item in &operation.gets {
                let Some(fate) = self.fates.get_mut(&item.key()) else { continue };
                if !happened {
                    if operation.outcome == Outcome::Unknown && operation.puts.is_empty() {
                        fate.in_doubt.push(operation);
                    }
                } else if let Some(first) = fate.taken_by.replace(operation) {
                    self.violate(Kind::Duplicated, format!("{item} was removed by {first} and by {operation}"));
                } else if item.queue.keeps_order()
                    && let Some(before) = latest.insert((item.queue, item.tag.0, fate.put_by.series), item.tag.1)
                    && before > item.tag.1
                {
                    self.violate(Kind::Reordered, format!("{operation} got {item} after number {before}"));
                }
            }
        }
    }

    fn check_series(&mut self) {
        let mut homes = HashMap::new();
        for operation in self.operations {
            for item in &operation.gets {
                let Some(series) = self.fates.get(&item.key()).and_then(|fate| fate.put_by.series) else { continue };
                let (site, first) = *homes.entry((item.tag.0, series)).or_insert((operation.site, item));
                if site != operation.site {
                    let (here, there) = (site_name(operation.site), site_name(site));
                    self.violate(Kind::Scattered, format!("{item} reached {here}, but {first} reached {there}"));
                }
            }
        }
    }

    fn check_survival(&mut self) {
        for operation in self.operations {
            if !self.happened(operation) {
                continue;
            }
            for item in &operation.puts {
                let fate = &self.fates[&item.key()];
                let is_taken = |item: &Item| self.fates.get(&item.key()).is_some_and(|fate| fate.taken_by.is_some());
                if is_taken(item) || fate.in_doubt.iter().any(|unit| !unit.gets.iter().any(is_taken)) {
                    continue;
                }
                if let Some(unit) = fate.in_doubt.first() {
                    self.violate(Kind::PartialUnit, format!("{unit} removed {item}, but not all that it got"));
                } else if !fate.seen && operation.puts.iter().any(|sibling| self.fates[&sibling.key()].seen) {
                    self.violate(Kind::PartialUnit, format!("{item} is missing, unlike other puts of {operation}"));
                } else {
                    self.violate(Kind::Lost, format!("{item}, from {operation}, was neither removed nor left"));
                }
            }
        }
    }

    /// Units that get money and put none are the final count.
    fn check_total(&mut self, total: u64) {
        let counts = self.operations.iter().filter(|it| it.outcome == Outcome::Ok && it.puts.is_empty());
        let counted: u128 = counts.flat_map(|it| &it.gets).map(|item| u128::from(item.amount)).sum();
        if counted != u128::from(total) {
            self.violate(Kind::WrongTotal, format!("the accounts hold {counted}, not {total}"));
        }
    }

    fn check_service(&mut self, rules: Rules) {
        for operation in self.operations {
            if let Some((code, text)) = &operation.error
                && Reason(*code) != Reason::BACKED_OUT
                && !messaging::is_missed_dispatch(operation)
                && !(rules.may_be_full && is_full(Reason(*code)))
            {
                self.violate(Kind::WrongError, format!("{operation}: {text}"));
            }
        }
        let successes = self.operations.iter().filter(|it| it.outcome == Outcome::Ok && !it.is_messaging()).count();
        if successes < rules.least_successes {
            let least = rules.least_successes;
            self.violate(Kind::TooSlow, format!("{successes} operations succeeded; the minimum rate needs {least}"));
        }
    }
}
