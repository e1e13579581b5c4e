//! Bringing messages and consumers together.

use foldhash::HashMap;
use keelmq_model::response::Event;
use keelmq_model::storage::{Key, Position, Queued};
use keelmq_model::{Credit, Delivery, Get, Reason, Refusal, limits};

use super::criteria::{Search, key_of};
use super::handle::{Handle, WaitingGet};
use super::held::Held;
use super::session::Session;
use super::view::{Next, View};
use super::waiting::{Inquiry, Timer};
use super::{Caller, Consumer, Leader};
use crate::ConnectionId;
use crate::output::answer;
use crate::state::State;

/// A consumer's stream, handle and queue.
pub(super) fn parts<'a>(
    sessions: &'a mut HashMap<u128, Session>,
    views: &'a mut HashMap<u64, View>,
    consumer: Consumer,
) -> Option<(ConnectionId, &'a mut Handle, &'a mut View)> {
    let session = sessions.get_mut(&consumer.session)?;
    let handle = session.handles.get_mut(&consumer.handle)?;
    let view = views.get_mut(&handle.queue)?;
    Some((session.connection?, handle, view))
}

pub(super) fn delivery(
    consumer: Consumer,
    key: Key,
    Queued { message, backout_count }: Queued,
    now_ms: u64,
) -> Delivery {
    let expiry_ms = message.expires_at_ms().map(|time| time.saturating_sub(now_ms));
    let (queue, position, message) = (key.queue, key.position.0, message.into_bytes());
    Delivery { handle: consumer.handle, queue, position, backout_count, message, expiry_ms }
}

impl Leader {
    pub(super) fn get(&mut self, caller: Caller, get: &Get) {
        let consumer = Consumer { session: caller.session, handle: get.handle };
        if let Err(refusal) = self.start_get(consumer, caller.number, get) {
            self.count_get_failure(consumer, refusal.reason());
            self.output.send(caller.connection, answer(caller.number, Err(refusal)));
        }
    }

    fn start_get(&mut self, consumer: Consumer, number: u64, get: &Get) -> Result<(), Refusal> {
        self.end_get(consumer);
        if let Some(refusal) = self.sessions.get(&consumer.session).and_then(|session| session.broken.get(&get.handle))
        {
            return Err(refusal.clone());
        }
        let (_, handle, _) = parts(&mut self.sessions, &mut self.views, consumer).ok_or(Reason::HOBJ_ERROR)?;
        let mut search = Search::new(get, handle)?;
        let is_plain = |search: &Search| search.token.is_none() && search.look.is_none() && !search.is_listed;
        if get.own_puts && handle.read_ahead == 0 && search.as_deref().is_none_or(is_plain) {
            let criteria = search.as_ref().map(|search| search.criteria).unwrap_or_default();
            if let Some(own) = self.find_own_put(consumer, &criteria) {
                search.get_or_insert_default().own = Some(own);
            }
        }
        let (_, handle, view) = parts(&mut self.sessions, &mut self.views, consumer).ok_or(Reason::HOBJ_ERROR)?;
        handle.fail_if_quiescing = get.fail_if_quiescing;
        handle.taken(get.received);
        if get.received < handle.sent {
            self.wake(consumer);
            return Ok(());
        }
        if let Some(turn) = handle.turn.take_if(|_| search.is_some()) {
            view.turns.remove(&turn);
        }
        let deadline_ms = get.wait_ms.and_then(|wait| self.time.steady_ms.checked_add(wait));
        self.timers.extend(deadline_ms.map(|deadline| (deadline, Timer::Get(consumer))));
        let listed = get.choice.iter().flat_map(|choice| &choice.listed).rev().copied().map(key_of).collect();
        handle.get = Some(WaitingGet { number, deadline_ms, last_look: false, search, listed });
        self.wake(consumer);
        match get.choice.as_ref().map(|_| self.begin_browse(consumer)) {
            Some(Err(refusal)) => self.end_get(consumer).map_or(Ok(()), |_| Err(refusal)),
            _ => Ok(()),
        }
    }

    /// Forgets a consumer's get, and returns its number.
    pub(super) fn end_get(&mut self, consumer: Consumer) -> Option<u64> {
        let (_, handle, view) = parts(&mut self.sessions, &mut self.views, consumer)?;
        let get = handle.get.take()?;
        if let Some(deadline) = get.deadline_ms {
            self.timers.remove(&(deadline, Timer::Get(consumer)));
        }
        if !handle.is_searching() {
            view.unfile(consumer, handle.filing.take());
        }
        view.last_looks.remove(&consumer);
        if !handle.has_credit()
            && let Some(turn) = handle.turn.take()
        {
            view.turns.remove(&turn);
        }
        Some(get.number)
    }

    /// Refuses a consumer's get, if it has one.
    pub(super) fn fail_get(&mut self, consumer: Consumer, refusal: Refusal) {
        if refusal.reason() == Reason::GET_INHIBITED
            && let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer)
            && handle.get.is_some()
        {
            let queue = view.object.name.clone();
            self.call_refused(consumer.session, &queue, &refusal);
        }
        if let Some(number) = self.end_get(consumer)
            && let Some(connection) = self.sessions.get(&consumer.session).and_then(|session| session.connection)
        {
            self.count_get_failure(consumer, refusal.reason());
            self.output.send(connection, answer(number, Err(refusal)));
        }
    }

    pub(super) fn credit(&mut self, caller: Caller, credit: &Credit) {
        let consumer = Consumer { session: caller.session, handle: credit.handle };
        match self.handle_mut(consumer).filter(|handle| handle.input && handle.search().is_none()) {
            Some(handle) => {
                handle.taken(credit.taken);
                handle.read_ahead = credit.read_ahead.min(limits::READ_AHEAD_MESSAGES);
                self.wake(consumer);
            }
            // Its get will say what is wrong.
            None => self.output.send(caller.connection, Event::Paused(credit.handle)),
        }
    }

    pub(super) fn wait_is_over(&mut self, consumer: Consumer) {
        if let Some(number) = self.handle_mut(consumer).and_then(|handle| Some(handle.get.as_ref()?.number)) {
            self.inquire(Inquiry::LastLook { consumer, number });
        }
    }

    pub(super) fn last_look(&mut self, consumer: Consumer, number: u64) {
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
        let Some(get) = handle.get.as_mut().filter(|get| get.number == number) else { return };
        get.last_look = true;
        if handle.is_searching() {
            view.woken.push(consumer);
        } else {
            view.last_looks.insert(consumer);
        }
        self.stirred.insert(handle.queue);
    }

    /// Something has changed that may let this consumer have a message.
    pub(super) fn wake(&mut self, consumer: Consumer) {
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
        if handle.is_searching() {
            view.woken.push(consumer);
        } else if handle.turn.is_none() && (handle.get.is_some() || handle.has_credit()) {
            handle.turn = Some(view.line_up(consumer));
        }
        self.stirred.insert(handle.queue);
    }

    /// A session gets no deliveries while its stream has not taken the earlier ones.
    pub(crate) fn set_clogged(&mut self, connection: ConnectionId, is_clogged: bool) {
        let Some(&id) = self.connections.get(&connection) else { return };
        self.sessions.entry(id).and_modify(|session| session.is_clogged = is_clogged);
        if !is_clogged {
            self.wake_handles(id);
            self.resume_listings(id);
        }
    }

    pub(super) fn wake_handles(&mut self, id: u128) {
        let Some(session) = self.sessions.get(&id) else { return };
        for handle in session.handles.keys().copied().collect::<Vec<_>>() {
            self.wake(Consumer { session: id, handle });
        }
    }

    /// Lets the gets that wait on a queue find out that they are no longer allowed.
    pub(super) fn wake_all(&mut self, queue: u64) {
        let Some(view) = self.views.get(&queue) else { return };
        let waiting = view.searches().chain(view.parked.iter().chain(view.turns.values()).copied());
        for consumer in waiting.collect::<Vec<_>>() {
            self.may_deliver(consumer);
        }
    }

    pub(super) fn wake_searches(&mut self, queue: u64) {
        let Some(view) = self.views.get_mut(&queue) else { return };
        let searches: Vec<_> = view.searches().collect();
        view.woken.extend(searches);
        self.stirred.insert(queue);
    }

    /// Whether a consumer may have a message now. If not, it is refused, or will be woken when it may.
    pub(super) fn may_deliver(&mut self, consumer: Consumer) -> bool {
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return false };
        let limit = self.tallies.unit_limit(session, self.settings.max_uncommitted);
        let (at_limit, full) = (session.puts.len() + session.holds.len() >= limit, session.is_full(limit));
        let (Some(connection), Some(handle)) = (session.connection, session.handles.get_mut(&consumer.handle)) else {
            return false;
        };
        let Some(view) = self.views.get_mut(&handle.queue) else { return false };
        if handle.opening || session.backing_out > 0 || session.is_clogged {
            return false;
        }
        let browses = handle.search().is_some_and(|search| search.look.is_some());
        let alias = handle.alias.and_then(|alias| self.definitions.get(&alias)).map(|it| (&it.object, &it.settings));
        let inhibited = alias.into_iter().chain([(&view.object, &view.settings)]).find(|(_, it)| !it.get_enabled);
        let refusal = if let Some((queue, _)) = inhibited {
            Some(Reason::GET_INHIBITED.because(format!("queue {} has GET(DISABLED)", queue.name)))
        } else if self.mode.delivery_held && !browses {
            Some(Reason::GET_INHIBITED.because("delivery is held until an operator runs `keelmq delivery release`"))
        } else {
            (self.mode.quiescing && handle.fail_if_quiescing).then(|| Reason::Q_MGR_QUIESCING.into())
        };
        if refusal.is_some() || at_limit {
            handle.pause(consumer.handle, connection, &mut self.output);
        }
        if refusal.is_some() || (full && !browses) {
            let refusal = refusal.or_else(|| self.quota_of_messages(self.sessions.get(&consumer.session)?));
            self.fail_get(consumer, refusal.unwrap_or_else(|| self.unit_is_full()));
            return false;
        }
        if view.absent.first().is_some_and(|(absence, _)| *absence <= handle.opened_after_absence) {
            view.parked.insert(consumer);
            return false;
        }
        handle.get.is_some() || handle.has_credit()
    }

    pub(crate) fn dispatch(&mut self, state: &State) {
        while let Some(queue) = self.stirred.pop_first() {
            // A get that names a message goes before those that take any.
            while let Some(consumer) = self.views.get_mut(&queue).and_then(View::next_woken) {
                self.search(consumer, state);
            }
            self.take_turns(queue, state);
            self.stir_command_server(queue);
            if let Some(view) = self.views.get(&queue).filter(|view| view.settings.transmission) {
                self.stir_senders(&view.object.name.clone());
            }
        }
    }

    fn take_turns(&mut self, id: u64, state: &State) {
        // Searches read for themselves.
        let is_wanted = self.views.get(&id).is_some_and(|view| !view.turns.is_empty() || view.settings.transmission);
        let Some(queue) = state.queues.get(&id).filter(|_| is_wanted) else { return };
        while let Some((&turn, &consumer)) = self.views.get(&id).and_then(|view| view.turns.first_key_value()) {
            let may_deliver = self.may_deliver(consumer);
            let Some((connection, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
            if !may_deliver {
                view.turns.remove(&turn);
                handle.turn = None;
                continue;
            }
            match view.next(queue) {
                Next::Message(_, queued) if queued.backout_count > 0 && handle.get.is_none() => {
                    handle.pause(consumer.handle, connection, &mut self.output);
                }
                Next::Message(position, queued) => self.deliver(consumer, position, queued, state),
                Next::Stored(selection) => return self.read_for_consumers(id, selection, state),
                Next::Empty => {
                    for consumer in view.last_looks.clone() {
                        if self.may_deliver(consumer) {
                            self.fail_get(consumer, Reason::NO_MSG_AVAILABLE.into());
                        }
                    }
                    return;
                }
            }
        }
        self.read_ahead(id, state);
    }

    /// Hands a free message to a consumer. One that has expired is removed instead.
    pub(super) fn deliver(&mut self, consumer: Consumer, position: Position, queued: Queued, state: &State) {
        let is_expired = self.is_expired(&queued);
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return };
        let (Some(connection), Some(handle)) = (session.connection, session.handles.get_mut(&consumer.handle)) else {
            return;
        };
        let key = Key { queue: handle.queue, position };
        if is_expired {
            return self.expire(key, &queued, state);
        }
        let Some(view) = self.views.get_mut(&handle.queue) else { return };
        self.reads.cached_bytes -= view.take(position);
        let (asked, is_listed) = (handle.get.is_some(), handle.search().is_some_and(|search| search.is_listed));
        let kept = self.keeper.keep(&queued, view.settings.backout_threshold);
        let held =
            Held { read_ahead: !asked, kept, since_ms: self.time.wall_ms, ..Held::new(key, &queued, session.epoch) };
        view.leaving += u64::from(asked);
        if queued.backout_count > 0 {
            handle.pause(consumer.handle, connection, &mut self.output);
        }
        handle.delivered(queued.message.size());
        session.holds.insert(key, Held { delivery: Some((consumer.handle, handle.sent)), ..held });
        // To the back of the line, unless it is alone there.
        if (view.turns.len() > 1 || !handle.has_credit())
            && let Some(turn) = handle.turn.take()
        {
            view.turns.remove(&turn);
            handle.turn = handle.has_credit().then(|| view.line_up(consumer));
        }
        self.output.send(connection, Event::Delivery(delivery(consumer, key, queued, self.log_time_ms)));
        if asked {
            if !is_listed {
                self.end_get(consumer);
            }
            self.recount(consumer.session);
        }
    }
}
