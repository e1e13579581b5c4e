//! Attributes as parameters, and parameters as attributes.

use keelmq_model::attributes::{self, Attribute, Form, Numbered, Setting, Words};
use keelmq_model::{Object, ObjectKind, Value};

use crate::command::subject;
use crate::numbers::*;
use crate::{Data, Parameter};

/// As in IBM MQ, a counter starts again here.
const WRAP: i64 = 1_000_000_000;

/// An object's name, its type, and those of the attributes that it carries that have numbers.
pub fn describe(object: &Object) -> Vec<Parameter> {
    let kind = object.kind();
    let r#type = kind.type_attribute().map(|(keyword, word)| (keyword, Setting::Text(word)));
    let carried = object.attributes.iter().filter_map(|(keyword, value)| Some((keyword.as_str(), Setting::of(value)?)));
    let mut parameters = Vec::from_iter(name(object));
    for (keyword, setting) in r#type.into_iter().chain(carried).filter(|it| !attributes::is_secret(it.0)) {
        if let Some(row) = attributes::number_of(kind, keyword)
            && parameters.iter().all(|earlier| earlier.id != row.id)
        {
            parameters.extend(data(row, setting).map(|data| Parameter::new(row.id, data)));
        }
    }
    parameters
}

fn name(object: &Object) -> Option<Parameter> {
    match object.kind() {
        ObjectKind::Connection => {
            let id = hex::decode([object.text("EXTCONN"), &object.name].concat()).ok()?;
            Some(Parameter::new(MQBACF_CONNECTION_ID, Data::Bytes(id)))
        }
        ObjectKind::ManagerStatus if object.is("TYPE", "NATIVEHA") => None,
        kind => subject(kind).map(|subject| Parameter::padded(subject.name, &object.name, subject.width)),
    }
}

/// Gives nothing for a word that has no number.
pub fn data(row: &Numbered, setting: Setting<'_>) -> Option<Data> {
    let number = |words: Words, word: &str| words.iter().find(|known| known.0 == word).map(|known| known.1);
    Some(match (row.form, setting) {
        (Form::Integer(_), Setting::Integer(value)) => Data::Integer((value % WRAP) as i32),
        (_, Setting::Integer(_)) => return None,
        (Form::Integer(words), Setting::Text(word)) => Data::Integer(number(words, word)?),
        (Form::Integers(words), _) => {
            let item =
                |item: &str| number(words, item).or_else(|| Some(item.parse::<i64>().ok()?.min(WRAP - 1) as i32));
            Data::Integers(setting.items().map(str::trim).filter_map(item).collect())
        }
        (Form::Bits(words), _) => {
            Data::Integer(setting.items().filter_map(|word| number(words, word)).fold(0, |all, bits| all | bits))
        }
        (Form::Text(width), Setting::Text(text)) => Parameter::padded(row.id, text, width).data,
        (Form::Texts(width), _) => Parameter::padded_list(row.id, setting.items(), width).data,
        (Form::Bytes(width), Setting::Text(digits)) => {
            let mut bytes = hex::decode(digits).ok()?;
            bytes.resize(bytes.len().max(width as usize), 0);
            Data::Bytes(bytes)
        }
    })
}

/// Gives nothing if the data is of the wrong type. Whether the value is allowed is for the attribute to say.
pub(crate) fn value(row: &Numbered, attribute: &Attribute, data: &Data) -> Option<Value> {
    let word = |words: Words, number: i32| {
        let mut words = words.iter().filter(|known| known.1 == number).map(|known| known.0);
        words.find(|word| attribute.check(Setting::Text(word)).is_ok())
    };
    let list = |words: Words, numbers: &[i32]| {
        let item = |number: &i32| word(words, *number).map_or_else(|| number.to_string(), String::from);
        numbers.iter().map(item).collect::<Vec<_>>().join(",").into()
    };
    Some(match (row.form, data) {
        (Form::Integer(words), Data::Integer(number)) => {
            word(words, *number).map_or_else(|| i64::from(*number).into(), Value::from)
        }
        (Form::Integers(words), Data::Integer(number)) => list(words, &[*number]),
        (Form::Integers(words), Data::Integers(numbers)) => list(words, numbers),
        (Form::Text(_) | Form::Texts(_), Data::Text(text)) => text.trim_end_matches(' ').into(),
        (Form::Text(_) | Form::Texts(_), Data::Texts(texts)) => {
            let items = texts.iter().map(|text| text.trim_end_matches(' ')).filter(|text| !text.is_empty());
            items.collect::<Vec<_>>().join(",").into()
        }
        (Form::Bytes(_), Data::Bytes(bytes)) => hex::encode_upper(bytes).into(),
        _ => return None,
    })
}
