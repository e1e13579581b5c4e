//! Reads of the store, for messages that are no longer in memory.

use foldhash::HashMap;
use keelmq_model::storage::{Fetch, Key, Page, Position, Selection};

use super::Leader;
use super::scan::Scanner;
use crate::Ticket;
use crate::state::State;

const PAGE_BYTES: usize = 1 << 20;
/// Pages shrink as the queues' caches near this size together, down to one message each.
const CACHE_BYTES: usize = 32 << 20;

pub(super) enum Purpose {
    Consumers,
    Expiry,
    Due,
    Scan { scanner: Scanner, most_bytes: usize },
    Reinstate { session: u128, epoch: u64, last: Position },
}

#[derive(Default)]
pub(super) struct Reads {
    /// With the generation of the state when each began.
    pending: HashMap<Ticket, (Fetch, Purpose, u64)>,
    last_ticket: u64,
    /// In the views' caches, or set aside for the reads in progress.
    pub(super) cached_bytes: usize,
}

impl Reads {
    pub(super) fn is_full(&self) -> bool {
        self.cached_bytes >= CACHE_BYTES / 2
    }

    fn page_bytes(&self) -> usize {
        (CACHE_BYTES.saturating_sub(self.cached_bytes) / 16).clamp(1, PAGE_BYTES)
    }
}

impl Leader {
    pub(super) fn read(&mut self, queue: u64, selection: Selection, purpose: Purpose, state: &State) -> Ticket {
        let reads = &mut self.reads;
        let most = match purpose {
            Purpose::Scan { most_bytes, .. } => most_bytes,
            Purpose::Consumers | Purpose::Expiry | Purpose::Due | Purpose::Reinstate { .. } => PAGE_BYTES,
        };
        let fetch = Fetch { queue, selection, max_bytes: reads.page_bytes().min(most) };
        reads.cached_bytes += fetch.max_bytes;
        reads.last_ticket += 1;
        let ticket = Ticket(reads.last_ticket);
        reads.pending.insert(ticket, (fetch.clone(), purpose, state.generation));
        self.output.fetches.push((ticket, fetch));
        ticket
    }

    /// One read at a time serves all who take the queue's messages in order.
    pub(super) fn read_for_consumers(&mut self, queue: u64, selection: Selection, state: &State) {
        if self.views.get_mut(&queue).is_some_and(|view| !std::mem::replace(&mut view.reading, true)) {
            self.read(queue, selection, Purpose::Consumers, state);
        }
    }

    /// Reads the next page while consumers are busy with this one.
    pub(super) fn read_ahead(&mut self, id: u64, state: &State) {
        if let (Some(view), Some(queue)) = (self.views.get(&id), state.queues.get(&id))
            && let Some(selection) = view.read_ahead(queue, self.reads.page_bytes())
        {
            self.read_for_consumers(id, selection, state);
        }
    }

    pub(crate) fn fetched(&mut self, ticket: Ticket, page: Page, state: &State) {
        let Some((fetch, purpose, generation)) = self.reads.pending.remove(&ticket) else { return };
        self.reads.cached_bytes -= fetch.max_bytes;
        // Once a checkpoint has finished, we no longer know what a page from before it lacks.
        let page = state.queues.get(&fetch.queue).filter(|_| generation == state.generation).map(|queue| {
            let refresh = |(position, queued)| Some((position, queue.refresh(position, queued)?));
            Page { messages: page.messages.into_iter().filter_map(refresh).collect(), ..page }
        });
        match purpose {
            Purpose::Consumers => {
                let Some(view) = self.views.get_mut(&fetch.queue) else { return };
                view.reading = false;
                if let Some(page) = page.filter(|_| !view.claims.is_empty() || view.settings.transmission) {
                    self.reads.cached_bytes += view.fill(&fetch.selection, page);
                }
                if view.has_demand() {
                    self.stirred.insert(fetch.queue);
                }
            }
            Purpose::Expiry => self.expiry_read(fetch.queue, &fetch.selection, page, state),
            Purpose::Due => self.due_read(&fetch.selection, page, state),
            Purpose::Scan { scanner, .. } => {
                self.scan_read((fetch.queue, scanner), ticket, &fetch.selection, page, state)
            }
            Purpose::Reinstate { session, epoch, last } => {
                if self.sessions.get(&session).is_some_and(|current| current.epoch == epoch) {
                    if let Some(page) = page {
                        self.reinstate_stored(session, Key { queue: fetch.queue, position: last }, page);
                    }
                    self.reinstate(session, state);
                }
            }
        }
    }
}
