//! Ids, and messages in the packed form that is logged, stored and delivered.

use std::fmt;
use std::sync::Arc;

use bytes::{BufMut, Bytes};
use prost::Message as _;

use crate::records::Enqueue;
use crate::{Delivery, Descriptor, Message, Put, Token, report};

/// A message id or a correlation id.
#[derive(Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Id(pub [u8; Id::LENGTH]);

#[derive(Debug, thiserror::Error)]
#[error("an id has at most 24 bytes, and this one has {0}")]
pub struct InvalidId(usize);

impl Id {
    pub const LENGTH: usize = 24;
    /// No id. In a get it matches any message.
    pub const NONE: Self = Self([0; Self::LENGTH]);

    /// Pads with zeros, as IBM MQ does.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self, InvalidId> {
        let bytes = bytes.as_ref();
        let mut id = Self::NONE;
        id.0.get_mut(..bytes.len()).ok_or(InvalidId(bytes.len()))?.copy_from_slice(bytes);
        Ok(id)
    }

    /// Reads 48 hexadecimal digits, or else takes the text's own bytes.
    pub fn parse(text: &str) -> Result<Self, InvalidId> {
        let bytes = hex::decode(text).ok().filter(|bytes| bytes.len() == Self::LENGTH);
        Self::new(bytes.as_deref().unwrap_or(text.as_bytes()))
    }

    /// Client and member both work it out, so a resent put keeps its id.
    pub fn generated(session: u128, request: u64) -> Self {
        let mut id = Self::NONE;
        id.0[..16].copy_from_slice(&session.to_be_bytes());
        id.0[16..].copy_from_slice(&request.to_be_bytes());
        id
    }

    /// This id, or `other` if this is none.
    pub fn or(self, other: Self) -> Self {
        if self.is_none() { other } else { self }
    }

    pub fn is_none(&self) -> bool {
        *self == Self::NONE
    }
}

impl Put {
    /// The id that the message gets if its descriptor names none.
    pub fn default_id(&self, session: u128, request: u64) -> Id {
        let Some(key) = &self.key else { return Id::generated(session, request) };
        match self.target.as_ref().and_then(|target| target.publication.as_ref()) {
            // No name has a #, so no queue shares the topic's keys.
            Some(publication) => key.message_id(&[&self.queue[..], b"#", publication.topic.as_bytes()].concat()),
            None => key.message_id(&self.queue),
        }
    }
}

impl From<Id> for Bytes {
    fn from(id: Id) -> Self {
        if id.is_none() { Self::new() } else { Self::copy_from_slice(&id.0) }
    }
}

impl fmt::Display for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.iter().try_for_each(|byte| write!(formatter, "{byte:02x}"))
    }
}

impl fmt::Display for Token {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(formatter, "{}.{}", self.queue, self.position)
    }
}

impl std::str::FromStr for Token {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let parse = |(queue, position): (&str, &str)| {
            Some(Self { queue: queue.parse().ok()?, position: position.parse().ok()? })
        };
        text.split_once('.').and_then(parse).ok_or("expected a token as `keelmq browse --tokens` writes it")
    }
}

impl fmt::Debug for Id {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        fmt::Display::fmt(self, formatter)
    }
}

/// A message in one buffer, with the fields that members need at fixed offsets: they never decode the rest.
///
/// The copies of a publication share that buffer, and each has its own ids beside it.
#[derive(Clone, Debug, Eq)]
pub struct PackedMessage(Bytes, Option<Arc<[u8; EXPIRY_OFFSET]>>);

impl PartialEq for PackedMessage {
    fn eq(&self, other: &Self) -> bool {
        self.parts() == other.parts()
    }
}

#[derive(Debug, thiserror::Error)]
#[error("a packed message is malformed")]
pub struct MalformedMessage;

const EXPIRY_OFFSET: usize = 2 * Id::LENGTH;
const LENGTH_OFFSET: usize = EXPIRY_OFFSET + 8;
const FLAGS_OFFSET: usize = LENGTH_OFFSET + 3;
const HEADER_BYTES: usize = FLAGS_OFFSET + 1;
/// A flag: the message may not be moved to another queue manager.
const PINNED: u8 = 1;
/// A flag: its descriptor asks for a report of delivery or of expiry.
const REPORTS: u8 = 2;

/// The length of an encoded descriptor, and the flags that follow from it.
fn length_and_flags(length: usize, descriptor: &Descriptor) -> [u8; 4] {
    let [low, middle, high, _] = (length as u32).to_le_bytes();
    [low, middle, high, if descriptor.report & (report::COD | report::EXPIRATION) == 0 { 0 } else { REPORTS }]
}

impl PackedMessage {
    /// `context` is an encoded descriptor too, whose fields override those of `descriptor`.
    pub fn pack(ids: [Id; 2], expires_at_ms: u64, descriptor: &Descriptor, context: &[u8], body: &[u8]) -> Self {
        let descriptor_bytes = descriptor.encoded_len() + context.len();
        let mut buffer = Vec::with_capacity(HEADER_BYTES + descriptor_bytes + body.len());
        buffer.put_slice(&ids[0].0);
        buffer.put_slice(&ids[1].0);
        buffer.put_u64_le(expires_at_ms);
        buffer.put_slice(&length_and_flags(descriptor_bytes, descriptor));
        descriptor.encode_raw(&mut buffer);
        buffer.put_slice(context);
        buffer.put_slice(body);
        Self(buffer.into(), None)
    }

    pub fn from_bytes(bytes: Bytes) -> Result<Self, MalformedMessage> {
        let message = Self(bytes, None);
        if message.0.len() < HEADER_BYTES || message.0.len() < message.body_offset() {
            return Err(MalformedMessage);
        }
        Ok(message)
    }

    /// Its bytes: the ids, and the rest.
    pub fn parts(&self) -> [&[u8]; 2] {
        let (ids, rest) = self.0.split_at(EXPIRY_OFFSET);
        [self.1.as_ref().map_or(ids, |own| &own[..]), rest]
    }

    pub fn into_bytes(self) -> Bytes {
        if self.1.is_some() { self.parts().concat().into() } else { self.0 }
    }

    /// A copy that takes no memory for its body.
    pub fn with_ids(&self, ids: [Id; 2]) -> Self {
        Self(self.0.clone(), Some(Arc::new(std::array::from_fn(|at| ids[at / Id::LENGTH].0[at % Id::LENGTH]))))
    }

    pub fn size(&self) -> usize {
        self.0.len()
    }

    pub fn message_id(&self) -> Id {
        Id::new(&self.parts()[0][..Id::LENGTH]).unwrap_or_default()
    }

    pub fn correlation_id(&self) -> Id {
        Id::new(&self.parts()[0][Id::LENGTH..]).unwrap_or_default()
    }

    pub fn expires_at_ms(&self) -> Option<u64> {
        Some(u64::from_le_bytes(self.field(EXPIRY_OFFSET))).filter(|time| *time != 0)
    }

    /// The encoded descriptor, less the ids, the expiry and the backout count.
    pub fn descriptor_bytes(&self) -> &[u8] {
        &self.0[HEADER_BYTES..self.body_offset()]
    }

    /// Less the ids, the expiry and the backout count.
    pub fn descriptor(&self) -> Result<Descriptor, MalformedMessage> {
        Descriptor::decode(self.descriptor_bytes()).map_err(|_| MalformedMessage)
    }

    pub fn body(&self) -> &[u8] {
        &self.0[self.body_offset()..]
    }

    pub fn shared_body(&self) -> Bytes {
        self.0.slice(self.body_offset()..)
    }

    /// Another message with the same ids, expiry and binding.
    pub fn repack(&self, descriptor: &Descriptor, body: &[u8]) -> Self {
        let mut fields = length_and_flags(descriptor.encoded_len(), descriptor);
        fields[3] |= self.0[FLAGS_OFFSET] & PINNED;
        self.repack_parts(&[&fields, &descriptor.encode_to_vec(), body])
    }

    /// The ids and the expiry, and then `rest`.
    pub(crate) fn repack_parts(&self, rest: &[&[u8]]) -> Self {
        let head = [self.parts()[0], &self.0[EXPIRY_OFFSET..LENGTH_OFFSET]];
        let mut buffer = Vec::with_capacity(LENGTH_OFFSET + rest.iter().map(|part| part.len()).sum::<usize>());
        head.iter().chain(rest).for_each(|part| buffer.put_slice(part));
        Self(buffer.into(), None)
    }

    /// Whether it may ask for a report of delivery or of expiry. It saves decoding the others' descriptors.
    pub fn wants_reports(&self) -> bool {
        self.0[FLAGS_OFFSET] & REPORTS != 0
    }

    pub fn with_expiry(&self, expires_at_ms: u64) -> Self {
        self.with_field(EXPIRY_OFFSET, &expires_at_ms.to_le_bytes())
    }

    /// Whether it is bound to the queue manager that it is at, or on its way to.
    pub fn is_pinned(&self) -> bool {
        self.0[FLAGS_OFFSET] & PINNED != 0
    }

    pub fn pinned(&self) -> Self {
        self.with_field(FLAGS_OFFSET, &[self.0[FLAGS_OFFSET] | PINNED])
    }

    fn with_field(&self, offset: usize, field: &[u8]) -> Self {
        let mut buffer = self.parts().concat();
        buffer[offset..offset + field.len()].copy_from_slice(field);
        Self(buffer.into(), None)
    }

    fn body_offset(&self) -> usize {
        let [low, middle, high] = self.field(LENGTH_OFFSET);
        HEADER_BYTES + u32::from_le_bytes([low, middle, high, 0]) as usize
    }

    fn field<const LENGTH: usize>(&self, offset: usize) -> [u8; LENGTH] {
        let mut field = [0; LENGTH];
        field.copy_from_slice(&self.0[offset..offset + LENGTH]);
        field
    }
}

impl TryFrom<Delivery> for Message {
    type Error = MalformedMessage;

    fn try_from(delivery: Delivery) -> Result<Self, MalformedMessage> {
        let packed = PackedMessage::from_bytes(delivery.message)?;
        let body_offset = packed.body_offset();
        let mut descriptor = packed.descriptor()?;
        descriptor.message_id = packed.0.slice(..Id::LENGTH);
        if !packed.correlation_id().is_none() {
            descriptor.correlation_id = packed.0.slice(Id::LENGTH..EXPIRY_OFFSET);
        }
        descriptor.backout_count = delivery.backout_count;
        descriptor.expiry_ms = delivery.expiry_ms;
        let mut body = packed.0;
        bytes::Buf::advance(&mut body, body_offset);
        Ok(Self { descriptor: Some(descriptor), body })
    }
}

impl Enqueue {
    /// Of its message.
    pub fn size(&self) -> usize {
        self.message.len() + self.tail.len()
    }

    /// Its message in one buffer.
    pub fn whole(&self) -> Bytes {
        if self.tail.is_empty() { self.message.clone() } else { [&self.message[..], &self.tail].concat().into() }
    }
}
