//! Writing files that only their owner can read, and that are there whole or not at all.

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::Path;

use tempfile::NamedTempFile;

use crate::FileError;

pub fn create_directory(path: &Path) -> Result<(), FileError> {
    let created = DirBuilder::new().recursive(true).mode(0o700).create(path);
    created.map_err(|error| FileError::new(path, format!("cannot be made: {error}")))
}

/// Fails if the file exists.
pub fn write_new(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    write(path, contents.as_ref(), |file| Ok(file.persist_noclobber(path)?))
}

/// A file that exists keeps its owner and mode, so that whoever reads it still can.
pub fn write_over(path: &Path, contents: impl AsRef<[u8]>) -> Result<(), FileError> {
    let path = &path.canonicalize().unwrap_or_else(|_| path.into());
    write(path, contents.as_ref(), |file| {
        if let Ok(old) = path.metadata() {
            // Only root may give a file away.
            let _ = fchown(&file, Some(old.uid()), Some(old.gid()));
            file.as_file().set_permissions(old.permissions())?;
        }
        Ok(file.persist(path)?)
    })
}

fn write(path: &Path, contents: &[u8], name: impl FnOnce(NamedTempFile) -> io::Result<File>) -> Result<(), FileError> {
    let directory = path.parent().filter(|parent| !parent.as_os_str().is_empty()).unwrap_or(Path::new("."));
    let written = NamedTempFile::new_in(directory).and_then(|mut file| {
        file.write_all(contents)?;
        file.as_file().sync_all()?;
        name(file)?;
        File::open(directory)?.sync_all()
    });
    written.map_err(|error| FileError::new(path, format!("cannot be written: {error}")))
}
