//! Carries a checkpoint's files to a member whose missing entries are no longer in the log.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;

use futures_util::{Stream, StreamExt};
use openraft::LogIdOptionExt;
use tokio::sync::mpsc;
use tokio::time::{Instant, sleep};
use tokio_stream::wrappers::ReceiverStream;
use tonic::{Code, Status};

use crate::machine::{AnyMachine, is_damage};
use crate::network::Target;
use crate::peers::{SentSnapshot, cause, within};
use crate::proto::SnapshotPart;
use crate::proto::snapshot_part::{Chunk, End, Part, Start};
use crate::state_machine::Image;
use crate::types::{Position, Snapshot, Vote};
use crate::unblock;
use crate::wire::{self, malformed};

const CHUNK_BYTES: u64 = 1 << 20;
/// Syncing as it goes keeps the receiver's dirty pages from stalling other writers later.
const SYNC_BYTES: u64 = 16 << 20;
const PART_TIMEOUT: Duration = Duration::from_secs(15);
const RETRY_PAUSE: Duration = Duration::from_secs(1);

/// The name of a directory that is removed when this is dropped. After a crash, the next start removes it.
pub(crate) struct Scratch(PathBuf);

impl Scratch {
    pub(crate) fn within(parent: &Path) -> io::Result<Self> {
        Ok(Self(parent.join(format!("{:016x}", crate::random()?))))
    }

    pub(crate) fn path(&self) -> &Path {
        &self.0
    }

    /// Leaves `parent` existing and empty.
    pub(crate) fn sweep(parent: &Path) -> io::Result<()> {
        remove(parent)?;
        fs::create_dir(parent)
    }
}

pub(crate) fn remove(directory: &Path) -> io::Result<()> {
    fs::remove_dir_all(directory)
        .or_else(|error| if error.kind() == io::ErrorKind::NotFound { Ok(()) } else { Err(error) })
}

impl Drop for Scratch {
    fn drop(&mut self) {
        let path = std::mem::take(&mut self.0);
        let clean = move || {
            if let Err(error) = remove(&path) {
                tracing::warn!("cannot remove {}: {error}", path.display());
            }
        };
        match tokio::runtime::Handle::try_current() {
            Ok(runtime) => drop(runtime.spawn_blocking(clean)),
            Err(_) => clean(),
        }
    }
}

/// Returns the receiver's vote.
pub(crate) async fn send(target: &Target<'_>, vote: Vote, snapshot: Snapshot) -> io::Result<Vote> {
    let peer = &target.peer;
    // openraft keeps trying while the member is down, and an export is not free.
    if !peer
        .describe()
        .await
        .is_ok_and(|it| it.id == target.id && it.formation.is_some() && it.unfit.is_empty() && !it.stopped)
    {
        return Err(io::Error::other("the member is not ready for a snapshot"));
    }
    let index = snapshot.meta.last_log_id.index().unwrap_or(0);
    tracing::info!("member {} is too far behind for the recovery log; sending it a snapshot", peer.name);
    *peer.snapshot.lock() = Some(SentSnapshot { index, bytes: 0, seen: Instant::now() });
    let keep_log = async {
        loop {
            sleep(Duration::from_millis(50)).await;
            peer.snapshot.lock().iter_mut().for_each(|sent| sent.seen = Instant::now());
        }
    };
    let result = tokio::select! {
        result = transfer(target, vote, snapshot) => result,
        never = keep_log => never,
    };
    match &result {
        Ok(_) => tracing::info!("member {} has received its snapshot", peer.name),
        Err(error) => {
            tracing::warn!("cannot send member {} a snapshot: {error}", peer.name);
            sleep(RETRY_PAUSE).await;
        }
    }
    result
}

async fn transfer(target: &Target<'_>, vote: Vote, snapshot: Snapshot) -> io::Result<Vote> {
    // If the export is newer than openraft believes, it resends some entries, which the receiver skips.
    let machine = snapshot.snapshot.machine();
    let report = |error: &io::Error| {
        if is_damage(error) {
            target.network.log.damage.get_or_init(|| error.to_string());
        }
    };
    let (directory, position) = snapshot.snapshot.into_files(snapshot.meta).await.inspect_err(report)?;
    check_owner(&vote, &position)?;
    let start = Start { ballot: Some(vote.into()), mark: wire::encode_mark(&position) };
    let (parts, queued) = mpsc::channel(2);
    let peer = target.peer.clone();
    let reading = tokio::task::spawn_blocking(move || {
        read_parts(directory.path(), start, |part| {
            if let (Part::Chunk(chunk), Some(sent)) = (&part, &mut *peer.snapshot.lock()) {
                sent.bytes += chunk.data.len() as u64;
            }
            parts.blocking_send(SnapshotPart { part: Some(part) }).is_ok()
        })
        .map(|()| directory)
    });
    let response = crate::peers::Client::new(target.peer.snapshots.clone())
        .snapshot(target.request(ReceiverStream::new(queued)))
        .await;
    match response {
        Ok(response) => wire::vote(response.into_inner().ballot),
        Err(status) => {
            // An unreadable file is the better explanation of a snapshot that ended early.
            if let Ok(read) = tokio::time::timeout(RETRY_PAUSE, reading).await {
                let directory = read??;
                // Either disk may be to blame. Only now is it worth reading everything here too.
                if let Some(machine) = machine.filter(|_| status.code() == Code::DataLoss) {
                    verify(&*machine, &directory, &position).await.inspect_err(report)?;
                }
            }
            Err(io::Error::other(cause(&status)))
        }
    }
}

/// The chunks' checksums are made as the files are read, so they say nothing of damage that was there before.
pub(crate) async fn verify(machine: &dyn AnyMachine, directory: &Scratch, position: &Position) -> io::Result<()> {
    let mark = machine.verify(directory.path().to_owned()).await?;
    if wire::decode_mark(mark)? == *position { Ok(()) } else { Err(malformed("a snapshot with the wrong mark")) }
}

/// A leader that has been deposed may have applied its successor's entries since. openraft would panic at those.
fn check_owner(vote: &Vote, position: &Position) -> io::Result<()> {
    match position.last_log_id {
        Some(last) if last.leader_id <= vote.leader_id => Ok(()),
        _ => Err(malformed("a snapshot that is empty or newer than its sender's term")),
    }
}

/// Stops early when `emit` returns false.
pub(crate) fn read_parts(directory: &Path, start: Start, mut emit: impl FnMut(Part) -> bool) -> io::Result<()> {
    emit(Part::Start(start));
    let mut end = End::default();
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        let name = entry.file_name().into_string().map_err(|name| malformed(format!("file name {name:?}")))?;
        let mut file = File::open(entry.path())?;
        let mut offset = 0;
        loop {
            let mut data = Vec::with_capacity(CHUNK_BYTES as usize);
            let length = (&mut file).take(CHUNK_BYTES).read_to_end(&mut data)? as u64;
            if !emit(Part::Chunk(Chunk {
                file: name.clone(),
                offset,
                crc32: crc32fast::hash(&data),
                data: data.into(),
            })) {
                return Ok(());
            }
            offset += length;
            if length < CHUNK_BYTES {
                break;
            }
        }
        end.files += 1;
        end.bytes += offset;
    }
    emit(Part::End(end));
    Ok(())
}

/// Writes a whole snapshot into a new directory under `transfers`, durably, and returns it with its sender's vote.
pub(crate) async fn receive(
    transfers: &Path,
    mut parts: impl Stream<Item = Result<SnapshotPart, Status>> + Unpin,
) -> Result<(Vote, Snapshot), Status> {
    let Part::Start(start) = next_part(&mut parts).await? else { return Err(malformed("no snapshot start").into()) };
    let (vote, meta) = (wire::leader_vote(start.ballot)?, wire::decode_mark(start.mark)?);
    check_owner(&vote, &meta)?;
    let directory = Scratch::within(transfers)?;
    let mut writer = unblock(move || Writer::create(directory)).await?;
    loop {
        match next_part(&mut parts).await? {
            Part::Chunk(chunk) => writer = unblock(move || writer.write(chunk).map(|()| writer)).await?,
            Part::End(end) => {
                let directory = unblock(move || writer.finish(end)).await?;
                return Ok((vote, Snapshot { meta, snapshot: Image::Received(directory) }));
            }
            Part::Start(_) => return Err(malformed("a second snapshot start").into()),
        }
    }
}

async fn next_part(parts: &mut (impl Stream<Item = Result<SnapshotPart, Status>> + Unpin)) -> Result<Part, Status> {
    let part = within(PART_TIMEOUT, async { parts.next().await.transpose() }).await?;
    part.and_then(|part| part.part).ok_or_else(|| Status::aborted("the snapshot ended early"))
}

struct Writer {
    directory: Scratch,
    /// The file being written, its name and its length.
    open: Option<(File, String, u64)>,
    written: End,
}

impl Writer {
    fn create(directory: Scratch) -> io::Result<Self> {
        fs::create_dir(directory.path())?;
        Ok(Self { directory, open: None, written: End::default() })
    }

    fn write(&mut self, chunk: Chunk) -> io::Result<()> {
        let name = &chunk.file;
        if crc32fast::hash(&chunk.data) != chunk.crc32 {
            return Err(malformed(format!("a wrong checksum in snapshot file {name:?}")));
        }
        if chunk.offset == 0 {
            if Path::new(name).file_name() != Some(name.as_ref()) {
                return Err(malformed(format!("snapshot file name {name:?}")));
            }
            self.close_file()?;
            self.open = Some((File::create_new(self.directory.path().join(name))?, name.clone(), 0));
            self.written.files += 1;
        }
        let next = self.open.as_mut().filter(|(_, open, length)| open == name && *length == chunk.offset);
        let (file, _, length) = next.ok_or_else(|| malformed(format!("a gap in snapshot file {name:?}")))?;
        file.write_all(&chunk.data)?;
        *length += chunk.data.len() as u64;
        self.written.bytes += chunk.data.len() as u64;
        if *length / SYNC_BYTES > chunk.offset / SYNC_BYTES {
            file.sync_data()?;
        }
        Ok(())
    }

    fn close_file(&mut self) -> io::Result<()> {
        self.open.take().map_or(Ok(()), |(file, ..)| file.sync_all())
    }

    fn finish(mut self, end: End) -> io::Result<Scratch> {
        if end != self.written {
            return Err(malformed("a snapshot with parts missing"));
        }
        self.close_file()?;
        File::open(self.directory.path())?.sync_all()?;
        Ok(self.directory)
    }
}
