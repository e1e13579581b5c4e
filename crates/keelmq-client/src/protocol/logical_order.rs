//! Puts in logical order: the handle gives each message its group id, sequence number and offset.

use keelmq_model::message_flags::{IN_GROUP, LAST_IN_GROUP, LAST_SEGMENT, SEGMENT, SEGMENTATION_ALLOWED};
use keelmq_model::{Id, Message, Reason};

use super::SessionState;
use crate::Result;

/// Where a message stands in its group.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Place {
    pub group_id: Id,
    pub sequence_number: u32,
    pub offset: u32,
}

/// What a put leaves for the next one to follow.
#[derive(Clone, Copy, Default)]
struct Position {
    place: Place,
    length: usize,
    group_is_open: bool,
    message_is_open: bool,
    syncpoint: bool,
    persistent: Option<bool>,
}

impl Position {
    fn check_complete(&self) -> Result<()> {
        match self {
            Self { message_is_open: true, .. } => Err(Reason::INCOMPLETE_MSG.into()),
            Self { group_is_open: true, .. } => Err(Reason::INCOMPLETE_GROUP.into()),
            _ => Ok(()),
        }
    }

    fn next(&self, message: &Message, flags: u32, syncpoint: bool, new_id: Id) -> Result<Self> {
        let has = |flag: u32| flags & flag != 0;
        let persistent = message.descriptor().persistent;
        let continues = self.group_is_open || self.message_is_open;
        if self.message_is_open && (!has(SEGMENT) || has(IN_GROUP) && !self.group_is_open) {
            return Err(Reason::INCOMPLETE_MSG.into());
        } else if self.group_is_open && !has(IN_GROUP) {
            return Err(Reason::INCOMPLETE_GROUP.into());
        } else if continues && persistent != self.persistent {
            return Err(Reason::INCONSISTENT_PERSISTENCE.into());
        } else if continues && syncpoint != self.syncpoint {
            return Err(Reason::INCONSISTENT_UOW.into());
        }
        let message_is_open = has(SEGMENT) && !has(LAST_SEGMENT);
        if message_is_open && message.body.is_empty() {
            return Err(Reason::SEGMENT_LENGTH_ZERO.into());
        }
        let place = if self.message_is_open {
            let offset = u32::try_from(self.place.offset as usize + self.length).map_err(|_| Reason::OFFSET_ERROR)?;
            Place { offset, ..self.place }
        } else if self.group_is_open {
            let sequence_number = self.place.sequence_number.checked_add(1).ok_or(Reason::MSG_SEQ_NUMBER_ERROR)?;
            Place { sequence_number, offset: 0, ..self.place }
        } else {
            let group_id = if has(IN_GROUP | SEGMENT | SEGMENTATION_ALLOWED) { new_id } else { Id::NONE };
            Place { group_id, sequence_number: 1, offset: 0 }
        };
        let group_is_open = has(IN_GROUP) && (message_is_open || !has(LAST_IN_GROUP));
        Ok(Self { place, length: message.body.len(), group_is_open, message_is_open, syncpoint, persistent })
    }
}

/// One handle's position, and those that a failure takes it back to.
#[derive(Default)]
pub(super) struct LogicalOrder {
    position: Position,
    /// The last put's number, and the position before it.
    last_put: (u64, Position),
    before_unit: Option<Position>,
    /// The last commit's number, and the position before its unit.
    last_commit: Option<(u64, Position)>,
}

impl LogicalOrder {
    /// Fills in the message's descriptor. `number` is the put's, and `new_id` is for a group that it begins.
    pub(super) fn put(&mut self, number: u64, message: &mut Message, syncpoint: bool, new_id: Id) -> Result<()> {
        let given = message.descriptor().flags;
        let implied = |last: u32, flag: u32| if given & last == 0 { 0 } else { flag };
        let flags = given | implied(LAST_IN_GROUP, IN_GROUP) | implied(LAST_SEGMENT, SEGMENT);
        let next = self.position.next(message, flags, syncpoint, new_id)?;
        let before = std::mem::replace(&mut self.position, next);
        self.last_put = (number, before);
        self.before_unit = syncpoint.then(|| self.before_unit.unwrap_or(before));
        let descriptor = message.descriptor.get_or_insert_default();
        descriptor.group_id = next.place.group_id.into();
        descriptor.sequence_number = Some(next.place.sequence_number);
        (descriptor.offset, descriptor.flags) = (next.place.offset, flags);
        Ok(())
    }

    pub(super) fn committing(&mut self, number: u64) {
        if let Some(before) = self.before_unit.take() {
            self.last_commit = Some((number, before));
        }
    }

    pub(super) fn back_out(&mut self) {
        if let Some(before) = self.before_unit.take() {
            (self.position, self.last_put) = (before, (0, before));
        }
    }

    /// Once a later put has its place, going back would only give that place out twice.
    pub(super) fn refused(&mut self, number: u64) {
        match (self.last_put, self.last_commit) {
            ((put, before), _) if put == number => self.position = before,
            ((put, _), Some((commit, before))) if commit == number && put < commit => self.position = before,
            _ => {}
        }
    }
}

impl SessionState {
    /// Makes the handle's puts from now on go in logical order.
    pub fn start_logical_order(&mut self, handle: u64) {
        self.logical_orders.entry(handle).or_default();
    }

    /// The place of the handle's last put in logical order.
    pub fn last_place(&self, handle: u64) -> Option<Place> {
        Some(self.logical_orders.get(&handle)?.position.place).filter(|place| place.sequence_number != 0)
    }

    /// Forgets the handle's position. Fails if it is within a group or a segmented message.
    pub fn end_logical_order(&mut self, handle: u64) -> Result<()> {
        self.logical_orders.remove(&handle).map_or(Ok(()), |order| order.position.check_complete())
    }
}
