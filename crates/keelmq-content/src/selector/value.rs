//! The values that selectors compute with, and how they compare.

use std::cmp::Ordering;

use keelmq_model::Id;

use crate::headers::time;

#[derive(Clone, Copy, Debug)]
pub(super) enum Value<'a> {
    /// Also the truth value "unknown".
    Null,
    Boolean(bool),
    Integer(i64),
    Float(f64),
    Text(&'a str),
    Bytes(&'a [u8]),
    /// A field of the descriptor, less the blanks that pad it.
    PaddedText(&'a str),
    /// A field of the descriptor, less the zeros that pad it.
    PaddedBytes(&'a [u8]),
    /// An id less its padding, which JMS shows as `ID:` and 48 hexadecimal digits.
    JmsId(&'a [u8]),
    /// Milliseconds, shown as `YYYYMMDD`.
    Date(u64),
    /// Milliseconds, shown as `HHMMSSTH`.
    Time(u64),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Comparison {
    Equal,
    NotEqual,
    Less,
    LessOrEqual,
    Greater,
    GreaterOrEqual,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Operator {
    Add,
    Subtract,
    Multiply,
    Divide,
}

pub(super) fn unpadded(bytes: &[u8]) -> &[u8] {
    &bytes[..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)]
}

/// The id that `ID:` and up to 48 hexadecimal digits stand for.
pub(super) fn parse_jms_id(text: &str) -> Option<Id> {
    let digits = text.strip_prefix("ID:")?;
    let mut id = Id::NONE;
    hex::decode_to_slice(digits, id.0.get_mut(..digits.len() / 2)?).ok()?;
    Some(id)
}

impl From<Option<bool>> for Value<'_> {
    fn from(truth: Option<bool>) -> Self {
        truth.map_or(Self::Null, Self::Boolean)
    }
}

impl Value<'_> {
    fn float(self) -> Option<f64> {
        match self {
            Self::Integer(number) => Some(number as f64),
            Self::Float(number) => Some(number),
            _ => None,
        }
    }

    /// Gives nothing unless the value is a string.
    pub(super) fn with_text<T>(self, action: impl FnOnce(&str) -> T) -> Option<T> {
        let mut buffer = [b'0'; 3 + 2 * Id::LENGTH];
        let bytes = match self {
            Self::Text(text) | Self::PaddedText(text) => return Some(action(text)),
            Self::JmsId(id) => {
                buffer[..3].copy_from_slice(b"ID:");
                hex::encode_to_slice(id, buffer.get_mut(3..3 + 2 * id.len())?).ok()?;
                &buffer[..]
            }
            Self::Date(time_ms) => &time::digits(time_ms)[..8],
            Self::Time(time_ms) => &time::digits(time_ms)[8..],
            _ => return None,
        };
        str::from_utf8(bytes).ok().map(action)
    }

    /// For all but numbers. Gives nothing for unlike types.
    fn equals(self, other: Self) -> Option<bool> {
        match (self, other) {
            (Self::Text(left), Self::Text(right)) => Some(left == right),
            (Self::Boolean(left), Self::Boolean(right)) => Some(left == right),
            (Self::Bytes(left), Self::Bytes(right)) => Some(left == right),
            (Self::PaddedBytes(field), Self::Bytes(bytes) | Self::PaddedBytes(bytes))
            | (Self::Bytes(bytes), Self::PaddedBytes(field)) => Some(field == unpadded(bytes)),
            (Self::PaddedText(field), Self::Text(text)) | (Self::Text(text), Self::PaddedText(field)) => {
                Some(field == text.trim_end_matches(' '))
            }
            // JMS stores an application's own string as the bytes of the id.
            (Self::JmsId(id), Self::Text(text)) | (Self::Text(text), Self::JmsId(id)) => {
                Some(parse_jms_id(text).map_or(id == text.as_bytes(), |given| id == unpadded(&given.0)))
            }
            _ => self.with_text(|left| other.with_text(|right| left == right))?,
        }
    }

    /// Unknown if either is null, and false if the types are unlike or have no order.
    pub(super) fn compare(self, comparison: Comparison, other: Self) -> Option<bool> {
        let order = match (self, other, self.float().zip(other.float())) {
            (Self::Null, ..) | (_, Self::Null, _) => return None,
            (Self::Integer(left), Self::Integer(right), _) => Some(left.cmp(&right)),
            (.., Some((left, right))) => left.partial_cmp(&right),
            _ => {
                return Some(match comparison {
                    Comparison::Equal => self.equals(other) == Some(true),
                    Comparison::NotEqual => self.equals(other) == Some(false),
                    _ => false,
                });
            }
        };
        Some(match comparison {
            Comparison::Equal => order.is_some_and(Ordering::is_eq),
            Comparison::NotEqual => order.is_none_or(Ordering::is_ne),
            Comparison::Less => order.is_some_and(Ordering::is_lt),
            Comparison::LessOrEqual => order.is_some_and(Ordering::is_le),
            Comparison::Greater => order.is_some_and(Ordering::is_gt),
            Comparison::GreaterOrEqual => order.is_some_and(Ordering::is_ge),
        })
    }

    /// Null unless both are numbers, and if integers overflow or are divided by zero.
    pub(super) fn calculate(self, operator: Operator, other: Self) -> Self {
        if let (Self::Integer(left), Self::Integer(right)) = (self, other) {
            let result = match operator {
                Operator::Add => left.checked_add(right),
                Operator::Subtract => left.checked_sub(right),
                Operator::Multiply => left.checked_mul(right),
                Operator::Divide => left.checked_div(right),
            };
            return result.map_or(Self::Null, Self::Integer);
        }
        let Some((left, right)) = self.float().zip(other.float()) else { return Self::Null };
        Self::Float(match operator {
            Operator::Add => left + right,
            Operator::Subtract => left - right,
            Operator::Multiply => left * right,
            Operator::Divide => left / right,
        })
    }
}
