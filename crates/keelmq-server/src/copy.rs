//! A copy of the state at one place in the log, read back from the disk: a backup, or a digest to compare.

use std::path::Path;

use keelmq_engine::{StateError, queues_in};
use keelmq_model::storage::{Fetch, Position, Selection};
use keelmq_model::{CopiedMessage, CopiedRow, CopyChunk, CopySummary, limits};
use keelmq_store::{Store, StoreError};
use prost::Message;
use sha2::{Digest, Sha256};

#[derive(Debug, thiserror::Error)]
pub enum CopyError {
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("the stored state is not valid: {0}")]
    State(#[from] StateError),
    #[error("queue {queue} should have {expected} messages, but the store has {found}")]
    Depth { queue: u64, expected: u64, found: u64 },
    #[error(transparent)]
    Io(#[from] std::io::Error),
}

/// Sums up chunks. The result does not depend on how the rows and messages are divided among them.
#[derive(Default)]
pub(crate) struct Summing {
    digest: Sha256,
    summary: CopySummary,
}

impl Summing {
    pub(crate) fn add(&mut self, chunk: &CopyChunk) {
        for row in &chunk.rows {
            self.digest.update(row.encode_length_delimited_to_vec());
        }
        for CopiedMessage { queue, position, backout_count, message } in &chunk.messages {
            for number in [*queue, *position, u64::from(*backout_count), message.len() as u64] {
                self.digest.update(number.to_le_bytes());
            }
            self.digest.update(message);
            self.summary.messages += 1;
            self.summary.message_bytes += message.len() as u64;
        }
    }

    pub(crate) fn finish(self) -> CopySummary {
        CopySummary { digest: self.digest.finalize().to_vec().into(), ..self.summary }
    }
}

/// Reads all of a store that nothing else writes to, and passes it on in chunks. The last has the summary.
pub(crate) fn read_all(
    store: &impl Store,
    mut pass_on: impl FnMut(CopyChunk) -> std::io::Result<()>,
) -> Result<(), CopyError> {
    let mut summing = Summing::default();
    let mut emit = |chunk: CopyChunk| {
        summing.add(&chunk);
        pass_on(chunk)
    };
    let rows = store.load()?.rows;
    let mut rest = &rows[..];
    while !rest.is_empty() {
        let (now, later) = rest.split_at(limits::frame_length(rest.iter().map(|(key, value)| key.len() + value.len())));
        let rows = now.iter().cloned().map(|(key, value)| CopiedRow { key, value }).collect();
        emit(CopyChunk { rows, ..CopyChunk::default() })?;
        rest = later;
    }
    for (queue, row) in queues_in(&rows)? {
        for lane in row.lanes {
            let [mut from, until] = [0, lane.next_sequence].map(|sequence| Position::new(lane.lane as usize, sequence));
            let mut found = 0;
            while from < until {
                let selection = Selection::Range { from, until };
                let page = store.fetch(&Fetch { queue, selection, max_bytes: limits::FRAME_TARGET_BYTES })?;
                found += page.messages.len() as u64;
                let messages = page.messages.into_iter().map(|(position, queued)| CopiedMessage {
                    queue,
                    position: position.0,
                    backout_count: queued.backout_count,
                    message: queued.message.into_bytes(),
                });
                emit(CopyChunk { messages: messages.collect(), ..CopyChunk::default() })?;
                from = page.complete_until;
            }
            if found != lane.depth {
                return Err(CopyError::Depth { queue, expected: lane.depth, found });
            }
        }
    }
    Ok(pass_on(CopyChunk { summary: Some(summing.finish()), ..CopyChunk::default() })?)
}

/// A directory for a private copy of the store, beside it so that the copy can be made of links.
pub(crate) fn scratch_directory(data: &Path) -> std::io::Result<tempfile::TempDir> {
    let parent = data.join(SCRATCH);
    std::fs::create_dir_all(&parent)?;
    tempfile::tempdir_in(parent)
}

/// Removes the copies that a crash left behind.
pub(crate) fn clear_scratch(data: &Path) {
    // There usually are none.
    let _ = std::fs::remove_dir_all(data.join(SCRATCH));
}

const SCRATCH: &str = "copies";
