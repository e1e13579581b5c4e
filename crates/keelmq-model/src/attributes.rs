//! The attribute table: what each kind of object has, what values it takes, and what KeelMQ does about them.

mod filter;
mod tables;
#[cfg(test)]
mod tests;

use std::fmt;

pub use filter::Condition;

use crate::{Object, ObjectKind, Reason, Refusal, Value, check_name, value};

/// The queue that gives DEFINE its defaults.
pub const DEFAULT_LOCAL_QUEUE: &str = "SYSTEM.DEFAULT.LOCAL.QUEUE";
/// The default of `DEADQ`.
pub const DEAD_LETTER_QUEUE: &str = "SYSTEM.DEAD.LETTER.QUEUE";

#[derive(Debug)]
pub struct Attribute {
    pub keyword: &'static str,
    pub r#type: Type,
    pub default: Setting<'static>,
    pub standing: Standing,
    pub description: &'static str,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Type {
    /// `word` is allowed too, and stands for its number.
    Integer {
        min: i64,
        max: i64,
        word: Option<(&'static str, i64)>,
    },
    /// At most so many bytes.
    Text {
        longest: usize,
    },
    /// The name of an object, or blank.
    Name,
    Choice(&'static [&'static str]),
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
    /// A restriction that KeelMQ lacks. Turning it on is refused, and turning it off gets a notice.
    Unrestricted(&'static str),
}

/// A borrowed [`Value`].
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

/// The attributes of a kind of object, sorted by keyword.
pub fn table(kind: ObjectKind) -> &'static [Attribute] {
    match kind {
        ObjectKind::Unspecified => &[],
        ObjectKind::QueueManager => tables::QUEUE_MANAGER,
        ObjectKind::LocalQueue => tables::LOCAL_QUEUE,
    }
}

pub fn find(kind: ObjectKind, keyword: &str) -> Option<&'static Attribute> {
    let rows = table(kind);
    rows.binary_search_by_key(&keyword, |row| row.keyword).ok().map(|index| &rows[index])
}

/// [`find`], for a keyword from outside.
pub fn lookup(kind: ObjectKind, keyword: &str) -> Result<&'static Attribute, Refusal> {
    find(kind, keyword).ok_or_else(|| {
        // Refusals are logged, so they never repeat much of what was sent.
        Reason::SELECTOR_ERROR.because(format!("a {} has no attribute {:?}", kind.noun(), format!("{keyword:.32}")))
    })
}

impl Attribute {
    /// Checks a value against the type, and drops blanks that mean nothing.
    pub fn check<'a>(&self, setting: Setting<'a>) -> Result<Setting<'a>, InvalidValue> {
        let keyword = self.keyword;
        let fits = match (self.r#type, setting) {
            (Type::Integer { min, max, .. }, Setting::Integer(number)) => (min..=max).contains(&number),
            (_, Setting::Integer(_)) => false,
            (Type::Integer { word, .. }, Setting::Text(text)) => word.is_some_and(|word| word.0 == text),
            (Type::Choice(words), Setting::Text(text)) => words.contains(&text),
            (Type::Flag, _) => setting == Setting::flag(true) || setting == Setting::flag(false),
            (Type::Text { .. } | Type::Name, Setting::Text(text)) if text.bytes().all(|byte| byte == b' ') => {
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
            Standing::Unsupported(why) | Standing::Unrestricted(why) if setting != self.default => {
                let detail = format!("{why}, so only {} is supported", self.default_parameter());
                Err(Reason::FUNCTION_NOT_SUPPORTED.because(detail))
            }
            _ => Ok(setting),
        }
    }

    /// What to tell someone who has set this attribute.
    pub fn notice(&self) -> Option<String> {
        match self.standing {
            Standing::NoMeaning(why) => Some(format!("{} is stored but has no meaning here: {why}", self.keyword)),
            Standing::Unrestricted(why) => Some(format!("{} is off already: {why}", self.keyword)),
            _ => None,
        }
    }

    /// The value that a stored object has.
    pub fn of<'a>(&self, object: &'a Object) -> Setting<'a> {
        object.get(self.keyword).unwrap_or(self.default)
    }

    /// Turns a word such as `DEFAULT` into the number that it stands for.
    pub fn resolve<'a>(&self, setting: Setting<'a>) -> Setting<'a> {
        match self.r#type {
            Type::Integer { word: Some((word, number)), .. } if setting == Setting::Text(word) => {
                Setting::Integer(number)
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

impl fmt::Display for Type {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Self::Integer { min, max, word: None } => write!(formatter, "{min} to {max}"),
            Self::Integer { min, max, word: Some((word, _)) } => write!(formatter, "{min} to {max}, or {word}"),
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

impl<'a> Setting<'a> {
    pub const fn flag(on: bool) -> Self {
        Self::Text(if on { "YES" } else { "NO" })
    }

    /// `None` if the value is of no known type.
    pub fn of(value: &'a Value) -> Option<Self> {
        Some(match value.value.as_ref()? {
            value::Value::Integer(number) => Self::Integer(*number),
            value::Value::Text(text) => Self::Text(text),
        })
    }

    /// Zero for text.
    pub fn integer(self) -> i64 {
        if let Self::Integer(number) = self { number } else { 0 }
    }

    /// Empty for an integer.
    pub fn text(self) -> &'a str {
        if let Self::Text(text) = self { text } else { "" }
    }
}

impl fmt::Display for Setting<'_> {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Integer(number) => number.fmt(formatter),
            Self::Text("") => formatter.write_str(" "),
            Self::Text(text) => text.fmt(formatter),
        }
    }
}

impl From<Setting<'_>> for Value {
    fn from(setting: Setting<'_>) -> Self {
        let value = match setting {
            Setting::Integer(number) => value::Value::Integer(number),
            Setting::Text(text) => value::Value::Text(text.into()),
        };
        Self { value: Some(value) }
    }
}

impl Object {
    /// An attribute that this object carries. [`Attribute::of`] falls back to the default.
    pub fn get(&self, keyword: &str) -> Option<Setting<'_>> {
        self.attributes.get(keyword).and_then(Setting::of)
    }
}

impl ObjectKind {
    pub fn noun(self) -> &'static str {
        match self {
            Self::Unspecified => "object",
            Self::QueueManager => "queue manager",
            Self::LocalQueue => "queue",
        }
    }
}
