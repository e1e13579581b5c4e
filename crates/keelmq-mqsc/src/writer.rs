//! A command that defines, changes or deletes an object, as MQSC that reads back the same.

use keelmq_model::attributes::{self, Attribute, Setting, Type};
use keelmq_model::{Command, ObjectKind, QUEUE_MANAGER_INSERT, Verb};

use crate::LINE_CHARACTERS;
use crate::vocabulary::{OBJECT_TYPES, Support};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Style {
    /// An attribute on each line.
    Lines,
    /// A command on each line, as far as it fits.
    OneLine,
}

/// `None` if MQSC cannot say it, as when an application has put a line break in a selector.
pub fn write(command: &Command, style: Style) -> Option<String> {
    let parts = parts(command)?;
    let keeps_partner = command.kind() == ObjectKind::ClusterSenderChannel;
    let folded = |width, (index, part): (usize, &String)| {
        let insert =
            part.find(QUEUE_MANAGER_INSERT).filter(|_| keeps_partner && index == 0 && command.name.contains('+'));
        fold(part, width, insert)
    };
    let text = match style {
        Style::Lines => parts.iter().enumerate().map(|part| folded(110, part)).collect::<Vec<_>>().join(" +\n   "),
        Style::OneLine => folded(LINE_CHARACTERS - 8, (0, &parts.join(" "))),
    };
    (crate::command(&text).as_ref() == Ok(command)).then(|| text + "\n")
}

/// The verb with its object, and then each parameter.
fn parts(command: &Command) -> Option<Vec<String>> {
    let (verb, kind, name) = (command.verb(), command.kind(), quoted(&command.name));
    let family = if kind.is_channel() { ObjectKind::Channel } else { kind };
    let object_type = OBJECT_TYPES.iter().find(|row| matches!(row.support, Support::Kind(of) if of == family))?;
    let start = format!("{} {}", verb.as_str_name().trim_start_matches("VERB_"), object_type.keywords[0]);
    let mut parts = match (kind, kind.type_attribute()) {
        (ObjectKind::QueueManager, _) => vec![start],
        (ObjectKind::AuthorityRecord, _) => vec![start, format!("PROFILE({name})")],
        (ObjectKind::ClientConnectionChannel, _) if verb == Verb::Delete => {
            vec![format!("{start}({name})"), "CHLTABLE(CLNTTBL)".into()]
        }
        (_, Some(("CHLTYPE", word))) => vec![format!("{start}({name})"), format!("CHLTYPE({word})")],
        _ => vec![format!("{start}({name})")],
    };
    let mut given: Vec<_> = command.attributes.iter().collect();
    given.sort_by_key(|(keyword, _)| match keyword.as_str() {
        "AUTHTYPE" | "TYPE" => 0,
        "ACTION" | "AUTHADD" => 2,
        _ => 1,
    });
    for (keyword, value) in given {
        let row = attributes::parameter(verb, kind, keyword).or_else(|| attributes::find(kind, keyword))?;
        parts.push(parameter(row, Setting::of(value)?));
    }
    parts.extend(command.replace.then(|| "REPLACE".into()));
    parts.extend(command.ignore_state.then(|| "IGNSTATE(YES)".into()));
    Some(parts)
}

pub(crate) fn parameter(row: &Attribute, setting: Setting<'_>) -> String {
    let value = match (row.r#type, setting) {
        (_, Setting::Text("")) => "' '".into(),
        (Type::Text { .. } | Type::Name, Setting::Text(text)) => quoted(text),
        (Type::List { words: [], .. } | Type::Items { .. }, _) => {
            setting.items().map(quoted).collect::<Vec<_>>().join(",")
        }
        _ => return row.written(setting),
    };
    format!("{}({value})", row.keyword)
}

pub(crate) fn quoted(text: &str) -> String {
    format!("'{}'", text.replace('\'', "''"))
}

/// Breaks the text into lines of `width` characters, and inside whatever would be read as an insert, except for the
/// one at `insert`.
fn fold(text: &str, width: usize, insert: Option<usize>) -> String {
    // In the first column, these would start a comment, or be dropped.
    const NOT_FIRST: [char; 2] = ['*', '\u{feff}'];
    let (mut folded, mut column) = (String::new(), 0);
    for (offset, character) in text.char_indices() {
        folded.push(character);
        column += 1;
        let rest = &text[offset + character.len_utf8()..];
        let opens_insert = character == '+' && insert != Some(offset) && {
            let after = rest.trim_start_matches(|it: char| it.is_ascii_alphanumeric() || it == '_');
            // The plus sign of a break could end one too.
            after.len() < rest.len() && (after.starts_with('+') || after.starts_with(NOT_FIRST))
        };
        if opens_insert || (column >= width && !rest.is_empty()) {
            folded += if rest.starts_with(NOT_FIRST) { "+\n " } else { "-\n" };
            column = 0;
        }
    }
    folded
}
