//! `keelmq get`: one line for each message, committed only after it is written out.

use std::io::{self, BufWriter, IsTerminal, Write};
use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{GetOptions, Id, Message, OpenOptions, Reason, Token};

use crate::Connect;
use crate::plain::escaped;
use crate::put::parse_id;

const READ_AHEAD: u64 = 1024;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    queue: String,
    #[command(flatten)]
    wanted: Wanted,
    /// Keep other consumers off the queue
    #[arg(long)]
    exclusive: bool,
    #[command(flatten)]
    connect: Connect,
}

/// Which messages, and how they are written.
#[derive(clap::Args)]
pub(crate) struct Wanted {
    /// Stop once no message has come for this long, such as 2s or 1h
    #[arg(long, value_name = "TIME", default_value = "0s", value_parser = humantime::parse_duration)]
    pub(crate) wait: Duration,
    /// Stop after this many messages
    #[arg(long, value_name = "N")]
    pub(crate) count: Option<u64>,
    /// Only messages with this id: 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    message_id: Option<Id>,
    /// Only messages with this correlation id
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    correlation_id: Option<Id>,
    /// Only the message with this token, from `browse --tokens`
    #[arg(long, value_name = "TOKEN")]
    token: Option<Token>,
    /// Only messages of this group
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    group: Option<Id>,
    /// Take one group at a time, from its first message to its last
    #[arg(long)]
    logical_order: bool,
    /// Start a group only when all of it is there
    #[arg(long)]
    all_messages: bool,
    /// Join the segments of each message
    #[arg(long)]
    complete_message: bool,
    /// Only messages that this selects, such as "region = 'EU' AND total > 100"
    #[arg(long, value_name = "CONDITION", default_value = "", hide_default_value = true)]
    pub(crate) selector: String,
    /// Convert text to UTF-8, or with --convert=CCSID to that character set
    #[arg(long, value_name = "CCSID", num_args = 0..=1, require_equals = true, default_missing_value = "1208")]
    #[arg(value_parser = parse_character_set)]
    convert: Option<u32>,
    /// Write each message as JSON, with its descriptor and properties. This keeps binary bodies and line breaks apart
    #[arg(long)]
    pub(crate) json: bool,
}

impl Wanted {
    /// Read-ahead knows nothing of groups or tokens.
    pub(crate) fn read_ahead(&self) -> u32 {
        let by_group = self.group.is_some() || self.logical_order || self.all_messages || self.complete_message;
        if by_group || self.token.is_some() { 0 } else { read_ahead(self.count) }
    }

    pub(crate) fn options(&self) -> GetOptions {
        GetOptions {
            wait: Some(self.wait),
            message_id: self.message_id.unwrap_or_default(),
            correlation_id: self.correlation_id.unwrap_or_default(),
            token: self.token,
            group_id: self.group.unwrap_or_default(),
            logical_order: self.logical_order,
            all_messages: self.all_messages,
            complete_message: self.complete_message,
            convert: self.convert.map(|character_set| (character_set, 0)),
            ..GetOptions::ANY
        }
    }
}

fn parse_character_set(text: &str) -> Result<u32, &'static str> {
    let number = text.parse().ok().filter(|number| keelmq_content::convert::is_supported(*number));
    number.ok_or("expected a supported CCSID, such as 1208, 1200, 819, 37, 500 or 1047")
}

pub(crate) fn run(Arguments { queue, wanted, exclusive, connect }: &Arguments) -> Result<()> {
    let session = Session::connect_with(connect.reporting_options()?)?;
    let matching = wanted.message_id.or(wanted.correlation_id).is_some();
    let open = OpenOptions::default().read_ahead(if matching { 0 } else { wanted.read_ahead() });
    let open = if *exclusive { open.exclusive() } else { open };
    let input = session.open_with(queue, open.selector(&wanted.selector))?;
    drain(session, input, wanted.options(), wanted.count, wanted.json)
}

/// Says so if the message that has just come was to be converted, and is not.
pub(crate) fn warn(input: &Input, options: &GetOptions, message: &Message) {
    if let Some(warning) = options.convert.and_then(|_| input.warning()) {
        eprintln!("keelmq: message {} is written unconverted: {warning}", message.id());
    }
}

/// No more than the messages that will be taken.
pub(crate) fn read_ahead(count: Option<u64>) -> u32 {
    count.map_or(READ_AHEAD, |count| count.saturating_sub(1).min(READ_AHEAD)) as u32
}

/// Writes and commits up to `count` messages, and closes the session.
pub(crate) fn drain(
    session: Session,
    mut input: Input,
    wanted: GetOptions,
    count: Option<u64>,
    json: bool,
) -> Result<()> {
    let mut left = count.unwrap_or(u64::MAX);
    let terminal = io::stdout().is_terminal();
    let mut output = BufWriter::with_capacity(256 << 10, io::stdout().lock());
    while left > 0
        && let Some(first) = input.get_with(wanted)?
    {
        let mut first = Some(first);
        let batch = std::iter::from_fn(|| {
            first.take().or_else(|| input.get_ready_with(&wanted)).inspect(|message| warn(&input, &wanted, message))
        });
        let mut count = 0;
        let written = batch.take(left.min(READ_AHEAD) as usize).try_for_each(|message| {
            count += 1;
            write_line(&mut output, &message, json, terminal)
        });
        written.and_then(|()| output.flush()).context("cannot write; the unwritten messages stay on the queue")?;
        left -= count;
        match session.commit() {
            Err(error) if error.reason() == Reason::BACKED_OUT => {
                return Err(error)
                    .context(format!("the last {count} messages were written, but are still on the queue"));
            }
            result => result?,
        }
    }
    Ok(session.close()?)
}

pub(crate) fn write_line(output: &mut impl Write, message: &Message, as_json: bool, terminal: bool) -> io::Result<()> {
    if as_json && terminal {
        output.write_all(escaped(&describe(message).to_string()).as_bytes())?;
    } else if as_json {
        serde_json::to_writer(&mut *output, &describe(message))?;
    } else if terminal {
        // A body must not be able to drive the terminal.
        for character in String::from_utf8_lossy(&message.body).chars() {
            match character {
                '\t' => write!(output, "\t")?,
                _ if character.is_control() => write!(output, "{}", character.escape_default())?,
                _ => write!(output, "{}", escaped(character.encode_utf8(&mut [0; 4])))?,
            }
        }
    } else {
        output.write_all(&message.body)?;
    }
    output.write_all(b"\n")
}

fn describe(message: &Message) -> serde_json::Value {
    let mut value = keelmq_content::describe::descriptor(message);
    match std::str::from_utf8(&message.body) {
        Ok(text) => value["body"] = text.into(),
        Err(_) => value["body_hex"] = hex::encode(&message.body).into(),
    }
    value
}
