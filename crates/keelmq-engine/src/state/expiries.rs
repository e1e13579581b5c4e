//! When a queue's messages expire, by runs of neighbours, so that a deep queue costs little memory and few reads.

use std::collections::BTreeMap;

use keelmq_model::records::{ExpiryRow, SetExpiry};
use keelmq_model::storage::Position;

const RUN_MESSAGES: u64 = 1024;

/// Only runs that have a message with an expiry are kept. Each starts at the first of those.
#[derive(Default)]
pub(crate) struct Expiries(BTreeMap<u64, ExpiryRow>);

/// The position after the run that has this one.
pub(crate) fn run_end(position: u64) -> Position {
    Position((position / RUN_MESSAGES + 1) * RUN_MESSAGES)
}

impl Expiries {
    pub(crate) fn len(&self) -> usize {
        self.0.len()
    }

    pub(crate) fn runs_from(&self, position: Position) -> impl Iterator<Item = &ExpiryRow> {
        self.0.range(position.0 / RUN_MESSAGES..).map(|(_, run)| run)
    }

    pub(super) fn added(&mut self, position: Position, expires_at_ms: Option<u64>) {
        match (self.0.get_mut(&(position.0 / RUN_MESSAGES)), expires_at_ms) {
            (Some(run), _) => {
                run.messages += 1;
                run.soonest_ms = run.soonest_ms.min(expires_at_ms.unwrap_or(u64::MAX));
            }
            (None, Some(soonest_ms)) => {
                self.0.insert(position.0 / RUN_MESSAGES, ExpiryRow { from: position.0, messages: 1, soonest_ms });
            }
            (None, None) => {}
        }
    }

    pub(super) fn removed(&mut self, position: Position) {
        if let Some(run) = self.0.get_mut(&(position.0 / RUN_MESSAGES)).filter(|run| run.from <= position.0) {
            run.messages -= 1;
            if run.messages == 0 {
                self.0.remove(&(position.0 / RUN_MESSAGES));
            }
        }
    }

    /// `lane_end` is the position of the lane's next message.
    pub(super) fn swept(&mut self, sweep: &SetExpiry, lane_end: Position) {
        let key = sweep.from / RUN_MESSAGES;
        // Otherwise the run has messages that the sweep did not see.
        if sweep.seen_until >= lane_end.min(run_end(sweep.from)).0 {
            match sweep.soonest_ms {
                Some(soonest_ms) => _ = self.0.entry(key).and_modify(|run| run.soonest_ms = soonest_ms),
                None => _ = self.0.remove(&key),
            }
        }
    }
}

impl FromIterator<ExpiryRow> for Expiries {
    fn from_iter<T: IntoIterator<Item = ExpiryRow>>(rows: T) -> Self {
        Self(rows.into_iter().map(|run| (run.from / RUN_MESSAGES, run)).collect())
    }
}
