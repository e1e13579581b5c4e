//! What an audit record says.

use std::fmt;

use serde_json::{Value, json};

use crate::commands::stamp;

/// Callers choose much of the text, some of them before they have signed in.
const LONGEST_TEXT: usize = 1000;

/// Who did something, and from where.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Actor {
    /// Whose authority it has. If it was refused at sign-in, who it claimed to be.
    pub(crate) user: String,
    /// How it proved that, in a word.
    pub(crate) sign_in: &'static str,
    /// Of its certificate.
    pub(crate) subject: String,
    pub(crate) peer: String,
    pub(crate) channel: String,
    pub(crate) application: String,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Kind {
    Definition,
    Authority,
    Script,
    Messages,
    Operation,
    Refusal,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Deed {
    pub(super) kind: Kind,
    pub(super) action: String,
    pub(super) object: String,
    pub(super) detail: String,
}

impl Deed {
    pub(crate) fn new(kind: Kind, action: impl fmt::Display, object: impl fmt::Display) -> Self {
        Self { kind, action: shortened(action), object: shortened(object), detail: String::new() }
    }

    pub(crate) fn because(self, detail: impl fmt::Display) -> Self {
        Self { detail: shortened(detail), ..self }
    }

    pub(super) fn to_json(&self, actor: &Actor) -> Value {
        let kind = match self.kind {
            Kind::Definition => "definition",
            Kind::Authority => "authority",
            Kind::Script => "script",
            Kind::Messages => "messages",
            Kind::Operation => "operation",
            Kind::Refusal => "refusal",
        };
        let mut record = json!({"kind": kind, "action": self.action, "user": actor.user, "sign_in": actor.sign_in});
        for (field, text) in [
            ("object", &self.object),
            ("detail", &self.detail),
            ("subject", &actor.subject),
            ("from", &actor.peer),
            ("channel", &actor.channel),
            ("application", &actor.application),
        ] {
            if !text.is_empty() {
                record[field] = text.as_str().into();
            }
        }
        record
    }

    /// A refusal as one line of the member's log.
    pub(super) fn warning(&self, actor: &Actor) -> String {
        let Self { action, object, detail, .. } = self;
        let Actor { user, peer, channel, .. } = actor;
        let what = [action.as_str(), object].join(" ");
        let line = format!("refused {} (user {user:?}, from {peer:?}, channel {channel:?}): {detail}", what.trim_end());
        let escaped = |it: char| if it.is_control() { it.escape_default().collect() } else { String::from(it) };
        line.chars().map(escaped).collect()
    }
}

fn shortened(text: impl fmt::Display) -> String {
    text.to_string().chars().take(LONGEST_TEXT).collect()
}

/// Like `2025-04-22T03:01:06.250Z`.
pub(super) fn time(time_ms: u64) -> String {
    format!("{}.{:03}Z", stamp(time_ms).replace('_', "T").replace('.', ":"), time_ms % 1000)
}
