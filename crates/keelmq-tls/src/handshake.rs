//! Beginning a TLS connection, from either side. The caller limits how long that may take.

use std::io;
use std::time::Duration;

use rustls::Side;
use rustls::pki_types::ServerName;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::read_ahead::ReadAhead;
use crate::trust::no_name;
use crate::wording::explain;
use crate::{Distrust, Stream, Tls};

/// How long a refused client has to read why, and how much it may send meanwhile.
const LINGER: Duration = Duration::from_secs(1);
const LINGER_BYTES: u64 = 1 << 20;

/// What a port speaks inside TLS.
#[derive(Clone, Copy, Debug)]
pub enum Protocol {
    Http2,
    Http1,
}

impl Protocol {
    pub(crate) fn name(self) -> Vec<u8> {
        match self {
            Self::Http2 => "h2".into(),
            Self::Http1 => "http/1.1".into(),
        }
    }
}

/// What the server's certificate must prove.
#[derive(Clone, Copy, Debug)]
pub enum Expected<'a> {
    /// This host name or IP address.
    Host(&'a str),
    /// That it is a member of our own queue manager, at whatever address.
    Member,
}

impl Tls {
    /// A client need not have a certificate, but one that it shows must be good.
    pub async fn accept<S>(&self, socket: S, protocol: Protocol) -> io::Result<Stream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let generation = self.generation();
        let config = self.material().accepting.as_ref().map(|configs| configs[protocol as usize].clone());
        let config = config.ok_or_else(|| Distrust::error("TLS cannot be served without a certificate"))?;
        // Boxed, or the task of every connection would keep room for its handshake.
        match Box::pin(TlsAcceptor::from(config).accept(ReadAhead::new(socket)).into_fallible()).await {
            Ok(stream) => Stream::new(stream.into(), self.clone(), generation),
            Err((error, mut socket)) => {
                // To close with bytes unread resets the connection, and the client might never see the alert.
                let linger = async {
                    socket.shutdown().await?;
                    tokio::io::copy(&mut socket.take(LINGER_BYTES), &mut tokio::io::sink()).await
                };
                let _ = tokio::time::timeout(LINGER, linger).await;
                Err(explain(error, Side::Client))
            }
        }
    }

    /// Nothing is sent to a server that is not the expected one. If the server refuses our own certificate, that
    /// may show only in the first read.
    pub async fn connect<S>(&self, socket: S, expected: Expected<'_>) -> io::Result<Stream<S>>
    where
        S: AsyncRead + AsyncWrite + Unpin,
    {
        let (generation, material) = (self.generation(), self.material());
        let (config, name) = match expected {
            Expected::Member => (&material.to_members, no_name()),
            Expected::Host(host) => {
                let invalid = |_| Distrust::error(format!("{host:?} is not a name that a certificate can have"));
                (&material.to_hosts, ServerName::try_from(host.to_owned()).map_err(invalid)?)
            }
        };
        let stream = Box::pin(TlsConnector::from(config.clone()).connect(name, ReadAhead::new(socket))).await;
        let stream = stream.map_err(|error| explain(error, Side::Server))?;
        let stream = Stream::new(stream.into(), self.clone(), generation)?;
        if matches!(expected, Expected::Member) && !stream.peer().is_some_and(|peer| self.is_member(peer)) {
            let subject = stream.peer().map_or("nobody", |peer| &peer.subject);
            return Err(Distrust::error(format!("its certificate is for {subject}, and not for this queue manager")));
        }
        Ok(stream)
    }
}
