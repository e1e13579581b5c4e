//! A member's data directory: `identity`, `log/`, `state/` and `transfers/`.

use std::fs::{self, DirBuilder, File, Permissions, TryLockError};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use crate::identity::{FORMAT, Identity};
use crate::{DirectoryError, Settings};

const IDENTITY: &str = "identity";
const NEW_IDENTITY: &str = "identity.new";

/// Holds the directory's lock until it is dropped, or its replica is shut down.
#[derive(Debug)]
pub struct DataDirectory {
    path: PathBuf,
    pub(crate) identity: Identity,
    _lock: File,
}

impl DataDirectory {
    /// Checks the settings, creates the directory if need be, locks it, and checks that it is this member's.
    pub fn open(settings: &Settings) -> Result<Self, DirectoryError> {
        settings.validate().map_err(DirectoryError::Settings)?;
        let path = settings.directory.clone();
        let failed = |cause| DirectoryError::Io { path: settings.directory.clone(), cause };
        DirBuilder::new().recursive(true).mode(0o700).create(&path).map_err(failed)?;
        let lock = File::open(&path).map_err(failed)?;
        match lock.try_lock() {
            Ok(()) => {}
            Err(TryLockError::WouldBlock) => return Err(DirectoryError::InUse { path }),
            Err(TryLockError::Error(cause)) => return Err(failed(cause)),
        }
        let identity = match fs::read(path.join(IDENTITY)) {
            Ok(contents) => recognise(settings, &contents)?,
            Err(error) if error.kind() == io::ErrorKind::NotFound => match stranger(&path).map_err(failed)? {
                Some(entry) => return Err(DirectoryError::Foreign { path, entry }),
                None => claim(settings).map_err(failed)?,
            },
            Err(cause) => return Err(failed(cause)),
        };
        Ok(Self { path, identity, _lock: lock })
    }

    /// Where the machine keeps its state. The machine creates it.
    pub fn state_path(&self) -> PathBuf {
        self.path.join("state")
    }

    pub(crate) fn log_path(&self) -> PathBuf {
        self.path.join("log")
    }

    /// Snapshots on their way in or out. It shares a file system with the state, so links and renames work.
    pub(crate) fn transfers_path(&self) -> PathBuf {
        self.path.join("transfers")
    }

    /// Durably replaces the identity file.
    pub(crate) fn record(&self, identity: &Identity) -> io::Result<()> {
        write_identity(&self.path, identity)
    }
}

fn recognise(settings: &Settings, contents: &[u8]) -> Result<Identity, DirectoryError> {
    let path = settings.directory.clone();
    if let Some(found) = Identity::format_of(contents).filter(|found| *found > FORMAT) {
        return Err(DirectoryError::NewerFormat { path, found, supported: FORMAT });
    }
    let Some(identity) = Identity::parse(contents) else { return Err(DirectoryError::Damaged { path }) };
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
fn stranger(path: &Path) -> io::Result<Option<String>> {
    for entry in fs::read_dir(path)? {
        let name = entry?.file_name();
        if name != "lost+found" && name != NEW_IDENTITY {
            return Ok(Some(name.to_string_lossy().into_owned()));
        }
    }
    Ok(None)
}

fn claim(settings: &Settings) -> io::Result<Identity> {
    let path = &settings.directory;
    // A mounted volume may be writable without being ours to restrict.
    if let Err(error) = fs::set_permissions(path, Permissions::from_mode(0o700)) {
        tracing::warn!("cannot make data directory {} private: {error}", path.display());
    }
    let (queue_manager, name) = (settings.queue_manager.clone(), settings.name.clone());
    let identity = Identity { queue_manager, name, id: crate::random()?, formation: None };
    write_identity(path, &identity)?;
    // Any ancestor may be new. One that cannot be opened was not created here.
    for ancestor in fs::canonicalize(path)?.ancestors().skip(1) {
        if File::open(ancestor).and_then(|ancestor| ancestor.sync_all()).is_err() {
            break;
        }
    }
    Ok(identity)
}

fn write_identity(path: &Path, identity: &Identity) -> io::Result<()> {
    let mut file = File::create(path.join(NEW_IDENTITY))?;
    file.write_all(identity.to_text().as_bytes())?;
    file.sync_all()?;
    fs::rename(path.join(NEW_IDENTITY), path.join(IDENTITY))?;
    File::open(path)?.sync_all()
}
