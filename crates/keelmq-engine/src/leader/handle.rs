//! Open queues, and what their consumers have asked for.

use std::collections::{BTreeSet, VecDeque};

use keelmq_content::selector::Selector;
use keelmq_model::response::Event;
use keelmq_model::storage::Key;
use keelmq_model::{Cancel, Close, Disposal, Reason, Refusal, limits};

use super::criteria::{Criteria, Search, key_of};
use super::journal::Followup;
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
    /// What an output handle has open, if that is no local queue.
    pub(super) elsewhere: Option<Box<Elsewhere>>,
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
    pub(super) ahead: VecDeque<usize>,
    pub(super) ahead_bytes: usize,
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

pub(super) struct Elsewhere {
    /// Of a queue, or of a topic object.
    pub(super) name: String,
    pub(super) topic: Option<String>,
}

pub(super) struct WaitingGet {
    pub(super) number: u64,
    pub(super) deadline_ms: Option<u64>,
    /// The wait is over, and we are known to lead: if there is no message now, say so.
    pub(super) last_look: bool,
    pub(super) search: Option<Box<Search>>,
    /// The messages that it has yet to try for, last first.
    pub(super) listed: Vec<Key>,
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
            self.break_handle(consumer, refusal.clone());
        }
    }

    /// Closes a handle under its application, whose gets will say why.
    pub(super) fn break_handle(&mut self, consumer: Consumer, refusal: Refusal) {
        self.fail_get(consumer, refusal.clone());
        self.remove_handle(consumer);
        let Some(session) = self.sessions.get_mut(&consumer.session) else { return };
        session.broken.insert(consumer.handle, refusal);
        session.claims_linger = true;
        self.tallies.recount(session);
        session.connection.into_iter().for_each(|to| self.output.send(to, Event::Paused(consumer.handle)));
    }

    pub(super) fn cancel(&mut self, caller: Caller, cancel: &Cancel) {
        let consumer = Consumer { session: caller.session, handle: cancel.handle };
        self.withdraw(consumer);
        if self.give_back_untaken(consumer, cancel.taken) | self.give_back_unwanted(caller.session, cancel) {
            self.journal.answer(caller, Ok(()));
        } else {
            self.output.send(caller.connection, answer(caller.number, Ok(())));
        }
    }

    /// Returns whether there were any.
    fn give_back_unwanted(&mut self, id: u128, cancel: &Cancel) -> bool {
        let Some(session) = self.sessions.get_mut(&id) else { return false };
        let holds: Vec<_> = cancel.unwanted.iter().filter_map(|token| session.holds.remove(&key_of(*token))).collect();
        let any = !holds.is_empty();
        if any {
            self.journal.then(Followup::GiveBack(holds));
            self.recount(id);
        }
        any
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
        session.meter.closes += 1;
        session.stop_publishing(&handle);
        self.end_scans(handle.queue, consumer);
        let Some(view) = self.views.get_mut(&handle.queue) else { return Some(handle) };
        view.meter.closes += 1;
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
