//! The active member's part of [`crate::measures`].

use keelmq_access::{Authority, ObjectType, Principal};

use crate::leader::Leader;
use crate::leader::listing::{ConnectionKey, Window};
use crate::measures::{ActiveMeasures, OldestUnit, QueueUse, UnitMeasures};
use crate::state::State;

impl Leader {
    pub(crate) fn measure(&self, principal: &Principal, state: &State) -> ActiveMeasures {
        let is_shown = |name: &str| self.policy.held(principal, ObjectType::Channel, name).contains(Authority::DSP);
        let mut channels = self.message_channel_statuses("", state);
        channels.retain(|status| is_shown(&status.name) && !status.is("CHLTYPE", "SVRCONN"));
        let entrances = self.entrances.counts().filter(|(name, _)| !name.is_empty() && is_shown(name));
        ActiveMeasures {
            connections: self.connections.len() as u64,
            journal_bytes: self.journal_bytes() as u64,
            uncommitted_bytes: self.uncommitted_bytes as u64,
            cached_bytes: self.reads.cached_bytes as u64,
            staging_bytes: self.staging_bytes() as u64,
            retained_bytes: self.retained_bytes() as u64,
            channels,
            entrances: entrances.map(|(name, count)| (name.into(), count.unsigned_abs())).collect(),
        }
    }

    pub(crate) fn use_of(&self, queue: u64) -> Option<QueueUse> {
        let view = self.views.get(&queue)?;
        let (consumers, producers) = (view.consumers(), view.outputs);
        Some(QueueUse { consumers, producers, uncommitted: view.uncommitted(), meter: view.meter })
    }

    /// Returns the session to go on from.
    pub(crate) fn measure_units(&self, from: Option<ConnectionKey>, units: &mut UnitMeasures) -> Option<ConnectionKey> {
        let window = self.sessions_from(from);
        for (key, session) in self.sessions_within(&window) {
            let Some(unit) = session.open_unit() else { continue };
            units.count += 1;
            units.messages += unit.puts + unit.gets;
            units.bytes += unit.bytes;
            let age_ms = self.time.wall_ms.saturating_sub(unit.since_ms);
            if units.oldest.as_ref().is_none_or(|oldest| oldest.age_ms < age_ms) {
                let (application, user) = (session.entrance.application.clone(), session.opener.principal.clone());
                units.oldest = Some(OldestUnit { age_ms, connection: key.conn(), application, user });
            }
        }
        if let Window::Sessions { until, .. } = window { until } else { None }
    }
}
