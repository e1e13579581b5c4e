//! How everyone reaches a member: by TLS, by its operator's socket, or in plain text on this machine only.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;
use std::{fmt, io};

use hyper_util::rt::TokioIo;
use keelmq_model::distinguished::{InvalidName, Name, Pattern};
use keelmq_model::split_address;
use keelmq_tls::{Distrust, Expected, Tls};
use tokio::net::UnixStream;
use tokio::time::timeout;
use tonic::transport::{Channel, Endpoint};

use crate::socket::{Findings, Socket, Watched};
use crate::{Connection, HTTP2_FRAME_BYTES, PING_INTERVAL, PING_TIMEOUT, QueueManagerClient, WINDOW_BYTES};
use crate::{Passage, operator_socket, root_cause, tcp};

/// A frozen member accepts a connection and says nothing, and pings begin only after the handshake.
const HANDSHAKE_TIMEOUT: Duration = Duration::from_secs(10);

/// Where connections go, and as whom. The default is plain text, with no credentials.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Dialer(pub(crate) Arc<Terms>);

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Terms {
    tls: Option<Tls>,
    operator: Option<PathBuf>,
    passage: Option<Passage>,
    server_name: Option<String>,
    peer_name: String,
    to_members: bool,
    pub(crate) user: String,
    pub(crate) password: Secret<String>,
    pub(crate) session: Secret<Vec<u8>>,
    pub(crate) channel: String,
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub(crate) struct Secret<T>(pub(crate) T);

impl<T> fmt::Debug for Secret<T> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("(hidden)")
    }
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum DialError {
    #[error("{0}")]
    Unreachable(String),
    /// It will repeat until someone changes a certificate or a setting.
    #[error("{0}")]
    Untrusted(String),
}

impl DialError {
    /// What an error of a connection, or of a call on it, comes to.
    pub fn of(error: &(dyn Error + 'static)) -> Self {
        let is_distrust = |error: &(dyn Error + 'static)| {
            matches!(error.downcast_ref(), Some(Self::Untrusted(_)))
                || error.downcast_ref().and_then(Distrust::within).is_some()
        };
        match std::iter::successors(Some(error), |error| (*error).source()).find(|error| is_distrust(*error)) {
            Some(distrust) => Self::Untrusted(distrust.to_string()),
            None => Self::Unreachable(root_cause(error)),
        }
    }
}

impl Dialer {
    /// Without `tls` it reaches loopback addresses only.
    pub fn new(tls: Option<Tls>) -> Self {
        Self::default().with_tls(tls)
    }

    /// Every connection goes to the socket in this data directory, whatever address is asked for.
    pub fn operator(directory: impl Into<PathBuf>) -> Self {
        Self::default().change(|terms| terms.operator = Some(directory.into()))
    }

    /// For a member's own use: every connection goes through `passage`, whatever address is asked for.
    pub fn through(passage: Passage) -> Self {
        Self::default().change(|terms| terms.passage = Some(passage))
    }

    pub fn with_tls(self, tls: Option<Tls>) -> Self {
        self.change(|terms| terms.tls = tls)
    }

    /// The name that servers' certificates must have, in place of the host that is dialed.
    pub fn server_name(self, name: impl Into<String>) -> Self {
        self.change(|terms| terms.server_name = Some(name.into()))
    }

    /// With TLS, the subjects of servers must match this `SSLPEER` pattern too, unless it is blank.
    pub fn peer_name(self, pattern: impl Into<String>) -> Self {
        self.change(|terms| terms.peer_name = pattern.into())
    }

    /// With TLS, servers must be members of our own queue manager, under any host name.
    pub fn to_members(self) -> Self {
        self.change(|terms| terms.to_members = true)
    }

    /// Calls on [`Connection::queue_manager`] carry these. A session puts them in its hello.
    pub fn signed_in(self, user: impl Into<String>, password: impl Into<String>) -> Self {
        self.change(|terms| (terms.user, terms.password) = (user.into(), Secret(password.into())))
    }

    /// Calls carry this session's id and secret in place of the password, which spares the member a hash.
    pub fn of_session(self, id: &[u8], secret: &[u8]) -> Self {
        self.change(|terms| terms.session = Secret([id, secret].concat()))
    }

    /// The server-connection channel of calls on [`Connection::queue_manager`].
    pub fn channel(self, name: impl Into<String>) -> Self {
        self.change(|terms| terms.channel = name.into())
    }

    fn change(mut self, change: impl FnOnce(&mut Terms)) -> Self {
        change(Arc::make_mut(&mut self.0));
        self
    }

    pub fn tls(&self) -> Option<&Tls> {
        self.0.tls.as_ref()
    }

    pub fn is_operator(&self) -> bool {
        self.0.operator.is_some()
    }

    pub fn is_inside(&self) -> bool {
        self.0.passage.is_some()
    }

    /// Whether it reaches only one member, which relays for it.
    pub fn is_confined(&self) -> bool {
        self.is_operator() || self.is_inside()
    }

    pub fn user(&self) -> &str {
        &self.0.user
    }

    pub fn password(&self) -> &str {
        &self.0.password.0
    }

    /// Connects to the member at `host:port`.
    pub async fn open(&self, address: &str) -> Result<Connection, DialError> {
        self.open_noting(address, Arc::default()).await
    }

    /// The same. `began_handshake` is set once a socket is connected for TLS, for a caller that may give up.
    pub async fn open_noting(&self, address: &str, began_handshake: Arc<AtomicBool>) -> Result<Connection, DialError> {
        let authority = if self.is_confined() { "localhost" } else { address };
        let endpoint = Self::endpoint(authority).map_err(|error| DialError::of(&error))?;
        let endpoint = endpoint
            .max_frame_size(HTTP2_FRAME_BYTES)
            .http2_keep_alive_interval(PING_INTERVAL)
            .keep_alive_timeout(PING_TIMEOUT);
        let findings = Arc::new(Findings::default());
        match endpoint.connect_with_connector(self.connector(address, findings.clone(), began_handshake)).await {
            Ok(channel) => Connection::new(channel, &self.0, findings),
            Err(error) => Err(findings.distrust().unwrap_or_else(|| DialError::of(&error))),
        }
    }

    /// Connects to the member at `host:port`, for calls that need no session.
    pub async fn connect(&self, address: &str) -> Result<QueueManagerClient, DialError> {
        Ok(self.open(address).await?.queue_manager())
    }

    /// For [`Self::open_lazily`], once the caller has set its timeouts.
    pub fn endpoint(address: &str) -> Result<Endpoint, tonic::transport::Error> {
        // TLS is ours, below tonic, which would refuse the scheme https.
        let endpoint = Endpoint::from_shared(format!("http://{address}"))?;
        Ok(endpoint.initial_stream_window_size(WINDOW_BYTES).initial_connection_window_size(WINDOW_BYTES))
    }

    /// Connects at the first call, and again whenever it must. The host is resolved anew each time.
    pub fn open_lazily(&self, endpoint: &Endpoint) -> Channel {
        let address = endpoint.uri().authority().map_or("", |authority| authority.as_str());
        endpoint.connect_with_connector_lazy(self.connector(address, Arc::default(), Arc::default()))
    }

    fn connector(
        &self,
        address: &str,
        findings: Arc<Findings>,
        began_handshake: Arc<AtomicBool>,
    ) -> impl tower::Service<tonic::transport::Uri, Response = TokioIo<Watched>, Error = io::Error, Future: Send> + use<>
    {
        let (dialer, address) = (self.clone(), address.to_owned());
        tower::service_fn(move |_| {
            let (dialer, address, findings) = (dialer.clone(), address.clone(), findings.clone());
            let began_handshake = began_handshake.clone();
            Box::pin(async move {
                // The server may have refused our certificate after the handshake, and so after this returned.
                if let Some(distrust) = findings.take_distrust() {
                    return Err(Distrust::error(distrust.to_string()));
                }
                Ok(TokioIo::new(Watched::new(dialer.dial(&address, &findings, &began_handshake).await?, findings)))
            })
        })
    }

    async fn dial(
        &self,
        address: &str,
        findings: &Findings,
        began_handshake: &AtomicBool,
    ) -> io::Result<Box<dyn Socket>> {
        if let Some(passage) = &self.0.passage {
            return Ok(Box::new(passage.open()?));
        }
        if let Some(directory) = &self.0.operator {
            let socket = async { UnixStream::connect(&operator_socket(directory)?).await }.await;
            return Ok(Box::new(socket.map_err(|error| operator_error(error, directory))?));
        }
        let Some(tls) = &self.0.tls else { return Ok(Box::new(tcp::connect(address, true).await?)) };
        let host = self.0.server_name.as_deref().or(split_address(address).map(|(host, _)| host)).unwrap_or(address);
        let expected = if self.0.to_members { Expected::Member } else { Expected::Host(host) };
        let handshake = tls.connect(tcp::connect(address, false).await?, expected);
        began_handshake.store(true, Relaxed);
        let silent = |_| io::Error::new(io::ErrorKind::TimedOut, "no answer to the TLS handshake");
        let stream = timeout(HANDSHAKE_TIMEOUT, handshake).await.map_err(silent)??;
        let (pattern, subject) = (&self.0.peer_name, stream.peer().map_or("", |peer| &peer.subject));
        let is_match = || Ok::<_, InvalidName>(Pattern::parse(pattern)?.matches(&Name::parse(subject)?));
        if !pattern.is_empty() && is_match() != Ok(true) {
            return Err(Distrust::error(format!("its certificate is for {subject}, and SSLPEER is {pattern:?}")));
        }
        findings.note_peer(stream.peer().cloned());
        Ok(Box::new(stream))
    }
}

fn operator_error(error: io::Error, directory: &Path) -> io::Error {
    match error.kind() {
        io::ErrorKind::PermissionDenied => Distrust::error(format!("only the owner of {directory:?} is its operator")),
        kind => io::Error::new(kind, format!("no member is running in {directory:?}: {error}")),
    }
}
