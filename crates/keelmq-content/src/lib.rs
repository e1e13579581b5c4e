//! What is inside messages: headers, character sets, selectors and topics. Nothing here does I/O or reads a clock.

mod charset;
pub mod convert;
pub mod describe;
mod glob;
pub mod headers;
pub mod resend;
pub mod rfh2;
pub mod selector;
pub mod topic;
pub mod wildcard;
