//! The MQSC script that a member is started with. It runs once per content, whichever member is active.

use bytes::Bytes;
use keelmq_engine::Engine;
use keelmq_model::Command;
use keelmq_mqsc::Action;
use prost::Message;
use sha2::{Digest, Sha256};

/// A script is one log entry.
const MAX_COMMANDS: usize = 100_000;

#[derive(Clone)]
pub struct Script {
    /// Of the commands, so that comments and line endings do not make it another script.
    digest: Bytes,
    lines: Vec<usize>,
    commands: Vec<Command>,
}

#[derive(Debug, thiserror::Error)]
#[error("line {line}: {cause}")]
pub struct ScriptError {
    line: usize,
    cause: String,
}

impl Script {
    /// Refuses a script that could not run as it is written.
    pub fn parse(text: &str) -> Result<Self, ScriptError> {
        let (mut lines, mut commands, mut digest) = (Vec::new(), Vec::new(), Sha256::new());
        for statement in keelmq_mqsc::statements(text) {
            let refuse = |cause| Err(ScriptError { line: statement.line, cause });
            match statement.action {
                Action::Run(_) if commands.len() == MAX_COMMANDS => {
                    return refuse(format!("a start-up script has at most {MAX_COMMANDS} commands"));
                }
                Action::Run(command) => {
                    digest.update(command.encode_length_delimited_to_vec());
                    lines.push(statement.line);
                    commands.push(command);
                }
                Action::Invalid(error) => return refuse(error.to_string()),
                Action::Unsupported(why) => return refuse(why),
                Action::NoMeaning(why) => tracing::info!("start-up script, line {}: {why}", statement.line),
                Action::Comment | Action::End => {}
            }
        }
        Ok(Self { digest: digest.finalize().to_vec().into(), lines, commands })
    }

    pub(crate) fn run(&self, engine: &mut Engine) {
        let Some(results) = engine.run_script(self.digest.clone(), &self.commands) else { return };
        for (line, result) in self.lines.iter().zip(&results) {
            if let Err(refusal) = result {
                tracing::error!("start-up script, line {line}: {refusal}");
            }
        }
        let failed = results.iter().filter(|result| result.is_err()).count();
        tracing::info!("ran the start-up script: {} commands, {failed} failed", results.len());
    }
}
