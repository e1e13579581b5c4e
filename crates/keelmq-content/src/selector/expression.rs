//! A parsed selector, and its evaluation in three-valued logic.

use keelmq_model::Id;
use keelmq_model::storage::Index;

use super::names::{Field, Reading, tag};
use super::value::{Comparison, Operator, Value, parse_jms_id};
use crate::glob::Glob;

/// Chains of one precedence are lists, so only parentheses and prefixes make the tree deeper.
#[derive(Debug)]
pub(super) enum Expression {
    Constant(Value<'static>),
    Text(String),
    Bytes(Vec<u8>),
    /// A property, by its slot.
    Property(usize),
    Field(Field),
    Arithmetic(Box<Self>, Vec<(Operator, Self)>),
    Compare(Box<Self>, Comparison, Box<Self>),
    /// The value, then its two bounds.
    Between(Box<[Self; 3]>),
    /// Not the negation of `Between`: both are false for a value that is no number.
    Outside(Box<[Self; 3]>),
    In(Box<Self>, Vec<String>),
    Like(Box<Self>, Glob<char>),
    IsNull(Box<Self>),
    Not(Box<Self>),
    And(Vec<Self>),
    Or(Vec<Self>),
}

/// AND if `decisive` is false, and OR if it is true.
fn combine(truths: impl IntoIterator<Item = Option<bool>>, decisive: bool) -> Option<bool> {
    let mut result = Some(!decisive);
    for truth in truths {
        match truth {
            Some(truth) if truth == decisive => return Some(decisive),
            Some(_) => {}
            None => result = None,
        }
    }
    result
}

impl Expression {
    /// `None` is unknown.
    pub(super) fn truth<'a>(&'a self, slots: &[Value<'a>]) -> Option<bool> {
        if let Value::Boolean(truth) = self.value(slots) { Some(truth) } else { None }
    }

    fn value<'a>(&'a self, slots: &[Value<'a>]) -> Value<'a> {
        let bounds = |[value, low, high]: &'a [Self; 3], lower, upper| {
            let value = value.value(slots);
            [value.compare(lower, low.value(slots)), value.compare(upper, high.value(slots))]
        };
        match self {
            Self::Constant(value) => *value,
            Self::Text(text) => Value::Text(text),
            Self::Bytes(bytes) => Value::Bytes(bytes),
            Self::Property(slot) => slots[*slot],
            Self::Field(field) => field.value(slots),
            Self::Arithmetic(first, steps) => steps
                .iter()
                .fold(first.value(slots), |left, (operator, right)| left.calculate(*operator, right.value(slots))),
            Self::Compare(left, comparison, right) => left.value(slots).compare(*comparison, right.value(slots)).into(),
            Self::Between(parts) => {
                combine(bounds(parts, Comparison::GreaterOrEqual, Comparison::LessOrEqual), false).into()
            }
            Self::Outside(parts) => combine(bounds(parts, Comparison::Less, Comparison::Greater), true).into(),
            Self::In(value, texts) => {
                let value = value.value(slots);
                combine(texts.iter().map(|text| value.compare(Comparison::Equal, Value::Text(text))), true).into()
            }
            Self::Like(value, glob) => match value.value(slots) {
                Value::Null => Value::Null,
                value => Value::Boolean(value.with_text(|text| glob.matches::<char, _>(text.chars())) == Some(true)),
            },
            Self::IsNull(value) => Value::Boolean(matches!(value.value(slots), Value::Null)),
            Self::Not(condition) => condition.truth(slots).map(|truth| !truth).into(),
            Self::And(conditions) => combine(conditions.iter().map(|condition| condition.truth(slots)), false).into(),
            Self::Or(conditions) => combine(conditions.iter().map(|condition| condition.truth(slots)), true).into(),
        }
    }

    pub(super) fn required_id(&self) -> Option<(Index, Id)> {
        match self {
            Self::And(conditions) => conditions.iter().find_map(Self::required_id),
            Self::Compare(left, Comparison::Equal, right) => {
                left.id_equal_to(right).or_else(|| right.id_equal_to(left))
            }
            _ => None,
        }
    }

    fn id_equal_to(&self, literal: &Self) -> Option<(Index, Id)> {
        let Self::Field(field) = self else { return None };
        let index = match field.tag {
            tag::MESSAGE_ID => Index::MessageId,
            tag::CORRELATION_ID => Index::CorrelationId,
            _ => return None,
        };
        let id = match (field.reading, literal) {
            (Reading::Bytes, Self::Bytes(bytes)) => Id::new(bytes).ok()?,
            (Reading::JmsId(_), Self::Text(text)) => parse_jms_id(text)?,
            _ => return None,
        };
        // Messages without an id are in no index.
        (!id.is_none()).then_some((index, id))
    }
}
