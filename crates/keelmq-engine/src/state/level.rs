//! Format levels. prost drops fields that it does not know, so a member must never apply what a later release wrote.

use keelmq_model::Mode;

use super::StateError;

/// The highest level that this release can read. Whatever adds a record, a row, a kind of object, an attribute or a
/// field of one of them raises it, and stays unused until the queue manager's own level is as high.
pub(crate) const RELEASED_LEVEL: u32 = 1;

pub fn highest_format_level() -> u32 {
    RELEASED_LEVEL + u32::from(keelmq_faults::is_next_release())
}

pub(super) fn check(mode: Option<Mode>) -> Result<(), StateError> {
    match mode.unwrap_or_default().format_level {
        level if level > highest_format_level() => Err(StateError::NewerLevel(level)),
        _ => Ok(()),
    }
}
