//! Keeps enough of the disk for gets and commands, whoever fills the rest.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use keelmq_engine::Room;
use rustix::fs::FallocateFlags;
use tokio::sync::watch;

/// A file of this size is given up when the disk is full. The log and the checkpoints of a drain fit in it.
const RESERVE_BYTES: u64 = 256 << 20;
/// Puts stop with this much free beside the reserve. Those in memory must still fit.
const PUTS_STOP_BYTES: u64 = 384 << 20;
const DEAD_LETTERS_STOP_BYTES: u64 = 256 << 20;
const RESERVE_GOES_BYTES: u64 = 128 << 20;

const CHECK_INTERVAL: Duration = Duration::from_millis(100);

#[derive(Clone)]
pub(crate) struct Space {
    directory: PathBuf,
}

impl Space {
    pub(crate) fn new(directory: &Path) -> Self {
        Self { directory: directory.into() }
    }

    /// Makes or gives up the reserve as needed. Returns the free bytes beside it.
    pub(crate) fn check(&self) -> io::Result<u64> {
        let statistics = rustix::fs::statvfs(&self.directory)?;
        let free = keelmq_faults::free_bytes_override().unwrap_or(statistics.f_bavail * statistics.f_frsize);
        let path = self.directory.join("reserve");
        let reserved = fs::metadata(&path).map(|file| file.len()).ok();
        match reserved {
            Some(_) if free < RESERVE_GOES_BYTES => {
                tracing::warn!("the disk is full: puts are refused, and the reserve is given up so that gets go on");
                fs::remove_file(&path)?;
            }
            None if free >= RESERVE_BYTES + DEAD_LETTERS_STOP_BYTES => {
                // Where a file system cannot reserve space, the empty file keeps us from trying again.
                let _ = rustix::fs::fallocate(File::create(&path)?, FallocateFlags::empty(), 0, RESERVE_BYTES);
                return Ok(free - RESERVE_BYTES);
            }
            None => return Ok(free.saturating_sub(RESERVE_BYTES)),
            Some(_) => {}
        }
        Ok(free)
    }

    /// Checks now, and then on a thread of its own for as long as anyone watches.
    pub(crate) fn watch(self) -> io::Result<watch::Receiver<u64>> {
        let (sender, receiver) = watch::channel(self.check()?);
        std::thread::Builder::new().name("space".into()).spawn(move || {
            // A disk that cannot even be asked will soon fail a write, and end the member.
            while sender.send(self.check().unwrap_or(0)).is_ok() {
                std::thread::sleep(CHECK_INTERVAL);
            }
        })?;
        Ok(receiver)
    }
}

pub(crate) fn room(free_bytes: u64) -> Room {
    match free_bytes {
        PUTS_STOP_BYTES.. => Room::Bytes(free_bytes - PUTS_STOP_BYTES),
        DEAD_LETTERS_STOP_BYTES.. => Room::DeadLettersOnly,
        _ => Room::None,
    }
}
