//! What became of one statement, as `runmqsc`'s text or as JSON.

use keelmq_model::attributes::{self, Setting, Standing};
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, Verb};
use serde_json::{Map, Value, json};

use crate::error::printable;
use crate::wording::{self, NO_QUEUE_MANAGER, NOT_AVAILABLE, NOTICE};
use crate::{Action, Statement, layout};

const SYNTAX_ERROR: &str = "AMQ8405I";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Done,
    /// It has no meaning here, and counts as a success.
    Ignored,
    Refused,
    Invalid,
}

#[derive(Debug)]
pub struct Report<'a> {
    pub(crate) statement: &'a Statement,
    outcome: Outcome,
    reason: Reason,
    /// Each with its id.
    pub(crate) messages: Vec<(&'static str, String)>,
    objects: Vec<Object>,
    /// What another queue manager has laid out.
    relayed: String,
}

impl<'a> Report<'a> {
    /// `result` is `None` if nothing was run.
    pub fn new(statement: &'a Statement, result: Option<Result<Vec<Object>, Refusal>>) -> Self {
        let (outcome, reason) = (Outcome::Done, Reason::NONE);
        let done = Self { statement, outcome, reason, messages: vec![], objects: vec![], relayed: String::new() };
        match (&statement.action, result) {
            (Action::Comment | Action::End, _) => done,
            (Action::Invalid(error), _) => {
                let messages = vec![(error.fault.id, error.to_string())];
                Self { outcome: Outcome::Invalid, reason: Reason::COMMAND_FAILED, messages, ..done }
            }
            (Action::Unsupported(why), _) => done.refused(None, &Reason::FUNCTION_NOT_SUPPORTED.because(why)),
            (Action::NoMeaning(why), _) => {
                Self { outcome: Outcome::Ignored, messages: vec![(NOTICE, why.clone())], ..done }
            }
            (Action::Run(command), Some(Err(refusal))) => done.refused(Some(command), &refusal),
            (Action::Run(command), Some(Ok(objects))) if command.verb() == Verb::Display || !objects.is_empty() => {
                Self { objects, ..done }
            }
            (Action::Run(command), result) => {
                let success = result.map(|_| wording::done(command.verb(), command.kind()));
                Self { messages: success.into_iter().chain(notices(command)).collect(), ..done }
            }
        }
    }

    /// For a command that another queue manager has run, with the text and the reason of its replies.
    pub fn relayed(statement: &'a Statement, text: &str, reason: Reason) -> Self {
        let outcome = match reason {
            Reason::NONE => Outcome::Done,
            _ if text.starts_with(SYNTAX_ERROR) => Outcome::Invalid,
            _ => Outcome::Refused,
        };
        let relayed = text.lines().map(|line| printable(line) + "\n").collect();
        Self { statement, outcome, reason, messages: Vec::new(), objects: Vec::new(), relayed }
    }

    fn refused(self, command: Option<&Command>, refusal: &Refusal) -> Self {
        let (id, mut text) = wording::refused(command, refusal);
        let was_folded = command.is_some_and(|command| {
            command.filter.is_none() && !self.statement.text.contains(&command.name.replace('\'', "''"))
        });
        if refusal.reason() == Reason::UNKNOWN_OBJECT_NAME && was_folded {
            text += " A name is folded to upper case unless it is in quotes.";
        }
        Self { outcome: Outcome::Refused, reason: refusal.reason(), messages: vec![(id, text)], ..self }
    }

    pub fn outcome(&self) -> Outcome {
        self.outcome
    }

    pub fn reason(&self) -> Reason {
        self.reason
    }

    pub(crate) fn has_lost_queue_manager(&self) -> bool {
        self.messages.iter().any(|(id, _)| [NOT_AVAILABLE, NO_QUEUE_MANAGER].contains(id))
    }

    /// `runmqsc`'s layout. It is empty or ends in a newline, and is safe for a terminal.
    pub fn text(&self) -> String {
        self.parts().concat()
    }

    /// [`Self::text`], with each displayed object apart.
    pub fn parts(&self) -> Vec<String> {
        if !self.objects.is_empty() {
            return layout::blocks(&self.objects);
        }
        let mut text = self.relayed.clone();
        if let Some((before, fault)) = self.fault() {
            text += &format!("{SYNTAX_ERROR}: Syntax error detected at or near end of command segment below:-\n");
            let (before, fault) = (printable(before), printable(fault));
            let (indent, marks) = (" ".repeat(before.chars().count()), "^".repeat(fault.chars().count().max(1)));
            text += &format!("{before}{fault}\n{indent}{marks}\n");
        }
        text.extend(self.messages.iter().map(|(id, message)| layout::message(id, message)));
        vec![text]
    }

    /// One line of `keelmq mqsc --json`.
    pub fn json(&self) -> Value {
        let outcome = match self.outcome {
            Outcome::Done => "done",
            Outcome::Ignored => "ignored",
            Outcome::Refused => "refused",
            Outcome::Invalid => "invalid",
        };
        let messages = self.messages.iter().map(|(id, text)| json!({"id": id, "text": layout::sentence(text)}));
        let mut value = json!({
            "line": self.statement.line,
            "command": self.statement.text,
            "outcome": outcome,
            "reason": self.reason.0,
            "reason_name": self.reason.to_string().split_once(' ').map(|(_, name)| name),
            "messages": messages.collect::<Value>(),
            "objects": self.objects.iter().map(object_json).collect::<Value>(),
            "text": self.text(),
        });
        if let (Action::Invalid(error), Some((before, fault))) = (&self.statement.action, self.fault()) {
            let start = before.chars().count();
            value["fault"] = json!({"line": error.line, "start": start, "end": start + fault.chars().count()});
        }
        value
    }

    /// The command before a syntax error, and the part that is wrong.
    fn fault(&self) -> Option<(&str, &str)> {
        let Action::Invalid(error) = &self.statement.action else { return None };
        let (text, span) = (&self.statement.text, error.fault.span.clone());
        Some((text.get(..span.start)?, text.get(span)?))
    }
}

fn notices(command: &Command) -> impl Iterator<Item = (&'static str, String)> {
    let set = command.attributes.iter().filter(|_| attributes::sets_attributes(command.verb(), command.kind()));
    set.filter_map(|(keyword, value)| {
        let (row, setting) = (attributes::find(command.kind(), keyword)?, Setting::of(value)?);
        // A script that lists every default has asked for nothing.
        let is_idle = matches!(row.standing, Standing::NoMeaning(_)) && setting == row.default;
        Some((NOTICE, row.notice(setting).filter(|_| !is_idle)?))
    })
}

/// A displayed object, as in [`Report::json`].
pub fn object_json(object: &Object) -> Value {
    let attributes =
        object.attributes.keys().map(|keyword| (keyword.clone(), object.get(keyword).map(setting_json).into()));
    json!({"kind": kind_json(object.kind()), "name": object.name, "attributes": attributes.collect::<Map<_, _>>()})
}

pub(crate) fn kind_json(kind: ObjectKind) -> String {
    kind.as_str_name().trim_start_matches("OBJECT_KIND_").to_ascii_lowercase()
}

pub(crate) fn setting_json(setting: Setting<'_>) -> Value {
    match setting {
        Setting::Integer(number) => number.into(),
        Setting::Text(text) => text.into(),
    }
}
