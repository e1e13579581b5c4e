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
    for line in text.split_inclusive('\n') {
        let pieces = pieces(line, inserts);
        let ends = !is_comment(line) && !pieces.contains(&Piece::Continuation);
        command.extend(pieces);
        if ends {
            write(&std::mem::take(&mut command), &mut output);
        }
    }
    write(&command, &mut output);
    output
}

#[derive(Clone, Copy, PartialEq)]
enum Piece<'a> {
    Character(char),
    Insert {
        written: &'a str,
        value: &'a str,
    },
    /// Marks a line that goes on.
    Continuation,
    /// What is no part of the command: comments, line endings and the signs that continue a line.
    Layout(&'a str),
}

fn is_comment(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}');
    line.starts_with('*') || line.trim().is_empty()
}

fn pieces<'a>(line: &'a str, inserts: &[(&str, &'a str)]) -> Vec<Piece<'a>> {
    if is_comment(line) {
        return vec![Piece::Layout(line)];
    }
    let mut pieces = Vec::new();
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
            None if rest == "+" || rest == "-" => pieces.extend([Piece::Layout(rest), Piece::Continuation]),
            None => pieces.push(Piece::Character(character)),
        }
        rest = &rest[insert.map_or(character.len_utf8(), |(written, _)| written.len())..];
    }
    pieces.push(Piece::Layout(ending));
    pieces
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
    let (mut word, mut wrapped) = (output.len(), false);
    for piece in command {
        match *piece {
            Piece::Continuation => {}
            Piece::Layout(text) => *output += text,
            Piece::Insert { written, .. }
                if keeps_partner && values == 1 && in_value && written.eq_ignore_ascii_case(QUEUE_MANAGER_INSERT) =>
            {
                *output += QUEUE_MANAGER_INSERT;
            }
            Piece::Insert { value, .. } if !in_value => *output += value,
            Piece::Insert { value, .. } => {
                if !quoted && !wrapped {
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
                word = output.len();
            }
            Piece::Character(character) => {
                output.push(if wrapped { character.to_ascii_uppercase() } else { character })
            }
        }
    }
}
