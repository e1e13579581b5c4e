use std::io;
use std::path::PathBuf;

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
    #[error("cannot use data directory {path}: {cause}")]
    Io { path: PathBuf, cause: io::Error },
}

#[derive(Debug, thiserror::Error)]
pub enum StartError {
    #[error("{0}")]
    Settings(String),
    #[error("the queue manager was formed with members {formed}, but the settings name {configured}")]
    OtherMembers { formed: String, configured: String },
    #[error("the data directory is damaged: {0}")]
    Damaged(&'static str),
    #[error("cannot open the recovery log: {0}")]
    Log(keelmq_log::LogError),
    #[error("cannot recover from the data directory: {0}")]
    Storage(String),
}

impl From<io::Error> for StartError {
    fn from(error: io::Error) -> Self {
        Self::Storage(error.to_string())
    }
}

/// The replica has failed or was shut down.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("replication has stopped")]
pub struct Stopped;

#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[error("this member is no longer the active one")]
pub struct NotLeading;

/// What ended the replica. The member must exit.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("replication failed: {0}")]
pub struct Failure(pub(crate) String);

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
