//! Making a message that was got ready to be put again.

use keelmq_model::{Context, Message, Refusal};

use crate::headers::DeadLetterHeader;

/// The longest name of an application that a put can give.
const APPLICATION_CHARACTERS: usize = 28;

/// With its ids, its context and what remains of its lifetime. Putting it needs the authority `PASSALL`.
pub fn unchanged(message: Message) -> Message {
    message.with(|descriptor| {
        descriptor.set_context(Context::PassAll);
        // A put refuses a lifetime of 0.
        descriptor.expiry_ms = descriptor.expiry_ms.map(|remaining| remaining.max(1));
        if let Some((end, _)) = descriptor.put_application.char_indices().nth(APPLICATION_CHARACTERS) {
            descriptor.put_application.truncate(end);
        }
    })
}

/// A dead letter's header, which says where it goes, and [`unchanged`] of the message behind that.
pub fn sent_back(letter: &Message) -> Result<(DeadLetterHeader, Message), Refusal> {
    DeadLetterHeader::unwrap(letter).map(|(header, original)| (header, unchanged(original)))
}
