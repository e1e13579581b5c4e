//! Progress on standard error.

use std::time::{Duration, Instant};

use super::format::Offer;

const INTERVAL: Duration = Duration::from_secs(2);

pub(super) struct Meter {
    label: String,
    total: u64,
    /// When the last line was written, and how many bytes were done then.
    last: (Instant, u64),
}

impl Meter {
    /// `done` is what earlier runs did, if there were any.
    pub(super) fn start(verb: &str, offer: &Offer, done: Option<u64>) -> Self {
        let resumed = done.map(|done| format!(", resuming at {}", size(done))).unwrap_or_default();
        eprintln!("{verb} {}{resumed}.", describe(offer));
        Self { label: format!("{:?}", offer.name()), total: offer.bytes, last: (Instant::now(), done.unwrap_or(0)) }
    }

    pub(super) fn show(&mut self, done: u64) {
        let (elapsed, before) = (self.last.0.elapsed(), self.last.1);
        if elapsed >= INTERVAL {
            let rate = (done.saturating_sub(before) as f64 / elapsed.as_secs_f64()) as u64;
            let percent = (100 * u128::from(done)).checked_div(self.total.into()).unwrap_or(100);
            eprintln!("{}: {percent}%, {} of {}, {}/s", self.label, size(done), size(self.total), size(rate));
            self.last = (Instant::now(), done);
        }
    }
}

/// `sha256` is that of the last file, so only a single file's is shown.
pub(super) fn finish(verb: &str, offer: &Offer, sha256: &[u8]) {
    let checksum = if offer.is_directory { String::new() } else { format!(", SHA-256 {}", hex::encode(sha256)) };
    eprintln!("{verb} {}{checksum}.", describe(offer));
}

fn describe(offer: &Offer) -> String {
    let entries = if offer.is_directory { format!(" in {} entries", offer.entries) } else { String::new() };
    format!("{:?} ({}{entries})", offer.name(), size(offer.bytes))
}

fn size(bytes: u64) -> String {
    match bytes.checked_ilog(1024).unwrap_or(0).min(4) {
        0 => format!("{bytes} B"),
        power => {
            let unit = ["KiB", "MiB", "GiB", "TiB"][power as usize - 1];
            format!("{:.1} {unit}", bytes as f64 / 1024f64.powi(power as i32))
        }
    }
}
