//! Lines to statements: comments, continuations, semicolons and limits.

use std::mem;

use crate::error::{Fault, SyntaxError};
use crate::secrets::Secrets;
use crate::{Action, Statement, grammar};

/// The longest line, apart from comments.
pub const LINE_CHARACTERS: usize = 2048;
/// The longest command, with its lines joined. The longest subscription fits, even if all its texts are quotes.
pub const COMMAND_BYTES: usize = 128 << 10;
/// Comments and indentation can make a command's source any length. Only this much is kept for the echo.
const SOURCE_BYTES: usize = 4 * COMMAND_BYTES;

/// Takes a script a line at a time, and gives each statement as soon as it is complete.
#[derive(Debug, Default)]
pub struct Reader {
    lines: usize,
    partial: Option<Partial>,
}

#[derive(Debug, Default)]
struct Partial {
    line: usize,
    source: String,
    text: String,
    /// Where in `text` each line starts, with its number.
    starts: Vec<(usize, usize)>,
    quoted: bool,
    /// The last line ended in `-`.
    keep_indent: bool,
    /// A limit that was passed. The command is still read to its end, so that its tail is never run.
    fault: Option<Fault>,
}

impl Reader {
    /// Takes one line, with or without its ending. With semicolons it may complete several statements.
    pub fn push_line(&mut self, line: &str) -> Vec<Statement> {
        self.lines += 1;
        // Not only on the first line, because scripts get concatenated.
        let mut rest = line.trim_start_matches('\u{feff}').trim_end();
        if rest.is_empty() || rest.starts_with('*') {
            let mut comment = Partial { line: self.lines, ..Partial::default() };
            self.partial.as_mut().unwrap_or(&mut comment).record(&masked(rest));
            return if self.is_continuing() { Vec::new() } else { vec![comment.complete()] };
        }
        let too_long = rest.chars().nth(LINE_CHARACTERS).is_some();
        let mut statements = Vec::new();
        loop {
            let mut partial = self.partial.take().unwrap_or_else(|| Partial { line: self.lines, ..Partial::default() });
            let semicolon = rest.find(|character| {
                partial.quoted ^= character == '\'';
                character == ';' && !partial.quoted
            });
            let (source, text, continued) = match semicolon {
                // Nothing on a line that is too long is run, so it is not split.
                Some(end) if !too_long => (&rest[..=end], &rest[..end], false),
                _ => rest.strip_suffix(['+', '-']).map_or((rest, rest, false), |text| (rest, text, true)),
            };
            rest = rest[source.len()..].trim_start();
            let commented = rest.starts_with('*');
            partial.record(&if commented {
                format!("{source} {}", masked(mem::take(&mut rest)))
            } else {
                source.into()
            });
            partial.append(text, self.lines, too_long);
            if continued {
                partial.keep_indent = source.ends_with('-');
                self.partial = Some(partial);
            } else {
                statements.push(partial.complete());
            }
            if rest.is_empty() {
                return statements;
            }
        }
    }

    /// Whether the next line continues a command, for a prompt to show.
    pub fn is_continuing(&self) -> bool {
        self.partial.is_some()
    }

    /// Ends the input. A command that is still continued is an error: the script may have been cut short.
    pub fn finish(self) -> Option<Statement> {
        let mut partial = self.partial?;
        partial.fail("the input ends in the middle of a continued command".into());
        Some(partial.complete())
    }
}

fn masked(unparsed: &str) -> String {
    Secrets::of_unparsed(unparsed).masked(unparsed)
}

impl Partial {
    fn record(&mut self, line: &str) {
        if let Some(room) = SOURCE_BYTES.checked_sub(self.source.len()) {
            self.source += &line[..line.floor_char_boundary(room)];
            self.source.push('\n');
        }
    }

    fn append(&mut self, text: &str, line: usize, too_long: bool) {
        let text = if self.keep_indent { text } else { text.trim_start() };
        if self.fault.is_some() || (text.is_empty() && !too_long) {
            return;
        }
        self.starts.push((self.text.len(), line));
        if too_long {
            self.fail(format!("the line has more than {LINE_CHARACTERS} characters; continue it with +"));
        } else if self.text.len() + text.len() > COMMAND_BYTES {
            self.fail(format!("the command has more than {COMMAND_BYTES} bytes"));
        } else {
            self.text += text;
        }
    }

    fn fail(&mut self, message: String) {
        let end = self.text.len();
        self.fault.get_or_insert(Fault::new(&(end..end), message));
    }

    fn complete(self) -> Statement {
        let Self { line, mut source, text, starts, fault, .. } = self;
        // Past a limit, the source has more than the text.
        let is_whole = fault.is_none();
        let parsed = fault.map_or_else(|| grammar::parse(&text), Err);
        let secrets = Secrets::of_command(&text, parsed.is_ok());
        if !secrets.is_empty() {
            source = secrets.masked(&text) + "\n";
        } else if !is_whole {
            source = masked(source.trim_end_matches('\n')) + "\n";
        }
        let action = parsed.unwrap_or_else(|fault| {
            let line = starts.iter().rfind(|start| start.0 <= fault.span.start).map_or(line, |start| start.1);
            Action::Invalid(SyntaxError { line, fault: secrets.masked_fault(&text, fault) })
        });
        Statement { line, source, text: secrets.masked(&text), has_secret: !secrets.is_empty(), action }
    }
}
