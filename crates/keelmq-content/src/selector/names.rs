//! What the names in a selector stand for. Each property or field that it reads gets a slot for its value.

use keelmq_model::{canonical_property_name, check_property_name, message_type};

use super::NAMES;
use super::expression::Expression;
use super::value::{Value, unpadded};
use crate::charset::{LITTLE_ENDIAN, UTF_8};

/// The numbers of the descriptor's fields in `message.proto`.
pub(super) mod tag {
    macro_rules! tags {
        ($($name:ident $number:literal)*) => { $(pub(crate) const $name: usize = $number;)* };
    }
    tags! {
        MESSAGE_ID 1 CORRELATION_ID 2 MESSAGE_TYPE 3 PRIORITY 4 PERSISTENT 5 EXPIRY 6 FORMAT 7 REPLY_TO_QUEUE 8
        REPLY_TO_QUEUE_MANAGER 9 BACKOUT_COUNT 10 REPORT 11 FEEDBACK 12 ENCODING 13 CHARACTER_SET 14 PUT_TIME 15 USER 16
        ACCOUNTING_TOKEN 17 IDENTITY_DATA 18 PUT_APPLICATION_TYPE 19 PUT_APPLICATION 20 ORIGIN_DATA 21 GROUP_ID 22
        SEQUENCE_NUMBER 23 OFFSET 24 FLAGS 25 ORIGINAL_LENGTH 26 PROPERTIES 27
    }
}

/// How a field of the descriptor appears to a selector.
#[derive(Clone, Copy, Debug)]
pub(super) enum Reading {
    /// With what an absent field means.
    Number(i64),
    /// With what zero means.
    NonZero(u32),
    Text,
    Bytes,
    /// With the property that holds the application's own string, if JMS has one for that.
    JmsId(Option<&'static str>),
    Date,
    Time,
    /// Tenths of a second from the put to the expiry, or -1.
    Lifetime,
    DeliveryMode,
    Redelivered,
    DeliveryCount,
}

const FIELDS: &[(&[&str], usize, Reading)] = {
    use Reading::*;
    &[
        (&["Root.MQMD.Report"], tag::REPORT, Number(0)),
        (&["Root.MQMD.MsgType", "JMS_IBM_MsgType"], tag::MESSAGE_TYPE, NonZero(message_type::DATAGRAM)),
        (&["Root.MQMD.Expiry"], tag::EXPIRY, Lifetime),
        (&["Root.MQMD.Feedback", "JMS_IBM_Feedback"], tag::FEEDBACK, Number(0)),
        (&["Root.MQMD.Encoding", "JMS_IBM_Encoding"], tag::ENCODING, NonZero(LITTLE_ENDIAN)),
        (&["Root.MQMD.CodedCharSetId"], tag::CHARACTER_SET, NonZero(UTF_8)),
        (&["Root.MQMD.Format", "JMS_IBM_Format"], tag::FORMAT, Text),
        (&["Root.MQMD.Priority", "JMSPriority"], tag::PRIORITY, Number(-1)),
        (&["Root.MQMD.Persistence"], tag::PERSISTENT, Number(2)),
        (&["Root.MQMD.MsgId"], tag::MESSAGE_ID, Bytes),
        (&["Root.MQMD.CorrelId"], tag::CORRELATION_ID, Bytes),
        (&["Root.MQMD.BackoutCount"], tag::BACKOUT_COUNT, Number(0)),
        (&["Root.MQMD.ReplyToQ"], tag::REPLY_TO_QUEUE, Text),
        (&["Root.MQMD.ReplyToQMgr"], tag::REPLY_TO_QUEUE_MANAGER, Text),
        (&["Root.MQMD.UserIdentifier", "JMSXUserID"], tag::USER, Text),
        (&["Root.MQMD.AccountingToken"], tag::ACCOUNTING_TOKEN, Bytes),
        (&["Root.MQMD.ApplIdentityData"], tag::IDENTITY_DATA, Text),
        (&["Root.MQMD.PutApplType", "JMS_IBM_PutApplType"], tag::PUT_APPLICATION_TYPE, Number(0)),
        (&["Root.MQMD.PutApplName", "JMSXAppID"], tag::PUT_APPLICATION, Text),
        (&["Root.MQMD.PutDate", "JMS_IBM_PutDate"], tag::PUT_TIME, Date),
        (&["Root.MQMD.PutTime", "JMS_IBM_PutTime"], tag::PUT_TIME, Time),
        (&["Root.MQMD.ApplOriginData"], tag::ORIGIN_DATA, Text),
        (&["Root.MQMD.GroupId"], tag::GROUP_ID, Bytes),
        (&["Root.MQMD.MsgSeqNumber", "JMSXGroupSeq"], tag::SEQUENCE_NUMBER, Number(1)),
        (&["Root.MQMD.Offset"], tag::OFFSET, Number(0)),
        (&["Root.MQMD.MsgFlags"], tag::FLAGS, Number(0)),
        (&["Root.MQMD.OriginalLength"], tag::ORIGINAL_LENGTH, Number(-1)),
        (&["JMSMessageID"], tag::MESSAGE_ID, JmsId(None)),
        (&["JMSCorrelationID"], tag::CORRELATION_ID, JmsId(Some("jms.Cid"))),
        (&["JMSXGroupID"], tag::GROUP_ID, JmsId(Some("jms.Gid"))),
        (&["JMSTimestamp"], tag::PUT_TIME, Number(0)),
        (&["JMSExpiration"], tag::EXPIRY, Number(0)),
        (&["JMSDeliveryMode"], tag::PERSISTENT, DeliveryMode),
        (&["JMSRedelivered"], tag::BACKOUT_COUNT, Redelivered),
        (&["JMSXDeliveryCount"], tag::BACKOUT_COUNT, DeliveryCount),
    ]
};

#[derive(Debug)]
pub(super) struct Field {
    pub(super) tag: usize,
    pub(super) reading: Reading,
    slot: usize,
    /// The slot of the other value that the reading needs.
    second: Option<usize>,
}

impl Field {
    pub(super) fn value<'a>(&self, slots: &[Value<'a>]) -> Value<'a> {
        let (value, second) = (slots[self.slot], self.second.map_or(Value::Null, |slot| slots[slot]));
        let integer = |value| if let Value::Integer(number) = value { Some(number) } else { None };
        let number = integer(value).unwrap_or(0);
        let bytes = if let Value::Bytes(bytes) = value { bytes } else { &[] };
        match self.reading {
            Reading::Number(absent) => Value::Integer(integer(value).unwrap_or(absent)),
            Reading::NonZero(default) => Value::Integer(if number == 0 { default.into() } else { number }),
            Reading::Text => Value::PaddedText(str::from_utf8(bytes).unwrap_or_default().trim_end_matches(' ')),
            Reading::Bytes => Value::PaddedBytes(unpadded(bytes)),
            Reading::JmsId(_) => match (second, unpadded(bytes)) {
                // For the `ID:` form the descriptor decides, so that an index finds every match.
                (Value::Text(own), _) if !own.starts_with("ID:") => second,
                (_, []) => Value::Null,
                (_, id) => Value::JmsId(id),
            },
            Reading::Date | Reading::Time if number == 0 => Value::PaddedText(""),
            Reading::Date => Value::Date(number as u64),
            Reading::Time => Value::Time(number as u64),
            Reading::Lifetime => Value::Integer(
                integer(value).map_or(-1, |end| (end.saturating_sub(integer(second).unwrap_or(0)) / 100).max(1)),
            ),
            Reading::DeliveryMode => Value::Text(if number == 0 { "NON_PERSISTENT" } else { "PERSISTENT" }),
            Reading::Redelivered => Value::Boolean(number > 0),
            Reading::DeliveryCount => Value::Integer(number.saturating_add(1)),
        }
    }
}

#[derive(Debug, Default)]
pub(super) struct Slots {
    /// Tags and their slots.
    pub(super) fields: Vec<(usize, usize)>,
    /// Canonical names and their slots, sorted.
    properties: Vec<(String, usize)>,
}

impl Slots {
    pub(super) fn len(&self) -> usize {
        self.fields.len() + self.properties.len()
    }

    pub(super) fn has_properties(&self) -> bool {
        !self.properties.is_empty()
    }

    pub(super) fn field(&self, tag: usize) -> Option<usize> {
        self.fields.iter().find(|field| field.0 == tag).map(|field| field.1)
    }

    fn search(&self, name: &str) -> Result<usize, usize> {
        let name = canonical_property_name(name);
        self.properties.binary_search_by(|property| property.0.as_str().cmp(name))
    }

    pub(super) fn property(&self, name: &str) -> Option<usize> {
        Some(self.properties[self.search(name).ok()?].1)
    }

    fn add_field(&mut self, tag: usize) -> usize {
        self.field(tag).unwrap_or_else(|| {
            self.fields.push((tag, self.len()));
            self.len() - 1
        })
    }

    fn add_property(&mut self, name: &str) -> usize {
        let position = self.search(name).unwrap_or_else(|position| {
            self.properties.insert(position, (canonical_property_name(name).into(), self.len()));
            position
        });
        self.properties[position].1
    }

    /// The error says what was expected.
    pub(super) fn resolve(&mut self, name: &str) -> Result<Expression, String> {
        let expression = if let Some(&(_, tag, reading)) = FIELDS.iter().find(|row| row.0.contains(&name)) {
            let second = match reading {
                Reading::JmsId(Some(property)) => Some(self.add_property(property)),
                Reading::Lifetime => Some(self.add_field(tag::PUT_TIME)),
                _ => None,
            };
            Expression::Field(Field { tag, reading, slot: self.add_field(tag), second })
        } else if name.starts_with("Root.") {
            return Err("a field of the descriptor, such as Root.MQMD.Priority".into());
        } else {
            check_property_name(name).map_err(|refusal| format!("a valid name, but {}", refusal.detail))?;
            Expression::Property(self.add_property(name))
        };
        if self.len() > NAMES { Err(format!("at most {NAMES} different names")) } else { Ok(expression) }
    }
}
