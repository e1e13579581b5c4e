//! The two small files: the manifest, which says what must exist, and the marker, which says what was synced.

use std::hash::{BuildHasher, RandomState};
use std::ops::Range;

use bytes::{Buf, BufMut, Bytes};

use crate::file::{BlockFile, sync_names};
use crate::format::{Blocks, get_id, put_id, seal, unseal};
use crate::{Disk, EntryId, LogError};

pub(crate) const MANIFEST: &str = "manifest";
pub(crate) const MARKER: &str = "synced";
const MAGIC: &[u8; 8] = b"KEELMQRL";
const FORMAT: u32 = 1;

/// Where replay starts, and what the records before that left behind.
#[derive(Clone, Default)]
pub(crate) struct Base {
    pub(crate) position: u64,
    pub(crate) purged: Option<EntryId>,
    pub(crate) vote: Option<Bytes>,
}

pub(crate) struct Manifest {
    /// Seeds every other checksum, so that another log's files never pass as ours.
    pub(crate) seed: u32,
    /// The blocks that segment files must cover.
    pub(crate) blocks: Range<u64>,
    pub(crate) synced: u64,
    pub(crate) base: Base,
}

impl Manifest {
    /// Makes an empty log, which exists from the moment that the manifest has its name.
    pub(crate) fn create(disk: &dyn Disk) -> Result<(), LogError> {
        let seed = RandomState::new().hash_one(()) as u32;
        let mut marker = Marker::new(BlockFile::create(disk, MARKER)?, seed);
        marker.write(0)?;
        marker.sync()?;
        let file = BlockFile::create(disk, "manifest.new")?;
        Self { seed, blocks: 0..0, synced: 0, base: Base::default() }.store(&file)?;
        sync_names(disk)?;
        file.rename(disk, MANIFEST).map(drop)
    }

    /// One copy at a time, so that a crash leaves one intact, and both before anyone relies on either, so that
    /// damage to one never brings back an older state.
    pub(crate) fn store(&self, file: &BlockFile) -> Result<(), LogError> {
        let mut buffer = Blocks::new(1);
        let block = buffer.get_mut(0, 1);
        let mut out = &mut block[4..];
        out.put_slice(MAGIC);
        out.put_u32_le(FORMAT);
        out.put_u32_le(self.seed);
        for number in [self.blocks.start, self.blocks.end, self.synced, self.base.position] {
            out.put_u64_le(number);
        }
        out.put_u8(self.base.purged.is_some().into());
        put_id(&mut out, self.base.purged.unwrap_or_default());
        let vote = self.base.vote.as_deref();
        out.put_u8(vote.is_some().into());
        out.put_u16_le(vote.map_or(0, <[u8]>::len) as u16);
        out.put_slice(vote.unwrap_or_default());
        seal(block, 0);
        (0..2).try_for_each(|copy| file.write(copy, block).and_then(|()| file.sync()))
    }

    /// Reads the first intact copy, which is never the older, and makes the other match it.
    pub(crate) fn load(file: &BlockFile) -> Result<Self, LogError> {
        let mut buffer = Blocks::new(2);
        file.read(0, buffer.get_mut(0, 2))?;
        let (copy, mut input) = (0..2)
            .find_map(|copy| Some((copy, unseal(buffer.get(copy, 1), 0)?.strip_prefix(MAGIC)?)))
            .ok_or_else(|| file.damaged(0, "both copies fail their checksum"))?;
        let found = input.get_u32_le();
        if found > FORMAT {
            return Err(LogError::NewerFormat { found, supported: FORMAT });
        }
        let manifest = Self::decode(input).ok_or_else(|| file.damaged(copy, "the vote is too long"))?;
        if buffer.get(0, 1) != buffer.get(1, 1) {
            tracing::warn!("repairing one copy of the recovery log's manifest from the other");
            file.write(1 - copy, buffer.get(copy, 1))?;
            file.sync()?;
        }
        Ok(manifest)
    }

    fn decode(mut input: &[u8]) -> Option<Self> {
        let seed = input.get_u32_le();
        let [first, end, synced, position] = std::array::from_fn(|_| input.get_u64_le());
        let purged = (input.get_u8() != 0).then_some(get_id(&mut input));
        let (voted, length) = (input.get_u8() != 0, input.get_u16_le());
        let vote = voted.then_some(Bytes::copy_from_slice(input.get(..length.into())?));
        Some(Self { seed, blocks: first..end, synced, base: Base { position, purged, vote } })
    }
}

/// Vouches for the last write when no later write does.
pub(crate) struct Marker {
    file: BlockFile,
    seed: u32,
    buffer: Blocks,
    written: u64,
    durable: u64,
}

impl Marker {
    fn new(file: BlockFile, seed: u32) -> Self {
        Self { file, seed, buffer: Blocks::new(1), written: 0, durable: 0 }
    }

    pub(crate) fn load(disk: &dyn Disk, seed: u32) -> Result<Self, LogError> {
        let mut marker = Self::new(BlockFile::open(disk, MARKER)?, seed);
        marker.file.read(0, marker.buffer.get_mut(0, 1))?;
        match unseal(marker.buffer.get(0, 1), seed) {
            Some(mut input) => marker.durable = input.get_u64_le(),
            None => tracing::warn!("ignoring the recovery log's marker, which fails its checksum"),
        }
        marker.written = marker.durable;
        marker.buffer.get_mut(0, 1).fill(0);
        Ok(marker)
    }

    /// Whether the marker was ever advanced. This needs no seed, so it works when the manifest is gone.
    pub(crate) fn was_used(disk: &dyn Disk) -> Result<bool, LogError> {
        let file = BlockFile::open(disk, MARKER)?;
        let mut buffer = Blocks::new(1);
        match file.read(0, buffer.get_mut(0, 1)) {
            Err(LogError::Damaged { .. }) => Ok(false),
            read => read.map(|()| (&buffer.get(0, 1)[4..]).get_u64_le() > 0),
        }
    }

    pub(crate) fn durable(&self) -> u64 {
        self.durable
    }

    pub(crate) fn write(&mut self, synced: u64) -> Result<(), LogError> {
        let block = self.buffer.get_mut(0, 1);
        (&mut block[4..]).put_u64_le(synced);
        seal(block, self.seed);
        self.written = synced;
        self.file.write(0, block)
    }

    pub(crate) fn sync(&mut self) -> Result<(), LogError> {
        self.file.sync()?;
        self.durable = self.written;
        Ok(())
    }

    /// Durably records `synced`, unless that is already done.
    pub(crate) fn advance(&mut self, synced: u64) -> Result<(), LogError> {
        if self.written < synced {
            self.write(synced)?;
        }
        if self.durable < synced { self.sync() } else { Ok(()) }
    }
}
