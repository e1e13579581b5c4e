use std::path::PathBuf;
use std::time::Duration;

use keelmq_tls::Tls;
use openraft::{Config, SnapshotPolicy};

/// Five, and one more while a member moves.
pub(crate) const MOST_MEMBERS: usize = 6;

#[derive(Clone, Debug)]
pub struct Settings {
    pub queue_manager: String,
    /// This member's name.
    pub name: String,
    pub directory: PathBuf,
    /// The name and `host:port` of every member, this one included: for forming, and then for finding them.
    pub members: Vec<(String, String)>,
    /// Addresses of members of an existing queue manager. With any, this member never forms a new one.
    pub join: Vec<String>,
    /// The member that should be active whenever it can be.
    pub preferred: Option<String>,
    /// Without it, members call and trust each other in plain text, on this machine only.
    pub tls: Option<Tls>,
    pub tuning: Tuning,
}

#[derive(Clone, Debug)]
pub struct Tuning {
    /// A checkpoint starts when the machine asks for one, or once this many bytes have been applied since the last...
    pub checkpoint_bytes: u64,
    /// ...or this many entries...
    pub checkpoint_entries: u64,
    /// ...or anything at all, this long ago.
    pub checkpoint_age: Duration,
    /// Log that is never trimmed, so that a member can return without needing a snapshot.
    pub keep_bytes: u64,
    /// The most log that is kept for a member that is answering but behind, plus the size of its snapshot, if any.
    pub catch_up_bytes: u64,
    /// How long a silent member still counts as answering.
    pub catch_up_patience: Duration,
    pub heartbeat: Duration,
    pub election_min: Duration,
    /// Also the lease. A standby campaigns after the lease plus a random time between the minimum and the maximum.
    pub election_max: Duration,
    /// A log write that takes longer counts as a hung disk.
    pub disk_timeout: Duration,
    /// How long the preferred member must have been in sync before it takes over.
    pub preferred_steady: Duration,
    /// How long after an append the thread stays awake.
    pub busy_wait: Duration,
    /// The highest that the machine can read, which the others are told.
    pub format_level: u32,
    /// Where this member listens for HTTP, if anywhere. The others are told that too.
    pub http: String,
    pub log: keelmq_log::Options,
    /// Where connections to the other members run, if not beside Raft.
    pub network_runtime: Option<tokio::runtime::Handle>,
}

impl Default for Tuning {
    fn default() -> Self {
        Self {
            checkpoint_bytes: 256 << 20,
            checkpoint_entries: 100_000,
            checkpoint_age: Duration::from_secs(5),
            keep_bytes: 64 << 20,
            catch_up_bytes: 1 << 30,
            catch_up_patience: Duration::from_secs(2),
            heartbeat: Duration::from_millis(80),
            election_min: Duration::from_millis(200),
            election_max: Duration::from_millis(400),
            disk_timeout: Duration::from_millis(900),
            preferred_steady: Duration::from_secs(5),
            // It would use up a quota of less than two cores, which is then missing for the work.
            busy_wait: match std::thread::available_parallelism().map_or(1, usize::from) {
                1 => Duration::ZERO,
                _ => Duration::from_micros(400),
            },
            format_level: 0,
            http: String::new(),
            log: keelmq_log::Options::default(),
            network_runtime: None,
        }
    }
}

impl Settings {
    pub(crate) fn validate(&self) -> Result<(), String> {
        let names = self.names();
        if let Some(bad) = names.iter().chain([&self.queue_manager]).find(|name| !is_name(name)) {
            return Err(format!("the name {bad:?} is empty or holds a control character"));
        }
        if names.len() > MOST_MEMBERS {
            return Err(format!("a queue manager has 1, 3 or 5 members, not {}", names.len()));
        }
        if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
            return Err(format!("member {} is listed twice", pair[0]));
        }
        if !names.contains(&self.name) {
            return Err(format!("this member, {}, is not among the members {}", self.name, names.join(", ")));
        }
        for (position, (name, address)) in self.members.iter().enumerate() {
            if *name != self.name {
                crate::peers::endpoint(name, address)?;
            }
            if let Some((other, _)) = self.members[..position].iter().find(|(_, other)| other == address) {
                return Err(format!("members {other} and {name} have the same address, {address}"));
            }
        }
        self.join.iter().try_for_each(|address| crate::peers::endpoint("to join", address).map(drop))?;
        self.raft_config().map(drop)
    }

    pub(crate) fn own_address(&self) -> &str {
        self.members.iter().find(|(name, _)| *name == self.name).map_or("", |(_, address)| address)
    }

    /// The members' names, sorted.
    pub(crate) fn names(&self) -> Vec<String> {
        let mut names: Vec<_> = self.members.iter().map(|(name, _)| name.clone()).collect();
        names.sort();
        names
    }

    pub(crate) fn raft_config(&self) -> Result<Config, String> {
        let milliseconds = |duration: Duration| u64::try_from(duration.as_millis()).unwrap_or(u64::MAX);
        let lease = milliseconds(self.tuning.election_max);
        let config = Config {
            cluster_name: self.queue_manager.clone(),
            heartbeat_interval: milliseconds(self.tuning.heartbeat),
            election_timeout_min: milliseconds(self.tuning.election_min),
            election_timeout_max: lease,
            // Until the other members have been asked whether this one has lost data.
            enable_elect: false,
            enable_pre_vote: Some(true),
            // A restarted leader would campaign without a pre-vote, and could unseat its successor.
            enable_leader_restore: Some(false),
            // A member that has lost entries is shut out before Raft hears of it. This only keeps Raft from panicking.
            allow_log_reversion: Some(true),
            // Among five, a leader that reaches one member only would keep it from voting for ever.
            quorum_loss_probe_interval: Some(lease.saturating_mul(2)),
            // Requests are cut by bytes in the log store; checkpoints and trimming belong to housekeeping.
            max_payload_entries: 4096,
            snapshot_policy: SnapshotPolicy::Never,
            max_in_snapshot_log_to_keep: u64::MAX,
            ..Config::default()
        };
        config.validate().map_err(|error| format!("bad replication timeouts: {error}"))
    }
}

fn is_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(char::is_control)
}
