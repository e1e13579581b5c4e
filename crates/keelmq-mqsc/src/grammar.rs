//! One command's text to what it asks for, by the vocabulary and the attribute table.

use std::collections::HashSet;

use keelmq_model::attributes::{self, Attribute, Condition, InvalidValue, Setting, Standing, Type};
use keelmq_model::{Command, Filter, ObjectKind, Operator, Verb, check_name};

use crate::Action;
use crate::error::Fault;
use crate::parameters::{self, Parameter, Word};
use crate::vocabulary::{Naming, OBJECT_TYPES, ObjectType, Support, VERBS, canonical};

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
    Ok(match (object_type.support, Verb::from_str_name(&format!("VERB_{verb}"))) {
        (Support::Kind(kind), Some(verb)) => return build(verb, kind, &title, object, rest),
        (Support::Kind(_) | Support::Absent, _) => Action::Unsupported(format!("KeelMQ does not support {title}")),
        (Support::Refused(why), _) => Action::Unsupported(format!("KeelMQ does not support {title}: {why}")),
        (Support::NoMeaning(why), _) => Action::NoMeaning(format!("{title} has no meaning here: {why}")),
    })
}

fn verb(parameter: &Parameter) -> Result<&'static str, Fault> {
    let word = parameter.name();
    let Some(synonyms) = VERBS.iter().find(|synonyms| synonyms.contains(&word)) else {
        let fault = Fault::new(&parameter.keyword.span, format!("{word} is not a command"));
        if !parameter.values.is_empty() {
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

/// The keywords of a command other than attributes.
fn options(verb: Verb, kind: ObjectKind) -> &'static [&'static str] {
    match (verb, kind) {
        (Verb::Define, _) => &["LIKE", "REPLACE", "NOREPLACE"],
        (Verb::Alter, _) => &["FORCE"],
        (Verb::Delete, _) => &["PURGE", "NOPURGE", "IGNSTATE", "AUTHREC"],
        (Verb::Display, ObjectKind::QueueManager) => &["ALL", "CHINIT", "CLUSTER", "EVENT", "PUBSUB", "SYSTEM"],
        (Verb::Display, _) => &["ALL", "WHERE", "CLUSINFO"],
        (Verb::Clear | Verb::Unspecified, _) => &[],
    }
}

fn build(verb: Verb, kind: ObjectKind, title: &str, object: &Parameter, rest: &[Parameter]) -> Result<Action, Fault> {
    let mut command = Command { verb: verb.into(), kind: kind.into(), ..Command::default() };
    if kind != ObjectKind::QueueManager {
        command.name = name(object.value()?, verb == Verb::Display)?;
    }
    // Reported last, so that a syntax error anywhere comes first.
    let mut unsupported = None;
    for parameter in rest {
        let keyword = canonical(parameter.name());
        let supported = if options(verb, kind).contains(&keyword) {
            option(&mut command, parameter)?
        } else {
            match (verb, attribute(kind, keyword)) {
                (Verb::Display, Some(attribute)) => choose(&mut command, attribute, parameter)?,
                (Verb::Define | Verb::Alter, Some(attribute)) => {
                    set(&mut command, attribute, parameter)?;
                    true
                }
                _ => return Err(unknown_keyword(&command, title, &parameter.keyword)),
            }
        };
        if !supported {
            let value = parameter.values.first().map(|value| format!("({})", value.text)).unwrap_or_default();
            unsupported.get_or_insert(format!("KeelMQ does not support {title} with {keyword}{value}"));
        }
    }
    Ok(unsupported.map_or(Action::Run(command), Action::Unsupported))
}

fn name(word: &Word, may_be_generic: bool) -> Result<String, Fault> {
    let name = word.text.trim_end_matches(' ');
    let checked = match name.strip_suffix('*') {
        Some(_) if !may_be_generic => Err("only DISPLAY takes a generic name".into()),
        Some("") => Ok(()),
        Some(prefix) => check_name(prefix),
        None => check_name(name),
    };
    checked.map(|()| name.into()).map_err(|cause| Fault::new(&word.span, cause))
}

/// Finds a flag by either of its keywords.
fn attribute(kind: ObjectKind, keyword: &str) -> Option<&'static Attribute> {
    attributes::find(kind, keyword)
        .or_else(|| attributes::find(kind, keyword.strip_prefix("NO")?).filter(|row| row.r#type == Type::Flag))
}

fn unknown_keyword(command: &Command, title: &str, word: &Word) -> Fault {
    let (verb, kind) = (command.verb(), command.kind());
    let mut candidates: Vec<String> = options(verb, kind).iter().map(|option| option.to_string()).collect();
    for row in attributes::table(kind) {
        if verb == Verb::Display || (matches!(verb, Verb::Define | Verb::Alter) && row.standing != Standing::Status) {
            candidates.push(row.keyword.into());
            candidates.extend((row.r#type == Type::Flag).then(|| row.written(Setting::flag(false))));
        }
    }
    Fault::new(&word.span, format!("{title} does not take {}", word.text)).suggesting(&word.text, candidates)
}

/// Applies one of [`options`], and says whether it is supported.
fn option(command: &mut Command, parameter: &Parameter) -> Result<bool, Fault> {
    match parameter.name() {
        "LIKE" => command.like = name(parameter.value()?, false)?,
        "WHERE" => command.filter = Some(filter(command.kind(), parameter).map_err(|f| f.with_id(Fault::FILTER))?),
        "IGNSTATE" => command.ignore_state = parameter.yes_or_no()?,
        // There are no authority records to keep or delete.
        "AUTHREC" => _ = parameter.yes_or_no()?,
        keyword => {
            parameter.bare()?;
            match keyword {
                "REPLACE" => command.replace = true,
                "FORCE" => command.force = true,
                "PURGE" => command.purge = true,
                "ALL" => command.all = true,
                "NOREPLACE" | "NOPURGE" => {}
                _ => return Ok(false),
            }
        }
    }
    Ok(true)
}

/// Takes an attribute in a DISPLAY, and says whether that use of it is supported.
fn choose(command: &mut Command, attribute: &Attribute, parameter: &Parameter) -> Result<bool, Fault> {
    // With a value, these few select objects.
    match (attribute.keyword, parameter.values.as_slice()) {
        ("TYPE", [value]) if value.text == "ALL" => Ok(true),
        ("TYPE", [value]) => {
            let object_type = OBJECT_TYPES.iter().find(|object_type| object_type.keywords.contains(&&*value.text));
            let text = object_type.map_or(&*value.text, |object_type| object_type.keywords[0]);
            Ok(checked(attribute, Setting::Text(text), value)? == attribute.default)
        }
        ("CLUSTER" | "CLUSNL" | "STGCLASS" | "CFSTRUCT" | "QSGDISP", [_]) => Ok(false),
        _ => {
            parameter.bare()?;
            command.keywords.push(attribute.keyword.into());
            Ok(true)
        }
    }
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
        // A few choices are combinations of words.
        (Type::Choice(_), values @ [first, .., last]) => {
            let mut texts: Vec<_> = values.iter().map(|value| value.text.as_str()).collect();
            texts.sort_unstable();
            let word = Word { text: texts.join(","), span: first.span.start..last.span.end };
            checked(attribute, Setting::Text(&word.text), &word)?.into()
        }
        _ => {
            let word = parameter.value()?;
            checked(attribute, typed(attribute, word), word)?.into()
        }
    };
    command.attributes.insert(attribute.keyword.into(), value);
    Ok(())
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
            InvalidValue::Mismatch(_, Type::Choice(words)) => fault.suggesting(&word.text, words),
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
    let operator = Operator::from_str_name(&format!("OPERATOR_{}", operator.text))
        .ok_or_else(|| Fault::new(&operator.span, "the operators are LT, GT, EQ, NE, LE, GE, LK and NL"))?;
    let value = Some(typed(attribute, value).into());
    let filter = Filter { keyword: attribute.keyword.into(), operator: operator.into(), value };
    Condition::new(kind, &filter).map_err(|refusal| parameter.fault(refusal.detail))?;
    Ok(filter)
}
