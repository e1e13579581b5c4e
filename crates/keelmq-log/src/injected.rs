//! Real files under the chaos suite's orders: syncs that are slow, hang or fail, and writes that power loss drops.

use std::collections::BTreeMap;
use std::io;
use std::sync::{Arc, Weak};

use keelmq_faults::{Mutant, SyncFault};
use parking_lot::Mutex;

use crate::format::{BLOCK, Blocks};
use crate::manifest::MANIFEST;
use crate::{Disk, DiskFile};

const SECTOR: usize = 512;

pub(crate) struct InjectedDisk<D> {
    disk: D,
    files: Arc<Files>,
}

type Files = Mutex<Vec<Weak<InjectedFile>>>;

impl<D: Disk> InjectedDisk<D> {
    pub(crate) fn new(disk: D) -> Self {
        Self { disk, files: Arc::default() }
    }

    fn wrap(&self, name: &str, file: Arc<dyn DiskFile>) -> Arc<dyn DiskFile> {
        let is_manifest = name.starts_with(MANIFEST);
        let file = Arc::new(InjectedFile { file, is_manifest, unsynced: Mutex::default(), all: self.files.clone() });
        let mut files = self.files.lock();
        files.retain(|file| file.strong_count() > 0);
        files.push(Arc::downgrade(&file));
        file
    }
}

impl<D: Disk> Disk for InjectedDisk<D> {
    fn list(&self) -> io::Result<Vec<String>> {
        self.disk.list()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.wrap(name, self.disk.create(name)?))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(self.wrap(name, self.disk.open(name)?))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.disk.rename(from, to)
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        self.disk.remove(name)
    }

    fn sync_names(&self) -> io::Result<()> {
        self.disk.sync_names()
    }
}

struct InjectedFile {
    file: Arc<dyn DiskFile>,
    is_manifest: bool,
    /// Blocks by offset. They die with the process, as a drive's cache does with the power.
    unsynced: Mutex<BTreeMap<u64, Vec<u8>>>,
    all: Arc<Files>,
}

impl InjectedFile {
    /// Writes those unsynced sectors that `survives` picks, and forgets the others.
    fn write_back(&self, mut survives: impl FnMut() -> bool) -> io::Result<()> {
        let mut unsynced = self.unsynced.lock();
        let mut blocks = std::mem::take(&mut *unsynced).into_iter().peekable();
        while let Some((offset, mut run)) = blocks.next() {
            while let Some((_, block)) = blocks.next_if(|(next, _)| *next == offset + run.len() as u64) {
                run.extend_from_slice(&block);
            }
            let kept: Vec<_> = run.chunks(SECTOR).map(|_| survives()).collect();
            let count = (run.len() / BLOCK) as u64;
            let mut buffer = Blocks::new(count);
            let aligned = buffer.get_mut(0, count);
            if kept.contains(&false) {
                // Beyond the end of the file there is nothing old to keep.
                let _ = self.file.read(offset, aligned);
            }
            for ((to, from), _) in aligned.chunks_mut(SECTOR).zip(run.chunks(SECTOR)).zip(kept).filter(|it| it.1) {
                to.copy_from_slice(from);
            }
            self.file.write(offset, aligned)?;
        }
        Ok(())
    }

    /// The mutant syncs only with the manifest, so that power loss leaves an older log that looks sound.
    fn skip_sync(&self) -> io::Result<()> {
        if !self.is_manifest {
            return Ok(());
        }
        let files: Vec<_> = self.all.lock().iter().filter_map(Weak::upgrade).collect();
        // The marker was opened before the segments, and must not vouch for more than they hold.
        files.iter().try_for_each(|file| file.write_back(|| true))
    }
}

fn input_output_error() -> io::Error {
    rustix::io::Errno::IO.into()
}

impl DiskFile for InjectedFile {
    fn size(&self) -> io::Result<u64> {
        let unsynced_end = self.unsynced.lock().last_key_value().map_or(0, |(offset, _)| offset + BLOCK as u64);
        Ok(self.file.size()?.max(unsynced_end))
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        self.file.allocate(size)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        if keelmq_faults::read_fails() {
            return Err(input_output_error());
        }
        let unsynced = self.unsynced.lock();
        self.file.read(offset, buffer)?;
        for (at, block) in unsynced.range(offset..offset + buffer.len() as u64) {
            buffer[(at - offset) as usize..][..BLOCK].copy_from_slice(block);
        }
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        if !keelmq_faults::has_volatile_writes() {
            return self.file.write(offset, data);
        }
        self.unsynced.lock().extend((offset..).step_by(BLOCK).zip(data.chunks(BLOCK).map(Vec::from)));
        Ok(())
    }

    fn sync(&self) -> io::Result<()> {
        match keelmq_faults::before_sync() {
            // As on Linux, no later sync writes what this one did not.
            Some(SyncFault::Fail) => {
                self.unsynced.lock().clear();
                Err(input_output_error())
            }
            Some(SyncFault::Tear(mut bits)) => {
                self.write_back(|| {
                    bits = bits.rotate_left(1);
                    bits & 1 == 1
                })?;
                keelmq_faults::die("tear")
            }
            None if keelmq_faults::is_mutant(Mutant::SkipFsync) => self.skip_sync(),
            None => self.write_back(|| true).and_then(|()| self.file.sync()),
        }
    }
}
