use std::time::Duration;

use sha2::{Digest, Sha256};

use crate::{Id, IdempotencyKey, Reason, Refusal};

const LONGEST_KEY: usize = 256;
const DEFAULT_SECONDS: u32 = 3600;
const LONGEST_SECONDS: u32 = 7 * 24 * 3600;

impl IdempotencyKey {
    pub fn new(key: impl AsRef<[u8]>) -> Self {
        Self { key: key.as_ref().to_vec().into(), remember_seconds: 0 }
    }

    /// An hour by default, and at most a week.
    pub fn remembered_for(self, time: Duration) -> Self {
        Self { remember_seconds: time.as_millis().div_ceil(1000).clamp(1, u32::MAX.into()) as u32, ..self }
    }

    /// The id of a message that names none, so that putting it again returns the same one.
    pub fn message_id(&self, queue: &[u8]) -> Id {
        let digest = Sha256::new().chain_update(queue).chain_update([0]).chain_update(&self.key).finalize();
        Id(std::array::from_fn(|index| digest[index]))
    }

    /// How long to remember it, in milliseconds.
    pub fn check(&self) -> Result<u64, Refusal> {
        if !(1..=LONGEST_KEY).contains(&self.key.len()) {
            return Err(Reason::OPTIONS_ERROR.because(format!("an idempotency key has 1 to {LONGEST_KEY} bytes")));
        }
        match self.remember_seconds {
            0 => Ok(u64::from(DEFAULT_SECONDS) * 1000),
            seconds @ 1..=LONGEST_SECONDS => Ok(u64::from(seconds) * 1000),
            _ => Err(Reason::OPTIONS_ERROR.because("an idempotency key is remembered for a week at most")),
        }
    }
}

impl From<&str> for IdempotencyKey {
    fn from(key: &str) -> Self {
        Self::new(key)
    }
}

impl From<String> for IdempotencyKey {
    fn from(key: String) -> Self {
        Self::new(key)
    }
}
