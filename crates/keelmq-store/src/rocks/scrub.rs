//! Reads every block, a little at a time, so that RocksDB checks it.

use rocksdb::ReadOptions;

use super::Result;
use super::database::Database;

/// How far a pass over the store has got. The default is the start.
#[derive(Default)]
pub struct Scrub {
    in_bodies: bool,
    key: Vec<u8>,
}

/// Reads about `bytes` more. Returns `None` at the end of the pass.
pub(super) fn step(database: &Database, from: Scrub, mut bytes: usize) -> Result<Option<Scrub>> {
    let _reading = database.readers.read();
    let Scrub { in_bodies, key } = from;
    let mut options = ReadOptions::default();
    options.fill_cache(false);
    let mut cursor = match in_bodies {
        true => database.rocks.raw_iterator_cf_opt(database.bodies()?, options),
        false => database.rocks.raw_iterator_opt(options),
    };
    cursor.seek(key);
    while let Some((key, value)) = cursor.item() {
        if bytes == 0 {
            return Ok(Some(Scrub { in_bodies, key: key.to_vec() }));
        }
        bytes = bytes.saturating_sub(key.len() + value.len());
        cursor.next();
    }
    cursor.status()?;
    Ok((!in_bodies).then(|| Scrub { in_bodies: true, key: Vec::new() }))
}

/// A whole pass at once.
pub(super) fn all(database: &Database) -> Result<()> {
    let mut next = Some(Scrub::default());
    while let Some(from) = next {
        next = step(database, from, usize::MAX)?;
    }
    Ok(())
}
