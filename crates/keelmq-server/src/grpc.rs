//! The gRPC port, which clients and the other members share.

use std::sync::Arc;
use std::time::Duration;

use futures_util::StreamExt;
use futures_util::stream::BoxStream;
use keelmq_model::{
    AcknowledgeRequest, AcknowledgeResponse, ChangeMembersRequest, ChangeMembersResponse, ClientFrame, CopyChunk,
    CopyRequest, GetRequest, GetResponse, PutRequest, PutResponse, ServerFrame, StatusRequest, StatusResponse,
    SwitchoverRequest, SwitchoverResponse, WatchRequest, WatchResponse, limits,
};
use keelmq_proto::{ChannelsServer, QueueManager, QueueManagerServer};
use tokio::net::TcpListener;
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;
use tonic::{Request, Response, Status, Streaming};
use tonic_health::ServingStatus;

use crate::member::Member;
use crate::routing::Active;
use crate::unary::{Call, Unary};
use crate::{Error, door, link, status};

const STREAMS_PER_CONNECTION: u32 = 1024;
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn serve(member: Arc<Member>, listener: TcpListener) -> Error {
    let (health, health_service) = tonic_health::server::health_reporter();
    let reflection = || {
        tonic_reflection::server::Builder::configure()
            .register_encoded_file_descriptor_set(keelmq_proto::FILE_DESCRIPTORS)
            .register_encoded_file_descriptor_set(tonic_health::pb::FILE_DESCRIPTOR_SET)
    };
    let (Ok(reflection), Ok(older_reflection)) = (reflection().build_v1(), reflection().build_v1alpha()) else {
        return Error::Stopped("gRPC reflection");
    };
    let service = Service { member: member.clone(), unary: Unary::new(member.clone()) };
    let server = Server::builder()
        .initial_stream_window_size(keelmq_proto::WINDOW_BYTES)
        .initial_connection_window_size(keelmq_proto::WINDOW_BYTES)
        .max_frame_size(keelmq_proto::HTTP2_FRAME_BYTES)
        .max_concurrent_streams(STREAMS_PER_CONNECTION)
        .http2_keepalive_interval(Some(keelmq_proto::PING_INTERVAL))
        .http2_keepalive_timeout(Some(keelmq_proto::PING_TIMEOUT))
        .add_service(QueueManagerServer::new(service).max_decoding_message_size(limits::FRAME_BYTES))
        .add_service(
            ChannelsServer::new(link::Service::new(member.clone())).max_decoding_message_size(limits::FRAME_BYTES),
        )
        .add_service(member.replica.service())
        .add_service(health_service)
        .add_service(reflection)
        .add_service(older_reflection)
        .serve_with_incoming(TcpIncoming::from(listener).with_nodelay(Some(true)));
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
        _ = server => {}
    }
    Error::Stopped("the gRPC server")
}

struct Service {
    member: Arc<Member>,
    unary: Unary,
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl QueueManager for Service {
    type SessionStream = BoxStream<'static, Result<ServerFrame, Status>>;
    type CopyStream = BoxStream<'static, Result<CopyChunk, Status>>;
    type WatchStream = BoxStream<'static, Result<WatchResponse, Status>>;

    async fn put(&self, request: Request<PutRequest>) -> Answer<PutResponse> {
        Call::route(&self.unary, request).await
    }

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

    async fn copy(&self, request: Request<CopyRequest>) -> Answer<Self::CopyStream> {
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

    async fn session(&self, request: Request<Streaming<ClientFrame>>) -> Answer<Self::SessionStream> {
        door::serve(&self.member, request).await.map(Response::new)
    }

    async fn watch(&self, _: Request<WatchRequest>) -> Answer<Self::WatchStream> {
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
