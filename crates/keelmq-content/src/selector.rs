//! Message selectors: conditions on properties and on the descriptor, in a subset of SQL92.

mod expression;
mod lexer;
mod names;
mod parser;
mod reading;
mod value;

use std::sync::Arc;

use keelmq_model::storage::Index;
use keelmq_model::{Descriptor, Id, PackedMessage, Reason, Refusal};

use self::expression::Expression;
use self::names::Slots;
use self::value::Value;

/// The longest selector.
pub const SELECTOR_BYTES: usize = 10_240;
/// The different properties and fields that one selector can name.
const NAMES: usize = 256;
/// Nearly every selector names no more than this, and clearing room for [`NAMES`] would be most of its work.
const FEW_NAMES: usize = 8;

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Selector(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    text: String,
    condition: Expression,
    slots: Slots,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("the selector is not valid at character {position}: expected {expected}\n{excerpt}")]
pub struct SelectorError {
    /// In characters, from 1.
    pub position: usize,
    pub expected: String,
    /// The text around the place, and under it a line that points there.
    excerpt: String,
}

/// What was expected at an offset, in bytes.
struct Fault(usize, String);

impl Fault {
    fn new(offset: usize, expected: impl Into<String>) -> Self {
        Self(offset, expected.into())
    }

    fn explain(self, text: &str) -> SelectorError {
        const CONTEXT: usize = 40;
        let before = text[..text.floor_char_boundary(self.0)].chars().count();
        let shown = before.min(CONTEXT);
        let printable = |character: char| if character.is_control() { ' ' } else { character };
        let line: String = text.chars().skip(before - shown).take(shown + CONTEXT).map(printable).collect();
        SelectorError { position: before + 1, expected: self.1, excerpt: format!("  {line}\n  {:shown$}^", "") }
    }
}

impl From<SelectorError> for Refusal {
    fn from(error: SelectorError) -> Self {
        Reason::SELECTOR_SYNTAX_ERROR.because(error.to_string())
    }
}

impl Selector {
    /// A blank selector selects every message.
    pub fn parse(text: &str) -> Result<Self, SelectorError> {
        let (condition, slots) = parser::parse(text).map_err(|fault| fault.explain(text))?;
        Ok(Self(Arc::new(Compiled { text: text.into(), condition, slots })))
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn matches(&self, descriptor: &Descriptor) -> bool {
        self.test(|values| {
            reading::from_descriptor(&self.0.slots, descriptor, values);
            Some(())
        })
    }

    /// Reads the encoded descriptor once, and allocates nothing. A malformed one never matches.
    pub fn matches_packed(&self, message: &PackedMessage, backout_count: u32) -> bool {
        let ids = [message.message_id(), message.correlation_id()];
        self.test(|values| reading::from_packed(&self.0.slots, message, &ids, backout_count, values))
    }

    /// An id that every matching message has. The rest of the selector must still be tested.
    pub fn required_id(&self) -> Option<(Index, Id)> {
        self.0.condition.required_id()
    }

    fn test<'a>(&'a self, read: impl FnOnce(&mut [Value<'a>]) -> Option<()>) -> bool {
        let test = |values: &mut [Value<'a>]| read(values).is_some() && self.0.condition.truth(values) == Some(true);
        if self.0.slots.len() <= FEW_NAMES {
            test(&mut [Value::Null; FEW_NAMES])
        } else {
            test(&mut [Value::Null; NAMES])
        }
    }
}

#[cfg(test)]
mod tests;
