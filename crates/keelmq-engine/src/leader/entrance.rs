//! Server-connection channels, by which sessions come in.

use std::sync::Arc;

use keelmq_access::Audience;
use keelmq_model::response::Event;
use keelmq_model::{Hello, Object, ObjectKind, Reason, Refusal};

use super::Leader;
use super::access::{Identity, SignedIn};
use super::agenda::Duty;
use super::channel::{is_from, message_limit};
use super::journal::Followup;
use crate::ConnectionId;
use crate::rules::Credentials;

/// How a session came in, and who it is.
#[derive(Default)]
pub(super) struct Entrance {
    /// Blank for those whom no channel's limits lock out.
    pub(super) channel: String,
    pub(super) peer: String,
    pub(super) identity: Arc<Identity>,
    pub(super) credentials: Credentials,
    pub(super) audiences: Vec<Audience>,
    pub(super) application: String,
    pub(super) movable: bool,
    pub(super) since_ms: u64,
    pub(super) max_message_bytes: usize,
    /// `DISCINT`, or 0.
    pub(super) idle_ms: u64,
    pub(super) last_request_ms: u64,
}

/// Connected sessions, by channel and then by their client's address.
#[derive(Default)]
pub(super) struct Entrances(foldhash::HashMap<String, (i64, foldhash::HashMap<String, i64>)>);

impl Entrances {
    pub(super) fn enter(&mut self, entrance: &Entrance) {
        let (all, by_peer) = self.0.entry(entrance.channel.clone()).or_default();
        *all += 1;
        *by_peer.entry(entrance.peer.clone()).or_default() += 1;
    }

    pub(super) fn leave(&mut self, entrance: &Entrance) {
        let Some((all, by_peer)) = self.0.get_mut(&entrance.channel) else { return };
        *all -= 1;
        if by_peer.get_mut(&entrance.peer).is_some_and(|count| std::mem::replace(count, *count - 1) == 1) {
            by_peer.remove(&entrance.peer);
        }
        if *all == 0 {
            self.0.remove(&entrance.channel);
        }
    }

    pub(super) fn count(&self, channel: &str) -> i64 {
        self.0.get(channel).map_or(0, |(all, _)| *all)
    }

    pub(super) fn counts(&self) -> impl Iterator<Item = (&str, i64)> {
        self.0.iter().map(|(channel, (all, _))| (channel.as_str(), *all))
    }

    pub(super) fn has_any(&self, prefix: &str) -> bool {
        self.0.keys().any(|channel| !channel.is_empty() && channel.starts_with(prefix))
    }

    fn count_from(&self, channel: &str, peer: &str) -> i64 {
        self.0.get(channel).and_then(|(_, by_peer)| by_peer.get(peer)).copied().unwrap_or(0)
    }
}

impl Leader {
    /// With `has_place`, the session has come in by this channel before.
    pub(super) fn check_entrance(
        &self,
        hello: &Hello,
        signed_in: &SignedIn,
        has_place: bool,
    ) -> Result<Entrance, Refusal> {
        let (name, peer) = (signed_in.opener.channel.as_str(), &signed_in.credentials.peer);
        let defaults = Object::new(ObjectKind::ServerConnectionChannel, name);
        let channel = match self.entrance_named(name) {
            Some(channel) => channel,
            None if name.is_empty() => &defaults,
            None => {
                let detail = format!("{} has no SVRCONN channel {name:.20}", self.manager.name);
                return Err(Reason::UNKNOWN_CHANNEL_NAME.because(detail));
            }
        };
        if self.channels.is_stopped(name) {
            return Err(stopped(name));
        }
        for (limit, count) in
            [("MAXINST", self.entrances.count(name)), ("MAXINSTC", self.entrances.count_from(name, peer))]
        {
            if !has_place && count >= channel.integer(limit) {
                let detail = format!("channel {name} is at {limit}({})", channel.integer(limit));
                return Err(Reason::CHANNEL_NOT_AVAILABLE.because(detail));
            }
        }
        Ok(Entrance {
            channel: name.into(),
            peer: peer.clone(),
            identity: signed_in.identity.clone(),
            credentials: signed_in.credentials.clone(),
            audiences: signed_in.audiences.clone(),
            application: signed_in.identity.actor.application.clone(),
            movable: hello.movable,
            since_ms: self.time.wall_ms,
            max_message_bytes: message_limit(channel),
            idle_ms: channel.integer("DISCINT") as u64 * 1000,
            last_request_ms: self.time.steady_ms,
        })
    }

    /// Ends the streams of a channel that has been stopped, once their requests so far are answered.
    pub(super) fn dismiss_sessions(&mut self, channel: &str, address: &str) {
        let entered = self
            .sessions
            .values()
            .filter(|session| session.entrance.channel == channel && is_from(&session.entrance.peer, address));
        let mut connections: Vec<_> = entered.filter_map(|session| session.connection).collect();
        connections.sort_unstable();
        connections.into_iter().for_each(|connection| self.dismiss(connection, stopped(channel)));
    }

    /// Ends the stream of a session that has asked nothing for its channel's `DISCINT`, and waits for no message.
    pub(super) fn dismiss_if_idle(&mut self, id: u128) {
        let Some(session) = self.sessions.get(&id).filter(|session| session.entrance.idle_ms > 0) else { return };
        let (Entrance { channel, idle_ms, last_request_ms, .. }, now_ms) = (&session.entrance, self.time.steady_ms);
        let waits = session.handles.values().any(|handle| handle.get.is_some() || handle.has_credit());
        let due_ms = idle_ms + if waits { now_ms } else { *last_request_ms };
        match session.connection {
            Some(_) if now_ms < due_ms => self.agenda.at(due_ms, Duty::Idle(id)),
            Some(connection) => {
                let detail = format!("the session was idle for the DISCINT of channel {channel}");
                self.dismiss(connection, Reason::CONNECTION_BROKEN.because(detail));
            }
            None => {}
        }
    }

    pub(super) fn dismiss(&mut self, connection: ConnectionId, refusal: Refusal) {
        self.disconnected(connection);
        self.journal.then(Followup::Send(connection, Event::Rejected(refusal)));
        self.journal.then(Followup::Close(connection));
    }
}

fn stopped(channel: &str) -> Refusal {
    Reason::CHANNEL_NOT_AVAILABLE.because(format!("channel {channel} is stopped"))
}
