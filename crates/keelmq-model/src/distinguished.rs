//! The names in certificates, and the patterns that `SSLPEER` matches them with.

use std::fmt;

/// What IBM MQ knows in a pattern, each with its synonyms.
const TYPES: &[&[&str]] = &[
    &["SERIALNUMBER"],
    &["MAIL", "E", "EMAIL", "EMAILADDRESS"],
    &["UID", "USERID"],
    &["CN"],
    &["T", "TITLE"],
    &["OU"],
    &["DC"],
    &["O"],
    &["STREET"],
    &["L"],
    &["ST", "SP", "S"],
    &["PC", "POSTALCODE"],
    &["C"],
    &["UNSTRUCTUREDNAME"],
    &["UNSTRUCTUREDADDRESS"],
    &["DNQ", "DNQUALIFIER"],
];
const LONGEST: usize = 4096;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum InvalidName {
    #[error("a distinguished name is a list such as CN=app,O=Bank; write a comma in a value as \\,")]
    Shape,
    #[error("a distinguished name has at most {LONGEST} bytes")]
    TooLong,
    #[error("a quote or a \\ in the distinguished name is not finished")]
    Unfinished,
    #[error("the escapes in the distinguished name are not UTF-8")]
    Encoding,
    #[error("{0:.32} is not an attribute of a distinguished name, as CN, OU, O, L, ST and C are")]
    UnknownType(String),
    #[error("a * may only start or end a value; write any other as \\*")]
    Wildcard,
}

/// A subject or an issuer. Its attributes keep the order that they were written in.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Name(Vec<(String, String)>);

impl Name {
    /// Reads RFC 4514's form, and the older one with quotes, semicolons and blanks.
    pub fn parse(text: &str) -> Result<Self, InvalidName> {
        split(text)?.into_iter().map(|(r#type, value)| Ok((r#type, literal(&value)?))).collect()
    }

    /// Each type is in upper case, and stands for its synonyms.
    pub fn attributes(&self) -> impl Iterator<Item = (&str, &str)> {
        self.0.iter().map(|(r#type, value)| (r#type.as_str(), value.as_str()))
    }

    pub fn values<'a>(&'a self, r#type: &'a str) -> impl Iterator<Item = &'a str> {
        self.attributes().filter(move |attribute| attribute.0 == r#type).map(|attribute| attribute.1)
    }

    /// `None` if there are several, since either could be meant.
    pub fn common_name(&self) -> Option<&str> {
        let mut names = self.values("CN");
        names.next().filter(|_| names.next().is_none())
    }
}

impl<T: AsRef<str>, V: Into<String>> FromIterator<(T, V)> for Name {
    fn from_iter<I: IntoIterator<Item = (T, V)>>(attributes: I) -> Self {
        Self(attributes.into_iter().map(|(r#type, value)| (canonical(r#type.as_ref()), value.into())).collect())
    }
}

/// One line, which [`Name::parse`] reads back. As a [`Pattern`] it has no wildcard.
impl fmt::Display for Name {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let attributes: Vec<_> = self.0.iter().map(|(r#type, value)| format!("{type}={}", escape(value))).collect();
        formatter.write_str(&attributes.join(","))
    }
}

/// What a name must have. It may have more. Case is ignored, and a value may start or end with `*`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Pattern(Vec<Term>);

#[derive(Clone, Debug, PartialEq, Eq)]
struct Term {
    r#type: String,
    /// In lower case.
    text: String,
    any_start: bool,
    any_end: bool,
}

impl Pattern {
    pub fn parse(text: &str) -> Result<Self, InvalidName> {
        let mut terms = split(text)?.into_iter().map(Term::new).collect::<Result<Vec<_>, _>>()?;
        // The order matters only within a type.
        terms.sort_by_key(|term| rank(&term.r#type));
        if terms.is_empty() { Err(InvalidName::Shape) } else { Ok(Self(terms)) }
    }

    /// Where a type is repeated, as OU may be, the first is matched with the name's first, and so on.
    pub fn matches(&self, name: &Name) -> bool {
        self.0.chunk_by(|one, other| one.r#type == other.r#type).all(|terms| {
            let mut values = name.values(&terms[0].r#type);
            terms.iter().all(|term| values.next().is_some_and(|value| term.matches(value)))
        })
    }

    /// The first CN of every name that matches, in lower case, if there is only one such.
    pub fn common_name(&self) -> Option<&str> {
        let term = self.0.iter().find(|term| term.r#type == "CN")?;
        (!term.any_start && !term.any_end).then_some(&term.text)
    }

    /// Greater for the more specific of two patterns: the one that is more exact about the more personal attribute.
    pub fn specificity(&self) -> Vec<(usize, usize)> {
        let exactness = |term: &Term| if term.any_start || term.any_end { term.text.len() } else { usize::MAX };
        let telling = self.0.iter().filter(|term| exactness(term) > 0);
        telling.map(|term| (TYPES.len() - rank(&term.r#type), exactness(term))).collect()
    }
}

/// The same for all the ways to write one pattern.
impl fmt::Display for Pattern {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        let star = |wanted| if wanted { "*" } else { "" };
        let written = |term: &Term| {
            format!("{}={}{}{}", term.r#type, star(term.any_start), escape(&term.text), star(term.any_end))
        };
        formatter.write_str(&self.0.iter().map(written).collect::<Vec<_>>().join(","))
    }
}

impl Term {
    fn new((r#type, value): (String, Vec<Byte>)) -> Result<Self, InvalidName> {
        if rank(&r#type) == TYPES.len() && !r#type.starts_with(|first: char| first.is_ascii_digit()) {
            return Err(InvalidName::UnknownType(r#type));
        }
        let star = [Byte::Plain(b'*')];
        let (any_start, value) = value.strip_prefix(&star).map_or((false, &value[..]), |rest| (true, rest));
        let (any_end, value) = value.strip_suffix(&star).map_or((false, value), |rest| (true, rest));
        if value.contains(&star[0]) {
            return Err(InvalidName::Wildcard);
        }
        Ok(Self { r#type, text: literal(value)?.to_ascii_lowercase(), any_start, any_end })
    }

    fn matches(&self, value: &str) -> bool {
        let value = value.to_ascii_lowercase();
        match (self.any_start, self.any_end) {
            (false, false) => value == self.text,
            (false, true) => value.starts_with(&self.text),
            (true, false) => value.ends_with(&self.text),
            (true, true) => value.contains(&self.text),
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
enum Byte {
    Plain(u8),
    Escaped(u8),
}

fn rank(r#type: &str) -> usize {
    TYPES.iter().position(|synonyms| synonyms[0] == r#type).unwrap_or(TYPES.len())
}

fn canonical(r#type: &str) -> String {
    let upper = r#type.to_ascii_uppercase();
    TYPES.iter().find(|synonyms| synonyms.contains(&&*upper)).map_or(upper, |synonyms| synonyms[0].into())
}

fn literal(value: &[Byte]) -> Result<String, InvalidName> {
    let bytes = value.iter().map(|(Byte::Plain(byte) | Byte::Escaped(byte))| *byte);
    String::from_utf8(bytes.collect()).map_err(|_| InvalidName::Encoding)
}

fn escape(value: &str) -> String {
    let mut text = String::with_capacity(value.len());
    for (index, character) in value.char_indices() {
        let at_edge = index == 0 || index + 1 == value.len();
        match character {
            ',' | ';' | '+' | '"' | '\\' | '<' | '>' => text.extend(['\\', character]),
            _ if character == '*' || character.is_control() || (at_edge && " #".contains(character)) => {
                text.extend(character.to_string().bytes().map(|byte| format!("\\{byte:02X}")));
            }
            _ => text.push(character),
        }
    }
    text
}

fn split(text: &str) -> Result<Vec<(String, Vec<Byte>)>, InvalidName> {
    if text.len() > LONGEST {
        return Err(InvalidName::TooLong);
    }
    let mut attributes = Vec::new();
    let mut rest = Some(text).filter(|text| !text.trim().is_empty());
    while let Some(text) = rest {
        let (r#type, text) = text.split_once('=').ok_or(InvalidName::Shape)?;
        let r#type = r#type.trim();
        if r#type.is_empty() || !r#type.bytes().all(|byte| byte.is_ascii_alphanumeric() || b".-".contains(&byte)) {
            return Err(InvalidName::Shape);
        }
        let value;
        (value, rest) = read_value(text.trim_start_matches(' '))?;
        attributes.push((canonical(r#type), value));
    }
    Ok(attributes)
}

/// Also gives what follows the value's separator, if it has one.
fn read_value(text: &str) -> Result<(Vec<Byte>, Option<&str>), InvalidName> {
    let (mut value, mut quoted, mut rest) = (Vec::new(), false, None);
    let mut bytes = text.bytes().enumerate();
    while let Some((index, byte)) = bytes.next() {
        match byte {
            b'\\' => {
                let (_, next) = bytes.next().ok_or(InvalidName::Unfinished)?;
                let coded = text.get(index + 1..index + 3).and_then(|digits| hex::decode(digits).ok());
                value.push(Byte::Escaped(coded.as_ref().map_or(next, |coded| coded[0])));
                if coded.is_some() {
                    bytes.next();
                }
            }
            b'"' => quoted = !quoted,
            b' ' if quoted => value.push(Byte::Escaped(byte)),
            b',' | b';' | b'+' if !quoted => {
                rest = Some(&text[index + 1..]);
                break;
            }
            _ => value.push(Byte::Plain(byte)),
        }
    }
    while value.pop_if(|last| *last == Byte::Plain(b' ')).is_some() {}
    if quoted { Err(InvalidName::Unfinished) } else { Ok((value, rest)) }
}
