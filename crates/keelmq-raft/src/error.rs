use std::io;
use std::path::{Path, PathBuf};

use crate::quarantine::Unfit;

/// Why a data directory cannot be used. The directory is left as it was.
#[derive(Debug, thiserror::Error)]
pub enum DirectoryError {
    #[error("{0}")]
    Settings(String),
    #[error("data directory {path} is in use by another process")]
    InUse { path: PathBuf },
    #[error("data directory {path} belongs to queue manager {found}, not {expected}")]
    OtherQueueManager { path: PathBuf, found: String, expected: String },
    #[error("data directory {path} belongs to member {found}, not {expected}")]
    OtherMember { path: PathBuf, found: String, expected: String },
    #[error("data directory {path} has format {found}, newer than format {supported} that this version reads")]
    NewerFormat { path: PathBuf, found: u32, supported: u32 },
    #[error("the identity file in data directory {path} is damaged")]
    Damaged { path: PathBuf },
    #[error("{path} is not a KeelMQ data directory: it holds {entry:?} but no identity file")]
    Foreign { path: PathBuf, entry: String },
    #[error("{path} is not empty: it holds {entry:?}")]
    NotEmpty { path: PathBuf, entry: String },
    #[error("data directory {path} lacks the log or the store of a queue manager")]
    NoData { path: PathBuf },
    #[error("a restore into data directory {path} did not finish; run it again")]
    HalfRestored { path: PathBuf },
    #[error("cannot use data directory {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Settings(String),
    #[error("the data directory is damaged: {0}")]
    Damaged(String),
    #[error("cannot open the recovery log: {0}")]
    Log(keelmq_log::LogError),
    #[error("cannot recover from the data directory: {0}")]
    Storage(String),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        if crate::machine::is_damage(&error) {
            Self::Damaged(error.to_string())
        } else {
            Self::Storage(error.to_string())
        }
    }
}

/// The replica has failed or was shut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("replication has stopped")]
pub struct Stopped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this member is no longer the active one")]
pub struct NotLeading;

/// What ended the replica. The member must [`record`](Self::record) it, and then exit or start again.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Failure {
    #[error("replication failed: {0}")]
    Broken(String),
    #[error("{0}; start this member again, and it will be rebuilt from the others")]
    Damaged(String),
    /// Damage that the member has brought with it from before it started.
    #[error("this member may not use its data: {0}")]
    Unsound(String),
    #[error("this member has been removed from the queue manager, and serves no more")]
    Removed,
    #[error("the active member has admitted this one, which sets its files aside and starts afresh")]
    Admitted,
}

impl Failure {
    /// Whether the member exits. If not, it opens its directory again.
    pub fn is_fatal(&self) -> bool {
        matches!(self, Self::Broken(_) | Self::Damaged(_))
    }

    /// Leaves in the data directory what the next start must know.
    pub fn record(&self, directory: &Path) -> io::Result<()> {
        match self {
            Self::Damaged(cause) | Self::Unsound(cause) => Unfit::Damaged(cause.clone()).record(directory),
            Self::Removed => Unfit::Removed.record(directory),
            Self::Broken(_) | Self::Admitted => Ok(()),
        }
    }
}

/// Why a change of membership is not complete.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum ChangeError {
    #[error("this member is not the active one")]
    NotLeading,
    /// Ask again.
    #[error("waiting for {0}")]
    Waiting(String),
    #[error("{0}")]
    Refused(String),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum HandOverError {
    #[error("this member is not the active one")]
    NotLeading,
    #[error("there is no member named {0}")]
    UnknownMember(String),
    #[error("no standby is reachable and caught up")]
    NoStandby,
    #[error("member {0} is unreachable or has not caught up")]
    NotReady(String),
    #[error("member {0} did not take over in time")]
    TimedOut(String),
    #[error("member {actual} became active instead of {wanted}")]
    WentElsewhere { wanted: String, actual: String },
}
