//! The HTTP port. It outlives each run of the member, on a thread that touches no disk, so that it answers probes
//! whatever the member is waiting for.

mod guard;
mod guest;
mod refused;
mod sessions;

use std::sync::Arc;

use axum::extract::{Request, State};
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use axum::routing::get;
use axum::{Json, Router, middleware};
use keelmq_tls::Protocol;
use parking_lot::Mutex;
use tokio::runtime::Handle;
use tokio::task::JoinSet;
use tower::ServiceExt;

use crate::listener::Listener;
use crate::member::Member;
use crate::port::Port;
use crate::status::{status, status_json};
use crate::{Error, Settings, console};
use guard::Guard;
pub(crate) use guest::Guest;
pub(crate) use refused::{Refused, refusal_json};
pub(crate) use sessions::{Purpose, Sessions};

/// The member's present run, once it has recovered.
#[derive(Clone, Default)]
pub(crate) struct Site(Arc<Mutex<Option<Run>>>);

#[derive(Clone)]
struct Run {
    member: Arc<Member>,
    routes: Router,
    runtime: Handle,
}

/// The site serves a run until this is dropped.
pub(crate) struct Tenancy(Site);

impl Site {
    /// Routes that are added here are signed in, and find their [`Caller`](crate::caller::Caller) in the extensions.
    pub(crate) fn host(&self, member: &Arc<Member>, settings: &Settings, runtime: Handle) -> Tenancy {
        let routes = Router::new()
            .route("/status", get(async |State(member): State<Arc<Member>>| Json(status_json(&status(&member).await))))
            .route("/metrics", get(crate::metrics::serve))
            .merge(console::routes(member))
            .layer(middleware::from_fn_with_state(Guard::new(member.clone(), settings), guard::guard))
            .with_state(member.clone());
        *self.0.lock() = Some(Run { member: member.clone(), routes, runtime });
        Tenancy(self.clone())
    }

    pub(crate) async fn serve(self, settings: &Settings, socket: std::net::TcpListener) -> Error {
        let routes = Router::new()
            .route("/healthz", get(async || "live\n"))
            .route("/readyz", get(ready))
            .fallback(pass_on)
            .with_state(self);
        let port = Port::new(routes, Protocol::Http1, settings.replica.tls.clone());
        match Listener::new(socket) {
            Ok(listener) => match port.accept(listener.for_probes(), Handle::current()).await {},
            Err(cause) => Error::Runtime(cause),
        }
    }
}

impl Drop for Tenancy {
    fn drop(&mut self) {
        self.0.0.lock().take();
    }
}

async fn ready(State(site): State<Site>) -> (StatusCode, &'static str) {
    if site.0.lock().as_ref().is_some_and(|run| run.member.replica.is_ready()) {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}

/// The request runs on the member's runtime, so it ends with the run, and holds none of its files beyond that.
async fn pass_on(State(site): State<Site>, request: Request) -> Response {
    let mut answer = JoinSet::new();
    let run = site.0.lock().clone();
    if let Some(Run { routes, runtime, .. }) = run {
        answer.spawn_on(routes.oneshot(request), &runtime);
    }
    match answer.join_next().await {
        Some(Ok(response)) => response.into_response(),
        _ => (StatusCode::SERVICE_UNAVAILABLE, "the member is starting\n").into_response(),
    }
}
