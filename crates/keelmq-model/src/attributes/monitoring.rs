//! Where events and records go, workload policies, and activity logs.

use super::rows::*;

pub const MANAGER_EVENT_QUEUE: &str = "SYSTEM.ADMIN.QMGR.EVENT";
pub const PERFORMANCE_EVENT_QUEUE: &str = "SYSTEM.ADMIN.PERFM.EVENT";
pub const CHANNEL_EVENT_QUEUE: &str = "SYSTEM.ADMIN.CHANNEL.EVENT";
pub const CONFIGURATION_EVENT_QUEUE: &str = "SYSTEM.ADMIN.CONFIG.EVENT";
pub const COMMAND_EVENT_QUEUE: &str = "SYSTEM.ADMIN.COMMAND.EVENT";
pub const STATISTICS_QUEUE: &str = "SYSTEM.ADMIN.STATISTICS.QUEUE";
pub const ACCOUNTING_QUEUE: &str = "SYSTEM.ADMIN.ACCOUNTING.QUEUE";

/// What local queues, their models and application policies have.
pub(super) const RATES: &[Attribute] = &[
    worded("MAXRATE", [1, MOST], UNLIMITED, Enforced, "KeelMQ's own: puts a second to which applications are slowed"),
    worded("RATEHI", [0, MOST], UNLIMITED, Enforced, "KeelMQ's own: puts a second above which there is an event"),
];

pub(super) const APPLICATION_POLICY: &[Attribute] = &[
    text("APPLTAG", 28, Enforced, "The names of the applications that it applies to, with *; blank is any"),
    text("USERID", 80, Enforced, "The users that it applies to, with *; blank is any"),
];

pub(super) const ACTIVITY: &[Attribute] = &[
    count("COUNT", "How often it happened"),
    text("DATE", 12, Status, "Date on which it last happened, in UTC"),
    text("TEXT", 300, Status, "What happened"),
    text("TIME", 8, Status, "Time at which it last happened, in UTC"),
];

pub(super) const RESET_MANAGER: &[Attribute] =
    &[choice("TYPE", &["STATISTICS"], Enforced, "Ends the statistics interval now")];
