//! The MQSC parser and formatter, free of I/O.
//!
//! A [`Reader`] turns lines into [`Statement`]s, and the caller runs those that hold a command. A [`Report`] words what
//! became of one, and a [`Transcript`] of all, as `runmqsc` does. A [`Dump`] goes the other way, from objects to MQSC.

mod check;
mod completion;
mod dump;
mod error;
mod foreign;
mod grammar;
mod inserts;
mod layout;
#[cfg(test)]
mod manual;
mod parameters;
mod reader;
mod report;
mod secrets;
#[cfg(test)]
mod tests;
mod transcript;
mod vocabulary;
mod wording;
mod writer;

pub use check::{Check, Difference, Finding};
pub use completion::complete;
pub use dump::Dump;
pub use error::{Error, SyntaxError};
pub use inserts::substitute;
use keelmq_model::Command;
pub use reader::{COMMAND_BYTES, LINE_CHARACTERS, Reader};
pub use report::{Outcome, Report, object_json};
pub use transcript::{EXIT_COULD_NOT_RUN, Transcript};
pub use writer::{Style, write};

/// One command, or one line that has none.
#[derive(Clone, Debug, PartialEq)]
pub struct Statement {
    /// The number of its first line, from 1.
    pub line: usize,
    /// Its lines as they were written, each ending in a newline. A command with a password is on one line, with that masked.
    pub source: String,
    /// The command with its lines joined, and any password masked.
    pub text: String,
    /// Whether anything has been masked.
    pub has_secret: bool,
    pub action: Action,
}

impl Statement {
    /// Whether it counts among the commands read.
    pub fn is_command(&self) -> bool {
        !matches!(self.action, Action::Comment | Action::End)
    }
}

#[derive(Clone, Debug, PartialEq)]
pub enum Action {
    Run(Command),
    /// END, EXIT or QUIT: read no further.
    End,
    /// A comment or a blank line.
    Comment,
    Invalid(SyntaxError),
    /// Valid MQSC that KeelMQ cannot carry out, and why. It counts as a failure.
    Unsupported(String),
    /// Valid MQSC that needs nothing done, and why. It counts as a success.
    NoMeaning(String),
}

/// The statements of a script, up to and including its END.
pub fn statements(script: &str) -> Vec<Statement> {
    let mut reader = Reader::default();
    let mut statements: Vec<_> = script.lines().flat_map(|line| reader.push_line(line)).collect();
    statements.extend(reader.finish());
    if let Some(end) = statements.iter().position(|statement| statement.action == Action::End) {
        statements.truncate(end + 1);
    }
    statements
}

/// Parses exactly one command that a queue manager can run.
pub fn command(text: &str) -> Result<Command, Error> {
    let mut actions = statements(text)
        .into_iter()
        .map(|statement| statement.action)
        .filter(|action| !matches!(action, Action::Comment | Action::End));
    match (actions.next(), actions.next()) {
        (Some(Action::Invalid(error)), _) => Err(error.into()),
        (Some(Action::Run(command)), None) => Ok(command),
        (Some(Action::Unsupported(why) | Action::NoMeaning(why)), None) => Err(Error::NotRunnable(why)),
        _ => Err(Error::NotOneCommand),
    }
}
