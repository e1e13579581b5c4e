//! A message as JSON: its descriptor, its headers and its data. Nothing is escaped for a terminal or a page.

use std::borrow::Cow;
use std::time::{Duration, UNIX_EPOCH};

use keelmq_model::{Delivery, Envelope, Message, PropertyValue, Reason, TRANSMISSION_FORMAT};
use serde_json::{Map, Value, json};

use crate::charset::{Charset, Coding};
use crate::headers::chain::{Chain, Header};
use crate::headers::time::END_OF_YEAR_9999_MS;
use crate::headers::{DeadLetterHeader, format, structure};
use crate::rfh2::folder_text;

/// The EBCDIC of data whose own character set is not one.
const USUAL_EBCDIC: u32 = 37;
/// A blank, in every kind of EBCDIC.
const EBCDIC_BLANK: u8 = 0x40;

/// How the data behind the headers is shown.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum BodyAs {
    /// As text if it is valid in its character set, and is either MQSTR or free of control characters.
    #[default]
    Auto,
    /// In its character set, or else as UTF-8 with replacements.
    Text,
    /// In its character set if that is an EBCDIC one, and otherwise in CCSID 37.
    Ebcdic,
    Hex,
}

#[derive(Clone, Copy, Debug)]
pub struct View {
    pub body: BodyAs,
    /// The most bytes of the data, and of each folder of an MQRFH2, that are shown.
    pub body_bytes: usize,
}

impl Default for View {
    fn default() -> Self {
        Self { body: BodyAs::Auto, body_bytes: usize::MAX }
    }
}

/// RFC 3339, in UTC.
pub fn time(time_ms: u64) -> String {
    humantime::format_rfc3339_millis(UNIX_EPOCH + Duration::from_millis(time_ms.min(END_OF_YEAR_9999_MS))).to_string()
}

/// The fields of the descriptor, and the properties.
pub fn descriptor(message: &Message) -> Value {
    let descriptor = message.descriptor();
    let unless_empty = |bytes: &[u8]| (!bytes.is_empty()).then(|| hex::encode(bytes));
    let mut value = json!({
        "message_id": hex::encode(&descriptor.message_id),
        "correlation_id": unless_empty(&descriptor.correlation_id),
        "message_type": descriptor.message_type,
        "priority": descriptor.priority,
        "persistent": descriptor.persistent,
        "expiry_ms": descriptor.expiry_ms,
        "format": descriptor.format,
        "reply_to_queue": descriptor.reply_to_queue,
        "reply_to_queue_manager": descriptor.reply_to_queue_manager,
        "backout_count": descriptor.backout_count,
        "report": descriptor.report,
        "feedback": descriptor.feedback,
        "encoding": descriptor.encoding,
        "character_set": descriptor.character_set,
        "put_time": time(descriptor.put_time_ms),
        "user": descriptor.user,
        "accounting_token": unless_empty(&descriptor.accounting_token),
        "identity_data": descriptor.identity_data,
        "put_application": descriptor.put_application,
        "put_application_type": descriptor.put_application_type,
        "origin_data": descriptor.origin_data,
        "group_id": unless_empty(&descriptor.group_id),
        "sequence_number": descriptor.sequence_number.unwrap_or(1),
        "offset": descriptor.offset,
        "flags": descriptor.flags,
        "original_length": descriptor.original_length,
        "properties": Map::from_iter(descriptor.properties.iter().map(|it| (it.name.clone(), property(it.value())))),
    });
    if let Some(topic) = message.topic() {
        (value["topic"], value["retained"]) = (topic.into(), message.is_retained().into());
    }
    value
}

/// Bytes, and numbers that JSON does not have, become text.
fn property(value: &PropertyValue) -> Value {
    match value {
        PropertyValue::Null(_) => Value::Null,
        PropertyValue::String(text) => text.as_str().into(),
        PropertyValue::Bytes(bytes) => hex::encode(bytes).into(),
        other => serde_json::from_str(&other.to_string()).unwrap_or_else(|_| other.to_string().into()),
    }
}

/// [`descriptor`], with `headers`, the lengths, and the data as `body` or `body_hex`.
///
/// A dead letter also has `dead_letter`. If the headers cannot be read, `header_error` says why, and the whole body
/// counts as data.
pub fn describe(message: &Message, view: View) -> Value {
    let (mut value, mut headers) = (descriptor(message), Vec::new());
    if let Ok((header, _)) = DeadLetterHeader::unwrap(message) {
        value["dead_letter"] = json!({
            "reason": header.reason,
            "reason_name": reason_name(header.reason),
            "queue": header.queue,
            "queue_manager": header.queue_manager,
            "time": time(header.put_time_ms),
        });
    }
    let transmitted = transmitted(message).map(|(header, inner)| {
        headers.push(header);
        inner
    });
    let inner = transmitted.as_ref().unwrap_or(message);
    let chain = Chain::read(inner).unwrap_or_else(|refusal| {
        value["header_error"] = refusal.to_string().into();
        Chain::unread(inner)
    });
    headers.extend(chain.headers.iter().map(|it| header(it, view.body_bytes)));
    value["headers"] = headers.into();
    (value["length"], value["data_length"]) = (message.body.len().into(), chain.data.len().into());
    (value["data_format"], value["truncated"]) =
        (chain.format.as_str().into(), (chain.data.len() > view.body_bytes).into());
    match data_text(&chain, view) {
        Some(text) => value["body"] = text.into(),
        None => value["body_hex"] = hex::encode(&chain.data[..chain.data.len().min(view.body_bytes)]).into(),
    }
    value
}

/// The data behind any headers, if [`BodyAs::Auto`] would show it as text.
pub fn text(message: &Message) -> Option<String> {
    data_text(&Chain::read(message).ok()?, View::default()).map(Cow::into_owned)
}

/// Such as `MQRC_Q_FULL`, or blank.
pub fn reason_name(reason: u32) -> String {
    let feedback = FEEDBACK.iter().find(|row| row.1 == reason && reason != 0).map(|row| row.0.into());
    feedback.or_else(|| Some(Reason(reason).to_string().split_once(' ')?.1.into())).unwrap_or_default()
}

/// IBM's feedback codes, some of which are reasons for a dead letter too.
pub const FEEDBACK: &[(&str, u32)] = &[
    ("MQFB_NONE", 0),
    ("MQFB_QUIT", 256),
    ("MQFB_EXPIRATION", 258),
    ("MQFB_COA", 259),
    ("MQFB_COD", 260),
    ("MQFB_APPL_CANNOT_BE_STARTED", 265),
    ("MQFB_TM_ERROR", 266),
    ("MQFB_APPL_TYPE_ERROR", 267),
    ("MQFB_STOPPED_BY_MSG_EXIT", 268),
    ("MQFB_XMIT_Q_MSG_ERROR", 271),
    ("MQFB_PAN", 275),
    ("MQFB_NAN", 276),
    ("MQFB_STOPPED_BY_CHAD_EXIT", 277),
    ("MQFB_STOPPED_BY_PUBSUB_EXIT", 279),
    ("MQFB_NOT_A_REPOSITORY_MSG", 280),
    ("MQFB_BIND_OPEN_CLUSRCVR_DEL", 281),
    ("MQFB_MAX_ACTIVITIES", 282),
    ("MQFB_NOT_FORWARDED", 283),
    ("MQFB_NOT_DELIVERED", 284),
];

/// The address of a message on a transmission queue, as a header, and the message that is to go there.
fn transmitted(message: &Message) -> Option<(Value, Message)> {
    (message.descriptor().format == TRANSMISSION_FORMAT).then_some(())?;
    let (envelope, inner) = Envelope::open(&message.body).ok()?;
    let expiry_ms = message.descriptor().expiry_ms;
    let inner = Message::try_from(Delivery { message: inner.into_bytes(), expiry_ms, ..Delivery::default() }).ok()?;
    let fields = json!({"RemoteQName": envelope.queue, "RemoteQMgrName": envelope.queue_manager});
    Some((json!({"header": "MQXQH", "fields": fields, "descriptor": descriptor(&inner)}), inner))
}

fn header(header: &Header<'_>, folder_bytes: usize) -> Value {
    let field = |(name, value): (&str, &structure::Value)| {
        let value: Value = match value {
            structure::Value::Number(number) => number.cast_signed().into(),
            structure::Value::Text(text) => text.as_str().into(),
            structure::Value::Binary(bytes) => hex::encode(bytes).into(),
        };
        (name.to_owned(), value)
    };
    let (id, fields) = (header.fields.layout.id, Map::from_iter(header.fields.fields().map(field)));
    let mut value =
        json!({"header": if header.is_rfh2() { "MQRFH2".into() } else { format!("MQ{id}") }, "fields": fields});
    if header.is_rfh2() {
        let folder = |bytes: &[u8]| match header.folder_charset().and_then(|charset| folder_text(bytes, charset)) {
            Some(text) => text[..text.floor_char_boundary(folder_bytes)].trim_end().to_owned(),
            None => hex::encode(&bytes[..bytes.len().min(folder_bytes)]),
        };
        value["folders"] = header.folders.iter().map(|it| folder(it)).collect();
    }
    value
}

fn data_text<'a>(chain: &'a Chain<'_>, view: View) -> Option<Cow<'a, str>> {
    let (shown, own) = (&chain.data[..chain.data.len().min(view.body_bytes)], chain.coding.charset());
    // The cut may be inside a character.
    let spare = if shown.len() < chain.data.len() { shown.len().min(3) } else { 0 };
    let decode = |charset: Charset| (0..=spare).find_map(|less| charset.decode(&shown[..shown.len() - less]));
    let is_plain = |text: &str| text.chars().all(|it| !it.is_control() || it.is_ascii_whitespace());
    match view.body {
        BodyAs::Auto => own.and_then(decode).filter(|text| chain.format == format::STRING || is_plain(text)),
        BodyAs::Text => own.and_then(decode).or_else(|| Some(String::from_utf8_lossy(shown))),
        BodyAs::Ebcdic => {
            let own = own.filter(|charset| charset.decode(&[EBCDIC_BLANK]).is_some_and(|text| text == " "));
            own.or_else(|| Coding { character_set: USUAL_EBCDIC, ..chain.coding }.charset()).and_then(decode)
        }
        BodyAs::Hex => None,
    }
}

#[cfg(test)]
mod tests {
    use keelmq_model::{Id, PackedMessage};

    use super::*;
    use crate::convert::convert;
    use crate::rfh2::to_header;

    fn shown(message: &Message, body: BodyAs, body_bytes: usize) -> (Value, Value) {
        let value = describe(message, View { body, body_bytes });
        (value["body"].clone(), value["body_hex"].clone())
    }

    #[test]
    fn a_chain_of_headers_is_decoded_in_ascii_and_in_ebcdic() {
        let mut letter = to_header(Message::text("héllo").with_property("colour", "red"));
        let descriptor = letter.descriptor.as_mut().unwrap();
        letter.body = DeadLetterHeader::wrap(descriptor, &letter.body, 2053, "ORDERS", "QM2", "QM1", 1000).into();
        for letter in [letter.clone(), convert(letter, 500, 785).0] {
            let value = describe(&letter, View::default());
            assert_eq!(value["dead_letter"]["reason_name"], "MQRC_Q_FULL");
            assert_eq!(value["headers"][0]["fields"]["DestQName"], "ORDERS");
            assert_eq!(value["headers"][1]["header"], "MQRFH2");
            assert!(value["headers"][1]["folders"][0].as_str().unwrap().contains("red</colour>"));
            assert_eq!((&value["body"], &value["data_format"]), (&json!("héllo"), &json!("MQSTR")));
        }
    }

    #[test]
    fn data_is_shown_as_asked_and_cut_between_characters() {
        let host = Message::new(vec![0xD6, 0xD2]);
        assert_eq!(shown(&host, BodyAs::Auto, 9), (Value::Null, json!("d6d2")));
        assert_eq!(shown(&host, BodyAs::Ebcdic, 9).0, "OK");
        assert_eq!(shown(&Message::new(vec![0xFF, b'a']), BodyAs::Text, 9).0, "\u{fffd}a");
        assert_eq!(shown(&Message::new(vec![0, 1]), BodyAs::Auto, 9).1, "0001");
        assert_eq!(shown(&Message::text("aé"), BodyAs::Auto, 2).0, "a");
        assert_eq!(shown(&Message::text("abc"), BodyAs::Hex, 2).1, "6162");
    }

    #[test]
    fn a_broken_header_is_named_and_counts_as_data() {
        let value = describe(&Message::text("short").with(|it| it.format = "MQDEAD".into()), View::default());
        assert!(value["header_error"].as_str().unwrap().contains("MQDLH takes 172 bytes"));
        assert_eq!((&value["body"], &value["dead_letter"]), (&json!("short"), &Value::Null));
    }

    #[test]
    fn a_message_on_a_transmission_queue_shows_where_it_goes() {
        let inner = PackedMessage::pack([Id::NONE; 2], 0, Message::text("").descriptor(), &[], b"far");
        let wrapped = Envelope { queue: "ORDERS", queue_manager: "QM2", chosen: false, hops: 0 }.wrap(&inner);
        let message = Message::try_from(Delivery { message: wrapped.into_bytes(), ..Delivery::default() }).unwrap();
        let value = describe(&message, View::default());
        assert_eq!((&value["headers"][0]["fields"]["RemoteQMgrName"], &value["body"]), (&json!("QM2"), &json!("far")));
    }
}
