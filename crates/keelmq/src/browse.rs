//! `keelmq browse`: one line for each message, which stays on its queue.

use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{Browse, GetOptions, Marking, OpenOptions};

use crate::Connect;
use crate::get::{Wanted, warn, write_line};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    queue: String,
    #[command(flatten)]
    wanted: Wanted,
    /// Share the messages with other browsers that give this flag, so that only one of them shows each
    #[arg(long)]
    cooperative: bool,
    /// Hide the message last shown from other handles, until the next is looked for
    #[arg(long)]
    lock: bool,
    /// Start each line with the message's token and a tab
    #[arg(long)]
    tokens: bool,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn run(Arguments { queue, wanted, cooperative, lock, tokens, connect }: &Arguments) -> Result<()> {
    let session = Session::connect_with(connect.reporting_options()?)?;
    let (open, options) = (
        OpenOptions::default().browse_only().selector(&wanted.selector),
        GetOptions { lock: *lock, ..wanted.options() },
    );
    let (open, options) = match cooperative {
        true => (open.cooperative(), options.unmarked().mark(Marking::Cooperative)),
        false if *lock => (open, options),
        false => (open.read_ahead(wanted.read_ahead()), options),
    };
    match write_all(&mut session.open_with(queue, open)?, wanted, options, *tokens) {
        // Nothing is lost when a reader such as `head` has seen enough.
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) => {}
        result => result?,
    }
    Ok(session.close()?)
}

fn write_all(input: &mut Input, wanted: &Wanted, options: GetOptions, tokens: bool) -> Result<()> {
    let terminal = io::stdout().is_terminal();
    let mut output = BufWriter::with_capacity(256 << 10, io::stdout().lock());
    for _ in 0..wanted.count.unwrap_or(u64::MAX) {
        let mut next = input.browse(Browse::Next, options.wait(Duration::ZERO))?;
        if next.is_none() && !wanted.wait.is_zero() {
            output.flush().context("cannot write")?;
            next = input.browse(Browse::Next, options)?;
        }
        let Some(message) = next else { break };
        warn(input, &options, &message);
        if let Some(token) = input.token().filter(|_| tokens) {
            write!(output, "{}.{}\t", token.queue, token.position).context("cannot write")?;
        }
        write_line(&mut output, &message, wanted.json, terminal).context("cannot write")?;
    }
    output.flush().context("cannot write")
}
