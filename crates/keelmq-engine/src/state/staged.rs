//! Large messages that are being logged in parts, ahead of the records that queue them.

use bytes::Bytes;
use keelmq_model::records::{Enqueue, Stage};

use super::{Row, State, StateError};

pub(super) struct Staged {
    size: u32,
    bytes: Vec<u8>,
    /// Where each part ends.
    ends: Vec<usize>,
}

impl Staged {
    pub(super) fn part(&self, number: u32, index: u32) -> Option<Stage> {
        let end = *self.ends.get(index as usize)?;
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before as usize]);
        Some(Stage { number, size: self.size, part: Bytes::copy_from_slice(&self.bytes[start..end]) })
    }
}

impl State {
    pub(super) fn staged_bytes(&self) -> usize {
        self.staged.values().map(|staged| staged.bytes.len()).sum()
    }

    /// Returns the part's row.
    pub(super) fn stage(&mut self, Stage { number, size, part }: Stage) -> Row {
        // Filled as the parts come, so that no one entry has to copy it all.
        let new = || Staged { size, bytes: Vec::with_capacity(size as usize), ends: Vec::new() };
        let staged = self.staged.entry(number).or_insert_with(new);
        staged.bytes.extend_from_slice(&part);
        staged.ends.push(staged.bytes.len());
        Row::Part(number, staged.ends.len() as u32 - 1)
    }

    /// Gives a record its whole message.
    pub(crate) fn unstage(&mut self, enqueue: &mut Enqueue) -> Result<(), StateError> {
        if enqueue.staged != 0 {
            let staged = self.take_staged(enqueue.staged).filter(|staged| staged.bytes.len() == staged.size as usize);
            enqueue.message = staged.ok_or(StateError::Unknown("a staged message"))?.bytes.into();
        } else if !enqueue.tail.is_empty() {
            enqueue.message = enqueue.whole();
        }
        Ok(())
    }

    pub(super) fn end_staging(&mut self) {
        while let Some((&number, _)) = self.staged.first_key_value() {
            self.take_staged(number);
        }
    }

    fn take_staged(&mut self, number: u32) -> Option<Staged> {
        let staged = self.staged.remove(&number)?;
        self.changed.extend((0..staged.ends.len() as u32).map(|index| Row::Part(number, index)));
        self.logged_bytes += staged.bytes.len();
        Some(staged)
    }
}
