//! Where a page ends.

use keelmq_model::storage::{Fetch, Page, Position, Queued};

pub const MAX_PAGE_MESSAGES: usize = 4096;

pub(crate) struct PageBuilder {
    page: Page,
    room: usize,
}

impl PageBuilder {
    pub(crate) fn new(fetch: &Fetch) -> Self {
        Self { page: Page { messages: Vec::new(), complete_until: Position::END }, room: fetch.max_bytes }
    }

    /// Says whether the selected message at `position` fits. If it does not, the page ends before it.
    pub(crate) fn admits(&mut self, position: Position) -> bool {
        let count = self.page.messages.len();
        let full = count == MAX_PAGE_MESSAGES || (count > 0 && self.room == 0);
        if full {
            self.page.complete_until = self.page.complete_until.min(position);
        }
        !full
    }

    pub(crate) fn push(&mut self, position: Position, queued: Queued) {
        self.room = self.room.saturating_sub(queued.message.size());
        self.page.messages.push((position, queued));
    }

    pub(crate) fn finish(self) -> Page {
        self.page
    }
}
