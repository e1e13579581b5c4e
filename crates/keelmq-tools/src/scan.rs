//! One pass over the messages that a queue has when the pass begins.

use std::time::Duration;

use keelmq_client::{Browse, GetOptions, Input, OpenOptions, Properties, Result, Session};
use keelmq_model::storage::Position;
use keelmq_model::{Reason, Token, limits};

use crate::{BATCH_BYTES, BATCH_MESSAGES, Found, Progress, Selection, Source};

/// A get or a browse that neither waits nor changes the message.
pub(crate) const AS_STORED: GetOptions = GetOptions::ANY.wait(Duration::ZERO).properties(Properties::AsStored);

pub struct Scan<'a> {
    input: Input,
    selection: &'a Selection,
    options: GetOptions,
    /// Where each priority ended at the first message. Whatever arrives later is left, so that the pass ends.
    horizon: Option<Vec<u64>>,
    ordinal: u64,
}

/// Opening a model would make a queue, which has no messages and takes none that last.
pub fn check_opened(asked: &str, opened: &str) -> Result<()> {
    if asked == opened {
        Ok(())
    } else {
        Err(Reason::OPTION_NOT_VALID_FOR_TYPE.because(format!("{asked} is a model queue")))
    }
}

impl<'a> Scan<'a> {
    pub async fn open(session: &Session, queue: &str, selection: &'a Selection) -> Result<Self> {
        let selector = selection.selector.as_ref().map_or("", |selector| selector.text());
        let open = OpenOptions::default().browse_only().read_ahead(limits::READ_AHEAD_MESSAGES).selector(selector);
        let input = session.open_with(queue, open).await?;
        check_opened(queue, &input.queue())?;
        // These go by the queue's indexes.
        let sole_id = selection.message_ids.first().copied().filter(|_| selection.message_ids.len() == 1);
        let options = AS_STORED
            .message_id(sole_id.unwrap_or_default())
            .correlation_id(selection.correlation_id.unwrap_or_default());
        Ok(Self { input, selection, options, horizon: None, ordinal: 0 })
    }

    /// Carries on where an earlier pass stopped.
    pub fn resume(mut self, progress: &Progress) -> Self {
        progress.after.into_iter().for_each(|token| self.input.seek(token));
        Self { ordinal: progress.ordinal, ..self }
    }

    pub async fn next_found(&mut self) -> Result<Option<Found>> {
        while self.ordinal < *self.selection.range.end()
            && let Some(message) = self.input.browse(Browse::Next, self.options).await?
        {
            let token = self.input.token().unwrap_or_default();
            let (horizon, lane) =
                (self.horizon.get_or_insert_with(|| self.input.horizon()), Position(token.position).lane());
            if !horizon.iter().any(|end| Position(*end).lane() == lane && token.position < *end) {
                self.input.seek(Token { position: Position::new(lane + 1, 0).0 - 1, ..token });
            } else if self.selection.accepts_selected(&message) {
                self.ordinal += 1;
                if self.selection.range.contains(&self.ordinal) {
                    return Ok(Some(Found { token, ordinal: self.ordinal, message, origin: None }));
                }
            }
        }
        Ok(None)
    }

    /// As many as one unit of work should take. There are none at the end.
    pub async fn next_tokens(&mut self) -> Result<Vec<Token>> {
        let (mut tokens, mut bytes) = (Vec::new(), 0);
        while tokens.len() < BATCH_MESSAGES
            && bytes < BATCH_BYTES
            && let Some(found) = self.next_found().await?
        {
            bytes += found.bytes();
            tokens.push(found.token);
        }
        Ok(tokens)
    }
}

impl Source for Scan<'_> {
    async fn next(&mut self) -> crate::Result<Option<Found>> {
        Ok(self.next_found().await?)
    }
}
