//! Reading the messages of a file.

use std::io::{BufReader, Read};

use keelmq_model::{Message, Token};

use super::format::{Reader, Record};
use super::{FileError, Header};
use crate::{Found, Progress, Result, Selection, Source};

pub struct Loader<'a, R> {
    reader: Reader<BufReader<R>>,
    pub header: Header,
    selection: &'a Selection,
    /// An unfinished or damaged file ends where it stops being sound.
    is_partial: bool,
    /// What it ended with, if so.
    pub fault: Option<FileError>,
    has_ended: bool,
    /// The messages that an earlier run dealt with.
    passed: u64,
    ordinal: u64,
}

impl<'a, R: Read> Loader<'a, R> {
    pub fn open(input: R, selection: &'a Selection, is_partial: bool) -> Result<Self, FileError> {
        let (reader, header) = Reader::start(BufReader::with_capacity(256 << 10, input))?;
        Ok(Self { reader, header, selection, is_partial, fault: None, has_ended: false, passed: 0, ordinal: 0 })
    }

    pub fn resume(self, progress: &Progress) -> Self {
        Self { passed: progress.after.unwrap_or_default().position, ordinal: progress.ordinal, ..self }
    }

    /// Reads to the end.
    pub fn verify(mut self) -> Result<(), FileError> {
        while self.next_message()?.is_some() {}
        Ok(())
    }

    pub(super) fn next_message(&mut self) -> Result<Option<Message>, FileError> {
        while !self.has_ended {
            match self.reader.read() {
                Ok(Record::Message(message)) => return Ok(Some(*message)),
                Ok(Record::End) => self.has_ended = true,
                Ok(_) => {}
                Err(fault @ (FileError::Short(_) | FileError::Damaged { .. })) if self.is_partial => {
                    (self.fault, self.has_ended) = (Some(fault), true);
                }
                Err(error) => return Err(error),
            }
        }
        Ok(None)
    }
}

impl<R: Read> Source for Loader<'_, R> {
    async fn next(&mut self) -> Result<Option<Found>> {
        while self.ordinal < *self.selection.range.end()
            && let Some(message) = self.next_message()?
        {
            let token = Token { queue: 0, position: self.reader.place.messages };
            if token.position > self.passed && self.selection.accepts(&message) {
                self.ordinal += 1;
                if self.selection.range.contains(&self.ordinal) {
                    return Ok(Some(Found { token, ordinal: self.ordinal, message, origin: None }));
                }
            }
        }
        Ok(None)
    }
}
