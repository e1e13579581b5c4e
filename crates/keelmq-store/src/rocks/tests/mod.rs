mod faults;
mod space;
mod twin;

use std::fs;
use std::ops::Range;
use std::path::{Path, PathBuf};

use keelmq_model::storage::{Checkpoint, Fetch, Key, Position, Queued, Removal, Selection};
use keelmq_model::{Descriptor, Id, PackedMessage};

use super::{RocksStore, directory};
use crate::{Store, StoreError};

fn key(queue: u64, sequence: u64) -> Key {
    Key { queue, position: Position::new(0, sequence) }
}

fn queued(ids: [Id; 2], body: &[u8]) -> Queued {
    Queued { message: PackedMessage::pack(ids, 0, &Descriptor::default(), &[], body), backout_count: 0 }
}

fn removal(queued: &Queued) -> Removal {
    Removal {
        message_id: queued.message.message_id(),
        correlation_id: queued.message.correlation_id(),
        backed_out: queued.backout_count > 0,
    }
}

fn numbered(sequence: u64, size: usize) -> Queued {
    queued([Id::generated(1, sequence), Id::NONE], &vec![sequence as u8; size])
}

fn adding(queue: u64, sequences: Range<u64>, size: usize) -> Checkpoint {
    let mark = sequences.end.to_string().into();
    let added = sequences.map(|sequence| (key(queue, sequence), numbered(sequence, size))).collect();
    Checkpoint { mark, added, ..Checkpoint::default() }
}

fn removing(queue: u64, sequences: impl Iterator<Item = u64>) -> Checkpoint {
    let removed = sequences.map(|sequence| (key(queue, sequence), removal(&numbered(sequence, 0)))).collect();
    Checkpoint { removed, ..Checkpoint::default() }
}

/// The first page of a queue's first lane.
fn head(store: &RocksStore, queue: u64) -> Result<Vec<(Key, Queued)>, StoreError> {
    let selection = Selection::Range { from: Position::START, until: Position::new(1, 0) };
    let page = store.fetch(&Fetch { queue, selection, max_bytes: usize::MAX })?;
    Ok(page.messages.into_iter().map(|(position, queued)| (Key { queue, position }, queued)).collect())
}

/// The files of a database with their sizes, the largest last.
fn files(directory: &Path) -> Vec<(u64, PathBuf)> {
    let entries = fs::read_dir(directory).unwrap().map(Result::unwrap);
    // A compaction may delete a file meanwhile.
    let mut files: Vec<_> = entries.filter_map(|entry| Some((entry.metadata().ok()?.len(), entry.path()))).collect();
    files.sort();
    files
}

fn table_bytes(root: &Path) -> u64 {
    let files = files(&root.join(directory::CURRENT));
    files.iter().filter(|(_, path)| path.extension().is_some_and(|end| end == "sst")).map(|(size, _)| size).sum()
}

/// Does what two intervals in the background would do.
fn tidy(store: &RocksStore) {
    store.shared.tidy(|| true).unwrap();
    store.shared.tidy(|| true).unwrap();
}
