//! Gives memory back while the member is idle.
//!
//! Huge pages make a busy member faster, by a fifth with 64 KiB messages, and an idle one 16 MiB larger. So they are on
//! only under load. The allocator returns free memory only as it is used, so an idle member asks it to.

use std::time::Duration;

use rustix::time::{ClockId, clock_gettime};

use crate::Error;

const INTERVAL: Duration = Duration::from_secs(1);
/// The processor time in one interval that counts as load.
const BUSY: Duration = Duration::from_millis(100);
/// Intervals without load before memory is given back, and between later times.
const IDLE_INTERVALS: u32 = 10;

/// For the whole process.
pub fn allow_huge_pages(is_allowed: bool) {
    // Only speed or size depends on it.
    #[cfg(target_os = "linux")]
    let _ = rustix::thread::disable_transparent_huge_pages(!is_allowed);
}

/// Runs on the engine's thread, whose memory only that thread can collect.
pub(crate) async fn tend() -> Error {
    let used = || Duration::try_from(clock_gettime(ClockId::ProcessCPUTime)).unwrap_or_default();
    let (mut last, mut idle_intervals) = (used(), 0);
    loop {
        tokio::time::sleep(INTERVAL).await;
        let before = std::mem::replace(&mut last, used());
        idle_intervals = (idle_intervals + 1) % IDLE_INTERVALS;
        if last.saturating_sub(before) >= BUSY {
            idle_intervals = 0;
            allow_huge_pages(true);
        } else if idle_intervals == 0 {
            allow_huge_pages(false);
            mimalloc::collect(true);
        }
    }
}
