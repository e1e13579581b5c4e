//! What the doors of sessions and channels share: a stream is served here, redirected, or relayed to the active member.

use std::error::Error as _;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use keelmq_framing::{Frames, Incoming};
use keelmq_model::Proof;
use keelmq_proto::Connection;
use prost::Message;
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Request, Status};

use crate::caller::{establish, visitor};
use crate::member::Member;
use crate::port::Visitor;
use crate::relay::Relay;
use crate::routing::Active;
use crate::unary::Failure;

const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// A caller waits here for the result of an election, so that it need not poll. It then tries another member.
const ELECTION_WAIT: Duration = Duration::from_millis(300);

/// What a stream's first frame says about its way here.
pub(crate) struct Approach<'a> {
    pub(crate) unreachable: &'a str,
    pub(crate) peer: &'a mut String,
    /// The proof that it came with, taken out of it.
    pub(crate) claim: Option<Proof>,
}

/// A frame that comes in through a door.
pub(crate) trait Inbound: Message + Default + 'static {
    type Outbound: Message + Default + 'static;

    /// Fails if a stream cannot begin with this frame.
    fn approach(&mut self) -> Result<Approach<'_>, Status>;

    fn prove(&mut self, proof: Proof);

    fn redirect(address: &str) -> Self::Outbound;

    /// Whether a stream's first answer shows that its caller has signed in.
    fn is_welcome(_answer: &Self::Outbound) -> bool {
        false
    }

    /// Whether this first frame would sign in, by what this member has applied of the log.
    fn would_sign_in(&self, _member: &Member) -> impl Future<Output = bool> + Send {
        std::future::ready(false)
    }

    fn serve_here(
        self,
        member: &Arc<Member>,
        term: u64,
        rest: Incoming<Self>,
    ) -> impl Future<Output = Frames<Self::Outbound>> + Send;

    /// Opens such a stream at another member.
    fn call(
        connection: Connection,
        frames: impl Stream<Item = Self> + Send + 'static,
    ) -> impl Future<Output = Result<Incoming<Self::Outbound>, Status>> + Send;
}

pub(crate) async fn serve<F: Inbound>(
    member: &Arc<Member>,
    request: Request<Incoming<F>>,
) -> Result<Frames<F::Outbound>, Status> {
    let visitor = visitor(request.extensions()).map_err(Failure::from)?;
    let mut rest = request.into_inner();
    let first = in_time(rest.message()).await?.unwrap_or_default();
    lead(member, visitor, first, rest).await
}

/// For the wait for a stream's first frame.
pub(crate) async fn in_time<T>(reading: impl Future<Output = Result<T, Status>>) -> Result<T, Status> {
    let read = timeout(FIRST_FRAME_TIMEOUT, reading).await;
    read.map_err(|_| Status::deadline_exceeded("no first frame came"))?.map_err(blame)
}

pub(crate) async fn lead<F: Inbound>(
    member: &Arc<Member>,
    visitor: Arc<Visitor>,
    first: F,
    rest: Incoming<F>,
) -> Result<Frames<F::Outbound>, Status> {
    let answers = find_active(member, &visitor, first, rest).await?;
    if visitor.is_signed_in() {
        return Ok(answers);
    }
    let mut waiting = Some(visitor);
    let note_welcome = move |answer: &Result<_, _>| {
        if let Some(visitor) = waiting.take().filter(|_| answer.as_ref().is_ok_and(F::is_welcome)) {
            visitor.sign_in();
        }
    };
    Ok(answers.inspect(note_welcome).boxed())
}

async fn find_active<F: Inbound>(
    member: &Arc<Member>,
    visitor: &Arc<Visitor>,
    mut first: F,
    rest: Incoming<F>,
) -> Result<Frames<F::Outbound>, Status> {
    let Approach { unreachable, peer, claim } = first.approach()?;
    let (unreachable, proof) = (unreachable.to_owned(), establish(member, visitor, claim, peer));
    first.prove(proof);
    let must_relay = |address: &str| address == unreachable || visitor.is_confined;
    let redirect = |address: &str| Ok(stream::iter([Ok(F::redirect(address))]).boxed());
    let deadline = Instant::now() + ELECTION_WAIT;
    let mut failed = Active::Unknown;
    while let Ok(active) = timeout_at(deadline, member.router.await_active(&failed)).await {
        match &active {
            Active::Here { term } => return Ok(first.serve_here(member, *term, rest).await),
            Active::At { address, .. } if !must_relay(address) => return redirect(address),
            Active::At { address, .. } => {
                let Some(relay) = Relay::admit(member, visitor, &first).await else { break };
                // An active member that is frozen accepts connections, but the caller has just given up on it.
                let replaced = member.router.await_active(&active);
                let reached = member.relays.reach(&member.dialer, address);
                let connection = tokio::select! { connection = reached => connection, _ = replaced => None };
                if let Some(connection) = connection {
                    return relay.run(member, active, connection, first, rest).await;
                }
            }
            Active::Unknown => {}
        }
        failed = active;
    }
    redirect("")
}

/// Tells a frame that we cannot read, which sending again would not mend, from a broken connection.
pub(crate) fn blame(status: Status) -> Status {
    match status.code() {
        Code::OutOfRange => Status::invalid_argument(format!("the frame is too large: {}", status.message())),
        Code::Internal if status.source().is_none() => {
            Status::invalid_argument(format!("the frame is malformed: {}", status.message()))
        }
        _ => status,
    }
}
