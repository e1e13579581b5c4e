//! `-w`: commands sent through channels, as escaped PCF, to another queue manager's command server.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{GetOptions, OpenOptions};
use keelmq_model::attributes::{COMMAND_QUEUE, MQSC_REPLY_MODEL};
use keelmq_model::{Disposal, Reason, Refusal};
use keelmq_mqsc::{Action, Report, Statement};
use keelmq_pcf::escape;

use super::{Printer, Runner};

/// Of all the replies to one command.
const ANSWER_BYTES: usize = 256 << 20;

pub(super) struct Remote {
    /// Until the end.
    replies: Option<Input>,
    session: Session,
    wait: Duration,
    printer: Printer,
}

impl Remote {
    pub(super) fn new(session: Session, wait: Duration, printer: impl FnOnce() -> Result<Printer>) -> Result<Self> {
        let replies = session.open_model(MQSC_REPLY_MODEL, "AMQ.MQSC.*", OpenOptions::default());
        let replies =
            replies.with_context(|| format!("cannot make a queue for the replies from {MQSC_REPLY_MODEL}"))?;
        Ok(Self { replies: Some(replies), session, wait, printer: printer()? })
    }

    /// The text of the replies, and the first reason among them.
    fn ask(&mut self, statement: &Statement) -> Result<(String, Reason), Refusal> {
        if statement.has_secret {
            let cause = "a password or its hash would be kept in messages on the way; connect directly, without -w";
            return Err(Reason::FUNCTION_NOT_SUPPORTED.because(cause));
        }
        let replies = self.replies.as_mut().ok_or(Reason::HOBJ_ERROR)?;
        // It expires, so that a channel that starts tomorrow does not run what was given up today.
        let request =
            escape::request(statement.source.trim_end()).with_reply_to(replies.queue()).with_expiry(self.wait);
        let partner = self.printer.queue_manager();
        let id = self.session.send((COMMAND_QUEUE, partner.as_str()), request)?;
        let (deadline, mut text, mut reason) = (Instant::now() + self.wait, String::new(), Reason::NONE);
        loop {
            let wanted =
                GetOptions::default().correlation_id(id).wait(deadline.saturating_duration_since(Instant::now()));
            let Some(message) = replies.receive(wanted)? else {
                let cause = format!("the command may or may not have run; check the channels to and from {partner}");
                return Err(Reason::NO_MSG_AVAILABLE.because(cause));
            };
            let reply = escape::reply(&message)?;
            text.extend(reply.text.lines().flat_map(|line| [line, "\n"]));
            reason = if reason == Reason::NONE { Reason(reply.reason) } else { reason };
            if reply.last {
                return Ok((text, reason));
            } else if text.len() > ANSWER_BYTES {
                return Err(Reason::RESOURCE_PROBLEM.because("the answer is too long; ask for fewer objects"));
            }
        }
    }
}

impl Runner for Remote {
    fn queue_manager(&self) -> String {
        self.printer.queue_manager()
    }

    fn run(&mut self, statement: Statement) -> Result<()> {
        let report = match matches!(statement.action, Action::Run(_)).then(|| self.ask(&statement)) {
            Some(Ok((text, reason))) => Report::relayed(&statement, &text, reason),
            Some(Err(refusal)) => Report::new(&statement, Some(Err(refusal))),
            None => Report::new(&statement, None),
        };
        self.printer.print(&statement, &report)?;
        self.printer.settle()
    }

    fn settle(&mut self) -> Result<()> {
        self.printer.settle()
    }

    fn finish(&mut self) -> Result<u8> {
        self.printer.finish()
    }
}

/// IBM MQ's definition of the model, which a dump brings along, makes queues that are permanent.
impl Drop for Remote {
    fn drop(&mut self) {
        if let Some(Err(refusal)) = self.replies.take().map(|replies| replies.close_with(Disposal::Purge)) {
            eprintln!("keelmq: the queue for the replies may be left: {refusal}");
        }
    }
}
