//! The metrics of this member's log, disk and certificates, and of the other members as it last saw them.

use std::collections::BTreeMap;
use std::fmt;
use std::time::UNIX_EPOCH;

use keelmq_raft::{Leadership, MemberStatus, Role, Syncs, Vitals};

use super::page::Page;
use crate::member::Member;

#[derive(Debug)]
pub(super) struct Replication {
    vitals: Vitals,
    is_ready: bool,
    has_quorum: bool,
    peers: Vec<MemberStatus>,
    /// The soonest of each kind, in seconds since 1970.
    expiries: BTreeMap<&'static str, u64>,
}

impl Replication {
    pub(super) fn of(Member { replica, settings, .. }: &Member) -> Self {
        let mut expiries = BTreeMap::new();
        for expiry in settings.tls.iter().flat_map(|tls| tls.expiries()) {
            let soonest = expiries.entry(expiry.what).or_insert(u64::MAX);
            *soonest = expiry.at.duration_since(UNIX_EPOCH).unwrap_or_default().as_secs().min(*soonest);
        }
        let mut peers = replica.members_last_seen();
        peers.retain(|peer| peer.name != settings.name);
        let has_quorum = *replica.leadership().borrow() != Leadership::Unknown;
        Self { vitals: replica.vitals(), is_ready: replica.is_ready(), has_quorum, peers, expiries }
    }
}

pub(super) fn write(page: &mut Page, replication: &Replication) -> fmt::Result {
    let Replication { vitals, is_ready, has_quorum, peers, expiries } = replication;
    let (version, unsynced) = ([([("version", env!("CARGO_PKG_VERSION"))], 1.0)], vitals.unsynced.as_secs_f64());
    page.family(("keelmq_build_info", "The version of this member's program."), version)?;
    for (title, value) in [
        (("keelmq_ready", "Whether this member votes and has caught up."), f64::from(*is_ready)),
        (("keelmq_quorum", "Whether this member is active, or hears from one that is."), f64::from(*has_quorum)),
        (("keelmq_elections_total", "Elections that have ever been called: the Raft term."), vitals.term as f64),
        (("keelmq_log_entries_total", "Entries that have ever been logged."), vitals.last_index as f64),
        (("keelmq_log_applied_entries_total", "Those that this member has applied."), vitals.applied_index as f64),
        (("keelmq_log_bytes", "Disk space that the recovery log is using."), vitals.log_bytes as f64),
        (("keelmq_log_unsynced_seconds", "How long a write has been waiting for the disk."), unsynced),
    ] {
        page.single(title, value)?;
    }
    let bounds = Syncs::BOUNDS.iter().map(|microseconds| f64::from(*microseconds) / 1e6).chain([f64::INFINITY]);
    let buckets: Vec<_> = bounds.zip(vitals.syncs.counts).collect();
    let title = ("keelmq_log_fsync_seconds", "Time to write to the recovery log and sync it.");
    page.histogram(title, vitals.syncs.total.as_secs_f64(), &buckets)?;
    let free_bytes = vitals.free_bytes.map(|bytes| bytes as f64);
    page.single(("keelmq_disk_free_bytes", "Free space on this member's disk, beside its reserve."), free_bytes)?;

    let each =
        |test: fn(&MemberStatus) -> bool| peers.iter().map(move |it| ([("peer", &it.name)], f64::from(test(it))));
    page.family(
        ("keelmq_peer_reachable", "Whether the other member answers."),
        each(|it| it.role != Role::Unreachable),
    )?;
    page.family(("keelmq_peer_in_sync", "Whether it votes and has caught up."), each(|peer| peer.in_sync))?;
    let expiries = expiries.iter().map(|(what, time)| ([("what", *what)], *time as f64));
    page.family(("keelmq_tls_expiry_timestamp_seconds", "When a certificate or revocation list runs out."), expiries)
}
