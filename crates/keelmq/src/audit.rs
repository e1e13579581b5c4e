//! `keelmq audit`: the audit trail, oldest record first.

use std::io::{self, BufWriter, Write};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{Browse, GetOptions, OpenOptions};
use keelmq_model::attributes::AUDIT_QUEUE;
use serde_json::Value;

use crate::Connect;
use crate::get::read_ahead;
use crate::plain::{cell, escaped, ignore_broken_pipe, parse_time};

const KINDS: [&str; 6] = ["definition", "authority", "script", "messages", "operation", "refusal"];
const COLUMNS: [&str; 15] = [
    "time",
    "qmgr",
    "kind",
    "user",
    "sign_in",
    "subject",
    "from",
    "channel",
    "application",
    "action",
    "object",
    "before",
    "after",
    "detail",
    "count",
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// Only records from this time on: a date or time in UTC, such as 2025-04-22T09:00:00, or an age, such as 2h
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    since: Option<SystemTime>,
    /// Only records before this time
    #[arg(long, value_name = "TIME", value_parser = parse_time)]
    until: Option<SystemTime>,
    /// Only records about this user (--user is the one who signs in)
    #[arg(long, value_name = "USER")]
    by: Option<String>,
    /// Only records of these kinds
    #[arg(long, value_name = "KIND,...", value_delimiter = ',', value_parser = KINDS)]
    kind: Vec<String>,
    /// Write one JSON object on each line
    #[arg(long)]
    json: bool,
    /// Write CSV, with a header
    #[arg(long, conflicts_with = "json")]
    csv: bool,
    #[command(flatten)]
    connect: Connect,
}

impl Arguments {
    fn selects(&self, record: &Value) -> bool {
        let time = humantime::parse_rfc3339(&field(record, "time")).ok();
        (self.since.is_none() || time >= self.since)
            && (self.until.is_none() || time < self.until)
            && self.by.as_ref().is_none_or(|user| field(record, "user").eq_ignore_ascii_case(user))
            && (self.kind.is_empty() || self.kind.contains(&field(record, "kind")))
    }
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let session = Session::connect_with(arguments.connect.reporting_options()?)?;
    let mut input =
        session.open_with(AUDIT_QUEUE, OpenOptions::default().browse_only().read_ahead(read_ahead(None)))?;
    ignore_broken_pipe(write_all(&mut input, arguments))?;
    Ok(session.close()?)
}

fn write_all(input: &mut Input, arguments: &Arguments) -> Result<()> {
    let mut output = BufWriter::new(io::stdout().lock());
    if arguments.csv {
        write!(output, "{}\r\n", COLUMNS.join(",")).context("cannot write")?;
    }
    while let Some(message) = input.browse(Browse::Next, GetOptions::ANY.wait(Duration::ZERO))? {
        let record: Value = serde_json::from_slice(&message.body).context("an audit record is not JSON")?;
        let written = match () {
            () if !arguments.selects(&record) => Ok(()),
            () if arguments.json => writeln!(output, "{}", escaped(&record.to_string())),
            () if arguments.csv => write!(output, "{}\r\n", COLUMNS.map(|it| cell(&field(&record, it))).join(",")),
            () => writeln!(output, "{}", escaped(&line(&record))),
        };
        written.context("cannot write")?;
    }
    output.flush().context("cannot write")
}

fn field(record: &Value, name: &str) -> String {
    match &record[name] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

fn line(record: &Value) -> String {
    let part = |before: &str, name, after: &str| match field(record, name) {
        text if text.is_empty() => text,
        text => format!("{before}{text}{after}"),
    };
    // Callers choose their names, so those are quoted.
    let who = format!("{:?} ({}{})", field(record, "user"), field(record, "sign_in"), part(", from ", "from", ""));
    let [time, kind, action] = ["time", "kind", "action"].map(|name| field(record, name));
    let rest = [part(" ", "object", ""), changes(record), part(": ", "detail", ""), part(" [", "count", " more]")];
    format!("{time}  {kind:<10}  {who}  {action}{}", rest.concat())
}

/// Like ` MAXDEPTH(5 -> 10)`.
fn changes(record: &Value) -> String {
    let (before, after) = (&record["before"], &record["after"]);
    let values = after.as_object().or(before.as_object()).into_iter().flatten();
    let change = |(name, value): (&String, &Value)| match before.get(name).filter(|_| after.is_object()) {
        Some(old) => format!(" {name}({old} -> {value})"),
        None => format!(" {name}({value})"),
    };
    values.map(change).collect()
}
