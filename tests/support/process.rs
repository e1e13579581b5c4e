//! Running the `keelmq` command.

use std::ffi::OsStr;
use std::process::{Command, Stdio};

use keelmq_local::Signal;
use tempfile::NamedTempFile;
use tokio::io::AsyncWriteExt;
use tokio::process::{Child, ChildStdin};

use super::{assert_contains, soon, until};

pub(crate) const PROGRAM: &str = env!("CARGO_BIN_EXE_keelmq");

/// The command, without any settings from the developer's shell.
pub(crate) fn keelmq(arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Command {
    let mut command = Command::new(PROGRAM);
    for (name, _) in std::env::vars_os() {
        if ["KEELMQ_", "MQ"].iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
    command.args(arguments);
    command
}

pub(crate) async fn run(command: Command, input: impl AsRef<[u8]>) -> Finished {
    let mut process = Process::start(command);
    // A command that fails need not read its input.
    let _ = process.input.write_all(input.as_ref()).await;
    process.finish().await
}

/// Killed when it is dropped.
pub(crate) struct Process {
    child: Child,
    pub(crate) input: ChildStdin,
    output: NamedTempFile,
    errors: NamedTempFile,
}

impl Process {
    pub(crate) fn start(command: Command) -> Self {
        let (output, errors) = (NamedTempFile::new().unwrap(), NamedTempFile::new().unwrap());
        let mut command = tokio::process::Command::from(command);
        command.stdin(Stdio::piped()).stdout(output.reopen().unwrap()).stderr(errors.reopen().unwrap());
        let mut child = command.kill_on_drop(true).spawn().unwrap();
        Self { input: child.stdin.take().unwrap(), child, output, errors }
    }

    /// Waits until standard error has this text.
    pub(crate) async fn says(&mut self, text: &str) {
        until(text, async || self.child.try_wait().unwrap().is_some() || read(&self.errors).contains(text)).await;
        assert_contains(&read(&self.errors), text);
    }

    pub(crate) async fn exited(&mut self) {
        self.child.wait().await.unwrap();
    }

    pub(crate) async fn stop(self) -> Finished {
        let pid = rustix::process::Pid::from_raw(self.child.id().unwrap() as i32).unwrap();
        rustix::process::kill_process(pid, Signal::TERM).unwrap();
        self.finish().await
    }

    pub(crate) async fn kill(mut self) {
        self.child.kill().await.unwrap();
    }

    /// Ends the input, and waits for the exit.
    pub(crate) async fn finish(mut self) -> Finished {
        drop(self.input);
        let code = soon("a command to end", self.child.wait()).await.unwrap().code().unwrap_or(-1);
        Finished { code, output: read(&self.output), errors: read(&self.errors) }
    }
}

fn read(file: &NamedTempFile) -> String {
    String::from_utf8_lossy(&std::fs::read(file).unwrap()).into()
}

#[derive(Debug)]
pub(crate) struct Finished {
    pub(crate) code: i32,
    pub(crate) output: String,
    pub(crate) errors: String,
}

impl Finished {
    /// Returns standard output.
    #[track_caller]
    pub(crate) fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{self:#?}");
        self.output
    }

    #[track_caller]
    pub(crate) fn fails(self, code: i32, cause: &str) {
        assert_eq!(self.code, code, "{self:#?}");
        assert_contains(&self.errors, cause);
    }
}
