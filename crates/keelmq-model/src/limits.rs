//! Limits that clients and members must agree on.

use std::time::Duration;

/// The highest `MAXMSGL`.
pub const MESSAGE_BYTES: usize = 100 << 20;
/// The puts of one unit of work. The client keeps that much, to resend it after a failover.
pub const UNIT_BYTES: usize = 128 << 20;
/// The puts and gets of one unit of work, whatever `MAXUMSGS` says. Its commit must fit in one log entry.
pub const UNIT_MESSAGES: usize = 250_000;
/// One encoded descriptor. Every field at its longest takes about a quarter of this.
pub const DESCRIPTOR_BYTES: usize = 2048;
/// The encoded properties of one message.
pub const PROPERTY_BYTES: usize = 4 << 20;
/// The name of one property.
pub const PROPERTY_NAME_BYTES: usize = 4095;
/// The properties of one message.
pub const PROPERTIES: usize = 4096;
/// A topic string, or the name of a subscription.
pub const TOPIC_BYTES: usize = 10_240;
/// Where frames are cut. One request or response may take a frame past it.
pub const FRAME_TARGET_BYTES: usize = 512 << 10;
/// One frame, or one unary call. It has room for the largest body with the largest properties.
pub const FRAME_BYTES: usize = MESSAGE_BYTES + PROPERTY_BYTES + (2 << 20);
/// Requests that a session may have sent without knowing their outcome.
pub const UNSETTLED_REQUESTS: usize = 16_384;
/// The unanswered puts of a session, until the member names another window.
pub const FIRST_PUT_WINDOW_BYTES: u32 = 64 << 10;
/// Messages delivered ahead of the application, per handle.
pub const READ_AHEAD_MESSAGES: u32 = 4096;
/// Read-ahead stops once this much is waiting for the application, per handle.
pub const READ_AHEAD_BYTES: usize = 4 << 20;
/// The memory of a password's hash, and that times its passes.
pub const HASH_KIB: u32 = 64 << 10;
pub const HASH_WORK: u64 = 256 << 10;
/// How long the outcomes of a client that is gone are kept.
pub const SESSION_RETENTION: Duration = Duration::from_secs(3600);

/// How many of the items with these sizes go into the next frame.
pub fn frame_length(mut sizes: impl Iterator<Item = usize>) -> usize {
    let (mut count, mut bytes) = (0, 0);
    while bytes < FRAME_TARGET_BYTES
        && let Some(size) = sizes.next()
    {
        (count, bytes) = (count + 1, bytes + size);
    }
    count
}
