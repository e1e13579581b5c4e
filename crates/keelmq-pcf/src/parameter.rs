//! The structures that follow the header.

use std::fmt;

use crate::numbers::*;

#[derive(Clone, PartialEq, Eq)]
pub struct Parameter {
    /// One of `MQIA_`, `MQCA_` and their kin.
    pub id: i32,
    pub data: Data,
}

/// Text keeps the blanks that pad it. A filter's number is one of `MQCFOP_`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Data {
    Integer(i32),
    Integer64(i64),
    Text(String),
    Bytes(Vec<u8>),
    Integers(Vec<i32>),
    Integers64(Vec<i64>),
    Texts(Vec<String>),
    Group(Vec<Parameter>),
    IntegerFilter(i32, i32),
    TextFilter(i32, String),
    BytesFilter(i32, Vec<u8>),
}

impl Parameter {
    pub fn new(id: i32, data: Data) -> Self {
        Self { id, data }
    }

    /// A value that 32 bits cannot hold becomes the nearest that they can.
    pub fn integer(id: i32, value: impl Into<i128>) -> Self {
        Self::new(id, Data::Integer(value.into().clamp(i32::MIN.into(), i32::MAX.into()) as i32))
    }

    pub fn text(id: i32, text: impl Into<String>) -> Self {
        Self::new(id, Data::Text(text.into()))
    }

    /// With blanks up to `width` bytes. Longer text stays whole.
    pub fn padded(id: i32, text: &str, width: i32) -> Self {
        Self::text(id, pad(text, width))
    }

    pub fn padded_list<'a>(id: i32, texts: impl IntoIterator<Item = &'a str>, width: i32) -> Self {
        Self::new(id, Data::Texts(texts.into_iter().map(|text| pad(text, width)).collect()))
    }
}

fn pad(text: &str, width: i32) -> String {
    text.to_owned() + &" ".repeat((width as usize).saturating_sub(text.len()))
}

/// Any text may be a password, or a command that has one.
impl fmt::Debug for Parameter {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.data {
            Data::Text(text) => write!(formatter, "{}: text of {} bytes", self.id, text.len()),
            data => write!(formatter, "{}: {data:?}", self.id),
        }
    }
}

impl Data {
    /// One of `MQCFT_`.
    pub fn r#type(&self) -> i32 {
        match self {
            Self::Integer(_) => MQCFT_INTEGER,
            Self::Integer64(_) => MQCFT_INTEGER64,
            Self::Text(_) => MQCFT_STRING,
            Self::Bytes(_) => MQCFT_BYTE_STRING,
            Self::Integers(_) => MQCFT_INTEGER_LIST,
            Self::Integers64(_) => MQCFT_INTEGER64_LIST,
            Self::Texts(_) => MQCFT_STRING_LIST,
            Self::Group(_) => MQCFT_GROUP,
            Self::IntegerFilter(..) => MQCFT_INTEGER_FILTER,
            Self::TextFilter(..) => MQCFT_STRING_FILTER,
            Self::BytesFilter(..) => MQCFT_BYTE_STRING_FILTER,
        }
    }

    /// The first version of the header that allows it.
    pub(crate) fn version(&self) -> i32 {
        match self {
            Self::Integer(_) | Self::Text(_) | Self::Integers(_) | Self::Texts(_) => MQCFH_VERSION_1,
            Self::Bytes(_) => MQCFH_VERSION_2,
            _ => MQCFH_VERSION_3,
        }
    }
}

/// Finding the first parameter with an id, outside any group.
pub trait Parameters {
    fn data(&self, id: i32) -> Option<&Data>;

    fn integer(&self, id: i32) -> Option<i64> {
        match self.data(id)? {
            Data::Integer(value) => Some((*value).into()),
            Data::Integer64(value) => Some(*value),
            _ => None,
        }
    }

    /// Without its padding.
    fn text(&self, id: i32) -> Option<&str> {
        if let Data::Text(text) = self.data(id)? { Some(text.trim_end_matches(' ')) } else { None }
    }
}

impl Parameters for [Parameter] {
    fn data(&self, id: i32) -> Option<&Data> {
        self.iter().find(|parameter| parameter.id == id).map(|parameter| &parameter.data)
    }
}

impl Parameters for crate::Pcf {
    fn data(&self, id: i32) -> Option<&Data> {
        self.parameters.data(id)
    }
}
