//! The objects that one part of a listing covers.

use std::ops::Bound::{Excluded, Included, Unbounded};

use keelmq_model::{Command, Namespace, Object, ObjectKind};

use crate::commands::status_kind;
use crate::leader::Leader;
use crate::leader::session::Session;

/// With every attribute, this many take about a millisecond.
const OBJECTS_PER_PART: usize = 128;
/// Looking through this many holds costs about as much as showing one object.
const HOLDS_PER_OBJECT: usize = 1024;

/// A session's id as IBM MQ shows one, in two parts. They sort by `CONN`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct ConnectionKey(u64, u64);

impl From<u128> for ConnectionKey {
    fn from(id: u128) -> Self {
        Self(id as u64, (id >> 64) as u64)
    }
}

impl ConnectionKey {
    pub(crate) fn session(self) -> u128 {
        u128::from(self.1) << 64 | u128::from(self.0)
    }

    pub(crate) fn conn(self) -> String {
        format!("{:016X}", self.0)
    }

    /// It starts with `KEELMQ` and two blanks.
    pub(crate) fn extension(self) -> String {
        format!("4B45454C4D512020{:016X}", self.1)
    }

    /// All 24 bytes.
    pub(crate) fn whole(self) -> String {
        self.extension() + &self.conn()
    }
}

/// Each includes `from`, and excludes `until`.
#[derive(Clone)]
pub(crate) enum Window {
    Whole,
    Names { from: String, until: Option<String> },
    Sessions { from: Option<ConnectionKey>, until: Option<ConnectionKey> },
}

impl Window {
    /// The sessions with this `CONN`. Clients choose their ids, so there may be several.
    pub(crate) fn of_connection(name: &str) -> Option<Self> {
        let conn = u64::from_str_radix(name, 16).ok().filter(|conn| ConnectionKey(*conn, 0).conn() == name)?;
        let until = conn.checked_add(1).map(|next| ConnectionKey(next, 0));
        Some(Self::Sessions { from: Some(ConnectionKey(conn, 0)), until })
    }

    pub(crate) fn is_first(&self) -> bool {
        !matches!(self, Self::Sessions { from: Some(_), .. })
    }

    pub(crate) fn is_last(&self) -> bool {
        !matches!(self, Self::Names { until: Some(_), .. } | Self::Sessions { until: Some(_), .. })
    }

    pub(crate) fn has_name(&self, name: &str) -> bool {
        let Self::Names { from, until } = self else { return true };
        name >= from.as_str() && until.as_deref().is_none_or(|until| name < until)
    }
}

impl Leader {
    pub(super) fn next_window(&self, command: &Command, last: Option<&Window>) -> Window {
        let (kind, prefix) = (command.kind(), command.name.trim_end_matches('*'));
        let is_by_session = match kind {
            ObjectKind::Connection => Window::of_connection(&command.name).is_none(),
            ObjectKind::QueueStatus => command.text("TYPE") == "HANDLE",
            ObjectKind::ChannelStatus => self.entrances.has_any(prefix),
            _ => false,
        };
        let namespace = match kind {
            ObjectKind::QueueStatus | ObjectKind::QueueStatistics | ObjectKind::ClusterQueue => Some(Namespace::Queue),
            ObjectKind::SubscriptionStatus => Some(Namespace::Subscription),
            // Their names are not what a command matches.
            _ if kind.is_security() => None,
            _ => kind.namespace(),
        };
        match (last, namespace) {
            (Some(Window::Sessions { until, .. }), _) => self.sessions_from(*until),
            (None, _) if is_by_session => self.sessions_from(None),
            (Some(Window::Names { until: Some(from), .. }), Some(namespace)) => {
                self.names_from(command, namespace, from)
            }
            (None, Some(namespace)) if command.name.ends_with('*') => self.names_from(command, namespace, prefix),
            _ => Window::Whole,
        }
    }

    fn names_from(&self, command: &Command, namespace: Namespace, from: &str) -> Window {
        let (prefix, rest) = (command.name.trim_end_matches('*'), Window::Names { from: from.into(), until: None });
        let mut until = None;
        let client_channels = (command.kind() == ObjectKind::Channel).then_some(Namespace::ClientChannel);
        let stored = client_channels.into_iter().chain([namespace]).filter_map(|namespace| {
            Some(self.objects_within(namespace, prefix, &rest).nth(OBJECTS_PER_PART)?.1.name.as_str())
        });
        if status_kind(command) == Some(ObjectKind::ClusterQueue) {
            let mut known: Vec<_> = self.cluster_queue_names(prefix).filter(|name| *name > from).collect();
            until = (known.len() > OBJECTS_PER_PART).then(|| *known.select_nth_unstable(OBJECTS_PER_PART).1);
        }
        Window::Names { from: from.into(), until: stored.chain(until).min().map(String::from) }
    }

    pub(in crate::leader) fn sessions_from(&self, from: Option<ConnectionKey>) -> Window {
        let mut cost = 0;
        let until = self.sessions_within(&Window::Sessions { from, until: None }).find(|(_, session)| {
            let own = 1 + session.handles.len() + session.holds.len() / HOLDS_PER_OBJECT;
            cost += own;
            cost - own >= OBJECTS_PER_PART
        });
        Window::Sessions { from, until: until.map(|(key, _)| key) }
    }

    /// [`Self::objects`], as far as they are in the window.
    pub(in crate::leader) fn objects_within<'a>(
        &'a self,
        namespace: Namespace,
        prefix: &str,
        window: &Window,
    ) -> impl Iterator<Item = (u64, &'a Object)> {
        let from = if let Window::Names { from, .. } = window { prefix.max(from) } else { prefix };
        let names = self.names.get(&namespace).map(|names| names.range::<str, _>((Included(from), Unbounded)));
        (names.into_iter().flatten())
            .take_while(move |(name, _)| name.starts_with(prefix) && window.has_name(name))
            .filter_map(|(_, id)| Some((*id, self.object(*id)?.0)))
    }

    pub(in crate::leader) fn sessions_within(
        &self,
        window: &Window,
    ) -> impl Iterator<Item = (ConnectionKey, &Session)> + use<'_> {
        let (from, until) = if let Window::Sessions { from, until } = *window { (from, until) } else { (None, None) };
        let keys = self.meters.connections.range((from.map_or(Unbounded, Included), until.map_or(Unbounded, Excluded)));
        keys.filter_map(|key| Some((*key, self.sessions.get(&key.session())?)))
    }
}
