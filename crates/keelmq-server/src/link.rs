//! Streams to and from other queue managers. They carry the frames of channels, and know none of their rules.

mod compression;
mod dial;
mod door;
mod search;

use std::sync::Arc;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use keelmq_engine::LinkId;
use keelmq_framing::{Budget, Incoming, Share};
use keelmq_model::{ChannelFrame, limits};
use keelmq_proto::{Dialer, root_cause};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc, oneshot};
use tokio_stream::wrappers::UnboundedReceiverStream;

use crate::connection::{DoorEvent, take_room};
pub(crate) use dial::{Dial, Succession};
pub(crate) use door::Service;

/// What one link may have waiting for the engine.
const INCOMING_BYTES: u32 = 2 << 20;
/// What one link may have waiting for the network. The engine holds back its transfers long before this, so a
/// partner that lets this much pile up has stopped reading.
const OUTGOING_BYTES: usize = 2 * limits::FRAME_BYTES;

/// How and where links are dialed.
pub(crate) struct Network {
    pub(crate) dialer: Dialer,
    pub(crate) runtime: tokio::runtime::Handle,
}

pub(crate) struct LinkEvent {
    pub(crate) link: LinkId,
    /// For a dialed link, whose number the next incarnation uses again.
    pub(crate) era: Option<u64>,
    pub(crate) news: News,
}

pub(crate) enum News {
    Accepted(Handle),
    Frame(Arrival),
    Closed { cause: String, succession: Option<Succession> },
}

pub(crate) struct Arrival {
    pub(crate) frame: Box<ChannelFrame>,
    _room: [Share; 2],
}

/// The driver's end of a link. Dropping it ends the stream, after what has been sent.
pub(crate) struct Handle {
    frames: mpsc::UnboundedSender<(ChannelFrame, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
    _wanted: oneshot::Sender<()>,
}

/// The way out.
pub(crate) struct Outlet {
    frames: BoxStream<'static, ChannelFrame>,
    /// Resolves when the driver lets go of the link.
    unwanted: oneshot::Receiver<()>,
}

/// The way in. Dropping it tells the engine that the link is gone.
pub(crate) struct Inlet {
    link: LinkId,
    era: Option<u64>,
    events: mpsc::UnboundedSender<DoorEvent>,
    room: Budget,
    cause: String,
    succession: Option<Succession>,
}

pub(crate) fn open(
    link: LinkId,
    era: Option<u64>,
    events: mpsc::UnboundedSender<DoorEvent>,
) -> (Handle, Inlet, Outlet) {
    let ((sender, receiver), (wanted, unwanted)) = (mpsc::unbounded_channel(), oneshot::channel());
    let handle = Handle { frames: sender, room: Arc::new(Semaphore::new(OUTGOING_BYTES)), _wanted: wanted };
    let cause = "the connection was lost".into();
    let inlet = Inlet { link, era, events, room: Budget::new(INCOMING_BYTES), cause, succession: None };
    let frames = UnboundedReceiverStream::new(receiver).then(|(frame, _)| compression::pack(frame)).boxed();
    (handle, inlet, Outlet { frames, unwanted })
}

pub(crate) fn accept(number: u64, events: mpsc::UnboundedSender<DoorEvent>) -> (Inlet, Outlet) {
    let (handle, inlet, outlet) = open(LinkId::Accepted(number), None, events);
    inlet.tell(News::Accepted(handle));
    (inlet, outlet)
}

impl Handle {
    /// Returns false if too much is waiting already.
    pub(crate) fn send(&self, frame: ChannelFrame) -> bool {
        let bytes = u32::try_from(frame.encoded_len() + size_of::<ChannelFrame>()).unwrap_or(u32::MAX);
        let Ok(share) = self.room.clone().try_acquire_many_owned(bytes) else { return false };
        // The inlet will say if the stream has gone.
        let _ = self.frames.send((frame, share));
        true
    }
}

impl Inlet {
    /// Passes on a stream's frames until it ends.
    async fn take_in(&mut self, first: ChannelFrame, mut rest: Incoming<ChannelFrame>) {
        let mut next = Ok(Some(first));
        self.cause = loop {
            match next {
                Ok(Some(frame)) => match self.pass_on(frame, rest.take_share()).await {
                    // Only the first frame says who is there, and the door wrote that.
                    Ok(()) => next = rest.message().await.map(|it| it.map(|it| ChannelFrame { proof: None, ..it })),
                    Err(error) => break error.to_string(),
                },
                Ok(None) => break "the partner ended the stream".into(),
                Err(status) => break format!("the connection was lost: {}", root_cause(&status)),
            }
        };
        // The news of the end must not overtake frames that wait for room.
        self.room.take(usize::MAX).await;
    }

    /// Waits while the engine has too much of this link's still to do.
    async fn pass_on(&self, frame: ChannelFrame, share: Share) -> Result<(), compression::Unreadable> {
        let wire_bytes = frame.encoded_len() as u64;
        let frame = Box::new(ChannelFrame { wire_bytes, ..compression::unpack(frame).await? });
        let room = take_room(&self.room, frame.encoded_len()).await;
        self.tell(News::Frame(Arrival { frame, _room: [room, share] }));
        Ok(())
    }

    fn tell(&self, news: News) {
        // Without a driver the outlet ends, and the stream with it.
        let _ = self.events.send(DoorEvent::Link(LinkEvent { link: self.link, era: self.era, news }));
    }
}

impl Drop for Inlet {
    fn drop(&mut self) {
        let closed = News::Closed { cause: std::mem::take(&mut self.cause), succession: self.succession.take() };
        self.tell(closed);
    }
}
