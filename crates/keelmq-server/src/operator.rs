//! The socket in the data directory, through which whoever owns that directory may do anything.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

use keelmq_model::Standing;
use tokio::net::UnixListener;

use crate::port::{Port, Visitor};

/// What the log and the audit trail show in place of an address.
const ADDRESS: &str = "operator.sock";
const PAUSE: Duration = Duration::from_millis(50);

pub(crate) struct OperatorSocket {
    listener: std::os::unix::net::UnixListener,
    owner: u32,
}

impl OperatorSocket {
    /// The directory must be locked, since a socket that is there is taken for a dead member's.
    pub(crate) fn bind(data: &Path) -> io::Result<Self> {
        let path = keelmq_proto::operator_socket(data)?;
        // If it is there and cannot be removed, binding fails.
        let _ = fs::remove_file(&path);
        let listener = std::os::unix::net::UnixListener::bind(&path)?;
        fs::set_permissions(&path, Permissions::from_mode(0o600))?;
        listener.set_nonblocking(true)?;
        Ok(Self { listener, owner: fs::metadata(data)?.uid() })
    }

    pub(crate) async fn accept(self, port: Arc<Port>) -> io::Result<std::convert::Infallible> {
        let listener = UnixListener::from_std(self.listener)?;
        let trusted = [0, self.owner, rustix::process::geteuid().as_raw()];
        loop {
            match listener.accept().await {
                // Another user could have connected before the socket was made private.
                Ok((socket, _)) if socket.peer_cred().is_ok_and(|peer| trusted.contains(&peer.uid())) => {
                    tokio::spawn(
                        port.clone().converse_nearby(socket, Visitor::nearby(Standing::Operator, ADDRESS.into())),
                    );
                }
                Ok(_) => {}
                Err(_) => tokio::time::sleep(PAUSE).await,
            }
        }
    }
}
