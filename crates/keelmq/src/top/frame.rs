//! One view, as lines of text that are safe for a terminal.

use std::cmp::Reverse;
use std::time::Duration;

use super::sample::{Rated, Seen, Traffic};
use crate::plain::escaped;
use crate::status;

/// How much older than the interval figures may be before the view says so.
const LATE: Duration = Duration::from_secs(2);

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub(super) enum Order {
    Rate,
    Depth,
    Age,
    Name,
}

#[derive(Clone, Copy)]
pub(super) struct Style {
    pub(super) order: Order,
    pub(super) all: bool,
    /// Columns and rows, if it must fit.
    pub(super) size: Option<(usize, usize)>,
    pub(super) interval: Duration,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub(super) enum Tone {
    #[default]
    Plain,
    Heading,
    Warning,
}

#[derive(Default)]
pub(super) struct Line {
    pub(super) text: String,
    pub(super) tone: Tone,
}

fn line(tone: Tone, text: &str) -> Line {
    Line { text: escaped(text), tone }
}

pub(super) fn lines(seen: &Seen, style: Style) -> Vec<Line> {
    let members = status::table(&seen.status);
    let members = members.lines().enumerate().map(|(number, text)| match number {
        0 if !seen.status.awaiting.is_empty() => line(Tone::Warning, text),
        1 => line(Tone::Heading, text),
        2.. if seen.status.members.get(number - 2).is_none_or(|member| !member.in_sync) => line(Tone::Warning, text),
        _ => line(Tone::Plain, text),
    });
    let mut lines: Vec<_> = match &seen.silence {
        Some(silence) => vec![line(Tone::Warning, silence)],
        None => members.collect(),
    };
    let age = seen.traffic.as_ref().map(|traffic| traffic.at.elapsed());
    let cause = seen.problem.as_deref().unwrap_or("waiting for the queue manager");
    lines.push(match age {
        None => line(Tone::Warning, &format!("No figures yet: {cause}")),
        Some(age) if age > style.interval + LATE => {
            line(Tone::Warning, &format!("These figures are {} old: {cause}", duration(age.as_secs())))
        }
        Some(_) => Line::default(),
    });
    if let Some(traffic) = &seen.traffic {
        let (queues, channels) = (queues(traffic, style), channels(traffic, style));
        let room = style.size.map_or(usize::MAX, |(_, rows)| rows.saturating_sub(lines.len() + 1));
        let for_channels = channels.len().min((room / 3).max(room.saturating_sub(queues.len())));
        lines.extend(cut(queues, room - for_channels));
        lines.extend((for_channels > 0).then(Line::default).into_iter().chain(cut(channels, for_channels)));
    }
    if let Some((columns, rows)) = style.size {
        lines.truncate(rows);
        lines.iter_mut().for_each(|line| line.text = line.text.chars().take(columns).collect());
    }
    lines
}

fn cut(mut lines: Vec<Line>, most: usize) -> Vec<Line> {
    if lines.len() > most {
        let left_out = lines.drain(most.saturating_sub(1)..).count();
        lines.push(line(Tone::Plain, &format!("and {left_out} more")));
    }
    lines
}

fn activity(row: &Rated) -> u64 {
    row.rates.map_or(0, |[one, other]| (one + other).ceil() as u64)
}

fn queues(traffic: &Traffic, style: Style) -> Vec<Line> {
    let number = |row: &Rated, keyword: &str| row.status.integer(keyword).unsigned_abs();
    let is_dull = |row: &Rated| row.status.name.starts_with("SYSTEM.") && number(row, "CURDEPTH") + activity(row) == 0;
    let mut queues: Vec<_> = traffic.queues.iter().filter(|row| style.all || !is_dull(row)).collect();
    queues.sort_by_cached_key(|row| match style.order {
        Order::Rate => Reverse((activity(row), number(row, "CURDEPTH"))),
        Order::Depth => Reverse((number(row, "CURDEPTH"), 0)),
        Order::Age => Reverse((number(row, "MSGAGE"), 0)),
        Order::Name => Reverse((0, 0)),
    });
    let rows = queues.into_iter().map(|row| {
        let [depth, inputs, outputs, open] = ["CURDEPTH", "IPPROCS", "OPPROCS", "UNCOM"].map(|it| number(row, it));
        let age = if depth + open == 0 { "-".into() } else { duration(number(row, "MSGAGE")) };
        let [depth, inputs, outputs, open] = [depth, inputs, outputs, open].map(|count| count.to_string());
        (Tone::Plain, [row.status.name.clone(), depth, rate(row, 0), rate(row, 1), age, inputs, outputs, open])
    });
    table(["QUEUE", "DEPTH", "IN/S", "OUT/S", "OLDEST", "READERS", "WRITERS", "UNCOM"], 1, rows, style)
}

fn channels(traffic: &Traffic, style: Style) -> Vec<Line> {
    if traffic.channels.is_empty() {
        return Vec::new();
    }
    let is_well = |row: &Rated| ["RUNNING", "INACTIVE"].contains(&row.status.text("STATUS"));
    let mut channels: Vec<_> = traffic.channels.iter().collect();
    channels.sort_by_key(|row| (is_well(row), Reverse(activity(row))));
    let rows = channels.into_iter().map(|row| {
        let [r#type, partner, state] = ["CHLTYPE", "RQMNAME", "STATUS"].map(|it| row.status.text(it).to_owned());
        let waiting = row.status.get("XQMSGSA").map_or("-".into(), |count| count.to_string());
        let kibibytes = row.rates.map_or("-".into(), |rates| format!("{:.0}", rates[1] / 1024.0));
        let tone = if is_well(row) { Tone::Plain } else { Tone::Warning };
        (tone, [row.status.name.clone(), r#type, partner, state, rate(row, 0), kibibytes, waiting])
    });
    table(["CHANNEL", "TYPE", "PARTNER", "STATUS", "MSGS/S", "KIB/S", "WAITING"], 4, rows, style)
}

/// The first `words` columns are aligned left. Names give way to numbers where there is no room for both.
fn table<const N: usize>(
    heading: [&str; N],
    words: usize,
    rows: impl Iterator<Item = (Tone, [String; N])>,
    style: Style,
) -> Vec<Line> {
    let rows: Vec<_> = [(Tone::Heading, heading.map(String::from))].into_iter().chain(rows).collect();
    // A least width keeps the numbers from moving about.
    let mut widths: [usize; N] = std::array::from_fn(|at| rows.iter().map(|row| row.1[at].len()).fold(6, usize::max));
    if let Some((columns, _)) = style.size {
        let others: usize = widths[1..].iter().map(|width| width + 2).sum();
        widths[0] = widths[0].min(columns.saturating_sub(others).max(12));
    }
    let lay_out = |(tone, cells): &(Tone, [String; N])| {
        let cells = cells.iter().zip(widths).enumerate().map(|(at, (cell, width))| match at {
            // Long names tend to differ at their ends.
            0 if cell.len() > width => format!("~{}", &cell[cell.ceil_char_boundary(cell.len() + 1 - width)..]),
            _ if at < words => format!("{cell:width$}"),
            _ => format!("{cell:>width$}"),
        });
        line(*tone, &cells.collect::<Vec<_>>().join("  "))
    };
    rows.iter().map(lay_out).collect()
}

fn rate(row: &Rated, which: usize) -> String {
    match row.rates.map(|rates| rates[which]) {
        None => "-".into(),
        Some(rate) if rate > 0.0 && rate < 10.0 => format!("{rate:.1}"),
        Some(rate) => format!("{rate:.0}"),
    }
}

fn duration(seconds: u64) -> String {
    match seconds {
        0..120 => format!("{seconds}s"),
        120..7200 => format!("{}m", seconds / 60),
        7200..172_800 => format!("{}h", seconds / 3600),
        _ => format!("{}d", seconds / 86_400),
    }
}

#[cfg(test)]
mod tests {
    use keelmq_model::{Object, ObjectKind, StatusResponse};
    use tokio::time::Instant;

    use super::*;

    const STYLE: Style = Style { order: Order::Rate, all: false, size: None, interval: Duration::from_secs(3600) };

    fn seen(queues: u64) -> Seen {
        let sample = |last: Option<&Traffic>, at, total: u64| {
            let queue = |number: u64| {
                let name = format!("A.VERY.LONG.NAME.OF.THE.QUEUE.WITH.NUMBER.{number}");
                Object::new(ObjectKind::QueueStatus, name).with("TOTALIN", total * number)
            };
            let channel = Object::new(ObjectKind::ChannelStatus, "TO.B").with("RQMNAME", "\x1b[2J");
            Traffic::after(last, at, (0..queues).map(queue).collect(), vec![channel.with("MSGS", 1000 - total * 3)])
        };
        let first = sample(None, Instant::now(), 100);
        let traffic = sample(Some(&first), first.at + Duration::from_secs(2), 300);
        Seen { traffic: Some(traffic), ..Seen::new(StatusResponse::default()) }
    }

    #[test]
    fn rates_come_from_totals_even_one_that_starts_again() {
        let lines = lines(&seen(3), STYLE);
        let cells = |at: usize| lines[at].text.split_whitespace().collect::<Vec<_>>();
        assert_eq!(cells(4)[..3], ["A.VERY.LONG.NAME.OF.THE.QUEUE.WITH.NUMBER.2", "0", "200"]);
        assert_eq!(cells(9)[2..5], ["\\u001b[2J", "INACTIVE", "50"]);
    }

    #[test]
    fn a_view_fits_any_terminal() {
        let seen = seen(100);
        for (columns, rows) in [0, 1, 5, 24, 80, 200].into_iter().flat_map(|it| [(it, 24), (80, it)]) {
            let lines = lines(&seen, Style { size: Some((columns, rows)), ..STYLE });
            assert!(lines.len() <= rows && lines.iter().all(|line| line.text.len() <= columns), "{columns} {rows}");
        }
        let lines = lines(&seen, Style { size: Some((80, 24)), ..STYLE });
        assert!(lines[4].text.starts_with('~') && lines[4].text.contains("NUMBER.99 "), "{}", lines[4].text);
        assert_eq!((lines[20].text.as_str(), &lines[23].text[..4]), ("and 84 more", "TO.B"));
    }
}
