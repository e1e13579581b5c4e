//! File access: the traits, and the real thing.

use std::fs::{self, File, TryLockError};
use std::io;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One flat directory. Changes to its names are durable only after [`Disk::sync_names`].
pub trait Disk: Send + Sync + 'static {
    fn list(&self) -> io::Result<Vec<String>>;
    /// Makes an empty file, replacing any of that name.
    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    /// Opens a file and syncs it, so that whatever is then read from it is durable.
    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>>;
    fn rename(&self, from: &str, to: &str) -> io::Result<()>;
    fn remove(&self, name: &str) -> io::Result<()>;
    fn sync_names(&self) -> io::Result<()>;
}

/// An open file. The log aligns offsets, lengths and buffers to 4 KiB.
pub trait DiskFile: Send + Sync {
    fn size(&self) -> io::Result<u64>;
    /// Grows the file to `size`, reserving the space where possible. The new part reads as zeros.
    fn allocate(&self, size: u64) -> io::Result<()>;
    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()>;
    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()>;
    fn sync(&self) -> io::Result<()>;
}

/// A directory of the operating system, locked against a second log.
pub(crate) struct Directory {
    path: PathBuf,
    handle: File,
}

impl Directory {
    pub(crate) fn lock(path: &Path) -> io::Result<Self> {
        let path = std::path::absolute(path)?;
        let missing = path.ancestors().take_while(|ancestor| !ancestor.exists()).count();
        fs::create_dir_all(&path)?;
        // At least the parent: whoever made the directory may not have synced its name.
        for parent in path.ancestors().skip(1).take(missing.max(1)) {
            match File::open(parent) {
                Err(error) if missing == 0 && error.kind() == io::ErrorKind::PermissionDenied => {}
                opened => opened?.sync_all()?,
            }
        }
        let handle = File::open(&path)?;
        match handle.try_lock() {
            Ok(()) => Ok(Self { path, handle }),
            Err(TryLockError::WouldBlock) => Err(io::Error::new(io::ErrorKind::ResourceBusy, "it is already in use")),
            Err(TryLockError::Error(error)) => Err(error),
        }
    }

    fn file(&self, name: &str, create: bool) -> io::Result<File> {
        let path = self.path.join(name);
        let mut options = File::options();
        options.read(true).write(true).create(create).truncate(create);
        #[cfg(target_os = "linux")]
        {
            use std::os::unix::fs::OpenOptionsExt;
            match options.clone().custom_flags(rustix::fs::OFlags::DIRECT.bits() as i32).open(&path) {
                // This filesystem has no direct I/O.
                Err(error) if error.kind() == io::ErrorKind::InvalidInput => {}
                opened => return opened,
            }
        }
        options.open(path)
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child that is being spawned shares the descriptor.
        let _ = self.handle.unlock();
    }
}

impl Disk for Directory {
    fn list(&self) -> io::Result<Vec<String>> {
        fs::read_dir(&self.path)?.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
    }

    fn create(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        Ok(Arc::new(SystemFile(self.file(name, true)?)))
    }

    fn open(&self, name: &str) -> io::Result<Arc<dyn DiskFile>> {
        let file = self.file(name, false)?;
        file.sync_data()?;
        // After a failed fsync Linux keeps pages that never reached the disk, and calls them clean.
        #[cfg(target_os = "linux")]
        rustix::fs::fadvise(&file, 0, None, rustix::fs::Advice::DontNeed)?;
        Ok(Arc::new(SystemFile(file)))
    }

    fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        fs::rename(self.path.join(from), self.path.join(to))
    }

    fn remove(&self, name: &str) -> io::Result<()> {
        fs::remove_file(self.path.join(name))
    }

    fn sync_names(&self) -> io::Result<()> {
        self.handle.sync_all()
    }
}

struct SystemFile(File);

impl DiskFile for SystemFile {
    fn size(&self) -> io::Result<u64> {
        Ok(self.0.metadata()?.len())
    }

    fn allocate(&self, size: u64) -> io::Result<()> {
        #[cfg(target_os = "linux")]
        match rustix::io::retry_on_intr(|| rustix::fs::fallocate(&self.0, rustix::fs::FallocateFlags::empty(), 0, size))
        {
            Err(rustix::io::Errno::OPNOTSUPP) => {}
            result => return Ok(result?),
        }
        self.0.set_len(size)
    }

    fn read(&self, offset: u64, buffer: &mut [u8]) -> io::Result<()> {
        self.0.read_exact_at(buffer, offset)
    }

    fn write(&self, offset: u64, data: &[u8]) -> io::Result<()> {
        self.0.write_all_at(data, offset)
    }

    fn sync(&self) -> io::Result<()> {
        self.0.sync_data()
    }
}
