//! Gets, and their cancellation.

use std::task::{Poll, ready};

use keelmq_model::request::Call;
use keelmq_model::storage::Position;
use keelmq_model::{Cancel, Commit, Delivery, Get, Hold, Id, Message, Part, Reason, Request, Token};

use super::choice::{self, InGroup, token_of};
use super::{Handle, SessionState, segments};
use crate::{GetOptions, Result};

impl Handle {
    /// Any get moves the handle's place, so a program can match its way to where it left a group.
    fn got(&mut self, message: &Message, token: Token, logical: bool, syncpoint: bool) {
        (self.token, self.warning) = (Some(token), None);
        self.browser.got(token);
        if message.descriptor().flags != 0 || self.in_group.is_some() {
            let part = Part::of_message(message);
            self.warning = self.in_group.and_then(|group| group.left_for(part));
            self.in_group = InGroup::after(part, logical, syncpoint);
        }
        if !syncpoint {
            self.committed_in_group = self.in_group;
        }
    }
}

impl SessionState {
    /// The next message that has already arrived, into the unit of work.
    pub fn take(&mut self, handle: u64) -> Option<Message> {
        self.drop_stale(handle, true);
        self.take_with(handle, &GetOptions::ANY)
    }

    pub(super) fn take_with(&mut self, handle: u64, options: &GetOptions) -> Option<Message> {
        let mut holds = std::mem::take(&mut self.unit.holds);
        let popped = self.pop(handle, options.complete_message, &mut holds);
        self.unit.holds = holds;
        let (message, token) = popped?;
        self.hand_over(handle, &message, token, options, true);
        Some(message)
    }

    /// A get that waited has found no message, so the application no longer expects the reply that it was for.
    pub fn wait_ran_out(&mut self, handle: u64, options: &GetOptions) {
        if let Some(state) = self.handles.get(&handle) {
            self.replies.given_up(&state.open.queue, options.correlation_id);
            self.leave_if_safe();
        }
    }

    fn hand_over(&mut self, handle: u64, message: &Message, token: Token, options: &GetOptions, syncpoint: bool) {
        if let Some(state) = self.handles.get_mut(&handle) {
            state.got(message, token, options.logical_order, syncpoint);
        }
        self.note_reply(handle, message, syncpoint);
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
        if !syncpoint && let Some((message, token)) = ready!(self.poll_removal(handle, options))? {
            self.hand_over(handle, &message, token, options, false);
            self.leave_if_safe();
            return Poll::Ready(Ok(Some(message)));
        }
        self.drop_stale(handle, syncpoint);
        let has_puts = !self.unit.puts.is_empty();
        let state = self.open_handle(handle)?;
        let own_puts = syncpoint && has_puts && state.read_ahead == 0;
        if state.read_ahead > 0 && options.chooses() {
            let refusal = Reason::OPTIONS_ERROR.because("a get that chooses needs a handle without read-ahead");
            return Poll::Ready(Err(refusal));
        }
        let is_joining = options.complete_message && !state.stream.buffer.is_empty();
        let wanted = match state.stream.failure.take() {
            Some(refusal) if refusal.reason() != Reason::NO_MSG_AVAILABLE => Err(refusal),
            // Another has taken one of its segments.
            Some(_) if is_joining => {
                self.cancel_get(handle);
                return Poll::Pending;
            }
            Some(_) if options.under_cursor => Err(Reason::NO_MSG_UNDER_CURSOR.into()),
            Some(_) => return Poll::Ready(Ok(None)),
            None if is_joining => segments::rest_of(&state.stream.buffer, None),
            None if !state.stream.buffer.is_empty() => Ok(None),
            None => choice::removing(options, syncpoint, state.in_group, state.browser.cursor).map(Some),
        };
        state.stream.follows = options.logical_order || options.complete_message;
        match wanted {
            Err(refusal) => {
                if is_joining {
                    self.cancel_get(handle);
                }
                return Poll::Ready(Err(refusal));
            }
            // An unanswered commit or backout may yet rewind the handle.
            Ok(Some(_)) if state.stream.follows && self.unsettled_ends > 0 => {}
            Ok(Some(get)) => self.ask(handle, Get { own_puts, ..get }),
            Ok(None) if syncpoint => {
                return self.take_with(handle, options).map_or(Poll::Pending, |it| Ok(Some(it)).into());
            }
            Ok(None) => self.start_removal(handle, options),
        }
        Poll::Pending
    }

    /// Whether calls depend on the time, so that [`Self::advance`] must come before each.
    pub fn needs_time(&self) -> bool {
        self.has_had_expiring
    }

    /// Read-ahead that has expired goes back, for the queue manager to remove. A delivery of the session's own put is
    /// good only within the unit of work that has the put.
    fn drop_stale(&mut self, handle: u64, syncpoint: bool) {
        let Some(state) = self.handles.get(&handle) else { return };
        let first = state.stream.buffer.front();
        if state.read_ahead > 0
            && first.and_then(|it| it.expiry_ms).is_some_and(|time| time <= self.now.as_millis() as u64)
        {
            return self.give_back(handle);
        }
        if let Some(put) = first.and_then(|delivery| Position(delivery.position).put_number())
            && !(syncpoint && self.unit.puts.binary_search(&put).is_ok())
        {
            self.give_back(handle);
        }
    }

    fn start_removal(&mut self, handle: u64, options: &GetOptions) {
        let mut holds = Vec::new();
        let Some((message, token)) = self.pop(handle, options.complete_message, &mut holds) else { return };
        let commit = self.submit(Call::Commit(Commit { holds, standalone: true, ..Commit::default() }));
        if let Some(state) = self.handles.get_mut(&handle) {
            state.removing.push((commit, message, token));
        }
    }

    /// The caller of an unfinished get or browse has given up.
    pub fn cancel_get(&mut self, handle: u64) {
        self.forget_shown(handle);
        match self.handles.get_mut(&handle) {
            // With read-ahead, whatever comes waits for the next get.
            Some(state) if state.read_ahead > 0 => (state.stream.failure, state.stream.asked) = (None, None),
            _ => self.give_back(handle),
        }
    }

    /// Ends the handle's get and its read-ahead, and gives back what the application has not taken.
    pub fn give_back(&mut self, handle: u64) {
        let Some(state) = self.handles.get_mut(&handle) else { return };
        (state.stream.failure, state.stream.is_listing) = (None, false);
        let wanted = state.stream.asked.take().is_some() || !state.stream.buffer.is_empty() || state.read_ahead > 0;
        if wanted && !state.cancelling && !self.closing {
            let cancel = Cancel { handle, taken: state.taken(), unwanted: Vec::new() };
            state.discard_read_ahead();
            state.cancelling = true;
            let number = self.submit(Call::Cancel(cancel));
            self.abandon(number);
        }
    }

    /// A unit of work has ended. If it was backed out, so is all read-ahead, and handles go back in their groups.
    pub(super) fn settle_gets(&mut self, committed: bool) {
        if committed {
            return self.handles.values_mut().for_each(|state| state.committed_in_group = state.in_group);
        }
        for handle in self.handles.keys().copied().collect::<Vec<_>>() {
            let Some(state) = self.handles.get_mut(&handle) else { continue };
            state.in_group = state.committed_in_group;
            state.discard_read_ahead();
            if state.stream.follows && state.stream.asked.is_some() {
                self.cancel_get(handle);
            }
        }
    }

    /// A message whose removal is confirmed. A removal that was backed out leaves its message on the queue.
    fn poll_removal(&mut self, handle: u64, options: &GetOptions) -> Poll<Result<Option<(Message, Token)>>> {
        while let Some(state) = self.handles.get_mut(&handle)
            && let Some(index) = state.removing.iter().position(|(_, message, token)| {
                let named = options.token.or(state.browser.cursor.filter(|_| options.under_cursor).map(|it| it.under));
                named.is_none_or(|named| named == *token) && (options.under_cursor || matches(options, message))
            })
        {
            if self.unsettled.contains_key(&state.removing[index].0) {
                return Poll::Pending;
            }
            let (commit, message, token) = state.removing.remove(index);
            match ready!(self.poll_outcome(commit)) {
                Ok(_) => return Poll::Ready(Ok(Some((message, token)))),
                Err(failure) if failure.refusal.reason() == Reason::BACKED_OUT => {}
                Err(failure) => return Poll::Ready(Err(failure.refusal)),
            }
        }
        Poll::Ready(Ok(None))
    }

    pub(super) fn ask(&mut self, handle: u64, get: Get) {
        // After a move, the handle may be being opened again.
        let can_send = self.can_send() && !self.unsettled.contains_key(&handle);
        let Some(state) = self.handles.get_mut(&handle) else { return };
        // Only the member may say that there is no message, so a flowing handle asks once its wait is over.
        let just_waiting = state.stream.flowing && get.wait_ms != Some(0);
        if !can_send || state.cancelling || state.stream.asked.is_some() || just_waiting {
            return;
        }
        self.last_number += 1;
        state.stream.asked = Some(self.last_number);
        let get = Get { handle, received: state.stream.received, fail_if_quiescing: self.fail_if_quiescing, ..get };
        self.outbox.push_back(Request { number: self.last_number, call: Some(Call::Get(get)) });
    }

    /// The first message that has arrived, or with `join` all of them as one. Adds what holds it to `holds`.
    fn pop(&mut self, handle: u64, join: bool, holds: &mut Vec<Hold>) -> Option<(Message, Token)> {
        // An unanswered commit or backout may yet give all read-ahead back.
        if self.unsettled_ends > 0 || self.closing || self.is_leaving() {
            return None;
        }
        let state = self.handles.get_mut(&handle)?;
        let mut delivery = state.stream.buffer.pop_front()?;
        if let Some(expiry_ms) = delivery.expiry_ms.as_mut().filter(|_| state.read_ahead > 0) {
            *expiry_ms = expiry_ms.saturating_sub(self.now.as_millis() as u64).max(1);
        }
        let (token, epoch) = (token_of(&delivery), self.hello.epoch);
        let credit = state.credit_after(&delivery);
        let hold = |delivery: &Delivery| Hold { queue: delivery.queue, position: delivery.position, epoch };
        holds.push(hold(&delivery));
        let message = if join {
            holds.extend(state.stream.buffer.iter().map(hold));
            segments::join(delivery, state.stream.buffer.drain(..))
        } else {
            delivery.try_into()
        };
        if let Some(credit) = credit {
            let number = self.next_number();
            self.outbox.push_back(Request { number, call: Some(Call::Credit(credit)) });
        }
        let message = message.map_err(|error| self.end(Reason::UNEXPECTED_ERROR.because(error.to_string())));
        Some((message.ok()?, token))
    }
}

fn matches(options: &GetOptions, message: &Message) -> bool {
    let (accepts, part) = (|wanted: Id, id: Id| wanted.is_none() || wanted == id, Part::of_message(message));
    accepts(options.message_id, message.id())
        && accepts(options.correlation_id, message.correlation_id())
        && accepts(options.group_id, part.group)
        && options.sequence_number.is_none_or(|wanted| wanted == part.place.sequence_number)
        && options.offset.is_none_or(|wanted| wanted == part.place.offset)
}
