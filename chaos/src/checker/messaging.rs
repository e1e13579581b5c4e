//! The checks that only the messaging model needs. The rest of it is judged as puts that must each be got once.

#[cfg(test)]
mod tests;

use std::collections::{HashMap, HashSet};

use keelmq_client::Reason;

use super::{Checker, Kind, Rules};
use crate::history::{Item, Operation, Outcome};
use crate::messaging::{DELAY, Feature};

/// A member's clock counts whole milliseconds, and is read once for a batch of requests.
const CLOCK_SLACK_MS: f64 = 50.0;

fn of(feature: Feature, items: &[Item]) -> impl Iterator<Item = &Item> {
    items.iter().filter(move |item| item.feature() == Some(feature))
}

/// A get by token that found its marked message gone.
pub(super) fn is_missed_dispatch(operation: &Operation) -> bool {
    operation.error.as_ref().is_some_and(|(code, _)| Reason(*code) == Reason::NO_MSG_AVAILABLE)
        && of(Feature::Dispatched, &operation.gets).next().is_some()
}

/// Whether a committed message of the messaging model has yet to be removed.
pub(crate) fn is_awaited(operations: &[Operation]) -> bool {
    let ours = || operations.iter().filter(|it| it.outcome != Outcome::Failed && it.is_messaging());
    let removed: HashSet<_> = ours().flat_map(|it| &it.gets).map(Item::key).collect();
    ours().flat_map(|it| &it.puts).any(|item| !removed.contains(&item.key()))
}

/// Among queues and their depths: the temporary ones, and those of the messaging model that are not empty. A trigger
/// message may outlast its cause.
pub(crate) fn left_over(queues: &[(String, i64)]) -> impl Iterator<Item = &(String, i64)> {
    queues.iter().filter(|(name, depth)| {
        name.starts_with(&Feature::Answers.queue_name())
            || (name.starts_with("MODEL.") && *depth > 0 && *name != Feature::Initiation.queue_name())
    })
}

impl Checker<'_> {
    pub(super) fn check_groups(&mut self) {
        let committed = || self.operations.iter().filter(|it| it.outcome == Outcome::Ok);
        let mut groups: HashMap<_, Vec<Item>> = HashMap::new();
        for unit in committed() {
            of(Feature::Groups, &unit.puts).for_each(|it| groups.entry((it.tag.0, unit.series)).or_default().push(*it));
        }
        for unit in committed() {
            let Some(first) = of(Feature::Groups, &unit.gets).next() else { continue };
            let group = self.fates.get(&first.key()).and_then(|fate| groups.get(&(first.tag.0, fate.put_by.series)));
            if group.is_some_and(|group| *group != unit.gets) {
                self.violate(Kind::BrokenGroup, format!("{unit} did not get the group of {first} whole and in order"));
            }
        }
    }

    /// Each jump of a clock may release, once, the messages that are waiting at that moment. From then on the
    /// members' clocks disagree, so a failover may too.
    pub(super) fn check_delays(&mut self, Rules { mut clock_jumps, first_jump_ms, .. }: Rules) {
        let is_skewed = |it: &&Operation| first_jump_ms.is_some_and(|jump_ms| it.answered_ms > jump_ms);
        let failovers: Vec<_> = self.operations.iter().filter(|it| it.crossed_failover).filter(is_skewed).collect();
        let delay_ms = DELAY.as_secs_f64() * 1000.0;
        let mut early = Vec::new();
        for unit in self.operations {
            for item in of(Feature::Delayed, &unit.gets) {
                let Some(put_ms) = self.fates.get(&item.key()).map(|fate| fate.put_by.asked_ms) else { continue };
                let is_between = |it: &&Operation| it.answered_ms > put_ms && it.asked_ms < unit.asked_ms;
                if unit.asked_ms + CLOCK_SLACK_MS < put_ms + delay_ms && !failovers.iter().any(is_between) {
                    early.push((put_ms, unit, item));
                }
            }
        }
        early.sort_by(|one, other| one.0.total_cmp(&other.0));
        let mut excused_until_ms = f64::MIN;
        for (put_ms, unit, item) in early {
            if put_ms < excused_until_ms {
                continue;
            }
            if clock_jumps > 0 {
                (clock_jumps, excused_until_ms) = (clock_jumps - 1, put_ms + delay_ms);
            } else {
                self.violate(Kind::Early, format!("{unit} got {item}, which was put at {put_ms:.0} ms"));
            }
        }
    }

    /// A dispatcher that is slow to reconnect may lose its mark to another.
    pub(super) fn check_dispatch(&mut self) {
        let crossed = self.operations.iter().filter(|it| it.crossed_failover);
        let excused: HashSet<_> = crossed.flat_map(|it| of(Feature::Dispatched, &it.gets)).map(Item::key).collect();
        for unit in self.operations.iter().filter(|it| is_missed_dispatch(it)) {
            for item in unit.gets.iter().filter(|item| !excused.contains(&item.key())) {
                self.violate(Kind::DispatchedTwice, format!("{unit} had marked {item}, and another took it"));
            }
        }
    }
}
