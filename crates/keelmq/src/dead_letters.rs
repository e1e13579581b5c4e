//! `keelmq dead-letters`: lists them by reason, sends them back, or handles them by a rules table.

use std::collections::BTreeMap;
use std::io::{self, BufWriter, Write};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use keelmq_client::Session;
use keelmq_content::describe::{reason_name, time};
use keelmq_tools::dead_letters::{Group, Handler, Notice, Table, default_queue, parse_reason, summarize_selected};
use keelmq_tools::{Action, Letters, Scan, Selection, Taker};
use serde_json::json;

use crate::messages::{Choose, connect, counted, rehearse, show};
use crate::plain::{escaped, ignore_broken_pipe};
use crate::{Connect, stop_signal, text};

#[derive(clap::Args)]
pub(crate) struct Arguments {
    #[command(subcommand)]
    command: Option<Command>,
    /// The dead-letter queue [default: the queue manager's DEADQ]
    #[arg(long, global = true)]
    queue: Option<String>,
    /// List as JSON, one group on each line
    #[arg(long, global = true)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Count them by reason and destination (the default)
    List(Cause),
    /// Put them where they were going, without their dead-letter headers
    SendBack {
        /// Put them on this QUEUE or QUEUE@QMGR instead
        #[arg(long, value_name = "QUEUE")]
        to: Option<String>,
        #[command(flatten)]
        cause: Cause,
        #[command(flatten)]
        choose: Box<Choose>,
    },
    /// Retry, forward or discard them as a rules table for runmqdlq says
    Handle {
        /// The rules table [default: standard input]
        #[arg(long, value_name = "FILE")]
        rules: Option<PathBuf>,
        /// Only write the table as it is understood, and connect to nothing
        #[arg(long)]
        check: bool,
    },
}

#[derive(clap::Args, Default)]
struct Cause {
    /// Only those with any of these reasons, such as 2053 or Q_FULL
    #[arg(long, value_name = "REASON,...", value_delimiter = ',', value_parser = parse_reason)]
    reason: Vec<u32>,
    /// Only those that were going to this QUEUE or QUEUE@QMGR
    #[arg(long, value_name = "QUEUE")]
    destination: Option<String>,
}

impl Cause {
    fn letters(self) -> Letters {
        let (queue, queue_manager) = match self.destination.as_ref().and_then(|it| it.split_once('@')) {
            Some((queue, queue_manager)) => (Some(queue.into()), Some(queue_manager.into())),
            None => (self.destination, None),
        };
        Letters { reasons: self.reason, queue, queue_manager, ..Letters::default() }
    }
}

async fn queue_of(session: &Session, named: Option<String>) -> Result<String> {
    match named {
        Some(queue) => Ok(queue),
        None => default_queue(session).await.context("cannot find the dead-letter queue; --queue names it"),
    }
}

pub(crate) async fn run(Arguments { command, queue, json, connect: flags }: Arguments) -> Result<()> {
    let session = match command.unwrap_or(Command::List(Cause::default())) {
        Command::Handle { rules, check } => return handle(rules, check, queue, &flags).await,
        Command::List(cause) => {
            let letters = (!cause.reason.is_empty() || cause.destination.is_some()).then(|| cause.letters());
            let (session, selection) = (connect(&flags).await?, Selection { letters, ..Selection::default() });
            let queue = queue_of(&session, queue).await?;
            let groups = summarize_selected(&session, &queue, &selection).await?;
            ignore_broken_pipe(list(&groups, json).map_err(Into::into))?;
            eprintln!("{} on {queue}.", counted(groups.iter().map(|group| group.count).sum()));
            session
        }
        Command::SendBack { to, cause, choose } => {
            let letters = Letters { spares_unauthorized: to.is_none(), ..cause.letters() };
            let selection = Selection { letters: Some(letters), ..choose.selection()? };
            let session = connect(&flags).await?;
            let queue = queue_of(&session, queue).await?;
            let mut scan = Scan::open(&session, &queue, &selection).await?;
            if choose.dry_run {
                rehearse(&mut scan, "sent back").await?;
            } else {
                send_back(scan, Taker::open(&session, &queue).await?, &to.map_or(Action::SendBack, Action::SendTo))
                    .await?;
            }
            session
        }
    };
    Ok(session.close().await?)
}

fn list(groups: &[Group], as_json: bool) -> io::Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    if !as_json && !groups.is_empty() {
        writeln!(output, "{:>9}  {:<36}  {:<24}  {:<24}  DESTINATION", "COUNT", "REASON", "OLDEST", "NEWEST")?;
    }
    for Group { reason, queue, queue_manager, count, oldest_ms, newest_ms } in groups {
        let (name, oldest, newest) = (reason_name(*reason), time(*oldest_ms), time(*newest_ms));
        if as_json {
            let group = json!({"count": count, "reason": reason, "reason_name": name, "queue": queue,
                "queue_manager": queue_manager, "oldest": oldest, "newest": newest});
            show::write_json(&mut output, &group)?;
        } else if *reason == 0 && queue.is_empty() {
            writeln!(output, "{count:>9}  {:<36}  {oldest}  {newest}", "no dead-letter header")?;
        } else {
            let (reason, address) = (format!("{reason} {name}"), escaped(&format!("{queue}@{queue_manager}")));
            writeln!(output, "{count:>9}  {reason:<36}  {oldest}  {newest}  {address}")?;
        }
    }
    output.flush()
}

async fn send_back(mut scan: Scan<'_>, mut taker: Taker<'_>, action: &Action) -> Result<()> {
    let (mut done, mut refused) = (0, BTreeMap::new());
    while let tokens = scan.next_tokens().await?
        && !tokens.is_empty()
    {
        let outcome =
            taker.act(&tokens, action).await.with_context(|| format!("stopped with {} sent back", counted(done)))?;
        done += outcome.done;
        outcome
            .refused
            .into_iter()
            .for_each(|(_, refusal)| refused.entry(refusal.reason).or_insert((0, refusal)).0 += 1);
    }
    eprintln!("{} sent back.", counted(done));
    for (count, first) in refused.values() {
        eprintln!("keelmq: {} refused again, the first because {}", counted(*count), escaped(&first.to_string()));
    }
    ensure!(refused.is_empty(), "those that were refused stay on the dead-letter queue");
    Ok(())
}

async fn handle(rules: Option<PathBuf>, check: bool, queue: Option<String>, flags: &Connect) -> Result<()> {
    let path = rules.unwrap_or_else(|| "-".into());
    let table = Table::parse(&text::read_file(&path)?).with_context(|| format!("in the rules table {path:?}"))?;
    if check {
        return ignore_broken_pipe(
            table.to_string().lines().try_for_each(|line| Ok(writeln!(io::stdout(), "{}", escaped(line))?)),
        );
    }
    let mut stop = std::pin::pin!(stop_signal()?);
    let named = Some(table.queue_manager.as_str()).filter(|name| !name.is_empty() && !flags.names_queue_manager());
    let options = flags.reporting_options_for(named)?.stay_at("").reconnect_deadline(None);
    let session = tokio::select! {
        () = &mut stop => return Ok(()),
        session = options.connect() => session?,
    };
    let queue = queue_of(&session, queue.or(Some(table.queue.clone()).filter(|name| !name.is_empty()))).await?;
    let mut handler = Handler::open(&session, &queue, &table).await?;
    eprintln!("Handling the dead letters on {queue} at {}.", session.queue_manager());
    let notify = |notice: Notice<'_>| match notice {
        Notice::Handled { line, count } => eprintln!("The rule on line {line} dealt with {}.", counted(count)),
        Notice::Failed { line, count, id, refusal } => {
            let cause = escaped(&refusal.to_string());
            eprintln!("keelmq: the rule on line {line} failed for {}, such as {id}: {cause}", counted(count));
        }
        Notice::Headless(count) => eprintln!("keelmq: leaving {} with no dead-letter header", counted(count)),
    };
    handler.run(stop, notify).await?;
    drop(handler);
    Ok(session.close().await?)
}
