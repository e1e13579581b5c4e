//! KeelMQ with the delays of a cloud: a slow fsync, and a network between the members.

use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use keelmq_client::Options;
use keelmq_local::{LocalQueueManager, free_addresses};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::{Builder, Runtime};

use super::Comparison;
use super::case::briefly;
use crate::broker::NODES;
use crate::delay::DelayProxy;
use crate::members::data_directory;
use crate::plan::Plan;
use crate::report::{Report, grouped, median, milliseconds};
use crate::{Workload, keelmq, progress, workloads};

const SYNC_MS: u64 = 2;
const ROUND_TRIP: Duration = Duration::from_millis(1);
const CONNECTIONS: [usize; 4] = [1, 8, 64, 512];
const PINGS: usize = 300;

/// The proxies have a thread of their own, so that the load does not make them late.
struct Network(Option<Runtime>);

impl Network {
    fn new() -> Result<Self> {
        Ok(Self(Some(Builder::new_multi_thread().worker_threads(1).enable_all().build()?)))
    }

    async fn proxy(&self, target: String) -> Result<DelayProxy> {
        Ok(self.0.as_ref().context("the proxies have ended")?.spawn(DelayProxy::to(target, ROUND_TRIP)).await??)
    }

    /// The median time of one byte's echo through a proxy, in milliseconds.
    async fn ping(&self) -> Result<f64> {
        let listener = TcpListener::bind("127.0.0.1:0").await?;
        let proxy = self.proxy(listener.local_addr()?.to_string()).await?;
        let (mut near, mut times) = (TcpStream::connect(&proxy.address).await?, Vec::new());
        let (mut far, _) = listener.accept().await?;
        for _ in 0..PINGS {
            let started = Instant::now();
            near.write_u8(0).await?;
            let byte = far.read_u8().await?;
            far.write_u8(byte).await?;
            near.read_u8().await?;
            times.push(milliseconds(started.elapsed()));
        }
        Ok(median(&times))
    }
}

impl Drop for Network {
    fn drop(&mut self) {
        // A runtime cannot be dropped in the ordinary way from within another.
        self.0.take().into_iter().for_each(Runtime::shutdown_background);
    }
}

async fn measure_once(program: &Path, plan: &Plan, members: usize, network: &Network) -> Result<Report> {
    let directory = data_directory()?;
    let mut local = LocalQueueManager::new(program, "BENCH", directory.path(), free_addresses(members)?);
    let mut proxies = Vec::new();
    for member in &mut local.members {
        let proxy = network.proxy(member.address.clone()).await?;
        member.advertised = Some(proxy.address.clone());
        member.environment.push((keelmq_faults::ORDERS_VARIABLE.into(), format!("sync-ms={SYNC_MS}")));
        proxies.push(proxy);
    }
    let active = local.start_all().await?;
    // A standby would redirect the clients through a proxy.
    let options = Options::new(&local.members[active].address)?;
    let report = keelmq::measure(plan, &workloads::queue_names(plan), options, None).await?;
    progress(&report);
    let delayed: u64 = proxies.iter().map(DelayProxy::carried_bytes).sum();
    let sent = report.account.messages * plan.size as u64;
    ensure!(members == 1 || delayed >= sent, "the members went round the delay");
    ensure!(members > 1 || delayed < sent, "the clients went through the delay");
    let is_slowed = report.latency.min() >= SYNC_MS * 1000;
    ensure!(is_slowed, "fsync was not slowed: the program must be built with `--features faults`");
    report.check().map(|()| report)
}

/// Returns the delays that were achieved, and a Markdown table.
pub(super) async fn measure(comparison: &Comparison) -> Result<String> {
    let network = Network::new()?;
    let medians = async |members, producers| {
        let mut plan = briefly(Plan { producers, ..Plan::new(Workload::Sync, None) });
        plan.duration = comparison.duration.unwrap_or(plan.duration);
        plan.warm_up = comparison.warm_up.unwrap_or(plan.warm_up);
        let mut runs = Vec::new();
        for run in 1..=comparison.runs {
            progress(format_args!("\n== members {members}, connections {producers}, run {run} of {}", comparison.runs));
            let report = measure_once(&comparison.keelmq, &plan.check()?, members, &network).await?;
            runs.push([report.per_second, report.p50_us as f64 / 1000.0, report.p99_us as f64 / 1000.0]);
        }
        anyhow::Ok([0, 1, 2].map(|figure| median(&runs.iter().map(|run| run[figure]).collect::<Vec<_>>())))
    };
    let [_, sync, _] = medians(1, 1).await?;
    let ping = network.ping().await?;
    let mut table = format!(
        "A put on a lone member, with {SYNC_MS} ms added to its fsync, takes {sync:.2} ms. A round trip between \
         members takes {ping:.2} ms. Together they make {:.2} ms.\n\n\
         | `sync` connections | Messages/s | p50, ms | p99, ms | p50 over one fsync and one round trip |\n\
         |--:|--:|--:|--:|--:|\n",
        sync + ping,
    );
    for connections in CONNECTIONS {
        let [rate, p50, p99] = medians(NODES, connections).await?;
        table +=
            &format!("| {connections} | {} | {p50:.2} | {p99:.2} | {:.2}x |\n", grouped(rate), p50 / (sync + ping));
    }
    Ok(table)
}
