//! An engine with no log, clients or channels, on which commands are tried to see what they would do.

use std::collections::BTreeMap;

use foldhash::HashMap;
use keelmq_model::records::Batch;
use keelmq_model::records::record::Effect;
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, Verb};
use prost::Message;

use crate::commands::{self, Usage};
use crate::{Engine, StateError};

/// An object before a command and after it.
type Difference = [Option<Object>; 2];

pub struct Rehearsal {
    engine: Engine,
    /// Of the real queues that are open or have messages.
    usage: HashMap<String, Usage>,
}

impl Rehearsal {
    /// A new queue manager.
    pub fn new(queue_manager: &str) -> Result<Self, Refusal> {
        let mut engine = Engine::load(queue_manager, Vec::new()).map_err(broken)?;
        engine.lead(1);
        let mut rehearsal = Self { engine, usage: HashMap::default() };
        rehearsal.settle()?;
        Ok(rehearsal)
    }

    /// A copy of a queue manager, from its answer to a command with `definitions`.
    pub fn of(mut objects: Vec<Object>) -> Result<Self, Refusal> {
        let manager = objects.iter().find(|object| object.kind() == ObjectKind::QueueManager);
        let mut rehearsal = Self::new(&manager.ok_or(Reason::Q_MGR_NAME_ERROR)?.name)?;
        for object in &mut objects {
            let usage = commands::take_usage(object);
            if usage.depth + usage.inputs + usage.outputs > 0 {
                rehearsal.usage.insert(object.name.clone(), usage);
            }
        }
        rehearsal.engine.with_leader(|leader, _| leader.adopt(objects));
        rehearsal.settle()?;
        Ok(rehearsal)
    }

    /// The stored objects.
    pub fn objects(&self) -> impl Iterator<Item = &Object> {
        self.engine.state.objects.values()
    }

    /// Gives the objects that a command sets or deletes, and a queue that it empties has its `CURDEPTH`. `None` if the
    /// command is not tried, because it only shows something, or depends on sessions and partners.
    pub fn run(&mut self, command: &Command) -> Option<Result<Vec<Difference>, Refusal>> {
        let (verb, kind) = (command.verb(), command.kind());
        let empties = matches!((verb, kind), (Verb::Clear | Verb::Delete, ObjectKind::LocalQueue));
        if !empties && !matches!(verb, Verb::Define | Verb::Alter | Verb::Delete | Verb::Set) {
            return None;
        }
        let result = self.engine.with_leader(|leader, state| leader.rehearse(command, &self.usage, state))?;
        let differences = self.settle();
        Some(result.and(differences).map(|mut differences| {
            if let Some(usage) = empties.then(|| self.usage.remove(&command.name)).flatten() {
                self.note_loss(&command.name, usage.depth, &mut differences);
            }
            differences
        }))
    }

    fn note_loss(&self, name: &str, depth: u64, differences: &mut Vec<Difference>) {
        let is_queue = |object: &Object| object.kind() == ObjectKind::LocalQueue && object.name == name;
        if differences.is_empty() {
            let queue = self.objects().find(|object| is_queue(object));
            differences.push([queue.cloned(), queue.cloned()]);
        }
        for [old, _] in differences.iter_mut().filter(|[old, _]| old.as_ref().is_some_and(is_queue)) {
            *old = old.take().map(|queue| queue.with("CURDEPTH", depth));
        }
    }

    /// Commits all that the engine proposes, and drops whatever else it asks for.
    fn settle(&mut self) -> Result<Vec<Difference>, Refusal> {
        let mut before = BTreeMap::new();
        loop {
            let proposals = self.engine.poll().proposals;
            if proposals.is_empty() {
                let objects = &self.engine.state.objects;
                let differences = before.into_iter().map(|(id, old)| [old, objects.get(&id).cloned()]);
                return Ok(differences.filter(|pair| pair.iter().any(Option::is_some)).collect());
            }
            for entry in proposals {
                for record in Batch::decode(entry.clone()).map_err(|error| broken(error.into()))?.records {
                    let id = match record.effect {
                        Some(Effect::SetObject(set)) => set.id,
                        Some(Effect::DeleteObject(id)) => id,
                        _ => continue,
                    };
                    before.entry(id).or_insert_with(|| self.engine.state.objects.get(&id).cloned());
                }
                self.engine.apply(entry).map_err(broken)?;
            }
        }
    }
}

fn broken(error: StateError) -> Refusal {
    Reason::UNEXPECTED_ERROR.because(format!("the rehearsal has failed: {error}"))
}
