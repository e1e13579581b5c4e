//! The start-up script, with its inserts and the settings of a uniform cluster.

use std::net::SocketAddr;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use keelmq_model::{check_name, connection_name, parse_connection_list};
use keelmq_server::{Script, Scripts, UniformCluster};

use super::ini::Ini;
use crate::text;

const WATCH_INTERVAL: Duration = Duration::from_secs(1);

pub(super) struct StartUp {
    pub(super) administrator: Option<String>,
    pub(super) mqsc: Option<PathBuf>,
    pub(super) ini: Option<PathBuf>,
    pub(super) cluster: Option<String>,
    pub(super) repository_names: [Option<String>; 2],
    pub(super) repository_connames: [Option<String>; 2],
    pub(super) conname: Option<String>,
}

impl StartUp {
    /// Reads the script, and goes on watching its file.
    pub(super) fn scripts(self, queue_manager: &str, members: &[(String, String)]) -> Result<Scripts> {
        let administrator = self.administrator.as_ref().map(|user| {
            let command = format!("DEFINE USER('{}') GROUPS('mqm')", user.replace('\'', "''"));
            Script::parse(&command, queue_manager, Default::default(), None).context("bad administrator")
        });
        let mut read = self.mqsc.as_deref().and_then(stamp);
        let (scripts, sender) = Scripts::new(administrator.transpose()?, self.script(queue_manager, members)?);
        let Some(path) = self.mqsc.clone() else { return Ok(scripts) };
        let (queue_manager, members, mut seen) = (queue_manager.to_owned(), members.to_vec(), read);
        let watch = move || {
            while !sender.is_closed() {
                std::thread::sleep(WATCH_INTERVAL);
                // A file that is still being written is left for the next look.
                if std::mem::replace(&mut seen, stamp(&path)) != seen || seen == read {
                    continue;
                }
                let script = self.script(&queue_manager, &members);
                if stamp(&path) != seen {
                    continue;
                }
                read = seen;
                match script {
                    Ok(script) => _ = sender.send_if_modified(|old| std::mem::replace(old, script) != *old),
                    Err(error) => tracing::error!("the changed start-up script is not run: {error:#}"),
                }
            }
        };
        std::thread::Builder::new().name("script".into()).spawn(watch)?;
        Ok(scripts)
    }

    fn script(&self, queue_manager: &str, members: &[(String, String)]) -> Result<Option<Script>> {
        let ini = self.ini.as_deref().map(read_ini).transpose()?.unwrap_or_default();
        let cluster = self.uniform_cluster(&ini)?;
        if self.mqsc.is_none() && cluster.is_none() {
            return Ok(None);
        }
        let mut inserts = ini.variables;
        let conname = match self.conname.as_ref().or(inserts.get("CONNAME")) {
            Some(list) => Some(normal_conname(list).context("bad conname")?),
            None => default_conname(members),
        };
        inserts.extend(conname.map(|conname| ("CONNAME".into(), conname)));
        let text = self.mqsc.as_deref().map(text::read_file).transpose()?.unwrap_or_default();
        let script = Script::parse(&text, queue_manager, inserts, cluster.as_ref());
        match &self.mqsc {
            Some(path) => script.map(Some).with_context(|| format!("in {}", path.display())),
            None => Ok(Some(script?)),
        }
    }

    fn uniform_cluster(&self, ini: &Ini) -> Result<Option<UniformCluster>> {
        let mut repositories: Vec<(String, String)> = Vec::new();
        for (index, flag) in ["repository1", "repository2"].into_iter().enumerate() {
            let name = self.repository_names[index].as_ref().or(ini.repository_names[index].as_ref());
            let conname = self.repository_connames[index].as_ref().or(ini.repository_connames[index].as_ref());
            match (name, conname) {
                (Some(name), Some(_)) if repositories.iter().any(|(first, _)| first == name) => {
                    bail!("both full repositories are {name}");
                }
                (Some(name), Some(conname)) => {
                    check_name(name).map_err(|cause| anyhow!("bad {flag}-name: {cause}"))?;
                    let conname = normal_conname(conname).with_context(|| format!("bad {flag}-conname"))?;
                    repositories.push((name.clone(), conname));
                }
                (None, None) => {}
                _ => bail!("{flag}-name and {flag}-conname must be set together"),
            }
        }
        match self.cluster.clone().or(ini.cluster.clone()) {
            Some(name) => {
                check_name(&name).map_err(|cause| anyhow!("bad uniform-cluster: {cause}"))?;
                Ok(Some(UniformCluster { name, repositories }))
            }
            None if repositories.is_empty() => Ok(None),
            None => bail!("a full repository is set, but uniform-cluster is not"),
        }
    }
}

/// Changes when the file is written or replaced, or a link to it is turned elsewhere.
fn stamp(path: &Path) -> Option<(u64, u64, SystemTime)> {
    let metadata = path.metadata().ok()?;
    Some((metadata.ino(), metadata.len(), metadata.modified().ok()?))
}

fn read_ini(path: &Path) -> Result<Ini> {
    let ini = Ini::parse(&text::read_file(path)?).with_context(|| format!("in {}", path.display()))?;
    for stanza in &ini.unused {
        tracing::warn!("the stanza {stanza} in {} has no effect", path.display());
    }
    Ok(ini)
}

fn normal_conname(list: &str) -> Result<String> {
    Ok(connection_name(&parse_connection_list(list)?))
}

/// In the order of the members' names, so that the script is the same at every member.
fn default_conname(members: &[(String, String)]) -> Option<String> {
    let mut members = members.to_vec();
    members.sort();
    let is_wildcard = |address: &str| address.parse().is_ok_and(|address: SocketAddr| address.ip().is_unspecified());
    let addresses: Vec<_> = members.into_iter().map(|(_, address)| address).filter(|it| !is_wildcard(it)).collect();
    (!addresses.is_empty()).then(|| connection_name(&addresses))
}
