//! `keelmq put`: one message for each line, pipelined, and stopping at the first refusal.

use std::collections::VecDeque;
use std::path::PathBuf;

use anyhow::{Result, anyhow, ensure};
use keelmq_client::{Binding, Destination, Id, IdempotencyKey, Message, Output, Pending};
use keelmq_model::limits;
use keelmq_model::message_flags::{IN_GROUP, LAST_IN_GROUP};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::compose::{Compose, Template};
use crate::{Connect, text};

/// Puts that may await their confirmation.
const WINDOW: usize = 4096;

#[derive(Clone, Copy, clap::ValueEnum)]
enum Bind {
    /// Once, for all the messages
    Open,
    /// For each message
    #[value(alias = "notfixed")]
    NotFixed,
    /// For each group
    Group,
}

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// QUEUE, or QUEUE@QMGR for a queue on another queue manager
    queue: String,
    /// The queue manager that has the queue, as in QUEUE@QMGR
    #[arg(long, value_name = "QMGR")]
    target_qmgr: Option<String>,
    /// When an instance of a cluster queue is chosen [default: the queue's DEFBIND]
    #[arg(long, value_name = "WHEN")]
    bind: Option<Bind>,
    #[command(flatten)]
    source: Source,
}

/// The flags that `publish` has too.
#[derive(clap::Args)]
pub(crate) struct Source {
    /// Make the messages one group with this id. Each line then waits for the next, to learn if it is the last
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    group: Option<Id>,
    /// Read the lines from a file [default: standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    #[command(flatten)]
    compose: Compose,
    /// Skip the lines that a run with the same name has put in the last hour, so that a rerun is safe
    #[arg(long, value_name = "NAME")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn parse_id(text: &str) -> Result<Id> {
    Ok(Id::parse(text)?)
}

/// Reads `QUEUE` or `QUEUE@QMGR`, and the flag that says the same.
pub(crate) fn destination<'a>(queue: &'a str, flag: Option<&'a str>) -> Result<Destination<'a>> {
    let named = Destination::parse(queue);
    ensure!(!queue.ends_with('@'), "{queue} lacks the name of a queue manager");
    let queue_manager = flag.unwrap_or(named.queue_manager);
    ensure!(
        named.queue_manager.is_empty() || named.queue_manager == queue_manager,
        "{queue} and --target-qmgr {queue_manager} name different queue managers"
    );
    Ok(Destination { queue_manager, ..named })
}

pub(crate) async fn run(arguments: Arguments) -> Result<()> {
    let binding = arguments.bind.map_or(Binding::AsQueue, |bind| match bind {
        Bind::Open => Binding::Open,
        Bind::NotFixed => Binding::NotFixed,
        Bind::Group => Binding::Group,
    });
    let count =
        arguments.source.send(destination(&arguments.queue, arguments.target_qmgr.as_deref())?, binding).await?;
    eprintln!("Put {count} on {}.", arguments.queue);
    Ok(())
}

impl Source {
    /// Sends every line, and says in words how many that was.
    pub(crate) async fn send(&self, destination: Destination<'_>, binding: Binding) -> Result<String> {
        let template = self.compose.template()?;
        let lines = read_in_background(text::open(self.file.as_deref())?);
        let session = self.connect.reporting_options()?.stop_at_first_refusal().on_callers_runtime().connect().await?;
        let mut confirmed = 0;
        let result = match session.open_output_with(destination, binding).await {
            Ok(output) => put_all(&output, self, &template, lines, &mut confirmed).await,
            Err(refusal) => Err(refusal.into()),
        };
        // After a refusal, this would only repeat it.
        let closed = session.close().await;
        result.map_err(|error| match confirmed {
            0 => anyhow!("line 1: {error:#}"),
            _ => anyhow!("line {}: {error:#}; the lines before it were put", confirmed + 1),
        })?;
        closed?;
        Ok(format!("{confirmed} message{}", if confirmed == 1 { "" } else { "s" }))
    }
}

async fn put_all(
    queue: &Output,
    arguments: &Source,
    template: &Template,
    mut lines: Lines,
    confirmed: &mut u64,
) -> Result<()> {
    let mut pending: VecDeque<<Pending<Id> as IntoFuture>::IntoFuture> = VecDeque::new();
    let (mut number, mut end, mut held_back) = (0, None, None);
    while end.is_none() || !pending.is_empty() {
        let reading = end.is_none() && pending.len() < WINDOW;
        tokio::select! {
            biased;
            Some(outcome) = async { Some(pending.front_mut()?.await) } => {
                outcome?;
                pending.pop_front();
                *confirmed += 1;
            }
            batch = lines.recv(), if reading => {
                let mut ready = Vec::from_iter(held_back.take());
                match batch {
                    Some(Ok(batch)) => {
                        ready.extend(batch);
                        held_back = ready.pop_if(|_| arguments.group.is_some());
                    }
                    Some(Err(error)) => end = Some(Err(error)),
                    None => end = Some(Ok(())),
                }
                for line in ready {
                    number += 1;
                    let mut message = template.message(line);
                    if let Some(group) = arguments.group {
                        message = in_group(message, group, number, matches!(end, Some(Ok(()))));
                    }
                    let sent = match &arguments.idempotency_key {
                        Some(name) => queue.start_send_once(line_key(name, number, &message), message).await,
                        None => queue.start_send(message).await,
                    };
                    pending.push_back(sent.into_future());
                }
            }
        }
    }
    end.unwrap_or(Ok(()))
}

fn in_group(message: Message, group: Id, number: u64, last: bool) -> Message {
    message.with(|descriptor| {
        descriptor.group_id = group.into();
        descriptor.sequence_number = Some(number.try_into().unwrap_or(u32::MAX));
        descriptor.flags = if last { IN_GROUP | LAST_IN_GROUP } else { IN_GROUP };
    })
}

/// The content is part of it, so that a name used again for other lines loses none of them.
fn line_key(name: &str, number: u64, message: &Message) -> IdempotencyKey {
    let digest = Sha256::new().chain_update(name).chain_update([0]).chain_update(number.to_le_bytes());
    IdempotencyKey::new(digest.chain_update(&message.body).finalize())
}

type Lines = mpsc::Receiver<Result<Vec<Vec<u8>>>>;

/// Passes lines on as soon as no further whole one is at hand.
fn read_in_background(mut input: text::Input) -> Lines {
    let (sender, receiver) = mpsc::channel(2);
    std::thread::spawn(move || {
        let mut batch = Vec::new();
        loop {
            match text::read_line(&mut input, limits::MESSAGE_BYTES) {
                Ok(Some(line)) => batch.push(line),
                Ok(None) => return Ok(()),
                Err(error) => return sender.blocking_send(Err(error)),
            }
            if batch.len() >= WINDOW / 4 || !input.buffer().contains(&b'\n') {
                sender.blocking_send(Ok(std::mem::take(&mut batch)))?;
            }
        }
    });
    receiver
}
