//! Browsing, and acting on what has been browsed, with the same code as the command line's tools.

use axum::Json;
use keelmq_client::Session;
use keelmq_content::describe::{BodyAs, View, describe, reason_name};
use keelmq_content::selector::Selector;
use keelmq_model::{Reason, Refusal, Token};
use keelmq_tools::dead_letters::{Group, summarize};
use keelmq_tools::{Action, Found, Letters, Outcome, Progress, Scan, Selection, act_on};
use serde::Deserialize;
use serde_json::{Value, json};

use super::{Answer, Asked, State};
use crate::http::{Guest, Purpose, refusal_json};

const PAGE_MESSAGES: usize = 50;
/// A page ends with the message that takes what has been read past this.
const PAGE_BYTES: usize = 64 << 20;
const PREVIEW_BYTES: usize = 200;
const SHOWN_BYTES: usize = 256 << 10;
/// What one request groups, or acts on.
const MOST_MESSAGES: usize = 10_000;

/// `QUEUE.POSITION`, since JavaScript would round those numbers.
#[derive(Clone, Copy, Deserialize)]
#[serde(try_from = "String")]
struct Place(Token);

impl TryFrom<String> for Place {
    type Error = &'static str;

    fn try_from(text: String) -> Result<Self, Self::Error> {
        text.parse().map(Self)
    }
}

fn described(Found { token, message, .. }: &Found, view: View) -> Value {
    let mut value = describe(message, view);
    value["token"] = token.to_string().into();
    value
}

async fn scan_after<'a>(
    session: &Session,
    queue: &str,
    selection: &'a Selection,
    after: Option<Token>,
) -> Result<Scan<'a>, Refusal> {
    Ok(Scan::open(session, queue, selection).await?.resume(&Progress { after, ..Progress::default() }))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Browse {
    queue: String,
    #[serde(default)]
    selector: String,
    after: Option<Place>,
}

pub(super) async fn browse(
    console: State,
    guest: Guest,
    Asked(Browse { queue, selector, after }): Asked<Browse>,
) -> Answer {
    let selector = (!selector.trim().is_empty()).then(|| Selector::parse(&selector)).transpose();
    let selector = selector.map_err(|error| Reason::SELECTOR_SYNTAX_ERROR.because(error.to_string()))?;
    let selection = Selection { selector, ..Selection::default() };
    let session = console.sessions.lease(&guest, Purpose::Messages).await?;
    let mut scan = scan_after(&session, &queue, &selection, after.map(|place| place.0)).await?;
    let (mut messages, mut bytes, mut has_more) = (Vec::new(), 0, false);
    while let Some(found) = scan.next_found().await? {
        has_more = messages.len() == PAGE_MESSAGES || bytes >= PAGE_BYTES;
        if has_more {
            break;
        }
        bytes += found.message.body.len();
        messages.push(described(&found, View { body: BodyAs::Auto, body_bytes: PREVIEW_BYTES }));
    }
    drop(scan);
    session.give_back();
    Ok(Json(json!({ "messages": messages, "has_more": has_more })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Show {
    queue: String,
    token: Place,
    #[serde(with = "BodyAsked")]
    view: BodyAs,
}

#[derive(Deserialize)]
#[serde(remote = "BodyAs", rename_all = "snake_case")]
enum BodyAsked {
    Auto,
    Text,
    Ebcdic,
    Hex,
}

pub(super) async fn message(console: State, guest: Guest, Asked(Show { queue, token, view }): Asked<Show>) -> Answer {
    let (Place(token), all) = (token, Selection::default());
    let before = token.position.checked_sub(1).map(|position| Token { position, ..token });
    let session = console.sessions.lease(&guest, Purpose::Messages).await?;
    let found = scan_after(&session, &queue, &all, before).await?.next_found().await?;
    session.give_back();
    let gone = || Reason::NO_MSG_AVAILABLE.because("the message has left the queue, or an application holds it");
    let found = found.filter(|found| found.token == token).ok_or_else(gone)?;
    Ok(Json(described(&found, View { body: view, body_bytes: SHOWN_BYTES })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Act {
    queue: String,
    which: Which,
    action: ActionAsked,
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case", deny_unknown_fields)]
enum Which {
    Tokens(Vec<Place>),
    /// A group of dead letters, as it was shown: any that have come since are left.
    Letters {
        reason: u32,
        queue: String,
        queue_manager: String,
        newest_ms: u64,
    },
}

#[derive(Deserialize)]
#[serde(rename_all = "snake_case")]
enum ActionAsked {
    Delete,
    Move(String),
    SendBack,
}

impl Which {
    async fn tokens(self, session: &Session, from: &str) -> Result<Vec<Token>, Refusal> {
        let selection = match self {
            Self::Tokens(places) if places.len() > MOST_MESSAGES => {
                return Err(Reason::OPTIONS_ERROR.because(format!("a request names at most {MOST_MESSAGES} messages")));
            }
            Self::Tokens(places) => return Ok(places.into_iter().map(|place| place.0).collect()),
            Self::Letters { reason, queue, queue_manager, newest_ms } => {
                let (queue, queue_manager) = (Some(queue), Some(queue_manager));
                let letters = Some(Letters { reasons: vec![reason], queue, queue_manager, ..Letters::default() });
                Selection { letters, before_ms: newest_ms.checked_add(1), ..Selection::default() }
            }
        };
        let (mut scan, mut tokens) = (Scan::open(session, from, &selection).await?, Vec::new());
        while tokens.len() < MOST_MESSAGES
            && let Some(found) = scan.next_found().await?
        {
            tokens.push(found.token);
        }
        Ok(tokens)
    }
}

pub(super) async fn act(console: State, guest: Guest, Asked(Act { queue, which, action }): Asked<Act>) -> Answer {
    let action = match action {
        ActionAsked::Delete => Action::Delete,
        ActionAsked::Move(to) => Action::Move(to),
        ActionAsked::SendBack => Action::SendBack,
    };
    let session = console.sessions.lease(&guest, Purpose::Messages).await?;
    let tokens = which.tokens(&session, &queue).await?;
    let Outcome { done, gone, refused, .. } = act_on(&session, &queue, &tokens, &action).await?;
    session.give_back();
    let first_refusal = refused.first().map(|(_, refusal)| refusal_json(refusal));
    Ok(Json(json!({ "done": done, "gone": gone, "refused": refused.len(), "first_refusal": first_refusal })))
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub(super) struct Summarize {
    queue: String,
}

pub(super) async fn dead_letters(console: State, guest: Guest, Asked(Summarize { queue }): Asked<Summarize>) -> Answer {
    let session = console.sessions.lease(&guest, Purpose::Messages).await?;
    let groups = summarize(&session, &queue, MOST_MESSAGES as u64).await?;
    session.give_back();
    let group = |Group { reason, queue, queue_manager, count, oldest_ms, newest_ms }| {
        json!({
            "reason": reason, "reason_name": reason_name(reason), "meaning": Reason(reason).meaning(), "queue": queue,
            "queue_manager": queue_manager, "count": count, "oldest_ms": oldest_ms, "newest_ms": newest_ms,
        })
    };
    Ok(Json(groups.into_iter().map(group).collect()))
}
