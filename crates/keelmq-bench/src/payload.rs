//! Message bodies: a stamp that names the message, then random bytes that can be checked against it.

use bytes::{Buf, BufMut, Bytes};

pub(crate) const STAMP_BYTES: usize = 16;
/// Bodies are cut from this much noise: more than a fast compressor looks back, and little enough to stay cached.
/// It is a prime, so that successive bodies do not fall into a short cycle.
const NOISE_BYTES: u64 = 1_048_573;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stamp {
    pub(crate) producer: usize,
    pub(crate) sequence: u64,
}

pub(crate) struct Payloads {
    noise: Vec<u8>,
    /// The bytes after the stamp.
    length: usize,
}

impl Payloads {
    pub(crate) fn new(size: usize) -> Self {
        let length = size - STAMP_BYTES;
        let mut noise = vec![0; NOISE_BYTES as usize + length];
        fastrand::fill(&mut noise);
        Self { noise, length }
    }

    pub(crate) fn body(&self, stamp: Stamp) -> Bytes {
        let mut body = Vec::with_capacity(STAMP_BYTES + self.length);
        body.put_u64_le(stamp.producer as u64);
        body.put_u64_le(stamp.sequence);
        body.put_slice(self.filling(stamp));
        body.into()
    }

    /// The stamp, if every byte is as it was made.
    pub(crate) fn verify(&self, mut body: &[u8]) -> Option<Stamp> {
        let producer = body.try_get_u64_le().ok()?.try_into().ok()?;
        let stamp = Stamp { producer, sequence: body.try_get_u64_le().ok()? };
        (body == self.filling(stamp)).then_some(stamp)
    }

    fn filling(&self, stamp: Stamp) -> &[u8] {
        let start = (stamp.producer as u64).wrapping_mul(0x9e37_79b9);
        let offset = start.wrapping_add(stamp.sequence.wrapping_mul(self.length as u64)) % NOISE_BYTES;
        &self.noise[offset as usize..][..self.length]
    }
}
