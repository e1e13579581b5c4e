//! The backup file: a line that names the format, then the chunks of a copy, each after its length.
//!
//! The last chunk has a digest of all the others, so a file that is damaged or cut short never passes as whole.

use std::io::{self, BufRead, Read, Write};
use std::time::SystemTime;

use bytes::Bytes;
use keelmq_engine::StateError;
use keelmq_model::storage::{Checkpoint, Key, Position, Queued};
use keelmq_model::{CopyChunk, CopySummary, PackedMessage, limits};
use keelmq_store::Store;
use prost::Message;

use crate::copy::{CopyError, Summing};

const SIGNATURE: &str = "KeelMQ backup ";
const FORMAT: u32 = 1;
/// How much of a backup goes into the store at a time.
const RESTORE_STEP_BYTES: usize = 48 << 20;

#[derive(Debug, thiserror::Error)]
pub enum BackupError {
    #[error("this is not a KeelMQ backup")]
    NotABackup,
    #[error("the backup has format {0}, newer than format {FORMAT} that this version reads")]
    NewerFormat(u32),
    #[error("the backup is cut short")]
    Truncated,
    #[error("the backup is damaged")]
    Damaged,
    #[error(transparent)]
    Copy(#[from] CopyError),
    #[error(transparent)]
    Io(#[from] io::Error),
}

pub fn write_header(output: &mut impl Write) -> io::Result<()> {
    writeln!(output, "{SIGNATURE}{FORMAT}")
}

pub fn write_chunk(output: &mut impl Write, chunk: &CopyChunk) -> io::Result<()> {
    let encoded = chunk.encode_to_vec();
    output.write_all(&(encoded.len() as u32).to_le_bytes())?;
    output.write_all(&encoded)
}

/// What a whole backup holds.
pub struct Contents {
    pub queue_manager: String,
    /// When the newest thing in it happened, in milliseconds since 1970.
    pub time_ms: u64,
    pub queues: usize,
    pub summary: CopySummary,
}

/// Reads a whole backup, and checks it.
pub fn verify(input: impl BufRead) -> Result<Contents, BackupError> {
    read(input, |_| Ok(()))
}

/// Fills an empty store from a backup, as a new queue manager. If this fails, the store must be thrown away.
pub(crate) fn restore(input: impl BufRead, store: &impl Store, mark: &Bytes) -> Result<Contents, BackupError> {
    let now_ms = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64;
    let empty = || Checkpoint { mark: mark.clone(), ..Checkpoint::default() };
    let (mut step, mut step_bytes) = (empty(), 0);
    read(input, |chunk| {
        step_bytes += chunk.encoded_len();
        for row in chunk.rows {
            let value = keelmq_engine::restore_row(&row.key, row.value, now_ms).map_err(CopyError::from)?;
            step.rows.extend(value.map(|value| (row.key, Some(value))));
        }
        for copied in chunk.messages {
            let message = PackedMessage::from_bytes(copied.message).map_err(|_| BackupError::Damaged)?;
            let key = Key { queue: copied.queue, position: Position(copied.position) };
            step.added.push((key, Queued { message, backout_count: copied.backout_count }));
        }
        if step_bytes >= RESTORE_STEP_BYTES || chunk.summary.is_some() {
            store.write(&std::mem::replace(&mut step, empty())).map_err(CopyError::from)?;
            step_bytes = 0;
        }
        Ok(())
    })
}

fn read(
    mut input: impl BufRead,
    mut take: impl FnMut(CopyChunk) -> Result<(), BackupError>,
) -> Result<Contents, BackupError> {
    let mut header = Vec::new();
    (&mut input).take(64).read_until(b'\n', &mut header)?;
    let format = str::from_utf8(&header).ok().and_then(|header| header.strip_prefix(SIGNATURE)?.strip_suffix('\n'));
    match format.and_then(|format| format.parse().ok()) {
        Some(FORMAT) => {}
        Some(newer) if newer > FORMAT => return Err(BackupError::NewerFormat(newer)),
        _ => return Err(BackupError::NotABackup),
    }
    let (mut summing, mut outline) = (Summing::default(), keelmq_engine::Outline::default());
    loop {
        let chunk = read_chunk(&mut input)?;
        summing.add(&chunk);
        chunk.rows.iter().try_for_each(|row| outline.add(&row.key, &row.value)).map_err(|error| match error {
            StateError::NewerLevel(_) => CopyError::from(error).into(),
            _ => BackupError::Damaged,
        })?;
        let Some(summary) = chunk.summary.clone() else {
            take(chunk)?;
            continue;
        };
        if summary != summing.finish() || !input.fill_buf()?.is_empty() {
            return Err(BackupError::Damaged);
        }
        take(chunk)?;
        let keelmq_engine::Outline { queue_manager, time_ms, queues } = outline;
        return Ok(Contents { queue_manager, time_ms, queues, summary });
    }
}

fn read_chunk(input: &mut impl Read) -> Result<CopyChunk, BackupError> {
    let mut fill = |buffer: &mut [u8]| match input.read_exact(buffer) {
        Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => Err(BackupError::Truncated),
        result => Ok(result?),
    };
    let mut length = [0; 4];
    fill(&mut length)?;
    let length = u32::from_le_bytes(length) as usize;
    if length > limits::FRAME_BYTES {
        return Err(BackupError::Damaged);
    }
    let mut encoded = vec![0; length];
    fill(&mut encoded)?;
    CopyChunk::decode(Bytes::from(encoded)).map_err(|_| BackupError::Damaged)
}
