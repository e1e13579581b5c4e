//! A member's log: to standard error, and to the recent lines that a support bundle has.

use std::io::IsTerminal;

use anyhow::{Result, anyhow};
use keelmq_server::RecentLog;
use tracing::{Level, Subscriber};
use tracing_subscriber::filter::{LevelFilter, Targets};
use tracing_subscriber::fmt::layer;
use tracing_subscriber::prelude::*;

use super::LogFormat;

pub(super) fn start(format: LogFormat, level: &str) -> Result<()> {
    let level =
        level.parse().map_err(|_| anyhow!("bad log-level: {level:?} is not error, warn, info, debug or trace"))?;
    subscriber(format, level).init();
    Ok(())
}

/// No layer has a filter of its own. With one, every span and event of our libraries is looked at each time it is met.
fn subscriber(format: LogFormat, level: Level) -> impl Subscriber + Send + Sync {
    // Our libraries report every failed attempt to reach a member; we say that once, in plain words.
    let libraries = if level == Level::TRACE { LevelFilter::INFO } else { LevelFilter::OFF };
    let recent = (|| RecentLog).with_filter(|it| *it.level() <= Level::INFO && it.target().starts_with("keelmq"));
    let logger = layer().with_target(false).with_writer(std::io::stderr);
    let logger = match format {
        LogFormat::Text => logger.with_ansi(std::io::stderr().is_terminal()).boxed(),
        LogFormat::Json => logger.json().flatten_event(true).boxed(),
    };
    tracing_subscriber::registry()
        .with(logger)
        .with(layer().with_target(false).with_ansi(false).with_writer(recent))
        .with(Targets::new().with_default(libraries).with_target("keelmq", level))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn detail_that_is_not_logged_costs_nothing() {
        assert_eq!(subscriber(LogFormat::Text, Level::INFO).max_level_hint(), Some(LevelFilter::INFO));
    }
}
