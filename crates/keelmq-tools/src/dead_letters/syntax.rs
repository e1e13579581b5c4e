//! The lines, keywords and values of a rules table.

/// With its continuation lines.
const ENTRY_CHARACTERS: usize = 4096;
const VALUE_CHARACTERS: usize = 256;

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct TableError {
    pub line: usize,
    pub cause: String,
}

pub(super) struct Word {
    pub(super) line: usize,
    pub(super) keyword: String,
    /// In capitals unless it was quoted, and without blanks at its end.
    pub(super) value: String,
}

impl Word {
    pub(super) fn error(&self, cause: impl std::fmt::Display) -> TableError {
        TableError { line: self.line, cause: format!("in {}, {cause}", self.keyword) }
    }
}

/// The words of each entry. None is empty.
pub(super) fn entries(text: &str) -> Result<Vec<Vec<Word>>, TableError> {
    let (mut entries, mut entry, mut keeps_indent) = (Vec::new(), Vec::<(usize, char)>::new(), false);
    // Editors under DOS end a file with a control-Z.
    for (line, text) in (1..).zip(text.trim_end().trim_end_matches('\u{1a}').lines()) {
        // An indented asterisk inside a value is a wildcard.
        let last_parenthesis = entry.iter().rev().map(|(_, it)| *it).find(|it| matches!(it, '(' | ')'));
        let start = if last_parenthesis == Some('(') { text } else { text.trim_start() };
        if text.trim().is_empty() || start.starts_with('*') {
            continue;
        }
        let text = if keeps_indent { text.trim_end() } else { text.trim() };
        let continued = text.strip_suffix(['+', '-']);
        keeps_indent = text.ends_with('-');
        entry.extend(continued.unwrap_or(text).chars().take(ENTRY_CHARACTERS + 1).map(|character| (line, character)));
        if entry.len() > ENTRY_CHARACTERS {
            return Err(TableError { line, cause: format!("an entry has at most {ENTRY_CHARACTERS} characters") });
        }
        if continued.is_none() {
            entries.extend(Some(words(&std::mem::take(&mut entry))?).filter(|words| !words.is_empty()));
        }
    }
    match entry.last() {
        Some(&(line, _)) => Err(TableError { line, cause: "the entry is continued, but no line follows".into() }),
        None => Ok(entries),
    }
}

/// What is left of an entry. Each character has its line.
struct Cursor<'a>(&'a [(usize, char)]);

impl Cursor<'_> {
    fn take_while(&mut self, wanted: impl Fn(char) -> bool) -> String {
        let (taken, rest) = self.0.split_at(self.0.iter().take_while(|(_, character)| wanted(*character)).count());
        self.0 = rest;
        taken.iter().map(|(_, character)| character).collect()
    }

    fn take(&mut self, wanted: char) -> bool {
        let found = self.0.first().is_some_and(|(_, character)| *character == wanted);
        self.0 = &self.0[usize::from(found)..];
        found
    }

    fn take_after_blanks(&mut self, wanted: char) -> bool {
        self.take_while(char::is_whitespace);
        self.take(wanted)
    }

    fn value(&mut self) -> Result<String, String> {
        let value = match () {
            () if !self.take_after_blanks('(') => return Err("a value in parentheses must follow".into()),
            () if self.take_after_blanks('\'') => self.quoted()?,
            () => self.take_while(|it| it.is_ascii_alphanumeric() || "._/%*?&".contains(it)).to_ascii_uppercase(),
        };
        match (self.take_after_blanks(')'), self.0.first()) {
            (true, _) if value.is_empty() => Err("the value is empty; a blank one is written ' '".into()),
            (true, _) if value.chars().count() > VALUE_CHARACTERS => Err("the value is too long".into()),
            (true, _) => Ok(value.trim_end_matches(' ').into()),
            (false, None) => Err("the ) is missing; a + at the end of a line continues it".into()),
            (false, Some((_, found))) => {
                Err(format!("expected ) and found {found:?}; such a value needs plain single quotes"))
            }
        }
    }

    fn quoted(&mut self) -> Result<String, String> {
        let mut value = String::new();
        loop {
            value += &self.take_while(|character| character != '\'');
            match (self.take('\''), self.take('\'')) {
                (false, _) => return Err("the closing quote is missing".into()),
                (true, false) => return Ok(value),
                (true, true) => value.push('\''),
            }
        }
    }
}

fn words(entry: &[(usize, char)]) -> Result<Vec<Word>, TableError> {
    let (mut cursor, mut words) = (Cursor(entry), Vec::<Word>::new());
    loop {
        cursor.take_while(|character| character.is_whitespace() || character == ',');
        let Some(&(line, first)) = cursor.0.first() else { return Ok(words) };
        let keyword = cursor.take_while(|character| character.is_ascii_alphanumeric()).to_ascii_uppercase();
        if keyword.is_empty() {
            let hint = if first == '*' { "; a comment takes a line of its own" } else { "" };
            return Err(TableError { line, cause: format!("expected a keyword, and found {first:?}{hint}") });
        }
        let mut word = Word { line, keyword: format!("{keyword:.32}"), value: String::new() };
        word.value = cursor.value().map_err(|cause| word.error(cause))?;
        if words.iter().any(|earlier| earlier.keyword == word.keyword) {
            return Err(word.error("the entry has that keyword already"));
        }
        words.push(word);
    }
}
