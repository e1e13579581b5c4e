//! MQSC's WHERE.

use super::{Attribute, Setting, Type, lookup};
use crate::{Filter, ObjectKind, Operator, Reason, Refusal};

/// A filter that suits its attribute.
#[derive(Clone, Copy, Debug)]
pub struct Condition<'a> {
    pub attribute: &'static Attribute,
    operator: Operator,
    operand: Setting<'a>,
}

impl<'a> Condition<'a> {
    pub fn new(kind: ObjectKind, filter: &'a Filter) -> Result<Self, Refusal> {
        use Operator::*;
        let attribute = lookup(kind, &filter.keyword)?;
        let keyword = attribute.keyword;
        let refuse = |detail: String| Err(Reason::FILTER_ERROR.because(detail));
        if super::is_secret(keyword) {
            return refuse(format!("{keyword} is secret, so it cannot be compared"));
        }
        let Some(operand) = filter.value.as_ref().and_then(Setting::of) else {
            return refuse("the filter has no value".into());
        };
        let operator = filter.operator();
        let operand = match (operator, attribute.r#type, operand) {
            (Unspecified, ..) => return refuse("the filter has no known operator".into()),
            (Ct | Ex, Type::List { .. } | Type::Items { .. }, Setting::Text(_)) => operand,
            (Lk | Nl, Type::Text { .. } | Type::Name, Setting::Text(pattern))
            | (Ctg | Exg, Type::List { .. } | Type::Items { .. }, Setting::Text(pattern)) => {
                match pattern.strip_suffix('*') {
                    Some(prefix) => Setting::Text(prefix),
                    None => return refuse("a pattern ends in *".into()),
                }
            }
            (_, Type::List { .. } | Type::Items { .. }, _) => {
                return refuse(format!("{keyword} is a list, so it takes CT, EX, CTG or EXG"));
            }
            (Ct | Ex | Ctg | Exg, ..) => return refuse(format!("{keyword} is not a list")),
            (Lk | Nl, ..) => return refuse(format!("LK and NL are for text, and {keyword} is not given text")),
            (Lt | Gt | Le | Ge, Type::Choice(_) | Type::Flag, _) => {
                return refuse(format!("{keyword} can only be compared with EQ or NE"));
            }
            // A bound need not be a value that the attribute could have.
            (_, Type::Integer { .. }, Setting::Integer(_)) => operand,
            _ => attribute.check(operand).map_err(|invalid| Reason::FILTER_ERROR.because(invalid.to_string()))?,
        };
        Ok(Self { attribute, operator, operand: attribute.resolve(operand) })
    }

    pub fn passes(&self, setting: Setting<'_>) -> bool {
        let (left, right) = (self.attribute.resolve(setting), self.operand);
        match self.operator {
            Operator::Lt => left < right,
            Operator::Gt => left > right,
            Operator::Eq => left == right,
            Operator::Ne => left != right,
            Operator::Le => left <= right,
            Operator::Ge => left >= right,
            Operator::Lk => left.text().starts_with(right.text()),
            Operator::Nl => !left.text().starts_with(right.text()),
            Operator::Ct => left.items().any(|item| item == right.text()),
            Operator::Ex => !left.items().any(|item| item == right.text()),
            Operator::Ctg => left.items().any(|item| item.starts_with(right.text())),
            Operator::Exg => !left.items().any(|item| item.starts_with(right.text())),
            Operator::Unspecified => false,
        }
    }
}
