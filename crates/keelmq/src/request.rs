//! `keelmq request`: one request for each line, and one line for its reply.

use std::io::{self, IsTerminal, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::blocking::Session;
use keelmq_client::{Message, Reason, feedback};
use keelmq_model::limits;

use crate::compose::Compose;
use crate::{Connect, get, put, text};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// QUEUE, or QUEUE@QMGR for a queue on another queue manager
    queue: String,
    /// Read the lines from a file [default: standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// How long to wait for each reply
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = humantime::parse_duration)]
    wait: Duration,
    /// Write each reply as JSON, with its descriptor
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    compose: Compose,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let (destination, template) = (put::destination(&arguments.queue, None)?, arguments.compose.template()?);
    let mut input = text::open(arguments.file.as_deref())?;
    let session = Session::connect_with(arguments.connect.reporting_options()?)?;
    let mut output = io::stdout().lock();
    let terminal = output.is_terminal();
    for number in 1_u64.. {
        let place = || format!("line {number}");
        let Some(line) = text::read_line(&mut input, limits::MESSAGE_BYTES).with_context(place)? else { break };
        let on_report = |report| eprintln!("keelmq: line {number}: {}", meaning(&report));
        let too_late = || {
            Reason::NO_MSG_AVAILABLE.because(format!("no reply came in {}", humantime::format_duration(arguments.wait)))
        };
        let reply = session.request_with(destination.clone(), template.message(line), arguments.wait, on_report);
        let reply = reply.and_then(|reply| reply.ok_or_else(too_late)).with_context(place)?;
        get::write_line(&mut output, &reply, arguments.json, terminal)
            .and_then(|()| output.flush())
            .context("cannot write")?;
    }
    Ok(session.close()?)
}

fn meaning(report: &Message) -> String {
    match report.descriptor().feedback {
        feedback::COA => "the request has arrived".into(),
        feedback::COD => "the request has been delivered".into(),
        feedback::EXPIRATION => "the request has expired".into(),
        feedback::PAN => "the responder reports success".into(),
        feedback::NAN => "the responder reports failure".into(),
        other => format!("a report has the feedback {}", Reason(other)),
    }
}
