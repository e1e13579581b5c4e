//! The words and options of one step.

use std::collections::VecDeque;
use std::str::FromStr;
use std::time::Duration;

use keelmq_model::Id;

/// Each word and option is taken once, so what is left over is a mistake in the script.
#[derive(Debug, Default)]
pub(super) struct Line {
    words: VecDeque<String>,
    options: Vec<(String, String)>,
}

impl Line {
    /// `+flag` and `name=value` are options. Double quotes keep spaces.
    pub(super) fn new(text: &str) -> Self {
        let (mut line, mut quoted) = (Self::default(), false);
        let is_gap = |character| {
            quoted ^= character == '"';
            character == ' ' && !quoted
        };
        for word in text.split(is_gap).filter(|word| !word.is_empty()).map(|word| word.replace('"', "")) {
            let flag = word.strip_prefix('+').filter(|name| name.starts_with(char::is_alphabetic));
            match flag.map(|name| (name, "")).or(word.split_once('=')) {
                Some((name, value)) => line.options.push((name.into(), value.into())),
                None => line.words.push_back(word),
            }
        }
        line
    }

    pub(super) fn word(&mut self) -> String {
        self.words.pop_front().expect("the step lacks a word")
    }

    pub(super) fn rest(&mut self) -> VecDeque<String> {
        std::mem::take(&mut self.words)
    }

    pub(super) fn option(&mut self, name: &str) -> Option<String> {
        let index = self.options.iter().position(|option| option.0 == name)?;
        Some(self.options.remove(index).1)
    }

    pub(super) fn flag(&mut self, name: &str) -> bool {
        self.option(name).is_some()
    }

    pub(super) fn text(&mut self, name: &str) -> String {
        self.option(name).unwrap_or_default()
    }

    pub(super) fn number<T: FromStr<Err: std::fmt::Debug>>(&mut self, name: &str) -> Option<T> {
        self.option(name).map(|value| value.parse().unwrap())
    }

    pub(super) fn id(&mut self, name: &str) -> Id {
        Id::new(self.text(name)).unwrap()
    }

    pub(super) fn milliseconds(&mut self, name: &str) -> Option<u64> {
        self.option(name).map(|value| milliseconds(&value))
    }

    /// The value that an option's word stands for.
    pub(super) fn choice<T: Copy>(&mut self, name: &str, choices: &[(&str, T)]) -> Option<T> {
        self.option(name).map(|word| choose(&word, choices))
    }

    pub(super) fn finish(self) {
        assert!(self.words.is_empty() && self.options.is_empty(), "the step does not take {self:?}");
    }
}

pub(super) fn choose<T: Copy>(word: &str, choices: &[(&str, T)]) -> T {
    choices.iter().find(|choice| choice.0 == word).unwrap_or_else(|| panic!("{word} is not a choice")).1
}

pub(super) fn milliseconds(text: &str) -> u64 {
    Duration::as_millis(&humantime::parse_duration(text).unwrap()).try_into().unwrap_or(u64::MAX)
}
