//! The prompt, with its history and completion.

use std::path::PathBuf;
use std::rc::Rc;

use anyhow::Result;
use keelmq_client::blocking::Session;
use keelmq_model::{Command, ObjectKind, Verb};
use keelmq_mqsc::{Action, Statement};
use rustyline::completion::Completer;
use rustyline::error::ReadlineError;
use rustyline::history::{FileHistory, History};
use rustyline::{Behavior, CompletionType, Config, Context, Editor};

use super::Runner;
use super::script::{Script, run_all};

const HISTORY_ENTRIES: usize = 1000;

pub(super) struct Prompt {
    editor: Editor<Helper, FileHistory>,
    /// What outlasts the run, and where. A mistake is left out, since it could be a password in the wrong window.
    kept: Option<(FileHistory, PathBuf)>,
}

struct Helper {
    session: Option<Rc<Session>>,
    /// The earlier lines of a continued command, joined.
    earlier: String,
}

impl Prompt {
    pub(super) fn new(session: Option<Rc<Session>>) -> Result<Self> {
        let config = Config::builder().max_history_size(HISTORY_ENTRIES)?.completion_type(CompletionType::List);
        let config = config.behavior(Behavior::PreferTerm).build();
        let kept = history_file().map(|path| (FileHistory::with_config(&config), path));
        let mut editor = Editor::with_config(config)?;
        editor.set_helper(Some(Helper { session, earlier: String::new() }));
        // There is none the first time.
        kept.iter().for_each(|(_, path)| _ = editor.load_history(path));
        Ok(Self { editor, kept })
    }

    pub(super) fn feed(mut self, script: &mut Script, runner: &mut dyn Runner) -> Result<()> {
        loop {
            runner.settle()?;
            let earlier = script.unfinished().lines().filter_map(|line| line.trim_end().strip_suffix(['+', '-']));
            if let Some(helper) = self.editor.helper_mut() {
                helper.earlier = earlier.collect();
            }
            match self.editor.readline(if script.unfinished().is_empty() { "mqsc> " } else { "    + " }) {
                Err(ReadlineError::Interrupted) => script.abandon(),
                Err(ReadlineError::Eof) => return script.finish(runner),
                // What is pasted comes all at once.
                typed => {
                    for line in typed?.replace("\r\n", "\n").split(['\n', '\r']) {
                        let statements = script.push(line.as_bytes(), runner)?;
                        statements.iter().try_for_each(|statement| self.remember(statement))?;
                        if !run_all(statements, runner)? {
                            return Ok(());
                        }
                    }
                }
            }
        }
    }

    fn remember(&mut self, statement: &Statement) -> Result<()> {
        if statement.has_secret || !statement.is_command() {
            return Ok(());
        }
        self.editor.add_history_entry(&statement.text)?;
        if let (Some((history, path)), Action::Run(_)) = (&mut self.kept, &statement.action)
            && let Err(error) = history.add(&statement.text).and_then(|_| history.append(path))
        {
            eprintln!("keelmq: the history is not kept in {}: {error}", path.display());
            self.kept = None;
        }
        Ok(())
    }
}

fn history_file() -> Option<PathBuf> {
    let is_set = |path: &PathBuf| !path.as_os_str().is_empty();
    if let Some(path) = std::env::var_os("KEELMQ_HISTORY") {
        return Some(path.into()).filter(is_set);
    }
    let state = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(is_set);
    let directory = state.or_else(|| Some(std::env::home_dir()?.join(".local/state")))?.join("keelmq");
    // A container may have no home that can be written.
    std::fs::create_dir_all(&directory).ok().map(|()| directory.join("mqsc_history"))
}

impl Helper {
    /// None if they cannot be had.
    fn names(&self, kind: ObjectKind, prefix: &str) -> Vec<String> {
        let display =
            Command { verb: Verb::Display.into(), kind: kind.into(), name: format!("{prefix}*"), ..Command::default() };
        let objects = self.session.as_ref().and_then(|session| session.command(display).ok());
        objects.into_iter().flatten().map(|object| object.name).collect()
    }
}

impl Completer for Helper {
    type Candidate = String;

    fn complete(&self, line: &str, position: usize, _: &Context<'_>) -> rustyline::Result<(usize, Vec<String>)> {
        let text = format!("{}{}", self.earlier, &line[..position]);
        let (start, candidates) = keelmq_mqsc::complete(&text, |kind, prefix| self.names(kind, prefix));
        Ok(start.checked_sub(self.earlier.len()).map_or((position, Vec::new()), |start| (start, candidates)))
    }
}

impl rustyline::hint::Hinter for Helper {
    type Hint = String;
}
impl rustyline::highlight::Highlighter for Helper {}
impl rustyline::validate::Validator for Helper {}
impl rustyline::Helper for Helper {}
