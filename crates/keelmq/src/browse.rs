//! `keelmq browse`: one line for each message, which stays on its queue.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{Browse, GetOptions, Marking, OpenOptions, Properties};

use crate::Connect;
use crate::get::{Wanted, warn, write_line};
use crate::messages::show::{Show, write_full, write_json};
use crate::plain::{escaped, ignore_broken_pipe};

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
    show: Show,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn run(Arguments { queue, wanted, cooperative, lock, tokens, show, connect }: &Arguments) -> Result<()> {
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
    let options = if show.is_asked() { options.properties(Properties::AsStored) } else { options };
    ignore_broken_pipe(write_all(&mut session.open_with(queue, open)?, wanted, options, *tokens, show))?;
    Ok(session.close()?)
}

fn write_all(input: &mut Input, wanted: &Wanted, options: GetOptions, tokens: bool, show: &Show) -> Result<()> {
    let terminal = io::stdout().is_terminal();
    let mut output = BufWriter::with_capacity(256 << 10, io::stdout().lock());
    for number in 1..=wanted.count.unwrap_or(u64::MAX) {
        let mut next = input.browse(Browse::Next, options.wait(Duration::ZERO))?;
        if next.is_none() && !wanted.wait.is_zero() {
            output.flush().context("cannot write")?;
            next = input.browse(Browse::Next, options)?;
        }
        let Some(message) = next else { break };
        warn(input, &options, &message);
        if let Some(token) = input.token().filter(|_| tokens) {
            write!(output, "{token}\t").context("cannot write")?;
        }
        let written = match () {
            () if !show.is_asked() => write_line(&mut output, &message, wanted.json, terminal),
            () if wanted.json => write_json(&mut output, &show.describe(&message)),
            () if show.is_full() => write_full(&mut output, &format!("Message {number}"), &show.describe(&message)),
            () => writeln!(output, "{}", escaped(&show.data(&message))),
        };
        written.context("cannot write")?;
    }
    output.flush().context("cannot write")
}
