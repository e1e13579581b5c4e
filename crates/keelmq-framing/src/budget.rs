//! A limit on what is waiting in memory.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// Room that is taken until this is dropped.
pub type Share = Option<OwnedSemaphorePermit>;

/// Clones share it.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    bytes: u32,
    refusals: Option<Arc<Refusals>>,
}

struct Refusals {
    status: fn() -> Status,
    count: AtomicU64,
}

impl Budget {
    pub fn new(bytes: u32) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes as usize)), bytes, refusals: None }
    }

    /// For calls that share a connection. Messages that waited would fill its window, and so stop the one that they
    /// wait for.
    pub fn refusing(bytes: u32, status: fn() -> Status) -> Self {
        Self { refusals: Some(Arc::new(Refusals { status, count: 0.into() })), ..Self::new(bytes) }
    }

    /// First come, first served. What is larger than the whole budget waits until that is all free.
    pub async fn take(&self, bytes: usize) -> Share {
        self.free.clone().acquire_many_owned(self.clamp(bytes)).await.ok()
    }

    pub(crate) async fn admit(&self, bytes: usize) -> Result<Share, Status> {
        let Some(refusals) = &self.refusals else { return Ok(self.take(bytes).await) };
        self.free.clone().try_acquire_many_owned(self.clamp(bytes)).map(Some).map_err(|_| {
            refusals.count.fetch_add(1, Relaxed);
            (refusals.status)()
        })
    }

    pub(crate) fn refusals(&self) -> u64 {
        self.refusals.as_ref().map_or(0, |refusals| refusals.count.load(Relaxed))
    }

    /// It is so whenever anyone waits, since the first in line is given all that is free.
    pub(crate) fn is_spent(&self) -> bool {
        self.free.available_permits() == 0
    }

    fn clamp(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes as usize) as u32
    }
}
