//! Puts. Everything that can refuse one is checked here, so a commit never fails for it.

use keelmq_faults::Point;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Enqueue, RememberKey};
use keelmq_model::{Put, Reason, Refusal, limits};

use super::descriptor::{self, Stamp};
use super::journal::Followup;
use super::session::Session;
use super::view::View;
use super::{Caller, Leader};
use crate::output::answer;
use crate::state::{State, wide_bytes};
use crate::{Room, commands};

/// The puts of all open units of work together.
const UNCOMMITTED_BYTES: usize = 256 << 20;
/// Idempotency keys stay in memory, at about 100 bytes each.
const MAX_KEYS: usize = 2_000_000;
/// A queue stops growing once it is this many times the free space, which leaves some for the others.
const QUEUE_SHARE: u64 = 4;

/// A put that has its place on its queue.
pub(super) struct Checked {
    pub(super) number: u64,
    pub(super) enqueue: Enqueue,
    /// Its idempotency key's digest, and how many milliseconds to remember that.
    key: Option<(u128, u64)>,
}

impl Leader {
    pub(super) fn put(&mut self, caller: Caller, put: &Put, state: &State) {
        let checked = self.check_put(caller, put, state);
        let Some(session) = self.sessions.get_mut(&caller.session) else { return };
        if let Ok(Checked { enqueue, .. }) = &checked {
            self.views.entry(enqueue.queue).and_modify(|view| view.reserve(enqueue.message.len()));
        }
        if put.syncpoint {
            if put.key.is_some() && checked.is_err() {
                // Keys are forgotten only as entries are applied, and there may be no other.
                self.journal.then(Followup::Nothing);
            }
            let result = checked.map(|checked| {
                session.put_bytes += checked.enqueue.message.len();
                self.uncommitted_bytes += checked.enqueue.message.len();
                session.puts.push(checked);
            });
            keelmq_faults::reach(Point::AfterPut);
            return self.output.send(caller.connection, answer(caller.number, result));
        }
        if let Err(refusal) = &checked {
            session.last_refused = Some((caller.number, refusal.reason()));
        }
        let result = checked.map(|checked| self.enqueue(checked, state));
        self.settle(caller, result);
    }

    /// Logs a put, unless its key has been used.
    pub(super) fn enqueue(&mut self, Checked { enqueue, key, .. }: Checked, state: &State) {
        if let Some((digest, time_ms)) = key {
            if self.is_used(digest, state) {
                self.views.entry(enqueue.queue).and_modify(|view| view.unreserve(enqueue.message.len()));
                return;
            }
            self.keys_in_flight.insert(digest);
            let key = RememberKey { digest: wide_bytes(digest), until_ms: self.log_time_ms + time_ms };
            self.journal.record(Effect::RememberKey(key));
        }
        self.journal.record(Effect::Enqueue(enqueue));
    }

    fn is_used(&self, digest: u128, state: &State) -> bool {
        self.keys_in_flight.contains(&digest) || state.keys.until_ms(digest).is_some_and(|time| time > self.log_time_ms)
    }

    fn check_put(&self, caller: Caller, put: &Put, state: &State) -> Result<Checked, Refusal> {
        let session = self.sessions.get(&caller.session).ok_or(Reason::HCONN_ERROR)?;
        if let Some((refused, reason)) = session.last_refused
            && put.chain != 0
            && refused >= put.chain
        {
            return Err(reason.because("an earlier message was refused"));
        }
        let (queue, view) = self.resolve(&String::from_utf8_lossy(&put.queue))?;
        let default_id = put.default_id(caller.session, caller.number);
        let digest = u128::from_be_bytes(std::array::from_fn(|index| default_id.0[index]));
        let key = put.key.as_ref().map(|key| key.check().map(|time_ms| (digest, time_ms))).transpose()?;
        self.check_length(view, put.body.len())?;
        if put.syncpoint {
            self.check_unit_room(session, put.body.len())?;
        }
        // A repeat will queue nothing, and a put that was accepted before a resume has had its place since then.
        let repeat = key.is_some() && self.is_used(digest, state);
        if !(repeat || (put.accepted && put.syncpoint)) {
            self.check_quiescing(put.fail_if_quiescing)?;
            self.check_queue_room(queue, view, put.body.len(), state)?;
            if key.is_some() && state.keys.len() + self.keys_in_flight.len() >= MAX_KEYS {
                let detail = format!("{MAX_KEYS} idempotency keys are being remembered; ask for shorter times");
                return Err(Reason::RESOURCE_PROBLEM.because(detail));
            }
        }
        if !view.settings.put_enabled && !repeat {
            return Err(Reason::PUT_INHIBITED.because(format!("queue {} has PUT(DISABLED)", view.object.name)));
        }
        let stamp = Stamp {
            default_id,
            queue_manager: &self.manager.name,
            context: &session.context,
            wall_ms: self.time.wall_ms,
            log_time_ms: self.log_time_ms,
        };
        let (message, priority) = descriptor::pack(put, &view.settings, &stamp)?;
        Ok(Checked { number: caller.number, enqueue: Enqueue { queue, priority, message: message.into_bytes() }, key })
    }

    fn check_length(&self, view: &View, length: usize) -> Result<(), Refusal> {
        for (limit, reason, kind, name) in [
            (view.settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q, "queue", &view.object.name),
            (self.settings.max_message_bytes, Reason::MSG_TOO_BIG_FOR_Q_MGR, "queue manager", &self.manager.name),
        ] {
            if length > limit {
                return Err(
                    reason.because(format!("the message has {length} bytes; {kind} {name} has MAXMSGL({limit})"))
                );
            }
        }
        Ok(())
    }

    fn check_queue_room(&self, queue: u64, view: &View, length: usize, state: &State) -> Result<(), Refusal> {
        let (name, settings, committed) = (&view.object.name, &view.settings, state.queues.get(&queue));
        if view.depth(committed) >= settings.max_depth {
            return Err(Reason::Q_FULL.because(format!("queue {name} is at MAXDEPTH({})", settings.max_depth)));
        }
        let bytes = view.bytes(committed) + length as u64;
        if bytes > settings.max_bytes {
            let detail = format!("queue {name} is at its MAXFSIZE of {} MiB", settings.max_bytes >> 20);
            return Err(Reason::Q_SPACE_NOT_AVAILABLE.because(detail));
        }
        let dead_letters = || commands::dead_letter_queue(&self.manager) == name;
        match self.room {
            Room::Bytes(room) if bytes / QUEUE_SHARE <= room || dead_letters() => Ok(()),
            Room::DeadLettersOnly if dead_letters() => Ok(()),
            Room::Bytes(_) => Err(Reason::Q_SPACE_NOT_AVAILABLE.because(format!(
                "queue {name} holds {} MiB, and the rest of a member's disk is kept for other queues",
                bytes >> 20
            ))),
            Room::DeadLettersOnly | Room::None => Err(Reason::RESOURCE_PROBLEM.because("a member's disk is full")),
        }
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
}
