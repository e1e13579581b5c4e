//! How quickly a message must arrive to keep its share of the budget.

use std::time::Duration;

use tokio::time::Instant;
use tonic::Status;

use crate::Budget;

const PERIOD: Duration = Duration::from_secs(10);
/// What a period must bring while others want the budget. Otherwise a byte will do, so a slow link gets through.
const LEAST_BYTES: usize = 1 << 20;

/// One period of a message's arrival.
pub(crate) struct Pace {
    pub(crate) due: Instant,
    budget: Budget,
    /// When the period began.
    length: usize,
    refusals: u64,
}

impl Pace {
    pub(crate) fn new(budget: Budget, length: usize) -> Self {
        Self { due: Instant::now() + PERIOD, length, refusals: budget.refusals(), budget }
    }

    /// Ends the period, with so much of the message here, and begins the next.
    pub(crate) fn judge(&mut self, length: usize) -> Result<(), Status> {
        let is_wanted = self.budget.is_spent() || self.budget.refusals() != self.refusals;
        let (brought, least) = (length - self.length, if is_wanted { LEAST_BYTES } else { 1 });
        if brought < least {
            let cause = format!("a large message is arriving too slowly: {brought} bytes in {PERIOD:?}");
            return Err(Status::unavailable(cause));
        }
        *self = Self::new(self.budget.clone(), length);
        Ok(())
    }
}
