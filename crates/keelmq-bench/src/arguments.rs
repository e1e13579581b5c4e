//! The command line of `keelmq bench`, and each workload's defaults.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::builder::BoolishValueParser;
use clap::{Args, ValueEnum, value_parser};
use serde::Serialize;

use crate::payload::STAMP_BYTES;
pub(crate) use crate::plan::Plan;
use crate::roundtrip::Probing;

/// The largest message that a queue manager can take.
const MAX_SIZE: usize = 100 << 20;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub enum Workload {
    /// Producers keep a window of puts in flight, while consumers remove them
    Stream,
    /// Each connection waits for its put; with one connection, the latency of a put
    Sync,
    /// Requests and replies; with one requester, the latency of a round trip
    Rr,
    /// IBM's RR-CC: shared reply queues, gets by correlation id, and three commits for each round trip
    IbmRr,
    /// Fills a queue, then drains it; with --local, kills and restarts every member in between
    Backlog,
    /// The longest gap between one client's commits while the active member fails; always on throwaway members
    Failover,
    /// `stream` through a sender channel, compared with `stream` alone; on throwaway members, unless given --to
    Channel,
    /// One publisher, and durable subscribers that each get every publication
    Fanout,
    /// The time of a get by id or by priority, on a deep queue and on one a thousandth as deep
    Lookup,
    /// The time of a publish among many subscriptions that do not match, and among a thousandth as many
    Match,
    /// Sends probes through a queue that exists, and times the replies
    Roundtrip,
}

impl Workload {
    pub(crate) fn has_replies(self) -> bool {
        matches!(self, Self::Rr | Self::IbmRr)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, ValueEnum)]
#[serde(rename_all = "lowercase")]
pub enum Fault {
    /// SIGKILL
    Kill,
    /// SIGTERM
    Stop,
    /// A planned change of the active member
    Switchover,
    /// SIGSTOP
    Freeze,
}

/// What goes on while `stream` is measured.
#[derive(Clone, Copy, Debug, PartialEq, Eq, ValueEnum)]
pub enum Disturbance {
    /// A backlog drains from another queue
    Drain,
    /// A standby is down; always on throwaway members
    Outage,
    /// A standby that was down for the same duration catches up; always on throwaway members
    CatchUp,
}

/// Measures a queue manager on queues of its own, and accounts for every message.
#[derive(Args, Clone, Debug)]
#[group(id = "bench")]
pub struct Arguments {
    pub workload: Workload,
    /// Bytes in each message, such as 100 or 64KiB [default: 1KiB; rr and ibm-rr: 2KiB]
    #[arg(long, value_parser = parse_size)]
    pub size: Option<usize>,
    /// Connections that put [default: 4; sync and rr: 32; ibm-rr: 100]
    #[arg(long, visible_aliases = ["connections", "requesters"], value_parser = value_parser!(u32).range(1..=10_000))]
    pub producers: Option<u32>,
    /// Connections that get [default: 4, or one for each queue; rr: 8; ibm-rr: requesters + queues; fanout: 100]
    #[arg(long, visible_aliases = ["responders", "subscribers"], value_parser = value_parser!(u32).range(1..=10_000))]
    pub consumers: Option<u32>,
    /// stream, backlog, channel, fanout: unconfirmed puts for each producer [default: 256; from 64KiB: 2MiB of them]
    #[arg(long, value_parser = value_parser!(u32).range(1..=16_384))]
    pub window: Option<u32>,
    /// stream: queues to spread the puts over; ibm-rr: pairs of queues [default: 1; ibm-rr: 10]
    #[arg(long, value_parser = value_parser!(u32).range(1..=10_000))]
    pub queues: Option<u32>,
    /// stream: messages in each unit of work, of producers and consumers [default: each put stands alone]
    #[arg(long, value_parser = value_parser!(u32).range(1..=10_000), conflicts_with_all = ["window", "rate"])]
    pub unit: Option<u32>,
    /// stream, sync, rr, ibm-rr: puts or requests a second, each timed from when it was due [default: flat out]
    #[arg(long, value_parser = value_parser!(u32).range(1..=100_000_000))]
    pub rate: Option<u32>,
    /// The messages' persistence field. KeelMQ logs both kinds alike [default: the queue's]
    #[arg(long, value_name = "yes|no", value_parser = BoolishValueParser::new(), hide_possible_values = true)]
    pub persistent: Option<bool>,
    /// stream, sync, rr, ibm-rr, channel, fanout: how long to measure [default: 10s]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub duration: Option<Duration>,
    /// stream, sync, rr, ibm-rr, channel, fanout, lookup: how long to run before measuring [default: 2s]
    #[arg(long, value_parser = humantime::parse_duration)]
    pub warm_up: Option<Duration>,
    /// backlog, lookup: how many messages to queue [default: 1000000]
    #[arg(long, value_parser = value_parser!(u64).range(1..))]
    pub messages: Option<u64>,
    /// match: how many subscriptions do not match [default: 100000]
    #[arg(long, value_parser = value_parser!(u64).range(1..=400_000))]
    pub subscriptions: Option<u64>,
    /// rr: each request has a temporary reply queue of its own
    #[arg(long)]
    pub temporary: bool,
    /// failover: what happens to the active member [default: kill]
    #[arg(long)]
    pub fault: Option<Fault>,
    /// failover: do it to a standby instead
    #[arg(long)]
    pub standby: bool,
    /// failover: how many times [default: 20]
    #[arg(long, value_parser = value_parser!(u32).range(1..))]
    pub runs: Option<u32>,
    /// stream: what else goes on meanwhile
    #[arg(long, conflicts_with = "queues")]
    pub during: Option<Disturbance>,
    /// failover: messages that stay queued throughout [default: 0]; --during drain: messages to drain [default: 300000]
    #[arg(long)]
    pub backlog: Option<u64>,
    /// channel: the members of the queue manager that receives from the one at --conn; roundtrip: where --echo runs
    #[arg(long, value_name = "LIST", conflicts_with = "local")]
    pub to: Option<String>,
    /// channel: time added to each round trip between the throwaway queue managers, such as 20ms [default: none]
    #[arg(long, value_parser = humantime::parse_duration, conflicts_with = "to")]
    pub delay: Option<Duration>,
    /// Starts three throwaway members in the temporary directory, and measures those
    #[arg(long)]
    pub local: bool,
    /// Throwaway members use mutual TLS, with their clients and with each other
    #[arg(long, conflicts_with = "to")]
    pub tls: bool,
    /// Prints the result as JSON
    #[arg(long)]
    pub json: bool,
    /// Also writes a self-contained report, with plots
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    #[command(flatten)]
    pub(crate) probing: Probing,
}

impl Arguments {
    pub(crate) fn plan(&self) -> Result<Plan> {
        use Workload::{Backlog, Channel, Failover, Fanout, IbmRr, Lookup, Match, Roundtrip, Rr, Stream, Sync};
        let flags: [(&str, bool, &[Workload]); _] = [
            ("producers", self.producers.is_some(), &[Stream, Sync, Rr, IbmRr, Backlog, Channel]),
            ("consumers", self.consumers.is_some(), &[Stream, Sync, Rr, IbmRr, Backlog, Channel, Fanout]),
            ("window", self.window.is_some(), &[Stream, Backlog, Channel, Fanout]),
            ("duration", self.duration.is_some(), &[Stream, Sync, Rr, IbmRr, Channel, Fanout]),
            ("warm-up", self.warm_up.is_some(), &[Stream, Sync, Rr, IbmRr, Channel, Fanout, Lookup]),
            ("queues", self.queues.is_some(), &[Stream, IbmRr]),
            ("unit", self.unit.is_some(), &[Stream]),
            ("rate", self.rate.is_some(), &[Stream, Sync, Rr, IbmRr]),
            (
                "persistent",
                self.persistent.is_some(),
                &[Stream, Sync, Rr, IbmRr, Backlog, Failover, Channel, Fanout, Roundtrip],
            ),
            ("messages", self.messages.is_some(), &[Backlog, Lookup]),
            ("subscriptions", self.subscriptions.is_some(), &[Match]),
            ("temporary", self.temporary, &[Rr]),
            ("fault", self.fault.is_some(), &[Failover]),
            ("standby", self.standby, &[Failover]),
            ("runs", self.runs.is_some(), &[Failover]),
            ("during", self.during.is_some(), &[Stream]),
            ("backlog", self.backlog.is_some() && self.during != Some(Disturbance::Drain), &[Failover]),
            ("to", self.to.is_some(), &[Channel, Roundtrip]),
            ("delay", self.delay.is_some(), &[Channel]),
        ];
        for (flag, given, workloads) in flags {
            ensure!(
                !given || workloads.contains(&self.workload),
                "--{flag} does not apply to {}",
                name(&self.workload)
            );
        }
        self.probing.check(self)?;
        let defaults = Plan::new(self.workload, self.size).during(self.during);
        let count = |given: Option<u32>, default| given.map_or(default, |count| count as usize);
        let defaults = Plan { producers: count(self.producers, defaults.producers), ..defaults }
            .with_queues(count(self.queues, defaults.queues));
        let plan = Plan {
            standby: self.standby,
            unit: self.unit.map(|unit| unit as usize),
            rate: self.rate,
            keeps_timeline: self.html.is_some(),
            persistent: self.persistent,
            consumers: count(self.consumers, defaults.consumers),
            window: count(self.window, defaults.window),
            duration: self.duration.unwrap_or(defaults.duration),
            warm_up: self.warm_up.unwrap_or(defaults.warm_up),
            messages: self.messages.or(self.backlog).or(self.subscriptions).unwrap_or(defaults.messages),
            temporary: self.temporary,
            tls: self.tls,
            fault: self.fault.unwrap_or(defaults.fault),
            runs: self.runs.unwrap_or(defaults.runs),
            delay: self.delay.unwrap_or(defaults.delay),
            ..defaults
        };
        let is_throwaway = self.local || self.workload == Channel || plan.harms_members();
        ensure!(!self.tls || is_throwaway, "--tls is for throwaway members; add --local, or use --client-config");
        plan.check()
    }
}

/// A value as it is typed on the command line.
pub(crate) fn name(value: &impl ValueEnum) -> String {
    value.to_possible_value().map(|value| value.get_name().to_owned()).unwrap_or_default()
}

fn parse_size(text: &str) -> Result<usize, String> {
    let (digits, unit) = text.split_at(text.find(|letter: char| !letter.is_ascii_digit()).unwrap_or(text.len()));
    let unit = match unit.trim().to_ascii_lowercase().as_str() {
        "" | "b" => Some(1),
        "k" | "kib" => Some(1 << 10),
        "m" | "mib" => Some(1 << 20),
        _ => None,
    };
    unit.and_then(|unit| digits.parse::<usize>().ok()?.checked_mul(unit))
        .filter(|size| (STAMP_BYTES..=MAX_SIZE).contains(size))
        .ok_or_else(|| format!("expected a size from {STAMP_BYTES} bytes to 100MiB, such as 100 or 64KiB"))
}

#[cfg(test)]
mod tests {
    use clap::Parser;

    use super::*;

    #[derive(Parser)]
    struct Line {
        #[command(flatten)]
        arguments: Arguments,
    }

    fn plan(line: &str) -> Result<Plan> {
        Line::try_parse_from(line.split(' '))?.arguments.plan()
    }

    #[test]
    fn defaults_follow_the_workload_and_the_size() {
        let shape = |line| plan(line).map(|plan| (plan.size, plan.producers, plan.consumers, plan.window)).unwrap();
        assert_eq!(shape("bench stream"), (1024, 4, 4, 256));
        assert_eq!(shape("bench stream --size 64KiB"), (65536, 4, 4, 32));
        assert_eq!(shape("bench sync"), (1024, 32, 4, 1));
        assert_eq!(shape("bench rr --requesters 1"), (2048, 1, 8, 1));
        assert_eq!(shape("bench stream --size 4MiB --queues 9"), (4 << 20, 4, 9, 2));
        assert_eq!(shape("bench ibm-rr --requesters 30"), (2048, 30, 40, 1));
    }

    #[test]
    fn bad_settings_are_named() {
        for (line, cause) in [
            ("bench sync --window 5", "--window does not apply to sync"),
            ("bench stream --delay 20ms", "--delay does not apply to stream"),
            ("bench channel --delay 2s", "a second at most"),
            ("bench stream --queues 5 --consumers 2", "each of the 5 queues needs a consumer"),
            ("bench stream --unit 5 --rate 9", "cannot be used with"),
            ("bench stream --backlog 5", "--backlog does not apply to stream"),
            ("bench stream ORDERS", "only roundtrip takes a queue"),
            ("bench sync --count 5", "--count does not apply to sync"),
            ("bench roundtrip", "needs the name of a queue"),
            ("bench roundtrip ORDERS --local", "--local does not apply to roundtrip"),
            ("bench roundtrip ORDERS --to far:1414", "--to needs --echo"),
            ("bench roundtrip ORDERS --timeout 0s", "--timeout must be"),
            ("bench stream --size 3", "expected a size"),
            ("bench stream --size 1GB", "expected a size"),
            ("bench stream --duration 0s", "more than zero"),
        ] {
            assert!(plan(line).unwrap_err().to_string().contains(cause), "{line}");
        }
    }
}
