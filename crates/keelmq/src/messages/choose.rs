//! The flags that say which messages a command works on.

use std::ops::RangeInclusive;
use std::str::FromStr;
use std::time::UNIX_EPOCH;

use anyhow::Result;
use keelmq_client::Id;
use keelmq_content::selector::Selector;
use keelmq_tools::Selection;

use crate::plain::parse_time;
use crate::put::parse_id;

/// A time, or an age.
#[derive(Clone)]
pub(crate) struct Moment {
    text: String,
    pub(crate) time_ms: u64,
}

impl FromStr for Moment {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let time_ms = parse_time(text)?.duration_since(UNIX_EPOCH).unwrap_or_default().as_millis() as u64;
        Ok(Self { text: text.into(), time_ms })
    }
}

impl Moment {
    /// As it was typed, since `2h` names the same job an hour later.
    pub(crate) fn key(moment: &Option<Self>) -> &str {
        moment.as_ref().map_or("", |moment| &moment.text)
    }
}

#[derive(clap::Args)]
#[command(next_help_heading = "Which messages")]
pub(crate) struct Choose {
    /// Those with any of these ids: 48 hexadecimal digits, or text of up to 24 bytes
    #[arg(long, value_name = "ID,...", value_delimiter = ',', value_parser = parse_id)]
    message_id: Vec<Id>,
    /// Those with this correlation id
    #[arg(long, value_name = "ID", value_parser = parse_id)]
    correlation_id: Option<Id>,
    /// Those that this selects, such as "region = 'EU' AND total > 100"
    #[arg(long, value_name = "CONDITION")]
    selector: Option<String>,
    /// Those from before an age, such as 2h, or a time in UTC, such as 2025-04-22T09:00:00
    #[arg(long, value_name = "AGE")]
    older_than: Option<Moment>,
    /// Those from an age or a time on
    #[arg(long, value_name = "AGE")]
    newer_than: Option<Moment>,
    /// Of those, only these, counted from 1: such as 7, 10-20 or 100-
    #[arg(long, value_name = "FIRST-LAST", value_parser = parse_range)]
    range: Option<RangeInclusive<u64>>,
    /// Of those, only the first so many
    #[arg(long, value_name = "N", conflicts_with = "range")]
    count: Option<u64>,
    /// List them, and change nothing
    #[arg(long)]
    pub(crate) dry_run: bool,
}

fn parse_range(text: &str) -> Result<RangeInclusive<u64>, &'static str> {
    let (first, last) = text.split_once('-').unwrap_or((text, text));
    let last = if last.is_empty() { Some(u64::MAX) } else { last.trim().parse().ok() };
    let range = first.trim().parse().ok().zip(last).map(|(first, last)| first..=last);
    range
        .filter(|range| *range.start() > 0 && !range.is_empty())
        .ok_or("expected numbers from 1, such as 7, 10-20 or 100-")
}

impl Choose {
    pub(crate) fn selection(&self) -> Result<Selection> {
        // As in a get these would match anything, and an unset variable in a script must not widen a deletion.
        let is_blank = self.message_id.iter().chain(&self.correlation_id).any(Id::is_none)
            || self.selector.as_ref().is_some_and(|selector| selector.trim().is_empty());
        anyhow::ensure!(!is_blank, "an id or a selector is blank");
        Ok(Selection {
            message_ids: self.message_id.iter().copied().collect(),
            correlation_id: self.correlation_id,
            selector: self.selector.as_deref().map(Selector::parse).transpose()?,
            since_ms: self.newer_than.as_ref().map(|moment| moment.time_ms),
            before_ms: self.older_than.as_ref().map(|moment| moment.time_ms),
            letters: None,
            range: self.range.clone().unwrap_or(1..=self.count.unwrap_or(u64::MAX)),
        })
    }

    /// Whether the same command would choose other messages once these have gone.
    pub(crate) fn is_by_number(&self) -> bool {
        self.range.is_some() || self.count.is_some()
    }

    pub(crate) fn is_everything(&self) -> bool {
        let has_age = self.older_than.is_some() || self.newer_than.is_some();
        self.message_id.is_empty()
            && self.correlation_id.is_none()
            && self.selector.is_none()
            && !has_age
            && !self.is_by_number()
    }

    /// Its part in the key of a job.
    pub(crate) fn key(&self) -> String {
        let Self { message_id, correlation_id, selector, older_than, newer_than, range, count, .. } = self;
        format!(
            "{:?}",
            (message_id, correlation_id, selector, Moment::key(older_than), Moment::key(newer_than), range, count)
        )
    }
}
