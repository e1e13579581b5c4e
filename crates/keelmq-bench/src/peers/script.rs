//! A peer's three nodes, which a script in `scripts/peers` runs.

use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use anyhow::{Context, Result, ensure};
use tempfile::TempDir;

use crate::broker::NODES;
use crate::members::data_directory;
use crate::{Fault, progress};

/// Dropping it ends the nodes and deletes their data.
pub(super) struct Script {
    path: PathBuf,
    settings: Vec<(&'static str, &'static str)>,
    directory: TempDir,
    leader: AtomicUsize,
}

impl Script {
    /// `settings` are environment variables for the script.
    pub(super) fn new(path: PathBuf, settings: &[(&'static str, &'static str)]) -> Result<Self> {
        Ok(Self { path, settings: settings.into(), directory: data_directory()?, leader: AtomicUsize::new(0) })
    }

    fn command(&self, arguments: &[&str]) -> Command {
        let mut command = Command::new(&self.path);
        command.args(arguments).envs(self.settings.iter().copied()).env("PEERS_DIR", self.directory.path());
        command
    }

    /// Returns what the script prints.
    pub(super) async fn run(&self, arguments: &[&str]) -> Result<String> {
        let mut command = tokio::process::Command::from(self.command(arguments));
        let child = command.stdout(Stdio::piped()).kill_on_drop(true).spawn();
        let output = child.with_context(|| format!("cannot run {}", self.path.display()))?.wait_with_output().await?;
        ensure!(output.status.success(), "{} {} failed", self.path.display(), arguments.join(" "));
        Ok(String::from_utf8_lossy(&output.stdout).trim().into())
    }

    pub(super) fn leader(&self) -> usize {
        self.leader.load(Relaxed)
    }

    pub(super) fn follower(&self) -> usize {
        (self.leader() + 1) % NODES
    }

    /// Takes a node's name, which is `n` and its number.
    pub(super) fn set_leader(&self, name: &str) -> Result<usize> {
        let node = (0..NODES).find(|node| name == format!("n{node}")).context("there is no leader")?;
        self.leader.store(node, Relaxed);
        Ok(node)
    }

    pub(super) async fn inflict(&self, node: usize, fault: Fault) -> Result<()> {
        let node = &node.to_string();
        match fault {
            Fault::Kill => self.run(&["signal", node, "KILL"]).await,
            Fault::Freeze => self.run(&["signal", node, "STOP"]).await,
            Fault::Stop | Fault::Switchover => self.run(&["drain", node]).await,
        }
        .map(drop)
    }

    pub(super) async fn process_id(&self, node: usize) -> Result<u32> {
        Ok(self.run(&["pid", &node.to_string()]).await?.parse()?)
    }
}

impl Drop for Script {
    fn drop(&mut self) {
        // In its own process group, so that a second Ctrl-C does not cut it short.
        if self.command(&["down"]).process_group(0).status().is_ok_and(|status| !status.success()) {
            progress(format_args!("warning: {} may have left nodes running", self.path.display()));
        }
    }
}
