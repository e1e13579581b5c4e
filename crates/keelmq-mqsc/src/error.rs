//! Errors, and the text of users in them.

use std::ops::Range;

/// Why [`command`](crate::command) gave no command.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Syntax(#[from] SyntaxError),
    #[error("{0}")]
    NotRunnable(String),
    #[error("expected exactly one command")]
    NotOneCommand,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {}", self.cause())]
pub struct SyntaxError {
    /// The line of the fault, which in a continued command may not be the first.
    pub line: usize,
    pub(crate) fault: Fault,
}

impl SyntaxError {
    /// Without its line.
    pub fn cause(&self) -> String {
        printable(&self.fault.message)
    }
}

/// What is wrong with a command, and where in its joined text.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Fault {
    pub(crate) span: Range<usize>,
    pub(crate) message: String,
    /// The `runmqsc` message that explains it.
    pub(crate) id: &'static str,
}

impl Fault {
    pub(crate) const LENGTH: &str = "AMQ8413E";
    pub(crate) const VALUE: &str = "AMQ8425E";
    pub(crate) const FILTER: &str = "AMQ8569E";

    pub(crate) fn new(span: &Range<usize>, message: impl Into<String>) -> Self {
        Self { span: span.clone(), message: message.into(), id: "AMQ8427I" }
    }

    pub(crate) fn with_id(self, id: &'static str) -> Self {
        Self { id, ..self }
    }

    /// Adds the candidate that `word` most likely stands for, if any is close.
    pub(crate) fn suggesting(mut self, word: &str, candidates: impl IntoIterator<Item = impl AsRef<str>>) -> Self {
        const LONGEST_KEYWORD: usize = 16;
        if word.len() > LONGEST_KEYWORD {
            return self;
        }
        let word = word.to_ascii_uppercase();
        let tolerance = if word.len() > 4 { 2 } else { 1 };
        let close = candidates.into_iter().filter_map(|candidate| {
            let distance = strsim::osa_distance(&word, candidate.as_ref());
            let shortened = word.len() > 2 && candidate.as_ref().starts_with(&word);
            (shortened || distance <= tolerance).then_some(((!shortened, distance), candidate))
        });
        if let Some((_, candidate)) = close.min_by_key(|(rank, _)| *rank) {
            self.message += &format!("; did you mean {}?", candidate.as_ref());
        }
        self
    }
}

/// Escapes whatever could drive a terminal, start a line, or reorder what is shown.
pub(crate) fn printable(text: &str) -> String {
    let mut shown = String::with_capacity(text.len());
    for character in text.chars() {
        match character {
            '\t' => shown.push(' '),
            '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => shown.extend(character.escape_default()),
            _ if character.is_control() => shown.extend(character.escape_default()),
            _ => shown.push(character),
        }
    }
    shown
}
