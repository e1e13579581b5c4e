//! Which messages a tool works on.

use std::collections::BTreeSet;
use std::ops::RangeInclusive;

use keelmq_content::headers::DeadLetterHeader;
use keelmq_content::selector::Selector;
use keelmq_model::{Id, Message, Reason};

/// A message must meet every condition. The default selects all.
#[derive(Clone, Debug)]
pub struct Selection {
    /// Any of these, unless there are none.
    pub message_ids: BTreeSet<Id>,
    pub correlation_id: Option<Id>,
    pub selector: Option<Selector>,
    /// This and the next bound the put time. A message without one has no age, and meets neither.
    pub since_ms: Option<u64>,
    pub before_ms: Option<u64>,
    /// Only dead letters. Their age counts from when they became that.
    pub letters: Option<Letters>,
    /// Among the messages that meet the conditions, counted from 1.
    pub range: RangeInclusive<u64>,
}

#[derive(Clone, Debug, Default)]
pub struct Letters {
    /// Any of these, unless there are none.
    pub reasons: Vec<u32>,
    /// Where they were going.
    pub queue: Option<String>,
    pub queue_manager: Option<String>,
    /// Those that authority refused (2035) are left out, unless `reasons` names that.
    pub spares_unauthorized: bool,
}

impl Default for Selection {
    fn default() -> Self {
        Self {
            message_ids: BTreeSet::new(),
            correlation_id: None,
            selector: None,
            since_ms: None,
            before_ms: None,
            letters: None,
            range: 1..=u64::MAX,
        }
    }
}

impl Selection {
    /// By all but the range.
    pub fn accepts(&self, message: &Message) -> bool {
        self.accepts_selected(message) && self.selector.as_ref().is_none_or(|it| it.matches(message.descriptor()))
    }

    /// For a message that has passed the selector.
    pub(crate) fn accepts_selected(&self, message: &Message) -> bool {
        let time_ms = match self.letters.as_ref().map(|letters| (letters, DeadLetterHeader::unwrap(message))) {
            None => message.descriptor().put_time_ms,
            Some((letters, Ok((header, _)))) if letters.accept(&header) => header.put_time_ms,
            Some(_) => return false,
        };
        (self.message_ids.is_empty() || self.message_ids.contains(&message.id()))
            && self.correlation_id.is_none_or(|id| id == message.correlation_id())
            && self.since_ms.is_none_or(|since| time_ms != 0 && time_ms >= since)
            && self.before_ms.is_none_or(|before| time_ms != 0 && time_ms < before)
    }
}

impl Letters {
    fn accept(&self, header: &DeadLetterHeader) -> bool {
        let is_spared = self.spares_unauthorized && header.reason == Reason::NOT_AUTHORIZED.0;
        ((self.reasons.is_empty() && !is_spared) || self.reasons.contains(&header.reason))
            && self.queue_manager.as_ref().is_none_or(|name| *name == header.queue_manager)
            && self.queue.as_ref().is_none_or(|queue| *queue == header.queue)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_message_without_a_put_time_is_neither_old_nor_new() {
        let older = Selection { before_ms: Some(50), ..Selection::default() };
        let newer = Selection { since_ms: Some(50), ..Selection::default() };
        let messages = [0, 49, 50].map(|time| Message::text("").with(|it| it.put_time_ms = time));
        assert_eq!(messages.each_ref().map(|it| older.accepts(it)), [false, true, false]);
        assert_eq!(messages.each_ref().map(|it| newer.accepts(it)), [false, false, true]);
    }
}
