//! A refusal as an HTTP response.

use axum::Json;
use axum::extract::rejection::JsonRejection;
use axum::http::StatusCode;
use axum::response::{IntoResponse, Response};
use keelmq_model::{Reason, Refusal};
use serde_json::{Value, json};

pub(crate) struct Refused(Refusal);

pub(crate) fn refusal_json(refusal: &Refusal) -> Value {
    json!({ "reason": refusal.reason, "error": refusal.to_string() })
}

impl From<Refusal> for Refused {
    fn from(refusal: Refusal) -> Self {
        Self(refusal)
    }
}

impl From<JsonRejection> for Refused {
    fn from(rejection: JsonRejection) -> Self {
        Self(Reason::OPTIONS_ERROR.because(rejection.body_text()))
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        let code = match self.0.reason() {
            // The caller has signed in, so another password would not help.
            Reason::NOT_AUTHORIZED => StatusCode::FORBIDDEN,
            Reason::UNKNOWN_OBJECT_NAME | Reason::NO_MSG_AVAILABLE => StatusCode::NOT_FOUND,
            Reason::CALL_INTERRUPTED | Reason::RECONNECT_TIMED_OUT | Reason::CONNECTION_BROKEN => {
                StatusCode::GATEWAY_TIMEOUT
            }
            Reason::Q_MGR_NOT_AVAILABLE
            | Reason::HOST_NOT_AVAILABLE
            | Reason::Q_MGR_QUIESCING
            | Reason::CHANNEL_NOT_AVAILABLE
            | Reason::MAX_CONNS_LIMIT_REACHED
            | Reason::RESOURCE_PROBLEM => StatusCode::SERVICE_UNAVAILABLE,
            _ => StatusCode::BAD_REQUEST,
        };
        (code, Json(refusal_json(&self.0))).into_response()
    }
}
