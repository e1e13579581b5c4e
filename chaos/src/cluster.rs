//! The members under test: starting, ordering about, watching and mending them.

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::os::unix::net::UnixStream;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use keelmq_faults::{EVIDENCE, Mutant, ORDERS_VARIABLE, SOCKET_VARIABLE};
use keelmq_local::{LocalQueueManager, Member, Signal, free_addresses};
use keelmq_model::StatusResponse;
use keelmq_tls::Authority;

use crate::network::{Cut, Network};
use crate::proxy::Proxy;
use crate::runtime::{POLL, block_on};
use crate::security;

/// Places for members. Those that are not listed wait for a change of membership.
pub(crate) const PLACES: usize = 6;
const CALM: [&str; 4] = ["disarm", "unhang", "sync-ms=0", "free-bytes=real"];

/// What all runs share.
#[derive(Clone)]
pub(crate) struct Bench {
    pub(crate) program: PathBuf,
    pub(crate) output: PathBuf,
    pub(crate) keeps_all: bool,
    /// The program was built with its `faults` feature.
    pub(crate) has_hooks: bool,
    pub(crate) has_namespaces: bool,
    pub(crate) deadline: Duration,
    pub(crate) least_rate: f64,
    pub(crate) calm_for: Duration,
    pub(crate) pace: Duration,
}

/// The queue managers of a run. Each is a site, numbered from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Layout {
    Single,
    /// A sender channel at the first, and its receiver at the second.
    Pair,
    /// That pair and a third, all in one cluster.
    Cluster,
}

impl Layout {
    pub(crate) fn sites(self) -> std::ops::Range<usize> {
        0..match self {
            Self::Single => 1,
            Self::Pair => 2,
            Self::Cluster => 3,
        }
    }
}

pub(crate) fn site_name(site: usize) -> String {
    format!("QM{}", site + 1)
}

/// What one run needs.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Setup {
    pub(crate) layout: Layout,
    /// Of the first queue manager. Any other has three.
    pub(crate) members: usize,
    pub(crate) hooks: bool,
    pub(crate) namespaces: bool,
    /// Checkpoints, trims and snapshots happen all the time.
    pub(crate) small_log: bool,
    /// The usual clients run throughout.
    pub(crate) workloads: bool,
    /// So do those of the messaging model.
    pub(crate) messaging: bool,
    /// Each way, between members.
    pub(crate) delay: Option<Duration>,
    /// Each member gets a file system of this size.
    pub(crate) disk_mib: Option<u64>,
    pub(crate) mutant: Option<Mutant>,
}

impl Setup {
    pub(crate) const PLAIN: Self = Self {
        layout: Layout::Single,
        members: 3,
        hooks: false,
        namespaces: false,
        small_log: true,
        workloads: true,
        messaging: false,
        delay: None,
        disk_mib: None,
        mutant: None,
    };
}

#[derive(Clone, Default)]
pub(crate) struct Condition {
    pub(crate) is_frozen: bool,
    /// Its disk has been tampered with, so it may stop by itself.
    pub(crate) may_exit: bool,
    /// SIGKILL drops its unsynced writes. Takes effect at the next start.
    pub(crate) volatile: bool,
    pub(crate) clock_ms: i64,
    has_orders: bool,
}

/// The members of one queue manager.
pub(crate) struct Cluster {
    /// Where they are on the network.
    hosts: Vec<usize>,
    pub(crate) local: LocalQueueManager,
    pub(crate) conditions: Vec<Condition>,
    /// Members that ended with no excuse.
    pub(crate) crashes: Vec<String>,
    bench: Bench,
    setup: Setup,
    sockets: tempfile::TempDir,
    cuts: Vec<Cut>,
    /// The first site's is that of all.
    network: Option<Network>,
    _proxies: Vec<Proxy>,
}

impl Cluster {
    pub(crate) fn new(bench: &Bench, setup: Setup, directory: &Path) -> Result<Self> {
        let network = setup.namespaces.then(|| Network::new(PLACES * setup.layout.sites().len())).transpose()?;
        let first = Self::at_site(0, bench, setup, directory, network.as_ref())?;
        Ok(Self { network, ..first })
    }

    /// The layout's other queue managers.
    pub(crate) fn partners(&self, directory: &Path) -> Result<Vec<Self>> {
        let (setup, network) = (Setup { members: 3, ..self.setup }, self.network.as_ref());
        setup.layout.sites().skip(1).map(|site| Self::at_site(site, &self.bench, setup, directory, network)).collect()
    }

    fn at_site(site: usize, bench: &Bench, setup: Setup, directory: &Path, network: Option<&Network>) -> Result<Self> {
        let (name, hosts) = (site_name(site), Vec::from_iter(site * PLACES..(site + 1) * PLACES));
        let directory = if setup.layout == Layout::Single { directory.into() } else { directory.join(&name) };
        let addresses = match network {
            Some(network) => hosts.iter().map(|host| network.address(*host)).collect(),
            None => free_addresses(PLACES)?,
        };
        let mut local = LocalQueueManager::new(&bench.program, &name, &directory, addresses);
        if setup.small_log {
            local.flags.extend(["--checkpoint-mib=1".into(), "--keep-log-mib=1".into()]);
        }
        let mut proxies = Vec::new();
        for (place, member) in local.members.iter_mut().enumerate() {
            member.is_listed = place < setup.members;
            member.launcher = network.map(|network| network.launcher(hosts[place])).unwrap_or_default();
            if setup.delay.is_some() {
                let proxy = block_on(Proxy::start(member.address.clone(), setup.delay))?;
                member.advertised = Some(proxy.address.clone());
                proxies.push(proxy);
            }
        }
        local.secure_with(&Authority::open(security::directory()?)?)?;
        Ok(Self {
            hosts,
            local,
            conditions: vec![Condition::default(); PLACES],
            crashes: Vec::new(),
            bench: bench.clone(),
            setup,
            // A socket's path must be short.
            sockets: tempfile::tempdir()?,
            cuts: Vec::new(),
            network: None,
            _proxies: proxies,
        })
    }

    pub(crate) fn member(&mut self, place: usize) -> &mut Member {
        &mut self.local.members[place]
    }

    pub(crate) fn listed(&self) -> Vec<usize> {
        (0..PLACES).filter(|place| self.local.members[*place].is_listed).collect()
    }

    pub(crate) fn listed_hosts(&self) -> Vec<usize> {
        self.listed().into_iter().map(|place| self.hosts[place]).collect()
    }

    pub(crate) fn others(&self, place: usize) -> Vec<usize> {
        self.listed().into_iter().filter(|other| *other != place).collect()
    }

    pub(crate) fn is_running(&self, place: usize) -> bool {
        self.local.members[place].pid().is_some()
    }

    pub(crate) fn socket(&self, place: usize) -> PathBuf {
        self.sockets.path().join(place.to_string())
    }

    /// Starts a member, unless it is running, with `orders` in force from its first instruction.
    pub(crate) fn start(&mut self, place: usize, orders: &str) -> Result<()> {
        if self.is_running(place) {
            return Ok(());
        }
        let Condition { volatile, clock_ms, .. } = self.conditions[place];
        let mutant = self.setup.mutant.map(|mutant| format!("mutant={mutant:?}")).unwrap_or_default();
        let all = format!("{orders} {mutant} clock-ms={clock_ms} {}", if volatile { "volatile-writes" } else { "" });
        self.member(place).environment.clear();
        if self.setup.hooks {
            let socket = self.socket(place).display().to_string();
            self.member(place).environment = vec![(ORDERS_VARIABLE.into(), all), (SOCKET_VARIABLE.into(), socket)];
        }
        // Whatever the machine's cores, members run both with and without network threads.
        self.member(place).environment.push(("KEELMQ_NETWORK_THREADS".into(), (place % 2 * 2).to_string()));
        (self.conditions[place].is_frozen, self.conditions[place].has_orders) = (false, !orders.is_empty());
        self.local.start(place)
    }

    pub(crate) fn kill(&mut self, places: &[usize]) {
        self.reap();
        for place in places {
            // One that has ended already is as good.
            let _ = self.member(*place).signal(Signal::KILL);
        }
        places.iter().for_each(|place| self.member(*place).kill());
    }

    pub(crate) fn stop(&mut self, place: usize) -> Result<()> {
        let exit = block_on(self.member(place).stop())?;
        let member = self.member(place);
        ensure!(exit.success(), "member {} answered SIGTERM with {exit}: {}", member.name, member.last_log_line());
        Ok(())
    }

    pub(crate) fn set_frozen(&mut self, place: usize, is_frozen: bool) -> Result<()> {
        self.conditions[place].is_frozen = is_frozen;
        self.member(place).signal(if is_frozen { Signal::STOP } else { Signal::CONT })
    }

    /// Gives an order through the control socket. A member that has ended, or ends meanwhile, is excused.
    pub(crate) fn order(&mut self, place: usize, order: &str) -> Result<()> {
        self.conditions[place].has_orders = true;
        let (path, end) = (self.socket(place), Instant::now() + self.bench.deadline);
        while self.is_running(place) {
            let answer = UnixStream::connect(&path).and_then(|mut stream| {
                stream.set_read_timeout(Some(self.bench.deadline))?;
                stream.write_all(format!("{order}\n").as_bytes())?;
                BufReader::new(stream).lines().next().unwrap_or(Err(std::io::ErrorKind::UnexpectedEof.into()))
            });
            match answer {
                Ok(answer) if answer == "ok" => break,
                Ok(answer) => bail!("the order {order} was refused: {answer}"),
                Err(error) if Instant::now() > end => return Err(error).context("the control socket fails"),
                Err(_) => std::thread::sleep(POLL),
            }
            self.reap();
        }
        Ok(())
    }

    /// How often the member's log says that `fault` has struck.
    pub(crate) fn strikes(&self, place: usize, fault: &str) -> usize {
        let log = fs::read(&self.local.members[place].log).unwrap_or_default();
        String::from_utf8_lossy(&log).matches(&format!("{EVIDENCE}{fault}\n")).count()
    }

    pub(crate) fn cut(&mut self, cuts: &[Cut]) -> Result<()> {
        self.cuts.extend(cuts);
        self.network.as_mut().context("this run has no network namespaces")?.set(&self.cuts)
    }

    pub(crate) fn mend_network(&mut self) -> Result<()> {
        self.cuts.clear();
        self.network.as_mut().map_or(Ok(()), |network| network.set(&[]))
    }

    /// Notices members that have ended.
    pub(crate) fn reap(&mut self) {
        let name = self.local.name().to_owned();
        for (member, condition) in self.local.members.iter_mut().zip(&self.conditions) {
            let Ok(Some(exit)) = member.try_exit() else { continue };
            let was_ordered = condition.has_orders && exit.signal() == Some(Signal::KILL.as_raw());
            // Damage excuses an orderly exit, but no panic.
            let is_excused = (condition.may_exit || !member.is_listed) && matches!(exit.code(), Some(0..=100));
            if !was_ordered && !is_excused {
                self.crashes.push(format!(
                    "member {} of {name} ended ({exit}): {}",
                    member.name,
                    member.last_log_line()
                ));
            }
        }
    }

    /// Ends every fault, and starts whoever is down.
    pub(crate) fn mend(&mut self) -> Result<()> {
        self.mend_network()?;
        self.reap();
        for place in self.listed() {
            if self.is_running(place) && self.conditions[place].is_frozen {
                self.set_frozen(place, false)?;
            }
            if self.conditions[place].has_orders {
                CALM.into_iter().try_for_each(|order| self.order(place, order))?;
                self.conditions[place].has_orders = false;
            }
            self.start(place, "")?;
        }
        Ok(())
    }

    /// The best answer among the members that are awake.
    pub(crate) fn status(&self) -> Option<StatusResponse> {
        let awake = self.listed().into_iter().filter(|it| self.is_running(*it) && !self.conditions[*it].is_frozen);
        let addresses: Vec<_> = awake.map(|place| self.local.members[place].address.clone()).collect();
        Some(block_on(self.local.dialer().ask_status(&addresses)).ok()?.1)
    }

    /// The active member and its term.
    pub(crate) fn active_in(&self, status: &StatusResponse) -> Option<(usize, u64)> {
        let active = status.members.iter().filter(|member| member.role == "active").max_by_key(|member| member.term)?;
        let place = self.local.members.iter().position(|member| member.name == active.name)?;
        self.is_running(place).then_some((place, active.term))
    }

    /// Every listed member votes and is in sync, and there are no others.
    pub(crate) fn is_whole(&self, status: &StatusResponse) -> bool {
        let is_sound = |member: &keelmq_model::MemberStatus| member.in_sync && member.role != "learner";
        status.members.len() == self.listed().len()
            && status.members.iter().all(is_sound)
            && status.awaiting.is_empty()
            && self.active_in(status).is_some()
    }

    /// The command line, pointed at these members.
    pub(crate) fn keelmq(&self, words: &[&str]) -> tokio::process::Command {
        let mut command = Command::new(&self.bench.program);
        command.args(words).args(["--conn", &self.local.connection_list()]);
        command.arg("--client-config").args(self.local.client_config());
        command.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let mut command = tokio::process::Command::from(command);
        command.kill_on_drop(true);
        command
    }
}
