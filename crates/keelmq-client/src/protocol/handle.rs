//! Open queues: read-ahead, gets and their cancellation.

use std::collections::VecDeque;
use std::task::{Poll, ready};

use keelmq_model::request::Call;
use keelmq_model::{
    Access, Cancel, Close, Commit, Credit, Delivery, Disposal, Get, Hold, Id, Message, Open, Opened, Reason, Refusal,
    Request, Subscribe, Target, limits,
};

use super::SessionState;
use super::put::unless_default;
use crate::{GetOptions, OpenOptions, Result};

#[derive(Default)]
pub(super) struct Handle {
    pub(super) open: Open,
    /// It has a temporary queue or a subscription.
    anchors: bool,
    /// What the application asked for, if it anchors.
    pub(super) origin: Option<Box<Open>>,
    read_ahead: u32,
    stream: Stream,
    /// A cancel is unanswered, and will give back whatever arrives until then.
    cancelling: bool,
    /// Gets outside syncpoint whose removal has been asked for, with the commit's number. There is more than one
    /// only after a caller has given up.
    removing: Vec<(u64, Message)>,
}

/// The part of a handle that lasts as long as one stream.
#[derive(Default)]
struct Stream {
    buffer: VecDeque<Delivery>,
    received: u64,
    /// Whether the member sends without being asked.
    flowing: bool,
    /// What has left the buffer since the member was last told.
    unreported_messages: u32,
    unreported_bytes: usize,
    /// The number of the unanswered get.
    asked: Option<u64>,
    failure: Option<Refusal>,
}

impl Handle {
    pub(super) fn reset(&mut self) {
        self.stream = Stream::default();
    }

    pub(super) fn discard_read_ahead(&mut self) {
        self.stream.buffer.clear();
        self.stream.flowing = false;
    }

    pub(super) fn is_removing(&self) -> bool {
        !self.removing.is_empty()
    }

    /// Whether it is bound to an instance, or has an exclusive claim that another queue manager might refuse.
    pub(super) fn is_tied(&self) -> bool {
        self.anchors
            || self.open.access() == Access::InputExclusive
            || self.open.target.as_ref().is_some_and(|target| !target.bound_to.is_empty())
    }

    fn taken(&self) -> u64 {
        self.stream.received - self.stream.buffer.len() as u64
    }

    /// The credit to send, if any is due, now that `delivery` has left the buffer.
    fn credit_after(&mut self, delivery: &Delivery) -> Option<Credit> {
        let stream = &mut self.stream;
        stream.unreported_messages = stream.unreported_messages.saturating_add(1);
        stream.unreported_bytes = stream.unreported_bytes.saturating_add(delivery.message.len());
        let due = !stream.flowing
            || stream.unreported_messages >= self.read_ahead / 2
            || stream.unreported_bytes >= limits::READ_AHEAD_BYTES / 2;
        // A message that was backed out travels alone.
        if !due || self.read_ahead == 0 || delivery.backout_count > 0 {
            return None;
        }
        (stream.flowing, stream.unreported_messages, stream.unreported_bytes) = (true, 0, 0);
        Some(Credit { handle: self.open.handle, taken: self.taken(), read_ahead: self.read_ahead })
    }
}

impl SessionState {
    /// Starts an open. The number returned is also the handle.
    pub fn open(&mut self, queue: &str, options: OpenOptions) -> u64 {
        self.start_open(queue, options, None)
    }

    /// [`Self::open`] for output.
    pub fn open_output(&mut self, queue: &str, target: Target) -> u64 {
        self.start_open(queue, OpenOptions { access: Access::Output, read_ahead: 0 }, unless_default(target))
    }

    /// What the puts of an output handle carry, unless that is the default.
    pub fn target(&self, handle: u64) -> Option<&Target> {
        self.handles.get(&handle)?.open.target.as_deref()
    }

    /// The handle's queue, which for a model or a managed subscription is the one that was made.
    pub fn queue_of(&self, handle: u64) -> Option<&str> {
        Some(&self.handles.get(&handle)?.open.queue)
    }

    pub fn subscription_of(&self, handle: u64) -> Option<&str> {
        Some(&self.handles.get(&handle)?.open.subscribe.as_ref()?.name)
    }

    pub(super) fn opened(&mut self, opened: Opened) {
        if let Some(Handle { open, anchors, origin, .. }) = self.handles.get_mut(&opened.number) {
            *origin = opened.anchors.then(|| Box::new(open.clone()));
            (open.target, *anchors) = (opened.target.and_then(unless_default), opened.anchors);
            if !opened.queue.is_empty() {
                open.queue = opened.queue;
            }
            if let Some(subscribe) = &mut open.subscribe {
                **subscribe = Subscribe { name: opened.subscription, ..Subscribe::default() };
            }
        }
        self.settle(opened.number, None);
    }

    fn start_open(&mut self, queue: &str, options: OpenOptions, target: Option<Box<Target>>) -> u64 {
        self.open_as(Open { queue: queue.into(), target, ..Open::default() }, options)
    }

    /// [`Self::open`], with what `open` says of a target, a dynamic queue or a subscription.
    pub fn open_as(&mut self, open: Open, options: OpenOptions) -> u64 {
        let (handle, access) = (self.last_number + 1, options.access.into());
        let open = Open { handle, access, fail_if_quiescing: self.fail_if_quiescing, ..open };
        let read_ahead = options.read_ahead.min(limits::READ_AHEAD_MESSAGES);
        self.handles.insert(open.handle, Handle { open: open.clone(), read_ahead, ..Handle::default() });
        self.submit(Call::Open(Box::new(open)))
    }

    /// Starts a close, unless there is nothing left to close.
    pub fn close_handle(&mut self, handle: u64) -> Option<u64> {
        self.dispose(handle, Disposal::Keep)
    }

    /// [`Self::close_handle`], and deletes its permanent dynamic queue or its durable subscription.
    pub fn dispose(&mut self, handle: u64, disposal: Disposal) -> Option<u64> {
        self.put_back_uncollected(handle);
        self.lost.remove(&handle);
        self.logical_orders.remove(&handle);
        let closed = self.handles.remove(&handle)?;
        let mut close = Close { handle, taken: closed.taken(), disposal: disposal.into(), ..Close::default() };
        match closed.open.subscribe {
            _ if disposal == Disposal::Keep => {}
            Some(subscribe) => close.subscription = subscribe.name,
            None => close.queue = closed.open.queue,
        }
        (!self.closing).then(|| self.submit(Call::Close(close)))
    }

    /// Asks for the retained publications that the handle's subscription matches.
    pub fn request_retained(&mut self, handle: u64) -> u64 {
        self.submit(Call::RequestRetained(handle))
    }

    /// A get outside syncpoint that was cancelled may have removed its message, which nobody will now collect.
    pub(super) fn put_back_uncollected(&mut self, handle: u64) {
        let Some(state) = self.handles.get_mut(&handle) else { return };
        let queue = state.open.queue.clone();
        for (commit, message) in std::mem::take(&mut state.removing) {
            self.uncollected.insert(commit, (queue.clone(), message));
        }
        self.put_back_removed();
    }

    pub(super) fn put_back_removed(&mut self) {
        while let Some(entry) = self.uncollected.first_entry().filter(|entry| !self.unsettled.contains_key(entry.key()))
        {
            let (commit, (queue, message)) = entry.remove_entry();
            match self.poll_outcome(commit) {
                Poll::Ready(Err(failure)) if failure.refusal.reason() == Reason::BACKED_OUT => {}
                Poll::Ready(Err(failure)) => drop(self.unnoticed.get_or_insert(failure.refusal)),
                _ => {
                    // It is not the application's put, so what would stop one of those must not stop it.
                    let settings = (std::mem::take(&mut self.chain), std::mem::take(&mut self.fail_if_quiescing));
                    let (put, _) = self.put(&queue, message, false, None);
                    (self.chain, self.fail_if_quiescing) = settings;
                    self.abandon(put);
                }
            }
        }
    }

    /// The next message that has already arrived, into the unit of work.
    pub fn take(&mut self, handle: u64) -> Option<Message> {
        let (hold, message) = self.pop(handle)?;
        self.unit.holds.push(hold);
        self.note_reply(handle, &message, true);
        Some(message)
    }

    /// A get that waited has found no message, so the application no longer expects the reply that it was for.
    pub fn wait_ran_out(&mut self, handle: u64, options: &GetOptions) {
        if let Some(state) = self.handles.get(&handle) {
            self.replies.given_up(&state.open.queue, options.correlation_id);
            self.leave_if_safe();
        }
    }

    pub(super) fn note_reply(&mut self, handle: u64, message: &Message, syncpoint: bool) {
        if self.replies.are_awaited()
            && let Some(state) = self.handles.get(&handle)
        {
            self.replies.got(&state.open.queue, message, syncpoint);
        }
    }

    /// Makes progress with a get. `options.wait` is what remains of the wait: poll again when that runs out.
    pub fn poll_get(&mut self, handle: u64, options: &GetOptions, syncpoint: bool) -> Poll<Result<Option<Message>>> {
        if !syncpoint && let Some(message) = ready!(self.poll_removal(handle, options))? {
            self.note_reply(handle, &message, false);
            self.leave_if_safe();
            return Poll::Ready(Ok(Some(message)));
        }
        if let Some(refusal) = &self.ended {
            return Poll::Ready(Err(refusal.clone()));
        }
        let Some(state) = self.handles.get_mut(&handle).filter(|_| !self.closing) else {
            return Poll::Ready(Err(self.why_not_open(handle)));
        };
        if state.read_ahead > 0 && !(options.message_id.is_none() && options.correlation_id.is_none()) {
            let refusal = Reason::OPTIONS_ERROR.because("a get that matches an id needs a handle without read-ahead");
            return Poll::Ready(Err(refusal));
        }
        if let Some(refusal) = state.stream.failure.take() {
            return Poll::Ready(if refusal.reason() == Reason::NO_MSG_AVAILABLE { Ok(None) } else { Err(refusal) });
        }
        if state.stream.buffer.is_empty() {
            self.ask(handle, options);
        } else if syncpoint {
            if let Some(message) = self.take(handle) {
                return Poll::Ready(Ok(Some(message)));
            }
        } else if let Some((hold, message)) = self.pop(handle) {
            let commit = self.submit(Call::Commit(Commit { puts: Vec::new(), holds: vec![hold], standalone: true }));
            if let Some(state) = self.handles.get_mut(&handle) {
                state.removing.push((commit, message));
            }
        }
        Poll::Pending
    }

    /// The caller of an unfinished get has given up.
    pub fn cancel_get(&mut self, handle: u64) {
        match self.handles.get_mut(&handle) {
            // With read-ahead, whatever comes waits for the next get.
            Some(state) if state.read_ahead > 0 => (state.stream.failure, state.stream.asked) = (None, None),
            _ => self.give_back(handle),
        }
    }

    /// Ends the handle's get and its read-ahead, and gives back what the application has not taken.
    pub fn give_back(&mut self, handle: u64) {
        let Some(state) = self.handles.get_mut(&handle) else { return };
        state.stream.failure = None;
        let wanted = state.stream.asked.take().is_some() || !state.stream.buffer.is_empty() || state.read_ahead > 0;
        if wanted && !state.cancelling && !self.closing {
            let cancel = Cancel { handle, taken: state.taken() };
            state.discard_read_ahead();
            state.cancelling = true;
            let number = self.submit(Call::Cancel(cancel));
            self.abandon(number);
        }
    }

    /// A message whose removal is confirmed. A removal that was backed out leaves its message on the queue.
    fn poll_removal(&mut self, handle: u64, options: &GetOptions) -> Poll<Result<Option<Message>>> {
        let accepts = |wanted: Id, id: Id| wanted.is_none() || wanted == id;
        while let Some(state) = self.handles.get_mut(&handle)
            && let Some(index) = state.removing.iter().position(|(_, message)| {
                accepts(options.message_id, message.id()) && accepts(options.correlation_id, message.correlation_id())
            })
        {
            if self.unsettled.contains_key(&state.removing[index].0) {
                return Poll::Pending;
            }
            let (commit, message) = state.removing.remove(index);
            match ready!(self.poll_outcome(commit)) {
                Ok(_) => return Poll::Ready(Ok(Some(message))),
                Err(failure) if failure.refusal.reason() == Reason::BACKED_OUT => {}
                Err(failure) => return Poll::Ready(Err(failure.refusal)),
            }
        }
        Poll::Ready(Ok(None))
    }

    fn ask(&mut self, handle: u64, options: &GetOptions) {
        // After a move, the handle may be being opened again.
        let can_send = self.can_send() && !self.unsettled.contains_key(&handle);
        let Some(state) = self.handles.get_mut(&handle) else { return };
        // Only the member may say that there is no message, so a flowing handle asks once its wait is over.
        let just_waiting = state.stream.flowing && options.wait.is_none_or(|wait| !wait.is_zero());
        if !can_send || state.cancelling || state.stream.asked.is_some() || just_waiting {
            return;
        }
        self.last_number += 1;
        state.stream.asked = Some(self.last_number);
        let get = Get {
            handle,
            received: state.stream.received,
            wait_ms: options.wait.map(|wait| wait.as_micros().div_ceil(1000).try_into().unwrap_or(u64::MAX)),
            message_id: options.message_id.into(),
            correlation_id: options.correlation_id.into(),
            fail_if_quiescing: self.fail_if_quiescing,
        };
        self.outbox.push_back(Request { number: self.last_number, call: Some(Call::Get(get)) });
    }

    fn pop(&mut self, handle: u64) -> Option<(Hold, Message)> {
        // An unanswered commit or backout may yet give all read-ahead back.
        if self.unsettled_ends > 0 || self.closing || self.is_leaving() {
            return None;
        }
        let state = self.handles.get_mut(&handle)?;
        let delivery = state.stream.buffer.pop_front()?;
        if let Some(credit) = state.credit_after(&delivery) {
            let number = self.next_number();
            self.outbox.push_back(Request { number, call: Some(Call::Credit(credit)) });
        }
        let hold = Hold { queue: delivery.queue, position: delivery.position, epoch: self.hello.epoch };
        match Message::try_from(delivery) {
            Ok(message) => Some((hold, message)),
            Err(error) => {
                self.end(Reason::UNEXPECTED_ERROR.because(error.to_string()));
                None
            }
        }
    }

    pub(super) fn delivered(&mut self, delivery: Delivery) {
        let Some(state) = self.handles.get_mut(&delivery.handle) else { return };
        state.stream.received += 1;
        state.stream.asked = None;
        if !state.cancelling {
            state.stream.buffer.push_back(delivery);
        }
    }

    pub(super) fn paused(&mut self, handle: u64) {
        if let Some(state) = self.handles.get_mut(&handle) {
            state.stream.flowing = false;
        }
    }

    pub(super) fn cancelled(&mut self, handle: u64) {
        if let Some(state) = self.handles.get_mut(&handle) {
            state.cancelling = false;
        }
    }

    /// Any other refusal without a request is of a resent put, whose commit will say so.
    pub(super) fn get_failed(&mut self, number: u64, refusal: Refusal) {
        if let Some(state) = self.handles.values_mut().find(|handle| handle.stream.asked == Some(number)) {
            state.stream.asked = None;
            state.stream.failure = Some(refusal);
        }
    }
}
