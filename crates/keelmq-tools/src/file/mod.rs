//! Files of unloaded messages.

mod format;
mod load;
#[cfg(test)]
mod tests;
mod unload;

use std::io;
use std::path::PathBuf;

pub use format::Header;
pub use load::Loader;
pub use unload::{StreamSink, Unloader};

#[derive(Debug, thiserror::Error)]
pub enum FileError {
    #[error("it is not a file that `keelmq unload` wrote")]
    Foreign,
    #[error("it has format version {0}, and this keelmq reads version {version}; use a newer one", version = format::VERSION)]
    Newer(u32),
    #[error("it stops short after {0} messages")]
    Short(u64),
    #[error("it is damaged at byte {offset}, after {messages} messages")]
    Damaged { offset: u64, messages: u64 },
    #[error("{0:?} exists; give another name")]
    Exists(PathBuf),
    #[error("another unload is writing {0:?}")]
    Locked(PathBuf),
    #[error("{0:?} belongs to another user; give another name")]
    NotOurs(PathBuf),
    #[error("{0:?} is left from an unload with other arguments; finish that one, or give another name")]
    Unrelated(PathBuf),
    #[error(
        "{path:?} has {sound} sound messages of the {removed} that were removed, so it is left as it is; \
         `keelmq load --partial` reads those"
    )]
    Lost { path: PathBuf, sound: u64, removed: u64 },
    #[error(transparent)]
    Io(#[from] io::Error),
}
