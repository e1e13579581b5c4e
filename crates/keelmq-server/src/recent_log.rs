//! The last lines that this process has logged, for `keelmq support`.

use std::collections::VecDeque;
use std::io;

use parking_lot::Mutex;

const MOST_BYTES: usize = 256 << 10;

static RECENT: Mutex<VecDeque<u8>> = Mutex::new(VecDeque::new());

/// Takes whole lines.
pub struct RecentLog;

impl RecentLog {
    pub(crate) fn text() -> String {
        String::from_utf8_lossy(RECENT.lock().make_contiguous()).into()
    }
}

impl io::Write for RecentLog {
    fn write(&mut self, lines: &[u8]) -> io::Result<usize> {
        let mut recent = RECENT.lock();
        while !recent.is_empty() && recent.len() + lines.len() > MOST_BYTES {
            let length = recent.iter().position(|byte| *byte == b'\n').map_or(recent.len(), |end| end + 1);
            recent.drain(..length);
        }
        recent.extend(&lines[lines.len().saturating_sub(MOST_BYTES)..]);
        Ok(lines.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use super::*;

    #[test]
    fn the_oldest_lines_make_room() {
        (0..100_000).for_each(|number| RecentLog.write_all(format!("line {number}\n").as_bytes()).unwrap());
        let text = RecentLog::text();
        assert!((MOST_BYTES - 20..=MOST_BYTES).contains(&text.len()));
        assert!(text.starts_with("line ") && text.ends_with("line 99999\n"));
    }
}
