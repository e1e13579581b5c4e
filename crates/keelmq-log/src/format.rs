//! Blocks and records, as the crate's documentation lays them out.

use bytes::{Buf, BufMut, Bytes};

use crate::{Entry, EntryId, MAX_PAYLOAD_BYTES};

pub(crate) const BLOCK: usize = 4096;
pub(crate) const BLOCK_HEADER: usize = 24;
/// Stream bytes in one block. A *position* is `block number * BLOCK_DATA + offset`.
pub(crate) const BLOCK_DATA: usize = BLOCK - BLOCK_HEADER;
pub(crate) const RECORD_HEADER: usize = 30;
/// The most blocks written between two syncs, and so the furthest that a torn write reaches.
pub(crate) const WRITE_BLOCKS: u64 = 1024;
/// The blocks that one call reads.
pub(crate) const CHUNK_BLOCKS: u64 = 256;

pub(crate) fn block_of(position: u64) -> u64 {
    position / BLOCK_DATA as u64
}

/// How many blocks hold the stream below `position`.
pub(crate) fn blocks_below(position: u64) -> u64 {
    position.div_ceil(BLOCK_DATA as u64)
}

pub(crate) fn start_of(block: u64) -> u64 {
    block * BLOCK_DATA as u64
}

pub(crate) fn bytes_in(blocks: u64) -> u64 {
    blocks * BLOCK as u64
}

/// Zeroed blocks at an address that direct I/O accepts.
pub(crate) struct Blocks {
    memory: Vec<u8>,
    start: usize,
}

impl Blocks {
    pub(crate) fn new(count: u64) -> Self {
        let memory = vec![0; bytes_in(count + 1) as usize];
        let start = memory.as_ptr().addr().wrapping_neg() % BLOCK;
        Self { memory, start }
    }

    pub(crate) fn count(&self) -> u64 {
        (self.memory.len() / BLOCK) as u64 - 1
    }

    pub(crate) fn get(&self, first: u64, count: u64) -> &[u8] {
        &self.memory[self.start + bytes_in(first) as usize..][..bytes_in(count) as usize]
    }

    pub(crate) fn get_mut(&mut self, first: u64, count: u64) -> &mut [u8] {
        &mut self.memory[self.start + bytes_in(first) as usize..][..bytes_in(count) as usize]
    }
}

fn checksum(block: &[u8], seed: u32) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial(seed);
    hasher.update(&block[4..]);
    hasher.finalize().to_le_bytes()
}

/// Fills the first four bytes with a checksum of the rest.
pub(crate) fn seal(block: &mut [u8], seed: u32) {
    let sum = checksum(block, seed);
    block[..4].copy_from_slice(&sum);
}

/// What follows the checksum, if that is right.
pub(crate) fn unseal(block: &[u8], seed: u32) -> Option<&[u8]> {
    (block[..4] == checksum(block, seed)).then(|| &block[4..])
}

#[derive(Clone, Copy)]
pub(crate) struct BlockHeader {
    pub(crate) number: u64,
    /// Every block below this was durable before this one was written.
    pub(crate) synced: u64,
    pub(crate) used: usize,
    /// Starts a batch, so a record left unfinished before it was cut short by a crash.
    pub(crate) fresh: bool,
}

impl BlockHeader {
    pub(crate) fn seal(self, block: &mut [u8], seed: u32) {
        block[BLOCK_HEADER + self.used..].fill(0);
        let mut out = &mut block[4..];
        out.put_u64_le(self.number);
        out.put_u64_le(self.synced);
        out.put_u16_le(self.used as u16);
        out.put_u16_le(self.fresh.into());
        seal(block, seed);
    }

    /// Whether a write of block `number` reached `block`, even in part.
    pub(crate) fn claims(block: &[u8], number: u64) -> bool {
        block[4..12] == number.to_le_bytes()
    }

    /// `None` unless this is an intact block `number` of this log.
    pub(crate) fn verify(block: &[u8], number: u64, seed: u32) -> Option<Self> {
        if !Self::claims(block, number) {
            return None;
        }
        let mut input = &unseal(block, seed)?[8..];
        let header = Self {
            number,
            synced: input.get_u64_le(),
            used: input.get_u16_le().into(),
            fresh: input.get_u16_le() != 0,
        };
        (1..=BLOCK_DATA).contains(&header.used).then_some(header)
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum Tag {
    Entry = 1,
    Vote = 2,
    Truncate = 3,
    Purge = 4,
}

pub(crate) struct Record {
    pub(crate) tag: Tag,
    pub(crate) kind: u8,
    pub(crate) id: EntryId,
    /// Of the payload on disk: recovery leaves the `payload` of entries empty.
    pub(crate) length: u32,
    pub(crate) payload: Bytes,
}

impl Record {
    pub(crate) fn entry(entry: &Entry) -> Self {
        Self { kind: entry.kind, ..Self::new(Tag::Entry, entry.id(), entry.payload.clone()) }
    }

    pub(crate) fn new(tag: Tag, id: EntryId, payload: Bytes) -> Self {
        Self { tag, kind: 0, id, length: payload.len() as u32, payload }
    }

    pub(crate) fn into_entry(self) -> Entry {
        let EntryId { index, term, leader } = self.id;
        Entry { index, term, leader, kind: self.kind, payload: self.payload }
    }

    pub(crate) fn header(&self) -> [u8; RECORD_HEADER] {
        let mut header = [0; RECORD_HEADER];
        let mut out = &mut header[..];
        out.put_u8(self.tag as u8);
        out.put_u8(self.kind);
        out.put_u32_le(self.length);
        put_id(&mut out, self.id);
        header
    }

    pub(crate) fn from_header(mut input: &[u8]) -> Option<Self> {
        let code = input.get_u8();
        let tag = [Tag::Entry, Tag::Vote, Tag::Truncate, Tag::Purge].into_iter().find(|tag| *tag as u8 == code)?;
        let (kind, length) = (input.get_u8(), input.get_u32_le());
        let record = Self { tag, kind, length, id: get_id(&mut input), payload: Bytes::new() };
        (length as usize <= MAX_PAYLOAD_BYTES).then_some(record)
    }
}

/// The stream bytes of a record with `length` bytes of payload.
pub(crate) fn record_size(length: u32) -> u64 {
    RECORD_HEADER as u64 + u64::from(length)
}

pub(crate) fn put_id(out: &mut impl BufMut, id: EntryId) {
    out.put_u64_le(id.index);
    out.put_u64_le(id.term);
    out.put_u64_le(id.leader);
}

pub(crate) fn get_id(input: &mut impl Buf) -> EntryId {
    EntryId { index: input.get_u64_le(), term: input.get_u64_le(), leader: input.get_u64_le() }
}
