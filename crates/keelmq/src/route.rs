//! `keelmq route`: where a put would go, and why not elsewhere.

use std::io::{self, Write};

use anyhow::{Result, ensure};
use keelmq_client::blocking::Session;
use keelmq_model::{Command, Object, ObjectKind, Verb};
use serde_json::json;

use crate::Connect;
use crate::put::destination;

const COLUMNS: [(&str, &str); 6] = [
    ("RNAME", "queue"),
    ("RQMNAME", "qmgr"),
    ("CHANNEL", "channel"),
    ("XMITQ", "xmitq"),
    ("STATUS", "status"),
    ("REASON", "reason"),
];

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// QUEUE, or QUEUE@QMGR for a queue on another queue manager
    queue: String,
    /// The queue manager that has the queue, as in QUEUE@QMGR
    #[arg(long, value_name = "QMGR")]
    target_qmgr: Option<String>,
    /// Write the candidates as JSON
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    connect: Connect,
}

pub(crate) fn run(arguments: &Arguments) -> Result<()> {
    let destination = destination(&arguments.queue, arguments.target_qmgr.as_deref())?;
    let mut command = Command {
        verb: Verb::Display.into(),
        kind: ObjectKind::Route.into(),
        name: destination.queue.into(),
        all: true,
        ..Command::default()
    };
    if !destination.queue_manager.is_empty() {
        command.attributes.insert("RQMNAME".into(), destination.queue_manager.into());
    }
    let session = Session::connect_with(arguments.connect.reporting_options()?.administrative())?;
    let mut routes = session.command(command)?;
    routes.sort_by_key(|route| !is_chosen(route));
    let text = if arguments.json { as_json(&routes) } else { as_table(&routes) };
    io::stdout().write_all(text.as_bytes())?;
    ensure!(routes.iter().any(is_chosen), "a put to {} has nowhere to go", arguments.queue);
    Ok(())
}

fn is_chosen(route: &Object) -> bool {
    cell(route, "CHOSEN") == "YES"
}

/// Blank if it does not apply, as a local queue has no channel.
fn cell<'a>(route: &'a Object, keyword: &str) -> &'a str {
    route.get(keyword).map_or("", |setting| setting.text())
}

fn as_json(routes: &[Object]) -> String {
    let describe = |route| {
        let mut value = json!({"chosen": is_chosen(route)});
        COLUMNS.iter().for_each(|(keyword, key)| value[key] = cell(route, keyword).into());
        value
    };
    format!("{:#}\n", json!({"routes": routes.iter().map(describe).collect::<Vec<_>>()}))
}

/// An arrow marks the route that is chosen.
fn as_table(routes: &[Object]) -> String {
    let mut rows = vec![("  ", COLUMNS.map(|(_, heading)| heading.to_uppercase()))];
    for route in routes {
        let cells = COLUMNS.map(|(keyword, _)| Some(cell(route, keyword)).filter(|text| !text.is_empty()));
        rows.push((if is_chosen(route) { "->" } else { "  " }, cells.map(|text| text.unwrap_or("-").into())));
    }
    let widths: Vec<_> =
        (0..COLUMNS.len()).map(|column| rows.iter().map(|(_, row)| row[column].len()).max().unwrap_or(0)).collect();
    let line = |(mark, row): &(&str, [String; 6])| {
        let cells: Vec<_> = row.iter().zip(&widths).map(|(text, width)| format!("{text:width$}")).collect();
        format!("{mark} {}\n", cells.join("  ").trim_end())
    };
    rows.iter().map(line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_candidate_has_a_row_with_its_reason() {
        let route = |qmgr: &str, chosen: &str, reason: &str| {
            let route = Object::new(ObjectKind::Route, "Q").with("RNAME", "Q").with("RQMNAME", qmgr);
            route.with("CHOSEN", chosen).with("REASON", reason)
        };
        let routes = [route("QM1", "YES", "local"), route("LONDON", "NO", "lower rank").with("CHANNEL", "TO.LONDON")];
        let expected = [
            "   QUEUE  QMGR    CHANNEL    XMITQ  STATUS  REASON\n",
            "-> Q      QM1     -          -      -       local\n",
            "   Q      LONDON  TO.LONDON  -      -       lower rank\n",
        ];
        assert_eq!(as_table(&routes), expected.concat());
        let parsed: serde_json::Value = serde_json::from_str(&as_json(&routes)).unwrap();
        assert_eq!(
            (&parsed["routes"][0]["chosen"], &parsed["routes"][1]["reason"]),
            (&json!(true), &json!("lower rank"))
        );
    }
}
