//! The enforced attributes, read once so that the message path never looks one up.

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Object, limits};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct QueueSettings {
    pub max_depth: u64,
    pub max_bytes: u64,
    pub max_message_bytes: usize,
    pub put_enabled: bool,
    pub get_enabled: bool,
    pub shareable: bool,
    pub exclusive_by_default: bool,
    pub default_priority: u32,
    pub fifo: bool,
    pub default_persistent: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct ManagerSettings {
    pub max_message_bytes: usize,
    pub max_handles: usize,
    pub max_uncommitted: usize,
}

impl From<&Object> for QueueSettings {
    fn from(queue: &Object) -> Self {
        // The table's ranges keep every number within its field.
        let number = |keyword| setting(queue, keyword).integer();
        let is = |keyword, word| setting(queue, keyword).text() == word;
        Self {
            max_depth: number("MAXDEPTH") as u64,
            max_bytes: (number("MAXFSIZE") as u64) << 20,
            max_message_bytes: number("MAXMSGL") as usize,
            put_enabled: is("PUT", "ENABLED"),
            get_enabled: is("GET", "ENABLED"),
            shareable: is("SHARE", "YES"),
            exclusive_by_default: is("DEFSOPT", "EXCL"),
            default_priority: number("DEFPRTY") as u32,
            fifo: is("MSGDLVSQ", "FIFO"),
            default_persistent: is("DEFPSIST", "YES"),
        }
    }
}

impl From<&Object> for ManagerSettings {
    fn from(queue_manager: &Object) -> Self {
        let number = |keyword| setting(queue_manager, keyword).integer() as usize;
        Self {
            max_message_bytes: number("MAXMSGL"),
            max_handles: number("MAXHANDS"),
            max_uncommitted: number("MAXUMSGS").min(limits::UNIT_MESSAGES),
        }
    }
}

pub(crate) fn dead_letter_queue(queue_manager: &Object) -> &str {
    setting(queue_manager, "DEADQ").text()
}

fn setting<'a>(object: &'a Object, keyword: &str) -> Setting<'a> {
    // An object of another kind, such as the placeholder before a queue manager is formed, allows nothing.
    attributes::find(object.kind(), keyword).map_or(Setting::Integer(0), |row| row.resolve(row.of(object)))
}
