//! A connection to one member, and the calls on it.

use std::sync::Arc;
use std::task::{Context, Poll};

use base64::prelude::{BASE64_STANDARD, Engine};
use futures_util::future::BoxFuture;
use futures_util::{FutureExt, Stream, TryFutureExt};
use keelmq_model::{ChannelFrame, ClientFrame, ServerFrame, limits};
use keelmq_tls::Peer;
use tonic::body::Body;
use tonic::codegen::http;
use tonic::metadata::{MetadataMap, MetadataValue};
use tonic::transport::Channel;
use tonic::{Request, Status};
use tower::BoxError;

use crate::dialer::Terms;
use crate::socket::Findings;
use crate::{CHANNEL_KEY, CHANNEL_PATH, DialError, Dialer, Incoming, QueueManagerClient, SESSION_KEY, SESSION_PATH};

/// It serves either service.
#[derive(Clone, Debug)]
pub struct Connection {
    channel: Channel,
    findings: Arc<Findings>,
    credentials: Arc<MetadataMap>,
}

impl Connection {
    pub(crate) fn new(channel: Channel, terms: &Terms, findings: Arc<Findings>) -> Result<Self, DialError> {
        let Terms { user, password, session, channel: name, .. } = terms;
        let invalid = |_| DialError::Untrusted(format!("{name:?} is not the name of a channel"));
        let mut credentials = MetadataMap::new();
        if !name.is_empty() {
            credentials.insert(CHANNEL_KEY, name.parse().map_err(invalid)?);
        }
        if !session.0.is_empty() {
            let mut value = MetadataValue::from_bytes(&session.0);
            value.set_sensitive(true);
            credentials.insert_bin(SESSION_KEY, value);
        } else if !password.0.is_empty()
            && let Ok(mut value) = MetadataValue::try_from(basic(user, &password.0))
        {
            value.set_sensitive(true);
            credentials.insert("authorization", value);
        }
        Ok(Self { channel, findings, credentials: Arc::new(credentials) })
    }

    /// The same connection, with the credentials of another dialer.
    pub fn on_behalf_of(self, dialer: &Dialer) -> Result<Self, DialError> {
        Self::new(self.channel, &dialer.0, self.findings)
    }

    /// Who the member has proved to be, if it is reached by TLS. A connection that breaks is made again at the next
    /// call, so ask after the call has been answered.
    pub fn peer(&self) -> Option<Arc<Peer>> {
        self.findings.peer()
    }

    /// Its calls carry the dialer's password and channel.
    pub fn queue_manager(&self) -> QueueManagerClient {
        QueueManagerClient::new(self.clone()).max_decoding_message_size(limits::FRAME_BYTES)
    }

    pub async fn session(
        &self,
        frames: impl Stream<Item = ClientFrame> + Send + 'static,
    ) -> Result<Incoming<ServerFrame>, Status> {
        let mut request = Request::new(frames);
        if let Some(session) = self.credentials.get_bin(SESSION_KEY) {
            request.metadata_mut().insert_bin(SESSION_KEY, session.clone());
        }
        let call = keelmq_framing::call(self.channel.clone(), SESSION_PATH, request, limits::FRAME_BYTES);
        call.await.map_err(|status| self.explain(status))
    }

    pub async fn channel(
        &self,
        frames: impl Stream<Item = ChannelFrame> + Send + 'static,
    ) -> Result<Incoming<ChannelFrame>, Status> {
        let call = keelmq_framing::call(self.channel.clone(), CHANNEL_PATH, Request::new(frames), limits::FRAME_BYTES);
        call.await.map_err(|status| self.explain(status))
    }

    fn explain(&self, status: Status) -> Status {
        self.findings.distrust().map_or(status, |distrust| Status::from_error(distrust.into()))
    }
}

fn basic(user: &str, password: &str) -> String {
    format!("Basic {}", BASE64_STANDARD.encode(format!("{user}:{password}")))
}

impl tower::Service<http::Request<Body>> for Connection {
    type Response = http::Response<Body>;
    type Error = BoxError;
    type Future = BoxFuture<'static, Result<Self::Response, BoxError>>;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), BoxError>> {
        self.channel.poll_ready(context).map_err(Into::into)
    }

    fn call(&mut self, mut request: http::Request<Body>) -> Self::Future {
        for (key, value) in self.credentials.as_ref().as_ref() {
            request.headers_mut().entry(key).or_insert_with(|| value.clone());
        }
        let findings = self.findings.clone();
        self.channel.call(request).map_err(move |error| findings.distrust().map_or(error.into(), Into::into)).boxed()
    }
}
