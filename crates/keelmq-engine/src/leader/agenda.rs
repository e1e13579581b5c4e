//! Work that the queue manager does by itself, now or at a time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::Leader;
use crate::LinkId;
use crate::state::State;

/// Each looks at how things stand, and does whatever is due, so doing one too early or twice is harmless.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Duty {
    Sender(Arc<str>),
    Receiver(LinkId),
    Requester(Arc<str>),
    /// A session's request waits for a full repository.
    Parked(u128),
    /// Report the demand on queues that have `CLWLPLCY(DEMAND)`.
    Loads,
    /// Move messages from such a queue that has no consumer.
    Stranded(u64),
    /// End a session that has been idle for too long.
    Idle(u128),
    /// End the co-operative marks on a queue whose time is up.
    Marks(u64),
    Census,
    Housekeeping,
    /// Remove a queue's expired messages.
    Expiry(u64),
    /// Send on the postponed messages whose time has come.
    Due,
    Trigger(u64),
    /// Delete what a session that is away has made.
    Abandoned(u128),
    /// End a subscription whose lifetime is over.
    Subscription(u64),
    /// Remove expired retained publications.
    Retained,
    /// Log more parts of large messages.
    Stage,
    /// Record how often what is audited once a minute has been repeated.
    Audit,
    /// Serve the command queue.
    Commands,
    /// Raise a queue's depth and service events.
    Watch(u64),
    /// See whether the rate of a queue or an application is still high.
    Rate(u64),
    Statistics,
    Accounting,
    /// Log the events and records that have been raised.
    Records,
}

#[derive(Default)]
pub(super) struct Agenda {
    due: BTreeSet<Duty>,
    times: BTreeMap<Duty, u64>,
    by_time: BTreeSet<(u64, Duty)>,
}

impl Agenda {
    pub(super) fn now(&mut self, duty: Duty) {
        self.due.insert(duty);
    }

    /// An earlier time for the same duty stands.
    pub(super) fn at(&mut self, steady_ms: u64, duty: Duty) {
        match self.times.get(&duty) {
            Some(earlier) if *earlier <= steady_ms => return,
            Some(later) => drop(self.by_time.remove(&(*later, duty.clone()))),
            None => {}
        }
        self.times.insert(duty.clone(), steady_ms);
        self.by_time.insert((steady_ms, duty));
    }

    /// For a duty whose object is gone, and whose time may be years away.
    pub(super) fn forget(&mut self, duty: Duty) {
        if let Some(time) = self.times.remove(&duty) {
            self.by_time.remove(&(time, duty));
        }
    }

    pub(super) fn next_deadline_ms(&self) -> Option<u64> {
        self.by_time.first().map(|(time, _)| *time)
    }

    fn next(&mut self, now_ms: u64) -> Option<Duty> {
        while self.next_deadline_ms().is_some_and(|time| time <= now_ms)
            && let Some((_, duty)) = self.by_time.pop_first()
        {
            self.times.remove(&duty);
            self.due.insert(duty);
        }
        self.due.pop_first()
    }
}

impl Leader {
    #[cfg(test)]
    pub(crate) fn duties(&self) -> usize {
        self.agenda.times.len()
    }

    /// Returns whether there were any.
    pub(super) fn do_duties(&mut self, state: &State) -> bool {
        let mut any = false;
        self.tend_repository();
        while let Some(duty) = self.agenda.next(self.time.steady_ms) {
            any = true;
            match duty {
                Duty::Sender(channel) => self.tend_sender(&channel, state),
                Duty::Receiver(link) => self.tend_receiver(link, state),
                Duty::Requester(channel) => self.tend_requester(&channel),
                Duty::Parked(session) => self.unpark(session, state),
                Duty::Loads => self.report_loads(state),
                Duty::Stranded(queue) => self.move_stranded(queue, state),
                Duty::Idle(session) => self.dismiss_if_idle(session),
                Duty::Marks(queue) => self.lapse_marks(queue),
                Duty::Census => self.take_census(),
                Duty::Expiry(queue) => self.sweep_expired(queue, state),
                Duty::Due => self.release_due(state),
                Duty::Trigger(queue) => self.tend_trigger(queue, state),
                Duty::Abandoned(session) => self.abandon(session),
                Duty::Subscription(id) => self.expire_subscription(id),
                Duty::Retained => self.expire_retained(),
                Duty::Stage => self.log_parts(state),
                Duty::Audit => self.end_audit_period(),
                Duty::Commands => self.serve_commands(state),
                Duty::Watch(queue) => self.tend_watch(queue, state),
                Duty::Rate(id) => self.measure_rate(id),
                Duty::Statistics => self.write_statistics(state),
                Duty::Accounting => self.write_accounts(state),
                Duty::Records => self.write_records(state),
                Duty::Housekeeping => self.keep_house(),
            }
            self.tend_repository();
            self.journal.cut_if_full();
        }
        any
    }

    pub(super) fn at_log_time(&mut self, time_ms: u64, duty: Duty) {
        self.agenda.at(self.time.steady_ms.saturating_add(time_ms.saturating_sub(self.log_time_ms)), duty);
    }

    pub(super) fn after_ms(&mut self, delay_ms: u64, duty: Duty) {
        self.agenda.at(self.time.steady_ms + delay_ms, duty);
    }
}
