//! Objects: finding them by name, and carrying out what [`crate::commands`] decides.

use bytes::Bytes;
use keelmq_model::records::SetObject;
use keelmq_model::records::record::Effect;
use keelmq_model::response::Event;
use keelmq_model::{Command, Displayed, Namespace, Object, ObjectKind, Reason, Refusal, Verb, check_name, limits};
use prost::Message;

use super::journal::Followup;
use super::view::View;
use super::waiting::Inquiry;
use super::{Caller, Leader};
use crate::commands::{self, Catalog, Change, Usage};
use crate::output::answer;
use crate::state::State;

/// Answers of one session that may wait for confirmation at once. Each may be large.
const MAX_INQUIRIES: usize = 64;

struct Objects<'a>(&'a Leader, &'a State);

impl Objects<'_> {
    fn by_id(&self, id: &u64) -> Option<(&Object, Usage)> {
        self.0.views.get(id).map(|view| (&view.object, view.usage(self.1.queues.get(id))))
    }
}

impl Catalog for Objects<'_> {
    fn queue_manager(&self) -> &Object {
        &self.0.manager
    }

    fn object(&self, namespace: Namespace, name: &str) -> Option<(&Object, Usage)> {
        self.by_id(self.0.names.get(name).filter(|_| namespace == Namespace::Queue)?)
    }

    fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (&Object, Usage)> {
        let names = self.0.names.range(prefix.to_owned()..).take_while(move |(name, _)| name.starts_with(prefix));
        names.filter(move |_| namespace == Namespace::Queue).filter_map(|(_, id)| self.by_id(id))
    }

    fn object_count(&self) -> usize {
        self.0.names.len()
    }

    fn statuses(&self, _: ObjectKind, _: &Command) -> Result<Vec<Object>, Refusal> {
        Ok(Vec::new())
    }
}

impl Leader {
    pub(super) fn inherit_objects(&mut self, queue_manager: &str, state: &State) {
        for (id, object) in &state.objects {
            self.remember(*id, object.clone());
        }
        if state.objects.is_empty() {
            for object in commands::initial_objects(queue_manager, self.time.wall_ms) {
                self.change(Change::Set(object));
            }
        }
    }

    pub(super) fn resolve(&self, name: &str) -> Result<(u64, &View), Refusal> {
        self.names.get(name).and_then(|id| Some((*id, self.views.get(id)?))).ok_or_else(|| {
            if let Err(cause) = check_name(name) {
                return Reason::OBJECT_NAME_ERROR.because(cause);
            }
            let upper = name.to_ascii_uppercase();
            let hint = if self.names.contains_key(&upper) { format!(", but there is {upper}") } else { String::new() };
            Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no queue {name}{hint}"))
        })
    }

    pub(super) fn command(&mut self, caller: Caller, command: &Command, state: &State) {
        if command.verb() != Verb::Display {
            let result = self.run(command, state);
            return self.settle(caller, result);
        }
        let event = match commands::display(command, &Objects(self, state)) {
            Ok(objects) => Event::Displayed(Displayed { number: caller.number, objects, condition: None }),
            Err(refusal) => answer(caller.number, Err(refusal)),
        };
        if matches!(&event, Event::Displayed(displayed) if displayed.encoded_len() > limits::MESSAGE_BYTES) {
            let refusal =
                Reason::RESOURCE_PROBLEM.because("the answer is too long; ask for fewer objects or attributes");
            return self.answer_inquiry(caller, answer(caller.number, Err(refusal)));
        }
        self.answer_inquiry(caller, event);
    }

    /// Sends an answer that logs nothing, once it is known to be true.
    pub(super) fn answer_inquiry(&mut self, caller: Caller, event: Event) {
        match self.sessions.get_mut(&caller.session).filter(|session| session.inquiries < MAX_INQUIRIES) {
            Some(session) => {
                session.inquiries += 1;
                self.inquire(Inquiry::Answer { connection: caller.connection, event });
            }
            None => {
                let refusal = Reason::RESOURCE_PROBLEM.because(format!("{MAX_INQUIRIES} inquiries are unanswered"));
                self.output.send(caller.connection, answer(caller.number, Err(refusal)));
            }
        }
    }

    pub(crate) fn run_script(
        &mut self,
        digest: Bytes,
        commands: &[Command],
        state: &State,
    ) -> Option<Vec<Result<(), Refusal>>> {
        if state.root.scripts.contains(&digest) {
            return None;
        }
        self.journal.record(Effect::ScriptRan(digest));
        let run = |command: &Command| if command.verb() == Verb::Display { Ok(()) } else { self.run(command, state) };
        Some(commands.iter().map(run).collect())
    }

    fn run(&mut self, command: &Command, state: &State) -> Result<(), Refusal> {
        let change = commands::plan(command, &Objects(self, state), self.time.wall_ms)?;
        self.change(change);
        Ok(())
    }

    fn change(&mut self, change: Change) {
        match change {
            Change::Nothing | Change::Control => {}
            Change::Set(object) if !matches!(object.kind(), ObjectKind::QueueManager | ObjectKind::LocalQueue) => {}
            Change::Set(object) => {
                let known = match object.kind() {
                    ObjectKind::QueueManager => Some(self.manager_id).filter(|id| *id != 0),
                    _ => self.names.get(&object.name).copied(),
                };
                self.last_object_id += u64::from(known.is_none());
                let id = known.unwrap_or(self.last_object_id);
                self.journal.record(Effect::SetObject(SetObject { id, object: Some(object.clone()) }));
                self.remember(id, object);
            }
            Change::Delete(_, name) => {
                if let Some(id) = self.names.remove(&name) {
                    self.views.remove(&id);
                    self.journal.record(Effect::DeleteObject(id));
                }
            }
            Change::Clear(name) => {
                if let Some(&id) = self.names.get(&name) {
                    self.views.entry(id).and_modify(|view| view.purging += 1);
                    self.journal.record(Effect::Purge(id));
                    self.journal.then(Followup::Purged(id));
                }
            }
        }
    }

    fn remember(&mut self, id: u64, object: Object) {
        if object.kind() == ObjectKind::QueueManager {
            (self.manager_id, self.settings, self.manager) = (id, (&object).into(), object);
        } else if let Some(view) = self.views.get_mut(&id) {
            (view.settings, view.object) = ((&object).into(), object);
            self.wake_all(id);
        } else {
            self.names.insert(object.name.clone(), id);
            self.views.insert(id, View::new(object));
        }
    }
}
