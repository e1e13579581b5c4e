//! The bounds on a repository's memory and on what it takes from the network.

pub(crate) const HOUR_MS: u64 = 60 * 60 * 1000;
pub(crate) const DAY_MS: u64 = 24 * HOUR_MS;
/// How long an unused name stays subscribed, and how long a withdrawal is tried.
pub(crate) const LAPSE_MS: u64 = 30 * DAY_MS;

pub(crate) const NAME_BYTES: usize = 48;
pub(crate) const PATTERN_BYTES: usize = 10_240;
pub(crate) const FRAME_BYTES: usize = 1 << 20;
/// All the records of one queue manager.
pub(crate) const OWNER_BYTES: usize = 48 << 20;
/// Enough to delete all of an owner's records and write as many again.
pub(crate) const MESSAGE_BYTES: usize = 2 * OWNER_BYTES;

/// Names that are subscribed because they were looked up.
pub(crate) const LOOKED_UP_NAMES: usize = 50_000;
/// Names in one subscription, hosted queues included.
pub(crate) const SUBSCRIBED_NAMES: usize = 1_000_000;
/// Queue managers in one cluster, departed ones included.
pub(crate) const OWNERS: usize = 100_000;
pub(crate) const DEPARTED_OWNERS: usize = 10_000;
/// Clusters in one greeting.
pub(crate) const OFFERS: usize = 10_000;
/// Warnings in one poll.
pub(crate) const WARNINGS: usize = 100;
