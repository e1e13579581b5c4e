//! What all commands have in common: keywords, some with values in parentheses.

use std::ops::Range;

use crate::error::Fault;

/// A keyword or a value, without its quotes, or folded to upper case if it had none.
#[derive(Debug)]
pub(crate) struct Word {
    pub(crate) text: String,
    pub(crate) span: Range<usize>,
}

impl Word {
    pub(crate) fn is_quoted(&self) -> bool {
        self.span.len() > self.text.len()
    }
}

#[derive(Debug)]
pub(crate) struct Parameter {
    pub(crate) keyword: Word,
    /// Empty if there were no parentheses.
    pub(crate) values: Vec<Word>,
    pub(crate) span: Range<usize>,
}

impl Parameter {
    pub(crate) fn name(&self) -> &str {
        &self.keyword.text
    }

    pub(crate) fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(&self.span, message)
    }

    pub(crate) fn bare(&self) -> Result<(), Fault> {
        if self.values.is_empty() { Ok(()) } else { Err(self.fault(format!("{} takes no value here", self.name()))) }
    }

    pub(crate) fn value(&self) -> Result<&Word, Fault> {
        match self.values.as_slice() {
            [value] => Ok(value),
            [] => Err(self.fault(format!("{} needs a value in parentheses", self.name()))),
            _ => Err(self.fault(format!("{} takes one value; put text with blanks or commas in quotes", self.name()))),
        }
    }

    /// Whether the value is the first of the only two that it may be.
    pub(crate) fn either(&self, first: &str, second: &str) -> Result<bool, Fault> {
        let value = self.value()?;
        if value.text != first && value.text != second {
            let message = format!("{} takes {first} or {second}", self.name());
            return Err(Fault::new(&value.span, message).with_id(Fault::VALUE));
        }
        Ok(value.text == first)
    }
}

pub(crate) fn split(text: &str) -> Result<Vec<Parameter>, Fault> {
    let mut cursor = Cursor { text, offset: 0 };
    let mut parameters = Vec::new();
    while let Some(character) = cursor.next_character() {
        if "()'".contains(character) {
            return Err(cursor.fault(format!("expected a keyword, not {character}")));
        }
        let keyword = cursor.unquoted();
        let mut parameter = Parameter { span: keyword.span.clone(), keyword, values: Vec::new() };
        if cursor.next_character() == Some('(') {
            parameter.values = cursor.values(parameter.name() == "NAMES")?;
            parameter.span.end = cursor.offset;
        }
        parameters.push(parameter);
    }
    Ok(parameters)
}

pub(crate) fn is_separator(character: char) -> bool {
    character.is_whitespace() || character == ','
}

struct Cursor<'a> {
    text: &'a str,
    offset: usize,
}

impl Cursor<'_> {
    /// Skips separators, and stops at the character that it gives.
    fn next_character(&mut self) -> Option<char> {
        let rest = self.text[self.offset..].trim_start_matches(is_separator);
        self.offset = self.text.len() - rest.len();
        rest.chars().next()
    }

    /// A fault at a quote or a parenthesis.
    fn fault(&self, message: impl Into<String>) -> Fault {
        Fault::new(&(self.offset..self.offset + 1), message)
    }

    fn values(&mut self, may_be_empty: bool) -> Result<Vec<Word>, Fault> {
        let open = self.offset;
        self.offset += 1;
        let mut values = Vec::new();
        loop {
            match self.next_character() {
                None => return Err(Fault::new(&(open..self.offset), "this parenthesis is never closed")),
                Some('(') => return Err(self.fault("a ) is missing before this, or the value needs quotes")),
                Some(')') if values.is_empty() && may_be_empty => values.push(self.unquoted()),
                Some(')') if values.is_empty() => return Err(self.fault("a value is missing; write a blank as ' '")),
                Some(')') => {
                    self.offset += 1;
                    return Ok(values);
                }
                // Taken as part of the value, they would be stored, and the text between them folded.
                Some(quote @ ('"' | '‘' | '’' | '“' | '”')) => {
                    let span = self.offset..self.offset + quote.len_utf8();
                    return Err(Fault::new(&span, "MQSC's quotes are single and straight, as in 'text'"));
                }
                Some('\'') => values.push(self.quoted()?),
                Some(_) => values.push(self.unquoted()),
            }
        }
    }

    fn unquoted(&mut self) -> Word {
        let start = self.offset;
        let rest = &self.text[start..];
        let length = rest.find(|character| is_separator(character) || "()'".contains(character)).unwrap_or(rest.len());
        self.offset += length;
        Word { text: rest[..length].to_ascii_uppercase(), span: start..self.offset }
    }

    fn quoted(&mut self) -> Result<Word, Fault> {
        let start = self.offset;
        // A doubled quote reads as one string that ends and another that starts.
        while let Some(rest) = self.text[self.offset..].strip_prefix('\'') {
            let unclosed = || Fault::new(&(start..self.text.len()), "this quote is never closed");
            self.offset += rest.find('\'').ok_or_else(unclosed)? + 2;
        }
        Ok(Word { text: self.text[start + 1..self.offset - 1].replace("''", "'"), span: start..self.offset })
    }
}
