//! What a call must show before its request is read. A path that is not named here needs a sign-in.

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::{HeaderMap, header};
use axum::middleware::Next;
use axum::response::Response;
use keelmq_model::{Reason, SignInRequest, Standing};
use keelmq_proto::SESSION_KEY;
use tonic::Status;

use super::Service;
use crate::caller::{Caller, visitor};
use crate::gate;
use crate::unary::{Call, Failure};

pub(super) async fn guard(State(service): State<Arc<Service>>, request: Request, next: Next) -> Response {
    let (mut parts, body) = request.into_parts();
    match admit(&service, &mut parts).await {
        Ok(()) => next.run(Request::from_parts(parts, body)).await,
        Err(failure) => Status::from(failure).into_http(),
    }
}

async fn admit(Service { member, unary }: &Service, request: &mut axum::http::request::Parts) -> Result<(), Failure> {
    let visitor = visitor(&request.extensions)?;
    let (is_local, caller) = (visitor.standing == Standing::Local, || Caller::of(member, &visitor, &request.headers));
    let refuse = |what: &str, cause: &str| -> Result<(), Failure> {
        gate::report(member, &caller()?.hello, &format!("{what}: {cause}"));
        Err(Reason::NOT_AUTHORIZED.because(cause).into())
    };
    if may_be_a_web_page(&request.headers) {
        refuse("a call", "it is not gRPC, or it comes from a web page")?;
    }
    match request.uri.path().trim_start_matches('/').split_once('/').unwrap_or_default() {
        ("keelmq.replication.Replication", _) if is_local || visitor.is_member => {}
        ("keelmq.replication.Replication", _) => {
            refuse("replication", "only this queue manager's certificate may speak replication")?;
        }
        ("keelmq.v1.Channels", _) if is_local || visitor.is_queue_manager() => {}
        ("keelmq.v1.Channels", _) => refuse("a channel", "only a queue manager's certificate may open a channel")?,
        // It says only what /readyz does, and load balancers cannot sign in.
        ("grpc.health.v1.Health", _) => {}
        // Its hello signs in.
        ("keelmq.v1.QueueManager", "Session") => {}
        // The active member judges each of these. A stranger is judged first, since a put may be large, and a get long.
        (
            "keelmq.v1.QueueManager",
            method @ ("SignIn" | "Put" | "Get" | "Acknowledge" | "Switchover" | "ChangeMembers" | "Copy"),
        ) => {
            let caller = caller()?;
            if method != "SignIn" && !visitor.is_signed_in() {
                SignInRequest::default().route(unary, &caller).await?;
                visitor.sign_in();
            }
            request.extensions.insert(caller);
        }
        // Channels ask where the active member is, and a redirect would tell anyone on this machine.
        ("keelmq.v1.QueueManager", "Watch") if is_local || visitor.is_queue_manager() => {}
        ("keelmq.v1.QueueManager", "Watch") if request.headers.contains_key(SESSION_KEY) => {
            if !gate::has_session(member, &request.headers).await {
                // Not reported, because a standby may only be behind.
                return Err(Reason::NOT_AUTHORIZED.because("this member knows no such session").into());
            }
            visitor.sign_in();
        }
        ("keelmq.v1.QueueManager", "Diagnose") => {
            let caller = caller()?;
            gate::sign_in(member, &mut caller.clone(), "a support bundle").await?;
            visitor.sign_in();
            request.extensions.insert(caller);
        }
        ("keelmq.v1.QueueManager", "Status") if visitor.is_member => {}
        (_, method) => {
            let method: String = method.chars().take(64).collect();
            gate::sign_in(member, &mut caller()?, &format!("the call {method:?}")).await?;
            visitor.sign_in();
        }
    }
    Ok(())
}

/// A browser speaks HTTP/2 over TLS, and would show its user's certificate whichever page made the request.
fn may_be_a_web_page(headers: &HeaderMap) -> bool {
    let is_grpc = headers.get(header::CONTENT_TYPE).is_some_and(|it| it.as_bytes().starts_with(b"application/grpc"));
    !is_grpc || headers.contains_key(header::ORIGIN)
}
