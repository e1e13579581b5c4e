//! One run of a script in `runmqsc`'s layout, which people's scripts parse.

use keelmq_model::{Object, Refusal};

use crate::error::printable;
use crate::{Action, Outcome, Report, Statement, layout, wording};

/// The exit code when the queue manager cannot be reached, or the script cannot be read.
pub const EXIT_COULD_NOT_RUN: u8 = 20;
pub(crate) const EXIT_SOME_FAILED: u8 = 10;

/// Words one run of a script. Every text that it gives is empty or ends in a newline, and is safe for a terminal.
#[derive(Debug, Default)]
pub struct Transcript {
    queue_manager: String,
    echo: bool,
    read: usize,
    invalid: usize,
    failed: usize,
    unreachable: bool,
}

impl Transcript {
    pub fn new(queue_manager: impl Into<String>, echo: bool) -> Self {
        Self { queue_manager: queue_manager.into(), echo, ..Self::default() }
    }

    pub fn opening(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        format!("KeelMQ {version}\nStarting MQSC for queue manager {}.\n\n\n", printable(&self.queue_manager))
    }

    /// What to show before a statement is run. Empty if echo is off.
    pub fn echo(&mut self, statement: &Statement) -> String {
        if !self.echo {
            return String::new();
        }
        let mut number = (statement.action != Action::Comment).then(|| (self.read + 1).to_string());
        let lines = statement.source.lines();
        lines.map(|line| format!("{:>6} : {}\n", number.take().unwrap_or_default(), printable(line))).collect()
    }

    /// Counts a statement, and says how it went. `result` is `None` if nothing was run.
    pub fn outcome(&mut self, statement: &Statement, result: Option<Result<Vec<Object>, Refusal>>) -> String {
        let report = Report::new(statement, result);
        self.count(&report);
        report.text()
    }

    pub fn count(&mut self, report: &Report) {
        self.read += usize::from(report.statement.is_command());
        self.invalid += usize::from(report.outcome() == Outcome::Invalid);
        self.failed += usize::from(report.outcome() == Outcome::Refused);
        self.unreachable |= report.has_lost_queue_manager();
    }

    /// All that is shown when there is no connection.
    pub fn unconnected(refusal: &Refusal) -> String {
        let (id, text) = wording::refused(None, refusal);
        format!("{}\n{}", layout::message(id, &text), Self::default().closing())
    }

    pub fn closing(&self) -> String {
        let read = match self.read {
            0 => "No MQSC commands read.".into(),
            1 => "One MQSC command read.".into(),
            count => format!("{count} MQSC commands read."),
        };
        let invalid = match self.invalid {
            0 => "No commands have a syntax error.".into(),
            1 => "One command has a syntax error.".into(),
            count => format!("{count} commands have a syntax error."),
        };
        let failed = match self.failed {
            0 => "All valid MQSC commands were processed.".into(),
            1 => "One valid MQSC command could not be processed.".into(),
            count => format!("{count} valid MQSC commands could not be processed."),
        };
        format!("{read}\n{invalid}\n{failed}\n")
    }

    /// 0 if all went well, 10 if a command failed, and 20 if the queue manager was lost.
    pub fn exit_code(&self) -> u8 {
        match self.invalid + self.failed {
            0 => 0,
            _ if self.unreachable => EXIT_COULD_NOT_RUN,
            _ => EXIT_SOME_FAILED,
        }
    }
}
