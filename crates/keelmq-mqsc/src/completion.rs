//! What may come next in a command that is being typed.

use keelmq_model::attributes::{self, Attribute, Type};
use keelmq_model::{ObjectKind, Verb};

use crate::error::printable;
use crate::parameters::{self, Parameter, is_separator};
use crate::vocabulary::{Naming, OBJECT_TYPES, ObjectType, Support, VERBS, canonical};
use crate::{grammar, writer};

const OPERATORS: [&str; 12] = ["CT", "CTG", "EQ", "EX", "EXG", "GE", "GT", "LE", "LK", "LT", "NE", "NL"];

enum Offer {
    Words(Vec<String>),
    Names(ObjectKind),
}

/// Gives where the last word of `text` starts, and what could replace it. `names` lists the objects of a kind whose
/// names start with a prefix.
pub fn complete(text: &str, names: impl FnOnce(ObjectKind, &str) -> Vec<String>) -> (usize, Vec<String>) {
    let (mut command, mut word, mut open, mut is_quoted) = (0, 0, None, false);
    for (offset, character) in text.char_indices() {
        is_quoted ^= character == '\'';
        match character {
            _ if is_quoted => continue,
            ';' => (command, open) = (offset + 1, None),
            '(' => open = Some(offset),
            ')' => open = None,
            _ if is_separator(character) => {}
            _ => continue,
        }
        word = offset + character.len_utf8();
    }
    let before = parameters::split(&text[command..open.unwrap_or(word)]).unwrap_or_default();
    let values = open.map(|open| text[open + 1..word].split_whitespace().count());
    let typed = match text[word..].strip_prefix('\'') {
        Some(quoted) => quoted.replace("''", "'"),
        None => text[word..].to_ascii_uppercase(),
    };
    let mut candidates = match offer(&before, values) {
        Some(Offer::Words(words)) => words.into_iter().filter(|word| word.starts_with(&typed)).collect(),
        Some(Offer::Names(kind)) => {
            let safe = names(kind, &typed).into_iter().filter(|name| printable(name) == *name);
            safe.map(|name| written(&name, is_quoted) + ")").collect()
        }
        None => Vec::new(),
    };
    candidates.sort_unstable();
    candidates.dedup();
    (word, candidates)
}

fn written(name: &str, is_quoted: bool) -> String {
    let is_plain = name.chars().all(|it| it.is_ascii_uppercase() || it.is_ascii_digit() || "._/%".contains(it));
    if is_plain && !is_quoted { name.into() } else { writer::quoted(name) }
}

/// The verb and the kind, if KeelMQ runs such a command.
fn supported(verb: &str, object_type: &ObjectType) -> Option<(Verb, ObjectKind)> {
    let Support::Kind(kind) = object_type.support else { return None };
    let known = Verb::from_str_name(&format!("VERB_{verb}")).filter(|_| object_type.takes(verb))?;
    let needs_type = kind == ObjectKind::Channel && matches!(known, Verb::Define | Verb::Alter);
    (needs_type || attributes::parameters(known, kind).is_some()).then_some((known, kind))
}

/// Inside parentheses, `values` says how many came before, and the last of `before` is their keyword.
fn offer(before: &[Parameter], values: Option<usize>) -> Option<Offer> {
    let Some((first, rest)) = before.split_first() else {
        let has_use = |verb: &&str| *verb == "END" || OBJECT_TYPES.iter().any(|row| supported(verb, row).is_some());
        return Some(ending_in(" ", VERBS.iter().map(|synonyms| synonyms[0]).filter(has_use)));
    };
    let verb = grammar::verb(first).ok()?;
    let Some((object, rest)) = rest.split_first() else {
        let types = OBJECT_TYPES.iter().filter(|row| supported(verb, row).is_some());
        let word =
            |row: &ObjectType| format!("{}{}", row.keywords[0], if row.naming == Naming::Unnamed { ' ' } else { '(' });
        return Some(Offer::Words(types.map(word).collect()));
    };
    let mut named = OBJECT_TYPES.iter().filter(|row| row.keywords.contains(&object.name()));
    let (verb, kind) = named.find_map(|row| supported(verb, row))?;
    let kind = typed_kind(kind, rest);
    let row = |keyword| attributes::parameter(verb, kind, keyword).or_else(|| attributes::find(kind, keyword));
    Some(match (values, rest.last().map(|parameter| canonical(parameter.name()))) {
        (None, _) => {
            let mut keywords = grammar::keywords(verb, kind);
            keywords.extend(
                (kind == ObjectKind::Channel && attributes::sets_attributes(verb, kind)).then(|| "CHLTYPE".into()),
            );
            keywords.retain(|keyword| rest.iter().all(|given| given.name() != keyword));
            Offer::Words(keywords.iter().map(|keyword| format!("{keyword}{}", opening(verb, kind, keyword))).collect())
        }
        (_, None | Some("LIKE")) => Offer::Names(kind),
        (Some(0), Some("WHERE")) => ending_in(" ", attributes::table(kind).iter().map(|row| row.keyword)),
        (Some(1), Some("WHERE")) => ending_in(" ", OPERATORS),
        (_, Some(keyword)) => values_of(row(keyword)?)?,
    })
}

/// A channel's attributes depend on its type.
fn typed_kind(kind: ObjectKind, given: &[Parameter]) -> ObjectKind {
    let is_given =
        |(keyword, word)| given.iter().any(|it| it.name() == keyword && it.value().is_ok_and(|it| it.text == word));
    ObjectKind::all().find(|other| kind.covers(*other) && other.type_attribute().is_some_and(is_given)).unwrap_or(kind)
}

/// What follows a keyword.
fn opening(verb: Verb, kind: ObjectKind, keyword: &str) -> char {
    let shown = attributes::find(kind, keyword);
    let takes_value = match attributes::parameter(verb, kind, keyword).or(shown) {
        Some(_) if verb == Verb::Display && shown.is_some() => false,
        Some(row) => row.r#type != Type::Flag,
        None => ["CHLTABLE", "IGNSTATE", "LIKE", "OBJNAME", "PROFILE", "WHERE"].contains(&keyword),
    };
    if takes_value { '(' } else { ' ' }
}

fn values_of(row: &Attribute) -> Option<Offer> {
    Some(match (row.r#type, row.keyword) {
        (Type::Choice(words), _) => ending_in(")", words.iter().copied()),
        (Type::Integer { words, .. }, _) => ending_in(")", words.iter().map(|word| word.0)),
        (Type::List { words, .. }, _) => ending_in("", words.iter().copied()),
        (_, "BOQNAME" | "DEADQ" | "DEFXMITQ" | "DEST" | "INITQ" | "STREAMQ" | "TARGET" | "XMITQ") => {
            Offer::Names(ObjectKind::Queue)
        }
        (_, "MDURMDL" | "MNDURMDL") => Offer::Names(ObjectKind::ModelQueue),
        (_, "CLUSNL" | "REPOSNL") => Offer::Names(ObjectKind::Namelist),
        (_, "CONNAUTH") => Offer::Names(ObjectKind::AuthInfo),
        (_, "GROUP" | "GROUPS") => Offer::Names(ObjectKind::Group),
        (_, "PRINCIPAL") => Offer::Names(ObjectKind::User),
        (_, "PROCESS") => Offer::Names(ObjectKind::Process),
        (_, "TOPICOBJ") => Offer::Names(ObjectKind::Topic),
        _ => return None,
    })
}

fn ending_in<'a>(ending: &str, words: impl IntoIterator<Item = &'a str>) -> Offer {
    Offer::Words(words.into_iter().map(|word| format!("{word}{ending}")).collect())
}
