//! What waits for a time, or for proof that this member still leads.

use std::collections::VecDeque;

use keelmq_model::response::Event;

use super::{Consumer, Leader};
use crate::ConnectionId;
use crate::state::State;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Timer {
    /// A get's wait is over.
    Get(Consumer),
    /// A long search has let other work go first.
    Search(Consumer),
    /// A session's grace is over.
    Release(u128),
    /// The grace of the consumers of an earlier incarnation is over.
    FailoverGrace,
    Expire(u128),
}

/// An answer that a deposed leader could get wrong, because it logs nothing.
pub(super) enum Inquiry {
    Answer {
        connection: ConnectionId,
        event: Event,
    },
    /// Look once more for a message for this get.
    LastLook {
        consumer: Consumer,
        number: u64,
    },
}

/// Inquiries wait for all earlier entries, and for a round of confirmation that began after they came.
#[derive(Default)]
pub(super) struct Barriers {
    /// With their round and their entry.
    waiting: VecDeque<(u64, u64, Inquiry)>,
    started: u64,
    confirmed: u64,
}

impl Barriers {
    /// One round at a time serves all who wait.
    pub(super) fn start_round(&mut self) -> bool {
        let due = self.started == self.confirmed && self.waiting.back().is_some_and(|last| last.0 > self.started);
        self.started += u64::from(due);
        due
    }
}

impl Leader {
    pub(super) fn inquire(&mut self, inquiry: Inquiry) {
        self.barriers.waiting.push_back((self.barriers.started + 1, self.journal.last_number(), inquiry));
    }

    pub(crate) fn confirmed(&mut self) {
        self.barriers.confirmed = self.barriers.started;
    }

    pub(super) fn pass_barriers(&mut self) {
        while let Some((_, _, inquiry)) = (self.barriers.waiting)
            .pop_front_if(|(round, entry, _)| *round <= self.barriers.confirmed && self.journal.has_applied(*entry))
        {
            match inquiry {
                Inquiry::Answer { connection, event } => {
                    let session = self.connections.get(&connection).and_then(|id| self.sessions.get_mut(id));
                    match session {
                        Some(session) => session.inquiries = session.inquiries.saturating_sub(1),
                        None => self.output.close(connection),
                    }
                    self.output.send(connection, event);
                }
                Inquiry::LastLook { consumer, number } => self.last_look(consumer, number),
            }
        }
    }

    pub(crate) fn next_deadline_ms(&self) -> Option<u64> {
        let on_steady_clock = |time_ms: u64| self.time.steady_ms + time_ms.saturating_sub(self.log_time_ms);
        let repository = self.cluster.next_deadline_ms().map(on_steady_clock);
        let listing = self.listers.has_work().then_some(self.time.steady_ms);
        [self.timers.first().map(|timer| timer.0), self.agenda.next_deadline_ms(), repository, listing]
            .into_iter()
            .flatten()
            .min()
    }

    pub(super) fn fire_timers(&mut self, state: &State) {
        while self.timers.first().is_some_and(|(deadline, _)| *deadline <= self.time.steady_ms)
            && let Some((_, timer)) = self.timers.pop_first()
        {
            match timer {
                Timer::Get(consumer) => self.wait_is_over(consumer),
                Timer::Search(consumer) => self.wake(consumer),
                Timer::Release(session) => self.release(session, state),
                Timer::FailoverGrace => self.release_unresumed(state),
                Timer::Expire(session) => self.end_session(session),
            }
            self.journal.cut_if_full();
        }
    }
}
