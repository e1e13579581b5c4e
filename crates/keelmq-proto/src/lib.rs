//! The gRPC services for clients and channels, and the transport settings that both of their ends use.

mod connection;
mod dialer;
mod names;
mod operator;
mod passage;
mod socket;
mod status;
mod successor;
mod tcp;

use std::time::Duration;

include!(concat!(env!("OUT_DIR"), "/keelmq.v1.rs"));

pub use channels_server::{Channels, ChannelsServer};
pub use connection::Connection;
pub use dialer::{DialError, Dialer};
pub use keelmq_framing::{HTTP2_FRAME_BYTES, Incoming};
pub use operator::{OPERATOR_SOCKET, SocketPath, operator_socket};
pub use passage::Passage;
pub use queue_manager_server::{QueueManager, QueueManagerServer};
pub use status::NoAnswer;

pub type QueueManagerClient = queue_manager_client::QueueManagerClient<Connection>;

// The methods that carry messages.
pub const PUT_PATH: &str = "/keelmq.v1.QueueManager/Put";
pub const SESSION_PATH: &str = "/keelmq.v1.QueueManager/Session";
pub const CHANNEL_PATH: &str = "/keelmq.v1.Channels/Connect";

/// The service's description, for reflection.
pub const FILE_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The metadata key under which a refused unary call has its reason code.
pub const REASON_KEY: &str = "keelmq-reason";

/// The metadata key that names the server-connection channel of a call outside a session.
pub const CHANNEL_KEY: &str = "keelmq-channel";
/// The metadata key of a session's id and secret, for a call that belongs to a session which is signed in.
pub const SESSION_KEY: &str = "keelmq-session-bin";

// HTTP/2's default window costs a quarter of the throughput.
pub const WINDOW_BYTES: u32 = 8 << 20;

/// Each end pings a silent connection this often, and gives it up after [`PING_TIMEOUT`].
pub const PING_INTERVAL: Duration = Duration::from_secs(1);
pub const PING_TIMEOUT: Duration = Duration::from_secs(4);

/// What went wrong, in words: the outer layers of a transport error say only "transport error".
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.downcast_ref::<tonic::Status>().map_or_else(|| error.to_string(), |status| status.message().into())
}
