//! Splitting a message that is too big, if it allows that.

use keelmq_model::message_flags::{LAST_SEGMENT, SEGMENT, SEGMENTATION_ALLOWED};
use keelmq_model::{Descriptor, Reason};

use super::Leader;
use super::place::{Parcel, Placed, Space};
use super::route::{NoWay, Way};
use crate::state::State;

/// As in IBM MQ, every segment but the last is a multiple of this.
const GRAIN_BYTES: usize = 16;

impl Leader {
    /// The length of the segments, if the message is to be split.
    pub(super) fn segment_length(&self, way: &Way, descriptor: &Descriptor, length: usize) -> Option<usize> {
        let view = self.views.get(&way.queue).filter(|_| descriptor.flags & SEGMENTATION_ALLOWED != 0)?;
        let longest = view.settings.max_message_bytes.min(self.settings.max_message_bytes);
        (length > longest && longest >= GRAIN_BYTES).then_some(longest / GRAIN_BYTES * GRAIN_BYTES)
    }

    pub(super) fn place_segments(
        &mut self,
        way: &Way,
        whole: &Parcel,
        length: usize,
        space: Space,
        state: &State,
    ) -> Result<Placed, NoWay> {
        let (mut original, body) = (whole.whole_descriptor(), whole.message.body());
        let count = body.len().div_ceil(length);
        if count > self.settings.max_uncommitted {
            return Err(self.unit_is_full().into());
        }
        if original.offset.checked_add(body.len() as u32).is_none_or(|end| end > i32::MAX as u32) {
            return Err(Reason::OFFSET_ERROR.because("the segments would end past the largest offset").into());
        }
        if original.group_id.iter().all(|byte| *byte == 0) {
            original.group_id = self.new_id().into();
        }
        let ends = original.flags & (SEGMENT | LAST_SEGMENT) != SEGMENT;
        let mut placed = Placed::default();
        for (index, part) in body.chunks(length).enumerate() {
            let last = if ends && index + 1 == count { LAST_SEGMENT } else { 0 };
            let descriptor = Descriptor {
                flags: original.flags & !LAST_SEGMENT | SEGMENT | last,
                offset: original.offset + (index * length) as u32,
                sequence_number: original.sequence_number.or(Some(1)),
                original_length: Some(part.len() as u32),
                properties: std::mem::take(&mut original.properties),
                ..original.clone()
            };
            let segment = Parcel { message: whole.message.repack(&descriptor, part), descriptor, ..*whole };
            placed.extend(self.check_and_place(way.clone(), &segment, space, state)?);
        }
        Ok(placed)
    }
}
