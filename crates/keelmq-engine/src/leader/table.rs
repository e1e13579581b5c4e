//! Replicated rows that only the active member reads. Standbys keep them without knowing what they mean.

use bytes::Bytes;
use keelmq_model::records::SetRow;
use keelmq_model::records::record::Effect;
use prost::Message;

use super::journal::Journal;
use crate::state::State;

/// The value is the first byte of its rows' keys. The schedule of postponed messages has `w`.
#[derive(Clone, Copy)]
#[repr(u8)]
pub(super) enum Table {
    /// `BindingRow`, by what is bound.
    Bindings = b'b',
    /// `ChannelRow`, by channel.
    Channels = b'c',
    /// `DoubtRow`, by channel and first number.
    Doubts = b'd',
    /// `OwnerRow`, by session and handle.
    Owners = b'o',
    /// `PartnerRow`, by channel and sending queue manager.
    Partners = b'p',
    /// As `keelmq_cluster::Repository` writes them.
    Repository = b'r',
    /// Empty, by the cluster from which this queue manager is suspended.
    Suspensions = b's',
    /// `TriggerRow`, by queue id.
    Triggers = b't',
    /// Packed publications, by topic.
    Retained = b'v',
}

impl Table {
    fn key(self, key: &[u8]) -> Bytes {
        [&[self as u8], key].concat().into()
    }

    pub(super) fn rows(self, state: &State) -> impl Iterator<Item = (Bytes, Bytes)> {
        let rows = state.tables.starting_with(self.key(&[]));
        rows.map(|(key, value)| (key.slice(1..), value.clone()))
    }

    pub(super) fn decoded<T: Message + Default>(self, state: &State) -> impl Iterator<Item = (Bytes, T)> {
        // The log and the store are checksummed, so only a bug could have written one that does not decode.
        self.rows(state).map(|(key, value)| (key, T::decode(value).expect("a row decodes as its table's type")))
    }
}

/// The key of a row that belongs to a name.
pub(super) fn named_key(name: &str, rest: &[u8]) -> Vec<u8> {
    [name.as_bytes(), &[0], rest].concat()
}

/// The name in a [`named_key`], or in a key that is just a name.
pub(super) fn name_in(key: &[u8]) -> String {
    String::from_utf8_lossy(key.split(|byte| *byte == 0).next().unwrap_or_default()).into()
}

impl Journal {
    pub(super) fn set_row(&mut self, table: Table, key: &[u8], row: &impl Message) {
        self.write_row(table, key, Some(row.encode_to_vec().into()));
    }

    /// `None` deletes the row.
    pub(super) fn write_row(&mut self, table: Table, key: &[u8], value: Option<Bytes>) {
        self.record(Effect::SetRow(SetRow { key: table.key(key), value }));
    }
}
