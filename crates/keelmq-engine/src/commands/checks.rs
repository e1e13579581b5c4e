//! What can be told from a command alone.

use keelmq_model::attributes::{self, Attribute, Setting};
use keelmq_model::{Command, ObjectKind, Reason, Refusal, Value, Verb};

pub(super) fn command(command: &Command) -> Result<(), Refusal> {
    let (verb, kind) = (command.verb(), command.kind());
    attributes::parameters(verb, kind).ok_or_else(unknown_command)?;
    options(command)?;
    for (keyword, value) in &command.attributes {
        match attributes::parameter(verb, kind, keyword) {
            Some(parameter) => _ = admit(parameter, value)?,
            None if attributes::sets_attributes(verb, kind) => {}
            None => return Err(not_taken(&format!("{:?}", format!("{keyword:.32}")))),
        }
    }
    name(command).map_err(|cause| Reason::OBJECT_NAME_ERROR.because(cause))?;
    match (verb, kind) {
        (Verb::Stop, _) if command.text("STATUS") == "STOPPED" => {
            let narrowed = ["QMNAME", "CONNAME"].into_iter().find(|keyword| !command.text(keyword).is_empty());
            narrowed.map_or(Ok(()), |keyword| Err(not_taken(&format!("{keyword} with STATUS(STOPPED)"))))
        }
        (Verb::Reset, ObjectKind::QueueManager) => one_of(command, &["TYPE"]),
        (Verb::Resolve, _) => one_of(command, &["ACTION"]),
        (Verb::Suspend | Verb::Resume, _) => one_of(command, &["CLUSTER", "CLUSNL"]),
        (Verb::Reset, ObjectKind::Cluster) => one_of(command, &["ACTION"]).and(one_of(command, &["QMNAME", "QMID"])),
        _ => Ok(()),
    }
}

pub(super) fn admit<'a>(attribute: &Attribute, value: &'a Value) -> Result<Setting<'a>, Refusal> {
    let no_value = || Reason::ATTR_VALUE_ERROR.because(format!("{} has no value", attribute.keyword));
    attribute.admit(Setting::of(value).ok_or_else(no_value)?)
}

pub(super) fn unknown_command() -> Refusal {
    Reason::FUNCTION_NOT_SUPPORTED.because("that verb does not apply to that kind of object")
}

fn name(command: &Command) -> Result<(), String> {
    let (kind, name) = (command.kind(), command.name.as_str());
    match (command.verb(), kind, name) {
        (_, ObjectKind::QueueManager, _) | (Verb::Refresh, _, "*") => Ok(()),
        (Verb::Alter | Verb::Delete | Verb::Display, ..) if !command.text("SUBID").is_empty() => {
            if name.is_empty() {
                Ok(())
            } else {
                Err("give a name or SUBID, not both".into())
            }
        }
        _ if command.is_listing() => kind.check_generic_name(name),
        _ => kind.check_name(name),
    }
}

/// An option of another verb is refused, because whoever sent it expects it to do something.
fn options(command: &Command) -> Result<(), Refusal> {
    let options = [
        ("REPLACE", command.replace, Verb::Define),
        ("LIKE", !command.like.is_empty(), Verb::Define),
        ("FORCE", command.force, Verb::Alter),
        ("PURGE", command.purge, Verb::Delete),
        ("IGNSTATE", command.ignore_state, Verb::Delete),
        ("attributes to show", !command.keywords.is_empty(), Verb::Display),
        ("ALL", command.all, Verb::Display),
        ("definitions", command.definitions, Verb::Display),
        ("WHERE", command.filter.is_some(), Verb::Display),
    ];
    let stray = options.iter().find(|(_, given, verb)| *given && *verb != command.verb());
    stray.map_or(Ok(()), |(option, ..)| Err(not_taken(option)))
}

fn not_taken(option: &str) -> Refusal {
    Reason::OPTIONS_ERROR.because(format!("this command does not take {option}"))
}

pub(super) fn one_of(command: &Command, keywords: &[&str]) -> Result<(), Refusal> {
    let both = match keywords.iter().filter(|keyword| !command.text(keyword).is_empty()).count() {
        0 => "",
        1 => return Ok(()),
        _ => ", not both",
    };
    Err(Reason::OPTIONS_ERROR.because(format!("this command needs {}{both}", keywords.join(" or "))))
}
