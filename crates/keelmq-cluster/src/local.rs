//! What all of a queue manager's clusters share, and what waits for the next poll.

use std::collections::{BTreeMap, BTreeSet};
use std::mem::take;

use bytes::Bytes;
use prost::Message;

use crate::limits;
use crate::link::Link;
use crate::names::Names;
use crate::wire::{Gossip, Kind, Number, RowKey, Table, gossip::Body};

/// What a poll gives. The rows must be committed together, and before any of the frames is sent.
#[derive(Debug, Default)]
pub struct Output {
    /// Rows to write, or with no value to delete.
    pub rows: Vec<(Bytes, Option<Bytes>)>,
    /// By link, in order.
    pub frames: Vec<(u64, Bytes)>,
    /// Names whose records changed, this queue manager's own too.
    pub changed: Vec<(Kind, String)>,
    /// Names that were pending, and should be looked up again.
    pub answered: Vec<String>,
    pub wanted_changed: bool,
    pub warnings: Vec<String>,
}

#[derive(Default)]
pub(crate) struct Local {
    pub(crate) name: String,
    pub(crate) identity: u64,
    pub(crate) now_ms: u64,
    /// The last version used, in any cluster. It outlives membership, so that a queue manager can join again.
    pub(crate) version: u64,
    /// The last number given to a question or an offer. These mean nothing once the links have dropped.
    serial: u64,
    pub(crate) links: BTreeMap<u64, Link>,
    pub(crate) names: Names,
    /// Wanted channels whose last attempt to connect failed.
    pub(crate) failed: BTreeSet<String>,
    /// The choice of full repositories and channels must be made again.
    pub(crate) rearrange: bool,
    pub(crate) outbox: Outbox,
}

impl Local {
    pub(crate) fn new(name: &str, identity: u64, now_ms: u64) -> Self {
        Self { name: name.into(), identity, now_ms, ..Self::default() }
    }

    pub(crate) fn next_version(&mut self) -> u64 {
        self.version = self.version.saturating_add(1);
        self.outbox.write(&RowKey::of(Table::Version, "", ""), &Number { value: self.version });
        self.version
    }

    pub(crate) fn next_serial(&mut self) -> u64 {
        self.serial += 1;
        self.serial
    }
}

impl RowKey {
    pub(crate) fn of(table: Table, cluster: &str, name: &str) -> Self {
        Self { table: table.into(), cluster: cluster.into(), name: name.into(), ..Self::default() }
    }
}

#[derive(Default)]
pub(crate) struct Outbox {
    pub(crate) rows: BTreeMap<Bytes, Option<Bytes>>,
    pub(crate) streams: BTreeMap<u64, Vec<u8>>,
    pub(crate) changed: BTreeSet<(Kind, String)>,
    pub(crate) answered: Vec<String>,
    warnings: Vec<String>,
}

impl Outbox {
    pub(crate) fn write(&mut self, key: &RowKey, value: &impl Message) {
        self.rows.insert(key.encode_to_vec().into(), Some(value.encode_to_vec().into()));
    }

    pub(crate) fn delete(&mut self, key: &RowKey) {
        self.rows.insert(key.encode_to_vec().into(), None);
    }

    pub(crate) fn send(&mut self, link: u64, cluster: &str, serial: u64, body: Body) {
        let gossip = Gossip { cluster: cluster.into(), serial, body: Some(body) };
        self.streams.entry(link).or_default().extend(gossip.encode_length_delimited_to_vec());
    }

    pub(crate) fn warn(&mut self, warning: String) {
        if self.warnings.len() < limits::WARNINGS && !self.warnings.contains(&warning) {
            self.warnings.push(warning);
        }
    }

    pub(crate) fn take(&mut self) -> Output {
        let Self { rows, streams, changed, answered, warnings } = take(self);
        let mut frames = Vec::new();
        for (link, stream) in streams {
            let stream = Bytes::from(stream);
            frames.extend(stream.chunks(limits::FRAME_BYTES).map(|chunk| (link, stream.slice_ref(chunk))));
        }
        let (rows, changed) = (rows.into_iter().collect(), changed.into_iter().collect());
        Output { rows, frames, changed, answered, wanted_changed: false, warnings }
    }
}
