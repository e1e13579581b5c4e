//! The fields of each structure. Every one starts with its id and its version, which are not listed.

use self::Kind::{Binary, Number, Text};
use super::format;

#[derive(Clone, Copy)]
pub(crate) enum Kind {
    Number,
    /// Padded with blanks to this many bytes.
    Text(usize),
    Binary(usize),
}

pub(crate) struct Layout {
    /// The format that announces the structure.
    pub(crate) format: &'static str,
    pub(crate) id: &'static str,
    pub(crate) version: u32,
    pub(crate) fields: &'static [(&'static str, Kind)],
}

// These three describe what follows a header.
pub(crate) const ENCODING: &str = "Encoding";
pub(crate) const CHARACTER_SET: &str = "CodedCharSetId";
pub(crate) const FORMAT: &str = "Format";

pub(crate) const LENGTH: &str = "StrucLength";
pub(crate) const FLAGS: &str = "Flags";
pub(crate) const FOLDER_CHARACTER_SET: &str = "NameValueCCSID";

pub(crate) fn find(format: &str) -> Option<&'static Layout> {
    [&DEAD_LETTER, &TRIGGER, &RFH2, &EXTENSION, &TRANSMISSION, &WORK_INFORMATION]
        .into_iter()
        .find(|layout| layout.format == format)
}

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

/// Folders follow these fields, and count towards the length.
pub(crate) static RFH2: Layout = Layout {
    format: format::RFH2,
    id: "RFH",
    version: 2,
    fields: &[
        (LENGTH, Number),
        (ENCODING, Number),
        (CHARACTER_SET, Number),
        (FORMAT, Text(8)),
        (FLAGS, Number),
        (FOLDER_CHARACTER_SET, Number),
    ],
};

static EXTENSION: Layout = Layout {
    format: format::EXTENSION,
    id: "MDE",
    version: 2,
    fields: &[
        (LENGTH, Number),
        (ENCODING, Number),
        (CHARACTER_SET, Number),
        (FORMAT, Text(8)),
        (FLAGS, Number),
        ("GroupId", Binary(24)),
        ("MsgSeqNumber", Number),
        ("Offset", Number),
        ("MsgFlags", Number),
        ("OriginalLength", Number),
    ],
};

static WORK_INFORMATION: Layout = Layout {
    format: format::WORK_INFORMATION,
    id: "WIH",
    version: 1,
    fields: &[
        (LENGTH, Number),
        (ENCODING, Number),
        (CHARACTER_SET, Number),
        (FORMAT, Text(8)),
        (FLAGS, Number),
        ("ServiceName", Text(32)),
        ("ServiceStep", Text(8)),
        ("MsgToken", Binary(16)),
        ("Reserved", Text(32)),
    ],
};

/// Two names, and then a version 1 MQMD.
static TRANSMISSION: Layout = Layout {
    format: format::TRANSMISSION,
    id: "XQH",
    version: 1,
    fields: &[
        ("RemoteQName", Text(48)),
        ("RemoteQMgrName", Text(48)),
        ("StrucId", Text(4)),
        ("Version", Number),
        ("Report", Number),
        ("MsgType", Number),
        ("Expiry", Number),
        ("Feedback", Number),
        (ENCODING, Number),
        (CHARACTER_SET, Number),
        (FORMAT, Text(8)),
        ("Priority", Number),
        ("Persistence", Number),
        ("MsgId", Binary(24)),
        ("CorrelId", Binary(24)),
        ("BackoutCount", Number),
        ("ReplyToQ", Text(48)),
        ("ReplyToQMgr", Text(48)),
        ("UserIdentifier", Text(12)),
        ("AccountingToken", Binary(32)),
        ("ApplIdentityData", Text(32)),
        ("PutApplType", Number),
        ("PutApplName", Text(28)),
        ("PutDate", Text(8)),
        ("PutTime", Text(8)),
        ("ApplOriginData", Text(4)),
    ],
};

impl Kind {
    pub(crate) fn size(self) -> usize {
        match self {
            Number => 4,
            Text(size) | Binary(size) => size,
        }
    }
}

impl Layout {
    pub(crate) fn size(&self) -> usize {
        8 + self.fields.iter().map(|field| field.1.size()).sum::<usize>()
    }
}
