//! Work on the data directory of a member that is not running.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use bytes::Bytes;
use keelmq_log::{EntryId, Log};
use openraft::{LogIdOptionExt, StoredMembership};

use crate::directory::{self, IDENTITY, LOG, RESTORING, STATE, write_file};
use crate::identity::{Formation, Identity};
use crate::proto::Kind;
use crate::types::Position;
use crate::{DirectoryError, quarantine, random, snapshot, wire};

const READ_BYTES: usize = 4 << 20;

/// Makes a new queue manager of one member in an empty directory. `fill` is given the path of the state, and the mark
/// to write it with. Until all is durable the directory refuses to serve, and this may be run on it again.
pub fn found<E: From<DirectoryError>>(
    path: &Path,
    queue_manager: &str,
    name: &str,
    fill: impl FnOnce(&Path, &Bytes) -> Result<(), E>,
) -> Result<(), E> {
    let failed = |cause| DirectoryError::Io { path: path.into(), cause };
    directory::create(path).map_err(failed)?;
    let _lock = directory::lock(path)?;
    if !path.join(RESTORING).exists()
        && let Some(entry) = directory::stranger(path).map_err(failed)?
    {
        return Err(DirectoryError::NotEmpty { path: path.into(), entry }.into());
    }
    let begin = || {
        write_file(path, RESTORING, "")?;
        [LOG, STATE].iter().try_for_each(|name| snapshot::remove(&path.join(name)))?;
        Ok((random()?, crate::random_identity()?))
    };
    let (id, identity) = begin().map_err(failed)?;
    let formation = Formation { identity, founders: BTreeMap::from([(id, name.to_owned())]) };
    // The log counts as trimmed up to here, so a later member can only get this state from a snapshot.
    let position = Position {
        last_log_id: Some(wire::log_id(0, 0, 1)),
        last_membership: StoredMembership::new(Some(wire::log_id(0, 0, 0)), formation.membership()),
    };
    fill(&path.join(STATE), &wire::encode_mark(&position))?;
    let finish = || {
        quarantine::create_log(path, Some(EntryId { index: 1, term: 0, leader: 0 }))?;
        let (queue_manager, name) = (queue_manager.to_owned(), name.to_owned());
        directory::claim(path, &Identity { queue_manager, name, id, formation: Some(formation) })?;
        fs::remove_file(path.join(RESTORING))?;
        File::open(path)?.sync_all()
    };
    Ok(finish().map_err(failed)?)
}

/// A member's directory, locked so that the member cannot start.
pub struct StoppedMember {
    pub queue_manager: String,
    path: PathBuf,
    _lock: File,
}

impl StoppedMember {
    pub fn open(path: &Path) -> Result<Self, DirectoryError> {
        let lock = directory::lock(path)?;
        directory::check_not_restoring(path)?;
        let contents =
            fs::read(path.join(IDENTITY)).map_err(|cause| DirectoryError::Io { path: path.into(), cause })?;
        let identity = directory::parse(path, &contents)?;
        if identity.formation.is_none() || ![LOG, STATE].iter().all(|name| path.join(name).exists()) {
            return Err(DirectoryError::NoData { path: path.into() });
        }
        Ok(Self { queue_manager: identity.queue_manager, path: path.into(), _lock: lock })
    }

    pub fn state_path(&self) -> PathBuf {
        self.path.join(STATE)
    }

    /// Passes on every payload after the checkpoint with this mark, committed or not.
    pub fn replay<E: From<io::Error>>(
        &self,
        mark: Option<Bytes>,
        mut apply: impl FnMut(Bytes) -> Result<(), E>,
    ) -> Result<(), E> {
        let log = Log::open(&self.path.join(LOG), keelmq_log::Options::default()).map_err(io::Error::other)?;
        let mut next = mark.map(wire::decode_mark).transpose()?.and_then(|it| it.last_log_id).next_index();
        if log.last().is_none() || log.purged().is_some_and(|purged| purged.index >= next) {
            return Err(io::Error::other("the recovery log does not reach back to the last checkpoint").into());
        }
        loop {
            let entries = log.read(next..u64::MAX, READ_BYTES).map_err(io::Error::other)?;
            let Some(last) = entries.last() else { return Ok(()) };
            next = last.index + 1;
            entries.into_iter().filter(|it| it.kind == Kind::Normal as u8).try_for_each(|it| apply(it.payload))?;
        }
    }
}
