//! gRPC's message framing, for the calls that carry messages. On the wire it is plain gRPC.
//!
//! tonic's own framing copies every message in and out, keeps each stream's largest buffers for as long as the stream
//! lasts, and allocates whatever length a caller announces. This one shares large fields with the transport, keeps
//! nothing between messages, and makes large messages wait for a [`Budget`].

mod budget;
mod call;
mod incoming;
mod outgoing;
mod pace;
mod rope;
#[cfg(test)]
mod tests;

pub use budget::{Budget, Share};
pub use call::{Framed, Frames, call};
pub use incoming::Incoming;

/// A flag for compression, and a big-endian length.
const PREFIX_BYTES: usize = 5;

/// Fits an entry of the recovery log, so that one arrives whole and need not be copied.
pub const HTTP2_FRAME_BYTES: u32 = 2 << 20;
