//! SET, DELETE and DISPLAY AUTHREC, and DISPLAY ENTAUTH.

use std::collections::BTreeSet;

use keelmq_access::{Authority, Entity, Grant, ObjectType, QUEUE_MANAGER_PROFILE, profile_matches};
use keelmq_model::{
    CLASS_PROFILE, Command, Namespace, Object, ObjectKind, Reason, Refusal, Verb, check_principal, fold_user,
};

use super::{Catalog, Change, checks, define};

/// The users and groups that a command names.
struct Named {
    users: BTreeSet<String>,
    groups: BTreeSet<String>,
}

impl Named {
    fn new(command: &Command) -> Result<Self, Refusal> {
        let names = |keyword, check: fn(&str) -> Result<(), String>| {
            let invalid = |cause| Reason::ATTR_VALUE_ERROR.because(format!("in {keyword}, {cause}"));
            let names = command.text(keyword).split_terminator(',');
            names.map(|name| check(name).map(|()| fold_user(name)).map_err(invalid)).collect::<Result<_, _>>()
        };
        Ok(Self {
            users: names("PRINCIPAL", check_principal)?,
            groups: names("GROUP", |name| ObjectKind::Group.check_name(name))?,
        })
    }

    fn entities(&self) -> impl Iterator<Item = Entity<'_>> {
        self.users.iter().map(|name| Entity::User(name)).chain(self.groups.iter().map(|name| Entity::Group(name)))
    }
}

fn needs(what: &str) -> Refusal {
    Reason::OPTIONS_ERROR.because(format!("this command needs {what}"))
}

/// The type and the profile, or object, that a command names.
fn target<'a>(command: &'a Command, keyword: &str) -> Result<(ObjectType, &'a str), Refusal> {
    match (ObjectType::from_word(command.text("OBJTYPE")), command.name.as_str()) {
        (None, _) => Err(needs("OBJTYPE")),
        (Some(r#type), name) if name.eq_ignore_ascii_case(CLASS_PROFILE) => Ok((r#type, CLASS_PROFILE)),
        (Some(r#type @ ObjectType::QueueManager), _) => Ok((r#type, QUEUE_MANAGER_PROFILE)),
        (_, "") => Err(needs(keyword)),
        (Some(r#type), name) => Ok((r#type, name)),
    }
}

/// SET or DELETE.
pub(super) fn change(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Vec<Change>, Refusal> {
    let ((r#type, profile), named) = (target(command, "PROFILE")?, Named::new(command)?);
    let (added, removed) = (command.text("AUTHADD"), command.text("AUTHRMV"));
    if named.entities().next().is_none() {
        return Err(needs("PRINCIPAL or GROUP"));
    }
    if command.verb() == Verb::Set && added.is_empty() && removed.is_empty() {
        return Err(needs("AUTHADD or AUTHRMV"));
    }
    let parse = |list| Authority::parse(list, r#type).map_err(|cause| Reason::ATTR_VALUE_ERROR.because(cause));
    // ALL does not grant CRT, but whoever revokes ALL means to leave nothing.
    let also_removed = if removed.split(',').any(|word| word == "ALL") { Authority::CRT } else { Authority::NONE };
    let (added, removed) = (parse(added)?, parse(removed)? | also_removed);
    let mut changes = Vec::new();
    for entity in named.entities() {
        let grant = Grant { r#type, profile, entity, authority: Authority::NONE };
        let old = catalog.object(Namespace::AuthorityRecord, &grant.name()).map(|found| found.0);
        match (command.verb(), old) {
            (Verb::Delete, Some(old)) => changes.push(Change::Delete(Namespace::AuthorityRecord, old.name.clone())),
            (Verb::Delete, None) if command.ignore_state => {}
            (Verb::Delete, None) => {
                let detail = format!("{} has no authority record with that PROFILE and OBJTYPE", entity.name());
                return Err(Reason::UNKNOWN_OBJECT_NAME.because(detail));
            }
            _ => {
                if old.is_none() {
                    define::check_room(catalog, changes.len())?;
                }
                let held = old.and_then(Grant::of).map_or(Authority::NONE, |old| old.authority);
                let record = Grant { authority: (held - removed) | added, ..grant }.record();
                changes.push(Change::Set(Object {
                    created_ms: old.map_or(now_ms, |old| old.created_ms),
                    altered_ms: now_ms,
                    ..record
                }));
            }
        }
    }
    Ok(changes)
}

/// Deletes the records whose profile is exactly the object's name.
pub(super) fn forget(object: &Object, catalog: &impl Catalog) -> Vec<Change> {
    let Some(r#type) = ObjectType::of(object.kind()) else { return Vec::new() };
    let prefix = Grant::prefix(r#type, &object.name);
    let records = catalog.objects(Namespace::AuthorityRecord, &prefix);
    records.map(|(record, _)| Change::Delete(Namespace::AuthorityRecord, record.name.clone())).collect()
}

/// The records that a DISPLAY AUTHREC asks for.
pub(super) fn matching<'a>(command: &Command, catalog: &'a impl Catalog) -> Result<Vec<&'a Object>, Refusal> {
    let (named, name, how) = (Named::new(command)?, command.name.as_str(), command.text("MATCH"));
    let entities: Vec<_> = match how {
        "MEMBERSHIP" => named.entities().flat_map(|entity| catalog.policy().entities(entity)).collect(),
        _ => named.entities().collect(),
    };
    let fits = |profile: &str| match profile {
        _ if name.is_empty() || name == profile => true,
        CLASS_PROFILE | QUEUE_MANAGER_PROFILE => name.eq_ignore_ascii_case(profile),
        _ => how != "EXACT" && (profile_matches(profile, name) || profile_matches(name, profile)),
    };
    let r#type = ObjectType::from_word(command.text("OBJTYPE"));
    let is_wanted = |grant: Grant| {
        r#type.is_none_or(|r#type| r#type == grant.r#type)
            && (entities.is_empty() || entities.contains(&grant.entity))
            && fits(grant.profile)
    };
    let records = catalog.objects(Namespace::AuthorityRecord, "").map(|(record, _)| record);
    Ok(records.filter(|record| Grant::of(record).is_some_and(is_wanted)).collect())
}

/// The answer to DISPLAY ENTAUTH.
pub(super) fn held(command: &Command, catalog: &impl Catalog) -> Result<Vec<Object>, Refusal> {
    checks::one_of(command, &["PRINCIPAL", "GROUP"])?;
    let ((r#type, name), named) = (target(command, "OBJNAME")?, Named::new(command)?);
    let shown_name = if r#type == ObjectType::QueueManager { &catalog.queue_manager().name } else { name };
    let shown = |entity| {
        let authority = catalog.policy().held_by(entity, r#type, name) & r#type.applicable();
        let attributes = Grant { r#type, profile: name, entity, authority }.record().attributes;
        Object { attributes, ..Object::new(ObjectKind::EntityAuthority, shown_name) }
    };
    Ok(named.entities().map(shown).collect())
}
