//! Panels and axes in SVG, 950 wide, for the drill's page and the benchmark's. Labels are written as they are given.

use std::fmt::{Formatter, Result};

use crate::report::{clock, count, span};

pub(crate) const LEFT: f64 = 76.0;
pub(crate) const RIGHT: f64 = 930.0;
pub const PANEL: f64 = 120.0;
/// Room for a panel's heading.
pub const SPACING: f64 = 42.0;

/// One line of a latency panel.
pub struct Series {
    pub label: &'static str,
    pub class: &'static str,
    /// Each is an x and milliseconds. The line breaks where there are none.
    pub points: Vec<(f64, Option<f64>)>,
}

/// The x at this share of a panel's width.
pub fn across(share: f64) -> f64 {
    LEFT + (RIGHT - LEFT) * share.min(1.0)
}

pub fn heading(out: &mut Formatter<'_>, top: f64, text: &str) -> Result {
    writeln!(out, "<text class='heading' x='0' y='{}'>{text}</text>", top - 14.0)
}

fn grid_line(out: &mut Formatter<'_>, y: f64, label: &str) -> Result {
    write!(out, "<path class='grid' d='M{LEFT} {y:.1}H{RIGHT}'/>")?;
    writeln!(out, "<text x='{}' y='{:.1}' text-anchor='end'>{label}</text>", LEFT - 8.0, y + 4.0)
}

/// Each point is an x and a rate.
pub fn rate(out: &mut Formatter<'_>, bottom: f64, points: &[(f64, f64)]) -> Result {
    let highest = points.iter().map(|(_, rate)| *rate).fold(10.0, f64::max) * 1.05;
    let power = 10_f64.powf((highest / 4.0).log10().floor());
    let step = power * [1.0, 2.0, 5.0].into_iter().find(|step| step * power * 4.0 >= highest).unwrap_or(10.0);
    let steps = (highest / step).ceil();
    let y = |rate: f64| bottom - PANEL * rate / (steps * step);
    for value in (0..=steps as u32).map(|index| f64::from(index) * step) {
        grid_line(out, y(value), &count(value as u64))?;
    }
    let (first, last) = points.iter().fold((RIGHT, LEFT), |(first, _), (x, _)| (first.min(*x), *x));
    let points: String = points.iter().map(|(x, rate)| format!("{x:.1},{:.1} ", y(*rate))).collect();
    write!(out, "<polygon class='area' points='{first:.1},{bottom} {points}{last:.1},{bottom}'/>")?;
    writeln!(out, "<polyline class='line' points='{points}'/>")
}

/// On a log scale, with a legend if there are several series. The first is drawn on top.
pub fn latency(out: &mut Formatter<'_>, bottom: f64, series: &[Series]) -> Result {
    for (place, Series { label, class, .. }) in series.iter().rev().enumerate().filter(|_| series.len() > 1) {
        let (x, y) = (RIGHT - 58.0 - 72.0 * place as f64, bottom - PANEL - 18.0);
        write!(out, "<path class='{class}' d='M{x} {y}h18'/><text x='{}' y='{}'>{label}</text>", x + 23.0, y + 4.0)?;
    }
    let values = || series.iter().flat_map(|series| &series.points).filter_map(|(_, ms)| *ms);
    let low = values().fold(1.0, f64::min).max(0.1).log10().floor();
    let high = values().fold(10.0, f64::max).log10().ceil();
    let y = |power: f64| bottom - PANEL * (power.max(low) - low) / (high - low);
    for power in low as i32..=high as i32 {
        grid_line(out, y(power.into()), &span(10_f64.powi(power)))?;
    }
    for Series { class, points, .. } in series.iter().rev() {
        write!(out, "<path class='{class}' d='")?;
        let mut drawing = false;
        for (x, ms) in points {
            if let Some(ms) = ms {
                let (command, dot) = if drawing { ('L', "") } else { ('M', "h0") };
                write!(out, "{command}{x:.1} {:.1}{dot}", y(ms.log10()))?;
            }
            drawing = ms.is_some();
        }
        writeln!(out, "'/>")?;
    }
    Ok(())
}

pub fn tick(out: &mut Formatter<'_>, x: f64, bottom: f64, label: &str) -> Result {
    write!(out, "<path class='grid' d='M{x:.1} {bottom}v5'/>")?;
    writeln!(out, "<text x='{x:.1}' y='{}' text-anchor='middle'>{label}</text>", bottom + 19.0)
}

pub fn time_axis(out: &mut Formatter<'_>, bottom: f64, duration_ms: f64) -> Result {
    let seconds = (duration_ms / 1000.0) as usize;
    let steps = [1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800];
    let step = steps.into_iter().find(|step| step * 10 >= seconds).unwrap_or(seconds.div_ceil(36_000) * 3600);
    let mut times = (0..=seconds).step_by(step).map(|second| second as f64 * 1000.0);
    times.try_for_each(|ms| tick(out, across(ms / duration_ms.max(1.0)), bottom, &clock(ms)))
}
