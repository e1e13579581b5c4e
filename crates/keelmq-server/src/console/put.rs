//! Putting or publishing one message of text.

use std::time::Duration;

use axum::Json;
use keelmq_client::{Destination, Topic};
use keelmq_model::{Id, Message, Reason, Refusal};
use serde::Deserialize;
use serde_json::json;

use super::{Answer, Asked, State};
use crate::http::{Guest, Purpose};

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Put {
    to: Target,
    /// An idempotency key.
    key: String,
    body: String,
    priority: Option<u32>,
    expiry_seconds: Option<u32>,
    #[serde(default)]
    reply_to: String,
    #[serde(default)]
    correlation_id: String,
    /// Each as `keelmq put --property` takes it.
    #[serde(default)]
    properties: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Target {
    Queue(String),
    Topic { string: String, retain: bool },
}

impl Put {
    fn message(&self) -> Result<Message, Refusal> {
        let properties = self.properties.iter().map(|property| property.parse()).collect::<Result<_, Refusal>>()?;
        let id = Id::parse(&self.correlation_id).map_err(|error| Reason::MD_ERROR.because(error.to_string()))?;
        let message = Message::text(&self.body).with(|it| (it.priority, it.properties) = (self.priority, properties));
        let lifetime = self.expiry_seconds.map(|seconds| Duration::from_secs(seconds.into()));
        let message = lifetime.into_iter().fold(message.with_correlation_id(id), Message::with_expiry);
        Ok(if self.reply_to.is_empty() { message } else { message.with_reply_to(&self.reply_to) })
    }
}

pub(super) async fn put(console: State, guest: Guest, Asked(put): Asked<Put>) -> Answer {
    let message = put.message()?;
    let destination: Destination = match &put.to {
        Target::Queue(name) => Destination::parse(name),
        Target::Topic { string, retain: false } => Topic::new(string).into(),
        Target::Topic { string, retain: true } => Topic::new(string).retain().into(),
    };
    let session = console.sessions.lease(&guest, Purpose::Messages).await?;
    let sent = session.send_once(destination, put.key.as_str(), message).await;
    session.give_back();
    Ok(Json(sent.map(|_| json!({}))?))
}
