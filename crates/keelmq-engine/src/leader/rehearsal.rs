//! Giving a leader's definitions to a [`crate::Rehearsal`], and what that asks of its own leader.

use foldhash::{HashMap, HashSet};
use keelmq_access::Policy;
use keelmq_model::response::Event;
use keelmq_model::{Command, Displayed, Namespace, Object, ObjectKind, Refusal};

use super::access::Identity;
use super::admin::Objects;
use super::{Caller, Leader};
use crate::commands::{self, Catalog, Usage};
use crate::output::answer;
use crate::state::State;

/// The leader's objects, with each queue as busy as the real one is.
struct Busy<'a> {
    objects: Objects<'a>,
    usage: &'a HashMap<String, Usage>,
}

impl Busy<'_> {
    fn with_usage<'b>(&self, (object, _): (&'b Object, Usage)) -> (&'b Object, Usage) {
        let usage = self.usage.get(&object.name).filter(|_| ObjectKind::Queue.covers(object.kind()));
        (object, usage.copied().unwrap_or_default())
    }
}

impl Catalog for Busy<'_> {
    fn queue_manager(&self) -> &Object {
        self.objects.queue_manager()
    }

    fn policy(&self) -> &Policy {
        self.objects.policy()
    }

    fn object(&self, namespace: Namespace, name: &str) -> Option<(&Object, Usage)> {
        self.objects.object(namespace, name).map(|found| self.with_usage(found))
    }

    fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (&Object, Usage)> {
        self.objects.objects(namespace, prefix).map(|found| self.with_usage(found))
    }

    fn object_count(&self) -> usize {
        self.objects.object_count()
    }

    fn statuses(&self, kind: ObjectKind, command: &Command) -> Result<Vec<Object>, Refusal> {
        self.objects.statuses(kind, command)
    }
}

impl Leader {
    pub(super) fn answer_definitions(&mut self, caller: Caller, command: &Command, state: &State) {
        let event = match commands::definitions(command, &Objects::new(self, state)) {
            Ok(objects) => Event::Displayed(Displayed { number: caller.number, objects, ..Displayed::default() }),
            Err(refusal) => answer(caller.number, Err(refusal)),
        };
        self.answer_inquiry(caller, event);
    }

    /// Makes these the only objects.
    pub(crate) fn adopt(&mut self, objects: Vec<Object>) {
        let wanted: HashSet<_> = objects.iter().map(|object| (object.kind(), object.name.as_str())).collect();
        let own = self.names.iter().flat_map(|(namespace, names)| names.values().map(move |id| (*namespace, *id)));
        let unwanted = own.filter_map(|(namespace, id)| {
            let (object, _) = self.object(id)?;
            (!wanted.contains(&(object.kind(), object.name.as_str()))).then(|| (namespace, object.name.clone()))
        });
        for (namespace, name) in unwanted.collect::<Vec<_>>() {
            self.delete_object(namespace, &name);
        }
        for object in objects {
            self.set_object(object);
            self.journal.cut_if_full();
        }
    }

    /// Runs a command as an administrator.
    pub(crate) fn rehearse(
        &mut self,
        command: &Command,
        usage: &HashMap<String, Usage>,
        state: &State,
    ) -> Result<(), Refusal> {
        if usage.contains_key(&command.name) {
            commands::plan(command, &Busy { objects: Objects::new(self, state), usage }, self.time.wall_ms)?;
        }
        self.run(&Identity::of_script(&self.policy), command, state)
    }
}
