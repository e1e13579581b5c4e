//! One producer's share of a fixed offered rate.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};

use crate::alarm::Alarm;
use crate::clients::Shared;

/// How soon a producer with nothing due notices that it should stop.
const LONGEST_SLEEP: Duration = Duration::from_millis(50);

pub(crate) struct Pace {
    alarm: Alarm,
    rate: f64,
    /// The producers take turns, so that the messages are evenly spaced.
    turn: u64,
    began: Instant,
    woke: Instant,
}

impl Pace {
    /// There is none for a workload that runs flat out.
    pub(crate) fn of(shared: &Shared, producer: usize) -> Result<Option<Self>> {
        let Some(rate) = shared.plan.rate else { return Ok(None) };
        let (alarm, began) = (Alarm::new().context("cannot make a timer")?, *shared.began.get_or_init(Instant::now));
        Ok(Some(Self { alarm, rate: rate.into(), turn: producer as u64, began, woke: began }))
    }

    /// Waits until the next message is due, and returns the time that its latency counts from, or `None` to stop.
    ///
    /// A message that the broker has held up counts from when it was due. Time that this client overslept is not the
    /// broker's, and is tallied apart. Safe to cancel.
    pub(crate) async fn next(&mut self, shared: &Shared) -> Result<Option<Instant>> {
        let due = self.began + Duration::from_secs_f64(self.turn as f64 / self.rate);
        while Instant::now() < due && !shared.is_stopping() {
            self.alarm.until(due.min(Instant::now() + LONGEST_SLEEP)).await?;
            self.woke = Instant::now();
            if let Some(late) = self.woke.checked_duration_since(due) {
                shared.tally.lock().overslept.saturating_record(late.as_micros() as u64);
            }
        }
        self.turn += shared.plan.producers as u64;
        Ok((!shared.is_stopping()).then(|| due.max(self.woke)))
    }
}
