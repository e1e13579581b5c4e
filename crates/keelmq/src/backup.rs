//! `keelmq backup` and `keelmq restore`.

mod series;

use std::fs::File;
use std::io::{BufReader, BufWriter, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use anyhow::{Context, Result, bail};
use keelmq_server::backup::{self, Contents};

use crate::verify::{Copy, log_mark};
use crate::{Connect, operate};

/// How long the member may be silent before the backup is given up.
const CHUNK_TIMEOUT: Duration = Duration::from_secs(120);

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The backup file, or with --keep a directory
    file: PathBuf,
    /// Name the backup by its time, and then delete all but this many of the queue manager's backups there
    #[arg(long, value_name = "N", conflicts_with_all = ["verify", "force"])]
    keep: Option<NonZeroUsize>,
    /// Check an existing backup, without restoring it
    #[arg(long, conflicts_with_all = ["data", "force"])]
    verify: bool,
    /// Read the data directory of a stopped member, when the majority is lost for good
    #[arg(long, value_name = "DIR")]
    data: Option<PathBuf>,
    /// Replace the file if it exists
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct RestoreArguments {
    /// The backup file
    file: PathBuf,
    /// An empty directory, for the first member of the new queue manager
    #[arg(long, value_name = "DIR")]
    data: PathBuf,
    /// That member's name
    #[arg(long, default_value = "a")]
    name: String,
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let path = &arguments.file;
    if arguments.verify {
        println!("{} is whole: {}.", path.display(), describe(&verify(path)?));
        return Ok(());
    }
    let directory = match arguments.keep {
        Some(_) => path,
        None if path.is_dir() => bail!("{} is a directory; name a file, or pass --keep", path.display()),
        None if path.exists() && !arguments.force => bail!("{} exists; pass --force to replace it", path.display()),
        None => path.parent().filter(|parent| *parent != Path::new("")).unwrap_or(Path::new(".")),
    };
    // The file gets its name only once it is whole, so a failure never spoils an earlier backup.
    let partial = tempfile::Builder::new().prefix(series::PARTIAL_PREFIX).tempfile_in(directory);
    let partial = partial.with_context(|| format!("cannot write in {}", directory.display()))?;
    let mut output = BufWriter::new(partial.as_file());
    backup::write_header(&mut output)?;
    match &arguments.data {
        Some(data) => keelmq_server::offline::copy(data, |chunk| backup::write_chunk(&mut output, &chunk))?,
        None => tokio::select! {
            copied = copy_online(&arguments.connect, &mut output) => copied?,
            () = crate::stop_signal()? => bail!("interrupted"),
        },
    }
    output.into_inner().map_err(|error| error.into_error())?.sync_all()?;
    let contents = verify(partial.path())?;
    let name = series::name(&contents.queue_manager, time_of(contents.time_ms));
    let path = if arguments.keep.is_some() { &directory.join(&name) } else { path };
    partial.persist(path)?;
    File::open(directory)?.sync_all()?;
    println!("Wrote {}: {}.", path.display(), describe(&contents));
    if let Some(keep) = arguments.keep {
        for deleted in series::prune(directory, &name, keep).context("cannot delete the older backups")? {
            println!("Deleted {}.", deleted.display());
        }
    }
    Ok(())
}

async fn copy_online(connect: &Connect, output: &mut impl Write) -> Result<()> {
    let session = operate::session(connect).await?;
    let dialer = connect.dialer()?;
    let (answered, status) = dialer.ask_status(&connect.addresses_of(&session.queue_manager()).await?).await?;
    let mark = fastrand::u64(..);
    let request = keelmq_model::CopyRequest { mark, summary_only: false, member: 0 };
    // A standby has more time to spare. Behind a load balancer, only the address that answered may be in reach.
    let mut members: Vec<_> = status.members.iter().filter(|member| member.in_sync).collect();
    members.sort_by_key(|member| member.role == "active");
    let mut prepared = None;
    for member in members {
        prepared = Copy::prepare(&dialer, &member.address, request).await.ok();
        if prepared.is_some() {
            break;
        }
    }
    let mut copy = match prepared {
        Some(copy) => copy,
        None => Copy::prepare(&dialer, &answered, request).await?,
    };
    log_mark(session, mark).await?;
    loop {
        let chunk = tokio::time::timeout(CHUNK_TIMEOUT, copy.next()).await.context("the member has gone silent")??;
        backup::write_chunk(output, &chunk).context("cannot write the backup")?;
        if chunk.summary.is_some() {
            return Ok(());
        }
    }
}

pub(crate) fn restore(arguments: &RestoreArguments) -> Result<()> {
    let RestoreArguments { file, data, name } = arguments;
    let name = crate::serve::member_name(name)?;
    let contents = verify(file)?;
    keelmq_server::offline::restore(open(file)?, &contents.queue_manager, &name, data)?;
    println!("Restored {}.", describe(&contents));
    eprintln!(
        "\nIt is a new queue manager of one member, and messages consumed since then are back.\n\
         \n  keelmq serve --qmgr {} --name {name} --data {}\
         \n  keelmq member add NAME=ADDRESS    for each further member\
         \n  keelmq delivery release           once your applications are ready for repeats",
        contents.queue_manager,
        data.display()
    );
    Ok(())
}

fn open(path: &Path) -> Result<BufReader<File>> {
    Ok(BufReader::new(File::open(path).with_context(|| format!("cannot open {}", path.display()))?))
}

fn verify(path: &Path) -> Result<Contents> {
    backup::verify(open(path)?).with_context(|| path.display().to_string())
}

fn describe(Contents { queue_manager, time_ms, queues, summary }: &Contents) -> String {
    let time = humantime::format_rfc3339_seconds(time_of(*time_ms));
    format!("{queue_manager} as of {time}, with {} messages on {queues} queues", summary.messages)
}

fn time_of(milliseconds: u64) -> SystemTime {
    UNIX_EPOCH + Duration::from_millis(milliseconds)
}
