//! The timeline as SVG: who was active, throughput and latency, on one time axis.

use std::fmt::{Display, Formatter, Result};

use crate::html::Escaped;
use crate::plot::{self, LEFT, PANEL, RIGHT, SPACING, Series, heading};
use crate::report::{Report, clock, span};
use crate::timeline::Slice;

const LANES_TOP: f64 = 50.0;
const LANE: f64 = 20.0;
const LABEL_CHARACTERS: usize = 10;

pub(crate) struct Chart<'a>(pub(crate) &'a Report);

impl Display for Chart<'_> {
    fn fmt(&self, out: &mut Formatter<'_>) -> Result {
        let mut names: Vec<&str> = self.0.setting.members.iter().map(|member| &*member.name).collect();
        // A member may have joined during a watch.
        for tenure in &self.0.timeline.active {
            if !names.contains(&&*tenure.member) {
                names.push(&tenure.member);
            }
        }
        let throughput = LANES_TOP + LANE * names.len() as f64 + SPACING + PANEL;
        let latency = throughput + SPACING + PANEL;
        let label = "The active member, throughput and commit latency over time";
        writeln!(out, "<svg viewBox='0 0 950 {}' role=img aria-label='{label}'>", latency + 26.0)?;
        self.lanes(out, &names)?;
        self.throughput(out, throughput)?;
        self.latency(out, latency)?;
        plot::time_axis(out, latency, self.0.duration_ms)?;
        self.events(
            out,
            [
                (24.0, LANES_TOP + LANE * names.len() as f64),
                (throughput - PANEL, throughput),
                (latency - PANEL, latency),
            ],
        )?;
        write!(out, "</svg>")
    }
}

impl Chart<'_> {
    fn x(&self, ms: f64) -> f64 {
        plot::across(ms / self.0.duration_ms.max(1.0))
    }

    /// Each slice with its middle. The last is left out, because the drill ended part of the way through it.
    fn slices(&self) -> impl Iterator<Item = (f64, &Slice)> {
        let timeline = &self.0.timeline;
        let whole = timeline.slices.iter().take(timeline.slices.len().saturating_sub(1));
        whole.enumerate().map(|(index, slice)| (self.x((index as f64 + 0.5) * timeline.slice_ms), slice))
    }

    fn lanes(&self, out: &mut Formatter<'_>, names: &[&str]) -> Result {
        heading(out, LANES_TOP + 5.0, "Active")?;
        let tenures = &self.0.timeline.active;
        for (row, name) in names.iter().enumerate() {
            let y = LANES_TOP + LANE * row as f64;
            // Host names tend to differ at their ends.
            let short = match name.chars().count().saturating_sub(LABEL_CHARACTERS) {
                0 => name.to_string(),
                excess => "…".chars().chain(name.chars().skip(excess + 1)).collect(),
            };
            write!(out, "<text x='{}' y='{}' text-anchor='end'>{}</text>", LEFT - 8.0, y + 12.0, Escaped(&short))?;
            writeln!(out, "<rect class='lane' x='{LEFT}' y='{y}' width='{}' height='16'/>", RIGHT - LEFT)?;
            for (index, tenure) in tenures.iter().enumerate().filter(|(_, tenure)| tenure.member == *name) {
                let x = self.x(tenure.from_ms);
                let width = (tenures.get(index + 1).map_or(RIGHT, |next| self.x(next.from_ms)) - x).max(1.0);
                write!(out, "<rect class='tenure' x='{x:.1}' y='{y}' width='{width:.1}' height='16' rx='2'>")?;
                writeln!(out, "<title>{}, from {}</title></rect>", Escaped(name), clock(tenure.from_ms))?;
            }
        }
        Ok(())
    }

    fn throughput(&self, out: &mut Formatter<'_>, bottom: f64) -> Result {
        heading(out, bottom - PANEL, "Messages received a second")?;
        let rate = |slice: &Slice| slice.messages as f64 * 1000.0 / self.0.timeline.slice_ms;
        plot::rate(out, bottom, &self.slices().map(|(x, slice)| (x, rate(slice))).collect::<Vec<_>>())
    }

    fn latency(&self, out: &mut Formatter<'_>, bottom: f64) -> Result {
        heading(out, bottom - PANEL, "Commit latency, on a log scale")?;
        let series = |label, class, value: fn(&Slice) -> f64| Series {
            label,
            class,
            points: self.slices().map(|(x, slice)| (x, (slice.commits > 0).then(|| value(slice)))).collect(),
        };
        let mean = series("mean", "line", |slice| slice.total_latency_ms / slice.commits as f64);
        plot::latency(out, bottom, &[mean, series("worst", "line worst", |slice| slice.worst_latency_ms)])
    }

    /// Marks each event across the `panels`, given by top and bottom, and so clear of their headings.
    fn events(&self, out: &mut Formatter<'_>, panels: [(f64, f64); 3]) -> Result {
        let mut free = 0.0;
        for (event, number) in self.0.events.iter().zip(1..) {
            let x = self.x(event.at_ms);
            let width = self.x(event.at_ms + event.gap_ms()) - x;
            write!(out, "<g><title>{number}. {}: gap {}</title>", Escaped(&event.describe()), span(event.gap_ms()))?;
            for (top, bottom) in panels {
                write!(out, "<path class='gap' d='M{x:.1} {top}h{width:.1}V{bottom}H{x:.1}z'/>")?;
                write!(out, "<path class='mark' d='M{x:.1} {top}V{bottom}'/>")?;
            }
            // Numbers that would overlap are left to the table.
            if x >= free {
                write!(out, "<circle class='badge' cx='{x:.1}' cy='14' r='10'/>")?;
                write!(out, "<text x='{x:.1}' y='18' text-anchor='middle'>{number}</text>")?;
                free = x + 20.0;
            }
            writeln!(out, "</g>")?;
        }
        Ok(())
    }
}
