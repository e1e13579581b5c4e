//! The door of the session stream.

use std::sync::Arc;
use std::task::Poll;

use futures_util::{Stream, StreamExt, stream};
use keelmq_framing::{Frames, Incoming};
use keelmq_model::request::Call;
use keelmq_model::response::Event;
use keelmq_model::{ClientFrame, Hello, PasswordCheck, Proof, Reason, Redirect, Response, ServerFrame};
use keelmq_proto::{Connection, SESSION_KEY};
use tokio::sync::oneshot;
use tokio::task::JoinSet;
use tonic::{Request, Status};

use crate::caller::{Caller, visitor};
use crate::connection::Requests;
use crate::door::{self, Approach, Inbound, blame};
use crate::gate;
use crate::member::Member;
use crate::password::{Passwords, has_password};
use crate::routing::Active;
use crate::unary::Failure;

/// The first frame of a connection that has not signed in.
const STRANGERS_BYTES: usize = 64 << 10;
/// Its handles, holds, marks and requests, each of which takes far more memory than bytes.
const STRANGERS_ITEMS: usize = 1024;
/// A large frame keeps its share of the budget while its passwords are hashed.
const LARGE_FRAME_PASSWORDS: usize = 16;

/// A resume that has more to present than a stranger may shows its session's secret first, in the metadata.
pub(crate) async fn serve(
    member: Arc<Member>,
    request: Request<Incoming<ClientFrame>>,
) -> Result<Frames<ServerFrame>, Status> {
    let (metadata, extensions, mut rest) = request.into_parts();
    let (visitor, headers) = (visitor(&extensions).map_err(Failure::from)?, metadata.into_headers());
    let may_be_large = || async {
        if !visitor.is_signed_in() && gate::has_session(&member, &headers).await {
            visitor.sign_in();
        }
        visitor.is_signed_in()
    };
    let was_active = matches!(*member.router.active().borrow(), Active::Here { .. });
    if door::in_time(rest.next_length()).await?.is_none_or(|length| length <= STRANGERS_BYTES) || may_be_large().await {
        let first = door::in_time(rest.message()).await?.unwrap_or_default();
        if items(&first) <= STRANGERS_ITEMS || may_be_large().await {
            return door::lead(&member, visitor, first, rest).await;
        }
    }
    let answer = match (headers.contains_key(SESSION_KEY), was_active) {
        (true, true) => event(Event::Rejected(Reason::CONNECTION_BROKEN.because("the session has expired"))),
        // A standby may only be behind.
        (true, false) => ClientFrame::redirect(""),
        (false, _) => {
            return Err(Status::invalid_argument(format!(
                "before it has signed in, a client may send {STRANGERS_BYTES} bytes with {STRANGERS_ITEMS} handles \
                 and holds; a larger resume needs the metadata {SESSION_KEY}"
            )));
        }
    };
    Ok(stream::iter([Ok(answer)]).boxed())
}

fn items(frame: &ClientFrame) -> usize {
    let presented =
        |hello: &Hello| hello.holds.len() + hello.handles.iter().map(|it| 1 + it.marks.len()).sum::<usize>();
    frame.requests.len() + frame.hello.as_deref().map_or(0, presented)
}

fn event(event: Event) -> ServerFrame {
    ServerFrame { responses: vec![Response { event: Some(event) }], ..ServerFrame::default() }
}

/// Passes on the frames of a session that has been welcomed, without their passwords.
async fn pass_on(
    first: ClientFrame,
    mut rest: Incoming<ClientFrame>,
    requests: &Requests,
    passwords: &Passwords,
) -> Result<(), Status> {
    let mut next = if first == ClientFrame::default() { rest.message().await.map_err(blame)? } else { Some(first) };
    while let Some(mut frame) = next {
        // Whatever a second hello claims, it proves nothing.
        if let Some(hello) = &mut frame.hello {
            (hello.proof, hello.password) = Default::default();
        }
        let (share, mut hashes) = (rest.take_share(), 0);
        for request in &mut frame.requests {
            if let Some(Call::Command(command)) = &mut request.call
                && has_password(command)
            {
                hashes += 1;
                if share.is_some() && hashes > LARGE_FRAME_PASSWORDS {
                    let limit = format!("a frame of over 2 MiB may set {LARGE_FRAME_PASSWORDS} passwords");
                    return Err(Status::invalid_argument(limit));
                }
                Box::pin(passwords.conceal(command)).await?;
            }
        }
        requests.send_with(frame, share).await;
        requests.until_unclogged().await;
        next = rest.message().await.map_err(blame)?;
    }
    Ok(())
}

impl Inbound for ClientFrame {
    type Outbound = ServerFrame;

    fn approach(&mut self) -> Result<Approach<'_>, Status> {
        let hello = self.hello.as_mut().ok_or_else(|| Status::invalid_argument("a session must begin with a hello"))?;
        Ok(Approach { unreachable: &hello.unreachable, peer: &mut hello.peer, claim: hello.proof.take() })
    }

    fn prove(&mut self, proof: Proof) {
        self.hello.get_or_insert_default().proof = Some(proof);
    }

    fn redirect(address: &str) -> ServerFrame {
        event(Event::Redirect(Redirect { address: address.into() }))
    }

    fn is_welcome(answer: &ServerFrame) -> bool {
        matches!(answer.responses.first(), Some(Response { event: Some(Event::Welcome(_)) }))
    }

    async fn would_sign_in(&self, member: &Member) -> bool {
        let Some(hello) = self.hello.as_deref() else { return false };
        if hello.welcomed_epoch > 0 {
            return gate::knows_session(member, hello.session.clone(), hello.secret.clone()).await;
        }
        gate::sign_in(member, &mut Caller { hello: hello.clone(), is_forwarded: false }, "a session").await.is_ok()
    }

    /// Reading has a task of its own, so that a frame with a share of the budget never waits for the client to read.
    async fn serve_here(mut self, member: &Arc<Member>, term: u64, mut rest: Incoming<Self>) -> Frames<ServerFrame> {
        let mut hello = self.hello.take().unwrap_or_default();
        if hello.welcomed_epoch > 0 && !std::mem::take(&mut hello.password).is_empty() {
            hello.proof.get_or_insert_default().set_password(PasswordCheck::Skipped);
        } else if gate::check_password(member, &mut hello).await.is_err() {
            // As during an election, the client tries again until its time is up.
            return stream::iter([Ok(Self::redirect(""))]).boxed();
        }
        let ((requests, mut responses), passwords) = (member.router.connect(), member.passwords.clone());
        let (welcomed, is_welcomed) = oneshot::channel();
        let mut forward = JoinSet::new();
        forward.spawn(async move {
            requests.send_with(Self { hello: Some(hello), ..Self::default() }, rest.take_share()).await;
            is_welcomed.await.ok()?;
            // The connection stays open, or the responses might end before the client has been told why.
            pass_on(self, rest, &requests, &passwords).await.err().map(|status| (status, requests))
        });
        let mut unwelcomed = Some((member.replica.other_voters(), welcomed));
        let frames = stream::poll_fn(move |context| {
            if let Poll::Ready(Some(Ok(Some((status, _))))) = forward.poll_join_next(context) {
                return Poll::Ready(Some(Err(status)));
            }
            let mut frame = std::task::ready!(responses.poll_next(context));
            // The engine knows nothing of members.
            if let Some((standbys, welcomed)) = unwelcomed.take()
                && let Some(Response { event: Some(Event::Welcome(welcome)) }) =
                    frame.as_mut().and_then(|frame| frame.responses.first_mut())
            {
                (welcome.term, welcome.standbys) = (term, standbys);
                // The task waits for this for as long as the stream lasts.
                let _ = welcomed.send(());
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
