//! Finding the message for a consumer that does not just take the first: by a selector, an id, a group or a token.

use keelmq_model::storage::{Index, Key, Position, Queued};
use keelmq_model::{Id, Part, Reason, Refusal};

use super::criteria::Search;
use super::delivery::parts;
use super::groups::MOST_PARTS;
use super::scan::{Found, Scanner};
use super::waiting::Timer;
use super::{Consumer, Leader};
use crate::state::{Queue, State};

/// The messages that all searches together look at between two polls. Then they let other work go first.
pub(super) const MESSAGES_PER_POLL: usize = 8192;
/// A search may look at these whatever the others have used, so that a short one never waits for a long one.
const MESSAGES_PER_SEARCH: usize = 16;
/// On a queue this short, what a scan has read is not worth keeping between two gets.
const SHALLOW: u64 = 64;

/// Where a view lists a search that waits.
#[derive(Clone, Copy)]
pub(super) enum Filing {
    Id(Index, Id),
    /// With the turn of its last delivery.
    Scanning(u64),
}

/// Why a search has no message yet.
pub(super) enum Halt {
    /// It will be woken.
    Waiting,
    /// It has had its share of this poll.
    Tired,
    Refused(Refusal),
}

pub(super) type Finding = Result<Option<(Position, Queued)>, Halt>;

/// One consumer's search, for as long as it runs without a break.
pub(super) struct Pass {
    pub(super) consumer: Consumer,
    pub(super) queue: u64,
    pub(super) search: Search,
    key: Option<(Index, Id)>,
    allowance: usize,
}

fn finding(found: Found) -> Finding {
    match found {
        Found::Message(position, queued) => Ok(Some((position, queued))),
        Found::Waiting => Err(Halt::Waiting),
        Found::End => Ok(None),
    }
}

impl Leader {
    /// Delivers all that the consumer may have, and leaves it waiting if it wants more.
    pub(super) fn search(&mut self, consumer: Consumer, state: &State) {
        let Some(mut pass) = self.begin_pass(consumer) else { return };
        while self.may_deliver(consumer) {
            let found = self.find(&mut pass, state);
            // An uncommitted put would join its queue behind all that have its priority.
            if let (Some(own), Ok(found)) = (pass.search.own, &found)
                && found.as_ref().is_none_or(|(position, _)| position.lane() > own.lane)
                && self.deliver_own_put(consumer, own)
            {
                found.iter().for_each(|(position, _)| self.see_again(&pass, *position));
                break;
            }
            match found {
                Ok(Some(found)) if pass.search.look.is_some() => return self.show(&mut pass, found, state),
                Ok(Some((position, queued))) => {
                    if self.hand_over(&pass, position, queued, state) {
                        continue;
                    }
                }
                Ok(None) if self.is_last_look(consumer) => self.fail_get(consumer, Reason::NO_MSG_AVAILABLE.into()),
                Ok(None) => {
                    pass.search.refused_until = pass.search.floor;
                    // What came while the pass was halted may lie behind it.
                    if self.views.get(&pass.queue).is_some_and(|view| view.arrivals != pass.search.arrivals) {
                        self.timers.insert((self.time.steady_ms, Timer::Search(consumer)));
                    }
                }
                Err(Halt::Waiting) => {}
                Err(Halt::Tired) => _ = self.timers.insert((self.time.steady_ms, Timer::Search(consumer))),
                Err(Halt::Refused(refusal)) => self.fail_get(consumer, refusal),
            }
            break;
        }
        self.end_pass(&pass, state);
    }

    fn is_last_look(&mut self, consumer: Consumer) -> bool {
        self.handle_mut(consumer).is_some_and(|handle| handle.get.as_ref().is_some_and(|get| get.last_look))
    }

    fn begin_pass(&mut self, consumer: Consumer) -> Option<Pass> {
        let (_, handle, view) = parts(&mut self.sessions, &mut self.views, consumer)?;
        if !handle.is_searching() {
            return None;
        }
        let mut search = handle.search().copied().unwrap_or_default();
        if search.refused_until == search.floor || search.criteria.group.is_none() {
            search.arrivals = view.arrivals;
        }
        let selector = handle.selector.as_ref().filter(|_| !search.criteria.continues);
        let key = search.criteria.key().or_else(|| selector?.required_id());
        // The index of groups goes straight to a numbered message.
        let is_numbered = !search.criteria.group.is_none() && search.criteria.sequence_number.is_some();
        let key = key.filter(|(_, id)| !id.is_none() && !is_numbered);
        if search.token.is_none() && (key.is_some() || search.criteria.group.is_none()) {
            let same = handle.scanned_for.as_deref() == Some(&search.criteria);
            if !same {
                **handle.scanned_for.get_or_insert_default() = search.criteria;
            }
            self.reads.cached_bytes -=
                view.scans.entry(Scanner::Handle(consumer)).or_default().aim(key, search.floor, same);
        }
        Some(Pass { consumer, queue: handle.queue, search, key, allowance: MESSAGES_PER_SEARCH })
    }

    pub(super) fn end_pass(&mut self, pass: &Pass, state: &State) {
        let Pass { consumer, queue, search, key, .. } = *pass;
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, consumer) else { return };
        view.unfile(consumer, handle.filing.take());
        if handle.is_searching() {
            // Another message can complete a group, whatever its ids.
            let filing = match key.filter(|_| !search.criteria.needs_whole()) {
                Some((index, id)) => Filing::Id(index, id),
                None => Filing::Scanning(handle.served),
            };
            handle.filing = Some(view.file(consumer, filing));
            if let Some(waiting) = handle.get.as_mut().and_then(|get| get.search.as_mut()) {
                (waiting.refused_until, waiting.arrivals) = (search.refused_until, search.arrivals);
            }
            return;
        }
        let is_shallow = handle.selector.is_none() && state.queues.get(&queue).map_or(0, Queue::depth) < SHALLOW;
        // Without a key, a new scan would start again at the oldest message, however much has passed since.
        if is_shallow && key.is_some() {
            self.end_scans(queue, consumer);
        } else if is_shallow || self.reads.is_full() {
            for scanner in [Scanner::Handle(consumer), Scanner::Lookup(consumer)] {
                self.reads.cached_bytes -= view.scans.get_mut(&scanner).map_or(0, |scan| scan.drop_page());
            }
        }
    }

    pub(super) fn end_scans(&mut self, queue: u64, consumer: Consumer) {
        self.end_scan(queue, Scanner::Handle(consumer));
        self.end_scan(queue, Scanner::Lookup(consumer));
    }

    /// Returns whether the consumer may want more.
    fn hand_over(&mut self, pass: &Pass, position: Position, queued: Queued, state: &State) -> bool {
        let Some((connection, handle, view)) = parts(&mut self.sessions, &mut self.views, pass.consumer) else {
            return false;
        };
        if queued.backout_count > 0 && handle.get.is_none() {
            handle.pause(pass.consumer.handle, connection, &mut self.output);
            self.see_again(pass, position);
            return false;
        }
        handle.served = view.next_turn();
        if view.browsers.lock_of(pass.consumer) == Some(position) {
            self.unlock(pass.queue, pass.consumer);
        }
        self.deliver(pass.consumer, position, queued, state);
        true
    }

    /// The handle's scan has passed a message that is still wanted.
    pub(super) fn see_again(&mut self, pass: &Pass, position: Position) {
        if let Some(scan) = self.scan_mut(pass.queue, Scanner::Handle(pass.consumer)) {
            scan.revisit(position);
        }
    }

    /// The first message that the search takes. Expired ones are removed on the way.
    pub(super) fn find(&mut self, pass: &mut Pass, state: &State) -> Finding {
        let (criteria, consumer, queue) = (pass.search.criteria, pass.consumer, pass.queue);
        if criteria.unmarked && self.awaits_marks(consumer) {
            return Err(Halt::Waiting);
        }
        // Groups that were completed since the last pass make scans look at their messages again.
        while criteria.needs_whole()
            && self
                .views
                .get(&queue)
                .and_then(|view| view.groups.as_ref())
                .is_some_and(|it| it.holds_back && !it.is_full())
            && self.index_one(pass, Position::END, state)?.is_some()
        {}
        loop {
            self.spend(pass)?;
            let candidate = match pass.search.token {
                Some(token) => self.find_token(pass, token, state)?,
                None if pass.search.is_listed => self.find_listed(pass, state)?,
                None if pass.key.is_none() && !criteria.group.is_none() => self.find_in_group(pass, state)?,
                None => finding(self.scan(queue, Scanner::Handle(consumer), state))?,
            };
            let Some((position, queued)) = candidate else { return Ok(None) };
            if self.is_expired(&queued) {
                self.expire(Key { queue, position }, &queued, state);
            } else if self.accepts(pass, position, &queued) {
                match self.is_whole_enough(pass, position, &queued, state) {
                    Ok(true) => return Ok(Some((position, queued))),
                    Ok(false) => {}
                    Err(halt) => {
                        self.see_again(pass, position);
                        return Err(halt);
                    }
                }
            }
            pass.search.refused_until = position.next();
        }
    }

    fn spend(&mut self, pass: &mut Pass) -> Result<(), Halt> {
        let left = if pass.allowance > 0 { &mut pass.allowance } else { &mut self.search_allowance };
        *left = left.checked_sub(1).ok_or(Halt::Tired)?;
        Ok(())
    }

    fn accepts(&mut self, pass: &Pass, position: Position, queued: &Queued) -> bool {
        let Some((_, handle, view)) = parts(&mut self.sessions, &mut self.views, pass.consumer) else { return false };
        let criteria = &pass.search.criteria;
        let selector = handle.selector.as_ref().filter(|_| !criteria.continues);
        criteria.accepts(&queued.message)
            && !(criteria.unmarked && view.browsers.is_marked(pass.consumer, position, queued.backout_count))
            && selector.is_none_or(|selector| selector.matches_packed(&queued.message, queued.backout_count))
    }

    fn find_token(&mut self, pass: &Pass, Key { queue, position }: Key, state: &State) -> Finding {
        let Some(view) = self.views.get(&pass.queue).filter(|_| queue == pass.queue) else { return Ok(None) };
        let is_free = view.is_available(position) || view.browsers.lock_of(pass.consumer) == Some(position);
        if !is_free || position < pass.search.refused_until {
            return Ok(None);
        }
        finding(self.look_up(queue, pass.consumer, position, state))
    }

    fn find_listed(&mut self, pass: &mut Pass, state: &State) -> Finding {
        let consumer = pass.consumer;
        while let Some(key) = self.listed(consumer).and_then(|listed| listed.last().copied()) {
            let found = self.find_token(pass, key, state)?;
            self.listed(consumer).and_then(Vec::pop);
            if found.is_some() {
                return Ok(found);
            }
            self.spend(pass)?;
        }
        Ok(None)
    }

    fn listed(&mut self, consumer: Consumer) -> Option<&mut Vec<Key>> {
        Some(&mut self.handle_mut(consumer)?.get.as_mut()?.listed)
    }

    fn find_in_group(&mut self, pass: &mut Pass, state: &State) -> Finding {
        let Search { criteria, refused_until, .. } = pass.search;
        let groups = self.views.get(&pass.queue).and_then(|view| view.groups.as_ref());
        let (mut first, mut in_hand) = (groups.and_then(|groups| groups.first(&criteria, refused_until)), None);
        // A message that is not indexed yet may come before it.
        while let Some((position, queued)) = self.index_one(pass, first.unwrap_or(Position::END), state)? {
            if (refused_until..first.unwrap_or(Position::END)).contains(&position) && criteria.accepts(&queued.message)
            {
                (first, in_hand) = (Some(position), Some((position, queued)));
            }
        }
        match first {
            Some(position) if in_hand.is_none() => finding(self.look_up(pass.queue, pass.consumer, position, state)),
            _ => Ok(in_hand),
        }
    }

    /// Whether as much of the message's group is free as the search asks for.
    fn is_whole_enough(&mut self, pass: &mut Pass, at: Position, queued: &Queued, state: &State) -> Result<bool, Halt> {
        let criteria = pass.search.criteria;
        let Some(part) = criteria.needs_whole().then(|| Part::of(&queued.message)) else { return Ok(true) };
        if criteria.is_met_by_itself(&part) {
            return Ok(true);
        }
        match self.views.get_mut(&pass.queue).filter(|view| !view.is_available(at)) {
            // This handle has locked it, so it is indexed only for now, and completes nothing for anyone else.
            Some(view) => _ = view.groups.get_or_insert_default().add(at, part),
            None => self.index(pass.queue, at, part),
        }
        let is_whole = loop {
            let groups = self.views.get_mut(&pass.queue).and_then(|view| view.groups.as_mut());
            if groups.is_some_and(|groups| groups.has_all(&part, criteria.all_messages)) {
                break Ok(true);
            }
            match self.index_one(pass, Position::END, state) {
                Ok(Some(_)) => {}
                ended => break ended.map(|_| false),
            }
        };
        if let Some(view) = self.views.get_mut(&pass.queue) {
            let is_locked = !view.is_available(at);
            let groups = view.groups.get_or_insert_default();
            groups.holds_back |= matches!(is_whole, Ok(false));
            if is_locked {
                groups.remove(at);
            }
        }
        is_whole
    }

    /// Adds the next message before `until` to the index of groups, and returns it.
    fn index_one(&mut self, pass: &mut Pass, until: Position, state: &State) -> Finding {
        self.spend(pass)?;
        let found = finding(self.scan_until(pass.queue, Scanner::Groups, until, state))?;
        let (Some((position, queued)), Some(view)) = (&found, self.views.get_mut(&pass.queue)) else { return Ok(None) };
        if view.groups.as_ref().is_some_and(|groups| groups.is_full()) {
            view.scans.entry(Scanner::Groups).and_modify(|scan| scan.revisit(*position));
            let detail = format!("more than {MOST_PARTS} messages of groups come before the one that is needed");
            return Err(Halt::Refused(Reason::RESOURCE_PROBLEM.because(detail)));
        }
        self.index(pass.queue, *position, Part::of(&queued.message));
        Ok(found)
    }

    fn index(&mut self, queue: u64, position: Position, part: Part) {
        let Some(view) = self.views.get_mut(&queue) else { return };
        let groups = view.groups.get_or_insert_default();
        let completed = groups.add(position, part);
        if groups.holds_back && !completed.is_empty() {
            completed.into_iter().for_each(|position| view.show_again(position));
            self.wake_scanning(queue);
        }
    }

    /// Wakes the searches that do not wait for an id.
    pub(super) fn wake_scanning(&mut self, queue: u64) {
        self.views.entry(queue).and_modify(|view| view.has_news = true);
        self.stirred.insert(queue);
    }
}
