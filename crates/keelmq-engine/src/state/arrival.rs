//! What an enqueue record puts on queues, and the schedule of the messages that it postpones.

use bytes::Bytes;
use keelmq_model::PackedMessage;
use keelmq_model::records::Enqueue;
use keelmq_model::storage::{Key, LANES, Position};

use super::{State, StateError, unpack_ids};

/// The first byte of the rows of the schedule, whose keys go on with a time and a message's key.
const SCHEDULE: u8 = b'w';

/// One message that joins one queue.
pub(crate) struct Arrival {
    pub(crate) queue: u64,
    pub(crate) priority: u32,
    pub(crate) message: PackedMessage,
    pub(crate) due_ms: u64,
}

/// The record's own message, or else its copies, which share one body.
pub(crate) fn arrivals(enqueue: Enqueue) -> Result<impl Iterator<Item = Arrival>, StateError> {
    let Enqueue { queue, priority, message, copies, due_ms, .. } = enqueue;
    let message = PackedMessage::from_bytes(message)?;
    let (own, shared) = if copies.is_empty() { (Some(message), None) } else { (None, Some(message)) };
    let copies = copies.into_iter().filter_map(move |copy| {
        let message = shared.as_ref()?.with_ids(unpack_ids(&copy.ids).into());
        Some(Arrival { queue: copy.queue, priority: copy.priority, message, due_ms })
    });
    Ok(own.map(|message| Arrival { queue, priority, message, due_ms }).into_iter().chain(copies))
}

/// A postponed message.
#[derive(Clone, Copy)]
pub(crate) struct Appointment {
    pub(crate) due_ms: u64,
    pub(crate) key: Key,
}

impl Appointment {
    pub(crate) fn row_key(self) -> Bytes {
        let numbers = [self.due_ms, self.key.queue, self.key.position.0].map(u64::to_be_bytes);
        [&[SCHEDULE], numbers.as_flattened()].concat().into()
    }
}

impl State {
    pub(crate) fn arrive(
        &mut self,
        Arrival { queue: id, priority, message, due_ms }: Arrival,
    ) -> Result<(), StateError> {
        if priority as usize >= LANES {
            return Err(StateError::Unknown("a priority"));
        }
        let now_ms = self.root.time_ms;
        let (position, memory) = self.queue(id)?.enqueue(priority, message, now_ms);
        self.young_bytes += memory;
        if due_ms != 0 {
            self.tables.set(&Appointment { due_ms, key: Key { queue: id, position } }.row_key(), Some(&[]));
        }
        Ok(())
    }

    /// A queue has lost all of its messages. Only one queue at a time has postponed ones.
    pub(super) fn unschedule(&mut self, queue: u64) {
        let rows: Vec<_> = self.schedule().take_while(|it| it.key.queue == queue).map(Appointment::row_key).collect();
        rows.iter().for_each(|row| self.tables.set(row, None));
    }

    /// Earliest first.
    pub(crate) fn schedule(&self) -> impl Iterator<Item = Appointment> {
        self.tables.starting_with(Bytes::from_static(&[SCHEDULE])).filter_map(|(key, _)| {
            let [due_ms, queue, position] =
                <[[u8; 8]; 3]>::try_from(key[1..].as_chunks().0).ok()?.map(u64::from_be_bytes);
            Some(Appointment { due_ms, key: Key { queue, position: Position(position) } })
        })
    }
}
