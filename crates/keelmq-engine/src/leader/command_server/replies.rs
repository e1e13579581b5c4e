//! A request's replies. Each has its place on the reply-to queue from when it is made, and all are logged together.

use keelmq_model::{Descriptor, Id, Message, PackedMessage, Reason, Refusal};
use keelmq_pcf::Pcf;

use super::requester::Authorities;
use crate::leader::Leader;
use crate::leader::access::Destination;
use crate::leader::place::{Parcel, Placed, Space};
use crate::leader::route::{NoWay, Wanted, Way};
use crate::state::State;

/// Every attribute of 10,000 queues takes about a third of this.
const MOST_BYTES: usize = 64 << 20;

#[derive(Default)]
pub(super) struct Replies {
    /// `None` if the request names no reply-to queue.
    way: Option<Way>,
    descriptor: Descriptor,
    /// A message id is none unless the request asks to have its own back.
    ids: [Id; 2],
    expires_at_ms: u64,
    placed: Vec<Placed>,
    bytes: usize,
    /// It is placed once it is known whether it is the last.
    latest: Option<Pcf>,
}

impl Replies {
    pub(super) fn are_wanted(&self) -> bool {
        self.way.is_some()
    }

    pub(super) fn is_empty(&self) -> bool {
        self.latest.is_none()
    }
}

impl Leader {
    pub(super) fn address_replies(
        &mut self,
        request: &Parcel,
        authorities: &Authorities,
        state: &State,
    ) -> Result<Replies, NoWay> {
        let Parcel { message, descriptor, .. } = request;
        let (queue, queue_manager) = (&descriptor.reply_to_queue, &descriptor.reply_to_queue_manager);
        if queue.is_empty() {
            return Ok(Replies::default());
        }
        // What goes back to the partner is for the partner to authorize.
        if *queue_manager != authorities.partner || self.leads_here(queue_manager) {
            for identity in authorities.all().filter(|identity| !identity.is_administrator) {
                self.authorize_put(identity, "REPLY", Destination::at(queue, queue_manager))?;
            }
        }
        let mut way = self.route(&Wanted::at(queue, queue_manager), state)?;
        way.inhibited.take().map_or(Ok(()), Err)?;
        if self.command_server.queue == Some(way.queue) {
            return Err(Reason::MD_ERROR.because("the reply-to queue is the command queue").into());
        }
        if way.topic.is_none() {
            self.check_room(way.queue, 0, Space::Needed, state)?;
        }
        let original = Message::default().with(|original| {
            *original = descriptor.clone();
            (original.message_id, original.correlation_id) =
                (message.message_id().into(), message.correlation_id().into());
            original.expiry_ms = message.expires_at_ms().map(|time_ms| time_ms.saturating_sub(self.log_time_ms));
        });
        let reply = original.reply("").with_identity_of(&original);
        let (ids, reply) = ([reply.id(), reply.correlation_id()], reply.descriptor.unwrap_or_default());
        Ok(Replies {
            way: Some(way),
            ids,
            expires_at_ms: reply.expiry_ms.map_or(0, |lifetime_ms| self.log_time_ms + lifetime_ms),
            descriptor: self.own_context(Descriptor {
                encoding: descriptor.encoding,
                character_set: descriptor.character_set,
                reply_to_queue_manager: self.manager.name.clone(),
                message_id: Id::NONE.into(),
                correlation_id: Id::NONE.into(),
                expiry_ms: None,
                context: 0,
                ..reply
            }),
            ..Replies::default()
        })
    }

    pub(super) fn add_reply(&mut self, replies: &mut Replies, reply: Pcf, state: &State) -> Result<(), Refusal> {
        replies.latest.replace(reply).map_or(Ok(()), |earlier| self.place_reply(replies, earlier, false, state))
    }

    fn place_reply(
        &mut self,
        replies: &mut Replies,
        mut reply: Pcf,
        is_last: bool,
        state: &State,
    ) -> Result<(), Refusal> {
        let Some(way) = replies.way.clone() else { return Ok(()) };
        (reply.header.sequence, reply.header.is_last) = (replies.placed.len() as i32 + 1, is_last);
        // As the request is written, so that the requester need not convert it.
        let message = reply.message_in(replies.descriptor.encoding, replies.descriptor.character_set);
        let Descriptor { format, encoding, character_set, .. } = message.descriptor().clone();
        let descriptor = Descriptor { format, encoding, character_set, ..replies.descriptor.clone() };
        replies.bytes += message.body.len();
        if replies.bytes > MOST_BYTES {
            return Err(Reason::RESOURCE_PROBLEM.because("the answer is too long; ask for fewer objects or attributes"));
        }
        let ids = [replies.ids[0].or(self.new_id()), replies.ids[1]];
        let packed = PackedMessage::pack(ids, replies.expires_at_ms, &descriptor, &[], &message.body);
        let placed = self.check_and_place(way, &Parcel::made(packed, descriptor), Space::Owed, state)?;
        self.reserve(&placed);
        replies.placed.push(placed);
        Ok(())
    }

    pub(super) fn drop_replies(&mut self, replies: &mut Replies) {
        replies.placed.drain(..).for_each(|placed| self.unreserve(&placed));
        (replies.bytes, replies.latest) = (0, None);
    }

    /// Logs those that have been added and then `last`, or else none.
    pub(super) fn send_replies(&mut self, replies: &mut Replies, last: Vec<Pcf>, state: &State) -> Result<(), Refusal> {
        let added = last.into_iter().try_for_each(|reply| self.add_reply(replies, reply, state));
        let result =
            added.and_then(|()| replies.latest.take().map_or(Ok(()), |it| self.place_reply(replies, it, true, state)));
        match result {
            Ok(()) => replies.placed.drain(..).for_each(|placed| self.log_placed(placed, state)),
            Err(_) => self.drop_replies(replies),
        }
        result
    }
}
