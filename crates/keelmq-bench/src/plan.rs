//! One workload with all of its settings, and their defaults.

use std::time::Duration;

use anyhow::{Result, ensure};

use crate::broker::READ_AHEAD;
use crate::{Disturbance, Fault, Workload};

/// What a producer has in flight, and a consumer reads ahead, once messages are large.
const WINDOW_BYTES: usize = 2 << 20;
const READ_AHEAD_BYTES: usize = 16 << 20;
const MOST_READ_AHEAD: usize = 4096;

#[derive(Clone, Copy, Debug)]
pub(crate) struct Plan {
    pub(crate) workload: Workload,
    pub(crate) size: usize,
    pub(crate) producers: usize,
    pub(crate) consumers: usize,
    pub(crate) window: usize,
    /// How many queues take the producers' puts.
    pub(crate) queues: usize,
    /// Messages in each unit of work.
    pub(crate) unit: Option<usize>,
    /// Puts or requests a second, of all the producers together.
    pub(crate) rate: Option<u32>,
    /// Producers wait while so many confirmed messages have not been received. They would otherwise spend the
    /// machine on a backlog, and the rate would not be one that can be kept up.
    pub(crate) lead: Option<u64>,
    pub(crate) persistent: Option<bool>,
    pub(crate) disturbance: Option<Disturbance>,
    pub(crate) keeps_timeline: bool,
    pub(crate) duration: Duration,
    pub(crate) warm_up: Duration,
    /// The depth of the backlog, or the number of subscriptions.
    pub(crate) messages: u64,
    pub(crate) temporary: bool,
    pub(crate) fault: Fault,
    pub(crate) standby: bool,
    pub(crate) runs: u32,
    pub(crate) delay: Duration,
    /// Throwaway members take only TLS.
    pub(crate) tls: bool,
}

impl Plan {
    pub(crate) fn new(workload: Workload, size: Option<usize>) -> Self {
        let size = size.unwrap_or(if workload.has_replies() { 2 << 10 } else { 1 << 10 });
        let (producers, consumers, window) = match workload {
            Workload::Sync => (32, 4, 1),
            Workload::Rr => (32, 8, 1),
            Workload::IbmRr => (100, 110, 1),
            Workload::Roundtrip => (1, 1, 1),
            Workload::Fanout => (1, 100, 256),
            _ => (4, 4, if size < 64 << 10 { 256 } else { (WINDOW_BYTES / size).max(2) }),
        };
        Self {
            workload,
            size,
            producers,
            consumers,
            window,
            queues: if workload == Workload::IbmRr { 10 } else { 1 },
            unit: None,
            rate: None,
            lead: None,
            persistent: None,
            disturbance: None,
            keeps_timeline: false,
            duration: Duration::from_secs(10),
            warm_up: Duration::from_secs(2),
            messages: match workload {
                Workload::Backlog | Workload::Lookup => 1_000_000,
                Workload::Match => 100_000,
                _ => 0,
            },
            temporary: false,
            fault: Fault::Kill,
            standby: false,
            runs: 20,
            delay: Duration::ZERO,
            tls: false,
        }
    }

    /// With a consumer for each queue at least, and for `ibm-rr` a spare responder for each.
    pub(crate) fn with_queues(self, queues: usize) -> Self {
        let consumers =
            if self.workload == Workload::IbmRr { self.producers + queues } else { self.consumers.max(queues) };
        Self { queues, consumers, ..self }
    }

    pub(crate) fn during(self, disturbance: Option<Disturbance>) -> Self {
        let messages = if disturbance == Some(Disturbance::Drain) { 300_000 } else { self.messages };
        Self { disturbance, messages, ..self }
    }

    pub(crate) fn harms_members(&self) -> bool {
        self.workload == Workload::Failover || self.disturbance.is_some_and(|it| it != Disturbance::Drain)
    }

    /// Messages that a consumer may be sent ahead of its gets. One unit of work can arrive while another commits.
    pub(crate) fn read_ahead(&self) -> u16 {
        let by_size = (READ_AHEAD_BYTES / self.size).clamp(2, READ_AHEAD.into());
        by_size.max(2 * self.unit.unwrap_or(0)).min(MOST_READ_AHEAD) as u16
    }

    pub(crate) fn check(self) -> Result<Self> {
        const WEEK: Duration = Duration::from_secs(7 * 24 * 3600);
        ensure!(!self.duration.is_zero(), "--duration must be more than zero");
        ensure!(self.duration.max(self.warm_up) <= WEEK, "--duration and --warm-up can be a week at most");
        ensure!(self.delay <= Duration::from_secs(1), "--delay can be a second at most");
        ensure!(self.consumers >= self.queues, "each of the {} queues needs a consumer of its own", self.queues);
        Ok(self)
    }
}
