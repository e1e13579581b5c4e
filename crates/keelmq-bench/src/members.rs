//! Three throwaway KeelMQ members, as child processes.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use keelmq_local::{LocalQueueManager, Signal, free_addresses};
use keelmq_model::SwitchoverRequest;
use tempfile::TempDir;
use tokio::sync::Mutex;

use crate::arguments::Plan;
use crate::broker::{Cluster, NODES};
use crate::report::Report;
use crate::{Fault, keelmq, progress, workloads};

pub(crate) struct Members(Mutex<LocalQueueManager>);

impl Members {
    pub(crate) const CHECK_INTERVAL: Duration = Duration::from_millis(250);

    /// Runs a workload on new members, started from the `keelmq` binary at `program`.
    pub(crate) async fn measure(program: &Path, plan: &Plan) -> Result<Report> {
        let directory = data_directory()?;
        let mut local = LocalQueueManager::new(program, "BENCH", directory.path(), free_addresses(NODES)?);
        progress(format_args!("starting three members in {}", directory.path().display()));
        plan.tls.then(|| local.secure()).transpose()?;
        let options = local.options()?;
        let members = Self(Mutex::new(local));
        let work = async {
            members.start().await?;
            members.settle().await?;
            keelmq::measure(plan, &workloads::queue_names(plan), options, Some(&members)).await
        };
        tokio::select! {
            report = work => report,
            error = members.crash() => Err(error),
        }
    }

    async fn crash(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Self::CHECK_INTERVAL).await;
            if let Some(error) = unplanned_exit(&mut *self.0.lock().await) {
                return error;
            }
        }
    }
}

pub(crate) fn unplanned_exit(local: &mut LocalQueueManager) -> Option<anyhow::Error> {
    local.members.iter_mut().find_map(|member| {
        let exit = member.try_exit().ok()??;
        Some(anyhow!("member {} ended ({exit}): {}", member.name, member.last_log_line()))
    })
}

impl Cluster for Members {
    async fn start(&self) -> Result<()> {
        let mut local = self.0.lock().await;
        (0..NODES).try_for_each(|node| local.start(node).and_then(|()| local.members[node].signal(Signal::CONT)))
    }

    async fn settle(&self) -> Result<usize> {
        self.0.lock().await.start_all().await
    }

    async fn inflict(&self, node: usize, fault: Fault) -> Result<()> {
        let mut local = self.0.lock().await;
        let (dialer, member) = (local.dialer().clone(), &mut local.members[node]);
        match fault {
            // `kill` would block the clients, which share this thread, until the process is gone.
            Fault::Kill => {
                member.signal(Signal::KILL)?;
                member.await_exit().await.map(drop)
            }
            Fault::Stop => member.stop().await.map(drop),
            Fault::Switchover => {
                dialer.connect(&member.address).await?.switchover(SwitchoverRequest::default()).await?;
                Ok(())
            }
            Fault::Freeze => member.signal(Signal::STOP),
        }
    }

    async fn process_id(&self, node: usize) -> Result<u32> {
        self.0.lock().await.members[node].pid().context("the member is not running")
    }
}

/// A new directory under `TMPDIR`, for a throwaway cluster of any product.
pub(crate) fn data_directory() -> Result<TempDir> {
    const TMPFS_MAGIC: rustix::fs::FsWord = 0x0102_1994;
    let directory = TempDir::with_prefix("keelmq-bench-").context("cannot make a temporary directory")?;
    if rustix::fs::statfs(directory.path())?.f_type == TMPFS_MAGIC {
        progress("warning: the temporary directory is in memory, so fsync costs nothing; point TMPDIR at a disk");
    }
    Ok(directory)
}
