//! Fields of JSON and XML bodies. One path names a field in both.

use std::cmp::Ordering;
use std::str::FromStr;

use keelmq_content::describe;
use keelmq_model::Message;
use quick_xml::escape::resolve_xml_entity;
use quick_xml::events::Event;
use quick_xml::{Reader, XmlVersion};
use serde_json::Value;

/// A longer body has no fields.
const BODY_BYTES: usize = 16 << 20;
/// Nor has one that is nested deeper. serde_json has the same limit.
const DEPTH: usize = 128;

/// The names that end a field's path, such as `order.id`. After a `/` at the start, they are all of it.
#[derive(Clone, Debug)]
pub struct FieldPath {
    names: Vec<String>,
    is_whole: bool,
}

impl FromStr for FieldPath {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let whole = text.strip_prefix("$.").or_else(|| text.strip_prefix('/').filter(|rest| !rest.starts_with('/')));
        // With slashes, names may have dots.
        let separator = if text.contains('/') { '/' } else { '.' };
        let names = whole.unwrap_or(text.trim_start_matches('/')).split(separator);
        let names: Vec<_> =
            names.map(|name| name.trim().trim_start_matches('@').trim_end_matches("[*]").to_owned()).collect();
        if names.iter().any(|name| name.is_empty() || name.contains('[')) {
            return Err(format!("{text:?} is not a path such as order.id or /order/id; a list's items need no index"));
        }
        Ok(Self { names, is_whole: whole.is_some() })
    }
}

impl FieldPath {
    fn is(&self, path: &[String]) -> bool {
        let same = |(name, wanted): (&String, &String)| {
            name == wanted || name.split_once(':').is_some_and(|it| it.1 == wanted)
        };
        (if self.is_whole { path.len() == self.names.len() } else { path.len() >= self.names.len() })
            && path.iter().rev().zip(self.names.iter().rev()).all(same)
    }

    /// The texts of all the fields that it names. A body that is neither JSON nor XML has none.
    pub fn values(&self, message: &Message) -> Vec<String> {
        let text = Some(message).filter(|it| it.body.len() <= BODY_BYTES).and_then(describe::text).unwrap_or_default();
        let (text, mut values) = (text.trim_start_matches('\u{feff}').trim_start(), Vec::new());
        if text.starts_with('<') {
            return self.in_xml(text).unwrap_or_default();
        }
        serde_json::from_str(text).into_iter().for_each(|json| self.in_json(json, &mut Vec::new(), &mut values));
        values
    }

    fn in_json(&self, json: Value, path: &mut Vec<String>, values: &mut Vec<String>) {
        match json {
            Value::Object(fields) => {
                for (name, value) in fields {
                    path.push(name);
                    self.in_json(value, path, values);
                    path.pop();
                }
            }
            Value::Array(items) => items.into_iter().for_each(|item| self.in_json(item, path, values)),
            _ if !self.is(path) => {}
            Value::String(text) => values.push(text),
            other => values.push(other.to_string()),
        }
    }

    /// Entities that a document defines are never expanded.
    fn in_xml(&self, xml: &str) -> Option<Vec<String>> {
        let mut reader = Reader::from_str(xml);
        reader.config_mut().expand_empty_elements = true;
        let (mut path, mut values, mut text, mut is_leaf) = (Vec::new(), Vec::new(), String::new(), false);
        loop {
            match reader.read_event().ok()? {
                Event::Start(_) if path.len() == DEPTH => return None,
                Event::Start(element) => {
                    path.push(element.name().0.into());
                    // Looking for a repeated name takes time that grows with the square of their number.
                    for attribute in element.attributes().with_checks(false) {
                        let attribute = attribute.ok()?;
                        path.push(attribute.key.0.into());
                        if self.is(&path) {
                            values.push(attribute.normalized_value(XmlVersion::Implicit1_0).ok()?.into());
                        }
                        path.pop();
                    }
                    text.clear();
                    is_leaf = true;
                }
                Event::End(_) => {
                    if std::mem::take(&mut is_leaf) && self.is(&path) {
                        values.push(text.trim().into());
                    }
                    path.pop();
                }
                Event::Text(piece) => text.push_str(&piece),
                Event::CData(piece) => text.push_str(&piece),
                Event::GeneralRef(reference) => match reference.resolve_char_ref().ok()? {
                    Some(character) => text.push(character),
                    None => text.push_str(resolve_xml_entity(&reference).unwrap_or("\u{fffd}")),
                },
                Event::Eof => return Some(values),
                _ => {}
            }
        }
    }
}

/// A path, an operator and a value, such as `order.total>=100`.
#[derive(Clone, Debug)]
pub struct Condition {
    path: FieldPath,
    operator: &'static str,
    value: String,
}

impl FromStr for Condition {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (path, rest) = text.split_at(text.find(['=', '!', '<', '>', '~']).unwrap_or(text.len()));
        let operator = ["!=", "<=", ">=", "=", "<", ">", "~"].into_iter().find(|operator| rest.starts_with(operator));
        let operator = operator.ok_or("expected a path, one of = != < <= > >= ~, and a value, such as order.id=42")?;
        Ok(Self { path: path.parse()?, operator, value: rest[operator.len()..].trim().into() })
    }
}

impl Condition {
    /// Whether any field that the path names meets it.
    pub fn accepts(&self, message: &Message) -> bool {
        self.path.values(message).iter().any(|found| self.is_met_by(found))
    }

    fn is_met_by(&self, found: &str) -> bool {
        let (wanted, order) = (self.value.as_str(), compare(found, &self.value));
        // 007 and 7 are different ids, but 7.50 and 7.5 are the same amount.
        let is_equal =
            found == wanted || (order == Some(Ordering::Equal) && (found.contains('.') || wanted.contains('.')));
        match self.operator {
            "=" => is_equal,
            "!=" => !is_equal,
            "<" => order.is_some_and(Ordering::is_lt),
            "<=" => order.is_some_and(Ordering::is_le),
            ">" => order.is_some_and(Ordering::is_gt),
            ">=" => order.is_some_and(Ordering::is_ge),
            _ => found.contains(wanted),
        }
    }
}

/// A number is compared only with numbers, and other text with any text.
fn compare(found: &str, wanted: &str) -> Option<Ordering> {
    let number = |text: &str| text.parse::<f64>().ok().filter(|number| number.is_finite());
    match (found.parse::<i128>(), wanted.parse::<i128>(), number(wanted)) {
        (Ok(found), Ok(wanted), _) => Some(found.cmp(&wanted)),
        (.., Some(wanted)) => number(found)?.partial_cmp(&wanted),
        _ => Some(found.cmp(wanted)),
    }
}
