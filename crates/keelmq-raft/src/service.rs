//! The answering side of Raft's messages.

use std::sync::Arc;
use std::time::{Duration, Instant};

use futures_util::stream::BoxStream;
use futures_util::{StreamExt, future};
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Request, Response, Status, Streaming};

use crate::member::Member;
use crate::peers::cause;
use crate::proto::replication_server::{Replication, ReplicationServer};
use crate::types::Raft;
use crate::{proto, snapshot, wire};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// The gRPC service that the other members call.
pub type ReplicationService = ReplicationServer<Handler>;

pub struct Handler {
    member: Arc<Member>,
    last_complaint: Mutex<Option<Instant>>,
}

pub(crate) fn service(member: Arc<Member>) -> ReplicationService {
    ReplicationServer::new(Handler { member, last_complaint: Mutex::default() })
        .max_decoding_message_size(wire::MAX_MESSAGE_BYTES)
}

impl Handler {
    /// The only way to Raft: the call must be meant for this very data directory, in this very queue manager.
    fn admit(&self, metadata: &MetadataMap) -> Result<&Raft, Status> {
        let route = metadata.get_bin(wire::ROUTE_KEY).and_then(|value| value.to_bytes().ok());
        let route = route.and_then(|route| proto::Route::decode(route).ok());
        let route = route.ok_or_else(|| Status::invalid_argument("the call does not say which member it is for"))?;
        let member = &self.member;
        let name = &member.settings.name;
        let mismatch = if route.protocol != wire::PROTOCOL {
            format!("member {name} speaks replication protocol {}, not {}", wire::PROTOCOL, route.protocol)
        } else if member.identity().is_some_and(|identity| route.identity != identity.to_be_bytes()[..]) {
            format!("member {name} belongs to another queue manager, named {}", member.settings.queue_manager)
        } else if route.target != member.id {
            format!(
                "member {name} is not the one that was called: it has a new data directory, or the address is wrong"
            )
        } else {
            return member.raft().ok_or_else(|| {
                member.called.notify_one();
                Status::unavailable("it has not joined yet, or has stopped")
            });
        };
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("refusing replication from {:?}: {mismatch}", route.sender);
        }
        Err(Status::failed_precondition(mismatch))
    }
}

fn unavailable(error: impl ToString) -> Status {
    Status::unavailable(error.to_string())
}

/// Reports the end of an append stream, however it comes.
struct Tripwire(Arc<Member>);

impl Drop for Tripwire {
    fn drop(&mut self) {
        self.0.stream_ended.notify_one();
    }
}

#[tonic::async_trait]
impl Replication for Handler {
    type AppendStream = BoxStream<'static, Result<proto::AppendResponse, Status>>;

    async fn describe(&self, _: Request<proto::DescribeRequest>) -> Result<Response<proto::Description>, Status> {
        Ok(Response::new(self.member.describe()))
    }

    async fn append(
        &self,
        request: Request<Streaming<proto::AppendRequest>>,
    ) -> Result<Response<Self::AppendStream>, Status> {
        let raft = self.admit(request.metadata())?;
        let refusal = Arc::new(Mutex::new(None));
        let tripwire = Tripwire(self.member.clone());
        let requests = request.into_inner().scan((refusal.clone(), tripwire), |(refusal, _), request| {
            let request = request.and_then(|request| Ok(wire::decode_append(request)?));
            future::ready(request.map_err(|status| *refusal.lock() = Some(status)).ok())
        });
        let responses = raft.stream_append(requests.take_until(self.member.until_stopped()));
        let responses = responses.map(|result| result.map(wire::encode_appended).map_err(unavailable));
        let refusal = futures_util::stream::iter(std::iter::from_fn(move || refusal.lock().take().map(Err)));
        Ok(Response::new(responses.chain(refusal).boxed()))
    }

    async fn vote(&self, request: Request<proto::VoteRequest>) -> Result<Response<proto::VoteResponse>, Status> {
        let raft = self.admit(request.metadata())?;
        let proto::VoteRequest { ballot, last, invited_by, trial } = request.into_inner();
        let request = VoteRequest {
            vote: wire::vote(ballot)?,
            last_log_id: last.map(Into::into),
            leadership_transfer_from: invited_by.map(Into::into),
        };
        let _voting = self.member.voting.lock().await;
        let response = if trial { raft.pre_vote(request).await } else { raft.vote(request).await };
        let response = response.map_err(unavailable)?;
        Ok(Response::new(proto::VoteResponse {
            ballot: Some(response.vote.into()),
            last: response.last_log_id.map(Into::into),
            granted: response.vote_granted,
        }))
    }

    async fn transfer(
        &self,
        request: Request<proto::TransferRequest>,
    ) -> Result<Response<proto::TransferResponse>, Status> {
        let raft = self.admit(request.metadata())?;
        let proto::TransferRequest { from, to, last } = request.into_inner();
        let request = TransferLeaderRequest::new(wire::leader_vote(from)?, to, last.map(Into::into));
        let outcome = raft.handle_transfer_leader(request).await.map_err(unavailable)?;
        outcome.map_err(|refusal| Status::aborted(refusal.to_string()))?;
        Ok(Response::new(proto::TransferResponse {}))
    }

    async fn snapshot(
        &self,
        request: Request<Streaming<proto::SnapshotPart>>,
    ) -> Result<Response<proto::SnapshotResponse>, Status> {
        let raft = self.admit(request.metadata())?;
        let _only_one = self.member.receiving.try_lock().map_err(|_| unavailable("another snapshot is arriving"))?;
        tracing::info!("receiving a snapshot from the active member");
        let parts = Box::pin(request.into_inner().take_until(self.member.until_stopped()));
        let received = snapshot::receive(&self.member.transfers, parts).await;
        let (vote, snapshot) = received.inspect_err(|status| tracing::warn!("snapshot dropped: {}", cause(status)))?;
        let response = raft.install_full_snapshot(vote, snapshot).await.map_err(unavailable)?;
        Ok(Response::new(proto::SnapshotResponse { ballot: Some(response.vote.into()) }))
    }
}
