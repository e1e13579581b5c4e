//! The database: its layout, adding to it, and retention. Every value reaches SQLite as a parameter.

use std::fs::File;
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::time::Duration;

use keelmq_model::{Descriptor, Message, Passage, Token};
use prost::Message as _;
use rusqlite::{Connection, OpenFlags, OptionalExtension, TransactionBehavior, params};

use crate::{Entry, Error, Result};

pub(crate) const LAYOUT: i64 = 1;
/// "KMQA".
const APPLICATION_ID: i64 = 0x4B4D_5141;
/// Deleted in one transaction, so that the archiver is not held up.
const PRUNED_AT_ONCE: i64 = 8192;

/// A token names one message for ever, so a message that comes again is known. The id and the time cover a queue
/// manager that was made anew or restored, and so uses its tokens again.
const SCHEMA: &str = "
CREATE TABLE messages (
    number INTEGER PRIMARY KEY AUTOINCREMENT,
    time_ms INTEGER NOT NULL,
    stored_ms INTEGER NOT NULL,
    queue TEXT NOT NULL,
    queue_manager TEXT NOT NULL,
    message_id BLOB NOT NULL,
    correlation_id BLOB,
    token_queue INTEGER NOT NULL,
    token_position INTEGER NOT NULL,
    descriptor BLOB NOT NULL,
    body BLOB NOT NULL,
    UNIQUE (token_queue, token_position, time_ms, message_id)
) STRICT;
CREATE INDEX by_time ON messages (time_ms);
CREATE INDEX by_message_id ON messages (message_id);
CREATE INDEX by_correlation_id ON messages (correlation_id) WHERE correlation_id IS NOT NULL;";

/// The default keeps everything.
#[derive(Clone, Copy, Debug, Default)]
pub struct Retention {
    /// From when a message was stored.
    pub time: Option<Duration>,
    pub bytes: Option<u64>,
}

pub struct Archive(pub(crate) Connection);

/// SQLite's integers are signed.
pub(crate) fn signed(number: u64) -> i64 {
    number.try_into().unwrap_or(i64::MAX)
}

impl Archive {
    /// Opens it for writing, and makes it if it is not there. Only its owner can read a new one.
    pub fn create(path: &Path) -> Result<Self> {
        File::options().append(true).create(true).mode(0o600).open(path)?;
        let mut archive = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_WRITE)?;
        let transaction = archive.0.transaction_with_behavior(TransactionBehavior::Immediate)?;
        if transaction.query_one("SELECT count(*) = 0 FROM sqlite_schema", [], |row| row.get(0))? {
            transaction.execute_batch(SCHEMA)?;
            transaction.pragma_update(None, "application_id", APPLICATION_ID)?;
            transaction.pragma_update(None, "user_version", LAYOUT)?;
        }
        transaction.commit()?;
        archive.check()?;
        // FULL syncs every commit, which must be durable before its messages leave their queue.
        archive.0.execute_batch(
            "PRAGMA journal_mode = WAL; PRAGMA synchronous = FULL; PRAGMA journal_size_limit = 67108864;
             PRAGMA cache_size = -32768;",
        )?;
        Ok(archive)
    }

    /// Opens it for reading, even while an archiver runs.
    pub fn open(path: &Path) -> Result<Self> {
        // SQLite would not say why a file cannot be opened.
        path.metadata()?;
        let archive = Self::connect(path, OpenFlags::SQLITE_OPEN_READ_ONLY)?;
        archive.check().map(|()| archive)
    }

    fn connect(path: &Path, flags: OpenFlags) -> Result<Self> {
        // An absolute path is neither `:memory:` nor a URI.
        let connection =
            Connection::open_with_flags(std::path::absolute(path)?, flags | OpenFlags::SQLITE_OPEN_NO_MUTEX)?;
        connection.busy_timeout(Duration::from_secs(60))?;
        Ok(Self(connection))
    }

    fn pragma(&self, name: &str) -> Result<i64> {
        Ok(self.0.pragma_query_value(None, name, |row| row.get(0))?)
    }

    fn check(&self) -> Result<()> {
        match (self.pragma("application_id")?, self.pragma("user_version")?) {
            (APPLICATION_ID, LAYOUT) => Ok(()),
            (APPLICATION_ID, layout) => Err(Error::Newer(layout)),
            _ => Err(Error::Foreign),
        }
    }

    /// Durably adds those that it does not have, and returns how many those were. A message that is no copy counts as
    /// having passed through `home`, the queue and queue manager that it was got from.
    pub(crate) fn add(&mut self, batch: Vec<(Token, Message)>, home: (&str, &str), now_ms: u64) -> Result<u64> {
        let (transaction, mut added) = (self.0.transaction_with_behavior(TransactionBehavior::Immediate)?, 0);
        let mut insert = transaction.prepare_cached(
            "INSERT INTO messages (time_ms, stored_ms, queue, queue_manager, message_id, correlation_id, token_queue,
                 token_position, descriptor, body)
             VALUES (?, ?, ?, ?, ?, ?, ?, ?, ?, ?) ON CONFLICT DO NOTHING",
        )?;
        for (token, message) in batch {
            let (id, correlation_id) = (message.id(), message.correlation_id());
            // Those two describe the copy's stay on its own queue.
            let mut descriptor =
                Descriptor { backout_count: 0, expiry_ms: None, ..message.descriptor.unwrap_or_default() };
            let Passage { queue, queue_manager, time_ms } = Passage::take_from(&mut descriptor).unwrap_or_else(|| {
                Passage { queue: home.0.into(), queue_manager: home.1.into(), time_ms: descriptor.put_time_ms }
            });
            added += insert.execute(params![
                signed(time_ms),
                signed(now_ms),
                queue,
                queue_manager,
                &id.0[..],
                (!correlation_id.is_none()).then_some(&correlation_id.0[..]),
                token.queue.cast_signed(),
                token.position.cast_signed(),
                descriptor.encode_to_vec(),
                &message.body[..],
            ])? as u64;
        }
        drop(insert);
        transaction.commit()?;
        Ok(added)
    }

    /// Deletes some of the messages that are past the retention, oldest first. Returns whether there may be more.
    pub(crate) fn prune(&mut self, retention: Retention, now_ms: u64) -> Result<bool> {
        let used = (self.pragma("page_count")? - self.pragma("freelist_count")?) * self.pragma("page_size")?;
        let mut excess = retention.bytes.map_or(0, |most| used - signed(most));
        let cutoff_ms =
            retention.time.map_or(0, |time| now_ms.saturating_sub(time.as_millis().try_into().unwrap_or(u64::MAX)));
        let mut oldest = self.0.prepare_cached(
            "SELECT number, stored_ms, length(descriptor) + length(body) FROM messages ORDER BY number LIMIT ?",
        )?;
        let (mut rows, mut last) = (oldest.query([PRUNED_AT_ONCE])?, None::<i64>);
        while let Some(row) = rows.next()?
            && (excess > 0 || row.get::<_, i64>(1)? < signed(cutoff_ms))
        {
            // About that much is the rest of the row, and its index entries.
            (last, excess) = (Some(row.get(0)?), excess - row.get::<_, i64>(2)? - 256);
        }
        drop(rows);
        last.map(|last| self.0.execute("DELETE FROM messages WHERE number <= ?", [last])).transpose()?;
        Ok(last.is_some())
    }

    /// The highest number that a message has, or 0.
    pub fn last_number(&self) -> Result<u64> {
        let last: i64 = self.0.query_one("SELECT coalesce(max(number), 0) FROM messages", [], |row| row.get(0))?;
        Ok(last.cast_unsigned())
    }

    pub fn entry(&self, number: u64) -> Result<Option<Entry>> {
        let mut select = self
            .0
            .prepare_cached("SELECT time_ms, queue, queue_manager, descriptor, body FROM messages WHERE number = ?")?;
        let row = select.query_one([signed(number)], |row| <(i64, String, String, Vec<u8>, Vec<u8>)>::try_from(row));
        let Some((time_ms, queue, queue_manager, descriptor, body)) = row.optional()? else { return Ok(None) };
        let descriptor = Descriptor::decode(&descriptor[..]).map_err(|_| Error::Damaged(number))?;
        let message = Message { descriptor: Some(descriptor), body: body.into() };
        Ok(Some(Entry { number, time_ms: time_ms.cast_unsigned(), queue, queue_manager, message }))
    }
}
