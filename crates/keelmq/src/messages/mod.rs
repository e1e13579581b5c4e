//! The commands that copy, move, delete, unload and load messages.

mod choose;
mod files;
mod queues;
pub(crate) mod show;

use std::io::{self, BufWriter, Write};
use std::time::{Duration, Instant};

use anyhow::{Context as _, Result};
pub(crate) use choose::{Choose, Moment};
pub(crate) use files::{LoadArguments, UnloadArguments, load, unload};
use keelmq_client::{Context, Session};
use keelmq_tools::{Earlier, Progress, Sink, Source, Transfer};
pub(crate) use queues::{DeleteArguments, MoveArguments, copy, delete, r#move};

use crate::Connect;
use crate::plain::ignore_broken_pipe;

const REPORT_INTERVAL: Duration = Duration::from_secs(2);

/// How messages are put again.
#[derive(clap::Args)]
pub(crate) struct Putting {
    /// Give the messages your own context and a new put time, which needs no authority to pass or set context
    #[arg(long)]
    new_context: bool,
    /// Wait this long for room on a full queue
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    pub(crate) wait: Duration,
    /// Start from the beginning, even if an interrupted run of this command has done some of it
    #[arg(long)]
    restart: bool,
}

impl Putting {
    pub(crate) fn earlier(&self, otherwise: Earlier) -> Earlier {
        if self.restart { Earlier::Forget } else { otherwise }
    }

    pub(crate) fn context(&self, kept: Context) -> Context {
        if self.new_context { Context::Default } else { kept }
    }
}

/// Tokens and checkpoints mean nothing at another queue manager, so the session never moves.
pub(crate) async fn connect(connect: &Connect) -> Result<Session> {
    Ok(connect.reporting_options()?.stay_at("").connect().await?)
}

pub(crate) fn counted(count: u64) -> String {
    format!("{count} message{}", if count == 1 { "" } else { "s" })
}

/// Runs a transfer, and says how it goes. `verb` is a past participle.
pub(crate) async fn carry(
    transfer: &mut Transfer<'_>,
    source: &mut impl Source,
    sink: &mut impl Sink,
    verb: &str,
) -> Result<()> {
    if transfer.progress.done > 0 {
        eprintln!("An earlier run {verb} {}. Carrying on from there.", counted(transfer.progress.done));
    }
    let mut reported = Instant::now();
    let report = |progress: &Progress| {
        if reported.elapsed() >= REPORT_INTERVAL {
            eprintln!("{} {verb} so far", counted(progress.done));
            reported = Instant::now();
        }
    };
    let result = transfer.run(source, sink, report).await;
    if transfer.repeated > 0 {
        let repeated = counted(transfer.repeated);
        eprintln!("keelmq: {repeated} had been {verb}, but somebody else took the originals before they were removed");
    }
    result.with_context(|| format!("stopped with {} {verb}", counted(transfer.progress.done)))
}

/// A dry run: one line for each message that would be `verb`.
pub(crate) async fn rehearse(source: &mut impl Source, verb: &str) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    let list = async {
        let mut count = 0;
        while let Some(found) = source.next().await? {
            writeln!(output, "{}", show::line(found.ordinal, &found.message))?;
            count += 1;
        }
        output.flush()?;
        eprintln!("{} would be {verb}.", counted(count));
        Ok(())
    };
    ignore_broken_pipe(list.await)
}
