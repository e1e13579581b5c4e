//! Messages on transmission queues: an address, and then the packed message that is to go there.

use bytes::Bytes;
use prost::Message as _;

use crate::{Descriptor, MalformedMessage, PackedMessage};

/// The format of a message on a transmission queue.
pub const TRANSMISSION_FORMAT: &str = "MQXMIT";

/// Encoded as a byte each for `chosen`, `hops` and the lengths of the two names, and then the names.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Envelope<'a> {
    pub queue: &'a str,
    pub queue_manager: &'a str,
    /// Workload balancing chose the queue manager, and may choose again.
    pub chosen: bool,
    /// The channels that the message has crossed.
    pub hops: u8,
}

impl<'a> Envelope<'a> {
    /// The message for a transmission queue. It has the ids and the expiry of the one inside.
    pub fn wrap(&self, message: &PackedMessage) -> PackedMessage {
        static DESCRIPTOR: std::sync::LazyLock<Vec<u8>> = std::sync::LazyLock::new(|| {
            let encoded = Descriptor { format: TRANSMISSION_FORMAT.into(), ..Descriptor::default() }.encode_to_vec();
            [&(encoded.len() as u32).to_le_bytes()[..], &encoded].concat()
        });
        let head = [self.chosen.into(), self.hops, self.queue.len() as u8, self.queue_manager.len() as u8];
        let [ids, rest] = message.parts();
        message.repack_parts(&[&DESCRIPTOR, &head, self.queue.as_bytes(), self.queue_manager.as_bytes(), ids, rest])
    }

    /// Takes apart the body of a message on a transmission queue.
    pub fn open(body: &'a Bytes) -> Result<(Self, PackedMessage), MalformedMessage> {
        let (&[chosen, hops, queue, queue_manager], rest) = body.split_first_chunk().ok_or(MalformedMessage)?;
        let name = |bytes: &'a [u8], length: u8| {
            let (name, rest) = bytes.split_at_checked(length.into()).ok_or(MalformedMessage)?;
            Ok((str::from_utf8(name).map_err(|_| MalformedMessage)?, rest))
        };
        let (queue, rest) = name(rest, queue)?;
        let (queue_manager, rest) = name(rest, queue_manager)?;
        let message = PackedMessage::from_bytes(body.slice(body.len() - rest.len()..))?;
        Ok((Self { queue, queue_manager, chosen: chosen != 0, hops }, message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Id;

    #[test]
    fn an_envelope_opens_as_it_was_wrapped_and_no_prefix_of_its_head_does() {
        let message = PackedMessage::pack([Id([1; 24]), Id([2; 24])], 7, &Descriptor::default(), &[], b"");
        let envelope = Envelope { queue: "ORDERS", queue_manager: "QM2", chosen: true, hops: 3 };
        let wrapped = envelope.wrap(&message);
        assert_eq!((wrapped.message_id(), wrapped.expires_at_ms()), (Id([1; 24]), Some(7)));
        let body = wrapped.shared_body();
        assert_eq!(Envelope::open(&body).unwrap(), (envelope, message));
        assert!((0..body.len()).all(|length| Envelope::open(&body.slice(..length)).is_err()));
    }
}
