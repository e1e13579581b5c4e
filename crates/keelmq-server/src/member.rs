//! Starts a member's parts, and stops them.

use std::io;
use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use keelmq_engine::{Engine, StateError};
use keelmq_raft::{DataDirectory, DirectoryError, Failure, Leadership, Replica, StartError};
use keelmq_store::{RocksStore, Store, StoreError};
use tokio::net::TcpListener;
use tokio::time::timeout;

use crate::driver::Driver;
use crate::machine::EngineMachine;
use crate::routing::Router;
use crate::space::Space;
use crate::{ReplicaSettings, Script, grpc, http};

const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub replica: ReplicaSettings,
    /// For clients and the other members.
    pub listen: String,
    /// For health probes and status.
    pub http: Option<String>,
    /// Allows addresses other than loopback, although nothing is encrypted and nobody signs in.
    pub insecure: bool,
    pub script: Option<Script>,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, and anyone who can reach it could read and change every message; \
         listen on 127.0.0.1, or pass --insecure on a network that you trust"
    )]
    Exposed(String),
    #[error("cannot listen on {address}: {cause}")]
    Listen { address: String, cause: io::Error },
    #[error(transparent)]
    Directory(#[from] DirectoryError),
    #[error(transparent)]
    Store(#[from] StoreError),
    #[error("cannot reserve space in the data directory: {0}")]
    Space(io::Error),
    #[error("the stored state is not valid: {0}")]
    State(#[from] StateError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Replication(#[from] Failure),
    #[error("stopped without closing the recovery log, because the disk does not answer")]
    HungDisk,
    #[error("{0} stopped unexpectedly")]
    Stopped(&'static str),
}

/// What the doors need of the member.
pub(crate) struct Member {
    pub(crate) settings: ReplicaSettings,
    pub(crate) replica: Replica<EngineMachine>,
    pub(crate) router: Router,
}

/// Runs a member until `stop` resolves. If it is active then, it first hands over to a standby.
pub async fn serve(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    let listen = resolve(&settings.listen, settings.insecure).await?;
    let http_listen = match &settings.http {
        Some(address) => Some(resolve(address, settings.insecure).await?),
        None => None,
    };
    let directory = DataDirectory::open(&settings.replica)?;
    let listener = bind(&settings.listen, &listen).await?;
    let http_listener = match settings.http.as_ref().zip(http_listen) {
        Some((address, resolved)) => Some(bind(address, &resolved).await?),
        None => None,
    };

    let ReplicaSettings { queue_manager, name, .. } = &settings.replica;
    let data = &settings.replica.directory;
    let free_bytes = Space::new(data).watch().map_err(Error::Space)?;
    let store = Arc::new(RocksStore::open(&directory.state_path())?);
    let engine = Engine::load(queue_manager, store.load()?.rows)?;
    let (machine, orders) = EngineMachine::new(store.clone());
    let (mut driver, router) = Driver::new(engine, store, orders, settings.script, data, free_bytes);
    // Starting may apply entries, so the driver must be taking them already.
    let replica = tokio::select! {
        started = Replica::start(directory, settings.replica.clone(), Arc::new(machine)) => started?,
        error = driver.recover() => return Err(error),
    };
    tracing::info!("member {name} of {queue_manager} listens on {}", settings.listen);

    let member = Arc::new(Member { settings: settings.replica, replica: replica.clone(), router });
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(driver.run(replica.clone()));
    tasks.spawn(grpc::serve(member.clone(), listener));
    if let Some(listener) = http_listener {
        tasks.spawn(http::serve(member.clone(), listener));
    }
    tokio::select! {
        failure = replica.stopped() => return Err(failure.into()),
        Some(ended) = tasks.join_next() => return Err(ended.unwrap_or(Error::Stopped("a task"))),
        () = stop => {}
    }
    let leading = matches!(*replica.leadership().borrow(), Leadership::Leading(_));
    if leading && member.settings.members.len() > 1 {
        match replica.hand_over(None).await {
            Ok(successor) => tracing::info!("handed over to {successor}"),
            Err(error) => tracing::warn!("stopping without a successor: {error}"),
        }
    }
    timeout(SHUTDOWN_TIMEOUT, replica.shutdown()).await.map_err(|_| Error::HungDisk)?;
    tracing::info!("stopped");
    Ok(())
}

async fn resolve(address: &str, insecure: bool) -> Result<Vec<SocketAddr>, Error> {
    let resolved = tokio::net::lookup_host(address).await;
    let resolved: Vec<_> = resolved.map_err(|cause| Error::Listen { address: address.into(), cause })?.collect();
    if resolved.iter().any(|candidate| !candidate.ip().to_canonical().is_loopback()) {
        if !insecure {
            return Err(Error::Exposed(address.into()));
        }
        tracing::warn!("{address} is open to the network, with no encryption and no sign-in");
    }
    Ok(resolved)
}

async fn bind(address: &str, resolved: &[SocketAddr]) -> Result<TcpListener, Error> {
    TcpListener::bind(resolved).await.map_err(|cause| Error::Listen { address: address.into(), cause })
}
