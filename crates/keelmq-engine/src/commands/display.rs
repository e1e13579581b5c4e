//! DISPLAY.

use std::collections::BTreeSet;
use std::time::{Duration, UNIX_EPOCH};

use keelmq_access::Principal;
use keelmq_model::attributes::{self, Condition, Setting, Type};
use keelmq_model::{Command, Namespace, Object, ObjectKind, Reason, Refusal, Value, Verb, parse_connection_list};

use super::{Catalog, RESOLVED_TOPIC, Usage, authorities, channel_rules, checks, missing, subject, users};

/// Bounds the memory of one part of an answer, and keeps it within a frame.
pub(super) const MAX_VALUES: usize = 750_000;

/// The catalog's matching objects that the principal may see, by name, each with the attributes to show.
pub(crate) fn display_part(
    command: &Command,
    principal: &Principal,
    catalog: &impl Catalog,
) -> Result<Vec<Object>, Refusal> {
    if !command.is_listing() {
        return Err(checks::unknown_command());
    }
    checks::command(command)?;
    let command = &*users::folded(command);
    let kind = command.kind();
    let status_kind = status_kind(command);
    // Cluster topics have every attribute of local ones, and more.
    let widest = status_kind.filter(|status| *status == ObjectKind::ClusterTopic).unwrap_or(kind);
    let mut condition = command.filter.as_ref().map(|filter| Condition::new(widest, filter)).transpose()?;
    let selectors = selectors(command);
    let mut chosen = chosen(command, widest)?;
    chosen.extend(condition.map(|condition| condition.attribute.keyword));
    chosen.extend(
        selectors.iter().map(|selector| selector.0).filter(|keyword| command.attributes.contains_key(*keyword)),
    );

    let statuses = match status_kind {
        Some(ObjectKind::EntityAuthority) => authorities::held(command, catalog)?,
        Some(kind) => catalog.statuses(kind, command)?,
        None => Vec::new(),
    };
    let mut matching = stored(command, catalog)?;
    if matching.is_empty() && command.text("MATCH") == "RUNCHECK" {
        return Ok(vec![channel_rules::undecided(command, catalog)]);
    }
    let named = statuses.iter().filter(|status| is_named(command, status));
    matching.extend(named.map(|status| (status, Usage::default())));
    if !catalog.policy().is_administrator(principal) {
        matching.retain(|(object, _)| catalog.policy().shows(principal, object));
    }
    if let Some(condition) = condition.take_if(|_| kind == ObjectKind::Connection) {
        matching = passing_connections(&matching, condition);
    }
    matching.retain(|(object, usage)| {
        let test = |keyword, passes: &dyn Fn(Setting) -> bool| {
            value(keyword, object, *usage).as_ref().and_then(Setting::of).is_some_and(passes)
        };
        selectors.iter().all(|(keyword, wanted)| test(keyword, &|actual| selects(keyword, wanted, actual.text())))
            && condition.is_none_or(|condition| test(condition.attribute.keyword, &|actual| condition.passes(actual)))
    });
    matching.sort_by_key(|(object, _)| &object.name);

    let most = |object: &Object| chosen.len().min(attributes::table(object.kind()).len());
    if matching.iter().map(|(object, _)| most(object)).sum::<usize>() > MAX_VALUES {
        return Err(Reason::RESOURCE_PROBLEM.because(format!(
            "{} attributes of {} objects are more than the limit of {MAX_VALUES} values; ask for fewer of either",
            chosen.len(),
            matching.len()
        )));
    }
    let shown = matching.into_iter().map(|(object, usage)| {
        let values = chosen.iter().filter_map(|keyword| Some((keyword.to_string(), value(keyword, object, usage)?)));
        let shown = Object { attributes: values.collect(), ..Object::new(object.kind(), shown_name(object)) };
        match kind {
            ObjectKind::ChannelStatus => shown.with(if is_on(command, "SAVED") { "SAVED" } else { "CURRENT" }, true),
            _ => shown,
        }
    });
    Ok(shown.collect())
}

/// A condition on a connection chooses its handles too, and one on handles chooses their connection.
fn passing_connections<'a>(parts: &[(&'a Object, Usage)], condition: Condition) -> Vec<(&'a Object, Usage)> {
    let verdict = |(part, _): &(&Object, Usage)| part.get(condition.attribute.keyword).map(|it| condition.passes(it));
    let mut passing = Vec::new();
    for connection in parts.chunk_by(|_, (next, _)| next.is("TYPE", "HANDLE")) {
        let [own, handles @ ..] = connection else { continue };
        let mut chosen = handles.iter().filter(|handle| verdict(own).or(verdict(handle)) == Some(true)).peekable();
        if verdict(own).unwrap_or(chosen.peek().is_some()) {
            passing.extend([own].into_iter().chain(chosen));
        }
    }
    passing
}

/// A record goes by its profile.
fn shown_name(object: &Object) -> &str {
    object
        .get("CHLAUTH")
        .filter(|_| object.kind() == ObjectKind::ChannelRule)
        .or(object.get("PROFILE"))
        .map_or(&object.name, Setting::text)
}

/// Whether the command's name and parameters are a question, which has been answered by the time there are objects.
fn is_question(kind: ObjectKind) -> bool {
    use ObjectKind::*;
    matches!(kind, Route | TopicStatus | ChannelRule | AuthorityRecord | EntityAuthority)
}

fn is_on(command: &Command, flag: &str) -> bool {
    command.text(flag) == "YES"
}

fn is_stored(kind: ObjectKind) -> bool {
    kind.namespace().is_some() || kind == ObjectKind::QueueManager
}

/// The display-only kind that the command asks for, alone or beside stored objects.
pub(crate) fn status_kind(command: &Command) -> Option<ObjectKind> {
    let (kind, r#type) = (command.kind(), command.text("TYPE"));
    let known = is_on(command, "CLUSINFO");
    match kind.namespace() {
        Some(Namespace::Queue) if known || r#type == "QCLUSTER" => Some(ObjectKind::ClusterQueue),
        Some(Namespace::Topic) if known || ["CLUSTER", "ALL"].contains(&r#type) => Some(ObjectKind::ClusterTopic),
        _ => (!is_stored(kind)).then_some(kind),
    }
}

/// The start of the names that the command matches, if its name is generic.
fn prefix(command: &Command) -> Option<&str> {
    if command.name.is_empty() { Some("") } else { command.name.strip_suffix('*') }
}

fn stored<'a>(command: &'a Command, catalog: &'a impl Catalog) -> Result<Vec<(&'a Object, Usage)>, Refusal> {
    let kind = command.kind();
    let idle = |records: Vec<_>| records.into_iter().map(|record| (record, Usage::default())).collect();
    match kind {
        ObjectKind::QueueManager => return Ok(vec![subject(command, catalog)?]),
        ObjectKind::ChannelRule => return channel_rules::matching(command, catalog).map(idle),
        ObjectKind::AuthorityRecord => return authorities::matching(command, catalog).map(idle),
        _ => {}
    }
    let mut found = Vec::new();
    for namespace in
        kind.namespace().into_iter().chain((kind == ObjectKind::Channel).then_some(Namespace::ClientChannel))
    {
        match prefix(command) {
            Some(prefix) => found.extend(catalog.objects(namespace, prefix)),
            None => found.extend(catalog.object(namespace, &command.name)),
        }
    }
    found.retain(|(object, _)| kind.covers(object.kind()));
    Ok(found)
}

fn is_named(command: &Command, status: &Object) -> bool {
    is_question(command.kind())
        || prefix(command).map_or(status.name == command.name, |prefix| status.name.starts_with(prefix))
}

/// The attributes by which the command selects objects, with what it wants of each.
fn selectors(command: &Command) -> Vec<(&'static str, &str)> {
    let kind = command.kind();
    if is_question(kind) {
        return Vec::new();
    }
    let rows = attributes::parameters(Verb::Display, kind).unwrap_or_default().iter();
    let selectors = rows.filter_map(|row| match (row.r#type, command.text(row.keyword), row.default.text()) {
        (Type::Flag, ..) | (_, "", "") | (Type::Choice(_), "ALL", _) | (Type::Choice(_), "", "ALL") => None,
        _ if row.keyword == "OPENTYPE" => None,
        (_, "", wanted) | (_, wanted, _) => Some((row.keyword, wanted)),
    });
    selectors.collect()
}

fn selects(keyword: &str, wanted: &str, actual: &str) -> bool {
    match (keyword, wanted.strip_suffix('*')) {
        (_, Some(prefix)) => !actual.is_empty() && actual.starts_with(prefix),
        ("SUBTYPE", _) if wanted == "USER" => actual != "PROXY",
        ("SUBID", _) => actual.eq_ignore_ascii_case(wanted),
        ("CONNAME", _) if actual != wanted => {
            let [wanted, actual] = [wanted, actual].map(|list| parse_connection_list(list).unwrap_or_default());
            wanted.iter().any(|address| actual.contains(address))
        }
        _ => actual == wanted,
    }
}

/// The attributes that a command shows or filters by.
pub(crate) fn needed_keywords(command: &Command) -> BTreeSet<&str> {
    let shown: BTreeSet<&str> = chosen(command, command.kind()).unwrap_or_default();
    shown.into_iter().chain(command.filter.as_ref().map(|filter| filter.keyword.as_str())).collect()
}

fn chosen(command: &Command, kind: ObjectKind) -> Result<BTreeSet<&'static str>, Refusal> {
    use ObjectKind::*;
    let mut chosen = BTreeSet::new();
    for keyword in &command.keywords {
        match attributes::group(kind, keyword) {
            Some(rows) => chosen.extend(rows.map(|row| row.keyword)),
            None => _ = chosen.insert(attributes::lookup(kind, keyword)?.keyword),
        }
    }
    let all = match kind {
        Route | AuthorityRecord | EntityAuthority | QueueStatistics | QueueActivity | ChannelActivity => true,
        ManagerStatus => chosen.is_empty() && command.text("TYPE") == "NATIVEHA",
        ChannelRule => false,
        ChannelStatus => false,
        QueueManager | ApplicationStatus | TopicStatus => chosen.is_empty(),
        _ => chosen.is_empty() && !command.name.ends_with('*'),
    };
    if all || command.all {
        let keywords = attributes::table(kind).iter().map(|row| row.keyword);
        chosen.extend(keywords.filter(|keyword| kind != User || !attributes::is_secret(keyword)));
    }
    chosen.extend::<&[&str]>(match kind {
        ChannelStatus => &["CHLTYPE", "CONNAME", "PROBLEM", "RQMNAME", "STATUS", "SUBSTATE", "XMITQ"],
        ClusterQueueManager => &["CHANNEL", "CLUSTER"],
        Subscription | SubscriptionStatus => &["SUBID"],
        ApplicationStatus => &["TYPE"],
        QueueStatus => &["CURDEPTH", "TYPE"],
        Connection => &["EXTCONN", "OBJNAME", "OBJTYPE", "TYPE"],
        ManagerStatus => &["ROLE", "STATUS", "TYPE"],
        TopicStatus => &["SUBID"],
        AuthInfo => &["AUTHTYPE"],
        User => &["GROUPS"],
        ChannelRule => &[
            "ADDRESS", "ADDRLIST", "CHCKCLNT", "CLNTUSER", "MCAUSER", "QMNAME", "SSLCERTI", "SSLPEER", "TYPE",
            "USERLIST", "USERSRC", "WARN",
        ],
        _ => &[],
    });
    Ok(chosen)
}

pub(crate) fn no_match(command: &Command) -> Refusal {
    let (kind, name) = (command.kind(), if command.name.is_empty() { "*" } else { &command.name });
    let narrowed = command.filter.is_some() || !command.attributes.is_empty();
    if kind == ObjectKind::ChannelRule {
        return Reason::CHLAUTH_NOT_FOUND.because(format!("none matches {name}"));
    }
    if is_stored(kind) && !narrowed && prefix(command).is_none() {
        return missing(kind, name);
    }
    let reason =
        if kind == ObjectKind::ChannelStatus { Reason::CHL_STATUS_NOT_FOUND } else { Reason::UNKNOWN_OBJECT_NAME };
    reason.because(format!(
        "no {} matches {name:.64}{}",
        kind.noun(),
        if narrowed { " and passes the filter" } else { "" }
    ))
}

fn value(keyword: &str, object: &Object, usage: Usage) -> Option<Value> {
    let attribute = attributes::find(object.kind(), keyword)?;
    Some(match keyword {
        "TOPICSTR" if object.get(RESOLVED_TOPIC).is_some() => object.get(RESOLVED_TOPIC)?.into(),
        _ if object.kind() == ObjectKind::ChannelRule && !channel_rules::has_attribute(object, keyword) => return None,
        _ if object.get(keyword).is_some() => attribute.of(object).into(),
        "TYPE" if object.kind() != ObjectKind::TopicStatus => attribute.default.into(),
        _ if !is_stored(object.kind()) => return None,
        "CURDEPTH" => usage.depth.into(),
        "IPPROCS" => usage.inputs.into(),
        "OPPROCS" => usage.outputs.into(),
        "NAMCOUNT" => (object.list("NAMES").count() as u64).into(),
        "CRDATE" => stamp(object.created_ms)[..10].into(),
        "CRTIME" => stamp(object.created_ms)[11..].into(),
        "ALTDATE" => stamp(object.altered_ms)[..10].into(),
        "ALTTIME" => stamp(object.altered_ms)[11..].into(),
        "QMID" => format!("{}_{}", object.name, stamp(object.created_ms)).into(),
        "QMNAME" if object.kind() == ObjectKind::QueueManager => object.name.as_str().into(),
        _ => attribute.default.into(),
    })
}

/// Like `2025-04-22_03.01.06`, in UTC.
pub(crate) fn stamp(time_ms: u64) -> String {
    // The end of the year 9999, past which the formatter fails.
    const LATEST_MS: u64 = 253_402_300_799_000;
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time_ms.min(LATEST_MS)));
    time.to_string().trim_end_matches('Z').replace('T', "_").replace(':', ".")
}

/// Gives a status the attributes for a date and a time. They are blank for 0.
pub(crate) fn with_time(status: Object, [date, time]: [&str; 2], time_ms: u64) -> Object {
    let stamp = if time_ms == 0 { "_".into() } else { stamp(time_ms) };
    let parts = stamp.split_once('_').unwrap_or_default();
    status.with(date, parts.0).with(time, parts.1)
}
