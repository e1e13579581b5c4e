//! Commits and backouts.

use std::collections::BTreeSet;

use keelmq_faults::Point;
use keelmq_model::records::record::Effect;
use keelmq_model::storage::{Key, Position, Queued};
use keelmq_model::{Backout, Commit, Hold, Reason, Refusal};

use super::held::Held;
use super::journal::Followup;
use super::meters::QueueMeter;
use super::report::Occasion;
use super::session::Session;
use super::staging::{Work, large_messages};
use super::{Caller, Leader};
use crate::state::State;

impl Leader {
    pub(super) fn unit_is_full(&self) -> Refusal {
        let detail =
            format!("the unit of work is at its limit of {} messages (MAXUMSGS)", self.settings.max_uncommitted);
        Reason::SYNCPOINT_LIMIT_REACHED.because(detail)
    }

    pub(super) fn commit(&mut self, caller: Caller, commit: &Commit, may_wait: bool, state: &State) {
        keelmq_faults::reach(Point::CommitReceived);
        let session = self.sessions.get(&caller.session).filter(|_| may_wait && !commit.standalone);
        match session.and_then(|session| large_messages(session.puts.iter().map(|put| &put.placed))) {
            Some(messages) => self.stage(Work::Commit(caller, commit.clone()), messages),
            None => self.finish_commit(caller, commit, state),
        }
    }

    pub(super) fn finish_commit(&mut self, caller: Caller, commit: &Commit, state: &State) {
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        let holds: Vec<_> = commit.holds.iter().filter_map(|hold| take_hold(session, hold)).collect();
        let buffered = if commit.standalone { &[] } else { &session.puts[..] };
        let cancelled = if buffered.is_empty() { BTreeSet::new() } else { session.cancelled_by(&commit.holds) };
        let fault = if holds.len() + cancelled.len() != commit.holds.len() {
            Some("a message that it got was given back, because the session was away or lost its authority")
        } else if !buffered.iter().map(|put| &put.number).eq(&commit.puts) {
            Some("one of its puts was refused, or has lost its authority")
        } else {
            None
        };
        let result = match fault {
            None => {
                holds.iter().for_each(|held| session.meter.gets.add(held.size as usize));
                if !commit.standalone {
                    session.meter.commits += 1;
                    self.uncommitted_bytes -= std::mem::take(&mut session.put_bytes);
                    let puts = std::mem::take(&mut session.puts);
                    self.forget_own_puts(caller.session);
                    for put in puts {
                        if cancelled.contains(&put.number) {
                            self.cancel_out(put, state)
                        } else {
                            self.enqueue(put, state)
                        }
                    }
                }
                self.account_gets(caller.session, &holds);
                for held in &holds {
                    self.remove(held);
                    held.kept.iter().for_each(|kept| self.report(&kept.message, Occasion::Delivery, state));
                }
                Ok(())
            }
            Some(fault) => {
                self.journal.then(Followup::GiveBack(holds));
                if !commit.standalone {
                    self.undo(caller.session);
                }
                Err(Reason::BACKED_OUT.because(format!("the unit of work was backed out: {fault}")))
            }
        };
        self.end_unit(caller, result);
    }

    pub(super) fn backout(&mut self, caller: Caller, backout: &Backout, state: &State) {
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        let seen: Vec<_> = backout.holds.iter().filter_map(|hold| take_hold(session, hold)).collect();
        let seen = self.count_backouts(seen, state);
        self.journal.then(Followup::GiveBack(seen));
        self.undo(caller.session);
        self.end_unit(caller, Ok(()));
    }

    fn end_unit(&mut self, caller: Caller, result: Result<(), Refusal>) {
        self.settle(caller, result);
        self.recount(caller.session);
        self.dispose_closed(caller.session);
        if self.sessions.get(&caller.session).is_some_and(|session| session.claims_linger) {
            self.log_claims(caller.session, &[]);
        }
    }

    /// Drops the unit's puts, and gives back all other holds, read-ahead too.
    fn undo(&mut self, id: u128) {
        self.drop_puts(id);
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.backing_out += 1;
        session.meter.backouts += 1;
        self.journal.then(Followup::GiveBack(session.take_holds()));
        self.journal.then(Followup::BackedOut(id));
        if let Some(connection) = session.connection {
            session.handles.iter_mut().for_each(|(number, handle)| handle.pause(*number, connection, &mut self.output));
        }
    }

    pub(super) fn backed_out(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.backing_out = session.backing_out.saturating_sub(1);
        self.wake_handles(id);
    }

    /// Drops puts that the client will send again.
    pub(super) fn suspend_puts(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        for put in session.puts.iter().filter(|put| put.permit.is_some()) {
            session.promises.get_or_insert_default().add(put);
        }
        self.drop_puts(id);
    }

    pub(super) fn drop_puts(&mut self, id: u128) {
        self.forget_own_puts(id);
        let Some(session) = self.sessions.get_mut(&id) else { return };
        self.uncommitted_bytes -= std::mem::take(&mut session.put_bytes);
        for put in std::mem::take(&mut session.puts) {
            self.unreserve(&put.placed);
        }
    }

    /// Logs the removal of a held message.
    pub(super) fn remove(&mut self, held: &Held) {
        let now_ms = self.time.wall_ms;
        self.remove_and_count(held, |meter| meter.got(held.size, now_ms));
    }

    fn remove_and_count(&mut self, held: &Held, count: impl FnOnce(&mut QueueMeter)) {
        // A dynamic queue may have been deleted under the hold.
        let Some(view) = self.views.get_mut(&held.key.queue) else { return };
        count(&mut view.meter);
        view.leaving += u64::from(held.read_ahead);
        self.journal.record(Effect::Dequeue(held.dequeue()));
    }

    pub(super) fn is_expired(&self, queued: &Queued) -> bool {
        queued.message.expires_at_ms().is_some_and(|time| time <= self.log_time_ms)
    }

    /// Removes an expired message that is free, or that a browser has locked.
    pub(super) fn expire(&mut self, key: Key, queued: &Queued, state: &State) {
        if let Some(locker) = self.views.get(&key.queue).and_then(|view| view.locker(key.position)) {
            self.unlock(key.queue, locker);
        }
        let held = self.hold(key, queued);
        self.remove_and_count(&held, |meter| meter.expired += 1);
        self.note_queue(key.queue, "a message expired");
        self.report_expiry(key.queue, &queued.message, state);
        self.journal.cut_if_full();
    }

    /// Takes a free message for the queue manager's own use.
    pub(super) fn hold(&mut self, key: Key, queued: &Queued) -> Held {
        self.reads.cached_bytes -= self.views.get_mut(&key.queue).map_or(0, |view| view.hold(key.position));
        Held::new(key, queued, 0)
    }

    /// The record that ends these holds has been applied.
    pub(super) fn give_back(&mut self, holds: Vec<Held>) {
        for held in holds {
            let Some(view) = self.views.get_mut(&held.key.queue) else { continue };
            view.give_back(&held);
            self.stirred.insert(held.key.queue);
            self.stir_trigger(held.key.queue);
        }
    }
}

/// A hold counts only with the epoch of its delivery: the same message delivered again is another hold.
fn take_hold(session: &mut Session, hold: &Hold) -> Option<Held> {
    let key = Key { queue: hold.queue, position: Position(hold.position) };
    match session.holds.entry(key) {
        std::collections::hash_map::Entry::Occupied(held) if held.get().epoch == hold.epoch => Some(held.remove()),
        _ => None,
    }
}
