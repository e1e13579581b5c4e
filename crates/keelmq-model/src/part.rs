//! Where a message belongs within its group, and within its logical message.

use bytes::Bytes;
use prost::Message as _;

use crate::message_flags::{IN_GROUP, LAST_IN_GROUP, LAST_SEGMENT, SEGMENT};
use crate::{Descriptor, Id, Message, PackedMessage};

/// A sequence number and an offset. They sort in logical order.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub sequence_number: u32,
    pub offset: u32,
}

impl Place {
    pub const FIRST: Self = Self::start_of(1);

    pub const fn start_of(sequence_number: u32) -> Self {
        Self { sequence_number, offset: 0 }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Part {
    pub group: Id,
    pub place: Place,
    /// What follows it in logical order, unless it ends its group.
    pub next: Option<Place>,
}

/// The descriptor's fields that matter here, so that the rest is not decoded.
#[derive(prost::Message)]
struct Fields {
    #[prost(bytes = "bytes", tag = "22")]
    group_id: Bytes,
    #[prost(uint32, optional, tag = "23")]
    sequence_number: Option<u32>,
    #[prost(uint32, tag = "24")]
    offset: u32,
    #[prost(uint32, tag = "25")]
    flags: u32,
}

impl Part {
    /// A message that is neither in a group nor a segment has the first place, and nothing follows it.
    pub fn of(message: &PackedMessage) -> Self {
        Self::new(&Fields::decode(message.descriptor_bytes()).unwrap_or_default(), message.body().len() as u32)
    }

    pub fn of_message(message: &Message) -> Self {
        let Descriptor { ref group_id, sequence_number, offset, flags, .. } = *message.descriptor();
        Self::new(&Fields { group_id: group_id.clone(), sequence_number, offset, flags }, message.body.len() as u32)
    }

    fn new(fields: &Fields, length: u32) -> Self {
        let group = Id::new(&fields.group_id).unwrap_or_default();
        let flags = if group.is_none() { 0 } else { fields.flags };
        let in_group = flags & (IN_GROUP | LAST_IN_GROUP) != 0;
        let place = Place {
            sequence_number: fields.sequence_number.filter(|_| in_group).unwrap_or(1),
            offset: if flags & (SEGMENT | LAST_SEGMENT) == 0 { 0 } else { fields.offset },
        };
        // An empty segment would follow itself.
        let next = if flags & (SEGMENT | LAST_SEGMENT) == SEGMENT && length > 0 {
            place.offset.checked_add(length).map(|offset| Place { offset, ..place })
        } else {
            place.sequence_number.checked_add(1).filter(|_| in_group && flags & LAST_IN_GROUP == 0).map(Place::start_of)
        };
        Self { group, place, next }
    }

    /// The segment that follows it in its logical message.
    pub fn next_segment(&self) -> Option<Place> {
        self.next.filter(|next| next.offset > 0)
    }

    /// Whether it is a whole group by itself.
    pub fn is_alone(&self) -> bool {
        self.place == Place::FIRST && self.next.is_none()
    }
}
