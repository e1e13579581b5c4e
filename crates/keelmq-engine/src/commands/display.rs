//! DISPLAY.

use std::collections::BTreeMap;
use std::time::{Duration, UNIX_EPOCH};

use keelmq_model::attributes::{self, Attribute, Condition, Setting};
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, Value, Verb, check_name};

use super::{Catalog, Usage, bad_name, check_options, no_queue, queue_manager, unknown_command};

/// Bounds the memory of one answer, and keeps it within a frame. Every attribute of 10,000 queues fits.
pub(super) const MAX_VALUES: usize = 750_000;

/// The matching objects, by name, each with the attributes to show.
pub(crate) fn display(command: &Command, catalog: &impl Catalog) -> Result<Vec<Object>, Refusal> {
    check_options(command)?;
    let name = &command.name;
    match (command.verb(), command.kind(), name.strip_suffix('*')) {
        (Verb::Display, ObjectKind::QueueManager, _) => {
            show(command, false, [(queue_manager(command, catalog)?, Usage::default())].into_iter())
        }
        (Verb::Display, ObjectKind::LocalQueue, Some(prefix)) => {
            if !prefix.is_empty() {
                check_name(prefix).map_err(bad_name)?;
            }
            show(command, true, catalog.queues(prefix))
        }
        (Verb::Display, ObjectKind::LocalQueue, None) => {
            check_name(name).map_err(bad_name)?;
            show(command, false, [catalog.queue(name).ok_or_else(|| no_queue(name))?].into_iter())
        }
        _ => Err(unknown_command()),
    }
}

fn show<'a>(
    command: &Command,
    generic: bool,
    objects: impl Iterator<Item = (&'a Object, Usage)>,
) -> Result<Vec<Object>, Refusal> {
    let kind = command.kind();
    let condition = command.filter.as_ref().map(|filter| Condition::new(kind, filter)).transpose()?;
    let mut chosen = BTreeMap::new();
    for keyword in &command.keywords {
        chosen.insert(keyword.as_str(), attributes::lookup(kind, keyword)?);
    }
    if command.all || (chosen.is_empty() && !generic) {
        chosen.extend(attributes::table(kind).iter().map(|attribute| (attribute.keyword, attribute)));
    }
    chosen.extend(condition.map(|condition| (condition.attribute.keyword, condition.attribute)));

    let matching: Vec<_> = objects
        .filter(|(object, usage)| {
            condition.is_none_or(|condition| {
                Setting::of(&value(condition.attribute, object, *usage)).is_some_and(|value| condition.passes(value))
            })
        })
        .collect();
    if matching.is_empty() {
        let filtered = if condition.is_some() { " and passes the filter" } else { "" };
        let name = if command.name.is_empty() { "*" } else { &command.name };
        return Err(Reason::UNKNOWN_OBJECT_NAME.because(format!("no {} matches {name}{filtered}", kind.noun())));
    }
    if matching.len() * chosen.len() > MAX_VALUES {
        return Err(Reason::RESOURCE_PROBLEM.because(format!(
            "{} attributes of {} objects are more than the limit of {MAX_VALUES} values; ask for fewer of either",
            chosen.len(),
            matching.len()
        )));
    }
    let shown = matching.into_iter().map(|(object, usage)| Object {
        kind: object.kind,
        name: object.name.clone(),
        attributes: chosen.values().map(|row| (row.keyword.into(), value(row, object, usage))).collect(),
        ..Object::default()
    });
    Ok(shown.collect())
}

fn value(attribute: &Attribute, object: &Object, usage: Usage) -> Value {
    let count = |count: u64| Setting::Integer(count.try_into().unwrap_or(i64::MAX)).into();
    let text = |text: &str| Setting::Text(text).into();
    match attribute.keyword {
        "CURDEPTH" => count(usage.depth),
        "IPPROCS" => count(usage.inputs),
        "OPPROCS" => count(usage.outputs),
        "CRDATE" => text(&stamp(object.created_ms)[..10]),
        "CRTIME" => text(&stamp(object.created_ms)[11..]),
        "ALTDATE" => text(&stamp(object.altered_ms)[..10]),
        "ALTTIME" => text(&stamp(object.altered_ms)[11..]),
        "QMID" => text(&format!("{}_{}", object.name, stamp(object.created_ms))),
        "QMNAME" => text(&object.name),
        _ => attribute.of(object).into(),
    }
}

/// Like `2025-04-22_03.01.06`, in UTC.
fn stamp(time_ms: u64) -> String {
    // The end of the year 9999, past which the formatter fails.
    const LATEST_MS: u64 = 253_402_300_799_000;
    let time = humantime::format_rfc3339_seconds(UNIX_EPOCH + Duration::from_millis(time_ms.min(LATEST_MS)));
    time.to_string().trim_end_matches('Z').replace('T', "_").replace(':', ".")
}
