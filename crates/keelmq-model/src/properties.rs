//! Message properties: their names, their values, and the form in which people write them.

use std::fmt;
use std::str::FromStr;

use bytes::Bytes;
use prost::Message as _;

use crate::v1::property::Null;
use crate::{Descriptor, Message, Property, PropertyValue, Reason, Refusal, limits};

const NAME_WORDS: usize = 32;

/// IBM's other names for properties in its own folders.
const SYNONYMS: [(&str, &str); 19] = [
    ("JMSCorrelationID", "jms.Cid"),
    ("JMSDeliveryMode", "jms.Dlv"),
    ("JMSDestination", "jms.Dst"),
    ("JMSExpiration", "jms.Exp"),
    ("JMSPriority", "jms.Pri"),
    ("JMSReplyTo", "jms.Rto"),
    ("JMSTimestamp", "jms.Tms"),
    ("JMSType", "mcd.Type"),
    ("JMSXGroupID", "jms.Gid"),
    ("JMSXGroupSeq", "jms.Seq"),
    ("MQIsRetained", "mqps.Ret"),
    ("MQPubFormat", "mqpse.Pfmt"),
    ("MQPubLevel", "mqpse.Pbl"),
    ("MQPubOptions", "mqps.Pub"),
    ("MQPubSeqNum", "mqpse.Seq"),
    ("MQPubStrIntData", "mqpse.Sid"),
    ("MQPubTime", "mqpse.Pts"),
    ("MQSubUserData", "mqps.Sud"),
    ("MQTopicString", "mqps.Top"),
];

fn synonym(name: &str) -> Option<&'static str> {
    if !name.starts_with(['J', 'M']) {
        return None;
    }
    SYNONYMS.iter().find(|row| row.0 == name).map(|row| row.1)
}

/// The one spelling that all names of a property share: `x` for `usr.x`, and `mqps.Top` for `MQTopicString`.
pub fn canonical_property_name(name: &str) -> &str {
    match name.strip_prefix("usr.") {
        Some(word) if !word.contains('.') && synonym(word).is_none() => word,
        _ => synonym(name).unwrap_or(name),
    }
}

/// Whether selectors give the word a meaning of their own, so that it cannot name a property.
pub fn is_reserved_word(word: &str) -> bool {
    ["NULL", "TRUE", "FALSE", "NOT", "AND", "OR", "BETWEEN", "LIKE", "IN", "IS", "ESCAPE"]
        .iter()
        .any(|reserved| word.eq_ignore_ascii_case(reserved))
}

/// Whether the character may be in a word of a property's name. A digit may not come first.
pub fn is_word_character(character: char) -> bool {
    character.is_alphanumeric() || matches!(character, '_' | '$')
}

/// Checks the name against IBM MQ's rules.
pub fn check_property_name(name: &str) -> Result<(), Refusal> {
    if name.is_empty() || name.len() > limits::PROPERTY_NAME_BYTES {
        return Err(Reason::PROPERTY_NAME_LENGTH_ERR.because("a property's name has 1 to 4,095 bytes"));
    }
    let is_word =
        |word: &str| word.starts_with(|first: char| !first.is_numeric()) && word.chars().all(is_word_character);
    let canonical = canonical_property_name(name);
    let folder = canonical.split_once('.').map_or("usr", |parts| parts.0);
    let fault = if !name.split('.').all(is_word) {
        "must be words of letters, digits, _ and $, joined by dots and none starting with a digit"
    } else if name.split('.').count() > NAME_WORDS {
        "has more than 32 words"
    } else if is_reserved_word(canonical) {
        "is a keyword of selectors"
    } else if ["Root", "Body", "Properties"].iter().any(|reserved| folder.eq_ignore_ascii_case(reserved)) {
        "is in a reserved folder"
    } else if folder.get(..2).is_some_and(|start| start.eq_ignore_ascii_case("mq"))
        && !folder.starts_with("mq_usr")
        && canonical.split('.').count() > 2
    {
        "is in a folder that has no groups"
    } else if canonical.starts_with("JMS") && !canonical.starts_with("JMS_") && !canonical.starts_with("JMSX") {
        "starts with JMS, which is reserved"
    } else {
        return Ok(());
    };
    Err(Reason::PROPERTY_NAME_ERROR.because(format!("the property name {name:?} {fault}")))
}

/// Checks the names, the values and the limits.
pub fn check_properties(properties: &[Property]) -> Result<(), Refusal> {
    if properties.is_empty() {
        return Ok(());
    }
    if properties.len() > limits::PROPERTIES
        || properties.iter().map(Property::encoded_len).sum::<usize>() > limits::PROPERTY_BYTES
    {
        let (count, size) = (limits::PROPERTIES, limits::PROPERTY_BYTES >> 20);
        let detail = format!("a message has at most {count} properties, of {size} MiB in all");
        return Err(Reason::PROPERTIES_TOO_BIG.because(detail));
    }
    for property in properties {
        check_property_name(&property.name)?;
        let fits = match *property.value() {
            PropertyValue::Int8(value) => i8::try_from(value).is_ok(),
            PropertyValue::Int16(value) => i16::try_from(value).is_ok(),
            _ => true,
        };
        if !fits {
            return Err(Reason::PROP_NUMBER_FORMAT_ERROR.because(format!("{property} is out of its type's range")));
        }
    }
    // Sorted by words, a name is followed at once by its duplicates and by the names inside it.
    let mut names: Vec<_> = properties.iter().map(|property| (property.path(), &property.name)).collect();
    let words = |(folder, rest)| std::iter::once(folder).chain(str::split(rest, '.'));
    names.sort_by(|left, right| words(left.0).cmp(words(right.0)));
    for [(outer, outer_name), (inner, inner_name)] in names.array_windows() {
        if outer == inner {
            return Err(Reason::PROPERTY_NAME_ERROR.because(format!("the property {inner_name} is given twice")));
        }
        if outer.0 == inner.0 && inner.1.strip_prefix(outer.1).is_some_and(|rest| rest.starts_with('.')) {
            let detail = format!("{outer_name} cannot both have a value and contain {inner_name}");
            return Err(Reason::MIXED_CONTENT_NOT_ALLOWED.because(detail));
        }
    }
    Ok(())
}

impl Property {
    pub fn new(name: impl Into<String>, value: impl Into<PropertyValue>) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    pub fn value(&self) -> &PropertyValue {
        self.value.as_ref().unwrap_or(&PropertyValue::NULL)
    }

    /// The folder, and the rest of the name.
    pub fn path(&self) -> (&str, &str) {
        let name = canonical_property_name(&self.name);
        name.split_once('.').unwrap_or(("usr", name))
    }
}

impl Descriptor {
    fn property_position(&self, name: &str) -> Option<usize> {
        let name = canonical_property_name(name);
        self.properties.iter().position(|property| canonical_property_name(&property.name) == name)
    }

    pub fn property(&self, name: &str) -> Option<&PropertyValue> {
        Some(self.properties[self.property_position(name)?].value())
    }

    /// Replaces any property of that name.
    pub fn set_property(&mut self, name: impl Into<String>, value: impl Into<PropertyValue>) {
        let property = Property::new(name, value);
        match self.property_position(&property.name) {
            Some(position) => self.properties[position] = property,
            None => self.properties.push(property),
        }
    }

    pub fn remove_property(&mut self, name: &str) -> Option<Property> {
        Some(self.properties.remove(self.property_position(name)?))
    }
}

impl Message {
    pub fn with_property(self, name: impl Into<String>, value: impl Into<PropertyValue>) -> Self {
        self.with(|descriptor| descriptor.set_property(name, value))
    }

    pub fn property(&self, name: &str) -> Option<&PropertyValue> {
        self.descriptor().property(name)
    }
}

impl PropertyValue {
    pub const NULL: Self = Self::Null(Null {});

    /// The type, as [`Self::parse`] takes it.
    pub fn type_name(&self) -> &'static str {
        match self {
            Self::Null(_) => "null",
            Self::Boolean(_) => "boolean",
            Self::Bytes(_) => "bytes",
            Self::Int8(_) => "int8",
            Self::Int16(_) => "int16",
            Self::Int32(_) => "int32",
            Self::Int64(_) => "int64",
            Self::Float(_) => "float",
            Self::Double(_) => "double",
            Self::String(_) => "string",
        }
    }

    /// Reads what `Display` writes. Java's names for the types work too.
    pub fn parse(type_name: &str, text: &str) -> Result<Self, Refusal> {
        fn read<T: FromStr + Into<PropertyValue>>(text: &str) -> Option<PropertyValue> {
            text.trim().parse::<T>().ok().map(Into::into)
        }
        let value = match type_name.to_ascii_lowercase().as_str() {
            "null" => matches!(text, "" | "null").then_some(Self::NULL),
            "boolean" | "bool" => match text.trim().to_ascii_lowercase().as_str() {
                "true" | "1" => Some(true.into()),
                "false" | "0" => Some(false.into()),
                _ => None,
            },
            "bytes" => hex::decode(text.trim()).ok().map(Into::into),
            "int8" | "byte" => read::<i8>(text),
            "int16" | "short" => read::<i16>(text),
            "int32" | "int" => read::<i32>(text),
            "int64" | "long" => read::<i64>(text),
            "float" => read::<f32>(text),
            "double" => read::<f64>(text),
            "string" => Some(text.into()),
            _ => {
                return Err(Reason::PROPERTY_TYPE_ERROR.because(format!(
                    "{type_name:?} is not a type: use string, boolean, int8, int16, int, long, float, double, \
                     bytes (in hexadecimal) or null"
                )));
            }
        };
        value.ok_or_else(|| Reason::PROP_NUMBER_FORMAT_ERROR.because(format!("{text:?} is not a valid {type_name}")))
    }
}

macro_rules! conversions {
    ($($source:ty => $variant:ident,)*) => {$(
        impl From<$source> for PropertyValue {
            fn from(value: $source) -> Self {
                Self::$variant(value.into())
            }
        }
    )*};
}

conversions! {
    bool => Boolean,
    Bytes => Bytes,
    Vec<u8> => Bytes,
    i8 => Int8,
    i16 => Int16,
    i32 => Int32,
    i64 => Int64,
    u32 => Int64,
    f32 => Float,
    f64 => Double,
    &str => String,
    String => String,
}

impl fmt::Display for PropertyValue {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Null(_) => formatter.write_str("null"),
            Self::Boolean(value) => value.fmt(formatter),
            Self::Bytes(value) => formatter.write_str(&hex::encode(value)),
            Self::Int8(value) | Self::Int16(value) | Self::Int32(value) => value.fmt(formatter),
            Self::Int64(value) => value.fmt(formatter),
            // Unlike Display, Debug gives a huge or tiny number an exponent.
            Self::Float(value) => write!(formatter, "{value:?}"),
            Self::Double(value) => write!(formatter, "{value:?}"),
            Self::String(value) => value.fmt(formatter),
        }
    }
}

/// Reads `name=text` or `name:type=value`.
impl FromStr for Property {
    type Err = Refusal;

    fn from_str(text: &str) -> Result<Self, Refusal> {
        let (name, value) = text.split_once('=').ok_or_else(|| {
            Reason::PROPERTY_NAME_ERROR.because(format!("expected name=text or name:type=value, not {text:?}"))
        })?;
        let (name, type_name) = name.split_once(':').unwrap_or((name, "string"));
        check_property_name(name)?;
        Ok(Self::new(name, PropertyValue::parse(type_name, value)?))
    }
}

impl fmt::Display for Property {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.value() {
            PropertyValue::String(text) => write!(formatter, "{}={text}", self.name),
            value => write!(formatter, "{}:{}={value}", self.name, value.type_name()),
        }
    }
}

#[cfg(test)]
mod tests;
