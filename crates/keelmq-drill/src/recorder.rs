//! Turns commits, reconnects and changes of the active member into events and their gaps.
//!
//! It has no clock: times are given to it, in milliseconds since the load began.

use hdrhistogram::Histogram;
use serde::Serialize;

use crate::timeline::Timeline;

pub(crate) const EVENT_LIMIT: usize = 200;
const TAKEOVER_LIMIT: usize = 8;
/// An event ends when every client has committed this long after the last disturbance.
const CALM_MS: f64 = 500.0;
/// A gap this long is an event, even with no known cause.
const PAUSE_MS: f64 = 250.0;

#[derive(Clone, Copy)]
pub(crate) enum Client {
    Producer,
    Mover,
    Consumer,
}

pub(crate) const CLIENTS: [&str; 3] = ["producer", "mover", "consumer"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Kind {
    Switchover,
    Stop,
    Kill,
    KillStandby,
    Freeze,
    Thaw,
    Restart,
    // The drill causes none of the rest.
    Failover,
    Reconnect,
    Pause,
}

impl Kind {
    pub(crate) fn is_injected(self) -> bool {
        !matches!(self, Self::Failover | Self::Reconnect | Self::Pause)
    }
}

#[derive(Clone, Serialize)]
pub(crate) struct Event {
    pub(crate) at_ms: f64,
    pub(crate) kind: Kind,
    /// The member that the drill acted on, or else the one that was active.
    pub(crate) member: String,
    /// The member that was active before, then each that took over.
    pub(crate) active: Vec<String>,
    /// The longest of each of [`CLIENTS`].
    pub(crate) gaps_ms: [f64; 3],
    pub(crate) backed_out_units: u64,
}

impl Event {
    pub(crate) fn gap_ms(&self) -> f64 {
        self.gaps_ms.into_iter().fold(0.0, f64::max)
    }

    pub(crate) fn describe(&self) -> String {
        let member = &self.member;
        match self.kind {
            Kind::Switchover => format!("Switchover to {member}"),
            Kind::Stop => format!("Active member {member} stopped (SIGTERM)"),
            Kind::Kill => format!("Active member {member} killed (SIGKILL)"),
            Kind::KillStandby => format!("Standby {member} killed (SIGKILL)"),
            Kind::Freeze => format!("Active member {member} frozen (SIGSTOP)"),
            Kind::Thaw => format!("Member {member} thawed"),
            Kind::Restart => format!("Member {member} restarted"),
            Kind::Failover => format!("Failover from {member}"),
            Kind::Reconnect => "Clients lost their connection".into(),
            Kind::Pause => "Pause in commits".into(),
        }
    }
}

pub(crate) struct Recorder {
    pub(crate) timeline: Timeline,
    /// Those that have ended.
    pub(crate) events: Vec<Event>,
    pub(crate) events_omitted: u64,
    pub(crate) takeovers: u64,
    pub(crate) backed_out_units: u64,
    pub(crate) longest_gap_ms: f64,
    pub(crate) latency_us: Histogram<u64>,
    pub(crate) stopped_ms: Option<f64>,
    /// Keeps the open event from ending, while its fault is being injected.
    pub(crate) injecting: bool,
    open: Option<Event>,
    disturbed_ms: f64,
    reconnected_ms: Option<f64>,
    committed_ms: [f64; 3],
    pause_ms: f64,
    term: u64,
    /// Called as each event ends.
    announce: fn(&Event),
}

impl Recorder {
    pub(crate) fn new(active: &str, max_gap_ms: f64, announce: fn(&Event)) -> anyhow::Result<Self> {
        Ok(Self {
            timeline: Timeline::new(active),
            events: Vec::new(),
            events_omitted: 0,
            takeovers: 0,
            backed_out_units: 0,
            longest_gap_ms: 0.0,
            latency_us: Histogram::new_with_max(3_600_000_000, 2)?,
            stopped_ms: None,
            injecting: false,
            open: None,
            disturbed_ms: 0.0,
            reconnected_ms: None,
            committed_ms: [0.0; 3],
            pause_ms: PAUSE_MS.min(max_gap_ms),
            term: 0,
            announce,
        })
    }

    pub(crate) fn inject(&mut self, now: f64, kind: Kind, member: &str) {
        self.end_event();
        self.disturb(now, now, kind).member = member.into();
        self.injecting = true;
    }

    pub(crate) fn commit(&mut self, now: f64, client: Client, latency_ms: f64, messages: u64) {
        if self.stopped_ms.is_none() {
            self.timeline.commit(now, latency_ms, messages);
            self.latency_us.saturating_record((latency_ms * 1000.0) as u64);
            self.end_gap(now, client as usize);
        }
    }

    pub(crate) fn back_out(&mut self) {
        self.backed_out_units += 1;
        self.open.iter_mut().for_each(|event| event.backed_out_units += 1);
    }

    pub(crate) fn connection(&mut self, now: f64, restored: bool) {
        if self.stopped_ms.is_none() {
            let event = self.disturb(now, self.last_commit(), Kind::Reconnect);
            if event.kind == Kind::Pause {
                event.kind = Kind::Reconnect;
            }
            self.reconnected_ms = self.reconnected_ms.or(restored.then_some(now));
        }
    }

    /// Takes the answer to a status request that was sent at `asked`. Ends the open event if all is calm.
    ///
    /// Only here does an event end by itself, so that a slow answer still finds the event that it explains.
    pub(crate) fn observe(&mut self, asked: f64, now: f64, active: &str, term: u64) {
        if term < self.term || self.stopped_ms.is_some() {
            return;
        }
        self.term = term;
        if active != self.timeline.active() {
            let event = self.disturb(now, now, Kind::Failover);
            if !event.kind.is_injected() {
                event.kind = Kind::Failover;
            }
            event.active.truncate(TAKEOVER_LIMIT);
            event.active.push(active.into());
            // The clients knew before the status did.
            self.timeline.take_over(self.reconnected_ms.take().unwrap_or(now), active);
            self.takeovers += 1;
        }
        let calm = self.committed_ms.into_iter().fold(asked, f64::min) > self.disturbed_ms + CALM_MS;
        if calm && !self.injecting {
            self.end_event();
        }
    }

    /// Whether the event of the last injected fault has ended.
    pub(crate) fn has_recovered(&self) -> bool {
        self.open.as_ref().is_none_or(|event| !event.kind.is_injected())
    }

    pub(crate) fn last_commit(&self) -> f64 {
        self.committed_ms.into_iter().fold(0.0, f64::max)
    }

    /// Ends the measurement. A client that is still waiting has a gap of at least that wait.
    pub(crate) fn stop(&mut self, now: f64) {
        (0..CLIENTS.len()).for_each(|client| self.end_gap(now, client));
        self.end_event();
        self.timeline.extend_to(now);
        self.stopped_ms = Some(now);
    }

    fn end_gap(&mut self, now: f64, client: usize) {
        let since = std::mem::replace(&mut self.committed_ms[client], now);
        let gap = now - since;
        self.longest_gap_ms = self.longest_gap_ms.max(gap);
        if gap > self.pause_ms && self.open.is_none() {
            self.disturb(now, since, Kind::Pause);
        }
        if let Some(event) = &mut self.open {
            event.gaps_ms[client] = event.gaps_ms[client].max(gap);
        }
    }

    /// Prolongs the open event, or opens one that began at `at_ms`.
    fn disturb(&mut self, now: f64, at_ms: f64, kind: Kind) -> &mut Event {
        self.disturbed_ms = now;
        self.open.get_or_insert_with(|| {
            let member = self.timeline.active().to_owned();
            Event { at_ms, kind, active: vec![member.clone()], member, gaps_ms: [0.0; 3], backed_out_units: 0 }
        })
    }

    fn end_event(&mut self) {
        let Some(event) = self.open.take() else { return };
        self.reconnected_ms = None;
        (self.announce)(&event);
        self.events.push(event);
        if self.events.len() > EVENT_LIMIT {
            // Short pauses go first, then short failovers. The longest gap always stays.
            let weight = |event: &Event| {
                (event.gap_ms() >= self.longest_gap_ms, event.kind != Kind::Pause, event.gap_ms() as u64)
            };
            let least = (0..self.events.len()).min_by_key(|index| weight(&self.events[*index]));
            self.events.remove(least.unwrap_or(0));
            self.events_omitted += 1;
        }
    }
}
