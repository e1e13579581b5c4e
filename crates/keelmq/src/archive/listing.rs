//! Writing archived messages as lines, in full, as JSON or as CSV.

use std::io::{self, BufWriter, Write};

use anyhow::Result;
use keelmq_archive::{Entry, FieldPath};
use keelmq_content::describe::time;
use serde_json::{Map, Value, json};

use crate::messages::show::{Show, write_full, write_json};
use crate::plain::{cell, escaped, ignore_broken_pipe};

const COLUMNS: [&str; 7] = ["number", "time", "queue", "queue_manager", "message_id", "correlation_id", "length"];

#[derive(clap::Args)]
#[command(next_help_heading = "Display")]
pub(crate) struct Listing {
    /// Add a column with this field of the body
    #[arg(long, value_name = "PATH", value_parser = parse_column)]
    column: Vec<(String, FieldPath)>,
    /// Write each message in full, as one line of JSON
    #[arg(long)]
    json: bool,
    /// Write CSV, with a header
    #[arg(long, conflicts_with_all = ["json", "headers"])]
    csv: bool,
    #[command(flatten)]
    show: Show,
}

fn parse_column(text: &str) -> Result<(String, FieldPath), String> {
    Ok((text.into(), text.parse()?))
}

impl Listing {
    pub(super) fn write(&self, entries: impl Iterator<Item = keelmq_archive::Result<Entry>>) -> Result<()> {
        let mut output = BufWriter::with_capacity(256 << 10, io::stdout().lock());
        let write_all = || {
            if self.csv {
                let names =
                    COLUMNS.into_iter().chain(self.column.iter().map(|column| column.0.as_str())).chain(["data"]);
                write!(output, "{}\r\n", names.map(cell).collect::<Vec<_>>().join(","))?;
            }
            for entry in entries {
                self.write_one(&mut output, &entry?)?;
            }
            Ok(output.flush()?)
        };
        ignore_broken_pipe({ write_all }())
    }

    fn write_one(&self, output: &mut impl Write, entry: &Entry) -> io::Result<()> {
        let Entry { number, queue, queue_manager, message, .. } = entry;
        let (time, columns) =
            (time(entry.time_ms), self.column.iter().map(|(name, path)| (name, path.values(message))));
        if self.json {
            let mut described = self.show.describe(message);
            let fields = Map::from_iter(columns.map(|(name, values)| (name.clone(), Value::from(values))));
            described["archive"] = json!({"number": number, "time": time, "queue": queue, "queue_manager": queue_manager, "fields": fields});
            return write_json(output, &described);
        }
        if self.show.is_full() {
            let title = format!("Message {number}, on {queue}@{queue_manager} at {time}");
            return write_full(output, &title, &self.show.describe(message));
        }
        let rest = columns.map(|(_, values)| values.join(", ")).chain([self.show.data(message)]);
        let (id, length) = (message.id(), message.body.len());
        if !self.csv {
            let (address, rest) = (format!("{queue}@{queue_manager}"), rest.collect::<Vec<_>>().join("  "));
            return writeln!(
                output,
                "{}",
                escaped(&format!("{number:>7}  {time}  {address:<24}  {id}  {length:>8}  {rest}"))
            );
        }
        let correlation_id = hex::encode(&message.descriptor().correlation_id);
        let cells = [
            number.to_string(),
            time,
            queue.clone(),
            queue_manager.clone(),
            id.to_string(),
            correlation_id,
            length.to_string(),
        ];
        write!(output, "{}\r\n", cells.into_iter().chain(rest).map(|text| cell(&text)).collect::<Vec<_>>().join(","))
    }
}
