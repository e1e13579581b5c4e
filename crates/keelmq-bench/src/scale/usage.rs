//! What a process and a directory use, as the kernel tells it.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result};

use crate::process::read;

/// In user and kernel mode, of all threads.
pub(super) fn processor_seconds(process: u32) -> Result<f64> {
    let stat = read(process, "stat")?;
    // The program's name comes before these fields, and may have spaces in it.
    let (_, fields) = stat.rsplit_once(')').context("a process's statistics have no name")?;
    let ticks = fields.split_whitespace().skip(11).take(2).map(str::parse::<f64>).sum::<Result<f64, _>>()?;
    Ok(ticks / rustix::param::clock_ticks_per_second() as f64)
}

/// Allocated blocks. Files come and go meanwhile, and one that has gone counts as nothing.
pub(super) fn disk_mib(directory: &Path) -> f64 {
    let size = |entry: fs::DirEntry| match entry.metadata() {
        Ok(metadata) if metadata.is_dir() => disk_mib(&entry.path()),
        Ok(metadata) => metadata.blocks() as f64 / 2048.0,
        Err(_) => 0.0,
    };
    fs::read_dir(directory).into_iter().flatten().flatten().map(size).sum()
}
