//! The gRPC services for clients and channels, and the transport settings that both of their ends use.

mod status;
mod successor;

use std::time::Duration;

use futures_util::Stream;
use keelmq_model::{ChannelFrame, ClientFrame, ServerFrame, limits};
use tonic::transport::{Channel, Endpoint};
use tonic::{Request, Status};

include!(concat!(env!("OUT_DIR"), "/keelmq.v1.rs"));

pub use channels_server::{Channels, ChannelsServer};
pub use keelmq_framing::{HTTP2_FRAME_BYTES, Incoming};
pub use queue_manager_server::{QueueManager, QueueManagerServer};
pub use status::{NoAnswer, ask_status};
pub use successor::await_successor;

pub type QueueManagerClient = queue_manager_client::QueueManagerClient<Channel>;

// The methods that carry messages.
pub const PUT_PATH: &str = "/keelmq.v1.QueueManager/Put";
pub const SESSION_PATH: &str = "/keelmq.v1.QueueManager/Session";
pub const CHANNEL_PATH: &str = "/keelmq.v1.Channels/Connect";

/// The service's description, for reflection.
pub const FILE_DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));

/// The metadata key under which a refused unary call has its reason code.
pub const REASON_KEY: &str = "keelmq-reason";

// HTTP/2's default window costs a quarter of the throughput.
pub const WINDOW_BYTES: u32 = 8 << 20;

/// Each end pings a silent connection this often, and gives it up after [`PING_TIMEOUT`].
pub const PING_INTERVAL: Duration = Duration::from_secs(1);
pub const PING_TIMEOUT: Duration = Duration::from_secs(4);

/// A connection to one member, for either service.
#[derive(Clone)]
pub struct Connection(Channel);

impl Connection {
    /// Connects to the member at `host:port`.
    pub async fn open(address: &str) -> Result<Self, tonic::transport::Error> {
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?
            .tcp_nodelay(true)
            .initial_stream_window_size(WINDOW_BYTES)
            .initial_connection_window_size(WINDOW_BYTES)
            .max_frame_size(HTTP2_FRAME_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        endpoint.connect().await.map(Self)
    }

    pub fn queue_manager(&self) -> QueueManagerClient {
        QueueManagerClient::new(self.0.clone()).max_decoding_message_size(limits::FRAME_BYTES)
    }

    pub async fn session(
        &self,
        frames: impl Stream<Item = ClientFrame> + Send + 'static,
    ) -> Result<Incoming<ServerFrame>, Status> {
        keelmq_framing::call(self.0.clone(), SESSION_PATH, Request::new(frames), limits::FRAME_BYTES).await
    }

    pub async fn channel(
        &self,
        frames: impl Stream<Item = ChannelFrame> + Send + 'static,
    ) -> Result<Incoming<ChannelFrame>, Status> {
        keelmq_framing::call(self.0.clone(), CHANNEL_PATH, Request::new(frames), limits::FRAME_BYTES).await
    }
}

/// Connects to the member at `host:port`, as a client.
pub async fn connect(address: &str) -> Result<QueueManagerClient, tonic::transport::Error> {
    Ok(Connection::open(address).await?.queue_manager())
}

/// What went wrong, in words: the outer layers of a transport error say only "transport error".
pub fn root_cause(mut error: &(dyn std::error::Error + 'static)) -> String {
    while let Some(source) = error.source() {
        error = source;
    }
    error.downcast_ref::<tonic::Status>().map_or_else(|| error.to_string(), |status| status.message().into())
}
