//! The output of a run, as a transcript or as lines of JSON.

use std::io::{self, BufWriter, Stdout, Write};

use anyhow::Result;
use keelmq_mqsc::{Report, Statement, Transcript};

use super::Runner;
use crate::plain;

pub(super) struct Printer {
    queue_manager: String,
    transcript: Transcript,
    json: bool,
    output: BufWriter<Stdout>,
}

impl Printer {
    pub(super) fn new(queue_manager: &str, echo: bool, json: bool) -> Result<Self> {
        let (transcript, mut output) = (Transcript::new(queue_manager, echo), BufWriter::new(io::stdout()));
        if !json {
            output.write_all(transcript.opening().as_bytes())?;
        }
        Ok(Self { queue_manager: queue_manager.into(), transcript, json, output })
    }

    pub(super) fn print(&mut self, statement: &Statement, report: &Report) -> Result<()> {
        if !self.json {
            write!(self.output, "{}{}", self.transcript.echo(statement), report.text())?;
        } else if statement.is_command() {
            writeln!(self.output, "{}", plain::escaped(&report.json().to_string()))?;
        }
        self.transcript.count(report);
        Ok(())
    }
}

/// By itself it runs nothing, and so checks only the syntax.
impl Runner for Printer {
    fn queue_manager(&self) -> String {
        self.queue_manager.clone()
    }

    fn run(&mut self, statement: Statement) -> Result<()> {
        self.print(&statement, &Report::new(&statement, None))
    }

    fn settle(&mut self) -> Result<()> {
        Ok(self.output.flush()?)
    }

    fn finish(&mut self) -> Result<u8> {
        if !self.json {
            self.output.write_all(self.transcript.closing().as_bytes())?;
        }
        self.settle().map(|()| self.transcript.exit_code())
    }
}
