//! What is kept of a held message, for a report of its delivery or to move it as poison.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering};

use keelmq_model::storage::Queued;
use keelmq_model::{Descriptor, PackedMessage, report};

use super::report::DATA_BYTES;

/// Whole messages, for all sessions together. A unit of work may hold far more than memory does.
const MOST_BYTES: usize = 256 << 20;

/// Counts the bytes of the whole messages that are kept.
#[derive(Clone, Default)]
pub(super) struct Keeper(Arc<AtomicUsize>);

pub(super) struct Kept {
    pub(super) message: PackedMessage,
    /// `None` if the message has been cut short.
    keeper: Option<Keeper>,
}

impl Keeper {
    /// Most messages need nothing kept.
    pub(super) fn keep(&self, queued: &Queued, backout_threshold: u32) -> Option<Box<Kept>> {
        let Queued { message, backout_count } = queued;
        let descriptor = message.wants_reports().then(|| message.descriptor().ok()).flatten();
        let asks = |option: u32| descriptor.as_ref().is_some_and(|it| it.report & option == option);
        let needs_all = (1..=*backout_count).contains(&backout_threshold) || asks(report::COD_WITH_FULL_DATA);
        if needs_all && self.0.load(Ordering::Relaxed) < MOST_BYTES {
            self.0.fetch_add(message.size(), Ordering::Relaxed);
            return Some(Box::new(Kept { message: message.clone(), keeper: Some(self.clone()) }));
        }
        let (descriptor, body) = (descriptor.filter(|it| it.report & report::COD != 0)?, message.body());
        let original_length = descriptor.original_length.or(Some(body.len() as u32));
        let descriptor = Descriptor { original_length, properties: Vec::new(), ..descriptor };
        Some(Box::new(Kept { message: message.repack(&descriptor, &body[..body.len().min(DATA_BYTES)]), keeper: None }))
    }
}

impl Kept {
    pub(super) fn whole(&self) -> Option<&PackedMessage> {
        self.keeper.as_ref().map(|_| &self.message)
    }
}

impl Drop for Kept {
    fn drop(&mut self) {
        if let Some(Keeper(bytes)) = &self.keeper {
            bytes.fetch_sub(self.message.size(), Ordering::Relaxed);
        }
    }
}

#[cfg(test)]
mod tests {
    use keelmq_model::Id;

    use super::*;

    fn queued(report: u32, backout_count: u32) -> Queued {
        let descriptor = Descriptor { report, ..Descriptor::default() };
        Queued { message: PackedMessage::pack([Id::NONE; 2], 0, &descriptor, &[], &vec![0; 1 << 20]), backout_count }
    }

    #[test]
    fn only_a_message_at_its_threshold_is_kept_as_poison() {
        let is_kept = |count, threshold| Keeper::default().keep(&queued(0, count), threshold).is_some();
        assert_eq!([is_kept(5, 0), is_kept(1, 2), is_kept(2, 2)], [false, false, true]);
    }

    #[test]
    fn past_the_limit_messages_are_cut_short_until_holds_end() {
        let (keeper, queued) = (Keeper::default(), queued(report::COD_WITH_FULL_DATA, 0));
        let kept: Vec<_> = (0..300).map(|_| keeper.keep(&queued, 0).unwrap()).collect();
        assert_eq!(kept.iter().filter_map(|kept| kept.whole()).count(), 256);
        assert_eq!(kept[299].message.body().len(), DATA_BYTES);
        drop(kept);
        assert!(keeper.keep(&queued, 0).unwrap().whole().is_some());
    }
}
