//! Administration commands, as pure functions of the catalog. They come from the network, so nothing is trusted.

mod display;
mod settings;
#[cfg(test)]
mod tests;

pub(crate) use display::display;
use keelmq_model::attributes::{self, DEAD_LETTER_QUEUE, DEFAULT_LOCAL_QUEUE, Setting};
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, Verb, check_name};
pub(crate) use settings::{ManagerSettings, QueueSettings, dead_letter_queue};

const MAX_QUEUES: usize = 100_000;

/// What is happening on a queue.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub depth: u64,
    pub inputs: u64,
    pub outputs: u64,
    pub uncommitted: bool,
}

pub(crate) trait Catalog {
    fn queue_manager(&self) -> &Object;
    fn queue(&self, name: &str) -> Option<(&Object, Usage)>;
    /// The queues whose names start with `prefix`, by name.
    fn queues(&self, prefix: &str) -> impl Iterator<Item = (&Object, Usage)>;
    fn queue_count(&self) -> usize;
}

#[derive(Debug, PartialEq)]
pub(crate) enum Change {
    Nothing,
    /// Creates the object, or replaces the attributes of the one with its kind and name.
    Set(Object),
    Delete(String),
    Clear(String),
}

/// Works out what a DEFINE, ALTER, DELETE or CLEAR changes.
pub(crate) fn plan(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Change, Refusal> {
    check_options(command)?;
    let name = &command.name;
    if command.kind() == ObjectKind::LocalQueue {
        check_name(name).map_err(bad_name)?;
    }
    match (command.verb(), command.kind()) {
        (Verb::Define, ObjectKind::LocalQueue) => define(command, catalog, now_ms).map(Change::Set),
        (Verb::Alter, ObjectKind::LocalQueue) => {
            let (old, usage) = catalog.queue(name).ok_or_else(|| no_queue(name))?;
            let new = altered(old.clone(), command, now_ms)?;
            if !command.force {
                check_sharing(old, &new, usage)?;
            }
            Ok(Change::Set(new))
        }
        (Verb::Alter, ObjectKind::QueueManager) => {
            altered(queue_manager(command, catalog)?.clone(), command, now_ms).map(Change::Set)
        }
        (Verb::Delete, ObjectKind::LocalQueue) => {
            let Some((_, usage)) = catalog.queue(name) else {
                return if command.ignore_state { Ok(Change::Nothing) } else { Err(no_queue(name)) };
            };
            check_idle(name, usage)?;
            if usage.depth > 0 && !command.purge {
                let detail = format!("queue {name} has a depth of {}; PURGE deletes its messages too", usage.depth);
                return Err(Reason::Q_NOT_EMPTY.because(detail));
            }
            Ok(Change::Delete(name.clone()))
        }
        (Verb::Clear, ObjectKind::LocalQueue) => {
            check_idle(name, catalog.queue(name).ok_or_else(|| no_queue(name))?.1)?;
            Ok(Change::Clear(name.clone()))
        }
        _ => Err(unknown_command()),
    }
}

/// What a new queue manager has, starting with itself.
pub(crate) fn initial_objects(queue_manager: &str, now_ms: u64) -> Vec<Object> {
    vec![
        new_object(ObjectKind::QueueManager, queue_manager, now_ms),
        new_object(ObjectKind::LocalQueue, DEFAULT_LOCAL_QUEUE, now_ms),
        new_object(ObjectKind::LocalQueue, DEAD_LETTER_QUEUE, now_ms),
    ]
}

fn new_object(kind: ObjectKind, name: &str, now_ms: u64) -> Object {
    Object { kind: kind.into(), name: name.into(), created_ms: now_ms, altered_ms: now_ms, ..Object::default() }
}

fn define(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Object, Refusal> {
    let name = &command.name;
    let template = if command.like.is_empty() {
        // If it has been deleted, the table's defaults apply.
        catalog.queue(DEFAULT_LOCAL_QUEUE)
    } else {
        check_name(&command.like).map_err(|cause| bad_name(format!("in LIKE, {cause}")))?;
        Some(catalog.queue(&command.like).ok_or_else(|| no_queue(&command.like))?)
    };
    let mut new = new_object(ObjectKind::LocalQueue, name, now_ms);
    if let Some((template, _)) = template {
        new.attributes = template.attributes.clone();
    }
    let mut new = altered(new, command, now_ms)?;
    match catalog.queue(name) {
        Some(_) if !command.replace => {
            Err(Reason::OBJECT_ALREADY_EXISTS.because(format!("queue {name} already exists; REPLACE redefines it")))
        }
        Some((old, usage)) => {
            check_sharing(old, &new, usage)?;
            new.created_ms = old.created_ms;
            Ok(new)
        }
        None if catalog.queue_count() >= MAX_QUEUES => {
            Err(Reason::RESOURCE_PROBLEM.because(format!("a queue manager has at most {MAX_QUEUES} queues")))
        }
        None => Ok(new),
    }
}

fn altered(mut object: Object, command: &Command, now_ms: u64) -> Result<Object, Refusal> {
    for (keyword, value) in &command.attributes {
        let attribute = attributes::lookup(object.kind(), keyword)?;
        let setting =
            Setting::of(value).ok_or_else(|| Reason::ATTR_VALUE_ERROR.because(format!("{keyword} has no value")))?;
        match attribute.admit(setting)? {
            setting if setting == attribute.default => object.attributes.remove(keyword),
            setting => object.attributes.insert(keyword.clone(), setting.into()),
        };
    }
    object.altered_ms = now_ms;
    Ok(object)
}

fn queue_manager<'a>(command: &Command, catalog: &'a impl Catalog) -> Result<&'a Object, Refusal> {
    let object = catalog.queue_manager();
    if command.name.is_empty() || command.name == object.name {
        Ok(object)
    } else {
        Err(Reason::Q_MGR_NAME_ERROR.because(format!("this queue manager is {}", object.name)))
    }
}

/// An option of another verb is refused, because whoever sent it expects it to do something.
fn check_options(command: &Command) -> Result<(), Refusal> {
    let options: [(&str, bool, &[Verb]); 9] = [
        ("attribute values", !command.attributes.is_empty(), &[Verb::Define, Verb::Alter]),
        ("REPLACE", command.replace, &[Verb::Define]),
        ("LIKE", !command.like.is_empty(), &[Verb::Define]),
        ("FORCE", command.force, &[Verb::Alter]),
        ("PURGE", command.purge, &[Verb::Delete]),
        ("IGNSTATE", command.ignore_state, &[Verb::Delete]),
        ("attributes to show", !command.keywords.is_empty(), &[Verb::Display]),
        ("ALL", command.all, &[Verb::Display]),
        ("WHERE", command.filter.is_some(), &[Verb::Display]),
    ];
    match options.iter().find(|(_, given, verbs)| *given && !verbs.contains(&command.verb())) {
        Some((option, ..)) => Err(Reason::OPTIONS_ERROR.because(format!("this command does not take {option}"))),
        None => Ok(()),
    }
}

fn check_idle(name: &str, usage: Usage) -> Result<(), Refusal> {
    let Usage { inputs, outputs, .. } = usage;
    if inputs > 0 || outputs > 0 {
        Err(Reason::OBJECT_IN_USE.because(format!("queue {name} is open: IPPROCS({inputs}) OPPROCS({outputs})")))
    } else if usage.uncommitted {
        Err(Reason::OBJECT_IN_USE.because(format!("queue {name} has uncommitted puts or gets")))
    } else {
        Ok(())
    }
}

/// NOSHARE is checked when a queue is opened, so it cannot hold for handles that already share it.
fn check_sharing(old: &Object, new: &Object, usage: Usage) -> Result<(), Refusal> {
    if usage.inputs > 1 && QueueSettings::from(old).shareable && !QueueSettings::from(new).shareable {
        return Err(Reason::OBJECT_IN_USE.because(format!(
            "{} handles share queue {}; ALTER with FORCE applies NOSHARE to later opens",
            usage.inputs, old.name
        )));
    }
    Ok(())
}

fn bad_name(cause: String) -> Refusal {
    Reason::OBJECT_NAME_ERROR.because(cause)
}

fn no_queue(name: &str) -> Refusal {
    Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no queue {name}"))
}

fn unknown_command() -> Refusal {
    Reason::FUNCTION_NOT_SUPPORTED.because("that verb does not apply to that kind of object")
}
