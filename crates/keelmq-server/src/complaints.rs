//! Warnings that anyone on the network can cause, and so must not fill the log.

use std::time::{Duration, Instant};

use parking_lot::Mutex;

const PERIOD: Duration = Duration::from_secs(10);
const PER_PERIOD: u64 = 20;

/// When the period began, and how many there have been in it.
#[derive(Default)]
pub(crate) struct Complaints(Mutex<Option<(Instant, u64)>>);

impl Complaints {
    pub(crate) fn warn(&self, text: impl std::fmt::Display) {
        let (count, left_out) = {
            let mut period = self.0.lock();
            let ended = period.take_if(|(start, _)| start.elapsed() >= PERIOD);
            let (_, count) = period.get_or_insert_with(|| (Instant::now(), 0));
            *count += 1;
            (*count, ended.map_or(0, |(_, count)| count.saturating_sub(PER_PERIOD)))
        };
        match left_out {
            _ if count > PER_PERIOD => {}
            0 => tracing::warn!("{text}"),
            _ => tracing::warn!("{text} ({left_out} earlier warnings of this kind were left out)"),
        }
    }
}
