//! How many messages the next unit of work tries for, and whether a failed one is tried again.

use std::time::Duration;

use keelmq_model::{Reason, Refusal};
use tokio::time::{Instant, sleep};

use crate::{BATCH_MESSAGES, Error, Result};

/// In a row. A failover causes one at most.
const MOST_BACKOUTS: u32 = 10;
const FULL_PAUSE: Duration = Duration::from_millis(100);

pub(crate) struct Pace {
    pub(crate) length: usize,
    /// What `MAXUMSGS` and quotas are known to allow.
    ceiling: usize,
    backouts: u32,
    full_since: Option<Instant>,
}

impl Default for Pace {
    fn default() -> Self {
        Self { length: BATCH_MESSAGES, ceiling: BATCH_MESSAGES, backouts: 0, full_since: None }
    }
}

impl Pace {
    pub(crate) fn succeeded(&mut self) {
        *self = Self { length: (2 * self.length).min(self.ceiling), ceiling: self.ceiling, ..Self::default() };
    }

    /// Whether a unit of `length` messages that failed as a whole may yet succeed.
    pub(crate) fn retries(&mut self, refusal: &Refusal, length: usize) -> bool {
        match refusal.reason() {
            Reason::BACKED_OUT if self.backouts < MOST_BACKOUTS => self.backouts += 1,
            Reason::SYNCPOINT_LIMIT_REACHED if length > 1 => (self.length, self.ceiling) = (length / 2, length / 2),
            _ => return false,
        }
        true
    }

    /// For work that keeps its order. It goes as far as the refused message, and waits if that one needs room.
    pub(crate) async fn recover(&mut self, error: Error, length: usize, patience: Duration) -> Result<()> {
        let is_full = |refusal: &Refusal| matches!(refusal.reason(), Reason::Q_FULL | Reason::Q_SPACE_NOT_AVAILABLE);
        match &error {
            Error::Call(refusal) | Error::Journal(refusal) | Error::Refused { refusal, .. }
                if self.retries(refusal, length) => {}
            Error::Refused { index: index @ 1.., .. } => self.length = *index,
            Error::Refused { refusal, .. }
                if is_full(refusal) && self.full_since.get_or_insert_with(Instant::now).elapsed() < patience =>
            {
                self.length = 1;
                sleep(FULL_PAUSE).await;
            }
            _ => return Err(error),
        }
        Ok(())
    }
}
