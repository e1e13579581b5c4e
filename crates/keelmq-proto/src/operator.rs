//! The socket in a member's data directory.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

pub const OPERATOR_SOCKET: &str = "operator.sock";
/// A socket's path has 108 bytes on Linux and 104 elsewhere, with its final zero.
const LONGEST_PATH: usize = 103;

/// A way to the socket that is short enough to bind and to connect to. It holds for as long as this does.
pub struct SocketPath {
    path: PathBuf,
    _directory: Option<File>,
}

pub fn operator_socket(directory: &Path) -> io::Result<SocketPath> {
    let path = directory.join(OPERATOR_SOCKET);
    if path.as_os_str().len() <= LONGEST_PATH {
        return Ok(SocketPath { path, _directory: None });
    }
    let directory = File::open(directory)?;
    let path = format!("/proc/self/fd/{}/{OPERATOR_SOCKET}", directory.as_raw_fd()).into();
    Ok(SocketPath { path, _directory: Some(directory) })
}

impl AsRef<Path> for SocketPath {
    fn as_ref(&self) -> &Path {
        &self.path
    }
}
