//! Commands run as a client, in order, with many on their way at once.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::Result;
use keelmq_client::blocking::Session;
use keelmq_model::{Object, Refusal, Verb};
use keelmq_mqsc::{Action, Report, Statement};

use super::{Printer, Runner};

/// Enough to share an fsync, and few enough not to hold up messages.
const CHANGES_IN_FLIGHT: usize = 256;
/// Each answer may be large.
const DISPLAYS_IN_FLIGHT: usize = 8;

type Answer = Box<dyn FnOnce() -> Result<Vec<Object>, Refusal>>;

pub(super) struct Direct {
    session: Rc<Session>,
    printer: Printer,
    unanswered: VecDeque<(Statement, Option<Answer>)>,
    /// The limit for the commands among those.
    window: usize,
}

impl Direct {
    pub(super) fn new(session: Session, printer: Printer) -> Self {
        Self { session: Rc::new(session), printer, unanswered: VecDeque::new(), window: 1 }
    }

    fn print_down_to(&mut self, left: usize) -> Result<()> {
        while self.unanswered.len() > left
            && let Some((statement, answer)) = self.unanswered.pop_front()
        {
            self.printer.print(&statement, &Report::new(&statement, answer.map(|wait| wait())))?;
        }
        Ok(())
    }
}

/// Only commands with the same window go together, so a DISPLAY that is sent again after a failover sees no later
/// change, and what follows a CLEAR or a STOP sees its whole effect.
fn window(verb: Verb) -> usize {
    match verb {
        Verb::Define | Verb::Alter | Verb::Delete | Verb::Set => CHANGES_IN_FLIGHT,
        Verb::Display => DISPLAYS_IN_FLIGHT,
        _ => 1,
    }
}

impl Runner for Direct {
    fn queue_manager(&self) -> String {
        self.session.queue_manager()
    }

    fn uniform_cluster(&mut self) -> Result<String> {
        self.print_down_to(0)?;
        let shown = self.session.command(keelmq_mqsc::command("DISPLAY QMGR UNICLUS")?)?;
        Ok(shown.first().map_or("", |manager| manager.text("UNICLUS")).into())
    }

    fn session(&self) -> Option<Rc<Session>> {
        Some(self.session.clone())
    }

    fn run(&mut self, statement: Statement) -> Result<()> {
        let mut answer: Option<Answer> = None;
        if let Action::Run(command) = &statement.action {
            if std::mem::replace(&mut self.window, window(command.verb())) != self.window {
                self.print_down_to(0)?;
            }
            answer = Some(Box::new(self.session.start_command(command.clone())));
        }
        self.unanswered.push_back((statement, answer));
        self.print_down_to(self.window - 1)
    }

    fn settle(&mut self) -> Result<()> {
        self.print_down_to(0)?;
        self.printer.settle()
    }

    fn finish(&mut self) -> Result<u8> {
        self.printer.finish()
    }
}
