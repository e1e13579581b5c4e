//! Giving a message its place on a queue, whether an application, a channel or the queue manager puts it.

use keelmq_content::headers::DeadLetterHeader;
use keelmq_model::records::Enqueue;
use keelmq_model::records::record::Effect;
use keelmq_model::storage::LANES;
use keelmq_model::{Descriptor, Envelope, PackedMessage, Reason, Refusal};

use super::Leader;
use super::route::{NoWay, Wanted, Way};
use super::view::View;
use crate::state::State;
use crate::{Room, commands};

/// A queue stops growing once it is this many times the free space, which leaves some for the others.
const QUEUE_SHARE: u64 = 4;
/// `MQMF_` flags.
const SEGMENT: u32 = 2;
const LAST_SEGMENT: u32 = 4;
const LAST_IN_GROUP: u32 = 16;

/// A message that has passed every check. Its place is kept from [`Leader::reserve`] until it is logged or dropped.
pub(super) struct Placed {
    pub(super) enqueue: Enqueue,
    /// The binding of the group that it ends.
    ends_group: Option<Vec<u8>>,
}

/// A message that is already packed, with its descriptor at hand.
pub(super) struct Parcel {
    pub(super) message: PackedMessage,
    pub(super) descriptor: Descriptor,
    /// The channels that it has crossed.
    pub(super) hops: u8,
}

impl Parcel {
    pub(super) fn new(message: PackedMessage, hops: u8) -> Result<Self, Refusal> {
        let descriptor = message.descriptor().map_err(|error| Reason::MD_ERROR.because(error.to_string()))?;
        Ok(Self { message, descriptor, hops })
    }
}

impl Leader {
    /// Addresses a message for its way.
    pub(super) fn place(&self, way: Way, parcel: &Parcel) -> Placed {
        let Parcel { message, descriptor, hops } = parcel;
        let settings = self.views.get(&way.queue).map(|view| &view.settings);
        // Only where it matters, since it takes a copy.
        let may_move = way.onward.is_some() || settings.is_some_and(|settings| settings.follows_demand);
        let message = if way.pinned && may_move { &message.pinned() } else { message };
        let message = match &way.onward {
            Some(onward) => {
                let (queue, queue_manager) = (&onward.queue, &onward.queue_manager);
                Envelope { queue, queue_manager, chosen: onward.chosen, hops: *hops }.wrap(message)
            }
            None => message.clone(),
        };
        let priority = match settings {
            Some(settings) if settings.fifo => settings.defaults.priority,
            _ => descriptor.priority.unwrap_or(0).min(LANES as u32 - 1),
        };
        let is_last = descriptor.flags & LAST_IN_GROUP != 0 && descriptor.flags & (SEGMENT | LAST_SEGMENT) != SEGMENT;
        Placed {
            enqueue: Enqueue { queue: way.queue, priority, message: message.into_bytes() },
            ends_group: way.group.filter(|_| is_last),
        }
    }

    pub(super) fn reserve(&mut self, Placed { enqueue, .. }: &Placed) {
        self.views.entry(enqueue.queue).and_modify(|view| view.reserve(enqueue.message.len()));
    }

    pub(super) fn unreserve(&mut self, Placed { enqueue, .. }: &Placed) {
        self.views.entry(enqueue.queue).and_modify(|view| view.unreserve(enqueue.message.len()));
    }

    /// Logs a message whose place is reserved.
    pub(super) fn log_placed(&mut self, Placed { enqueue, ends_group }: Placed) {
        self.journal.record(Effect::Enqueue(enqueue));
        if let Some(key) = ends_group {
            self.unbind(&key);
        }
    }

    /// Checks and logs a message that no application is putting.
    pub(super) fn send_by(&mut self, mut way: Way, parcel: &Parcel, state: &State) -> Result<(), Refusal> {
        let length = parcel.message.body().len();
        way.inhibited.take().map_or(Ok(()), Err)?;
        self.check_addressed(&way, &parcel.descriptor, &parcel.message.shared_body())?;
        self.check_length(way.queue, length)?;
        self.check_room(way.queue, length, state)?;
        let placed = self.place(way, parcel);
        self.reserve(&placed);
        self.log_placed(placed);
        Ok(())
    }

    /// Logs a message that cannot go to `queue` at `queue_manager` as a dead letter.
    pub(super) fn dead_letter(
        &mut self,
        parcel: &Parcel,
        reason: Reason,
        (queue, queue_manager): (&str, &str),
        state: &State,
    ) -> Result<(), Refusal> {
        let (name, here) = (commands::dead_letter_queue(&self.manager).to_owned(), self.manager.name.clone());
        if name.is_empty() {
            return Err(Reason::UNKNOWN_OBJECT_NAME.because("DEADQ is blank"));
        }
        let way = self.route(&Wanted::at(&name, &here), state).and_then(|way| match way.onward {
            // It could come back by the channel that refused it, for ever.
            Some(_) => Err(NoWay::Refused(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("{name} is not local")))),
            None => Ok(way),
        })?;
        let mut descriptor = parcel.descriptor.clone();
        let (body, now_ms) = (parcel.message.body(), self.time.wall_ms);
        let body = DeadLetterHeader::wrap(&mut descriptor, body, reason.0, queue, queue_manager, &here, now_ms);
        let message = parcel.message.repack(&descriptor, &body);
        self.send_by(way, &Parcel { message, descriptor, hops: 0 }, state)
    }

    /// Whether work that can wait should, so that a long run of it takes neither the memory nor the log.
    pub(super) fn is_busy(&self, state: &State) -> bool {
        self.journal.is_backlogged() || state.young_bytes() >= crate::PUTS_WAIT_AT_YOUNG_BYTES
    }

    /// A message that is put straight on a transmission queue must say where it is going.
    pub(super) fn check_addressed(
        &self,
        way: &Way,
        descriptor: &Descriptor,
        body: &bytes::Bytes,
    ) -> Result<(), Refusal> {
        match self.views.get(&way.queue).filter(|view| view.settings.transmission && way.onward.is_none()) {
            Some(view) if descriptor.format != keelmq_model::TRANSMISSION_FORMAT || Envelope::open(body).is_err() => {
                let name = &view.object.name;
                Err(Reason::XQH_ERROR.because(format!("{name} is a transmission queue; put to a remote queue instead")))
            }
            _ => Ok(()),
        }
    }

    pub(super) fn check_length(&self, queue: u64, length: usize) -> Result<(), Refusal> {
        let view = self.view(queue)?;
        too_long(length, view.settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q, "queue", &view.object.name)
    }

    pub(super) fn check_manager_length(&self, length: usize) -> Result<(), Refusal> {
        let (limit, name) = (self.settings.max_message_bytes, &self.manager.name);
        too_long(length, limit, Reason::MSG_TOO_BIG_FOR_Q_MGR, "queue manager", name)
    }

    pub(super) fn check_room(&self, queue: u64, length: usize, state: &State) -> Result<(), Refusal> {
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
        let dead_letters = || commands::dead_letter_queue(&self.manager) == name;
        match self.room {
            Room::Bytes(room) if bytes / QUEUE_SHARE <= room || dead_letters() => Ok(()),
            Room::DeadLettersOnly if dead_letters() => Ok(()),
            Room::Bytes(_) => Err(Reason::Q_SPACE_NOT_AVAILABLE.because(format!(
                "queue {name} holds {} MiB, and the rest of a member's disk is kept for other queues",
                bytes >> 20
            ))),
            Room::DeadLettersOnly | Room::None => Err(Reason::RESOURCE_PROBLEM.because("a member's disk is full")),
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
