//! The loop that calls the handlers, and ends their units of work.

use std::sync::Arc;
use std::time::Duration;

use keelmq_model::Reason;
use tokio::time::{Instant, timeout_at};

use super::roster::Turn;
use super::{Commits, Consumers, HandlerError, Notice};
use crate::protocol::SessionState;
use crate::shared::Shared;
use crate::{Error, Pending, Result};

const BATCH_MESSAGES: u32 = 256;
/// A reply that a handler has put is not seen until the commit, so slow handlers get short batches.
const BATCH_TIME: Duration = Duration::from_millis(50);
/// The rest after a handler's failure doubles with each backout, so a poison message does not keep a core busy.
const FIRST_REST: Duration = Duration::from_millis(1);
const LONGEST_REST: Duration = Duration::from_secs(1);

/// One run of the consumers. However it ends, it leaves nothing half done.
struct Run<'a, S> {
    consumers: &'a Consumers<S>,
    /// When the first uncommitted message was handled, and how many have been.
    batch: Option<(Instant, u32)>,
    in_handler: bool,
}

impl<S> Consumers<S> {
    pub(crate) async fn dispatch(&self) -> Result<()> {
        if !self.shared.start_listening() {
            return Err(Reason::HCONN_ASYNC_ACTIVE.into());
        }
        let mut run = Run { consumers: self, batch: None, in_handler: false };
        loop {
            let changed = self.shared.changed();
            let alarm = match self.shared.with(|state| self.next_turn(state))? {
                Ok(Turn::Stop) => return run.commit().await,
                Ok(turn) => {
                    run.take(turn).await?;
                    continue;
                }
                Err(alarm) => alarm,
            };
            match alarm {
                _ if run.batch.is_some() => run.commit().await?,
                Some(alarm) => drop(timeout_at(alarm, changed).await),
                None => changed.await,
            }
        }
    }

    fn next_turn(&self, state: &mut SessionState) -> Result<Result<Turn<S>, Option<Instant>>> {
        if let Some(event) = self.shared.next_event() {
            return Ok(Ok(Turn::Tell(event)));
        }
        match state.ended() {
            Some(refusal) => Err(refusal.clone()),
            None if state.is_closing() => Err(Reason::HCONN_ERROR.because("the session is closed")),
            None => Ok(self.roster.lock().next(state)),
        }
    }

    /// Fails with the notice's error if there is nobody to tell.
    fn tell(&self, notice: Notice<S>) -> Result<()> {
        let listener = self.roster.lock().listener.clone();
        match (listener, notice) {
            (Some(listener), notice) => listener.lock()(notice, self),
            (None, Notice::GetFailed(_, error)) => return Err(error),
            (None, Notice::HandlerFailed(_, error)) => return Err(refusal_for(error)),
            (None, Notice::CommitFailed(error)) if error.reason() != Reason::BACKED_OUT => return Err(error),
            (None, _) => {}
        }
        Ok(())
    }
}

impl<S> Run<'_, S> {
    async fn take(&mut self, turn: Turn<S>) -> Result<()> {
        let consumers = self.consumers;
        let notice = match turn {
            Turn::Call(handle, handler, message) => {
                let (backout_count, started) = (message.backout_count(), Instant::now());
                self.in_handler = true;
                let call = handler.lock()(message, consumers.consumer(handle));
                let outcome = call.await;
                self.in_handler = false;
                let Err(error) = outcome else { return self.handled(started, backout_count).await };
                self.end_unit(SessionState::backout).await?;
                consumers.roster.lock().rest(handle, LONGEST_REST.min(FIRST_REST * (1 << backout_count.min(16))));
                Notice::HandlerFailed(consumers.consumer(handle), error)
            }
            Turn::Idle(handle) => Notice::Idle(consumers.consumer(handle)),
            Turn::GetFailed(handle, error) => Notice::GetFailed(consumers.consumer(handle), error),
            Turn::Tell(event) => Notice::Connection(event),
            Turn::Stop => return Ok(()),
        };
        // A commit would wait for the reconnect that the listener is to hear of.
        if !matches!(notice, Notice::Connection(_)) {
            self.commit().await?;
        }
        consumers.tell(notice)
    }

    async fn handled(&mut self, started: Instant, backout_count: u32) -> Result<()> {
        let commits = self.consumers.roster.lock().commits;
        if commits == Commits::Manual {
            return Ok(());
        }
        let (started, count) = self.batch.get_or_insert((started, 0));
        *count += 1;
        // A message that has been backed out must not share the failure of a later one, or it might be taken for poison.
        let is_due = backout_count > 0 || *count >= BATCH_MESSAGES || started.elapsed() >= BATCH_TIME;
        if is_due || commits == Commits::EachMessage { self.commit().await } else { Ok(()) }
    }

    async fn commit(&mut self) -> Result<()> {
        if self.batch.is_none() {
            return Ok(());
        }
        self.end_unit(SessionState::commit).await.or_else(|error| self.consumers.tell(Notice::CommitFailed(error)))
    }

    async fn end_unit(&mut self, end: fn(&mut SessionState) -> u64) -> Result<()> {
        self.batch = None;
        start(&self.consumers.shared, end).await
    }
}

/// Makes the request at once, room or not, so that no cancellation can come between the decision and the request.
fn start(shared: &Arc<Shared>, request: fn(&mut SessionState) -> u64) -> Pending<()> {
    Pending::new(shared, shared.with(request), ())
}

impl<S> Drop for Run<'_, S> {
    fn drop(&mut self) {
        let Consumers { shared, roster, .. } = self.consumers;
        if self.in_handler || self.batch.is_some() {
            drop(start(shared, SessionState::backout));
        }
        shared.with(|state| {
            let mut roster = roster.lock();
            roster.stopping = false;
            roster.give_back(state);
        });
        shared.stop_listening();
    }
}

fn refusal_for(error: HandlerError) -> Error {
    match error.downcast::<Error>() {
        Ok(refusal) => *refusal,
        Err(other) => Reason::BACKED_OUT.because(format!("a handler failed: {other}")),
    }
}
