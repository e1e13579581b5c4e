//! The identity file: whose data directory this is. It is text, so that an operator can read it.

use std::collections::BTreeMap;

use crate::types::{Membership, Seat};

pub(crate) const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Identity {
    pub queue_manager: String,
    pub name: String,
    /// The Raft id: drawn when the directory is created, and lost with it.
    pub id: u64,
    /// Absent for as long as the member counts as empty.
    pub formation: Option<Formation>,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Formation {
    /// Tells this queue manager from any other of the same name.
    pub identity: u128,
    /// The first membership: names by Raft id. Empty in a member that was admitted later.
    pub founders: BTreeMap<u64, String>,
}

impl Formation {
    pub(crate) fn joined(identity: u128) -> Self {
        Self { identity, founders: BTreeMap::new() }
    }

    pub(crate) fn membership(&self) -> Membership {
        let seats = self.founders.iter().map(|(id, name)| (*id, Seat { name: name.clone(), address: String::new() }));
        seats.collect::<BTreeMap<_, _>>().into()
    }
}

impl Identity {
    pub(crate) fn to_text(&self) -> String {
        let Self { queue_manager, name, id, formation } = self;
        let mut text = format!("format {FORMAT}\nqueue-manager {queue_manager}\nmember {id:016x} {name}\n");
        if let Some(Formation { identity, founders }) = formation {
            text += &format!("identity {identity:032x}\n");
            text.extend(founders.iter().map(|(id, name)| format!("founder {id:016x} {name}\n")));
        }
        format!("{text}checksum {:08x}\n", crc32fast::hash(text.as_bytes()))
    }

    /// The first line is all that future formats must keep.
    pub(crate) fn format_of(contents: &[u8]) -> Option<u32> {
        let line = contents.split(|byte| *byte == b'\n').next()?;
        str::from_utf8(line).ok()?.strip_prefix("format ")?.parse().ok()
    }

    pub(crate) fn parse(contents: &[u8]) -> Option<Self> {
        let text = str::from_utf8(contents).ok()?;
        let values = |key: &'static str| text.lines().filter_map(move |line| line.strip_prefix(key));
        let member = |value: &str| {
            let (id, name) = value.split_once(' ')?;
            Some((u64::from_str_radix(id, 16).ok()?, name.to_owned()))
        };
        let formation = match values("identity ").next() {
            Some(identity) => Some(Formation {
                identity: u128::from_str_radix(identity, 16).ok()?,
                founders: values("founder ").map(member).collect::<Option<_>>()?,
            }),
            None => None,
        };
        let (id, name) = member(values("member ").next()?)?;
        let identity = Self { queue_manager: values("queue-manager ").next()?.to_owned(), name, id, formation };
        // Writing it out again checks the checksum, and every byte that parsing passed over.
        (identity.to_text() == text).then_some(identity)
    }
}
