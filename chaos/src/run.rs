//! One run: members, clients and a history, from the first start to the verdict.

mod steps;

use std::fs::{self, File};
use std::io::Write;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use anyhow::{Context, Result};
use fastrand::Rng;

use crate::channels;
use crate::checker::{self, Kind, Rules, Violation};
use crate::cluster::{Bench, Cluster, Setup};
use crate::faults::files::SmallDisk;
use crate::history::{History, Queue};
use crate::messaging::Troupe;
use crate::report::{Mark, Tally, Verdict};
use crate::runtime::pause;
use crate::workloads::{self, ChildMover, Crew, ROLES};

/// The ids up to this one are for the crew.
const CREW_IDS: u32 = 100;

pub(crate) struct Run {
    /// The first queue manager, which most runs have alone.
    pub(crate) cluster: Cluster,
    pub(crate) partners: Vec<Cluster>,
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
    troupe: Option<Troupe>,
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
    for site in setup.layout.sites() {
        run.site_mut(site).kill(&Vec::from_iter(0..crate::cluster::PLACES));
        for crash in std::mem::take(&mut run.site_mut(site).crashes) {
            run.violate(Kind::Crashed, crash);
        }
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
            partners: cluster.partners(directory)?,
            cluster,
            bench: bench.clone(),
            setup,
            directory: directory.into(),
            random: Rng::with_seed(seed),
            history: Arc::new(History::new()),
            rules: Rules::default(),
            notes: Vec::new(),
            marks: Vec::new(),
            last_active: None,
            violations: Vec::new(),
            journal: File::create(directory.join("faults.txt"))?,
            crew: None,
            troupe: None,
            child: None,
            last_client: CREW_IDS,
        })
    }

    fn begin(&mut self) -> Result<()> {
        self.heal()?;
        let roles = if self.is_alone() {
            let (session, client) = (self.session()?, self.client()?);
            self.wait("defining the queues", workloads::prepare(&session, client))?;
            self.rules.total = workloads::TOTAL;
            ROLES.map(|role| (role, 0)).into()
        } else {
            for site in self.sites_mut() {
                crate::runtime::block_on(site.local.trust_partners())?;
            }
            self.join_sites()?;
            channels::roles(self.setup.layout, self.bench.pace)
        };
        if self.setup.hooks {
            for site in self.sites_mut() {
                site.conditions.iter_mut().for_each(|condition| condition.volatile = true);
                site.listed().into_iter().try_for_each(|place| site.order(place, "volatile-writes"))?;
            }
        }
        if self.setup.workloads {
            let lists: Vec<_> = self.sites_mut().map(|site| site.local.connection_list()).collect();
            let crew = Crew::start(roles, &lists, self.random.u64(..), self.recorder());
            self.crew = Some(self.wait("starting the clients", crew)?);
            if self.is_alone() {
                self.replace_child()?;
            }
        }
        if self.setup.messaging {
            self.troupe = Some(Troupe::start(self)?);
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
        if !self.is_alone() {
            self.judge_channels()?;
        }
        // Before the queues are drained, while there is something to differ.
        if let Err(error) = self.verify() {
            self.violate(Kind::ReplicasDiffer, format!("{error:#}"));
        }
        if let Some(troupe) = self.troupe.take()
            && let Err(error) = troupe.finish(self)
        {
            self.violate(Kind::Unmet, format!("{error:#}"));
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
        for site in self.setup.layout.sites() {
            let queues =
                if self.is_alone() { Queue::all().collect() } else { channels::queues(self.setup.layout, site) };
            let list = self.site(site).local.connection_list();
            let (session, client) = (self.session_at(site)?, self.client_of(site, &list)?);
            self.wait_long("draining the queues", workloads::drain(&session, client, queues))?;
        }
        Ok(self.history.read(|operations| checker::check(operations, self.rules)))
    }

    pub(crate) fn verify(&mut self) -> Result<()> {
        self.setup.layout.sites().try_for_each(|site| self.keelmq_at(site, &["verify"]))
    }

    pub(crate) fn mark(&mut self, name: String, is_alone: bool) {
        self.marks.push(Mark { name, at_ms: self.history.now_ms(), is_alone, detour: None });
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
}
