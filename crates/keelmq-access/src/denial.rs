//! Why something is not allowed.

use std::fmt;

use keelmq_model::{Reason, Refusal};

/// The caller learns only [`Denial::refusal`]. The rest is for the log and the audit trail.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Denial {
    /// What refused.
    pub rule: String,
    /// The MQSC command that would get the caller past that rule, if one would.
    pub remedy: Option<String>,
}

impl Denial {
    pub(crate) fn new(rule: impl Into<String>) -> Self {
        Self { rule: rule.into(), remedy: None }
    }

    pub(crate) fn remedied(self, remedy: impl Into<Option<String>>) -> Self {
        Self { remedy: remedy.into(), ..self }
    }

    /// The same for every denial, so that it tells nothing of users, objects or rules.
    pub fn refusal(&self) -> Refusal {
        Reason::NOT_AUTHORIZED.because("the queue manager's log says which rule refused, and what would allow it")
    }
}

impl fmt::Display for Denial {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.rule)?;
        self.remedy.iter().try_for_each(|remedy| write!(formatter, "; to allow it: {remedy}"))
    }
}

impl std::error::Error for Denial {}

/// As an MQSC string, which stays one value on one line wherever it is pasted.
pub(crate) fn quoted(text: &str) -> String {
    const LONGEST: usize = 1024;
    let mut shown = String::from("'");
    for character in text.chars().take(LONGEST) {
        match character {
            '\'' => shown += "''",
            '"' | '\\' => shown.push(character),
            _ => shown.extend(character.escape_debug()),
        }
    }
    shown + "'"
}

pub(crate) fn quoted_list<'a>(items: impl IntoIterator<Item = &'a str>) -> String {
    items.into_iter().map(quoted).collect::<Vec<_>>().join(",")
}
