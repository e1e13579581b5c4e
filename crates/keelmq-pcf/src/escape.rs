//! MQSC inside PCF, which is how commands travel through channels.

use keelmq_model::{Message, Reason, Refusal};

use crate::numbers::*;
use crate::{Parameter, Parameters, Pcf};

/// One of the replies to a command.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// What `runmqsc` prints for it, with a newline between lines.
    pub text: String,
    /// 0 if the command worked.
    pub reason: u32,
    pub last: bool,
}

/// Give it a reply-to queue, and put it on the command queue.
pub fn request(text: &str) -> Message {
    Pcf::command(MQCMD_ESCAPE, parameters(text)).message()
}

/// The same in a request and in a reply.
pub fn parameters(text: &str) -> Vec<Parameter> {
    vec![Parameter::integer(MQIACF_ESCAPE_TYPE, MQET_MQSC), Parameter::text(MQCACF_ESCAPE_TEXT, text)]
}

pub fn reply(message: &Message) -> Result<Reply, Refusal> {
    let pcf = Pcf::read(message)?;
    let reason = pcf.header.reason as u32;
    // A request that was refused before its MQSC was read has only a reason.
    let text = match pcf.text(MQCACF_ESCAPE_TEXT) {
        Some(text) => text.trim_end().into(),
        None if reason == 0 => String::new(),
        None => Refusal::from(Reason(reason)).to_string(),
    };
    Ok(Reply { text, reason, last: pcf.header.is_last })
}
