//! Figures for monitoring, which any member can give without a quorum. Long lists come in parts that each take little
//! time. They are not confirmed, so a member that is cut off gives those of the past.

use keelmq_access::{Authority, ObjectType, Principal};
use keelmq_model::{Mode, Object, ObjectKind};

use crate::commands::dead_letter_queue;
use crate::leader::{ConnectionKey, QueueMeter};
use crate::{Engine, Role, Room};

const OBJECTS_PER_PART: usize = 256;

#[derive(Debug, Default)]
pub struct Measures {
    pub mode: Mode,
    pub has_room: bool,
    pub sessions: u64,
    pub young_bytes: u64,
    pub idempotency_keys: u64,
    pub dead_letter_queue: String,
    pub active: Option<ActiveMeasures>,
}

/// What only the active member knows.
#[derive(Debug, Default)]
pub struct ActiveMeasures {
    pub connections: u64,
    pub journal_bytes: u64,
    pub uncommitted_bytes: u64,
    pub cached_bytes: u64,
    pub staging_bytes: u64,
    pub retained_bytes: u64,
    /// The status of each message channel that the caller may see.
    pub channels: Vec<Object>,
    /// The same for server-connection channels, each with its connections.
    pub entrances: Vec<(String, u64)>,
}

/// Of committed messages.
#[derive(Debug, Default)]
pub struct QueueMeasures {
    /// `None` if it is temporary, or the caller may not see it.
    pub name: Option<String>,
    pub depth: u64,
    pub bytes: u64,
    pub max_depth: u64,
    pub max_bytes: u64,
    pub oldest_age_ms: u64,
    /// Since it was defined.
    pub arrivals: u64,
    pub active: Option<QueueUse>,
}

#[derive(Clone, Copy, Debug)]
pub struct QueueUse {
    pub consumers: u64,
    pub producers: u64,
    pub uncommitted: u64,
    pub meter: QueueMeter,
}

#[derive(Debug, Default)]
pub struct UnitMeasures {
    pub count: u64,
    pub messages: u64,
    pub bytes: u64,
    pub oldest: Option<OldestUnit>,
}

#[derive(Debug)]
pub struct OldestUnit {
    pub age_ms: u64,
    pub connection: String,
    pub application: String,
    pub user: String,
}

/// Where the next part of a list starts.
#[derive(Clone, Copy, Default)]
pub struct Progress {
    object: u64,
    session: Option<ConnectionKey>,
}

impl Engine {
    pub fn measure(&self, principal: &Principal) -> Measures {
        let manager = self.state.objects.values().find(|object| object.kind() == ObjectKind::QueueManager);
        let active = if let Role::Active(it) = &self.role { Some(it.measure(principal, &self.state)) } else { None };
        Measures {
            mode: self.mode(),
            has_room: matches!(self.room, Room::Bytes(_)),
            sessions: self.state.sessions.len() as u64,
            young_bytes: self.young_bytes() as u64,
            idempotency_keys: self.state.keys.len() as u64,
            dead_letter_queue: manager.map_or("", dead_letter_queue).into(),
            active,
        }
    }

    /// Adds the next local queues to `queues`. Returns `None` after the last.
    pub fn measure_queues(
        &self,
        principal: &Principal,
        from: Progress,
        queues: &mut Vec<QueueMeasures>,
    ) -> Option<Progress> {
        let (policy, now_ms) = (self.rules.policy(), self.time.wall_ms.max(self.state.root.time_ms));
        let mut objects = self.state.objects.range(from.object..);
        for (id, object) in objects.by_ref().take(OBJECTS_PER_PART) {
            let Some(queue) = self.state.queues.get(id) else { continue };
            let is_named = !object.is("DEFTYPE", "TEMPDYN")
                && policy.held(principal, ObjectType::Queue, &object.name).contains(Authority::DSP);
            queues.push(QueueMeasures {
                name: is_named.then(|| object.name.clone()),
                depth: queue.depth(),
                bytes: queue.bytes,
                max_depth: object.integer("MAXDEPTH").unsigned_abs(),
                max_bytes: object.integer("MAXFSIZE").unsigned_abs() << 20,
                oldest_age_ms: queue.oldest_ms().map_or(0, |oldest_ms| now_ms.saturating_sub(oldest_ms)),
                arrivals: queue.arrivals(),
                active: if let Role::Active(leader) = &self.role { leader.use_of(*id) } else { None },
            });
        }
        objects.next().map(|(id, _)| Progress { object: *id, ..from })
    }

    /// The same for open units of work.
    pub fn measure_units(&self, from: Progress, units: &mut UnitMeasures) -> Option<Progress> {
        let Role::Active(leader) = &self.role else { return None };
        leader.measure_units(from.session, units).map(|next| Progress { session: Some(next), ..from })
    }
}
