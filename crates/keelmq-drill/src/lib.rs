//! `keelmq drill`: fails a queue manager over under load, accounts for every message, and writes a report.

mod chart;
mod drill;
mod faults;
mod html;
mod ledger;
mod load;
pub mod plot;
mod recorder;
mod report;
#[cfg(test)]
mod tests;
mod timeline;

use std::io::Write;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, ensure};
pub use html::{Escaped, open_page};
use keelmq_client::Options;
pub use report::span;

#[derive(clap::Args)]
#[command(next_help_heading = "Drill")]
pub struct Arguments {
    /// Inject nothing, and watch for this long (such as 10m) while you pull a plug
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, conflicts_with = "local")]
    watch: Option<Duration>,
    /// Drill a throwaway queue manager on this machine, and stop, kill and freeze its members too
    #[arg(long)]
    local: bool,
    /// Fail if a client goes longer than this between two commits
    #[arg(long, value_name = "DURATION", value_parser = positive_duration, default_value = "2s")]
    max_gap: Duration,
    /// Units of work a second, of four messages each
    #[arg(long, value_name = "N", default_value_t = 100, value_parser = clap::value_parser!(u32).range(10..=1000))]
    rate: u32,
    /// Where to write the HTML report; the JSON goes beside it [default: keelmq-drill-TIME.html]
    #[arg(long, value_name = "FILE")]
    report: Option<PathBuf>,
    /// Write the JSON to standard output too, in place of the summary
    #[arg(long)]
    json: bool,
}

fn positive_duration(text: &str) -> Result<Duration> {
    let duration = humantime::parse_duration(text)?;
    ensure!(!duration.is_zero(), "it must be more than zero");
    Ok(duration)
}

/// Runs the drill and writes its report. Fails if the verdict does.
///
/// Throwaway members are started as `serve` commands of the current executable, and `options` is then unused.
pub async fn run(arguments: Arguments, options: Options) -> Result<()> {
    let started = humantime::format_rfc3339_seconds(SystemTime::now()).to_string();
    let default_path = || format!("keelmq-drill-{}.html", started.replace(['-', ':'], "")).into();
    let html_path = arguments.report.clone().unwrap_or_else(default_path);
    let json_path = html_path.with_extension("json");
    ensure!(html_path != json_path, "--report names the HTML file, such as drill.html; the JSON goes beside it");
    for path in [&html_path, &json_path] {
        check_writable(path).with_context(|| cannot_write(path))?;
    }

    let (report, cleaned) = drill::run(&arguments, options, started).await?;
    let json = serde_json::to_string(&report)? + "\n";
    // First, so that a full disk does not take the verdict with it.
    let printed = std::io::stdout().write_all(if arguments.json { json.clone() } else { report.summary() }.as_bytes());
    if let Err(error) = &cleaned {
        progress(format_args!("{error:#}"));
    }
    for (path, text) in [(&json_path, json), (&html_path, html::Page(&report).to_string())] {
        std::fs::write(path, text).with_context(|| cannot_write(path))?;
        progress(format_args!("Wrote {}", path.display()));
    }
    ensure!(report.passed, "the drill failed: {}", report.failures.join("; "));
    ensure!(cleaned.is_ok(), "the drill passed, but left its queues behind");
    Ok(printed?)
}

/// Finds out now, rather than after hours of watching.
pub fn check_writable(path: &Path) -> Result<()> {
    if path.exists() {
        std::fs::OpenOptions::new().append(true).open(path)?;
    } else {
        std::fs::File::create_new(path)?;
        std::fs::remove_file(path)?;
    }
    Ok(())
}

pub fn cannot_write(path: &Path) -> String {
    format!("cannot write {}", path.display())
}

/// A closed standard error must not stop the clean-up.
fn progress(text: impl std::fmt::Display) {
    let _ = writeln!(std::io::stderr(), "{text}");
}
