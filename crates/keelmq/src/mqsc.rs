//! `keelmq mqsc`: runmqsc's syntax, layout and exit codes.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use keelmq_client::blocking::Session;
use keelmq_mqsc::{Action, COMMAND_BYTES, Reader, Statement, Transcript, substitute};

use crate::{Connect, text};

const CLUSTER_INSERT: &str = "+AUTOCL+";
/// A continued command with more source than this is passed on in parts.
const GATHERED_BYTES: usize = 4 * COMMAND_BYTES;

#[derive(clap::Args)]
pub(crate) struct Arguments {
    /// The same as --qmgr
    #[arg(conflicts_with = "wanted_qmgr")]
    qmgr: Option<String>,
    /// Read the commands from a file [default: standard input]
    #[arg(short, long)]
    file: Option<PathBuf>,
    /// Do not echo the commands
    #[arg(short = 'e', long)]
    no_echo: bool,
    #[command(flatten)]
    connect: Connect,
}

/// Returns the exit code.
pub(crate) fn run(arguments: &Arguments) -> Result<u8> {
    let mut input = text::open(arguments.file.as_deref())?;
    let options = arguments.connect.reporting_options_for(arguments.qmgr.as_deref())?.administrative();
    let connection_name = keelmq_model::connection_name(options.addresses());
    let session = Session::connect_with(options)?;
    let prompt = arguments.file.is_none() && std::io::stdin().is_terminal();
    let mut transcript = Transcript::new(session.queue_manager(), !arguments.no_echo && !prompt);
    let mut output = std::io::stdout().lock();
    output.write_all(transcript.opening().as_bytes())?;
    let mut run = |mut statement: Statement| -> Result<bool> {
        // Bytes in another encoding do no harm in a comment, but a command would store the wrong text.
        if matches!(statement.action, Action::Run(_)) && statement.source.contains(char::REPLACEMENT_CHARACTER) {
            statement.action = Action::Unsupported("the command is not UTF-8 text; save the script as UTF-8".into());
        }
        if matches!(statement.action, Action::Run(_) | Action::Invalid(_)) && has_cluster_insert(&statement.source) {
            let cause = format!("{CLUSTER_INSERT} has no value; name the cluster first, with ALTER QMGR UNICLUS(name)");
            statement.action = Action::Unsupported(cause);
        }
        output.write_all(transcript.echo(&statement).as_bytes())?;
        let result = match &statement.action {
            Action::Run(command) => Some(session.command(command.clone())),
            _ => None,
        };
        output.write_all(transcript.outcome(&statement, result).as_bytes())?;
        Ok(statement.action != Action::End)
    };
    let mut reader = Reader::default();
    let mut script = Script { session: &session, connection_name, gathered: String::new() };
    'script: for number in 1.. {
        if prompt {
            eprint!("{}", if script.gathered.is_empty() { "mqsc> " } else { "    + " });
        }
        let line = text::read_line(&mut input, COMMAND_BYTES).with_context(|| format!("line {number}"))?;
        // With bare carriage returns as line endings, a first comment would swallow the whole script.
        for part in String::from_utf8_lossy(line.as_deref().unwrap_or_default()).split('\r') {
            let lines = if line.is_some() { script.push(part)? } else { script.flush()? };
            for statement in lines.lines().flat_map(|line| reader.push_line(line)) {
                if !run(statement)? {
                    break 'script;
                }
            }
        }
        if line.is_none() {
            reader.finish().map(&mut run).transpose()?;
            break;
        }
    }
    output.write_all(transcript.closing().as_bytes())?;
    Ok(transcript.exit_code())
}

/// Gathers the lines of each command, because what an insert means can depend on a later line.
struct Script<'a> {
    session: &'a Session,
    connection_name: String,
    gathered: String,
}

impl Script<'_> {
    /// The lines that are ready to be read, with their inserts replaced.
    fn push(&mut self, line: &str) -> Result<String> {
        let goes_on = if is_comment(line) {
            !self.gathered.is_empty()
        } else {
            // The plus sign that ends an insert does not continue its line.
            substitute(line, &self.inserts("", "")).trim_end().ends_with(['+', '-'])
        };
        self.gathered.extend([line, "\n"]);
        if goes_on && self.gathered.len() < GATHERED_BYTES { Ok(String::new()) } else { self.flush() }
    }

    fn flush(&mut self) -> Result<String> {
        let lines = std::mem::take(&mut self.gathered);
        // Asked each time, since the script itself may set it.
        let manager = match has_cluster_insert(&lines) {
            true => self.session.command(keelmq_mqsc::command("DISPLAY QMGR UNICLUS")?)?,
            false => Vec::new(),
        };
        let cluster = manager.first().map(|manager| manager.text("UNICLUS")).filter(|name| !name.is_empty());
        Ok(substitute(&lines, &self.inserts(&self.session.queue_manager(), cluster.unwrap_or(CLUSTER_INSERT))))
    }

    fn inserts<'a>(&'a self, queue_manager: &'a str, cluster: &'a str) -> [(&'a str, &'a str); 3] {
        [("+QMNAME+", queue_manager), (CLUSTER_INSERT, cluster), ("+CONNAME+", &self.connection_name)]
    }
}

fn is_comment(line: &str) -> bool {
    line.starts_with('*') || line.trim().is_empty()
}

fn has_cluster_insert(lines: &str) -> bool {
    lines.lines().any(|line| !is_comment(line) && line.to_ascii_uppercase().contains(CLUSTER_INSERT))
}
