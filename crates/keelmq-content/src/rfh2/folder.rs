//! The XML of a folder of properties.

use keelmq_model::{Property, PropertyValue, canonical_property_name, limits};
use quick_xml::Reader;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::{BytesStart, Event};

/// These hold properties without saying so. JMS expects the first three in this order.
const PROPERTY_FOLDERS: [&str; 15] = [
    "mcd",
    "jms",
    "usr",
    "ibm",
    "mq",
    "mq_svc",
    "mq_usr",
    "mqema",
    "mqext",
    "mqps",
    "mqpse",
    "mqtt",
    "sib",
    "sib_context",
    "sib_usr",
];

/// Each value of the `dt` attribute, with the model's name for the type.
const TYPES: [(&str, &str); 10] = [
    ("string", "string"),
    ("boolean", "boolean"),
    ("bin.hex", "bytes"),
    ("i1", "int8"),
    ("i2", "int16"),
    ("i4", "int32"),
    ("i8", "int64"),
    ("int", "int64"),
    ("r4", "float"),
    ("r8", "double"),
];

/// The outer `None` is for malformed attributes.
fn attribute(element: &BytesStart<'_>, name: &str) -> Option<Option<String>> {
    Some(element.try_get_attribute(name).ok()?.map(|attribute| attribute.value.into_owned()))
}

fn is_blank(text: &str) -> bool {
    text.trim_ascii().is_empty()
}

/// Adds the folder's properties, and says whether it is a folder of properties at all. Gives nothing if it is malformed.
pub(super) fn read(xml: &str, properties: &mut Vec<Property>) -> Option<bool> {
    let mut reader = Reader::from_str(xml.trim_ascii());
    reader.config_mut().expand_empty_elements = true;
    let Event::Start(folder) = reader.read_event().ok()? else { return Some(false) };
    let mut path = String::from(folder.name().0);
    if !PROPERTY_FOLDERS.contains(&path.as_str()) && attribute(&folder, "content")?.as_deref() != Some("properties") {
        return Some(false);
    }
    if path.contains('.') {
        return None;
    }
    // The innermost open element, for as long as it has no children.
    let mut leaf = None;
    let mut text = String::new();
    loop {
        match reader.read_event().ok()? {
            Event::Start(element) => {
                let name = element.name().0;
                if !is_blank(&text) || name.contains('.') || path.len() + name.len() > 4 + limits::PROPERTY_NAME_BYTES {
                    return None;
                }
                path.extend([".", name]);
                text.clear();
                leaf = Some(element);
            }
            Event::End(_) => {
                match leaf.take() {
                    Some(_) if properties.len() == limits::PROPERTIES => return None,
                    Some(leaf) => properties.push(Property::new(canonical_property_name(&path), value(&leaf, &text)?)),
                    None if is_blank(&text) => {}
                    None => return None,
                }
                text.clear();
                match path.rfind('.') {
                    Some(dot) => path.truncate(dot),
                    None => return matches!(reader.read_event(), Ok(Event::Eof)).then_some(true),
                }
            }
            Event::Text(piece) => text.push_str(&piece),
            Event::CData(piece) => text.push_str(&piece),
            // XML has no way to write a zero, which a string may hold all the same.
            Event::GeneralRef(reference) if &*reference == "#0" => text.push('\0'),
            Event::GeneralRef(reference) => match reference.resolve_char_ref().ok()? {
                Some(character) => text.push(character),
                None => text.push_str(resolve_xml_entity(&reference)?),
            },
            Event::Comment(_) => {}
            _ => return None,
        }
    }
}

fn value(element: &BytesStart<'_>, text: &str) -> Option<PropertyValue> {
    if matches!(attribute(element, "xsi:nil")?.as_deref(), Some("true" | "1")) {
        return is_blank(text).then_some(PropertyValue::NULL);
    }
    let data_type = attribute(element, "dt")?;
    let row = TYPES.iter().find(|row| row.0.eq_ignore_ascii_case(data_type.as_deref().unwrap_or("string")))?;
    PropertyValue::parse(row.1, text).ok()
}

/// The folders for valid properties, each padded to a multiple of four bytes.
pub(super) fn write(properties: &[Property]) -> Vec<String> {
    let mut entries: Vec<_> = properties
        .iter()
        .map(|property| {
            let (folder, rest) = property.path();
            let rank = PROPERTY_FOLDERS.iter().position(|known| *known == folder).unwrap_or(usize::MAX);
            let mut groups: Vec<_> = std::iter::once(folder).chain(rest.split('.')).collect();
            let name = groups.pop().unwrap_or_default();
            (rank, groups, name, property.value())
        })
        .collect();
    entries.sort_by(|left, right| (left.0, &left.1).cmp(&(right.0, &right.1)));

    let folders = entries.chunk_by(|left, right| left.1[0] == right.1[0]).map(|entries| {
        let mut xml = String::new();
        let mut open: &[&str] = &[];
        for (rank, groups, name, value) in entries {
            let shared = open.iter().zip(groups).take_while(|(open, group)| open == group).count();
            close(&open[shared..], &mut xml);
            for group in &groups[shared..] {
                let must_say_so = xml.is_empty() && *rank == usize::MAX;
                xml.extend(["<", group, if must_say_so { " content='properties'>" } else { ">" }]);
            }
            open = groups;
            write_element(name, value, &mut xml);
        }
        close(open, &mut xml);
        xml.push_str(&" ".repeat(xml.len().next_multiple_of(4) - xml.len()));
        xml
    });
    folders.collect()
}

fn close(elements: &[&str], xml: &mut String) {
    xml.extend(elements.iter().rev().flat_map(|name| ["</", name, ">"]));
}

fn write_element(name: &str, value: &PropertyValue, xml: &mut String) {
    xml.extend(["<", name]);
    match TYPES.iter().find(|row| row.1 == value.type_name()) {
        None => xml.push_str(" xsi:nil='true'>"),
        Some(("string", _)) => xml.push('>'),
        Some((data_type, _)) => xml.extend([" dt='", data_type, "'>"]),
    }
    match value {
        PropertyValue::Null(_) => {}
        PropertyValue::Boolean(value) => xml.push(if *value { '1' } else { '0' }),
        PropertyValue::Bytes(bytes) => xml.push_str(&hex::encode_upper(bytes)),
        PropertyValue::String(text) => text.chars().for_each(|character| match character {
            '&' => xml.push_str("&amp;"),
            '<' => xml.push_str("&lt;"),
            '>' => xml.push_str("&gt;"),
            '\0'..' ' if !matches!(character, '\t' | '\n') => xml.push_str(&format!("&#{};", u32::from(character))),
            _ => xml.push(character),
        }),
        // Java reads only the long spelling.
        number => xml.push_str(&number.to_string().replace("inf", "Infinity")),
    }
    close(&[name], xml);
}
