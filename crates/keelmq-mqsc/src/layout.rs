//! A displayed object in `runmqsc`'s two columns.

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Object, ObjectKind};

use crate::error::printable;
use crate::wording;

const COLUMN: usize = 40;
const CONNECTION_HEAD: [&str; 2] = ["EXTCONN", "TYPE"];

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

/// A text for each object, except that a connection's handles share its one.
pub(crate) fn blocks(objects: &[Object]) -> Vec<String> {
    let is_handle = |object: &Object| object.kind() == ObjectKind::Connection && object.is("TYPE", "HANDLE");
    let belongs = |one: &Object, next: &Object| {
        is_handle(next) && (&one.name, one.get("EXTCONN")) == (&next.name, next.get("EXTCONN"))
    };
    let block = |objects: &[Object]| {
        let (mut own, handles) = (objects[0].clone(), &objects[usize::from(!is_handle(&objects[0]))..]);
        if is_handle(&own) {
            own.attributes.retain(|keyword, _| CONNECTION_HEAD.contains(&keyword.as_str()));
        } else if !handles.is_empty() {
            own = own.with("TYPE", "*");
        }
        let handles = handles.iter().map(|handle| {
            let first = ["OBJNAME", "OBJTYPE"].into_iter();
            let rest = keywords(handle).filter(|it| !CONNECTION_HEAD.contains(it) && !it.starts_with("OBJ"));
            format!("\n{}", columns(first.chain(rest).filter_map(|keyword| field(handle, keyword)).collect()))
        });
        details(&own) + &handles.collect::<String>()
    };
    let shown = |objects: &[Object]| match objects {
        [object] if !is_handle(object) => details(object),
        connection => block(connection),
    };
    objects.chunk_by(belongs).map(shown).collect()
}

fn keywords(object: &Object) -> impl Iterator<Item = &str> {
    object.attributes.keys().map(String::as_str)
}

fn field(object: &Object, keyword: &str) -> Option<String> {
    let setting = Setting::of(object.attributes.get(keyword)?).unwrap_or(Setting::Text(""));
    // A newer queue manager may have attributes that this table lacks.
    let row = attributes::find(object.kind(), keyword);
    Some(row.map_or_else(|| format!("{keyword}({setting})"), |row| row.written(setting)))
}

fn details(object: &Object) -> String {
    if object.kind() == ObjectKind::ChannelRule && object.get("TYPE").is_none() {
        let user = object.text("MCAUSER");
        return message(
            "AMQ9783I",
            &format!("no record applies, so the channel's MCAUSER('{user}') or the caller's own user does"),
        );
    }
    let (id, heading, name_keyword) = wording::heading(object.kind());
    let name_keyword = if object.is("TYPE", "NATIVEHA") { "INSTANCE" } else { name_keyword };
    let mut fields = vec![format!("{name_keyword}({})", Setting::Text(&object.name))];
    // The type comes straight after the name.
    let r#type = object.kind().type_attribute();
    let leading: &[&str] = match object.kind() {
        _ if let Some((keyword, _)) = &r#type => std::slice::from_ref(keyword),
        ObjectKind::AuthInfo => &["AUTHTYPE"],
        ObjectKind::ChannelRule | ObjectKind::QueueStatus => &["TYPE"],
        ObjectKind::Connection => &CONNECTION_HEAD,
        ObjectKind::ManagerStatus => &["TYPE", "NHATYPE", "STATUS", "ROLE"],
        _ => &["CHLTYPE"],
    };
    match r#type {
        Some((keyword, word)) => fields.push(format!("{keyword}({word})")),
        None => fields.extend(leading.iter().filter_map(|keyword| field(object, keyword))),
    }
    let rest = keywords(object).filter(|keyword| *keyword != name_keyword && !leading.contains(keyword));
    fields.extend(rest.filter_map(|keyword| field(object, keyword)));
    fields.sort_by_key(|field| field.starts_with("AUTHLIST("));
    message(id, heading) + &columns(fields)
}

fn columns(fields: Vec<String>) -> String {
    let mut text = String::new();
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
