//! IBM MQ's programmable command format (PCF), free of I/O: a header, and then numbered parameters.

pub mod command;
pub mod escape;
mod parameter;
mod read;
#[cfg(test)]
mod tests;
mod values;
mod write;

pub use keelmq_model::numbers;
use keelmq_model::{Message, Reason, Refusal, message_type};
use numbers::*;
pub use parameter::{Data, Parameter, Parameters};
pub use read::{MOST_DEPTH, MOST_VALUES};
pub use values::{data, describe};

/// The reason of KeelMQ's own event for a rate above `RATEHI`. It is in the range that IBM MQ leaves to others.
pub const RATE_HIGH: i32 = MQRC_APPL_FIRST + 1;
/// The rate is no longer high.
pub const RATE_OK: i32 = MQRC_APPL_FIRST + 2;

/// The values of a descriptor's format that announce PCF.
pub mod format {
    /// Commands, replies, statistics and accounting.
    pub const ADMIN: &str = "MQADMIN";
    pub const EVENT: &str = "MQEVENT";
    /// An application's own.
    pub const USER: &str = "MQPCF";

    pub fn is_pcf(format: &str) -> bool {
        [ADMIN, EVENT, USER].contains(&format.trim_end())
    }
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pcf {
    pub header: Header,
    pub parameters: Vec<Parameter>,
}

/// MQCFH.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Header {
    /// One of `MQCFT_`.
    pub r#type: i32,
    pub version: i32,
    /// One of `MQCMD_`.
    pub command: i32,
    /// Its place in a set of messages, from 1.
    pub sequence: i32,
    pub is_last: bool,
    /// One of `MQCC_`.
    pub completion: i32,
    pub reason: i32,
}

impl Pcf {
    /// A message that stands alone, and reports no trouble.
    pub fn new(r#type: i32, command: i32, parameters: Vec<Parameter>) -> Self {
        let version = parameters.iter().map(|parameter| parameter.data.version()).max().unwrap_or(MQCFH_VERSION_1);
        let header = Header { r#type, version, command, sequence: 1, is_last: true, completion: MQCC_OK, reason: 0 };
        Self { header, parameters }
    }

    pub fn command(command: i32, parameters: Vec<Parameter>) -> Self {
        Self::new(MQCFT_COMMAND, command, parameters)
    }

    pub fn with_reason(self, completion: i32, reason: i32) -> Self {
        Self { header: Header { completion, reason, ..self.header }, ..self }
    }

    /// In little-endian and UTF-8, with the format and message type that suit its header.
    pub fn message(&self) -> Message {
        self.message_in(LITTLE_ENDIAN, UTF_8)
    }

    /// Text that the character set lacks is written in UTF-8, and says so.
    pub fn message_in(&self, encoding: u32, character_set: u32) -> Message {
        let (format, message_type) = match self.header.r#type {
            MQCFT_COMMAND | MQCFT_COMMAND_XR => (format::ADMIN, message_type::REQUEST),
            MQCFT_RESPONSE | MQCFT_XR_ITEM | MQCFT_XR_MSG | MQCFT_XR_SUMMARY => (format::ADMIN, message_type::REPLY),
            MQCFT_STATISTICS | MQCFT_ACCOUNTING => (format::ADMIN, message_type::DATAGRAM),
            MQCFT_EVENT => (format::EVENT, message_type::DATAGRAM),
            _ => (format::USER, message_type::DATAGRAM),
        };
        let coding = Coding::new(encoding, character_set).unwrap_or(Coding::NATIVE);
        Message::new(write::write(self, coding)).with(|descriptor| {
            (descriptor.format, descriptor.message_type) = (format.into(), message_type);
            (descriptor.encoding, descriptor.character_set) = (coding.encoding, coding.character_set);
        })
    }
}

/// [`keelmq_content::convert::convert`], for PCF too.
pub fn convert(message: Message, character_set: u32, encoding: u32) -> (Message, Option<Refusal>) {
    let descriptor = message.descriptor();
    let is_as_wanted =
        Coding::new(descriptor.encoding, descriptor.character_set) == Coding::new(encoding, character_set);
    if !format::is_pcf(&descriptor.format) || is_as_wanted {
        return keelmq_content::convert::convert(message, character_set, encoding);
    }
    let warning = match (Pcf::read(&message), Coding::new(encoding, character_set)) {
        (Err(refusal), _) => Reason::FORMAT_ERROR.because(refusal.detail),
        (_, Err(refusal)) => Reason::TARGET_INTEGER_ENC_ERROR.because(refusal.detail),
        _ if !keelmq_content::convert::is_supported(character_set) => {
            Reason::TARGET_CCSID_ERROR.because(format!("character set {character_set} is not supported"))
        }
        (Ok(pcf), Ok(coding)) => {
            let converted = Message { body: write::write(&pcf, coding).into(), ..message };
            return (
                converted.with(|it| (it.encoding, it.character_set) = (coding.encoding, coding.character_set)),
                None,
            );
        }
    };
    (message, Some(warning))
}

const LITTLE_ENDIAN: u32 = 546;
const UTF_8: u32 = 1208;

/// How a message writes its numbers, and the text that names no character set of its own.
#[derive(Clone, Copy, PartialEq)]
struct Coding {
    encoding: u32,
    character_set: u32,
}

impl Coding {
    const NATIVE: Self = Self { encoding: LITTLE_ENDIAN, character_set: UTF_8 };

    /// 0 stands for the native value.
    fn new(encoding: u32, character_set: u32) -> Result<Self, Refusal> {
        let encoding = if encoding == 0 { LITTLE_ENDIAN } else { encoding };
        if ![MQENC_INTEGER_NORMAL, MQENC_INTEGER_REVERSED].contains(&(encoding as i32 & MQENC_INTEGER_MASK)) {
            return Err(refusal(MQRCCF_ENCODING_ERROR, format!("encoding {encoding} names no byte order")));
        }
        Ok(Self { encoding, character_set: if character_set == 0 { UTF_8 } else { character_set } })
    }

    /// Turns little-endian bytes into this order, or back.
    fn arrange<const LENGTH: usize>(self, mut bytes: [u8; LENGTH]) -> [u8; LENGTH] {
        if self.encoding as i32 & MQENC_INTEGER_MASK == MQENC_INTEGER_NORMAL {
            bytes.reverse();
        }
        bytes
    }
}

fn refusal(reason: i32, detail: impl Into<String>) -> Refusal {
    Reason(reason as u32).because(detail)
}
