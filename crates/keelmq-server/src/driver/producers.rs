//! Shares the member among the connections that put: each has a window, and light ones need not wait for heavy ones.

use foldhash::HashMap;
use keelmq_engine::ConnectionId;
use keelmq_model::limits::FIRST_PUT_WINDOW_BYTES;

/// The windows of all producers together, unless that would be less than the first window.
const WINDOWS_BYTES: u32 = 32 << 20;
const MOST_WINDOW_BYTES: u32 = 16 << 20;
/// What may go ahead of waiting puts between two checkpoints.
const OVERTAKING_BYTES: usize = 12 << 20;

#[derive(Default)]
pub(super) struct Producers {
    recent: HashMap<ConnectionId, Producer>,
    overtaken_bytes: usize,
}

struct Producer {
    window: u32,
    /// Since the last checkpoint, or the last look for idle producers.
    put_bytes: usize,
    is_idle: bool,
}

impl Producers {
    /// A put may overtake while its connection has put less than half of what is left for that. However many heavy
    /// producers there are, they so leave some for a lighter one.
    pub(super) fn overtake(&mut self, id: ConnectionId, bytes: usize) -> bool {
        let put_bytes = self.recent.get(&id).map_or(0, |producer| producer.put_bytes) + bytes;
        let is_light = put_bytes <= (OVERTAKING_BYTES - self.overtaken_bytes) / 2;
        self.overtaken_bytes += if is_light { bytes } else { 0 };
        is_light
    }

    pub(super) fn count(&mut self, id: ConnectionId, bytes: usize) {
        let new = Producer { window: FIRST_PUT_WINDOW_BYTES, put_bytes: 0, is_idle: false };
        let producer = self.recent.entry(id).or_insert(new);
        (producer.put_bytes, producer.is_idle) = (producer.put_bytes + bytes, false);
    }

    /// The window to tell a connection, or 0 if it knows.
    pub(super) fn new_window(&mut self, id: ConnectionId) -> u32 {
        let share = (WINDOWS_BYTES as usize / self.recent.len().next_power_of_two()) as u32;
        let window = share.clamp(FIRST_PUT_WINDOW_BYTES, MOST_WINDOW_BYTES);
        let producer = self.recent.get_mut(&id).filter(|producer| producer.window != window);
        producer.map_or(0, |producer| {
            producer.window = window;
            window
        })
    }

    pub(super) fn checkpoint_finished(&mut self) {
        self.overtaken_bytes = 0;
        self.recent.values_mut().for_each(|producer| producer.put_bytes = 0);
    }

    /// Forgets those that have not put since the last call and are not waiting to. Their windows must start again.
    pub(super) fn forget_idle(&mut self, is_waiting: impl Fn(ConnectionId) -> bool) -> Vec<ConnectionId> {
        self.recent.values_mut().for_each(|producer| producer.put_bytes = 0);
        let idle = self.recent.extract_if(|id, it| std::mem::replace(&mut it.is_idle, true) && !is_waiting(*id));
        idle.map(|(id, _)| id).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn heavy_producers_leave_room_for_a_light_one() {
        let (mut producers, mut overtaken) = (Producers::default(), 0);
        for id in (0..200).cycle().take(20_000).map(ConnectionId) {
            overtaken += usize::from(producers.overtake(id, 16 << 10)) * (16 << 10);
            producers.count(id, 16 << 10);
        }
        assert!((1..=OVERTAKING_BYTES).contains(&overtaken));
        assert!(!producers.overtake(ConnectionId(0), 100) && producers.overtake(ConnectionId(200), 100));
        producers.checkpoint_finished();
        assert!(producers.overtake(ConnectionId(0), 100));
    }

    #[test]
    fn windows_shrink_as_producers_come_and_grow_as_they_go() {
        let (mut producers, first) = (Producers::default(), ConnectionId(0));
        assert_eq!(producers.new_window(first), 0);
        producers.count(first, 1);
        assert_eq!([producers.new_window(first), producers.new_window(first)], [MOST_WINDOW_BYTES, 0]);
        (1..200).for_each(|id| producers.count(ConnectionId(id), 1));
        assert_eq!(producers.new_window(first), 128 << 10);
        assert!(producers.forget_idle(|_| false).is_empty());
        assert_eq!(producers.forget_idle(|id| id == first).len(), 199);
        assert_eq!(producers.new_window(first), MOST_WINDOW_BYTES);
    }
}
