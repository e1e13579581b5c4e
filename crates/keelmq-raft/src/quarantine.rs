//! The files of a member that may not use its data, and how it starts afresh once it is admitted.

use std::fs::{self, File};
use std::io;
use std::path::Path;

use keelmq_log::{EntryId, Log};
use prost::Message;

use crate::directory::{IDENTITY, LOG, STATE, write_file};
use crate::identity::Identity;
use crate::snapshot::remove;
use crate::{Settings, proto, witness};

/// Says what is damaged. Opening the files again might not find it.
const DAMAGED: &str = "damaged";
const REMOVED: &str = "removed";
/// The next identity file. Whoever opens the directory next sets the old files aside.
const ADMITTED: &str = "admitted";
pub(crate) const SET_ASIDE: &str = "set-aside";

/// Why a member may not use its data.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(crate) enum Unfit {
    #[error("damaged ({0})")]
    Damaged(String),
    #[error("no longer a member")]
    Removed,
}

impl Unfit {
    /// Completes "waiting for ...".
    pub(crate) fn awaiting(&self, settings: &Settings) -> String {
        let name = &settings.name;
        match self {
            Self::Damaged(_) => format!(
                "an active member to admit and rebuild {name}, which is {self}; with none left, restore a backup"
            ),
            Self::Removed => format!("an operator to stop {name} or add it again: it has been removed"),
        }
    }

    pub(crate) fn record(&self, path: &Path) -> io::Result<()> {
        match self {
            // On a full disk the name alone will do.
            Self::Damaged(cause) => write_file(path, DAMAGED, cause).or_else(|_| write_file(path, DAMAGED, "")),
            Self::Removed => write_file(path, REMOVED, ""),
        }
    }

    pub(crate) fn recorded(path: &Path) -> io::Result<Option<Self>> {
        if path.join(DAMAGED).try_exists()? {
            return Ok(Some(Self::Damaged(String::from_utf8_lossy(&fs::read(path.join(DAMAGED))?).into())));
        }
        Ok(path.join(REMOVED).try_exists()?.then_some(Self::Removed))
    }
}

/// Whether a directory without an identity file was a member's.
pub(crate) fn has_held_data(path: &Path) -> bool {
    ["log/manifest", "state/current", witness::FILE, DAMAGED].iter().any(|name| path.join(name).exists())
}

/// Takes effect at the next start. Files that were set aside earlier are kept unless there are newer ones.
pub(crate) fn admit(path: &Path, identity: &Identity, holds_data: bool) -> io::Result<()> {
    if holds_data {
        remove(&path.join(SET_ASIDE))?;
    }
    write_file(path, ADMITTED, &identity.to_text())
}

/// After a crash it is simply done again.
pub(crate) fn finish_admission(path: &Path) -> io::Result<()> {
    if !path.join(ADMITTED).try_exists()? {
        return Ok(());
    }
    let aside = path.join(SET_ASIDE);
    fs::create_dir_all(&aside)?;
    for name in [LOG, STATE, IDENTITY, witness::FILE, DAMAGED, REMOVED] {
        let (from, to) = (path.join(name), aside.join(name));
        match (from.try_exists()?, to.try_exists()?) {
            (false, _) => {}
            (true, false) => fs::rename(from, to)?,
            (true, true) if from.is_dir() => remove(&from)?,
            (true, true) => fs::remove_file(from)?,
        }
    }
    File::open(aside)?.sync_all()?;
    create_log(path, None)?;
    File::open(path)?.sync_all()?;
    fs::rename(path.join(ADMITTED), path.join(IDENTITY))?;
    File::open(path)?.sync_all()
}

/// A log without entries. Its vote, for nobody, tells it from one that was lost.
pub(crate) fn create_log(path: &Path, purged: Option<EntryId>) -> io::Result<()> {
    let log = Log::open(&path.join(LOG), keelmq_log::Options::default()).map_err(io::Error::other)?;
    if let Some(purged) = purged {
        // A failure here fails the vote too.
        log.purge_through(purged, Box::new(drop));
    }
    let (sender, saved) = std::sync::mpsc::channel();
    let nobody = proto::Ballot { term: 0, leader: 1, committed: false };
    log.save_vote(nobody.encode_to_vec().into(), Box::new(move |result| drop(sender.send(result))));
    saved.recv().map_err(io::Error::other)?.map_err(io::Error::other)
}
