//! One command's text to what it asks for, by the vocabulary and the attribute table.

use std::collections::HashSet;

use keelmq_model::attributes::{self, Attribute, Condition, InvalidValue, Setting, Standing, Type};
use keelmq_model::{Command, Filter, ObjectKind, Operator, Verb};

use crate::error::Fault;
use crate::parameters::{self, Parameter, Word};
use crate::vocabulary::{Naming, OBJECT_TYPES, ObjectType, Support, VERBS, canonical};
use crate::{Action, foreign};

pub(crate) fn parse(text: &str) -> Result<Action, Fault> {
    if text.trim_start().starts_with('*') {
        let start = text.len() - text.trim_start().len();
        return Err(Fault::new(&(start..start + 1), "a comment's * must be in the first column"));
    }
    let parameters = parameters::split(text)?;
    let Some((first, rest)) = parameters.split_first() else { return Ok(Action::Comment) };
    let verb = verb(first)?;
    let (object, rest) = match rest.split_first() {
        None if verb == "END" => return Ok(Action::End),
        None => return Err(first.fault(format!("{verb} needs a type of object"))),
        Some((extra, _)) if verb == "END" => return Err(extra.fault("nothing may follow END")),
        Some(parts) => parts,
    };
    let object_type = object_type(verb, object)?;
    check_repeats(rest)?;

    let title = format!("{verb} {}", object_type.keywords[0]);
    let support = foreign::system_object(verb, object_type, object).map_or(object_type.support, Support::NoMeaning);
    Ok(match (support, Verb::from_str_name(&format!("VERB_{verb}"))) {
        (Support::Kind(ObjectKind::Channel), Some(verb @ (Verb::Define | Verb::Alter))) => {
            return typed_channel(verb, &title, object, rest);
        }
        (Support::Kind(ObjectKind::AuthInfo), Some(Verb::Define | Verb::Alter))
            if let Some(why) = foreign::authentication(rest) =>
        {
            Action::Unsupported(format!("KeelMQ does not support {title} with {why}"))
        }
        (Support::Kind(kind), Some(verb)) if attributes::parameters(verb, kind).is_some() => {
            Action::Run(build(verb, kind, &title, object, rest)?)
        }
        (Support::Kind(_) | Support::Absent, _) => Action::Unsupported(format!("KeelMQ does not support {title}")),
        (Support::Refused(why), _) => Action::Unsupported(format!("KeelMQ does not support {title}: {why}")),
        (Support::NoMeaning(why), _) => Action::NoMeaning(format!("{title} has no meaning here: {why}")),
    })
}

pub(crate) fn verb(parameter: &Parameter) -> Result<&'static str, Fault> {
    let word = parameter.name();
    let Some(synonyms) = VERBS.iter().find(|synonyms| synonyms.contains(&word)) else {
        let fault = Fault::new(&parameter.keyword.span, format!("{word} is not a command"));
        if ["?", "HELP"].contains(&word) {
            let verbs = crate::complete("", |_, _| Vec::new()).1.concat();
            return Err(Fault { message: format!("the commands are {}", verbs.trim_end()), ..fault });
        } else if !parameter.values.is_empty() {
            return Err(Fault { message: fault.message + "; does the line before it lack a final +?", ..fault });
        }
        return Err(fault.suggesting(word, VERBS.iter().map(|synonyms| synonyms[0])));
    };
    parameter.bare()?;
    Ok(synonyms[0])
}

fn object_type(verb: &str, parameter: &Parameter) -> Result<&'static ObjectType, Fault> {
    let word = parameter.name();
    let suitable = || OBJECT_TYPES.iter().filter(|object_type| object_type.takes(verb));
    let Some(object_type) = suitable().find(|object_type| object_type.keywords.contains(&word)) else {
        let fault = Fault::new(&parameter.keyword.span, format!("{verb} does not apply to {word}"));
        let meant = if matches!(word, "QUEUE" | "Q") { "QLOCAL" } else { word };
        return Err(fault.suggesting(meant, suitable().map(|object_type| object_type.keywords[0])));
    };
    match object_type.naming {
        Naming::Named if parameter.values.is_empty() => {
            return Err(parameter.fault(format!("{word} needs a name in parentheses")));
        }
        Naming::Unnamed => parameter.bare()?,
        Naming::Named | Naming::Optional => {}
    }
    Ok(object_type)
}

fn check_repeats(parameters: &[Parameter]) -> Result<(), Fault> {
    let mut seen = HashSet::new();
    for parameter in parameters {
        let keyword = canonical(parameter.name());
        let positive = keyword.strip_prefix("NO").filter(|_| parameter.values.is_empty()).unwrap_or(keyword);
        if !seen.insert(positive) {
            return Err(parameter.fault(format!("{positive} is given twice")));
        }
    }
    Ok(())
}

/// DEFINE or ALTER CHANNEL, whose attributes depend on its CHLTYPE.
fn typed_channel(verb: Verb, title: &str, object: &Parameter, rest: &[Parameter]) -> Result<Action, Fault> {
    let Some(parameter) = rest.iter().find(|parameter| parameter.name() == "CHLTYPE") else {
        return Err(object.fault(format!("{title} needs CHLTYPE")));
    };
    let word = parameter.value()?;
    let title = format!("{title} with CHLTYPE({})", word.text);
    let types =
        || ObjectKind::all().filter(|kind| kind.is_channel()).filter_map(|kind| Some((kind, kind.type_attribute()?.1)));
    match types().find(|(_, r#type)| *r#type == word.text) {
        Some((kind, _)) => build(verb, kind, &title, object, rest).map(Action::Run),
        None if ["AMQP", "MQTT"].contains(&&*word.text) => {
            Ok(Action::Unsupported(format!("KeelMQ does not support {title}")))
        }
        None => {
            let fault = Fault::new(&word.span, format!("{} is not a type of channel", word.text)).with_id(Fault::VALUE);
            Err(fault.suggesting(&word.text, types().map(|(_, r#type)| r#type)))
        }
    }
}

/// The keywords of a command that are neither attributes nor parameters.
fn options(verb: Verb, kind: ObjectKind) -> &'static [&'static str] {
    match (verb, kind) {
        (Verb::Set, ObjectKind::AuthorityRecord) => &["PROFILE"],
        (Verb::Delete, ObjectKind::AuthorityRecord) => &["PROFILE", "IGNSTATE"],
        (Verb::Display, ObjectKind::AuthorityRecord) => &["PROFILE", "ALL", "WHERE"],
        (Verb::Display, ObjectKind::EntityAuthority) => &["OBJNAME", "ALL"],
        (Verb::Define, _) => &["LIKE", "REPLACE", "NOREPLACE"],
        (Verb::Alter, _) => &["FORCE"],
        (Verb::Delete, ObjectKind::LocalQueue) => &["PURGE", "NOPURGE", "IGNSTATE"],
        (Verb::Delete, _) if kind.is_channel() => &["CHLTABLE", "IGNSTATE"],
        (Verb::Delete, _) => &["IGNSTATE"],
        (Verb::Display, ObjectKind::QueueManager) => &["ALL"],
        (Verb::Display, _) => &["ALL", "WHERE"],
        _ => &[],
    }
}

fn build(verb: Verb, kind: ObjectKind, title: &str, object: &Parameter, rest: &[Parameter]) -> Result<Command, Fault> {
    let mut command = Command { verb: verb.into(), kind: kind.into(), ..Command::default() };
    let by_id = object.values.is_empty() && rest.iter().any(|parameter| parameter.name() == "SUBID");
    if !by_id
        && (!matches!(kind, ObjectKind::QueueManager | ObjectKind::ManagerStatus) && !kind.is_security()
            || !object.values.is_empty())
    {
        command.name = name(verb, kind, object.value()?)?;
    }
    // A DISPLAY TOPIC can show cluster topics, which have more attributes.
    let shown = if kind == ObjectKind::Topic { ObjectKind::ClusterTopic } else { kind };
    let clustered = rest.iter().any(|parameter| ["CLUSINFO", "TYPE"].contains(&parameter.name()));
    let table = if verb == Verb::Display && clustered { shown } else { kind };
    for parameter in rest {
        let keyword = match canonical(parameter.name()) {
            "TYPE" if verb == Verb::Display && kind == ObjectKind::Channel => "CHLTYPE",
            keyword => keyword,
        };
        let bare = parameter.values.is_empty();
        // In a DISPLAY, a keyword selects objects if it has a value, and is shown if it has none.
        let taken = attributes::parameter(verb, kind, keyword)
            .filter(|row| verb != Verb::Display || !bare || row.r#type == Type::Flag);
        match (verb, taken, attribute(table, keyword)) {
            _ if options(verb, kind).contains(&keyword) => option(&mut command, table, parameter)?,
            (_, Some(row), _) => set(&mut command, row, parameter)?,
            (Verb::Display, _, row) if row.is_some() || attributes::group(kind, keyword).is_some() => {
                parameter.bare()?;
                command.keywords.push(row.map_or(keyword, |row| row.keyword).into());
            }
            (Verb::Define | Verb::Alter, ..) if restates_type(kind, parameter) => {}
            (.., Some(row)) if attributes::sets_attributes(verb, kind) => set(&mut command, row, parameter)?,
            (Verb::Display, ..) if foreign::is_never_shown(kind, parameter) => {}
            _ if foreign::is_local_scope(parameter) => {}
            _ => {
                let fault = Fault::new(&parameter.keyword.span, format!("{title} does not take {}", parameter.name()));
                return Err(fault.suggesting(parameter.name(), keywords(verb, kind)));
            }
        }
    }
    Ok(command)
}

fn restates_type(kind: ObjectKind, parameter: &Parameter) -> bool {
    parameter.value().is_ok_and(|word| kind.type_attribute() == Some((parameter.name(), &word.text)))
}

fn name(verb: Verb, kind: ObjectKind, word: &Word) -> Result<String, Fault> {
    let is_topic = matches!(kind, ObjectKind::TopicString | ObjectKind::TopicStatus);
    let name = if is_topic { &word.text } else { word.text.trim_end_matches(' ') };
    let checked = match (verb, name) {
        (Verb::Refresh, "*") => Ok(()),
        _ if verb == Verb::Display || kind == ObjectKind::QueueStatistics => kind.check_generic_name(name),
        _ => kind.check_name(name).map_err(|cause| {
            if name.ends_with('*') && kind != ObjectKind::AuthorityRecord && kind != ObjectKind::ChannelRule {
                "only DISPLAY takes a generic name".into()
            } else {
                cause
            }
        }),
    };
    checked.map(|()| name.into()).map_err(|cause| Fault::new(&word.span, cause))
}

/// Finds a flag by either of its keywords.
fn attribute(kind: ObjectKind, keyword: &str) -> Option<&'static Attribute> {
    attributes::find(kind, keyword)
        .or_else(|| attributes::find(kind, keyword.strip_prefix("NO")?).filter(|row| row.r#type == Type::Flag))
}

/// All that may follow a command's object.
pub(crate) fn keywords(verb: Verb, kind: ObjectKind) -> Vec<String> {
    let mut candidates: Vec<String> = options(verb, kind).iter().map(|option| option.to_string()).collect();
    candidates.extend(attributes::parameters(verb, kind).unwrap_or_default().iter().map(|row| row.keyword.into()));
    for row in attributes::table(kind) {
        if verb == Verb::Display || (attributes::sets_attributes(verb, kind) && row.standing != Standing::Status) {
            candidates.push(row.keyword.into());
            candidates.extend((row.r#type == Type::Flag).then(|| row.written(Setting::flag(false))));
        }
    }
    candidates
}

/// Applies one of [`options`].
fn option(command: &mut Command, table: ObjectKind, parameter: &Parameter) -> Result<(), Fault> {
    match parameter.name() {
        "LIKE" => command.like = name(command.verb(), command.kind(), parameter.value()?)?,
        "PROFILE" | "OBJNAME" => command.name = name(command.verb(), command.kind(), parameter.value()?)?,
        "WHERE" => command.filter = Some(filter(table, parameter).map_err(|fault| fault.with_id(Fault::FILTER))?),
        "IGNSTATE" => command.ignore_state = parameter.either("YES", "NO")?,
        "CHLTABLE" => {
            let client = parameter.either("CLNTTBL", "QMGRTBL")?;
            command.set_kind(if client { ObjectKind::ClientConnectionChannel } else { ObjectKind::Channel });
        }
        keyword => {
            parameter.bare()?;
            command.replace |= keyword == "REPLACE";
            command.force |= keyword == "FORCE";
            command.purge |= keyword == "PURGE";
            command.all |= keyword == "ALL";
        }
    }
    Ok(())
}

fn set(command: &mut Command, attribute: &Attribute, parameter: &Parameter) -> Result<(), Fault> {
    if attribute.standing == Standing::Status {
        return Err(parameter.fault(format!("{} is read-only", attribute.keyword)));
    }
    let value = match (attribute.r#type, parameter.values.as_slice()) {
        (Type::Flag, _) => {
            parameter.bare()?;
            Setting::flag(parameter.name() == attribute.keyword).into()
        }
        (_, [word])
            if command.kind() == ObjectKind::User && attributes::is_secret(attribute.keyword) && !word.is_quoted() =>
        {
            return Err(parameter
                .fault(format!("put the value of {} in quotes, or it is folded to upper case", attribute.keyword)));
        }
        (_, values @ [first, .., last]) if takes_several(attribute) => {
            let items: Vec<_> = values.iter().map(|value| value.text.trim_end_matches(' ')).collect();
            let word = Word { text: items.join(","), span: first.span.start..last.span.end };
            checked(attribute, Setting::Text(&word.text), &word)?.into()
        }
        (Type::Choice(words), [word]) if words.contains(&"QLOCAL") => {
            let synonym = OBJECT_TYPES.iter().find(|object_type| object_type.keywords.contains(&&*word.text));
            let text = synonym.map_or(&*word.text, |object_type| object_type.keywords[0]);
            checked(attribute, Setting::Text(text), word)?.into()
        }
        _ => {
            let word = parameter.value()?;
            checked(attribute, typed(attribute, word), word)?.into()
        }
    };
    command.attributes.insert(attribute.keyword.into(), value);
    Ok(())
}

/// A channel has lists of exits, each with its data.
fn takes_several(attribute: &Attribute) -> bool {
    const EXITS: [&str; 6] = ["MSGDATA", "MSGEXIT", "RCVDATA", "RCVEXIT", "SENDDATA", "SENDEXIT"];
    matches!(attribute.r#type, Type::List { .. } | Type::Items { .. }) || EXITS.contains(&attribute.keyword)
}

fn typed<'a>(attribute: &Attribute, word: &'a Word) -> Setting<'a> {
    match (attribute.r#type, word.text.parse()) {
        (Type::Integer { .. }, Ok(number)) => Setting::Integer(number),
        _ => Setting::Text(&word.text),
    }
}

fn checked<'a>(attribute: &Attribute, setting: Setting<'a>, word: &Word) -> Result<Setting<'a>, Fault> {
    attribute.check(setting).map_err(|invalid| {
        let fault = Fault::new(&word.span, invalid.to_string()).with_id(Fault::VALUE);
        match invalid {
            InvalidValue::TooLong { .. } => fault.with_id(Fault::LENGTH),
            InvalidValue::Mismatch(_, Type::Choice(words) | Type::List { words, .. }) => {
                fault.suggesting(&word.text, words)
            }
            _ => fault,
        }
    })
}

fn filter(kind: ObjectKind, parameter: &Parameter) -> Result<Filter, Fault> {
    let [keyword, operator, value] = parameter.values.as_slice() else {
        return Err(parameter.fault("WHERE takes an attribute, an operator and a value, as in WHERE(CURDEPTH GT 0)"));
    };
    let attribute = attributes::lookup(kind, canonical(&keyword.text)).map_err(|refusal| {
        let keywords = attributes::table(kind).iter().map(|row| row.keyword);
        Fault::new(&keyword.span, refusal.detail).suggesting(&keyword.text, keywords)
    })?;
    let operator = Operator::from_str_name(&format!("OPERATOR_{}", operator.text)).ok_or_else(|| {
        Fault::new(&operator.span, "the operators are LT, GT, EQ, NE, LE, GE, LK, NL, CT, EX, CTG and EXG")
    })?;
    let value = Some(typed(attribute, value).into());
    let filter = Filter { keyword: attribute.keyword.into(), operator: operator.into(), value };
    Condition::new(kind, &filter).map_err(|refusal| parameter.fault(refusal.detail))?;
    Ok(filter)
}
