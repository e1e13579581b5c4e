//! The format: [`MAGIC`], a version, and records. Numbers are little-endian.
//!
//! A record is a kind (1 byte), a length (4), a checksum (4), and that many bytes of Protocol Buffers. The checksum is
//! the CRC-32 of the kinds, lengths and contents of all records so far, so none can go missing or change its place.

use std::io::{self, Read, Write};

use bytes::Bytes;
use keelmq_model::{Descriptor, Message, limits};
use prost::Message as _;

use super::FileError;
use crate::Progress;

const MAGIC: &[u8; 16] = b"KEELMQ MESSAGES\n";
pub(super) const VERSION: u32 = 1;
const HEAD_BYTES: usize = 9;
/// Of any record but a message.
const SMALL_BYTES: usize = 1 << 20;

#[derive(Clone, PartialEq, prost::Message)]
pub struct Header {
    /// Random, so that a load knows the file under any name.
    #[prost(fixed64, tag = "1")]
    pub job: u64,
    /// Of the command that wrote it.
    #[prost(bytes = "bytes", tag = "2")]
    pub key: Bytes,
    #[prost(string, tag = "3")]
    pub queue_manager: String,
    #[prost(string, tag = "4")]
    pub queue: String,
    #[prost(uint64, tag = "5")]
    pub time_ms: u64,
}

/// A [`Message`], whose descriptor is measured before it is decoded.
#[derive(prost::Message)]
struct Unopened {
    #[prost(bytes = "bytes", tag = "1")]
    descriptor: Bytes,
    #[prost(bytes = "bytes", tag = "2")]
    body: Bytes,
}

pub(super) enum Record {
    Header(Header),
    Message(Box<Message>),
    /// Ends a batch. An interrupted unload carries on from the last of these.
    Progress(Progress),
    End,
}

/// A place between two records.
#[derive(Clone, Copy, Default)]
pub(super) struct Place {
    pub(super) offset: u64,
    pub(super) messages: u64,
    checksum: u32,
}

impl Place {
    fn after(self, kind: u8, content: &[u8]) -> Self {
        let mut hasher = crc32fast::Hasher::new_with_initial(self.checksum);
        [&[kind][..], &(content.len() as u32).to_le_bytes(), content].iter().for_each(|part| hasher.update(part));
        let (offset, messages) =
            (self.offset + (HEAD_BYTES + content.len()) as u64, self.messages + u64::from(kind == b'M'));
        Self { offset, messages, checksum: hasher.finalize() }
    }
}

const START: Place = Place { offset: MAGIC.len() as u64 + 4, messages: 0, checksum: 0 };

pub(super) struct Writer<W> {
    pub(super) output: W,
    pub(super) place: Place,
}

impl<W: Write> Writer<W> {
    pub(super) fn start(mut output: W, header: Header) -> io::Result<Self> {
        output.write_all(&[&MAGIC[..], &VERSION.to_le_bytes()].concat())?;
        let mut writer = Self { output, place: START };
        writer.write(&Record::Header(header)).map(|()| writer)
    }

    pub(super) fn write(&mut self, record: &Record) -> io::Result<()> {
        let (kind, content) = match record {
            Record::Header(header) => (b'H', header.encode_to_vec()),
            Record::Message(message) => (b'M', message.encode_to_vec()),
            Record::Progress(progress) => (b'P', progress.encode_to_vec()),
            Record::End => (b'E', Vec::new()),
        };
        self.place = self.place.after(kind, &content);
        let parts = [&[kind][..], &(content.len() as u32).to_le_bytes(), &self.place.checksum.to_le_bytes(), &content];
        parts.iter().try_for_each(|part| self.output.write_all(part))
    }
}

pub(super) struct Reader<R> {
    input: R,
    pub(super) place: Place,
}

impl<R: Read> Reader<R> {
    pub(super) fn start(input: R) -> Result<(Self, Header), FileError> {
        let mut reader = Self { input, place: START };
        let start = reader.read_up_to(START.offset as usize)?;
        let (magic, version) = start.split_at(start.len().min(MAGIC.len()));
        match version.first_chunk().copied().map(u32::from_le_bytes) {
            _ if !MAGIC.starts_with(magic) => Err(FileError::Foreign),
            None => Err(FileError::Short(0)),
            Some(VERSION) => match reader.read()? {
                Record::Header(header) => Ok((reader, header)),
                _ => Err(FileError::Foreign),
            },
            Some(version) => Err(FileError::Newer(version)),
        }
    }

    pub(super) fn read(&mut self) -> Result<Record, FileError> {
        let Place { offset, messages, .. } = self.place;
        let (damaged, short) = (|| FileError::Damaged { offset, messages }, || FileError::Short(messages));
        let head = <[u8; HEAD_BYTES]>::try_from(self.read_up_to(HEAD_BYTES)?).map_err(|_| short())?;
        let number = |at: usize| u32::from_le_bytes(std::array::from_fn(|index| head[at + index]));
        let (kind, length) = (head[0], number(1) as usize);
        if length > if kind == b'M' { limits::FRAME_BYTES } else { SMALL_BYTES } {
            return Err(damaged());
        }
        let content = Bytes::from(self.read_up_to(length)?);
        let next = self.place.after(kind, &content);
        let record = match kind {
            _ if content.len() < length => return Err(short()),
            _ if next.checksum != number(5) => None,
            b'H' => Header::decode(content).ok().map(Record::Header),
            b'M' => open(content).map(|message| Record::Message(Box::new(message))),
            b'P' => Progress::decode(content).ok().map(Record::Progress),
            // Whatever follows, such as a second file, must not be passed over in silence.
            b'E' => self.read_up_to(1)?.is_empty().then_some(Record::End),
            _ => None,
        };
        record.inspect(|_| self.place = next).ok_or_else(damaged)
    }

    /// A damaged length takes no more memory than the file has bytes.
    fn read_up_to(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::with_capacity(length.min(SMALL_BYTES));
        self.input.by_ref().take(length as u64).read_to_end(&mut bytes).map(|_| bytes)
    }
}

fn open(content: Bytes) -> Option<Message> {
    let Unopened { descriptor, body } = Unopened::decode(content).ok()?;
    (descriptor.len() <= limits::PROPERTY_BYTES + SMALL_BYTES).then_some(())?;
    Some(Message { descriptor: Some(Descriptor::decode(descriptor).ok()?), body })
}
