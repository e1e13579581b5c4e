//! rustls reads 4 KiB at a time, which would make four system calls of every full record.

use std::io::{self, IoSlice};
use std::pin::{Pin, pin};
use std::task::{Context, Poll, ready};

use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, ReadBuf};

const BUFFER_BYTES: usize = 120 << 10;
/// A read that brings this much is likely to have more behind it.
const BUSY_BYTES: usize = 2048;

/// Reads in large pieces while much is arriving. A quiet connection has no buffer, and makes no extra copy.
pub(crate) struct ReadAhead<S> {
    socket: S,
    buffer: Vec<u8>,
    taken: usize,
    is_busy: bool,
}

impl<S> ReadAhead<S> {
    pub(crate) fn new(socket: S) -> Self {
        Self { socket, buffer: Vec::new(), taken: 0, is_busy: false }
    }
}

impl<S: AsyncRead + Unpin> AsyncRead for ReadAhead<S> {
    fn poll_read(self: Pin<&mut Self>, context: &mut Context<'_>, out: &mut ReadBuf<'_>) -> Poll<io::Result<()>> {
        let Self { socket, buffer, taken, is_busy } = self.get_mut();
        if *taken == buffer.len() {
            *taken = 0;
            if !*is_busy {
                *buffer = Vec::new();
                let before = out.filled().len();
                ready!(Pin::new(socket).poll_read(context, out))?;
                *is_busy = out.filled().len() - before >= BUSY_BYTES;
                return Poll::Ready(Ok(()));
            }
            buffer.clear();
            buffer.reserve_exact(BUFFER_BYTES);
            let Poll::Ready(count) = pin!(socket.read_buf(buffer)).poll(context)? else {
                *buffer = Vec::new();
                return Poll::Pending;
            };
            *is_busy = count >= BUSY_BYTES;
        }
        let count = out.remaining().min(buffer.len() - *taken);
        out.put_slice(&buffer[*taken..][..count]);
        *taken += count;
        Poll::Ready(Ok(()))
    }
}

impl<S: AsyncWrite + Unpin> AsyncWrite for ReadAhead<S> {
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
