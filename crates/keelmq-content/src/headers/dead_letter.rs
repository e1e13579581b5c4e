//! MQDLH, which says why a message is on a dead-letter queue.

use keelmq_model::{Descriptor, Message, Reason, Refusal};

use super::layout::DEAD_LETTER;
use super::structure::Structure;
use super::time::{date_and_time, time_ms};
use crate::charset::Coding;

/// MQAT_QMGR.
const QUEUE_MANAGER_APPLICATION: u32 = 7;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct DeadLetterHeader {
    pub reason: u32,
    /// Where the message was going.
    pub queue: String,
    pub queue_manager: String,
    /// This and the next two describe the original body.
    pub encoding: u32,
    pub character_set: u32,
    pub format: String,
    pub put_application_type: u32,
    pub put_application: String,
    /// When it was dead-lettered, to a hundredth of a second. 0 if the header has no valid time.
    pub put_time_ms: u64,
}

impl DeadLetterHeader {
    /// Returns the body behind a header, and makes the descriptor say so. `by` is the queue manager that does it.
    pub fn wrap(
        descriptor: &mut Descriptor,
        body: &[u8],
        reason: u32,
        queue: &str,
        queue_manager: &str,
        by: &str,
        time_ms: u64,
    ) -> Vec<u8> {
        let (date, time) = date_and_time(time_ms);
        let header = Structure::new(&DEAD_LETTER)
            .with_number("Reason", reason)
            .with_text("DestQName", queue)
            .with_text("DestQMgrName", queue_manager)
            .with_next(&descriptor.format, Coding::of(descriptor))
            .with_number("PutApplType", QUEUE_MANAGER_APPLICATION)
            .with_text("PutApplName", by)
            .with_text("PutDate", &date)
            .with_text("PutTime", &time);
        Coding::NATIVE.describe(descriptor, DEAD_LETTER.format);
        header.followed_by(body)
    }

    /// The header, and the message as it was before it got one.
    pub fn unwrap(message: &Message) -> Result<(Self, Message), Refusal> {
        let (fields, body) = Structure::leading(&DEAD_LETTER, message, Reason::DLH_ERROR)?;
        let (format, coding) = fields.next(Coding::of(message.descriptor()));
        let header = Self {
            reason: fields.number("Reason"),
            queue: fields.text("DestQName").into(),
            queue_manager: fields.text("DestQMgrName").into(),
            encoding: coding.encoding,
            character_set: coding.character_set,
            format: format.into(),
            put_application_type: fields.number("PutApplType"),
            put_application: fields.text("PutApplName").into(),
            put_time_ms: time_ms(fields.text("PutDate"), fields.text("PutTime")).unwrap_or(0),
        };
        let original = Message { descriptor: message.descriptor.clone(), body: message.body.slice_ref(body) };
        Ok((header, original.with(|descriptor| coding.describe(descriptor, format))))
    }
}
