//! Cuts a selector into tokens.

use keelmq_model::{is_reserved_word, is_word_character};

use super::Fault;

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Token<'a> {
    Name(&'a str),
    /// A keyword in any case, or punctuation.
    Symbol(&'a str),
    Text(String),
    Bytes(Vec<u8>),
    /// Without its sign.
    Integer(u64),
    Float(f64),
    /// A character that starts no token. The parser knows what should be there.
    Stray,
    End,
}

/// Skips blanks, and returns where the next token starts, the token, and where it ends.
pub(super) fn next(text: &str, offset: usize) -> Result<(usize, Token<'_>, usize), Fault> {
    let rest =
        text[offset..].trim_start_matches(|character: char| character.is_whitespace() || character == '\u{feff}');
    let start = text.len() - rest.len();
    let (token, length) = token(rest).map_err(|expected| Fault::new(start, expected))?;
    Ok((start, token, start + length))
}

/// The token and its length, or what was expected.
fn token(text: &str) -> Result<(Token<'_>, usize), &'static str> {
    const PUNCTUATION: [&str; 13] = ["<>", "<=", ">=", "<", ">", "=", "+", "-", "*", "/", "(", ")", ","];
    match text.as_bytes() {
        [] => Ok((Token::End, 0)),
        [b'\'', ..] => string(text),
        [b'0', b'x' | b'X', b'"', ..] => {
            let (digits, _) = text[3..].split_once('"').ok_or("a closing \" for this byte string")?;
            let bytes = hex::decode(digits).ok().filter(|bytes| !bytes.is_empty());
            Ok((Token::Bytes(bytes.ok_or("pairs of hexadecimal digits in this byte string")?), digits.len() + 4))
        }
        [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..] => number(text),
        _ if text.starts_with(is_word_character) => {
            let word = word(text);
            Ok((if is_reserved_word(word) { Token::Symbol(word) } else { Token::Name(word) }, word.len()))
        }
        _ => Ok(PUNCTUATION
            .iter()
            .find(|symbol| text.starts_with(**symbol))
            .map_or((Token::Stray, 0), |symbol| (Token::Symbol(symbol), symbol.len()))),
    }
}

fn word(text: &str) -> &str {
    text.split(|character| !is_word_character(character) && character != '.').next().unwrap_or_default()
}

fn string(text: &str) -> Result<(Token<'_>, usize), &'static str> {
    let mut end = 0;
    // A doubled quote looks like one string straight after another.
    while text[end..].starts_with('\'') {
        end += 2 + text[end + 1..].find('\'').ok_or("a closing ' for this string")?;
    }
    Ok((Token::Text(text[1..end - 1].replace("''", "'")), end))
}

/// Java's forms: decimal, `0x` and octal integers with an optional `L`, and floats with an optional `F` or `D`.
fn number(text: &str) -> Result<(Token<'_>, usize), &'static str> {
    let mut length = word(text).len();
    let is_hexadecimal = text.starts_with("0x") || text.starts_with("0X");
    if !is_hexadecimal && text[..length].ends_with(['e', 'E']) && text[length..].starts_with(['+', '-']) {
        length += 1 + word(&text[length + 1..]).len();
    }
    let literal = &text[..length];
    let whole = literal.strip_suffix(['l', 'L']).unwrap_or(literal);
    let token = if is_hexadecimal {
        u64::from_str_radix(&whole[2..], 16).ok().map(Token::Integer)
    } else if whole.bytes().all(|byte| byte.is_ascii_digit()) {
        u64::from_str_radix(whole, if whole.starts_with('0') { 8 } else { 10 }).ok().map(Token::Integer)
    } else {
        let float = match literal.strip_suffix(['f', 'F']) {
            Some(single) => single.parse::<f32>().map(f64::from),
            None => literal.strip_suffix(['d', 'D']).unwrap_or(literal).parse(),
        };
        float.ok().filter(|float| float.is_finite()).map(Token::Float)
    };
    Ok((token.ok_or("a number that fits in 64 bits (a leading 0 means octal)")?, length))
}
