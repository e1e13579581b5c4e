//! Files of blocks, whose errors say which file failed.

use std::io;
use std::sync::Arc;

use crate::format::bytes_in;
use crate::{Disk, DiskFile, LogError};

#[derive(Clone)]
pub(crate) struct BlockFile {
    pub(crate) name: Arc<str>,
    handle: Arc<dyn DiskFile>,
}

impl BlockFile {
    pub(crate) fn create(disk: &dyn Disk, name: &str) -> Result<Self, LogError> {
        Ok(Self { name: name.into(), handle: disk.create(name).map_err(LogError::io("create", name))? })
    }

    pub(crate) fn open(disk: &dyn Disk, name: &str) -> Result<Self, LogError> {
        match disk.open(name) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                Err(LogError::damaged(name, 0, "the file is missing"))
            }
            opened => Ok(Self { name: name.into(), handle: opened.map_err(LogError::io("open", name))? }),
        }
    }

    pub(crate) fn size(&self) -> Result<u64, LogError> {
        self.handle.size().map_err(LogError::io("measure", &self.name))
    }

    pub(crate) fn allocate(&self, blocks: u64) -> Result<(), LogError> {
        self.handle.allocate(bytes_in(blocks)).map_err(LogError::io("allocate", &self.name))
    }

    pub(crate) fn read(&self, block: u64, buffer: &mut [u8]) -> Result<(), LogError> {
        self.handle.read(bytes_in(block), buffer).map_err(|error| match error.kind() {
            io::ErrorKind::UnexpectedEof => self.damaged(block, "the file is too short"),
            _ => LogError::io("read", &self.name)(error),
        })
    }

    pub(crate) fn write(&self, block: u64, data: &[u8]) -> Result<(), LogError> {
        self.handle.write(bytes_in(block), data).map_err(LogError::io("write", &self.name))
    }

    pub(crate) fn sync(&self) -> Result<(), LogError> {
        self.handle.sync().map_err(LogError::io("sync", &self.name))
    }

    pub(crate) fn rename(self, disk: &dyn Disk, name: &str) -> Result<Self, LogError> {
        disk.rename(&self.name, name).map_err(LogError::io("rename", &self.name))?;
        Ok(Self { name: name.into(), ..self })
    }

    pub(crate) fn damaged(&self, block: u64, what: &str) -> LogError {
        LogError::damaged(&self.name, bytes_in(block), what)
    }
}

pub(crate) fn remove(disk: &dyn Disk, name: &str) -> Result<(), LogError> {
    disk.remove(name).map_err(LogError::io("remove", name))
}

pub(crate) fn sync_names(disk: &dyn Disk) -> Result<(), LogError> {
    disk.sync_names().map_err(LogError::io("sync", "directory"))
}

/// The file that holds blocks `first..end` of the stream.
#[derive(Clone)]
pub(crate) struct Segment {
    pub(crate) first: u64,
    pub(crate) end: u64,
    pub(crate) file: BlockFile,
}

impl Segment {
    pub(crate) fn name(first: u64) -> String {
        format!("{first:016x}.log")
    }

    pub(crate) fn parse_name(name: &str) -> Option<u64> {
        u64::from_str_radix(name.strip_suffix(".log")?, 16).ok().filter(|first| Self::name(*first) == name)
    }

    pub(crate) fn find(segments: &[Segment], block: u64) -> Option<&Segment> {
        segments.get(segments.partition_point(|segment| segment.end <= block)).filter(|segment| segment.first <= block)
    }
}
