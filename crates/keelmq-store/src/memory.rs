//! A store in memory, for tests. It panics at a request that breaks the contract.

use std::collections::BTreeMap;

use bytes::Bytes;
use keelmq_model::storage::{Checkpoint, Fetch, Index, Key, LANES, Page, Position, Queued, Removal, Selection};
use parking_lot::RwLock;

use crate::page::PageLimit;
use crate::{Loaded, Store, StoreError};

/// A clone is an independent copy.
#[derive(Debug, Default)]
pub struct MemoryStore(RwLock<Contents>);

#[derive(Clone, Debug, Default)]
struct Contents {
    mark: Option<Bytes>,
    rows: BTreeMap<Bytes, Bytes>,
    messages: BTreeMap<Key, Queued>,
    /// By queue and lane.
    last_added: BTreeMap<(u64, usize), Position>,
}

impl Clone for MemoryStore {
    fn clone(&self) -> Self {
        Self(RwLock::new(self.0.read().clone()))
    }
}

impl MemoryStore {
    /// Every stored message, in key order.
    pub fn messages(&self) -> Vec<(Key, Queued)> {
        self.0.read().messages.iter().map(|(key, queued)| (*key, queued.clone())).collect()
    }
}

fn assert_sorted<K: Ord, V>(name: &str, list: &[(K, V)]) {
    assert!(list.is_sorted_by(|left, right| left.0 < right.0), "`{name}` is out of order or repeats a key");
}

impl Store for MemoryStore {
    fn load(&self) -> Result<Loaded, StoreError> {
        let contents = self.0.read();
        Ok(Loaded { mark: contents.mark.clone(), rows: contents.rows.clone().into_iter().collect() })
    }

    fn mark(&self) -> Result<Option<Bytes>, StoreError> {
        Ok(self.0.read().mark.clone())
    }

    fn write(&self, checkpoint: &Checkpoint) -> Result<(), StoreError> {
        assert_sorted("rows", &checkpoint.rows);
        assert_sorted("removed", &checkpoint.removed);
        assert_sorted("backout_counts", &checkpoint.backout_counts);
        assert_sorted("added", &checkpoint.added);
        assert!(checkpoint.purged.is_sorted_by(|left, right| left < right), "`purged` is out of order or repeats");

        let mut contents = self.0.write();
        contents.mark = Some(checkpoint.mark.clone());
        for (key, value) in &checkpoint.rows {
            match value {
                Some(value) => contents.rows.insert(key.clone(), value.clone()),
                None => contents.rows.remove(key),
            };
        }
        for queue in &checkpoint.purged {
            contents.messages.retain(|key, _| key.queue != *queue);
        }
        for (key, removal) in &checkpoint.removed {
            let stored = contents.messages.remove(key).map(|queued| Removal {
                message_id: queued.message.message_id(),
                correlation_id: queued.message.correlation_id(),
                backed_out: queued.backout_count > 0,
            });
            // The message may have been backed out for the first time since it was stored.
            let stored = stored.map(|stored| Removal { backed_out: stored.backed_out || removal.backed_out, ..stored });
            assert_eq!(stored, Some(*removal), "the removal of {key:?} disagrees with the store");
        }
        for (key, count) in &checkpoint.backout_counts {
            let Some(queued) = contents.messages.get_mut(key) else {
                panic!("{key:?} has a backout count and is not stored");
            };
            queued.backout_count = *count;
        }
        for (key, queued) in &checkpoint.added {
            assert!(key.position.lane() < LANES, "{key:?} is in no lane");
            let last = contents.last_added.insert((key.queue, key.position.lane()), key.position);
            assert!(last < Some(key.position), "{key:?} is added after {last:?}");
            contents.messages.insert(*key, queued.clone());
        }
        Ok(())
    }

    fn fetch(&self, fetch: &Fetch) -> Result<Page, StoreError> {
        let contents = self.0.read();
        let key = |position| Key { queue: fetch.queue, position };
        let range = |from: Position, until: Position| contents.messages.range(key(from.min(until))..key(until));
        let selected: Box<dyn Iterator<Item = (&Key, &Queued)>> = match &fetch.selection {
            Selection::Range { from, until } => Box::new(range(*from, *until)),
            Selection::Positions(positions) => {
                assert!(positions.is_sorted_by(|left, right| left < right), "the positions do not rise");
                Box::new(positions.iter().filter_map(|position| contents.messages.get_key_value(&key(*position))))
            }
            Selection::Matching { index, id, from } => Box::new(range(*from, Position::END).filter(|(_, queued)| {
                let stored = match *index {
                    Index::MessageId => queued.message.message_id(),
                    Index::CorrelationId => queued.message.correlation_id(),
                };
                stored == *id && !id.is_none()
            })),
        };
        let mut limit = PageLimit::new(fetch);
        let messages = selected
            .take_while(|(key, queued)| limit.admit(key.position, queued.message.size()))
            .map(|(key, queued)| (key.position, queued.clone()))
            .collect();
        Ok(Page { messages, complete_until: limit.complete_until })
    }
}
