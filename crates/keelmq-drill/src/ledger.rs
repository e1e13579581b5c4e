//! Accounts for every message, and remembers only the units of work that are not settled.

use std::collections::BTreeMap;

use serde::Serialize;

pub(crate) const UNIT_MESSAGES: u64 = 4;
const WHOLE: u8 = (1 << UNIT_MESSAGES) - 1;
/// The producer waits at this many, which bounds both this memory and the depth of the queues.
const UNSETTLED_LIMIT: usize = 25_000;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub(crate) struct Account {
    pub(crate) committed: u64,
    /// Each message counts once.
    pub(crate) received: u64,
    pub(crate) lost: u64,
    /// Committed and not received, when the queues could not be read to their end.
    pub(crate) unchecked: u64,
    pub(crate) repeated: u64,
    pub(crate) out_of_order: u64,
    pub(crate) partial_units: u64,
    /// Damaged, never put, or backed out.
    pub(crate) unexpected: u64,
}

#[derive(Default)]
struct Unit {
    /// `None` until the commit is answered, which may be after its messages arrive.
    committed: Option<bool>,
    /// A bit for each message.
    received: u8,
}

#[derive(Default)]
pub(crate) struct Ledger {
    issued: u64,
    unsettled: BTreeMap<u64, Unit>,
    highest: u64,
    account: Account,
}

/// The number twice, so that damage cannot turn one message into another.
pub(crate) fn body(number: u64) -> String {
    format!("keelmq drill {number} {:016x}", !number)
}

fn number(bytes: &[u8]) -> Option<u64> {
    let number = str::from_utf8(bytes).ok()?.split(' ').nth(2)?.parse().ok()?;
    (body(number).as_bytes() == bytes).then_some(number)
}

impl Ledger {
    /// Numbers the next unit, unless too many are unsettled. Its messages start at `unit * UNIT_MESSAGES`.
    pub(crate) fn issue(&mut self) -> Option<u64> {
        (self.unsettled.len() < UNSETTLED_LIMIT).then(|| {
            self.unsettled.insert(self.issued, Unit::default());
            self.issued += 1;
            self.issued - 1
        })
    }

    pub(crate) fn answer(&mut self, unit: u64, committed: bool) {
        self.unsettled.entry(unit).and_modify(|unit| unit.committed = Some(committed));
        self.account.committed += if committed { UNIT_MESSAGES } else { 0 };
        self.settle(unit);
    }

    /// Takes a message whose get has been committed.
    pub(crate) fn receive(&mut self, body: &[u8]) {
        let Some(number) = number(body).filter(|number| number / UNIT_MESSAGES < self.issued) else {
            self.account.unexpected += 1;
            return;
        };
        let bit = 1 << (number % UNIT_MESSAGES);
        let Some(unit) = self.unsettled.get_mut(&(number / UNIT_MESSAGES)).filter(|unit| unit.received & bit == 0)
        else {
            self.account.repeated += 1;
            return;
        };
        unit.received |= bit;
        self.account.received += 1;
        self.account.out_of_order += u64::from(number < self.highest);
        self.highest = self.highest.max(number);
        self.settle(number / UNIT_MESSAGES);
    }

    fn settle(&mut self, unit: u64) {
        if self.unsettled.get(&unit).is_some_and(|unit| unit.committed == Some(true) && unit.received == WHOLE) {
            self.unsettled.remove(&unit);
        }
    }

    pub(crate) fn awaits_messages(&self) -> bool {
        self.unsettled.values().any(|unit| unit.committed == Some(true))
    }

    /// A message is called lost only if both queues were `drained`.
    pub(crate) fn account(&self, drained: bool) -> Account {
        let mut account = self.account;
        for unit in self.unsettled.values() {
            let received = u64::from(unit.received.count_ones());
            match unit.committed {
                Some(true) if drained => account.lost += UNIT_MESSAGES - received,
                Some(true) => account.unchecked += UNIT_MESSAGES - received,
                Some(false) => account.unexpected += received,
                None => {}
            }
            account.partial_units += u64::from(drained && ![0, WHOLE].contains(&unit.received));
        }
        account
    }
}
