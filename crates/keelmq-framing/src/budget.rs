//! A limit on what is waiting in memory.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};
use tonic::Status;

/// Room that is taken until this is dropped.
pub type Share = Option<OwnedSemaphorePermit>;

/// Clones share it.
#[derive(Clone)]
pub struct Budget {
    free: Arc<Semaphore>,
    bytes: u32,
    refusal: Option<fn() -> Status>,
}

impl Budget {
    pub fn new(bytes: u32) -> Self {
        Self { free: Arc::new(Semaphore::new(bytes as usize)), bytes, refusal: None }
    }

    /// For calls that share a connection. Messages that waited would fill its window, and so stop the one that they
    /// wait for.
    pub fn refusing(bytes: u32, refusal: fn() -> Status) -> Self {
        Self { refusal: Some(refusal), ..Self::new(bytes) }
    }

    /// First come, first served. What is larger than the whole budget waits until that is all free.
    pub async fn take(&self, bytes: usize) -> Share {
        self.free.clone().acquire_many_owned(self.clamp(bytes)).await.ok()
    }

    pub(crate) async fn admit(&self, bytes: usize) -> Result<Share, Status> {
        match self.refusal {
            Some(refusal) => {
                self.free.clone().try_acquire_many_owned(self.clamp(bytes)).map(Some).map_err(|_| refusal())
            }
            None => Ok(self.take(bytes).await),
        }
    }

    fn clamp(&self, bytes: usize) -> u32 {
        bytes.min(self.bytes as usize) as u32
    }
}
