//! Leaving a queue manager that asks for it, at a point where the application cannot tell.
//!
//! At a safe point the session draws a line. Requests after the line are kept for the next queue manager, so even an
//! application that always has something in flight gets away. Once all before the line is settled, it disconnects.

use std::time::Duration;

use keelmq_model::request::Call;
use keelmq_model::{Disconnect, Move, Request};

use super::{Handle, SessionState};

#[derive(Default)]
pub(super) enum Rebalancing {
    #[default]
    Unasked,
    Asked {
        request: Move,
        until: Duration,
    },
    /// `line` is the number that is kept for the disconnect.
    Leaving {
        request: Move,
        line: u64,
        step: Step,
    },
}

#[derive(PartialEq, Eq)]
pub(super) enum Step {
    Settling,
    Disconnecting,
    Left,
}

impl SessionState {
    /// Tells the session the time, from any fixed start. Call it before each frame, and now and then while
    /// [`Self::is_asked_to_move`].
    pub fn advance(&mut self, now: Duration) {
        self.now = now;
        self.replies.start_lifetimes(now);
        match self.rebalancing {
            Rebalancing::Asked { until, .. } if now > until => self.rebalancing = Rebalancing::Unasked,
            Rebalancing::Asked { .. } => self.replies.expire(now),
            _ => {}
        }
    }

    pub fn is_asked_to_move(&self) -> bool {
        matches!(self.rebalancing, Rebalancing::Asked { .. })
    }

    /// Where the session is to go, once it has left its queue manager. Only [`Self::hello_as`] is of use then.
    pub fn departure(&self) -> Option<&Move> {
        match &self.rebalancing {
            Rebalancing::Leaving { request, step: Step::Left, .. } => Some(request),
            _ => None,
        }
    }

    pub(super) fn asked_to_move(&mut self, request: Move) {
        if self.is_movable() && !self.is_leaving() && request.queue_manager != self.hello.queue_manager {
            let until = self.now + Duration::from_millis(request.within_ms.into());
            self.rebalancing = Rebalancing::Asked { request, until };
            self.replies.expire(self.now);
        }
    }

    pub(super) fn is_leaving(&self) -> bool {
        matches!(self.rebalancing, Rebalancing::Leaving { .. })
    }

    /// Takes the next step, if any is due. It follows whatever may make a safe point, before the application's next
    /// call can spoil that.
    pub(super) fn leave_if_safe(&mut self) {
        if let Rebalancing::Asked { request, .. } = &self.rebalancing
            && self.is_at_safe_point()
        {
            let request = request.clone();
            self.rebalancing = Rebalancing::Leaving { request, line: self.next_number(), step: Step::Settling };
        }
        if let Rebalancing::Leaving { line, step: step @ Step::Settling, .. } = &mut self.rebalancing
            && self.unsettled.range(..*line).next().is_none()
        {
            *step = Step::Disconnecting;
            self.outbox.push_back(Request { number: *line, call: Some(Call::Disconnect(Disconnect {})) });
        }
    }

    /// Notes that the requests up to `end`, but not that one, have succeeded.
    pub(super) fn accepted_before(&mut self, end: u64) {
        if let Rebalancing::Leaving { line, step, .. } = &mut self.rebalancing
            && *line < end
        {
            *step = Step::Left;
        }
    }

    /// Without a stream, a session that may have disconnected cannot resume, and any other must.
    pub(super) fn interrupt_rebalancing(&mut self) {
        match &mut self.rebalancing {
            Rebalancing::Leaving { line, step, .. } if *line <= self.last_sent => *step = Step::Left,
            _ => self.rebalancing = Rebalancing::Unasked,
        }
    }

    fn is_at_safe_point(&self) -> bool {
        let between_units = self.unit.is_empty() && self.uncollected.is_empty();
        // An open that is unanswered may yet be bound.
        let is_busy = |(number, handle): (&u64, &Handle)| handle.is_removing() || self.unsettled.contains_key(number);
        between_units && !self.closing && !self.is_tied_here() && !self.handles.iter().any(is_busy)
    }

    /// Whether the session has anything that would not come along.
    fn is_tied_here(&self) -> bool {
        self.replies.are_awaited() || !self.open_groups.is_empty() || self.handles.values().any(Handle::is_tied)
    }
}
