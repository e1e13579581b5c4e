//! The result of a drill, and its verdict. Serialised, it is the JSON report.

use keelmq_model::StatusResponse;
use serde::Serialize;

use crate::Arguments;
use crate::ledger::Account;
use crate::recorder::{CLIENTS, Event, Recorder};
use crate::timeline::Timeline;

#[derive(Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Mode {
    Switchover,
    Watch,
    Local,
}

#[derive(Serialize)]
pub(crate) struct Member {
    pub(crate) name: String,
    pub(crate) address: String,
}

/// What is known before the drill begins.
#[derive(Serialize)]
pub(crate) struct Setting {
    pub(crate) version: &'static str,
    pub(crate) qmgr: String,
    pub(crate) members: Vec<Member>,
    pub(crate) mode: Mode,
    pub(crate) started: String,
    pub(crate) queues: [String; 2],
    pub(crate) units_per_second: u32,
    pub(crate) max_gap_ms: f64,
}

impl Setting {
    pub(crate) fn new(arguments: &Arguments, status: &StatusResponse, started: String, queues: [String; 2]) -> Self {
        let members = status.members.iter().map(|it| Member { name: it.name.clone(), address: it.address.clone() });
        Self {
            version: env!("CARGO_PKG_VERSION"),
            qmgr: status.queue_manager.clone(),
            members: members.collect(),
            mode: match arguments.watch {
                Some(_) => Mode::Watch,
                None if arguments.local => Mode::Local,
                None => Mode::Switchover,
            },
            started,
            queues,
            units_per_second: arguments.rate,
            max_gap_ms: arguments.max_gap.as_secs_f64() * 1000.0,
        }
    }
}

#[derive(Serialize)]
pub(crate) struct Report {
    pub(crate) passed: bool,
    pub(crate) failures: Vec<String>,
    #[serde(flatten)]
    pub(crate) setting: Setting,
    pub(crate) duration_ms: f64,
    pub(crate) longest_gap_ms: f64,
    pub(crate) takeovers: u64,
    pub(crate) backed_out_units: u64,
    pub(crate) p50_us: u64,
    pub(crate) p99_us: u64,
    pub(crate) messages: Account,
    pub(crate) clients: [&'static str; 3],
    pub(crate) events: Vec<Event>,
    pub(crate) events_omitted: u64,
    pub(crate) timeline: Timeline,
}

impl Account {
    /// Each count that must be zero, with its name and its meaning.
    pub(crate) fn checks(&self) -> [(u64, &'static str, &'static str); 5] {
        [
            (self.lost, "messages lost", "Committed, and never arrived"),
            (self.repeated, "messages repeated", "Arrived more than once"),
            (self.out_of_order, "messages out of order", "Arrived after one that was committed later"),
            (self.partial_units, "partial units of work", "Only some of the unit's messages arrived"),
            (self.unexpected, "unexpected messages", "Arrived damaged, or without having been committed"),
        ]
    }

    pub(crate) fn faults(&self) -> impl Iterator<Item = String> {
        self.checks().into_iter().filter(|check| check.0 > 0).map(|(n, name, _)| format!("{name}: {}", count(n)))
    }
}

impl Report {
    /// `errors` are whatever kept the drill from its end.
    pub(crate) fn new(setting: Setting, recorder: &Recorder, messages: Account, errors: Vec<String>) -> Self {
        let mut failures: Vec<_> = messages.faults().collect();
        if recorder.longest_gap_ms > setting.max_gap_ms {
            let (gap, limit) = (span(recorder.longest_gap_ms), span(setting.max_gap_ms));
            failures.push(format!("the longest gap, {gap}, is over the limit of {limit}"));
        }
        if messages.unchecked > 0 {
            failures.push(format!("messages not accounted for: {}", count(messages.unchecked)));
        }
        if messages.received == 0 {
            failures.push("no message got through".into());
        }
        failures.extend(errors);
        Self {
            passed: failures.is_empty(),
            failures,
            setting,
            duration_ms: recorder.stopped_ms.unwrap_or_default(),
            longest_gap_ms: recorder.longest_gap_ms,
            takeovers: recorder.takeovers,
            backed_out_units: recorder.backed_out_units,
            p50_us: recorder.latency_us.value_at_quantile(0.5),
            p99_us: recorder.latency_us.value_at_quantile(0.99),
            messages,
            clients: CLIENTS,
            events: recorder.events.clone(),
            events_omitted: recorder.events_omitted,
            timeline: recorder.timeline.clone(),
        }
    }

    pub(crate) fn changes(&self) -> String {
        match self.takeovers {
            0 => "The active member did not change".into(),
            1 => "The active member changed once".into(),
            times => format!("The active member changed {} times", count(times)),
        }
    }

    pub(crate) fn summary(&self) -> String {
        let Account { committed, received, lost, repeated, out_of_order, .. } = self.messages;
        format!(
            "{}. {}. The longest gap was {} (limit {}).\n\
             {committed} messages committed, {received} received: {lost} lost, {repeated} repeated, \
             {out_of_order} out of order.\n",
            if self.passed { "PASSED" } else { "FAILED" },
            self.changes(),
            span(self.longest_gap_ms),
            span(self.setting.max_gap_ms),
        )
    }
}

/// A length of time, to about three figures.
pub fn span(ms: f64) -> String {
    let (value, unit) = match ms {
        ..999.5 => (ms, "ms"),
        ..120e3 => (ms / 1e3, "s"),
        ..7200e3 => (ms / 60e3, "min"),
        _ => (ms / 3600e3, "h"),
    };
    let scale = if value >= 10.0 && unit == "ms" {
        1.0
    } else if value >= 10.0 || unit == "ms" {
        10.0
    } else {
        100.0
    };
    format!("{} {unit}", (value * scale).round() / scale)
}

/// Time into the drill, as m:ss or h:mm:ss.
pub(crate) fn clock(ms: f64) -> String {
    let seconds = (ms / 1000.0) as u64;
    match (seconds / 3600, seconds / 60 % 60, seconds % 60) {
        (0, minutes, seconds) => format!("{minutes}:{seconds:02}"),
        (hours, minutes, seconds) => format!("{hours}:{minutes:02}:{seconds:02}"),
    }
}

pub(crate) fn count(number: u64) -> String {
    if number < 1000 { number.to_string() } else { format!("{},{:03}", count(number / 1000), number % 1000) }
}
