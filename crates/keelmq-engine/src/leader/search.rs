//! Gets that match a message id or a correlation id.

use keelmq_model::storage::{Index, Page, Position, Queued, Selection};
use keelmq_model::{Get, Id, PackedMessage, Reason, Refusal};

use super::delivery::parts;
use super::paging::Purpose;
use super::{Consumer, Leader};
use crate::Ticket;
use crate::state::State;

#[derive(Clone, Copy)]
pub(super) struct Search {
    message_id: Id,
    correlation_id: Id,
    progress: Progress,
}

#[derive(Clone, Copy, PartialEq)]
enum Progress {
    Fresh,
    Reading(Ticket),
    /// The store has no free match, so only an arrival or a message given back can be one.
    StoreSearched,
}

/// Where a handle's last search found its message. The same search can go on from there, and so does not read all
/// the earlier matches again.
#[derive(Clone, Copy)]
pub(super) struct Bookmark {
    ids: (Id, Id),
    position: Position,
    changes_before: u64,
}

impl Search {
    /// `None` for a get that takes any message.
    pub(super) fn new(get: &Get) -> Result<Option<Self>, Refusal> {
        let id = |bytes| Id::new(bytes).map_err(|error| Reason::MD_ERROR.because(error.to_string()));
        let (message_id, correlation_id) = (id(&get.message_id)?, id(&get.correlation_id)?);
        let any = message_id.is_none() && correlation_id.is_none();
        Ok((!any).then_some(Self { message_id, correlation_id, progress: Progress::Fresh }))
    }

    /// The id to look up. A message id narrows it down more.
    pub(super) fn key(&self) -> (Index, Id) {
        if self.message_id.is_none() {
            (Index::CorrelationId, self.correlation_id)
        } else {
            (Index::MessageId, self.message_id)
        }
    }

    pub(super) fn start_over(&mut self) {
        self.progress = Progress::Fresh;
    }

    fn accepts(&self, message: &PackedMessage) -> bool {
        (self.message_id.is_none() || self.message_id == message.message_id())
            && (self.correlation_id.is_none() || self.correlation_id == message.correlation_id())
    }
}

impl Leader {
    fn search_of(&mut self, consumer: Consumer) -> Option<(u64, &mut Search)> {
        let handle = self.handle_mut(consumer)?;
        Some((handle.queue, handle.get.as_mut()?.search.as_mut()?))
    }

    pub(super) fn search(&mut self, consumer: Consumer, state: &State) {
        if !self.may_deliver(consumer) {
            return;
        }
        let Some((queue, search)) = self.search_of(consumer) else { return };
        match search.progress {
            Progress::Reading(_) => {}
            Progress::Fresh if state.queues.get(&queue).is_some_and(|queue| queue.has_stored()) => {
                let from = self.bookmarked(consumer, state).unwrap_or(Position::START);
                self.search_store(consumer, from, state);
            }
            Progress::Fresh | Progress::StoreSearched => self.conclude(consumer, None, state),
        }
    }

    fn bookmarked(&mut self, consumer: Consumer, state: &State) -> Option<Position> {
        let (_, handle, view) = parts(&mut self.sessions, &mut self.views, consumer)?;
        let (bookmark, search) = (handle.bookmark.as_deref()?, handle.get.as_ref()?.search?);
        let unchanged =
            view.changes_before(state.queues.get(&handle.queue)?, bookmark.position) == bookmark.changes_before;
        (unchanged && bookmark.ids == (search.message_id, search.correlation_id)).then_some(bookmark.position)
    }

    fn search_store(&mut self, consumer: Consumer, from: Position, state: &State) {
        let Some((queue, search)) = self.search_of(consumer) else { return };
        let (index, id) = search.key();
        let ticket = self.read(queue, Selection::Matching { index, id, from }, Purpose::Search(consumer), state);
        if let Some((_, search)) = self.search_of(consumer) {
            search.progress = Progress::Reading(ticket);
        }
    }

    /// `page` is up to date, or `None` if it could not be brought up to date.
    pub(super) fn store_searched(&mut self, consumer: Consumer, ticket: Ticket, page: Option<Page>, state: &State) {
        let Some((queue, &mut search)) = self.search_of(consumer) else { return };
        if search.progress != Progress::Reading(ticket) || !self.may_deliver(consumer) {
            return;
        }
        let (Some(page), Some(view)) = (page, self.views.get(&queue)) else { return self.wake(consumer) };
        let found = (page.messages.into_iter())
            .find(|(position, queued)| view.is_available(*position) && search.accepts(&queued.message));
        if found.is_none() && page.complete_until != Position::END {
            self.search_store(consumer, page.complete_until, state);
        } else {
            self.conclude(consumer, found, state);
        }
    }

    /// Delivers the first of the store's match and the young ones, or leaves the get waiting.
    fn conclude(&mut self, consumer: Consumer, stored: Option<(Position, Queued)>, state: &State) {
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
        let (Some(get), Some(queue)) = (handle.get.as_mut(), state.queues.get(&handle.queue)) else { return };
        let Some(search) = get.search.as_mut() else { return };
        search.progress = Progress::StoreSearched;
        let young = view.find_young(queue, search.key(), |message| search.accepts(message));
        match stored.into_iter().chain(young).min_by_key(|(position, _)| *position) {
            Some((position, queued)) => {
                if queue.has_stored() {
                    let (ids, changes_before) =
                        ((search.message_id, search.correlation_id), view.changes_before(queue, position));
                    handle.bookmark = Some(Box::new(Bookmark { ids, position, changes_before }));
                }
                let expired = !self.deliver(consumer, position, queued, state);
                if expired {
                    self.wake(consumer);
                }
            }
            None if get.last_look => self.fail_get(consumer, Reason::NO_MSG_AVAILABLE.into()),
            None => {}
        }
    }
}
