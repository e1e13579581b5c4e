//! Several queue managers of child processes.

use std::collections::BTreeSet;
use std::path::Path;

use anyhow::{Result, bail};
use futures_util::future::try_join_all;
use keelmq_model::split_address;
use keelmq_tls::Authority;
use serde_json::json;
use tokio::time::{Instant, sleep};

use crate::{LocalQueueManager, PATIENCE, POLL_INTERVAL, free_addresses};

/// Nothing joins its queue managers until it is made uniform, or they are given channels.
pub struct LocalCluster {
    pub queue_managers: Vec<LocalQueueManager>,
}

impl LocalCluster {
    /// Names the queue managers QM1, QM2 and so on, and gives each a directory and `members` of the addresses.
    pub fn new(program: &Path, directory: &Path, addresses: &[String], members: usize) -> Self {
        let queue_manager = |(addresses, number): (&[String], usize)| {
            let name = format!("QM{number}");
            LocalQueueManager::new(program, &name, &directory.join(&name), addresses.to_vec())
        };
        Self { queue_managers: addresses.chunks(members).zip(1..).map(queue_manager).collect() }
    }

    pub fn at_free_addresses(program: &Path, directory: &Path, queue_managers: usize, members: usize) -> Result<Self> {
        Ok(Self::new(program, directory, &free_addresses(queue_managers * members)?, members))
    }

    /// From their next start they form a uniform cluster, with the first two as its full repositories.
    pub fn make_uniform(&mut self, cluster: &str) {
        let mut flags = vec![format!("--uniform-cluster={cluster}")];
        for (repository, number) in self.queue_managers.iter().zip(1..=2) {
            flags.push(format!("--repository{number}-name={}", repository.name()));
            flags.push(format!("--repository{number}-conname={}", repository.connection_name()));
        }
        self.queue_managers.iter_mut().for_each(|local| local.flags.extend(flags.clone()));
    }

    /// From their next start they take only TLS, under one CA, which is kept in `directory`.
    pub fn secure(&mut self, directory: &Path) -> Result<()> {
        let authority = Authority::open_or_create(&directory.join("tls/ca"))?;
        self.queue_managers.iter_mut().try_for_each(|local| local.secure_with(&authority))
    }

    /// Starts the members that are not running, and waits until all are in sync. Each trusts the others.
    pub async fn start_all(&mut self) -> Result<()> {
        try_join_all(self.queue_managers.iter_mut().map(LocalQueueManager::start_all)).await?;
        try_join_all(self.queue_managers.iter().map(LocalQueueManager::trust_partners)).await.map(drop)
    }

    /// Waits until each queue manager of a uniform cluster knows all the others.
    pub async fn await_acquaintance(&self) -> Result<()> {
        for local in &self.queue_managers {
            self.await_listed(local, "DISPLAY CLUSQMGR(*)", |object| Some(object.name.clone())).await?;
        }
        Ok(())
    }

    /// Waits until the first two, as full repositories, know that each queue manager has this cluster queue.
    pub async fn await_instances(&self, queue: &str) -> Result<()> {
        let display = format!("DISPLAY QCLUSTER('{queue}') CLUSQMGR");
        for local in self.queue_managers.iter().take(2) {
            self.await_listed(local, &display, |object| Some(object.get("CLUSQMGR")?.text().into())).await?;
        }
        Ok(())
    }

    async fn await_listed(
        &self,
        local: &LocalQueueManager,
        display: &str,
        name_in: impl Fn(&keelmq_model::Object) -> Option<String>,
    ) -> Result<()> {
        let (session, command) = (local.options()?.connect().await?, keelmq_mqsc::command(display)?);
        let deadline = Instant::now() + PATIENCE;
        loop {
            let answer = session.command(command.clone()).await;
            let listed: BTreeSet<_> = answer.iter().flatten().filter_map(&name_in).collect();
            match self.queue_managers.iter().find(|other| !listed.contains(other.name())) {
                None => return Ok(session.close().await?),
                Some(other) if Instant::now() > deadline => {
                    bail!("{display} on {} does not list {}: {answer:?}", local.name(), other.name())
                }
                Some(_) => sleep(POLL_INTERVAL * 5).await,
            }
        }
    }

    /// A JSON channel table that has each queue manager in `group`, and by its own name.
    pub fn channel_table(&self, group: &str, channel: &str) -> String {
        let entry = |local: &LocalQueueManager, name: &str| {
            let addresses = local.addresses();
            let members = addresses.iter().filter_map(|address| split_address(address));
            let connection: Vec<_> = members.map(|(host, port)| json!({ "host": host, "port": port })).collect();
            json!({
                "name": channel,
                "type": "clientConnection",
                "clientConnection": { "queueManager": name, "connection": connection },
                "connectionManagement": { "clientWeight": 1, "affinity": "none" },
            })
        };
        let entries = self.queue_managers.iter().flat_map(|local| [entry(local, group), entry(local, local.name())]);
        format!("{:#}\n", json!({ "channel": entries.collect::<Vec<_>>() }))
    }
}
