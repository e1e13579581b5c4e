//! Browsing. The cursor is the client's alone, and the lock and the marks are presented at a resume.

use std::collections::{BTreeMap, VecDeque};
use std::task::Poll;

use keelmq_model::request::Call;
use keelmq_model::{Browsed, Delivery, Look, Mark, Marking, Message, Open, Part, Place, Reason, Token, Unmark};

use super::choice::{self, Cursor, InGroup, token_of};
use super::{SessionState, segments};
use crate::{Browse, GetOptions, Result};

#[derive(Default)]
pub(super) struct Browser {
    pub(super) read_ahead: u32,
    pub(super) cursor: Option<Cursor>,
    /// As the last batch had it.
    pub(super) horizon: Vec<u64>,
    lock: Option<Token>,
    /// Those that it has made, until the member says that they have ended.
    marks: BTreeMap<(u64, Marking), Mark>,
}

/// What the member has shown on this stream, and the application has not seen yet.
#[derive(Default)]
pub(super) struct Shown {
    deliveries: VecDeque<Delivery>,
    /// The browse that they can answer.
    answers: Option<(Browse, GetOptions)>,
    /// Of the first of them.
    mark: Option<Mark>,
    locked: bool,
}

fn key_of(mark: &Mark) -> (u64, Marking) {
    (mark.token.unwrap_or_default().position, mark.marking())
}

impl Browser {
    pub(super) fn present(&self, open: &Open) -> Open {
        Open { lock: self.lock, marks: self.marks.values().copied().collect(), ..open.clone() }
    }

    /// The handle has got this message.
    pub(super) fn got(&mut self, token: Token) {
        self.lock.take_if(|lock| *lock == token);
    }

    fn advance(&mut self, browse: Browse, logical: bool, under: Token, part: Part) {
        let before = self.cursor.filter(|_| browse != Browse::First);
        let logical = before.map_or(logical, |cursor| cursor.logical);
        let stays = |cursor: &Cursor| cursor.in_group.is_some() || browse == Browse::UnderCursor;
        let after = before.filter(stays).map_or(under, |cursor| cursor.after);
        let in_group = InGroup::after(part, true, false).filter(|_| logical);
        self.cursor = Some(Cursor { under, place: part.place, after, in_group, logical });
    }
}

impl SessionState {
    /// Makes progress with a browse, as [`Self::poll_get`] does with a get.
    pub fn poll_browse(&mut self, handle: u64, browse: Browse, options: &GetOptions) -> Poll<Result<Option<Message>>> {
        let polled = self.step_browse(handle, browse, options);
        if matches!(polled, Poll::Ready(Err(_))) {
            self.forget_shown(handle);
        }
        polled
    }

    fn step_browse(&mut self, handle: u64, browse: Browse, options: &GetOptions) -> Poll<Result<Option<Message>>> {
        let asked = Some((browse, options.choice()));
        if self.open_handle(handle)?.stream.shown.answers != asked {
            self.forget_shown(handle);
        }
        let state = self.open_handle(handle)?;
        if state.read_ahead > 0 {
            return Poll::Ready(Err(Reason::OPTIONS_ERROR.because("a consumer with read-ahead cannot browse")));
        }
        state.stream.shown.answers = asked;
        match state.stream.failure.take() {
            Some(refusal) if refusal.reason() != Reason::NO_MSG_AVAILABLE => return Poll::Ready(Err(refusal)),
            // Another has taken one of its segments.
            Some(_) if !state.stream.shown.deliveries.is_empty() => {
                self.forget_shown(handle);
                return self.step_browse(handle, browse, options);
            }
            Some(_) if browse == Browse::UnderCursor => return Poll::Ready(Err(Reason::NO_MSG_UNDER_CURSOR.into())),
            Some(_) => return Poll::Ready(Ok(None)),
            None => {}
        }
        let (browser, shown) = (&mut state.browser, &mut state.stream.shown);
        let get = if shown.deliveries.is_empty() {
            let get = choice::browsing(browse, options, browser.cursor, browser.read_ahead)?;
            browser.lock.take_if(|_| !(browse == Browse::UnderCursor && options.lock));
            Some(get)
        } else if options.complete_message {
            segments::rest_of(&shown.deliveries, Some(Look::default()))?
        } else {
            None
        };
        if let Some(get) = get {
            self.ask(handle, get);
            return Poll::Pending;
        }
        let Some(first) = shown.deliveries.pop_front() else { return Poll::Pending };
        let rest = if options.complete_message { std::mem::take(&mut shown.deliveries) } else { VecDeque::new() };
        let token = token_of(&first);
        let message = if options.complete_message { segments::join(first, rest.into_iter()) } else { first.try_into() };
        let message = message.map_err(|error| Reason::UNEXPECTED_ERROR.because(error.to_string()))?;
        browser.advance(browse, options.logical_order, token, Part::of_message(&message));
        browser.lock = std::mem::take(&mut shown.locked).then_some(token);
        browser.marks.extend(shown.mark.take().map(|mark| (key_of(&mark), mark)));
        shown.answers = Some((Browse::Next, options.choice()));
        (state.token, state.warning) = (Some(token), None);
        Poll::Ready(Ok(Some(message)))
    }

    pub(super) fn browsed(&mut self, browsed: Browsed) {
        let Browsed { number, handle, deliveries, mark, locked, ended, horizon } = browsed;
        let Some(state) = self.handles.get_mut(&handle) else { return };
        state.browser.horizon = horizon;
        for mark in &ended {
            state.browser.marks.remove(&key_of(mark));
        }
        let shown = &mut state.stream.shown;
        shown.deliveries.extend(deliveries);
        shown.mark = shown.mark.or(mark);
        shown.locked |= locked;
        if state.stream.asked.take_if(|asked| *asked == number).is_none() {
            self.forget_shown(handle);
        }
    }

    /// A message that the application never saw must not stay marked or locked.
    pub(super) fn forget_shown(&mut self, handle: u64) {
        let Some(state) = self.handles.get_mut(&handle) else { return };
        let Shown { deliveries, mark, locked, .. } = std::mem::take(&mut state.stream.shown);
        let token = deliveries.front().map(token_of);
        let unlock = locked && state.browser.lock != token;
        if (mark.is_some() || unlock) && !self.closing {
            let marking = mark.unwrap_or_default().marking;
            let number = self.submit(Call::Unmark(Unmark { handle, token, marking, unlock }));
            self.abandon(number);
        }
    }

    /// Puts the cursor on a token, which need not be that of a message.
    pub fn seek(&mut self, handle: u64, token: Token) {
        self.cancel_get(handle);
        if let Some(state) = self.handles.get_mut(&handle) {
            state.browser.cursor =
                Some(Cursor { under: token, place: Place::FIRST, after: token, in_group: None, logical: false });
        }
    }

    pub fn horizon(&self, handle: u64) -> Vec<u64> {
        self.handles.get(&handle).map(|state| state.browser.horizon.clone()).unwrap_or_default()
    }

    /// Starts to unlock the handle's locked message.
    pub fn unlock(&mut self, handle: u64) -> Result<u64> {
        let token = self.open_handle(handle)?.browser.lock.take().ok_or(Reason::NO_MSG_LOCKED)?;
        Ok(self.submit(Call::Unmark(Unmark { handle, token: Some(token), unlock: true, ..Unmark::default() })))
    }

    /// Starts to take a mark off a message.
    pub fn unmark(&mut self, handle: u64, token: Token, marking: Marking) -> u64 {
        if let Some(state) = self.handles.get_mut(&handle) {
            state.browser.marks.remove(&(token.position, marking));
        }
        self.submit(Call::Unmark(Unmark { handle, token: Some(token), marking: marking.into(), unlock: false }))
    }
}
