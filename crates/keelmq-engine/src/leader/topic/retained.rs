//! Retained publications: the latest one of each topic, for those who subscribe later.

use std::collections::{BTreeMap, BTreeSet};

use keelmq_model::{PackedMessage, Reason, Refusal};

use crate::leader::Leader;
use crate::leader::agenda::Duty;
use crate::leader::table::Table;
use crate::state::State;

/// They are in every member's memory.
const MOST_BYTES: usize = 64 << 20;
/// Roughly what one takes beyond its topic and message.
const OVERHEAD_BYTES: usize = 256;

#[derive(Default)]
pub(super) struct Retained {
    publications: BTreeMap<String, PackedMessage>,
    by_expiry: BTreeSet<(u64, String)>,
    bytes: usize,
}

fn size(topic: &str, message: &PackedMessage) -> usize {
    topic.len() + message.size() + OVERHEAD_BYTES
}

impl Retained {
    fn replace(&mut self, topic: &str, message: Option<PackedMessage>) {
        if let Some((topic, old)) = self.publications.remove_entry(topic) {
            self.bytes -= size(&topic, &old);
            self.by_expiry.remove(&(old.expires_at_ms().unwrap_or(0), topic));
        }
        if let Some(message) = message {
            self.bytes += size(topic, &message);
            self.by_expiry.extend(message.expires_at_ms().map(|time_ms| (time_ms, topic.into())));
            self.publications.insert(topic.into(), message);
        }
    }

    /// Those that have not expired, and whose topics start like this.
    pub(super) fn starting_with<'a>(
        &'a self,
        prefix: &'a str,
        now_ms: u64,
    ) -> impl Iterator<Item = (&'a str, &'a PackedMessage)> {
        let under =
            self.publications.range(prefix.to_owned()..).take_while(move |(topic, _)| topic.starts_with(prefix));
        under
            .filter(move |(_, it)| it.expires_at_ms().is_none_or(|time| time > now_ms))
            .map(|(topic, it)| (topic.as_str(), it))
    }

    pub(super) fn has(&self, topic: &str, now_ms: u64) -> bool {
        self.starting_with(topic, now_ms).next().is_some_and(|(first, _)| first == topic)
    }
}

impl Leader {
    pub(crate) fn retained_bytes(&self) -> usize {
        self.topics.retained.bytes
    }

    pub(crate) fn inherit_retained(&mut self, state: &State) {
        for (topic, message) in Table::Retained.rows(state) {
            self.topics.retained.replace(&String::from_utf8_lossy(&topic), PackedMessage::from_bytes(message).ok());
        }
        self.agenda.now(Duty::Retained);
    }

    pub(super) fn check_retained_room(&self, topic: &str, message: &PackedMessage) -> Result<(), Refusal> {
        let retained = &self.topics.retained;
        let replaced = retained.publications.get(topic).map_or(0, |old| size(topic, old));
        if retained.bytes - replaced + size(topic, message) > MOST_BYTES {
            let detail =
                format!("retained publications take at most {} MiB; CLEAR TOPICSTR frees some", MOST_BYTES >> 20);
            return Err(Reason::PUT_NOT_RETAINED.because(detail));
        }
        Ok(())
    }

    /// `None` clears the topic's.
    pub(crate) fn retain(&mut self, topic: &str, message: Option<PackedMessage>) {
        if let Some(time_ms) = message.as_ref().and_then(PackedMessage::expires_at_ms) {
            self.at_log_time(time_ms, Duty::Retained);
        }
        self.journal.write_row(Table::Retained, topic.as_bytes(), message.clone().map(PackedMessage::into_bytes));
        self.topics.retained.replace(topic, message);
    }

    /// CLEAR TOPICSTR. A final `*` matches any ending.
    pub(crate) fn clear_retained(&mut self, name: &str) -> Result<(), Refusal> {
        let prefix = name.strip_suffix('*');
        let found = self.topics.retained.starting_with(prefix.unwrap_or(name), self.log_time_ms);
        let topics: Vec<_> =
            found.map(|it| it.0.to_owned()).take_while(|topic| prefix.is_some() || topic == name).collect();
        topics.iter().for_each(|topic| self.retain(topic, None));
        if topics.is_empty() { Err(Reason::NO_RETAINED_MSG.into()) } else { Ok(()) }
    }

    pub(crate) fn expire_retained(&mut self) {
        while let Some((time_ms, topic)) = self.topics.retained.by_expiry.first().cloned() {
            if time_ms > self.log_time_ms {
                return self.at_log_time(time_ms, Duty::Retained);
            }
            self.retain(&topic, None);
            self.journal.cut_if_full();
        }
    }

    /// Logs the retained publications that a subscription matches, all or none, and returns how many.
    pub(super) fn send_retained(&mut self, id: u64, state: &State) -> Result<usize, Refusal> {
        let Some(subscriber) = self.topics.subscribers.get(&id).cloned() else { return Ok(0) };
        if !self.is_cleared(id) {
            return Ok(0);
        }
        let (pattern, now_ms) = (&subscriber.pattern, self.log_time_ms);
        let under = self.topics.retained.starting_with(pattern.fixed_prefix(), now_ms);
        let under = under.take(if pattern.is_wild() { usize::MAX } else { 1 });
        let matching = under.filter(|(topic, message)| {
            pattern.matches(topic) && subscriber.accepts(message, self.lineage(topic).blocked_within(), now_ms)
        });
        let messages: Vec<_> = matching.map(|(_, message)| message.clone()).collect();
        // Each takes its place before the next is checked, or together they could pass the queue's limits.
        let mut places = Vec::new();
        let result = messages.iter().try_for_each(|message| {
            let placed = self.place_retained(&subscriber, message, state)?;
            self.reserve(&placed);
            places.push(placed);
            Ok(())
        });
        for placed in places {
            if result.is_ok() { self.log_placed(placed, state) } else { self.unreserve(&placed) }
        }
        result.map(|()| messages.len())
    }
}
