//! Reading a file or a directory tree as pieces, in an order that is the same in every run.

use std::fs::File;
use std::io::{ErrorKind, Read};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};
use walkdir::os::unix::MetadataExt;
use walkdir::{Metadata, WalkDir};

use super::format::{Ending, PIECE_OVERHEAD, Part, Piece, inner_path};

/// The source is no longer what was offered.
#[derive(Debug, thiserror::Error)]
#[error("{0:?} changed while it was being sent")]
pub(super) struct Changed(pub(super) PathBuf);

struct Entry {
    path: PathBuf,
    inner: Vec<u8>,
    metadata: Metadata,
}

impl Entry {
    fn is_sent(&self) -> bool {
        self.metadata.is_file() || self.metadata.is_dir()
    }

    fn length(&self) -> u64 {
        if self.metadata.is_file() { self.metadata.len() } else { 0 }
    }
}

fn walk(top: PathBuf) -> impl Iterator<Item = Result<Entry>> {
    WalkDir::new(&top).sort_by_file_name().contents_first(true).into_iter().map(move |entry| {
        let entry = entry?;
        let inner = entry.path().strip_prefix(&top)?.as_os_str().as_bytes().to_vec();
        Ok(Entry { inner, metadata: entry.metadata()?, path: entry.into_path() })
    })
}

#[derive(Default)]
pub(super) struct Survey {
    pub(super) entries: u64,
    pub(super) bytes: u64,
    /// Differs once an entry is added, removed or written to, even if its modification time is set back.
    pub(super) fingerprint: Vec<u8>,
}

/// Also finds out, before anything is sent, whether all of it can be. `skipped` hears of links and special files.
pub(super) fn survey(top: &Path, mut skipped: impl FnMut(&Path)) -> Result<Survey> {
    let (mut survey, mut hash) = (Survey::default(), Sha256::new());
    for entry in walk(top.into()) {
        let entry = entry?;
        if !entry.is_sent() {
            skipped(&entry.path);
            continue;
        }
        inner_path(&entry.inner).with_context(|| format!("cannot send {:?}", entry.path))?;
        rustix::fs::access(&entry.path, rustix::fs::Access::READ_OK)
            .with_context(|| format!("cannot read {:?}", entry.path))?;
        survey.entries += 1;
        survey.bytes += entry.length();
        let metadata = &entry.metadata;
        hash.update(&entry.inner);
        hash.update([0, metadata.is_dir().into()]);
        if metadata.is_file() {
            let times = [metadata.mtime(), metadata.mtime_nsec(), metadata.ctime(), metadata.ctime_nsec()];
            times.iter().for_each(|time| hash.update(time.to_le_bytes()));
            hash.update(metadata.len().to_le_bytes());
        }
    }
    Ok(Survey { fingerprint: hash.finalize().to_vec(), ..survey })
}

/// How much has been read.
#[derive(Clone, Copy, PartialEq, prost::Message)]
pub(super) struct Cursor {
    /// Those that are finished.
    #[prost(uint64, tag = "1")]
    entries: u64,
    /// Into the next entry.
    #[prost(uint64, tag = "2")]
    offset: u64,
    #[prost(uint64, tag = "3")]
    pub(super) bytes: u64,
}

pub(super) struct Reader {
    entries: std::iter::Peekable<Box<dyn Iterator<Item = Result<Entry>>>>,
    /// The file of the first of `entries`, once it is begun.
    open: Option<(File, Sha256)>,
    pub(super) cursor: Cursor,
    /// That of the last file finished.
    pub(super) sha256: Vec<u8>,
}

impl Reader {
    pub(super) fn new(top: &Path, cursor: Cursor) -> Self {
        let entries = walk(top.into()).filter(|entry| entry.as_ref().map_or(true, Entry::is_sent));
        let entries: Box<dyn Iterator<Item = _>> = Box::new(entries.skip(cursor.entries as usize));
        Self { entries: entries.peekable(), open: None, cursor, sha256: Vec::new() }
    }

    pub(super) fn is_done(&mut self) -> bool {
        self.entries.peek().is_none()
    }

    /// Takes at most `limit` bytes when encoded, unless one path alone is too long for that.
    pub(super) fn next_part(&mut self, limit: usize) -> Result<Part> {
        let (mut part, mut room) = (Part::default(), limit);
        loop {
            if let Some(Err(error)) = self.entries.next_if(Result::is_err) {
                let is_gone = |it: &&walkdir::Error| it.io_error().is_some_and(|it| it.kind() == ErrorKind::NotFound);
                let gone = error.downcast_ref().filter(is_gone).and_then(walkdir::Error::path).map(PathBuf::from);
                return Err(gone.map_or(error, |path| Changed(path).into()));
            }
            let Some(Ok(entry)) = self.entries.peek() else { return Ok(part) };
            let overhead = entry.inner.len() + PIECE_OVERHEAD;
            if room <= overhead && !part.pieces.is_empty() {
                return Ok(part);
            }
            let left = entry.length().saturating_sub(self.cursor.offset);
            let mut data = vec![0; left.min(room.saturating_sub(overhead).max(1) as u64) as usize];
            if entry.metadata.is_file() {
                match read(entry, &mut self.open, self.cursor.offset, &mut data) {
                    Err(error) if matches!(error.kind(), ErrorKind::UnexpectedEof | ErrorKind::NotFound) => {
                        return Err(Changed(entry.path.clone()).into());
                    }
                    result => result.with_context(|| format!("cannot read {:?}", entry.path))?,
                }
            }
            room = room.saturating_sub(overhead + data.len());
            self.cursor.offset += data.len() as u64;
            self.cursor.bytes += data.len() as u64;
            let metadata = &entry.metadata;
            let ending = (data.len() as u64 == left).then(|| Ending {
                mode: metadata.mode() & 0o777,
                modified_seconds: metadata.mtime(),
                modified_nanoseconds: metadata.mtime_nsec() as u32,
                sha256: self.open.take().map(|(_, hash)| hash.finalize().to_vec()).unwrap_or_default(),
            });
            let piece = Piece { path: entry.inner.clone(), is_directory: metadata.is_dir(), data: data.into(), ending };
            if let Some(ending) = &piece.ending {
                self.sha256.clone_from(&ending.sha256);
                self.cursor = Cursor { entries: self.cursor.entries + 1, offset: 0, ..self.cursor };
                self.entries.next();
            }
            part.pieces.push(piece);
        }
    }
}

fn read(entry: &Entry, open: &mut Option<(File, Sha256)>, offset: u64, data: &mut [u8]) -> std::io::Result<()> {
    let (file, hash) = match open {
        Some(open) => open,
        None => {
            // It may have been replaced by a link or a pipe since it was listed.
            let file =
                File::options().read(true).custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK).open(&entry.path)?;
            let hash = super::hash_start(&file, offset)?;
            open.insert((file, hash))
        }
    };
    file.read_exact(data)?;
    hash.update(data);
    Ok(())
}
