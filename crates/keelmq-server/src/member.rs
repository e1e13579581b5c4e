//! Starts a member's parts, and stops them.

use std::io;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use keelmq_engine::{Engine, StateError};
use keelmq_proto::Dialer;
use keelmq_raft::{DataDirectory, DirectoryError, Failure, Leadership, Replica, StartError};
use keelmq_store::{RocksStore, Store, StoreError};
use tokio::runtime::{Builder, Handle, Runtime};
use tokio::sync::watch;
use tokio::time::timeout;

use crate::complaints::Complaints;
use crate::driver::Driver;
use crate::http::Site;
use crate::link::Network;
use crate::listener::Address;
use crate::machine::EngineMachine;
use crate::operator::OperatorSocket;
use crate::password::Passwords;
use crate::port::Port;
use crate::relay::Relays;
use crate::routing::Router;
use crate::space::Space;
use crate::{ReplicaSettings, Scripts, grpc, memory, scrub};

/// The threads for file work, which each run of the member has to itself.
const BLOCKING_THREADS: usize = 16;
const SHUTDOWN_TIMEOUT: Duration = Duration::from_secs(10);

pub struct Settings {
    pub replica: ReplicaSettings,
    /// For clients and the other members.
    pub listen: String,
    /// For health probes, status and the console.
    pub http: Option<String>,
    /// Further names that HTTP requests may call this member by.
    pub http_hosts: Vec<String>,
    pub scripts: Scripts,
    /// Threads for sockets and decoding. With none, the engine's thread does that too.
    pub network_threads: usize,
}

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(
        "{0} is not a loopback address, and a member serves a network only with TLS and sign-in; run `keelmq init` \
         to make its certificates and settings, or pass --tls-cert, --tls-key and --tls-ca, or listen on 127.0.0.1"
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
    #[error("the stored state cannot be used: {0}")]
    State(#[from] StateError),
    #[error(transparent)]
    Start(#[from] StartError),
    #[error(transparent)]
    Replication(#[from] Failure),
    #[error("cannot start a runtime: {0}")]
    Runtime(io::Error),
    #[error("{failure}; and the data directory cannot be marked so: {cause}")]
    Unrecorded { failure: Failure, cause: io::Error },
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
    /// To the other members.
    pub(crate) dialer: Dialer,
    pub(crate) relays: Relays,
    pub(crate) passwords: Arc<Passwords>,
    pub(crate) complaints: Complaints,
    /// The gRPC port, once it serves.
    pub(crate) port: OnceLock<Weak<Port>>,
}

impl Member {
    /// For damage that has not yet harmed any client.
    pub(crate) fn found_damage(&self, cause: &str) {
        // Without a majority of others to be rebuilt from, stopping would only put the sound messages out of reach.
        if self.replica.other_voters().len() > 1 {
            self.replica.report_damage(cause);
        } else {
            tracing::error!("{cause}; there are too few other members to rebuild this one from");
        }
    }
}

/// Runs a member until `stop` resolves. If it is active then, it first hands over to a standby.
pub async fn serve(settings: Settings, stop: impl Future<Output = ()>) -> Result<(), Error> {
    memory::allow_huge_pages(false);
    let mut stop = std::pin::pin!(stop);
    let (settings, site) = (Arc::new(settings), Site::default());
    let http = async {
        let Some(address) = &settings.http else { return Ok(None) };
        Address::resolve(address, settings.replica.tls.is_some()).await?.bind().map(Some)
    };
    let http = tokio::select! { http = http => http?, () = &mut stop => return Ok(()) };
    let probes = async {
        match http {
            Some(socket) => site.clone().serve(&settings, socket).await,
            None => std::future::pending().await,
        }
    };
    let (stopping, is_stopping) = watch::channel(false);
    let member = std::thread::Builder::new().name("member".into());
    let ((done, ended), own) = (tokio::sync::oneshot::channel(), (settings.clone(), site.clone()));
    member.spawn(move || drop(done.send(run_repeatedly(&own.0, &own.1, &is_stopping)))).map_err(Error::Runtime)?;
    let relay = async {
        stop.await;
        stopping.send_replace(true);
        // Far longer than a hand-over and a shutdown, so the member's thread is stuck in the disk.
        tokio::time::sleep(SHUTDOWN_TIMEOUT * 2).await;
    };
    tokio::select! {
        ended = ended => ended.unwrap_or(Err(Error::Stopped("the member's thread"))),
        () = relay => Err(Error::HungDisk),
        error = probes => Err(error),
    }
}

/// A member starts again when it gives up its data or takes a new id. Each run has a runtime of its own, whose end
/// closes every connection and file of that run.
fn run_repeatedly(settings: &Settings, site: &Site, is_stopping: &watch::Receiver<bool>) -> Result<(), Error> {
    while !*is_stopping.borrow() {
        let mut builder = Builder::new_current_thread();
        let runtime = builder.enable_all().max_blocking_threads(BLOCKING_THREADS).build().map_err(Error::Runtime)?;
        let network = (settings.network_threads > 0).then(|| pool("network", settings.network_threads));
        let network = network.transpose().map_err(Error::Runtime)?;
        let crowd = pool("crowd", settings.network_threads.max(1)).map_err(Error::Runtime)?;
        let handle = network.as_ref().unwrap_or(&runtime).handle().clone();
        let ended = runtime.block_on(run(settings, site, handle, crowd.handle().clone(), is_stopping.clone())).map_err(
            |error| match error {
                Error::Store(StoreError::Damaged(_)) => Failure::Unsound(error.to_string()).into(),
                Error::Start(StartError::Damaged(cause)) => Failure::Unsound(cause).into(),
                error => error,
            },
        );
        let runtimes = network.into_iter().chain([crowd, runtime]);
        let ended = match ended {
            Err(Error::Replication(failure)) => match failure.record(&settings.replica.directory) {
                Ok(()) if !failure.is_fatal() => {
                    tracing::warn!("{failure}");
                    runtimes.for_each(|runtime| runtime.shutdown_timeout(SHUTDOWN_TIMEOUT));
                    continue;
                }
                Ok(()) => Err(failure.into()),
                Err(cause) => Err(Error::Unrecorded { failure, cause }),
            },
            ended => ended,
        };
        // A read of a hung disk may never end.
        runtimes.for_each(Runtime::shutdown_background);
        return ended;
    }
    Ok(())
}

fn pool(name: &str, threads: usize) -> io::Result<Runtime> {
    let mut builder = Builder::new_multi_thread();
    builder.enable_all().thread_name(name).max_blocking_threads(BLOCKING_THREADS).worker_threads(threads).build()
}

async fn run(
    settings: &Settings,
    site: &Site,
    network: Handle,
    crowd: Handle,
    mut is_stopping: watch::Receiver<bool>,
) -> Result<(), Error> {
    let tls = &settings.replica.tls;
    let listen = tokio::select! {
        listen = Address::resolve(&settings.listen, tls.is_some()) => listen?,
        _ = is_stopping.wait_for(|is_stopping| *is_stopping) => return Ok(()),
    };
    let directory = DataDirectory::open(&settings.replica)?;
    let listener = listen.bind()?;
    // A full disk, or one that cannot hold a socket, must not keep the member from serving.
    let operator = OperatorSocket::bind(&settings.replica.directory);
    let operator = operator.inspect_err(|cause| tracing::warn!("cannot make the operator's socket: {cause}")).ok();

    let ReplicaSettings { queue_manager, name, .. } = &settings.replica;
    let data = &settings.replica.directory;
    let own_space = Space::new(data).watch().map_err(Error::Space)?;
    let (least_space, free_bytes) = watch::channel(*own_space.borrow());
    let store = Arc::new(RocksStore::open(&directory.state_path())?);
    let engine = Engine::load(queue_manager, store.load()?.rows)?;
    let (machine, orders) = EngineMachine::new(store.clone());
    let links = Network { dialer: Dialer::new(tls.clone()), runtime: network.clone() };
    let (mut driver, router) =
        Driver::new(engine, store.clone(), orders, settings.scripts.clone(), data, free_bytes, links);
    let mut replica_settings = settings.replica.clone();
    replica_settings.tuning.http = settings.http.clone().unwrap_or_default();
    replica_settings.tuning.format_level = keelmq_engine::highest_format_level();
    replica_settings.tuning.network_runtime = Some(network.clone());
    // Starting may apply entries, so the driver must be taking them already.
    let replica = tokio::select! {
        started = Replica::start(directory, replica_settings, Arc::new(machine)) => started?,
        error = driver.recover() => return Err(error),
    };
    let mode = if tls.is_some() { "with TLS and sign-in" } else { "for this machine only" };
    tracing::info!("member {name} of {queue_manager} listens on {}, {mode}", settings.listen);

    let member = Arc::new(Member {
        settings: settings.replica.clone(),
        replica: replica.clone(),
        router,
        dialer: Dialer::new(tls.clone()).to_members(),
        relays: Relays::new(crowd.clone()),
        passwords: Passwords::new(crowd.clone()).map_err(Error::Runtime)?,
        complaints: Complaints::default(),
        port: OnceLock::new(),
    });
    let mut tasks = tokio::task::JoinSet::new();
    tasks.spawn(driver.run(replica.clone()));
    tasks.spawn(share_space(replica.clone(), own_space, least_space));
    tasks.spawn(memory::tend());
    tasks.spawn(scrub::run(member.clone(), store));
    tasks.spawn_on(grpc::serve(member.clone(), listener, operator, crowd.clone()), &network);
    // A long page must not hold up the engine, whose thread may be the network's too.
    let _tenancy = site.host(&member, settings, crowd);
    let ended = tokio::select! {
        biased;
        Some(ended) = tasks.join_next() => Err(match ended.unwrap_or(Error::Stopped("a task")) {
            Error::Store(damage @ StoreError::Damaged(_)) => Failure::Damaged(damage.to_string()).into(),
            error => error,
        }),
        failure = replica.stopped() => Err(failure.into()),
        _ = is_stopping.wait_for(|is_stopping| *is_stopping) => Ok(()),
    };
    if ended.as_ref().is_err_and(|error| !matches!(error, Error::Replication(failure) if !failure.is_fatal())) {
        return ended;
    }
    let leading = matches!(*replica.leadership().borrow(), Leadership::Leading(_));
    if leading && !replica.other_voters().is_empty() {
        match replica.hand_over(None).await {
            Ok(successor) => tracing::info!("handed over to {successor}"),
            Err(error) => tracing::warn!("stopping without a successor: {error}"),
        }
    }
    timeout(SHUTDOWN_TIMEOUT, replica.shutdown()).await.map_err(|_| Error::HungDisk)?;
    ended.inspect(|()| tracing::info!("stopped"))
}

/// Puts stop for the fullest disk, before they can end the standby that has it.
async fn share_space(
    replica: Replica<EngineMachine>,
    mut own: watch::Receiver<u64>,
    least: watch::Sender<u64>,
) -> Error {
    loop {
        least.send_replace(replica.share_free_bytes(*own.borrow_and_update()));
        if own.changed().await.is_err() {
            return Error::Stopped("the watch on disk space");
        }
    }
}
