//! DISPLAY and RESET QSTATS. A long answer is made and sent in parts, one at each poll, so that traffic goes between.

mod window;

use std::collections::BTreeSet;
use std::sync::Arc;

use keelmq_model::response::Event;
use keelmq_model::{Command, Displayed, Object, ObjectKind, Reason, Refusal, limits};
use prost::Message;
pub(crate) use window::{ConnectionKey, Window};

use super::access::Identity;
use super::admin::Objects;
use super::parking::Unanswered;
use super::route::NoWay;
use super::{Caller, Leader};
use crate::commands;
use crate::output::answer;
use crate::state::State;

/// Unfinished ones of one session.
const MOST_LISTINGS: usize = 64;

/// An answer in the making. It is no snapshot: each part shows its objects as they are then.
pub(super) struct Listing {
    command: Command,
    identity: Arc<Identity>,
    /// The answer to a DISPLAY ROUTE, which is worked out beforehand because it may ask a repository.
    route: Result<Vec<Object>, Refusal>,
    /// Of the last part.
    window: Option<Window>,
    has_found: bool,
}

impl Listing {
    pub(super) fn is_finished(&self) -> bool {
        self.window.as_ref().is_some_and(Window::is_last)
    }
}

/// The sessions that have a listing to continue, and take turns.
#[derive(Default)]
pub(super) struct Listers {
    waiting: BTreeSet<u128>,
    last: u128,
}

impl Listers {
    pub(super) fn has_work(&self) -> bool {
        !self.waiting.is_empty()
    }

    fn next(&mut self) -> Option<u128> {
        self.last = *self.waiting.range(self.last..).find(|id| **id != self.last).or(self.waiting.first())?;
        self.waiting.take(&self.last)
    }
}

impl Leader {
    /// For a command that has been authorized.
    pub(super) fn begin_listing(
        &mut self,
        command: &Command,
        identity: Arc<Identity>,
        may_wait: bool,
        state: &State,
    ) -> Result<Listing, Unanswered> {
        let route = match command.kind() {
            ObjectKind::Route => match self.explain_route(&command.name, command.text("RQMNAME"), state) {
                Err(NoWay::Unanswered) if may_wait => return Err(Unanswered),
                route => route.map_err(Refusal::from),
            },
            _ => Ok(Vec::new()),
        };
        self.command_ran(&identity.actor, command);
        // Each part reads them again.
        let keywords = BTreeSet::from_iter(&command.keywords).into_iter().cloned().collect();
        Ok(Listing {
            command: Command { keywords, ..command.clone() },
            identity,
            route,
            window: None,
            has_found: false,
        })
    }

    /// The next objects, which may be none. A refusal ends the listing.
    pub(super) fn continue_listing(&mut self, listing: &mut Listing, state: &State) -> Result<Vec<Object>, Refusal> {
        let Listing { command, identity, route, window, has_found } = listing;
        let window = &*window.insert(self.next_window(command, window.as_ref()));
        let catalog = Objects { route: route.clone(), window, ..Objects::new(self, state) };
        let objects = commands::display_part(command, &identity.principal, &catalog)?;
        *has_found |= !objects.is_empty();
        if window.is_last() && !*has_found {
            return Err(commands::no_match(command));
        }
        if command.kind() == ObjectKind::QueueStatistics && !objects.is_empty() {
            self.reset_statistics(identity, command, &objects, state);
        }
        Ok(objects)
    }

    pub(super) fn list(
        &mut self,
        caller: Caller,
        command: &Command,
        may_wait: bool,
        state: &State,
    ) -> Result<(), Unanswered> {
        if self.sessions.get(&caller.session).is_some_and(|session| session.listings.len() >= MOST_LISTINGS) {
            let refusal = Reason::RESOURCE_PROBLEM.because(format!("{MOST_LISTINGS} long answers are unfinished"));
            self.answer_inquiry(caller, answer(caller.number, Err(refusal)));
        } else {
            let listing = self.begin_listing(command, self.identity_of(caller.session), may_wait, state)?;
            self.send_part(caller, listing, state);
        }
        Ok(())
    }

    pub(super) fn continue_listings(&mut self, state: &State) {
        let Some(id) = self.listers.next() else { return };
        let session = self.sessions.get_mut(&id).filter(|session| !session.is_clogged);
        if let Some((caller, listing)) = session.and_then(|session| session.listings.pop_front()) {
            self.send_part(caller, listing, state);
        }
    }

    /// The session may have a listing, and room for more of it.
    pub(super) fn resume_listings(&mut self, id: u128) {
        if self.sessions.get(&id).is_some_and(|session| !session.listings.is_empty()) {
            self.listers.waiting.insert(id);
        }
    }

    /// Only the last part waits for proof that this member leads. The client shows none before that one.
    fn send_part(&mut self, caller: Caller, mut listing: Listing, state: &State) {
        let part = self.continue_listing(&mut listing, state).and_then(|objects| {
            let part = Displayed { number: caller.number, objects, more: !listing.is_finished(), condition: None };
            let too_long =
                || Reason::RESOURCE_PROBLEM.because("the answer is too long; ask for fewer objects or attributes");
            if part.encoded_len() > limits::MESSAGE_BYTES { Err(too_long()) } else { Ok(part) }
        });
        match part {
            Ok(part) if part.more => {
                if !part.objects.is_empty() {
                    self.output.send(caller.connection, Event::Displayed(part));
                }
                self.sessions.entry(caller.session).and_modify(|it| it.listings.push_back((caller, listing)));
            }
            Ok(part) => self.answer_inquiry(caller, Event::Displayed(part)),
            Err(refusal) => self.answer_inquiry(caller, answer(caller.number, Err(refusal))),
        }
        self.resume_listings(caller.session);
    }
}
