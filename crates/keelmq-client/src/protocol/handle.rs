//! Open queues, and their read-ahead.

use std::collections::VecDeque;
use std::task::Poll;

use keelmq_content::rfh2::PropertyControl;
use keelmq_model::request::Call;
use keelmq_model::{
    Access, Close, Credit, Delivery, Disposal, Message, Open, Opened, Reason, Refusal, Subscribe, Target, Token, limits,
};

use super::SessionState;
use super::browse::{Browser, Shown};
use super::choice::InGroup;
use super::put::unless_default;
use crate::{OpenOptions, Result};

#[derive(Default)]
pub(super) struct Handle {
    pub(super) open: Open,
    /// It has a temporary queue or a subscription.
    anchors: bool,
    /// What the application asked for, if it anchors.
    pub(super) origin: Option<Box<Open>>,
    property_control: PropertyControl,
    /// 0 if it only browses.
    pub(super) read_ahead: u32,
    pub(super) stream: Stream,
    /// A cancel is unanswered, and will give back whatever arrives until then.
    pub(super) cancelling: bool,
    /// Gets outside syncpoint whose removal has been asked for, with the commit's number. There is more than one
    /// only after a caller has given up.
    pub(super) removing: Vec<(u64, Message, Token)>,
    pub(super) in_group: Option<InGroup>,
    /// What a backout rewinds `in_group` to.
    pub(super) committed_in_group: Option<InGroup>,
    pub(super) browser: Browser,
    /// Of the last message.
    pub(super) token: Option<Token>,
    pub(super) warning: Option<Reason>,
}

/// The part of a handle that lasts as long as one stream.
#[derive(Default)]
pub(super) struct Stream {
    /// With read-ahead, their expiries are times on the session's clock.
    pub(super) buffer: VecDeque<Delivery>,
    pub(super) shown: Shown,
    pub(super) received: u64,
    /// Whether the member sends without being asked.
    pub(super) flowing: bool,
    /// What has left the buffer since the member was last told.
    unreported_messages: u32,
    unreported_bytes: usize,
    /// The number of the unanswered get.
    pub(super) asked: Option<u64>,
    /// The last get rests on the handle's place in a group, or on segments that it has.
    pub(super) follows: bool,
    /// The get lists its messages, so a delivery does not end it.
    pub(super) is_listing: bool,
    pub(super) failure: Option<Refusal>,
}

impl Handle {
    pub(super) fn reset(&mut self) {
        self.stream = Stream::default();
    }

    pub(super) fn discard_read_ahead(&mut self) {
        self.stream.buffer.clear();
        self.stream.flowing = false;
    }

    /// Its places mean nothing at another queue manager.
    pub(super) fn forget_places(&mut self) {
        let mut browser = Browser::default();
        browser.read_ahead = self.browser.read_ahead;
        (self.in_group, self.committed_in_group, self.browser) = (None, None, browser);
    }

    pub(super) fn is_removing(&self) -> bool {
        !self.removing.is_empty()
    }

    /// Whether it is bound to an instance, has a place among this queue manager's messages, or has an exclusive claim
    /// that another might refuse.
    pub(super) fn is_tied(&self) -> bool {
        self.anchors
            || self.browser.cursor.is_some()
            || [self.in_group, self.committed_in_group].iter().flatten().any(|group| group.logical)
            || self.open.access() == Access::InputExclusive
            || self.open.target.as_ref().is_some_and(|target| !target.bound_to.is_empty())
    }

    pub(super) fn taken(&self) -> u64 {
        self.stream.received - self.stream.buffer.len() as u64
    }

    /// The credit to send, if any is due, now that `delivery` has left the buffer.
    pub(super) fn credit_after(&mut self, delivery: &Delivery) -> Option<Credit> {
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
        self.start_open(queue, OpenOptions { access: Access::Output, ..OpenOptions::default() }, unless_default(target))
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
        if let Some(Handle { open, anchors, origin, property_control, .. }) = self.handles.get_mut(&opened.number) {
            *origin = opened.anchors.then(|| Box::new(open.clone()));
            *property_control = PropertyControl::from_word(&opened.property_control).unwrap_or_default();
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
        let OpenOptions { selector, browse, cooperative, .. } = options;
        let fail_if_quiescing = self.fail_if_quiescing;
        let open = Open { handle, access, fail_if_quiescing, selector, browse, cooperative, ..open };
        let mut state = Handle { open: open.clone(), ..Handle::default() };
        *if options.access == Access::Browse { &mut state.browser.read_ahead } else { &mut state.read_ahead } =
            options.read_ahead.min(limits::READ_AHEAD_MESSAGES);
        self.handles.insert(handle, state);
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
        let is_elsewhere = closed.open.target.is_some_and(|target| {
            target.publication.is_some() || !["", self.queue_manager()].contains(&target.queue_manager.as_str())
        });
        match closed.open.subscribe {
            _ if disposal == Disposal::Keep => {}
            Some(subscribe) => close.subscription = subscribe.name,
            // A local queue may have the same name.
            None if is_elsewhere => {}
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
        for (commit, message, _) in std::mem::take(&mut state.removing) {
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
                    // Segments that were joined may be too long as one message.
                    let may_be_joined = !message.descriptor().group_id.is_empty();
                    let message = if may_be_joined { message.with_segmentation_allowed() } else { message };
                    let (put, _) = self.put(&queue, message, false, None);
                    (self.chain, self.fail_if_quiescing) = settings;
                    self.abandon(put);
                }
            }
        }
    }

    pub fn property_control(&self, handle: u64) -> PropertyControl {
        self.handles.get(&handle).map(|state| state.property_control).unwrap_or_default()
    }

    /// Of the message that the handle last got or browsed.
    pub fn token(&self, handle: u64) -> Option<Token> {
        self.handles.get(&handle)?.token
    }

    pub fn warning(&self, handle: u64) -> Option<Refusal> {
        self.handles.get(&handle)?.warning.map(Refusal::from)
    }

    pub(super) fn open_handle(&mut self, handle: u64) -> Result<&mut Handle> {
        if let Some(refusal) = &self.ended {
            return Err(refusal.clone());
        }
        if self.closing || !self.handles.contains_key(&handle) {
            return Err(self.why_not_open(handle));
        }
        self.handles.get_mut(&handle).ok_or_else(|| Reason::HOBJ_ERROR.into())
    }

    pub(super) fn delivered(&mut self, mut delivery: Delivery) {
        let Some(state) = self.handles.get_mut(&delivery.handle) else { return };
        if let Some(expiry_ms) = delivery.expiry_ms.as_mut().filter(|_| state.read_ahead > 0) {
            *expiry_ms = expiry_ms.saturating_add(self.now.as_millis() as u64);
            self.has_had_expiring = true;
        }
        state.stream.received += 1;
        state.stream.asked.take_if(|_| !state.stream.is_listing);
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
