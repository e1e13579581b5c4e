//! A connection's way from a listening socket to its calls: the lobby, TLS and HTTP.

mod lobby;
mod metered;
mod visitor;

use std::net::{IpAddr, TcpStream};
use std::os::fd::AsRawFd;
use std::pin::pin;
use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Duration;

use axum::Router;
use axum::http::{Request, StatusCode};
use axum::response::IntoResponse;
use futures_util::FutureExt;
use futures_util::future::{Either, ready};
use hyper::server::conn::{http1, http2};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use keelmq_model::Standing;
use keelmq_tls::{Protocol, Tls};
use tokio::io::{AsyncRead, AsyncWrite, Interest};
use tokio::runtime::Handle;
use tokio::sync::Semaphore;
use tokio::time::timeout;
use tower::ServiceExt;

use crate::complaints::Complaints;
use crate::listener::{Listener, descriptor_limit};
pub(crate) use lobby::origin;
use lobby::{Lobby, Place};
use metered::Metered;
pub(crate) use visitor::{Visitor, proof};

/// A stranger has this long to say something, as long for its handshake, and as long again to sign in.
const PATIENCE: Duration = Duration::from_secs(10);
/// The calls that a connection may make before it has signed in...
const OWN_CALLS: usize = 16;
/// ...and those that all together may make beyond that.
const SPARE_CALLS: usize = 4096;
/// What a member needs for its files and for the other members, with room to spare.
const OWN_DESCRIPTORS: u64 = 128;
const STREAMS_PER_CONNECTION: u32 = 1024;
const HEADER_BYTES: usize = 16 << 10;
/// A connection whose descriptor is this high is one of a crowd.
const CROWD_FROM: i32 = 1024;
/// So many connections of members are kept out of the crowd even then. Beyond that, they are a crowd's relays.
const MEMBERS_APART: usize = 64;

pub(crate) struct Port {
    routes: Router,
    protocol: Protocol,
    tls: Option<Tls>,
    lobby: Arc<Lobby>,
    spare_calls: Arc<Semaphore>,
    complaints: Complaints,
}

impl Port {
    pub(crate) fn new(routes: Router, protocol: Protocol, tls: Option<Tls>) -> Arc<Self> {
        // Strangers alone can never use up the descriptors.
        let (most, share) = if matches!(protocol, Protocol::Http2) { (16_384, 2) } else { (1024, 8) };
        let places = (descriptor_limit().saturating_sub(OWN_DESCRIPTORS) / share).clamp(8, most);
        let (lobby, spare_calls) = (Lobby::new(places as usize), Semaphore::new(SPARE_CALLS));
        Arc::new(Self {
            routes,
            protocol,
            tls,
            lobby,
            spare_calls: spare_calls.into(),
            complaints: Complaints::default(),
        })
    }

    /// Every handshake, and the connections of a crowd, go to the crowd's runtime: thousands that are ready at once
    /// would keep heartbeats waiting until an election began.
    pub(crate) async fn accept(self: Arc<Self>, mut listener: Listener, crowd: Handle) -> std::convert::Infallible {
        let (here, apart) = (Handle::current(), Arc::new(Semaphore::new(MEMBERS_APART)));
        loop {
            let (socket, address) = listener.next().await;
            let is_crowded = socket.as_raw_fd() >= CROWD_FROM;
            let home = if is_crowded { &crowd } else { &here };
            let Some(socket) = register(socket, home) else { continue };
            let Some(tls) = self.tls.clone() else {
                home.spawn(self.clone().converse(socket, Visitor::nearby(Standing::Local, address.to_string()), None));
                continue;
            };
            let (mut place, expelled) = self.lobby.enter(address).await;
            if let Some(expelled) = expelled {
                self.complaints
                    .warn(format_args!("too many connections have not signed in; closing one from {expelled}"));
            }
            let (port, home, here, apart) = (self.clone(), home.clone(), here.clone(), apart.clone());
            crowd.spawn(async move {
                let handshake = Box::pin(port.shake_hands(&tls, socket, address, place.turn()));
                let stream = place.during(handshake).await??;
                let certificate = stream.peer().cloned();
                let is_member = certificate.as_ref().is_some_and(|peer| tls.is_member(peer));
                let conversation =
                    port.converse(stream, Visitor::stranger(address, certificate, is_member), Some(place));
                let seat = (is_member && is_crowded).then(|| apart.try_acquire_owned().ok()).flatten();
                Some(if seat.is_some() { here } else { home }.spawn(conversation.map(|()| drop(seat))))
            });
        }
    }

    async fn shake_hands(
        &self,
        tls: &Tls,
        socket: tokio::net::TcpStream,
        address: IpAddr,
        turn: impl Future<Output = ()>,
    ) -> Option<keelmq_tls::Stream<tokio::net::TcpStream>> {
        // One that closes without a word is a probe of the port.
        timeout(PATIENCE, socket.peek(&mut [0])).await.ok()?.ok().filter(|length| *length > 0)?;
        turn.await;
        if has_left(&socket) {
            return None;
        }
        let accepted = timeout(PATIENCE, tls.accept(socket, self.protocol)).await.ok()?;
        accepted
            .inspect_err(|cause| self.complaints.warn(format_args!("no TLS connection with {address}: {cause}")))
            .ok()
    }

    pub(crate) async fn converse_nearby<S>(self: Arc<Self>, socket: S, visitor: Visitor)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        self.converse(socket, visitor, None).await;
    }

    async fn converse<S>(self: Arc<Self>, socket: S, visitor: Visitor, place: Option<Place>)
    where
        S: AsyncRead + AsyncWrite + Unpin + Send + 'static,
    {
        let visitor = Arc::new(visitor);
        let calls = Arc::new(Calls { made: 0.into(), borrowed: parking_lot::Mutex::default() });
        let (port, caller, counted) = (self.clone(), visitor.clone(), calls.clone());
        let service = hyper::service::service_fn(move |mut request: Request<hyper::body::Incoming>| {
            if !caller.is_signed_in() && !counted.admit(&port.spare_calls) {
                let refusal = (StatusCode::SERVICE_UNAVAILABLE, "too many calls before signing in\n");
                return Either::Left(ready(Ok(refusal.into_response())));
            }
            request.extensions_mut().insert(caller.clone());
            if let Some(certificate) = &caller.certificate {
                request.extensions_mut().insert(certificate.clone());
            }
            Either::Right(port.routes.clone().oneshot(request))
        });
        let socket = TokioIo::new(Metered::new(socket, visitor.clone()));
        let mut connection = pin!(match self.protocol {
            Protocol::Http2 => Either::Left(http2_settings().serve_connection(socket, service)),
            Protocol::Http1 => Either::Right(Box::pin(http1_settings().serve_connection(socket, service))),
        });
        if let Some(mut place) = place {
            tokio::select! {
                biased;
                () = visitor.until_signed_in() => calls.borrowed.lock().clear(),
                _ = place.during(timeout(PATIENCE, &mut connection)) => return,
            }
        }
        // Its calls have each been told why it ended.
        let _ = connection.await;
    }
}

/// Of a connection that has not signed in.
struct Calls {
    made: AtomicUsize,
    borrowed: parking_lot::Mutex<Vec<tokio::sync::OwnedSemaphorePermit>>,
}

impl Calls {
    fn admit(&self, spare: &Arc<Semaphore>) -> bool {
        self.made.fetch_add(1, Relaxed) < OWN_CALLS
            || spare.clone().try_acquire_owned().map(|permit| self.borrowed.lock().push(permit)).is_ok()
    }
}

/// In a crowd many give up while they wait, and a handshake with each would make the rest give up too.
fn has_left(socket: &tokio::net::TcpStream) -> bool {
    socket.ready(Interest::READABLE).now_or_never().is_some_and(|ready| ready.is_ok_and(|it| it.is_read_closed()))
}

/// A socket is watched by the runtime that it was registered in.
fn register(socket: TcpStream, runtime: &Handle) -> Option<tokio::net::TcpStream> {
    let _entered = runtime.enter();
    tokio::net::TcpStream::from_std(socket).ok()
}

fn http2_settings() -> http2::Builder<TokioExecutor> {
    let mut settings = http2::Builder::new(TokioExecutor::new());
    settings
        .timer(TokioTimer::new())
        .initial_stream_window_size(keelmq_proto::WINDOW_BYTES)
        .initial_connection_window_size(keelmq_proto::WINDOW_BYTES)
        .max_frame_size(keelmq_proto::HTTP2_FRAME_BYTES)
        .max_header_list_size(HEADER_BYTES as u32)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .keep_alive_interval(keelmq_proto::PING_INTERVAL)
        .keep_alive_timeout(keelmq_proto::PING_TIMEOUT);
    settings
}

fn http1_settings() -> http1::Builder {
    let mut settings = http1::Builder::new();
    settings.timer(TokioTimer::new()).header_read_timeout(PATIENCE * 3).max_buf_size(HEADER_BYTES * 4);
    settings
}

#[cfg(test)]
mod tests {
    use tokio::io::AsyncWriteExt;
    use tokio::net::{TcpListener, TcpStream};

    use super::*;

    #[tokio::test]
    async fn a_caller_that_has_given_up_is_noticed_before_its_words_are_read() {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut caller = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (socket, _) = listener.accept().await.unwrap();
        caller.write_all(b"hello").await.unwrap();
        socket.peek(&mut [0]).await.unwrap();
        assert!(!has_left(&socket));
        drop(caller);
        let noticed = async {
            while !has_left(&socket) {
                tokio::task::yield_now().await;
            }
        };
        timeout(PATIENCE, noticed).await.unwrap();
    }
}
