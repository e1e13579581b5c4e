//! Administration commands, as pure functions of the catalog. They come from the network, so nothing is trusted.

mod authorities;
mod channel_rules;
mod checks;
mod define;
mod definitions;
mod display;
mod initial;
mod settings;
mod streaming;
#[cfg(test)]
mod tests;
mod users;

pub(crate) use define::MAX_OBJECTS;
pub(crate) use definitions::{definitions, take_usage};
pub(crate) use display::{display_part, needed_keywords, no_match, stamp, status_kind, with_time};
pub(crate) use initial::initial_objects;
use keelmq_access::{Denial, Policy, Principal};
use keelmq_model::attributes::BASE_TOPIC;
pub(crate) use keelmq_model::attributes::RESOLVED_TOPIC;
use keelmq_model::{Command, Namespace, Object, ObjectKind, Reason, Refusal, Verb};
pub(crate) use settings::{Defaults, ManagerSettings, QueueSettings, Streaming, Trigger, dead_letter_queue};
pub(crate) use streaming::takes_copies;

/// What is happening on an object.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Usage {
    pub depth: u64,
    pub inputs: u64,
    pub outputs: u64,
    pub browsers: u64,
    pub uncommitted: bool,
}

pub(crate) trait Catalog {
    fn queue_manager(&self) -> &Object;
    /// It follows the same objects.
    fn policy(&self) -> &Policy;
    fn object(&self, namespace: Namespace, name: &str) -> Option<(&Object, Usage)>;
    /// The objects whose names start with `prefix`.
    fn objects(&self, namespace: Namespace, prefix: &str) -> impl Iterator<Item = (&Object, Usage)>;
    fn object_count(&self) -> usize;
    /// Every object of a display-only kind that may match the command; [`display`] does the name matching, selecting,
    /// WHERE and choice of attributes. An attribute that an object lacks is not shown.
    fn statuses(&self, kind: ObjectKind, command: &Command) -> Result<Vec<Object>, Refusal>;
}

#[derive(Debug, PartialEq)]
pub(crate) enum Change {
    /// Creates the object, or replaces the attributes of the one with its kind and name.
    Set(Object),
    Delete(Namespace, String),
    /// Empties a local queue.
    Clear(String),
    /// A checked control verb, which the leader carries out from the command.
    Control,
}

/// Decides whether a principal may run a command of any verb. One that would fail for another reason may pass.
pub(crate) fn authorize(
    command: &Command,
    principal: &Principal,
    catalog: &impl Catalog,
    now_ms: u64,
) -> Result<(), Denial> {
    let policy = catalog.policy();
    if policy.is_administrator(principal) {
        return Ok(());
    }
    if command.definitions {
        return policy.require_administrator(principal, "read all the definitions");
    }
    policy.permits_command(principal, command)?;
    let stored = |namespace, name| catalog.object(namespace, name).map(|found| found.0);
    match plan(command, catalog, now_ms).unwrap_or_default().first() {
        Some(Change::Set(new)) => {
            let old =
                new.kind().namespace().map_or(Some(catalog.queue_manager()), |namespace| stored(namespace, &new.name));
            policy.permits_change(principal, old, Some(new))?;
            streaming::authorize(principal, old, new, catalog)
        }
        Some(Change::Delete(namespace, name)) => policy.permits_change(principal, stored(*namespace, name), None),
        _ => Ok(()),
    }
}

/// Works out what a command other than DISPLAY changes, in order. Only the first change can still be refused.
pub(crate) fn plan(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Vec<Change>, Refusal> {
    checks::command(command)?;
    let command = &*users::folded(command);
    let set = |object| users::check(&object, command, catalog).map(|()| Change::Set(object));
    let change = match (command.verb(), command.kind()) {
        _ if command.is_listing() => return Err(checks::unknown_command()),
        (_, ObjectKind::AuthorityRecord) => return authorities::change(command, catalog, now_ms),
        (_, ObjectKind::ChannelRule) => return channel_rules::set(command, catalog, now_ms),
        // Nothing is cached, so there is nothing to refresh.
        (_, ObjectKind::Security) => return Ok(Vec::new()),
        (Verb::Delete, _) => return delete(command, catalog, now_ms),
        (Verb::Define, _) => set(define::define(command, catalog, now_ms)?)?,
        (Verb::Alter, _) if let Some(awaited) = define::awaited_authinfo(command, catalog, now_ms)? => {
            return Ok(vec![Change::Set(define::alter(command, catalog, now_ms)?), Change::Set(awaited)]);
        }
        (Verb::Alter, _) => set(define::alter(command, catalog, now_ms)?)?,
        (Verb::Clear, ObjectKind::LocalQueue) => {
            let (queue, usage) = subject(command, catalog)?;
            check_idle(queue, usage)?;
            Change::Clear(queue.name.clone())
        }
        (_, ObjectKind::QueueManager) => subject(command, catalog).map(|_| Change::Control)?,
        _ => Change::Control,
    };
    Ok(vec![change])
}

fn delete(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Vec<Change>, Refusal> {
    let (object, usage) = match subject(command, catalog) {
        Err(refusal) if command.ignore_state && refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => {
            return Ok(Vec::new());
        }
        found => found?,
    };
    check_idle(object, usage)?;
    let name = &object.name;
    if object.kind() == ObjectKind::LocalQueue && usage.depth > 0 && !command.purge {
        let detail = format!("queue {name} has a depth of {}; PURGE deletes its messages too", usage.depth);
        return Err(Reason::Q_NOT_EMPTY.because(detail));
    }
    if object.kind() == ObjectKind::Topic && name == BASE_TOPIC {
        return Err(Reason::OBJECT_IN_USE.because(format!("every topic inherits from {BASE_TOPIC}")));
    }
    let namespace = object.kind().namespace().ok_or_else(checks::unknown_command)?;
    let mut changes = users::before_deleting(object, catalog, now_ms)?;
    changes.push(Change::Delete(namespace, name.clone()));
    if command.text("AUTHREC") != "NO" {
        changes.extend(authorities::forget(object, catalog));
    }
    Ok(changes)
}

/// The existing object that a command names.
fn subject<'a>(command: &Command, catalog: &'a impl Catalog) -> Result<(&'a Object, Usage), Refusal> {
    match (command.kind(), command.text("SUBID")) {
        (ObjectKind::QueueManager, _) => match catalog.queue_manager() {
            object if command.name.is_empty() || command.name == object.name => Ok((object, Usage::default())),
            object => Err(Reason::Q_MGR_NAME_ERROR.because(format!("this queue manager is {}", object.name))),
        },
        (kind, "") => find(kind, &command.name, catalog),
        (kind, id) => {
            let mut subscriptions = catalog.objects(Namespace::Subscription, "");
            let found = subscriptions.find(|(object, _)| object.text("SUBID").eq_ignore_ascii_case(id));
            found.ok_or_else(|| missing(kind, id))
        }
    }
}

fn find<'a>(kind: ObjectKind, name: &str, catalog: &'a impl Catalog) -> Result<(&'a Object, Usage), Refusal> {
    let found = kind.namespace().and_then(|namespace| catalog.object(namespace, name));
    let (object, usage) = found.ok_or_else(|| missing(kind, name))?;
    if !kind.covers(object.kind()) {
        let detail = format!("{} is no {}", title(object.kind(), name), kind.noun());
        return Err(Reason::OBJECT_WRONG_TYPE.because(detail));
    }
    Ok((object, usage))
}

fn check_idle(object: &Object, usage: Usage) -> Result<(), Refusal> {
    let Usage { inputs, outputs, .. } = usage;
    let title = title(object.kind(), &object.name);
    if inputs > 0 || outputs > 0 {
        Err(Reason::OBJECT_IN_USE.because(format!("{title} is open: IPPROCS({inputs}) OPPROCS({outputs})")))
    } else if usage.browsers > 0 {
        Err(Reason::OBJECT_IN_USE.because(format!("{title} is open for browsing")))
    } else if usage.uncommitted {
        Err(Reason::OBJECT_IN_USE.because(format!("{title} has uncommitted puts or gets")))
    } else {
        Ok(())
    }
}

/// Refusals are logged, so they never repeat all of a subscription's long name.
fn title(kind: ObjectKind, name: &str) -> String {
    format!("{} {name:.64}", kind.noun())
}

fn missing(kind: ObjectKind, name: &str) -> Refusal {
    Reason::UNKNOWN_OBJECT_NAME.because(format!("there is no {}", title(kind, name)))
}
