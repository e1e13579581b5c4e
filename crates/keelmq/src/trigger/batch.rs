//! Batch mode: one job at a time, when a queue is deep enough or its oldest message has waited long enough.

use std::fs::{File, TryLockError};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, ensure};
use keelmq_client::{Browse, Id, OpenOptions, Reason, Session};
use sha2::{Digest, Sha256};
use tokio::time::sleep;

use super::Programs;
use super::launcher::Launcher;

const LOOK_INTERVAL: Duration = Duration::from_millis(250);
/// The first and the longest pause after a job that failed, or left the first message where it was.
const PAUSES: [Duration; 2] = [Duration::from_secs(1), Duration::from_secs(300)];

#[derive(clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Batch mode", group = clap::ArgGroup::new("when").multiple(true))]
pub(super) struct Arguments {
    /// Watch this queue, and not an initiation queue
    #[arg(long, value_name = "QUEUE", requires_all = ["job", "when"], value_parser = parse_name)]
    pub(super) batch: Option<String>,
    /// Start the job when the queue has this many messages
    #[arg(long, value_name = "N", requires = "batch", group = "when", value_parser = clap::value_parser!(i64).range(1..))]
    depth: Option<i64>,
    /// Start the job when the oldest message has waited this long, such as 30s or 1h
    #[arg(long, value_name = "TIME", requires = "batch", group = "when", value_parser = humantime::parse_duration)]
    age: Option<Duration>,
    /// The program and its arguments
    #[arg(last = true, requires = "batch")]
    job: Vec<String>,
}

fn parse_name(name: &str) -> Result<String, String> {
    keelmq_model::check_name(name).map(|()| name.into())
}

pub(super) async fn watch(
    session: &Session,
    queue: &str,
    arguments: &Arguments,
    launcher: &Launcher,
    programs: &mut Programs,
) -> Result<()> {
    launcher.resolve(arguments.job.first().context("no program is named")?)?;
    first_message(session, queue).await?;
    eprintln!("Watching {queue} of {}.", session.queue_manager());
    let mut pause = PAUSES[0];
    loop {
        let (first, lock) = until_due(session, queue, arguments).await?;
        // As its standard input, the lock lasts as long as the job does, even if the monitor is killed.
        let succeeded = match launcher.start(&arguments.job, queue, lock.into()) {
            Ok(ended) => {
                programs.spawn(ended);
                programs.join_next().await.transpose()? == Some(true)
            }
            Err(error) => {
                eprintln!("keelmq: {error:#}");
                false
            }
        };
        if succeeded && first_message(session, queue).await?.is_none_or(|now| now != first) {
            pause = PAUSES[0];
        } else {
            let cause = if succeeded { "left its messages" } else { "failed" };
            eprintln!("keelmq: the job {cause}; no other starts for {}", humantime::format_duration(pause));
            sleep(pause).await;
            pause = (pause * 2).min(PAUSES[1]);
        }
    }
}

/// A message's id, and when it was put.
type Mark = (Id, SystemTime);

async fn first_message(session: &Session, queue: &str) -> Result<Option<Mark>> {
    let mut input = session.open_with(queue, OpenOptions::default().browse_only()).await?;
    let message = match input.browse(Browse::First, Duration::ZERO).await {
        Err(refusal) if refusal.reason() == Reason::GET_INHIBITED => None,
        message => message?,
    };
    Ok(message.map(|message| (message.id(), UNIX_EPOCH + Duration::from_millis(message.descriptor().put_time_ms))))
}

/// Returns the first message, and the lock that the job must hold.
async fn until_due(session: &Session, queue: &str, arguments: &Arguments) -> Result<(Mark, File)> {
    let display = keelmq_mqsc::command(&format!("DISPLAY QLOCAL('{queue}') CURDEPTH IPPROCS"))?;
    let (mut waiting_since, mut has_waited) = (None, false);
    loop {
        let shown = session.command(display.clone()).await?;
        let [depth, readers] = ["CURDEPTH", "IPPROCS"].map(|name| shown.first().map_or(0, |queue| queue.integer(name)));
        if depth == 0 {
            waiting_since = None;
        } else if waiting_since.is_none() {
            // Its put time may come from a clock that is ahead.
            waiting_since = first_message(session, queue).await?.map(|(_, put)| put.min(SystemTime::now()));
        }
        let age = waiting_since.and_then(|since| since.elapsed().ok());
        let is_due = arguments.depth.is_some_and(|wanted| depth >= wanted)
            || arguments.age.is_some_and(|wanted| age >= Some(wanted));
        if is_due {
            match lock(queue, &session.queue_manager())?.filter(|_| readers == 0) {
                // The depth also counts messages that no job could get yet.
                Some(lock) => match first_message(session, queue).await? {
                    Some(first) => return Ok((first, lock)),
                    None => waiting_since = None,
                },
                None if std::mem::replace(&mut has_waited, true) => {}
                None => eprintln!("keelmq: a job is due, but waits for another job or reader of {queue} to end"),
            }
        }
        sleep(LOOK_INTERVAL).await;
    }
}

/// `None` while a job that this user started for this queue is running on this host.
fn lock(queue: &str, queue_manager: &str) -> Result<Option<File>> {
    let (user, digest) = (rustix::process::geteuid().as_raw(), Sha256::digest(format!("{queue}@{queue_manager}")));
    let path = std::env::temp_dir().join(format!("keelmq-batch-{user}-{}.lock", hex::encode(&digest[..8])));
    let file =
        File::options().read(true).append(true).create(true).mode(0o600).custom_flags(libc::O_NOFOLLOW).open(&path);
    let file = file.with_context(|| format!("cannot open {path:?}"))?;
    ensure!(file.metadata()?.uid() == user, "{path:?} belongs to another user");
    match file.try_lock() {
        Err(TryLockError::WouldBlock) => Ok(None),
        locked => Ok(locked.map(|()| Some(file))?),
    }
}
