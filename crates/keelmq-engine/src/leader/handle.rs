//! Open queues, and what their consumers have asked for.

use std::collections::{BTreeSet, VecDeque};

use keelmq_content::selector::Selector;
use keelmq_model::response::Event;
use keelmq_model::{
    Access, Binding, Cancel, Close, Disposal, Namespace, Open, Opened, Reason, Refusal, Refused, Target, limits,
};

use super::criteria::{Criteria, Search};
use super::journal::Followup;
use super::parking::Unanswered;
use super::route::{Errand, NoWay, Wanted};
use super::scan::Scanner;
use super::search::Filing;
use super::{Caller, Consumer, Leader};
use crate::output::answer;
use crate::state::State;
use crate::{ConnectionId, Output};

#[derive(Default)]
pub(super) struct Handle {
    /// For output, 0 unless its name is that of a local queue, or of an alias of one.
    pub(super) queue: u64,
    pub(super) alias: Option<u64>,
    /// It keeps its session at this queue manager.
    pub(super) anchors: bool,
    /// The id of the subscription that it holds, or 0.
    pub(super) subscription: u64,
    pub(super) input: bool,
    pub(super) exclusive: bool,
    pub(super) browses: bool,
    pub(super) cooperates: bool,
    pub(super) selector: Option<Selector>,
    pub(super) fail_if_quiescing: bool,
    /// The open is not applied yet, so the next active member might not wait for what we deliver.
    pub(super) opening: bool,
    /// It waits for the absences up to this one.
    pub(super) opened_after_absence: u64,
    /// Deliveries on this stream.
    pub(super) sent: u64,
    /// The sizes of those that the client has not reported as taken.
    ahead: VecDeque<usize>,
    ahead_bytes: usize,
    /// 0 while it gets only what it asks for.
    pub(super) read_ahead: u32,
    pub(super) get: Option<WaitingGet>,
    pub(super) turn: Option<u64>,
    /// What its scan has refused messages for.
    pub(super) scanned_for: Option<Box<Criteria>>,
    pub(super) filing: Option<Filing>,
    /// The turn of its last search that found a message.
    pub(super) served: u64,
}

pub(super) struct WaitingGet {
    pub(super) number: u64,
    pub(super) deadline_ms: Option<u64>,
    /// The wait is over, and we are known to lead: if there is no message now, say so.
    pub(super) last_look: bool,
    pub(super) search: Option<Box<Search>>,
}

impl Handle {
    pub(super) fn search(&self) -> Option<&Search> {
        self.get.as_ref()?.search.as_deref()
    }

    /// Whether it wants a message now, and not just the first.
    pub(super) fn is_searching(&self) -> bool {
        self.search().is_some() || (self.selector.is_some() && (self.get.is_some() || self.has_credit()))
    }

    pub(super) fn ahead(&self) -> usize {
        self.ahead.len()
    }

    pub(super) fn has_credit(&self) -> bool {
        self.ahead.len() < self.read_ahead as usize && self.ahead_bytes < limits::READ_AHEAD_BYTES
    }

    pub(super) fn delivered(&mut self, size: usize) {
        self.sent += 1;
        self.ahead.push_back(size);
        self.ahead_bytes += size;
        // A handle without read-ahead reports only with its next get, but its application has this message.
        if self.read_ahead == 0 {
            self.taken(self.sent);
        }
    }

    pub(super) fn taken(&mut self, count: u64) {
        let untaken = self.sent.saturating_sub(count) as usize;
        self.ahead_bytes -= self.ahead.drain(..self.ahead.len().saturating_sub(untaken)).sum::<usize>();
    }

    /// Stops read-ahead, and tells the client to ask for its next message.
    pub(super) fn pause(&mut self, number: u64, connection: ConnectionId, output: &mut Output) {
        if std::mem::take(&mut self.read_ahead) > 0 {
            output.send(connection, Event::Paused(number));
        }
    }
}

impl Leader {
    pub(super) fn open(
        &mut self,
        caller: Caller,
        open: &Open,
        may_wait: bool,
        state: &State,
    ) -> Result<(), Unanswered> {
        let consumer = Consumer { session: caller.session, handle: open.handle };
        let was_owner = self.owned.contains_key(&consumer);
        let refused = match self.make_for(consumer, open, state) {
            Ok(made) => match self.open_handle(caller, open, made, state) {
                Ok(()) => return Ok(()),
                Err(None) if may_wait => return Err(Unanswered),
                Err(refused) => refused.unwrap_or_else(|| Refusal::from(NoWay::Unanswered).into()),
            },
            Err(refusal) => refusal.into(),
        };
        if !was_owner {
            self.unmake(consumer);
        }
        self.answer_inquiry(caller, Event::Refused(Refused { number: caller.number, ..refused }));
        Ok(())
    }

    /// `made` says what has been made for the handle. The error is `None` while a full repository has yet to answer.
    fn open_handle(
        &mut self,
        caller: Caller,
        asked: &Open,
        made: Option<Opened>,
        state: &State,
    ) -> Result<(), Option<Refused>> {
        let consumer = Consumer { session: caller.session, handle: asked.handle };
        let renamed = made.as_ref().map(|made| Open { queue: made.queue.clone(), ..asked.clone() });
        let (open, is_logged) = (renamed.as_ref().unwrap_or(asked), made.is_some());
        let mut handle = self.check_open(caller.session, open, false)?;
        let mut opened = Opened { number: caller.number, ..made.unwrap_or_default() };
        if open.access() == Access::Output && open.subscribe.is_none() {
            let refused = |no_way| if let NoWay::Refused(refusal) = no_way { Some(refusal.into()) } else { None };
            opened.target = Some(self.bind_handle(open, state).map_err(refused)?);
        }
        handle.anchors = opened.anchors || opened.target.as_ref().is_some_and(|target| !target.bound_to.is_empty());
        handle.subscription = self.id_of(Namespace::Subscription, &opened.subscription).unwrap_or(0);
        if let Some((queue, _)) = self.object(handle.alias.unwrap_or(handle.queue)) {
            opened.property_control = queue.text("PROPCTL").into();
        }
        let (is_input, answer) = (handle.input, Event::Opened(Box::new(opened)));
        self.add_handle(consumer, Handle { opening: is_input, ..handle }, open);
        if is_input {
            self.log_claims(caller.session, &[]);
            self.journal.then(Followup::Opened(consumer));
        }
        if is_input || is_logged {
            self.journal.then(Followup::Send(caller.connection, answer));
        } else {
            self.output.send(caller.connection, answer);
        }
        Ok(())
    }

    /// Checks that puts have somewhere to go, and chooses the instance of a cluster queue that is bound on open.
    fn bind_handle(&mut self, open: &Open, state: &State) -> Result<Target, NoWay> {
        let target = open.target.as_deref().cloned().unwrap_or_default();
        let way = self.route(&Wanted { errand: Errand::Open, ..Wanted::of(&open.queue, Some(&target)) }, state)?;
        let binding = if way.bound_to.is_empty() { target.binding } else { Binding::Open.into() };
        Ok(Target { binding, bound_to: way.bound_to, ..target })
    }

    pub(super) fn opened(&mut self, consumer: Consumer) {
        if let Some(handle) = self.handle_mut(consumer) {
            handle.opening = false;
            self.wake(consumer);
        }
    }

    /// Opens a handle that a resuming session presents. If that fails, its gets say why.
    pub(super) fn reopen(&mut self, session: u128, open: &Open) {
        let consumer = Consumer { session, handle: open.handle };
        let subscription =
            open.subscribe.as_ref().map(|subscribe| self.resubscribe(consumer, &subscribe.name)).transpose();
        match subscription.map_err(Refused::from).and_then(|id| Ok((self.check_open(session, open, true)?, id))) {
            Ok((handle, subscription)) => {
                let anchors = handle.anchors
                    || subscription.is_some()
                    || self.owned.get(&consumer).is_some_and(|it| it.temporary);
                self.add_handle(consumer, Handle { anchors, subscription: subscription.unwrap_or(0), ..handle }, open);
            }
            Err(refused) => {
                let refusal = match refused.refusal.unwrap_or_default() {
                    refusal if refusal.reason() != Reason::UNKNOWN_OBJECT_NAME => refusal,
                    _ => Reason::Q_DELETED.because(format!("{} no longer has queue {}", self.manager.name, open.queue)),
                };
                self.sessions.entry(session).and_modify(|session| drop(session.broken.insert(open.handle, refusal)));
            }
        }
    }

    fn check_open(&self, id: u128, open: &Open, resuming: bool) -> Result<Handle, Refused> {
        let refused = <Refused as From<Refusal>>::from;
        let session = self.sessions.get(&id).ok_or_else(|| refused(Reason::HCONN_ERROR.into()))?;
        let access = Access::try_from(open.access).map_err(|_| refused(Reason::OPTIONS_ERROR.into()))?;
        if session.handles.contains_key(&open.handle) {
            return Err(refused(Reason::HOBJ_ERROR.because("the handle is already open")));
        }
        if session.handles.len() >= self.settings.max_handles {
            let detail = format!("the session is at MAXHANDS({})", self.settings.max_handles);
            return Err(refused(Reason::HANDLE_NOT_AVAILABLE.because(detail)));
        }
        self.check_quiescing(open.fail_if_quiescing && !resuming).map_err(refused)?;
        let target = open.target.as_deref().cloned().unwrap_or_default();
        let local = match target.queue_manager.as_str() {
            _ if target.publication.is_some() => Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because("subscribe to a topic")),
            name if name.is_empty() || name == self.manager.name => self.resolve_input(&open.queue),
            name => Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("gets are local, and {name:.48} is not"))),
        };
        if access == Access::Output {
            // Its puts name their queue, so each of them finds out whether that is still there.
            let (queue, alias) = local.unwrap_or_default();
            return Ok(Handle { queue, alias, anchors: !target.bound_to.is_empty(), ..Handle::default() });
        }
        let (queue, alias) = local.map_err(refused)?;
        let view = &self.views[&queue];
        let selector = (!open.selector.trim().is_empty()).then(|| Selector::parse(&open.selector));
        let handle = Handle {
            queue,
            alias,
            browses: access == Access::Browse || open.browse || open.cooperative,
            cooperates: open.cooperative,
            selector: selector.transpose().map_err(|error| refused(error.into()))?,
            opened_after_absence: self.last_absence,
            ..Handle::default()
        };
        if access == Access::Browse {
            return Ok(handle);
        }
        let exclusive = access == Access::InputExclusive
            || !view.settings.shareable
            || (access == Access::Input && view.settings.exclusive_by_default);
        // A claim that was never released stands, whatever has been altered since.
        if resuming && let Some(&claimed) = session.claims.get(&queue) {
            let exclusive = claimed || (exclusive && view.claims.len() == 1);
            return Ok(Handle { input: true, exclusive, ..handle });
        }
        let own = session.handles.values().any(|own| own.queue == queue && own.input && (exclusive || own.exclusive));
        // An exclusive claim is alone, so a shared open need not look past the first few.
        let others = view.claims.iter().take(if exclusive { usize::MAX } else { 2 });
        let mut rivals = others.filter(|(other, theirs)| **other != id && (exclusive || **theirs)).peekable();
        if own || rivals.peek().is_some() {
            let transient = !own && rivals.all(|(other, _)| self.sessions.get(other).is_some_and(|it| it.is_absent()));
            let how = if exclusive { "open for input" } else { "open for exclusive input" };
            let refusal = Reason::OBJECT_IN_USE.because(format!("queue {} is already {how}", open.queue));
            return Err(Refused { transient, ..refused(refusal) });
        }
        Ok(Handle { input: true, exclusive, ..handle })
    }

    fn add_handle(&mut self, consumer: Consumer, handle: Handle, open: &Open) {
        if handle.browses {
            self.join_browsers(consumer, handle.queue, open);
        }
        if let Some(view) = self.views.get_mut(&handle.queue).filter(|_| handle.input || !handle.browses) {
            *if handle.input { &mut view.inputs } else { &mut view.outputs } += 1;
        }
        self.sessions
            .entry(consumer.session)
            .and_modify(|session| drop(session.handles.insert(consumer.handle, handle)));
    }

    /// A close that is resent finds its handle gone, and succeeds.
    pub(super) fn close(&mut self, caller: Caller, close: &Close, state: &State) {
        let consumer = Consumer { session: caller.session, handle: close.handle };
        let disposes = close.disposal() != Disposal::Keep || self.owned.contains_key(&consumer);
        let has_lost_queue = self.has_lost_queue(consumer);
        let closed = self.remove_handle(consumer);
        self.end_browsing(caller.session);
        if closed.is_some_and(|handle| !handle.input) && !disposes {
            return self.output.send(caller.connection, answer(caller.number, Ok(())));
        }
        self.give_back_untaken(consumer, close.taken);
        self.log_claims(caller.session, &[]);
        let disposed = self.dispose(consumer, close, has_lost_queue, state);
        if close.disposal() == Disposal::Keep {
            self.journal.answer(caller, disposed)
        } else {
            self.settle(caller, disposed)
        }
    }

    /// A queue is about to be deleted under its consumers, whose gets will say so.
    pub(super) fn break_handles(&mut self, queue: u64) {
        let Some(view) = self.views.get(&queue).filter(|view| view.inputs > 0 || !view.browsers.handles.is_empty())
        else {
            return;
        };
        let refusal = Reason::Q_DELETED.because(format!("queue {} was deleted", view.object.name));
        let handles = |session: &u128| {
            let all = self.sessions.get(session).into_iter().flat_map(|session| &session.handles);
            let (session, own) = (*session, all.filter(|(_, handle)| handle.queue == queue));
            own.map(move |(handle, _)| Consumer { session, handle: *handle })
        };
        let sessions = view.claims.keys().chain(view.browsers.handles.keys().map(|browser| &browser.session));
        let consumers: BTreeSet<_> = sessions.flat_map(handles).collect();
        for consumer in consumers {
            self.fail_get(consumer, refusal.clone());
            self.remove_handle(consumer);
            let Some(session) = self.sessions.get_mut(&consumer.session) else { continue };
            session.broken.insert(consumer.handle, refusal.clone());
            session.claims_linger = true;
            session.connection.into_iter().for_each(|to| self.output.send(to, Event::Paused(consumer.handle)));
        }
    }

    pub(super) fn cancel(&mut self, caller: Caller, cancel: &Cancel) {
        let consumer = Consumer { session: caller.session, handle: cancel.handle };
        self.withdraw(consumer);
        if self.give_back_untaken(consumer, cancel.taken) {
            self.journal.answer(caller, Ok(()));
        } else {
            self.output.send(caller.connection, answer(caller.number, Ok(())));
        }
    }

    /// Returns whether there were any.
    fn give_back_untaken(&mut self, consumer: Consumer, taken: u64) -> bool {
        self.give_back_own_puts(consumer, taken);
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return false };
        let untaken = session.holds.extract_if(|_, held| {
            held.delivery.is_some_and(|(handle, ordinal)| handle == consumer.handle && ordinal > taken)
        });
        let mut holds: Vec<_> = untaken.map(|(_, held)| held).collect();
        holds.sort_unstable_by_key(|held| held.key);
        let any = !holds.is_empty();
        if any {
            self.journal.then(Followup::GiveBack(holds));
        }
        any
    }

    pub(super) fn close_all_handles(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.broken.clear();
        for handle in session.handles.keys().copied().collect::<Vec<_>>() {
            self.remove_handle(Consumer { session: id, handle });
        }
    }

    fn remove_handle(&mut self, consumer: Consumer) -> Option<Handle> {
        self.withdraw(consumer);
        let session = self.sessions.get_mut(&consumer.session)?;
        session.broken.remove(&consumer.handle);
        let handle = session.handles.remove(&consumer.handle)?;
        self.end_scans(handle.queue, consumer);
        let Some(view) = self.views.get_mut(&handle.queue) else { return Some(handle) };
        if handle.input || !handle.browses {
            *if handle.input { &mut view.inputs } else { &mut view.outputs } -= 1;
        }
        if view.inputs == 0 && view.browsers.handles.keys().all(|other| *other == consumer) {
            view.groups = None;
            self.end_scan(handle.queue, Scanner::Groups);
        }
        Some(handle)
    }

    /// Forgets all that a consumer has asked for.
    fn withdraw(&mut self, consumer: Consumer) {
        self.end_get(consumer);
        let Some((_, handle, view)) = super::delivery::parts(&mut self.sessions, &mut self.views, consumer) else {
            return;
        };
        handle.read_ahead = 0;
        view.parked.remove(&consumer);
        view.unfile(consumer, handle.filing.take());
        if let Some(turn) = handle.turn.take() {
            view.turns.remove(&turn);
        }
    }

    pub(super) fn handle_mut(&mut self, consumer: Consumer) -> Option<&mut Handle> {
        self.sessions.get_mut(&consumer.session)?.handles.get_mut(&consumer.handle)
    }
}
