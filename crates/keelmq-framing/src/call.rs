//! Making a call, and serving one.

use std::convert::Infallible;
use std::future::poll_fn;
use std::sync::Arc;
use std::task::{Context, Poll};

use futures_util::future::BoxFuture;
use futures_util::stream::BoxStream;
use futures_util::{FutureExt, Stream, StreamExt};
use prost::Message;
use tonic::body::Body;
use tonic::codegen::Service;
use tonic::codegen::http::{self, HeaderValue, Method, Uri, Version, header};
use tonic::metadata::GRPC_CONTENT_TYPE;
use tonic::server::NamedService;
use tonic::transport::Channel;
use tonic::{Request, Status};

use crate::incoming::check_status;
use crate::outgoing::Outgoing;
use crate::{Budget, Incoming};

pub type Frames<T> = BoxStream<'static, Result<T, Status>>;

/// Calls the method at `path`, and takes answers of up to `limit` bytes.
pub async fn call<Question: Message + 'static, Answer: Message + Default>(
    mut channel: Channel,
    path: &'static str,
    request: Request<impl Stream<Item = Question> + Send + 'static>,
    limit: usize,
) -> Result<Incoming<Answer>, Status> {
    let (metadata, _, questions) = request.into_parts();
    let mut request = http::Request::new(Body::new(Outgoing::request(questions.map(Ok).boxed())));
    (*request.method_mut(), *request.version_mut()) = (Method::POST, Version::HTTP_2);
    *request.uri_mut() = Uri::from_static(path);
    *request.headers_mut() = metadata.into_headers();
    request.headers_mut().insert(header::TE, HeaderValue::from_static("trailers"));
    request.headers_mut().insert(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    let failed = |error: tonic::transport::Error| Status::from_error(error.into());
    poll_fn(|context| channel.poll_ready(context)).await.map_err(failed)?;
    let response = channel.call(request).await.map_err(failed)?;
    check_status(response.headers())?;
    if !response.status().is_success() {
        return Err(Status::unavailable(format!("the answer was HTTP {}, not gRPC", response.status())));
    }
    Ok(Incoming::new(response.into_body(), limit, None))
}

type Response = http::Response<Body>;
type Handler = dyn Fn(http::Request<Body>) -> BoxFuture<'static, Response> + Send + Sync;

/// A generated service, with some of its methods served through this crate instead.
#[derive(Clone)]
pub struct Framed<S> {
    service: S,
    limit: usize,
    methods: Arc<[(&'static str, Arc<Handler>)]>,
}

impl<S> Framed<S> {
    /// Its methods take messages of up to `limit` bytes.
    pub fn new(service: S, limit: usize) -> Self {
        Self { service, limit, methods: Arc::new([]) }
    }

    /// A unary method is a stream of one message each way.
    pub fn serve<Question, Answer, Answered>(
        self,
        path: &'static str,
        budget: Option<Budget>,
        method: impl Fn(Request<Incoming<Question>>) -> Answered + Send + Sync + 'static,
    ) -> Self
    where
        Question: Message + Default,
        Answer: Message + 'static,
        Answered: Future<Output = Result<Frames<Answer>, Status>> + Send + 'static,
    {
        let limit = self.limit;
        let handler: Arc<Handler> = Arc::new(move |request| {
            if request.headers().get("grpc-encoding").is_some_and(|encoding| encoding != "identity") {
                return std::future::ready(Status::unimplemented("compression is not supported").into_http()).boxed();
            }
            let request = Request::from_http(request.map(|body| Incoming::new(body, limit, budget.clone())));
            method(request).map(|answers| answers.map_or_else(Status::into_http, respond)).boxed()
        });
        Self { methods: self.methods.iter().cloned().chain([(path, handler)]).collect(), ..self }
    }
}

fn respond<T: Message + 'static>(answers: Frames<T>) -> Response {
    let mut response = Response::new(Body::new(Outgoing::response(answers)));
    response.headers_mut().insert(header::CONTENT_TYPE, GRPC_CONTENT_TYPE);
    response
}

impl<S: NamedService> NamedService for Framed<S> {
    const NAME: &'static str = S::NAME;
}

impl<S> Service<http::Request<Body>> for Framed<S>
where
    S: Service<
            http::Request<Body>,
            Response = Response,
            Error = Infallible,
            Future = BoxFuture<'static, Result<Response, Infallible>>,
        >,
{
    type Response = Response;
    type Error = Infallible;
    type Future = S::Future;

    fn poll_ready(&mut self, context: &mut Context<'_>) -> Poll<Result<(), Infallible>> {
        self.service.poll_ready(context)
    }

    fn call(&mut self, request: http::Request<Body>) -> S::Future {
        match self.methods.iter().find(|(path, _)| *path == request.uri().path()) {
            Some((_, handler)) => handler(request).map(Ok).boxed(),
            None => self.service.call(request),
        }
    }
}
