//! Puts, commits and backouts.

use keelmq_model::records::record::Effect;
use keelmq_model::records::{Dequeue, Enqueue, SetBackoutCount};
use keelmq_model::storage::{Key, Position};
use keelmq_model::{Backout, Commit, Hold, Id, Put, Reason, Refusal, limits};

use super::descriptor::{self, Stamp};
use super::journal::Followup;
use super::session::{Held, Session};
use super::{Caller, Consumer, Leader};
use crate::output::answer;
use crate::state::{State, pack_ids};

/// The puts of all open units of work together.
const UNCOMMITTED_BYTES: usize = 256 << 20;

impl Leader {
    pub(super) fn put(&mut self, caller: Caller, put: &Put, state: &State) {
        let checked = self.check_put(caller, put, state);
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        let result = checked.map(|enqueue| {
            let size = enqueue.message.len();
            self.views.entry(enqueue.queue).and_modify(|view| view.reserve(size));
            if put.syncpoint {
                session.puts.push((caller.number, enqueue));
                session.put_bytes += size;
                self.uncommitted_bytes += size;
            } else {
                self.journal.record(Effect::Enqueue(enqueue));
            }
        });
        if put.syncpoint {
            return self.output.send(caller.connection, answer(caller.number, result));
        }
        if let Err(refusal) = &result {
            session.last_refused = Some((caller.number, refusal.reason()));
        }
        self.journal.settle(caller, session.settled, result);
    }

    fn check_put(&self, caller: Caller, put: &Put, state: &State) -> Result<Enqueue, Refusal> {
        let session = self.sessions.get(&caller.session).ok_or(Reason::HCONN_ERROR)?;
        if let Some((refused, reason)) = session.last_refused
            && put.chain != 0
            && refused >= put.chain
        {
            return Err(reason.because("an earlier message was refused"));
        }
        let (queue, view) = self.resolve(&String::from_utf8_lossy(&put.queue))?;
        let (name, settings, length) = (&view.object.name, &view.settings, put.body.len());
        if !settings.put_enabled {
            return Err(Reason::PUT_INHIBITED.because(format!("queue {name} has PUT(DISABLED)")));
        }
        for (limit, reason, kind, owner) in [
            (settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q, "queue", name),
            (self.settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q_MGR, "queue manager", &self.manager.name),
        ] {
            if length > limit {
                return Err(
                    reason.because(format!("the message has {length} bytes; {kind} {owner} has MAXMSGL({limit})"))
                );
            }
        }
        if put.syncpoint {
            self.check_unit_room(session, length)?;
        }
        // A put that was accepted before a resume has had its place since then.
        if !(put.accepted && put.syncpoint) {
            let committed = state.queues.get(&queue);
            if view.depth(committed) >= settings.max_depth {
                return Err(Reason::Q_FULL.because(format!("queue {name} is at MAXDEPTH({})", settings.max_depth)));
            }
            if view.bytes(committed) + length as u64 > settings.max_bytes {
                let detail = format!("queue {name} is at its MAXFSIZE of {} MiB", settings.max_bytes >> 20);
                return Err(Reason::Q_SPACE_NOT_AVAILABLE.because(detail));
            }
        }
        let stamp = Stamp {
            generated_id: Id::generated(caller.session, caller.number),
            queue_manager: &self.manager.name,
            context: &session.context,
            wall_ms: self.time.wall_ms,
            log_time_ms: self.log_time_ms,
        };
        let (message, priority) = descriptor::pack(put, settings, &stamp)?;
        Ok(Enqueue { queue, priority, message: message.into_bytes() })
    }

    fn check_unit_room(&self, session: &Session, length: usize) -> Result<(), Refusal> {
        if session.is_full(self.settings.max_uncommitted) {
            return Err(self.unit_is_full());
        }
        if session.put_bytes + length > limits::UNIT_BYTES {
            let detail = format!("a unit of work can put at most {} MiB", limits::UNIT_BYTES >> 20);
            return Err(Reason::SYNCPOINT_LIMIT_REACHED.because(detail));
        }
        if self.uncommitted_bytes + length > UNCOMMITTED_BYTES {
            let detail = format!("open units of work already hold {} MiB of puts", self.uncommitted_bytes >> 20);
            return Err(Reason::RESOURCE_PROBLEM.because(detail));
        }
        Ok(())
    }

    pub(super) fn unit_is_full(&self) -> Refusal {
        let detail = format!("the unit of work is at MAXUMSGS({})", self.settings.max_uncommitted);
        Reason::SYNCPOINT_LIMIT_REACHED.because(detail)
    }

    pub(super) fn commit(&mut self, caller: Caller, commit: &Commit) {
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        let holds: Vec<_> = commit.holds.iter().filter_map(|hold| take_hold(session, hold)).collect();
        let buffered = if commit.standalone { &[] } else { &session.puts[..] };
        let fault = if holds.len() != commit.holds.len() {
            Some("a message that it got was given back while the session was away")
        } else if !buffered.iter().map(|(number, _)| number).eq(&commit.puts) {
            Some("one of its puts was refused")
        } else {
            None
        };
        let result = match fault {
            None => {
                if !commit.standalone {
                    self.uncommitted_bytes -= std::mem::take(&mut session.put_bytes);
                    for (_, enqueue) in std::mem::take(&mut session.puts) {
                        self.journal.record(Effect::Enqueue(enqueue));
                    }
                }
                holds.iter().for_each(|held| self.remove(held));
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

    pub(super) fn backout(&mut self, caller: Caller, backout: &Backout) {
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        let seen: Vec<_> = backout.holds.iter().filter_map(|hold| take_hold(session, hold)).collect();
        seen.iter().for_each(|held| self.count_backout(held));
        self.journal.then(Followup::GiveBack(seen));
        self.undo(caller.session);
        self.end_unit(caller, Ok(()));
    }

    fn end_unit(&mut self, caller: Caller, result: Result<(), Refusal>) {
        let Some(session) = self.sessions.get(&caller.session) else { return };
        self.journal.settle(caller, session.settled, result);
        if session.claims_linger {
            self.log_claims(caller.session, &[]);
        }
    }

    /// Drops the unit's puts, and gives back all other holds, read-ahead too.
    fn undo(&mut self, id: u128) {
        self.drop_puts(id);
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.backing_out += 1;
        self.journal.then(Followup::GiveBack(session.take_holds()));
        self.journal.then(Followup::BackedOut(id));
        if let Some(connection) = session.connection {
            session.handles.iter_mut().for_each(|(number, handle)| handle.pause(*number, connection, &mut self.output));
        }
    }

    pub(super) fn backed_out(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        session.backing_out = session.backing_out.saturating_sub(1);
        for handle in session.handles.keys().copied().collect::<Vec<_>>() {
            self.wake(Consumer { session: id, handle });
        }
    }

    pub(super) fn drop_puts(&mut self, id: u128) {
        let Some(session) = self.sessions.get_mut(&id) else { return };
        self.uncommitted_bytes -= std::mem::take(&mut session.put_bytes);
        for (_, enqueue) in std::mem::take(&mut session.puts) {
            self.views.entry(enqueue.queue).and_modify(|view| view.unreserve(enqueue.message.len()));
        }
    }

    /// Logs the removal of a held message.
    pub(super) fn remove(&mut self, held: &Held) {
        if held.read_ahead {
            self.views.entry(held.key.queue).and_modify(|view| view.leaving += 1);
        }
        self.journal.record(Effect::Dequeue(Dequeue {
            queue: held.key.queue,
            position: held.key.position.0,
            size: held.size,
            ids: pack_ids(held.message_id, held.correlation_id),
            backed_out: held.backout_count > 0,
        }));
    }

    pub(super) fn count_backout(&mut self, held: &Held) {
        let Key { queue, position } = held.key;
        let count = held.backout_count.saturating_add(1);
        self.journal.record(Effect::SetBackoutCount(SetBackoutCount { queue, position: position.0, count }));
    }

    /// The record that ends these holds has been applied.
    pub(super) fn give_back(&mut self, holds: Vec<Held>) {
        for held in holds {
            let Some(view) = self.views.get_mut(&held.key.queue) else { continue };
            view.give_back(&held);
            self.stirred.insert(held.key.queue);
            let matchers: Vec<_> = view.matchers(held.message_id, held.correlation_id).collect();
            matchers.into_iter().for_each(|consumer| self.wake(consumer));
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
