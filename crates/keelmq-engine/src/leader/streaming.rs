//! `STREAMQ`: a copy of each message that reaches a queue. It is placed with its original, and so logged with it.

use keelmq_model::{PackedMessage, Passage, Reason, Refusal, report};

use super::Leader;
use super::place::{Parcel, Placed, Space};
use super::route::{NoWay, Wanted, Way};
use crate::commands::{Streaming, takes_copies};
use crate::state::State;

impl Leader {
    /// What a queue's `STRMQOS` says, if it has a `STREAMQ`.
    pub(super) fn streaming(&self, queue: u64) -> Option<Streaming> {
        self.views.get(&queue)?.settings.streaming
    }

    /// The copy of a message for a queue that streams, unless the message may go without.
    pub(super) fn stream(
        &mut self,
        (queue, streaming): (u64, Streaming),
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<Option<Placed>, NoWay> {
        let Some(view) = self.views.get(&queue) else { return Ok(None) };
        let (name, target) = (view.object.name.clone(), view.object.text("STREAMQ").to_owned());
        if self.is_streaming {
            return Err(unfit(format!("queue {name} has a STREAMQ of its own, and copies are not copied")).into());
        }
        self.is_streaming = true;
        let space = if streaming == Streaming::MustDuplicate { space } else { Space::Needed };
        let placed = self.place_copy(&name, &target, parcel, space, state);
        self.is_streaming = false;
        match (placed, streaming) {
            (Ok(placed), _) => Ok(Some(placed)),
            (Err(NoWay::Unanswered), Streaming::MustDuplicate) => Err(NoWay::Unanswered),
            (Err(NoWay::Refused(cause)), Streaming::MustDuplicate) => {
                let why = if cause.detail.is_empty() { cause.reason().meaning() } else { &cause.detail };
                Err(cause
                    .reason()
                    .because(format!("queue {name} must copy each message to {target}, but {why}"))
                    .into())
            }
            (Err(no_way), Streaming::BestEffort) => {
                self.count_failed_copy(queue, no_way.into());
                Ok(None)
            }
        }
    }

    fn place_copy(
        &mut self,
        name: &str,
        target: &str,
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<Placed, NoWay> {
        let mut way = self.route(&Wanted::at(target, ""), state)?;
        self.check_copy_way(&way)?;
        // Puts that were disabled after its original was accepted do not stop it.
        way.inhibited.take_if(|_| space == Space::Promised);
        let (message, mut descriptor) = (&parcel.message, parcel.whole_descriptor());
        descriptor.report &= !report::GENERATED;
        Passage { queue: name.into(), queue_manager: self.manager.name.clone(), time_ms: self.log_time_ms }
            .stamp(&mut descriptor);
        let copy =
            PackedMessage::pack([message.message_id(), message.correlation_id()], 0, &descriptor, &[], message.body());
        // The count of channels goes on, which ends a loop through other queue managers.
        self.check_and_place(way, &Parcel { hops: parcel.hops, ..Parcel::made(copy, descriptor) }, space, state)
    }

    /// An alias or a remote definition must not lead where `STREAMQ` may not. Those queues would obey the message.
    fn check_copy_way(&self, way: &Way) -> Result<(), Refusal> {
        let (name, is_raw) = match (&way.onward, self.views.get(&way.queue)) {
            (Some(onward), _) => (&onward.queue, false),
            (None, Some(view)) if way.topic.is_none() => (&view.object.name, view.settings.transmission),
            (None, _) => return Ok(()),
        };
        if is_raw || !takes_copies(name) { Err(unfit(format!("queue {name} takes no copies"))) } else { Ok(()) }
    }

    fn count_failed_copy(&mut self, queue: u64, cause: Refusal) {
        let Some(view) = self.views.get_mut(&queue) else { return };
        view.meter.copy_failures += 1;
        // It is said again ever more rarely.
        let (count, name) = (view.meter.copy_failures, &view.object.name);
        if count.is_power_of_two() {
            self.output.warnings.push(format!("queue {name} has gone without {count} of its STREAMQ copies: {cause}"));
        }
    }
}

fn unfit(detail: String) -> Refusal {
    Reason::OPTION_NOT_VALID_FOR_TYPE.because(detail)
}
