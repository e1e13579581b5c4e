//! A door's connection to the engine. Every door sends the same frames through one of these.

use std::sync::Arc;

use keelmq_engine::ConnectionId;
use keelmq_model::{ClientFrame, ServerFrame};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};

use crate::driver::CopyOrder;
use crate::link::LinkEvent;

/// What one connection may have waiting for the engine. A larger frame waits alone.
const WAITING_BYTES: usize = 1 << 20;
/// What a frame counts for at least, so that their number is limited too.
const LEAST_FRAME_BYTES: usize = 16 << 10;

/// The channel that carries these needs no limit of its own: frames hold a share of their connection's.
pub(crate) enum DoorEvent {
    Client(ClientEvent),
    Link(LinkEvent),
    Copy(CopyOrder),
}

pub(crate) enum ClientEvent {
    Opened(ConnectionId, mpsc::UnboundedSender<ServerFrame>),
    Frame(ConnectionId, Admitted),
    Closed(ConnectionId),
}

pub(crate) struct Admitted {
    pub(crate) frame: ClientFrame,
    _room: Share,
}

/// Limits the frames that one stream has waiting.
pub(crate) struct Room {
    free: Arc<Semaphore>,
    bytes: usize,
}

/// Room that is taken until this is dropped.
pub(crate) type Share = Option<OwnedSemaphorePermit>;

impl Room {
    pub(crate) fn new(bytes: usize) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes)), bytes }
    }

    /// A frame that is larger than the room waits until it is empty.
    pub(crate) async fn take(&self, bytes: usize) -> Share {
        self.free.clone().acquire_many_owned(bytes.clamp(LEAST_FRAME_BYTES, self.bytes) as u32).await.ok()
    }
}

/// The way in. Dropping it tells the engine that the client is gone.
pub(crate) struct Requests {
    id: ConnectionId,
    events: mpsc::UnboundedSender<DoorEvent>,
    room: Room,
}

/// The way out. It holds only answers to admitted frames, so a door that stops reading it must stop sending.
pub(crate) type Responses = mpsc::UnboundedReceiver<ServerFrame>;

pub(crate) fn open(id: ConnectionId, events: mpsc::UnboundedSender<DoorEvent>) -> (Requests, Responses) {
    let (sender, responses) = mpsc::unbounded_channel();
    let requests = Requests { id, events, room: Room::new(WAITING_BYTES) };
    requests.tell(ClientEvent::Opened(id, sender));
    (requests, responses)
}

impl Requests {
    /// Waits while the engine has too much of this connection's still to do.
    pub(crate) async fn send(&self, frame: ClientFrame) {
        let room = self.room.take(frame.encoded_len()).await;
        self.tell(ClientEvent::Frame(self.id, Admitted { frame, _room: room }));
    }

    /// For a connection's last frame, which is small.
    pub(crate) fn send_last(&self, frame: ClientFrame) {
        self.tell(ClientEvent::Frame(self.id, Admitted { frame, _room: None }));
    }

    fn tell(&self, event: ClientEvent) {
        // Without a driver the responses end, which is all that the door needs to know.
        let _ = self.events.send(DoorEvent::Client(event));
    }
}

impl Drop for Requests {
    fn drop(&mut self) {
        self.tell(ClientEvent::Closed(self.id));
    }
}
