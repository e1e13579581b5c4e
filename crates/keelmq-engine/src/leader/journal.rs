//! Records on their way into the log, and what follows once they are applied.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;
use foldhash::HashMap;
use keelmq_model::Refusal;
use keelmq_model::records::record::Effect;
use keelmq_model::records::{Batch, Outcome, Record};
use keelmq_model::response::Event;
use prost::Message;

use super::held::Held;
use super::staging::Large;
use super::{Caller, Consumer};
use crate::output::answer;
use crate::state::wide_bytes;
use crate::{ConnectionId, LinkId, LinkOrder};

const ENTRY_TARGET_BYTES: usize = 1 << 20;
/// Whatever comes while this many entries are in flight joins the next one. There is no timer.
const ENTRIES_IN_FLIGHT: usize = 4;
/// What the queue manager does by itself waits while this much is on its way into the log.
const BACKLOG_BYTES: usize = 4 << 20;
/// Roughly what a record or a follow-up takes, apart from a message.
const OVERHEAD_BYTES: usize = 64;

pub(super) enum Followup {
    Send(ConnectionId, Event),
    Close(ConnectionId),
    GiveBack(Vec<Held>),
    BackedOut(u128),
    Opened(Consumer),
    Resumed { session: u128, epoch: u64 },
    Released(u128),
    Purged(u64),
    Stir(u64),
    Swept { queue: u64, is_finished: bool },
    DueReleased,
    Staged,
    Link(LinkId, Box<LinkOrder>),
    Nothing,
}

#[derive(Default)]
struct Draft {
    records: Vec<Record>,
    /// One for each session, however many of its requests the entry settles.
    outcomes: BTreeMap<u128, Outcome>,
    followups: Vec<Followup>,
    bytes: usize,
}

pub(super) struct Journal {
    incarnation: u64,
    /// The number of the last entry applied.
    applied: u64,
    /// Entries that are complete, oldest first. The first `in_flight` have been proposed.
    complete: VecDeque<Draft>,
    complete_bytes: usize,
    in_flight: usize,
    open: Draft,
    /// The numbers of staged messages, by the address and length of their bytes.
    staged: HashMap<(usize, usize), u32>,
    /// While work that might cut it must be applied as one.
    pub(super) is_uncuttable: bool,
}

impl Journal {
    pub(super) fn new(incarnation: u64) -> Self {
        let (complete, open, staged) = Default::default();
        Self { incarnation, applied: 0, complete, complete_bytes: 0, in_flight: 0, open, staged, is_uncuttable: false }
    }

    pub(super) fn incarnation(&self) -> u64 {
        self.incarnation
    }

    pub(super) fn waiting_bytes(&self) -> usize {
        self.complete_bytes + self.open.bytes
    }

    /// Of the records that must be applied together with the next one.
    pub(super) fn open_bytes(&self) -> usize {
        self.open.bytes
    }

    pub(super) fn is_backlogged(&self) -> bool {
        self.waiting_bytes() >= BACKLOG_BYTES
    }

    /// The number of the entry that covers everything so far.
    pub(super) fn last_number(&self) -> u64 {
        self.applied + self.complete.len() as u64 + u64::from(self.open.bytes > 0)
    }

    pub(super) fn has_applied(&self, number: u64) -> bool {
        self.applied >= number
    }

    /// Until the next call, a record names one of these staged messages instead of holding it. The caller keeps them
    /// alive, so nothing else can have their addresses.
    pub(super) fn refer_to(&mut self, messages: &[Large]) {
        self.staged = messages.iter().map(|[head, _]| address(head)).zip(1..).collect();
    }

    pub(super) fn record(&mut self, mut effect: Effect) {
        if !self.staged.is_empty()
            && let Effect::Enqueue(enqueue) = &mut effect
            && let Some(number) = self.staged.remove(&address(&enqueue.message))
        {
            (enqueue.message, enqueue.tail, enqueue.staged) = (Bytes::new(), Bytes::new(), number);
        }
        self.open.bytes += OVERHEAD_BYTES
            + match &effect {
                Effect::Enqueue(enqueue) => enqueue.size() + enqueue.copies.len() * OVERHEAD_BYTES,
                Effect::SetRow(_) | Effect::SetObject(_) | Effect::Stage(_) => effect.encoded_len(),
                _ => 0,
            };
        self.open.records.push(Record { effect: Some(effect) });
    }

    pub(super) fn record_unknown(&mut self) {
        self.open.bytes += OVERHEAD_BYTES;
        self.open.records.push(Record { effect: None });
    }

    /// Does this once all records so far are applied.
    pub(super) fn then(&mut self, followup: Followup) {
        self.open.bytes += OVERHEAD_BYTES;
        self.open.followups.push(followup);
    }

    /// [`Self::then`], without an entry of its own. Gives it back if there is nothing to wait for.
    pub(super) fn then_or_now(&mut self, followup: Followup) -> Option<Followup> {
        match self.complete.back_mut() {
            _ if self.open.bytes > 0 => self.then(followup),
            Some(last) => last.followups.push(followup),
            None => return Some(followup),
        }
        None
    }

    /// Answers once all records so far are applied.
    pub(super) fn answer(&mut self, caller: Caller, result: Result<(), Refusal>) {
        if result.is_ok()
            && let Some(Followup::Send(connection, Event::Accepted(run))) = self.open.followups.last_mut()
            && (*connection, run.first + run.count) == (caller.connection, caller.number)
        {
            run.count += 1;
        } else {
            self.then(Followup::Send(caller.connection, answer(caller.number, result)));
        }
    }

    /// Logs a request's outcome in the same entry as its records, and answers it.
    pub(super) fn settle(&mut self, caller: Caller, settled: u64, result: Result<(), Refusal>) {
        let outcome = self.open.outcomes.entry(caller.session).or_default();
        (outcome.last_logged, outcome.settled) = (caller.number, settled);
        if let Err(refusal) = &result
            && let Event::Refused(refused) = answer(caller.number, Err(refusal.clone()))
        {
            outcome.refusals.push(refused);
        }
        self.answer(caller, result);
    }

    /// Call it only between records that need not be applied together.
    pub(super) fn cut_if_full(&mut self) {
        if self.open.bytes >= ENTRY_TARGET_BYTES {
            self.cut();
        }
    }

    /// The same, however little the entry holds.
    pub(super) fn cut(&mut self) {
        if self.open.bytes > 0 && !self.is_uncuttable {
            self.complete_bytes += self.open.bytes;
            self.complete.push_back(std::mem::take(&mut self.open));
        }
    }

    pub(super) fn propose(&mut self, time_ms: u64) -> Vec<Bytes> {
        if self.complete.len() < ENTRIES_IN_FLIGHT {
            self.cut();
        }
        let mut entries = Vec::new();
        while self.in_flight < ENTRIES_IN_FLIGHT
            && let Some(draft) = self.complete.get_mut(self.in_flight)
        {
            self.in_flight += 1;
            let mut records = std::mem::take(&mut draft.records);
            records.extend(std::mem::take(&mut draft.outcomes).into_iter().map(|(session, outcome)| Record {
                effect: Some(Effect::Outcome(Outcome { session: wide_bytes(session), ..outcome })),
            }));
            let number = self.applied + self.in_flight as u64;
            entries.push(Batch { incarnation: self.incarnation, number, time_ms, records }.encode_to_vec().into());
        }
        entries
    }

    pub(super) fn applied(&mut self, number: u64) -> Vec<Followup> {
        assert_eq!(number, self.applied + 1, "committed state admits entries only in sequence");
        let draft = self.complete.pop_front().expect("an entry is proposed before it is applied");
        self.applied = number;
        self.in_flight -= 1;
        self.complete_bytes -= draft.bytes;
        draft.followups
    }
}

fn address(message: &Bytes) -> (usize, usize) {
    (message.as_ptr().addr(), message.len())
}
