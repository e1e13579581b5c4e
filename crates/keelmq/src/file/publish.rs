//! Moving a finished transfer to its name. No symbolic link is followed, and every step can be repeated.

use std::ffi::OsStr;
use std::fs::{self, File};
use std::io::{BufRead, BufReader, ErrorKind, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use prost::Message as _;
use rustix::fs::{AtFlags, Mode, OFlags, RenameFlags, openat, renameat, renameat_with, statat};
use rustix::io::Errno;

use super::format::{Offer, Piece, inner_path};
use super::staging::{DATA, DIRECTORIES, Staging};

/// Fails if what is at `path` may not be replaced.
fn check_place(path: &Path, is_directory: bool, overwrite: bool) -> Result<()> {
    let existing = match path.symlink_metadata() {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(()),
        existing => existing.with_context(|| format!("cannot look at {path:?}"))?,
    };
    ensure!(overwrite, "{path:?} exists; move it away, or give --overwrite");
    match (existing.is_dir(), is_directory) {
        (true, false) => bail!("{path:?} is a directory, which a file never replaces"),
        (false, true) => bail!("{path:?} is a file or a link, which a directory never replaces"),
        _ => Ok(()),
    }
}

pub(super) fn check(target: &Path, offer: &Offer, overwrite: bool) -> Result<()> {
    check_place(&target.join(offer.name()), offer.is_directory, overwrite)
}

pub(super) fn publish(staging: &Staging, target: &Path, overwrite: bool) -> Result<()> {
    let (offer, data, directory) = (&staging.progress.offer, staging.path.join(DATA), File::open(target)?);
    if data.try_exists()? {
        let path = target.join(offer.name());
        check_tree(&data, &path, overwrite)?;
        move_into(&data, &directory, offer.name(), overwrite).with_context(|| format!("cannot make {path:?}"))?;
    }
    if offer.is_directory {
        finish_directories(staging, &directory).context("cannot set the modes and times of its directories")?;
        rustix::fs::syncfs(&directory)?;
    }
    Ok(directory.sync_all()?)
}

/// Finds any obstacle before the first file is replaced.
fn check_tree(source: &Path, path: &Path, overwrite: bool) -> Result<()> {
    check_place(path, source.is_dir(), overwrite)?;
    if source.is_dir() && path.is_dir() {
        for entry in fs::read_dir(source)? {
            let entry = entry?;
            check_tree(&entry.path(), &path.join(entry.file_name()), overwrite)?;
        }
    }
    Ok(())
}

/// One rename, unless a directory must be merged into one that has entries.
fn move_into(source: &Path, parent: &impl AsFd, name: &OsStr, overwrite: bool) -> Result<()> {
    let flags = if overwrite { RenameFlags::empty() } else { RenameFlags::NOREPLACE };
    match renameat_with(rustix::fs::CWD, source, parent, name, flags) {
        Err(Errno::NOTEMPTY | Errno::EXIST) if overwrite => {
            let existing = open_directory(parent, name)?;
            let mode = Mode::from_raw_mode(rustix::fs::fstat(&existing)?.st_mode);
            if !mode.contains(Mode::RWXU) {
                rustix::fs::fchmod(&existing, mode | Mode::RWXU)?;
            }
            for entry in fs::read_dir(source)? {
                let entry = entry?;
                move_into(&entry.path(), &existing, &entry.file_name(), overwrite)?;
            }
            Ok(fs::remove_dir(source)?)
        }
        // Some file systems, such as NFS, lack the flag.
        Err(Errno::INVAL) if statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).err() == Some(Errno::NOENT) => {
            Ok(renameat(rustix::fs::CWD, source, parent, name)?)
        }
        moved => Ok(moved?),
    }
}

fn open_directory(parent: &impl AsFd, name: &OsStr) -> rustix::io::Result<OwnedFd> {
    openat(parent, name, OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
}

fn finish_directories(staging: &Staging, target: &File) -> Result<()> {
    let mut list = BufReader::new(File::open(staging.path.join(DIRECTORIES))?);
    while !list.fill_buf()?.is_empty() {
        let (mut length, mut record) = ([0; 4], Vec::new());
        list.read_exact(&mut length)?;
        list.by_ref().take(u32::from_le_bytes(length).into()).read_to_end(&mut record)?;
        let piece = Piece::decode(&*record)?;
        let mut names = inner_path(&piece.path)?.iter();
        let directory = open_directory(target, staging.progress.offer.name())
            .and_then(|top| names.try_fold(top, |parent, name| open_directory(&parent, name)));
        match (directory, &piece.ending) {
            // It is in view by now, so its user may have moved it on.
            (Err(Errno::NOENT), _) | (_, None) => {}
            (directory, Some(ending)) => ending.apply(directory?)?,
        }
    }
    Ok(())
}
