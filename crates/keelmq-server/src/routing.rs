//! Whether a client is served here or elsewhere.

use std::sync::atomic::{AtomicU64, Ordering};

use keelmq_engine::ConnectionId;
use tokio::sync::{mpsc, watch};

use crate::connection::{self, ClientEvent, Requests, Responses};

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
    events: mpsc::UnboundedSender<ClientEvent>,
    last_connection: AtomicU64,
}

impl Router {
    pub(crate) fn new(active: watch::Receiver<Active>, events: mpsc::UnboundedSender<ClientEvent>) -> Self {
        Self { active, events, last_connection: AtomicU64::new(0) }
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

    /// If this member is not active after all, the responses end at once.
    pub(crate) fn connect(&self) -> (Requests, Responses) {
        connection::open(ConnectionId(self.last_connection.fetch_add(1, Ordering::Relaxed)), self.events.clone())
    }
}
