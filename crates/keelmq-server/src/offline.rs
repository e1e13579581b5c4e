//! Restoring a backup, and copying the state of a member that is not running.

use std::io::{self, BufRead};
use std::path::Path;

use bytes::Bytes;
use keelmq_engine::Engine;
use keelmq_model::CopyChunk;
use keelmq_raft::DirectoryError;
use keelmq_raft::offline::StoppedMember;
use keelmq_store::{RocksStore, Store};

use crate::backup::{self, BackupError};
use crate::copy::{self, CopyError};

/// How much of the log is applied in memory before it goes to the private store.
const STEP_BYTES: usize = 48 << 20;

#[derive(Debug, thiserror::Error)]
pub enum OfflineError {
    #[error(transparent)]
    Directory(#[from] DirectoryError),
    #[error(transparent)]
    Backup(#[from] BackupError),
    #[error(transparent)]
    Copy(#[from] CopyError),
}

/// Makes a new queue manager of one member, with a new identity, in an empty directory.
pub fn restore(input: impl BufRead, queue_manager: &str, name: &str, data: &Path) -> Result<(), OfflineError> {
    keelmq_raft::offline::found(data, queue_manager, name, |state, mark| {
        backup::restore(input, &RocksStore::open(state).map_err(CopyError::from)?, mark)?;
        Ok(())
    })
}

/// Reads a stopped member's state, with all of its log applied, whether or not that was committed.
pub fn copy(data: &Path, pass_on: impl FnMut(CopyChunk) -> io::Result<()>) -> Result<(), OfflineError> {
    Ok(copy_locked(&StoppedMember::open(data)?, data, pass_on)?)
}

fn copy_locked(
    member: &StoppedMember,
    data: &Path,
    pass_on: impl FnMut(CopyChunk) -> io::Result<()>,
) -> Result<(), CopyError> {
    let scratch = copy::scratch_directory(data)?;
    let exported = scratch.path().join("export");
    RocksStore::open(&member.state_path())?.export(&exported)?;
    let private = RocksStore::open(&scratch.path().join("state"))?;
    private.install(&exported)?;
    let loaded = private.load()?;
    let mut engine = Engine::load(&member.queue_manager, loaded.rows)?;
    let flush = |engine: &mut Engine| {
        // Nothing reads the private store's mark.
        private.write(&engine.begin_checkpoint(Bytes::from_static(b"copy"))).map(|()| engine.finish_checkpoint())
    };
    member.replay(loaded.mark, |entry| -> Result<(), CopyError> {
        engine.apply(entry)?;
        if engine.young_bytes() >= STEP_BYTES { Ok(flush(&mut engine)?) } else { Ok(()) }
    })?;
    flush(&mut engine)?;
    copy::read_all(&private, pass_on)
}
