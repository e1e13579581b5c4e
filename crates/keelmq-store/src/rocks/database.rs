//! An open RocksDB database, and its settings.

use std::path::{Path, PathBuf};
use std::time::Instant;

use parking_lot::{Mutex, RwLock};
use rocksdb::{
    BlockBasedOptions, Cache, ColumnFamily, DB, DBCompressionType, DEFAULT_COLUMN_FAMILY_NAME,
    IngestExternalFileOptions, LogLevel, Options, SstFileWriter,
};

use super::{Result, keys};
use crate::StoreError;

const MEBIBYTE: usize = 1 << 20;
const BODIES: &str = "bodies";

#[derive(Clone, Copy)]
pub(super) enum Family {
    Catalog,
    Bodies,
}

pub(super) struct Database {
    pub(super) rocks: DB,
    /// Shared by every fetch. A snapshot does not keep a bundle's file, so its deletion waits for this lock.
    pub(super) readers: RwLock<()>,
    catalog_options: Options,
    body_options: Options,
    /// Where a file is written before it is ingested.
    staged: PathBuf,
    /// When the last bundle was finished.
    pub(super) last_bundle: Mutex<Option<Instant>>,
}

fn common_options(table: &BlockBasedOptions) -> Options {
    let mut options = Options::default();
    options.set_block_based_table_factory(table);
    options.set_compression_type(DBCompressionType::None);
    options.set_max_open_files(128);
    options.set_table_cache_num_shard_bits(2);
    options.set_max_file_opening_threads(1);
    options.set_skip_stats_update_on_db_open(true);
    options.set_max_manifest_file_size(MEBIBYTE);
    options.set_manifest_preallocation_size(64 << 10);
    options.set_log_level(LogLevel::Warn);
    options.set_max_log_file_size(MEBIBYTE);
    options.set_keep_log_file_num(2);
    options.set_stats_dump_period_sec(0);
    options.set_stats_persist_period_sec(0);
    // A drain reads files from start to end, and relies on the kernel to read ahead.
    options.set_advise_random_on_open(false);
    options
}

fn catalog_options() -> Options {
    let mut table = BlockBasedOptions::default();
    table.set_block_cache(&Cache::new_lru_cache(8 * MEBIBYTE));
    table.set_cache_index_and_filter_blocks(true);
    table.set_block_size(8 << 10);
    let mut options = common_options(&table);
    // Every checkpoint spans the whole key space, so the level that takes it in must be small.
    options.set_max_bytes_for_level_base(4 * MEBIBYTE as u64);
    options.set_target_file_size_base(8 * MEBIBYTE as u64);
    options.set_compaction_readahead_size(256 << 10);
    options.add_compact_on_deletion_collector_factory(8192, 4096, 0.0);
    options
}

fn body_options() -> Options {
    // A chunk is read once. An index has one entry per chunk, and lives only while its file is open.
    let mut table = BlockBasedOptions::default();
    table.disable_cache();
    let mut options = common_options(&table);
    // Files land in level 1, because RocksDB deletes none from level 0 on request.
    options.set_num_levels(2);
    options.set_disable_auto_compactions(true);
    options
}

fn families(catalog: &Options, bodies: &Options) -> [(&'static str, Options); 2] {
    [(DEFAULT_COLUMN_FAMILY_NAME, catalog.clone()), (BODIES, bodies.clone())]
}

fn expect_database(path: &Path) -> Result<()> {
    match path.join("CURRENT").try_exists() {
        Ok(false) => Err(StoreError::Damaged(format!("{} has no CURRENT file", path.display()))),
        // RocksDB reports any other trouble.
        _ => Ok(()),
    }
}

impl Database {
    pub(super) fn create(path: &Path) -> Result<()> {
        let mut options = catalog_options();
        options.create_if_missing(true);
        options.create_missing_column_families(true);
        DB::open_cf_with_opts(&options, path, families(&options, &body_options()))?;
        Ok(())
    }

    /// Checks that a database has all its files, without changing it.
    pub(super) fn check(path: &Path) -> Result<()> {
        expect_database(path)?;
        let options = catalog_options();
        DB::open_cf_with_opts_for_read_only(&options, path, families(&options, &body_options()), false)?;
        Ok(())
    }

    /// Reads every block, so that RocksDB checks it, and returns the mark. Changes nothing.
    pub(super) fn verify(path: &Path) -> Result<bytes::Bytes> {
        expect_database(path)?;
        let (catalog_options, body_options) = (catalog_options(), body_options());
        let families = families(&catalog_options, &body_options);
        let rocks = DB::open_cf_with_opts_for_read_only(&catalog_options, path, families, false)?;
        let database = Self::of(rocks, catalog_options, body_options, PathBuf::new());
        super::scrub::all(&database)?;
        Ok(super::read::mark(&database)?.unwrap_or_default())
    }

    pub(super) fn open(path: &Path, staged: PathBuf) -> Result<Self> {
        expect_database(path)?;
        let (catalog_options, body_options) = (catalog_options(), body_options());
        let rocks = DB::open_cf_with_opts(&catalog_options, path, families(&catalog_options, &body_options))?;
        Ok(Self::of(rocks, catalog_options, body_options, staged))
    }

    fn of(rocks: DB, catalog_options: Options, body_options: Options, staged: PathBuf) -> Self {
        Self { rocks, readers: RwLock::new(()), catalog_options, body_options, staged, last_bundle: Mutex::default() }
    }

    /// Waits until the disk has what has been written of the file that is being filled.
    pub(super) fn sync_staged(&self) -> Result<()> {
        super::directory::sync(&self.staged)
    }

    pub(super) fn bodies(&self) -> Result<&ColumnFamily> {
        self.rocks.cf_handle(BODIES).ok_or_else(|| StoreError::Damaged("it has no column family for bodies".into()))
    }

    /// Adds one file, atomically and durably. `fill` must write something.
    pub(super) fn ingest<T>(&self, family: Family, fill: impl FnOnce(&mut SstFileWriter) -> Result<T>) -> Result<T> {
        // A leftover may be a hard link to a live file, which must not be truncated.
        super::directory::remove(&self.staged, std::fs::remove_file)?;
        let mut file = SstFileWriter::create(match family {
            Family::Catalog => &self.catalog_options,
            Family::Bodies => &self.body_options,
        });
        file.open(&self.staged)?;
        let filled = fill(&mut file)?;
        file.finish()?;
        let mut options = IngestExternalFileOptions::default();
        options.set_move_files(true);
        let paths = vec![&self.staged];
        match family {
            Family::Catalog => self.rocks.ingest_external_file_opts(&options, paths)?,
            Family::Bodies => self.rocks.ingest_external_file_cf_opts(self.bodies()?, &options, paths)?,
        }
        Ok(filled)
    }

    /// The bundles that have files, in order.
    pub(super) fn bundles(&self) -> Result<Vec<u64>> {
        let files = self.rocks.live_files()?.into_iter().filter(|file| file.column_family_name == BODIES);
        let numbers = files.map(|file| keys::leading_number(&file.start_key.unwrap_or_default()));
        let mut bundles = numbers.collect::<Result<Vec<_>>>()?;
        bundles.sort_unstable();
        Ok(bundles)
    }

    /// The catalog must no longer name any of these.
    pub(super) fn delete_bundles(&self, first: u64, last: u64) -> Result<()> {
        drop(self.readers.write());
        Ok(self.rocks.delete_file_in_range_cf(self.bodies()?, keys::chunk(first, 0), keys::chunk(last, u64::MAX))?)
    }
}
