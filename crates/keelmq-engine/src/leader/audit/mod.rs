//! The audit trail: JSON messages on a queue that only the queue manager writes, and only expiry empties.
//!
//! A record is logged in the same entry as what it describes. No record ever pushes another out. As the trail fills,
//! refusals are only counted, then administrators' opens and puts, and last of all other users can change nothing.

mod changes;
mod record;
mod repeats;

pub(super) use changes::{title, verb_of};
use keelmq_content::headers::format;
use keelmq_model::attributes::AUDIT_QUEUE;
use keelmq_model::records::Enqueue;
use keelmq_model::records::record::Effect;
use keelmq_model::{Descriptor, Id, Object, ObjectKind, PackedMessage, Reason, Refusal, message_type};
pub(super) use record::{Actor, Deed, Kind};
use serde_json::Value;

use super::Leader;
use super::access::Identity;
use super::descriptor::LITTLE_ENDIAN;
use crate::Room;
use crate::state::State;

const DAY_MS: u64 = 86_400_000;
const UTF_8: u32 = 1208;

#[derive(Default)]
pub(super) struct Audit {
    /// The id of its queue.
    pub(super) queue: u64,
    /// What that holds, with the records in the journal.
    bytes: u64,
    /// While a command runs: each object that it has changed, as it was and as it is.
    changes: Option<Vec<[Option<Object>; 2]>>,
    repeats: repeats::Repeats,
}

pub(super) fn protected() -> Refusal {
    Reason::NOT_AUTHORIZED.because(format!("{AUDIT_QUEUE} is the audit trail, which can only be browsed"))
}

impl Leader {
    pub(super) fn inherit_audit(&mut self, state: &State) {
        self.audit.queue = match self.local_queue(AUDIT_QUEUE) {
            Some((id, _)) => id,
            None => {
                let queue = Object::new(ObjectKind::LocalQueue, AUDIT_QUEUE);
                let queue = queue.with("DESCR", "The audit trail. keelmq audit prints it").with("PUT", "DISABLED");
                self.set_object(Object { created_ms: self.time.wall_ms, altered_ms: self.time.wall_ms, ..queue })
            }
        };
        self.measure_audit(state);
    }

    pub(super) fn measure_audit(&mut self, state: &State) {
        let id = self.audit.queue;
        self.audit.bytes = self.views.get(&id).map_or(0, |view| view.bytes(state.queues.get(&id)));
    }

    /// Records what has been done, however full the trail or the disk is.
    pub(super) fn audit(&mut self, actor: &Actor, deed: &Deed) {
        self.log_audit(deed.to_json(actor));
    }

    /// An administrator is never refused, since it takes one to make room.
    pub(super) fn check_audit_room(&self, identity: &Identity) -> Result<(), Refusal> {
        if identity.is_administrator || self.audit_is_within(100) {
            return Ok(());
        }
        Err(Reason::RESOURCE_PROBLEM
            .because("the audit trail is full, so only an administrator can change anything; raise AUDITMAX"))
    }

    fn audit_is_within(&self, percent: u64) -> bool {
        self.audit.bytes * 100 < ((self.manager.integer("AUDITMAX") as u64) << 20) * percent
    }

    /// For the records that applications cause, at any rate.
    fn audit_has_room(&self, percent: u64) -> bool {
        matches!(self.room, Room::Bytes(_)) && self.audit_is_within(percent)
    }

    fn log_audit(&mut self, mut record: Value) {
        record["time"] = record::time(self.time.wall_ms).into();
        record["qmgr"] = self.manager.name.as_str().into();
        let descriptor = self.own_context(Descriptor {
            message_type: message_type::DATAGRAM,
            priority: Some(0),
            persistent: Some(true),
            format: format::STRING.into(),
            encoding: LITTLE_ENDIAN,
            character_set: UTF_8,
            ..Descriptor::default()
        });
        let expires_at_ms = self.log_time_ms + self.manager.integer("AUDITAGE") as u64 * DAY_MS;
        let (ids, body) = ([self.new_id(), Id::NONE], record.to_string());
        let message = PackedMessage::pack(ids, expires_at_ms, &descriptor, &[], body.as_bytes()).into_bytes();
        let Some(view) = self.views.get_mut(&self.audit.queue) else { return };
        view.reserve(message.len());
        self.audit.bytes += message.len() as u64;
        self.journal.record(Effect::Enqueue(Enqueue { queue: self.audit.queue, message, ..Enqueue::default() }));
    }
}
