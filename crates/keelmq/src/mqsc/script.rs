//! Lines to statements, with their inserts replaced.

use std::mem;

use anyhow::{Context, Result};
use keelmq_mqsc::{Action, COMMAND_BYTES, Reader, Statement, substitute};

use super::Runner;
use crate::text;

const CLUSTER_INSERT: &str = "+AUTOCL+";
const ADDRESS_INSERT: &str = "+CONNAME+";
/// A continued command with more source than this is passed on in parts.
const GATHERED_BYTES: usize = 4 * COMMAND_BYTES;
/// Old Windows tools end a file with this.
const END_OF_FILE: char = '\u{1a}';

/// Gathers the lines of each command, because what an insert means can depend on a later line.
pub(super) struct Script {
    inserts: Vec<(String, String)>,
    connection_name: String,
    reader: Reader,
    gathered: String,
    /// Why the command that is being read cannot be run.
    problem: Option<String>,
}

pub(super) fn parse_insert(text: &str) -> Result<(String, String), &'static str> {
    let (name, value) = text.split_once('=').ok_or("expected NAME=VALUE")?;
    let name = name.trim_matches('+');
    if name.is_empty() || !name.chars().all(|it| it.is_ascii_alphanumeric() || it == '_') {
        return Err("a name has letters, digits and _");
    }
    if value.contains(char::is_control) { Err("a value is one line of text") } else { Ok((name.into(), value.into())) }
}

impl Script {
    pub(super) fn new(inserts: Vec<(String, String)>, connection_name: String) -> Self {
        Self { inserts, connection_name, reader: Reader::default(), gathered: String::new(), problem: None }
    }

    /// Runs all of a file or a pipe, up to its END.
    pub(super) fn feed(&mut self, input: &mut text::Input, runner: &mut dyn Runner) -> Result<()> {
        for number in 1.. {
            // Whoever writes the commands may be waiting for the answers.
            if !input.buffer().contains(&b'\n') {
                runner.settle()?;
            }
            let Some(line) = text::read_line(input, COMMAND_BYTES).with_context(|| format!("line {number}"))? else {
                break;
            };
            // With bare carriage returns as line endings, a first comment would swallow the whole script.
            for part in line.trim_ascii_end().split(|byte| *byte == b'\r') {
                if !run_all(self.push(part, runner)?, runner)? {
                    return Ok(());
                }
            }
        }
        self.finish(runner)
    }

    pub(super) fn finish(&mut self, runner: &mut dyn Runner) -> Result<()> {
        let mut statements = self.flush(runner)?;
        statements.extend(mem::take(&mut self.reader).finish());
        run_all(statements, runner).map(drop)
    }

    /// The lines of a command that is not complete yet.
    pub(super) fn unfinished(&self) -> &str {
        &self.gathered
    }

    pub(super) fn abandon(&mut self) {
        (self.gathered, self.problem) = Default::default();
        self.reader = Reader::default();
    }

    /// Takes a line, and gives the statements that it completes.
    pub(super) fn push(&mut self, bytes: &[u8], runner: &mut dyn Runner) -> Result<Vec<Statement>> {
        let line = String::from_utf8_lossy(bytes);
        let line = line.trim_end_matches(END_OF_FILE);
        // Bytes in another encoding do no harm in a comment, but a command would store the wrong text.
        if !is_comment(line) && str::from_utf8(bytes).is_err() {
            self.problem = Some("the command is not UTF-8 text; save the script as UTF-8".into());
        }
        let goes_on = if is_comment(line) {
            !self.gathered.is_empty()
        } else {
            // The plus sign that ends an insert does not continue its line.
            substitute(line, &self.inserts(["", "", ""])).trim_end().ends_with(['+', '-'])
        };
        self.gathered.extend([line, "\n"]);
        if goes_on && self.gathered.len() < GATHERED_BYTES { Ok(Vec::new()) } else { self.flush(runner) }
    }

    fn flush(&mut self, runner: &mut dyn Runner) -> Result<Vec<Statement>> {
        let lines = mem::take(&mut self.gathered);
        let is_wanted = |insert: &str| {
            self.inserts.iter().all(|(name, _)| !name.eq_ignore_ascii_case(insert.trim_matches('+')))
                && lines.lines().any(|line| !is_comment(line) && line.to_ascii_uppercase().contains(insert))
        };
        // Asked each time, since the script itself may set it.
        let cluster = is_wanted(CLUSTER_INSERT).then(|| runner.uniform_cluster()).transpose()?;
        let lacking = match cluster.as_deref() {
            Some("") => Some("+AUTOCL+ has no value; pass --insert AUTOCL=name, or first run ALTER QMGR UNICLUS(name)"),
            _ if self.connection_name.is_empty() && is_wanted(ADDRESS_INSERT) => {
                Some("+CONNAME+ has no value; pass --insert CONNAME='host(port)'")
            }
            _ => None,
        };
        let cluster = cluster.as_deref().filter(|name| !name.is_empty()).unwrap_or(CLUSTER_INSERT);
        let lines = substitute(&lines, &self.inserts([&runner.queue_manager(), cluster, &self.connection_name]));
        let mut statements: Vec<_> = lines.lines().flat_map(|line| self.reader.push_line(line)).collect();
        self.problem = self.problem.take().or(lacking.map(String::from));
        if let Some(problem) = &self.problem {
            let affected = statements.iter_mut().filter(|it| matches!(it.action, Action::Run(_) | Action::Invalid(_)));
            affected.for_each(|statement| statement.action = Action::Unsupported(problem.clone()));
        }
        self.problem.take_if(|_| !self.reader.is_continuing());
        Ok(statements)
    }

    /// Those that were given come first, and so prevail.
    fn inserts<'a>(&'a self, usual: [&'a str; 3]) -> Vec<(&'a str, &'a str)> {
        let given = self.inserts.iter().map(|(name, value)| (name.as_str(), value.as_str()));
        given.chain(["+QMNAME+", CLUSTER_INSERT, ADDRESS_INSERT].into_iter().zip(usual)).collect()
    }
}

/// Returns whether the script goes on.
pub(super) fn run_all(statements: Vec<Statement>, runner: &mut dyn Runner) -> Result<bool> {
    for statement in statements {
        let is_end = statement.action == Action::End;
        runner.run(statement)?;
        if is_end {
            return Ok(false);
        }
    }
    Ok(true)
}

fn is_comment(line: &str) -> bool {
    let line = line.trim_start_matches('\u{feff}');
    line.starts_with('*') || line.trim().is_empty()
}
