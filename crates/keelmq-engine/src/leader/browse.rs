//! Showing messages that stay on their queue, and locking and marking them.

use keelmq_model::response::Event;
use keelmq_model::storage::{Key, Position, Queued};
use keelmq_model::{Browsed, Look, Mark, Marking, Open, Reason, Refusal, Unmark, limits};

use super::agenda::Duty;
use super::criteria::{key_of, token_of};
use super::delivery::{delivery, parts};
use super::held::Held;
use super::search::Pass;
use super::session::Session;
use super::{Caller, Consumer, Leader};
use crate::output::answer;
use crate::state::State;

/// A resume presents them all in one frame.
const MARKS_PER_SESSION: usize = 250_000;

impl Leader {
    /// A browse ends the handle's lock, unless it is for more of the locked message.
    pub(super) fn begin_browse(&mut self, consumer: Consumer) -> Result<(), Refusal> {
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return Ok(()) };
        let Some((search, look)) = handle.search().and_then(|search| Some((*search, search.look?))) else {
            return Ok(());
        };
        let queue = handle.queue;
        if look.lock && queue == self.audit.queue {
            return Err(Reason::NOT_AUTHORIZED.because("a lock would hide a record of the audit trail from others"));
        }
        let locks_again = look.lock && search.token.map(|token| token.position) == view.browsers.lock_of(consumer);
        if !search.criteria.continues && !locks_again {
            self.unlock(queue, consumer);
        }
        if look.marking() != Marking::None && self.marks_of(consumer.session) >= MARKS_PER_SESSION {
            return Err(
                Reason::RESOURCE_PROBLEM.because(format!("the session has marked {MARKS_PER_SESSION} messages"))
            );
        }
        Ok(())
    }

    fn marks_of(&self, session: u128) -> usize {
        let browsing = self.sessions.get(&session).into_iter().flat_map(|session| &session.browsing);
        let marks = |(&handle, queue)| Some(self.views.get(queue)?.browsers.marks_of(Consumer { session, handle }));
        browsing.filter_map(marks).sum()
    }

    /// Answers a browse with the message that was found, and with those behind it that need no wait.
    pub(super) fn show(&mut self, pass: &mut Pass, first: (Position, Queued), state: &State) {
        let (consumer, queue, look) = (pass.consumer, pass.queue, pass.search.look.unwrap_or_default());
        let key = Key { queue, position: first.0 };
        let mark = self.mark(consumer, key, &first.1, look);
        if look.lock {
            self.lock(consumer, key, &first.1);
        }
        let more = if look.lock || mark.is_some() { 0 } else { look.read_ahead.min(limits::READ_AHEAD_MESSAGES) };
        let (mut shown, mut bytes) = (Vec::new(), 0);
        let mut found = Some(first);
        while let Some((position, queued)) = found.take() {
            bytes += queued.message.size();
            shown.push((position, queued));
            pass.search.refused_until = position.next();
            if shown.len() <= more as usize && bytes < limits::FRAME_TARGET_BYTES {
                found = self.find(pass, state).ok().flatten();
            }
        }
        // The cursor is the client's, and its next browse may be for any of these.
        shown.iter().for_each(|(position, _)| self.see_again(pass, *position));
        let number = self.end_get(consumer).unwrap_or_default();
        let Some((connection, _, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
        let ended =
            view.browsers.handles.get_mut(&consumer).map(|it| std::mem::take(&mut it.ended)).unwrap_or_default();
        let sizes = || shown.iter().map(|(_, queued)| queued.message.size());
        sizes().for_each(|size| view.meter.browses.add(size));
        self.sessions.entry(consumer.session).and_modify(|it| sizes().for_each(|size| it.meter.browses.add(size)));
        let deliveries = (shown.into_iter())
            .map(|(position, queued)| delivery(consumer, Key { queue, position }, queued, self.log_time_ms))
            .collect();
        let lanes = state.queues.get(&queue).filter(|_| more > 0).into_iter().flat_map(|queue| &queue.lanes);
        let horizon = lanes.map(|lane| Position::new(lane.number, lane.end()).0).collect();
        let browsed = Browsed { number, handle: consumer.handle, deliveries, mark, locked: look.lock, ended, horizon };
        self.output.send(connection, Event::Browsed(Box::new(browsed)));
        self.end_pass(pass, state);
    }

    fn mark(&mut self, consumer: Consumer, key: Key, queued: &Queued, look: Look) -> Option<Mark> {
        let until_ms = match look.marking() {
            Marking::None => return None,
            Marking::Handle => 0,
            Marking::Cooperative => self.settings.mark_ms.map_or(0, |interval| self.log_time_ms + interval),
        };
        let mark =
            Mark { token: Some(token_of(key)), marking: look.marking, backout_count: queued.backout_count, until_ms };
        self.views.get_mut(&key.queue)?.browsers.mark(consumer, mark);
        self.await_lapse(key.queue);
        Some(mark)
    }

    fn await_lapse(&mut self, queue: u64) {
        if let Some(time_ms) = self.views.get(&queue).and_then(|view| view.browsers.next_lapse_ms()) {
            self.after_ms(time_ms.saturating_sub(self.log_time_ms), Duty::Marks(queue));
        }
    }

    pub(super) fn lapse_marks(&mut self, queue: u64) {
        let Some(view) = self.views.get_mut(&queue) else { return };
        let lapsed: Vec<_> = std::iter::from_fn(|| view.browsers.lapse(self.log_time_ms)).collect();
        self.unmarked(queue, lapsed);
        self.await_lapse(queue);
    }

    fn unmarked(&mut self, queue: u64, positions: Vec<Position>) {
        let Some(view) = self.views.get_mut(&queue).filter(|_| !positions.is_empty()) else { return };
        positions.into_iter().for_each(|position| view.show_again(position));
        self.wake_browsers(queue);
    }

    fn wake_browsers(&mut self, queue: u64) {
        let browsers = self.views.get(&queue).into_iter().flat_map(|view| view.browsers.handles.keys().copied());
        for consumer in browsers.collect::<Vec<_>>() {
            self.wake(consumer);
        }
    }

    pub(super) fn unmark(&mut self, caller: Caller, unmark: &Unmark) {
        let consumer = Consumer { session: caller.session, handle: unmark.handle };
        let result = match parts(&mut self.sessions, &mut self.views, consumer) {
            None => Err(Reason::HOBJ_ERROR.into()),
            Some((_, handle, _)) if !handle.browses => Err(Reason::NOT_OPEN_FOR_BROWSE.into()),
            Some((_, handle, _)) if unmark.marking() == Marking::Cooperative && !handle.cooperates => {
                Err(Reason::OPTIONS_ERROR.because("a co-operative mark needs a handle that co-operates"))
            }
            Some((_, handle, view)) => {
                let Key { queue, position } = key_of(unmark.token.unwrap_or_default());
                let unlocks = unmark.unlock && view.browsers.lock_of(consumer) == Some(position);
                if queue == handle.queue && unmark.marking() != Marking::None {
                    view.browsers.unmark(consumer, position, unmark.marking());
                    self.unmarked(queue, vec![position]);
                }
                if unlocks {
                    self.unlock(queue, consumer);
                }
                Ok(())
            }
        };
        self.output.send(caller.connection, answer(caller.number, result));
    }

    /// Locks a message, unless it is not free.
    pub(super) fn lock(&mut self, consumer: Consumer, key: Key, queued: &Queued) {
        let Some(view) = self.views.get_mut(&key.queue).filter(|view| view.is_available(key.position)) else { return };
        let Some(browser) = view.browsers.handles.get_mut(&consumer).filter(|it| it.lock.is_none()) else { return };
        // Like read-ahead, it still counts in the depth.
        browser.lock = Some(Held { read_ahead: true, ..Held::new(key, queued, 0) });
        self.reads.cached_bytes -= view.take(key.position);
    }

    pub(super) fn unlock(&mut self, queue: u64, consumer: Consumer) {
        let browser = self.views.get_mut(&queue).and_then(|view| view.browsers.handles.get_mut(&consumer));
        if let Some(held) = browser.and_then(|browser| browser.lock.take()) {
            self.give_back(vec![held]);
        }
    }

    /// Starts or resumes a handle's browsing. A presented lock that we do not have is taken with the session's holds.
    pub(super) fn join_browsers(&mut self, consumer: Consumer, queue: u64, open: &Open) {
        // Its alias may lead elsewhere by now.
        self.end_browsing_where(consumer.session, |_, handle, earlier| handle == consumer.handle && earlier != queue);
        let room = MARKS_PER_SESSION.saturating_sub(self.marks_of(consumer.session));
        let (Some(session), Some(view)) = (self.sessions.get_mut(&consumer.session), self.views.get_mut(&queue)) else {
            return;
        };
        session.browsing.insert(consumer.handle, queue);
        let is_here = |mark: &&Mark| mark.token.is_some_and(|token| token.queue == queue);
        let most = room + view.browsers.marks_of(consumer);
        let marks: Vec<_> = open.marks.iter().filter(is_here).take(most).copied().collect();
        let unheard = view.browsers.join(consumer, open.cooperative, &marks);
        let wanted = open.lock.map(key_of).filter(|key| key.queue == queue && queue != self.audit.queue);
        if view.browsers.lock_of(consumer) != wanted.map(|key| key.position) {
            session.wanted_locks.extend(wanted.map(|key| (key, consumer.handle)));
            self.unlock(queue, consumer);
        }
        self.unmarked(queue, unheard);
        self.await_lapse(queue);
    }

    /// Ends the locks and marks of the session's handles that are not open.
    pub(super) fn end_browsing(&mut self, id: u128) {
        self.end_browsing_where(id, |session, handle, queue| {
            session.handles.get(&handle).is_none_or(|open| open.queue != queue)
        });
    }

    fn end_browsing_where(&mut self, id: u128, is_over: impl Fn(&Session, u64, u64) -> bool) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        let mut browsing = std::mem::take(&mut session.browsing);
        let closed: Vec<_> = browsing.extract_if(.., |handle, queue| is_over(session, *handle, *queue)).collect();
        session.browsing = browsing;
        for (handle, queue) in closed {
            let consumer = Consumer { session: id, handle };
            self.unlock(queue, consumer);
            self.views.entry(queue).and_modify(|view| view.browsers.leave(consumer));
        }
    }

    /// Whether a session of an earlier incarnation may yet present marks that this handle must heed.
    pub(super) fn awaits_marks(&mut self, consumer: Consumer) -> bool {
        !self.unheard.is_empty() && self.handle_mut(consumer).is_some_and(|handle| handle.cooperates)
    }

    /// A session has presented its marks. With `None`, the time for that is over.
    pub(super) fn heard_from(&mut self, session: Option<u128>) {
        let awaited = !self.unheard.is_empty();
        match session {
            Some(session) => _ = self.unheard.remove(&session),
            None => self.unheard.clear(),
        }
        if awaited && self.unheard.is_empty() {
            let mut queues: Vec<_> = self.sessions.values().flat_map(|it| it.browsing.values().copied()).collect();
            queues.sort_unstable();
            queues.dedup();
            queues.into_iter().for_each(|queue| self.wake_browsers(queue));
        }
    }
}
