//! A displayed object in `runmqsc`'s two columns.

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Object, ObjectKind};

use crate::error::printable;
use crate::wording;

const COLUMN: usize = 40;

/// One line, as a sentence.
pub(crate) fn message(id: &str, text: &str) -> String {
    format!("{id}: {}\n", printable(&sentence(text)))
}

pub(crate) fn sentence(text: &str) -> String {
    let mut text = format!("{text}{}", if text.ends_with(['?', '.']) { "" } else { "." });
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    text
}

pub(crate) fn details(object: &Object) -> String {
    if object.kind() == ObjectKind::ChannelRule && object.get("TYPE").is_none() {
        let user = object.text("MCAUSER");
        return message(
            "AMQ9783I",
            &format!("no record applies, so the channel's MCAUSER('{user}') or the caller's own user does"),
        );
    }
    let (id, heading, name_keyword) = wording::heading(object.kind());
    let mut text = message(id, heading);
    let mut fields = vec![format!("{name_keyword}({})", Setting::Text(&object.name))];
    // The type comes straight after the name.
    let type_keyword = match object.kind() {
        ObjectKind::AuthInfo => "AUTHTYPE",
        ObjectKind::ChannelRule => "TYPE",
        _ => "CHLTYPE",
    };
    let r#type = object.kind().type_attribute().or_else(|| Some((type_keyword, object.get(type_keyword)?.text())));
    fields.extend(r#type.map(|(keyword, word)| format!("{keyword}({word})")));
    let is_shown = |keyword: &str| keyword == name_keyword || r#type.is_some_and(|r#type| r#type.0 == keyword);
    for keyword in object.attributes.keys().filter(|keyword| !is_shown(keyword)) {
        let setting = object.get(keyword).unwrap_or(Setting::Text(""));
        // A newer queue manager may have attributes that this table lacks.
        let row = attributes::find(object.kind(), keyword);
        fields.push(row.map_or_else(|| format!("{keyword}({setting})"), |row| row.written(setting)));
    }
    fields.sort_by_key(|field| field.starts_with("AUTHLIST("));
    let fits = |field: &String| field.chars().count() < COLUMN - 1;
    let mut fields = fields.iter().map(|field| printable(field)).peekable();
    while let Some(first) = fields.next() {
        text += &match fields.next_if(|second| fits(&first) && fits(second)) {
            Some(second) => format!("   {first:COLUMN$}{second}\n"),
            None => format!("   {first}\n"),
        };
    }
    text
}
