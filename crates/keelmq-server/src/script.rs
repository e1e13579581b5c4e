//! The MQSC script that a member is started with.

mod schedule;
mod uniform;

use std::collections::BTreeMap;

use bytes::Bytes;
use keelmq_engine::Engine;
use keelmq_model::Command;
use keelmq_mqsc::{Action, Statement, substitute};
use prost::Message;
use sha2::{Digest, Sha256};

use crate::password::{self, Salt};
pub use schedule::Scripts;
pub use uniform::UniformCluster;

/// A script is one log entry.
const MAX_COMMANDS: usize = 100_000;

/// The value of each `+NAME+`, by its name in upper case.
type Inserts = BTreeMap<String, String>;

#[derive(Clone, Default)]
pub struct Script {
    /// Of the commands, so that comments and line endings do not make it another script. They have no password.
    digest: Bytes,
    /// A command that joins a uniform cluster has none.
    lines: Vec<Option<usize>>,
    commands: Vec<Command>,
}

#[derive(Debug, thiserror::Error)]
#[error("{}: {cause}", place(*line))]
pub struct ScriptError {
    line: Option<usize>,
    cause: String,
}

impl PartialEq for Script {
    fn eq(&self, other: &Self) -> bool {
        self.digest == other.digest
    }
}

impl Script {
    /// Refuses a script that could not run as it is written. `+QMNAME+` and `+AUTOCL+` are added to the inserts.
    pub fn parse(
        text: &str,
        queue_manager: &str,
        mut inserts: Inserts,
        cluster: Option<&UniformCluster>,
    ) -> Result<Self, ScriptError> {
        inserts.extend(cluster.map(|cluster| ("AUTOCL".into(), cluster.name.clone())));
        let mut script = Self::default();
        script.add(text, queue_manager, &inserts, true)?;
        if let Some(cluster) = cluster {
            script.add(&cluster.commands(text, queue_manager, &inserts)?, queue_manager, &inserts, false)?;
        }
        let mut digest = Sha256::new();
        script.commands.iter().for_each(|command| digest.update(command.encode_length_delimited_to_vec()));
        Ok(Self { digest: digest.finalize().to_vec().into(), ..script })
    }

    fn add(&mut self, text: &str, queue_manager: &str, inserts: &Inserts, has_lines: bool) -> Result<(), ScriptError> {
        for statement in statements(text, queue_manager, inserts) {
            let line = has_lines.then_some(statement.line);
            let refuse = |cause| Err(ScriptError { line, cause });
            for (name, flag) in [("AUTOCL", "uniform-cluster"), ("CONNAME", "conname")] {
                if !inserts.contains_key(name) && substitute(&statement.source, &[(name, "")]) != statement.source {
                    return refuse(format!("+{name}+ has no value; pass --{flag}"));
                }
            }
            match statement.action {
                Action::Run(_) if self.commands.len() == MAX_COMMANDS => {
                    return refuse(format!("a start-up script has at most {MAX_COMMANDS} commands"));
                }
                Action::Run(mut command) => {
                    let salt = salt(queue_manager, &command.name);
                    let concealed = password::conceal(&mut command, |text| password::hash_with_salt(text, &salt));
                    concealed.or_else(|error| refuse(error.to_string()))?;
                    self.lines.push(line);
                    self.commands.push(command);
                }
                Action::Invalid(error) => {
                    return Err(ScriptError { line: line.and(Some(error.line)), cause: error.cause() });
                }
                Action::Unsupported(why) => return refuse(why),
                Action::NoMeaning(why) => tracing::info!("start-up script, {}: {why}", place(line)),
                Action::Comment | Action::End => {}
            }
        }
        Ok(())
    }

    pub(crate) fn run(&self, engine: &mut Engine) {
        let Some(results) = engine.run_script(self.digest.clone(), &self.commands) else { return };
        for (line, result) in self.lines.iter().zip(&results) {
            if let Err(refusal) = result {
                tracing::error!("start-up script, {}: {refusal}", place(*line));
            }
        }
        let failed = results.iter().filter(|result| result.is_err()).count();
        tracing::info!("ran the start-up script: {} commands, {failed} failed", results.len());
    }
}

/// A script as it reads on one queue manager.
fn statements(text: &str, queue_manager: &str, inserts: &Inserts) -> Vec<Statement> {
    let others = inserts.iter().map(|(name, value)| (name.as_str(), value.as_str()));
    let inserts: Vec<_> = [("QMNAME", queue_manager)].into_iter().chain(others).collect();
    keelmq_mqsc::statements(&substitute(text, &inserts))
}

/// Every member must come to the same hash, or each would have another script, and end the user's sessions with it.
fn salt(queue_manager: &str, user: &str) -> Salt {
    let digest = Sha256::digest(format!("KeelMQ salt {queue_manager} {}", keelmq_model::fold_user(user)));
    std::array::from_fn(|index| digest[index])
}

fn place(line: Option<usize>) -> String {
    line.map_or_else(|| "joining the uniform cluster".into(), |line| format!("line {line}"))
}
