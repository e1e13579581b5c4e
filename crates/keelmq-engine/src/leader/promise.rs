//! Which of the puts that a client resends as accepted are believed to have been, and so pass full queues and quotas.

use std::sync::Arc;

use foldhash::HashMap;
use keelmq_model::limits;

use super::access::Permit;
use super::put::Checked;

/// What a put counts for beyond its body, when nothing is known of it.
const OVERHEAD_BYTES: usize = 128;

#[derive(Default)]
pub(super) struct Promises {
    /// The messages and bytes that a resume or a release has dropped, by where they were to go.
    dropped: HashMap<Arc<Permit>, (usize, usize)>,
    /// What an earlier active member may have accepted.
    unknown_bytes: usize,
}

impl Promises {
    /// A unit whose commit was on its way, and the next one.
    pub(super) fn inherited() -> Box<Self> {
        Box::new(Self { unknown_bytes: 2 * limits::UNIT_BYTES, ..Self::default() })
    }

    pub(super) fn add(&mut self, put: &Checked) {
        if let Some(permit) = &put.permit {
            let (messages, bytes) = self.dropped.entry(permit.clone()).or_default();
            (*messages, *bytes) = (*messages + 1, *bytes + put.placed.bytes());
        }
    }

    /// Uses up the promise for a put, if there is one.
    pub(super) fn redeem(&mut self, permit: &Permit, length: usize) -> bool {
        match self.dropped.get_mut(permit) {
            Some((messages @ 1.., bytes)) if *bytes >= length => (*messages, *bytes) = (*messages - 1, *bytes - length),
            _ if self.unknown_bytes >= length + OVERHEAD_BYTES => self.unknown_bytes -= length + OVERHEAD_BYTES,
            _ => return false,
        }
        true
    }
}
