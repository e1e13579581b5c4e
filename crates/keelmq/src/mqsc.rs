//! `keelmq mqsc`: runmqsc's syntax, layout and exit codes.

use std::io::{IsTerminal, Write};
use std::path::PathBuf;

use anyhow::{Context, Result};
use keelmq_client::blocking::Session;
use keelmq_mqsc::{Action, COMMAND_BYTES, Reader, Statement, Transcript};

use crate::{Connect, text};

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
        output.write_all(transcript.echo(&statement).as_bytes())?;
        let result = match &statement.action {
            Action::Run(command) => Some(session.command(command.clone())),
            _ => None,
        };
        output.write_all(transcript.outcome(&statement, result).as_bytes())?;
        Ok(statement.action != Action::End)
    };
    let mut reader = Reader::default();
    'script: for number in 1.. {
        if prompt {
            eprint!("{}", if reader.is_continuing() { "    + " } else { "mqsc> " });
        }
        let Some(line) = text::read_line(&mut input, COMMAND_BYTES).with_context(|| format!("line {number}"))? else {
            reader.finish().map(&mut run).transpose()?;
            break;
        };
        // With bare carriage returns as line endings, a first comment would swallow the whole script.
        for statement in String::from_utf8_lossy(&line).split('\r').flat_map(|line| reader.push_line(line)) {
            if !run(statement)? {
                break 'script;
            }
        }
    }
    output.write_all(transcript.closing().as_bytes())?;
    Ok(transcript.exit_code())
}
