//! `keelmq put`: one message for each line, pipelined, and stopping at the first refusal.

use std::collections::VecDeque;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, anyhow};
use keelmq_client::{Descriptor, Id, IdempotencyKey, Message, Pending, Session};
use keelmq_model::limits;
use sha2::{Digest, Sha256};
use tokio::sync::mpsc;

use crate::{Connect, text};

/// Puts that may await their confirmation.
const WINDOW: usize = 4096;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    queue: String,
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
    let queue = session.open_output(&arguments.queue).await?;
    let mut template = Message::new("").with(|descriptor| descriptor.priority = arguments.priority);
    template = arguments.expiry.into_iter().fold(template, Message::with_expiry);
    template = arguments.correlation_id.into_iter().fold(template, Message::with_correlation_id);
    template = arguments.reply_to.iter().fold(template, Message::with_reply_to);
    let mut pending: VecDeque<<Pending<Id> as IntoFuture>::IntoFuture> = VecDeque::new();
    let (mut number, mut end) = (0, None);
    while end.is_none() || !pending.is_empty() {
        let reading = end.is_none() && pending.len() < WINDOW;
        tokio::select! {
            biased;
            Some(outcome) = async { Some(pending.front_mut()?.await) } => {
                outcome?;
                pending.pop_front();
                *confirmed += 1;
            }
            batch = lines.recv(), if reading => match batch {
                Some(Ok(batch)) => {
                    for line in batch {
                        let format = if std::str::from_utf8(&line).is_ok() { "MQSTR" } else { "" }.into();
                        let descriptor = Descriptor { format, ..template.descriptor().clone() };
                        let message = Message { descriptor: Some(descriptor), body: line.into() };
                        number += 1;
                        let sent = match &arguments.idempotency_key {
                            Some(name) => session.start_send_once(&queue, line_key(name, number, &message), message).await,
                            None => session.start_send(&queue, message).await,
                        };
                        pending.push_back(sent.into_future());
                    }
                }
                Some(Err(error)) => end = Some(Err(error)),
                None => end = Some(Ok(())),
            },
        }
    }
    end.unwrap_or(Ok(()))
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
