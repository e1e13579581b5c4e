//! Finding and reading a channel table in IBM MQ's JSON format.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use encoding_rs_io::DecodeReaderBytesBuilder;
use keelmq_model::distinguished::Pattern;
use keelmq_model::{Reason, parse_address};
use percent_encoding::percent_decode_str;
use serde_json::Value;

use super::{Entry, Reconnect};

const FILE_BYTES: u64 = 4 << 20;
/// How a binary table starts.
const BINARY_MARK: &[u8] = b"AMQR";

/// Reads `MQCCDTURL`, which may also be a plain path.
pub(crate) fn path_of_url(url: &str) -> crate::Result<PathBuf> {
    let refused = |cause: &str| Reason::CCDT_URL_ERROR.because(format!("MQCCDTURL {cause}"));
    match url.split_once(':') {
        Some((scheme, rest)) if scheme.eq_ignore_ascii_case("file") => {
            let path = match rest.strip_prefix("//").map(|rest| rest.strip_prefix("localhost").unwrap_or(rest)) {
                Some(path) if !path.starts_with('/') => return Err(refused("names a host; write file:///PATH")),
                path => path.unwrap_or(rest),
            };
            Ok(percent_decode_str(path).decode_utf8_lossy().into_owned().into())
        }
        // The rest of the URL may hold a password.
        Some((scheme, rest)) if rest.starts_with("//") => {
            Err(refused(&format!("uses {scheme}:, but only files are read; download the table, and give its path")))
        }
        _ => Ok(url.into()),
    }
}

pub(super) fn read(path: &Path) -> Result<Vec<Entry>, String> {
    let mut bytes = Vec::new();
    let read = File::open(path).and_then(|file| file.take(FILE_BYTES + 1).read_to_end(&mut bytes));
    if read.map_err(|error| format!("cannot read the channel table: {error}"))? as u64 > FILE_BYTES {
        return Err(format!("a channel table has at most {} MiB", FILE_BYTES >> 20));
    }
    if bytes.starts_with(BINARY_MARK) {
        return Err("only JSON channel tables are read, and this one is binary; define its CLNTCONN channels with \
                    `keelmq mqsc`, and run `keelmq ccdt > ccdt.json`"
            .into());
    }
    let mut text = Vec::new();
    let mut decoder = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(&bytes[..]);
    decoder.read_to_end(&mut text).map_err(|error| error.to_string())?;
    let table: Value = serde_json::from_str(&String::from_utf8_lossy(&text))
        .map_err(|error| format!("the channel table is not JSON: {error}"))?;
    let mut entries = Vec::new();
    for (index, channel) in list(&table, "channel")?.iter().enumerate() {
        entries.extend(entry(channel).map_err(|cause| format!("channel {}: {cause}", index + 1))?);
    }
    if entries.is_empty() {
        return Err(r#"the table has no "channel" of type "clientConnection""#.into());
    }
    Ok(entries)
}

/// `None` for a channel of another type.
fn entry(channel: &Value) -> Result<Option<Entry>, String> {
    if !["", "clientconnection"].contains(&&*text(channel, "type")?.to_ascii_lowercase()) {
        return Ok(None);
    }
    let name = text(channel, "name")?;
    if name.is_empty() {
        return Err(r#"it has no "name""#.into());
    }
    let (client, management) = (field(channel, "clientConnection"), field(channel, "connectionManagement"));
    let addresses: Result<Vec<_>, _> = list(client, "connection")?.iter().map(address).collect();
    let security = field(channel, "transmissionSecurity");
    let peer_name = text(security, "certificatePeerName")?;
    // These spoil only their own entry, so that a table shared with other clients still works.
    let obstacle = match &addresses {
        _ if has_setting(security, &["certificateLabel", "certificatePeerName", "cipherSpecification"]) => {
            Some(r#"has a setting for TLS in "transmissionSecurity" that this client does not know"#.into())
        }
        _ if let (false, Err(cause)) = (peer_name.is_empty(), Pattern::parse(peer_name)) => {
            Some(format!(r#"has a bad "certificatePeerName": {cause}"#))
        }
        _ if has_setting(field(channel, "exits"), &["userData"]) => {
            Some("names an exit, and this client runs none".into())
        }
        Ok(addresses) if addresses.is_empty() => Some(r#"has no "connection""#.into()),
        Ok(_) => None,
        Err(cause) => Some(format!(r#"has a bad "connection": {cause}"#)),
    };
    Ok(Some(Entry {
        channel: name.into(),
        queue_manager: text(client, "queueManager")?.trim_start_matches('*').into(),
        addresses: addresses.unwrap_or_default(),
        weight: number(management, "clientWeight", 99)?.unwrap_or(0) as u8,
        draws_anew: match &*text(management, "affinity")?.to_ascii_lowercase() {
            "" | "preferred" => false,
            "none" => true,
            other => return Err(format!(r#""affinity" is {other:?}, and must be "preferred" or "none""#)),
        },
        reconnect: match &*text(management, "defaultReconnect")?.to_ascii_lowercase() {
            // "no" leaves it to the program, and here programs reconnect unless they say otherwise.
            "" | "no" | "yes" => Reconnect::Anywhere,
            "queuemanager" | "qmgr" => Reconnect::SameQueueManager,
            "disabled" => Reconnect::Disabled,
            other => {
                return Err(format!(
                    r#""defaultReconnect" is {other:?}, and must be "yes", "no", "queueManager" or "disabled""#
                ));
            }
        },
        needs_tls: has_setting(security, &["certificateLabel"]),
        peer_name: peer_name.into(),
        obstacle,
    }))
}

fn address(connection: &Value) -> Result<String, String> {
    let host = text(connection, "host")?;
    let port = number(connection, "port", u16::MAX.into())?;
    parse_address(&port.map_or_else(|| host.into(), |port| format!("{host}({port})")))
        .map_err(|error| error.to_string())
}

/// Whether anything but `harmless` is set, so that a misspelt key cannot turn protection off.
fn has_setting(value: &Value, harmless: &[&str]) -> bool {
    match value {
        Value::Null | Value::Bool(false) | Value::Number(_) => false,
        Value::Bool(true) => true,
        Value::String(text) => !text.trim().is_empty(),
        Value::Array(items) => items.iter().any(|item| has_setting(item, harmless)),
        Value::Object(fields) => fields.iter().any(|(key, value)| {
            !harmless.iter().any(|known| key.eq_ignore_ascii_case(known)) && has_setting(value, harmless)
        }),
    }
}

fn field<'a>(object: &'a Value, key: &str) -> &'a Value {
    let mut fields = object.as_object().into_iter().flatten();
    fields.find(|(name, _)| name.eq_ignore_ascii_case(key)).map_or(&Value::Null, |(_, value)| value)
}

fn text<'a>(object: &'a Value, key: &str) -> Result<&'a str, String> {
    match field(object, key) {
        Value::Null => Ok(""),
        Value::String(text) => Ok(text.trim()),
        _ => Err(format!("{key:?} must be a string")),
    }
}

fn list<'a>(object: &'a Value, key: &str) -> Result<&'a [Value], String> {
    match field(object, key) {
        Value::Null => Ok(&[]),
        Value::Array(items) => Ok(items),
        _ => Err(format!("{key:?} must be an array")),
    }
}

fn number(object: &Value, key: &str, most: u64) -> Result<Option<u64>, String> {
    let number = match field(object, key) {
        Value::Null => return Ok(None),
        // Templates often quote their numbers.
        Value::String(text) => text.trim().parse().ok(),
        value => value.as_u64(),
    };
    number
        .filter(|number| *number <= most)
        .map(Some)
        .ok_or_else(|| format!("{key:?} must be a number from 0 to {most}"))
}
