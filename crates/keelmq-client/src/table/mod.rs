//! Where a session may connect: a connection list, or the entries of a channel table.

mod file;
mod order;
#[cfg(test)]
mod tests;

use std::collections::BTreeSet;
use std::path::PathBuf;
use std::sync::Arc;

use keelmq_model::{Reason, parse_connection_list};

use crate::Result;
pub(crate) use file::path_of_url;
pub(crate) use order::{note_failure, order};

/// A client-connection channel. Its addresses are usually the members of one queue manager, but need not be.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) struct Entry {
    pub(crate) channel: String,
    /// A queue manager, or a group of them.
    pub(crate) queue_manager: String,
    pub(crate) addresses: Vec<String>,
    pub(crate) weight: u8,
    /// AFFINITY(NONE): each session draws its own order.
    pub(crate) draws_anew: bool,
    pub(crate) reconnect: Reconnect,
    pub(crate) needs_tls: bool,
    /// SSLPEER: what the subject of a member's certificate must match, unless this is blank.
    pub(crate) peer_name: String,
    /// Why no session may use it.
    pub(crate) obstacle: Option<String>,
}

/// What an entry's `defaultReconnect` allows.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub(crate) enum Reconnect {
    #[default]
    Anywhere,
    SameQueueManager,
    Disabled,
}

#[derive(Clone, Debug)]
pub(crate) struct Table {
    /// `None` for a connection list, whose one entry serves every name.
    path: Option<PathBuf>,
    entries: Vec<Arc<Entry>>,
}

impl Table {
    /// Takes addresses, or a whole `MQSERVER` value.
    pub(crate) fn of_list(text: &str) -> Result<Self> {
        let addresses =
            parse_connection_list(text).map_err(|error| Reason::HOST_NOT_AVAILABLE.because(error.to_string()))?;
        // A channel's name may have slashes of its own.
        let channel = text.rsplitn(3, '/').nth(2).unwrap_or_default().trim().into();
        Ok(Self { path: None, entries: vec![Arc::new(Entry { channel, addresses, ..Entry::default() })] })
    }

    /// For a dialer that reaches only one member. `address` is only for people to read.
    pub(crate) fn of_one_member(address: String) -> Self {
        Self { path: None, entries: vec![Arc::new(Entry { addresses: vec![address], ..Entry::default() })] }
    }

    pub(crate) fn read(path: PathBuf) -> Result<Self> {
        let entries = file::read(&path)
            .map_err(|cause| Reason::CCDT_URL_ERROR.because(format!("{}: {cause}", path.display())))?;
        Ok(Self { path: Some(path), entries: entries.into_iter().map(Arc::new).collect() })
    }

    pub(crate) fn is_file(&self) -> bool {
        self.path.is_some()
    }

    /// Takes in changes to the file. One that cannot be read may be half written, so the last good entries stay.
    pub(crate) async fn refresh(&mut self) {
        let Some(path) = self.path.clone() else { return };
        if let Ok(Ok(table)) = tokio::task::spawn_blocking(|| Self::read(path)).await {
            *self = table;
        }
    }

    /// The file's entries for a queue manager or a group, usable or not.
    pub(crate) fn named(&self, name: &str) -> impl Iterator<Item = &Arc<Entry>> {
        self.entries.iter().filter(move |entry| self.is_file() && entry.queue_manager == name)
    }

    /// The usable entries for a name: at least one. In a file, a `channel` that is not blank narrows the choice.
    pub(crate) fn select(&self, name: &str, channel: &str) -> Result<Vec<Arc<Entry>>> {
        let Some(path) = &self.path else {
            let renamed = |entry: &Arc<Entry>| match channel {
                "" => entry.clone(),
                _ => Arc::new(Entry { channel: channel.into(), ..Entry::clone(entry) }),
            };
            return Ok(self.entries.iter().map(renamed).collect());
        };
        let (usable, barred): (Vec<_>, Vec<_>) = self
            .named(name)
            .filter(|entry| channel.is_empty() || entry.channel == channel)
            .cloned()
            .partition(|entry| entry.obstacle.is_none());
        if !usable.is_empty() {
            return Ok(usable);
        }
        let path = path.display();
        if let Some(Entry { channel, obstacle: Some(obstacle), .. }) = barred.first().map(Arc::as_ref) {
            return Err(Reason::CHANNEL_CONFIG_ERROR.because(format!("{path}: channel {channel} {obstacle}")));
        }
        if self.named(name).next().is_some() {
            let detail = format!("{path} has no channel {channel} for queue manager {name:?}");
            return Err(Reason::UNKNOWN_CHANNEL_NAME.because(detail));
        }
        let known: BTreeSet<_> = self.entries.iter().map(|entry| &entry.queue_manager).collect();
        let known: Vec<_> = known.into_iter().take(20).collect();
        let wanted = if name.is_empty() { "a blank queueManager".into() } else { format!("queueManager {name:?}") };
        Err(Reason::Q_MGR_NAME_ERROR
            .because(format!("{path} has no entry with {wanted}; ask for one of {known:?}, with * before a group")))
    }
}
