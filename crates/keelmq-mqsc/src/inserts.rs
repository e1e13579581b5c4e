//! Inserts such as `+QMNAME+`, with which one script serves many queue managers.

use keelmq_model::QUEUE_MANAGER_INSERT;

use crate::parameters::is_separator;

/// Replaces each `+NAME+` that `inserts` has a value for. A name may be given with or without its plus signs.
///
/// A value is taken as it is, so an unquoted word with an insert is put in quotes. Comments and line numbers stay the
/// same. So does `+QMNAME+` in the name of a cluster sender, where it stands for the partner.
pub fn substitute(text: &str, inserts: &[(&str, &str)]) -> String {
    let mut output = String::with_capacity(text.len());
    let mut command = Vec::new();
    let mut keep_indent = false;
    for line in text.split_inclusive('\n') {
        let content = line.trim_start_matches('\u{feff}');
        if content.starts_with('*') || content.trim().is_empty() {
            command.push(Piece::Layout(line));
            continue;
        }
        let (indent, line) = line.split_at(if keep_indent { 0 } else { line.len() - line.trim_start().len() });
        command.push(Piece::Layout(indent));
        let sign = split(line, inserts, &mut command);
        keep_indent = sign == Some('-');
        if sign.is_none() {
            write(&std::mem::take(&mut command), &mut output);
        }
    }
    write(&command, &mut output);
    output
}

#[derive(Clone, Copy)]
enum Piece<'a> {
    Character(char),
    Insert {
        written: &'a str,
        value: &'a str,
    },
    /// What is no part of the command: comments, indentation, line endings and the signs that continue a line.
    Layout(&'a str),
}

/// Adds a line's pieces, and gives the sign that continues it.
fn split<'a>(line: &'a str, inserts: &[(&str, &'a str)], pieces: &mut Vec<Piece<'a>>) -> Option<char> {
    let mut rest = line.trim_end();
    let ending = &line[rest.len()..];
    while let Some(character) = rest.chars().next() {
        let insert = inserts.iter().find_map(|(name, value)| {
            let name = name.trim_matches('+');
            let written = rest.get(..name.len() + 2)?;
            let found = written.strip_prefix('+')?.strip_suffix('+')?;
            found.eq_ignore_ascii_case(name).then_some((written, *value))
        });
        match insert {
            Some((written, value)) => pieces.push(Piece::Insert { written, value }),
            None if rest == "+" || rest == "-" => {
                pieces.extend([Piece::Layout(rest), Piece::Layout(ending)]);
                return Some(character);
            }
            None => pieces.push(Piece::Character(character)),
        }
        rest = &rest[insert.map_or(character.len_utf8(), |(written, _)| written.len())..];
    }
    pieces.push(Piece::Layout(ending));
    None
}

fn is_cluster_sender(command: &[Piece]) -> bool {
    let characters = command.iter().filter_map(|piece| match piece {
        Piece::Character(character) if !is_separator(*character) => Some(character.to_ascii_uppercase()),
        _ => None,
    });
    characters.collect::<String>().contains("CHLTYPE(CLUSSDR)")
}

fn write(command: &[Piece], output: &mut String) {
    let keeps_partner = is_cluster_sender(command);
    let (mut quoted, mut in_value, mut values) = (false, false, 0);
    // Where the current unquoted word starts, and whether it has been given an opening quote.
    let (mut word, mut wrapped) = (None, false);
    for piece in command {
        match *piece {
            Piece::Layout(text) => *output += text,
            Piece::Insert { written, .. }
                if keeps_partner && values == 1 && in_value && written.eq_ignore_ascii_case(QUEUE_MANAGER_INSERT) =>
            {
                word.get_or_insert(output.len());
                *output += QUEUE_MANAGER_INSERT;
            }
            Piece::Insert { value, .. } if !in_value => *output += value,
            Piece::Insert { value, .. } => {
                if !quoted && !wrapped {
                    let word = word.unwrap_or(output.len());
                    output[word..].make_ascii_uppercase();
                    output.insert(word, '\'');
                    wrapped = true;
                }
                *output += &value.replace('\'', "''");
            }
            Piece::Character(character) if is_separator(character) || "()'".contains(character) => {
                if std::mem::take(&mut wrapped) {
                    output.push('\'');
                }
                match character {
                    '\'' => quoted = !quoted,
                    '(' if !quoted => (in_value, values) = (true, values + 1),
                    ')' if !quoted => in_value = false,
                    _ => {}
                }
                output.push(character);
                word = None;
            }
            Piece::Character(character) => {
                word.get_or_insert(output.len());
                output.push(if wrapped { character.to_ascii_uppercase() } else { character });
            }
        }
    }
}
