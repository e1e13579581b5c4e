use std::io;

/// Why the log failed, or refused a call.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum LogError {
    /// Data that was synced is wrong or missing. Only another member's copy can repair it.
    #[error("recovery log file {file} is damaged at offset {offset}: {what}")]
    Damaged { file: String, offset: u64, what: String },
    /// The operating system reported an error.
    #[error("cannot {action}: {message}")]
    Io { action: String, kind: io::ErrorKind, message: String },
    /// A newer release wrote the log.
    #[error("recovery log has format {found}, but this release reads only format {supported}")]
    NewerFormat { found: u32, supported: u32 },
    /// The call broke a rule of the API, and changed nothing.
    #[error("invalid use of the recovery log: {0}")]
    Invalid(String),
    /// [`Log::close`](crate::Log::close) was called.
    #[error("recovery log is closed")]
    Closed,
}

impl LogError {
    pub(crate) fn damaged(file: &str, offset: u64, what: impl Into<String>) -> Self {
        Self::Damaged { file: file.to_owned(), offset, what: what.into() }
    }

    /// For `map_err`: names what was being done, and to which file.
    pub(crate) fn io<'a>(verb: &'a str, file: &'a str) -> impl FnOnce(io::Error) -> Self + 'a {
        move |error| Self::Io {
            action: format!("{verb} recovery log {file}"),
            kind: error.kind(),
            message: error.to_string(),
        }
    }
}
