//! Topic strings, and the patterns that subscriptions match them with.

mod subscriptions;

use std::hash::{Hash, Hasher};
use std::sync::Arc;

use keelmq_model::{Reason, Refusal};
pub use subscriptions::Subscriptions;

use crate::glob::{Glob, RUN_ITEMS, Token, character_tokens};

/// The longest topic string or pattern.
pub const TOPIC_BYTES: usize = 10_240;

/// Which characters of a pattern are wild.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
pub enum Scheme {
    /// As a whole level, `#` is any number of levels and `+` is one.
    #[default]
    Topic,
    /// `*` is any number of characters and `?` is one. `%` escapes them, and itself.
    Character,
}

pub fn check_topic(topic: &str) -> Result<(), Refusal> {
    let fault = if topic.is_empty() {
        "the topic string is empty".into()
    } else if topic.len() > TOPIC_BYTES {
        format!("a topic string has at most {TOPIC_BYTES} bytes, and this one has {}", topic.len())
    } else if topic.contains('\0') {
        "the topic string contains a zero byte".into()
    } else {
        return Ok(());
    };
    Err(Reason::TOPIC_STRING_ERROR.because(fault))
}

/// The full topic, from a topic object's string and the caller's. Either may be empty.
pub fn join(object_string: &str, given: &str) -> String {
    [object_string, given].join(if object_string.is_empty() || given.is_empty() { "" } else { "/" })
}

/// The topic itself, then each level above it, and last the root, which is `""`.
pub fn ancestors(topic: &str) -> impl Iterator<Item = &str> {
    std::iter::successors(Some(topic), |topic| (!topic.is_empty()).then(|| parent(topic)))
}

fn parent(topic: &str) -> &str {
    topic.rsplit_once('/').map_or("", |parts| parts.0)
}

/// Cheap to clone.
#[derive(Clone, Debug)]
pub struct Pattern(Arc<Compiled>);

#[derive(Debug)]
struct Compiled {
    text: String,
    fixed_prefix: String,
    is_wild: bool,
    matcher: Matcher,
}

#[derive(Debug)]
enum Matcher {
    Levels(Glob<Box<str>>),
    Characters(Glob<char>),
}

/// The literals before the first wildcard.
fn literals<T>(tokens: &[Token<T>]) -> impl Iterator<Item = &T> {
    tokens.iter().map_while(|token| if let Token::Literal(item) = token { Some(item) } else { None })
}

impl Pattern {
    pub fn new(text: &str, scheme: Scheme) -> Result<Self, Refusal> {
        check_topic(text)?;
        let refuse = |detail: &str| Reason::TOPIC_STRING_ERROR.because(detail);
        let too_long = |what| refuse(&format!("a pattern has at most {RUN_ITEMS} {what}"));
        let (fixed_prefix, is_wild, matcher) = match scheme {
            Scheme::Topic => {
                let token = |level: &str| match level {
                    "#" => Token::Many,
                    "+" => Token::One,
                    _ => Token::Literal(level.into()),
                };
                let tokens: Vec<Token<Box<str>>> = text.split('/').map(token).collect();
                let fixed: Vec<&str> = literals(&tokens).map(|level| &**level).collect();
                let (prefix, is_wild) = (fixed.join("/"), fixed.len() < tokens.len());
                (prefix, is_wild, Matcher::Levels(Glob::new(tokens).ok_or_else(|| too_long("levels between two #"))?))
            }
            Scheme::Character => {
                let tokens = character_tokens(text, '*', '?', Some('%'))
                    .ok_or_else(|| refuse("in a pattern, % must be followed by *, ? or %"))?;
                let fixed: String = literals(&tokens).collect();
                let is_wild = literals(&tokens).count() < tokens.len();
                let glob = Glob::new(tokens).ok_or_else(|| too_long("characters between two *"))?;
                (if is_wild { parent(&fixed).into() } else { fixed }, is_wild, Matcher::Characters(glob))
            }
        };
        Ok(Self(Arc::new(Compiled { text: text.into(), fixed_prefix, is_wild, matcher })))
    }

    /// Nothing in `topic` is wild.
    pub fn matches(&self, topic: &str) -> bool {
        match &self.0.matcher {
            Matcher::Levels(glob) => glob.matches::<str, _>(topic.split('/')),
            Matcher::Characters(glob) => glob.matches::<char, _>(topic.chars()),
        }
    }

    pub fn text(&self) -> &str {
        &self.0.text
    }

    pub fn scheme(&self) -> Scheme {
        match self.0.matcher {
            Matcher::Levels(_) => Scheme::Topic,
            Matcher::Characters(_) => Scheme::Character,
        }
    }

    pub fn is_wild(&self) -> bool {
        self.0.is_wild
    }

    /// The whole levels before the first wildcard, without escapes. With no wildcard, the one topic that matches.
    pub fn fixed_prefix(&self) -> &str {
        &self.0.fixed_prefix
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        (self.scheme(), self.text()) == (other.scheme(), other.text())
    }
}

impl Eq for Pattern {}

impl Hash for Pattern {
    fn hash<H: Hasher>(&self, hasher: &mut H) {
        (self.scheme(), self.text()).hash(hasher);
    }
}

#[cfg(test)]
mod tests;
