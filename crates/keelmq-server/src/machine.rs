//! The engine and the store, as replication sees them.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;
use keelmq_raft::Machine;
use keelmq_store::{RocksStore, Store, StoreError};
use tokio::sync::{mpsc, oneshot};

/// Entries that are committed and wait for the engine. Each may be large.
const WAITING_ORDERS: usize = 8;

/// What the driver must do, strictly in this order.
pub(crate) enum Order {
    Apply(Bytes),
    Checkpoint {
        mark: Bytes,
        done: oneshot::Sender<io::Result<()>>,
    },
    /// The store has been replaced, and has these rows.
    Reload(Vec<(Bytes, Bytes)>),
}

pub(crate) struct EngineMachine {
    store: Arc<RocksStore>,
    orders: mpsc::Sender<Order>,
}

impl EngineMachine {
    pub(crate) fn new(store: Arc<RocksStore>) -> (Self, mpsc::Receiver<Order>) {
        let (orders, receiver) = mpsc::channel(WAITING_ORDERS);
        (Self { store, orders }, receiver)
    }

    async fn order(&self, order: Order) -> io::Result<()> {
        self.orders.send(order).await.map_err(|_| io::Error::other("the engine has stopped"))
    }

    async fn with_store<T: Send + 'static>(
        &self,
        work: impl FnOnce(&RocksStore) -> Result<T, StoreError> + Send + 'static,
    ) -> io::Result<T> {
        let store = self.store.clone();
        tokio::task::spawn_blocking(move || work(&store)).await?.map_err(|error| {
            io::Error::new(if error.is_damage() { io::ErrorKind::InvalidData } else { io::ErrorKind::Other }, error)
        })
    }
}

impl Machine for EngineMachine {
    async fn apply(&self, payload: Bytes) -> io::Result<()> {
        self.order(Order::Apply(payload)).await
    }

    async fn checkpoint(&self, mark: Bytes) -> io::Result<oneshot::Receiver<io::Result<()>>> {
        let (done, durable) = oneshot::channel();
        self.order(Order::Checkpoint { mark, done }).await?;
        Ok(durable)
    }

    async fn mark(&self) -> io::Result<Option<Bytes>> {
        self.with_store(RocksStore::mark).await
    }

    async fn export(&self, directory: PathBuf) -> io::Result<Bytes> {
        self.with_store(move |store| store.export(&directory)).await
    }

    async fn verify(&self, directory: PathBuf) -> io::Result<Bytes> {
        self.with_store(move |_| RocksStore::verify(&directory)).await
    }

    async fn install(&self, directory: PathBuf) -> io::Result<()> {
        let loaded = self.with_store(move |store| store.install(&directory).and_then(|()| store.load())).await?;
        self.order(Order::Reload(loaded.rows)).await
    }
}

#[cfg(test)]
mod tests;
