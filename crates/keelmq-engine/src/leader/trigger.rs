//! Triggering. A trigger follows from how things stand, and its mark is logged with it, so a failover loses none.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_content::headers::TriggerMessage;
use keelmq_model::records::TriggerRow;
use keelmq_model::{Envelope, Id, Namespace, Object, PackedMessage, message_type};

use super::Leader;
use super::agenda::Duty;
use super::place::{Parcel, Space};
use super::route::Wanted;
use super::table::Table;
use crate::commands::Trigger;
use crate::state::State;

/// The attributes whose change makes a queue trigger afresh.
const CONDITIONS: [&str; 7] = ["GET", "INITQ", "PROCESS", "TRIGDPTH", "TRIGGER", "TRIGMPRI", "TRIGTYPE"];

/// A trigger that can be neither put nor dead-lettered is tried again after this long.
const PAUSE_MS: u64 = 10_000;

/// The queues that have `TRIGGER`.
#[derive(Default)]
pub(super) struct Triggers {
    /// When each triggered, if it has since it was last served.
    fired_ms: BTreeMap<u64, Option<u64>>,
    by_initiation_queue: BTreeMap<String, BTreeSet<u64>>,
}

impl Triggers {
    pub(super) fn has(&self, queue: u64) -> bool {
        self.fired_ms.contains_key(&queue)
    }

    fn served_by(&self, initiation_queue: &str) -> Vec<u64> {
        self.by_initiation_queue.get(initiation_queue).into_iter().flatten().copied().collect()
    }
}

impl Leader {
    pub(super) fn inherit_triggers(&mut self, state: &State) {
        for (key, row) in Table::Triggers.decoded::<TriggerRow>(state) {
            let id = key.first_chunk().copied().map_or(0, u64::from_be_bytes);
            self.triggers.fired_ms.entry(id).and_modify(|fired_ms| *fired_ms = Some(row.fired_ms));
        }
    }

    /// A local queue has been defined, altered or deleted.
    pub(super) fn trigger_hears_of(&mut self, id: u64, old: Option<&Object>) {
        if let Some(old) = old {
            // It may be an initiation queue that takes triggers again.
            self.triggers.served_by(&old.name).into_iter().for_each(|queue| self.stir_trigger(queue));
        }
        let new = self.views.get(&id).filter(|view| view.settings.trigger.is_some()).map(|view| &view.object);
        if old.zip(new).is_some_and(|(old, new)| CONDITIONS.iter().all(|it| old.get(it) == new.get(it))) {
            return;
        }
        let index = &mut self.triggers.by_initiation_queue;
        if let Some(name) = old.map(|old| old.text("INITQ"))
            && index.get_mut(name).is_some_and(|served| served.remove(&id) && served.is_empty())
        {
            index.remove(name);
        }
        let is_triggered = new.is_some();
        if let Some(new) = new {
            index.entry(new.text("INITQ").into()).or_default().insert(id);
            self.triggers.fired_ms.entry(id).or_default();
        }
        self.rearm(id);
        if !is_triggered {
            self.triggers.fired_ms.remove(&id);
        }
    }

    /// A trigger that lacked its process, or was held back, may now be due.
    pub(super) fn stir_triggers(&mut self) {
        self.triggers.fired_ms.keys().for_each(|id| self.agenda.now(Duty::Trigger(*id)));
    }

    /// A message has joined the queue, left it or come back.
    pub(super) fn stir_trigger(&mut self, id: u64) {
        if self.triggers.has(id) {
            self.agenda.now(Duty::Trigger(id));
        }
    }

    /// Lets a queue trigger again.
    pub(super) fn rearm(&mut self, id: u64) {
        if self.triggers.fired_ms.get_mut(&id).and_then(Option::take).is_some() {
            self.journal.write_row(Table::Triggers, &id.to_be_bytes(), None);
        }
        self.stir_trigger(id);
    }

    /// A queue has got its first consumer, or lost its last.
    pub(super) fn consumers_changed(&mut self, id: u64, has_any: bool) {
        self.note_queue(id, if has_any { "its first consumer came" } else { "its last consumer left" });
        let Some(view) = self.views.get(&id) else { return };
        // A monitor that has just started hears of every queue that has work.
        let mut queues = if has_any { self.triggers.served_by(&view.object.name) } else { Vec::new() };
        queues.extend(view.settings.trigger.filter(|trigger| *trigger != Trigger::Every).map(|_| id));
        queues.into_iter().for_each(|queue| self.rearm(queue));
    }

    /// A message has just been logged for a queue that has `TRIGGER`.
    pub(super) fn trigger_on_put(&mut self, id: u64, priority: u32, state: &State) {
        let Some(view) = self.views.get(&id).filter(|view| priority >= view.settings.trigger_priority) else { return };
        let interval_ms = self.manager.integer("TRIGINT") as u64;
        let is_overdue = |fired_ms: u64| self.log_time_ms >= fired_ms + interval_ms;
        let owes_one = match view.settings.trigger {
            Some(Trigger::Every) => !self.fire(id, state),
            Some(Trigger::First) => self.triggers.fired_ms.get(&id).copied().flatten().is_some_and(is_overdue),
            _ => false,
        };
        if owes_one {
            self.rearm(id);
        }
    }

    pub(super) fn tend_trigger(&mut self, id: u64, state: &State) {
        let (Some(view), Some(queue)) = (self.views.get(&id), state.queues.get(&id)) else { return };
        let (Some(trigger), Some(fired_ms)) = (view.settings.trigger, self.triggers.fired_ms.get(&id)) else { return };
        if view.consumers() > 0 && trigger != Trigger::Every {
            return;
        }
        if view.purging > 0 || (view.leaving > 0 && view.consumers() == 0) {
            // The depth is about to change, and that stirs it again.
            return;
        }
        let waiting = queue.depth_from_priority(view.settings.trigger_priority);
        match (trigger, fired_ms) {
            // Its messages have expired, so the next one is the first again.
            (Trigger::First, Some(_)) if waiting == 0 => self.rearm(id),
            (Trigger::First | Trigger::Every, None) if waiting > 0 => _ = self.fire(id, state),
            (Trigger::Depth(depth), None) if waiting >= depth => _ = self.fire(id, state),
            _ => {}
        }
    }

    /// Puts a trigger message, if all is in place for one, and says whether it did.
    fn fire(&mut self, id: u64, state: &State) -> bool {
        let Some((name, parcel)) = self.trigger_message(id) else { return false };
        let here = self.manager.name.clone();
        let is_sent = if self.is_dead_letter_queue(id) {
            // As a dead letter it would trigger again, for ever.
            self.route(&Wanted::at(&name, &here), state).is_ok_and(|way| self.send_by(way, &parcel, state).is_ok())
        } else {
            let envelope = Envelope { queue: &name, queue_manager: &here, chosen: false, hops: 0 };
            let sent = self.send_or_set_aside(envelope, &parcel, Space::Needed, state);
            let warning =
                |refusal| format!("a trigger message for {name} can be neither put nor dead-lettered: {refusal}");
            sent.map_err(|refusal| self.output.warnings.push(warning(refusal))).is_ok()
        };
        let by_depth = self.views.get(&id).filter(|view| matches!(view.settings.trigger, Some(Trigger::Depth(_))));
        if !is_sent {
            self.after_ms(PAUSE_MS, Duty::Trigger(id));
        } else if let Some(mut queue) = by_depth.map(|view| view.object.clone()) {
            queue.attributes.remove("TRIGGER");
            self.set_object(queue);
        } else if let Some(fired_ms @ None) = self.triggers.fired_ms.get_mut(&id) {
            *fired_ms = Some(self.log_time_ms);
            self.journal.set_row(Table::Triggers, &id.to_be_bytes(), &TriggerRow { fired_ms: self.log_time_ms });
        }
        is_sent
    }

    /// With the name of its initiation queue. `None` unless a monitor could act on it.
    fn trigger_message(&mut self, id: u64) -> Option<(String, Parcel)> {
        let queue = &self.views.get(&id).filter(|view| view.settings.get_enabled && !self.mode.delivery_held)?.object;
        let process = self.object_named(Namespace::Process, queue.text("PROCESS"))?;
        let (_, initiation) = self.local_queue(queue.text("INITQ"))?;
        let settings = initiation.settings;
        // Initiation queues that triggered could do so in a circle.
        if settings.trigger.is_some() || initiation.consumers() == 0 || !settings.put_enabled || !settings.get_enabled {
            return None;
        }
        let trigger = TriggerMessage {
            queue: queue.name.clone(),
            process: process.name.clone(),
            trigger_data: queue.text("TRIGDATA").into(),
            application_type: process.integer("APPLTYPE") as u32,
            application_id: process.text("APPLICID").into(),
            environment_data: process.text("ENVRDATA").into(),
            user_data: process.text("USERDATA").into(),
        };
        let (message, name) = (trigger.to_message(), initiation.object.name.clone());
        let mut descriptor = self.own_context(message.descriptor().clone());
        (descriptor.priority, descriptor.persistent) = (Some(settings.defaults.priority), Some(false));
        (descriptor.message_type, descriptor.reply_to_queue_manager) =
            (message_type::DATAGRAM, self.manager.name.clone());
        let message = PackedMessage::pack([self.new_id(), Id::NONE], 0, &descriptor, &[], &message.body);
        Some((name, Parcel::made(message, descriptor)))
    }
}
