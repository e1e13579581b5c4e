//! Progress on standard error: a line that is rewritten each second on a terminal, and occasional lines elsewhere.

use std::io::{IsTerminal, Write};
use std::time::{Duration, Instant};

use parking_lot::Mutex;

use crate::progress;
use crate::report::{grouped, rate};
use crate::tally::Tally;

pub(crate) struct Meter {
    is_terminal: bool,
    shown: bool,
    began: Instant,
    /// The time of the last line, and the messages put and got by then.
    last: (Instant, u64, u64),
}

impl Meter {
    pub(crate) fn new(tally: &Mutex<Tally>) -> Self {
        let (mut tally, began) = (tally.lock(), Instant::now());
        tally.recent.reset();
        let last = (began, tally.ledger.account().messages, tally.removed);
        Self { is_terminal: std::io::stderr().is_terminal(), shown: false, began, last }
    }

    pub(crate) fn show(&mut self, tally: &Mutex<Tally>) {
        let (then, put_before, got_before) = self.last;
        // A log gets fewer lines as the run goes on.
        let in_a_log = ((then - self.began) / 10).clamp(Duration::from_secs(5), Duration::from_secs(600));
        let passed = then.elapsed();
        if passed < if self.is_terminal { Duration::from_secs(1) } else { in_a_log } {
            return;
        }
        let mut tally = tally.lock();
        let (put, got) = (tally.ledger.account().messages, tally.removed);
        let [puts, gets] = [put - put_before, got - got_before].map(|count| grouped(rate(count, passed)));
        let mut line = format!("  {} s: {puts} put/s, {gets} got/s", self.began.elapsed().as_secs());
        if !tally.recent.is_empty() {
            line += &format!(", p99 {:.2} ms", tally.recent.value_at_quantile(0.99) as f64 / 1000.0);
        }
        tally.recent.reset();
        drop(tally);
        self.last = (Instant::now(), put, got);
        if self.is_terminal {
            self.shown = write!(std::io::stderr(), "\r{line}\x1b[K").is_ok();
        } else {
            progress(line);
        }
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        if self.shown {
            let _ = write!(std::io::stderr(), "\r\x1b[K");
        }
    }
}
