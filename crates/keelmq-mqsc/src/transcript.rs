//! Output in `runmqsc`'s layout, which people's scripts parse.

use keelmq_model::attributes::{self, Setting};
use keelmq_model::{Command, Object, ObjectKind, Reason, Refusal, Verb};

use crate::error::{SyntaxError, printable};
use crate::{Action, Statement, wording};

/// The exit code when the queue manager cannot be reached, or the script cannot be read.
pub const EXIT_COULD_NOT_RUN: u8 = 20;
const EXIT_SOME_FAILED: u8 = 10;

/// KeelMQ's own id, for what `runmqsc` never has to say.
const NOTICE: &str = "KMQ0001I";
/// `runmqsc`'s id for an error that has no other.
const OTHER_ERROR: &str = "AMQ8101E";
const NOT_AVAILABLE: &str = "AMQ8146E";
const NO_QUEUE_MANAGER: &str = "AMQ8118E";
const COLUMN: usize = 40;

/// Words one run of a script. Every text that it gives is empty or ends in a newline, and is safe for a terminal.
#[derive(Debug, Default)]
pub struct Transcript {
    queue_manager: String,
    echo: bool,
    read: usize,
    invalid: usize,
    failed: usize,
    unreachable: bool,
}

impl Transcript {
    pub fn new(queue_manager: impl Into<String>, echo: bool) -> Self {
        Self { queue_manager: queue_manager.into(), echo, ..Self::default() }
    }

    pub fn opening(&self) -> String {
        let version = env!("CARGO_PKG_VERSION");
        format!("KeelMQ {version}\nStarting MQSC for queue manager {}.\n\n\n", printable(&self.queue_manager))
    }

    /// What to show before a statement is run. Empty if echo is off.
    pub fn echo(&mut self, statement: &Statement) -> String {
        if !self.echo {
            return String::new();
        }
        let mut number = (statement.action != Action::Comment).then(|| (self.read + 1).to_string());
        let lines = statement.source.lines();
        lines.map(|line| format!("{:>6} : {}\n", number.take().unwrap_or_default(), printable(line))).collect()
    }

    /// Counts a statement, and says how it went. `result` is `None` if nothing was run.
    pub fn outcome(&mut self, statement: &Statement, result: Option<Result<Vec<Object>, Refusal>>) -> String {
        let text = match (&statement.action, result) {
            (Action::Comment | Action::End, _) => return String::new(),
            (Action::Invalid(error), _) => {
                self.invalid += 1;
                syntax_error(error)
            }
            (Action::Unsupported(why), _) => self.refused(&Reason::FUNCTION_NOT_SUPPORTED.because(why)),
            (Action::NoMeaning(why), _) => message(NOTICE, why),
            (Action::Run(_), Some(Err(refusal))) => self.refused(&refusal),
            (Action::Run(command), Some(Ok(objects))) => done(command, &objects) + &notices(command),
            (Action::Run(command), None) => notices(command),
        };
        self.read += 1;
        text
    }

    pub fn closing(&self) -> String {
        let read = match self.read {
            0 => "No MQSC commands read.".into(),
            1 => "One MQSC command read.".into(),
            count => format!("{count} MQSC commands read."),
        };
        let invalid = match self.invalid {
            0 => "No commands have a syntax error.".into(),
            1 => "One command has a syntax error.".into(),
            count => format!("{count} commands have a syntax error."),
        };
        let failed = match self.failed {
            0 => "All valid MQSC commands were processed.".into(),
            1 => "One valid MQSC command could not be processed.".into(),
            count => format!("{count} valid MQSC commands could not be processed."),
        };
        format!("{read}\n{invalid}\n{failed}\n")
    }

    /// 0 if all went well, 10 if a command failed, and 20 if the queue manager was lost.
    pub fn exit_code(&self) -> u8 {
        match self.invalid + self.failed {
            0 => 0,
            _ if self.unreachable => EXIT_COULD_NOT_RUN,
            _ => EXIT_SOME_FAILED,
        }
    }

    fn refused(&mut self, refusal: &Refusal) -> String {
        let id = match refusal.reason() {
            Reason::UNKNOWN_OBJECT_NAME | Reason::UNKNOWN_CHANNEL_NAME => "AMQ8147E",
            Reason::OBJECT_ALREADY_EXISTS => "AMQ8150E",
            Reason::CHLAUTH_ALREADY_EXISTS => "AMQ8883E",
            Reason::CHLAUTH_NOT_FOUND => "AMQ8884E",
            Reason::OBJECT_WRONG_TYPE => "AMQ8151E",
            Reason::CHL_STATUS_NOT_FOUND => "AMQ8420I",
            Reason::OBJECT_IN_USE => "AMQ8148E",
            Reason::Q_NOT_EMPTY => "AMQ8143E",
            Reason::NOT_AUTHORIZED => "AMQ8135E",
            Reason::ATTR_VALUE_ERROR => "AMQ8425E",
            Reason::FILTER_ERROR => "AMQ8569E",
            Reason::Q_MGR_NAME_ERROR => NO_QUEUE_MANAGER,
            Reason::CONNECTION_BROKEN
            | Reason::HCONN_ERROR
            | Reason::HOST_NOT_AVAILABLE
            | Reason::Q_MGR_NOT_AVAILABLE
            | Reason::RECONNECT_TIMED_OUT => NOT_AVAILABLE,
            _ => OTHER_ERROR,
        };
        self.failed += 1;
        self.unreachable |= id == NOT_AVAILABLE || id == NO_QUEUE_MANAGER;
        message(id, &refusal.to_string())
    }
}

/// One line, as a sentence.
fn message(id: &str, text: &str) -> String {
    let mut text = printable(text);
    if let Some(first) = text.get_mut(..1) {
        first.make_ascii_uppercase();
    }
    format!("{id}: {text}{}\n", if text.ends_with('?') { "" } else { "." })
}

fn syntax_error(error: &SyntaxError) -> String {
    let span = &error.fault.span;
    let (before, fault) = (printable(&error.text[..span.start]), printable(&error.text[span.clone()]));
    format!(
        "AMQ8405I: Syntax error detected at or near end of command segment below:-\n{before}{fault}\n{}{}\n{}",
        " ".repeat(before.chars().count()),
        "^".repeat(fault.chars().count().max(1)),
        message(error.fault.id, &error.to_string())
    )
}

fn done(command: &Command, objects: &[Object]) -> String {
    if command.verb() == Verb::Display {
        return objects.iter().map(details).collect();
    }
    let (id, text) = wording::done(command.verb(), command.kind());
    message(id, &text)
}

fn notices(command: &Command) -> String {
    if !attributes::sets_attributes(command.verb(), command.kind()) {
        return String::new();
    }
    let notices = command
        .attributes
        .iter()
        .filter_map(|(keyword, value)| attributes::find(command.kind(), keyword)?.notice(Setting::of(value)?));
    notices.map(|notice| message(NOTICE, &notice)).collect()
}

fn details(object: &Object) -> String {
    if object.kind() == ObjectKind::ChannelRule && object.get("TYPE").is_none() {
        let user = object.text("MCAUSER");
        return message(
            "AMQ9783I",
            &format!("no record applies, so the channel's MCAUSER('{user}') or the caller's own user does"),
        );
    }
    let (id, heading, name_keyword) = wording::heading(object.kind());
    let mut text = message(id, heading);
    let mut fields = vec![format!("{name_keyword}({})", Setting::Text(&object.name))];
    // The type comes straight after the name.
    let type_keyword = match object.kind() {
        ObjectKind::AuthInfo => "AUTHTYPE",
        ObjectKind::ChannelRule => "TYPE",
        _ => "CHLTYPE",
    };
    let r#type = object.kind().type_attribute().or_else(|| Some((type_keyword, object.get(type_keyword)?.text())));
    fields.extend(r#type.map(|(keyword, word)| format!("{keyword}({word})")));
    let is_shown = |keyword: &str| keyword == name_keyword || r#type.is_some_and(|r#type| r#type.0 == keyword);
    for keyword in object.attributes.keys().filter(|keyword| !is_shown(keyword)) {
        let setting = object.get(keyword).unwrap_or(Setting::Text(""));
        // A newer queue manager may have attributes that this table lacks.
        let row = attributes::find(object.kind(), keyword);
        fields.push(row.map_or_else(|| format!("{keyword}({setting})"), |row| row.written(setting)));
    }
    fields.sort_by_key(|field| field.starts_with("AUTHLIST("));
    let fits = |field: &String| field.chars().count() < COLUMN - 1;
    let mut fields = fields.iter().map(|field| printable(field)).peekable();
    while let Some(first) = fields.next() {
        text += &match fields.next_if(|second| fits(&first) && fits(second)) {
            Some(second) => format!("   {first:COLUMN$}{second}\n"),
            None => format!("   {first}\n"),
        };
    }
    text
}
