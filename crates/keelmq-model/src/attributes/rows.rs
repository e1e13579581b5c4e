//! What the tables are written with, and the rows that many of them share.
//!
//! Stored objects leave out default values, so changing a default changes objects that already exist.

pub(super) use super::Standing::{Enforced, NoMeaning, Status, Stored, Unsupported};
pub(super) use super::{Attribute, Setting, Standing, Type};
use crate::limits::MESSAGE_BYTES;

pub(super) type Word = &'static str;
pub(super) type Words = &'static [(Word, i64)];

pub(super) const MOST: i64 = 999_999_999;
pub(super) const LONGEST: i64 = MESSAGE_BYTES as i64;
pub(super) const UNLIMITED: Words = &[("NOLIMIT", i64::MAX)];

pub(super) const ENABLED: &[Word] = &["ENABLED", "DISABLED"];
pub(super) const DISABLED: &[Word] = &["DISABLED", "ENABLED"];
pub(super) const YES: &[Word] = &["YES", "NO"];
pub(super) const NO: &[Word] = &["NO", "YES"];
pub(super) const OFF: &[Word] = &["OFF", "ON"];
pub(super) const INHERITED: &[Word] = &["QMGR", "OFF", "ON"];
pub(super) const LEVEL: &[Word] = &["OFF", "NONE", "LOW", "MEDIUM", "HIGH"];
pub(super) const INHERITED_LEVEL: &[Word] = &["QMGR", "OFF", "LOW", "MEDIUM", "HIGH"];
pub(super) const CONTROL: &[Word] = &["QMGR", "MANUAL"];

pub(super) const CUSTOM: Standing = Unsupported("KeelMQ has no custom attributes");
pub(super) const EXITS: Standing = Unsupported("KeelMQ runs no exits");
pub(super) const PASSWORDS: Standing = Unsupported("only a USER has a password");
pub(super) const RECORDS: Standing = Unsupported("KeelMQ writes no trace records");
pub(super) const SHARING: Standing = Unsupported("a queue belongs to one queue manager");
pub(super) const TLS: Standing = Unsupported("TLS is set up with the --tls options of each member");

pub(super) const CLIENT: Standing = NoMeaning("each application chooses for itself");
pub(super) const IMAGES: Standing = NoMeaning("members recover from each other, not from media images");
pub(super) const KEYS: Standing = NoMeaning("KeelMQ has no key repository");
pub(super) const MONITORING: Standing = NoMeaning("status is always kept, and has no levels");
pub(super) const PROCESSES: Standing = NoMeaning("a member is one process");
pub(super) const EXIT_DATA: Standing = NoMeaning("KeelMQ runs no exits");
pub(super) const STORAGE: Standing = NoMeaning("all queues share one store");

pub(super) const fn row(
    keyword: Word,
    r#type: Type,
    default: Setting<'static>,
    standing: Standing,
    about: Word,
) -> Attribute {
    Attribute { keyword, r#type, default, standing, description: about }
}

pub(super) const fn integer(
    keyword: Word,
    [min, max]: [i64; 2],
    default: i64,
    standing: Standing,
    about: Word,
) -> Attribute {
    row(keyword, Type::Integer { min, max, words: &[] }, Setting::Integer(default), standing, about)
}

/// An integer whose default is the first of its words.
pub(super) const fn worded(
    keyword: Word,
    [min, max]: [i64; 2],
    words: Words,
    standing: Standing,
    about: Word,
) -> Attribute {
    row(keyword, Type::Integer { min, max, words }, Setting::Text(words[0].0), standing, about)
}

pub(super) const fn text(keyword: Word, longest: usize, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Text { longest }, Setting::Text(""), standing, about)
}

pub(super) const fn name(keyword: Word, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Name, Setting::Text(""), standing, about)
}

/// The first word is the default.
pub(super) const fn choice(keyword: Word, words: &'static [Word], standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Choice(words), Setting::Text(words[0]), standing, about)
}

/// Up to `most` of the words, of which the first is the default.
pub(super) const fn choices(
    keyword: Word,
    words: &'static [Word],
    most: usize,
    standing: Standing,
    about: Word,
) -> Attribute {
    row(keyword, Type::List { words, most }, Setting::Text(words[0]), standing, about)
}

/// A read-only number.
pub(super) const fn count(keyword: Word, about: Word) -> Attribute {
    integer(keyword, [0, i64::MAX], 0, Status, about)
}

pub(super) const fn flag(keyword: Word, default: bool, standing: Standing, about: Word) -> Attribute {
    row(keyword, Type::Flag, Setting::flag(default), standing, about)
}

pub(super) const fn with(default: Setting<'static>, attribute: Attribute) -> Attribute {
    Attribute { default, ..attribute }
}

pub(super) const ALTDATE: Attribute = text("ALTDATE", 12, Status, "Date of the last change, in UTC");
pub(super) const ALTTIME: Attribute = text("ALTTIME", 8, Status, "Time of the last change, in UTC");
pub(super) const CRDATE: Attribute = text("CRDATE", 12, Status, "Date of creation, in UTC");
pub(super) const CRTIME: Attribute = text("CRTIME", 8, Status, "Time of creation, in UTC");
pub(super) const DESCR: Attribute = text("DESCR", 64, Stored, "A description, for people");

pub(super) const CUSTOM_TEXT: Attribute = text("CUSTOM", 128, CUSTOM, "Settings that have no keyword");
pub(super) const CLUSTER: Attribute = name("CLUSTER", Enforced, "The cluster that it belongs to");
pub(super) const CLUSNL: Attribute = name("CLUSNL", Enforced, "Namelist of the clusters that it belongs to");
pub(super) const CLWLPRTY: Attribute = integer("CLWLPRTY", [0, 9], 0, Enforced, "Priority in workload balancing");
pub(super) const CLWLRANK: Attribute = integer("CLWLRANK", [0, 9], 0, Enforced, "Rank in workload balancing");

/// What every defined object but a subscription has.
pub(super) const DEFINED: &[Attribute] = &[ALTDATE, ALTTIME, DESCR];
pub(super) const CLUSTERED: &[Attribute] = &[CLUSNL, CLUSTER, CLWLPRTY, CLWLRANK];
