//! Moves properties between the descriptor and MQRFH2 headers.

mod folder;

use std::borrow::Cow;
use std::collections::BTreeSet;

use keelmq_model::{Message, Property, check_properties};

use crate::charset::{Charset, Coding, UTF_8};
use crate::headers::chain::{Chain, Header};
use crate::headers::format::{DEAD_LETTER, EXTENSION, TRANSMISSION};
use crate::headers::layout::{self, FLAGS, FOLDER_CHARACTER_SET, RFH2};
use crate::headers::structure::Structure;

/// MQMF_SEGMENT and MQMF_LAST_SEGMENT.
const SEGMENT_FLAGS: u32 = 2 | 4;

/// A queue's `PROPCTL`: what a consumer without a message handle sees of properties.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum PropertyControl {
    /// A header, if a property is in one of the folders that JMS uses.
    #[default]
    Compatible,
    /// Nothing.
    None,
    /// A header.
    All,
    /// A header, even for a consumer with a handle.
    Force,
    /// The body as it was put. A message for such a queue must not go through [`absorb`].
    Version6,
}

impl PropertyControl {
    pub fn from_word(word: &str) -> Option<Self> {
        let words = [
            ("COMPAT", Self::Compatible),
            ("NONE", Self::None),
            ("ALL", Self::All),
            ("FORCE", Self::Force),
            ("V6COMPAT", Self::Version6),
        ];
        words.iter().find(|row| row.0.eq_ignore_ascii_case(word)).map(|row| row.1)
    }
}

/// The message as a consumer gets it. One that `takes_properties` has a message handle.
pub fn present(message: Message, control: PropertyControl, takes_properties: bool) -> Message {
    match (control, takes_properties) {
        (PropertyControl::Force, _) | (PropertyControl::All, false) => to_header(message),
        (PropertyControl::Version6, true) => message,
        (PropertyControl::Version6, false) => without_properties(message),
        (_, true) => absorb(message),
        (PropertyControl::None, false) => without_properties(absorb(message)),
        (PropertyControl::Compatible, false) => {
            let message = absorb(message);
            let is_for_jms = |property: &Property| matches!(property.path().0, "mcd" | "jms" | "usr" | "mqext");
            if message.descriptor().properties.iter().any(is_for_jms) {
                to_header(message)
            } else {
                without_properties(message)
            }
        }
    }
}

fn without_properties(mut message: Message) -> Message {
    if let Some(descriptor) = &mut message.descriptor {
        descriptor.properties.clear();
    }
    message
}

/// Turns the property folders of the MQRFH2 headers into properties, unless the descriptor has one of that name.
///
/// Other folders stay in their header. If a header is malformed, or `check_properties` would refuse the result,
/// nothing changes. Nor does a segment, since the offsets of the others count its header.
pub fn absorb(message: Message) -> Message {
    let descriptor = message.descriptor();
    if layout::find(descriptor.format.trim_end()).is_none() || descriptor.flags & SEGMENT_FLAGS != 0 {
        return message;
    }
    absorbed(&message).unwrap_or(message)
}

fn absorbed(message: &Message) -> Option<Message> {
    let mut chain = Chain::read(message).ok()?;
    let (mut properties, mut changed) = (Vec::new(), false);
    for mut header in std::mem::take(&mut chain.headers) {
        let folders = std::mem::take(&mut header.folders);
        let count = folders.len();
        for folder in folders {
            if !folder::read(&folder_text(&folder, header.folder_charset()?)?, &mut properties)? {
                header.folders.push(folder);
            }
        }
        changed |= header.folders.len() < count;
        if count == 0 || !header.folders.is_empty() || header.fields.number(FLAGS) != 0 {
            chain.headers.push(header);
        }
    }
    if !changed {
        return None;
    }
    let own: BTreeSet<_> = message.descriptor().properties.iter().map(Property::path).collect();
    properties.retain(|property| !own.contains(&property.path()));
    let message = chain.write().ok()?.with(|descriptor| descriptor.properties.append(&mut properties));
    check_properties(&message.descriptor().properties).is_ok().then_some(message)
}

/// A zero ends a folder, and anything may follow it.
pub(crate) fn folder_text(folder: &[u8], charset: Charset) -> Option<Cow<'_, str>> {
    let width = if matches!(charset, Charset::Utf16(_)) { 2 } else { 1 };
    let units = folder.chunks_exact(width).take_while(|unit| unit.iter().any(|byte| *byte != 0)).count();
    charset.decode(&folder[..units * width])
}

/// Moves the properties into an MQRFH2. It goes behind a dead-letter or transmission header, which must stay first.
///
/// Properties that `check_properties` refuses stay where they are.
pub fn to_header(message: Message) -> Message {
    let properties = &message.descriptor().properties;
    if properties.is_empty() || check_properties(properties).is_err() {
        return message;
    }
    // A header may already have properties, and a folder must not appear twice.
    let message = absorb(message);
    let behind_headers = Chain::read(&message).ok().and_then(|chain| with_folders(chain, &message));
    behind_headers.or_else(|| with_folders(Chain::unread(&message), &message)).map_or(message, without_properties)
}

fn with_folders(mut chain: Chain<'_>, message: &Message) -> Option<Message> {
    let goes_first = |header: &&Header| matches!(header.fields.layout.format, TRANSMISSION | DEAD_LETTER | EXTENSION);
    let position = chain.headers.iter().take_while(goes_first).count();
    let can_share = |header: &Header| {
        let holds_no_properties = |folder: &Cow<[u8]>| {
            folder_text(folder, Charset::Utf8).and_then(|text| folder::read(&text, &mut Vec::new())) == Some(false)
        };
        header.fields.number(FOLDER_CHARACTER_SET) == UTF_8 && header.folders.iter().all(holds_no_properties)
    };
    if !chain.headers.get(position).is_some_and(can_share) {
        let fields = Structure::new(&RFH2).with_number(FOLDER_CHARACTER_SET, UTF_8);
        chain.headers.insert(position, Header { fields, coding: Coding::NATIVE, folders: Vec::new() });
    }
    let folders = folder::write(&message.descriptor().properties).into_iter().map(|folder| folder.into_bytes().into());
    chain.headers[position].folders.splice(..0, folders);
    chain.write().ok()
}

#[cfg(test)]
mod tests;
