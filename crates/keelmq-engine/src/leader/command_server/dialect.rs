//! The two languages of a request: its command, and the replies to what came of that.

use keelmq_model::{Command, Message, Object, ObjectKind, Reason, Refusal};
use keelmq_mqsc::{Action, Report, Statement};
use keelmq_pcf::command::{self, Fault, Request, Translation};
use keelmq_pcf::numbers::*;
use keelmq_pcf::{Header, Parameters, Pcf, escape};

use crate::leader::place::Parcel;

pub(super) enum Dialect {
    Pcf(Translation),
    Mqsc(Statement),
    /// With the code in its header, if it has one.
    Garbled(i32, Fault),
}

impl Dialect {
    /// `fault` is what was found wrong with it when it was put.
    pub(super) fn of(
        parcel: &Parcel,
        fault: Option<Fault>,
        kind_of: impl Fn(ObjectKind, &str) -> Option<ObjectKind>,
    ) -> Self {
        let message = Message { descriptor: Some(parcel.descriptor.clone()), body: parcel.message.shared_body() };
        let read = || match Request::new(&Pcf::read(&message)?, kind_of)? {
            Request::Translated(translation) => Ok(Self::Pcf(translation)),
            Request::Escape(text) => {
                let mut statements = keelmq_mqsc::statements(&text).into_iter().filter(Statement::is_command);
                match (statements.next(), statements.next()) {
                    (Some(statement), None) => Ok(Self::Mqsc(statement)),
                    _ => Err(Reason::COMMAND_FAILED.because("an escape holds exactly one MQSC command").into()),
                }
            }
        };
        let code = || Header::read(&message).map_or(MQCMD_NONE, |header| header.command);
        fault.map_or_else(read, Err).unwrap_or_else(|fault| Self::Garbled(code(), fault))
    }

    pub(super) fn command(&self) -> Option<&Command> {
        match self {
            Self::Pcf(translation) => Some(&translation.command),
            Self::Mqsc(Statement { action: Action::Run(command), .. }) => Some(command),
            Self::Mqsc(_) | Self::Garbled(..) => None,
        }
    }

    pub(super) fn lists_names(&self) -> bool {
        matches!(self, Self::Pcf(translation) if translation.lists_names())
    }

    /// For some of the objects that an inquiry has found.
    pub(super) fn replies(&mut self, objects: Vec<Object>) -> Vec<Pcf> {
        match self {
            Self::Pcf(translation) => translation.replies(objects),
            Self::Mqsc(statement) if !objects.is_empty() => escaped(&Report::new(statement, Some(Ok(objects)))),
            Self::Mqsc(_) | Self::Garbled(..) => Vec::new(),
        }
    }

    pub(super) fn last_replies(&self, result: Result<(), Refusal>) -> Vec<Pcf> {
        match self {
            Self::Pcf(translation) => translation.last_replies(result),
            Self::Mqsc(_) if result.is_ok() && self.command().is_some_and(Command::is_listing) => Vec::new(),
            Self::Mqsc(statement) => escaped(&Report::new(statement, Some(result.map(|()| Vec::new())))),
            Self::Garbled(code, fault) => command::failure(*code, fault),
        }
    }
}

fn escaped(report: &Report<'_>) -> Vec<Pcf> {
    let reason = report.reason().0 as i32;
    let reply = |text: &String| {
        let reply = Pcf::new(MQCFT_RESPONSE, MQCMD_ESCAPE, escape::parameters(text.trim_end()));
        reply.with_reason(if reason == 0 { MQCC_OK } else { MQCC_FAILED }, reason)
    };
    report.parts().iter().map(reply).collect()
}

/// A message is logged as it is, so one that has a password must never be put.
pub(super) fn check_secrets(pcf: &Pcf) -> Result<(), Refusal> {
    let has_password = |statement: &Statement| match &statement.action {
        // A comment has no `has_secret`, but its source is masked too.
        _ if !statement.has_secret => statement.source.contains("'********'"),
        Action::Run(command) => command.attributes.keys().any(|keyword| {
            keelmq_model::attributes::is_secret(keyword) && keyword != "PWHASH" && !command.text(keyword).is_empty()
        }),
        _ => true,
    };
    let escaped = pcf.parameters.iter().filter_map(|it| std::slice::from_ref(it).text(MQCACF_ESCAPE_TEXT));
    // Statements stop at an END, and the log would not.
    let mut statements = escaped.flat_map(|text| {
        let mut reader = keelmq_mqsc::Reader::default();
        let read: Vec<_> = text.lines().flat_map(|line| reader.push_line(line)).collect();
        read.into_iter().chain(reader.finish())
    });
    if command::has_secret(&pcf.parameters) || statements.any(|statement| has_password(&statement)) {
        return Err(Reason::FUNCTION_NOT_SUPPORTED.because(
            "a command message is written to disk, so it cannot have a password; give PWHASH, or connect with keelmq mqsc",
        ));
    }
    Ok(())
}
