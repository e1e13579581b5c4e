//! Triggering. A trigger follows from how things stand, and its mark is logged with it, so a failover loses none.

use bytes::Bytes;
use keelmq_content::headers::TriggerMessage;
use keelmq_model::records::TriggerRow;
use keelmq_model::{Envelope, Id, Namespace, Object, PackedMessage};

use super::Leader;
use super::agenda::Duty;
use super::place::{Parcel, Space};
use super::table::Table;
use crate::commands::Trigger;
use crate::state::State;

/// The attributes whose change makes a queue trigger afresh.
const CONDITIONS: [&str; 7] = ["GET", "INITQ", "PROCESS", "TRIGDPTH", "TRIGGER", "TRIGMPRI", "TRIGTYPE"];

/// The queues that have `TRIGGER`, each with when it triggered, if it has since it was last served.
pub(super) type Triggers = std::collections::BTreeMap<u64, Option<u64>>;

impl Leader {
    pub(super) fn inherit_triggers(&mut self, state: &State) {
        for (key, row) in Table::Triggers.decoded::<TriggerRow>(state) {
            let id = key.first_chunk().copied().map_or(0, u64::from_be_bytes);
            self.triggers.entry(id).and_modify(|fired_ms| *fired_ms = Some(row.fired_ms));
        }
    }

    /// A local queue has been defined, altered or deleted.
    pub(super) fn trigger_hears_of(&mut self, id: u64, old: Option<&Object>) {
        let view = self.views.get(&id).filter(|view| view.settings.trigger.is_some());
        let is_same = |new: &Object| old.is_some_and(|old| CONDITIONS.iter().all(|it| old.get(it) == new.get(it)));
        match view.map(|view| is_same(&view.object)) {
            Some(true) => {}
            Some(false) => {
                self.triggers.entry(id).or_default();
                self.rearm(id);
            }
            None => {
                self.rearm(id);
                self.triggers.remove(&id);
            }
        }
    }

    /// A process or an initiation queue has changed, so a trigger that lacked it may now be due.
    pub(super) fn stir_triggers(&mut self) {
        self.triggers.keys().for_each(|id| self.agenda.now(Duty::Trigger(*id)));
    }

    /// Lets a queue trigger again.
    pub(super) fn rearm(&mut self, id: u64) {
        let Some(fired_ms) = self.triggers.get_mut(&id) else { return };
        if fired_ms.take().is_some() {
            self.journal.write_row(Table::Triggers, &id.to_be_bytes(), None::<Bytes>);
        }
        self.agenda.now(Duty::Trigger(id));
    }

    /// A queue has got its first consumer, or lost its last.
    pub(super) fn consumers_changed(&mut self, id: u64, has_any: bool) {
        let Some(view) = self.views.get(&id).filter(|_| !self.triggers.is_empty()) else { return };
        // A monitor that has just started hears of every queue that has work.
        let is_served =
            |queue: &&u64| self.views.get(queue).is_some_and(|it| it.object.text("INITQ") == view.object.name);
        let mut queues: Vec<_> = self.triggers.keys().take_while(|_| has_any).filter(is_served).copied().collect();
        queues.extend((view.settings.trigger != Some(Trigger::Every)).then_some(id));
        queues.into_iter().for_each(|queue| self.rearm(queue));
    }

    /// A message has just been logged for a queue that has `TRIGGER`.
    pub(super) fn trigger_on_put(&mut self, id: u64, priority: u32, state: &State) {
        let Some(view) = self.views.get(&id).filter(|view| priority >= view.settings.trigger_priority) else { return };
        let interval_ms = self.manager.integer("TRIGINT") as u64;
        let is_overdue = |fired_ms: u64| self.log_time_ms >= fired_ms + interval_ms;
        match view.settings.trigger {
            Some(Trigger::Every) => self.fire(id, state),
            Some(Trigger::First) if self.triggers.get(&id).copied().flatten().is_some_and(is_overdue) => self.rearm(id),
            _ => {}
        }
    }

    pub(super) fn tend_trigger(&mut self, id: u64, state: &State) {
        let (Some(view), Some(queue)) = (self.views.get(&id), state.queues.get(&id)) else { return };
        let (Some(trigger), Some(fired_ms)) = (view.settings.trigger, self.triggers.get(&id)) else { return };
        if view.consumers() > 0 && trigger != Trigger::Every {
            return;
        }
        if view.purging > 0 || (view.leaving > 0 && view.consumers() == 0) {
            // The depth is about to change.
            return self.after_ms(10, Duty::Trigger(id));
        }
        let waiting = queue.depth_from_priority(view.settings.trigger_priority);
        match (trigger, fired_ms) {
            // Its messages have expired, so the next one is the first again.
            (Trigger::First, Some(_)) if waiting == 0 => self.rearm(id),
            (Trigger::First | Trigger::Every, None) if waiting > 0 => self.fire(id, state),
            (Trigger::Depth(depth), None) if waiting >= depth => self.fire(id, state),
            _ => {}
        }
    }

    /// Puts a trigger message, if all is in place for one.
    fn fire(&mut self, id: u64, state: &State) {
        let Some(view) = self.views.get(&id).filter(|view| view.settings.get_enabled && !self.mode.delivery_held)
        else {
            return;
        };
        let queue = &view.object;
        let Some(process) = self.object_named(Namespace::Process, queue.text("PROCESS")) else { return };
        let is_monitored = |(initiation, view): &(u64, &super::View)| {
            // One that triggers itself would do so for ever.
            *initiation != id
                && view.settings.trigger.is_none()
                && view.consumers() > 0
                && view.settings.put_enabled
                && view.settings.get_enabled
        };
        let Some((_, initiation)) = self.local_queue(queue.text("INITQ")).filter(is_monitored) else { return };
        let trigger = TriggerMessage {
            queue: queue.name.clone(),
            process: process.name.clone(),
            trigger_data: queue.text("TRIGDATA").into(),
            application_type: process.integer("APPLTYPE") as u32,
            application_id: process.text("APPLICID").into(),
            environment_data: process.text("ENVRDATA").into(),
            user_data: process.text("USERDATA").into(),
        };
        let (message, name, here) = (trigger.to_message(), initiation.object.name.clone(), self.manager.name.clone());
        let mut descriptor = self.own_context(message.descriptor().clone());
        (descriptor.priority, descriptor.persistent) = (Some(initiation.settings.defaults.priority), Some(false));
        (descriptor.message_type, descriptor.reply_to_queue_manager) =
            (keelmq_model::message_type::DATAGRAM, here.clone());
        let switched_off =
            matches!(view.settings.trigger, Some(Trigger::Depth(_))).then(|| queue.clone().with("TRIGGER", false));

        let message = PackedMessage::pack([self.new_id(), Id::NONE], 0, &descriptor, &[], &message.body);
        let envelope = Envelope { queue: &name, queue_manager: &here, chosen: false, hops: 0 };
        if let Err(refusal) = self.send_or_set_aside(envelope, &Parcel::made(message, descriptor), Space::Needed, state)
        {
            self.output
                .warnings
                .push(format!("a trigger message for {name} can be neither put nor dead-lettered: {refusal}"));
            return self.after_ms(10_000, Duty::Trigger(id));
        }
        if let Some(mut queue) = switched_off {
            queue.attributes.remove("TRIGGER");
            self.set_object(queue);
        } else if let Some(fired_ms @ None) = self.triggers.get_mut(&id) {
            *fired_ms = Some(self.log_time_ms);
            self.journal.set_row(Table::Triggers, &id.to_be_bytes(), &TriggerRow { fired_ms: self.log_time_ms });
        }
    }
}
