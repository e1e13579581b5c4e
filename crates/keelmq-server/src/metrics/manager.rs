//! The metrics of the queue manager as a whole, and of what takes its memory.

use std::fmt;

use keelmq_engine::measures::{Measures, UnitMeasures};
use rustix::time::{ClockId, clock_gettime};

use super::page::{Page, seconds};

/// A younger unit of work is not named, or every scrape would make a new series.
const NAMED_AFTER_MS: u64 = 60_000;

pub(super) fn write(page: &mut Page, manager: &Measures, units: &UnitMeasures) -> fmt::Result {
    let (mode, active) = (manager.mode, manager.active.as_ref());
    for (title, is_on) in [
        (("keelmq_active", "Whether this member is the active one."), active.is_some()),
        (("keelmq_quiescing", "Whether new connections are refused."), mode.quiescing),
        (("keelmq_delivery_held", "Whether all gets are refused."), mode.delivery_held),
        (("keelmq_disk_full", "Whether puts are refused because a member's disk is full."), !manager.has_room),
    ] {
        page.single(title, f64::from(is_on))?;
    }
    page.single(("keelmq_sessions", "Sessions, with those that may yet resume."), manager.sessions as f64)?;
    page.single(("keelmq_connections", "Sessions that are connected."), active.map(|it| it.connections as f64))?;
    page.single(("keelmq_idempotency_keys", "Keys that are remembered."), manager.idempotency_keys as f64)?;

    let oldest_ms = units.oldest.as_ref().map_or(0, |oldest| oldest.age_ms);
    for (title, value) in [
        (("keelmq_open_units", "Open units of work."), units.count as f64),
        (("keelmq_open_unit_messages", "Messages that they have put or hold."), units.messages as f64),
        (("keelmq_open_unit_bytes", "The size of those messages."), units.bytes as f64),
        (("keelmq_oldest_unit_age_seconds", "The age of the oldest open unit of work."), seconds(oldest_ms)),
    ] {
        page.single(title, active.map(|_| value))?;
    }
    let named = units.oldest.iter().filter(|oldest| oldest.age_ms >= NAMED_AFTER_MS);
    let named = named.map(|it| ([("conn", &it.connection), ("application", &it.application), ("user", &it.user)], 1.0));
    page.family(("keelmq_oldest_unit_owner", "Whose that unit is, once it is a minute old."), named)?;

    let uses = active.into_iter().flat_map(|active| {
        [
            ("journal", active.journal_bytes),
            ("uncommitted_puts", active.uncommitted_bytes),
            ("read_cache", active.cached_bytes),
            ("large_messages", active.staging_bytes),
            ("retained_publications", active.retained_bytes),
        ]
    });
    let uses = uses.chain([("young_messages", manager.young_bytes)]).map(|(it, bytes)| ([("use", it)], bytes as f64));
    page.family(("keelmq_memory_bytes", "Memory that messages take, by use."), uses)?;
    page.single(("process_resident_memory_bytes", "Resident memory."), resident_bytes())?;
    let used = clock_gettime(ClockId::ProcessCPUTime);
    page.single(("process_cpu_seconds_total", "Processor time."), used.tv_sec as f64 + used.tv_nsec as f64 / 1e9)
}

/// Only Linux says.
fn resident_bytes() -> Option<f64> {
    let status = std::fs::read_to_string("/proc/self/status").ok()?;
    let kibibytes = status.lines().find_map(|line| line.strip_prefix("VmRSS:")?.strip_suffix("kB"))?;
    Some(kibibytes.trim().parse::<f64>().ok()? * 1024.0)
}
