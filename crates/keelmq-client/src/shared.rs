//! The session's state, shared by the application's calls and the background task.

use std::collections::VecDeque;
use std::task::{Context, Poll, Waker};
use std::time::Instant;

use keelmq_model::{ClientFrame, ServerFrame};
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio::sync::futures::Notified;

use crate::Event;
use crate::protocol::SessionState;

/// Events that may await a busy handler. Beyond this many, the oldest are dropped.
const WAITING_EVENTS: usize = 64;

pub(crate) struct Shared {
    inner: Mutex<Inner>,
    /// Wakes the calls that wait for an answer.
    answered: Notify,
    /// Tells the background task to finish.
    pub(crate) closing: Notify,
    started: Instant,
    /// Present while consumers run.
    events: Mutex<Option<VecDeque<Event>>>,
}

struct Inner {
    state: SessionState,
    /// Counts streams, so that a dead one cannot take the frames of its successor.
    stream: u64,
    sender: Option<Waker>,
}

impl Shared {
    pub(crate) fn new(state: SessionState) -> Self {
        let inner = Mutex::new(Inner { state, stream: 0, sender: None });
        Self {
            inner,
            answered: Notify::new(),
            closing: Notify::new(),
            started: Instant::now(),
            events: Mutex::new(None),
        }
    }

    /// Acts on the state, and gets any resulting requests on their way.
    pub(crate) fn with<T>(&self, action: impl FnOnce(&mut SessionState) -> T) -> T {
        let mut inner = self.inner.lock();
        if inner.state.needs_time() {
            inner.state.advance(self.started.elapsed());
        }
        let result = action(&mut inner.state);
        let sender = if inner.state.has_frame() { inner.sender.take() } else { None };
        drop(inner);
        if let Some(sender) = sender {
            sender.wake();
        }
        result
    }

    /// Like [`Self::with`], for a change that calls may be waiting for.
    pub(crate) fn update<T>(&self, action: impl FnOnce(&mut SessionState) -> T) -> T {
        let result = self.with(action);
        self.answered.notify_waiters();
        result
    }

    /// Takes in a frame. `None` means that the stream has done its job; otherwise, whether a move is being asked for.
    pub(crate) fn receive(&self, frame: ServerFrame) -> Option<bool> {
        self.update(|state| {
            state.advance(self.started.elapsed());
            state.receive(frame);
            (state.ended().is_none() && state.departure().is_none()).then(|| state.is_asked_to_move())
        })
    }

    /// Resolves at the first update after this call.
    pub(crate) fn changed(&self) -> Notified<'_> {
        self.answered.notified()
    }

    /// Starts keeping events, unless that is being done already.
    pub(crate) fn start_listening(&self) -> bool {
        let mut events = self.events.lock();
        events.is_none() && events.replace(VecDeque::new()).is_none()
    }

    pub(crate) fn stop_listening(&self) {
        *self.events.lock() = None;
    }

    pub(crate) fn keep_event(&self, event: Event) {
        if let Some(events) = &mut *self.events.lock() {
            if events.len() == WAITING_EVENTS {
                events.pop_front();
            }
            events.push_back(event);
        }
        self.answered.notify_waiters();
    }

    pub(crate) fn next_event(&self) -> Option<Event> {
        self.events.lock().as_mut()?.pop_front()
    }

    /// Tries `step` now and after every update, until it is ready.
    pub(crate) async fn until<T>(&self, mut step: impl FnMut(&mut SessionState) -> Poll<T>) -> T {
        loop {
            // Made before the step, so that an update just after it is not missed.
            let answered = self.changed();
            if let Poll::Ready(result) = self.with(&mut step) {
                return result;
            }
            answered.await;
        }
    }

    /// Ends the previous stream's frames, and returns the number of the next.
    pub(crate) fn next_stream(&self) -> u64 {
        let mut inner = self.inner.lock();
        inner.stream += 1;
        if let Some(sender) = inner.sender.take() {
            sender.wake();
        }
        inner.stream
    }

    pub(crate) fn poll_frame(&self, stream: u64, context: &Context<'_>) -> Poll<Option<ClientFrame>> {
        let mut inner = self.inner.lock();
        if inner.stream != stream {
            return Poll::Ready(None);
        }
        match inner.state.next_frame() {
            Some(frame) => Poll::Ready(Some(frame)),
            None => {
                inner.sender = Some(context.waker().clone());
                Poll::Pending
            }
        }
    }
}
