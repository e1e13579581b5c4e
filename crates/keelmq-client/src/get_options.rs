//! How a queue is opened for gets, and what a get asks for.

use std::time::Duration;

use keelmq_model::{Access, Id, Marking, Token};

/// How to open a queue for input, or for browsing.
#[derive(Clone, Debug)]
pub struct OpenOptions {
    pub access: Access,
    /// Messages delivered ahead of the application, up to 4096. Other consumers cannot have them meanwhile, unless
    /// the handle only browses.
    pub read_ahead: u32,
    /// The handle sees only the messages that this selects. Blank selects all.
    pub selector: String,
    /// A handle that is open for input may browse too.
    pub browse: bool,
    /// It browses, and shares marks with the queue's other handles that co-operate.
    pub cooperative: bool,
}

impl Default for OpenOptions {
    fn default() -> Self {
        Self { access: Access::Input, read_ahead: 0, selector: String::new(), browse: false, cooperative: false }
    }
}

impl OpenOptions {
    pub fn shared(self) -> Self {
        Self { access: Access::InputShared, ..self }
    }

    pub fn exclusive(self) -> Self {
        Self { access: Access::InputExclusive, ..self }
    }

    pub fn read_ahead(self, messages: u32) -> Self {
        Self { read_ahead: messages, ..self }
    }

    pub fn selector(self, selector: impl Into<String>) -> Self {
        Self { selector: selector.into(), ..self }
    }

    /// The handle cannot get, and does not count as a consumer.
    pub fn browse_only(self) -> Self {
        Self { access: Access::Browse, ..self }
    }

    pub fn and_browse(self) -> Self {
        Self { browse: true, ..self }
    }

    pub fn cooperative(self) -> Self {
        Self { cooperative: true, ..self }
    }
}

/// Which message a browse shows.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Browse {
    First,
    /// The one behind the cursor, which starts before the first message.
    Next,
    UnderCursor,
}

/// How a message's properties arrive.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Properties {
    /// In the descriptor, unless the queue has `PROPCTL(FORCE)`.
    #[default]
    InDescriptor,
    /// As the queue's `PROPCTL` says for a program without a message handle.
    AsQueue,
    /// In an MQRFH2 header, if one of them is in a folder that JMS uses.
    Compatible,
    /// In an MQRFH2 header.
    InHeader,
    /// Wherever the queue has them, whatever its `PROPCTL` says.
    AsStored,
    None,
}

/// Which message to get, and how long to wait for it. The default takes any, and waits for ever.
///
/// A handle with read-ahead takes only `wait`, `properties` and `convert`, unless it only browses.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct GetOptions {
    pub wait: Option<Duration>,
    pub message_id: Id,
    pub correlation_id: Id,
    pub group_id: Id,
    pub sequence_number: Option<u32>,
    pub offset: Option<u32>,
    /// From [`Input::token`](crate::Input::token), of any handle on the queue.
    pub token: Option<Token>,
    /// Gets the message that was last browsed. It does not wait, and ignores the ids.
    pub under_cursor: bool,
    /// Starts only at the beginning of a group, and finishes that group before any other.
    pub logical_order: bool,
    /// Joins the segments of a message.
    pub complete_message: bool,
    /// Starts a group only when all of it is there.
    pub all_messages: bool,
    /// Starts a segmented message only when all of it is there.
    pub all_segments: bool,
    /// A browse hides its message from other handles, until this one's next browse.
    pub lock: bool,
    /// A browse marks its message.
    pub mark: Marking,
    /// A browse passes over messages that are marked for this handle.
    pub unmarked: bool,
    pub properties: Properties,
    /// A character set and an encoding, where 0 stands for UTF-8 and for little-endian.
    pub convert: Option<(u32, u32)>,
}

impl Default for GetOptions {
    fn default() -> Self {
        Self::ANY
    }
}

impl GetOptions {
    pub const ANY: Self = Self {
        wait: None,
        message_id: Id::NONE,
        correlation_id: Id::NONE,
        group_id: Id::NONE,
        sequence_number: None,
        offset: None,
        token: None,
        under_cursor: false,
        logical_order: false,
        complete_message: false,
        all_messages: false,
        all_segments: false,
        lock: false,
        mark: Marking::None,
        unmarked: false,
        properties: Properties::InDescriptor,
        convert: None,
    };

    pub const fn wait(self, wait: Duration) -> Self {
        Self { wait: Some(wait), ..self }
    }

    pub const fn message_id(self, id: Id) -> Self {
        Self { message_id: id, ..self }
    }

    pub const fn correlation_id(self, id: Id) -> Self {
        Self { correlation_id: id, ..self }
    }

    pub const fn group_id(self, id: Id) -> Self {
        Self { group_id: id, ..self }
    }

    pub const fn sequence_number(self, number: u32) -> Self {
        Self { sequence_number: Some(number), ..self }
    }

    pub const fn offset(self, offset: u32) -> Self {
        Self { offset: Some(offset), ..self }
    }

    pub const fn token(self, token: Token) -> Self {
        Self { token: Some(token), ..self }
    }

    pub const fn under_cursor(self) -> Self {
        Self { under_cursor: true, ..self }
    }

    pub const fn logical_order(self) -> Self {
        Self { logical_order: true, ..self }
    }

    pub const fn complete_message(self) -> Self {
        Self { complete_message: true, ..self }
    }

    pub const fn all_messages(self) -> Self {
        Self { all_messages: true, ..self }
    }

    pub const fn all_segments(self) -> Self {
        Self { all_segments: true, ..self }
    }

    pub const fn lock(self) -> Self {
        Self { lock: true, ..self }
    }

    pub const fn mark(self, mark: Marking) -> Self {
        Self { mark, ..self }
    }

    pub const fn unmarked(self) -> Self {
        Self { unmarked: true, ..self }
    }

    pub const fn properties(self, properties: Properties) -> Self {
        Self { properties, ..self }
    }

    pub const fn convert(self, character_set: u32, encoding: u32) -> Self {
        Self { convert: Some((character_set, encoding)), ..self }
    }

    /// Without what has no say in which message comes.
    pub(crate) fn choice(&self) -> Self {
        Self { wait: None, properties: Properties::InDescriptor, convert: None, ..*self }
    }

    pub(crate) fn chooses(&self) -> bool {
        self.choice() != Self::ANY
    }
}

impl From<Duration> for GetOptions {
    fn from(wait: Duration) -> Self {
        Self::ANY.wait(wait)
    }
}
