//! Messages, objects, requests and records, with the attribute and reason-code tables.

mod address;
pub mod attributes;
mod builders;
mod call;
mod codes;
pub mod distinguished;
mod hello;
mod idempotency;
pub mod limits;
mod message;
mod name;
pub mod numbers;
mod part;
mod passage;
mod properties;
mod reason;
pub mod storage;
mod transmission;
mod user;

pub use address::{InvalidAddress, connection_name, parse_address, parse_connection_list, split_address};
pub use attributes::kinds::Namespace;
pub use codes::{feedback, message_flags, message_type, report};
pub use message::{Id, InvalidId, MalformedMessage, PackedMessage};
pub use name::{CLASS_PROFILE, QUEUE_MANAGER_INSERT, check_name};
pub use part::{Part, Place};
pub use passage::Passage;
pub use properties::{
    canonical_property_name, check_properties, check_property_name, is_reserved_word, is_word_character,
};
pub use reason::Reason;
pub use transmission::{Envelope, TRANSMISSION_FORMAT};
pub use user::{ADMINISTRATORS, PARTNER_PREFIX, PARTNERS, check_password_hash, check_principal, fold_user};
pub use v1::property::Value as PropertyValue;
pub use v1::*;

/// The types of the client protocol.
mod v1 {
    include!(concat!(env!("OUT_DIR"), "/keelmq.v1.rs"));
}

/// What the recovery log and the checkpoints hold.
pub mod records {
    include!(concat!(env!("OUT_DIR"), "/keelmq.records.rs"));
}

/// The version of the session protocol. A member refuses any other.
pub const PROTOCOL_VERSION: u32 = 1;
