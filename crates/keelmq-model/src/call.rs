use crate::operation::Action;
use crate::request::Call;
use crate::{Command, Disposal, ObjectKind, Verb};

impl Command {
    /// Whether it is answered with objects: a DISPLAY, or RESET QSTATS.
    pub fn is_listing(&self) -> bool {
        matches!((self.verb(), self.kind()), (Verb::Display, _) | (Verb::Reset, ObjectKind::QueueStatistics))
    }
}

impl Call {
    /// Whether the session's logged outcome covers this call. Every other call can be repeated without harm.
    pub fn is_logged(&self) -> bool {
        match self {
            Self::Put(put) => !put.syncpoint,
            Self::Close(close) => close.disposal() != Disposal::Keep,
            Self::Commit(_) | Self::Backout(_) | Self::RequestRetained(_) => true,
            Self::Command(command) => !command.is_listing() && command.verb() != Verb::Ping,
            Self::Operation(operation) => !matches!(operation.action, Some(Action::Inquire(_))),
            Self::Open(_)
            | Self::Get(_)
            | Self::Credit(_)
            | Self::Cancel(_)
            | Self::Unmark(_)
            | Self::Disconnect(_) => false,
        }
    }
}
