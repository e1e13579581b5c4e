//! `keelmq archive`: the message warehouse.

mod find;
mod listing;

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use find::Find;
use keelmq_archive::{Archive, Archiver, FieldPath, MOST_FOLLOWED, Retention};
use keelmq_client::Context;
use keelmq_tools::{Earlier, Journal, QueueSink, Target, Transfer, job_key};
use listing::Listing;

use crate::messages::{Putting, carry, connect, counted, rehearse};
use crate::put::destination;
use crate::{Connect, stop_signal};

/// Below this, the database's own pages would leave no room for messages.
const LEAST_BYTES: u64 = 1 << 20;

#[derive(clap::Subcommand)]
pub(crate) enum Command {
    /// Store the messages of a queue, which is usually other queues' STREAMQ
    Run(RunArguments),
    /// List stored messages, oldest first
    Search {
        #[command(flatten)]
        find: Find,
        /// Stop after this many
        #[arg(long, value_name = "N")]
        count: Option<usize>,
        #[command(flatten)]
        listing: Listing,
    },
    /// List the messages that a search finds, and all that their ids lead to
    Follow {
        #[command(flatten)]
        find: Find,
        /// Also link messages that have the same value in this field of their bodies
        #[arg(long, value_name = "PATH")]
        by: Vec<FieldPath>,
        #[command(flatten)]
        listing: Listing,
    },
    /// Put stored messages again, on the queues that they passed through
    Replay(ReplayArguments),
}

#[derive(clap::Args)]
pub(crate) struct RunArguments {
    queue: String,
    /// The archive. It is made if it is not there
    #[arg(long, value_name = "FILE", env = "KEELMQ_ARCHIVE")]
    database: PathBuf,
    /// Delete messages this long after they were stored, such as 30d [default: never]
    #[arg(long, value_name = "TIME", value_parser = parse_retention)]
    keep: Option<Duration>,
    /// Delete the oldest messages to stay near this size, such as 10GiB
    #[arg(long, value_name = "SIZE", value_parser = parse_size)]
    max_size: Option<u64>,
    /// Stop once no message has come for this long [default: run until stopped]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    wait: Option<Duration>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct ReplayArguments {
    /// Put them all on this QUEUE or QUEUE@QMGR instead
    #[arg(long, value_name = "QUEUE")]
    to: Option<String>,
    /// Replay the whole archive. Without it, say which messages
    #[arg(long)]
    all: bool,
    /// List them, and put nothing
    #[arg(long)]
    dry_run: bool,
    #[command(flatten)]
    putting: Putting,
    #[command(flatten)]
    find: Find,
    #[command(flatten)]
    connect: Connect,
}

/// Elsewhere 0 often means for ever, and here it would delete everything.
fn parse_retention(text: &str) -> Result<Duration> {
    let time = humantime::parse_duration(text)?;
    ensure!(!time.is_zero(), "that would keep nothing; leave --keep out to keep everything");
    Ok(time)
}

fn parse_size(text: &str) -> Result<u64, &'static str> {
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit = unit.trim().to_ascii_lowercase();
    let power =
        ["", "k", "m", "g", "t"].iter().position(|prefix| *prefix == unit.trim_end_matches('b').trim_end_matches('i'));
    // KB is decimal, and K, Ki and KiB are not.
    let base: u64 = if unit.ends_with('b') && !unit.contains('i') { 1000 } else { 1024 };
    let size = power.and_then(|power| digits.parse::<u64>().ok()?.checked_mul(base.pow(power as u32)));
    size.filter(|size| *size >= LEAST_BYTES).ok_or("expected a size of at least 1MiB, such as 500MiB or 10GiB")
}

fn cannot_open(path: &Path) -> impl FnOnce() -> String {
    move || format!("cannot open the archive {path:?}")
}

pub(crate) async fn run(command: Command) -> Result<()> {
    match command {
        Command::Run(arguments) => archive(arguments).await,
        Command::Replay(arguments) => replay(arguments).await,
        Command::Search { find, count, listing } => {
            let (query, archive) = (find.query()?, find.open()?);
            let mut search = archive.search(&query)?;
            listing.write(std::iter::from_fn(|| search.next_entry().transpose()).take(count.unwrap_or(usize::MAX)))
        }
        Command::Follow { find, by, listing } => {
            ensure!(!find.is_everything(), "say which message to start from, such as with --id or --field");
            let (query, archive) = (find.query()?, find.open()?);
            let trail = archive.follow(&query, &by)?;
            listing.write(trail.numbers().filter_map(|number| archive.entry(number).transpose()))?;
            ensure!(
                !trail.is_cut,
                "the trail goes on, but stops at {MOST_FOLLOWED} messages or a few searches; narrow it with --since and --until"
            );
            Ok(())
        }
    }
}

async fn archive(RunArguments { queue, database, keep, max_size, wait, connect }: RunArguments) -> Result<()> {
    let mut stop = std::pin::pin!(stop_signal()?);
    let archive = Archive::create(&database).with_context(cannot_open(&database))?;
    let session = tokio::select! {
        () = &mut stop => return Ok(()),
        session = connect.reporting_options()?.stay_at("").reconnect_deadline(None).connect() => session?,
    };
    let mut archiver = Archiver::open(&session, &queue, archive, Retention { time: keep, bytes: max_size }).await?;
    eprintln!("Archiving {queue} at {}.", session.queue_manager());
    archiver
        .run(wait, stop)
        .await
        .context("the archiver has stopped, and what it has not stored stays on the queue")?;
    eprintln!("{} archived.", counted(archiver.stored));
    drop(archiver);
    Ok(session.close().await?)
}

async fn replay(ReplayArguments { to, all, dry_run, putting, find, connect: flags }: ReplayArguments) -> Result<()> {
    ensure!(all || dry_run || !find.is_everything(), "say which messages to replay, or give --all");
    let (query, archive) = (find.query()?, find.open()?);
    let mut search = archive.search(&query)?;
    if dry_run {
        return rehearse(&mut search, "replayed").await;
    }
    let session = connect(&flags).await?;
    let target = match &to {
        Some(queue) => Target::open(&session, destination(queue, None)?).await?,
        None => Target::Origin,
    };
    let key = job_key(&["replay", to.as_deref().unwrap_or_default(), &find.key()?]);
    let (journal, mut progress) = Journal::claim(&session, key, putting.earlier(Earlier::Resume)).await?;
    let mut sink =
        QueueSink { session: &session, target, context: putting.context(Context::SetAll), journal: Some(journal) };
    let (mut search, mut transfer) = (search.resume(&mut progress), Transfer::new(progress, None, putting.wait));
    carry(&mut transfer, &mut search, &mut sink, "replayed").await?;
    eprintln!("{} replayed.", counted(transfer.progress.done));
    sink.forget().await?;
    Ok(session.close().await?)
}
