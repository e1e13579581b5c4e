//! Losing a stream, and carrying on over the next one.

use std::collections::BTreeMap;

use keelmq_model::request::Call;
use keelmq_model::{Backout, Commit, Hello, Hold, PresentedHold, Put, Reason, Refusal, Request, Welcome};

use super::{Outcome, SessionState};

impl SessionState {
    /// Forgets the current stream, if any. Frames from it must not be passed in any more.
    pub fn disconnected(&mut self) {
        self.connected = false;
        self.outbox.clear();
        self.listings.clear();
        self.newcomer = None;
        self.interrupt_rebalancing();
        self.handles.values_mut().for_each(super::Handle::reset);
        for unsettled in self.unsettled.values_mut() {
            // Deliveries are counted per stream.
            match &mut unsettled.call {
                Call::Close(close) => close.taken = 0,
                Call::Cancel(cancel) => cancel.taken = 0,
                _ => {}
            }
        }
    }

    /// The first frame of a new stream.
    pub fn hello(&mut self) -> Hello {
        self.disconnected();
        self.hello.epoch += 1;
        let present = |ended_by: u64| move |hold: &Hold| PresentedHold { hold: Some(*hold), ended_by };
        let mut holds: Vec<_> = self.unit.holds.iter().map(present(0)).collect();
        for (number, unsettled) in &self.unsettled {
            if let Call::Commit(Commit { holds: listed, .. }) | Call::Backout(Backout { holds: listed }) =
                &unsettled.call
            {
                holds.extend(listed.iter().map(present(*number)));
            }
        }
        // A handle has its open's number. An unanswered open is resent instead.
        let handles = (self.handles.iter())
            .filter(|(number, _)| !self.unsettled.contains_key(number))
            .map(|(_, handle)| handle.browser.present(&handle.open))
            .collect();
        let last_unanswered_open = self.unsettled.iter().rfind(|(_, it)| matches!(it.call, Call::Open(_)));
        let last_unanswered_open = last_unanswered_open.map_or(0, |(number, _)| *number);
        Hello { handles, holds, last_unanswered_open, ..self.hello.clone() }
    }

    pub(super) fn welcomed(&mut self, welcome: Welcome) {
        if self.ended.is_some() {
            return;
        }
        if let Some((id, hello)) = self.newcomer.take() {
            self.become_newcomer(id, hello);
        }
        self.hello.welcomed_epoch = self.hello.epoch;
        self.hello.identity = welcome.identity;
        self.hello.queue_manager = welcome.queue_manager;
        let mut refusals: BTreeMap<_, _> =
            welcome.refusals.into_iter().filter_map(|refused| Some((refused.number, refused.refusal?))).collect();
        let refused = |refusal| Outcome::Refused { refusal, transient: false };
        for number in self.unsettled.keys().copied().collect::<Vec<_>>() {
            let Some(unsettled) = self.unsettled.get(&number) else { continue };
            if number <= welcome.last_logged && unsettled.call.is_logged() {
                self.settle(number, refusals.remove(&number).map(refused));
            } else if let Some(refusal) = self.refuse_locally(number, &unsettled.call) {
                self.settle(number, Some(refused(refusal)));
            }
        }
        let accepted = (self.accepted_puts.iter())
            .map(|(number, put)| (*number, Call::Put(Put { accepted: true, ..put.clone() })));
        let unsettled = self.unsettled.iter().map(|(number, unsettled)| (*number, unsettled.call.clone()));
        let resent: BTreeMap<_, _> = accepted.chain(unsettled).collect();
        self.outbox = resent.into_iter().map(|(number, call)| Request { number, call: Some(call) }).collect();
        self.connected = true;
    }

    /// Ends the session for good. What may have taken effect gets 2549, and every other call gets `refusal`.
    pub fn end(&mut self, refusal: Refusal) {
        if self.ended.is_some() {
            return;
        }
        self.ended = Some(refusal.clone());
        self.disconnected();
        while let Some((&number, unsettled)) = self.unsettled.first_key_value() {
            let refusal = if number <= self.last_sent && unsettled.call.is_logged() {
                interrupted(&refusal)
            } else {
                refusal.clone()
            };
            self.settle(number, Some(Outcome::Refused { refusal, transient: false }));
        }
        self.accepted_puts.clear();
        self.put_back_removed();
    }
}

pub(super) fn interrupted(cause: &impl std::fmt::Display) -> Refusal {
    Reason::CALL_INTERRUPTED.because(format!("the call may or may not have taken effect: {cause}"))
}
