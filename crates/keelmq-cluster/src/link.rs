//! One link to a peer, and the cutting of messages into frames.

use std::collections::BTreeMap;

use bytes::{Buf, BytesMut};
use keelmq_model::Refusal;
use prost::Message;

use crate::limits;
use crate::record::{bad_input, require};
use crate::wire::Gossip;

const LONGEST_VARINT: usize = 10;

#[derive(Default)]
pub(crate) struct Link {
    pub(crate) peer: String,
    pub(crate) identity: u64,
    pub(crate) dialed_channel: Option<String>,
    /// From the peer's last greeting, if it has sent one.
    pub(crate) offers: Option<BTreeMap<String, u64>>,
    incoming: BytesMut,
}

impl Link {
    pub(crate) fn new(peer: &str, identity: u64, dialed_channel: Option<&str>) -> Self {
        Self { peer: peer.into(), identity, dialed_channel: dialed_channel.map(Into::into), ..Self::default() }
    }

    pub(crate) fn offer(&self, cluster: &str) -> Option<u64> {
        self.offers.as_ref()?.get(cluster).copied()
    }

    /// Whether the peer has said that it is not a full repository of this cluster.
    pub(crate) fn declines(&self, cluster: &str) -> bool {
        self.offers.is_some() && self.offer(cluster).is_none()
    }

    /// Takes a frame, and gives the messages that it completes.
    pub(crate) fn read(&mut self, frame: &[u8]) -> Result<Vec<Gossip>, Refusal> {
        require(frame.len() <= limits::FRAME_BYTES, "a frame is longer than 1 MiB")?;
        let mut incoming = std::mem::take(&mut self.incoming);
        incoming.extend_from_slice(frame);
        let mut messages = Vec::new();
        while !incoming.is_empty() {
            let mut rest = &incoming[..];
            let length = match prost::decode_length_delimiter(&mut rest) {
                Ok(length) => length,
                Err(_) if incoming.len() < LONGEST_VARINT => break,
                Err(error) => return Err(bad_input(error)),
            };
            require(length <= limits::MESSAGE_BYTES, "it is longer than 96 MiB")?;
            let Some(message) = rest.get(..length) else { break };
            messages.push(Gossip::decode(message).map_err(bad_input)?);
            incoming.advance(incoming.len() - rest.len() + length);
        }
        // An idle link keeps no buffer.
        if !incoming.is_empty() {
            self.incoming = incoming;
        }
        Ok(messages)
    }
}
