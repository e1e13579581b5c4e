//! What has lately happened to each queue and channel, in plain words. Only the active member's memory has it.

use std::collections::{BTreeMap, VecDeque};

use keelmq_model::{Object, ObjectKind};

use super::Leader;
use crate::commands::with_time;

const MOST_LOGS: usize = 1000;
const MOST_ENTRIES: usize = 32;
const LONGEST_TEXT: usize = 300;
/// The same words within so many entries, and so many milliseconds, are counted and not repeated.
const REPEATS_WITHIN: (usize, u64) = (4, 60_000);

#[derive(Default)]
pub(super) struct Activity {
    /// By `QueueActivity` or `ChannelActivity`, and then by name.
    logs: BTreeMap<(ObjectKind, String), Log>,
    notes: u64,
}

#[derive(Default)]
struct Log {
    entries: VecDeque<Entry>,
    last_note: u64,
}

struct Entry {
    text: String,
    /// Of the last time.
    time_ms: u64,
    count: u64,
}

impl Activity {
    /// Forgets the quarter that has been quiet for longest.
    fn make_room(&mut self) {
        let mut notes: Vec<_> = self.logs.values().map(|log| log.last_note).collect();
        let oldest_kept = *notes.select_nth_unstable(MOST_LOGS / 4).1;
        self.logs.retain(|_, log| log.last_note >= oldest_kept);
    }
}

impl Leader {
    pub(super) fn note_queue(&mut self, id: u64, text: impl Into<String>) {
        // Temporary queues come and go too fast to be looked up, and would push out the others.
        if let Some((queue, _)) =
            self.object(id).filter(|(queue, _)| queue.get("DEFTYPE").is_none_or(|it| it.text() != "TEMPDYN"))
        {
            self.note(ObjectKind::QueueActivity, &queue.name.clone(), text.into());
        }
    }

    pub(super) fn note(&mut self, kind: ObjectKind, name: &str, mut text: String) {
        let (activity, time_ms) = (&mut self.activity, self.time.wall_ms);
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        activity.notes += 1;
        let log = activity.logs.entry((kind, name.into())).or_default();
        log.last_note = activity.notes;
        let is_same = |entry: &Entry| entry.text == text && time_ms < entry.time_ms + REPEATS_WITHIN.1;
        let same = log.entries.iter().rposition(is_same).filter(|at| at + REPEATS_WITHIN.0 >= log.entries.len());
        let count = same.and_then(|at| log.entries.remove(at)).map_or(0, |earlier| earlier.count) + 1;
        if log.entries.len() == MOST_ENTRIES {
            log.entries.pop_front();
        }
        log.entries.push_back(Entry { text, time_ms, count });
        if activity.logs.len() > MOST_LOGS {
            activity.make_room();
        }
    }

    /// Oldest first.
    pub(super) fn activity_entries(&self, kind: ObjectKind, prefix: &str) -> Vec<Object> {
        let logs = self.activity.logs.range((kind, prefix.to_owned())..);
        let logs = logs.take_while(|((its_kind, name), _)| *its_kind == kind && name.starts_with(prefix));
        let entries = logs.flat_map(|((_, name), log)| log.entries.iter().map(move |entry| (name, entry)));
        let shown = |(name, entry): (&String, &Entry)| {
            let shown = Object::new(kind, name).with("TEXT", entry.text.as_str()).with("COUNT", entry.count);
            with_time(shown, ["DATE", "TIME"], entry.time_ms)
        };
        entries.map(shown).collect()
    }
}
