//! The store's directory, and how one database replaces another.
//!
//! A database appears as `incoming` in one rename, complete and synced. From then on it is the store: whoever opens
//! the directory next deletes `current` and puts `incoming` in its place.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use super::Result;
use super::database::Database;
use crate::StoreError;

pub(super) const CURRENT: &str = "current";
pub(super) const INCOMING: &str = "incoming";
pub(super) const CREATING: &str = "creating";
pub(super) const STAGED: &str = "staged";

fn failed(action: &str, path: &Path) -> impl Fn(io::Error) -> StoreError {
    move |error| StoreError::Failed(format!("cannot {action} {}: {error}", path.display()))
}

pub(super) fn sync(path: &Path) -> Result<()> {
    File::open(path).and_then(|file| file.sync_all()).map_err(failed("sync", path))
}

fn exists(path: &Path) -> Result<bool> {
    path.try_exists().map_err(failed("look for", path))
}

pub(super) fn remove<'a>(path: &'a Path, remove: impl FnOnce(&'a Path) -> io::Result<()>) -> Result<()> {
    match remove(path) {
        Err(error) if error.kind() != io::ErrorKind::NotFound => Err(failed("delete", path)(error)),
        _ => Ok(()),
    }
}

pub(super) fn open(root: &Path) -> Result<Database> {
    let (current, incoming) = (root.join(CURRENT), root.join(INCOMING));
    if !exists(&current)? && !exists(&incoming)? {
        // RocksDB never creates `current` itself, so a database that has lost files cannot pass for a new one.
        let creating = root.join(CREATING);
        remove(&creating, fs::remove_dir_all)?;
        fs::create_dir_all(&creating).map_err(failed("create", &creating))?;
        sync(&root.join(".."))?;
        Database::create(&creating)?;
        move_in(&creating, root)?;
    }
    if exists(&incoming)? {
        sync(root)?;
        remove(&current, fs::remove_dir_all)?;
        fs::rename(&incoming, &current).map_err(failed("rename", &incoming))?;
        sync(root)?;
    }
    let database = Database::open(&current, root.join(STAGED))?;
    remove(&root.join(STAGED), fs::remove_file)?;
    Ok(database)
}

/// Makes sure that a directory from elsewhere is a database, and is on the disk.
pub(super) fn prepare(directory: &Path) -> Result<()> {
    for entry in fs::read_dir(directory).map_err(failed("list", directory))? {
        sync(&entry.map_err(failed("list", directory))?.path())?;
    }
    sync(directory)?;
    // The store itself is sound, so this is not reported as damage.
    Database::check(directory).map_err(|(StoreError::Damaged(cause) | StoreError::Failed(cause))| {
        StoreError::Failed(format!("cannot install {}: {cause}", directory.display()))
    })
}

/// [`open`] must follow.
pub(super) fn move_in(directory: &Path, root: &Path) -> Result<()> {
    fs::rename(directory, root.join(INCOMING)).map_err(failed("move", directory))
}
