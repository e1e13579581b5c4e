//! Character sets and byte orders, by IBM's numbers for them.

mod pages;

use std::borrow::Cow;
use std::sync::LazyLock;

use keelmq_model::Descriptor;

pub(crate) const UTF_8: u32 = 1208;
pub(crate) const LITTLE_ENDIAN: u32 = 546;
/// MQCCSI_INHERIT: what follows a header has the header's own character set.
const INHERIT: u32 = -2_i32 as u32;

/// How some data writes its numbers and its text.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Coding {
    pub(crate) encoding: u32,
    pub(crate) character_set: u32,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum ByteOrder {
    Big,
    Little,
}

#[derive(Clone, Copy)]
pub(crate) enum Charset {
    Utf8,
    Utf16(ByteOrder),
    Page(&'static Page),
}

pub(crate) struct Page {
    number: u32,
    characters: [Option<char>; 256],
    /// The byte of each code point, up to the highest that the page has.
    bytes: Vec<Option<u8>>,
}

static PAGES: LazyLock<Vec<Page>> = LazyLock::new(|| pages::PAGES.iter().map(Page::new).collect());

impl Page {
    fn new((number, table): &(u32, [u16; 256])) -> Self {
        let characters = table.map(|point| char::from_u32(point.into()).filter(|_| point != pages::NONE));
        let mut bytes = Vec::new();
        for (byte, character) in (0..=u8::MAX).zip(characters) {
            let Some(character) = character else { continue };
            bytes.resize(bytes.len().max(character as usize + 1), None);
            bytes[character as usize] = Some(byte);
        }
        Self { number: *number, characters, bytes }
    }
}

impl Coding {
    pub(crate) const NATIVE: Self = Self { encoding: LITTLE_ENDIAN, character_set: UTF_8 };

    pub(crate) fn of(descriptor: &Descriptor) -> Self {
        Self { encoding: descriptor.encoding, character_set: descriptor.character_set }.or(Self::NATIVE)
    }

    /// Takes what this leaves open from `outer`.
    pub(crate) fn or(self, outer: Self) -> Self {
        Self {
            encoding: if self.encoding == 0 { outer.encoding } else { self.encoding },
            character_set: if matches!(self.character_set, 0 | INHERIT) {
                outer.character_set
            } else {
                self.character_set
            },
        }
    }

    /// Makes the descriptor say that the body starts with `format` in this coding.
    pub(crate) fn describe(self, descriptor: &mut Descriptor, format: &str) {
        descriptor.format = format.into();
        descriptor.encoding = self.encoding;
        descriptor.character_set = self.character_set;
    }

    pub(crate) fn byte_order(self) -> Option<ByteOrder> {
        match self.encoding & 0xf {
            1 => Some(ByteOrder::Big),
            2 => Some(ByteOrder::Little),
            _ => None,
        }
    }

    pub(crate) fn charset(self) -> Option<Charset> {
        match self.character_set {
            UTF_8 => Some(Charset::Utf8),
            1200 | 13488 | 17584 => self.byte_order().map(Charset::Utf16),
            1201 => Some(Charset::Utf16(ByteOrder::Big)),
            1202 => Some(Charset::Utf16(ByteOrder::Little)),
            number => PAGES.iter().find(|page| page.number == number).map(Charset::Page),
        }
    }
}

impl ByteOrder {
    /// Turns big-endian bytes into this order, or back.
    pub(crate) fn arrange<const LENGTH: usize>(self, mut bytes: [u8; LENGTH]) -> [u8; LENGTH] {
        if self == Self::Little {
            bytes.reverse();
        }
        bytes
    }
}

impl Charset {
    /// Gives nothing unless all the bytes are valid.
    pub(crate) fn decode(self, bytes: &[u8]) -> Option<Cow<'_, str>> {
        match self {
            Self::Utf8 => str::from_utf8(bytes).ok().map(Cow::Borrowed),
            Self::Utf16(order) => {
                let (pairs, []) = bytes.as_chunks() else { return None };
                // A byte order mark knows better than the descriptor.
                let order = match pairs.first() {
                    Some([0xfe, 0xff]) => ByteOrder::Big,
                    Some([0xff, 0xfe]) => ByteOrder::Little,
                    _ => order,
                };
                let units = pairs.iter().map(|pair| u16::from_be_bytes(order.arrange(*pair)));
                char::decode_utf16(units).map(Result::ok).collect()
            }
            Self::Page(page) => bytes.iter().map(|byte| page.characters[usize::from(*byte)]).collect(),
        }
    }

    /// The error is the first character that the set lacks.
    pub(crate) fn encode(self, text: &str) -> Result<Vec<u8>, char> {
        match self {
            Self::Utf8 => Ok(text.into()),
            Self::Utf16(order) => Ok(text.encode_utf16().flat_map(|unit| order.arrange(unit.to_be_bytes())).collect()),
            Self::Page(page) => text
                .chars()
                .map(|character| page.bytes.get(character as usize).copied().flatten().ok_or(character))
                .collect(),
        }
    }
}
