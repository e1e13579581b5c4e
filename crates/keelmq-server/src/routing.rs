//! Whether a client is served here or elsewhere.

use std::sync::Arc;
use std::sync::atomic::{AtomicU64, AtomicUsize, Ordering};

use keelmq_engine::{ConnectionId, Engine};
use keelmq_model::{CopyChunk, CopyRequest, Mode, Reason, Refusal};
use tokio::sync::{mpsc, oneshot, watch};
use tonic::Status;

use crate::connection::{self, DoorEvent, Requests, Responses};
use crate::driver::CopyOrder;
use crate::link::{self, Inlet, Outlet};

/// Where the active member is.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) enum Active {
    #[default]
    Unknown,
    Here {
        term: u64,
    },
    At {
        term: u64,
        address: String,
    },
}

pub(crate) struct Router {
    active: watch::Receiver<Active>,
    mode: watch::Receiver<Mode>,
    events: mpsc::UnboundedSender<DoorEvent>,
    last_connection: AtomicU64,
    unsent_bytes: Arc<AtomicUsize>,
}

impl Router {
    pub(crate) fn new(
        active: watch::Receiver<Active>,
        mode: watch::Receiver<Mode>,
        events: mpsc::UnboundedSender<DoorEvent>,
    ) -> Self {
        Self { active, mode, events, last_connection: AtomicU64::new(0), unsent_bytes: Arc::default() }
    }

    pub(crate) fn active(&self) -> watch::Receiver<Active> {
        self.active.clone()
    }

    /// Waits until an active member is known, other than `not`.
    pub(crate) async fn await_active(&self, not: &Active) -> Active {
        let mut active = self.active();
        let found = active.wait_for(|active| *active != Active::Unknown && active != not).await;
        match found.map(|found| found.clone()) {
            Ok(found) => found,
            // The member is stopping.
            Err(_) => std::future::pending().await,
        }
    }

    /// As far as this member has applied the log.
    pub(crate) fn mode(&self) -> Mode {
        *self.mode.borrow()
    }

    /// The errand runs on the engine's thread, between two of its turns, so it must be short.
    pub(crate) fn tell(&self, errand: impl FnOnce(&mut Engine) + Send + 'static) {
        // Without a driver it is dropped, which whoever waits for it notices.
        let _ = self.events.send(DoorEvent::Errand(Box::new(errand)));
    }

    pub(crate) async fn ask<T: Send + 'static>(
        &self,
        question: impl FnOnce(&mut Engine) -> T + Send + 'static,
    ) -> Result<T, Refusal> {
        let (sender, answer) = oneshot::channel();
        self.tell(move |engine| drop(sender.send(question(engine))));
        answer.await.map_err(|_| Reason::Q_MGR_NOT_AVAILABLE.because("the member is stopping"))
    }

    /// Any member can make a copy of its own state.
    pub(crate) fn copy(
        &self,
        CopyRequest { mark, summary_only, .. }: CopyRequest,
    ) -> mpsc::Receiver<Result<CopyChunk, Status>> {
        let (chunks, receiver) = mpsc::channel(4);
        // Without a driver the chunks end before their summary, which tells the caller.
        let _ = self.events.send(DoorEvent::Copy(CopyOrder { mark, summary_only, chunks }));
        receiver
    }

    /// If this member is not active after all, the outlet ends at once.
    pub(crate) fn accept_link(&self) -> (Inlet, Outlet) {
        link::accept(self.last_connection.fetch_add(1, Ordering::Relaxed), self.events.clone())
    }

    /// If this member is not active after all, the responses end at once.
    pub(crate) fn connect(&self) -> (Requests, Responses) {
        let id = ConnectionId(self.last_connection.fetch_add(1, Ordering::Relaxed));
        connection::open(id, self.events.clone(), self.unsent_bytes.clone())
    }
}
