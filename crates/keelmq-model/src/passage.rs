//! What the copy that `STREAMQ` makes says of its original.

use crate::{Descriptor, PropertyValue};

const QUEUE: &str = "keelmq.stream.Queue";
const QUEUE_MANAGER: &str = "keelmq.stream.QueueManager";
const TIME: &str = "keelmq.stream.Time";
const GROUP: &str = "keelmq.stream";

/// The queue that a message reached, and when.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Passage {
    pub queue: String,
    pub queue_manager: String,
    pub time_ms: u64,
}

fn erase(descriptor: &mut Descriptor) {
    let is_ours = |name: &str| name.strip_prefix(GROUP).is_some_and(|rest| rest.is_empty() || rest.starts_with('.'));
    descriptor.properties.retain(|property| !is_ours(&property.name));
}

impl Passage {
    /// Replaces whatever the original claims.
    pub fn stamp(self, descriptor: &mut Descriptor) {
        erase(descriptor);
        descriptor.set_property(QUEUE, self.queue);
        descriptor.set_property(QUEUE_MANAGER, self.queue_manager);
        descriptor.set_property(TIME, self.time_ms.cast_signed());
    }

    /// Removes it from a descriptor that has one.
    pub fn take_from(descriptor: &mut Descriptor) -> Option<Self> {
        use PropertyValue::{Int64, String};
        let [Some(String(queue)), Some(String(queue_manager)), Some(Int64(time_ms))] =
            [QUEUE, QUEUE_MANAGER, TIME].map(|name| descriptor.property(name).cloned())
        else {
            return None;
        };
        let passage = Self { queue, queue_manager, time_ms: time_ms.try_into().ok()? };
        erase(descriptor);
        Some(passage)
    }
}
