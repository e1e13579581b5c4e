//! `setmqaut` and `dspmqaut`, as SET AUTHREC and DISPLAY ENTAUTH.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Write};

use anyhow::Result;
use keelmq_access::{Authority, ObjectType};
use keelmq_client::blocking::Session;
use keelmq_model::{CLASS_PROFILE, Command, ObjectKind, Reason, Refusal, Verb};

use super::{EXIT_BAD_ARGUMENTS, EXIT_UNEXPECTED, EXIT_UNKNOWN_QUEUE_MANAGER, TYPES, UNKNOWN_QUEUE_MANAGER};
use crate::{Connect, plain};

/// As dspmqaut lists them.
const ORDER: &str = "get browse put inq set connect altusr crt dlt chg dsp passid passall setid setall clr ctrl ctrlx \
                     pub sub resume system";

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The same as --qmgr
    #[arg(short = 'm', value_name = "NAME", conflicts_with = "wanted_qmgr")]
    qmgr: Option<String>,
    /// The object, or a profile with * or ?. The queue manager needs none
    #[arg(short = 'n', value_name = "PROFILE")]
    profile: Option<String>,
    /// The type of object, such as qmgr, queue or topic
    #[arg(short = 't', value_name = "TYPE")]
    r#type: Option<String>,
    /// A user
    #[arg(short, value_name = "USER")]
    principal: Vec<String>,
    /// A group
    #[arg(short, value_name = "GROUP")]
    group: Vec<String>,
    /// The authority service, of which KeelMQ has only its own
    #[arg(short, value_name = "NAME")]
    service: Option<String>,
    #[command(flatten)]
    connect: Connect,
}

#[derive(clap::Args)]
pub(crate) struct SetArguments {
    /// What to grant and revoke, from left to right, such as -all +put +inq; or -remove, which deletes the record
    #[arg(value_name = "+AUTHORITY|-AUTHORITY")]
    changes: Vec<String>,
    #[command(flatten)]
    target: Arguments,
}

/// An exit code with its message.
struct Failure(u8, String);

impl From<Refusal> for Failure {
    fn from(refusal: Refusal) -> Self {
        let (code, start) = match refusal.reason() {
            Reason::Q_MGR_NAME_ERROR => (EXIT_UNKNOWN_QUEUE_MANAGER, UNKNOWN_QUEUE_MANAGER),
            Reason::HOST_NOT_AVAILABLE | Reason::Q_MGR_NOT_AVAILABLE | Reason::RECONNECT_TIMED_OUT => {
                (40, "AMQ7028E: The queue manager is not available for use.")
            }
            Reason::NOT_AUTHORIZED => (119, "AMQ7077E: You are not authorized to perform the requested operation."),
            Reason::UNKNOWN_OBJECT_NAME => (133, "AMQ7085E: Object not found."),
            Reason::OBJECT_NAME_ERROR | Reason::ATTR_VALUE_ERROR | Reason::OPTIONS_ERROR => {
                (EXIT_BAD_ARGUMENTS, "AMQ7024E: Arguments supplied to a command are not valid.")
            }
            _ => (EXIT_UNEXPECTED, "AMQ7047E: An unexpected error was encountered by a command."),
        };
        Self(code, format!("{start} ({refusal})"))
    }
}

/// Whether a word of setmqaut's command line grants or revokes.
pub(super) fn is_change(word: &OsStr) -> bool {
    matches!(word.as_encoded_bytes(), [b'+', ..] | [b'-', b'A'..=b'Z' | b'a'..=b'z', _, ..])
}

/// Each returns the exit code.
pub(crate) fn set(arguments: &SetArguments) -> Result<u8> {
    conclude(arguments.command().and_then(|command| {
        arguments.target.session()?.command(command)?;
        Ok("The setmqaut command completed successfully.\n".into())
    }))
}

pub(crate) fn display(arguments: &Arguments) -> Result<u8> {
    conclude(arguments.held())
}

fn conclude(outcome: Result<String, Failure>) -> Result<u8> {
    match outcome {
        Ok(text) => Ok(io::stdout().write_all(text.as_bytes()).map(|()| 0)?),
        Err(Failure(code, message)) => {
            eprintln!("{}", plain::escaped(&message));
            Ok(code)
        }
    }
}

impl SetArguments {
    fn command(&self) -> Result<Command, Failure> {
        let (r#type, mut command) = self.target.command(Verb::Set)?;
        let invalid = |cause: &str| Failure(151, format!("AMQ7097E: The authorization is not valid: {cause}."));
        match &self.changes[..] {
            [] => return Err(Failure(150, "AMQ7096E: An authorization, such as +put, is missing.".into())),
            [only] if only.eq_ignore_ascii_case("-remove") => {
                return Ok(Command { verb: Verb::Delete.into(), ignore_state: true, ..command });
            }
            _ => {}
        }
        let (mut added, mut removed) = (Authority::NONE, BTreeSet::from(["NONE".to_owned()]));
        for change in &self.changes {
            let word = change.strip_prefix(['+', '-']).filter(|word| !word.is_empty() && !word.contains(','));
            let word =
                word.ok_or_else(|| invalid(&format!("{change} is not + or - and one authority")))?.to_uppercase();
            let authority = Authority::parse(&word, r#type).map_err(|cause| invalid(&cause))?;
            // The queue manager revokes before it grants.
            if change.starts_with('+') {
                added = added | authority;
            } else {
                added = added - if word == "ALL" { Authority::EVERY } else { authority };
                removed.insert(word);
            }
        }
        command.attributes.insert("AUTHADD".into(), added.to_string().into());
        command.attributes.insert("AUTHRMV".into(), Vec::from_iter(removed).join(",").into());
        Ok(command)
    }
}

impl Arguments {
    fn command(&self, verb: Verb) -> Result<(ObjectType, Command), Failure> {
        let fail = |code, message: &str| Failure(code, message.into());
        let word = self.r#type.as_ref().ok_or_else(|| fail(147, "AMQ7093E: The object type (-t) is missing."))?;
        let r#type = super::object_type(word).ok_or_else(|| fail(148, &format!("AMQ7094E: -t takes {TYPES}.")))?;
        if r#type != ObjectType::QueueManager && self.profile.is_none() {
            return Err(fail(146, "AMQ7092E: The object name (-n) is missing."));
        } else if self.principal.is_empty() && self.group.is_empty() {
            return Err(fail(149, "AMQ7095E: The entity name (-p or -g) is missing."));
        }
        let parameters = [
            ("OBJTYPE", r#type.word().into()),
            ("PRINCIPAL", self.principal.join(",")),
            ("GROUP", self.group.join(",")),
            ("SERVCOMP", self.service.clone().unwrap_or_default()),
        ];
        let given = parameters.into_iter().filter(|(_, value)| !value.is_empty());
        let command = Command {
            verb: verb.into(),
            kind: ObjectKind::AuthorityRecord.into(),
            name: self.profile.clone().unwrap_or_default(),
            attributes: given.map(|(keyword, value)| (keyword.into(), value.into())).collect(),
            ..Command::default()
        };
        Ok((r#type, command))
    }

    fn session(&self) -> Result<Session, Failure> {
        let options = self.connect.reporting_options_for(self.qmgr.as_deref());
        let options = options.map_err(|error| Failure(EXIT_BAD_ARGUMENTS, format!("keelmq: {error:#}")))?;
        Ok(Session::connect_with(options.administrative())?)
    }

    /// What dspmqaut prints.
    fn held(&self) -> Result<String, Failure> {
        let (r#type, mut command) = self.command(Verb::Display)?;
        let [entity] = &[&self.principal[..], &self.group].concat()[..] else {
            return Err(Reason::OPTIONS_ERROR.because("give one -p or one -g").into());
        };
        let session = self.session()?;
        let name = self.profile.clone().unwrap_or_else(|| session.queue_manager());
        // A profile is no object, so only its own record says anything about it.
        let is_profile = name.contains(['*', '?']) || name.eq_ignore_ascii_case(CLASS_PROFILE);
        if is_profile {
            command.attributes.insert("MATCH".into(), "EXACT".into());
        } else {
            command.set_kind(ObjectKind::EntityAuthority);
        }
        let records = match session.command(command) {
            Err(refusal) if is_profile && refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => Vec::new(),
            records => records?,
        };
        if !is_profile {
            check_exists(&session, r#type, &name)?;
        }
        let is_held =
            |word: &&str| records.iter().flat_map(|it| it.list("AUTHLIST")).any(|it| it.eq_ignore_ascii_case(word));
        let lines: String = ORDER.split(' ').filter(is_held).map(|word| format!("\t{word}\n")).collect();
        Ok(plain::escaped(&format!("Entity {entity} has the following authorizations for object {name}:"))
            + "\n"
            + &lines)
    }
}

/// Whoever may not display the object is not told whether it exists.
fn check_exists(session: &Session, r#type: ObjectType, name: &str) -> Result<(), Refusal> {
    use ObjectKind::*;
    let kinds = [Queue, Channel, ClientConnectionChannel, Namelist, Process, Topic, AuthInfo];
    let Some(kind) = kinds.into_iter().find(|kind| ObjectType::of(*kind) == Some(r#type)) else { return Ok(()) };
    let mut display =
        Command { verb: Verb::Display.into(), kind: kind.into(), name: name.into(), ..Command::default() };
    display.attributes.extend(matches!(kind, Queue | Topic).then(|| ("CLUSINFO".into(), true.into())));
    match session.command(display) {
        Err(refusal) if refusal.reason() == Reason::UNKNOWN_OBJECT_NAME => {
            Err(refusal.reason().because(format!("there is no {} {name}", kind.noun())))
        }
        _ => Ok(()),
    }
}
