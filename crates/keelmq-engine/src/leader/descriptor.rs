//! Checking a put's descriptor, and filling in its defaults.

use keelmq_model::message_type::{DATAGRAM, REPLY, REPORT, REQUEST};
use keelmq_model::{Descriptor, Id, PackedMessage, Put, Reason, Refusal, check_name, limits};
use prost::Message;

use super::place::Parcel;
use crate::commands::Defaults;

const LITTLE_ENDIAN: u32 = 546;
const UTF_8: u32 = 1208;
const APPLICATION_TYPE_UNIX: u32 = 6;
/// Confirmation of arrival and of delivery, expiry and activity reports, which nothing generates.
const UNSUPPORTED_REPORTS: u32 = 0x700 | 0x3800 | 0xE0_0000 | 0x4;
/// Action and exception reports.
const OTHER_REPORTS: u32 = 0x3 | 0x700_0000;

/// What a put takes from the queue manager and the session.
pub(super) struct Stamp<'a> {
    pub(super) default_id: Id,
    pub(super) defaults: Defaults,
    pub(super) context: &'a [u8],
    pub(super) wall_ms: u64,
    pub(super) log_time_ms: u64,
}

/// The context fields that are the same for all of a session's puts, encoded once.
pub(super) fn context(user: &str, application: &str) -> Vec<u8> {
    let context = Descriptor {
        user: user.into(),
        put_application: application.into(),
        put_application_type: APPLICATION_TYPE_UNIX,
        ..Descriptor::default()
    };
    context.encode_to_vec()
}

pub(super) fn decode(put: &Put) -> Result<Descriptor, Refusal> {
    if put.descriptor.len() > limits::DESCRIPTOR_BYTES {
        return Err(Reason::MD_ERROR.because("a field of the descriptor is too long"));
    }
    let given =
        Descriptor::decode(put.descriptor.clone()).map_err(|error| Reason::MD_ERROR.because(error.to_string()))?;
    check(&given).map(|()| given)
}

pub(super) fn pack(given: Descriptor, body: &[u8], stamp: &Stamp<'_>) -> Result<Parcel, Refusal> {
    let id = |field: &str, bytes| Id::new(bytes).map_err(|error| Reason::MD_ERROR.because(format!("{field}: {error}")));
    let message_id = id("message id", &given.message_id)?.or(stamp.default_id);
    let ids = [message_id, id("correlation id", &given.correlation_id)?];
    id("group id", &given.group_id)?;

    let or = |value: u32, default: u32| if value == 0 { default } else { value };
    let priority = given.priority.unwrap_or(stamp.defaults.priority);
    let expires_at_ms = given.expiry_ms.map_or(0, |lifetime| stamp.log_time_ms.saturating_add(lifetime));
    let descriptor = Descriptor {
        message_type: or(given.message_type, DATAGRAM),
        priority: Some(priority),
        persistent: Some(given.persistent.unwrap_or(stamp.defaults.persistent)),
        format: given.format,
        reply_to_queue: given.reply_to_queue,
        reply_to_queue_manager: given.reply_to_queue_manager,
        report: given.report,
        feedback: given.feedback,
        encoding: or(given.encoding, LITTLE_ENDIAN),
        character_set: or(given.character_set, UTF_8),
        put_time_ms: stamp.wall_ms,
        group_id: given.group_id,
        sequence_number: given.sequence_number,
        offset: given.offset,
        flags: given.flags,
        original_length: given.original_length,
        ..Descriptor::default()
    };
    Ok(Parcel {
        message: PackedMessage::pack(ids, expires_at_ms, &descriptor, stamp.context, body),
        descriptor,
        hops: 0,
    })
}

fn check(descriptor: &Descriptor) -> Result<(), Refusal> {
    let Descriptor { message_type, report, .. } = *descriptor;
    if !matches!(message_type, 0 | REQUEST | REPLY | REPORT | DATAGRAM | 65_536..=999_999_999) {
        return Err(Reason::MSG_TYPE_ERROR.because(format!("{message_type} is not a message type")));
    }
    if descriptor.priority.is_some_and(|priority| priority > i32::MAX as u32) {
        return Err(Reason::PRIORITY_ERROR.into());
    }
    if descriptor.expiry_ms == Some(0) {
        return Err(Reason::EXPIRY_ERROR.because("the expiry is zero"));
    }
    if descriptor.sequence_number == Some(0) {
        return Err(Reason::MSG_SEQ_NUMBER_ERROR.because("sequence numbers start at 1"));
    }
    if descriptor.format.len() > 8 {
        return Err(Reason::MD_ERROR.because("a format has at most 8 characters"));
    }
    if report & UNSUPPORTED_REPORTS != 0 {
        return Err(
            Reason::REPORT_OPTIONS_ERROR.because("arrival, delivery, expiry and activity reports are not supported")
        );
    }
    if descriptor.reply_to_queue.is_empty() && (message_type == REQUEST || report & OTHER_REPORTS != 0) {
        return Err(Reason::MISSING_REPLY_TO_Q.into());
    }
    for name in [&descriptor.reply_to_queue, &descriptor.reply_to_queue_manager] {
        if !name.is_empty() {
            check_name(name).map_err(|cause| Reason::MD_ERROR.because(format!("reply-to: {cause}")))?;
        }
    }
    Ok(())
}
