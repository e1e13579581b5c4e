//! Keeps passwords out of echoes and errors, even when the command around them makes no sense.

use std::ops::Range;

use keelmq_model::attributes::is_secret;

use crate::error::Fault;
use crate::parameters;

const MASK: &str = "'********'";

/// The parts of a command that are not to be shown.
pub(crate) struct Secrets(Vec<Range<usize>>);

impl Secrets {
    pub(crate) fn of_command(text: &str, is_valid: bool) -> Self {
        let Ok(parameters) = parameters::split(text) else { return Self::after_keyword(text, |_| true) };
        let mut hidden = Vec::new();
        for parameter in parameters {
            let word =
                parameter.name().split(|character: char| !character.is_ascii_alphabetic()).next().unwrap_or_default();
            match (parameter.values.first(), parameter.values.last()) {
                _ if !is_secret(word) && (is_valid || !looks_secret(word)) => {}
                // A blank, which dmpmqcfg writes for every channel.
                (Some(_), _) if is_valid && parameter.values.iter().all(|value| value.text.trim().is_empty()) => {}
                (Some(first), Some(last)) if word == parameter.name() => hidden.push(first.span.start..last.span.end),
                _ if is_valid => {}
                // Such as PASSWORD=x, where nothing says how far the secret goes.
                _ => {
                    hidden.push(parameter.span.start + word.len()..text.len());
                    break;
                }
            }
        }
        hidden.retain(|range| !range.is_empty());
        Self(hidden)
    }

    /// Text that is never parsed, such as a command that has been commented out.
    pub(crate) fn of_unparsed(text: &str) -> Self {
        Self::after_keyword(text, |rest| rest.trim_start().starts_with('('))
    }

    /// All that follows the first keyword for a secret.
    fn after_keyword(text: &str, is_value: fn(&str) -> bool) -> Self {
        let mut end = 0;
        let mut words = text.split_inclusive(|character: char| !character.is_ascii_alphabetic());
        let start = words.find_map(|piece| {
            let word = piece.trim_end_matches(|character: char| !character.is_ascii_alphabetic());
            let start = end + word.len();
            end += piece.len();
            (looks_secret(&word.to_ascii_uppercase()) && is_value(&text[start..])).then_some(start)
        });
        Self(Vec::from_iter(start.map(|start| start + usize::from(text[start..].starts_with('('))..text.len())))
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub(crate) fn masked(&self, text: &str) -> String {
        let (mut shown, mut next) = (String::new(), 0);
        for range in self.0.iter().filter(|range| range.start < text.len()) {
            shown.extend([&text[next..range.start], MASK]);
            next = range.end.min(text.len());
        }
        shown + &text[next..]
    }

    /// The fault as it is in the masked text.
    pub(crate) fn masked_fault(&self, text: &str, fault: Fault) -> Fault {
        let Range { start, end } = fault.span;
        let span = self.masked(&text[..start]).len()..self.masked(&text[..end]).len();
        // Only a secret whose end is unknown can have been taken for keywords, which messages repeat.
        let message = match self.0.last().filter(|range| range.end == text.len() && range.start < end) {
            Some(_) => {
                "a password, or what follows it, is not valid; write it as PASSWORD('text'), with each ' doubled".into()
            }
            None => fault.message,
        };
        Fault { span, message, ..fault }
    }
}

fn looks_secret(word: &str) -> bool {
    let is_near = |keyword: &str| word.len().abs_diff(keyword.len()) <= 2 && strsim::osa_distance(word, keyword) <= 2;
    // A + with no blank before it joins two keywords.
    let resembles = |keyword: &str| is_near(keyword) || word.ends_with(keyword);
    is_secret(word) || ["PASS", "PW", "PWD"].contains(&word) || resembles("PASSWORD") || resembles("PWHASH")
}

#[cfg(test)]
mod tests {
    use crate::{Action, Transcript, statements};

    const COMMAND: &str = "DEFINE USER(ann) REPLACE PASSWORD('Xyzzy plugh') DESCR('shown')";

    /// All that a user or a log could see of a script.
    fn shown(script: &str) -> String {
        let mut transcript = Transcript::new("QM1", true);
        let mut text = String::new();
        for statement in statements(script) {
            text += &transcript.echo(&statement);
            text += &transcript.outcome(&statement, None);
            if let Action::Invalid(error) = &statement.action {
                text += &format!("{error} {error:?}");
            }
        }
        text
    }

    fn assert_hidden(script: &str) {
        let text = shown(script).to_lowercase();
        assert!(!text.contains("yzz") && !text.contains("lug"), "{script}\n{text}");
    }

    #[test]
    fn the_echo_hides_the_value_and_the_command_keeps_it() {
        assert!(shown(COMMAND).contains("DEFINE USER(ann) REPLACE PASSWORD('********') DESCR('shown')"));
        assert_eq!(crate::command(COMMAND).unwrap().text("PASSWORD"), "Xyzzy plugh");
    }

    #[test]
    fn mistakes_around_a_password_do_not_show_it() {
        let long = format!("ALTER USER(ann) PASSWORD('{}')", "Xyzzy".repeat(60));
        for script in [
            "ALTER USER(ann) PASSWORD(Xyzzy)",
            "ALTER USER(ann) PASSWORD(Xyzzy plugh)",
            "ALTER USER(ann) PASSWORD=Xyzzy plugh",
            "ALTER USER(ann) PASSWORD Xyzzy",
            "ALTER USER(ann) PASSWORD(\"Xyzzy\")",
            "ALTER USER(ann) PASSWORD('Xyzzy'plugh')",
            "ALTER USER(ann) PASSWORD('Xyzzy') PASSWORD('plugh')",
            "ALTER USER(ann) pwd('Xyzzy')",
            "ALTER USER(ann) PWHASH('$argon2id$Xyzzy')",
            "ALTER USER(ann)\n  PASSWORD('Xyzzy')",
            "ALTER USER(ann) PASSWORD('Xyzzy +\n* note\n  plugh')",
            "ALTER USER(ann) PASSWORD('Xyzzy') +",
            "DEFINE USER(ann) REPLACE+\n  PASSWORD('Xyzzy')",
            "* ALTER USER(ann) PASSWORD('Xyzzy')",
            "PING QMGR; * PASSWORD('Xyzzy')",
            "DEFINE AUTHINFO(A) AUTHTYPE(IDPWLDAP) LDAPPWD('Xyzzy')",
            "ALTER QMGR KEYRPWD('Xyzzy') SSLCRYP('plugh')",
            &long,
            &long.replace("Xyzzy", "XyzzyXyzzyXyzzyXyzzyXyzzyXyzzyXyzzyXyzzy"),
        ] {
            assert_hidden(script);
        }
    }

    #[test]
    fn nor_does_any_one_character_that_is_missing() {
        for index in 0..COMMAND.len() {
            assert_hidden(&[&COMMAND[..index], &COMMAND[index + 1..]].concat());
        }
    }
}
