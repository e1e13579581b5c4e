//! The fields of each structure. Every one starts with its id and its version, which are not listed.

use super::format;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Number,
    /// Padded with blanks to this many bytes.
    Text(usize),
}

pub(crate) struct Layout {
    /// The format that announces the structure.
    pub(crate) format: &'static str,
    pub(crate) id: &'static str,
    pub(crate) version: u32,
    pub(crate) fields: &'static [(&'static str, Kind)],
}

use Kind::{Number, Text};

// These three describe what follows a header.
pub(crate) const ENCODING: &str = "Encoding";
pub(crate) const CHARACTER_SET: &str = "CodedCharSetId";
pub(crate) const FORMAT: &str = "Format";

pub(crate) static DEAD_LETTER: Layout = Layout {
    format: format::DEAD_LETTER,
    id: "DLH",
    version: 1,
    fields: &[
        ("Reason", Number),
        ("DestQName", Text(48)),
        ("DestQMgrName", Text(48)),
        (ENCODING, Number),
        (CHARACTER_SET, Number),
        (FORMAT, Text(8)),
        ("PutApplType", Number),
        ("PutApplName", Text(28)),
        ("PutDate", Text(8)),
        ("PutTime", Text(8)),
    ],
};

pub(crate) static TRIGGER: Layout = Layout {
    format: format::TRIGGER,
    id: "TM",
    version: 1,
    fields: &[
        ("QName", Text(48)),
        ("ProcessName", Text(48)),
        ("TriggerData", Text(64)),
        ("ApplType", Number),
        ("ApplId", Text(256)),
        ("EnvData", Text(128)),
        ("UserData", Text(128)),
    ],
};

impl Kind {
    pub(crate) fn size(self) -> usize {
        match self {
            Number => 4,
            Text(size) => size,
        }
    }
}

impl Layout {
    pub(crate) fn size(&self) -> usize {
        8 + self.fields.iter().map(|field| field.1.size()).sum::<usize>()
    }
}
