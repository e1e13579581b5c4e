//! Which consumers there are, and whose turn it is.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::task::Poll;
use std::time::Duration;

use futures_util::future::BoxFuture;
use keelmq_model::Message;
use parking_lot::Mutex;
use tokio::time::Instant;

use super::{Commits, Consumer, ConsumerOptions, Consumers, HandlerError, Notice};
use crate::protocol::SessionState;
use crate::{Error, Event, Input, Result};

pub(crate) type Handler<S> =
    Box<dyn FnMut(Message, Consumer<S>) -> BoxFuture<'static, Result<(), HandlerError>> + Send>;
type Listener<S> = dyn FnMut(Notice<S>, &Consumers<S>) + Send;

pub(super) struct Roster<S> {
    entries: BTreeMap<u64, Entry<S>>,
    /// The handle that had the last turn.
    last: u64,
    pub(super) commits: Commits,
    pub(super) listener: Option<Arc<Mutex<Listener<S>>>>,
    pub(super) suspended: bool,
    pub(super) stopping: bool,
}

pub(super) struct Entry<S> {
    pub(super) input: Input,
    /// Without the wait, which is timed here.
    options: ConsumerOptions,
    wait: Option<Duration>,
    handler: Arc<Mutex<Handler<S>>>,
    suspended: bool,
    resting_until: Option<Instant>,
    /// Set when it first finds no message.
    idle_at: Option<Instant>,
}

/// What to do next. The numbers are handles.
#[expect(clippy::large_enum_variant, reason = "the large one is the common one, and none is stored")]
pub(super) enum Turn<S> {
    Call(u64, Arc<Mutex<Handler<S>>>, Message),
    Idle(u64),
    GetFailed(u64, Error),
    Tell(Event),
    Stop,
}

impl<S> Roster<S> {
    pub(super) fn new() -> Self {
        let (entries, commits) = (BTreeMap::new(), Commits::InBatches);
        Self { entries, last: 0, commits, listener: None, suspended: false, stopping: false }
    }

    pub(super) fn add(&mut self, input: Input, mut options: ConsumerOptions, handler: Handler<S>) {
        let (handle, wait, handler) = (input.handle.number, options.get.wait.take(), Arc::new(Mutex::new(handler)));
        let entry = Entry { input, options, wait, handler, suspended: false, resting_until: None, idle_at: None };
        self.entries.insert(handle, entry);
    }

    pub(super) fn remove(&mut self, handle: u64, state: &mut SessionState) -> Option<Entry<S>> {
        self.suspend(handle, state);
        self.entries.remove(&handle)
    }

    pub(super) fn suspend(&mut self, handle: u64, state: &mut SessionState) {
        if let Some(entry) = self.entries.get_mut(&handle) {
            (entry.suspended, entry.idle_at) = (true, None);
            state.give_back(handle);
        }
    }

    pub(super) fn resume(&mut self, handle: u64) {
        self.entries.entry(handle).and_modify(|entry| entry.suspended = false);
    }

    pub(super) fn rest(&mut self, handle: u64, time: Duration) {
        self.entries.entry(handle).and_modify(|entry| entry.resting_until = Some(Instant::now() + time));
    }

    pub(super) fn give_back(&mut self, state: &mut SessionState) {
        for (handle, entry) in &mut self.entries {
            entry.idle_at = None;
            state.give_back(*handle);
        }
    }

    /// The first consumer after the last one that has something to do. If none has, when to look again.
    pub(super) fn next(&mut self, state: &mut SessionState) -> Result<Turn<S>, Option<Instant>> {
        if self.stopping || self.entries.is_empty() {
            return Ok(Turn::Stop);
        } else if self.suspended {
            return Err(None);
        }
        let (now, mut alarm) = (Instant::now(), None);
        for range in [self.last + 1..=u64::MAX, 0..=self.last] {
            for (&handle, entry) in self.entries.range_mut(range).filter(|(_, entry)| !entry.suspended) {
                match entry.next(handle, state, now) {
                    Ok(turn) => {
                        self.last = handle;
                        return Ok(turn);
                    }
                    Err(time) => alarm = alarm.into_iter().chain(time).min(),
                }
            }
        }
        Err(alarm)
    }
}

impl<S> Entry<S> {
    fn next(&mut self, handle: u64, state: &mut SessionState, now: Instant) -> Result<Turn<S>, Option<Instant>> {
        if self.resting_until.is_some_and(|until| now < until) {
            return Err(self.resting_until);
        }
        let turn = match state.poll_get(handle, &self.options.get, !self.options.outside_unit) {
            Poll::Ready(Ok(Some(message))) => {
                Turn::Call(handle, self.handler.clone(), self.input.present(message, &self.options.get))
            }
            Poll::Ready(Ok(None)) => Turn::Idle(handle),
            Poll::Ready(Err(error)) => {
                self.suspended = true;
                state.give_back(handle);
                Turn::GetFailed(handle, error)
            }
            Poll::Pending => {
                // Even a wait of zero must let the connection's task run.
                let wait = self.wait.map(|wait| wait.max(Duration::from_millis(1)));
                self.idle_at = self.idle_at.or_else(|| now.checked_add(wait?));
                if self.idle_at.is_none_or(|time| now < time) {
                    return Err(self.idle_at);
                }
                Turn::Idle(handle)
            }
        };
        self.idle_at = None;
        Ok(turn)
    }
}
