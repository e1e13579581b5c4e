//! A member's data directory: `identity`, `log/`, `state/` and `transfers/`.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::identity::{FORMAT, Formation, Identity};
use crate::quarantine::{self, Unfit};
use crate::snapshot::{self, Scratch};
use crate::{DirectoryError, Settings, witness};

pub(crate) const IDENTITY: &str = "identity";
pub(crate) const LOG: &str = "log";
pub(crate) const STATE: &str = "state";
pub(crate) const RESTORING: &str = "restoring";
/// An empty log and state, for a member that may not touch its own.
const WAITING: &str = "waiting";
/// A file that is being written.
const UNFINISHED: &str = "unfinished";

/// Holds the directory's lock until it is dropped, or its replica is shut down.
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    pub(crate) identity: Identity,
    pub(crate) unfit: Option<Unfit>,
    _lock: File,
}

impl DataDirectory {
    /// Checks the settings, creates the directory if need be, locks it, and checks that it is this member's.
    pub fn open(settings: &Settings) -> Result<Self, DirectoryError> {
        settings.validate().map_err(DirectoryError::Settings)?;
        let path = settings.directory.clone();
        let failed = |cause| DirectoryError::Io { path: settings.directory.clone(), cause };
        create(&path).map_err(failed)?;
        let lock = lock(&path)?;
        check_not_restoring(&path)?;
        quarantine::finish_admission(&path).map_err(failed)?;
        let mut unfit = Unfit::recorded(&path).map_err(failed)?;
        let (queue_manager, name) = (settings.queue_manager.clone(), settings.name.clone());
        let mut identity = Identity { queue_manager, name, id: crate::random().map_err(failed)?, formation: None };
        let found = match fs::read(path.join(IDENTITY)) {
            Ok(contents) => recognise(settings, &contents),
            Err(cause) if cause.kind() != io::ErrorKind::NotFound => Err(failed(cause)),
            Err(_) if quarantine::has_held_data(&path) => Err(DirectoryError::Damaged { path: path.clone() }),
            Err(_) => match stranger(&path).map_err(failed)? {
                Some(entry) => Err(DirectoryError::Foreign { path: path.clone(), entry }),
                None => claim(&path, &identity).map(|()| identity.clone()).map_err(failed),
            },
        };
        match found {
            Err(DirectoryError::Damaged { .. }) => {
                unfit = Some(Unfit::Damaged("its identity file is damaged or missing".to_owned()));
                identity.formation = witness::load(&path).map(|(identity, _)| Formation::joined(identity));
            }
            found => identity = found?,
        }
        let waiting = path.join(WAITING);
        if unfit.is_some() { Scratch::sweep(&waiting) } else { snapshot::remove(&waiting) }.map_err(failed)?;
        Ok(Self { path, identity, unfit, _lock: lock })
    }

    /// Where the machine keeps its state. The machine creates it.
    pub fn state_path(&self) -> PathBuf {
        self.usable().join(STATE)
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.usable().join(LOG)
    }

    fn usable(&self) -> PathBuf {
        if self.unfit.is_some() { self.path.join(WAITING) } else { self.path.clone() }
    }

    /// Snapshots on their way in or out. It shares a file system with the state, so links and renames work.
    pub(crate) fn transfers_path(&self) -> PathBuf {
        self.path.join("transfers")
    }

    /// Durably replaces the identity file.
    pub(crate) fn record(&self, identity: &Identity) -> io::Result<()> {
        write_file(&self.path, IDENTITY, &identity.to_text())
    }
}

pub(crate) fn create(path: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(path)
}

pub(crate) fn lock(path: &Path) -> Result<File, DirectoryError> {
    let failed = |cause| DirectoryError::Io { path: path.into(), cause };
    let lock = File::open(path).map_err(failed)?;
    match lock.try_lock() {
        Ok(()) => Ok(lock),
        Err(TryLockError::WouldBlock) => Err(DirectoryError::InUse { path: path.into() }),
        Err(TryLockError::Error(cause)) => Err(failed(cause)),
    }
}

pub(crate) fn check_not_restoring(path: &Path) -> Result<(), DirectoryError> {
    if path.join(RESTORING).exists() { Err(DirectoryError::HalfRestored { path: path.into() }) } else { Ok(()) }
}

pub(crate) fn parse(path: &Path, contents: &[u8]) -> Result<Identity, DirectoryError> {
    // If the checksum fits our own format, a bit of the format's number has flipped.
    let ours = format!("format {FORMAT}");
    let has_flipped = || Identity::parse(&[ours.as_bytes(), &contents[ours.len()..]].concat()).is_some();
    if let Some(found) = Identity::format_of(contents).filter(|found| *found > FORMAT && !has_flipped()) {
        return Err(DirectoryError::NewerFormat { path: path.into(), found, supported: FORMAT });
    }
    Identity::parse(contents).ok_or_else(|| DirectoryError::Damaged { path: path.into() })
}

fn recognise(settings: &Settings, contents: &[u8]) -> Result<Identity, DirectoryError> {
    let path = settings.directory.clone();
    let identity = parse(&path, contents)?;
    if identity.queue_manager != settings.queue_manager {
        let (found, expected) = (identity.queue_manager, settings.queue_manager.clone());
        return Err(DirectoryError::OtherQueueManager { path, found, expected });
    }
    if identity.name != settings.name {
        return Err(DirectoryError::OtherMember { path, found: identity.name, expected: settings.name.clone() });
    }
    Ok(identity)
}

/// Something that a new directory would not hold.
pub(crate) fn stranger(path: &Path) -> io::Result<Option<String>> {
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        if name != "lost+found" && name != UNFINISHED {
            return Ok(Some(name.to_string_lossy().into_owned()));
        }
    }
    Ok(None)
}

pub(crate) fn claim(path: &Path, identity: &Identity) -> io::Result<()> {
    // A mounted volume may be writable without being ours to restrict.
    if let Err(error) = fs::set_permissions(path, Permissions::from_mode(0o700)) {
        tracing::warn!("cannot make data directory {} private: {error}", path.display());
    }
    write_file(path, IDENTITY, &identity.to_text())?;
    // Any ancestor may be new. One that cannot be opened was not created here.
    for ancestor in fs::canonicalize(path)?.ancestors().skip(1) {
        if File::open(ancestor).and_then(|ancestor| ancestor.sync_all()).is_err() {
            break;
        }
    }
    Ok(())
}

/// Atomic and durable.
pub(crate) fn write_file(path: &Path, name: &str, contents: &str) -> io::Result<()> {
    let mut file = File::create(path.join(UNFINISHED))?;
    file.write_all(contents.as_bytes())?;
    file.sync_all()?;
    fs::rename(path.join(UNFINISHED), path.join(name))?;
    File::open(path)?.sync_all()
}
