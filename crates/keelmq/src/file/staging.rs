//! The private directory in which a transfer grows, with a record of how far it has come.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, OpenOptionsExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use prost::Message as _;
use sha2::{Digest, Sha256};

use super::format::{Offer, Piece, STAGING_PREFIX, inner_path};

/// The file or the tree itself.
pub(super) const DATA: &str = "data";
/// The pieces of directories, each behind its length. Their modes are set last, as they may forbid writing.
pub(super) const DIRECTORIES: &str = "directories";
const PROGRESS: &str = "progress";

/// The messages are at fault, so trying again will not help.
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub(super) struct Invalid(pub(super) String);

#[derive(Clone, PartialEq, prost::Message)]
pub(super) struct Progress {
    #[prost(message, required, tag = "1")]
    pub(super) offer: Offer,
    /// QUEUE@QMGR.
    #[prost(string, tag = "2")]
    pub(super) queue: String,
    /// Puts transfers of the same name in order.
    #[prost(uint64, tag = "3")]
    pub(super) begun_ns: u64,
    /// Messages up to this one have been written.
    #[prost(uint32, tag = "4")]
    pub(super) written: u32,
    /// Messages up to this one are known to have left the queue.
    #[prost(uint32, tag = "5")]
    pub(super) removed: u32,
    #[prost(bool, tag = "6")]
    pub(super) has_ended: bool,
    #[prost(bool, tag = "7")]
    pub(super) is_withdrawn: bool,
    /// Why the transfer is invalid. The rest of its messages are then only removed.
    #[prost(string, optional, tag = "8")]
    pub(super) fault: Option<String>,
    #[prost(uint64, tag = "9")]
    pub(super) bytes: u64,
    #[prost(uint64, tag = "10")]
    entries: u64,
    /// The file that is partly written, and how much of it.
    #[prost(bytes = "vec", optional, tag = "11")]
    partial: Option<Vec<u8>>,
    #[prost(uint64, tag = "12")]
    offset: u64,
    #[prost(uint64, tag = "13")]
    directories_bytes: u64,
    /// That of the last file finished.
    #[prost(bytes = "vec", tag = "14")]
    pub(super) sha256: Vec<u8>,
}

impl Progress {
    pub(super) fn new(offer: Offer, queue: String, begun_ns: u64) -> Self {
        Self { offer, queue, begun_ns, ..Self::default() }
    }
}

pub(super) struct Staging {
    pub(super) path: PathBuf,
    /// Locked for as long as this process works on the transfer.
    pub(super) directory: File,
    pub(super) transfer: u128,
    pub(super) progress: Progress,
    open: Option<(File, Sha256)>,
    directories: Option<File>,
    /// Whether anything but the open file has changed since the last save.
    has_new_entries: bool,
}

/// The transfers that have a staging directory.
pub(super) fn transfers(target: &Path) -> Result<Vec<u128>> {
    let mut transfers = Vec::new();
    for entry in fs::read_dir(target)? {
        let name = entry?.file_name();
        let digits = name.to_str().and_then(|name| name.strip_prefix(STAGING_PREFIX));
        transfers.extend(digits.and_then(|digits| u128::from_str_radix(digits, 16).ok()));
    }
    Ok(transfers)
}

impl Staging {
    /// Makes the directory if need be. `None` if it is another process's or another user's.
    pub(super) fn open(target: &Path, transfer: u128) -> Result<Option<Self>> {
        let path = target.join(format!("{STAGING_PREFIX}{transfer:032x}"));
        match DirBuilder::new().mode(0o700).create(&path) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            made => made.and_then(|()| File::open(target)?.sync_all()).context(format!("cannot make {path:?}"))?,
        }
        let metadata = path.symlink_metadata()?;
        if !metadata.is_dir() || metadata.uid() != rustix::process::geteuid().as_raw() {
            return Ok(None);
        }
        let directory = File::open(&path)?;
        match directory.try_lock() {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked?,
        }
        let progress = match fs::read(path.join(PROGRESS)) {
            Err(error) if error.kind() == ErrorKind::NotFound => Progress::default(),
            bytes => Progress::decode(&*bytes?).with_context(|| format!("{path:?} is damaged"))?,
        };
        Ok(Some(Self { path, directory, transfer, progress, open: None, directories: None, has_new_entries: false }))
    }

    /// Fails with [`Invalid`] if the piece is at fault.
    pub(super) fn write(&mut self, piece: &Piece) -> Result<()> {
        let inner = inner_path(&piece.path).map_err(|error| Invalid(error.to_string()))?;
        let progress = &mut self.progress;
        progress.bytes += piece.data.len() as u64;
        progress.entries += u64::from(piece.ending.is_some());
        let is_top = piece.path.is_empty();
        let in_place = progress.partial.as_ref().is_none_or(|path| *path == piece.path)
            && if progress.offer.is_directory { piece.is_directory || !is_top } else { is_top && !piece.is_directory };
        ensure!(in_place, Invalid(format!("{inner:?} is out of place")));
        let as_offered = progress.bytes <= progress.offer.bytes && progress.entries <= progress.offer.entries;
        ensure!(as_offered, Invalid("it is larger than its offer said".into()));

        self.has_new_entries |= self.open.is_none() || piece.ending.is_some();
        // Nothing but files and directories is ever made here, so no link can lead out.
        let path: PathBuf = self.path.join(DATA).components().chain(inner.components()).collect();
        let written = if piece.is_directory { self.add_directory(&path, piece) } else { self.append(&path, piece) };
        let clashes = [ErrorKind::NotADirectory, ErrorKind::IsADirectory, ErrorKind::AlreadyExists];
        written.map_err(|error| match error.downcast_ref::<std::io::Error>() {
            Some(cause) if clashes.contains(&cause.kind()) => {
                Invalid(format!("{inner:?} needs one name for both a file and a directory")).into()
            }
            Some(_) => error.context(format!("cannot write {path:?}")),
            None => error,
        })
    }

    fn add_directory(&mut self, path: &Path, piece: &Piece) -> Result<()> {
        make_directories(path)?;
        let list = match &mut self.directories {
            Some(list) => list,
            None => {
                let list = File::options().create(true).append(true).open(self.path.join(DIRECTORIES))?;
                list.set_len(self.progress.directories_bytes)?;
                self.directories.insert(list)
            }
        };
        let record = [&(piece.encoded_len() as u32).to_le_bytes()[..], &piece.encode_to_vec()].concat();
        list.write_all(&record)?;
        self.progress.directories_bytes += record.len() as u64;
        Ok(())
    }

    fn append(&mut self, path: &Path, piece: &Piece) -> Result<()> {
        let (mut file, mut hash) = match self.open.take() {
            Some(open) => open,
            None => open_at(path, self.progress.offset)?,
        };
        file.write_all(&piece.data)?;
        hash.update(&piece.data);
        let progress = &mut self.progress;
        if let Some(ending) = &piece.ending {
            let name = if piece.path.is_empty() { progress.offer.name() } else { inner_path(&piece.path)?.as_os_str() };
            ensure!(hash.finalize()[..] == ending.sha256, Invalid(format!("the checksum of {name:?} is wrong")));
            ending.apply(&file)?;
            if !progress.offer.is_directory {
                file.sync_all()?;
            }
            (progress.partial, progress.offset, progress.sha256) = (None, 0, ending.sha256.clone());
        } else {
            progress.partial = Some(piece.path.clone());
            progress.offset += piece.data.len() as u64;
            self.open = Some((file, hash));
        }
        Ok(())
    }

    pub(super) fn is_whole(&self) -> bool {
        let Progress { offer, bytes, entries, partial, .. } = &self.progress;
        (*bytes, *entries) == (offer.bytes, offer.entries) && *entries > 0 && partial.is_none()
    }

    /// Makes what has been written durable, and then the record of it.
    pub(super) fn save(&mut self) -> Result<()> {
        if std::mem::take(&mut self.has_new_entries) && self.progress.offer.is_directory {
            // Far quicker than a call for each of thousands of small files.
            rustix::fs::syncfs(&self.directory)?;
        } else if let Some((file, _)) = &self.open {
            file.sync_data()?;
        }
        let next = self.path.join("progress.next");
        let mut file = File::create(&next)?;
        file.write_all(&self.progress.encode_to_vec())?;
        file.sync_all()?;
        fs::rename(next, self.path.join(PROGRESS))?;
        Ok(self.directory.sync_all()?)
    }

    /// The record goes first: a later run removes a directory that has none.
    pub(super) fn remove(self) -> Result<()> {
        remove_if_there(&self.path.join(PROGRESS))?;
        fs::remove_dir_all(&self.path).with_context(|| format!("cannot remove {:?}", self.path))
    }
}

fn make_directories(path: &Path) -> std::io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

fn remove_if_there(path: &Path) -> std::io::Result<()> {
    fs::remove_file(path).or_else(|error| if error.kind() == ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

/// A run that was killed may have written past its record, and even set the file's mode.
fn open_at(path: &Path, offset: u64) -> std::io::Result<(File, Sha256)> {
    let open = || File::options().read(true).append(true).create(true).mode(0o600).open(path);
    let file = open().or_else(|error| {
        match error.kind() {
            ErrorKind::NotFound => path.parent().map_or(Ok(()), make_directories)?,
            ErrorKind::PermissionDenied => fs::set_permissions(path, Permissions::from_mode(0o600))?,
            _ => return Err(error),
        }
        open()
    })?;
    if file.metadata()?.len() != offset {
        file.set_len(offset)?;
    }
    let hash = super::hash_start(&file, offset)?;
    Ok((file, hash))
}
