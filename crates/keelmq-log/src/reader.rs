//! Reads verified blocks and records, for recovery and for entries that have left the cache.

use std::ops::Range;

use crate::LogError;
use crate::file::Segment;
use crate::format::{
    BLOCK_DATA, BLOCK_HEADER, BlockHeader, Blocks, CHUNK_BLOCKS, RECORD_HEADER, Record, Tag, block_of, start_of,
};

pub(crate) struct Reader<'a> {
    segments: &'a [Segment],
    seed: u32,
    /// No block from here onwards is read.
    limit: u64,
    buffer: Blocks,
    loaded: Range<u64>,
    block: u64,
    offset: usize,
    /// The last block verified, so that its many small records cost one checksum.
    verified: Option<BlockHeader>,
}

impl<'a> Reader<'a> {
    /// Reads the stream from `position` up to block `limit`.
    pub(crate) fn new(segments: &'a [Segment], seed: u32, position: u64, limit: u64) -> Self {
        let buffer = Blocks::new(limit.saturating_sub(block_of(position)).min(CHUNK_BLOCKS));
        let mut reader = Self { segments, seed, limit, buffer, loaded: 0..0, block: 0, offset: 0, verified: None };
        reader.seek(position);
        reader
    }

    pub(crate) fn seek(&mut self, position: u64) {
        self.block = block_of(position);
        self.offset = (position % BLOCK_DATA as u64) as usize;
    }

    pub(crate) fn block(&self) -> u64 {
        self.block
    }

    /// Reports damage at the current block.
    pub(crate) fn damaged(&self, what: &str) -> LogError {
        match Segment::find(self.segments, self.block) {
            Some(segment) => segment.file.damaged(self.block - segment.first, what),
            None => LogError::damaged(&Segment::name(self.block), 0, what),
        }
    }

    /// The bytes of a block, unverified.
    pub(crate) fn raw(&mut self, block: u64) -> Result<Option<&[u8]>, LogError> {
        if !self.loaded.contains(&block) {
            let Some(segment) = Segment::find(self.segments, block).filter(|_| block < self.limit) else {
                return Ok(None);
            };
            let end = segment.end.min(self.limit).min(block + CHUNK_BLOCKS);
            self.verified = None;
            segment.file.read(block - segment.first, self.buffer.get_mut(0, end - block))?;
            self.loaded = block..end;
        }
        Ok(Some(self.buffer.get(block - self.loaded.start, 1)))
    }

    fn header(&mut self) -> Result<Option<BlockHeader>, LogError> {
        let (number, seed) = (self.block, self.seed);
        if self.verified.is_none_or(|header| header.number != number) {
            self.verified = self.raw(number)?.and_then(|block| BlockHeader::verify(block, number, seed));
        }
        Ok(self.verified)
    }

    fn next_block(&mut self) {
        self.block += 1;
        self.offset = 0;
    }

    /// Gives `sink` the next bytes of a record. False if an invalid or a fresh block cuts them short.
    fn take(&mut self, mut length: usize, mut sink: impl FnMut(&[u8])) -> Result<bool, LogError> {
        while length > 0 {
            let Some(header) = self.header()? else { return Ok(false) };
            if self.offset >= header.used {
                self.next_block();
                if self.header()?.is_none_or(|header| header.fresh) {
                    return Ok(false);
                }
                continue;
            }
            let count = length.min(header.used - self.offset);
            sink(&self.buffer.get(self.block - self.loaded.start, 1)[BLOCK_HEADER + self.offset..][..count]);
            self.offset += count;
            length -= count;
        }
        Ok(true)
    }

    /// The next whole record and its position, or `None` with [`Self::block`] at the first invalid block.
    pub(crate) fn next(&mut self, with_entry_payload: bool) -> Result<Option<(Record, u64)>, LogError> {
        while let Some(block) = self.header()? {
            if self.offset >= block.used {
                self.next_block();
                continue;
            }
            let position = start_of(self.block) + self.offset as u64;
            let (mut header, mut filled) = ([0; RECORD_HEADER], 0);
            let fill = |part: &[u8]| {
                header[filled..][..part.len()].copy_from_slice(part);
                filled += part.len();
            };
            if !self.take(RECORD_HEADER, fill)? {
                continue;
            }
            let mut record = Record::from_header(&header).ok_or_else(|| self.damaged("a record is malformed"))?;
            let wanted = with_entry_payload || record.tag != Tag::Entry;
            let mut payload = Vec::with_capacity(if wanted { record.length as usize } else { 0 });
            if self.take(record.length as usize, |part| payload.extend_from_slice(if wanted { part } else { &[] }))? {
                record.payload = payload.into();
                return Ok(Some((record, position)));
            }
        }
        Ok(None)
    }
}
