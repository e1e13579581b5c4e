//! A socket that is not read beyond an allowance until its visitor has signed in.
//!
//! HTTP/2's windows and frame size are fixed when a connection opens. This bounds what a stranger can do with them.

use std::io::{self, IoSlice};
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf, Take};

use super::Visitor;

const ALLOWANCE_BYTES: u64 = 128 << 10;

/// Whoever polls it must do so again when the visitor signs in.
pub(super) struct Metered<S> {
    socket: Take<S>,
    visitor: Arc<Visitor>,
}

impl<S: AsyncRead> Metered<S> {
    pub(super) fn new(socket: S, visitor: Arc<Visitor>) -> Self {
        Self { socket: socket.take(ALLOWANCE_BYTES), visitor }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for Metered<S> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        buffer: &mut ReadBuf<'_>,
    ) -> Poll<io::Result<()>> {
        if self.visitor.is_dismissed() {
            return Poll::Ready(Err(io::ErrorKind::ConnectionAborted.into()));
        }
        if self.socket.limit() == 0 {
            if !self.visitor.is_signed_in() {
                return Poll::Pending;
            }
            self.socket.set_limit(u64::MAX);
        }
        Pin::new(&mut self.socket).poll_read(context, buffer)
    }
}

impl<S: AsyncRead + AsyncWrite + Unpin> AsyncWrite for Metered<S> {
    fn poll_write(mut self: Pin<&mut Self>, context: &mut Context<'_>, bytes: &[u8]) -> Poll<io::Result<usize>> {
        Pin::new(self.socket.get_mut()).poll_write(context, bytes)
    }

    fn poll_write_vectored(
        mut self: Pin<&mut Self>,
        context: &mut Context<'_>,
        slices: &[IoSlice<'_>],
    ) -> Poll<io::Result<usize>> {
        Pin::new(self.socket.get_mut()).poll_write_vectored(context, slices)
    }

    fn is_write_vectored(&self) -> bool {
        self.socket.get_ref().is_write_vectored()
    }

    fn poll_flush(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.socket.get_mut()).poll_flush(context)
    }

    fn poll_shutdown(mut self: Pin<&mut Self>, context: &mut Context<'_>) -> Poll<io::Result<()>> {
        Pin::new(self.socket.get_mut()).poll_shutdown(context)
    }
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn reading_pauses_at_the_allowance_until_the_visitor_signs_in() {
        let (sent, visitor) = (vec![7; 1 << 20], Arc::new(Visitor::stranger([127, 0, 0, 1].into(), None, false)));
        let (mut socket, mut read) = (Metered::new(&sent[..], visitor.clone()), Vec::new());
        assert!(socket.read_to_end(&mut read).now_or_never().is_none());
        assert_eq!(read.len() as u64, ALLOWANCE_BYTES);
        visitor.sign_in();
        socket.read_to_end(&mut read).now_or_never().unwrap().unwrap();
        assert_eq!(read, sent);
        visitor.dismiss();
        assert!(socket.read_to_end(&mut read).now_or_never().unwrap().is_err());
    }
}
