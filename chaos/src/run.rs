//! One run: members, clients and a history, from the first start to the verdict.

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use fastrand::Rng;
use keelmq_client::Session;

use crate::checker::{self, Kind, Rules, Violation};
use crate::client::{self, Client, Recorder};
use crate::cluster::{Bench, Cluster, Setup};
use crate::faults::files::SmallDisk;
use crate::history::History;
use crate::report::{Mark, Tally, Verdict};
use crate::runtime::{POLL, pause, within};
use crate::workloads::{self, ChildMover, Crew, ROLES};

/// Work that moves a lot of data gets this many deadlines.
const BULK: u32 = 12;

pub(crate) struct Run {
    pub(crate) cluster: Cluster,
    pub(crate) bench: Bench,
    pub(crate) setup: Setup,
    pub(crate) directory: PathBuf,
    pub(crate) random: Rng,
    pub(crate) history: Arc<History>,
    pub(crate) rules: Rules,
    /// Measurements for the report.
    pub(crate) notes: Vec<String>,
    pub(crate) marks: Vec<Mark>,
    /// As of the last time that anyone asked.
    pub(crate) last_active: Option<usize>,
    violations: Vec<Violation>,
    journal: File,
    crew: Option<Crew>,
    child: Option<(u32, ChildMover)>,
    last_client: u32,
    /// After the members, so that it is dropped after them.
    disks: Vec<SmallDisk>,
}

/// Runs `script` against new members, and judges all that happened. A failed run leaves its directory.
pub(crate) fn perform(
    bench: &Bench,
    name: &str,
    setup: Setup,
    seed: u64,
    script: impl FnOnce(&mut Run) -> Result<()>,
) -> Result<Verdict> {
    let prefix = format!("keelmq-chaos-{name}-seed-{seed}-");
    let directory = tempfile::Builder::new().prefix(&prefix).tempdir_in(&bench.output);
    let directory = directory.with_context(|| format!("cannot write in {}", bench.output.display()))?;
    let mut run = Run::new(bench, setup, seed, directory.path())?;
    run.log(&format!("{name}, seed {seed}, {setup:?}"));
    if let Err(error) = run.begin() {
        run.violate(Kind::Unmet, format!("{error:#}"));
    } else {
        let began_ms = run.history.now_ms();
        if let Err(error) = script(&mut run) {
            run.violate(Kind::Unmet, format!("{error:#}"));
        }
        if setup.workloads {
            run.rules.least_successes = ((run.history.now_ms() - began_ms) / 1000.0 * bench.least_rate) as usize;
        }
        if let Err(error) = run.finish() {
            run.violate(Kind::Unmet, format!("after the faults, {error:#}"));
        }
    }
    run.cluster.kill(&Vec::from_iter(0..crate::cluster::PLACES));
    for crash in std::mem::take(&mut run.cluster.crashes) {
        run.violate(Kind::Crashed, crash);
    }
    let mut verdict = Verdict {
        name: name.into(),
        seed,
        seconds: run.history.now_ms() / 1000.0,
        tally: run.history.read(|operations| Tally::of(operations, &run.marks)),
        notes: std::mem::take(&mut run.notes),
        violations: std::mem::take(&mut run.violations),
        kept: None,
    };
    if bench.keeps_all || !verdict.violations.is_empty() {
        run.history.save(&directory.path().join("history.jsonl"))?;
        let lines = verdict.violations.iter().map(|Violation { kind, detail }| format!("{kind:?}: {detail}\n"));
        fs::write(directory.path().join("violations.txt"), lines.collect::<String>())?;
        run.disks.iter().try_for_each(SmallDisk::keep_contents)?;
        verdict.kept = Some(directory.keep());
    }
    drop(run);
    Ok(verdict)
}

impl Run {
    fn new(bench: &Bench, setup: Setup, seed: u64, directory: &Path) -> Result<Self> {
        let cluster = Cluster::new(bench, setup, directory)?;
        let members = cluster.local.members.iter().filter(|member| member.is_listed);
        let disks = members.filter_map(|member| Some(SmallDisk::mount(&member.data, setup.disk_mib?)));
        Ok(Self {
            disks: disks.collect::<Result<_>>()?,
            cluster,
            bench: bench.clone(),
            setup,
            directory: directory.into(),
            random: Rng::with_seed(seed),
            history: Arc::new(History::new()),
            rules: Rules { total: workloads::TOTAL, ..Rules::default() },
            notes: Vec::new(),
            marks: Vec::new(),
            last_active: None,
            violations: Vec::new(),
            journal: File::create(directory.join("faults.txt"))?,
            crew: None,
            child: None,
            last_client: ROLES.len() as u32,
        })
    }

    fn begin(&mut self) -> Result<()> {
        self.heal()?;
        let (session, client) = (self.session()?, self.client()?);
        self.wait("defining the queues", workloads::prepare(&session, client))?;
        if self.setup.hooks {
            self.cluster.conditions.iter_mut().for_each(|condition| condition.volatile = true);
            self.cluster.listed().into_iter().try_for_each(|place| self.cluster.order(place, "volatile-writes"))?;
        }
        if self.setup.workloads {
            let (mut crew, seed) = (Crew::default(), self.random.u64(..));
            self.wait("starting the clients", crew.start(&self.connection_list(), seed, &self.recorder()))?;
            self.crew = Some(crew);
            self.replace_child()?;
        }
        self.await_service()
    }

    fn finish(&mut self) -> Result<()> {
        // Whatever else has gone wrong, the history still has its say if the queues can be drained.
        if let Err(error) = self.heal() {
            self.violate(Kind::Unmet, format!("after the faults, {error:#}"));
        }
        self.log("end");
        self.child = None;
        if let Some(crew) = self.crew.take()
            && let Err(error) = self.wait("stopping the clients", crew.stop())
        {
            self.violate(Kind::Unmet, format!("{error:#}"));
        }
        // Before the queues are drained, while there is something to differ.
        if let Err(error) = self.verify() {
            self.violate(Kind::ReplicasDiffer, format!("{error:#}"));
        }
        let mut found = self.drain_and_check()?;
        // The killed child's holds may have been out of sight, for the grace.
        if found.iter().any(|violation| matches!(violation.kind, Kind::Lost | Kind::PartialUnit | Kind::WrongTotal)) {
            pause(3_000);
            found = self.drain_and_check()?;
        }
        self.violations.extend(found);
        Ok(())
    }

    fn drain_and_check(&mut self) -> Result<Vec<Violation>> {
        let (session, client) = (self.session()?, self.client()?);
        self.wait_long("draining the queues", workloads::drain(&session, client))?;
        Ok(self.history.read(|operations| checker::check(operations, self.rules)))
    }

    pub(crate) fn verify(&mut self) -> Result<()> {
        self.keelmq(&["verify"])
    }

    pub(crate) fn violate(&mut self, kind: Kind, detail: String) {
        self.log(&format!("{kind:?}: {detail}"));
        self.violations.push(Violation { kind, detail });
    }

    /// Adds to `faults.txt`, with both the history's time and that of the members' logs.
    pub(crate) fn log(&mut self, text: &str) {
        let now = humantime::format_rfc3339_millis(std::time::SystemTime::now());
        let _ = writeln!(self.journal, "{now} {:>8.0} ms  {text}", self.history.now_ms());
    }

    pub(crate) fn wait<T, E>(&self, what: &str, future: impl Future<Output = Result<T, E>>) -> Result<T>
    where
        anyhow::Error: From<E>,
    {
        within(self.bench.deadline, what, future)
    }

    pub(crate) fn wait_long<T>(&self, what: &str, future: impl Future<Output = Result<T>>) -> Result<T> {
        within(self.bench.deadline * BULK, what, future)
    }

    /// Polls until `probe` has an answer, for at most `limit`.
    pub(crate) fn watch<T>(
        &mut self,
        limit: Duration,
        mut probe: impl FnMut(&mut Self) -> Result<Option<T>>,
    ) -> Result<Option<T>> {
        let end = Instant::now() + limit;
        loop {
            self.cluster.reap();
            match probe(self)? {
                None if Instant::now() < end => std::thread::sleep(POLL),
                answer => return Ok(answer),
            }
        }
    }

    pub(crate) fn until<T>(&mut self, what: &str, probe: impl FnMut(&mut Self) -> Result<Option<T>>) -> Result<T> {
        let deadline = self.bench.deadline;
        self.watch(deadline, probe)?.with_context(|| format!("waited {deadline:?} in vain for {what}"))
    }

    /// Waits until every client has completed something that it began after now.
    pub(crate) fn await_service(&mut self) -> Result<()> {
        let since_ms = self.history.now_ms();
        let mut waiting: Vec<u32> = self.crew.iter().flat_map(|_| 0..ROLES.len() as u32).collect();
        waiting.extend(self.child.as_ref().map(|(id, _)| id));
        let served = self.until("service", |run| {
            waiting.retain(|client| !run.history.has_succeeded_since(*client, since_ms));
            Ok(waiting.is_empty().then_some(()))
        });
        served.with_context(|| format!("clients {waiting:?} are stuck"))
    }

    pub(crate) fn await_exit(&mut self, place: usize) -> Result<()> {
        self.until("the member to stop", |run| Ok((!run.cluster.is_running(place)).then_some(())))
    }

    /// Ends every fault, and waits until all members are in sync and all clients are served.
    pub(crate) fn heal(&mut self) -> Result<()> {
        self.log("heal");
        let mut last = None;
        let whole = self.until("all members to be in sync", |run| {
            ensure!(run.cluster.crashes.len() < 10, "members keep crashing");
            run.cluster.mend()?;
            last = run.cluster.status();
            Ok(last.as_ref().filter(|status| run.cluster.is_whole(status)).map(drop))
        });
        whole.with_context(|| format!("the status is {last:?}"))?;
        self.await_service()
    }

    fn leadership(&mut self) -> Result<(usize, u64)> {
        self.until("an active member", |run| Ok(run.cluster.status().and_then(|status| run.cluster.active_in(&status))))
    }

    pub(crate) fn active(&mut self) -> Result<usize> {
        let (place, _) = self.leadership()?;
        Ok(*self.last_active.insert(place))
    }

    pub(crate) fn term(&mut self) -> Result<u64> {
        Ok(self.leadership()?.1)
    }

    /// The active member, and two standbys.
    pub(crate) fn trio(&mut self) -> Result<[usize; 3]> {
        let active = self.active()?;
        let mut others = self.cluster.others(active);
        self.random.shuffle(&mut others);
        let [first, second, ..] = others[..] else { bail!("this needs three members") };
        Ok([active, first, second])
    }

    pub(crate) fn name(&self, place: usize) -> String {
        self.cluster.local.members[place].name.clone()
    }

    /// Runs the command line, which must succeed.
    pub(crate) fn keelmq(&mut self, words: &[&str]) -> Result<()> {
        let what = format!("keelmq {}", words.join(" "));
        self.log(&what);
        let output = self.wait(&what, async { self.cluster.keelmq(words).output().await })?;
        let said = [output.stdout, output.stderr].concat();
        ensure!(output.status.success(), "{what} failed: {}", String::from_utf8_lossy(&said).trim());
        Ok(())
    }

    /// Makes `place` the active member. A member may turn that down while it is still catching up.
    pub(crate) fn switch_to(&mut self, place: usize) -> Result<()> {
        let (name, mut last) = (self.name(place), Ok(()));
        let switched = self.until("a switchover", |run| {
            if run.active()? == place {
                return Ok(Some(()));
            }
            last = run.keelmq(&["switchover", "--to", &name]);
            Ok(None)
        });
        switched.with_context(|| format!("the last attempt gave {last:?}"))
    }

    pub(crate) fn connection_list(&self) -> String {
        self.cluster.local.connection_list()
    }

    /// A session whose work is not in the history.
    pub(crate) fn session(&self) -> Result<Session> {
        self.wait("connecting", client::options(&self.connection_list())?.connect())
    }

    pub(crate) fn client(&mut self) -> Result<Client> {
        self.client_at(&self.connection_list())
    }

    pub(crate) fn client_at(&mut self, connection_list: &str) -> Result<Client> {
        self.last_client += 1;
        self.wait("connecting", Client::connect(connection_list, self.last_client, self.recorder()))
    }

    fn recorder(&self) -> Recorder {
        let history = self.history.clone();
        Arc::new(move |operation| history.record(operation))
    }

    /// Kills the client that has a process of its own, and starts another.
    pub(crate) fn replace_child(&mut self) -> Result<()> {
        self.child = None;
        self.last_client += 1;
        let child = ChildMover::start(&self.connection_list(), self.last_client, self.random.u64(..), self.recorder())?;
        self.child = Some((self.last_client, child));
        Ok(())
    }
}
