//! A bundle as a stream of bytes, kept in chunks.

use std::time::{Duration, Instant};

use rocksdb::{DBPinnableSlice, SstFileWriter};

use super::database::{Database, Family};
use super::{Result, keys};
use crate::StoreError;

const CHUNK_BYTES: usize = 64 << 10;
/// The log's syncs queue behind whatever else the disk has been given. So a bundle waits for the disk after every so
/// many chunks...
const CHUNKS_PER_SYNC: u64 = 16;
/// ...unless the last one was finished this recently, when puts may be waiting for it.
const HURRIED_WITHIN: Duration = Duration::from_secs(1);

#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub(super) bundle: u64,
    pub(super) offset: u64,
    pub(super) size: usize,
}

pub(super) struct BundleWriter<'a, 'b> {
    file: &'a mut SstFileWriter<'b>,
    chunk: Vec<u8>,
    chunks: u64,
    bundle: u64,
    /// Absent in a hurry.
    paced_by: Option<&'a Database>,
}

/// Stores what `fill` appends, which must not be nothing, and returns its size.
pub(super) fn write(
    database: &Database,
    bundle: u64,
    fill: impl FnOnce(&mut BundleWriter) -> Result<()>,
) -> Result<u64> {
    let is_hurried = database.last_bundle.lock().is_some_and(|time| time.elapsed() < HURRIED_WITHIN);
    let written = database.ingest(Family::Bodies, |file| {
        let paced_by = (!is_hurried).then_some(database);
        let mut writer = BundleWriter { file, chunk: Vec::with_capacity(CHUNK_BYTES), chunks: 0, bundle, paced_by };
        fill(&mut writer)?;
        let size = writer.offset();
        writer.end_chunk()?;
        Ok(size)
    });
    *database.last_bundle.lock() = Some(Instant::now());
    written
}

impl BundleWriter<'_, '_> {
    pub(super) fn offset(&self) -> u64 {
        self.chunks * CHUNK_BYTES as u64 + self.chunk.len() as u64
    }

    pub(super) fn append(&mut self, mut bytes: &[u8]) -> Result<()> {
        while !bytes.is_empty() {
            if self.chunk.len() == CHUNK_BYTES {
                self.end_chunk()?;
            }
            let (part, rest) = bytes.split_at(bytes.len().min(CHUNK_BYTES - self.chunk.len()));
            self.chunk.extend_from_slice(part);
            bytes = rest;
        }
        Ok(())
    }

    fn end_chunk(&mut self) -> Result<()> {
        self.file.put(keys::chunk(self.bundle, self.chunks), &self.chunk)?;
        self.chunk.clear();
        self.chunks += 1;
        self.paced_by.filter(|_| self.chunks.is_multiple_of(CHUNKS_PER_SYNC)).map_or(Ok(()), Database::sync_staged)
    }
}

pub(super) struct BundleReader<'a> {
    database: &'a Database,
    /// The latest chunk, with its bundle and number. Its neighbour usually needs it too.
    latest: Option<((u64, u64), DBPinnableSlice<'a>)>,
}

impl<'a> BundleReader<'a> {
    pub(super) fn new(database: &'a Database) -> Self {
        Self { database, latest: None }
    }

    /// Hands over the bytes in parts. RocksDB verifies each chunk's checksum.
    pub(super) fn read(&mut self, extent: Extent, mut take: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let Extent { bundle, mut offset, mut size } = extent;
        while size > 0 {
            let (number, start) = (offset / CHUNK_BYTES as u64, (offset % CHUNK_BYTES as u64) as usize);
            if self.latest.as_ref().is_none_or(|(place, _)| *place != (bundle, number)) {
                self.latest = None;
                let chunk = self.database.rocks.get_pinned_cf(self.database.bodies()?, keys::chunk(bundle, number))?;
                self.latest = chunk.map(|chunk| ((bundle, number), chunk));
            }
            let length = size.min(CHUNK_BYTES - start);
            let part = self.latest.as_ref().and_then(|(_, chunk)| chunk.get(start..start + length));
            take(part.ok_or_else(|| StoreError::Damaged(format!("bundle {bundle} lacks chunk {number}")))?)?;
            offset += length as u64;
            size -= length;
        }
        Ok(())
    }
}
