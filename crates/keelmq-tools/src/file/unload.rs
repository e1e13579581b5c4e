//! Writing a file. It grows under another name, and records there how far it has come.

use std::fs::{self, File, TryLockError};
use std::io::{self, BufReader, BufWriter, Seek, SeekFrom, Write};
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use rustix::fs::OFlags;

use super::format::{Place, Reader, Record, Writer};
use super::{FileError, Header};
use crate::{Found, Progress, Result, Sink};

const BUFFER_BYTES: usize = 256 << 10;
/// A longer file that stops short of its header's end is damaged, and not just begun.
const HEADER_BYTES: u64 = 200;

/// Writes to a pipe, and so cannot carry on after an interruption.
pub struct StreamSink<W: Write>(Writer<BufWriter<W>>);

impl<W: Write> StreamSink<W> {
    pub fn start(output: W, header: Header) -> io::Result<Self> {
        Writer::start(BufWriter::with_capacity(BUFFER_BYTES, output), header).map(Self)
    }

    pub(super) fn write_batch(&mut self, batch: Vec<Found>, progress: &Progress) -> io::Result<()> {
        batch.into_iter().try_for_each(|found| self.0.write(&Record::Message(Box::new(found.message))))?;
        self.0.write(&Record::Progress(progress.clone()))?;
        self.0.output.flush()
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.0.write(&Record::End)?;
        self.0.output.flush()
    }
}

impl<W: Write> Sink for StreamSink<W> {
    async fn write(&mut self, batch: Vec<Found>, progress: &Progress) -> Result<()> {
        Ok(self.write_batch(batch, progress)?)
    }
}

pub struct Unloader {
    pub(super) stream: StreamSink<File>,
    path: PathBuf,
    overwrites: bool,
    /// The file has the only copy of its messages, so each batch is synced.
    is_sole_copy: bool,
}

fn part_of(path: &Path) -> PathBuf {
    path.with_added_extension("part")
}

fn sync_directory(path: &Path) -> io::Result<()> {
    File::open(path.parent().filter(|it| !it.as_os_str().is_empty()).unwrap_or(Path::new(".")))?.sync_all()
}

fn check_free(path: &Path, overwrites: bool) -> Result<(), FileError> {
    match path.symlink_metadata() {
        Ok(found) if !(overwrites && found.is_file()) => Err(FileError::Exists(path.into())),
        _ => Ok(()),
    }
}

impl Unloader {
    /// Starts the file, or carries on with it. `removed` is how far the messages have left their queue, if they do.
    pub fn open(
        path: &Path,
        header: Header,
        overwrites: bool,
        removed: Option<&Progress>,
    ) -> Result<(Self, Progress), FileError> {
        check_free(path, overwrites)?;
        let part = part_of(path);
        let mut options = File::options();
        options.read(true).write(true).mode(0o600).custom_flags(OFlags::NOFOLLOW.bits().cast_signed());
        let (mut file, is_new) = match options.clone().create_new(true).open(&part) {
            Err(error) if error.kind() == io::ErrorKind::AlreadyExists => (options.open(&part)?, false),
            made => (made?, true),
        };
        // In a shared directory, another user may have made it in order to read it.
        if !is_new && file.metadata()?.uid() != rustix::process::geteuid().as_raw() {
            return Err(FileError::NotOurs(part));
        }
        match file.try_lock() {
            Err(TryLockError::WouldBlock) => return Err(FileError::Locked(part)),
            locked => locked.map_err(io::Error::from)?,
        }
        let (place, progress) = match Reader::start(BufReader::with_capacity(BUFFER_BYTES, &file)) {
            Ok((reader, earlier)) if earlier.key == header.key => {
                last_batch(reader, earlier.job).map(|(at, it)| (Some(at), it))?
            }
            Err(FileError::Short(_)) if file.metadata()?.len() < HEADER_BYTES => {
                (None, Progress { job: header.job, ..Progress::default() })
            }
            Err(FileError::Io(error)) => return Err(error.into()),
            _ => return Err(FileError::Unrelated(part)),
        };
        // What is cut off must still be on the queue.
        if let Some(removed) = removed.filter(|removed| removed.job == progress.job && removed.done > progress.done) {
            return Err(FileError::Lost { path: part, sound: progress.done, removed: removed.done });
        }
        let offset = place.map_or(0, |place| place.offset);
        file.set_len(offset)?;
        file.seek(SeekFrom::Start(offset))?;
        // A killed run may have written its last batch without syncing it.
        file.sync_all().and_then(|()| sync_directory(path))?;
        let stream = match place {
            Some(place) => StreamSink(Writer { output: BufWriter::with_capacity(BUFFER_BYTES, file), place }),
            None => StreamSink::start(file, header)?,
        };
        Ok((Self { stream, path: path.into(), overwrites, is_sole_copy: removed.is_some() }, progress))
    }

    /// Gives the file its name, once all of it is on disk.
    pub fn finish(mut self) -> Result<(), FileError> {
        self.stream.finish()?;
        self.stream.0.output.get_ref().sync_all()?;
        check_free(&self.path, self.overwrites)?;
        fs::rename(part_of(&self.path), &self.path)?;
        Ok(sync_directory(&self.path)?)
    }
}

/// Where the last whole batch ends, and what it says.
fn last_batch(mut reader: Reader<impl io::Read>, job: u64) -> io::Result<(Place, Progress)> {
    let mut last = (reader.place, Progress { job, ..Progress::default() });
    loop {
        match reader.read() {
            Ok(Record::Progress(progress)) => last = (reader.place, progress),
            Ok(Record::Message(_)) => {}
            Err(FileError::Io(error)) => return Err(error),
            _ => return Ok(last),
        }
    }
}

impl Sink for Unloader {
    async fn write(&mut self, batch: Vec<Found>, progress: &Progress) -> Result<()> {
        self.stream.write_batch(batch, progress)?;
        if self.is_sole_copy {
            self.stream.0.output.get_ref().sync_data()?;
        }
        Ok(())
    }
}
