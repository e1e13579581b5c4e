//! The leader's objects. They change as soon as the change is in the journal, since all later records follow it.

use keelmq_model::records::SetObject;
use keelmq_model::records::record::Effect;
use keelmq_model::{Namespace, Object, ObjectKind};

use super::Leader;
use super::agenda::Duty;
use super::journal::Followup;
use super::view::View;
use crate::commands::{self, QueueSettings};
use crate::state::State;

/// An object other than a local queue or the queue manager.
pub(super) struct Definition {
    pub(super) object: Object,
    /// Of an alias, a remote queue or a model.
    pub(super) settings: QueueSettings,
}

impl Leader {
    pub(super) fn inherit_objects(&mut self, queue_manager: &str, state: &State) {
        for (id, object) in &state.objects {
            self.remember(*id, object.clone());
        }
        if state.objects.is_empty() {
            for object in commands::initial_objects(queue_manager, self.time.wall_ms) {
                self.set_object(object);
            }
        }
    }

    pub(super) fn id_of(&self, namespace: Namespace, name: &str) -> Option<u64> {
        self.names.get(&namespace)?.get(name).copied()
    }

    pub(super) fn object(&self, id: u64) -> Option<(&Object, &QueueSettings)> {
        match self.views.get(&id) {
            Some(view) => Some((&view.object, &view.settings)),
            None => self.definitions.get(&id).map(|definition| (&definition.object, &definition.settings)),
        }
    }

    pub(super) fn object_named(&self, namespace: Namespace, name: &str) -> Option<&Object> {
        Some(self.object(self.id_of(namespace, name)?)?.0)
    }

    /// A queue of any type.
    pub(super) fn queue_named(&self, name: &str) -> Option<(u64, &Object, &QueueSettings)> {
        let id = self.id_of(Namespace::Queue, name)?;
        self.object(id).map(|(object, settings)| (id, object, settings))
    }

    pub(super) fn local_queue(&self, name: &str) -> Option<(u64, &View)> {
        let id = self.id_of(Namespace::Queue, name)?;
        Some((id, self.views.get(&id)?))
    }

    /// The objects whose names start with `prefix`, by name.
    pub(super) fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (u64, &Object)> {
        let names = self.names.get(&namespace).into_iter().flat_map(|names| names.range(prefix.to_owned()..));
        names
            .take_while(move |(name, _)| name.starts_with(prefix))
            .filter_map(|(_, id)| Some((*id, self.object(*id)?.0)))
    }

    /// Creates an object, or replaces the attributes of the one with its name. Returns its id.
    pub(super) fn set_object(&mut self, object: Object) -> u64 {
        let known = match object.kind().namespace() {
            Some(namespace) => self.id_of(namespace, &object.name),
            None => Some(self.manager_id).filter(|id| *id != 0),
        };
        self.last_object_id += u64::from(known.is_none());
        let id = known.unwrap_or(self.last_object_id);
        self.before_setting(&object);
        self.note_change(id, Some(&object));
        self.journal.record(Effect::SetObject(SetObject { id, object: Some(object.clone()) }));
        self.remember(id, object);
        id
    }

    pub(super) fn delete_object(&mut self, namespace: Namespace, name: &str) {
        let Some(id) = self.names.get_mut(&namespace).and_then(|names| names.remove(name)) else { return };
        self.note_change(id, None);
        self.break_handles(id);
        self.journal.record(Effect::DeleteObject(id));
        if let Some(mut view) = self.views.remove(&id) {
            self.reads.cached_bytes -= view.drop_caches();
            self.sweeps.remove(&id);
            self.agenda.forget(Duty::Expiry(id));
            self.changed(id, &view.object);
            self.trigger_hears_of(id, Some(&view.object));
        } else if let Some(definition) = self.definitions.remove(&id) {
            self.agenda.forget(Duty::Subscription(id));
            self.policy_loses(&definition.object);
            self.changed(id, &definition.object);
        }
    }

    pub(super) fn purge(&mut self, id: u64) {
        self.views.entry(id).and_modify(|view| view.purging += 1);
        self.journal.record(Effect::Purge(id));
        self.journal.then(Followup::Purged(id));
        self.rearm(id);
    }

    fn remember(&mut self, id: u64, object: Object) {
        if let Some(namespace) = object.kind().namespace() {
            self.names.entry(namespace).or_default().insert(object.name.clone(), id);
        }
        self.policy_gains(id, &object);
        let (new, settings) = (object.clone(), QueueSettings::from(&object));
        let old = match (object.kind(), self.views.get_mut(&id)) {
            (ObjectKind::QueueManager, _) => {
                (self.manager_id, self.settings, self.manager) = (id, (&object).into(), object);
                None
            }
            (ObjectKind::LocalQueue, Some(view)) => {
                view.settings = settings;
                Some(std::mem::replace(&mut view.object, object))
            }
            (ObjectKind::LocalQueue, None) => self.views.insert(id, View::new(object)).map(|old| old.object),
            _ => self.definitions.insert(id, Definition { object, settings }).map(|old| old.object),
        };
        old.iter().chain([&new]).for_each(|object| self.changed(id, object));
        match new.kind() {
            ObjectKind::LocalQueue => self.trigger_hears_of(id, old.as_ref()),
            ObjectKind::Process => self.stir_triggers(),
            _ => {}
        }
    }

    /// Tells all that depends on an object that it was, or now is, like this.
    fn changed(&mut self, id: u64, object: &Object) {
        self.access.epoch += 1;
        match object.kind() {
            ObjectKind::LocalQueue => self.wake_all(id),
            ObjectKind::AliasQueue => {
                if let Some((base, _)) = self.local_queue(object.text("TARGET")) {
                    self.wake_all(base);
                }
            }
            _ => {}
        }
        self.ways_in_hear_of(id, object);
        self.topics_hear_of(id, object);
        self.channels_hear_of(object);
        self.cluster_hears_of(id, object);
        self.monitors_hear_of(id, object);
    }
}
