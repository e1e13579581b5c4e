//! IBM MQ's structures at the start of a message's body, in either byte order and in ASCII or EBCDIC.

pub(crate) mod chain;
mod dead_letter;
pub(crate) mod layout;
pub(crate) mod structure;
pub(crate) mod time;
mod trigger;

pub use dead_letter::DeadLetterHeader;
pub use time::{date_and_time, time_ms};
pub use trigger::TriggerMessage;

/// The standard values of a descriptor's format.
pub mod format {
    pub const STRING: &str = "MQSTR";
    pub const DEAD_LETTER: &str = "MQDEAD";
    pub const TRIGGER: &str = "MQTRIG";
    pub const TRANSMISSION: &str = "MQXMIT";
    pub const EXTENSION: &str = "MQHMDE";
    pub const WORK_INFORMATION: &str = "MQHWIH";
    pub const RFH2: &str = "MQHRF2";
}

#[cfg(test)]
mod tests;
