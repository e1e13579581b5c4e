//! Certificates, and TLS at both ends of a connection.
//!
//! A [`Tls`] follows its files as they change. A [`Stream`] checks its peer again when the CA or the revocation list
//! has changed, and fails if the peer is no longer trusted.

mod authority;
mod certificate;
mod expiry;
mod files;
mod handshake;
mod identity;
mod material;
pub mod private;
mod read_ahead;
mod reload;
mod stream;
mod template;
#[cfg(test)]
mod tests;
mod trust;
mod wording;

pub use authority::{Authority, USUAL_LIFE};
pub use certificate::{Certificate, Holder};
pub use expiry::Expiry;
pub use files::{FileError, Files};
pub use handshake::{Expected, Protocol};
pub use identity::Peer;
pub use reload::Tls;
pub use stream::Stream;
pub use template::Template;
pub use wording::{Distrust, looks_like_tls};
