//! Reads and writes any structure from its layout.

use keelmq_model::{Message, Reason, Refusal};

use super::layout::{CHARACTER_SET, ENCODING, FORMAT, Kind, Layout};
use crate::charset::{ByteOrder, Charset, Coding};

pub(crate) enum Value {
    Number(u32),
    Text(String),
    Binary(Vec<u8>),
}

pub(crate) struct Structure {
    pub(crate) layout: &'static Layout,
    values: Vec<Value>,
}

/// A coding that a structure can have. UTF-16 is none: the sizes of fields assume a byte for each letter.
#[derive(Clone, Copy)]
pub(crate) struct Form {
    order: ByteOrder,
    charset: Charset,
}

impl Form {
    const NATIVE: Self = Self { order: ByteOrder::Little, charset: Charset::Utf8 };

    /// `reasons` are for a bad byte order and for a bad character set.
    pub(crate) fn new(coding: Coding, reasons: [Reason; 2]) -> Result<Self, Refusal> {
        let Coding { encoding, character_set } = coding;
        let order = coding
            .byte_order()
            .ok_or_else(|| reasons[0].because(format!("encoding {encoding} names no byte order")))?;
        match coding.charset() {
            Some(charset @ (Charset::Utf8 | Charset::Page(_))) => Ok(Self { order, charset }),
            _ => Err(reasons[1].because(format!("a header cannot be in character set {character_set}"))),
        }
    }

    pub(crate) fn number(self, bytes: &[u8]) -> Option<u32> {
        Some(u32::from_be_bytes(self.order.arrange(*bytes.first_chunk()?)))
    }

    pub(crate) fn put_number(self, number: u32, output: &mut Vec<u8>) {
        output.extend(self.order.arrange(number.to_be_bytes()));
    }

    /// A zero ends the text, as C programs leave anything behind it.
    fn text(self, bytes: &[u8]) -> String {
        let bytes = bytes.split(|byte| *byte == 0).next().unwrap_or_default();
        self.charset.decode(bytes).unwrap_or_else(|| String::from_utf8_lossy(bytes)).trim_end_matches(' ').into()
    }

    fn put_text(self, name: &str, text: &str, size: usize, output: &mut Vec<u8>) -> Result<(), Refusal> {
        let encode = |text| {
            self.charset.encode(text).map_err(|character| {
                Reason::NOT_CONVERTED.because(format!("the character set lacks the {character:?} in {name}"))
            })
        };
        let bytes = encode(text)?;
        if bytes.len() > size {
            return Err(Reason::CONVERTED_STRING_TOO_BIG.because(format!("{name} would take over {size} bytes")));
        }
        output.extend(bytes.iter().chain(encode(" ")?.iter().cycle()).take(size));
        Ok(())
    }
}

/// As much of the text as fits in `size` bytes.
pub(super) fn cut(text: &str, size: usize) -> &str {
    &text[..text.floor_char_boundary(size)]
}

impl Structure {
    pub(crate) fn new(layout: &'static Layout) -> Self {
        let blank = |(_, kind): &(_, Kind)| match kind {
            Kind::Number => Value::Number(0),
            Kind::Text(_) => Value::Text(String::new()),
            Kind::Binary(size) => Value::Binary(vec![0; *size]),
        };
        Self { layout, values: layout.fields.iter().map(blank).collect() }
    }

    /// Returns what follows the structure too. Every refusal has the given reason.
    pub(crate) fn read<'a>(
        layout: &'static Layout,
        bytes: &'a [u8],
        form: Form,
        reason: Reason,
    ) -> Result<(Self, &'a [u8]), Refusal> {
        let (id, size) = (layout.id, layout.size());
        let (fixed, rest) = bytes.split_at_checked(size).ok_or_else(|| {
            reason.because(format!("an MQ{id} takes {size} bytes, and there are only {}", bytes.len()))
        })?;
        if form.text(&fixed[..4]) != id || form.number(&fixed[4..]) != Some(layout.version) {
            return Err(reason.because(format!("the data is not an MQ{id} in the stated encoding and character set")));
        }
        let mut offset = 8;
        let values = layout.fields.iter().map(|(_, kind)| {
            let field = &fixed[offset..][..kind.size()];
            offset += field.len();
            match kind {
                Kind::Number => Value::Number(form.number(field).unwrap_or_default()),
                Kind::Text(_) => Value::Text(form.text(field)),
                Kind::Binary(_) => Value::Binary(field.into()),
            }
        });
        Ok((Self { layout, values: values.collect() }, rest))
    }

    /// The structure that starts the message's body.
    pub(super) fn leading<'a>(
        layout: &'static Layout,
        message: &'a Message,
        reason: Reason,
    ) -> Result<(Self, &'a [u8]), Refusal> {
        let format = message.descriptor().format.trim_end();
        if format != layout.format {
            return Err(reason.because(format!("the message's format is {format:?}, not {}", layout.format)));
        }
        Self::read(layout, &message.body, Form::new(Coding::of(message.descriptor()), [reason; 2])?, reason)
    }

    pub(crate) fn write(&self, form: Form, output: &mut Vec<u8>) -> Result<(), Refusal> {
        form.put_text("StrucId", self.layout.id, 4, output)?;
        form.put_number(self.layout.version, output);
        for ((name, kind), value) in self.layout.fields.iter().zip(&self.values) {
            match value {
                Value::Number(number) => form.put_number(*number, output),
                Value::Text(text) => form.put_text(name, text, kind.size(), output)?,
                Value::Binary(bytes) => output.extend(bytes),
            }
        }
        Ok(())
    }

    /// A structure that was built here, in the native coding and followed by `rest`.
    pub(super) fn followed_by(&self, rest: &[u8]) -> Vec<u8> {
        let mut output = Vec::with_capacity(self.layout.size() + rest.len());
        let written = self.write(Form::NATIVE, &mut output);
        debug_assert!(written.is_ok(), "UTF-8 has every character, and with_text cuts text to fit");
        output.extend(rest);
        output
    }

    pub(crate) fn fields(&self) -> impl Iterator<Item = (&'static str, &Value)> {
        self.layout.fields.iter().map(|field| field.0).zip(&self.values)
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.layout.fields.iter().position(|field| field.0 == name)
    }

    pub(crate) fn number(&self, name: &str) -> u32 {
        match self.position(name).map(|position| &self.values[position]) {
            Some(Value::Number(number)) => *number,
            _ => 0,
        }
    }

    pub(crate) fn text(&self, name: &str) -> &str {
        match self.position(name).map(|position| &self.values[position]) {
            Some(Value::Text(text)) => text,
            _ => "",
        }
    }

    pub(crate) fn with_number(mut self, name: &str, number: u32) -> Self {
        if let Some(position) = self.position(name) {
            self.values[position] = Value::Number(number);
        }
        self
    }

    /// Cuts the text to the size of its field.
    pub(crate) fn with_text(mut self, name: &str, text: &str) -> Self {
        if let Some(position) = self.position(name) {
            self.values[position] = Value::Text(cut(text, self.layout.fields[position].1.size()).into());
        }
        self
    }

    /// The format and the coding of what follows a header whose own coding is `own`.
    pub(crate) fn next(&self, own: Coding) -> (&str, Coding) {
        let coding = Coding { encoding: self.number(ENCODING), character_set: self.number(CHARACTER_SET) };
        (self.text(FORMAT), coding.or(own))
    }

    pub(crate) fn with_next(self, format: &str, coding: Coding) -> Self {
        self.with_text(FORMAT, format)
            .with_number(ENCODING, coding.encoding)
            .with_number(CHARACTER_SET, coding.character_set)
    }
}
