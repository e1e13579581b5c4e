//! The attribute table: what each kind of object has, what values it takes, and what KeelMQ does about them.

mod activity;
mod channels;
mod filter;
pub(crate) mod kinds;
mod manager;
mod monitoring;
mod numbered;
mod parameters;
mod queues;
mod rows;
mod security;
mod statuses;
mod tables;
#[cfg(test)]
mod tests;
mod topics;
mod values;

use std::fmt;

pub use filter::Condition;
pub use monitoring::*;
pub use numbered::{Form, Numbered, Words, number_of, numbered};
pub use parameters::{group, parameter, parameters, sets_attributes};
pub use security::{AUTHORITIES, SECRETS, is_secret};
pub use tables::table;

use crate::{Object, ObjectKind, Reason, Refusal, check_name};

/// The root of the topic tree, where `ASPARENT` ends.
pub const BASE_TOPIC: &str = "SYSTEM.BASE.TOPIC";
/// Where delayed messages wait.
pub const DELAY_QUEUE: &str = "SYSTEM.DDELAY.LOCAL.QUEUE";
pub const CLUSTER_TRANSMIT_QUEUE: &str = "SYSTEM.CLUSTER.TRANSMIT.QUEUE";
/// The initiation queue that starts channels.
pub const CHANNEL_INITIATION_QUEUE: &str = "SYSTEM.CHANNEL.INITQ";
/// Where the command server takes its requests.
pub const COMMAND_QUEUE: &str = "SYSTEM.ADMIN.COMMAND.QUEUE";
/// The model of the queues on which MQSC that was sent through channels is answered.
pub const MQSC_REPLY_MODEL: &str = "SYSTEM.MQSC.REPLY.QUEUE";
/// The audit trail.
pub const AUDIT_QUEUE: &str = "SYSTEM.AUDIT.QUEUE";
/// Where `keelmq file send` keeps its checkpoints.
pub const FILE_STATE_QUEUE: &str = "SYSTEM.KEELMQ.FILE.STATE";
/// Where copies, moves and loads note how far they have come.
pub const TOOL_STATE_QUEUE: &str = "SYSTEM.KEELMQ.TOOL.STATE";
/// The default of `DEADQ`.
pub const DEAD_LETTER_QUEUE: &str = "SYSTEM.DEAD.LETTER.QUEUE";
/// The default of `CONNAUTH`.
pub const DEFAULT_AUTHINFO: &str = "SYSTEM.DEFAULT.AUTHINFO.IDPWOS";
/// Where a stored subscription has its whole topic string, which outlasts the topic object that it began with.
pub const RESOLVED_TOPIC: &str = "RESOLVED";
/// The longest of [`Type::Items`].
const ITEM_BYTES: usize = 80;

#[derive(Clone, Copy, Debug)]
pub struct Attribute {
    pub keyword: &'static str,
    pub r#type: Type,
    pub default: Setting<'static>,
    pub standing: Standing,
    pub description: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `words` are allowed too, and each stands for its number.
    Integer {
        min: i64,
        max: i64,
        words: &'static [(&'static str, i64)],
    },
    /// At most so many bytes.
    Text {
        longest: usize,
    },
    /// The name of an object, or blank.
    Name,
    Choice(&'static [&'static str]),
    /// Up to `most` items with commas between them: some of the `words`, or any names if there are no words.
    List {
        words: &'static [&'static str],
        most: usize,
    },
    /// Up to `most` users, groups or addresses, with commas between them.
    Items {
        most: usize,
    },
    /// `YES` or `NO`, which MQSC writes as the bare keyword, or the keyword after `NO`.
    Flag,
}

/// What KeelMQ does about an attribute. The texts say why.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Standing {
    Enforced,
    /// Information for people and applications, which asks nothing of the queue manager.
    Stored,
    /// Read-only.
    Status,
    /// Accepted and stored, with a notice.
    NoMeaning(&'static str),
    /// Any value but the default is refused.
    Unsupported(&'static str),
}

/// A borrowed [`Value`](crate::Value).
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Setting<'a> {
    Integer(i64),
    Text(&'a str),
}

/// A value that does not fit its attribute's type.
#[derive(Debug, thiserror::Error)]
pub enum InvalidValue {
    #[error("{keyword} has {length} bytes, and the limit is {longest}")]
    TooLong { keyword: &'static str, length: usize, longest: usize },
    #[error("{0} cannot contain control characters")]
    ControlCharacter(&'static str),
    #[error("in {0}, {1}")]
    Name(&'static str, String),
    #[error("{0} takes {1}")]
    Mismatch(&'static str, Type),
}

pub fn find(kind: ObjectKind, keyword: &str) -> Option<&'static Attribute> {
    let rows = table(kind);
    rows.binary_search_by_key(&keyword, |row| row.keyword).ok().map(|index| &rows[index])
}

/// [`find`], for a keyword from outside.
pub fn lookup(kind: ObjectKind, keyword: &str) -> Result<&'static Attribute, Refusal> {
    find(kind, keyword).ok_or_else(|| {
        // Refusals are logged, so they never repeat much of what was sent.
        Reason::SELECTOR_ERROR.because(format!("the {} has no attribute {:?}", kind.noun(), format!("{keyword:.32}")))
    })
}

impl Attribute {
    /// Checks a value against the type, and drops blanks that mean nothing.
    pub fn check<'a>(&self, setting: Setting<'a>) -> Result<Setting<'a>, InvalidValue> {
        let keyword = self.keyword;
        let fits = match (self.r#type, setting) {
            (Type::Integer { min, max, .. }, Setting::Integer(number)) => (min..=max).contains(&number),
            (_, Setting::Integer(_)) => false,
            (Type::Integer { words, .. }, Setting::Text(text)) => words.iter().any(|word| word.0 == text),
            (Type::Choice(words), Setting::Text(text)) => words.contains(&text),
            (Type::Flag, _) => setting == Setting::flag(true) || setting == Setting::flag(false),
            (
                Type::Text { .. } | Type::Name | Type::List { words: [], .. } | Type::Items { .. },
                Setting::Text(text),
            ) if text.bytes().all(|byte| byte == b' ') => {
                return Ok(Setting::Text(""));
            }
            (Type::Text { longest }, Setting::Text(text)) => {
                if text.len() > longest {
                    return Err(InvalidValue::TooLong { keyword, length: text.len(), longest });
                }
                if text.contains(char::is_control) {
                    return Err(InvalidValue::ControlCharacter(keyword));
                }
                true
            }
            (Type::List { most, .. } | Type::Items { most }, Setting::Text(text))
                if text.split(',').nth(most).is_some() =>
            {
                false
            }
            (Type::Items { .. }, Setting::Text(text)) => text
                .split(',')
                .all(|item| (1..=ITEM_BYTES).contains(&item.len()) && item.bytes().all(|byte| byte.is_ascii_graphic())),
            (Type::List { words: [], .. }, Setting::Text(text)) => {
                text.split(',').try_for_each(check_name).map_err(|cause| InvalidValue::Name(keyword, cause))?;
                true
            }
            (Type::List { words, .. }, Setting::Text(text)) => text.split(',').all(|item| words.contains(&item)),
            (Type::Name, Setting::Text(text)) => {
                let name = text.trim_end_matches(' ');
                check_name(name).map_err(|cause| InvalidValue::Name(keyword, cause))?;
                return Ok(Setting::Text(name));
            }
        };
        if fits { Ok(setting) } else { Err(InvalidValue::Mismatch(keyword, self.r#type)) }
    }

    /// Decides whether a command may set this value, and gives it as it is to be stored.
    pub fn admit<'a>(&self, setting: Setting<'a>) -> Result<Setting<'a>, Refusal> {
        let keyword = self.keyword;
        if self.standing == Standing::Status {
            return Err(Reason::ATTR_VALUE_ERROR.because(format!("{keyword} is read-only")));
        }
        let setting = self.check(setting).map_err(|invalid| Reason::ATTR_VALUE_ERROR.because(invalid.to_string()))?;
        match self.standing {
            Standing::Unsupported(why) if setting != self.default => {
                let detail = format!("{why}, so only {} is supported", self.default_parameter());
                Err(Reason::FUNCTION_NOT_SUPPORTED.because(detail))
            }
            Standing::Enforced if keyword == "SSLCIPH" && needs_tls_13(setting.text()) => {
                let detail =
                    "a channel cannot insist on TLS 1.3, though it is preferred; use SSLCIPH(ANY_TLS12_OR_HIGHER)";
                Err(Reason::FUNCTION_NOT_SUPPORTED.because(detail))
            }
            _ if keyword == "PUTAUT" && ["ONLYMCA", "ALTMCA"].contains(&setting.text()) => {
                Err(Reason::FUNCTION_NOT_SUPPORTED
                    .because("ONLYMCA and ALTMCA are for z/OS; use PUTAUT(DEF) or PUTAUT(CTX)"))
            }
            _ => Ok(setting),
        }
    }

    /// What to tell someone who has given this attribute this value.
    pub fn notice(&self, setting: Setting<'_>) -> Option<String> {
        const SIGN_IN: &str =
            "a member that has a certificate still needs a certificate or a password from every caller";
        let keyword = self.keyword;
        Some(match (self.standing, keyword, setting.text()) {
            (Standing::NoMeaning(why), ..) => format!("{keyword} is stored but has no meaning here: {why}"),
            (Standing::Enforced, "CHLAUTH", "DISABLED") | (Standing::Enforced, "CONNAUTH", "") | (Standing::Enforced, "CHCKCLNT" | "CHCKLOCL", "NONE") => {
                format!("{keyword} does not turn sign-in off: {SIGN_IN}, and a password that is offered is checked")
            }
            (Standing::Enforced, "MCAUSER", user) if !user.is_empty() => format!("MCAUSER does not replace sign-in: {SIGN_IN}"),
            (Standing::Enforced, "SSLCIPH", "") => "a blank SSLCIPH does not turn TLS off at a member that has a certificate".into(),
            (Standing::Enforced, "SSLCIPH", _) => {
                "SSLCIPH means TLS 1.2 or better, whichever cipher it names; the channel runs only at a member that has a certificate".into()
            }
            _ => return None,
        })
    }

    /// The value that a stored object has.
    pub fn of<'a>(&self, object: &'a Object) -> Setting<'a> {
        object.get(self.keyword).unwrap_or(self.default)
    }

    /// Turns a word such as `DEFAULT` into the number that it stands for.
    pub fn resolve<'a>(&self, setting: Setting<'a>) -> Setting<'a> {
        match self.r#type {
            Type::Integer { words, .. } => {
                let word = words.iter().find(|word| setting == Setting::Text(word.0));
                word.map_or(setting, |word| Setting::Integer(word.1))
            }
            _ => setting,
        }
    }

    /// The default as a command would set it.
    pub fn default_parameter(&self) -> String {
        self.written(if self.default == Setting::Text("") { Setting::Text("' '") } else { self.default })
    }

    /// As DISPLAY shows it: `MAXDEPTH(10)`, `DESCR( )`, `NOSHARE`.
    pub fn written(&self, setting: Setting<'_>) -> String {
        match self.r#type {
            Type::Flag if setting == Setting::flag(true) => self.keyword.into(),
            Type::Flag => format!("NO{}", self.keyword),
            _ => format!("{}({setting})", self.keyword),
        }
    }
}

fn needs_tls_13(cipher: &str) -> bool {
    let cipher = cipher.trim().to_ascii_uppercase();
    ["ANY_TLS13", "TLS_AES_", "TLS_CHACHA20_"].iter().any(|start| cipher.starts_with(start))
}

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer { min, max, words } => {
                write!(formatter, "{min} to {max}")?;
                let last = words.len().saturating_sub(1);
                let mut words = words.iter().enumerate();
                words.try_for_each(|(index, word)| {
                    write!(formatter, ", {}{}", if index == last { "or " } else { "" }, word.0)
                })
            }
            Self::List { words: [], most } => write!(formatter, "up to {most} names"),
            Self::Items { most: 1 } => formatter.write_str("one word"),
            Self::Items { most } => write!(formatter, "up to {most} words"),
            Self::List { words, .. } if words == AUTHORITIES => {
                formatter.write_str("a list of authorities, such as PUT,GET")
            }
            Self::List { words, most } => write!(formatter, "up to {most} of {}", words.join(", ")),
            Self::Text { longest } => write!(formatter, "text of up to {longest} bytes"),
            Self::Name => formatter.write_str("a name"),
            Self::Choice([others @ .., last]) if !others.is_empty() => {
                write!(formatter, "{} or {last}", others.join(", "))
            }
            Self::Choice(words) => formatter.write_str(&words.concat()),
            Self::Flag => formatter.write_str("YES or NO"),
        }
    }
}
