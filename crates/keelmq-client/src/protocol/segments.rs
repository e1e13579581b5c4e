//! Joining the segments of a message. They wait with the handle's deliveries until the last has come.

use std::collections::VecDeque;

use keelmq_model::message_flags::{IN_GROUP, LAST_IN_GROUP, LAST_SEGMENT, SEGMENT};
use keelmq_model::{Delivery, Get, Look, MalformedMessage, Message, PackedMessage, Part, Reason, limits};

use super::choice::next_segment;
use crate::Result;

/// The get for the segment that must follow these, if any must.
pub(super) fn rest_of(segments: &VecDeque<Delivery>, look: Option<Look>) -> Result<Option<Get>> {
    let last = segments.back().and_then(|last| PackedMessage::from_bytes(last.message.clone()).ok());
    let Some((group, next)) = last.as_ref().map(Part::of).and_then(|it| Some((it.group, it.next_segment()?))) else {
        return Ok(None);
    };
    if next.offset as usize >= limits::MESSAGE_BYTES || segments.len() >= limits::UNIT_MESSAGES {
        return Err(Reason::DATA_LENGTH_ERROR.because(format!(
            "a complete message has at most {} MiB and {} segments; get its segments in logical order",
            limits::MESSAGE_BYTES >> 20,
            limits::UNIT_MESSAGES
        )));
    }
    Ok(Some(next_segment(group, next, look)))
}

/// The first segment's descriptor, with all the bodies.
pub(super) fn join(first: Delivery, rest: impl Iterator<Item = Delivery>) -> Result<Message, MalformedMessage> {
    let mut message = Message::try_from(first)?;
    let rest = rest.map(Message::try_from).collect::<Result<Vec<_>, _>>()?;
    let last_flags = rest.last().unwrap_or(&message).descriptor().flags;
    if !rest.is_empty() {
        let bodies: Vec<_> = [&message].into_iter().chain(&rest).map(|segment| &segment.body[..]).collect();
        message.body = bodies.concat().into();
    }
    Ok(message.with(|descriptor| {
        if descriptor.flags & (SEGMENT | LAST_SEGMENT) != 0 {
            descriptor.flags = descriptor.flags & !(SEGMENT | LAST_SEGMENT) | last_flags & (IN_GROUP | LAST_IN_GROUP);
            descriptor.original_length = None;
        }
    }))
}
