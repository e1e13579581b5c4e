//! Where a page ends.

use keelmq_model::storage::{Fetch, Position};

pub const MAX_PAGE_MESSAGES: usize = 4096;

pub(crate) struct PageLimit {
    pub(crate) complete_until: Position,
    count: usize,
    room: usize,
}

impl PageLimit {
    pub(crate) fn new(fetch: &Fetch) -> Self {
        Self { complete_until: Position::END, count: 0, room: fetch.max_bytes }
    }

    /// Counts the next selected message if it fits. If it does not, the page ends before it.
    pub(crate) fn admit(&mut self, position: Position, size: usize) -> bool {
        if self.count == MAX_PAGE_MESSAGES || (self.count > 0 && self.room == 0) {
            self.complete_until = position;
            return false;
        }
        self.count += 1;
        self.room = self.room.saturating_sub(size);
        true
    }
}
