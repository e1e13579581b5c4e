//! Getting the messages of one transfer. They are removed only once what they carry is durable.

use std::time::Duration;

use anyhow::{Context, Result};
use keelmq_client::blocking::{Input, Session};
use keelmq_client::{GetOptions, Message, OpenOptions, Reason};
use prost::Message as _;

use super::format::{self, Part};
use super::meter::Meter;
use super::staging::{Invalid, Staging};

/// What one unit of work gets, at most.
const UNIT_BYTES: usize = 32 << 20;
const UNIT_MESSAGES: u32 = 256;
/// After a gap this long the unit is committed, because the sender may be waiting for room.
const GAP: Duration = Duration::from_millis(10);

struct Transfer<'a> {
    session: &'a Session,
    input: Input,
    staging: &'a mut Staging,
}

/// Returns once the transfer has ended, or at once if another receiver has taken its offer.
pub(super) fn receive(session: &Session, queue: &str, staging: &mut Staging, patience: Duration) -> Result<()> {
    let input = session.open_with(queue, OpenOptions::default().shared())?;
    let mut transfer = Transfer { session, input, staging };
    let is_resumed = transfer.staging.progress.written > 0;
    if is_resumed {
        transfer.get_again()?;
        transfer.commit()?;
    } else if transfer.get(1, Duration::ZERO)?.is_some() {
        transfer.staging.progress.written = 1;
    } else {
        return Ok(());
    }
    let progress = &transfer.staging.progress;
    let mut meter = Meter::start("Receiving", &progress.offer, is_resumed.then_some(progress.bytes));
    while !transfer.staging.progress.has_ended {
        transfer.write_unit(patience)?;
        transfer.staging.save().with_context(|| format!("cannot write to {:?}", transfer.staging.path))?;
        transfer.commit()?;
        meter.show(transfer.staging.progress.bytes);
    }
    Ok(())
}

impl Transfer<'_> {
    fn get(&mut self, sequence: u32, wait: Duration) -> Result<Option<Message>> {
        let id = format::message_id(self.staging.transfer, sequence);
        Ok(self.input.get_with(GetOptions::from(wait).message_id(id))?)
    }

    fn write_unit(&mut self, patience: Duration) -> Result<()> {
        let mut bytes = 0;
        loop {
            let progress = &self.staging.progress;
            let (next, count) = (progress.written + 1, progress.written - progress.removed);
            if progress.has_ended || bytes >= UNIT_BYTES || count >= UNIT_MESSAGES {
                return Ok(());
            }
            let message = match count {
                0 => self.get(next, patience)?.with_context(|| {
                    format!("message {next} has not come in {}", humantime::format_duration(patience))
                })?,
                _ => match self.get(next, GAP)? {
                    Some(message) => message,
                    None => return Ok(()),
                },
            };
            bytes += message.body.len();
            if let Err(error) = self.write(&message) {
                let Invalid(fault) = error.downcast()?;
                self.staging.progress.fault.get_or_insert(fault);
            }
            self.staging.progress.written = next;
            self.staging.progress.has_ended = format::is_last(&message);
        }
    }

    fn write(&mut self, message: &Message) -> Result<()> {
        let part = Part::decode(message.body.clone()).map_err(|error| Invalid(error.to_string()))?;
        self.staging.progress.is_withdrawn = part.withdrawn;
        if self.staging.progress.fault.is_none() {
            part.pieces.iter().try_for_each(|piece| self.staging.write(piece))?;
        }
        Ok(())
    }

    fn commit(&mut self) -> Result<()> {
        loop {
            match self.session.commit() {
                Err(refusal) if refusal.reason() == Reason::BACKED_OUT => self.get_again()?,
                committed => break committed?,
            }
        }
        self.staging.progress.removed = self.staging.progress.written;
        Ok(())
    }

    /// Gets the messages that have been written, in case their unit of work was not committed.
    fn get_again(&mut self) -> Result<()> {
        for sequence in self.staging.progress.removed + 1..=self.staging.progress.written {
            self.get(sequence, Duration::ZERO)?;
        }
        Ok(())
    }
}
