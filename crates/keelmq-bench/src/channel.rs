//! `channel`: `stream` from one queue manager to another, beside `stream` on the first alone.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use futures_util::future::try_join_all;
use keelmq_client::Options;
use keelmq_local::LocalCluster;
use keelmq_model::{connection_name, limits};

use crate::arguments::Plan;
use crate::broker::{Broker, NODES};
use crate::delay::DelayProxy;
use crate::keelmq::{self, Client, KeelMq};
use crate::members::{Members, data_directory, unplanned_exit};
use crate::report::{Comparison, Report, milliseconds};
use crate::{Workload, cleaning_up, measure_existing, progress, until_interrupted, workloads};

/// The longest that a channel's name can be.
const NAME_BYTES: usize = 20;

/// Producers connect to the sender, and consumers to the receiver. The queue has one name on both.
struct Pair {
    sender: KeelMq,
    receiver: KeelMq,
    connection_name: String,
}

impl Broker for Pair {
    type Connection = Client;

    async fn create(&self, queues: &[String], size: usize) -> Result<()> {
        let queue = &queues[0];
        let (channel, longest) = (&queue[..NAME_BYTES], limits::MESSAGE_BYTES);
        let common = format!("MAXMSGL({longest}) DESCR('keelmq bench')");
        self.receiver.create(queues, size).await?;
        let partner = self.receiver.run([format!("DEFINE CHANNEL({channel}) CHLTYPE(RCVR) {common}")]).await?;
        let address = &self.connection_name;
        let commands = [
            format!("DEFINE QLOCAL({queue}_OUT) USAGE(XMITQ) MAXDEPTH(999999999) {common}"),
            format!("DEFINE QREMOTE({queue}) RNAME({queue}) RQMNAME('{partner}') XMITQ({queue}_OUT)"),
            format!("DEFINE CHANNEL({channel}) CHLTYPE(SDR) CONNAME('{address}') XMITQ({queue}_OUT) {common}"),
            format!("START CHANNEL({channel})"),
        ];
        self.sender.run(commands).await.map(drop)
    }

    async fn connect(&self) -> Result<Client> {
        self.sender.connect().await
    }

    async fn connect_consumer(&self) -> Result<Client> {
        self.receiver.connect().await
    }

    async fn take_one(&self, queue: &str) -> Result<Option<Bytes>> {
        self.receiver.take_one(queue).await
    }
}

/// Measures two throwaway queue managers, started from the `keelmq` binary at `program`.
pub(crate) async fn measure_throwaway(program: &Path, plan: &Plan) -> Result<Report> {
    let directory = data_directory()?;
    let mut cluster = LocalCluster::at_free_addresses(program, directory.path(), 2, NODES)?;
    progress(format_args!("starting two queue managers of three members in {}", directory.path().display()));
    plan.tls.then(|| cluster.secure(directory.path())).transpose()?;
    until_interrupted(cluster.start_all()).await?;
    let [sender, receiver] = [0, 1].map(|index| &cluster.queue_managers[index]);
    let far_away = receiver.addresses().into_iter().filter(|_| !plan.delay.is_zero());
    let proxies = try_join_all(far_away.map(|member| DelayProxy::to(member, plan.delay))).await?;
    let path = if proxies.is_empty() {
        receiver.addresses()
    } else {
        proxies.iter().map(|proxy| proxy.address.clone()).collect()
    };
    let (sender, receiver) = (sender.options()?, receiver.options()?);
    let crash = async {
        loop {
            tokio::time::sleep(Members::CHECK_INTERVAL).await;
            if let Some(error) = cluster.queue_managers.iter_mut().find_map(unplanned_exit) {
                return error;
            }
        }
    };
    let report = tokio::select! {
        report = measure(plan, sender, receiver, &path) => report?,
        error = crash => return Err(error),
    };
    // A channel knows the members' own addresses too.
    let delayed: u64 = proxies.iter().map(DelayProxy::carried_bytes).sum();
    let sent = (report.account.messages - report.account.lost) * plan.size as u64;
    ensure!(proxies.is_empty() || delayed >= sent, "the channel found a way round the delay");
    Ok(report)
}

/// Leaves both queue managers as it found them. `path` is how the sender reaches the receiver.
pub(crate) async fn measure(plan: &Plan, sender: Options, receiver: Options, path: &[String]) -> Result<Report> {
    let far = receiver.clone().connect().await.context("cannot reach the receiving queue manager")?;
    let near = sender.clone().connect().await?;
    ensure!(near.queue_manager() != far.queue_manager(), "both ends are {}", far.queue_manager());
    progress(format_args!("stream on {} alone", near.queue_manager()));
    let local = measure_existing(&Plan { workload: Workload::Stream, ..*plan }, sender.clone()).await?;
    local.account.check()?;

    progress(format_args!("stream from {} to {}", near.queue_manager(), far.queue_manager()));
    let pair = Pair {
        sender: KeelMq::for_plan(sender, plan),
        receiver: KeelMq::new(receiver),
        connection_name: connection_name(path),
    };
    let queues = workloads::queue_names(plan);
    let (queue, channel) = (&queues[0], &queues[0][..NAME_BYTES]);
    let clean_up = async {
        let (stop, delete) = (format!("STOP CHANNEL({channel}) MODE(FORCE)"), format!("DELETE CHANNEL({channel})"));
        // It is refused if the channel never started.
        let _ = near.command(keelmq_mqsc::command(&stop)?).await;
        let queues = [format!("DELETE QREMOTE({queue})"), format!("DELETE QLOCAL({queue}_OUT) PURGE")];
        let at_sender = keelmq::delete(near, [delete.clone()].into_iter().chain(queues)).await;
        keelmq::delete(far, [delete, format!("DELETE QLOCAL({queue}) PURGE")]).await.and(at_sender)
    };
    let report = cleaning_up(workloads::measure(plan, &queues, &pair, None::<&Members>), clean_up, channel).await?;
    let comparison = Comparison {
        delay_ms: milliseconds(plan.delay),
        local_per_second: local.per_second,
        ratio: (report.per_second / local.per_second.max(1.0) * 1000.0).round() / 1000.0,
    };
    Ok(Report { comparison: Some(comparison), ..report })
}
