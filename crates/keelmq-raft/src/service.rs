//! The answering side of Raft's messages.

use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use futures_util::{StreamExt, future};
use keelmq_framing::{Framed, Frames, Incoming};
use keelmq_tls::Peer;
use openraft::raft::{TransferLeaderRequest, VoteRequest};
use parking_lot::Mutex;
use prost::Message;
use tonic::metadata::MetadataMap;
use tonic::{Extensions, Request, Response, Status, Streaming};

use crate::machine::is_damage;
use crate::member::Member;
use crate::peers::cause;
use crate::proto::replication_server::{Replication, ReplicationServer};
use crate::state_machine::Image;
use crate::types::{Raft, Types};
use crate::{formation, proto, snapshot, wire};

const COMPLAINT_INTERVAL: Duration = Duration::from_secs(60);

/// The gRPC service that the other members call.
pub type ReplicationService = Framed<ReplicationServer<Handler>>;

pub struct Handler {
    member: Arc<Member>,
    last_complaint: Mutex<Option<Instant>>,
}

pub(crate) fn service(member: Arc<Member>) -> ReplicationService {
    let handler = Arc::new(Handler { member, last_complaint: Mutex::default() });
    Framed::new(ReplicationServer::from_arc(handler.clone()), wire::MAX_MESSAGE_BYTES).serve(
        wire::APPEND_PATH,
        None,
        move |request| handler.clone().take_entries(request),
    )
}

impl Handler {
    async fn take_entries(
        self: Arc<Self>,
        request: Request<Incoming<proto::AppendRequest>>,
    ) -> Result<Frames<proto::AppendResponse>, Status> {
        let raft = self.enter(request.metadata(), request.extensions()).await?;
        let refusal = Arc::new(Mutex::new(None));
        let tripwire = Tripwire(self.member.clone());
        let requests = request.into_inner().into_stream().scan((refusal.clone(), tripwire), |(refusal, _), request| {
            let request = request.and_then(|request| Ok(wire::decode_append(request)?));
            future::ready(request.map_err(|status| *refusal.lock() = Some(status)).ok())
        });
        let responses = raft.stream_append(requests.take_until(self.member.until_stopped()));
        let responses = responses.map(|result| result.map(wire::encode_appended).map_err(unavailable));
        let refusal = futures_util::stream::iter(std::iter::from_fn(move || refusal.lock().take().map(Err)));
        Ok(responses.chain(refusal).boxed())
    }

    /// A member without TLS serves only its own machine, and believes it.
    fn check_caller(&self, extensions: &Extensions) -> Result<(), Status> {
        let (settings, peer) = (&self.member.settings, extensions.get::<Arc<Peer>>());
        if settings.tls.as_ref().is_none_or(|tls| peer.is_some_and(|peer| tls.is_member(peer))) {
            return Ok(());
        }
        let refusal = "replication needs a certificate of this queue manager";
        self.complain(peer.map_or("a caller without a certificate", |peer| &peer.subject), refusal);
        Err(Status::permission_denied(refusal))
    }

    fn complain(&self, caller: &str, cause: &str) {
        let mut last = self.last_complaint.lock();
        if last.is_none_or(|last| last.elapsed() >= COMPLAINT_INTERVAL) {
            *last = Some(Instant::now());
            tracing::warn!("refusing replication from {caller:?}: {cause}");
        }
    }

    /// The only way to Raft: the call must be meant for this very data directory, in this very queue manager.
    async fn enter(&self, metadata: &MetadataMap, extensions: &Extensions) -> Result<&Raft, Status> {
        self.check_caller(extensions)?;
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
        } else if member.unfit.is_some() {
            format!("member {name} may not use its data")
        } else if member.raft().is_none() {
            member.called.notify_one();
            return Err(unavailable("it has not joined yet, or has stopped"));
        } else {
            member.check_floor(route.floor.unwrap_or_default());
            tokio::select! {
                () = member.until_vetted() => {}
                () = member.until_stopped() => {}
            }
            return member.raft().ok_or_else(|| unavailable("it has stopped"));
        };
        self.complain(&route.sender, &mismatch);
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
    async fn describe(&self, request: Request<proto::DescribeRequest>) -> Result<Response<proto::Description>, Status> {
        self.check_caller(request.extensions())?;
        let caller = request.into_inner();
        if self.member.metrics().is_some_and(|metrics| metrics.membership_config.get_node(&caller.id).is_some()) {
            self.member.peers.note_claim(caller);
        }
        Ok(Response::new(self.member.describe()))
    }

    async fn admit(&self, request: Request<proto::AdmitRequest>) -> Result<Response<proto::AdmitResponse>, Status> {
        self.check_caller(request.extensions())?;
        // A task of its own, so that a caller that gives up cannot leave it half done.
        let admitted = tokio::spawn(formation::be_admitted(self.member.clone(), request.into_inner())).await;
        admitted.map_err(unavailable)?.map(|()| Response::new(proto::AdmitResponse {}))
    }

    async fn vote(&self, request: Request<proto::VoteRequest>) -> Result<Response<proto::VoteResponse>, Status> {
        let raft = self.enter(request.metadata(), request.extensions()).await?;
        let proto::VoteRequest { ballot, last, invited_by, trial } = request.into_inner();
        let request = VoteRequest::<Types> {
            vote: wire::vote(ballot)?,
            last_log_id: last.map(Into::into),
            leadership_transfer_from: invited_by.map(Into::into),
        };
        let (candidate, index) = (request.vote.leader_id, request.last_log_id.map_or(0, |last| last.index));
        if let Some(loss) = self.member.witness.of(candidate.node_id).shortfall(index, candidate.term) {
            return Err(Status::failed_precondition(format!(
                "the request is late, or the candidate has lost data: {loss}"
            )));
        }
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
        let raft = self.enter(request.metadata(), request.extensions()).await?;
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
        let raft = self.enter(request.metadata(), request.extensions()).await?;
        let _only_one = self.member.receiving.try_lock().map_err(|_| unavailable("another snapshot is arriving"))?;
        tracing::info!("receiving a snapshot from the active member");
        let parts = Box::pin(request.into_inner().take_until(self.member.until_stopped()));
        let received = snapshot::receive(&self.member.transfers, parts).await;
        let (vote, snapshot) = received.inspect_err(|status| tracing::warn!("snapshot dropped: {}", cause(status)))?;
        if let (Image::Received(directory), Some(machine)) = (&snapshot.snapshot, self.member.machine.upgrade()) {
            snapshot::verify(&*machine, directory, &snapshot.meta).await.map_err(|error| {
                tracing::warn!("snapshot dropped: {error}");
                if is_damage(&error) { Status::data_loss(error.to_string()) } else { unavailable(error) }
            })?;
        }
        // The log is cut before the install and moved on after it, so meanwhile it understates what this member has.
        let index = snapshot.meta.last_log_id.map_or(0, |last| last.index);
        self.member.installed.fetch_max(self.member.last_index().max(index), Relaxed);
        let response = raft.install_full_snapshot(vote, snapshot).await.map_err(unavailable)?;
        Ok(Response::new(proto::SnapshotResponse { ballot: Some(response.vote.into()) }))
    }
}
