//! Listening, and accepting connections without letting them take the descriptors that the log and the store need.

use std::io;
use std::net::{IpAddr, SocketAddr};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use rustix::process::{Resource, getrlimit};
use tokio::net::{TcpListener, TcpSocket, lookup_host};

use crate::Error;

/// After a failover every client comes at once, and one that finds the queue full waits a second to try again.
/// The kernel lowers this to `net.core.somaxconn`.
const BACKLOG: u32 = 65_535;
/// Descriptors that no connection may take. Under a low limit, it is a quarter of them.
const RESERVE: u64 = 1024;
/// A connection that cannot be accepted stays in the queue, so trying again at once would spin.
const PAUSE: Duration = Duration::from_millis(50);
const WARN_EVERY: Duration = Duration::from_secs(10);
/// A new pod's name may take this long to lead to it.
const NAME_PATIENCE: Duration = Duration::from_secs(300);
const NAME_PAUSE: Duration = Duration::from_millis(500);

/// An address to listen on, and what it stands for.
pub(crate) struct Address<'a> {
    given: &'a str,
    resolved: Vec<SocketAddr>,
}

impl<'a> Address<'a> {
    /// A member without TLS gets only loopback addresses. One with it waits until a name leads to this machine.
    pub(crate) async fn resolve(given: &'a str, is_secured: bool) -> Result<Self, Error> {
        let may_wait = is_secured && given.parse::<SocketAddr>().is_err();
        let (start, mut warned) = (Instant::now(), None);
        loop {
            let cause = match lookup_host(given).await.map(Vec::from_iter) {
                Ok(resolved) if !is_secured && resolved.iter().any(|it| !it.ip().to_canonical().is_loopback()) => {
                    return Err(Error::Exposed(given.into()));
                }
                Ok(resolved) if !may_wait || resolved.iter().any(is_here) => return Ok(Self { given, resolved }),
                Ok(_) => io::Error::other("the name leads to another machine"),
                Err(cause) => cause,
            };
            if !may_wait || start.elapsed() >= NAME_PATIENCE {
                return Err(Error::Listen { address: given.into(), cause });
            }
            warn_now_and_then(&mut warned, format_args!("cannot listen on {given} yet, and will keep trying: {cause}"));
            tokio::time::sleep(NAME_PAUSE).await;
        }
    }

    pub(crate) fn bind(&self) -> Result<std::net::TcpListener, Error> {
        bind(&self.resolved).map_err(|cause| Error::Listen { address: self.given.into(), cause })
    }
}

fn is_here(address: &SocketAddr) -> bool {
    let any_port = SocketAddr::new(address.ip(), 0);
    !socket_for(address).and_then(|it| it.bind(any_port)).is_err_and(|it| it.kind() == io::ErrorKind::AddrNotAvailable)
}

fn socket_for(address: &SocketAddr) -> io::Result<TcpSocket> {
    if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }
}

/// Listens at the first of the addresses that allows it.
fn bind(addresses: &[SocketAddr]) -> io::Result<std::net::TcpListener> {
    let listen = |address: &SocketAddr| {
        let socket = socket_for(address)?;
        socket.set_reuseaddr(true)?;
        socket.bind(*address)?;
        socket.listen(BACKLOG)?.into_std()
    };
    let nowhere = Err(io::Error::new(io::ErrorKind::InvalidInput, "the name has no address"));
    addresses.iter().fold(nowhere, |so_far, address| so_far.or_else(|_| listen(address)))
}

pub(crate) fn descriptor_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub(crate) struct Listener {
    socket: TcpListener,
    /// The kernel gives out the lowest free descriptor, so one this high means that only the reserve is left.
    first_reserved: u64,
    warned: Option<Instant>,
}

impl Listener {
    /// It is watched by the runtime that makes it.
    pub(crate) fn new(socket: std::net::TcpListener) -> io::Result<Self> {
        let (socket, limit) = (TcpListener::from_std(socket)?, descriptor_limit());
        Ok(Self { socket, first_reserved: limit - RESERVE.min(limit / 4), warned: None })
    }

    /// Gives it a part of the reserve, so that a member with all the clients that it can take is not taken for dead.
    pub(crate) fn for_probes(self) -> Self {
        Self { first_reserved: self.first_reserved + (descriptor_limit() - self.first_reserved) / 8, ..self }
    }

    /// The next connection that there is room for. Others are closed. Cancelling it loses none.
    pub(crate) async fn next(&mut self) -> (std::net::TcpStream, IpAddr) {
        loop {
            match self.socket.accept().await {
                Ok((stream, _)) if stream.as_raw_fd() as u64 >= self.first_reserved => {
                    self.warn("it is near its limit on open files (ulimit -n)");
                }
                Ok((stream, peer)) => {
                    // Either fails only for a connection that has gone already.
                    if let Ok(stream) = stream.set_nodelay(true).and_then(|()| stream.into_std()) {
                        return (stream, peer.ip().to_canonical());
                    }
                }
                Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
                Err(error) => {
                    self.warn(error);
                    tokio::time::sleep(PAUSE).await;
                }
            }
        }
    }

    fn warn(&mut self, cause: impl std::fmt::Display) {
        warn_now_and_then(&mut self.warned, format_args!("this member is turning connections away: {cause}"));
    }
}

fn warn_now_and_then(warned: &mut Option<Instant>, text: std::fmt::Arguments<'_>) {
    if warned.is_none_or(|time| time.elapsed() >= WARN_EVERY) {
        *warned = Some(Instant::now());
        tracing::warn!("{text}");
    }
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncReadExt;
    use tokio::net::TcpStream;

    use super::*;

    fn listener() -> (Listener, SocketAddr) {
        let socket = bind(&[([127, 0, 0, 1], 0).into()]).unwrap();
        let address = socket.local_addr().unwrap();
        (Listener::new(socket).unwrap(), address)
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
        assert_eq!(listener.next().await.0.peer_addr().unwrap(), accepted.local_addr().unwrap());
    }
}
