//! IBM MQ's values for the numeric fields of a descriptor.

/// The standard values of [`Descriptor::message_type`](crate::Descriptor::message_type).
pub mod message_type {
    pub const REQUEST: u32 = 1;
    pub const REPLY: u32 = 2;
    pub const REPORT: u32 = 4;
    pub const DATAGRAM: u32 = 8;
}

/// Bits of [`Descriptor::flags`](crate::Descriptor::flags).
pub mod message_flags {
    /// The queue manager may split a message that is too big for its queue.
    pub const SEGMENTATION_ALLOWED: u32 = 1;
    pub const SEGMENT: u32 = 2;
    pub const LAST_SEGMENT: u32 = 4;
    pub const IN_GROUP: u32 = 8;
    pub const LAST_IN_GROUP: u32 = 16;
}

/// Bits of [`Descriptor::report`](crate::Descriptor::report). `WITH_DATA` means the first 100 bytes of the body.
pub mod report {
    /// Asks the application that gets the message to report success.
    pub const PAN: u32 = 0x1;
    /// Asks the application that gets the message to report failure.
    pub const NAN: u32 = 0x2;
    /// A report or reply has this message's correlation id, and not its message id, as its correlation id.
    pub const PASS_CORREL_ID: u32 = 0x40;
    /// A report or reply has this message's id, and not a new one.
    pub const PASS_MSG_ID: u32 = 0x80;
    /// Confirm on arrival.
    pub const COA: u32 = 0x100;
    pub const COA_WITH_DATA: u32 = 0x300;
    pub const COA_WITH_FULL_DATA: u32 = 0x700;
    /// Confirm on delivery.
    pub const COD: u32 = 0x800;
    pub const COD_WITH_DATA: u32 = 0x1800;
    pub const COD_WITH_FULL_DATA: u32 = 0x3800;
    /// A report or reply inherits what remains of the lifetime, and [`DISCARD_MSG`].
    pub const PASS_DISCARD_AND_EXPIRY: u32 = 0x4000;
    pub const EXPIRATION: u32 = 0x20_0000;
    pub const EXPIRATION_WITH_DATA: u32 = 0x60_0000;
    pub const EXPIRATION_WITH_FULL_DATA: u32 = 0xE0_0000;
    /// A channel could not deliver the message. The report's feedback is the reason code.
    pub const EXCEPTION: u32 = 0x100_0000;
    pub const EXCEPTION_WITH_DATA: u32 = 0x300_0000;
    pub const EXCEPTION_WITH_FULL_DATA: u32 = 0x700_0000;
    /// A message that cannot be delivered is discarded, and not dead-lettered.
    pub const DISCARD_MSG: u32 = 0x800_0000;
    /// Every option for a report that a queue manager makes.
    pub const GENERATED: u32 =
        COA_WITH_FULL_DATA | COD_WITH_FULL_DATA | EXPIRATION_WITH_FULL_DATA | EXCEPTION_WITH_FULL_DATA;
}

/// The standard values of [`Descriptor::feedback`](crate::Descriptor::feedback).
pub mod feedback {
    pub const NONE: u32 = 0;
    /// By convention, asks the application that gets it to end.
    pub const QUIT: u32 = 256;
    pub const EXPIRATION: u32 = 258;
    pub const COA: u32 = 259;
    pub const COD: u32 = 260;
    /// This and the next two say why a trigger monitor dead-lettered a trigger message.
    pub const APPL_CANNOT_BE_STARTED: u32 = 265;
    pub const TM_ERROR: u32 = 266;
    pub const APPL_TYPE_ERROR: u32 = 267;
    pub const PAN: u32 = 275;
    pub const NAN: u32 = 276;
    /// The values that applications may give their own meanings.
    pub const APPLICATION: std::ops::RangeInclusive<u32> = 65_536..=999_999_999;
}
