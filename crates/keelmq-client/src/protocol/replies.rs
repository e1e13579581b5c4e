//! The requests that a movable session has put, whose replies will come to its present queue manager.

use std::collections::VecDeque;
use std::time::Duration;

use keelmq_model::{Descriptor, Id, Message, message_type};

/// Beyond this many, requests are only counted, with the last one.
const DISTINCT_REQUESTS: usize = 1024;

struct Awaited {
    /// The put's number.
    number: u64,
    /// The ids that its reply may have as a correlation id.
    ids: [Id; 2],
    reply_to: String,
    count: u64,
    committed: bool,
    expiry: Expiry,
}

#[derive(Clone, Copy)]
enum Expiry {
    Never,
    /// The session has not been told the time since the put.
    After(Duration),
    At(Duration),
}

#[derive(Default)]
pub(super) struct Replies {
    awaited: VecDeque<Awaited>,
    /// The requests, by number, whose replies are in the unit of work. A backout makes them awaited again.
    answered: Vec<u64>,
    has_new_lifetimes: bool,
}

impl Replies {
    pub(super) fn are_awaited(&self) -> bool {
        !self.awaited.is_empty()
    }

    pub(super) fn put(&mut self, number: u64, id: Id, descriptor: &Descriptor, syncpoint: bool) {
        if descriptor.reply_to_queue.is_empty() {
            return;
        }
        let expiry = descriptor.expiry_ms.map_or(Expiry::Never, |ms| Expiry::After(Duration::from_millis(ms)));
        self.has_new_lifetimes |= descriptor.expiry_ms.is_some();
        if let Some(last) = self.awaited.get_mut(DISTINCT_REQUESTS - 1) {
            last.count += 1;
            last.committed |= !syncpoint;
            if !matches!(last.expiry, Expiry::Never) {
                last.expiry = expiry;
            }
            return;
        }
        let ids = [id, Id::new(&descriptor.correlation_id).unwrap_or_default().or(id)];
        let reply_to = descriptor.reply_to_queue.clone();
        self.awaited.push_back(Awaited { number, ids, reply_to, count: 1, committed: !syncpoint, expiry });
    }

    pub(super) fn put_refused(&mut self, number: u64) {
        self.count_down(number);
    }

    /// The application has got a message from `queue`.
    pub(super) fn got(&mut self, queue: &str, message: &Message, syncpoint: bool) {
        let is_reply = message.descriptor().message_type == message_type::REPLY;
        let oldest = || self.open().next().filter(|_| is_reply).map(|awaited| awaited.number);
        match self.find(queue, message.correlation_id()).or_else(oldest) {
            Some(number) if syncpoint => self.answered.push(number),
            Some(number) => self.count_down(number),
            None => {}
        }
    }

    /// A get has waited on `queue` in vain.
    pub(super) fn given_up(&mut self, queue: &str, correlation_id: Id) {
        if let Some(number) = self.find(queue, correlation_id) {
            self.count_down(number);
        }
    }

    /// `end` is the number of the commit or backout.
    pub(super) fn unit_ended(&mut self, end: u64, committed: bool) {
        for number in std::mem::take(&mut self.answered).into_iter().filter(|_| committed) {
            self.count_down(number);
        }
        self.awaited.retain_mut(|awaited| {
            awaited.committed |= committed && awaited.number < end;
            awaited.committed || awaited.number > end
        });
    }

    pub(super) fn start_lifetimes(&mut self, now: Duration) {
        if std::mem::take(&mut self.has_new_lifetimes) {
            for awaited in &mut self.awaited {
                if let Expiry::After(lifetime) = awaited.expiry {
                    awaited.expiry = Expiry::At(now.saturating_add(lifetime));
                }
            }
        }
    }

    pub(super) fn expire(&mut self, now: Duration) {
        self.awaited.retain(|awaited| !matches!(awaited.expiry, Expiry::At(time) if time <= now));
    }

    /// The replies to these puts will go to a queue manager that the session has lost.
    pub(super) fn forget_up_to(&mut self, number: u64) {
        self.awaited.retain(|awaited| awaited.number > number);
        self.answered.clear();
    }

    /// The request with this id, or else the oldest that is to be answered on `queue`.
    fn find(&self, queue: &str, correlation_id: Id) -> Option<u64> {
        let exact = self.awaited.iter().find(|awaited| awaited.ids.contains(&correlation_id));
        exact.or_else(|| self.open().find(|awaited| awaited.reply_to == queue)).map(|awaited| awaited.number)
    }

    /// The requests after the last one that the unit of work has a reply to, and that one if it stands for many.
    fn open(&self) -> impl Iterator<Item = &Awaited> {
        let last = self.answered.last().copied().unwrap_or(0);
        self.awaited.iter().filter(move |awaited| awaited.number > last || awaited.count > 1)
    }

    fn count_down(&mut self, number: u64) {
        let Ok(index) = self.awaited.binary_search_by_key(&number, |awaited| awaited.number) else { return };
        self.awaited[index].count -= 1;
        if self.awaited[index].count == 0 {
            self.awaited.remove(index);
        }
    }
}
