//! The gRPC port, which clients and the other members share, and the operator's socket.

mod guard;

use std::sync::Arc;
use std::time::Duration;

use axum::middleware;
use futures_util::StreamExt;
use keelmq_framing::{Budget, Framed, Frames, Incoming};
use keelmq_model::intent::Deed;
use keelmq_model::{
    AcknowledgeRequest, AcknowledgeResponse, ChangeMembersRequest, ChangeMembersResponse, CopyChunk, CopyRequest,
    DiagnoseRequest, DiagnoseResponse, GetRequest, GetResponse, Intent, PutRequest, PutResponse, Reason, SignInRequest,
    SignInResponse, StatusRequest, StatusResponse, SwitchoverRequest, SwitchoverResponse, WatchRequest, WatchResponse,
    limits,
};
use keelmq_proto::{CHANNEL_PATH, ChannelsServer, PUT_PATH, QueueManager, QueueManagerServer, SESSION_PATH};
use keelmq_tls::Protocol;
use tokio::runtime::Handle;
use tokio_stream::wrappers::{ReceiverStream, WatchStream};
use tonic::service::Routes;
use tonic::{Request, Response, Status};
use tonic_health::ServingStatus;

use crate::caller::{Caller, visitor};
use crate::listener::Listener;
use crate::member::Member;
use crate::operator::OperatorSocket;
use crate::port::Port;
use crate::routing::Active;
use crate::unary::{Call, Failure, Unary};
use crate::{Error, link, status, stream};

/// Any request that carries no message.
const REQUEST_BYTES: usize = 16 << 10;
/// The large frames of sessions and channels that are arriving or being logged. Others wait their turn.
const LARGE_FRAMES_BYTES: u32 = 128 << 20;
/// The large unary puts in progress. Others are refused.
const LARGE_PUTS_BYTES: u32 = 256 << 20;
const REQUEST_END_WAIT: Duration = Duration::from_secs(1);
const HEALTH_INTERVAL: Duration = Duration::from_millis(250);

pub(crate) async fn serve(
    member: Arc<Member>,
    socket: std::net::TcpListener,
    operator: Option<OperatorSocket>,
    crowd: Handle,
) -> Error {
    let listener = match Listener::new(socket) {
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
    let (generated, puts) = (QueueManagerServer::from_arc(service.clone()), service.clone());
    let clients = Framed::new(generated.max_decoding_message_size(REQUEST_BYTES), limits::FRAME_BYTES)
        .serve(PUT_PATH, Some(Budget::refusing(LARGE_PUTS_BYTES, too_many_large_puts)), move |request| {
            puts.clone().serve_put(request)
        })
        .serve(SESSION_PATH, Some(large.clone()), move |request| stream::serve(sessions.clone(), request));
    let channels = Framed::new(ChannelsServer::new(links.clone()), limits::FRAME_BYTES).serve(
        CHANNEL_PATH,
        Some(large),
        move |request| links.clone().serve(request),
    );
    let routes = Routes::new(clients)
        .add_service(channels)
        .add_service(member.replica.service())
        .add_service(health_service.max_decoding_message_size(REQUEST_BYTES))
        .add_service(reflection)
        .add_service(older_reflection);
    let routes = routes.into_axum_router().layer(middleware::from_fn_with_state(service.clone(), guard::guard));
    let port = Port::new(routes.with_state(()), Protocol::Http2, member.settings.tls.clone());
    member.port.get_or_init(|| Arc::downgrade(&port));
    let operators = async {
        match operator {
            Some(socket) => socket.accept(port.clone()).await,
            None => std::future::pending().await,
        }
    };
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
        () = report_health => Error::Stopped("the gRPC server"),
        Err(cause) = operators => Error::Runtime(cause),
        never = service.unary.tend() => match never {},
        never = port.clone().accept(listener, crowd) => match never {},
    }
}

struct Service {
    member: Arc<Member>,
    unary: Unary,
}

impl Service {
    async fn route<C: Call>(&self, request: Request<C>) -> Answer<C::Answer> {
        let (_, extensions, call) = request.into_parts();
        Ok(Response::new(call.route(&self.unary, caller(&extensions)?).await?))
    }

    async fn serve_put(self: Arc<Self>, request: Request<Incoming<PutRequest>>) -> Result<Frames<PutResponse>, Status> {
        let (metadata, extensions, mut incoming) = request.into_parts();
        let put = incoming.message().await?.ok_or_else(|| Status::invalid_argument("the call has no request"))?;
        let answer = self.route(Request::from_parts(metadata, extensions, put)).await?;
        // A request that is dropped before its end has been read is cancelled, which some clients take for a failure.
        let _ = tokio::time::timeout(REQUEST_END_WAIT, incoming.message()).await;
        Ok(futures_util::stream::iter([Ok(answer.into_inner())]).boxed())
    }
}

fn caller(extensions: &tonic::Extensions) -> Result<&Caller, Status> {
    extensions.get().ok_or_else(|| Status::internal("the call has passed no guard"))
}

/// An operator, or a client behind a load balancer, reaches only one member. `None` if the copy is that one's.
async fn relay_copy(member: &Member, caller: &Caller, copy: CopyRequest) -> Result<Option<Frames<CopyChunk>>, Status> {
    if copy.member == 0 {
        return Ok(None);
    }
    let wanted = member.replica.status().await.members.into_iter().find(|it| it.id == copy.member);
    let wanted = wanted.ok_or_else(|| Status::not_found("there is no such member"))?;
    if wanted.name == member.settings.name {
        return Ok(None);
    }
    let client = member.dialer.connect(&wanted.address).await;
    let mut client = client.map_err(|error| Status::unavailable(error.to_string()))?;
    let mut request = Request::new(CopyRequest { member: 0, ..copy });
    caller.forward(request.metadata_mut());
    Ok(Some(client.copy(request).await?.into_inner().boxed()))
}

fn too_many_large_puts() -> Status {
    let detail = format!("{} MiB of large puts are in progress; try again", LARGE_PUTS_BYTES >> 20);
    Failure::Refused(Reason::RESOURCE_PROBLEM.because(detail)).into()
}

type Answer<T> = Result<Response<T>, Status>;

#[tonic::async_trait]
impl QueueManager for Service {
    async fn sign_in(&self, request: Request<SignInRequest>) -> Answer<SignInResponse> {
        let visitor = visitor(request.extensions()).map_err(Failure::from)?;
        self.route(request).await.inspect(|_| visitor.sign_in())
    }

    async fn get(&self, request: Request<GetRequest>) -> Answer<GetResponse> {
        self.route(request).await
    }

    async fn acknowledge(&self, request: Request<AcknowledgeRequest>) -> Answer<AcknowledgeResponse> {
        self.route(request).await
    }

    async fn switchover(&self, request: Request<SwitchoverRequest>) -> Answer<SwitchoverResponse> {
        self.route(request).await
    }

    async fn change_members(&self, request: Request<ChangeMembersRequest>) -> Answer<ChangeMembersResponse> {
        self.route(request).await
    }

    async fn status(&self, _: Request<StatusRequest>) -> Answer<StatusResponse> {
        Ok(Response::new(status::status(&self.member).await))
    }

    async fn diagnose(&self, request: Request<DiagnoseRequest>) -> Answer<DiagnoseResponse> {
        let diagnosis = crate::metrics::diagnose(&self.member, caller(request.extensions())?.clone()).await;
        Ok(Response::new(diagnosis.map_err(Failure::from)?))
    }

    async fn copy(&self, request: Request<CopyRequest>) -> Answer<Frames<CopyChunk>> {
        let (member, copy) = (self.member.clone(), *request.get_ref());
        let caller = Caller { is_forwarded: false, ..caller(request.extensions())?.clone() };
        if let Some(chunks) = relay_copy(&member, &caller, copy).await? {
            return Ok(Response::new(chunks));
        }
        let deed = if copy.summary_only { Deed::Verify } else { Deed::Backup };
        let intent = Some(Intent { deed: deed.into(), detail: format!("of member {}", member.settings.name) });
        SignInRequest { intent }.route(&self.unary, &caller).await?;
        let chunks = ReceiverStream::new(self.member.router.copy(copy)).inspect(move |chunk| {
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
