//! Checking a put's descriptor, and filling in its defaults.

use keelmq_model::message_type::{DATAGRAM, REPLY, REPORT, REQUEST};
use keelmq_model::report::{GENERATED, NAN, PAN};
use keelmq_model::{
    Context, Descriptor, Id, PackedMessage, Put, Reason, Refusal, check_name, check_properties, limits,
};
use prost::Message;

use super::place::Parcel;
use crate::commands::Defaults;

pub(super) const LITTLE_ENDIAN: u32 = 546;
const USER_CHARACTERS: usize = 12;
const PROPERTIES_FIELD: u32 = 27;
const APPLICATION_TYPE_UNIX: u32 = 6;
/// The option that asks for activity reports, which nothing generates.
const ACTIVITY: u32 = 0x4;

/// IBM MQ's longest lifetime, a little over three years.
const LONGEST_DELAY_MS: u64 = 999_999_999 * 100;

/// What a put takes from the queue manager and the session.
pub(super) struct Stamp<'a> {
    pub(super) default_id: Id,
    pub(super) defaults: Defaults,
    pub(super) character_set: u32,
    pub(super) context: &'a [u8],
    pub(super) wall_ms: u64,
    pub(super) log_time_ms: u64,
}

/// The context fields that are the same for all of a session's puts, encoded once.
pub(super) fn context(user: &str, application: &str) -> Vec<u8> {
    let context = Descriptor {
        user: format!("{user:.USER_CHARACTERS$}"),
        put_application: application.into(),
        put_application_type: APPLICATION_TYPE_UNIX,
        ..Descriptor::default()
    };
    context.encode_to_vec()
}

pub(super) fn decode(put: &Put, max_property_bytes: usize) -> Result<Descriptor, Refusal> {
    let too_long = || Reason::MD_ERROR.because("a field of the descriptor is too long");
    if put.descriptor.len() > limits::DESCRIPTOR_BYTES + limits::PROPERTY_BYTES {
        return Err(too_long());
    }
    let given =
        Descriptor::decode(put.descriptor.clone()).map_err(|error| Reason::MD_ERROR.because(error.to_string()))?;
    check_properties(&given.properties)?;
    if put.descriptor.len() > limits::DESCRIPTOR_BYTES + check_property_bytes(&given, max_property_bytes)? {
        return Err(too_long());
    }
    check(&given).map(|()| given)
}

/// Returns how many there are.
pub(super) fn check_property_bytes(descriptor: &Descriptor, most: usize) -> Result<usize, Refusal> {
    let bytes = prost::encoding::message::encoded_len_repeated(PROPERTIES_FIELD, &descriptor.properties);
    if bytes > most {
        return Err(
            Reason::PROPERTIES_TOO_BIG.because(format!("the properties have {bytes} bytes, past MAXPROPL({most})"))
        );
    }
    Ok(bytes)
}

pub(super) fn pack(given: Descriptor, body: &[u8], stamp: &Stamp<'_>) -> Result<Parcel, Refusal> {
    let id = |field: &str, bytes| Id::new(bytes).map_err(|error| Reason::MD_ERROR.because(format!("{field}: {error}")));
    let message_id = id("message id", &given.message_id)?.or(stamp.default_id);
    let ids = [message_id, id("correlation id", &given.correlation_id)?];
    id("group id", &given.group_id)?;

    let or = |value: u32, default: u32| if value == 0 { default } else { value };
    let priority = given.priority.unwrap_or(stamp.defaults.priority);
    let expires_at_ms = given.expiry_ms.map_or(0, |lifetime| stamp.log_time_ms.saturating_add(lifetime));
    let context = given.context();
    let mut descriptor = Descriptor {
        message_type: or(given.message_type, DATAGRAM),
        priority: Some(priority),
        persistent: Some(given.persistent.unwrap_or(stamp.defaults.persistent)),
        format: given.format,
        reply_to_queue: given.reply_to_queue,
        reply_to_queue_manager: given.reply_to_queue_manager,
        report: given.report,
        feedback: given.feedback,
        encoding: or(given.encoding, LITTLE_ENDIAN),
        character_set: or(given.character_set, stamp.character_set),
        put_time_ms: stamp.wall_ms,
        group_id: given.group_id,
        sequence_number: given.sequence_number,
        offset: given.offset,
        flags: given.flags,
        original_length: given.original_length,
        properties: given.properties,
        ..Descriptor::default()
    };
    if context == Context::Default {
        return Ok(Parcel::made(PackedMessage::pack(ids, expires_at_ms, &descriptor, stamp.context, body), descriptor));
    }
    if context != Context::None {
        (descriptor.user, descriptor.accounting_token) = (given.user, given.accounting_token);
        descriptor.identity_data = given.identity_data;
    }
    let origin = match context {
        Context::SetIdentity | Context::PassIdentity => {
            Descriptor { put_time_ms: stamp.wall_ms, ..Descriptor::decode(stamp.context).unwrap_or_default() }
        }
        Context::SetAll | Context::PassAll => Descriptor {
            put_time_ms: given.put_time_ms,
            put_application: given.put_application,
            put_application_type: given.put_application_type,
            origin_data: given.origin_data,
            ..Descriptor::default()
        },
        Context::Default | Context::None => Descriptor::default(),
    };
    (descriptor.put_time_ms, descriptor.put_application_type) = (origin.put_time_ms, origin.put_application_type);
    (descriptor.put_application, descriptor.origin_data) = (origin.put_application, origin.origin_data);
    check_context(&descriptor)?;
    Ok(Parcel::made(PackedMessage::pack(ids, expires_at_ms, &descriptor, &[], body), descriptor))
}

fn check_context(descriptor: &Descriptor) -> Result<(), Refusal> {
    // A put date has four digits for its year.
    const YEAR_10000_MS: u64 = 253_402_300_800_000;
    if descriptor.put_time_ms >= YEAR_10000_MS {
        return Err(Reason::MD_ERROR.because("the put time is after the year 9999; it counts milliseconds since 1970"));
    }
    let characters = |text: &String| text.chars().count();
    for (field, length, longest) in [
        ("user", characters(&descriptor.user), USER_CHARACTERS),
        ("accounting token", descriptor.accounting_token.len(), 32),
        ("identity data", characters(&descriptor.identity_data), 32),
        ("put application", characters(&descriptor.put_application), 28),
        ("origin data", characters(&descriptor.origin_data), 4),
    ] {
        if length > longest {
            return Err(Reason::MD_ERROR.because(format!("the {field} is {length} long, and the limit is {longest}")));
        }
    }
    Ok(())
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
    if Context::try_from(descriptor.context).is_err() {
        return Err(Reason::OPTIONS_ERROR.because("the context option is not known"));
    }
    if report & ACTIVITY != 0 {
        return Err(Reason::REPORT_OPTIONS_ERROR.because("activity reports are not supported"));
    }
    if descriptor.delay_ms > LONGEST_DELAY_MS {
        return Err(Reason::MD_ERROR.because(format!("a delay is at most {} days", LONGEST_DELAY_MS / 86_400_000)));
    }
    if descriptor.delay_ms >= descriptor.expiry_ms.unwrap_or(u64::MAX) {
        return Err(Reason::EXPIRY_ERROR.because("the message would expire before its delay is over"));
    }
    if descriptor.reply_to_queue.is_empty() && (message_type == REQUEST || report & (GENERATED | PAN | NAN) != 0) {
        return Err(Reason::MISSING_REPLY_TO_Q.into());
    }
    for name in [&descriptor.reply_to_queue, &descriptor.reply_to_queue_manager] {
        if !name.is_empty() {
            check_name(name).map_err(|cause| Reason::MD_ERROR.because(format!("reply-to: {cause}")))?;
        }
    }
    Ok(())
}
