//! Values, and reading them from objects and commands.

use std::fmt;

use super::{Setting, find};
use crate::{Command, Object, ObjectKind, Value, value};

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

    /// The items of a list.
    pub fn items(self) -> impl Iterator<Item = &'a str> {
        self.text().split_terminator(',')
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

impl From<String> for Value {
    fn from(text: String) -> Self {
        Self { value: Some(value::Value::Text(text)) }
    }
}

impl From<&str> for Value {
    fn from(text: &str) -> Self {
        Setting::Text(text).into()
    }
}

impl From<i64> for Value {
    fn from(number: i64) -> Self {
        Setting::Integer(number).into()
    }
}

impl From<u64> for Value {
    fn from(number: u64) -> Self {
        i64::try_from(number).unwrap_or(i64::MAX).into()
    }
}

impl From<bool> for Value {
    fn from(on: bool) -> Self {
        Setting::flag(on).into()
    }
}

impl Object {
    pub fn new(kind: ObjectKind, name: impl Into<String>) -> Self {
        Self { kind: kind.into(), name: name.into(), ..Self::default() }
    }

    /// Sets an attribute, without checking it.
    pub fn with(mut self, keyword: &str, value: impl Into<Value>) -> Self {
        self.attributes.insert(keyword.into(), value.into());
        self
    }

    /// An attribute that this object carries. The other accessors fall back to the table's default.
    pub fn get(&self, keyword: &str) -> Option<Setting<'_>> {
        self.attributes.get(keyword).and_then(Setting::of)
    }

    /// A word such as `NOLIMIT` gives its number. Zero if the kind has no such attribute.
    pub fn integer(&self, keyword: &str) -> i64 {
        find(self.kind(), keyword).map_or(0, |row| row.resolve(row.of(self)).integer())
    }

    /// Blank if the value is a number, or the kind has no such attribute.
    pub fn text(&self, keyword: &str) -> &str {
        find(self.kind(), keyword).map_or("", |row| row.of(self).text())
    }

    pub fn is(&self, keyword: &str, word: &str) -> bool {
        self.text(keyword) == word
    }

    pub fn list<'a>(&'a self, keyword: &str) -> impl Iterator<Item = &'a str> + use<'a> {
        Setting::Text(self.text(keyword)).items()
    }

    /// Whether this is the object that gives DEFINE its defaults. It need not be complete.
    pub fn is_template(&self) -> bool {
        self.kind().template() == Some(&self.name)
    }
}

impl Command {
    fn parameter(&self, keyword: &str) -> Option<Setting<'_>> {
        self.attributes.get(keyword).and_then(Setting::of)
    }

    /// Zero if the parameter is not given.
    pub fn integer(&self, keyword: &str) -> i64 {
        self.parameter(keyword).map_or(0, Setting::integer)
    }

    /// Blank if the parameter is not given.
    pub fn text(&self, keyword: &str) -> &str {
        self.parameter(keyword).map_or("", |setting| setting.text().trim_end_matches(' '))
    }
}
