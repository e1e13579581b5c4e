//! The web console: its files, and the calls that they make. Each call is made as its caller, by the client library.

mod commands;
mod files;
mod members;
mod messages;
mod put;

use std::sync::Arc;

use axum::extract::{DefaultBodyLimit, FromRequest, Request};
use axum::http::Method;
use axum::http::request::Parts;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde::de::DeserializeOwned;

use crate::http::{Refused, Sessions};
use crate::member::Member;

const PAGE: &str = "/";
/// What its sessions go by.
const APPLICATION: &str = "KeelMQ console";
const REQUEST_BYTES: usize = 2 << 20;

struct Console {
    member: Arc<Member>,
    sessions: Sessions,
}

type State = axum::extract::State<Arc<Console>>;
type Answer = Result<Json<serde_json::Value>, Refused>;

/// A request's body. It must be marked as JSON, which no form of another site can do.
struct Asked<T>(T);

impl<T: DeserializeOwned, S: Send + Sync> FromRequest<S> for Asked<T> {
    type Rejection = Refused;

    async fn from_request(request: Request, state: &S) -> Result<Self, Refused> {
        Ok(Self(Json::from_request(request, state).await?.0))
    }
}

pub(crate) fn routes<S>(member: &Arc<Member>) -> Router<S> {
    let console = Console { member: member.clone(), sessions: Sessions::new(member.clone(), APPLICATION) };
    Router::new()
        .route(PAGE, get(files::page))
        .route("/console/{*file}", get(files::file))
        .route("/console/api/caller", get(members::caller))
        .route("/console/api/switchover", post(members::switch_over))
        .route("/console/api/commands", post(commands::commands))
        .route("/console/api/mqsc", post(commands::script))
        .route("/console/api/browse", post(messages::browse))
        .route("/console/api/message", post(messages::message))
        .route("/console/api/act", post(messages::act))
        .route("/console/api/dead-letters", post(messages::dead_letters))
        .route("/console/api/put", post(put::put))
        .layer(DefaultBodyLimit::max(REQUEST_BYTES))
        .with_state(Arc::new(console))
}

/// Other sites may link to it, since opening it changes nothing.
pub(crate) fn is_page(request: &Parts) -> bool {
    request.method == Method::GET && request.uri.path() == PAGE
}
