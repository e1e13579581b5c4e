//! Fault injection for the chaos suite. Without the cargo feature `enabled`, every function here is a constant.
//!
//! A member takes orders, separated by spaces, from [`ORDERS_VARIABLE`] as it starts, and then one a line from the
//! Unix socket named in [`SOCKET_VARIABLE`]. The socket answers each with `ok` or with what is wrong.
//!
//! | Order | Effect |
//! |---|---|
//! | `arm=POINT`, `disarm` | The process kills itself at that [`Point`], or no longer does. |
//! | `mutant=NAME` | Plants a [`Mutant`]. |
//! | `clock-ms=N` | Shifts the wall clock. |
//! | `free-bytes=N`, `free-bytes=real` | What the disk is said to have free. |
//! | `volatile-writes` | The log's writes reach its files only when synced, so SIGKILL is a power loss. |
//! | `sync-ms=N` | Slows each sync of the log. |
//! | `hang`, `unhang` | Blocks syncs of the log, or lets them go on. |
//! | `fail-sync`, `fail-read` | The log's next sync, or read, fails with EIO. |
//! | `tear=SEED` | The power fails inside the log's next sync. |

mod control;

use std::sync::LazyLock;
use std::sync::atomic::Ordering::SeqCst;
use std::time::Duration;

use crate::control::STATE;

pub const ORDERS_VARIABLE: &str = "KEELMQ_FAULT_ORDERS";
pub const SOCKET_VARIABLE: &str = "KEELMQ_FAULT_SOCKET";
pub const NEXT_RELEASE_VARIABLE: &str = "KEELMQ_FAULT_NEXT_RELEASE";
/// Starts the line that a member writes to standard error as a fault strikes. The fault's name follows.
pub const EVIDENCE: &str = "injected fault: ";

const ENABLED: bool = cfg!(feature = "enabled");

/// A place where a member can be killed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Point {
    AfterGet,
    AfterPut,
    CommitReceived,
    LoggedOnLeaderAlone,
    LoggedOnMajority,
    AppliedNotAnswered,
    InCheckpoint,
    InLogTrim,
    InSnapshotInstall,
    /// A sender has its partner's number, and has not yet settled its doubt.
    ChannelAgreed,
    /// A sender has chosen a batch, and not yet logged it.
    ChannelBatchChosen,
    /// It has logged the batch, and not yet sent it.
    ChannelBatchLogged,
    /// A receiver has a batch, and has not yet logged it.
    ChannelBatchReceived,
    /// It has committed the batch, and not yet said so.
    ChannelBatchCommitted,
    /// The sender has the confirmation, and has not yet logged it.
    ChannelConfirmed,
}

impl Point {
    pub const ALL: [Self; 9] = [
        Self::AfterGet,
        Self::AfterPut,
        Self::CommitReceived,
        Self::LoggedOnLeaderAlone,
        Self::LoggedOnMajority,
        Self::AppliedNotAnswered,
        Self::InCheckpoint,
        Self::InLogTrim,
        Self::InSnapshotInstall,
    ];
    /// Those that only channels reach.
    pub const CHANNEL: [Self; 6] = [
        Self::ChannelAgreed,
        Self::ChannelBatchChosen,
        Self::ChannelBatchLogged,
        Self::ChannelBatchReceived,
        Self::ChannelBatchCommitted,
        Self::ChannelConfirmed,
    ];
}

/// A deliberate bug, which the chaos suite must catch.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Mutant {
    SkipFsync,
    ForgetOutcomes,
    AcceptStaleEpoch,
    WipedMemberVotes,
    /// When a channel reconnects, its receiver takes the sender's word for the last number.
    ForgetLastNumber,
    /// Bound messages leave a dead channel's queue with the unbound ones.
    RerouteBound,
}

impl Mutant {
    pub const ALL: [Self; 6] = [
        Self::SkipFsync,
        Self::ForgetOutcomes,
        Self::AcceptStaleEpoch,
        Self::WipedMemberVotes,
        Self::ForgetLastNumber,
        Self::RerouteBound,
    ];
}

/// What befalls one sync of the log.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SyncFault {
    Fail,
    /// Write some of the sectors, picked by this seed, and then [`die`].
    Tear(u64),
}

/// Opens the control socket, if the environment names one.
#[inline]
pub fn start() {
    if ENABLED {
        control::listen();
    }
}

/// Whether the chaos suite runs this process.
#[inline]
pub fn is_controlled() -> bool {
    ENABLED && STATE.is_controlled
}

/// Kills the process if `point` is armed.
#[inline]
pub fn reach(point: Point) {
    if is_armed(point) {
        die(&format!("{point:?}"));
    }
}

#[inline]
pub fn is_armed(point: Point) -> bool {
    ENABLED && STATE.points.load(SeqCst) & (1 << point as u32) != 0
}

#[inline]
pub fn is_mutant(mutant: Mutant) -> bool {
    ENABLED && STATE.mutants.load(SeqCst) & (1 << mutant as u32) != 0
}

/// Whether this process plays the next release, which can read one more format level. Debug builds can, too.
pub fn is_next_release() -> bool {
    static IS_SET: LazyLock<bool> = LazyLock::new(|| std::env::var_os(NEXT_RELEASE_VARIABLE).is_some());
    (ENABLED || cfg!(debug_assertions)) && *IS_SET
}

/// To be added to the wall clock.
#[inline]
pub fn clock_offset_ms() -> i64 {
    if ENABLED { STATE.clock_ms.load(SeqCst) } else { 0 }
}

/// Replaces the free space that the file system reports.
#[inline]
pub fn free_bytes_override() -> Option<u64> {
    if ENABLED { Some(STATE.free_bytes.load(SeqCst)).filter(|bytes| *bytes != u64::MAX) } else { None }
}

#[inline]
pub fn has_volatile_writes() -> bool {
    ENABLED && STATE.volatile_writes.load(SeqCst)
}

/// Blocks for as long as the disk is slow or hangs, and then says how the sync ends.
#[inline]
pub fn before_sync() -> Option<SyncFault> {
    if !ENABLED {
        return None;
    }
    std::thread::sleep(Duration::from_millis(STATE.sync_ms.load(SeqCst)));
    while STATE.hang.load(SeqCst) {
        std::thread::sleep(Duration::from_millis(2));
    }
    if STATE.fail_sync.swap(false, SeqCst) {
        testify("fail-sync");
        return Some(SyncFault::Fail);
    }
    Some(STATE.tear.load(SeqCst)).filter(|seed| *seed != 0).map(SyncFault::Tear)
}

#[inline]
pub fn read_fails() -> bool {
    let fails = ENABLED && STATE.fail_read.swap(false, SeqCst);
    if fails {
        testify("fail-read");
    }
    fails
}

/// Leaves evidence of `fault`, and sends this process SIGKILL.
pub fn die(fault: &str) -> ! {
    testify(fault);
    let _ = rustix::process::kill_process(rustix::process::getpid(), rustix::process::Signal::KILL);
    std::process::abort()
}

fn testify(fault: &str) {
    // One write, so that other threads' lines cannot split it.
    let _ = std::io::Write::write_all(&mut std::io::stderr(), format!("{EVIDENCE}{fault}\n").as_bytes());
}
