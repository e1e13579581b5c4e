//! Taking in other owners' records, and the questions that wait for them.

use keelmq_model::Refusal;

use crate::cluster::Cluster;
use crate::local::Local;
use crate::record::Record;
use crate::store::Key;
use crate::wire::{Entry, Kind, Nothing, RowKey, Stamp, Table, Update};

impl Cluster {
    /// Applies an update at a full repository.
    pub(crate) fn replicate(&mut self, local: &mut Local, update: Update) -> Result<(), Refusal> {
        let stamp = update.check()?;
        let view = self.store.views.get(&update.owner);
        let (held, complete) = view.map(|view| (view.stamp, view.complete)).unwrap_or_default();
        if update.owner == local.name || (stamp, true) <= (held, complete) {
            return Ok(());
        }
        self.store.admit(&update)?;
        if update.whole {
            let absent = keys(view.into_iter().flat_map(|view| view.absent_from(&update)));
            self.restamp_whole(local, &update.owner, stamp);
            for (kind, name) in absent {
                self.store.remove(local, &update.owner, kind, &name);
            }
            for entry in update.entries {
                self.store.apply(local, &update.owner, entry);
            }
        } else if complete && held.life() == stamp.life() && update.base <= held.version {
            self.advance(local, &update.owner, stamp.version, update.entries);
        }
        Ok(())
    }

    /// Applies an update at a partial repository, from a source that had read the questions up to `serial`. Gives the
    /// stamp that the source must reach, if it offered records that may have been deleted.
    pub(crate) fn merge(&mut self, local: &mut Local, serial: u64, update: Update) -> Result<Option<Stamp>, Refusal> {
        let stamp = update.check()?;
        let held = self.store.stamp(&update.owner);
        if update.owner == local.name || stamp.life() < held.life() {
            return Ok(None);
        }
        self.store.admit(&update)?;
        let reborn = stamp.life() > held.life();
        let asked_later = |record: &Record| {
            record.kind == Kind::Queue && local.names.interests.get(&record.name).is_some_and(|one| one.serial > serial)
        };
        let view = self.store.views.get(&update.owner).filter(|_| update.whole || reborn);
        let absent = view.into_iter().flat_map(|view| view.absent_from(&update));
        let absent = keys(absent.filter(|record| reborn || !asked_later(record)));
        let deletions = absent.into_iter().map(|(kind, name)| Entry { kind: kind.into(), name, ..Entry::default() });

        let owner = &update.owner;
        if stamp > held {
            self.store.restamp(local, owner, stamp, false);
        }
        let mut doubted = false;
        for entry in deletions.chain(update.entries) {
            let kind = entry.kind();
            let interest = local.names.interests.get(if kind == Kind::Receiver { owner } else { &entry.name });
            if kind == Kind::Queue && interest.is_none() {
                continue;
            }
            let question = interest.map(|interest| interest.serial);
            let question = question.filter(|serial| kind <= Kind::Queue && self.questions.contains_key(serial));
            let version = self.store.get(owner, kind, &entry.name).map(|record| record.version);
            let accept = match (version, &entry.object) {
                (None, None) => false,
                (Some(_), _) if reborn => true,
                (Some(version), Some(_)) => entry.version > version,
                (Some(version), None) => stamp.version >= version,
                (None, Some(_)) => {
                    let safe = stamp >= held || question.is_some();
                    doubted |= !safe;
                    safe
                }
            };
            if accept {
                // An open question would let a slower source bring the record back.
                if let Some(question) = question.filter(|_| entry.object.is_none()) {
                    self.settle(local, question);
                }
                self.store.apply(local, owner, entry);
            }
        }
        Ok(doubted.then_some(held))
    }

    pub(crate) fn ask(&mut self, local: &mut Local, serial: u64, name: &str) {
        if self.is_partial() {
            self.questions.insert(serial, name.into());
            local.outbox.write(&RowKey::of(Table::Question, &self.store.cluster, name), &Nothing {});
        }
    }

    pub(crate) fn ask_all(&mut self, local: &mut Local) {
        let names: Vec<_> = local.names.interests.iter().map(|(name, one)| (one.serial, name.clone())).collect();
        for (serial, name) in names {
            self.ask(local, serial, &name);
        }
    }

    pub(crate) fn settle(&mut self, local: &mut Local, serial: u64) {
        if let Some(name) = self.questions.remove(&serial) {
            local.outbox.delete(&RowKey::of(Table::Question, &self.store.cluster, &name));
            local.names.stir(&name);
        }
    }

    pub(crate) fn settle_through(&mut self, local: &mut Local, last: u64) {
        while let Some((&serial, _)) = self.questions.range(..=last).next() {
            self.settle(local, serial);
        }
    }

    /// Drops the other owners' queues of a name that is no longer subscribed.
    pub(crate) fn drop_name(&mut self, local: &mut Local, serial: u64, name: &str) {
        self.settle(local, serial);
        if self.is_partial() {
            let owners = self.store.named(Kind::Queue, name).map(|record| record.owner.clone());
            for owner in owners.filter(|owner| *owner != local.name).collect::<Vec<_>>() {
                self.store.remove(local, &owner, Kind::Queue, name);
            }
        }
    }

    /// Drops all that a partial repository has no use for. Until this runs it keeps the receivers of an owner whose
    /// queues have gone, because messages may still wait for that owner.
    pub(crate) fn prune(&mut self, local: &mut Local) {
        for owner in self.store.others(local, |_, _| true) {
            self.store.remove_where(local, &owner, |local, record| {
                record.kind == Kind::Queue && !local.names.interests.contains_key(&record.name)
            });
        }
        let unused = self.store.others(local, |owner, view| {
            let used = view.concerns_all() || view.has(Kind::Queue) || local.names.interests.contains_key(owner);
            !(used || self.role.uniform || view.is_empty())
        });
        for owner in unused {
            self.store.remove_where(local, &owner, |_, _| true);
            self.reopen = true;
            local.rearrange = true;
        }
    }
}

fn keys<'a>(records: impl Iterator<Item = &'a Record>) -> Vec<Key> {
    records.map(|record| (record.kind, record.name.clone())).collect()
}
