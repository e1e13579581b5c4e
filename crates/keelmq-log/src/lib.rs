//! The recovery log: entries and a vote, kept in pre-written, recycled, checksummed files.
//!
//! One thread merges whatever is queued into one write and one `fdatasync`. Another prepares and recycles files.
//!
//! # Format
//!
//! The log is one append-only stream of 4 KiB blocks, numbered from 0 for the life of the log. Integers are
//! little-endian. Every block of every file starts with a CRC-32 of its other 4092 bytes, seeded, except in the
//! manifest, with a random number that identifies the log.
//!
//! | File | Holds |
//! |---|---|
//! | `<16 hex digits>.log` | A segment: consecutive blocks, from the one that it is named after. |
//! | `manifest` | Two copies of one block, overwritten and synced in turn. |
//! | `synced` | The marker, one block: `crc u32, synced u64`. |
//!
//! ```text
//! block     crc u32, number u64, synced u64, used u16, fresh u16, `used` bytes of records, zeros
//! record    tag u8, kind u8, length u32, index u64, term u64, leader u64, `length` bytes of payload
//! manifest  crc u32, "KEELMQRL", format u32, seed u32, first block u64, end block u64, synced u64,
//!           replay position u64, has purged u8, index u64, term u64, leader u64, has vote u8, length u16, vote
//! ```
//!
//! A record is an entry (tag 1), a vote (2), a truncation (3) or a purge (4), and runs on across blocks and
//! segments. A position is `block number * 4072 + offset`. Each batch starts a new block, marked `fresh`, so no
//! synced block is rewritten. `synced` always means that every block below that number was durable.
//!
//! A block counts only if it carries the number that its place demands. What a recycled segment held before carries
//! lower numbers, and a payload never lands where a block header is read, so neither can pass as a record.
//! Truncation is a record too: replay meets it before any entry appended after it.
//!
//! Segments must cover the manifest's blocks exactly. One enters the manifest before it is written to, and leaves
//! before it is renamed or removed; a segment outside it is left over from a crash.
//!
//! # Recovery
//!
//! Recovery syncs every file, then replays from the manifest's position to the first invalid block. If a later
//! block, the marker or the manifest says that this block was synced, that is [`LogError::Damaged`]. Otherwise it is a
//! torn write, and what follows is zeroed. A record that it cut short stays, and the next `fresh` block cancels it.
//!
//! Each write vouches for the one before. The marker vouches for the last, after 5 ms of quiet, on close and on open;
//! only a crash before then, together with damage to that same write, passes as a torn tail. For a vote the marker
//! is written before the caller is answered and synced straight after, so the crash must be a power loss between
//! those two.

mod cache;
mod disk;
mod error;
#[cfg(any(test, feature = "faults"))]
pub mod faults;
mod file;
mod format;
mod index;
mod injected;
mod keeper;
mod log;
mod manifest;
mod reader;
mod recovery;
mod state;
mod syncs;
#[cfg(test)]
mod tests;
mod writer;

use std::time::Duration;

use bytes::Bytes;

pub use crate::disk::{Disk, DiskFile};
pub use crate::error::LogError;
pub use crate::log::Log;
pub use crate::syncs::Syncs;

/// The largest payload of one entry.
pub const MAX_PAYLOAD_BYTES: usize = 160 << 20;
/// The largest vote.
pub const MAX_VOTE_BYTES: usize = 1024;

/// One entry. The log gives meaning only to `index`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Entry {
    pub index: u64,
    pub term: u64,
    pub leader: u64,
    pub kind: u8,
    pub payload: Bytes,
}

impl Entry {
    pub fn id(&self) -> EntryId {
        EntryId { index: self.index, term: self.term, leader: self.leader }
    }
}

/// What identifies an entry, even after it is purged.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct EntryId {
    pub index: u64,
    pub term: u64,
    pub leader: u64,
}

/// Sizes and limits. Any of them may change between runs.
#[derive(Clone, Debug)]
pub struct Options {
    /// A multiple of 4096. A new log's segments start at 1 MiB and grow to this.
    pub segment_bytes: u64,
    /// The payload bytes kept in memory. Unsynced entries stay there whatever the limits.
    pub cache_bytes: u64,
    /// The entries kept in memory.
    pub cache_entries: usize,
    /// The purged segments kept for reuse. With fewer than one purge frees, a busy log zeroes new files instead.
    pub spare_segments: usize,
    /// How long the log must be idle before it gives back all spares but one.
    pub spare_linger: Duration,
}

impl Default for Options {
    fn default() -> Self {
        Self {
            segment_bytes: 32 << 20,
            cache_bytes: 8 << 20,
            cache_entries: 65_536,
            spare_segments: 8,
            spare_linger: Duration::from_secs(30),
        }
    }
}

/// Receives the outcome of a change: exactly once, in submission order, on the log thread (or on the caller's once
/// the log is closed). It must not block. After a failed write or sync, every one gets that error.
pub type Done = Box<dyn FnOnce(Result<(), LogError>) + Send>;
