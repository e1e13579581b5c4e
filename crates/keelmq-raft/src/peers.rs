//! The other members: their addresses and connections, and what is known to be wrong with them.

use std::collections::HashMap;
use std::error::Error;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use keelmq_proto::Dialer;
use parking_lot::Mutex;
use tonic::transport::{Channel, Endpoint};
use tonic::{Code, Status};

use crate::Settings;
use crate::proto::replication_client::ReplicationClient;
use crate::proto::{DescribeRequest, Description};
use crate::types::{Metrics, Seat};

pub(crate) type Client = ReplicationClient<Channel>;

/// Bounds a question that a frozen member would never answer.
const DESCRIBE_TIMEOUT: Duration = Duration::from_millis(500);
/// It covers the TLS handshake too.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(1);
/// Addresses that were tried once and forgotten would otherwise pile up.
const MOST_REMEMBERED: usize = 64;

pub(crate) struct Peer {
    pub name: String,
    pub address: String,
    // A connection each, so that neither entries nor a snapshot can delay a heartbeat or a vote.
    pub control: Channel,
    pub entries: Channel,
    pub snapshots: Channel,
    /// The last snapshot that it was sent. The log after that must outlast the transfer.
    pub snapshot: Mutex<Option<SentSnapshot>>,
    /// By Raft id: while a member replaces its old self, one id answers and the other is refused.
    trouble: Mutex<HashMap<u64, Code>>,
    caller: DescribeRequest,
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
    let endpoint = Dialer::endpoint(address).ok().filter(is_plain);
    let endpoint = endpoint.ok_or_else(|| format!("the address {address:?} of member {name} is not host:port"))?;
    Ok(endpoint
        .connect_timeout(CONNECT_TIMEOUT)
        .http2_keep_alive_interval(Duration::from_secs(1))
        .keep_alive_timeout(Duration::from_secs(3)))
}

impl Peer {
    fn new(name: &str, address: &str, dialer: &Dialer, caller: DescribeRequest) -> Result<Self, String> {
        let endpoint = endpoint(name, address)?;
        let connect = || dialer.open_lazily(&endpoint);
        Ok(Self {
            name: name.to_owned(),
            address: address.to_owned(),
            control: connect(),
            entries: connect(),
            snapshots: connect(),
            snapshot: Mutex::default(),
            trouble: Mutex::default(),
            caller,
        })
    }

    /// For short calls.
    pub(crate) fn client(&self) -> Client {
        Client::new(self.control.clone())
    }

    pub(crate) async fn describe(&self) -> Result<Description, Status> {
        within(DESCRIBE_TIMEOUT, self.client().describe(self.caller.clone())).await.map(|reply| reply.into_inner())
    }

    /// Logs a failed call, unless the last one failed in the same way.
    pub(crate) fn failed(&self, id: u64, status: &Status) {
        let refused = status.code() == Code::FailedPrecondition;
        let trouble = if refused { Code::FailedPrecondition } else { Code::Unavailable };
        if self.trouble.lock().insert(id, trouble) != Some(trouble) {
            let what = if refused { "refuses replication" } else { "is unreachable" };
            tracing::warn!("member {} at {} {what}: {}", self.name, self.address, cause(status));
        }
    }

    pub(crate) fn answered(&self, id: u64) {
        if self.trouble.lock().remove(&id).is_some() {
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

/// An address to listen on, at which nobody else can call.
pub(crate) fn is_wildcard(address: &str) -> bool {
    address.parse().is_ok_and(|address: SocketAddr| address.ip().is_unspecified())
}

/// A member may be where the settings say, where the membership says, or where it says itself. It is called wherever
/// it last answered with its id.
pub(crate) struct Peers {
    listed: Vec<(String, String)>,
    join: Vec<String>,
    dialer: Dialer,
    caller: DescribeRequest,
    runtime: Option<tokio::runtime::Handle>,
    connected: Mutex<HashMap<(String, String), Arc<Peer>>>,
    chosen: Mutex<HashMap<u64, String>>,
    claimed: Mutex<HashMap<u64, String>>,
}

impl Peers {
    pub(crate) fn new(settings: &Settings, id: u64) -> Self {
        Self {
            listed: settings.members.clone(),
            join: settings.join.clone(),
            dialer: Dialer::new(settings.tls.clone()).to_members(),
            caller: DescribeRequest { id, address: settings.own_address().to_owned() },
            runtime: settings.tuning.network_runtime.clone(),
            connected: Mutex::default(),
            chosen: Mutex::default(),
            claimed: Mutex::default(),
        }
    }

    pub(crate) fn at(&self, name: &str, address: &str) -> Result<Arc<Peer>, String> {
        let (mut connected, key) = (self.connected.lock(), (name.to_owned(), address.to_owned()));
        if let Some(peer) = connected.get(&key) {
            return Ok(peer.clone());
        }
        if connected.len() >= MOST_REMEMBERED {
            connected.clear();
        }
        // A connection runs where it was made.
        let _there = self.runtime.as_ref().map(tokio::runtime::Handle::enter);
        let peer = Arc::new(Peer::new(name, address, &self.dialer, self.caller.clone())?);
        connected.insert(key, peer.clone());
        Ok(peer)
    }

    /// The others that the settings name. Those to join have no name.
    pub(crate) fn contacts(&self) -> Vec<Arc<Peer>> {
        let listed = self.listed.iter().filter(|(_, address)| *address != self.caller.address);
        let all = listed.map(|(name, address)| (name.as_str(), address)).chain(self.join.iter().map(|it| ("", it)));
        all.filter_map(|(name, address)| self.at(name, address).ok()).collect()
    }

    fn addresses(&self, id: u64, seat: &Seat) -> impl Iterator<Item = String> {
        let listed = self.listed.iter().find(|(name, _)| *name == seat.name).map(|(_, address)| address.clone());
        let (chosen, claimed) = (self.chosen.lock().get(&id).cloned(), self.claimed.lock().get(&id).cloned());
        [chosen, listed, Some(seat.address.clone()), claimed].into_iter().flatten().chain(self.join.iter().cloned())
    }

    pub(crate) fn candidates(&self, id: u64, seat: &Seat) -> Vec<Arc<Peer>> {
        let addresses: std::collections::BTreeSet<_> = self.addresses(id, seat).collect();
        addresses.iter().filter_map(|address| self.at(&seat.name, address).ok()).collect()
    }

    pub(crate) fn resolve(&self, id: u64, seat: &Seat) -> Option<Arc<Peer>> {
        self.addresses(id, seat).find_map(|address| self.at(&seat.name, &address).ok())
    }

    pub(crate) fn choose(&self, id: u64, address: &str) {
        self.chosen.lock().insert(id, address.to_owned());
    }

    pub(crate) fn note_claim(&self, DescribeRequest { id, address }: DescribeRequest) {
        if !is_wildcard(&address) {
            self.claimed.lock().insert(id, address);
        }
    }

    /// The other member that has this Raft id in the current membership.
    pub(crate) fn with_id(&self, id: u64, metrics: &Metrics) -> Option<Arc<Peer>> {
        self.resolve(id, metrics.membership_config.get_node(&id).filter(|_| id != self.caller.id)?)
    }
}
