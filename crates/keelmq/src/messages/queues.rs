//! `keelmq copy`, `move` and `delete`.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context as _, Result, ensure};
use keelmq_client::{ClientConfig, Context, Options, Session};
use keelmq_tools::{Earlier, Journal, Progress, QueueSink, Removal, Scan, Taker, Target, Transfer, job_key};

use super::{Choose, Putting, carry, connect, counted, rehearse};
use crate::Connect;
use crate::put::destination;

#[derive(clap::Args)]
pub(crate) struct MoveArguments {
    /// The queue that has the messages
    from: String,
    /// QUEUE, or QUEUE@QMGR to go by channels
    to: String,
    /// Connect to the queue manager of TO at these members, signing in as at the other
    #[arg(long, value_name = "LIST")]
    to_conn: Option<String>,
    /// Connect to the queue manager of TO as this client's file says
    #[arg(long, value_name = "FILE")]
    to_client_config: Option<PathBuf>,
    #[command(flatten)]
    putting: Putting,
    #[command(flatten)]
    choose: Choose,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct DeleteArguments {
    queue: String,
    /// Delete every message. Without it, say which
    #[arg(long)]
    all: bool,
    /// With --range or --count, forget an interrupted run of this command
    #[arg(long)]
    restart: bool,
    #[command(flatten)]
    choose: Choose,
    #[command(flatten)]
    connect: Connect,
}

impl MoveArguments {
    async fn far_session(&self) -> Result<Option<Session>> {
        let options = match (&self.to_client_config, &self.to_conn) {
            (None, None) => return Ok(None),
            (None, Some(list)) => {
                let by_socket = self.connect.config()?.operator.is_some();
                ensure!(!by_socket, "an operator cannot sign in elsewhere; give --to-client-config");
                Options::new(list)?.with_dialer(self.connect.dialer()?)
            }
            (Some(path), conn) => {
                let config =
                    ClientConfig { conn: conn.clone(), ..ClientConfig::default() }.or(ClientConfig::read(path)?);
                ensure!(config.conn.is_some() || config.operator.is_some(), "{path:?} has no conn; give --to-conn");
                Options::from_config(&config)?
            }
        };
        let options = options.stay_at("").on_event(|event| eprintln!("keelmq: {event}"));
        Ok(Some(options.connect().await.context("cannot connect to the queue manager that the messages go to")?))
    }
}

pub(crate) async fn copy(arguments: MoveArguments) -> Result<()> {
    copy_or_move(&arguments, false).await
}

pub(crate) async fn r#move(arguments: MoveArguments) -> Result<()> {
    copy_or_move(&arguments, true).await
}

async fn copy_or_move(arguments: &MoveArguments, removes: bool) -> Result<()> {
    let MoveArguments { from, to, putting, choose, .. } = arguments;
    let (verb, selection, address) =
        (if removes { "moved" } else { "copied" }, choose.selection()?, destination(to, None)?);
    let (near, far) = (connect(&arguments.connect).await?, arguments.far_session().await?);
    let (session, source) = (far.as_ref().unwrap_or(&near), near.queue_manager());
    let is_itself = far.is_none() && address.queue == *from && ["", &source].contains(&address.queue_manager);
    ensure!(!is_itself, "{from} cannot be {verb} to itself");
    let (mut scan, target) = (Scan::open(&near, from, &selection).await?, Target::open(session, address).await?);
    if choose.dry_run {
        rehearse(&mut scan, verb).await?;
    } else {
        let key = |side| job_key(&[side, verb, &source, from, &session.queue_manager(), to, &choose.key()]);
        let removal = match (removes, &far) {
            (false, _) => None,
            (true, None) => Some(Removal::Together(Taker::open(&near, from).await?)),
            (true, Some(_)) => {
                let (taker, (journal, removed)) =
                    (Taker::open(&near, from).await?, Journal::claim(&near, key("from"), Earlier::Resume).await?);
                Some(Removal::Afterwards(taker, journal, removed))
            }
        };
        let (journal, mut progress) = if !removes || far.is_some() || choose.is_by_number() {
            Journal::claim(session, key("to"), Earlier::Resume)
                .await
                .map(|(journal, progress)| (Some(journal), progress))?
        } else {
            (None, Progress::start())
        };
        let mut sink = QueueSink { session, target, context: putting.context(Context::PassAll), journal };
        let mut transfer = Transfer::new(progress.clone(), removal, putting.wait);
        if putting.restart {
            transfer.restart().await?;
            progress = transfer.progress.clone();
        }
        carry(&mut transfer, &mut scan.resume(&progress), &mut sink, verb).await?;
        eprintln!("{} {verb} from {from} to {to}.", counted(transfer.progress.done));
        // In this order: without the source's record, the sink's last batch would seem to be in doubt.
        sink.forget().await?;
        transfer.finish().await?;
    }
    if let Some(far) = far {
        far.close().await?;
    }
    Ok(near.close().await?)
}

pub(crate) async fn delete(arguments: DeleteArguments) -> Result<()> {
    let DeleteArguments { queue, all, restart, choose, .. } = &arguments;
    ensure!(*all || choose.dry_run || !choose.is_everything(), "say which messages to delete, or give --all");
    let (selection, session) = (choose.selection()?, connect(&arguments.connect).await?);
    let mut scan = Scan::open(&session, queue, &selection).await?;
    if choose.dry_run {
        rehearse(&mut scan, "deleted").await?;
    } else {
        let removal = Removal::Together(Taker::open(&session, queue).await?);
        let (journal, progress) = if choose.is_by_number() {
            let key = job_key(&["delete", queue, &choose.key()]);
            Journal::claim(&session, key, if *restart { Earlier::Forget } else { Earlier::Resume })
                .await
                .map(|(journal, progress)| (Some(journal), progress))?
        } else {
            (None, Progress::start())
        };
        let mut sink = QueueSink { session: &session, target: Target::Nowhere, context: Context::Default, journal };
        let (mut scan, mut transfer) = (scan.resume(&progress), Transfer::new(progress, Some(removal), Duration::ZERO));
        carry(&mut transfer, &mut scan, &mut sink, "deleted").await?;
        eprintln!("{} deleted from {queue}.", counted(transfer.progress.done));
        sink.forget().await?;
    }
    Ok(session.close().await?)
}
