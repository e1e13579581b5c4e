//! What can be done to a stopped member's data directory.

use std::fs::{self, File};
use std::os::unix::fs::{FileExt, MetadataExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::network::run;

const BLOCK: u64 = 4096;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Damage {
    FlipLog,
    TruncateLog,
    FlipStore,
    TruncateStore,
    FlipIdentity,
    TruncateIdentity,
}

impl Damage {
    pub(crate) const ALL: [Self; 6] = [
        Self::FlipLog,
        Self::TruncateLog,
        Self::FlipStore,
        Self::TruncateStore,
        Self::FlipIdentity,
        Self::TruncateIdentity,
    ];

    /// Says what it did.
    pub(crate) fn inflict(self, data: &Path, random: &mut Rng) -> Result<String> {
        let (path, offset) = match self {
            Self::FlipLog | Self::TruncateLog => {
                let (path, block) = late_block(&data.join("log"))?;
                (path, block * BLOCK + random.u64(..BLOCK))
            }
            Self::FlipStore | Self::TruncateStore => {
                // The largest table is likely to be live. Before the first checkpoint there is only the manifest.
                let rank = |path: &PathBuf| match path.file_name()?.to_str()? {
                    name if name.ends_with(".sst") => Some((1, path.metadata().ok()?.len())),
                    name if name.starts_with("MANIFEST") => Some((0, path.metadata().ok()?.len())),
                    _ => None,
                };
                let ranked = files(&data.join("state"))?.into_iter().filter_map(|path| Some((rank(&path)?, path)));
                let ((_, length), path) = ranked.max().context("the store has no files")?;
                (path, random.u64(..length.max(1)))
            }
            Self::FlipIdentity | Self::TruncateIdentity => {
                let path = data.join("identity");
                let offset = random.u64(..path.metadata()?.len().saturating_sub(1).max(1));
                (path, offset)
            }
        };
        let file = File::options().read(true).write(true).open(&path)?;
        if matches!(self, Self::FlipLog | Self::FlipStore | Self::FlipIdentity) {
            let mut byte = [0];
            file.read_at(&mut byte, offset)?;
            file.write_all_at(&[byte[0] ^ 1 << random.u8(..8)], offset)?;
        } else {
            file.set_len(offset)?;
        }
        Ok(format!("{self:?} at byte {offset} of {}", path.display()))
    }
}

/// The segment and the place in it of the last block of the log but one.
fn late_block(log: &Path) -> Result<(PathBuf, u64)> {
    let mut written = Vec::new();
    for path in files(log)? {
        let name = path.file_name().unwrap_or_default().to_string_lossy();
        let Some(first) = name.strip_suffix(".log").and_then(|hex| u64::from_str_radix(hex, 16).ok()) else { continue };
        let file = File::open(&path)?;
        // A block of this lap of a recycled segment carries the number that its place demands, after its checksum.
        let is_current = |block: &u64| {
            let mut number = [0; 8];
            file.read_exact_at(&mut number, block * BLOCK + 4).is_ok() && u64::from_le_bytes(number) == first + block
        };
        written.extend((0..).take_while(is_current).map(|block| (first + block, path.clone(), block)));
    }
    written.sort();
    written.into_iter().nth_back(1).map(|(_, path, block)| (path, block)).context("the log is empty")
}

/// Every file below `directory`.
pub(crate) fn files(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut found = Vec::new();
    for entry in fs::read_dir(directory).with_context(|| format!("cannot list {}", directory.display()))? {
        let path = entry?.path();
        // A running member may remove a directory meanwhile.
        found.extend(if path.is_dir() { files(&path).unwrap_or_default() } else { vec![path] });
    }
    Ok(found)
}

pub(crate) fn used_mib(directory: &Path) -> Result<u64> {
    Ok(files(directory)?.iter().filter_map(|path| Some(path.metadata().ok()?.blocks() * 512)).sum::<u64>() >> 20)
}

pub(crate) fn copy(from: &Path, to: &Path) -> Result<()> {
    run(&["cp", "-a", &from.to_string_lossy(), &to.to_string_lossy()], "")
}

/// Makes a file as large as the free space of the [`SmallDisk`] that it is on.
pub(crate) fn take_free_space(path: &Path) -> Result<()> {
    let file = File::create(path)?;
    let disk = rustix::fs::fstatvfs(&file)?;
    Ok(rustix::fs::fallocate(&file, rustix::fs::FallocateFlags::empty(), 0, disk.f_bavail * disk.f_frsize)?)
}

/// A tmpfs, in the suite's own mount namespace.
pub(crate) struct SmallDisk(PathBuf);

impl SmallDisk {
    pub(crate) fn mount(path: &Path, mebibytes: u64) -> Result<Self> {
        fs::create_dir_all(path)?;
        let options = format!("size={mebibytes}m,mode=0700");
        run(&["mount", "-t", "tmpfs", "-o", &options, "chaos", &path.to_string_lossy()], "")?;
        Ok(Self(path.into()))
    }

    pub(crate) fn keep_contents(&self) -> Result<()> {
        copy(&self.0, &self.0.with_extension("copy"))
    }
}

impl Drop for SmallDisk {
    fn drop(&mut self) {
        let _ = run(&["umount", &self.0.to_string_lossy()], "");
    }
}
