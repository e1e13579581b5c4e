//! Whether a queue takes a message: its limits, and the disk's.

use keelmq_model::{Envelope, Reason, Refusal, TRANSMISSION_FORMAT};

use super::Leader;
use super::place::Parcel;
use super::route::Way;
use super::view::View;
use crate::Room;
use crate::state::State;

/// A queue stops growing once it is this many times the free space, which leaves some for the others.
const QUEUE_SHARE: u64 = 4;

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Space {
    Needed,
    /// For a report, which has no second chance, and stands for a message that has gone or that was given room. The
    /// queue's limits apply, but a full disk takes it.
    Owed,
    /// The message was accepted earlier, so a full queue takes it all the same.
    Promised,
}

impl Leader {
    pub(super) fn check_way(&self, way: &mut Way, parcel: &Parcel, space: Space, state: &State) -> Result<(), Refusal> {
        if way.topic.is_none() {
            let view = self.view(way.queue)?;
            let (name, length) = (&view.object.name, parcel.message.body().len());
            // A message that is put straight on a transmission queue must say where it is going.
            if view.settings.transmission
                && way.onward.is_none()
                && (parcel.descriptor.format != TRANSMISSION_FORMAT
                    || Envelope::open(&parcel.message.shared_body()).is_err())
            {
                return Err(
                    Reason::XQH_ERROR.because(format!("{name} is a transmission queue; put to a remote queue instead"))
                );
            }
            self.check_fit(way.queue, length, space, state)?;
        }
        way.inhibited.take().map_or(Ok(()), Err)
    }

    pub(super) fn check_fit(&self, queue: u64, length: usize, space: Space, state: &State) -> Result<(), Refusal> {
        let view = self.view(queue)?;
        too_long(length, view.settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q, "queue", &view.object.name)?;
        self.check_room(queue, length, space, state)
    }

    pub(super) fn check_manager_length(&self, length: usize) -> Result<(), Refusal> {
        let (limit, name) = (self.settings.max_message_bytes, &self.manager.name);
        too_long(length, limit, Reason::MSG_TOO_BIG_FOR_Q_MGR, "queue manager", name)
    }

    pub(super) fn check_room(&self, queue: u64, length: usize, space: Space, state: &State) -> Result<(), Refusal> {
        if space == Space::Promised {
            return Ok(());
        }
        let view = self.view(queue)?;
        let (name, settings, committed) = (&view.object.name, &view.settings, state.queues.get(&queue));
        if view.depth(committed) >= settings.max_depth {
            return Err(Reason::Q_FULL.because(format!("queue {name} is at MAXDEPTH({})", settings.max_depth)));
        }
        let bytes = view.bytes(committed) + length as u64;
        if bytes > settings.max_bytes {
            let detail = format!("queue {name} is at its MAXFSIZE of {} MiB", settings.max_bytes >> 20);
            return Err(Reason::Q_SPACE_NOT_AVAILABLE.because(detail));
        }
        let dead_letters = || self.is_dead_letter_queue(queue);
        match self.room {
            _ if space == Space::Owed => Ok(()),
            Room::Bytes(room) if bytes / QUEUE_SHARE <= room || dead_letters() => Ok(()),
            Room::DeadLettersOnly if dead_letters() => Ok(()),
            Room::Bytes(_) => Err(Reason::Q_SPACE_NOT_AVAILABLE.because(format!(
                "queue {name} holds {} MiB, and the rest of a member's disk is kept for other queues",
                bytes >> 20
            ))),
            Room::DeadLettersOnly | Room::None => Err(Reason::RESOURCE_PROBLEM.because("a member's disk is full")),
        }
    }

    /// The copies of a publication share a body in the log, but not in the store.
    pub(super) fn check_room_for_copies(&self, count: usize, length: usize, space: Space) -> Result<(), Refusal> {
        match self.room {
            Room::Bytes(room) if space != Space::Promised && count.saturating_sub(1) as u64 * length as u64 > room => {
                Err(Reason::Q_SPACE_NOT_AVAILABLE.because(format!("a member's disk has no room for {count} copies")))
            }
            _ => Ok(()),
        }
    }

    fn view(&self, queue: u64) -> Result<&View, Refusal> {
        self.views.get(&queue).ok_or_else(|| Reason::Q_DELETED.into())
    }
}

pub(super) fn too_long(length: usize, limit: usize, reason: Reason, kind: &str, name: &str) -> Result<(), Refusal> {
    if length > limit {
        return Err(reason.because(format!("the message has {length} bytes; {kind} {name} has MAXMSGL({limit})")));
    }
    Ok(())
}
