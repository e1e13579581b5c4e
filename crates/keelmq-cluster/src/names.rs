//! The names that this queue manager subscribes to, in all of its clusters.

use std::collections::BTreeSet;

use foldhash::HashMap;

use crate::limits;
use crate::local::Local;
use crate::wire::{Number, RowKey, Table};

#[derive(Default)]
pub(crate) struct Interest {
    /// Orders this name among the questions put to full repositories.
    pub(crate) serial: u64,
    /// 0 if it was never looked up.
    pub(crate) used_ms: u64,
    /// A queue of this name is advertised here, so the name does not lapse.
    pub(crate) hosted: bool,
}

#[derive(Default)]
pub(crate) struct Names {
    pub(crate) interests: HashMap<String, Interest>,
    hosted: usize,
    /// Not yet told to the full repositories.
    pub(crate) added: BTreeSet<String>,
    pub(crate) dropped: BTreeSet<String>,
    /// Names whose look-up was pending.
    pub(crate) waiting: BTreeSet<String>,
    /// Waiting names that may be known by now.
    pub(crate) stirred: BTreeSet<String>,
}

impl Names {
    pub(crate) fn stir(&mut self, name: &str) {
        if self.waiting.contains(name) {
            self.stirred.insert(name.into());
        }
    }

    pub(crate) fn set_hosted(&mut self, name: &str, hosted: bool) {
        if let Some(interest) = self.interests.get_mut(name) {
            self.hosted = self.hosted + usize::from(hosted) - usize::from(interest.hosted);
            interest.hosted = hosted;
        }
    }

    fn unhosted(&self) -> impl Iterator<Item = (&String, &Interest)> {
        self.interests.iter().filter(|(_, interest)| !interest.hosted)
    }

    /// At the limit, the least recently used tenth, so that the search for them is rare.
    pub(crate) fn surplus(&self) -> Vec<String> {
        if self.interests.len() - self.hosted < limits::LOOKED_UP_NAMES {
            return Vec::new();
        }
        let mut names: Vec<_> = self.unhosted().collect();
        names.sort_unstable_by_key(|(_, interest)| (interest.used_ms, interest.serial));
        names.into_iter().take(limits::LOOKED_UP_NAMES / 10).map(|(name, _)| name.clone()).collect()
    }

    pub(crate) fn lapsed(&self, now_ms: u64) -> Vec<String> {
        let lapsed =
            self.unhosted().filter(|(_, interest)| now_ms.saturating_sub(interest.used_ms) >= limits::LAPSE_MS);
        lapsed.map(|(name, _)| name.clone()).collect()
    }
}

impl Local {
    pub(crate) fn add_name(&mut self, name: &str, used_ms: u64) -> u64 {
        let serial = self.next_serial();
        self.names.interests.insert(name.into(), Interest { serial, used_ms, hosted: false });
        self.names.added.insert(name.into());
        self.outbox.write(&RowKey::of(Table::Name, "", name), &Number { value: used_ms });
        serial
    }

    /// Notes a use of a subscribed name, and says whether that wrote a row, which it does once a day.
    pub(crate) fn use_name(&mut self, name: &str) -> Option<bool> {
        let now_ms = self.now_ms.max(1);
        let before_ms = std::mem::replace(&mut self.names.interests.get_mut(name)?.used_ms, now_ms);
        let write = before_ms == 0 || before_ms / limits::DAY_MS != now_ms / limits::DAY_MS;
        if write {
            self.outbox.write(&RowKey::of(Table::Name, "", name), &Number { value: now_ms });
        }
        Some(write)
    }

    pub(crate) fn drop_name(&mut self, name: &str) {
        self.names.interests.remove(name);
        self.names.added.remove(name);
        self.names.dropped.insert(name.into());
        self.outbox.delete(&RowKey::of(Table::Name, "", name));
        if self.names.waiting.remove(name) {
            self.outbox.answered.push(name.into());
        }
    }
}
