//! The other members, by name: their connections, and what is known to be wrong with them.

use std::error::Error;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::join_all;
use parking_lot::Mutex;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::Settings;
use crate::proto::replication_client::ReplicationClient;
use crate::proto::{DescribeRequest, Description};

pub(crate) type Client = ReplicationClient<Channel>;

/// Bounds a question that a frozen member would never answer.
const DESCRIBE_TIMEOUT: Duration = Duration::from_millis(500);
const WINDOW_BYTES: u32 = 8 << 20;

pub(crate) struct Peer {
    pub name: String,
    pub address: String,
    // A connection each, so that neither entries nor a snapshot can delay a heartbeat or a vote.
    pub control: Client,
    pub entries: Client,
    pub snapshots: Client,
    /// The last snapshot that it was sent. The log after that must outlast the transfer.
    pub snapshot: Mutex<Option<SentSnapshot>>,
    trouble: Mutex<Option<Code>>,
}

#[derive(Clone, Copy)]
pub(crate) struct SentSnapshot {
    pub index: u64,
    pub bytes: u64,
    /// The last sign that the transfer was under way.
    pub seen: tokio::time::Instant,
}

/// The host is resolved anew for every connection.
pub(crate) fn endpoint(name: &str, address: &str) -> Result<Endpoint, String> {
    let is_plain = |endpoint: &Endpoint| {
        let uri = endpoint.uri();
        uri.host().zip(uri.port()).is_some_and(|(host, port)| !host.is_empty() && format!("{host}:{port}") == address)
    };
    let endpoint = Endpoint::from_shared(format!("http://{address}")).ok().filter(is_plain);
    let endpoint = endpoint.ok_or_else(|| format!("the address {address:?} of member {name} is not host:port"))?;
    Ok(endpoint
        .tcp_nodelay(true)
        .initial_stream_window_size(WINDOW_BYTES)
        .initial_connection_window_size(WINDOW_BYTES)
        .connect_timeout(Duration::from_secs(1))
        .http2_keep_alive_interval(Duration::from_secs(1))
        .keep_alive_timeout(Duration::from_secs(3)))
}

impl Peer {
    fn new(name: &str, address: &str) -> Result<Self, String> {
        let endpoint = endpoint(name, address)?;
        let connect = || Client::new(endpoint.connect_lazy());
        Ok(Self {
            name: name.to_owned(),
            address: address.to_owned(),
            control: connect(),
            entries: connect(),
            snapshots: connect(),
            snapshot: Mutex::default(),
            trouble: Mutex::default(),
        })
    }

    pub(crate) async fn describe(&self) -> Result<Description, Status> {
        within(DESCRIBE_TIMEOUT, self.control.clone().describe(DescribeRequest {}))
            .await
            .map(|reply| reply.into_inner())
    }

    /// Logs a failed call, unless the last one failed in the same way.
    pub(crate) fn failed(&self, status: &Status) {
        let refused = status.code() == Code::FailedPrecondition;
        let trouble = Some(if refused { Code::FailedPrecondition } else { Code::Unavailable });
        if std::mem::replace(&mut *self.trouble.lock(), trouble) != trouble {
            let what = if refused { "refuses replication" } else { "is unreachable" };
            tracing::warn!("member {} at {} {what}: {}", self.name, self.address, cause(status));
        }
    }

    pub(crate) fn answered(&self) {
        if self.trouble.lock().take().is_some() {
            tracing::info!("member {} is answering", self.name);
        }
    }
}

pub(crate) async fn within<T>(limit: Duration, call: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    tokio::time::timeout(limit, call).await.unwrap_or_else(|_| Err(Status::deadline_exceeded("no answer in time")))
}

/// The innermost reason, which is the one that an operator can act on.
pub(crate) fn cause(status: &Status) -> String {
    let sources = std::iter::successors(status.source(), |error| (*error).source());
    sources.last().map_or_else(|| status.message().to_owned(), ToString::to_string)
}

#[derive(Clone)]
pub(crate) struct Peers(Vec<Arc<Peer>>);

pub(crate) type Survey = Vec<(Arc<Peer>, Result<Description, Status>)>;

impl Peers {
    pub(crate) fn new(settings: &Settings) -> Result<Self, String> {
        let others = settings.members.iter().filter(|(name, _)| *name != settings.name);
        others.map(|(name, address)| Peer::new(name, address).map(Arc::new)).collect::<Result<_, _>>().map(Self)
    }

    pub(crate) fn named(&self, name: &str) -> Option<&Arc<Peer>> {
        self.0.iter().find(|peer| peer.name == name)
    }

    /// The member that has this Raft id in the current membership.
    pub(crate) fn with_id(&self, id: u64, metrics: &crate::types::Metrics) -> Option<&Arc<Peer>> {
        self.named(metrics.membership_config.get_node(&id)?)
    }

    /// Asks all of them at once.
    pub(crate) async fn survey(&self) -> Survey {
        join_all(self.0.iter().map(async |peer| (peer.clone(), peer.describe().await))).await
    }
}
