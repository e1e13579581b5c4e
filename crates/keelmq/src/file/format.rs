//! The messages of a transfer: an offer, then parts that each carry pieces of files.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use anyhow::{Result, ensure};
use bytes::Bytes;
use keelmq_client::message_flags::{IN_GROUP, LAST_IN_GROUP};
use keelmq_client::{Id, Message};
use prost::Message as _;
use rustix::fs::{Mode, Timespec, Timestamps, UTIME_OMIT};

const FORMAT: &str = "KMQFILE1";
/// The correlation id of every offer. Receivers find transfers by it, and so never touch other messages.
pub(super) const OFFER: Id = Id(*b"KEELMQ.FILE.OFFER\0\0\0\0\0\0\0");
/// Begins the name of each directory in which a receiver keeps an unfinished transfer.
pub(super) const STAGING_PREFIX: &str = ".keelmq-part-";
const NAME_BYTES: usize = 255;
/// Leaves a quarter of the system's limit for the receiver's directory.
const PATH_BYTES: usize = 3072;

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Offer {
    #[prost(bytes = "vec", tag = "1")]
    pub(super) name: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub(super) is_directory: bool,
    /// Files and directories, the top one included.
    #[prost(uint64, tag = "3")]
    pub(super) entries: u64,
    #[prost(uint64, tag = "4")]
    pub(super) bytes: u64,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Part {
    #[prost(message, repeated, tag = "1")]
    pub(super) pieces: Vec<Piece>,
    /// In the last part: the source changed, so all that came before is void.
    #[prost(bool, tag = "2")]
    pub(super) withdrawn: bool,
}

/// The next bytes of a file, or a directory. A directory comes after all that it contains.
#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Piece {
    /// From the top of the transfer, and empty for the top itself.
    #[prost(bytes = "vec", tag = "1")]
    pub(super) path: Vec<u8>,
    #[prost(bool, tag = "2")]
    pub(super) is_directory: bool,
    #[prost(bytes = "bytes", tag = "3")]
    pub(super) data: Bytes,
    /// In an entry's last piece.
    #[prost(message, optional, tag = "4")]
    pub(super) ending: Option<Ending>,
}

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Ending {
    #[prost(uint32, tag = "1")]
    pub(super) mode: u32,
    #[prost(sint64, tag = "2")]
    pub(super) modified_seconds: i64,
    #[prost(uint32, tag = "3")]
    pub(super) modified_nanoseconds: u32,
    #[prost(bytes = "vec", tag = "4")]
    pub(super) sha256: Vec<u8>,
}

/// More than a piece takes besides its path and its data.
pub(super) const PIECE_OVERHEAD: usize = 96;

impl Offer {
    pub(super) fn name(&self) -> &OsStr {
        OsStr::from_bytes(&self.name)
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(is_name(&self.name), "{:?} is not a plain file name", self.name());
        ensure!(!self.name.starts_with(STAGING_PREFIX.as_bytes()), "names that begin {STAGING_PREFIX} are reserved");
        Ok(())
    }

    pub(super) fn of(message: &Message) -> Result<Self> {
        ensure!(
            message.descriptor().format == FORMAT && message.id() == message_id(transfer_of(message), 1),
            "it is not from a version of keelmq file send that this one knows"
        );
        let offer = Self::decode(message.body.clone())?;
        offer.check().map(|()| offer)
    }
}

impl Ending {
    /// Never sets the set-user-id, set-group-id or sticky bit.
    pub(super) fn apply(&self, entry: impl std::os::fd::AsFd) -> std::io::Result<()> {
        let last_modification =
            Timespec { tv_sec: self.modified_seconds, tv_nsec: self.modified_nanoseconds.min(999_999_999).into() };
        let last_access = Timespec { tv_sec: 0, tv_nsec: UTIME_OMIT };
        rustix::fs::futimens(&entry, &Timestamps { last_access, last_modification })?;
        Ok(rustix::fs::fchmod(&entry, Mode::from_raw_mode(self.mode & 0o777))?)
    }
}

fn is_name(name: &[u8]) -> bool {
    !matches!(name, b"" | b"." | b"..") && name.len() <= NAME_BYTES && !name.contains(&b'/') && !name.contains(&0)
}

/// A piece's path, if it cannot lead out of the transfer.
pub(super) fn inner_path(bytes: &[u8]) -> Result<&Path> {
    let path = Path::new(OsStr::from_bytes(bytes));
    ensure!(bytes.len() <= PATH_BYTES, "a path is longer than {PATH_BYTES} bytes");
    ensure!(bytes.is_empty() || bytes.split(|byte| *byte == b'/').all(is_name), "{path:?} is not a plain inner path");
    Ok(path)
}

/// A receiver asks for each message by this id, so their order on the queue does not matter.
pub(super) fn message_id(transfer: u128, sequence: u32) -> Id {
    Id::generated(transfer, sequence.into())
}

pub(super) fn transfer_of(message: &Message) -> u128 {
    let id = message.id();
    u128::from_be_bytes(std::array::from_fn(|index| id.0[index]))
}

pub(super) fn message(transfer: u128, sequence: u32, is_last: bool, body: &impl prost::Message) -> Message {
    let group = message_id(transfer, 0);
    Message::new(body.encode_to_vec()).with(|descriptor| {
        descriptor.format = FORMAT.into();
        descriptor.persistent = Some(true);
        descriptor.message_id = message_id(transfer, sequence).into();
        descriptor.correlation_id = if sequence == 1 { OFFER } else { group }.into();
        descriptor.group_id = group.into();
        descriptor.sequence_number = Some(sequence);
        descriptor.flags = if is_last { IN_GROUP | LAST_IN_GROUP } else { IN_GROUP };
    })
}

pub(super) fn is_last(message: &Message) -> bool {
    message.descriptor().flags & LAST_IN_GROUP != 0
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_path_leads_out() {
        for path in ["/a", "..", "a/../..", "a//b", "a/", ".", "a/./b", "a\0b", &"x".repeat(256), &"x/".repeat(2000)] {
            assert!(inner_path(path.as_bytes()).is_err(), "{path:?}");
        }
        for path in [&b""[..], b"a/b", b"...", b"-rf", b"a\\b\n", b"\xff\xfe/..a"] {
            assert!(inner_path(path).is_ok(), "{path:?}");
        }
        for name in ["", "..", "/etc", "a/b", ".keelmq-part-1"] {
            assert!(Offer { name: name.into(), ..Offer::default() }.check().is_err(), "{name:?}");
        }
    }

    #[test]
    fn the_overhead_covers_the_largest_piece() {
        let ending =
            Ending { mode: u32::MAX, modified_seconds: i64::MIN, modified_nanoseconds: u32::MAX, sha256: vec![1; 32] };
        let (path, data) = (vec![1; PATH_BYTES], Bytes::from(vec![0; 3 << 20]));
        let piece = Piece { path, is_directory: true, data, ending: Some(ending) };
        let part = Part { pieces: vec![piece], withdrawn: true };
        assert!(part.encoded_len() <= PATH_BYTES + (3 << 20) + PIECE_OVERHEAD);
    }
}
