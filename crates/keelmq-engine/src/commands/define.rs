//! DEFINE and ALTER, and the rules that tie one attribute to another.

use keelmq_model::attributes::{self, Standing};
use keelmq_model::distinguished::Pattern;
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, parse_connection_list};

use super::initial::{complete_base_topic, new_object};
use super::{Catalog, Usage, checks, find, subject, title};

pub(crate) const MAX_OBJECTS: usize = 500_000;

pub(super) fn define(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Object, Refusal> {
    let (kind, name) = (command.kind(), &command.name);
    let template = if command.like.is_empty() {
        // If it has been deleted, the table's defaults apply.
        kind.template().and_then(|template| find(kind, template, catalog).ok())
    } else {
        let bad_name = |cause| Reason::OBJECT_NAME_ERROR.because(format!("in LIKE, {cause}"));
        kind.check_name(&command.like).map_err(bad_name)?;
        Some(find(kind, &command.like, catalog)?)
    };
    let mut new = new_object(kind, name, now_ms);
    if let Some((template, _)) = template {
        copy(template, &mut new, |standing| standing != Standing::Status);
        // Two users never share a password by accident.
        new.attributes.remove("PWHASH");
    }
    let mut new = altered(new, command, now_ms)?;
    match find(kind, name, catalog) {
        Ok(_) if !command.replace => {
            let detail = format!("{} already exists; REPLACE redefines it", title(kind, name));
            Err(Reason::OBJECT_ALREADY_EXISTS.because(detail))
        }
        Ok((old, usage)) => {
            copy(old, &mut new, |standing| standing == Standing::Status);
            new.created_ms = old.created_ms;
            if is_managed(old) && new.get("DEST").is_none() {
                new = new.with("DEST", old.text("DEST"));
            }
            check_fixed(old, &new)?;
            check_unforced(old, &new, usage)?;
            Ok(new)
        }
        Err(refusal) if refusal.reason() == Reason::OBJECT_WRONG_TYPE => Err(refusal),
        Err(_) => check_room(catalog, 0).map(|()| new),
    }
}

/// Checks that one more object fits, beside those that the command has planned already.
pub(super) fn check_room(catalog: &impl Catalog, planned: usize) -> Result<(), Refusal> {
    if catalog.object_count() + planned >= MAX_OBJECTS {
        return Err(Reason::RESOURCE_PROBLEM.because(format!("a queue manager has at most {MAX_OBJECTS} objects")));
    }
    Ok(())
}

pub(super) fn alter(command: &Command, catalog: &impl Catalog, now_ms: u64) -> Result<Object, Refusal> {
    let (old, usage) = subject(command, catalog)?;
    let new = altered(old.clone(), command, now_ms)?;
    check_fixed(old, &new)?;
    if !command.force {
        check_unforced(old, &new, usage)?;
    }
    Ok(new)
}

/// `dmpmqcfg` writes ALTER QMGR with FORCE first, and the AUTHINFO that it names later. Until then that is a copy of
/// the one in force, so nobody is let in or shut out.
pub(super) fn awaited_authinfo(
    command: &Command,
    catalog: &impl Catalog,
    now_ms: u64,
) -> Result<Option<Object>, Refusal> {
    let (kind, name) = (ObjectKind::AuthInfo, command.text("CONNAUTH"));
    if command.kind() != ObjectKind::QueueManager
        || !command.force
        || name.is_empty()
        || find(kind, name, catalog).is_ok()
    {
        return Ok(None);
    }
    let mut awaited = new_object(kind, name, now_ms);
    match find(kind, catalog.queue_manager().text("CONNAUTH"), catalog) {
        Ok((current, _)) => copy(current, &mut awaited, |standing| standing != Standing::Status),
        Err(_) => awaited = awaited.with("ADOPTCTX", "NO"),
    }
    check_room(catalog, 0).map(|()| Some(awaited))
}

fn copy(from: &Object, to: &mut Object, wanted: impl Fn(Standing) -> bool) {
    for (keyword, value) in &from.attributes {
        if attributes::find(from.kind(), keyword).is_some_and(|row| wanted(row.standing)) {
            to.attributes.insert(keyword.clone(), value.clone());
        }
    }
}

pub(super) fn altered(mut object: Object, command: &Command, now_ms: u64) -> Result<Object, Refusal> {
    for (keyword, value) in &command.attributes {
        if attributes::parameter(command.verb(), command.kind(), keyword).is_some() {
            continue;
        }
        let attribute = attributes::lookup(object.kind(), keyword)?;
        match checks::admit(attribute, value)? {
            setting if setting == attribute.default => object.attributes.remove(keyword),
            setting => object.attributes.insert(keyword.clone(), setting.into()),
        };
    }
    object.altered_ms = now_ms;
    complete_base_topic(&mut object);
    check_whole(&object).map_err(|cause| Reason::ATTR_VALUE_ERROR.because(cause))?;
    Ok(object)
}

fn check_whole(object: &Object) -> Result<(), String> {
    use ObjectKind::*;
    let has = |keyword: &str| !object.text(keyword).is_empty();
    for [one, other] in [["CLUSTER", "CLUSNL"], ["REPOS", "REPOSNL"]] {
        if has(one) && has(other) {
            return Err(format!("{one} and {other} cannot both be set; make one of them ' '"));
        }
    }
    if object.is("USAGE", "XMITQ") && (has("CLUSTER") || has("CLUSNL")) {
        return Err("a transmission queue cannot be in a cluster".into());
    }
    super::streaming::check(object)?;
    if has("CONNAME") {
        parse_connection_list(object.text("CONNAME")).map_err(|invalid| format!("in CONNAME, {invalid}"))?;
    }
    if has("SSLPEER") {
        Pattern::parse(object.text("SSLPEER")).map_err(|invalid| format!("in SSLPEER, {invalid}"))?;
    }
    let correlation = object.text("DESTCORL");
    // IBM MQ's manual writes DESTCORL(0) for none.
    if !(correlation.len().is_multiple_of(2) || correlation == "0")
        || !correlation.bytes().all(|byte| byte.is_ascii_hexdigit())
    {
        return Err("DESTCORL takes two hexadecimal digits for each byte".into());
    }
    if object.name == attributes::BASE_TOPIC && object.kind() == Topic {
        return if has("TOPICSTR") { Err("the root of the topic tree has no TOPICSTR".into()) } else { Ok(()) };
    }
    let required: &[&[&str]] = match object.kind() {
        _ if object.is_template() => &[],
        SenderChannel => &[&["CONNAME"], &["XMITQ"]],
        ServerChannel => &[&["XMITQ"]],
        RequesterChannel | ClusterSenderChannel | ClientConnectionChannel => &[&["CONNAME"]],
        Topic => &[&["TOPICSTR"]],
        Subscription if object.is("DESTCLAS", "PROVIDED") => &[&["TOPICSTR", "TOPICOBJ"], &["DEST"]],
        Subscription => &[&["TOPICSTR", "TOPICOBJ"]],
        _ => &[],
    };
    let lacking = required.iter().find(|keywords| !keywords.iter().any(|keyword| has(keyword)));
    lacking.map_or(Ok(()), |keywords| Err(format!("a {} needs {}", object.kind().noun(), keywords.join(" or "))))
}

/// Whether this is a subscription whose queue the queue manager has made.
fn is_managed(object: &Object) -> bool {
    object.is("DESTCLAS", "MANAGED") && !object.is_template()
}

fn changed<'a>(old: &Object, new: &Object, keywords: &[&'a str]) -> Option<&'a str> {
    keywords.iter().copied().find(|keyword| old.text(keyword) != new.text(keyword))
}

/// What says which publications an object stands for lasts as long as the object.
fn check_fixed(old: &Object, new: &Object) -> Result<(), Refusal> {
    let fixed: &[&str] = match old.kind() {
        _ if old.is_template() => &[],
        ObjectKind::LocalQueue if !old.is("DEFTYPE", "PREDEFINED") => &["STREAMQ"],
        ObjectKind::Topic => &["TOPICSTR"],
        ObjectKind::Subscription => &["TOPICSTR", "TOPICOBJ", "WSCHEMA", "SELECTOR", "SUBSCOPE", "DESTCLAS"],
        _ => &[],
    };
    let destination: &[&str] = if is_managed(old) { &["DEST", "DESTQMGR"] } else { &[] };
    changed(old, new, &[fixed, destination].concat()).map_or(Ok(()), |keyword| {
        let detail = format!("{keyword} cannot be changed; delete the {} and define it again", old.kind().noun());
        Err(Reason::ATTR_VALUE_ERROR.because(detail))
    })
}

/// Some attributes are read when a queue is opened or a message is put, so a change cannot hold for what is there.
fn check_unforced(old: &Object, new: &Object, usage: Usage) -> Result<(), Refusal> {
    let refuse = |state: &str, change: &str| {
        let detail = format!("{} {state}; ALTER with FORCE {change}", title(old.kind(), &old.name));
        Err(Reason::OBJECT_IN_USE.because(detail))
    };
    if usage.inputs > 1 && old.is("SHARE", "YES") && new.is("SHARE", "NO") {
        return refuse(&format!("is shared by {} handles", usage.inputs), "applies NOSHARE to later opens");
    }
    match changed(old, new, &["USAGE", "TARGET", "TARGTYPE", "RNAME", "RQMNAME", "XMITQ"]) {
        Some(keyword) if usage.inputs > 0 || usage.outputs > 0 => refuse("is open", &format!("changes {keyword}")),
        Some("USAGE") if usage.depth > 0 || usage.uncommitted => refuse("has messages", "changes USAGE"),
        _ => Ok(()),
    }
}
