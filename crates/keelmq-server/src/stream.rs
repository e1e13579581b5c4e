//! The door of the session stream: served here, redirected, or relayed to the active member.

use std::error::Error as _;
use std::task::Poll;
use std::time::Duration;

use futures_util::stream::{self, BoxStream};
use futures_util::{FutureExt, StreamExt};
use keelmq_model::response::Event;
use keelmq_model::{ClientFrame, Redirect, Response, ServerFrame};
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Status, Streaming};

use crate::member::Member;
use crate::routing::Active;

const HELLO_TIMEOUT: Duration = Duration::from_secs(10);
/// A client waits here for the result of an election, so that it need not poll. It then tries another member.
const ELECTION_WAIT: Duration = Duration::from_millis(300);

type Frames = BoxStream<'static, Result<ServerFrame, Status>>;

pub(crate) async fn serve(member: &Member, mut incoming: Streaming<ClientFrame>) -> Result<Frames, Status> {
    let first = timeout(HELLO_TIMEOUT, incoming.message()).await;
    let first = first.map_err(|_| Status::deadline_exceeded("no hello came"))?.map_err(blame)?.unwrap_or_default();
    let Some(hello) = &first.hello else { return Err(Status::invalid_argument("a session must begin with a hello")) };
    let deadline = Instant::now() + ELECTION_WAIT;
    let mut failed = Active::Unknown;
    while let Ok(active) = timeout_at(deadline, member.router.await_active(&failed)).await {
        match &active {
            Active::Here { term } => return Ok(serve_here(member, *term, first, incoming)),
            Active::At { address, .. } if *address != hello.unreachable => return Ok(redirect(address)),
            Active::At { address, .. } => {
                // An active member that is frozen accepts connections, but the client has just given up on it.
                let replaced = member.router.await_active(&active);
                let reached = async {
                    let mut client = keelmq_proto::connect(address).await.ok()?;
                    client.watch(keelmq_model::WatchRequest {}).await.ok().map(|_| client)
                };
                let client = tokio::select! { client = reached => client, _ = replaced => None };
                if let Some(client) = client {
                    return relay(member, active, client, first, incoming).await;
                }
            }
            Active::Unknown => {}
        }
        failed = active;
    }
    Ok(redirect(""))
}

fn redirect(address: &str) -> Frames {
    let responses = vec![Response { event: Some(Event::Redirect(Redirect { address: address.into() })) }];
    stream::iter([Ok(ServerFrame { responses })]).boxed()
}

/// One task serves both directions, so a client that does not read is not read from either.
fn serve_here(member: &Member, term: u64, first: ClientFrame, mut incoming: Streaming<ClientFrame>) -> Frames {
    let (requests, mut responses) = member.router.connect();
    let mut forward = Box::pin(async move {
        requests.send(first).await;
        while let Some(frame) = incoming.message().await.map_err(blame)? {
            requests.send(frame).await;
        }
        Ok(())
    })
    .fuse();
    let mut standbys = Some(member.replica.other_voters());
    let frames = stream::poll_fn(move |context| {
        if let Poll::Ready(Err(status)) = forward.poll_unpin(context) {
            return Poll::Ready(Some(Err(status)));
        }
        let mut frame = std::task::ready!(responses.poll_recv(context));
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

async fn relay(
    member: &Member,
    active: Active,
    mut client: keelmq_proto::QueueManagerClient,
    first: ClientFrame,
    incoming: Streaming<ClientFrame>,
) -> Result<Frames, Status> {
    let requests = tokio_stream::StreamExt::map_while(incoming, Result::ok);
    let responses = client.session(stream::iter([first]).chain(requests)).await?.into_inner();
    let mut watcher = member.router.active();
    let replaced = async move { watcher.wait_for(|now| *now != active).await.is_ok() };
    Ok(responses.take_until(replaced).boxed())
}

/// Tells a frame that we cannot read, which sending again would not mend, from a broken connection.
fn blame(status: Status) -> Status {
    match status.code() {
        Code::OutOfRange => Status::invalid_argument(format!("the frame is too large: {}", status.message())),
        Code::Internal if status.source().is_none() => {
            Status::invalid_argument(format!("the frame is malformed: {}", status.message()))
        }
        _ => status,
    }
}
