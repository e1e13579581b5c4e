//! Opens a directory: replays the stream, and tells a torn tail from damage. Damage is reported before any segment
//! is changed.

use std::collections::VecDeque;
use std::ops::Range;

use crate::cache::Cache;
use crate::file::{BlockFile, Segment, remove, sync_names};
use crate::format::{BlockHeader, Blocks, CHUNK_BLOCKS, Tag, WRITE_BLOCKS, bytes_in, start_of};
use crate::index::Index;
use crate::manifest::{MANIFEST, MARKER, Manifest, Marker};
use crate::reader::Reader;
use crate::state::{Phase, State};
use crate::{Disk, LogError};

pub(crate) struct Recovered {
    pub(crate) state: State,
    pub(crate) seed: u32,
    pub(crate) manifest: BlockFile,
    pub(crate) marker: Marker,
}

pub(crate) fn recover(disk: &dyn Disk) -> Result<Recovered, LogError> {
    let names = disk.list().map_err(LogError::io("list", "directory"))?;
    let exists = |wanted| names.iter().any(|name| name == wanted);
    let mut firsts: Vec<u64> = names.iter().filter_map(|name| Segment::parse_name(name)).collect();
    firsts.sort_unstable();
    if !exists(MANIFEST) && firsts.is_empty() && !(exists(MARKER) && Marker::was_used(disk)?) {
        Manifest::create(disk)?;
    }
    sync_names(disk)?;

    let manifest = BlockFile::open(disk, MANIFEST)?;
    let Manifest { seed, blocks, synced, base } = Manifest::load(&manifest)?;
    let mut marker = Marker::load(disk, seed)?;
    let (firsts, leftovers): (Vec<u64>, Vec<u64>) = firsts.into_iter().partition(|first| blocks.contains(first));
    let segments = open_segments(disk, &firsts, blocks.clone())?;

    let mut reader = Reader::new(&segments, seed, base.position, blocks.end);
    let mut index = Index::new(base);
    while let Some((record, position)) = reader.next(false)? {
        if record.tag == Tag::Entry {
            index.check_next(record.id.index).map_err(|why| reader.damaged(&why))?;
        }
        index.apply(&record, position);
    }
    let end = reader.block();
    let (proven, torn) = search_beyond(&mut reader, &segments, seed)?;
    if proven.max(synced).max(marker.durable()) > end {
        return Err(reader.damaged("a synced block is missing or fails its checksum"));
    }

    erase(&segments, &torn)?;
    // The caller is about to count all this as durable, so later damage to it must not pass as a torn tail.
    marker.advance(end)?;
    leftovers.into_iter().try_for_each(|first| remove(disk, &Segment::name(first)))?;

    let state = State {
        base: index.base(start_of(end)),
        index,
        cache: Cache::default(),
        queue: Vec::new(),
        waiters: VecDeque::new(),
        tail: start_of(end),
        synced: end,
        segments,
        end: blocks.end,
        disk_full: false,
        failure: None,
        phase: Phase::Open,
    };
    Ok(Recovered { state, seed, manifest, marker })
}

/// Opens, and so syncs, the segments, which must cover `blocks` exactly.
fn open_segments(disk: &dyn Disk, firsts: &[u64], blocks: Range<u64>) -> Result<Vec<Segment>, LogError> {
    let mut segments = Vec::new();
    let mut first = blocks.start;
    while first < blocks.end {
        let file = BlockFile::open(disk, &Segment::name(first))?;
        let end = firsts.get(segments.len() + 1).copied().unwrap_or(blocks.end);
        let (size, expected) = (file.size()?, bytes_in(end - first));
        if size != expected {
            let what = format!("it has {size} bytes, not {expected}: its size changed or the next segment is missing");
            return Err(LogError::damaged(&file.name, size.min(expected), what));
        }
        segments.push(Segment { first, end, file });
        first = end;
    }
    Ok(segments)
}

/// Looks past the first invalid block. Returns how far intact blocks say that the log was synced, and the blocks
/// that a later write reached.
fn search_beyond(reader: &mut Reader, segments: &[Segment], seed: u32) -> Result<(u64, Vec<u64>), LogError> {
    let invalid = reader.block();
    let (mut proven, mut reached) = (0, Vec::new());
    for segment in segments {
        // Out of a torn write's reach there should be only spares, and the start of each shows whether that is so.
        let is_near = segment.first < invalid + WRITE_BLOCKS;
        let end = if is_near { segment.end } else { segment.end.min(segment.first + CHUNK_BLOCKS) };
        for number in segment.first.max(invalid)..end {
            if let Some(block) = reader.raw(number)?
                && BlockHeader::claims(block, number)
                && block.iter().any(|byte| *byte != 0)
            {
                proven = BlockHeader::verify(block, number, seed).map_or(proven, |header| header.synced.max(proven));
                reached.push(number);
            }
        }
    }
    Ok((proven, reached))
}

/// Zeroes what is left of a torn write, which would otherwise join the stream once the gap before it was filled.
fn erase(segments: &[Segment], torn: &[u64]) -> Result<(), LogError> {
    for segment in segments {
        let mut inside = torn.iter().filter(|block| (segment.first..segment.end).contains(block));
        let Some(&first) = inside.next() else { continue };
        let count = inside.next_back().map_or(1, |last| last - first + 1);
        tracing::info!(file = &*segment.file.name, blocks = count, "trimming a torn write from the recovery log");
        segment.file.write(first - segment.first, Blocks::new(count).get(0, count))?;
        segment.file.sync()?;
    }
    Ok(())
}
