//! Requests that wait for a full repository to answer or for their turn under a maximum rate, and those behind one that waits or is being staged.

use std::collections::VecDeque;

use keelmq_model::request::Call;

use super::agenda::Duty;
use super::{Caller, Leader};
use crate::state::State;

/// How long a name is waited for.
pub(super) const LOOKUP_MS: u64 = 10_000;
/// Past either of these, requests stop waiting, and those that still need an answer get 2189.
const SESSION_BYTES: usize = 32 << 20;
const ALL_BYTES: usize = 128 << 20;
/// Roughly what a request takes, apart from its encoded length.
const OVERHEAD_BYTES: usize = 256;

/// A request cannot be served until a full repository answers, or its turn comes. Nothing has been done about it.
pub(super) struct Unanswered;

#[derive(Default)]
pub(super) struct Parked {
    requests: VecDeque<(Caller, Call)>,
    bytes: usize,
    until_ms: u64,
}

impl Leader {
    pub(super) fn serve_or_park(&mut self, caller: Caller, call: Call, state: &State) {
        let is_behind = self.parked.contains_key(&caller.session) || self.staging.has(caller.session);
        if !is_behind && self.execute(caller, &call, true, state).is_ok() {
            return;
        }
        let until_ms = self.turn_ms(caller.session).unwrap_or(self.time.steady_ms) + LOOKUP_MS;
        let parked = self.parked.entry(caller.session).or_insert_with(|| Parked { until_ms, ..Parked::default() });
        parked.bytes += size(&call);
        self.parked_bytes += size(&call);
        parked.requests.push_back((caller, call));
        self.agenda.at(parked.until_ms, Duty::Parked(caller.session));
        let is_over = parked.requests.len() > 1 && parked.bytes > SESSION_BYTES && !self.staging.has(caller.session);
        if is_over || self.parked_bytes > ALL_BYTES {
            parked.until_ms = 0;
            self.finish_staging(caller.session, state);
            self.unpark(caller.session, state);
        }
    }

    pub(super) fn unpark(&mut self, session: u128, state: &State) {
        if self.staging.has(session) {
            // The wait for a repository has yet to begin.
            let until_ms = self.time.steady_ms + LOOKUP_MS;
            self.parked.entry(session).and_modify(|parked| parked.until_ms = until_ms);
            return;
        }
        let Some(mut parked) = self.take_parked(session) else { return };
        let may_wait = self.time.steady_ms < parked.until_ms;
        while let Some((caller, call)) = parked.requests.front()
            && self.sessions.contains_key(&session)
        {
            if self.staging.has(session) || self.execute(*caller, call, may_wait, state).is_err() {
                self.parked_bytes += parked.bytes;
                parked.until_ms = self.turn_ms(session).map_or(parked.until_ms, |turn_ms| turn_ms + LOOKUP_MS);
                self.agenda.at(parked.until_ms, Duty::Parked(session));
                self.parked.insert(session, parked);
                return;
            }
            parked.bytes -= size(call);
            parked.requests.pop_front();
            parked.until_ms = self.time.steady_ms + LOOKUP_MS;
        }
    }

    pub(super) fn take_parked(&mut self, session: u128) -> Option<Parked> {
        self.parked.remove(&session).inspect(|parked| self.parked_bytes -= parked.bytes)
    }
}

fn size(call: &Call) -> usize {
    call.encoded_len() + OVERHEAD_BYTES
}
