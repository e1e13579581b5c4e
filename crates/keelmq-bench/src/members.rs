//! Three throwaway KeelMQ members, as child processes.

use std::fs::File;
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use keelmq_client::Options;
use parking_lot::Mutex;
use rustix::process::{Pid, Signal, kill_process};
use serde::Deserialize;
use tempfile::TempDir;

use crate::arguments::Plan;
use crate::broker::{Cluster, NODES, persist};
use crate::keelmq::KeelMq;
use crate::report::Report;
use crate::{Fault, progress, workloads};

const NAMES: [&str; NODES] = ["a", "b", "c"];
const LIMIT: Duration = Duration::from_secs(300);

#[derive(Deserialize)]
struct Status {
    members: Vec<MemberStatus>,
}

#[derive(Deserialize)]
struct MemberStatus {
    name: String,
    role: String,
    in_sync: bool,
}

pub(crate) struct Members {
    program: PathBuf,
    addresses: Vec<String>,
    /// `None` while a member is down on purpose.
    children: Mutex<[Option<Child>; NODES]>,
    directory: TempDir,
}

impl Members {
    /// Runs a workload on new members, started from the `keelmq` binary at `program`.
    pub(crate) async fn measure(program: &Path, plan: &Plan) -> Result<Report> {
        let members = Self {
            program: program.into(),
            addresses: free_addresses()?,
            children: Mutex::default(),
            directory: data_directory()?,
        };
        progress(format_args!("starting three members in {}", members.directory.path().display()));
        let broker = KeelMq::new(Options::new(&members.addresses.join(","))?);
        let work = async {
            members.start().await?;
            members.settle().await?;
            workloads::measure(plan, &workloads::queue_names(plan), &broker, Some(&members)).await
        };
        tokio::select! {
            report = work => report,
            error = members.unplanned_exit() => Err(error),
        }
    }

    /// The user's settings for their own queue manager must not reach these members.
    fn command(&self, subcommand: &str) -> Command {
        let mut command = Command::new(&self.program);
        for (variable, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"KEELMQ_")) {
            command.env_remove(variable);
        }
        command.arg(subcommand).stdin(Stdio::null());
        command
    }

    /// Runs a client command, and returns its output.
    async fn ask(&self, subcommand: &str, flags: &[&str]) -> Result<Vec<u8>> {
        let mut command = tokio::process::Command::from(self.command(subcommand));
        let output =
            command.args(["--conn", &self.addresses.join(",")]).args(flags).kill_on_drop(true).output().await?;
        ensure!(output.status.success(), "{subcommand} failed: {}", String::from_utf8_lossy(&output.stderr).trim());
        Ok(output.stdout)
    }

    fn log(&self, node: usize) -> PathBuf {
        self.directory.path().join(NAMES[node]).with_extension("log")
    }

    fn launch(&self, node: usize) -> Result<Child> {
        let list: Vec<_> =
            NAMES.iter().zip(&self.addresses).map(|(name, address)| format!("{name}={address}")).collect();
        let log = File::options().create(true).append(true).open(self.log(node))?;
        let mut command = self.command("serve");
        command.args(["--qmgr", "BENCH", "--name", NAMES[node], "--listen", &self.addresses[node]]);
        command.args(["--members", &list.join(","), "--data"]).arg(self.directory.path().join(NAMES[node]));
        command.stdout(log.try_clone()?).stderr(log);
        command.spawn().with_context(|| format!("cannot run {}", self.program.display()))
    }

    /// Waits for a member to end by itself, and quotes the end of its log, which is about to be deleted.
    async fn unplanned_exit(&self) -> anyhow::Error {
        loop {
            tokio::time::sleep(Duration::from_millis(250)).await;
            for (node, child) in self.children.lock().iter_mut().enumerate() {
                if let Some(Ok(Some(status))) = child.as_mut().map(Child::try_wait) {
                    let log = std::fs::read_to_string(self.log(node)).unwrap_or_default();
                    let lines: Vec<_> = log.lines().collect();
                    let tail = lines[lines.len().saturating_sub(20)..].join("\n");
                    return anyhow!("member {} ended ({status}); its log ends:\n{tail}", NAMES[node]);
                }
            }
        }
    }

    async fn end(&self, node: usize, signal: Signal) -> Result<()> {
        /// Kills the member if the wait for it is given up.
        struct Ending(Mutex<Child>);
        impl Drop for Ending {
            fn drop(&mut self) {
                kill(self.0.get_mut());
            }
        }
        let ending = Ending(Mutex::new(self.children.lock()[node].take().context("the member is not running")?));
        kill_process(Pid::from_child(&ending.0.lock()), signal)?;
        let ended = async || ending.0.lock().try_wait()?.map(drop).context("the member does not end");
        persist(LIMIT, Duration::from_millis(10), ended).await
    }
}

impl Cluster for Members {
    async fn start(&self) -> Result<()> {
        for (node, child) in self.children.lock().iter_mut().enumerate() {
            match child {
                Some(child) => kill_process(Pid::from_child(child), Signal::CONT)?,
                None => *child = Some(self.launch(node)?),
            }
        }
        Ok(())
    }

    async fn settle(&self) -> Result<usize> {
        let attempt = async || {
            let Status { members } = serde_json::from_slice(&self.ask("status", &["--json"]).await?)?;
            let count = |role| members.iter().filter(|member| member.role == role && member.in_sync).count();
            ensure!(count("standby") == NODES - 1, "not every standby is in sync");
            let active = members.iter().find(|member| member.role == "active").context("no member is active")?;
            NAMES.iter().position(|name| *name == active.name).context("the active member is not one of ours")
        };
        persist(LIMIT, Duration::from_millis(100), attempt).await.context("the members do not become ready")
    }

    async fn inflict(&self, node: usize, fault: Fault) -> Result<()> {
        match fault {
            Fault::Kill => self.end(node, Signal::KILL).await,
            Fault::Stop => self.end(node, Signal::TERM).await,
            Fault::Switchover => self.ask("switchover", &[]).await.map(drop),
            Fault::Freeze => {
                let process = self.children.lock()[node].as_ref().map(Pid::from_child);
                Ok(kill_process(process.context("the member is not running")?, Signal::STOP)?)
            }
        }
    }

    async fn process_id(&self, node: usize) -> Result<u32> {
        self.children.lock()[node].as_ref().map(Child::id).context("the member is not running")
    }
}

impl Drop for Members {
    fn drop(&mut self) {
        self.children.get_mut().iter_mut().flatten().for_each(kill);
    }
}

fn kill(child: &mut Child) {
    // Either fails only if the child is already gone.
    let _ = child.kill();
    let _ = child.wait();
}

/// Ports below those that the kernel gives to outgoing connections, which could take one while its member is down.
fn free_addresses() -> Result<Vec<String>> {
    let candidates = (0..1000).map(|_| format!("127.0.0.1:{}", fastrand::u16(20_000..32_000)));
    let held: Vec<_> = candidates.filter_map(|address| TcpListener::bind(address).ok()).take(NODES).collect();
    if held.len() < NODES {
        bail!("cannot find free ports on 127.0.0.1");
    }
    held.iter().map(|listener| Ok(listener.local_addr()?.to_string())).collect()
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
