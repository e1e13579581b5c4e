//! Messages as people read them. Nothing in one can drive a terminal, or pass for a line of ours.

use std::io::{self, Write};

use keelmq_client::Message;
use keelmq_content::describe::{BodyAs, View, describe, time};
use serde_json::Value;

use crate::plain::escaped;

const PREVIEW_BYTES: usize = 60;
const DUMPED_PER_LINE: usize = 16;

/// How much of a message is written.
#[derive(clap::Args)]
#[command(next_help_heading = "Display")]
pub(crate) struct Show {
    /// Write each message in full: its descriptor, properties, decoded headers and data
    #[arg(long)]
    headers: bool,
    /// Show the data behind the headers in this way [default: text if it is, and else hex]
    #[arg(long = "as", value_name = "FORM")]
    form: Option<Form>,
    /// Show only this many bytes of the data
    #[arg(long, value_name = "N")]
    bytes: Option<usize>,
}

#[derive(Clone, Copy, clap::ValueEnum)]
enum Form {
    Text,
    Ebcdic,
    Hex,
}

impl Show {
    /// Whether any of its flags is given.
    pub(crate) fn is_asked(&self) -> bool {
        self.headers || self.form.is_some() || self.bytes.is_some()
    }

    pub(crate) fn is_full(&self) -> bool {
        self.headers
    }

    pub(crate) fn describe(&self, message: &Message) -> Value {
        let body = self.form.map_or(BodyAs::Auto, |form| match form {
            Form::Text => BodyAs::Text,
            Form::Ebcdic => BodyAs::Ebcdic,
            Form::Hex => BodyAs::Hex,
        });
        describe(message, View { body, body_bytes: self.bytes.unwrap_or(usize::MAX) })
    }

    /// The data, or unless a flag says otherwise its start.
    pub(crate) fn data(&self, message: &Message) -> String {
        if self.is_asked() { data(&self.describe(message)).into() } else { preview(message) }
    }
}

fn data(described: &Value) -> &str {
    described["body"].as_str().or(described["body_hex"].as_str()).unwrap_or_default()
}

fn preview(message: &Message) -> String {
    let described = describe(message, View { body_bytes: PREVIEW_BYTES, ..View::default() });
    format!("{}{}", data(&described), if described["truncated"] == true { "..." } else { "" })
}

/// Its number, id, put time, length and the start of its data.
pub(crate) fn line(number: u64, message: &Message) -> String {
    let (put_time, length) = (time(message.descriptor().put_time_ms), message.body.len());
    format!("{number:>7}  {}  {put_time}  {length:>8}  {}", message.id(), escaped(&preview(message)))
}

/// JSON leaves some characters as they are that a terminal heeds.
pub(crate) fn write_json(output: &mut impl Write, value: &Value) -> io::Result<()> {
    writeln!(output, "{}", escaped(&value.to_string()))
}

/// Writes what [`Show::describe`] gave.
pub(crate) fn write_full(output: &mut impl Write, title: &str, described: &Value) -> io::Result<()> {
    writeln!(output, "{}", escaped(title))?;
    write_fields(output, described)?;
    if described["properties"].as_object().is_some_and(|properties| !properties.is_empty()) {
        writeln!(output, "Properties")?;
        write_pairs(output, described["properties"].as_object().into_iter().flatten())?;
    }
    for header in described["headers"].as_array().into_iter().flatten() {
        let (name, reason) = (header["header"].as_str().unwrap_or_default(), &described["dead_letter"]["reason_name"]);
        let is_first_letter = name == "MQDLH" && std::ptr::eq(header, &described["headers"][0]);
        writeln!(
            output,
            "{name}{}",
            reason.as_str().filter(|_| is_first_letter).map_or(String::new(), |it| format!("  {it}"))
        )?;
        write_pairs(output, header["fields"].as_object().into_iter().flatten())?;
        write_fields(output, &header["descriptor"])?;
        write_pairs(output, header["descriptor"]["properties"].as_object().into_iter().flatten())?;
        for folder in header["folders"].as_array().into_iter().flatten() {
            writeln!(output, "  | {}", escaped(folder.as_str().unwrap_or_default()))?;
        }
    }
    let cut = if described["truncated"] == true { ", of which the first are" } else { "" };
    writeln!(output, "Data  {} bytes{cut}", described["data_length"])?;
    match described["body"].as_str() {
        Some(text) => {
            text.lines().try_for_each(|line| writeln!(output, "  | {}", escaped(&line.replace('\t', "    "))))?
        }
        None => write_dump(output, &hex::decode(data(described)).unwrap_or_default())?,
    }
    writeln!(output)
}

/// Those of a descriptor that are set.
fn write_fields(output: &mut impl Write, described: &Value) -> io::Result<()> {
    let is_shown = |(name, value): &(&String, &Value)| {
        !matches!(name.as_str(), "body" | "body_hex" | "truncated" | "data_length")
            && !matches!(value, Value::Null | Value::Object(_) | Value::Array(_))
            && *value != ""
    };
    write_pairs(output, described.as_object().into_iter().flatten().filter(is_shown))
}

fn write_pairs<'a>(
    output: &mut impl Write,
    mut pairs: impl Iterator<Item = (&'a String, &'a Value)>,
) -> io::Result<()> {
    pairs.try_for_each(|(name, value)| {
        let value = value.as_str().map_or_else(|| value.to_string(), String::from);
        writeln!(output, "  {:<23} {}", escaped(name), escaped(&value))
    })
}

fn write_dump(output: &mut impl Write, bytes: &[u8]) -> io::Result<()> {
    for (offset, row) in (0..).step_by(DUMPED_PER_LINE).zip(bytes.chunks(DUMPED_PER_LINE)) {
        let groups: Vec<_> = row.chunks(4).map(hex::encode).collect();
        let text: String =
            row.iter().map(|&byte| if matches!(byte, b' '..=b'~') { byte.into() } else { '.' }).collect();
        writeln!(output, "  {offset:08x}  {:<35}  {text}", groups.join(" "))?;
    }
    Ok(())
}
