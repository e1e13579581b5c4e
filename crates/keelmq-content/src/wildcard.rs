//! Patterns in which `*` stands for any characters, and `?` for one.

use crate::glob::{Glob, character_tokens};

#[derive(Clone, Debug)]
pub struct Wildcard(Glob<char>);

impl Wildcard {
    /// Gives nothing if the pattern has over 1,024 characters between two `*`.
    pub fn new(pattern: &str) -> Option<Self> {
        Glob::new(character_tokens(pattern, '*', '?', None)?).map(Self)
    }

    pub fn matches(&self, text: &str) -> bool {
        self.0.matches::<char, char>(text.chars())
    }
}
