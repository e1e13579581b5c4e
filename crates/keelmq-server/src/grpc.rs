//! The gRPC port, which clients and the other members share.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use keelmq_framing::{Budget, Framed, Frames, Incoming};
use keelmq_model::{
    AcknowledgeRequest, AcknowledgeResponse, ChangeMembersRequest, ChangeMembersResponse, ClientFrame, CopyChunk,
    CopyRequest, GetRequest, GetResponse, PutRequest, PutResponse, Reason, StatusRequest, StatusResponse,
    SwitchoverRequest, SwitchoverResponse, WatchRequest, WatchResponse, limits,
};
use keelmq_proto::{CHANNEL_PATH, ChannelsServer, PUT_PATH, QueueManager, QueueManagerServer, SESSION_PATH};
use tokio::net::TcpListener;
use tokio::runtime::Handle;
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tonic::transport::Server;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;

use crate::listener::Listener;
use crate::member::Member;
use crate::routing::Active;
use crate::unary::{Call, Failure, Unary};
use crate::{Error, door, link, status};

const STREAMS_PER_CONNECTION: u32 = 1024;
/// The large frames of sessions and channels that are arriving or being logged. Others wait their turn.
const LARGE_FRAMES_BYTES: u32 = 128 << 20;
/// The large unary puts in progress. Others are refused.
const LARGE_PUTS_BYTES: u32 = 256 << 20;
const REQUEST_END_WAIT: Duration = Duration::from_secs(1);
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn serve(member: Arc<Member>, listener: TcpListener, crowd: Handle) -> Error {
    // A socket is watched by the runtime that it was registered in.
    let listener = match listener.into_std().and_then(TcpListener::from_std) {
        Ok(listener) => listener,
        Err(cause) => return Error::Runtime(cause),
    };
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(keelmq_proto::FILE_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (Ok(reflection), Ok(older_reflection)) = (reflection().build_v1(), reflection().build_v1alpha()) else {
        return Error::Stopped("gRPC reflection");
    };
    let service = Arc::new(Service { member: member.clone(), unary: Unary::new(member.clone()) });
    let (large, sessions, links) =
        (Budget::new(LARGE_FRAMES_BYTES), member.clone(), link::Service::new(member.clone()));
    let clients = Framed::new(QueueManagerServer::from_arc(service.clone()), limits::FRAME_BYTES)
        .serve(PUT_PATH, Some(Budget::refusing(LARGE_PUTS_BYTES, too_many_large_puts)), move |request| {
            service.clone().serve_put(request)
        })
        .serve(SESSION_PATH, Some(large.clone()), move |request: Request<Incoming<ClientFrame>>| {
            let member = sessions.clone();
            async move { door::serve(&member, request).await }
        });
    let channels = Framed::new(ChannelsServer::new(links.clone()), limits::FRAME_BYTES).serve(
        CHANNEL_PATH,
        Some(large),
        move |request| links.clone().serve(request),
    );
    let server = Server::builder()
        .initial_stream_window_size(keelmq_proto::WINDOW_BYTES)
        .initial_connection_window_size(keelmq_proto::WINDOW_BYTES)
        .max_frame_size(keelmq_proto::HTTP2_FRAME_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(keelmq_proto::PING_INTERVAL))
        .http2_keepalive_timeout(Some(keelmq_proto::PING_TIMEOUT))
        .add_service(clients)
        .add_service(channels)
        .add_service(member.replica.service())
        .add_service(health_service)
        .add_service(reflection)
        .add_service(older_reflection);
    let (first, others) = Listener::new(listener).divide();
    let mut crowd_server = tokio::task::JoinSet::new();
    crowd_server.spawn_on(server.clone().serve_with_incoming(others), &crowd);
    let report_health = async {
        let mut reported = None;
        loop {
            let status = if member.replica.is_ready() { ServingStatus::Serving } else { ServingStatus::NotServing };
            if reported.replace(status) != Some(status) {
                for service in ["", keelmq_proto::queue_manager_server::SERVICE_NAME] {
                    health.set_service_status(service, status).await;
                }
            }
            // Soon after the start, whoever started us is waiting.
            tokio::time::sleep(if status == ServingStatus::Serving { HEALTH_INTERVAL } else { HEALTH_INTERVAL / 10 })
                .await;
        }
    };
    tokio::select! {
        biased;
        () = report_health => {}
        _ = server.serve_with_incoming(first) => {}
        _ = crowd_server.join_next() => {}
    }
    Error::Stopped("the gRPC server")
}

struct Service {
    member: Arc<Member>,
    unary: Unary,
}

impl Service {
    async fn serve_put(self: Arc<Self>, request: Request<Incoming<PutRequest>>) -> Result<Frames<PutResponse>, Status> {
        let (metadata, extensions, mut incoming) = request.into_parts();
        let put = incoming.message().await?.ok_or_else(|| Status::invalid_argument("the call has no request"))?;
        let answer = Call::route(&self.unary, Request::from_parts(metadata, extensions, put)).await?;
        // A request that is dropped before its end has been read is cancelled, which some clients take for a failure.
        let _ = tokio::time::timeout(REQUEST_END_WAIT, incoming.message()).await;
        Ok(futures_util::stream::iter([Ok(answer.into_inner())]).boxed())
    }
}

fn too_many_large_puts() -> Status {
    let detail = format!("{} MiB of large puts are in progress; try again", LARGE_PUTS_BYTES >> 20);
    Failure::Refused(Reason::RESOURCE_PROBLEM.because(detail)).into()
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl QueueManager for Service {
    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        Call::route(&self.unary, request).await
    }

    async fn acknowledge(&self, request: Request<AcknowledgeRequest>) -> Answer<AcknowledgeResponse> {
        Call::route(&self.unary, request).await
    }

    async fn switchover(&self, request: Request<SwitchoverRequest>) -> Answer<SwitchoverResponse> {
        Call::route(&self.unary, request).await
    }

    async fn change_members(&self, request: Request<ChangeMembersRequest>) -> Answer<ChangeMembersResponse> {
        Call::route(&self.unary, request).await
    }

    async fn status(&self, _: Request<StatusRequest>) -> Answer<StatusResponse> {
        Ok(Response::new(status::status(&self.member).await))
    }

    async fn copy(&self, request: Request<CopyRequest>) -> Answer<Frames<CopyChunk>> {
        let member = self.member.clone();
        let chunks = ReceiverStream::new(self.member.router.copy(request.into_inner())).inspect(move |chunk| {
            if let Err(status) = chunk
                && status.code() == tonic::Code::DataLoss
            {
                member.found_damage(status.message());
            }
        });
        Ok(Response::new(chunks.boxed()))
    }

    async fn watch(&self, _: Request<WatchRequest>) -> Answer<Frames<WatchResponse>> {
        let name = self.member.settings.queue_manager.clone();
        let news = tokio_stream::StreamExt::filter_map(WatchStream::new(self.member.router.active()), move |active| {
            let (term, address) = match active {
                Active::Unknown => return None,
                Active::Here { term } => (term, String::new()),
                Active::At { term, address } => (term, address),
            };
            Some(Ok(WatchResponse { term, address, queue_manager: name.clone() }))
        });
        Ok(Response::new(news.boxed()))
    }
}
