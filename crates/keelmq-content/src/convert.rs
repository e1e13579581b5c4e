//! Converts text and the standard headers between character sets and byte orders.

use std::borrow::Cow;

use keelmq_model::{Message, Reason, Refusal};

use crate::charset::{Charset, Coding};
use crate::headers::chain::Chain;
use crate::headers::format;

/// Whether text can be converted to and from the character set.
pub fn is_supported(character_set: u32) -> bool {
    Coding { character_set, ..Coding::NATIVE }.charset().is_some()
}

/// Converts all of the message, or returns it unchanged with a warning. 0 stands for UTF-8, and for little-endian.
pub fn convert(message: Message, character_set: u32, encoding: u32) -> (Message, Option<Refusal>) {
    match converted(&message, Coding { encoding, character_set }.or(Coding::NATIVE)) {
        Ok(converted) => (converted.unwrap_or(message), None),
        Err(warning) => (message, Some(warning)),
    }
}

/// The text behind any headers, if its format is MQSTR and it is valid.
pub fn text(message: &Message) -> Option<String> {
    let chain = Chain::read(message).ok().filter(|chain| chain.format == format::STRING)?;
    chain.coding.charset()?.decode(&chain.data).map(Cow::into_owned)
}

/// Gives nothing unless the character set is supported, and all the bytes are valid in it.
pub fn decode(bytes: &[u8], character_set: u32, encoding: u32) -> Option<Cow<'_, str>> {
    Coding { encoding, character_set }.or(Coding::NATIVE).charset()?.decode(bytes)
}

/// Gives nothing unless the character set is supported, and has all the characters.
pub fn encode(text: &str, character_set: u32, encoding: u32) -> Option<Vec<u8>> {
    Coding { encoding, character_set }.or(Coding::NATIVE).charset()?.encode(text).ok()
}

/// Gives nothing if the message is already as wanted.
fn converted(message: &Message, target: Coding) -> Result<Option<Message>, Refusal> {
    let mut chain = Chain::read(message)?;
    if chain.coding == target && chain.headers.iter().all(|header| header.coding == target) {
        return Ok(None);
    }
    if chain.format == format::STRING {
        if let Some(data) = converted_text(&chain.data, chain.coding, target)? {
            chain.data = data.into();
        }
    } else if chain.coding != target && !chain.data.is_empty() {
        return Err(Reason::FORMAT_ERROR.because(format!("data of format {:?} cannot be converted", chain.format)));
    }
    chain.coding = target;
    chain.headers.iter_mut().for_each(|header| header.recode(target));
    chain.write().map(Some)
}

/// Gives nothing if the bytes stay as they are.
fn converted_text(data: &[u8], source: Coding, target: Coding) -> Result<Option<Vec<u8>>, Refusal> {
    let has_byte_order =
        matches!(Coding { character_set: source.character_set, ..Coding::NATIVE }.charset(), Some(Charset::Utf16(_)));
    if source == target || (source.character_set == target.character_set && !has_byte_order) {
        return Ok(None);
    }
    let from = charset(source, [Reason::SOURCE_INTEGER_ENC_ERROR, Reason::SOURCE_CCSID_ERROR])?;
    let to = charset(target, [Reason::TARGET_INTEGER_ENC_ERROR, Reason::TARGET_CCSID_ERROR])?;
    let text = from.decode(data).ok_or_else(|| {
        Reason::NOT_CONVERTED.because(format!("the text is not valid in character set {}", source.character_set))
    })?;
    to.encode(&text).map(Some).map_err(|character| {
        Reason::NOT_CONVERTED.because(format!("character set {} has no {character:?}", target.character_set))
    })
}

/// `reasons` are for a bad byte order and for a bad character set.
fn charset(coding: Coding, reasons: [Reason; 2]) -> Result<Charset, Refusal> {
    coding.charset().ok_or_else(|| {
        if is_supported(coding.character_set) {
            reasons[0].because(format!("encoding {} names no byte order", coding.encoding))
        } else {
            reasons[1].because(format!("character set {} is not supported", coding.character_set))
        }
    })
}

#[cfg(test)]
mod tests;
