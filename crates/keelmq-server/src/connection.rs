//! A door's connection to the engine. Every door sends the same frames through one of these.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering::SeqCst};
use std::task::{Context, Poll};

use keelmq_engine::{ConnectionId, Engine};
use keelmq_framing::{Budget, Share};
use keelmq_model::request::Call;
use keelmq_model::{ClientFrame, ServerFrame};
use prost::Message;
use tokio::sync::{Notify, mpsc};

use crate::driver::CopyOrder;
use crate::link::LinkEvent;

/// What one connection may have waiting for the engine. A larger frame waits alone.
const WAITING_BYTES: u32 = 1 << 20;
/// What a frame counts for at least, so that their number is limited too.
const LEAST_FRAME_BYTES: usize = 16 << 10;
/// A connection with this much waiting to be sent is clogged...
const UNSENT_BYTES: usize = 8 << 20;
/// ...and so is one with the second, once all of them together have the first.
const CROWDED_UNSENT_BYTES: (usize, usize) = (32 << 20, 64 << 10);

/// The channel that carries these needs no limit of its own: frames hold a share of their connection's.
pub(crate) enum DoorEvent {
    Client(ClientEvent),
    Link(LinkEvent),
    Copy(CopyOrder),
    /// A look at committed state, or a note for the audit trail. Each belongs to a call, and calls are limited.
    Errand(Box<dyn FnOnce(&mut Engine) + Send>),
}

pub(crate) enum ClientEvent {
    Opened(ConnectionId, Outlet),
    Frame(ConnectionId, Admitted),
    /// It was clogged, and has sent everything.
    Drained(ConnectionId),
    Closed(ConnectionId),
}

pub(crate) struct Admitted {
    pub(crate) frame: ClientFrame,
    /// Its size if it has a put, and otherwise 0.
    pub(crate) put_bytes: usize,
    /// Of the member's budget for large frames.
    pub(crate) large: Share,
    _room: Share,
}

pub(crate) async fn take_room(room: &Budget, bytes: usize) -> Share {
    room.take(bytes.max(LEAST_FRAME_BYTES)).await
}

/// The way in. Dropping it tells the engine that the client is gone.
pub(crate) struct Requests {
    line: Arc<Line>,
    room: Budget,
}

/// The way out. It holds only answers to admitted frames, so a door must stop sending while it is clogged.
pub(crate) struct Responses {
    frames: mpsc::UnboundedReceiver<(ServerFrame, Unsent)>,
    /// A frame has been sent once the door asks for the next.
    sending: Option<Unsent>,
}

/// The driver's end of the way out.
pub(crate) struct Outlet {
    frames: mpsc::UnboundedSender<(ServerFrame, Unsent)>,
    line: Arc<Line>,
}

/// What both ends of a connection share.
struct Line {
    id: ConnectionId,
    events: mpsc::UnboundedSender<DoorEvent>,
    unsent_bytes: AtomicUsize,
    all_unsent_bytes: Arc<AtomicUsize>,
    is_clogged: AtomicBool,
    drained: Notify,
}

/// Counts a frame as unsent until it is dropped.
struct Unsent(Arc<Line>, usize);

pub(crate) fn open(
    id: ConnectionId,
    events: mpsc::UnboundedSender<DoorEvent>,
    all_unsent_bytes: Arc<AtomicUsize>,
) -> (Requests, Responses) {
    let (sender, frames) = mpsc::unbounded_channel();
    let line = Arc::new(Line {
        id,
        events,
        unsent_bytes: 0.into(),
        all_unsent_bytes,
        is_clogged: false.into(),
        drained: Notify::new(),
    });
    line.tell(ClientEvent::Opened(id, Outlet { frames: sender, line: line.clone() }));
    (Requests { line, room: Budget::new(WAITING_BYTES) }, Responses { frames, sending: None })
}

impl Line {
    fn tell(&self, event: ClientEvent) {
        // Without a driver the responses end, which is all that the door needs to know.
        let _ = self.events.send(DoorEvent::Client(event));
    }
}

impl Requests {
    /// Waits while the engine has too much of this connection's still to do.
    pub(crate) async fn send(&self, frame: ClientFrame) {
        self.send_with(frame, None).await;
    }

    pub(crate) async fn send_with(&self, frame: ClientFrame, large: Share) {
        let bytes = frame.encoded_len();
        let has_put = frame.requests.iter().any(|request| matches!(request.call, Some(Call::Put(_))));
        let (put_bytes, room) = (if has_put { bytes } else { 0 }, take_room(&self.room, bytes).await);
        self.line.tell(ClientEvent::Frame(self.line.id, Admitted { frame, put_bytes, large, _room: room }));
    }

    /// A client that does not read must not be read from either, or its answers would pile up.
    pub(crate) async fn until_unclogged(&self) {
        while self.line.is_clogged.load(SeqCst) {
            self.line.drained.notified().await;
        }
    }

    /// For a connection's last frame, which is small.
    pub(crate) fn send_last(&self, frame: ClientFrame) {
        self.line.tell(ClientEvent::Frame(self.line.id, Admitted { frame, put_bytes: 0, large: None, _room: None }));
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.line.tell(ClientEvent::Closed(self.line.id));
    }
}

impl Responses {
    pub(crate) fn poll_next(&mut self, context: &mut Context<'_>) -> Poll<Option<ServerFrame>> {
        self.sending = None;
        self.frames.poll_recv(context).map(|next| {
            let (frame, unsent) = next?;
            self.sending = Some(unsent);
            Some(frame)
        })
    }

    pub(crate) fn is_closed(&self) -> bool {
        self.frames.is_closed()
    }
}

impl Outlet {
    /// Returns whether the connection is clogged. If so, [`ClientEvent::Drained`] will follow.
    pub(crate) fn send(&self, frame: ServerFrame, bytes: usize) -> bool {
        let line = &self.line;
        let own = line.unsent_bytes.fetch_add(bytes, SeqCst) + bytes;
        let all = line.all_unsent_bytes.fetch_add(bytes, SeqCst) + bytes;
        let is_clogged = own > UNSENT_BYTES || (all > CROWDED_UNSENT_BYTES.0 && own > CROWDED_UNSENT_BYTES.1);
        // Before the frame goes, so that the door cannot have drained already.
        line.is_clogged.fetch_or(is_clogged, SeqCst);
        // The door's own event will say if it has gone.
        let _ = self.frames.send((frame, Unsent(line.clone(), bytes)));
        is_clogged
    }
}

impl Drop for Unsent {
    fn drop(&mut self) {
        let Self(line, bytes) = self;
        line.all_unsent_bytes.fetch_sub(*bytes, SeqCst);
        if line.unsent_bytes.fetch_sub(*bytes, SeqCst) == *bytes && line.is_clogged.swap(false, SeqCst) {
            line.tell(ClientEvent::Drained(line.id));
            line.drained.notify_one();
        }
    }
}
