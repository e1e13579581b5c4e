//! Getting many messages by their tokens in one request, and giving back those that turn out not to be wanted.

use std::task::Poll;

use keelmq_model::request::Call;
use keelmq_model::{Cancel, Choice, Get, Message, Reason, Token};

use super::SessionState;
use crate::{GetOptions, Result};

impl SessionState {
    /// Makes progress with a get of all these messages. They join the unit of work together, or else none does.
    pub fn poll_listed(&mut self, handle: u64, tokens: &[Token]) -> Poll<Result<Vec<(Token, Message)>>> {
        // An unanswered commit or backout may yet give all deliveries back.
        let is_settled = self.unsettled_ends == 0;
        let state = self.open_handle(handle)?;
        if state.read_ahead > 0 {
            let refusal = Reason::OPTIONS_ERROR.because("a get that chooses needs a handle without read-ahead");
            return Poll::Ready(Err(refusal));
        }
        if tokens.is_empty() {
            return Poll::Ready(Ok(Vec::new()));
        }
        if !is_settled {
            return Poll::Pending;
        }
        match state.stream.failure.take() {
            Some(refusal) if refusal.reason() == Reason::NO_MSG_AVAILABLE => {
                state.stream.is_listing = false;
                let next = || self.take_with(handle, &GetOptions::ANY).and_then(|it| Some((self.token(handle)?, it)));
                Poll::Ready(Ok(std::iter::from_fn(next).collect()))
            }
            Some(refusal) => {
                self.give_back(handle);
                Poll::Ready(Err(refusal))
            }
            None if state.stream.asked.is_some() => Poll::Pending,
            None => {
                state.stream.is_listing = true;
                let mut listed = tokens.to_vec();
                listed.sort_unstable_by_key(|token| token.position);
                let choice = Some(Box::new(Choice { listed, ..Choice::default() }));
                self.ask(handle, Get { wait_ms: Some(0), choice, ..Get::default() });
                Poll::Pending
            }
        }
    }

    /// Takes messages out of the unit of work, and starts to give them back with their backout counts unchanged.
    pub fn release(&mut self, handle: u64, tokens: &[Token]) {
        let mut keys: Vec<_> = tokens.iter().map(|token| (token.queue, token.position)).collect();
        keys.sort_unstable();
        let Some(taken) = self.handles.get(&handle).map(|state| state.taken()) else { return };
        let holds = self.unit.holds.extract_if(.., |hold| keys.binary_search(&(hold.queue, hold.position)).is_ok());
        let unwanted: Vec<_> = holds.map(|hold| Token { queue: hold.queue, position: hold.position }).collect();
        if unwanted.is_empty() || self.closing {
            return;
        }
        self.give_back(handle);
        self.handles.entry(handle).and_modify(|state| state.cancelling = true);
        let number = self.submit(Call::Cancel(Cancel { handle, taken, unwanted }));
        self.abandon(number);
    }
}
