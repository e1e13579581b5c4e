//! A body as a chain of headers, each of which describes the next, and the data behind them.

use std::borrow::Cow;

use keelmq_model::{Message, Reason, Refusal};

use super::format;
use super::layout::{self, FOLDER_CHARACTER_SET, LENGTH};
use super::structure::{Form, Structure};
use crate::charset::{Charset, Coding};

const HEADERS: usize = 32;
/// In one MQRFH2.
const FOLDERS: usize = 8192;

pub(crate) struct Header<'a> {
    pub(crate) fields: Structure,
    pub(crate) coding: Coding,
    /// Only an MQRFH2 has any.
    pub(crate) folders: Vec<Cow<'a, [u8]>>,
}

pub(crate) struct Chain<'a> {
    message: &'a Message,
    pub(crate) headers: Vec<Header<'a>>,
    /// This and `coding` describe the data.
    pub(crate) format: String,
    pub(crate) coding: Coding,
    pub(crate) data: Cow<'a, [u8]>,
}

impl<'a> Header<'a> {
    fn read(layout: &'static layout::Layout, bytes: &'a [u8], coding: Coding) -> Result<(Self, &'a [u8]), Refusal> {
        let form = Form::new(coding, [Reason::SOURCE_INTEGER_ENC_ERROR, Reason::SOURCE_CCSID_ERROR])?;
        let (fields, rest) = Structure::read(layout, bytes, form, Reason::HEADER_ERROR)?;
        let mut header = Self { fields, coding, folders: Vec::new() };
        if !header.is_rfh2() {
            return Ok((header, rest));
        }
        let malformed = || Reason::HEADER_ERROR.because("the lengths in an MQRFH2 do not add up");
        let length = (header.fields.number(LENGTH) as usize).checked_sub(layout.size());
        let (mut folders, rest) = length.and_then(|length| rest.split_at_checked(length)).ok_or_else(malformed)?;
        while !folders.is_empty() {
            if header.folders.len() == FOLDERS {
                return Err(Reason::HEADER_ERROR.because(format!("an MQRFH2 has over {FOLDERS} folders")));
            }
            let split = form.number(folders).and_then(|length| folders[4..].split_at_checked(length as usize));
            let (folder, others) = split.ok_or_else(malformed)?;
            header.folders.push(folder.into());
            folders = others;
        }
        Ok((header, rest))
    }

    pub(crate) fn is_rfh2(&self) -> bool {
        self.fields.layout.format == format::RFH2
    }

    pub(crate) fn folder_charset(&self) -> Option<Charset> {
        Coding { character_set: self.fields.number(FOLDER_CHARACTER_SET), ..self.coding }.charset()
    }

    /// Folders keep their character set, but UTF-16 follows the header's byte order.
    pub(crate) fn recode(&mut self, coding: Coding) {
        let before = self.folder_charset();
        self.coding = coding;
        if let (Some(Charset::Utf16(before)), Some(Charset::Utf16(after))) = (before, self.folder_charset())
            && before != after
        {
            for folder in &mut self.folders {
                folder.to_mut().as_chunks_mut::<2>().0.iter_mut().for_each(|unit| unit.reverse());
            }
        }
    }

    fn write(self, next: (&str, Coding), output: &mut Vec<u8>) -> Result<(), Refusal> {
        let form = Form::new(self.coding, [Reason::TARGET_INTEGER_ENC_ERROR, Reason::TARGET_CCSID_ERROR])?;
        let length = self.fields.layout.size() + self.folders.iter().map(|folder| 4 + folder.len()).sum::<usize>();
        self.fields.with_next(next.0, next.1).with_number(LENGTH, length as u32).write(form, output)?;
        for folder in &self.folders {
            form.put_number(folder.len() as u32, output);
            output.extend_from_slice(folder);
        }
        Ok(())
    }
}

impl<'a> Chain<'a> {
    /// A chain that takes the whole body for data.
    pub(crate) fn unread(message: &'a Message) -> Self {
        let descriptor = message.descriptor();
        let (format, coding) = (descriptor.format.trim_end().into(), Coding::of(descriptor));
        Self { message, headers: Vec::new(), format, coding, data: Cow::Borrowed(&message.body) }
    }

    pub(crate) fn read(message: &'a Message) -> Result<Self, Refusal> {
        let mut chain = Self::unread(message);
        let mut data = &message.body[..];
        while let Some(layout) = layout::find(&chain.format) {
            if chain.headers.len() == HEADERS {
                return Err(Reason::HEADER_ERROR.because(format!("the message has over {HEADERS} headers")));
            }
            let (header, rest) = Header::read(layout, data, chain.coding)?;
            let (format, coding) = header.fields.next(header.coding);
            (chain.format, chain.coding, data) = (format.into(), coding, rest);
            chain.headers.push(header);
        }
        Ok(Self { data: data.into(), ..chain })
    }

    /// The message that was read, with this chain for its body.
    pub(crate) fn write(self) -> Result<Message, Refusal> {
        let own = self.headers.iter().map(|header| (header.fields.layout.format, header.coding));
        let parts: Vec<_> = own.chain([(self.format.as_str(), self.coding)]).collect();
        let mut body = Vec::new();
        for (header, next) in self.headers.into_iter().zip(&parts[1..]) {
            header.write(*next, &mut body)?;
        }
        let body = match self.data {
            Cow::Borrowed(data) if body.is_empty() => self.message.body.slice_ref(data),
            Cow::Owned(data) if body.is_empty() => data.into(),
            data => [&body[..], &data].concat().into(),
        };
        let (format, coding) = parts[0];
        let message = Message { descriptor: self.message.descriptor.clone(), body };
        Ok(message.with(|descriptor| coding.describe(descriptor, format)))
    }
}
