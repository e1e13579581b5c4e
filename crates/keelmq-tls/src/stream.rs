//! A TLS connection that lasts only as long as its peer is trusted.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use rustls::Side;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};
use tokio_rustls::TlsStream;

use crate::read_ahead::ReadAhead;
use crate::wording::{explain, flaw};
use crate::{Distrust, Peer, Template, Tls};

/// The most that one system call writes, and that waits for a peer who does not read.
const UNSENT_BYTES: usize = 256 << 10;

pub struct Stream<S> {
    inner: Box<TlsStream<ReadAhead<S>>>,
    peer: Option<Arc<Peer>>,
    peers_side: Side,
    tls: Tls,
    /// The reading of the files by which the peer was last checked.
    generation: u64,
}

impl<S> Stream<S> {
    pub(crate) fn new(mut inner: TlsStream<ReadAhead<S>>, tls: Tls, generation: u64) -> io::Result<Self> {
        let peers_side = match &mut inner {
            TlsStream::Client(stream) => {
                stream.get_mut().1.set_buffer_limit(Some(UNSENT_BYTES));
                Side::Server
            }
            TlsStream::Server(stream) => {
                stream.get_mut().1.set_buffer_limit(Some(UNSENT_BYTES));
                Side::Client
            }
        };
        let usual = Template::default();
        let template = tls.membership().map_or(&usual, |member| &member.template);
        let leaf = inner.get_ref().1.peer_certificates().and_then(<[_]>::first);
        let peer =
            leaf.map(|leaf| Peer::of(leaf, template).ok_or_else(|| Distrust::error("its certificate is malformed")));
        Ok(Self { peer: peer.transpose()?.map(Arc::new), inner: Box::new(inner), peers_side, tls, generation })
    }

    /// Absent for a client that showed no certificate.
    pub fn peer(&self) -> Option<&Arc<Peer>> {
        self.peer.as_ref()
    }

    /// Comes before every read and write, so nothing passes once a revocation has been read.
    fn check(&mut self) -> io::Result<()> {
        let generation = self.tls.generation();
        if generation != self.generation
            && let (Some(peer), Some(chain)) = (&self.peer, self.inner.get_ref().1.peer_certificates())
            && let Err(error) = self.tls.material().trust.verify(chain, self.peers_side)
        {
            let cause = format!("the certificate of {} {}", peer.subject, flaw(&error));
            tracing::warn!("closing a connection: {cause}");
            return Err(Distrust::error(cause));
        }
        self.generation = generation;
        Ok(())
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncRead for Stream<S> {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        self.check()?;
        match Pin::new(&mut self.inner).poll_read(context, out) {
            // A process that dies says no goodbye. HTTP marks the ends of its messages, so nothing is cut short unseen.
            Poll::Ready(Err(error)) if error.kind() == io::ErrorKind::UnexpectedEof => Poll::Ready(Ok(())),
            outcome => outcome.map_err(|error| explain(error, self.peers_side)),
        }
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Stream<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        self.check()?;
        Pin::new(&mut self.inner).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        self.check()?;
        Pin::new(&mut self.inner).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        true
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.inner).poll_shutdown(context)
    }
}
