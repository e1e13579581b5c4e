//! Giving a message its place on a queue, whether an application, a channel or the queue manager puts it.

use keelmq_content::headers::DeadLetterHeader;
use keelmq_model::message_flags::{LAST_IN_GROUP, LAST_SEGMENT, SEGMENT};
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Enqueue, Requester};
use keelmq_model::storage::LANES;
use keelmq_model::{Descriptor, Envelope, PackedMessage, Reason, Refusal, report};

use super::Leader;
use super::report::Occasion;
pub(super) use super::room::{Space, too_long};
use super::route::{NoWay, Wanted, Way};
use crate::commands;
use crate::state::State;

/// What one copy of a shared body takes in the log.
const COPY_BYTES: usize = 64;

/// A put that has passed every check. Its places are kept from [`Leader::reserve`] until it is logged or dropped.
#[derive(Default)]
pub(crate) struct Placed {
    /// The one message that most puts come to.
    pub(super) enqueue: Option<Enqueue>,
    more: Option<Box<More>>,
}

#[derive(Default)]
pub(super) struct More {
    /// Segments, or the copies of a publication.
    pub(super) enqueues: Vec<Enqueue>,
    /// Those that get a copy.
    pub(super) subscriptions: Vec<u64>,
    pub(super) retained: Option<(String, PackedMessage)>,
    /// The binding of the group that it ends.
    ends_group: Option<Vec<u8>>,
    reports_arrival: bool,
    /// Who is putting it on the command queue.
    pub(super) requester: Option<Box<Requester>>,
}

impl From<Enqueue> for Placed {
    fn from(enqueue: Enqueue) -> Self {
        Self { enqueue: Some(enqueue), more: None }
    }
}

impl Placed {
    pub(super) fn more(&mut self) -> &mut More {
        self.more.get_or_insert_default()
    }

    /// Takes in the next segment of the same message.
    pub(super) fn extend(&mut self, mut next: Self) {
        let (more, theirs) = (self.more(), next.more());
        (more.ends_group, more.reports_arrival) = (theirs.ends_group.take(), theirs.reports_arrival);
        more.enqueues.extend(next.into_enqueues());
    }

    fn with_copy(mut self, mut copy: Self) -> Self {
        self.more().subscriptions.extend(copy.more.iter_mut().flat_map(|more| more.subscriptions.drain(..)));
        self.more().enqueues.extend(copy.into_enqueues());
        self
    }

    pub(super) fn enqueues(&self) -> impl Iterator<Item = &Enqueue> {
        self.enqueue.iter().chain(self.more.iter().flat_map(|more| &more.enqueues))
    }

    pub(super) fn into_enqueues(self) -> impl Iterator<Item = Enqueue> {
        self.enqueue.into_iter().chain(self.more.into_iter().flat_map(|more| more.enqueues))
    }

    pub(super) fn is_retained(&self) -> bool {
        self.more.as_ref().is_some_and(|more| more.retained.is_some())
    }

    /// What it takes in memory and in the log.
    pub(super) fn bytes(&self) -> usize {
        let retained =
            self.more.as_ref().and_then(|more| more.retained.as_ref()).map_or(0, |(_, message)| message.size());
        retained + self.enqueues().map(|it| it.size() + it.copies.len() * COPY_BYTES).sum::<usize>()
    }
}

/// The queues that a record adds to, each with the priority.
pub(super) fn destinations(enqueue: &Enqueue) -> impl Iterator<Item = (u64, u32)> {
    let own = enqueue.copies.is_empty().then_some((enqueue.queue, enqueue.priority));
    own.into_iter().chain(enqueue.copies.iter().map(|copy| (copy.queue, copy.priority)))
}

/// A message that is already packed, with its descriptor at hand. That may lack the context fields.
pub(crate) struct Parcel {
    pub(super) message: PackedMessage,
    pub(super) descriptor: Descriptor,
    /// The channels that it has crossed.
    pub(super) hops: u8,
    /// It is being set aside, which is no arrival to report.
    pub(super) is_moved: bool,
}

impl Parcel {
    pub(super) fn made(message: PackedMessage, descriptor: Descriptor) -> Self {
        Self { message, descriptor, hops: 0, is_moved: false }
    }

    pub(super) fn new(message: PackedMessage, hops: u8) -> Result<Self, Refusal> {
        let descriptor = message.descriptor().map_err(|error| Reason::MD_ERROR.because(error.to_string()))?;
        Ok(Self { hops, ..Self::made(message, descriptor) })
    }

    pub(super) fn whole_descriptor(&self) -> Descriptor {
        self.message.descriptor().unwrap_or_else(|_| self.descriptor.clone())
    }

    /// With an earlier expiry, if it would outlast `latest_ms`.
    pub(super) fn capped(&self, latest_ms: u64) -> Option<Self> {
        let outlasts = self.message.expires_at_ms().is_none_or(|time_ms| time_ms > latest_ms);
        outlasts.then(|| Self {
            message: self.message.with_expiry(latest_ms),
            descriptor: self.descriptor.clone(),
            ..*self
        })
    }

    pub(super) fn altered(&self, change: impl FnOnce(&mut Descriptor)) -> Self {
        let mut descriptor = self.whole_descriptor();
        change(&mut descriptor);
        Self { message: self.message.repack(&descriptor, self.message.body()), descriptor, ..*self }
    }
}

impl Leader {
    /// Checks a message against its way, and addresses it.
    pub(super) fn check_and_place(
        &mut self,
        mut way: Way,
        parcel: &Parcel,
        space: Space,
        state: &State,
    ) -> Result<Placed, NoWay> {
        self.check_way(&mut way, parcel, space, state).inspect_err(|refusal| self.queue_refused(way.queue, refusal))?;
        let capped = way.longest_ms.and_then(|longest_ms| parcel.capped(self.log_time_ms + longest_ms));
        let parcel = capped.as_ref().unwrap_or(parcel);
        match way.topic.take() {
            Some(publishing) if publishing.is_stamped => self.publish(&publishing, parcel, space, state),
            Some(publishing) => self.publish_parcel(*publishing, parcel, space, state),
            None => match self.streaming(way.queue) {
                None => Ok(self.place(way, parcel)),
                Some(streaming) => {
                    let copy = self.stream((way.queue, streaming), parcel, space, state)?;
                    Ok(copy.into_iter().fold(self.place(way, parcel), Placed::with_copy))
                }
            },
        }
    }

    fn place(&self, way: Way, parcel: &Parcel) -> Placed {
        let Parcel { message, descriptor, hops, is_moved } = parcel;
        // Only where it matters, since it takes a copy.
        let may_move =
            || way.onward.is_some() || self.views.get(&way.queue).is_some_and(|it| it.settings.follows_demand);
        let message = if way.pinned && may_move() { &message.pinned() } else { message };
        let message = match &way.onward {
            Some(onward) => {
                let (queue, queue_manager) = (&onward.queue, &onward.queue_manager);
                Envelope { queue, queue_manager, chosen: onward.chosen, hops: *hops }.wrap(message)
            }
            None => message.clone(),
        };
        let priority = self.queued_priority(way.queue, descriptor);
        let mut placed =
            Placed::from(Enqueue { queue: way.queue, priority, message: message.into_bytes(), ..Enqueue::default() });
        let is_last = descriptor.flags & LAST_IN_GROUP != 0 && descriptor.flags & (SEGMENT | LAST_SEGMENT) != SEGMENT;
        if is_last && way.group.is_some() {
            placed.more().ends_group = way.group;
        }
        if descriptor.report & report::COA != 0 && way.onward.is_none() && !is_moved {
            placed.more().reports_arrival = true;
        }
        placed
    }

    pub(super) fn queued_priority(&self, queue: u64, descriptor: &Descriptor) -> u32 {
        match self.views.get(&queue).map(|view| &view.settings) {
            Some(settings) if settings.fifo => settings.defaults.priority,
            _ => descriptor.priority.unwrap_or(0).min(LANES as u32 - 1),
        }
    }

    pub(super) fn reserve(&mut self, placed: &Placed) {
        for enqueue in placed.enqueues() {
            for (queue, _) in destinations(enqueue) {
                self.views.entry(queue).and_modify(|view| view.reserve(enqueue.size()));
            }
        }
    }

    pub(super) fn unreserve(&mut self, placed: &Placed) {
        for enqueue in placed.enqueues() {
            for (queue, _) in destinations(enqueue) {
                self.views.entry(queue).and_modify(|view| view.unreserve(enqueue.size()));
            }
        }
    }

    /// Logs a put whose places are reserved, with all that follows from it.
    pub(super) fn log_placed(&mut self, Placed { enqueue, more }: Placed, state: &State) {
        let Some(more) = more else {
            return enqueue.into_iter().for_each(|enqueue| self.log_enqueue(enqueue, false, None, state));
        };
        if let Some(enqueue) = enqueue {
            self.log_enqueue(enqueue, more.reports_arrival, more.requester, state);
        }
        more.enqueues.into_iter().for_each(|it| self.log_enqueue(it, more.reports_arrival, None, state));
        more.subscriptions.into_iter().for_each(|subscription| self.count_publication(subscription));
        if let Some((topic, message)) = more.retained {
            self.retain(&topic, Some(message));
        }
        if let Some(key) = more.ends_group {
            self.unbind(&key);
        }
    }

    fn log_enqueue(&mut self, mut enqueue: Enqueue, reports_arrival: bool, by: Option<Box<Requester>>, state: &State) {
        // A dynamic queue that has been deleted since the put takes its messages with it.
        enqueue.copies.retain(|copy| self.views.contains_key(&copy.queue));
        if enqueue.copies.is_empty() && !self.views.contains_key(&enqueue.queue) {
            return;
        }
        if destinations(&enqueue).any(|(queue, _)| self.command_server.queue == Some(queue)) {
            self.seal(&mut enqueue, by);
        }
        let triggering: Vec<_> = destinations(&enqueue).filter(|(queue, _)| self.triggers.has(*queue)).collect();
        let reported = reports_arrival.then(|| PackedMessage::from_bytes(enqueue.whole()).ok()).flatten();
        self.journal.record(Effect::Enqueue(enqueue));
        if let Some(message) = reported {
            self.report(&message, Occasion::Arrival, state);
        }
        triggering.into_iter().for_each(|(queue, priority)| self.trigger_on_put(queue, priority, state));
    }

    /// Checks and logs a message that no application is putting.
    pub(super) fn send_by(&mut self, way: Way, parcel: &Parcel, state: &State) -> Result<(), Refusal> {
        self.place_by(way, parcel, state).map(|placed| self.send_placed(placed, state))
    }

    pub(super) fn place_by(&mut self, way: Way, parcel: &Parcel, state: &State) -> Result<Placed, Refusal> {
        Ok(match self.segment_length(&way, &parcel.descriptor, parcel.message.body().len()) {
            Some(length) => self.place_segments(&way, parcel, length, Space::Needed, state)?,
            None => self.check_and_place(way, parcel, Space::Needed, state)?,
        })
    }

    pub(super) fn send_placed(&mut self, placed: Placed, state: &State) {
        self.reserve(&placed);
        self.log_placed(placed, state);
    }

    /// `DEADQ` may name it through an alias.
    pub(super) fn is_dead_letter_queue(&self, id: u64) -> bool {
        self.resolve_input(commands::dead_letter_queue(&self.manager)).is_ok_and(|(queue, _)| queue == id)
    }

    /// Logs a message that cannot go to an address, a queue and a queue manager, as a dead letter.
    pub(super) fn dead_letter(
        &mut self,
        parcel: &Parcel,
        reason: Reason,
        address: (&str, &str),
        state: &State,
    ) -> Result<(), Refusal> {
        self.place_dead_letter(parcel, reason, address, state).map(|placed| self.send_placed(placed, state))
    }

    pub(super) fn place_dead_letter(
        &mut self,
        parcel: &Parcel,
        reason: Reason,
        (queue, queue_manager): (&str, &str),
        state: &State,
    ) -> Result<Placed, Refusal> {
        let (name, here) = (commands::dead_letter_queue(&self.manager).to_owned(), self.manager.name.clone());
        if name.is_empty() {
            return Err(Reason::UNKNOWN_OBJECT_NAME.because("DEADQ is blank"));
        }
        let way = self.route(&Wanted::at(&name, &here), state)?;
        // It could come back by the channel or the topic that refused it, for ever.
        if way.onward.is_some() || way.topic.is_some() {
            return Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("{name} is not local")));
        }
        let mut descriptor = parcel.whole_descriptor();
        let (body, now_ms) = (parcel.message.body(), self.time.wall_ms);
        let queue_manager = if queue_manager.is_empty() { &here } else { queue_manager };
        let body = DeadLetterHeader::wrap(&mut descriptor, body, reason.0, queue, queue_manager, &here, now_ms);
        let letter = Parcel { is_moved: true, ..Parcel::made(parcel.message.repack(&descriptor, &body), descriptor) };
        Ok(self.check_and_place(way, &letter, Space::Needed, state)?)
    }

    /// Whether work that can wait should, so that a long run of it takes neither the memory nor the log.
    pub(super) fn is_busy(&self, state: &State) -> bool {
        self.journal.is_backlogged() || state.young_bytes() >= crate::PUTS_WAIT_AT_YOUNG_BYTES
    }
}
