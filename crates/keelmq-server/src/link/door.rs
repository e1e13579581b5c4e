//! The door through which other queue managers' channels come in.

use std::sync::Arc;

use futures_util::{Stream, StreamExt};
use keelmq_framing::{Frames, Incoming};
use keelmq_model::channel_frame::Body;
use keelmq_model::{ChannelFrame, Proof, Redirect};
use keelmq_proto::{Channels, Connection};
use tokio::sync::Semaphore;
use tokio::task::JoinSet;
use tonic::{Request, Status};

use crate::door::{self, Approach, Inbound};
use crate::member::Member;

/// Streams that are served, relayed, or have yet to say what they want.
const MOST_STREAMS: usize = 4096;

#[derive(Clone)]
pub(crate) struct Service {
    member: Arc<Member>,
    places: Arc<Semaphore>,
}

impl Channels for Service {}

impl Service {
    pub(crate) fn new(member: Arc<Member>) -> Self {
        Self { member, places: Arc::new(Semaphore::new(MOST_STREAMS)) }
    }

    pub(crate) async fn serve(self, request: Request<Incoming<ChannelFrame>>) -> Result<Frames<ChannelFrame>, Status> {
        let full =
            |_| Status::resource_exhausted(format!("the member has its limit of {MOST_STREAMS} inbound channels"));
        let place = self.places.try_acquire_owned().map_err(full)?;
        let frames = door::serve(&self.member, request).await?.inspect(move |_| {
            let _kept_as_long_as_the_stream = &place;
        });
        Ok(frames.boxed())
    }
}

impl Inbound for ChannelFrame {
    type Outbound = Self;

    fn approach(&mut self) -> Result<Approach<'_>, Status> {
        if !matches!(self.body, Some(Body::Offer(_) | Body::Request(_) | Body::Ping(_))) {
            return Err(Status::invalid_argument("a channel must begin with an offer, a request or a ping"));
        }
        Ok(Approach { unreachable: &self.unreachable, peer: &mut self.peer, claim: self.proof.take().map(|it| *it) })
    }

    fn prove(&mut self, proof: Proof) {
        self.proof = Some(Box::new(proof));
    }

    fn redirect(address: &str) -> Self {
        Self { body: Some(Body::Redirect(Redirect { address: address.into() })), ..Self::default() }
    }

    /// Reading has a task of its own, as for a session.
    async fn serve_here(self, member: &Arc<Member>, term: u64, rest: Incoming<Self>) -> Frames<Self> {
        let (mut inlet, outlet) = member.router.accept_link();
        let mut reading = JoinSet::new();
        // When it ends, the driver lets go of the link, and so ends the outlet.
        reading.spawn(async move { inlet.take_in(self, rest).await });
        let frames = outlet.frames.inspect(move |_| {
            let _kept_as_long_as_the_stream = &reading;
        });
        let mut term = Some(term);
        frames.map(move |frame| Ok(Self { term: term.take().unwrap_or(0), ..frame })).boxed()
    }

    async fn call(
        connection: Connection,
        frames: impl Stream<Item = Self> + Send + 'static,
    ) -> Result<Incoming<Self>, Status> {
        connection.channel(frames).await
    }
}
