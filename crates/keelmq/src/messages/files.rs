//! `keelmq unload` and `load`.

use std::fs::File;
use std::io::{self, IsTerminal, Read, Seek};
use std::path::{Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use anyhow::{Context as _, Result, ensure};
use keelmq_client::{Context, Session};
use keelmq_tools::file::{FileError, Header, Loader, StreamSink, Unloader};
use keelmq_tools::{Earlier, Journal, Progress, QueueSink, Removal, Scan, Taker, Target, Transfer, job_key};

use super::{Choose, Putting, carry, connect, counted, rehearse};
use crate::Connect;
use crate::put::destination;

/// For this long, the same load puts nothing more.
const LOAD_REMEMBERED: Duration = Duration::from_hours(7 * 24);

#[derive(clap::Args)]
pub(crate) struct UnloadArguments {
    queue: String,
    /// The file to write, or - for standard output
    file: PathBuf,
    /// Take the messages off the queue, once the file has them on disk
    #[arg(long)]
    remove: bool,
    /// Replace the file if it exists
    #[arg(long, conflicts_with = "remove")]
    overwrite: bool,
    #[command(flatten)]
    choose: Choose,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct LoadArguments {
    /// QUEUE, or QUEUE@QMGR for a queue on another queue manager
    queue: String,
    /// A file that `keelmq unload` wrote, or - for standard input
    file: PathBuf,
    /// Load the sound start of an unfinished or damaged file
    #[arg(long)]
    partial: bool,
    /// Load the file even if it has been loaded onto this queue in the last week
    #[arg(long)]
    again: bool,
    #[command(flatten)]
    putting: Putting,
    #[command(flatten)]
    choose: Choose,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) async fn unload(arguments: UnloadArguments) -> Result<()> {
    let (selection, session) = (arguments.choose.selection()?, connect(&arguments.connect).await?);
    let mut scan = Scan::open(&session, &arguments.queue, &selection).await?;
    if arguments.choose.dry_run {
        rehearse(&mut scan, "unloaded").await?;
    } else {
        write_file(&arguments, &session, scan).await?;
    }
    Ok(session.close().await?)
}

async fn write_file(arguments: &UnloadArguments, session: &Session, mut scan: Scan<'_>) -> Result<()> {
    let UnloadArguments { queue, file, remove, overwrite, choose, .. } = arguments;
    let (progress, queue_manager) = (Progress::start(), session.queue_manager());
    let key = job_key(&[if *remove { "remove" } else { "unload" }, &queue_manager, queue, &choose.key()]);
    let time_ms = UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let header = Header { job: progress.job, key: key.into(), queue_manager, queue: queue.clone(), time_ms };
    let transfer = if file == Path::new("-") {
        ensure!(!remove, "--remove needs a file, since a pipe cannot say when the messages are safe");
        ensure!(!io::stdout().is_terminal(), "the messages are not text; give a file, or redirect the output");
        let (mut sink, mut transfer) =
            (StreamSink::start(io::stdout(), header)?, Transfer::new(progress, None, Duration::ZERO));
        transfer.run(&mut scan, &mut sink, |_| ()).await?;
        sink.finish()?;
        transfer
    } else {
        let cannot_write = || format!("cannot write {file:?}");
        let (removal, removed) = if *remove {
            let key = job_key(&[&key.to_string(), &file.file_name().unwrap_or_default().to_string_lossy()]);
            let (taker, (journal, removed)) =
                (Taker::open(session, queue).await?, Journal::claim(session, key, Earlier::Resume).await?);
            (Some(Removal::Afterwards(taker, journal, removed.clone())), Some(removed))
        } else {
            (None, None)
        };
        let (mut sink, progress) =
            Unloader::open(file, header, *overwrite, removed.as_ref()).with_context(cannot_write)?;
        let (mut scan, mut transfer) = (scan.resume(&progress), Transfer::new(progress, removal, Duration::ZERO));
        carry(&mut transfer, &mut scan, &mut sink, "unloaded").await?;
        sink.finish().with_context(cannot_write)?;
        transfer
    };
    let removed = if *remove { ", and removed" } else { "" };
    eprintln!("{} unloaded from {queue}{removed}.", counted(transfer.progress.done));
    Ok(transfer.finish().await?)
}

/// A file is read through first, so that nothing of a bad one is put. A pipe is checked as it comes.
fn open_checked(LoadArguments { file: path, partial, .. }: &LoadArguments) -> Result<Box<dyn Read>> {
    if path == Path::new("-") {
        return Ok(Box::new(io::stdin()));
    }
    let mut file = File::open(path)?;
    if file.metadata()?.is_file() && !partial {
        match Loader::open(&file, &Default::default(), false)?.verify() {
            Err(fault @ (FileError::Short(1..) | FileError::Damaged { messages: 1.., .. })) => {
                anyhow::bail!("{fault}; --partial loads those")
            }
            verified => verified?,
        }
        file.rewind()?;
    }
    Ok(Box::new(file))
}

pub(crate) async fn load(arguments: LoadArguments) -> Result<()> {
    let LoadArguments { queue, file, partial, again, putting, choose, .. } = &arguments;
    let (selection, address) = (choose.selection()?, destination(queue, None)?);
    let loader = open_checked(&arguments).and_then(|input| Ok(Loader::open(input, &selection, *partial)?));
    let mut loader = loader.with_context(|| format!("cannot load {file:?}"))?;
    if choose.dry_run {
        return rehearse(&mut loader, "loaded").await;
    }
    let session = connect(&arguments.connect).await?;
    let (target, key) = (
        Target::open(&session, address).await?,
        job_key(&["load", &loader.header.job.to_string(), queue, &choose.key()]),
    );
    let (journal, progress) =
        Journal::claim(&session, key, putting.earlier(if *again { Earlier::Repeat } else { Earlier::Resume })).await?;
    let mut sink =
        QueueSink { session: &session, target, context: putting.context(Context::SetAll), journal: Some(journal) };
    let (earlier, mut loader) = (progress.done, loader.resume(&progress));
    let mut transfer = Transfer::new(progress, None, putting.wait);
    carry(&mut transfer, &mut loader, &mut sink, "loaded").await?;
    if let Some(journal) = &mut sink.journal {
        journal.retire(LOAD_REMEMBERED).await?;
    }
    loader.fault.iter().for_each(|fault| eprintln!("keelmq: {file:?} was loaded in part: {fault}"));
    match transfer.progress.done {
        done if done == earlier && done > 0 => eprintln!("Nothing was left to load. --again loads the file once more."),
        done => eprintln!("{} loaded onto {queue}.", counted(done)),
    }
    drop(sink);
    Ok(session.close().await?)
}
