//! The keys of the catalog and of the bodies.

use keelmq_model::Id;
use keelmq_model::storage::{Index, Key, Position};

use super::Result;
use crate::StoreError;

pub(super) const MARK: &[u8] = &[0];
pub(super) const ROWS: &[u8] = &[1];
pub(super) const USAGES: &[u8] = &[2];
const MEMBERS: &[u8] = &[3];
const QUEUES: &[u8] = &[4];

fn join<const LENGTH: usize>(parts: &[&[u8]]) -> [u8; LENGTH] {
    let mut key = [0; LENGTH];
    let mut end = 0;
    for part in parts {
        key[end..end + part.len()].copy_from_slice(part);
        end += part.len();
    }
    key
}

pub(super) fn usage(bundle: u64) -> [u8; 9] {
    join(&[USAGES, &bundle.to_be_bytes()])
}

pub(super) fn members(bundle: u64) -> [u8; 9] {
    join(&[MEMBERS, &bundle.to_be_bytes()])
}

/// Bounds on all the keys of a queue.
pub(super) fn queue(queue: u64) -> [[u8; 10]; 2] {
    [0, u8::MAX].map(|kind| join(&[QUEUES, &queue.to_be_bytes(), &[kind]]))
}

pub(super) fn state(run: Key) -> [u8; 18] {
    join(&[QUEUES, &run.queue.to_be_bytes(), &[0], &run.position.0.to_be_bytes()])
}

pub(super) fn layout(run: Key) -> [u8; 18] {
    join(&[QUEUES, &run.queue.to_be_bytes(), &[1], &run.position.0.to_be_bytes()])
}

pub(super) fn index(run: Key, index: Index, id: &Id) -> [u8; 41] {
    let kind = match index {
        Index::MessageId => 2,
        Index::CorrelationId => 3,
    };
    join(&[QUEUES, &run.queue.to_be_bytes(), &[kind], &split(id).0, &run.position.0.to_be_bytes()])
}

/// The part of an id that is in its index key, and the part that is in its run's layout.
pub(super) fn split(id: &Id) -> ([u8; Id::LENGTH - 1], u8) {
    let [prefix @ .., last] = id.0;
    (prefix, last)
}

pub(super) fn chunk(bundle: u64, chunk: u64) -> [u8; 16] {
    join(&[&bundle.to_be_bytes(), &chunk.to_be_bytes()])
}

pub(super) fn leading_number(key: &[u8]) -> Result<u64> {
    number(key.first_chunk())
}

pub(super) fn trailing_number(key: &[u8]) -> Result<u64> {
    number(key.last_chunk())
}

/// The run that a state key or an index key names.
pub(super) fn run(queue: u64, key: &[u8]) -> Result<Key> {
    Ok(Key { queue, position: Position(trailing_number(key)?) })
}

fn number(bytes: Option<&[u8; 8]>) -> Result<u64> {
    bytes.map(|bytes| u64::from_be_bytes(*bytes)).ok_or_else(|| StoreError::Damaged("a key is too short".into()))
}
