//! Removing expired messages that no get comes for.

use keelmq_model::records::SetExpiry;
use keelmq_model::records::record::Effect;
use keelmq_model::storage::{Key, Page, Position, Queued, Selection};

use super::Leader;
use super::agenda::Duty;
use super::journal::Followup;
use super::paging::Purpose;
use crate::state::{State, run_end};

/// A queue is swept at most this often, so that one sweep finds many messages.
const LEAST_PAUSE_MS: u64 = 250;
/// A run that still has messages to expire rests this long for each run of its queue, which bounds the reading.
const PAUSE_PER_RUN_MS: u64 = 20;

/// A pass over the runs of one queue that are due.
#[derive(Default)]
pub(super) struct Sweep {
    /// The start of the run that is being looked at, if any, and the soonest expiry among what stays in it.
    run: Option<(Position, Option<u64>)>,
    next: Position,
    /// For a page, or for the journal.
    waiting: bool,
}

impl Leader {
    /// Arranges a sweep for when a message expires.
    pub(super) fn expect_expiry(&mut self, queue: u64, time_ms: u64) {
        // On a grid, so that messages of one lifetime do not each move the alarm.
        self.at_log_time(
            time_ms.max(self.log_time_ms + 1).saturating_add(LEAST_PAUSE_MS) / LEAST_PAUSE_MS * LEAST_PAUSE_MS,
            Duty::Expiry(queue),
        );
    }

    pub(super) fn sweep_expired(&mut self, id: u64, state: &State) {
        if self.sweeps.get(&id).is_some_and(|sweep| sweep.waiting) {
            return;
        }
        let mut sweep = self.sweeps.remove(&id).unwrap_or_default();
        let (Some(queue), Some(view)) = (state.queues.get(&id), self.views.get(&id)) else { return };
        if view.purging > 0 {
            return self.expect_expiry(id, 0);
        }
        let was_swept = sweep.next != Position::START;
        while !self.journal.is_backlogged() {
            let due = queue.expiries.runs_from(sweep.next).find(|run| run.soonest_ms <= self.log_time_ms);
            let Some((start, _)) = sweep.run.or(due.map(|run| (Position(run.from), None))) else { break };
            sweep.run.get_or_insert((start, None));
            let Some(lane) = queue.lane(start.lane()) else { break };
            let (from, young) = (sweep.next.max(start), Position::new(lane.number, lane.young_from()));
            let end = run_end(start.0).min(Position::new(lane.number, lane.end()));
            if from < young.min(end) && lane.has_stored() {
                self.read(id, Selection::Range { from, until: young.min(end) }, Purpose::Expiry, state);
                self.sweeps.insert(id, Sweep { waiting: true, ..sweep });
                return;
            }
            let young = lane.young_after(from.sequence()).take_while(|(position, _)| *position < end);
            young.for_each(|(position, queued)| self.sweep_one(&mut sweep, Key { queue: id, position }, queued, state));
            let rest_ms = self.log_time_ms + PAUSE_PER_RUN_MS * queue.expiries.len() as u64;
            let soonest_ms = sweep.run.take().and_then(|(_, soonest_ms)| soonest_ms).map(|time| time.max(rest_ms));
            self.journal.record(Effect::SetExpiry(SetExpiry {
                queue: id,
                from: start.0,
                seen_until: end.0,
                soonest_ms,
            }));
            sweep.next = run_end(start.0);
        }
        if was_swept || sweep.next != Position::START || self.journal.is_backlogged() {
            // The runs say when the next sweep is due only once these records are applied.
            let is_finished = !self.journal.is_backlogged();
            self.sweeps.insert(id, Sweep { waiting: true, ..sweep });
            self.journal.then(Followup::Swept { queue: id, is_finished });
        } else {
            self.plan_sweep(id, state);
        }
    }

    pub(super) fn swept(&mut self, id: u64, is_finished: bool, state: &State) {
        if is_finished {
            self.sweeps.remove(&id);
            self.plan_sweep(id, state);
        } else {
            self.sweeps.entry(id).and_modify(|sweep| sweep.waiting = false);
            self.agenda.now(Duty::Expiry(id));
        }
    }

    pub(super) fn plan_sweep(&mut self, id: u64, state: &State) {
        let runs = state.queues.get(&id).into_iter().flat_map(|queue| queue.expiries.runs_from(Position::START));
        if let Some(soonest_ms) = runs.map(|run| run.soonest_ms).min() {
            self.expect_expiry(id, soonest_ms);
        }
    }

    /// `page` is up to date, or `None` if it could not be brought up to date.
    pub(super) fn expiry_read(&mut self, id: u64, selection: &Selection, page: Option<Page>, state: &State) {
        let Some(mut sweep) = self.sweeps.remove(&id) else { return };
        let is_intact = self.views.get(&id).is_some_and(|view| view.purging == 0);
        if let (Some(page), Selection::Range { until, .. }, true) = (page, selection, is_intact) {
            for (position, queued) in &page.messages {
                self.sweep_one(&mut sweep, Key { queue: id, position: *position }, queued, state);
            }
            sweep.next = page.complete_until.min(*until);
        }
        self.sweeps.insert(id, Sweep { waiting: false, ..sweep });
        self.agenda.now(Duty::Expiry(id));
    }

    fn sweep_one(&mut self, sweep: &mut Sweep, key: Key, queued: &Queued, state: &State) {
        let (Some(time_ms), Some((_, soonest_ms))) = (queued.message.expires_at_ms(), &mut sweep.run) else { return };
        if time_ms <= self.log_time_ms && self.views.get(&key.queue).is_some_and(|view| view.is_available(key.position))
        {
            self.expire(key, queued, state);
        } else {
            *soonest_ms = Some(soonest_ms.map_or(time_ms, |other| other.min(time_ms)));
        }
    }
}
