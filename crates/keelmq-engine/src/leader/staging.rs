//! Large puts, commits and arrivals by channel. Their messages are logged first, a part at a time, so that other work can go
//! between the parts. The request is then served as usual, with records that only name those messages.

use std::collections::VecDeque;

use bytes::Bytes;
use keelmq_model::Commit;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Enqueue, Stage};

use super::agenda::Duty;
use super::journal::Followup;
use super::place::Placed;
use super::put::Checked;
use super::{Caller, Leader};
use crate::state::State;
use crate::{ConnectionId, LinkId};

/// Up to this much goes into one entry, which holds others up for about as long as a full journal does.
pub(super) const STAGED_ABOVE_BYTES: usize = 5 << 20;
/// A smaller message costs more to apply than to log.
const LEAST_STAGED_BYTES: usize = 16 << 10;
const PART_BYTES: usize = 1 << 20;
const ENTRIES_IN_FLIGHT: usize = 2;

/// A message, and its tail.
pub(super) type Large = [Bytes; 2];

pub(super) enum Work {
    Put(Caller, Checked),
    Commit(Caller, Commit),
    Arrival(LinkId, Placed),
}

impl Work {
    fn session(&self) -> Option<u128> {
        match self {
            Self::Put(caller, _) | Self::Commit(caller, _) => Some(caller.session),
            Self::Arrival(..) => None,
        }
    }
}

struct Job {
    work: Work,
    messages: Vec<Large>,
    /// The messages that are logged, and the bytes of the next.
    done: (usize, usize),
}

#[derive(Default)]
pub(super) struct Staging {
    /// Only the first has begun, so members hold the parts of one at most.
    jobs: VecDeque<Job>,
    in_flight: usize,
}

impl Staging {
    /// Such a session's later requests wait.
    pub(super) fn has(&self, session: u128) -> bool {
        self.jobs.iter().any(|job| job.work.session() == Some(session))
    }
}

/// The messages to stage before these puts are logged, if any.
pub(super) fn large_messages<'a>(puts: impl Iterator<Item = &'a Placed> + Clone) -> Option<Vec<Large>> {
    let large = || puts.clone().flat_map(Placed::enqueues).filter(|enqueue| enqueue.size() >= LEAST_STAGED_BYTES);
    // Whoever subscribed in between would get neither a copy nor the retained publication.
    let is_staged =
        large().map(Enqueue::size).sum::<usize>() > STAGED_ABOVE_BYTES && !puts.clone().any(Placed::is_retained);
    is_staged.then(|| large().map(|enqueue| [enqueue.message.clone(), enqueue.tail.clone()]).collect())
}

impl Leader {
    pub(crate) fn is_staging(&self, connection: ConnectionId) -> bool {
        self.connections.get(&connection).is_some_and(|session| self.staging.has(*session))
    }

    pub(crate) fn staging_bytes(&self) -> usize {
        self.staging.jobs.iter().flat_map(|job| &job.messages).flatten().map(Bytes::len).sum()
    }

    /// Its puts' places are reserved.
    pub(super) fn stage(&mut self, work: Work, messages: Vec<Large>) {
        self.staging.jobs.push_back(Job { work, messages, done: (0, 0) });
        self.agenda.now(Duty::Stage);
    }

    pub(super) fn staged(&mut self) {
        self.staging.in_flight -= 1;
        self.agenda.now(Duty::Stage);
    }

    pub(super) fn log_parts(&mut self, state: &State) {
        loop {
            if let Some(job) = self.staging.jobs.pop_front_if(|job| job.done.0 == job.messages.len()) {
                let session = job.work.session();
                self.finish_job(job, state);
                session.into_iter().for_each(|session| self.unpark(session, state));
            } else if let Some(job) =
                self.staging.jobs.front_mut().filter(|_| self.staging.in_flight < ENTRIES_IN_FLIGHT)
            {
                // An entry of their own, or a small message beside them would keep them in memory.
                self.journal.cut();
                job.next_parts().for_each(|part| self.journal.record(Effect::Stage(part)));
                self.journal.then(Followup::Staged);
                self.journal.cut();
                self.staging.in_flight += 1;
            } else {
                return;
            }
        }
    }

    /// Serves a session's request now. What has not been staged goes into the request's own entry.
    pub(super) fn finish_staging(&mut self, session: u128, state: &State) {
        self.take_job(|work| work.session() == Some(session)).into_iter().for_each(|job| self.finish_job(job, state));
    }

    fn finish_job(&mut self, Job { work, messages, done }: Job, state: &State) {
        self.journal.refer_to(&messages[..done.0]);
        match work {
            Work::Put(caller, checked) => self.finish_put(caller, Ok(checked), state),
            Work::Commit(caller, commit) => self.finish_commit(caller, &commit, state),
            Work::Arrival(link, placed) => self.finish_arrival(link, placed, state),
        }
        self.journal.refer_to(&[]);
        self.end_staging(done);
        self.journal.cut_if_full();
    }

    /// The stream is gone, so the client will send the request again.
    pub(super) fn cancel_staging(&mut self, session: u128) {
        self.take_job(|work| work.session() == Some(session)).into_iter().for_each(|job| self.cancel_job(job));
    }

    /// The link is gone, and has disowned the message.
    pub(super) fn cancel_arrival(&mut self, link: LinkId) {
        let job = self.take_job(|work| matches!(work, Work::Arrival(own, _) if *own == link));
        job.into_iter().for_each(|job| self.cancel_job(job));
    }

    fn cancel_job(&mut self, Job { work, done, .. }: Job) {
        if let Work::Put(_, Checked { placed, .. }) | Work::Arrival(_, placed) = &work {
            self.unreserve(placed);
        }
        self.end_staging(done);
    }

    fn take_job(&mut self, is_wanted: impl Fn(&Work) -> bool) -> Option<Job> {
        self.staging.jobs.remove(self.staging.jobs.iter().position(|job| is_wanted(&job.work))?)
    }

    fn end_staging(&mut self, done: (usize, usize)) {
        self.agenda.now(Duty::Stage);
        if done != (0, 0) {
            self.journal.record(Effect::EndStaging(true));
        }
    }
}

impl Job {
    /// Enough for one entry.
    fn next_parts(&mut self) -> impl Iterator<Item = Stage> {
        let mut room = PART_BYTES;
        std::iter::from_fn(move || {
            let (index, start) = self.done;
            let [head, tail] = self.messages.get(index).filter(|_| room > 0)?;
            let rest = if start < head.len() { head.slice(start..) } else { tail.slice(start - head.len()..) };
            let (part, size) = (rest.slice(..rest.len().min(room)), head.len() + tail.len());
            room -= part.len();
            self.done = if start + part.len() == size { (index + 1, 0) } else { (index, start + part.len()) };
            Some(Stage { number: index as u32 + 1, size: size as u32, part })
        })
    }
}
