//! The HTTP port: probes and status.

use std::sync::Arc;

use axum::extract::State;
use axum::http::StatusCode;
use axum::routing::get;
use axum::{Json, Router};
use tokio::net::TcpListener;

use crate::Error;
use crate::listener::Listener;
use crate::member::Member;
use crate::status::{status, status_json};

pub(crate) async fn serve(member: Arc<Member>, listener: TcpListener) -> Error {
    let routes = Router::new()
        // Live means that the process answers, whatever the state of the others.
        .route("/healthz", get(async || "live\n"))
        .route("/readyz", get(ready))
        .route("/status", get(async |State(member): State<Arc<Member>>| Json(status_json(&status(&member).await))));
    let _ = axum::serve(Listener::new(listener), routes.with_state(member)).await;
    Error::Stopped("the HTTP server")
}

async fn ready(State(member): State<Arc<Member>>) -> (StatusCode, &'static str) {
    if member.replica.is_ready() {
        (StatusCode::OK, "ready\n")
    } else {
        (StatusCode::SERVICE_UNAVAILABLE, "not ready\n")
    }
}
