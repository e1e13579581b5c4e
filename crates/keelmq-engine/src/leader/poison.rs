//! Counting backouts, and moving a message that has had too many.

use keelmq_model::records::SetBackoutCount;
use keelmq_model::records::record::Effect;
use keelmq_model::storage::Key;
use keelmq_model::{Reason, Refusal, limits, report};

use super::Leader;
use super::held::Held;
use super::kept::Kept;
use super::place::Parcel;
use super::route::Wanted;
use crate::state::State;

impl Leader {
    /// Logs a backout of each hold, and returns those whose messages stay on their queues.
    pub(super) fn count_backouts(&mut self, mut holds: Vec<Held>, state: &State) -> Vec<Held> {
        for held in &holds {
            self.views.entry(held.key.queue).and_modify(|view| view.meter.backouts += 1);
        }
        holds.retain(|held| {
            let Key { queue, position } = held.key;
            let Some(view) = self.views.get(&queue) else { return false };
            // A program sees the count reach the threshold, and has that one try to deal with it.
            if (1..=held.backout_count).contains(&view.settings.backout_threshold) {
                let name = view.object.name.clone();
                match self.move_poison(held, &name, state) {
                    Ok(()) => {
                        self.note_queue(queue, "a message was moved away, because it passed BOTHRESH");
                        self.remove(held);
                        return false;
                    }
                    // It is said again ever more rarely, as the message comes round.
                    Err(refusal) if held.backout_count.is_power_of_two() => {
                        self.output
                            .warnings
                            .push(format!("a message past the BOTHRESH of {name} stays there: {refusal}"));
                    }
                    Err(_) => {}
                }
            }
            let count = held.backout_count.saturating_add(1);
            self.journal.record(Effect::SetBackoutCount(SetBackoutCount { queue, position: position.0, count }));
            true
        });
        holds
    }

    fn move_poison(&mut self, held: &Held, name: &str, state: &State) -> Result<(), Refusal> {
        let message =
            held.kept.as_deref().and_then(Kept::whole).filter(|_| self.journal.open_bytes() < limits::UNIT_BYTES);
        let message = message.ok_or_else(|| Reason::RESOURCE_PROBLEM.because("it moves at a later backout"))?;
        let parcel = Parcel { is_moved: true, ..Parcel::new(message.clone(), 0)? };
        let target = self.views.get(&held.key.queue).map_or("", |view| view.object.text("BOQNAME")).to_owned();
        let is_transmission =
            |leader: &Self, queue| leader.views.get(&queue).is_some_and(|view| view.settings.transmission);
        // A topic would lose it if nobody subscribed, and a channel would take its body for an address and a context.
        if !target.is_empty()
            && let Ok(way) = self.route(&Wanted::at(&target, ""), state)
            && way.queue != held.key.queue
            && way.topic.is_none()
            && (way.onward.is_some() || !is_transmission(self, way.queue) || is_transmission(self, held.key.queue))
        {
            // It has arrived once, which another queue manager cannot know.
            let sent = way.onward.is_some().then(|| parcel.altered(|it| it.report &= !report::COA_WITH_FULL_DATA));
            if self.send_by(way, sent.as_ref().unwrap_or(&parcel), state).is_ok() {
                return Ok(());
            }
        }
        if self.is_dead_letter_queue(held.key.queue) {
            return Err(Reason::BACKOUT_THRESHOLD_REACHED.because("it is a dead letter already"));
        }
        let here = self.manager.name.clone();
        self.dead_letter(&parcel, Reason::BACKOUT_THRESHOLD_REACHED, (name, &here), state)
    }
}
