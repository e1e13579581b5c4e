//! The measurements that make up the comparison.

use std::time::Duration;

use clap::ValueEnum;

use crate::plan::Plan;
use crate::{Disturbance, Fault, Workload};

/// How far a shape's producers may get ahead, so that no product is left with minutes of draining.
const LEAD_MESSAGES: usize = 20_000;
const LEAD_BYTES: usize = 256 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, ValueEnum)]
pub(super) enum Case {
    Stream,
    #[value(name = "stream-64k")]
    Stream64k,
    Sync,
    Put,
    Rr,
    RoundTrip,
    Fanout,
    Backlog,
    Kill,
    Stop,
    Freeze,
    #[value(name = "stream-16")]
    Stream16,
    #[value(name = "stream-256k")]
    Stream256k,
    #[value(name = "stream-4m")]
    Stream4m,
    #[value(name = "queues-1000")]
    Queues1000,
    #[value(name = "consumers-1")]
    Consumers1,
    #[value(name = "consumers-500")]
    Consumers500,
    #[value(name = "unit-1")]
    Unit1,
    #[value(name = "unit-10")]
    Unit10,
    #[value(name = "unit-1000")]
    Unit1000,
    Drain,
    Outage,
    CatchUp,
    FixedRate,
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Group {
    Standard,
    Failover,
    Shapes,
}

/// There are many shapes, so each gets less time.
pub(super) fn briefly(plan: Plan) -> Plan {
    Plan { duration: Duration::from_secs(5), warm_up: Duration::from_secs(1), ..plan }
}

impl Case {
    pub(super) fn group(self) -> Group {
        match self {
            _ if self < Self::Kill => Group::Standard,
            _ if self < Self::Stream16 => Group::Failover,
            _ => Group::Shapes,
        }
    }

    pub(super) fn plan(self) -> Plan {
        let standard = |workload| Plan::new(workload, None);
        let failover = |fault| Plan { fault, ..standard(Workload::Failover) };
        let sized = |size: usize| {
            let lead = Some(LEAD_MESSAGES.min(LEAD_BYTES / size) as u64);
            briefly(Plan { lead, ..Plan::new(Workload::Stream, Some(size)) })
        };
        let shape = sized(1 << 10);
        match self {
            Self::Stream => standard(Workload::Stream),
            Self::Stream64k => Plan::new(Workload::Stream, Some(64 << 10)),
            Self::Sync => standard(Workload::Sync),
            Self::Put => Plan { producers: 1, ..standard(Workload::Sync) },
            Self::Rr => standard(Workload::Rr),
            Self::RoundTrip => Plan { producers: 1, ..standard(Workload::Rr) },
            Self::Fanout => standard(Workload::Fanout),
            Self::Backlog => standard(Workload::Backlog),
            Self::Kill => failover(Fault::Kill),
            Self::Stop => failover(Fault::Stop),
            Self::Freeze => failover(Fault::Freeze),
            Self::Stream16 => sized(16),
            Self::Stream256k => sized(256 << 10),
            Self::Stream4m => sized(4 << 20),
            Self::Queues1000 => shape.with_queues(1000),
            Self::Consumers1 => Plan { consumers: 1, ..shape },
            Self::Consumers500 => Plan { consumers: 500, ..shape },
            Self::Unit1 => Plan { unit: Some(1), ..shape },
            Self::Unit10 => Plan { unit: Some(10), ..shape },
            Self::Unit1000 => Plan { unit: Some(1000), ..shape },
            Self::Drain => shape.during(Some(Disturbance::Drain)),
            Self::Outage => shape.during(Some(Disturbance::Outage)),
            Self::CatchUp => shape.during(Some(Disturbance::CatchUp)),
            Self::FixedRate => Plan { rate: Some(2000), lead: None, ..shape },
        }
    }
}
