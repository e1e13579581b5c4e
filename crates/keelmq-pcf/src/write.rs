//! Writing PCF.

use keelmq_content::convert;

use crate::numbers::*;
use crate::{Coding, Data, Header, Parameter, Pcf, UTF_8};

struct Writer {
    bytes: Vec<u8>,
    coding: Coding,
}

pub(crate) fn write(pcf: &Pcf, coding: Coding) -> Vec<u8> {
    let Header { r#type, version, command, sequence, is_last, completion, reason } = pcf.header;
    let (control, count) = (if is_last { MQCFC_LAST } else { MQCFC_NOT_LAST }, pcf.parameters.len() as i32);
    let mut writer = Writer { bytes: Vec::new(), coding };
    writer.integers(&[r#type, MQCFH_STRUC_LENGTH, version, command, sequence, control, completion, reason, count]);
    pcf.parameters.iter().for_each(|parameter| writer.parameter(parameter));
    writer.bytes
}

impl Writer {
    fn parameter(&mut self, Parameter { id, data }: &Parameter) {
        let start = self.bytes.len();
        self.integers(&[data.r#type(), 0, *id]);
        match data {
            Data::Integer(value) => self.integers(&[*value]),
            Data::Integer64(value) => self.wide(0, &[*value]),
            Data::Text(text) => self.text(text),
            Data::Bytes(bytes) => self.counted(bytes),
            Data::Integers(values) => self.integers(&[&[values.len() as i32], &values[..]].concat()),
            Data::Integers64(values) => self.wide(values.len() as i32, values),
            Data::Texts(texts) => self.texts(texts),
            Data::Group(members) => self.integers(&[members.len() as i32]),
            Data::IntegerFilter(operator, value) => self.integers(&[*operator, *value]),
            Data::TextFilter(operator, text) => {
                self.integers(&[*operator]);
                self.text(text);
            }
            Data::BytesFilter(operator, bytes) => {
                self.integers(&[*operator]);
                self.counted(bytes);
            }
        }
        self.bytes.resize(self.bytes.len().next_multiple_of(4), 0);
        let length = self.coding.arrange(((self.bytes.len() - start) as i32).to_le_bytes());
        self.bytes[start + 4..start + 8].copy_from_slice(&length);
        // A group's length leaves out its members.
        if let Data::Group(members) = data {
            members.iter().for_each(|member| self.parameter(member));
        }
    }

    fn integers(&mut self, values: &[i32]) {
        self.bytes.extend(values.iter().flat_map(|value| self.coding.arrange(value.to_le_bytes())));
    }

    fn wide(&mut self, first: i32, values: &[i64]) {
        self.integers(&[first]);
        self.bytes.extend(values.iter().flat_map(|value| self.coding.arrange(value.to_le_bytes())));
    }

    fn counted(&mut self, bytes: &[u8]) {
        self.integers(&[bytes.len() as i32]);
        self.bytes.extend_from_slice(bytes);
    }

    fn text(&mut self, text: &str) {
        let (character_set, encoded) = self.encode(&[text]);
        self.integers(&[character_set]);
        self.counted(&encoded[0]);
    }

    fn texts(&mut self, texts: &[String]) {
        let (character_set, mut encoded) =
            self.encode(&texts.iter().map(String::as_str).chain([" "]).collect::<Vec<_>>());
        let blank = encoded.pop().unwrap_or_default();
        let width = encoded.iter().map(Vec::len).max().unwrap_or(0);
        self.integers(&[character_set, texts.len() as i32, width as i32]);
        for text in &encoded {
            self.bytes.extend(text.iter().chain(blank.iter().cycle()).take(width));
        }
    }

    /// Gives the character set too.
    fn encode(&self, texts: &[&str]) -> (i32, Vec<Vec<u8>>) {
        let Coding { encoding, character_set } = self.coding;
        match texts.iter().map(|text| convert::encode(text, character_set, encoding)).collect() {
            Some(encoded) => (character_set as i32, encoded),
            None => (UTF_8 as i32, texts.iter().map(|text| text.as_bytes().into()).collect()),
        }
    }
}
