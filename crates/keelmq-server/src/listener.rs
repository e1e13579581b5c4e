//! Accepting connections, without letting them take the descriptors that the log and the store need.

use std::io;
use std::net::SocketAddr;
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use futures_util::{Stream, StreamExt, stream};
use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::sync::mpsc;
use tokio_stream::wrappers::ReceiverStream;

/// After a failover every client comes at once, and one that finds the queue full waits a second to try again.
/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;
/// Descriptors that no connection may take. Under a low limit, it is a quarter of them.
const RESERVE: u64 = 1024;
/// A connection that cannot be accepted stays in the queue, so trying again at once would spin.
const PAUSE: Duration = Duration::from_millis(50);
/// A connection whose descriptor is this high is one of a crowd.
const CROWD_FROM: i32 = 1024;
/// Connections on their way to the crowd's threads. Others wait in the kernel.
const HANDED_OVER: usize = 64;
const WARN_EVERY: Duration = Duration::from_secs(10);

/// Listens at the first of the addresses that allows it.
pub(crate) fn bind(addresses: &[SocketAddr]) -> io::Result<TcpListener> {
    let listen = |address: &SocketAddr| {
        let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
        socket.set_reuseaddr(true)?;
        socket.bind(*address)?;
        socket.listen(BACKLOG)
    };
    let nowhere = Err(io::Error::new(io::ErrorKind::InvalidInput, "the name has no address"));
    addresses.iter().fold(nowhere, |so_far, address| so_far.or_else(|_| listen(address)))
}

pub(crate) trait Connections: Stream<Item = io::Result<TcpStream>> + Send + 'static {}

impl<S: Stream<Item = io::Result<TcpStream>> + Send + 'static> Connections for S {}

pub(crate) struct Listener {
    socket: TcpListener,
    /// The kernel gives out the lowest free descriptor, so one this high means that only the reserve is left.
    first_reserved: u64,
    crowd_from: i32,
    warned: Option<Instant>,
}

impl Listener {
    pub(crate) fn new(socket: TcpListener) -> Self {
        let limit = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX);
        Self { socket, first_reserved: limit - RESERVE.min(limit / 4), crowd_from: CROWD_FROM, warned: None }
    }

    /// The next connection that there is room for. Others are closed. Cancelling it loses none.
    pub(crate) async fn next(&mut self) -> (TcpStream, SocketAddr) {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) if stream.as_raw_fd() as u64 >= self.first_reserved => {
                    self.warn("it is near its limit on open files (ulimit -n)");
                }
                Ok((stream, peer)) => {
                    // It fails only for a connection that has gone already.
                    let _ = stream.set_nodelay(true);
                    return (stream, peer);
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(error);
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    /// Sets the connections of a crowd apart, for a runtime of their own: thousands that are ready at once would
    /// keep heartbeats waiting until an election began. The second stream is fed by polling the first.
    pub(crate) fn divide(self) -> (impl Connections, impl Connections) {
        let (crowd, handed_over) = mpsc::channel(HANDED_OVER);
        let first = stream::unfold((self, crowd), async |(mut listener, crowd)| {
            loop {
                let (stream, _) = listener.next().await;
                if stream.as_raw_fd() < listener.crowd_from {
                    return Some((Ok(stream), (listener, crowd)));
                }
                if let Ok(stream) = stream.into_std() {
                    crowd.send(stream).await.ok()?;
                }
            }
        });
        (first, ReceiverStream::new(handed_over).map(TcpStream::from_std))
    }

    fn warn(&mut self, cause: impl std::fmt::Display) {
        if self.warned.is_none_or(|time| time.elapsed() >= WARN_EVERY) {
            self.warned = Some(Instant::now());
            tracing::warn!("this member is turning connections away: {cause}");
        }
    }
}

impl axum::serve::Listener for Listener {
    type Io = TcpStream;
    type Addr = SocketAddr;

    async fn accept(&mut self) -> (TcpStream, SocketAddr) {
        self.next().await
    }

    fn local_addr(&self) -> io::Result<SocketAddr> {
        self.socket.local_addr()
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;

    use super::*;

    fn listener() -> (Listener, SocketAddr) {
        let socket = bind(&[([127, 0, 0, 1], 0).into()]).unwrap();
        let address = socket.local_addr().unwrap();
        (Listener::new(socket), address)
    }

    #[tokio::test]
    async fn a_crowd_can_connect_before_any_is_accepted() {
        let (_listener, address) = listener();
        // More than the usual backlog of 128. A closed connection keeps its place in the queue.
        for _ in 0..300 {
            std::net::TcpStream::connect_timeout(&address, Duration::from_secs(5)).unwrap();
        }
    }

    #[tokio::test]
    async fn a_connection_is_closed_while_only_the_reserve_is_left() {
        let (mut listener, address) = listener();
        let first_reserved = std::mem::take(&mut listener.first_reserved);
        let mut refused = TcpStream::connect(address).await.unwrap();
        tokio::select! {
            _ = listener.next() => panic!("it was accepted"),
            read = refused.read_u8() => assert_eq!(read.unwrap_err().kind(), io::ErrorKind::UnexpectedEof),
        }
        listener.first_reserved = first_reserved;
        let accepted = TcpStream::connect(address).await.unwrap();
        assert_eq!(listener.next().await.1, accepted.local_addr().unwrap());
    }

    #[tokio::test]
    async fn a_crowd_is_set_apart() {
        for (crowd_from, is_apart) in [(i32::MAX, false), (0, true)] {
            let (listener, address) = listener();
            let (first, others) = Listener { crowd_from, ..listener }.divide();
            let _client = TcpStream::connect(address).await.unwrap();
            let mut both = stream::select(first.map(|_| false).boxed(), others.map(|_| true).boxed());
            assert_eq!(both.next().await, Some(is_apart));
        }
    }
}
