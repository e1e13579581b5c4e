//! What users, groups and AUTHINFO objects add to DEFINE, ALTER and DELETE.

use std::borrow::Cow;
use std::collections::BTreeSet;

use keelmq_access::Entity;
use keelmq_model::{
    ADMINISTRATORS, Command, Namespace, Object, ObjectKind, PARTNERS, Reason, Refusal, check_password_hash, fold_user,
};

use super::{Catalog, Change, find};

/// The command with the names of users and groups as they are stored.
pub(super) fn folded(command: &Command) -> Cow<'_, Command> {
    if !matches!(command.kind(), ObjectKind::User | ObjectKind::Group) {
        return Cow::Borrowed(command);
    }
    let mut folded = Command { name: fold_user(&command.name), like: fold_user(&command.like), ..command.clone() };
    if !command.text("GROUPS").is_empty() {
        let groups: BTreeSet<_> = command.text("GROUPS").split(',').map(fold_user).collect();
        folded.attributes.insert("GROUPS".into(), Vec::from_iter(groups).join(",").into());
    }
    Cow::Owned(folded)
}

/// Checks the object that a DEFINE or an ALTER has made.
pub(super) fn check(object: &Object, command: &Command, catalog: &impl Catalog) -> Result<(), Refusal> {
    let exists = |keyword, kind, name| {
        let lacking =
            |refusal: Refusal| refusal.reason().because(format!("in {keyword}, {}; define it first", refusal.detail));
        find(kind, name, catalog).map(drop).map_err(lacking)
    };
    match object.kind() {
        ObjectKind::User if command.attributes.contains_key("PASSWORD") => {
            Err(Reason::ATTR_VALUE_ERROR.because("PASSWORD has not been hashed; give PWHASH in its place"))
        }
        ObjectKind::User if let Some(Err(cause)) = object.get("PWHASH").map(|it| check_password_hash(it.text())) => {
            Err(Reason::ATTR_VALUE_ERROR.because(cause))
        }
        ObjectKind::User => object.list("GROUPS").try_for_each(|group| exists("GROUPS", ObjectKind::Group, group)),
        ObjectKind::QueueManager if !command.text("CONNAUTH").is_empty() => {
            exists("CONNAUTH", ObjectKind::AuthInfo, object.text("CONNAUTH"))
        }
        _ => Ok(()),
    }
}

/// What must go before an object does, so that another of its name inherits nothing.
pub(super) fn before_deleting(object: &Object, catalog: &impl Catalog, now_ms: u64) -> Result<Vec<Change>, Refusal> {
    let (policy, name) = (catalog.policy(), object.name.as_str());
    let grants = |entity| {
        // Sorted, because the same command must always log the same records.
        let names: BTreeSet<_> = policy.grants_of(entity).map(|grant| grant.name()).collect();
        names.into_iter().map(|name| Change::Delete(Namespace::AuthorityRecord, name))
    };
    Ok(match object.kind() {
        ObjectKind::AuthInfo if catalog.queue_manager().is("CONNAUTH", name) => {
            return Err(Reason::OBJECT_IN_USE.because(format!("the queue manager's CONNAUTH names {name}")));
        }
        ObjectKind::Group if [ADMINISTRATORS, PARTNERS].contains(&name) => {
            return Err(Reason::OBJECT_IN_USE.because(format!("every queue manager has the group {name}")));
        }
        ObjectKind::Group => {
            let users = catalog.objects(Namespace::User, "").map(|(user, _)| user);
            let members = users.filter(|user| user.list("GROUPS").any(|group| group == name));
            grants(Entity::Group(name))
                .chain(members.map(|user| Change::Set(without_group(user, name, now_ms))))
                .collect()
        }
        ObjectKind::User => {
            let maps: BTreeSet<_> = policy.admitting_maps_of(name).map(|rule| rule.name.clone()).collect();
            grants(Entity::User(name))
                .chain(maps.into_iter().map(|name| Change::Delete(Namespace::ChannelRule, name)))
                .collect()
        }
        _ => Vec::new(),
    })
}

fn without_group(user: &Object, group: &str, now_ms: u64) -> Object {
    let others: Vec<_> = user.list("GROUPS").filter(|other| *other != group).collect();
    let mut user = Object { altered_ms: now_ms, ..user.clone() }.with("GROUPS", others.join(","));
    user.attributes.retain(|keyword, _| keyword != "GROUPS" || !others.is_empty());
    user
}
