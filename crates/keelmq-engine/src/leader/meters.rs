//! What the active member counts. Nothing is ever reset: a reader keeps a copy, and subtracts it from a later one.

use std::collections::BTreeSet;

use keelmq_model::storage::Position;
use keelmq_model::{MemberStatus, Reason};

use super::listing::ConnectionKey;
use super::put::Checked;
use super::session::Session;
use super::view::View;
use super::{Consumer, Leader};
use crate::state::Queue;

#[derive(Default)]
pub(super) struct Meters {
    /// When this incarnation began, and so its counting.
    pub(super) since_ms: u64,
    /// Every session, in the order in which they are displayed.
    pub(super) connections: BTreeSet<ConnectionKey>,
    /// As the driver last saw them.
    pub(super) members: Vec<MemberStatus>,
}

/// Messages, and their bytes with their descriptors.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    pub count: u64,
    pub bytes: u64,
}

impl Tally {
    pub(super) fn add(&mut self, bytes: usize) {
        self.count += 1;
        self.bytes += bytes as u64;
    }

    pub fn since(&self, earlier: &Self) -> Self {
        Self { count: self.count - earlier.count, bytes: self.bytes - earlier.bytes }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct QueueMeter {
    /// Committed, whoever made them.
    pub puts: Tally,
    /// The same. Channels' are among them, and expiry is not.
    pub gets: Tally,
    pub browses: Tally,
    pub put_failures: u64,
    /// Puts that went without their copy, under `STRMQOS(BESTEF)`.
    pub copy_failures: u64,
    /// Finding no message is no failure.
    pub get_failures: u64,
    pub expired: u64,
    pub purged: u64,
    pub backouts: u64,
    pub opens: u64,
    pub closes: u64,
    /// Messages that have been got or have expired, and the time that they spent on the queue together.
    pub departures: u64,
    pub queued_ms: u64,
    pub last_put_ms: u64,
    pub last_get_ms: u64,
}

impl QueueMeter {
    /// The times of the last put and get stay as they are.
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            puts: self.puts.since(&earlier.puts),
            gets: self.gets.since(&earlier.gets),
            browses: self.browses.since(&earlier.browses),
            put_failures: self.put_failures - earlier.put_failures,
            copy_failures: self.copy_failures - earlier.copy_failures,
            get_failures: self.get_failures - earlier.get_failures,
            expired: self.expired - earlier.expired,
            purged: self.purged - earlier.purged,
            backouts: self.backouts - earlier.backouts,
            opens: self.opens - earlier.opens,
            closes: self.closes - earlier.closes,
            departures: self.departures - earlier.departures,
            queued_ms: self.queued_ms - earlier.queued_ms,
            ..*self
        }
    }

    pub(super) fn got(&mut self, bytes: u32, now_ms: u64) {
        self.gets.add(bytes as usize);
        self.last_get_ms = now_ms;
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SessionMeter {
    /// Accepted, whether or not they were then committed.
    pub puts: Tally,
    /// Committed.
    pub gets: Tally,
    pub browses: Tally,
    pub put_failures: u64,
    pub get_failures: u64,
    pub commits: u64,
    pub backouts: u64,
    pub opens: u64,
    pub closes: u64,
}

impl SessionMeter {
    pub fn since(&self, earlier: &Self) -> Self {
        Self {
            puts: self.puts.since(&earlier.puts),
            gets: self.gets.since(&earlier.gets),
            browses: self.browses.since(&earlier.browses),
            put_failures: self.put_failures - earlier.put_failures,
            get_failures: self.get_failures - earlier.get_failures,
            commits: self.commits - earlier.commits,
            backouts: self.backouts - earlier.backouts,
            opens: self.opens - earlier.opens,
            closes: self.closes - earlier.closes,
        }
    }
}

/// Those who each want the extremes of a queue's depth since they last asked.
#[derive(Clone, Copy)]
pub(super) enum Reader {
    Reset,
    Statistics,
}

#[derive(Clone, Copy)]
struct Extremes {
    lowest: u64,
    highest: u64,
}

impl Default for Extremes {
    fn default() -> Self {
        Self { lowest: u64::MAX, highest: 0 }
    }
}

impl Extremes {
    fn with(self, other: Self) -> Self {
        Self { lowest: self.lowest.min(other.lowest), highest: self.highest.max(other.highest) }
    }
}

/// Messages touch only `recent`, which is passed on to every reader when one of them asks.
#[derive(Default)]
pub(super) struct Depths {
    recent: Extremes,
    unread: [Extremes; 2],
}

impl Depths {
    fn note(&mut self, lowest: u64, highest: u64) {
        self.recent = self.recent.with(Extremes { lowest, highest });
    }

    /// The lowest depth and the highest.
    pub(super) fn peek(&self, reader: Reader, depth: u64) -> (u64, u64) {
        let Extremes { lowest, highest } = self.unread[reader as usize].with(self.recent);
        (lowest.min(depth), highest.max(depth))
    }

    /// The reader starts again, from the next message.
    pub(super) fn forget(&mut self, reader: Reader) {
        self.take(reader, 0);
        self.unread[reader as usize] = Extremes::default();
    }

    /// [`Self::peek`], and the reader starts again.
    pub(super) fn take(&mut self, reader: Reader, depth: u64) -> (u64, u64) {
        let (taken, recent) = (self.peek(reader, depth), std::mem::take(&mut self.recent));
        self.unread = self.unread.map(|unread| unread.with(recent));
        self.unread[reader as usize] = Extremes { lowest: depth, highest: depth };
        taken
    }
}

/// How many messages each of `QTIME`'s averages remembers, roughly.
const AVERAGED_OVER: [f64; 2] = [16.0, 256.0];

/// Where RESET QSTATS last left a queue.
#[derive(Clone, Copy, Default)]
pub(super) struct Baseline {
    pub(super) time_ms: u64,
    pub(super) puts: u64,
    pub(super) gets: u64,
}

impl View {
    /// A message is about to join the queue, and no longer has its reservation.
    pub(super) fn count_arrival(&mut self, bytes: usize, queue: Option<&Queue>, now_ms: u64) {
        self.meter.puts.add(bytes);
        self.meter.last_put_ms = now_ms;
        let depth = self.depth(queue);
        self.depths.note(depth, depth + 1);
    }

    /// A message that is leaving is about to be removed.
    pub(super) fn count_departure(&mut self, position: Position, queue: &Queue, log_time_ms: u64) {
        let queued_ms = queue.arrival_ms(position).map_or(0, |arrival_ms| log_time_ms.saturating_sub(arrival_ms));
        for (average, count) in self.average_queued_ms.iter_mut().zip(AVERAGED_OVER) {
            let weight = if self.meter.departures == 0 { 1.0 } else { count.recip() };
            *average += (queued_ms as f64 - *average) * weight;
        }
        self.meter.departures += 1;
        self.meter.queued_ms += queued_ms;
        let depth = self.depth(Some(queue));
        self.depths.note(depth, depth + 1);
    }

    pub(super) fn count_purge(&mut self, queue: &Queue) {
        self.meter.purged += queue.depth();
        self.depths.note(0, queue.depth());
    }
}

/// A session's open unit of work. Read-ahead is part of it here, since nobody else can have those messages.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct OpenUnit {
    pub(super) since_ms: u64,
    pub(super) puts: u64,
    pub(super) gets: u64,
    pub(super) bytes: u64,
}

impl Session {
    /// Before the put joins the unit of work.
    pub(super) fn count_put(&mut self, put: &Checked, now_ms: u64) {
        if !put.is_resent {
            self.meter.puts.add(put.placed.bytes());
        }
        if self.first_put_ms == 0 || (self.puts.is_empty() && !put.is_resent) {
            self.first_put_ms = now_ms;
        }
    }

    pub(super) fn open_unit(&self) -> Option<OpenUnit> {
        let first_put_ms = self.puts.first().map(|_| self.first_put_ms);
        Some(OpenUnit {
            since_ms: self.holds.values().map(|held| held.since_ms).chain(first_put_ms).min()?,
            puts: self.puts.len() as u64,
            gets: self.holds.len() as u64,
            bytes: self.holds.values().map(|held| u64::from(held.size)).sum::<u64>() + self.put_bytes as u64,
        })
    }
}

impl Leader {
    pub(crate) fn set_member_statuses(&mut self, members: Vec<MemberStatus>) {
        self.meters.members = members;
    }

    pub(super) fn count_put_failure(&mut self, session: u128, put: &keelmq_model::Put) {
        self.sessions.entry(session).and_modify(|session| session.meter.put_failures += 1);
        let is_local = put.target.as_ref().is_none_or(|target| {
            target.publication.is_none() && ["", &self.manager.name].contains(&target.queue_manager.as_str())
        });
        if is_local && let Ok((queue, _)) = self.resolve_input(&String::from_utf8_lossy(&put.queue)) {
            self.views.entry(queue).and_modify(|view| view.meter.put_failures += 1);
        }
    }

    pub(super) fn count_get_failure(&mut self, consumer: Consumer, reason: Reason) {
        let session = self.sessions.get_mut(&consumer.session);
        let Some(session) = session.filter(|_| reason != Reason::NO_MSG_AVAILABLE) else { return };
        session.meter.get_failures += 1;
        if let Some(view) = session.handles.get(&consumer.handle).and_then(|handle| self.views.get_mut(&handle.queue)) {
            view.meter.get_failures += 1;
        }
    }
}
