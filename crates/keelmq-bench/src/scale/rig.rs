//! Three throwaway members, and their gauges.

use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use keelmq_client::Options;
use keelmq_local::{LocalQueueManager, Member, Signal, free_addresses};

use super::{Settings, usage};
use crate::Workload;
use crate::arguments::Plan;
use crate::broker::NODES;
use crate::keelmq::KeelMq;
use crate::members::{Members, data_directory, unplanned_exit};
use crate::process::memory_mib;
use crate::report::Report;
use crate::workloads;

/// A figure for each member, beginning with the one that was active first.
pub(super) type Each = [f64; NODES];

/// How long anything may go without progress.
pub(super) const PATIENCE: Duration = Duration::from_secs(60);

pub(super) struct Rig {
    local: LocalQueueManager,
    active: usize,
    pub(super) options: Options,
}

impl Rig {
    /// Runs `case` on new members.
    pub(super) async fn run<T>(settings: &Settings, case: impl AsyncFnOnce(&Self) -> Result<T>) -> Result<T> {
        let directory = data_directory()?;
        let mut local = LocalQueueManager::new(&settings.program, "SCALE", directory.path(), free_addresses(NODES)?);
        settings.tls.then(|| local.secure()).transpose()?;
        let active = local.start_all().await?;
        let options = local.options()?.on_callers_runtime();
        let options = options.reconnect_deadline(Some(PATIENCE)).close_timeout(PATIENCE);
        let mut rig = Self { local, active, options };
        case(&rig).await.map_err(|error| match unplanned_exit(&mut rig.local) {
            Some(exit) => error.context(exit),
            None => error,
        })
    }

    pub(super) fn broker(&self) -> KeelMq {
        KeelMq::new(self.options.clone())
    }

    /// Defines local queues that take any number of messages of any size.
    pub(super) async fn define(&self, queues: &[&str]) -> Result<()> {
        let longest = format!("MAXMSGL({})", keelmq_model::limits::MESSAGE_BYTES);
        let queues = queues.iter().map(|queue| format!("DEFINE QLOCAL({queue}) MAXDEPTH(999999999) {longest}"));
        let channel = format!("ALTER CHANNEL(SYSTEM.DEF.SVRCONN) CHLTYPE(SVRCONN) {longest}");
        self.broker().run(queues.chain([format!("ALTER QMGR {longest}"), channel])).await.map(drop)
    }

    /// The `stream` workload.
    pub(super) async fn stream(&self, duration: Duration) -> Result<Report> {
        let plan = Plan { duration, warm_up: duration / 5, ..Plan::new(Workload::Stream, None) };
        let report =
            workloads::measure(&plan, &workloads::queue_names(&plan), &self.broker(), None::<&Members>).await?;
        report.account.check().map(|()| report)
    }

    pub(super) fn kill_active(&self) -> Result<()> {
        self.local.members[self.active].signal(Signal::KILL)
    }

    pub(super) async fn term(&self) -> Result<u64> {
        let (_, status) = self.local.dialer().ask_status(&self.local.addresses()).await?;
        status.members.iter().map(|member| member.term).max().context("the status lists no members")
    }

    pub(super) fn resident_mib(&self) -> Result<Each> {
        self.each(|member| memory_mib(process(member)?, "VmRSS"))
    }

    /// The part of resident memory that is not the program's own file, or any other.
    pub(super) fn anonymous_mib(&self) -> Result<Each> {
        self.each(|member| memory_mib(process(member)?, "RssAnon"))
    }

    pub(super) fn peak_mib(&self) -> Result<Each> {
        self.each(|member| memory_mib(process(member)?, "VmHWM"))
    }

    pub(super) fn disk_mib(&self) -> Result<Each> {
        self.each(|member| Ok(usage::disk_mib(&member.data)))
    }

    pub(super) fn processor_seconds(&self) -> Result<Each> {
        self.each(|member| usage::processor_seconds(process(member)?))
    }

    /// The percentage of one core that is used in the coming `period`.
    pub(super) async fn load_over(&self, period: Duration) -> Result<Each> {
        let (before, started) = (self.processor_seconds()?, Instant::now());
        tokio::time::sleep(period).await;
        Ok(growth(before, self.processor_seconds()?).map(|used| 100.0 * used / started.elapsed().as_secs_f64()))
    }

    fn each(&self, gauge: impl Fn(&Member) -> Result<f64>) -> Result<Each> {
        let mut figures = Each::default();
        for (place, figure) in figures.iter_mut().enumerate() {
            *figure = gauge(&self.local.members[(self.active + place) % NODES])?;
        }
        Ok(figures)
    }
}

fn process(member: &Member) -> Result<u32> {
    member.pid().with_context(|| format!("member {} is not running", member.name))
}

pub(super) fn growth(before: Each, after: Each) -> Each {
    std::array::from_fn(|place| after[place] - before[place])
}

pub(super) fn greater(one: Each, other: Each) -> Each {
    std::array::from_fn(|place| one[place].max(other[place]))
}

/// Reads a gauge until every member is down to `limit`, or `rest` is over. Returns the last reading.
pub(super) async fn await_fall(gauge: impl Fn() -> Result<Each>, limit: f64, rest: Duration) -> Result<Each> {
    let started = Instant::now();
    while started.elapsed() < rest && gauge()?.iter().any(|figure| *figure > limit) {
        tokio::time::sleep(Members::CHECK_INTERVAL).await;
    }
    gauge()
}

/// Starts clients on a thread of their own, so that their work does not count as the latency of others.
pub(super) fn on_own_thread<T: Send + 'static, F: Future<Output = Result<T>>>(
    work: impl FnOnce() -> F + Send + 'static,
) -> impl Future<Output = Result<T>> {
    let (sender, receiver) = tokio::sync::oneshot::channel();
    std::thread::spawn(move || {
        let mut sender = sender;
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let result = runtime.context("cannot start a runtime").and_then(|runtime| {
            runtime.block_on(async {
                tokio::select! {
                    result = work() => result,
                    () = sender.closed() => anyhow::bail!("the case is over"),
                }
            })
        });
        // Nobody listens if the case has failed meanwhile.
        let _ = sender.send(result);
    });
    async { receiver.await.context("a thread of clients panicked")? }
}
