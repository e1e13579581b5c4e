//! The PutDate and PutTime fields.

use std::io::Write;
use std::time::{Duration, UNIX_EPOCH};

pub(crate) const END_OF_YEAR_9999_MS: u64 = 253_402_300_799_999;

/// `YYYYMMDDHHMMSSTH`, in UTC.
pub(crate) fn digits(time_ms: u64) -> [u8; 16] {
    let moment = UNIX_EPOCH + Duration::from_millis(time_ms.min(END_OF_YEAR_9999_MS));
    let mut text = [0; 24];
    let written = write!(&mut text[..], "{}", humantime::format_rfc3339_millis(moment));
    debug_assert!(written.is_ok(), "a time before the year 10000 takes 24 bytes");
    let mut digits = text.into_iter().filter(u8::is_ascii_digit);
    std::array::from_fn(|_| digits.next().unwrap_or(b'0'))
}

/// `YYYYMMDD` and `HHMMSSTH`, in UTC.
pub fn date_and_time(time_ms: u64) -> (String, String) {
    let digits = digits(time_ms).map(char::from);
    (digits[..8].iter().collect(), digits[8..].iter().collect())
}

/// The reverse of [`date_and_time`].
pub fn time_ms(date: &str, time: &str) -> Option<u64> {
    let (year, month, day) = (date.get(..4)?, date.get(4..6)?, date.get(6..8)?);
    let (hour, minute, second, fraction) = (time.get(..2)?, time.get(2..4)?, time.get(4..6)?, time.get(6..8)?);
    let moment =
        humantime::parse_rfc3339(&format!("{year}-{month}-{day}T{hour}:{minute}:{second}.{fraction}Z")).ok()?;
    moment.duration_since(UNIX_EPOCH).ok()?.as_millis().try_into().ok()
}
