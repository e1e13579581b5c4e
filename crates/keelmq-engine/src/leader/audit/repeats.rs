//! Records that applications can cause at any rate. The first of its kind in a minute is written, and the rest counted.

use std::collections::BTreeMap;

use super::{Actor, Deed, Kind};
use crate::leader::Leader;
use crate::leader::agenda::Duty;

const PERIOD_MS: u64 = 60_000;
/// How often the trail says what it lacks, once it has no room.
const PERIOD_WITHOUT_ROOM_MS: u64 = 3_600_000;
/// Different refusals in one period, so that one address cannot hide the others'.
const REFUSALS_PER_ADDRESS: usize = 100;
const REFUSALS: usize = 300;
/// Different opens and puts in one period.
const HANDLINGS: usize = 50_000;

#[derive(Default)]
pub(super) struct Repeats {
    /// How often each has happened in this period without being recorded.
    seen: BTreeMap<(Actor, Deed), u64>,
    refusals_by_address: BTreeMap<String, usize>,
    /// What is not recorded one by one.
    omitted: BTreeMap<Kind, u64>,
    next_summary_ms: u64,
}

impl Repeats {
    fn admits(&mut self, actor: &Actor, kind: Kind) -> bool {
        if kind != Kind::Refusal {
            return self.seen.len() < HANDLINGS;
        }
        if self.refusals_by_address.values().sum::<usize>() >= REFUSALS {
            return false;
        }
        let count = self.refusals_by_address.entry(actor.peer.clone()).or_default();
        let is_admitted = *count < REFUSALS_PER_ADDRESS;
        *count += usize::from(is_admitted);
        is_admitted
    }
}

/// How much of `AUDITMAX` the trail may have used for such a record to be written, in percent.
fn share(kind: Kind) -> u64 {
    if kind == Kind::Refusal { 50 } else { 75 }
}

impl Leader {
    /// A refusal also goes to the member's log.
    pub(in crate::leader) fn audit_repeatable(&mut self, actor: Actor, deed: Deed) {
        self.after_ms(PERIOD_MS, Duty::Audit);
        let (kind, key, repeats) = (deed.kind, (actor, deed), &mut self.audit.repeats);
        if let Some(count) = repeats.seen.get_mut(&key) {
            *count += 1;
            return;
        }
        if !repeats.admits(&key.0, kind) {
            *repeats.omitted.entry(kind).or_default() += 1;
            return;
        }
        if kind == Kind::Refusal {
            self.output.warnings.push(key.1.warning(&key.0));
            self.authority_refused(&key.0, &key.1.action, &key.1.object, &key.1.detail);
        }
        let has_room = self.audit_has_room(share(kind));
        if has_room {
            self.audit(&key.0, &key.1);
        }
        self.audit.repeats.seen.insert(key, u64::from(!has_room));
    }

    pub(in crate::leader) fn end_audit_period(&mut self) {
        self.audit.repeats.refusals_by_address.clear();
        for ((actor, deed), count) in std::mem::take(&mut self.audit.repeats.seen) {
            if count > 0 && self.audit_has_room(share(deed.kind)) {
                self.audit_count(&actor, &deed, count);
            } else if count > 0 {
                *self.audit.repeats.omitted.entry(deed.kind).or_default() += count;
            }
        }
        let (now_ms, has_room) = (self.time.steady_ms, self.audit_has_room(share(Kind::Refusal)));
        if self.audit.repeats.omitted.is_empty() {
            return;
        }
        if !has_room && now_ms < self.audit.repeats.next_summary_ms {
            return self.after_ms(PERIOD_MS, Duty::Audit);
        }
        self.audit.repeats.next_summary_ms = now_ms + PERIOD_WITHOUT_ROOM_MS;
        let cause = if has_room { "there were too many" } else { "the trail (AUDITMAX) or a disk is short of room" };
        for (kind, count) in std::mem::take(&mut self.audit.repeats.omitted) {
            let what = if kind == Kind::Refusal { "refusals" } else { "opens and puts by administrators" };
            self.output.warnings.push(format!("the audit trail only counts {count} {what}: {cause}"));
            let actor = Actor { sign_in: "none", ..Actor::default() };
            self.audit_count(&actor, &Deed::new(kind, "OMITTED", "").because(cause), count);
        }
    }

    fn audit_count(&mut self, actor: &Actor, deed: &Deed, count: u64) {
        let mut record = deed.to_json(actor);
        record["count"] = count.into();
        self.log_audit(record);
        self.journal.cut_if_full();
    }
}
