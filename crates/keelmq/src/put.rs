//! `keelmq put`: one message for each line, pipelined, and stopping at the first refusal.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use keelmq_client::{Binding, Descriptor, Destination, Id, IdempotencyKey, Message, Pending, Session};
use keelmq_model::limits;
use keelmq_model::message_flags::{IN_GROUP, LAST_IN_GROUP};
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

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
    /// Make the messages one group with this id. Each line then waits for the next, to learn if it is the last
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    group: Option<Id>,
    /// Read the lines from a file [default: standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// 0 to 9, highest first [default: the queue's DEFPRTY]
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(0..=9))]
    priority: Option<u32>,
    /// How long the messages live, such as 30s or 2h [default: for ever]
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration)]
    expiry: Option<Duration>,
    /// 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    correlation_id: Option<Id>,
    /// Make the messages requests, to be answered on this queue
    #[arg(long, value_name = "QUEUE")]
    reply_to: Option<String>,
    /// Skip the lines that a run with the same name has put in the last hour, so that a rerun is safe
    #[arg(long, value_name = "NAME")]
    idempotency_key: Option<String>,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn parse_id(text: &str) -> Result<Id> {
    let bytes = hex::decode(text).ok().filter(|bytes| bytes.len() == Id::LENGTH);
    Ok(Id::new(bytes.as_deref().unwrap_or(text.as_bytes()))?)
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
    let lines = read_in_background(text::open(arguments.file.as_deref())?);
    let session = arguments.connect.reporting_options()?.stop_at_first_refusal().on_callers_runtime().connect().await?;
    let mut confirmed = 0;
    let result = put_all(&session, &arguments, lines, &mut confirmed).await;
    // After a refusal, this would only repeat it.
    let closed = session.close().await;
    result.map_err(|error| match confirmed {
        0 => anyhow!("line 1: {error:#}"),
        _ => anyhow!("line {}: {error:#}; the lines before it were put", confirmed + 1),
    })?;
    closed?;
    eprintln!("Put {confirmed} message{} on {}.", if confirmed == 1 { "" } else { "s" }, arguments.queue);
    Ok(())
}

async fn put_all(session: &Session, arguments: &Arguments, mut lines: Lines, confirmed: &mut u64) -> Result<()> {
    let binding = arguments.bind.map_or(Binding::AsQueue, |bind| match bind {
        Bind::Open => Binding::Open,
        Bind::NotFixed => Binding::NotFixed,
        Bind::Group => Binding::Group,
    });
    let queue =
        session.open_output_with(destination(&arguments.queue, arguments.target_qmgr.as_deref())?, binding).await?;
    let mut template = Message::new("").with(|descriptor| descriptor.priority = arguments.priority);
    template = arguments.expiry.into_iter().fold(template, Message::with_expiry);
    template = arguments.correlation_id.into_iter().fold(template, Message::with_correlation_id);
    template = arguments.reply_to.iter().fold(template, Message::with_reply_to);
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
                    let place = arguments.group.map(|group| (group, number, matches!(end, Some(Ok(())))));
                    let message = line_message(line, template.descriptor(), place);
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

/// `place` is the message's group, its number there, and whether it is the last.
fn line_message(line: Vec<u8>, template: &Descriptor, place: Option<(Id, u64, bool)>) -> Message {
    let format = if std::str::from_utf8(&line).is_ok() { "MQSTR" } else { "" }.into();
    let mut descriptor = Descriptor { format, ..template.clone() };
    if let Some((group, number, last)) = place {
        descriptor.group_id = group.into();
        descriptor.sequence_number = Some(number.try_into().unwrap_or(u32::MAX));
        descriptor.flags = if last { IN_GROUP | LAST_IN_GROUP } else { IN_GROUP };
    }
    Message { descriptor: Some(descriptor), body: line.into() }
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
