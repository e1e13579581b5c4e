use crate::operation::Action;
use crate::request::Call;
use crate::{Disposal, Verb};

impl Call {
    /// Whether the session's logged outcome covers this call. Every other call can be repeated without harm.
    pub fn is_logged(&self) -> bool {
        match self {
            Self::Put(put) => !put.syncpoint,
            Self::Close(close) => close.disposal() != Disposal::Keep,
            Self::Commit(_) | Self::Backout(_) | Self::RequestRetained(_) => true,
            Self::Command(command) => !matches!(command.verb(), Verb::Display | Verb::Ping),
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
