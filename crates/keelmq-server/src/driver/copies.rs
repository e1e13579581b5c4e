//! Callers that await a mark, and the copies made for them.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use keelmq_engine::Engine;
use keelmq_model::CopyChunk;
use keelmq_model::storage::Checkpoint;
use keelmq_store::{RocksStore, Store};
use tokio::sync::{OwnedSemaphorePermit, Semaphore, mpsc};
use tonic::Status;

use super::writes::{Turn, Writes};
use crate::copy::{self, CopyError};

/// Each takes a thread, and keeps the files of its state on the disk.
const COPIES_AT_ONCE: usize = 2;

type Chunks = mpsc::Sender<Result<CopyChunk, Status>>;

pub(crate) struct CopyOrder {
    pub(crate) mark: u64,
    pub(crate) summary_only: bool,
    pub(crate) chunks: Chunks,
}

pub(super) struct Copies {
    data: PathBuf,
    waiting: Vec<(CopyOrder, OwnedSemaphorePermit)>,
    room: Arc<Semaphore>,
}

impl Copies {
    pub(super) fn new(data: PathBuf) -> Self {
        copy::clear_scratch(&data);
        Self { data, waiting: Vec::new(), room: Arc::new(Semaphore::new(COPIES_AT_ONCE)) }
    }

    pub(super) fn await_mark(&mut self, order: CopyOrder) {
        self.waiting.retain(|(order, _)| !order.chunks.is_closed());
        // The channel is new, so sending fails only if the caller has gone.
        let _ = match self.room.clone().try_acquire_owned() {
            Ok(permit) => order.chunks.try_send(Ok(CopyChunk::default())).map(|()| self.waiting.push((order, permit))),
            Err(_) => order.chunks.try_send(Err(Status::resource_exhausted("two other copies are being made"))),
        };
    }

    /// The state jumps, perhaps past the marks.
    pub(super) fn give_up(&mut self) {
        for (order, _) in self.waiting.drain(..) {
            let _ = order.chunks.try_send(Err(Status::aborted("the member is catching up from a snapshot")));
        }
    }

    pub(super) fn mark_applied(&mut self, mark: u64, engine: &Engine, store: &Arc<RocksStore>, writes: &mut Writes) {
        for (order, permit) in self.waiting.extract_if(.., |(order, _)| order.mark == mark) {
            let (store, changes, turn, data) = (store.clone(), engine.changes(), writes.next_turn(), self.data.clone());
            std::thread::spawn(move || {
                if let Err(error) = make_copy(&store, changes, turn, &data, &order) {
                    let is_damage = matches!(&error, CopyError::Store(cause) if cause.is_damage());
                    let status = if is_damage { Status::data_loss } else { Status::internal };
                    let _ = order.chunks.blocking_send(Err(status(error.to_string())));
                }
                drop(permit);
            });
        }
    }
}

fn make_copy(
    store: &RocksStore,
    changes: Checkpoint,
    mut turn: Turn,
    data: &std::path::Path,
    order: &CopyOrder,
) -> Result<(), CopyError> {
    turn.wait();
    let scratch = copy::scratch_directory(data)?;
    let exported = scratch.path().join("export");
    store.export(&exported)?;
    drop(turn);
    if order.summary_only {
        // Damage among messages that are gone harms no backup, but it would stop this member sending a snapshot.
        RocksStore::verify(&exported)?;
    }
    let private = RocksStore::open(&scratch.path().join("state"))?;
    private.install(&exported)?;
    private.write(&changes)?;
    drop(changes);
    copy::read_all(&private, |chunk| {
        let gone = || io::Error::other("the caller has gone");
        if order.summary_only && chunk.summary.is_none() {
            return if order.chunks.is_closed() { Err(gone()) } else { Ok(()) };
        }
        order.chunks.blocking_send(Ok(chunk)).map_err(|_| gone())
    })
}
