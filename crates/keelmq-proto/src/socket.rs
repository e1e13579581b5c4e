//! Keeps what a socket learns of its peer, since HTTP/2 would report most of it as "connection closed".

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use keelmq_tls::{Distrust, Peer, looks_like_tls};
use parking_lot::Mutex;
use tokio::io::{AsyncRead, AsyncWrite, ReadBuf};

use crate::DialError;

pub(crate) trait Socket: AsyncRead + AsyncWrite + Send + Unpin {}

impl<S: AsyncRead + AsyncWrite + Send + Unpin> Socket for S {}

#[derive(Debug, Default)]
pub(crate) struct Findings {
    peer: Mutex<Option<Arc<Peer>>>,
    distrust: Mutex<Option<DialError>>,
}

impl Findings {
    pub(crate) fn peer(&self) -> Option<Arc<Peer>> {
        self.peer.lock().clone()
    }

    pub(crate) fn note_peer(&self, peer: Option<Arc<Peer>>) {
        *self.peer.lock() = peer;
    }

    pub(crate) fn distrust(&self) -> Option<DialError> {
        self.distrust.lock().clone()
    }

    pub(crate) fn take_distrust(&self) -> Option<DialError> {
        self.distrust.lock().take()
    }

    fn note(&self, error: io::Error) -> io::Error {
        if let Some(distrust) = Distrust::within(&error) {
            *self.distrust.lock() = Some(DialError::Untrusted(distrust.to_string()));
        }
        error
    }
}

pub(crate) struct Watched {
    socket: Box<dyn Socket>,
    findings: Arc<Findings>,
    has_read: bool,
}

impl Watched {
    pub(crate) fn new(socket: Box<dyn Socket>, findings: Arc<Findings>) -> Self {
        Self { socket, findings, has_read: false }
    }
}

impl AsyncRead for Watched {
    fn poll_read(mut self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let before = out.filled().len();
        let mut outcome = ready!(Pin::new(&mut self.socket).poll_read(context, out));
        if !std::mem::replace(&mut self.has_read, true) && looks_like_tls(&out.filled()[before..]) {
            outcome = Err(Distrust::error("it takes only TLS; name its CA with --tls-ca, or use --client-config"));
        }
        Poll::Ready(outcome.map_err(|error| self.findings.note(error)))
    }
}

impl AsyncWrite for Watched {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(&mut self.socket).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(&mut self.socket).poll_shutdown(context)
    }
}
