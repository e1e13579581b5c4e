//! Members on loopback, each with a thread and a runtime of its own, so that one can die or freeze alone.

use std::cell::Cell;
use std::net::{Ipv4Addr, TcpListener};
use std::sync::Arc;
use std::thread::JoinHandle;
use std::time::Duration;

use bytes::Bytes;
use keelmq_log::Log;
use keelmq_log::faults::FaultyDisk;
use tempfile::TempDir;
use tokio::runtime::{Builder, Handle};
use tokio::sync::oneshot;
use tonic::transport::Server;
use tonic::transport::server::TcpIncoming;

use super::machine::Checksums;
use crate::member::Member;
use crate::{DataDirectory, Leadership, LogOptions, Replica, Settings, StartError, Term, Tuning};

pub(super) const PATIENCE: Duration = Duration::from_secs(60);
pub(super) const NAMES: [&str; 5] = ["a", "b", "c", "d", "e"];

pub(super) async fn until<T>(what: &str, mut check: impl AsyncFnMut() -> Option<T>) -> T {
    let polling = async {
        loop {
            if let Some(found) = check().await {
                return found;
            }
            tokio::time::sleep(Duration::from_millis(1)).await;
        }
    };
    tokio::time::timeout(PATIENCE, polling).await.unwrap_or_else(|_| panic!("gave up waiting for {what}"))
}

pub(super) async fn until_true(what: &str, mut check: impl FnMut() -> bool) {
    until(what, move || std::future::ready(check().then_some(()))).await;
}

/// On a loopback address of its own, so that nothing takes the port while its member is down.
pub(super) fn free_address() -> String {
    let [a, b, c, ..] = crate::random().unwrap().to_be_bytes();
    let host =
        if cfg!(target_os = "linux") { Ipv4Addr::new(127, a | 1, b, c.clamp(1, 254)) } else { Ipv4Addr::LOCALHOST };
    TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string()
}

pub(super) struct Running {
    pub replica: Replica<Checksums>,
    pub machine: Arc<Checksums>,
    pub runtime: Handle,
    thread: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

/// Like a killed process: its sockets close, and it says no goodbyes.
impl Drop for Running {
    fn drop(&mut self) {
        let (stop, thread) = self.thread.take().unwrap();
        drop(stop);
        thread.join().unwrap();
        self.replica.member.log.log.close();
    }
}

pub(super) struct Group {
    running: Vec<Option<Running>>,
    pub settings: Vec<Settings>,
    /// Where each listens, which a test may make differ from where the others call it.
    pub listen: Vec<String>,
    /// Stands in for the directory of a member's log.
    pub disks: Vec<Option<FaultyDisk>>,
    pub on_open: fn(&Checksums),
    written: u64,
    /// A frozen member goes on showing a term that has long been overtaken.
    newest: Cell<Option<Term>>,
    _root: TempDir,
}

impl Group {
    pub(super) fn new(size: usize) -> Self {
        let root = TempDir::new().unwrap();
        let listen: Vec<_> = (0..size).map(|_| free_address()).collect();
        let members: Vec<_> = NAMES.map(str::to_owned).into_iter().zip(listen.clone()).collect();
        let log =
            LogOptions { segment_bytes: 1 << 20, cache_bytes: 256 << 10, spare_segments: 1, ..Default::default() };
        let settings = NAMES[..size].iter().map(|name| Settings {
            queue_manager: "QM1".to_owned(),
            name: (*name).to_owned(),
            directory: root.path().join(name),
            members: members.clone(),
            join: Vec::new(),
            preferred: None,
            tls: None,
            tuning: Tuning { log: log.clone(), ..Tuning::default() },
        });
        let (running, settings) = (settings.clone().map(|_| None).collect(), settings.collect());
        Self {
            running,
            settings,
            listen,
            disks: vec![None; size],
            on_open: |_| {},
            written: 0,
            newest: Cell::default(),
            _root: root,
        }
    }

    pub(super) fn tuned(mut self, tune: impl Fn(&mut Tuning)) -> Self {
        self.settings.iter_mut().for_each(|settings| tune(&mut settings.tuning));
        self
    }

    pub(super) fn on_faulty_disks(mut self) -> Self {
        self.disks.fill_with(|| Some(FaultyDisk::new(1)));
        self
    }

    pub(super) async fn started(mut self) -> Self {
        for index in 0..self.settings.len() {
            self.start(index).await;
        }
        self.settled().await;
        self
    }

    pub(super) async fn start(&mut self, index: usize) {
        self.try_start(index).await.unwrap();
    }

    pub(super) async fn try_start(&mut self, index: usize) -> Result<(), StartError> {
        let (settings, listen) = (self.settings[index].clone(), self.listen[index].parse().unwrap());
        let directory = DataDirectory::open(&settings).unwrap();
        let machine = Arc::new(Checksums::open(&directory.state_path()));
        (self.on_open)(&machine);
        let log = self.disks[index].clone().map(|disk| Log::open_on(disk, settings.tuning.log.clone()).unwrap());
        let runtime = Builder::new_current_thread().enable_all().build().unwrap();
        let handle = runtime.handle().clone();
        let (stop, stopped) = oneshot::channel();
        let thread = std::thread::spawn(move || drop(runtime.block_on(stopped)));
        let state = machine.clone();
        let starting = handle.spawn(async move {
            let replica = match log {
                None => Replica::start(directory, settings, state).await?,
                log => {
                    Replica { member: Member::start(directory, settings, state, log).await?, machine: <_>::default() }
                }
            };
            let incoming = TcpIncoming::bind(listen).unwrap().with_nodelay(Some(true));
            let server = Server::builder().initial_stream_window_size(8 << 20).initial_connection_window_size(8 << 20);
            tokio::spawn(server.max_frame_size(1 << 20).serve_with_incoming(replica.service(), incoming));
            Ok(replica)
        });
        match starting.await.unwrap() {
            Ok(replica) => {
                self.running[index] = Some(Running { replica, machine, runtime: handle, thread: Some((stop, thread)) });
                Ok(())
            }
            Err(error) => {
                drop(stop);
                thread.join().unwrap();
                Err(error)
            }
        }
    }

    pub(super) fn kill(&mut self, index: usize) {
        self.running[index] = None;
    }

    /// Blocks the member's thread until the result is dropped.
    pub(super) async fn freeze(&self, index: usize) -> std::sync::mpsc::Sender<()> {
        let (thaw, thawed) = std::sync::mpsc::channel();
        let (frozen, is_frozen) = oneshot::channel();
        self[index].runtime.spawn(async move { frozen.send(()).map(|()| thawed.recv()) });
        is_frozen.await.unwrap();
        thaw
    }

    pub(super) fn up(&self) -> impl Iterator<Item = (usize, &Running)> {
        self.running.iter().enumerate().filter_map(|(index, running)| Some((index, running.as_ref()?)))
    }

    pub(super) fn others(&self, index: usize) -> Vec<usize> {
        (0..self.settings.len()).filter(|other| *other != index).collect()
    }

    pub(super) fn leadership(&self, index: usize) -> Leadership {
        self[index].replica.leadership().borrow().clone()
    }

    pub(super) fn leading(&self) -> Option<(usize, Term)> {
        let leaders = self.up().filter_map(|(index, _)| match self.leadership(index) {
            Leadership::Leading(term) => Some((index, term)),
            _ => None,
        });
        let leader = leaders.max_by_key(|(_, term)| *term).filter(|(_, term)| Some(*term) >= self.newest.get())?;
        self.newest.set(Some(leader.1));
        Some(leader)
    }

    pub(super) async fn leader(&self) -> (usize, Term) {
        until("a leader", async || self.leading()).await
    }

    pub(super) async fn leader_after(&self, old: Term) -> (usize, Term) {
        until("a new leader", async || self.leading().filter(|(_, term)| *term > old)).await
    }

    /// Waits until every running member is ready, under one leader, with the same state.
    pub(super) async fn settled(&self) -> (usize, Term) {
        let agreed = |&(leader, term): &(usize, Term)| {
            self.up().all(|(index, it)| {
                it.replica.is_ready()
                    && self.leadership(index).term() == Some(term)
                    && it.machine.contents() == self[leader].machine.contents()
            })
        };
        until("the members to agree", async || self.leading().filter(agreed)).await
    }

    /// Commits `count` new payloads, pipelined, through whoever leads. Returns their checksums.
    pub(super) async fn write(&mut self, count: u64, size: usize) -> Vec<u32> {
        let payloads: Vec<Bytes> = (self.written..self.written + count)
            .map(|number| number.to_be_bytes().repeat(size.div_ceil(8)).into())
            .collect();
        self.written += count;
        let sums: Vec<_> = payloads.iter().map(|payload| crc32fast::hash(payload)).collect();
        let mut is_retry = false;
        until("writes to commit", async || {
            let (leader, term) = self.leader().await;
            let Running { replica, machine, .. } = &self[leader];
            replica.confirm(term).await.ok()?;
            if std::mem::replace(&mut is_retry, true) {
                // Settles whatever the last attempt left in flight.
                replica.member.raft()?.write_blank().await.ok()?;
            }
            let (mut rejections, mut leadership) = (replica.rejections(), replica.leadership());
            let applied = machine.contents();
            for (payload, _) in payloads.iter().zip(&sums).filter(|(_, sum)| !applied.contains(sum)) {
                replica.propose(term, payload.clone()).await.unwrap();
            }
            let mut applied = machine.applied.subscribe();
            tokio::select! {
                _ = applied.wait_for(|applied| sums.iter().rev().all(|sum| applied.contains(sum))) => Some(()),
                _ = rejections.changed() => None,
                _ = leadership.wait_for(|now| *now != Leadership::Leading(term)) => None,
            }
        })
        .await;
        sums
    }
}

impl std::ops::Index<usize> for Group {
    type Output = Running;

    fn index(&self, index: usize) -> &Running {
        self.running[index].as_ref().unwrap()
    }
}
