//! Which queues may have a `STREAMQ`, and which may be one. These are IBM MQ's restrictions.

use keelmq_access::{Authority, Denial, ObjectType, Principal};
use keelmq_model::{Namespace, Object, ObjectKind};

use super::Catalog;

fn is_reserved(name: &str) -> bool {
    name.starts_with("SYSTEM.") && Some(name) != ObjectKind::LocalQueue.template()
}

pub(crate) fn takes_copies(name: &str) -> bool {
    !is_reserved(name)
}

/// Of the system's queues, those that it writes records to, and the usual models.
fn gives_copies(name: &str) -> bool {
    let has_records = |rest: &str| {
        rest.ends_with(".EVENT") || ["ACCOUNTING.QUEUE", "ACTIVITY.QUEUE", "STATISTICS.QUEUE"].contains(&rest)
    };
    !is_reserved(name)
        || name.strip_prefix("SYSTEM.ADMIN.").is_some_and(has_records)
        || ["SYSTEM.DEFAULT.MODEL.QUEUE", "SYSTEM.JMS.TEMPQ.MODEL"].contains(&name)
}

/// What can be told from the queue alone. Where the name leads may change, so that is checked for each message.
pub(super) fn check(queue: &Object) -> Result<(), String> {
    match queue.text("STREAMQ") {
        "" => Ok(()),
        _ if queue.is("USAGE", "XMITQ") => Err("a transmission queue cannot have a STREAMQ".into()),
        _ if !gives_copies(&queue.name) => Err(format!("{} cannot have a STREAMQ", queue.name)),
        target if target == queue.name => Err("a queue cannot be its own STREAMQ; give STREAMQ(' ')".into()),
        target if !takes_copies(target) => Err(format!("{target} cannot be a STREAMQ, since it is the system's")),
        _ => Ok(()),
    }
}

/// Copies that go through an alias of a topic are publications, which whoever sets that up must be allowed to make.
pub(super) fn authorize(
    principal: &Principal,
    old: Option<&Object>,
    new: &Object,
    catalog: &impl Catalog,
) -> Result<(), Denial> {
    let target = Some(new.text("STREAMQ")).filter(|target| old.is_none_or(|old| old.text("STREAMQ") != *target));
    match target.and_then(|target| catalog.object(Namespace::Queue, target)) {
        Some((alias, _)) if alias.is("TARGTYPE", "TOPIC") => {
            let needed = Authority::PUB | Authority::PASSALL;
            catalog.policy().permits(principal, ObjectType::Topic, alias.text("TARGET"), needed)
        }
        _ => Ok(()),
    }
}
