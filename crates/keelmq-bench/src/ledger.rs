//! Accounts for every message.

use std::collections::VecDeque;
use std::fmt;

use anyhow::{Result, ensure};
use serde::Serialize;

use crate::payload::Stamp;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Account {
    /// Puts that were confirmed.
    pub(crate) messages: u64,
    /// Confirmed, and not received.
    pub(crate) lost: u64,
    pub(crate) repeated: u64,
    /// Came to one consumer after a later message of the same producer.
    pub(crate) out_of_order: u64,
    /// Not a message that was sent.
    pub(crate) damaged: u64,
}

impl Account {
    pub(crate) fn check(&self) -> Result<()> {
        ensure!(
            self.lost + self.repeated + self.out_of_order + self.damaged == 0,
            "the messages do not add up: {self}"
        );
        Ok(())
    }
}

impl std::ops::AddAssign for Account {
    fn add_assign(&mut self, other: Self) {
        self.messages += other.messages;
        self.lost += other.lost;
        self.repeated += other.repeated;
        self.out_of_order += other.out_of_order;
        self.damaged += other.damaged;
    }
}

impl fmt::Display for Account {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { messages, lost, repeated, out_of_order, damaged } = self;
        write!(formatter, "{messages} put, {lost} lost, {repeated} repeated, {out_of_order} out of order, ")?;
        write!(formatter, "{damaged} damaged")
    }
}

/// What one consumer has seen: for each producer, the lowest sequence that is still in order.
#[derive(Default)]
pub(crate) struct View {
    next: Vec<u64>,
    /// Its number, if it is one of several that each get every message.
    pub(crate) subscriber: usize,
}

impl View {
    pub(crate) fn of(subscriber: usize) -> Self {
        Self { next: Vec::new(), subscriber }
    }
}

/// A bit for each of 64 messages.
#[derive(Clone, Copy, Default)]
struct Word {
    confirmed: u64,
    received: u64,
}

#[derive(Default)]
struct Producer {
    issued: u64,
    /// Words before `words`, which were dropped once all their messages were confirmed and received.
    finished: u64,
    words: VecDeque<Word>,
}

impl Producer {
    /// Sets a bit, and says whether the message had been confirmed, and received, before.
    fn mark(&mut self, sequence: u64, field: impl FnOnce(&mut Word) -> &mut u64) -> (bool, bool) {
        let Some(index) = (sequence / 64).checked_sub(self.finished) else { return (true, true) };
        let (word, bit) = (&mut self.words[index as usize], 1 << (sequence % 64));
        let before = (word.confirmed & bit != 0, word.received & bit != 0);
        *field(word) |= bit;
        while self.words.pop_front_if(|word| word.confirmed & word.received == u64::MAX).is_some() {
            self.finished += 1;
        }
        before
    }
}

/// A message may arrive before its confirm. One whose put was never confirmed may arrive once, or not at all.
#[derive(Default)]
pub(crate) struct Ledger {
    producers: Vec<Producer>,
    account: Account,
}

impl Ledger {
    /// Until the queues are drained, `lost` counts the messages that are still on them.
    pub(crate) fn account(&self) -> Account {
        self.account
    }

    /// Names a producer's next message.
    pub(crate) fn issue(&mut self, producer: usize) -> Stamp {
        let state = slot(&mut self.producers, producer);
        let sequence = state.issued;
        state.issued += 1;
        if sequence.is_multiple_of(64) {
            state.words.push_back(Word::default());
        }
        Stamp { producer, sequence }
    }

    /// To be called at most once for each stamp from [`Self::issue`].
    pub(crate) fn confirm(&mut self, stamp: Stamp) {
        let (_, received) = self.producers[stamp.producer].mark(stamp.sequence, |word| &mut word.confirmed);
        self.account.messages += 1;
        self.account.lost += u64::from(!received);
    }

    /// Takes `None` for a body that failed its check. Returns the stamp if it is one that was issued.
    pub(crate) fn receive(&mut self, view: &mut View, stamp: Option<Stamp>) -> Option<Stamp> {
        let issued = |stamp: &Stamp| self.producers.get(stamp.producer).is_some_and(|by| stamp.sequence < by.issued);
        let Some(stamp) = stamp.filter(issued) else {
            self.account.damaged += 1;
            return None;
        };
        let (confirmed, received) = self.producers[stamp.producer].mark(stamp.sequence, |word| &mut word.received);
        let next = slot(&mut view.next, stamp.producer);
        if received {
            self.account.repeated += 1;
        } else {
            self.account.lost -= u64::from(confirmed);
            self.account.out_of_order += u64::from(stamp.sequence < *next);
        }
        *next = (*next).max(stamp.sequence + 1);
        Some(stamp)
    }
}

fn slot<T: Default>(items: &mut Vec<T>, index: usize) -> &mut T {
    if items.len() <= index {
        items.resize_with(index + 1, T::default);
    }
    &mut items[index]
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Confirms `count` messages, and gives each consumer the sequences listed for it.
    fn account(count: u64, consumers: &[&[u64]]) -> Account {
        let mut ledger = Ledger::default();
        for _ in 0..count {
            let stamp = ledger.issue(1);
            ledger.confirm(stamp);
        }
        for sequences in consumers {
            let mut view = View::default();
            for &sequence in *sequences {
                ledger.receive(&mut view, Some(Stamp { producer: 1, sequence }));
            }
        }
        ledger.account()
    }

    #[test]
    fn each_fault_is_counted_and_fails_the_check() {
        let clean = Account { messages: 3, ..Account::default() };
        for (sequences, expected) in [
            (&[0, 2][..], Account { lost: 1, ..clean }),
            (&[0, 1, 2, 1], Account { repeated: 1, ..clean }),
            (&[0, 0, 2], Account { lost: 1, repeated: 1, ..clean }),
            (&[2, 0, 1], Account { out_of_order: 2, ..clean }),
            (&[0, 1, 2, 3], Account { damaged: 1, ..clean }),
        ] {
            assert_eq!(account(3, &[sequences]), expected);
            assert!(expected.check().is_err());
        }
    }

    #[test]
    fn order_is_judged_for_each_consumer_and_repeats_across_them() {
        assert!(account(4, &[&[1, 3], &[0, 2]]).check().is_ok());
        assert_eq!(account(2, &[&[0, 1], &[1]]).repeated, 1);
    }

    #[test]
    fn a_repeat_is_caught_after_its_word_was_dropped() {
        let all: Vec<u64> = (0..200).collect();
        assert_eq!(account(200, &[&all, &[5]]), Account { messages: 200, repeated: 1, ..Account::default() });
    }

    #[test]
    fn an_unconfirmed_put_may_arrive_early_or_never() {
        let mut ledger = Ledger::default();
        let (early, _never) = (ledger.issue(0), ledger.issue(0));
        ledger.receive(&mut View::default(), Some(early));
        ledger.confirm(early);
        assert_eq!(ledger.account(), Account { messages: 1, ..Account::default() });
    }
}
