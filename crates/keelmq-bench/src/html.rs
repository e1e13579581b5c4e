//! The report as one HTML page, with no scripts and no outside assets.

use std::fmt::{self, Formatter};
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use anyhow::{Context, Result};
use hdrhistogram::Histogram;
use humantime::format_duration;
use keelmq_client::Options;
use keelmq_drill::plot::{self, PANEL, SPACING, Series};
use keelmq_drill::{Escaped, cannot_write, check_writable, open_page, span};

use crate::arguments::name;
use crate::plan::Plan;
use crate::report::{Report, grouped, milliseconds};
use crate::timeline::Timeline;
use crate::{Arguments, Workload, progress};

/// Points on the percentile plot, for each further nine.
const STEPS: u32 = 20;

pub(crate) struct Page {
    path: PathBuf,
    settings: Vec<(&'static str, String)>,
}

impl Page {
    /// Fails now, and not after the run, if the file cannot be written.
    pub(crate) fn new(path: &Path, plan: &Plan, arguments: &Arguments, options: &Options) -> Result<Self> {
        check_writable(path).with_context(|| cannot_write(path))?;
        let is_throwaway =
            arguments.local || plan.harms_members() || (plan.workload == Workload::Channel && arguments.to.is_none());
        let target =
            if is_throwaway { "throwaway members on this machine".into() } else { options.addresses().join(", ") };
        let persistence = plan.persistent.map_or("as the queue says", |yes| if yes { "yes" } else { "no" });
        let mut settings = vec![
            ("started", humantime::format_rfc3339_seconds(SystemTime::now()).to_string()),
            ("queue manager", target),
            ("persistent", format!("{persistence}; KeelMQ logs both kinds alike")),
        ];
        settings.extend(plan.disturbance.map(|disturbance| ("during", name(&disturbance))));
        match plan.workload {
            Workload::Roundtrip => {
                let [interval, timeout] =
                    [arguments.probing.interval(), arguments.probing.timeout()].map(format_duration);
                settings.push(("probes", format!("one every {interval}, with a timeout of {timeout}")));
            }
            Workload::Backlog | Workload::Failover | Workload::Lookup | Workload::Match => {
                settings.push(("depth", grouped(plan.messages as f64)));
            }
            _ => {
                let [duration, warm_up] = [plan.duration, plan.warm_up].map(format_duration);
                settings.push(("duration", format!("{duration}, after a warm-up of {warm_up}")));
                settings.push(("in flight", format!("up to {} for each producer", plan.unit.unwrap_or(plan.window))));
                let fixed = |rate: u32| format!("{}/s, each timed from when it was due", grouped(rate.into()));
                settings.push(("offered rate", plan.rate.map_or("flat out".into(), fixed)));
            }
        }
        settings.push(("measured by", format!("keelmq bench {}", env!("CARGO_PKG_VERSION"))));
        Ok(Self { path: path.into(), settings })
    }

    pub(crate) fn write(&self, report: &Report) -> Result<()> {
        let text = fmt::from_fn(|out| self.render(out, report)).to_string();
        std::fs::write(&self.path, text).with_context(|| cannot_write(&self.path))?;
        progress(format_args!("wrote {}", self.path.display()));
        Ok(())
    }

    fn render(&self, out: &mut Formatter<'_>, report: &Report) -> fmt::Result {
        open_page(out, &format!("KeelMQ benchmark: {}", name(&report.workload)))?;
        writeln!(out, "<p class=note>{}</p>", Escaped(&report.title()))?;
        let missed = report.offered.as_ref().filter(|offered| !offered.rate_kept);
        let failure = report.check().err().map(|error| format!("Failed: {error}"));
        if let Some(text) = failure.or(missed.map(|_| "The offered rate was not kept".into())) {
            writeln!(out, "<div class='verdict bad'><p><b>{}.</b></p></div>", Escaped(&text))?;
        }
        list(out, "Results", &report.lines())?;
        if !report.latency.is_empty() {
            percentiles(out, &report.latency)?;
        }
        if let Some(timeline) = report.timeline.as_ref().filter(|timeline| !timeline.slices.is_empty()) {
            over_time(out, timeline, if report.timed() == "round trip" { "Round trips" } else { "Puts confirmed" })?;
        }
        list(out, "Settings", &self.settings)?;
        writeln!(out, "</body></html>")
    }
}

fn list(out: &mut Formatter<'_>, heading: &str, lines: &[(&str, String)]) -> fmt::Result {
    write!(out, "<h2>{heading}</h2><dl>")?;
    lines.iter().try_for_each(|(term, text)| write!(out, "<dt class=sentence>{term}<dd>{}", Escaped(text)))?;
    writeln!(out, "</dl>")
}

fn open_plot(out: &mut Formatter<'_>, bottom: f64, label: &str) -> fmt::Result {
    writeln!(out, "<div class=wide><svg viewBox='0 0 950 {}' role=img aria-label='{label}'>", bottom + 26.0)
}

fn quantile_ms(latency: &Histogram<u64>, quantile: f64) -> Option<f64> {
    (!latency.is_empty()).then(|| latency.value_at_quantile(quantile) as f64 / 1000.0)
}

/// Each further nine gets the same width, as far as the number of samples goes.
fn percentiles(out: &mut Formatter<'_>, latency: &Histogram<u64>) -> fmt::Result {
    let (nines, bottom) = (latency.len().ilog10() + 1, SPACING + PANEL);
    let quantile = |step: u32| 1.0 - 0.1_f64.powf(f64::from(step) / f64::from(STEPS));
    let x = |step: u32| plot::across(f64::from(step) / f64::from(nines * STEPS));
    write!(out, "<h2>Latency by percentile</h2>")?;
    open_plot(out, bottom, "Latency by percentile")?;
    plot::heading(out, SPACING, "Latency, on a log scale")?;
    let points = (0..=nines * STEPS).map(|step| (x(step), quantile_ms(latency, quantile(step)))).collect();
    plot::latency(out, bottom, &[Series { label: "latency", class: "line", points }])?;
    for nine in 0..nines {
        let label = format!("{:.*}%", nine.saturating_sub(2) as usize, 100.0 * quantile(nine * STEPS));
        plot::tick(out, x(nine * STEPS), bottom, &label)?;
    }
    plot::tick(out, plot::across(1.0), bottom, "worst")?;
    writeln!(out, "</svg></div>")
}

fn over_time(out: &mut Formatter<'_>, timeline: &Timeline, counted: &str) -> fmt::Result {
    let (count, width_ms) = (timeline.slices.len() as f64, milliseconds(timeline.width));
    let slices =
        || timeline.slices.iter().enumerate().map(|(index, slice)| (plot::across((index as f64 + 0.5) / count), slice));
    let (middle, bottom) = (SPACING + PANEL, 2.0 * (SPACING + PANEL));
    write!(out, "<h2>Over time</h2><p class=note>Each point covers {}.</p>", span(width_ms))?;
    open_plot(out, bottom, "Rate and latency over time")?;
    plot::heading(out, SPACING, &format!("{counted} a second"))?;
    let rates: Vec<_> = slices().map(|(x, slice)| (x, slice.len() as f64 * 1000.0 / width_ms)).collect();
    plot::rate(out, middle, &rates)?;
    plot::heading(out, bottom - PANEL, "Latency, on a log scale")?;
    let series = [("p50", "line", 0.5), ("p99", "line high", 0.99), ("worst", "line worst", 1.0)].map(
        |(label, class, quantile)| Series {
            label,
            class,
            points: slices().map(|(x, slice)| (x, quantile_ms(slice, quantile))).collect(),
        },
    );
    plot::latency(out, bottom, &series)?;
    plot::time_axis(out, bottom, count * width_ms)?;
    writeln!(out, "</svg></div>")
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;
    use crate::tally::histogram;

    #[test]
    fn the_page_has_its_plots_and_its_verdict_and_text_stays_text() {
        let (mut latency, mut timeline) = (histogram(3).unwrap(), Timeline::new(histogram(2).unwrap()));
        for micros in 0..2000 {
            latency.record(micros).unwrap();
            timeline.record(Duration::from_millis(micros), micros);
        }
        let timeline = Some(timeline.finish(Duration::from_secs(3)));
        let mut report = Report { timeline, ..Report::new(&Plan::new(Workload::Stream, None), 1.0, &latency) };
        report.account.lost = 1;
        let page = Page { path: PathBuf::new(), settings: vec![("queue manager", "<script>".into())] };
        let text = fmt::from_fn(|out| page.render(out, &report)).to_string();
        for part in ["&#60;script&#62;", ">99.9%<", "Puts confirmed a second", ">p99<", "Failed: the messages do not"] {
            assert!(text.contains(part), "{part}");
        }
        assert!(!["<script", "NaN", "inf"].iter().any(|part| text.contains(part)));
    }
}
