//! What the doors of sessions and channels share: a stream is served here, redirected, or relayed to the active member.

use std::error::Error as _;
use std::net::IpAddr;
use std::time::Duration;

use futures_util::{Stream, StreamExt, stream};
use keelmq_framing::{Frames, Incoming};
use keelmq_model::{Proof, Standing, WatchRequest};
use keelmq_proto::Connection;
use prost::Message;
use tokio::time::{Instant, timeout, timeout_at};
use tonic::{Code, Request, Status};

use crate::member::Member;
use crate::routing::Active;

const FIRST_FRAME_TIMEOUT: Duration = Duration::from_secs(10);
/// A caller waits here for the result of an election, so that it need not poll. It then tries another member.
const ELECTION_WAIT: Duration = Duration::from_millis(300);

/// What a stream's first frame says about its way here.
pub(crate) struct Approach<'a> {
    pub(crate) unreachable: &'a str,
    pub(crate) peer: &'a mut String,
    pub(crate) proof: &'a mut Proof,
}

/// Of anyone who reaches a member that has no certificate.
pub(crate) fn local_proof() -> Proof {
    Proof { standing: Standing::Local.into(), ..Proof::default() }
}

/// A frame that comes in through a door.
pub(crate) trait Inbound: Message + Default + 'static {
    type Outbound: Message + Default + 'static;

    /// Fails if a stream cannot begin with this frame.
    fn approach(&mut self) -> Result<Approach<'_>, Status>;

    fn redirect(address: &str) -> Self::Outbound;

    fn serve_here(self, member: &Member, term: u64, rest: Incoming<Self>) -> Frames<Self::Outbound>;

    /// Opens such a stream at another member.
    fn call(
        connection: Connection,
        frames: impl Stream<Item = Self> + Send + 'static,
    ) -> impl Future<Output = Result<Incoming<Self::Outbound>, Status>> + Send;
}

pub(crate) async fn serve<F: Inbound>(
    member: &Member,
    request: Request<Incoming<F>>,
) -> Result<Frames<F::Outbound>, Status> {
    let source = request.remote_addr().map(|address| address.ip().to_canonical());
    let mut rest = request.into_inner();
    let first = timeout(FIRST_FRAME_TIMEOUT, rest.message()).await;
    let first = first.map_err(|_| Status::deadline_exceeded("no first frame came"))?;
    let mut first = first.map_err(blame)?.unwrap_or_default();
    let Approach { unreachable, peer, proof } = first.approach()?;
    *proof = local_proof();
    if peer.is_empty() || !is_from_a_member(member, source).await {
        *peer = source.map(|source| source.to_string()).unwrap_or_default();
    }
    let redirect = |address: &str| Ok(stream::iter([Ok(F::redirect(address))]).boxed());
    let deadline = Instant::now() + ELECTION_WAIT;
    let mut failed = Active::Unknown;
    while let Ok(active) = timeout_at(deadline, member.router.await_active(&failed)).await {
        match &active {
            Active::Here { term } => return Ok(first.serve_here(member, *term, rest)),
            Active::At { address, .. } if address != unreachable => return redirect(address),
            Active::At { address, .. } => {
                // An active member that is frozen accepts connections, but the caller has just given up on it.
                let replaced = member.router.await_active(&active);
                let reached = async {
                    let connection = Connection::open(address).await.ok()?;
                    connection.queue_manager().watch(WatchRequest {}).await.ok().map(|_| connection)
                };
                let connection = tokio::select! { connection = reached => connection, _ = replaced => None };
                if let Some(connection) = connection {
                    return relay(member, active, connection, first, rest).await;
                }
            }
            Active::Unknown => {}
        }
        failed = active;
    }
    redirect("")
}

/// Only a member that relays is believed about where a stream comes from.
async fn is_from_a_member(member: &Member, source: Option<IpAddr>) -> bool {
    let Some(source) = source else { return false };
    // A connection to any loopback address comes from the first one.
    let matches = |known: IpAddr| known == source || known.is_loopback() && source.is_loopback();
    for address in member.replica.other_voters() {
        if let Ok(Ok(mut resolved)) = timeout(ELECTION_WAIT, tokio::net::lookup_host(address)).await
            && resolved.any(|known| matches(known.ip().to_canonical()))
        {
            return true;
        }
    }
    false
}

async fn relay<F: Inbound>(
    member: &Member,
    active: Active,
    connection: Connection,
    first: F,
    rest: Incoming<F>,
) -> Result<Frames<F::Outbound>, Status> {
    let rest = tokio_stream::StreamExt::map_while(rest.into_stream(), Result::ok);
    let answers = F::call(connection, stream::iter([first]).chain(rest)).await?.into_stream();
    let mut watcher = member.router.active();
    let replaced = async move { watcher.wait_for(|now| *now != active).await.is_ok() };
    Ok(answers.take_until(replaced).boxed())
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
