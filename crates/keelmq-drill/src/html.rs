//! The report as one HTML page, with no scripts and no outside assets.

use std::fmt::{Display, Formatter, Result, Write};

use crate::chart::Chart;
use crate::ledger::UNIT_MESSAGES;
use crate::report::{Mode, Report, clock, count, span};

/// Text that stays text, in an element or a quoted attribute.
pub struct Escaped<'a>(pub &'a str);

impl Display for Escaped<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        self.0.chars().try_for_each(|character| match character {
            '<' | '>' | '&' | '"' | '\'' => write!(out, "&#{};", u32::from(character)),
            _ => out.write_char(character),
        })
    }
}

/// Everything up to the end of the page's heading.
pub fn open_page(out: &mut Formatter<'_>, title: &str) -> Result {
    let title = Escaped(title);
    write!(
        out,
        "<!doctype html>\n<html lang=en><head><meta charset=utf-8>\
         <meta name=viewport content='width=device-width, initial-scale=1'>\
         <title>{title}</title><style>\n{}</style></head>\n<body><h1>{title}</h1>",
        include_str!("report.css"),
    )
}

pub(crate) struct Page<'a>(pub(crate) &'a Report);

impl Display for Page<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let report = self.0;
        let kind = match report.setting.mode {
            Mode::Switchover => "Planned switchovers on a live queue manager",
            Mode::Watch => "Observation of a live queue manager",
            Mode::Local => "Injected faults on a throwaway queue manager",
        };
        open_page(out, &format!("KeelMQ failover drill: {}", report.setting.qmgr))?;
        writeln!(
            out,
            "<p class=note>{kind} · {} · {}</p>",
            Escaped(&report.setting.started.replace('T', " ").replace('Z', " UTC")),
            span(report.duration_ms),
        )?;
        verdict(out, report)?;
        writeln!(
            out,
            "<h2>Timeline</h2><p class=note>Numbers mark the events in the table below, and shading shows their gaps. \
             Each point covers {}.</p><div class=wide>{}</div>",
            span(report.timeline.slice_ms),
            Chart(report),
        )?;
        gaps(out, report)?;
        accounting(out, report)?;
        method(out, report)?;
        writeln!(out, "</body></html>")
    }
}

/// A class, and a sign that does not depend on colour.
fn judge(good: bool) -> (&'static str, &'static str) {
    if good { ("good", "✓") } else { ("bad", "✗") }
}

fn verdict(out: &mut Formatter<'_>, report: &Report) -> Result {
    let (messages, (class, sign)) = (&report.messages, judge(report.passed));
    let (gap, limit) = (span(report.longest_gap_ms), span(report.setting.max_gap_ms));
    write!(out, "<div class='verdict {class}'><strong>{sign} ")?;
    if report.passed {
        write!(
            out,
            "Passed</strong><p>{}. All {} messages arrived exactly once and in order, and no client went longer \
             than {gap} between commits.</p>",
            report.changes(),
            count(messages.committed),
        )?;
        if report.takeovers == 0 {
            write!(out, "<p><b>This run did not test a failover.</b></p>")?;
        }
    } else {
        write!(out, "Failed</strong><ul>")?;
        report.failures.iter().try_for_each(|failure| write!(out, "<li>{}</li>", Escaped(failure)))?;
        write!(out, "</ul><p>{}.</p>", report.changes())?;
    }
    write!(out, "</div>\n<div class=tiles>")?;
    let lost = if messages.unchecked > 0 { "unknown".into() } else { count(messages.lost) };
    for (value, label, good) in [
        (gap, format!("longest gap (limit {limit})"), report.longest_gap_ms <= report.setting.max_gap_ms),
        (lost, format!("messages lost, of {}", count(messages.committed)), messages.lost + messages.unchecked == 0),
        (count(messages.repeated), "messages repeated".into(), messages.repeated == 0),
        (count(report.takeovers), "changes of active member".into(), true),
    ] {
        write!(
            out,
            "<div class=tile><b{}>{value}</b><span>{label}</span></div>",
            if good { "" } else { " class=bad" }
        )?;
    }
    writeln!(out, "</div>")
}

fn gaps(out: &mut Formatter<'_>, report: &Report) -> Result {
    write!(out, "<h2>Gaps</h2>")?;
    if report.events.is_empty() {
        return writeln!(out, "<p>There was no failover, lost connection or long pause.</p>");
    }
    write!(
        out,
        "<p class=note>A gap is the longest time between one client's successful commits around an event. It \
         includes the {} between one unit of work and the next.</p><div class=wide><table><thead><tr>\
         <th class=number>#<th class=number>At<th>Event<th>Active<th class=number>Producer\
         <th class=number>Mover<th class=number>Consumer<th class=number>Gap<th></thead>",
        span(1000.0 / f64::from(report.setting.units_per_second)),
    )?;
    for (event, number) in report.events.iter().zip(1..) {
        let (at, cause) = (clock(event.at_ms), if event.kind.is_injected() { "" } else { " (not injected)" });
        write!(out, "<tr><td class=number>{number}<td class=number>{at}<td>{}", Escaped(&event.describe()))?;
        write!(out, "<span class=note>{cause}</span><td>{}", Escaped(&event.active.join(" → ")))?;
        event.gaps_ms.iter().try_for_each(|gap| write!(out, "<td class='number note'>{}", span(*gap)))?;
        let (class, sign) = judge(event.gap_ms() <= report.setting.max_gap_ms);
        writeln!(
            out,
            "<td class=number><b>{}</b> <span class={class}>{sign}</span>\
             <td class='meter {class}'><i style='width:{:.1}%'></i></tr>",
            span(event.gap_ms()),
            100.0 * event.gap_ms() / report.longest_gap_ms.max(1.0),
        )?;
    }
    writeln!(out, "</table></div>")?;
    if report.events_omitted > 0 {
        writeln!(out, "<p class=note>Lesser events not listed: {}.</p>", count(report.events_omitted))?;
    }
    Ok(())
}

fn accounting(out: &mut Formatter<'_>, report: &Report) -> Result {
    let messages = &report.messages;
    write!(out, "<div class=whole><h2>Message accounting</h2><table>")?;
    let mut row = |number: u64, name: &str, meaning: &str, (class, sign): (&str, &str)| {
        write!(out, "<tr><td class=sentence>{name}<td class=note>{meaning}")?;
        writeln!(out, "<td class=number><b>{}</b><td class={class}>{sign}</tr>", count(number))
    };
    let plain = ("note", "");
    row(messages.committed, "messages committed", "Put by the producer, and confirmed", plain)?;
    row(messages.received, "messages received", "Reached the consumer through both queues", plain)?;
    if messages.unchecked > 0 {
        row(messages.unchecked, "messages not accounted for", "May still have been on the queues", judge(false))?;
    }
    for (number, name, meaning) in messages.checks() {
        row(number, name, meaning, if number == 0 && messages.unchecked > 0 { plain } else { judge(number == 0) })?;
    }
    row(report.backed_out_units, "units backed out", "Undone whole with reason 2003, which is not a failure", plain)?;
    writeln!(out, "</table></div>")
}

fn method(out: &mut Formatter<'_>, report: &Report) -> Result {
    let setting = &report.setting;
    let members: Vec<_> = setting.members.iter().map(|it| format!("{} ({})", it.name, it.address)).collect();
    let load = format!(
        "Up to {} units of work a second, of {UNIT_MESSAGES} numbered messages each. A producer puts them on one \
         queue, a mover gets them and puts them on a second in one unit of work, and a consumer gets and checks them.",
        setting.units_per_second,
    );
    let [median, high] = [report.p50_us, report.p99_us].map(|micros| span(micros as f64 / 1000.0));
    write!(out, "<div class=whole><h2>How it was measured</h2><dl>")?;
    for (term, text) in [
        ("Members", members.join(", ")),
        ("Load", load),
        ("Queues", setting.queues.join(", ")),
        ("Commit latency", format!("Median {median}, 99th percentile {high}")),
        ("Measured by", format!("keelmq drill {}", setting.version)),
    ] {
        write!(out, "<dt>{term}<dd>{}", Escaped(&text))?;
    }
    writeln!(out, "</dl></div>")
}
