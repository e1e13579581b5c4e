//! Fills a selector's slots from a message. Text in the descriptor's own fields is read as bytes, and the expiry as a time.

use keelmq_model::{Descriptor, Id, PackedMessage, PropertyValue};

use super::names::{Slots, tag};
use super::value::Value;

fn integer<'a>(number: impl Into<u64>) -> Value<'a> {
    Value::Integer(number.into().try_into().unwrap_or(i64::MAX))
}

fn optional<'a>(number: Option<impl Into<u64>>) -> Value<'a> {
    number.map_or(Value::Null, integer)
}

pub(super) fn from_descriptor<'a>(slots: &Slots, descriptor: &'a Descriptor, values: &mut [Value<'a>]) {
    for &(tag, slot) in &slots.fields {
        values[slot] = field(descriptor, tag);
    }
    if !slots.has_properties() {
        return;
    }
    for property in &descriptor.properties {
        let Some(slot) = slots.property(&property.name) else { continue };
        values[slot] = match property.value() {
            PropertyValue::Null(_) => Value::Null,
            PropertyValue::Boolean(value) => Value::Boolean(*value),
            PropertyValue::Bytes(value) => Value::Bytes(value),
            PropertyValue::Int8(value) | PropertyValue::Int16(value) | PropertyValue::Int32(value) => {
                Value::Integer((*value).into())
            }
            PropertyValue::Int64(value) => Value::Integer(*value),
            PropertyValue::Float(value) => Value::Float((*value).into()),
            PropertyValue::Double(value) => Value::Float(*value),
            PropertyValue::String(value) => Value::Text(value),
        };
    }
}

fn field(descriptor: &Descriptor, tag: usize) -> Value<'_> {
    match tag {
        tag::MESSAGE_ID => Value::Bytes(&descriptor.message_id),
        tag::CORRELATION_ID => Value::Bytes(&descriptor.correlation_id),
        tag::MESSAGE_TYPE => integer(descriptor.message_type),
        tag::PRIORITY => optional(descriptor.priority),
        tag::PERSISTENT => optional(descriptor.persistent),
        tag::EXPIRY => optional(descriptor.expiry_ms.map(|lifetime| descriptor.put_time_ms.saturating_add(lifetime))),
        tag::FORMAT => Value::Bytes(descriptor.format.as_bytes()),
        tag::REPLY_TO_QUEUE => Value::Bytes(descriptor.reply_to_queue.as_bytes()),
        tag::REPLY_TO_QUEUE_MANAGER => Value::Bytes(descriptor.reply_to_queue_manager.as_bytes()),
        tag::BACKOUT_COUNT => integer(descriptor.backout_count),
        tag::REPORT => integer(descriptor.report),
        tag::FEEDBACK => integer(descriptor.feedback),
        tag::ENCODING => integer(descriptor.encoding),
        tag::CHARACTER_SET => integer(descriptor.character_set),
        tag::PUT_TIME => integer(descriptor.put_time_ms),
        tag::USER => Value::Bytes(descriptor.user.as_bytes()),
        tag::ACCOUNTING_TOKEN => Value::Bytes(&descriptor.accounting_token),
        tag::IDENTITY_DATA => Value::Bytes(descriptor.identity_data.as_bytes()),
        tag::PUT_APPLICATION_TYPE => integer(descriptor.put_application_type),
        tag::PUT_APPLICATION => Value::Bytes(descriptor.put_application.as_bytes()),
        tag::ORIGIN_DATA => Value::Bytes(descriptor.origin_data.as_bytes()),
        tag::GROUP_ID => Value::Bytes(&descriptor.group_id),
        tag::SEQUENCE_NUMBER => optional(descriptor.sequence_number),
        tag::OFFSET => integer(descriptor.offset),
        tag::FLAGS => integer(descriptor.flags),
        tag::ORIGINAL_LENGTH => optional(descriptor.original_length),
        _ => Value::Null,
    }
}

/// Gives nothing if the descriptor is malformed.
pub(super) fn from_packed<'a>(
    slots: &Slots,
    message: &'a PackedMessage,
    ids: &'a [Id; 2],
    backout_count: u32,
    values: &mut [Value<'a>],
) -> Option<()> {
    let mut bytes = message.descriptor_bytes();
    while !bytes.is_empty() {
        match next_field(&mut bytes)? {
            (tag::PROPERTIES, Wire::Bytes(property)) if slots.has_properties() => {
                read_property(slots, property, values)?
            }
            (tag, wire) => {
                if let Some(slot) = slots.field(tag) {
                    values[slot] = match wire {
                        Wire::Number(number) => integer(number),
                        Wire::Bytes(bytes) => Value::Bytes(bytes),
                    };
                }
            }
        }
    }
    for &(tag, slot) in &slots.fields {
        values[slot] = match tag {
            tag::MESSAGE_ID => Value::Bytes(&ids[0].0),
            tag::CORRELATION_ID => Value::Bytes(&ids[1].0),
            tag::EXPIRY => optional(message.expires_at_ms()),
            tag::BACKOUT_COUNT => integer(backout_count),
            _ => continue,
        };
    }
    Some(())
}

/// The numbers are those of `Property` in `message.proto`.
fn read_property<'a>(slots: &Slots, mut bytes: &'a [u8], values: &mut [Value<'a>]) -> Option<()> {
    let (mut name, mut value) = (&[][..], None);
    while !bytes.is_empty() {
        match next_field(&mut bytes)? {
            (1, Wire::Bytes(bytes)) => name = bytes,
            field @ (2..=11, _) => value = Some(field),
            _ => {}
        }
    }
    if let Some(slot) = slots.property(str::from_utf8(name).ok()?) {
        values[slot] = match value {
            Some((3, Wire::Number(number))) => Value::Boolean(number != 0),
            Some((4, Wire::Bytes(bytes))) => Value::Bytes(bytes),
            Some((5..=8, Wire::Number(zigzag))) => Value::Integer((zigzag >> 1) as i64 ^ -((zigzag & 1) as i64)),
            Some((9, Wire::Number(bits))) => Value::Float(f32::from_bits(bits as u32).into()),
            Some((10, Wire::Number(bits))) => Value::Float(f64::from_bits(bits)),
            Some((11, Wire::Bytes(bytes))) => Value::Text(str::from_utf8(bytes).ok()?),
            _ => Value::Null,
        };
    }
    Some(())
}

/// A protobuf field as it lies in the buffer. Prost would copy every string.
enum Wire<'a> {
    Number(u64),
    Bytes(&'a [u8]),
}

fn next_field<'a>(bytes: &mut &'a [u8]) -> Option<(usize, Wire<'a>)> {
    let key = varint(bytes)?;
    let wire = match key & 7 {
        0 => Wire::Number(varint(bytes)?),
        1 => Wire::Number(u64::from_le_bytes(bytes.split_off(..8)?.try_into().ok()?)),
        2 => {
            let length = usize::try_from(varint(bytes)?).ok()?;
            Wire::Bytes(bytes.split_off(..length)?)
        }
        5 => Wire::Number(u32::from_le_bytes(bytes.split_off(..4)?.try_into().ok()?).into()),
        _ => return None,
    };
    Some((usize::try_from(key >> 3).ok()?, wire))
}

fn varint(bytes: &mut &[u8]) -> Option<u64> {
    let mut number = 0;
    for shift in (0..64).step_by(7) {
        let byte = *bytes.split_off_first()?;
        number |= u64::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(number);
        }
    }
    None
}
