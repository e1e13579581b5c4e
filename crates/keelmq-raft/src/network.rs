//! The calling side of Raft's messages.

use std::io;
use std::sync::Arc;
use std::time::Duration;

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{Stream, StreamExt, stream};
use keelmq_faults::Point;
use keelmq_framing::Incoming;
use keelmq_log::Log;
use openraft::errors::{RPCError, ReplicationClosed, StreamingError, Unreachable};
use openraft::network::{Backoff, RPCOption, stream_append_sequential};
use openraft::raft::{
    AppendEntriesRequest, AppendResult, SnapshotResponse, TransferLeaderRequest, TransferLeaderResponse, VoteRequest,
    VoteResponse,
};
use openraft::{EntryPayload, RaftNetworkFactory, RaftNetworkV2};
use prost::Message;
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tokio::task::JoinSet;
use tokio_stream::wrappers::ReceiverStream;
use tonic::metadata::BinaryMetadataValue;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::log_store::LogStore;
use crate::pace::Pace;
use crate::peers::{Peer, Peers, within};
use crate::state_machine::Image;
use crate::types::{Seat, Snapshot, Types, Vote};
use crate::witness::Witness;
use crate::{proto, snapshot, wire};

/// Payload sent to one member and not yet on its disk. A larger entry travels alone.
const FLIGHT_BYTES: usize = 16 << 20;
const FLIGHT_REQUESTS: usize = 64;
/// Frees a call that a live connection will never answer. Raft's own timers do not wait for it.
const CALL_TIMEOUT: Duration = Duration::from_secs(3);

type Reply<T> = Result<T, RPCError<Types>>;

#[derive(Clone)]
pub(crate) struct Network {
    pub peers: Arc<Peers>,
    pub witness: Arc<Witness>,
    pub identity: u128,
    pub sender: String,
    pub log: LogStore,
}

impl RaftNetworkFactory<Types> for Network {
    type Network = Link;

    async fn new_client(&mut self, id: u64, seat: &Seat) -> Link {
        Link { network: self.clone(), id, seat: seat.clone(), for_heartbeats: false, heartbeats: None.into() }
    }

    async fn new_heartbeat_client(&mut self, id: u64, seat: &Seat) -> Link {
        Link { for_heartbeats: true, ..self.new_client(id, seat).await }
    }
}

/// A member as Raft knows it: a peer, for as long as that peer has this id.
pub(crate) struct Target<'a> {
    pub peer: Arc<Peer>,
    pub id: u64,
    pub network: &'a Network,
}

impl<'a> Target<'a> {
    pub(crate) fn request<T>(&self, message: T) -> Request<T> {
        let route = proto::Route {
            protocol: wire::PROTOCOL,
            identity: wire::identity_bytes(self.network.identity),
            target: self.id,
            sender: self.network.sender.clone(),
            floor: Some(self.network.witness.of(self.id)),
        };
        let mut request = Request::new(message);
        request.metadata_mut().insert_bin(wire::ROUTE_KEY, BinaryMetadataValue::from_bytes(&route.encode_to_vec()));
        request
    }

    fn failed(&self, status: Status) -> RPCError<Types> {
        failed(&self.peer, self.id, status)
    }

    async fn open(&self, channel: &Channel) -> Result<Appends, Status> {
        let (requests, queued) = mpsc::channel(FLIGHT_REQUESTS);
        let request = self.request(ReceiverStream::new(queued));
        let call = keelmq_framing::call(channel.clone(), wire::APPEND_PATH, request, wire::MAX_MESSAGE_BYTES);
        Ok(Appends { requests, responses: within(CALL_TIMEOUT, call).await? })
    }

    async fn vote(&self, request: VoteRequest<Types>, trial: bool) -> Reply<VoteResponse<Types>> {
        let term = request.vote.leader_id.term;
        let request = self.request(proto::VoteRequest {
            ballot: Some(request.vote.into()),
            last: request.last_log_id.map(Into::into),
            invited_by: request.leadership_transfer_from.map(Into::into),
            trial,
        });
        let call = async {
            let response = self.peer.client().vote(request).await?.into_inner();
            if response.granted && !trial {
                self.network.witness.note([proto::Floor { id: self.id, index: 0, term }]);
            }
            Ok(VoteResponse::new(wire::vote(response.ballot)?, response.last.map(Into::into), response.granted))
        };
        within(CALL_TIMEOUT, call).await.map_err(|status| self.failed(status))
    }

    /// Sends without waiting for answers, up to the limit of what may be in flight.
    async fn pipeline(
        self,
        input: impl Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    ) -> Reply<BoxStream<'a, Reply<AppendResult<Types>>>> {
        let Appends { requests, responses } =
            self.open(&self.peer.entries).await.map_err(|status| self.failed(status))?;
        let (sent, unanswered) = mpsc::channel(FLIGHT_REQUESTS);
        // A task of its own: `input` holds a lock while it reads the log, and must not be left half polled by a
        // connection that has stalled. Dropping the set ends the task.
        let mut feeder = JoinSet::new();
        let (id, log, pace) = (self.id, &self.network.log, Pace::default());
        feeder.spawn(feed(log.log.clone(), input, requests, sent, pace.clone()));
        let answers = stream::unfold((responses, unanswered, feeder, self.peer, pace), move |mut state| async move {
            let response = state.0.message().await.transpose()?;
            drop(state.1.try_recv());
            let result = response.and_then(|response| Ok(wire::decode_appended(response)?));
            if let Ok(Ok(Some(matched))) = &result {
                state.4.answered(log.is_committed(matched.index));
            }
            Some((result.map_err(|status| failed(&state.3, id, status)), state))
        });
        Ok(answers.boxed())
    }
}

fn failed(peer: &Peer, id: u64, status: Status) -> RPCError<Types> {
    peer.failed(id, &status);
    Unreachable::from_string(status.message()).into()
}

async fn feed(
    log: Log,
    mut input: impl Stream<Item = AppendEntriesRequest<Types>> + Unpin,
    requests: mpsc::Sender<proto::AppendRequest>,
    sent: mpsc::Sender<OwnedSemaphorePermit>,
    pace: Pace,
) -> Option<()> {
    let window = Arc::new(Semaphore::new(FLIGHT_BYTES));
    let mut first = true;
    while let Some(request) = input.next().await {
        // A stream's first request may be a probe, which needs its answer. After that, one without entries only
        // announces a commit, which the next entry or heartbeat does for free. openraft matches answers by log id,
        // not by count, and dates an answer by the earliest request that it could belong to, so it misses nothing.
        if !std::mem::take(&mut first) && request.entries.is_empty() {
            continue;
        }
        if keelmq_faults::is_armed(Point::LoggedOnLeaderAlone) {
            die_when_logged(&log, &request).await;
        }
        let request = wire::encode_append(request).inspect_err(|error| tracing::error!("{error}")).ok()?;
        let bytes = request.entries.iter().map(|entry| entry.payload.len()).sum::<usize>().min(FLIGHT_BYTES);
        sent.send(window.clone().acquire_many_owned(bytes as u32).await.ok()?).await.ok()?;
        requests.send(request).await.ok()?;
        pace.sent(bytes).await;
    }
    Some(())
}

/// Keeps a client's entry from every other member, and dies once it is on this one's disk.
async fn die_when_logged(log: &Log, request: &AppendEntriesRequest<Types>) {
    if request.entries.iter().any(|entry| matches!(entry.payload, EntryPayload::Normal(_))) {
        // An empty append is answered after all earlier ones.
        drop(log.append(Vec::new(), Box::new(|_| keelmq_faults::die("LoggedOnLeaderAlone"))));
        std::future::pending().await
    }
}

struct Appends {
    requests: mpsc::Sender<proto::AppendRequest>,
    responses: Incoming<proto::AppendResponse>,
}

impl Appends {
    async fn exchange(&mut self, request: AppendEntriesRequest<Types>) -> Result<AppendResult<Types>, Status> {
        let ended = || Status::unavailable("the stream ended");
        self.requests.send(wire::encode_append(request)?).await.map_err(|_| ended())?;
        Ok(wire::decode_appended(self.responses.message().await?.ok_or_else(ended)?)?)
    }
}

pub(crate) struct Link {
    network: Network,
    id: u64,
    seat: Seat,
    for_heartbeats: bool,
    /// Heartbeats share one stream: a beat is one frame each way, and the standby notices at once when it breaks.
    /// The mutex is never locked; it makes the link `Sync`.
    heartbeats: parking_lot::Mutex<Option<Appends>>,
}

impl Link {
    /// Found anew for each call, because the member may have moved.
    fn target(&self) -> Result<Target<'_>, Unreachable<Types>> {
        let peer = self.network.peers.resolve(self.id, &self.seat);
        let peer = peer.ok_or_else(|| Unreachable::from_string("no address is known for this member"))?;
        Ok(Target { peer, id: self.id, network: &self.network })
    }
}

impl RaftNetworkV2<Types> for Link {
    type SnapshotData = Image;

    async fn append_entries(
        &mut self,
        request: AppendEntriesRequest<Types>,
        _: RPCOption,
    ) -> Reply<AppendResult<Types>> {
        let open = self.heartbeats.get_mut().take();
        let target = self.target()?;
        let mut appends = match open {
            Some(appends) => appends,
            None => target.open(&target.peer.control).await.map_err(|status| target.failed(status))?,
        };
        let result = within(CALL_TIMEOUT, appends.exchange(request)).await.map_err(|status| target.failed(status))?;
        target.peer.answered(target.id);
        *self.heartbeats.get_mut() = result.is_ok().then_some(appends);
        Ok(result)
    }

    fn stream_append<'s, S>(
        &'s mut self,
        input: S,
        option: RPCOption,
    ) -> BoxFuture<'s, Reply<BoxStream<'s, Reply<AppendResult<Types>>>>>
    where
        S: Stream<Item = AppendEntriesRequest<Types>> + Send + Unpin + 'static,
    {
        if self.for_heartbeats {
            return stream_append_sequential(self, input, option);
        }
        Box::pin(async move { self.target()?.pipeline(input).await })
    }

    async fn vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Reply<VoteResponse<Types>> {
        self.target()?.vote(request, false).await
    }

    async fn pre_vote(&mut self, request: VoteRequest<Types>, _: RPCOption) -> Reply<VoteResponse<Types>> {
        self.target()?.vote(request, true).await
    }

    async fn transfer_leader(
        &mut self,
        request: TransferLeaderRequest<Types>,
        _: RPCOption,
    ) -> Reply<TransferLeaderResponse<Types>> {
        let target = self.target()?;
        let request = target.request(proto::TransferRequest {
            from: Some((*request.from_leader()).into()),
            to: *request.to_node_id(),
            last: request.last_log_id().map(|id| (*id).into()),
        });
        // openraft only logs a refusal, so one arrives here as a failed call.
        let reply = within(CALL_TIMEOUT, target.peer.client().transfer(request)).await;
        reply.map(|_| Ok(())).map_err(|status| Unreachable::from_string(status.message()).into())
    }

    async fn full_snapshot(
        &mut self,
        vote: Vote,
        snapshot: Snapshot,
        cancel: impl Future<Output = ReplicationClosed> + Send + 'static,
        _: RPCOption,
    ) -> Result<SnapshotResponse<Types>, StreamingError<Types>> {
        let target = self.target()?;
        tokio::select! {
            closed = cancel => Err(closed.into()),
            sent = snapshot::send(&target, vote, snapshot) => {
                sent.map(SnapshotResponse::new).map_err(|error: io::Error| Unreachable::new(&error).into())
            }
        }
    }

    fn backoff(&self) -> Option<Backoff> {
        // Short, because a member that has just come back may be needed for the very next commit.
        Some(Backoff::new(pauses(Duration::from_millis(25))))
    }
}

/// Pauses between attempts: 2 ms, doubling up to `longest`, without end.
pub(crate) fn pauses(longest: Duration) -> impl Iterator<Item = Duration> + Send {
    std::iter::successors(Some(Duration::from_millis(2)), move |pause| Some(longest.min(*pause * 2)))
}

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;
    use crate::types::{Entry, Payload};

    fn request(index: u64, bytes: Option<usize>) -> AppendEntriesRequest<Types> {
        let entry = |bytes| Entry {
            log_id: wire::log_id(1, 1, index + 1),
            payload: EntryPayload::Normal(Payload::Loaded(vec![0; bytes].into())),
        };
        let (vote, prev_log_id) = (Vote::new_committed(1, 1), Some(wire::log_id(1, 1, index)));
        AppendEntriesRequest { vote, prev_log_id, entries: bytes.map(entry).into_iter().collect(), leader_commit: None }
    }

    #[tokio::test]
    async fn feeding_skips_bare_commits_and_bounds_what_is_in_flight() {
        let half = Some(FLIGHT_BYTES / 2);
        let sizes = [None, None, half, None, half, Some(1), Some(FLIGHT_BYTES + 1)];
        let input = stream::iter((0..).zip(sizes)).map(|(index, bytes)| request(index, bytes));
        let ((requests, mut wire), (sent, mut unanswered)) = (mpsc::channel(8), mpsc::channel(8));
        let log = Log::open_on(keelmq_log::faults::FaultyDisk::new(1), <_>::default()).unwrap();
        let mut feeding = Box::pin(feed(log, input, requests, sent, Pace::default()));
        let mut after_answers = |answers| {
            (0..answers).for_each(|_| drop(unanswered.try_recv().unwrap()));
            (&mut feeding).now_or_never();
            std::iter::from_fn(|| wire.try_recv().ok()).map(|it| it.previous.unwrap().index).collect::<Vec<_>>()
        };
        assert_eq!(after_answers(0), [0, 2, 4]);
        assert_eq!(after_answers(2), [5]);
        assert_eq!(after_answers(1), [0u64; 0]);
        assert_eq!(after_answers(1), [6]);
    }

    #[test]
    fn a_malformed_append_is_refused() {
        let sound = wire::encode_append(request(4, Some(3))).unwrap();
        wire::decode_append(sound.clone()).unwrap();
        let faults: [fn(&mut proto::AppendRequest); 6] = [
            |it| it.ballot = None,
            |it| it.ballot.as_mut().unwrap().committed = false,
            |it| it.entries[0].index += 1,
            |it| it.entries[0].term -= 1,
            |it| it.entries[0].term += 1,
            |it| it.entries[0].kind = 9,
        ];
        for fault in faults {
            let mut request = sound.clone();
            fault(&mut request);
            assert_eq!(wire::decode_append(request).unwrap_err().kind(), io::ErrorKind::InvalidData);
        }
    }
}
