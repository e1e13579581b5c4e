//! The timeline as SVG: who was active, throughput and latency, on one time axis.

use std::fmt::{Display, Formatter, Result};

use crate::html::Escaped;
use crate::report::{Report, clock, count, span};
use crate::timeline::Slice;

const LEFT: f64 = 76.0;
const RIGHT: f64 = 930.0;
const LANES_TOP: f64 = 50.0;
const LANE: f64 = 20.0;
const PANEL: f64 = 120.0;
/// Room for a panel's heading.
const SPACING: f64 = 42.0;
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
        self.axis(out, latency)?;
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

fn heading(out: &mut Formatter<'_>, top: f64, text: &str) -> Result {
    writeln!(out, "<text class='heading' x='0' y='{}'>{text}</text>", top - 14.0)
}

fn grid_line(out: &mut Formatter<'_>, y: f64, label: &str) -> Result {
    write!(out, "<path class='grid' d='M{LEFT} {y:.1}H{RIGHT}'/>")?;
    writeln!(out, "<text x='{}' y='{:.1}' text-anchor='end'>{label}</text>", LEFT - 8.0, y + 4.0)
}

impl Chart<'_> {
    fn x(&self, ms: f64) -> f64 {
        LEFT + (RIGHT - LEFT) * (ms / self.0.duration_ms.max(1.0)).min(1.0)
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
        let highest = self.slices().map(|(_, slice)| rate(slice)).fold(10.0, f64::max) * 1.05;
        let power = 10_f64.powf((highest / 4.0).log10().floor());
        let step = power * [1.0, 2.0, 5.0].into_iter().find(|step| step * power * 4.0 >= highest).unwrap_or(10.0);
        let steps = (highest / step).ceil();
        let y = |rate: f64| bottom - PANEL * rate / (steps * step);
        for value in (0..=steps as u32).map(|index| f64::from(index) * step) {
            grid_line(out, y(value), &count(value as u64))?;
        }
        let points: String = self.slices().map(|(x, slice)| format!("{x:.1},{:.1} ", y(rate(slice)))).collect();
        let (first, last) = self.slices().fold((RIGHT, LEFT), |(first, _), (x, _)| (first.min(x), x));
        write!(out, "<polygon class='area' points='{first:.1},{bottom} {points}{last:.1},{bottom}'/>")?;
        writeln!(out, "<polyline class='line' points='{points}'/>")
    }

    fn latency(&self, out: &mut Formatter<'_>, bottom: f64) -> Result {
        heading(out, bottom - PANEL, "Commit latency, on a log scale")?;
        for (class, label, x) in [("line", "mean", RIGHT - 130.0), ("line worst", "worst", RIGHT - 58.0)] {
            let y = bottom - PANEL - 18.0;
            write!(
                out,
                "<path class='{class}' d='M{x} {y}h18'/><text x='{}' y='{}'>{label}</text>",
                x + 23.0,
                y + 4.0
            )?;
        }
        let mean: fn(&Slice) -> f64 = |slice| slice.total_latency_ms / slice.commits as f64;
        let worst: fn(&Slice) -> f64 = |slice| slice.worst_latency_ms;
        let busy = || self.slices().map(|(_, slice)| slice).filter(|slice| slice.commits > 0);
        let low = busy().map(mean).fold(1.0, f64::min).max(0.1).log10().floor();
        let high = busy().map(worst).fold(10.0, f64::max).log10().ceil();
        let y = |power: f64| bottom - PANEL * (power.max(low) - low) / (high - low);
        for power in low as i32..=high as i32 {
            grid_line(out, y(power.into()), &span(10_f64.powi(power)))?;
        }
        for (class, value) in [("line worst", worst), ("line", mean)] {
            write!(out, "<path class='{class}' d='")?;
            // The line breaks where nothing committed.
            let mut drawing = false;
            for (x, slice) in self.slices() {
                if slice.commits > 0 {
                    let (command, dot) = if drawing { ('L', "") } else { ('M', "h0") };
                    write!(out, "{command}{x:.1} {:.1}{dot}", y(value(slice).log10()))?;
                }
                drawing = slice.commits > 0;
            }
            writeln!(out, "'/>")?;
        }
        Ok(())
    }

    fn axis(&self, out: &mut Formatter<'_>, bottom: f64) -> Result {
        let seconds = (self.0.duration_ms / 1000.0) as usize;
        let steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
        let step = steps.into_iter().find(|step| step * 10 >= seconds).unwrap_or(seconds.div_ceil(36_000) * 3600);
        for ms in (0..=seconds).step_by(step).map(|second| second as f64 * 1000.0) {
            let x = self.x(ms);
            write!(out, "<path class='grid' d='M{x:.1} {bottom}v5'/>")?;
            writeln!(out, "<text x='{x:.1}' y='{}' text-anchor='middle'>{}</text>", bottom + 19.0, clock(ms))?;
        }
        Ok(())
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
