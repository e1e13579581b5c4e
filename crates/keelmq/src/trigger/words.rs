//! Splitting APPLICID and ENVRDATA into words.

use anyhow::{Context, Result, bail};

/// Quotes and backslashes work as in a shell. A final `&` is dropped, since every program runs in the background.
/// Other syntax is refused: with no shell to act on it, it would reach the program as an argument.
pub(super) fn split(attribute: &str, text: &str) -> Result<Vec<String>> {
    let plain = match shell_syntax(text) {
        Some((place, '&')) if text[place + 1..].trim().is_empty() => &text[..place],
        Some((_, character)) => bail!(
            "{attribute} {text:?} has the shell syntax {character:?}, and no shell is used: quote it, or write a script"
        ),
        None => text,
    };
    shlex::split(plain).with_context(|| format!("{attribute} {text:?} ends inside a quotation, or with a backslash"))
}

/// The first character, with its place, that a shell would act on.
fn shell_syntax(text: &str) -> Option<(usize, char)> {
    let (mut quote, mut previous, mut characters) = (None, ' ', text.char_indices());
    while let Some((place, character)) = characters.next() {
        match (quote, character) {
            (Some(open), _) if open == character => quote = None,
            (Some('\''), _) => {}
            (_, '\\') => drop(characters.next()),
            (None, '\'' | '"') => quote = Some(character),
            (_, '$' | '`') | (None, '|' | '&' | ';' | '<' | '>' | '(' | ')' | '\n') => return Some((place, character)),
            (None, '#' | '~') if previous.is_whitespace() => return Some((place, character)),
            _ => {}
        }
        previous = character;
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn words_are_split_as_people_write_them() {
        for (text, words) in [
            ("", &[][..]),
            (" & ", &[]),
            ("job  -v&", &["job", "-v"]),
            (r#""/my apps/job" 'a b' c\ d """#, &["/my apps/job", "a b", "c d", ""]),
            (r#"job '>' "a|b" \& '$HOME' a#b *.txt '&' &"#, &["job", ">", "a|b", "&", "$HOME", "a#b", "*.txt", "&"]),
        ] {
            assert_eq!(split("APPLICID", text).expect(text), words);
        }
    }

    #[test]
    fn what_needs_a_shell_is_refused() {
        for text in ["> log &", "2>&1", "a; b", "a && b", "a & b", "a | b", "\"$HOME\"", "`a`", "a #b", "~/a", "a\nb"] {
            assert!(split("ENVRDATA", text).is_err_and(|error| error.to_string().contains("shell syntax")), "{text}");
        }
        assert!(split("APPLICID", "job 'a").is_err_and(|error| error.to_string().contains("quotation")));
    }
}
