//! The door of the session stream.

use std::task::Poll;

use futures_util::{Stream, StreamExt, stream};
use keelmq_framing::{Frames, Incoming};
use keelmq_model::response::Event;
use keelmq_model::{ClientFrame, Redirect, Response, ServerFrame};
use keelmq_proto::Connection;
use tokio::task::JoinSet;
use tonic::Status;

use crate::door::{Approach, Inbound, blame};
use crate::member::Member;

impl Inbound for ClientFrame {
    type Outbound = ServerFrame;

    fn approach(&mut self) -> Result<Approach<'_>, Status> {
        let hello = self.hello.as_mut().ok_or_else(|| Status::invalid_argument("a session must begin with a hello"))?;
        Ok(Approach {
            unreachable: &hello.unreachable,
            peer: &mut hello.peer,
            proof: hello.proof.get_or_insert_default(),
        })
    }

    fn redirect(address: &str) -> ServerFrame {
        let event = Some(Event::Redirect(Redirect { address: address.into() }));
        ServerFrame { responses: vec![Response { event }], ..ServerFrame::default() }
    }

    /// Reading has a task of its own, so that a frame with a share of the budget never waits for the client to read.
    fn serve_here(self, member: &Member, term: u64, mut rest: Incoming<Self>) -> Frames<ServerFrame> {
        let (requests, mut responses) = member.router.connect();
        let mut forward = JoinSet::new();
        forward.spawn(async move {
            requests.send(self).await;
            loop {
                match rest.message().await {
                    Ok(Some(frame)) => requests.send_with(frame, rest.take_share()).await,
                    Ok(None) => return None,
                    // The connection stays open, or the responses might end before the client has been told why.
                    Err(status) => return Some((blame(status), requests)),
                }
                requests.until_unclogged().await;
            }
        });
        let mut standbys = Some(member.replica.other_voters());
        let frames = stream::poll_fn(move |context| {
            if let Poll::Ready(Some(Ok(Some((status, _))))) = forward.poll_join_next(context) {
                return Poll::Ready(Some(Err(status)));
            }
            let mut frame = std::task::ready!(responses.poll_next(context));
            // The engine knows nothing of members.
            if let Some(standbys) = standbys.take()
                && let Some(Response { event: Some(Event::Welcome(welcome)) }) =
                    frame.as_mut().and_then(|frame| frame.responses.first_mut())
            {
                (welcome.term, welcome.standbys) = (term, standbys);
            }
            Poll::Ready(frame.map(Ok))
        });
        frames.boxed()
    }

    async fn call(
        connection: Connection,
        frames: impl Stream<Item = Self> + Send + 'static,
    ) -> Result<Incoming<ServerFrame>, Status> {
        connection.session(frames).await
    }
}
