//! The records of a run. A message's *slot* is its number within the run.

use std::collections::BTreeMap;

use keelmq_model::Id;
use keelmq_model::storage::{Index, Key, Position, Queued};
use prost::Message;

use super::bundle::Extent;
use super::catalog::Changes;
use super::{Result, keys};
use crate::StoreError;

pub(super) const MAX_RUN_MESSAGES: usize = 1024;

#[derive(Message)]
pub(super) struct State {
    #[prost(uint64, tag = "1")]
    pub(super) bundle: u64,
    #[prost(uint64, tag = "2")]
    pub(super) offset: u64,
    /// The size of the messages that remain.
    #[prost(uint64, tag = "3")]
    pub(super) live_bytes: u64,
    /// A bit for each slot.
    #[prost(bytes = "vec", tag = "4")]
    removed: Vec<u8>,
    /// The slots that had been removed when the run was copied, and so are not in the bundle.
    #[prost(bytes = "vec", tag = "5")]
    omitted: Vec<u8>,
    #[prost(btree_map = "uint32, uint32", tag = "6")]
    backout_counts: BTreeMap<u32, u32>,
}

/// Each list has an item for each slot.
#[derive(Message)]
pub(super) struct Layout {
    /// How far each position is before the run's last.
    #[prost(uint64, repeated, tag = "1")]
    distances: Vec<u64>,
    #[prost(uint64, repeated, tag = "2")]
    sizes: Vec<u64>,
    /// A tag is a group (the ids that share an index key, numbered from 1), then the last byte of the id. No id is 0.
    #[prost(uint32, repeated, tag = "3")]
    message_id_tags: Vec<u32>,
    #[prost(uint32, repeated, tag = "4")]
    correlation_id_tags: Vec<u32>,
}

/// The value of an index key: the bounds of its group's tags.
#[derive(Message)]
pub(super) struct Group {
    #[prost(uint32, tag = "1")]
    lowest: u32,
    #[prost(uint32, tag = "2")]
    highest: u32,
}

impl Group {
    /// The tag that `id` has in the run, unless it is surely not there.
    pub(super) fn tag(&self, id: &Id) -> Option<u32> {
        Some(self.lowest & !0xff | u32::from(keys::split(id).1))
            .filter(|tag| (self.lowest..=self.highest).contains(tag))
    }
}

pub(super) struct Run {
    pub(super) key: Key,
    pub(super) state: State,
    layout: Layout,
}

/// A message that has not been removed.
pub(super) struct Entry {
    pub(super) slot: usize,
    pub(super) position: Position,
    pub(super) extent: Extent,
}

fn bit(bits: &[u8], slot: usize) -> bool {
    bits.get(slot / 8).is_some_and(|byte| byte >> (slot % 8) & 1 == 1)
}

/// Adds the index keys of a new run, and returns its tags.
fn index_ids(run: Key, index: Index, ids: impl ExactSizeIterator<Item = Id>, changes: &mut Changes) -> Vec<u32> {
    let mut tags = vec![0; ids.len()];
    let mut sorted: Vec<(Id, usize)> = ids.zip(0..).filter(|(id, _)| !id.is_none()).collect();
    // The stable sort is the one that gains from stretches of rising ids.
    sorted.sort_by_key(|(id, _)| *id);
    for (group, number) in sorted.chunk_by(|left, right| keys::split(&left.0).0 == keys::split(&right.0).0).zip(1..) {
        let tag = |id: &Id| number << 8 | u32::from(keys::split(id).1);
        for (id, slot) in group {
            tags[*slot] = tag(id);
        }
        let (first, last) = (&group[0].0, &group[group.len() - 1].0);
        changes.put_record(&keys::index(run, index, first), &Group { lowest: tag(first), highest: tag(last) });
    }
    tags
}

impl Run {
    /// Records messages of one lane that lie together at `offset` in `bundle`.
    pub(super) fn create(messages: &[(Key, Queued)], bundle: u64, offset: u64, changes: &mut Changes) -> Key {
        let key = messages[messages.len() - 1].0;
        let packed = || messages.iter().map(|(_, queued)| &queued.message);
        let layout = Layout {
            distances: messages.iter().map(|(own, _)| key.position.0 - own.position.0).collect(),
            sizes: packed().map(|message| message.size() as u64).collect(),
            message_id_tags: index_ids(key, Index::MessageId, packed().map(|one| one.message_id()), changes),
            correlation_id_tags: index_ids(
                key,
                Index::CorrelationId,
                packed().map(|one| one.correlation_id()),
                changes,
            ),
        };
        let counts = (0..).zip(messages.iter().map(|(_, queued)| queued.backout_count));
        let backout_counts = counts.filter(|(_, count)| *count > 0).collect();
        let state = State { bundle, offset, live_bytes: layout.sizes.iter().sum(), backout_counts, ..State::default() };
        changes.put_record(&keys::layout(key), &layout);
        changes.put_record(&keys::state(key), &state);
        key
    }

    pub(super) fn new(key: Key, state: State, layout: Layout) -> Result<Self> {
        let lengths = [layout.sizes.len(), layout.message_id_tags.len(), layout.correlation_id_tags.len()];
        if lengths != [layout.distances.len(); 3] {
            return Err(StoreError::Damaged(format!("the layout of {key:?} is malformed")));
        }
        Ok(Self { key, state, layout })
    }

    pub(super) fn entries(&self) -> impl Iterator<Item = Entry> {
        let mut offset = self.state.offset;
        (0..self.layout.sizes.len()).filter(|slot| !bit(&self.state.omitted, *slot)).filter_map(move |slot| {
            let extent = Extent { bundle: self.state.bundle, offset, size: self.layout.sizes[slot] as usize };
            offset += self.layout.sizes[slot];
            (!bit(&self.state.removed, slot)).then(|| Entry { slot, position: self.position(slot), extent })
        })
    }

    fn position(&self, slot: usize) -> Position {
        Position(self.key.position.0.saturating_sub(self.layout.distances[slot]))
    }

    /// The slot of a message that has not been removed.
    pub(super) fn slot(&self, position: Position) -> Option<usize> {
        let distance = self.key.position.0.checked_sub(position.0)?;
        let slot = self.layout.distances.binary_search_by(|other| distance.cmp(other)).ok()?;
        (!bit(&self.state.removed, slot)).then_some(slot)
    }

    pub(super) fn tags(&self, index: Index) -> &[u32] {
        match index {
            Index::MessageId => &self.layout.message_id_tags,
            Index::CorrelationId => &self.layout.correlation_id_tags,
        }
    }

    pub(super) fn backout_count(&self, slot: usize) -> u32 {
        self.state.backout_counts.get(&(slot as u32)).copied().unwrap_or(0)
    }

    pub(super) fn set_backout_count(&mut self, slot: usize, count: u32) {
        self.state.backout_counts.insert(slot as u32, count);
    }

    /// Returns the message's size.
    pub(super) fn remove(&mut self, slot: usize) -> u64 {
        self.state.removed.resize(self.layout.sizes.len().div_ceil(8), 0);
        self.state.removed[slot / 8] |= 1 << (slot % 8);
        self.state.backout_counts.remove(&(slot as u32));
        self.state.live_bytes = self.state.live_bytes.saturating_sub(self.layout.sizes[slot]);
        self.layout.sizes[slot]
    }

    /// Deletes the index keys that no longer lead to a message, given the slots and ids just removed.
    pub(super) fn unindex<'a>(
        &self,
        index: Index,
        removed: impl Iterator<Item = (usize, &'a Id)>,
        changes: &mut Changes,
    ) {
        let tags = self.tags(index);
        let group = |slot: usize| (tags[slot] as usize >> 8).min(MAX_RUN_MESSAGES);
        let mut settled = [false; MAX_RUN_MESSAGES + 1];
        settled[0] = true;
        for slot in (0..tags.len()).filter(|slot| !bit(&self.state.removed, *slot)) {
            settled[group(slot)] = true;
        }
        for (slot, id) in removed {
            if !std::mem::replace(&mut settled[group(slot)], true) {
                changes.delete(&keys::index(self.key, index, id));
            }
        }
    }

    /// Notes that the remaining messages were copied to a new place.
    pub(super) fn relocate(&mut self, bundle: u64, offset: u64) {
        self.state.omitted.clone_from(&self.state.removed);
        (self.state.bundle, self.state.offset) = (bundle, offset);
    }

    pub(super) fn save(&self, changes: &mut Changes) {
        if self.state.live_bytes == 0 {
            changes.delete(&keys::state(self.key));
            changes.delete(&keys::layout(self.key));
        } else {
            changes.put_record(&keys::state(self.key), &self.state);
        }
    }
}
