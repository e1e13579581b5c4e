//! What commands that list things share: other people's text stays text, in terminals and in CSV.

use std::io::{self, ErrorKind};
use std::time::SystemTime;

use anyhow::Result;

/// Text must not drive a terminal, start a line or reverse one. The escapes are JSON's.
pub(crate) fn escaped(text: &str) -> String {
    let is_unsafe = |it: char| it.is_control() || matches!(it, '\u{2028}'..='\u{202E}' | '\u{2066}'..='\u{2069}');
    let mut escaped = String::with_capacity(text.len());
    text.chars()
        .for_each(|it| if is_unsafe(it) { escaped += &format!("\\u{:04x}", it as u32) } else { escaped.push(it) });
    escaped
}

/// Spreadsheets would run a cell that starts like a formula.
pub(crate) fn cell(text: &str) -> String {
    let guard = if text.trim_start().starts_with(['=', '+', '-', '@']) { "'" } else { "" };
    if text.is_empty() { String::new() } else { format!("\"{guard}{}\"", escaped(text).replace('"', "\"\"")) }
}

pub(crate) fn parse_time(text: &str) -> Result<SystemTime, &'static str> {
    let at = |text: &str| humantime::parse_rfc3339_weak(text).ok();
    let ago = || SystemTime::now().checked_sub(humantime::parse_duration(text).ok()?);
    (at(text).or_else(|| at(&format!("{text}T00:00:00"))).or_else(ago))
        .ok_or("expected a date or time in UTC, such as 2025-04-22 or 2025-04-22T09:00:00, or an age, such as 2h")
}

/// Nothing is lost when a reader such as `head` has seen enough.
pub(crate) fn ignore_broken_pipe(result: Result<()>) -> Result<()> {
    match result {
        Err(error) if error.downcast_ref::<io::Error>().is_some_and(|it| it.kind() == ErrorKind::BrokenPipe) => Ok(()),
        result => result,
    }
}
